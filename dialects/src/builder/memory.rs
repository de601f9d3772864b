//! Memrefs: their sizes and strides, views of them, and new ones.

use crate::{Attribute, Builder, Index, Layout, OpName, Type, Value, ir::DYNAMIC, memref, tensor};

impl<'c> Builder<'c> {
    /// The size of each of a memref's or a tensor's dimensions.
    pub fn sizes(self, memref: Value<'c>) -> Vec<Index<'c>> {
        let dim = if memref.ty().is_tensor() {
            tensor::DIM
        } else {
            memref::DIM
        };
        let size = |(dimension, size): (i64, Option<i64>)| match size {
            Some(size) => self.index(size),
            None => {
                let operands = [memref, self.index(dimension).value()];
                self.index((self.op(dim).operands(&operands)).value(self.index_type()))
            }
        };
        (0..).zip(memref.ty().shape()).map(size).collect()
    }

    /// A strided memref's offset and strides.
    pub fn strided_layout(self, memref: Value<'c>) -> (Index<'c>, Vec<Index<'c>>) {
        let (ty, rank) = (memref.ty(), memref.ty().rank());
        let layout = ty.layout().expect("the memref is strided");
        let metadata = memref::extract_strided_metadata(self, memref)
            .results(&[ty.base_buffer()])
            .results(&vec![self.index_type(); 1 + 2 * rank])
            .build()
            .results();
        let index = |known: Option<i64>, computed: Value<'c>| {
            known.map_or_else(|| self.index(computed), |number| self.index(number))
        };
        let strides = layout.strides.iter().zip(&metadata[2 + rank..]);
        let strides = strides.map(|(&known, &computed)| index(known, computed));
        (index(layout.offset, metadata[1]), strides.collect())
    }

    /// A view of a memref's underlying buffer. The offset counts from the start of that buffer.
    pub fn strided_view(
        self,
        memref: Value<'c>,
        offset: Index<'c>,
        sizes: &[Index<'c>],
        strides: &[Index<'c>],
    ) -> Value<'c> {
        let layout = Layout {
            offset: offset.known(),
            strides: statics(strides),
        };
        let marked = |indices: &[Index]| {
            let numbers = indices.iter().map(|i| i.known().unwrap_or(DYNAMIC));
            self.i64_array_attr(&numbers.collect::<Vec<_>>())
        };
        let operands = [&[offset], sizes, strides].map(dynamics);
        memref::reinterpret_cast(
            self,
            memref,
            &operands[0],
            &operands[1],
            &operands[2],
            marked(&[offset]),
            marked(sizes),
            marked(strides),
        )
        .value(memref.ty().strided_view(&statics(sizes), &layout))
    }

    /// A row-major buffer on the heap, to be freed by [`dealloc`](Self::dealloc).
    pub fn alloc(self, element: Type<'c>, sizes: &[Index<'c>]) -> Value<'c> {
        self.allocate(memref::ALLOC, element, sizes)
    }

    /// A row-major buffer on the stack, which lasts until the function returns.
    pub fn alloca(self, element: Type<'c>, sizes: &[Index<'c>]) -> Value<'c> {
        self.allocate(memref::ALLOCA, element, sizes)
    }

    /// A tensor whose elements are unspecified.
    pub fn empty_tensor(self, element: Type<'c>, sizes: &[Index<'c>]) -> Value<'c> {
        tensor::empty(self, &dynamics(sizes)).value(element.tensor_of(&statics(sizes)))
    }

    /// A view of a tensor with these sizes, in which each dimension has become so many of them.
    pub fn expand_shape(
        self,
        source: Value<'c>,
        counts: &[usize],
        sizes: &[Index<'c>],
    ) -> Value<'c> {
        let shape = statics(sizes);
        let listed = self.i64_array_attr(&Vec::from_iter(
            shape.iter().map(|it| it.unwrap_or(DYNAMIC)),
        ));
        tensor::expand_shape(
            self,
            source,
            &dynamics(sizes),
            self.reassociation(counts),
            listed,
        )
        .value(source.ty().element().tensor_of(&shape))
    }

    /// The reverse.
    pub fn collapse_shape(self, source: Value<'c>, counts: &[usize], ty: Type<'c>) -> Value<'c> {
        tensor::collapse_shape(self, source, self.reassociation(counts)).value(ty)
    }

    fn reassociation(self, counts: &[usize]) -> Attribute<'c> {
        let mut dimensions = (0..).map(|i| self.i64_attr(i));
        let group = |&count| self.array_attr(&Vec::from_iter(dimensions.by_ref().take(count)));
        self.array_attr(&Vec::from_iter(counts.iter().map(group)))
    }

    fn allocate(self, op: OpName<'c>, element: Type<'c>, sizes: &[Index<'c>]) -> Value<'c> {
        (self.op(op).operand_groups(&[&dynamics(sizes), &[]]))
            .value(element.memref(&statics(sizes)))
    }

    /// The address at which a memref's underlying buffer starts.
    pub fn address(self, memref: Value<'c>) -> Index<'c> {
        let address = self.op(memref::EXTRACT_ALIGNED_POINTER_AS_INDEX);
        self.index(address.operands(&[memref]).value(self.index_type()))
    }

    pub fn dealloc(self, memref: Value<'c>) {
        memref::dealloc(self, memref).build();
    }
}

fn statics(indices: &[Index]) -> Vec<Option<i64>> {
    indices.iter().map(|index| index.known()).collect()
}

fn dynamics<'c>(indices: &[Index<'c>]) -> Vec<Value<'c>> {
    let dynamic = indices.iter().filter(|index| index.known().is_none());
    dynamic.map(|index| index.value()).collect()
}
