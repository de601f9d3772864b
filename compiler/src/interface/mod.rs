//! What a module's public functions take, return and ask of their arguments.

mod sizes;
mod writes;

use std::collections::{BTreeSet, HashMap};

use matrix_dialects::{Attribute, Failed, Op, Type, attr, func, llvm, memref};
use matrix_passes::{PACKED_SUFFIX, UPDATED_ARGUMENTS, parameter::parameter};
use matrix_runtime::{
    ParameterKind,
    cpu::{Contract, Exports},
};

use crate::{Error, Position, Result, Signature, View};
use sizes::{Equality, Sizes};

#[derive(Clone)]
pub(crate) struct Interface {
    pub functions: Vec<Function>,
    /// The most that the module assumes of a buffer's alignment.
    pub alignment: usize,
    /// Whether the module has globals that it changes.
    pub has_state: bool,
    pub host_functions: Vec<Signature>,
}

#[derive(Clone)]
pub(crate) struct Function {
    pub name: String,
    position: Option<Position>,
    /// Or the type that cannot be passed.
    pub signature: std::result::Result<Signature, String>,
    /// Whether it is a `func.func`, and so gets a C wrapper.
    pub has_wrapper: bool,
    /// For each argument, whether the function may write to it.
    pub writes: Vec<bool>,
    /// For each result, the argument that it is, updated in place.
    updates: Vec<Option<usize>>,
    equalities: Vec<Equality>,
}

/// The functions that a module defines for others to call, by name.
pub(crate) fn public_functions(module: Op) -> impl Iterator<Item = (String, Op)> {
    let is_public = |op: &Op| {
        let visibility = op
            .attribute(attr::SYM_VISIBILITY)
            .and_then(Attribute::string);
        visibility.is_none_or(|visibility| visibility == "public")
    };
    definitions(module).filter(move |(_, op)| is_public(op))
}

fn definitions(module: Op) -> impl Iterator<Item = (String, Op)> {
    let ops = module.body().into_iter().flat_map(|body| body.ops());
    ops.filter(|op| (op.is(func::FUNC) || op.is(llvm::FUNC)) && op.body().is_some())
        .filter_map(|op| Some((op.symbol_name()?, op)))
}

/// The types of a defined function's arguments and results.
pub(crate) fn function_types(function: Op) -> (Vec<Type>, Vec<Type>) {
    let declared = function
        .attribute(attr::FUNCTION_TYPE)
        .and_then(|ty| ty.ty()?.signature());
    declared.unwrap_or_else(|| {
        let arguments = function.body().map(|body| body.arguments());
        let results = function
            .find_all(llvm::RETURN)
            .first()
            .map(|op| op.operands());
        [arguments, results]
            .map(|values| values.iter().flatten().map(|value| value.ty()).collect())
            .into()
    })
}

impl Interface {
    pub fn of(module: Op) -> Self {
        let assumptions = module.find_all(memref::ASSUME_ALIGNMENT).into_iter();
        let alignments = assumptions.filter_map(|op| op.attribute(attr::ALIGNMENT)?.integer());
        let defined: HashMap<String, Op> = definitions(module).collect();
        let mut sizes = Sizes::new(&defined);
        let function = |(name, op)| Function {
            writes: writes::written_arguments(op, &defined),
            equalities: sizes.equalities(op),
            ..Function::unchecked(name, op)
        };
        Self {
            functions: public_functions(module).map(function).collect(),
            alignment: alignments.max().unwrap_or(1) as usize,
            has_state: writes::changes_globals(module, &defined),
            host_functions: Vec::new(),
        }
    }

    /// Entry points, each with whether it may write to each of its buffers.
    pub fn of_kernels(kernels: impl Iterator<Item = (Signature, Vec<bool>)>) -> Self {
        let function = |(signature, writes): (Signature, _)| Function {
            name: signature.name.clone(),
            position: None,
            signature: Ok(signature),
            has_wrapper: false,
            writes,
            updates: Vec::new(),
            equalities: Vec::new(),
        };
        Self {
            functions: kernels.map(function).collect(),
            alignment: 1,
            has_state: false,
            host_functions: Vec::new(),
        }
    }

    /// Adds the functions that lowering made for packed arguments. Their bodies no longer show what
    /// they ask: a packed copy asks what its original does, and a pack function only reads.
    pub fn add_generated(&mut self, module: Op) {
        let listed: HashMap<String, usize> = (self.functions.iter().map(|f| f.name.clone()))
            .zip(0..)
            .collect();
        for (name, op) in public_functions(module).filter(|(name, _)| !listed.contains_key(name)) {
            let original = name
                .strip_suffix(PACKED_SUFFIX)
                .and_then(|it| listed.get(it));
            let mut function = Function::unchecked(name, op);
            if let Some(original) = original.map(|&i| &self.functions[i]) {
                function.writes.clone_from(&original.writes);
                function.equalities.clone_from(&original.equalities);
            }
            self.functions.push(function);
        }
        let lowered: HashMap<String, Op> = public_functions(module).collect();
        for function in &mut self.functions {
            let updated = lowered
                .get(&function.name)
                .and_then(|it| it.attribute(UPDATED_ARGUMENTS)?.integers());
            function.updates = updated
                .into_iter()
                .flatten()
                .map(|it| it.try_into().ok())
                .collect();
        }
    }

    /// Adds declarations of a lowered module that the host defines.
    pub fn add_host_functions(
        &mut self,
        module: Op,
        names: &[String],
    ) -> std::result::Result<(), Failed> {
        let mut declarations = module.find_all(func::FUNC);
        declarations.retain(|it| it.body().is_none());
        for name in names.iter().collect::<BTreeSet<_>>() {
            let declaration = (declarations
                .iter()
                .find(|it| it.symbol_name().as_ref() == Some(name)))
            .ok_or_else(|| {
                module.error(format!(
                    "the host function @{name} must be a func.func without a body"
                ))
            })?;
            let is_simple = |it: &Signature| {
                it.arguments
                    .iter()
                    .chain(&it.results)
                    .all(|it| it.element.bits() >= 8)
                    && it.results.iter().all(|it| it.kind != ParameterKind::Memref)
            };
            let signature = signature(name, *declaration).ok().filter(is_simple);
            self.host_functions.push(signature.ok_or_else(|| {
                declaration.error("a host function takes scalars, vectors and ranked buffers of whole bytes, and returns only scalars and vectors")
            })?);
        }
        Ok(())
    }

    /// What the runtime has to know of code for this many threads.
    pub fn exports(&self, threads: usize) -> Exports {
        let contract = |function: &Function| {
            Some(Contract {
                signature: function.signature.clone().ok()?,
                writes: function.writes.clone(),
                updates: function.updates.clone(),
            })
        };
        Exports {
            functions: self.functions.iter().filter_map(contract).collect(),
            host_functions: self.host_functions.clone(),
            alignment: self.alignment,
            threads,
            has_state: self.has_state,
        }
    }

    /// Those of the functions that can be called, in the order in which the entry point numbers them.
    pub fn signatures(&self) -> Vec<Signature> {
        let signatures = self
            .functions
            .iter()
            .map(|function| function.signature.clone());
        signatures.flatten().collect()
    }

    pub fn function(&self, name: Option<&str>) -> Result<&Function> {
        if let (None, [only]) = (name, &self.functions[..]) {
            return Ok(only);
        }
        let wanted = name.unwrap_or("main");
        self.functions
            .iter()
            .find(|function| function.name == wanted)
            .ok_or_else(|| {
                let names: Vec<_> = self
                    .functions
                    .iter()
                    .map(|f| format!("@{}", f.name))
                    .collect();
                let names = names.join(", ");
                Error::Usage(match name {
                    _ if names.is_empty() => "the module defines no public function".into(),
                    Some(name) => format!("there is no public function @{name}, only {names}"),
                    None => format!("name the entry point, which is one of {names}"),
                })
            })
    }
}

impl Function {
    /// As if it wrote to no argument, and took any sizes.
    fn unchecked(name: String, op: Op) -> Self {
        Self {
            position: op.location().position(),
            signature: signature(&name, op),
            has_wrapper: op.is(func::FUNC),
            writes: vec![false; function_types(op).0.len()],
            updates: Vec::new(),
            equalities: Vec::new(),
            name,
        }
    }

    pub fn signature(&self) -> Result<&Signature> {
        self.signature.as_ref().map_err(|ty| {
            let message = format!(
                "@{} cannot be called from outside, since no {ty} can be passed",
                self.name
            );
            Error::arguments(&self.position, message)
        })
    }

    /// The signature, with the sizes made static that the function's ops fix.
    pub fn with_implied_sizes(&self) -> Result<Signature> {
        Ok(sizes::with_implied(
            self.signature()?.clone(),
            &self.equalities,
        ))
    }

    #[inline]
    pub fn check_shapes(&self, arguments: &[View]) -> Result<()> {
        let (signature, located) = (self.signature()?, |error| {
            Error::arguments(&self.position, error)
        });
        signature.check_count(arguments.len()).map_err(located)?;
        for (i, view) in arguments.iter().enumerate() {
            signature
                .check_argument(i, view.element(), view.shape())
                .map_err(located)?;
        }
        self.equalities
            .iter()
            .try_for_each(|equality| equality.check(arguments))
    }

    pub fn check_borrows(&self, arguments: &[View]) -> Result<()> {
        let unwritable = |(view, &written): (&View, &bool)| written && !view.is_mutable();
        match arguments.iter().zip(&self.writes).position(unwritable) {
            Some(i) => Err(Error::arguments(
                &self.position,
                format!(
                    "@{} may write to argument {i}, which needs a mutable view",
                    self.name
                ),
            )),
            None => Ok(()),
        }
    }
}

fn signature(name: &str, function: Op) -> std::result::Result<Signature, String> {
    let (arguments, results) = function_types(function);
    let parameters = |types: Vec<Type>| -> std::result::Result<_, String> {
        types
            .into_iter()
            .map(|ty| parameter(ty).ok_or_else(|| ty.to_string()))
            .collect()
    };
    Ok(Signature::new(
        name.into(),
        parameters(arguments)?,
        parameters(results)?,
    ))
}
