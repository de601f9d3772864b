//! Builds functions of linalg on tensors. Each dimension has a letter, as in `einsum`.

mod linalg;
mod views;

use std::{cell::RefCell, collections::HashMap, mem};

use matrix_compiler::{
    ElementType,
    melior::{
        Context,
        dialect::func,
        ir::{
            Attribute, BlockLike, Location, Module, ShapedTypeLike, Type, Value, ValueLike,
            attribute::{ArrayAttribute, StringAttribute, TypeAttribute},
            r#type::{DimSize, FunctionType, RankedTensorType},
        },
    },
};

use crate::ops::{DYNAMIC, Ops, Size};
pub use linalg::Body;

#[derive(Clone, Copy)]
pub struct Tensor<'c> {
    pub value: Value<'c, 'c>,
    pub axes: &'static str,
    pub element: ElementType,
}

impl Tensor<'_> {
    /// The same values, with other letters for their dimensions. In a linalg op's input, a digit
    /// in place of a letter picks that position.
    pub fn renamed(self, axes: &'static str) -> Self {
        Self { axes, ..self }
    }

    /// `None` if it lacks the letter, or that size is dynamic.
    pub fn static_size(self, axis: char) -> Option<usize> {
        let ty = RankedTensorType::try_from(self.value.r#type()).expect("it is a tensor");
        match ty.dim_size(self.axes.find(axis)?).ok()? {
            DimSize::Static(size) => Some(size as usize),
            DimSize::Dynamic => None,
        }
    }
}

/// What the compiler may do with an argument.
#[derive(Clone, Copy)]
pub enum Mark {
    None,
    /// Only matmuls read it, so it can be packed once.
    Packed,
    /// It can be updated in place.
    Writable,
}

/// A module, and the function that is being added to it.
pub struct Graph<'c> {
    pub ops: Ops<'c>,
    module: Module<'c>,
    sizes: HashMap<char, Size<'c>>,
    marks: RefCell<Vec<Mark>>,
    /// MLIR renames a resource that is declared twice.
    resources: RefCell<HashMap<String, Attribute<'c>>>,
}

impl<'c> Graph<'c> {
    pub fn new(context: &'c Context, sizes: impl IntoIterator<Item = (char, usize)>) -> Self {
        let sizes = sizes.into_iter();
        Self {
            ops: Ops::new(context),
            module: Module::new(Location::unknown(context)),
            sizes: (sizes.map(|(axis, size)| (axis, Size::Static(size)))).collect(),
            marks: RefCell::default(),
            resources: RefCell::default(),
        }
    }

    /// Gives a letter the size that it has wherever an op's inputs don't show a static one.
    pub fn set_size(&mut self, axis: char, size: Size<'c>) {
        self.sizes.insert(axis, size);
    }

    fn size(&self, axis: char, inputs: &[Tensor<'c>]) -> Size<'c> {
        let shown = inputs.iter().find_map(|input| input.static_size(axis));
        shown.map_or_else(|| self.sizes[&axis], Size::Static)
    }

    fn shape(&self, axes: &str, inputs: &[Tensor<'c>]) -> Vec<Size<'c>> {
        axes.chars().map(|axis| self.size(axis, inputs)).collect()
    }

    /// The sizes of letters that all have static ones.
    pub fn static_shape(&self, axes: &str) -> Vec<usize> {
        let sizes = axes.chars().map(|axis| match self.sizes[&axis] {
            Size::Static(size) => size,
            Size::Dynamic(_) => panic!("the size of {axis} is dynamic"),
        });
        sizes.collect()
    }

    /// The file names a contraction in the compiler's outcomes.
    pub fn location(&self, name: &str, layer: usize) -> Location<'c> {
        Location::new(self.ops.context, name, layer + 1, 1)
    }

    fn add_argument(&self, ty: Type<'c>, mark: Mark) -> Value<'c, 'c> {
        self.marks.borrow_mut().push(mark);
        let location = Location::unknown(self.ops.context);
        self.ops.block.add_argument(ty, location)
    }

    pub fn index_argument(&self) -> Value<'c, 'c> {
        self.add_argument(Type::index(self.ops.context), Mark::None)
    }

    /// A letter without a static size is dynamic.
    pub fn argument(&self, axes: &'static str, element: ElementType, mark: Mark) -> Tensor<'c> {
        let shape = axes.chars().map(|axis| match self.sizes.get(&axis) {
            Some(&Size::Static(size)) => size as i64,
            _ => DYNAMIC,
        });
        let ty = self.ops.tensor_type(&Vec::from_iter(shape), element);
        Tensor {
            value: self.add_argument(ty, mark),
            axes,
            element,
        }
    }

    /// The size of a tensor's first dimension, as an index.
    pub fn length(&self, x: Tensor<'c>) -> Value<'c, 'c> {
        let operands = [x.value, self.ops.index(0)];
        self.ops
            .convert("tensor.dim", &operands, ElementType::Index)
    }

    /// A constant without data, which `Compiler::weights` binds to the tensor of this name.
    pub fn weight(
        &self,
        name: &str,
        axes: &'static str,
        shape: &[usize],
        element: ElementType,
    ) -> Tensor<'c> {
        let shape: Vec<_> = shape.iter().map(|&size| size as i64).collect();
        let ty = self.ops.tensor_type(&shape, element);
        let mut resources = self.resources.borrow_mut();
        let resource = (resources.entry(name.into()))
            .or_insert_with(|| self.ops.parse(&format!("dense_resource<{name}> : {ty}")));
        Tensor {
            value: self.ops.constant(*resource, ty),
            axes,
            element,
        }
    }

    /// Ends the function. Later ops go into a new one.
    pub fn end_function(&mut self, name: &str, results: &[Tensor<'c>]) {
        let context = self.ops.context;
        let ops = mem::replace(&mut self.ops, Ops::new(context));
        self.sizes.retain(|_, size| matches!(size, Size::Static(_)));
        let arguments = (0..ops.block.argument_count()).flat_map(|i| ops.block.argument(i));
        let inputs: Vec<_> = arguments.map(|it| it.r#type()).collect();
        let results: Vec<_> = results.iter().map(|it| it.value).collect();
        let outputs: Vec<_> = results.iter().map(|it| it.r#type()).collect();
        let marks = self.marks.take().into_iter().map(|mark| match mark {
            Mark::None => ops.parse("{}"),
            Mark::Packed => ops.parse("{matrix.packed}"),
            Mark::Writable => ops.parse("{bufferization.writable = true}"),
        });
        let marks = ArrayAttribute::new(context, &Vec::from_iter(marks));
        let attributes = [ops.attribute("arg_attrs", marks)];
        self.module.body().append_operation(func::func(
            context,
            StringAttribute::new(context, name),
            TypeAttribute::new(FunctionType::new(context, &inputs, &outputs).into()),
            ops.into_region("func.return", &results),
            &attributes,
            Location::unknown(context),
        ));
    }

    pub fn into_module(self) -> Module<'c> {
        self.module
    }
}
