//! Appends single ops to a block, through melior.

use matrix_compiler::{
    ElementType,
    melior::{
        Context,
        dialect::arith::CmpiPredicate,
        ir::{
            Attribute, Block, BlockLike, Identifier, Location, Region, RegionLike, Type, Value,
            ValueLike,
            attribute::{DenseI32ArrayAttribute, FloatAttribute, IntegerAttribute},
            operation::OperationBuilder,
            r#type::RankedTensorType,
        },
    },
};

/// A size or an offset.
#[derive(Clone, Copy)]
pub enum Size<'c> {
    Static(usize),
    Dynamic(Value<'c, 'c>),
}

/// MLIR's mark for a dynamic size.
pub(crate) const DYNAMIC: i64 = i64::MIN;

/// As MLIR keeps a list of sizes: numbers with a mark for each dynamic one, and those as operands.
pub(crate) fn numbers_and_operands<'c>(sizes: &[Size<'c>]) -> (Vec<i64>, Vec<Value<'c, 'c>>) {
    let mut operands = Vec::new();
    let numbers = sizes.iter().map(|size| match *size {
        Size::Static(number) => number as i64,
        Size::Dynamic(value) => {
            operands.push(value);
            DYNAMIC
        }
    });
    (numbers.collect(), operands)
}

pub struct Ops<'c> {
    pub(crate) context: &'c Context,
    pub(crate) block: Block<'c>,
}

impl<'c> Ops<'c> {
    pub(crate) fn new(context: &'c Context) -> Self {
        Self {
            context,
            block: Block::new(&[]),
        }
    }

    pub(crate) fn start(&self, name: &str, operands: &[Value<'c, 'c>]) -> OperationBuilder<'c> {
        OperationBuilder::new(name, Location::unknown(self.context)).add_operands(operands)
    }

    /// Starts an op that has several lists of operands.
    pub(crate) fn start_segmented(
        &self,
        name: &str,
        location: Location<'c>,
        segments: &[&[Value<'c, 'c>]],
    ) -> OperationBuilder<'c> {
        let lengths: Vec<_> = segments.iter().map(|it| it.len() as i32).collect();
        let lengths = DenseI32ArrayAttribute::new(self.context, &lengths);
        OperationBuilder::new(name, location)
            .add_operands(&segments.concat())
            .add_attributes(&[self.attribute("operandSegmentSizes", lengths)])
    }

    pub(crate) fn finish(&self, op: OperationBuilder<'c>, ty: Type<'c>) -> Value<'c, 'c> {
        let op = op.add_results(&[ty]).build().expect("no type is inferred");
        self.block
            .append_operation(op)
            .result(0)
            .expect("it has a result")
            .into()
    }

    pub(crate) fn attribute(
        &self,
        name: &str,
        value: impl Into<Attribute<'c>>,
    ) -> (Identifier<'c>, Attribute<'c>) {
        (Identifier::new(self.context, name), value.into())
    }

    /// For the attributes that melior has no constructor of.
    pub(crate) fn parse(&self, text: &str) -> Attribute<'c> {
        Attribute::parse(self.context, text).expect("it is an attribute")
    }

    pub(crate) fn i64_attribute(&self, value: usize) -> IntegerAttribute<'c> {
        IntegerAttribute::new(self.scalar_type(ElementType::I64), value as i64)
    }

    pub(crate) fn scalar_type(&self, element: ElementType) -> Type<'c> {
        Type::parse(self.context, element.name()).expect("MLIR has the type")
    }

    pub(crate) fn tensor_type(&self, shape: &[i64], element: ElementType) -> Type<'c> {
        let shape: Vec<_> = shape.iter().map(|&size| size as u64).collect();
        RankedTensorType::new(&shape, self.scalar_type(element), None).into()
    }

    pub(crate) fn constant(&self, value: impl Into<Attribute<'c>>, ty: Type<'c>) -> Value<'c, 'c> {
        let op = self.start("arith.constant", &[]);
        self.finish(op.add_attributes(&[self.attribute("value", value)]), ty)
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

    /// A float as an `f32`.
    pub fn widen(&self, value: Value<'c, 'c>) -> Value<'c, 'c> {
        match value.r#type() == self.scalar_type(ElementType::F32) {
            true => value,
            false => self.convert("arith.extf", &[value], ElementType::F32),
        }
    }

    /// An index as an `f32`.
    pub fn index_to_float(&self, value: Value<'c, 'c>) -> Value<'c, 'c> {
        let integer = self.convert("arith.index_cast", &[value], ElementType::I32);
        self.convert("arith.sitofp", &[integer], ElementType::F32)
    }

    /// `then` if `a <= b`, as unsigned integers.
    pub fn if_at_most(
        &self,
        [a, b]: [Value<'c, 'c>; 2],
        then: Value<'c, 'c>,
        otherwise: Value<'c, 'c>,
    ) -> Value<'c, 'c> {
        let predicate = self.i64_attribute(CmpiPredicate::Ule as usize);
        let compare = self.start("arith.cmpi", &[a, b]);
        let holds = self.finish(
            compare.add_attributes(&[self.attribute("predicate", predicate)]),
            self.scalar_type(ElementType::I1),
        );
        let select = self.start("arith.select", &[holds, then, otherwise]);
        self.finish(select, then.r#type())
    }

    pub fn float(&self, value: f64) -> Value<'c, 'c> {
        let ty = self.scalar_type(ElementType::F32);
        self.constant(FloatAttribute::new(self.context, ty, value), ty)
    }

    pub fn integer(&self, value: i64, element: ElementType) -> Value<'c, 'c> {
        let ty = self.scalar_type(element);
        self.constant(IntegerAttribute::new(ty, value), ty)
    }

    pub fn index(&self, value: i64) -> Value<'c, 'c> {
        self.integer(value, ElementType::Index)
    }

    /// Inside a linalg op, the counter of one of its loops.
    pub fn counter(&self, dimension: usize) -> Value<'c, 'c> {
        let dimension = self.attribute("dim", self.i64_attribute(dimension));
        self.finish(
            self.start("linalg.index", &[]).add_attributes(&[dimension]),
            Type::index(self.context),
        )
    }

    /// Ends the block with a terminator, and makes it a region.
    pub(crate) fn into_region(self, terminator: &str, values: &[Value<'c, 'c>]) -> Region<'c> {
        let end = self.start(terminator, values).build();
        self.block
            .append_operation(end.expect("no type is inferred"));
        let region = Region::new();
        region.append_block(self.block);
        region
    }
}
