//! Builds linalg on tensors through melior. Each dimension has a letter, as in `einsum`.

use std::{cell::RefCell, collections::HashMap, iter};

use matrix_compiler::{
    ElementType,
    melior::{
        Context,
        dialect::func,
        ir::{
            Attribute, Block, BlockLike, Identifier, Location, Module, Region, RegionLike, Type,
            Value, ValueLike,
            attribute::{
                ArrayAttribute, DenseI32ArrayAttribute, FloatAttribute, IntegerAttribute,
                StringAttribute, TypeAttribute,
            },
            operation::OperationBuilder,
            r#type::{FunctionType, RankedTensorType},
        },
    },
};

use crate::model::Weight;

/// MLIR's mark for a dynamic size.
const DYNAMIC: u64 = i64::MIN as u64;

#[derive(Clone, Copy)]
pub struct Tensor<'c> {
    pub value: Value<'c, 'c>,
    pub axes: &'static str,
    element: ElementType,
}

impl Tensor<'_> {
    /// The same values, with other letters for their dimensions.
    pub fn renamed(self, axes: &'static str) -> Self {
        Self { axes, ..self }
    }
}

/// Appends ops to a block.
pub struct Ops<'c> {
    context: &'c Context,
    block: Block<'c>,
}

impl<'c> Ops<'c> {
    fn new(context: &'c Context) -> Self {
        Self {
            context,
            block: Block::new(&[]),
        }
    }

    fn start(&self, name: &str, operands: &[Value<'c, 'c>]) -> OperationBuilder<'c> {
        OperationBuilder::new(name, Location::unknown(self.context)).add_operands(operands)
    }

    fn finish(&self, op: OperationBuilder<'c>, ty: Type<'c>) -> Value<'c, 'c> {
        let op = op.add_results(&[ty]).build().expect("no type is inferred");
        self.block
            .append_operation(op)
            .result(0)
            .expect("it has a result")
            .into()
    }

    fn attribute(
        &self,
        name: &str,
        value: impl Into<Attribute<'c>>,
    ) -> (Identifier<'c>, Attribute<'c>) {
        (Identifier::new(self.context, name), value.into())
    }

    fn scalar_type(&self, element: ElementType) -> Type<'c> {
        Type::parse(self.context, element.name()).expect("MLIR has the type")
    }

    /// An op whose result has its first operand's type.
    pub fn apply(&self, name: &str, operands: &[Value<'c, 'c>]) -> Value<'c, 'c> {
        self.finish(self.start(name, operands), operands[0].r#type())
    }

    pub fn convert(
        &self,
        name: &str,
        operands: &[Value<'c, 'c>],
        element: ElementType,
    ) -> Value<'c, 'c> {
        self.finish(self.start(name, operands), self.scalar_type(element))
    }

    pub fn float(&self, value: f64) -> Value<'c, 'c> {
        let ty = self.scalar_type(ElementType::F32);
        let value = self.attribute("value", FloatAttribute::new(self.context, ty, value));
        self.finish(
            self.start("arith.constant", &[]).add_attributes(&[value]),
            ty,
        )
    }

    pub fn index(&self, value: i64) -> Value<'c, 'c> {
        let ty = Type::index(self.context);
        let value = self.attribute("value", IntegerAttribute::new(ty, value));
        self.finish(
            self.start("arith.constant", &[]).add_attributes(&[value]),
            ty,
        )
    }

    /// Inside a linalg op, the counter of one of its loops.
    pub fn counter(&self, dimension: i64) -> Value<'c, 'c> {
        let dimension = self.attribute(
            "dim",
            IntegerAttribute::new(self.scalar_type(ElementType::I64), dimension),
        );
        self.finish(
            self.start("linalg.index", &[]).add_attributes(&[dimension]),
            Type::index(self.context),
        )
    }

    /// Ends the block with a terminator, and makes it a region.
    fn into_region(self, terminator: &str, value: Value<'c, 'c>) -> Region<'c> {
        self.block.append_operation(
            self.start(terminator, &[value])
                .build()
                .expect("no type is inferred"),
        );
        let region = Region::new();
        region.append_block(self.block);
        region
    }
}

/// A function of tokens and weights. A letter without a size stands for the number of tokens.
pub struct Graph<'c> {
    ops: Ops<'c>,
    sizes: HashMap<char, usize>,
    weights: RefCell<Vec<Weight>>,
    pub tokens: Tensor<'c>,
    pub length: Value<'c, 'c>,
}

impl<'c> Graph<'c> {
    pub fn new(context: &'c Context, sizes: HashMap<char, usize>) -> Self {
        let (ops, element) = (Ops::new(context), ElementType::I32);
        let ty = RankedTensorType::new(&[DYNAMIC], ops.scalar_type(element), None);
        let value = ops
            .block
            .add_argument(ty.into(), Location::unknown(context));
        let length = ops.convert("tensor.dim", &[value, ops.index(0)], ElementType::Index);
        Self {
            ops,
            sizes,
            weights: RefCell::default(),
            tokens: Tensor {
                value,
                axes: "s",
                element,
            },
            length,
        }
    }

    /// The module with the function, and the weights that follow the tokens among its arguments.
    pub fn finish(self, name: &str, result: Tensor<'c>) -> (Module<'c>, Vec<Weight>) {
        let (context, block) = (self.ops.context, &self.ops.block);
        let inputs: Vec<Type> = (0..block.argument_count())
            .flat_map(|i| block.argument(i))
            .map(|it| it.r#type())
            .collect();
        let ty = TypeAttribute::new(
            FunctionType::new(context, &inputs, &[result.value.r#type()]).into(),
        );
        let weights = self.weights.into_inner();
        let marks = weights.iter().map(|weight| match weight.is_factor {
            true => "{matrix.packed}",
            false => "{}",
        });
        let marks: Vec<_> = (iter::once("{}").chain(marks))
            .flat_map(|text| Attribute::parse(context, text))
            .collect();
        let marks = self
            .ops
            .attribute("arg_attrs", ArrayAttribute::new(context, &marks));
        let (body, location) = (
            self.ops.into_region("func.return", result.value),
            Location::unknown(context),
        );
        let module = Module::new(location);
        module.body().append_operation(func::func(
            context,
            StringAttribute::new(context, name),
            ty,
            body,
            &[marks],
            location,
        ));
        (module, weights)
    }

    fn tensor_type(&self, axes: &str, element: ElementType) -> Type<'c> {
        let shape: Vec<u64> = axes
            .chars()
            .map(|axis| self.sizes.get(&axis).map_or(DYNAMIC, |&size| size as u64))
            .collect();
        RankedTensorType::new(&shape, self.ops.scalar_type(element), None).into()
    }

    /// A new argument.
    pub fn weight(&self, name: String, axes: &'static str, element: ElementType) -> Tensor<'c> {
        let shape = axes.chars().map(|axis| self.sizes[&axis]).collect();
        self.weights.borrow_mut().push(Weight {
            name,
            shape,
            element,
            is_factor: false,
        });
        let value = self.ops.block.add_argument(
            self.tensor_type(axes, element),
            Location::unknown(self.ops.context),
        );
        Tensor {
            value,
            axes,
            element,
        }
    }

    /// A new argument that only a matmul reads.
    pub fn factor(&self, name: String, axes: &'static str, element: ElementType) -> Tensor<'c> {
        let tensor = self.weight(name, axes, element);
        let mut weights = self.weights.borrow_mut();
        weights.last_mut().expect("one was added").is_factor = true;
        tensor
    }

    fn empty(&self, axes: &'static str, element: ElementType) -> Tensor<'c> {
        let lengths = vec![
            self.length;
            axes.chars()
                .filter(|axis| !self.sizes.contains_key(axis))
                .count()
        ];
        let value = self.ops.finish(
            self.ops.start("tensor.empty", &lengths),
            self.tensor_type(axes, element),
        );
        Tensor {
            value,
            axes,
            element,
        }
    }

    /// Computes each element of a new tensor from those of `inputs`, which are broadcast.
    pub fn map(
        &self,
        inputs: &[Tensor<'c>],
        axes: &'static str,
        element: ElementType,
        body: impl Body<'c>,
    ) -> Tensor<'c> {
        self.generic(
            Location::unknown(self.ops.context),
            inputs,
            self.empty(axes, element),
            body,
        )
    }

    /// Sums a term in `f32` over the dimensions of `inputs` that `axes` lacks.
    pub fn sum(
        &self,
        location: Location<'c>,
        inputs: &[Tensor<'c>],
        axes: &'static str,
        term: impl Body<'c>,
    ) -> Tensor<'c> {
        let zeros = self.map(&[], axes, ElementType::F32, |ops, _| ops.float(0.0));
        self.generic(location, inputs, zeros, |ops, x| {
            ops.apply("arith.addf", &[x[inputs.len()], term(ops, x)])
        })
    }

    /// Along the last dimension.
    pub fn softmax(&self, x: Tensor<'c>) -> Tensor<'c> {
        let last = IntegerAttribute::new(
            self.ops.scalar_type(ElementType::I64),
            x.axes.len() as i64 - 1,
        );
        let op = self.ops.start(
            "linalg.softmax",
            &[x.value, self.empty(x.axes, x.element).value],
        );
        let value = self.ops.finish(
            op.add_attributes(&[self.ops.attribute("dimension", last)]),
            x.value.r#type(),
        );
        Tensor { value, ..x }
    }

    fn generic(
        &self,
        location: Location<'c>,
        inputs: &[Tensor<'c>],
        output: Tensor<'c>,
        body: impl Body<'c>,
    ) -> Tensor<'c> {
        let (context, operands) = (self.ops.context, [inputs, &[output]].concat());
        let mut loops = output.axes.to_owned();
        for axis in inputs.iter().flat_map(|input| input.axes.chars()) {
            if !loops.contains(axis) {
                loops.push(axis);
            }
        }
        let list = |axes: &str| {
            axes.chars()
                .map(String::from)
                .collect::<Vec<_>>()
                .join(", ")
        };
        let parsed = |texts: Vec<String>| {
            let attributes: Vec<_> = texts
                .iter()
                .flat_map(|text| Attribute::parse(context, text))
                .collect();
            ArrayAttribute::new(context, &attributes)
        };
        let maps = operands
            .iter()
            .map(|operand| format!("affine_map<({}) -> ({})>", list(&loops), list(operand.axes)));
        let kinds = loops.chars().map(|axis| {
            if output.axes.contains(axis) {
                "parallel"
            } else {
                "reduction"
            }
        });
        let kinds = kinds.map(|kind| format!("#linalg.iterator_type<{kind}>"));

        let inner = Ops::new(context);
        let scalars: Vec<Value> = operands
            .iter()
            .map(|operand| {
                inner
                    .block
                    .add_argument(inner.scalar_type(operand.element), location)
            })
            .collect();
        let yielded = body(&inner, &scalars);
        let op = OperationBuilder::new("linalg.generic", location)
            .add_operands(
                &operands
                    .iter()
                    .map(|operand| operand.value)
                    .collect::<Vec<_>>(),
            )
            .add_attributes(&[
                self.ops.attribute("indexing_maps", parsed(maps.collect())),
                self.ops
                    .attribute("iterator_types", parsed(kinds.collect())),
                self.ops.attribute(
                    "operandSegmentSizes",
                    DenseI32ArrayAttribute::new(context, &[inputs.len() as i32, 1]),
                ),
            ])
            .add_regions([inner.into_region("linalg.yield", yielded)]);
        Tensor {
            value: self.ops.finish(op, output.value.r#type()),
            ..output
        }
    }
}

/// The scalar code inside a linalg op.
pub trait Body<'c>: Fn(&Ops<'c>, &[Value<'c, 'c>]) -> Value<'c, 'c> {}

impl<'c, F: Fn(&Ops<'c>, &[Value<'c, 'c>]) -> Value<'c, 'c>> Body<'c> for F {}
