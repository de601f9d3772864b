//! Finds or makes the memory that holds a vector's elements.

use super::{
    Raiser,
    expression::{Expression, Leaf, Subscript},
    indexed::{Indexed, copy, nest},
    temporaries::unpacked_element,
    term::Term,
    transfer::{Transfer, read_whole, write_whole},
};
use crate::memory::{View, fill};
use matrix_dialects::{Attribute, Builder, Index, Op, Point, Type, Value, attr, memref, vector};

impl<'c> Raiser<'c> {
    /// Memory that holds a vector's elements when `user` runs, and that `user` doesn't write.
    pub(super) fn contents(&mut self, vector: Value<'c>, user: Op<'c>) -> View<'c> {
        let b = self.b;
        if let Some(copy) = self.copies.get(&vector) {
            return copy.clone();
        }
        let read = vector.definition().and_then(|op| Transfer::read(b, op));
        if let Some(read) = &read
            && read.is_whole()
            && self.is_spared(read, user)
        {
            return read.view(b);
        }
        let copy = b.at(Point::after_definition(vector), || {
            if let Some(read) = &read {
                self.snapshot(read)
            } else if Expression::is_uniform(vector) {
                View::of(b, self.materialise(vector, user))
            } else if let Some(elements) = vector.constant().and_then(Attribute::to_dense_tensor) {
                View::of(b, constant_buffer(b, vector.ty(), elements))
            } else if let Some(cast) = vector.defined_by(vector::SHAPE_CAST) {
                row_major(
                    b,
                    self.materialise(cast.operand(0), cast),
                    &vector.ty().vector_shape(),
                )
            } else {
                self.spill(vector)
            }
        });
        self.copies.insert(vector, copy.clone());
        copy
    }

    fn is_spared(&self, read: &Transfer<'c>, user: Op<'c>) -> bool {
        !self.aliasing.may_write(user, read.memref) && self.is_unchanged(read, user)
    }

    /// Whether nothing can write what was read until `user` starts.
    fn is_unchanged(&self, read: &Transfer<'c>, user: Op<'c>) -> bool {
        let Some(outermost) = user.ancestors().find(|op| op.block() == read.op.block()) else {
            return false;
        };
        let between = read.op.following().take_while(|&op| op != outermost);
        let mut could_run = between.chain((outermost != user).then_some(outermost));
        !could_run.any(|op| self.aliasing.may_write(op, read.memref))
    }

    /// The temporary that a vector was read from, if it is still all that is in it at `user`.
    pub(super) fn temporary_holding(&self, vector: Value<'c>, user: Op<'c>) -> Option<Value<'c>> {
        let read = Transfer::read(self.b, vector.definition()?)?;
        (self.temporaries.owns(read.memref) && self.is_unchanged(&read, user))
            .then_some(read.memref)
    }

    /// A copy of what was read. It is broadcast where the read is, since the strides of 0 are what
    /// tells a contraction's M from its N.
    pub(super) fn snapshot(&mut self, read: &Transfer<'c>) -> View<'c> {
        let (b, ty) = (self.b, read.op.result().ty());
        let (mut shape, mut extents) = (ty.vector_shape(), read.extents(b));
        let broadcast = || (0..ty.rank()).filter(|&i| read.dimensions[i].along.is_none());
        broadcast().for_each(|i| (shape[i], extents[i]) = (1, b.index(1)));
        let buffer = self.temporaries.allocate(b, ty.element(), &shape);
        if let Some(padding) = read.padding.filter(|_| !read.is_whole()) {
            fill(b, buffer, padding);
        }
        let mut view = View::of(b, buffer);
        copy(b, &extents, read.view(b), view.clone());
        broadcast().for_each(|i| view.strides[i] = b.index(0));
        view
    }

    /// A temporary with an element for each of a snapshot's.
    pub(super) fn dense(&mut self, snapshot: View<'c>, shape: &[i64]) -> Value<'c> {
        if snapshot.buffer.ty().vector_shape() == shape {
            return snapshot.buffer;
        }
        let b = self.b;
        let buffer = self.temporaries.allocate(b, snapshot.element(), shape);
        copy(b, &b.indices(shape), snapshot, View::of(b, buffer));
        buffer
    }

    fn spill(&mut self, vector: Value<'c>) -> View<'c> {
        let (b, element) = (self.b, unpacked_element(self.b, vector.ty()));
        let buffer = self
            .temporaries
            .allocate(b, element, &vector.ty().vector_shape());
        write_whole(b, b.resize(vector, element, true), buffer);
        View::of(b, buffer)
    }

    /// A masked read needs no copy if the term's own mask leaves out the same lanes.
    pub(super) fn resolve_in_term(
        &mut self,
        leaf: &Leaf<'c>,
        term: &Term<'c>,
        user: Op<'c>,
    ) -> Indexed<'c> {
        let b = self.b;
        let bound = |i: usize| {
            let Subscript {
                along,
                constant: 0,
                dynamic: None,
            } = leaf.subscripts[i]
            else {
                return None;
            };
            Some(term.bounds.as_ref()?[along?])
        };
        let read = leaf
            .vector
            .definition()
            .and_then(|op| Transfer::read(b, op));
        match read.filter(|read| {
            term.bounds.is_some() && read.reaches(bound) && self.is_spared(read, user)
        }) {
            Some(read) => Indexed::of_leaf(&read.view(b), leaf, |index| b.index(index)),
            None => self.resolve(leaf, user),
        }
    }

    fn resolve(&mut self, leaf: &Leaf<'c>, user: Op<'c>) -> Indexed<'c> {
        let b = self.b;
        Indexed::of_leaf(&self.contents(leaf.vector, user), leaf, |index| {
            b.index(index)
        })
    }

    /// Computes one node of an expression into memory.
    pub(super) fn evaluate(
        &mut self,
        expression: &Expression<'c>,
        root: usize,
        sizes: &[Index<'c>],
        target: &Indexed<'c>,
        user: Op<'c>,
    ) {
        let b = self.b;
        let inputs: Vec<_> = expression
            .leaves
            .iter()
            .map(|leaf| self.resolve(leaf, user))
            .collect();
        nest(b, sizes, &inputs, target, |elements, _| {
            expression.emit(b, elements)[root]
        });
    }

    /// A new temporary with the elements of a vector or a scalar.
    pub(super) fn materialise(&mut self, value: Value<'c>, user: Op<'c>) -> Value<'c> {
        let (b, shape) = (self.b, value.ty().vector_shape());
        let buffer = self.temporaries.allocate(b, value.ty().element(), &shape);
        let (expression, root) = Expression::of(value);
        let target = Indexed::whole(View::of(b, buffer));
        self.evaluate(&expression, root, &b.indices(&shape), &target, user);
        buffer
    }

    /// The vector or scalar that a temporary holds now.
    pub(super) fn read_back(&mut self, mut buffer: Value<'c>, ty: Type<'c>) -> Value<'c> {
        let (b, shape) = (self.b, ty.vector_shape());
        if !ty.is_vector() {
            return memref::load(b, buffer, &[]).value(ty);
        }
        let element = unpacked_element(b, ty);
        if element != buffer.ty().element() {
            let narrow = View::of(b, buffer);
            buffer = self.temporaries.allocate(b, element, &shape);
            copy(b, &b.indices(&shape), narrow, View::of(b, buffer));
        }
        b.resize(
            read_whole(b, buffer, ty.with_element(element)),
            ty.element(),
            true,
        )
    }
}

fn row_major<'c>(b: Builder<'c>, buffer: Value<'c>, shape: &[i64]) -> View<'c> {
    let stride = |i: usize| b.index(shape[i + 1..].iter().product::<i64>());
    View {
        buffer,
        offset: b.index(0),
        strides: (0..shape.len()).map(stride).collect(),
    }
}

fn constant_buffer<'c>(b: Builder<'c>, vector: Type<'c>, elements: Attribute<'c>) -> Value<'c> {
    let (name, ty) = (
        b.fresh_symbol("matrix_constant"),
        vector.element().memref(&vector.shape()),
    );
    b.at(b.end_of_module(), || {
        memref::global(b, b.string_attr(&name), ty.to_attribute())
            .attribute(attr::SYM_VISIBILITY, b.string_attr("private"))
            .attribute(attr::INITIAL_VALUE, elements)
            .attribute(attr::CONSTANT, b.unit_attr())
            .build()
    });
    memref::get_global(b, b.symbol_attr(&name)).value(ty)
}
