//! What a module's public functions take, return and ask of their arguments.

mod sizes;
mod writes;

use std::collections::HashMap;

use matrix_dialects::{Attribute, Op, Type};
use matrix_passes::{PACKED_SUFFIX, parameter::parameter};

use crate::{Error, Position, Result, Signature, View};
use sizes::{Equality, Sizes};

#[derive(Clone)]
pub(crate) struct Interface {
    pub functions: Vec<Function>,
    /// The most that the module assumes of a buffer's alignment.
    pub alignment: usize,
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
    equalities: Vec<Equality>,
}

/// The functions that a module defines for others to call, by name.
pub(crate) fn public_functions(module: Op) -> impl Iterator<Item = (String, Op)> {
    let is_public = |op: &Op| {
        let visibility = op.attribute("sym_visibility").and_then(Attribute::string);
        visibility.is_none_or(|visibility| visibility == "public")
    };
    definitions(module).filter(move |(_, op)| is_public(op))
}

fn definitions(module: Op) -> impl Iterator<Item = (String, Op)> {
    let ops = module.body().into_iter().flat_map(|body| body.ops());
    ops.filter(|op| (op.is("func.func") || op.is("llvm.func")) && op.body().is_some())
        .filter_map(|op| Some((op.symbol_name()?, op)))
}

/// The types of a defined function's arguments and results.
pub(crate) fn function_types(function: Op) -> (Vec<Type>, Vec<Type>) {
    let declared = function
        .attribute("function_type")
        .and_then(|ty| ty.ty()?.signature());
    declared.unwrap_or_else(|| {
        let arguments = function.body().map(|body| body.arguments());
        let results = function
            .find_all("llvm.return")
            .first()
            .map(|op| op.operands());
        [arguments, results]
            .map(|values| values.iter().flatten().map(|value| value.ty()).collect())
            .into()
    })
}

impl Interface {
    pub fn of(module: Op) -> Self {
        let assumptions = module.find_all("memref.assume_alignment").into_iter();
        let alignments = assumptions.filter_map(|op| op.attribute("alignment")?.integer());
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
            equalities: Vec::new(),
        };
        Self {
            functions: kernels.map(function).collect(),
            alignment: 1,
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
            has_wrapper: op.is("func.func"),
            writes: vec![false; function_types(op).0.len()],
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
