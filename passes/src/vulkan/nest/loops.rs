//! A linalg op's loops and subscripts, which need not be linear.

use crate::{memory::View, vulkan::kernel::is_scalar};
use matrix_dialects::{AffineMap, Block, Builder, Failed, Index, Op, Value, affine, attr};

pub struct Loops<'c> {
    pub op: Op<'c>,
    pub body: Block<'c>,
    pub sizes: Vec<Index<'c>>,
    /// `None` for a scalar.
    pub inputs: Vec<Option<Array<'c>>>,
    pub outputs: Vec<Array<'c>>,
}

pub struct Array<'c> {
    pub view: View<'c>,
    subscripts: Vec<AffineMap<'c>>,
}

/// The loop whose index a subscript is.
fn plain_loop(subscript: AffineMap) -> Option<usize> {
    subscript.linear_forms()?[0].as_input()
}

impl<'c> Array<'c> {
    /// The dimension whose subscript is just this loop's index.
    pub fn dimension_of(&self, index: usize) -> Option<usize> {
        (self.subscripts.iter()).position(|&it| plain_loop(it) == Some(index))
    }

    pub fn may_vary_with(&self, index: usize) -> bool {
        let mut forms = self.subscripts.iter().map(|it| it.linear_forms());
        forms.any(|form| form.is_none_or(|form| form[0].coefficients[index] != 0))
    }

    pub fn position(&self, point: &[Index<'c>]) -> Index<'c> {
        let b = self.view.offset.builder();
        let subscript = |&map: &AffineMap<'c>| match plain_loop(map) {
            Some(i) => point[i],
            None => {
                let indices: Vec<_> = point.iter().map(|index| index.value()).collect();
                let apply = b.op(affine::APPLY).operands(&indices);
                b.index(
                    apply
                        .attribute(attr::MAP, map.to_attribute())
                        .value(b.index_type()),
                )
            }
        };
        (self.view).position(&self.subscripts.iter().map(subscript).collect::<Vec<_>>())
    }
}

impl<'c> Loops<'c> {
    pub fn of(b: Builder<'c>, op: Op<'c>) -> Result<Self, Failed> {
        let (operands, name) = (op.operands(), op.name());
        let is_strided = |it: &Value| !it.ty().is_shaped() || it.ty().layout().is_some();
        let (Some(maps), Some(body), true) = (
            op.indexing_maps(),
            op.body(),
            operands.iter().all(is_strided),
        ) else {
            return Err(op.error(format!(
                "{name} cannot run on Vulkan, since it is no loop nest over strided buffers"
            )));
        };
        let mut types = operands.iter().map(|it| it.ty().element());
        if let Some(ty) = types.find(|&ty| !is_scalar(ty)) {
            return Err(op.error(format!("a Vulkan kernel cannot compute with {ty}")));
        }
        let mut sizes = vec![None; maps.first().map_or(0, |map| map.input_count())];
        let mut array = |(operand, map): (Value<'c>, AffineMap<'c>)| {
            operand.ty().layout()?;
            let (view, subscripts) = (View::of(b, operand), map.results());
            for (&subscript, size) in subscripts.iter().zip(b.sizes(operand)) {
                if let Some(i) = plain_loop(subscript)
                    && (sizes[i].is_none() || size.known().is_some())
                {
                    sizes[i] = Some(size);
                }
            }
            Some(Array { view, subscripts })
        };
        let mut inputs: Vec<_> = operands.into_iter().zip(maps).map(&mut array).collect();
        let outputs = inputs.split_off(inputs.len() - body.yielded().len());
        Ok(Self {
            op,
            body,
            sizes: (sizes.into_iter().collect::<Option<_>>())
                .expect("linalg verifies that each loop has a size"),
            inputs,
            outputs: outputs.into_iter().flatten().collect(),
        })
    }
}
