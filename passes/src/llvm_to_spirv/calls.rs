//! The `llvm.spv.*` intrinsics. LLVM checks little of their types, so all that is checked here.

use super::{
    builtins,
    function::{Converted, Function},
    intrinsics::{LOAD, MULADD, SPLAT, STORE, called, is_overload},
    matrix::{Matrix, Tile},
    memory::{GET_POINTER, HANDLE_FROM_BINDING, Offset},
    types::is_address,
    values::{self, Lanes, known, unsupported},
    waves,
};
use crate::spirv::{
    emit::{Emit, Lowered},
    integer::Int,
};
use matrix_dialects::{
    Op, Type, Value, attr, spirv,
    spirv::{Storage, semantics},
};

const BUFFER_LENGTH: &str = "llvm.spv.resource.getdimensions.x";
const BARRIER: &str = "llvm.spv.group.memory.barrier.with.group.sync";

/// SPIR-V's Cooperative Matrix Operands for signed A, B, C and result, all together.
const ALL_SIGNED: i64 = 15;

impl<'c> Function<'_, 'c> {
    pub fn intrinsic(&mut self, op: Op<'c>) -> Lowered<Converted<'c>> {
        let (name, arguments) = called(op).expect("the op is verified");
        let (b, is) = (self.b, |intrinsic| is_overload(&name, intrinsic));
        let result = op.results().first().map(|result| result.ty());
        let lanes = match (result, &arguments[..]) {
            (Some(_), _) if is(HANDLE_FROM_BINDING) => {
                return Ok(Converted::Address(self.start_of(op.result())));
            }
            (Some(ty), [_, _]) if is(GET_POINTER) && is_address(ty) => {
                return self.element_pointer(op).map(Converted::Address);
            }
            (Some(_), &[handle]) if is(BUFFER_LENGTH) => self.buffer_length(op, handle)?,
            (Some(ty), &[pointer, layout, stride]) if is(LOAD) => {
                let matrix = Matrix::of(ty)?;
                self.with_tile(op, matrix, [pointer, layout, stride], |tile| {
                    vec![matrix.load(b, tile)]
                })?
            }
            (None, &[pointer, matrix, layout, stride]) if is(STORE) => {
                let (ty, matrix) = (Matrix::of(matrix.ty())?, self.lanes(matrix)?[0]);
                self.with_tile(op, ty, [pointer, layout, stride], |tile| {
                    tile.store(b, matrix);
                    Vec::new()
                })?
            }
            (Some(ty), &[lhs, rhs, sum]) if is(MULADD) => {
                vec![self.multiply(op, ty, [lhs, rhs, sum], None)?]
            }
            (Some(ty), &[lhs, rhs, sum, signs]) if is(MULADD) => {
                vec![self.multiply(op, ty, [lhs, rhs, sum], Some(signs))?]
            }
            (Some(ty), &[scalar]) if is(SPLAT) => match Matrix::of(ty)? {
                matrix if matrix.element == scalar.ty() => {
                    vec![matrix.splat(b, self.lanes(scalar)?[0])]
                }
                matrix => return Err(format!("cannot fill {matrix} with {}", scalar.ty())),
            },
            (None, []) if is(BARRIER) => {
                self.barrier();
                Vec::new()
            }
            (Some(ty), [] | [_]) if let Some(source) = builtins::source_of(&name) => {
                let axis = arguments
                    .first()
                    .map(|&axis| self.word_of(axis, false).map(|word| [axis, word]));
                let size = self.entry.map(|entry| entry.workgroup_size);
                let word = self
                    .shared
                    .builtins
                    .read(b, source, axis.transpose()?, size)?;
                let bits = ty.bits().filter(|&bits| ty.is_integer() && bits <= 64);
                vec![
                    Int::new(b, word, 32)
                        .resize(
                            bits.ok_or("an id is one integer of at most 64 bits")?,
                            false,
                        )
                        .lane(),
                ]
            }
            _ if is(LOAD) => {
                return Err(
                    "a matrix load takes a pointer, a layout and a stride, and returns a matrix"
                        .into(),
                );
            }
            _ if is(STORE) => return Err(
                "a matrix store takes a pointer, a matrix, a layout and a stride, and returns void"
                    .into(),
            ),
            _ if is(MULADD) => return Err(
                "a muladd takes three matrices and optionally their signs, and returns a matrix"
                    .into(),
            ),
            _ if is(SPLAT) => return Err("a splat takes one scalar, and returns a matrix".into()),
            _ => self
                .on_numbers(op, &arguments)
                .map_err(|why| match why == unsupported() {
                    true => format!("the intrinsic {name} is not supported"),
                    false => why,
                })?,
        };
        Ok(Converted::Lanes(lanes))
    }

    /// An intrinsic that takes and gives only numbers.
    fn on_numbers(&self, op: Op<'c>, arguments: &[Value<'c>]) -> Lowered<Lanes<'c>> {
        let is_numeric = |value: &Value| value.ty().element().bits().is_some();
        let [result] = op.results()[..] else {
            return Err(unsupported());
        };
        if !arguments.iter().all(is_numeric) || is_address(result.ty()) {
            return Err(unsupported());
        }
        let operands = arguments.iter().map(|&it| Ok(self.lanes(it)?.to_vec()));
        let operands = operands.collect::<Lowered<Vec<_>>>()?;
        match values::short_name(op).strip_prefix("spv.wave.") {
            Some(name) => waves::compute(self.b, name, result.ty().element(), &operands),
            None => values::compute(self.b, op, &operands),
        }
    }

    fn barrier(&self) {
        let b = self.b;
        let buffers = if self.orders_buffers {
            semantics::BUFFER_MEMORY
        } else {
            0
        };
        b.workgroup_barrier_on(semantics::WORKGROUP_MEMORY | buffers);
    }

    /// Builds a load or a store for each memory and each layout that the call can mean.
    fn with_tile(
        &self,
        op: Op<'c>,
        matrix: Matrix<'c>,
        [pointer, layout, stride]: [Value<'c>; 3],
        build: impl Fn(&Tile<'c>) -> Lanes<'c>,
    ) -> Lowered<Lanes<'c>> {
        let b = self.b;
        self.access(op, pointer, |cells, offset| {
            let variable = cells.variable;
            if op.results().is_empty() {
                variable.check_writable()?;
            }
            let is_shared = matches!(variable.storage, Storage::Workgroup | Storage::Buffer);
            if variable.cell.bits().is_none() || (!is_shared && self.entry.is_some()) {
                return Err("a matrix can only be loaded from or stored to the scalars of a buffer or of workgroup memory".into());
            }
            let unit = variable.stride_unit(matrix);
            let stride_bytes = match known(stride) {
                Some(stride @ 0..) => Offset::default().plus(stride.wrapping_mul(unit as i64)),
                Some(_) => return Err("a matrix's stride can't be negative".into()),
                None => Offset::default().plus_scaled(b, self.word_of(stride, false)?, unit),
            };
            let in_layout = |is_column_major| {
                for (what, bytes) in [("start", offset), ("stride", stride_bytes)] {
                    let needed = matrix.alignment(is_column_major) as i64;
                    if let Some(bytes) = bytes.known().filter(|bytes| bytes % needed != 0) {
                        op.location().warning(format!("Vulkan needs this matrix's {what} to be a multiple of {needed} bytes, and it is {bytes}"));
                    }
                }
                let pointer = variable.cell_pointer(b, cells.base, offset)?;
                Ok(build(&Tile { pointer, is_column_major, stride: stride_bytes.in_units(b, variable.cell_bytes()) }))
            };
            match known(layout) {
                Some(layout @ (0 | 1)) => in_layout(layout == 1),
                Some(_) => Err("a matrix's layout is 0 for row-major or 1 for column-major".into()),
                None => b.branch(b.test(spirv::I_EQUAL, &[self.word_of(layout, false)?, b.word(1)]), in_layout),
            }
        })
    }

    fn multiply(
        &self,
        op: Op<'c>,
        result: Type<'c>,
        operands: [Value<'c>; 3],
        signs: Option<Value<'c>>,
    ) -> Lowered<Value<'c>> {
        let [lhs, rhs, sum] = operands.map(|operand| Matrix::of(operand.ty()));
        let matrices @ [lhs, rhs, sum, _] = [lhs?, rhs?, sum?, Matrix::of(result)?];
        Matrix::check_product(matrices)?;
        let is_integer = sum.element.is_integer();
        let signs = match signs.map(known) {
            None | Some(Some(0)) if !is_integer => 0,
            Some(_) if !is_integer => return Err("a muladd of floats has no signs".into()),
            Some(Some(signs @ 0..=ALL_SIGNED)) => signs,
            Some(_) => {
                return Err(format!(
                    "a muladd's signs must be a constant from 0 to {ALL_SIGNED}"
                ));
            }
            None => {
                if [lhs, rhs]
                    .iter()
                    .any(|side| side.element.bits() < sum.element.bits())
                {
                    op.location().warning(format!(
                        "this muladd takes its integers as unsigned; add a fourth argument, i32 0 for unsigned or i32 {ALL_SIGNED} for signed"
                    ));
                }
                0
            }
        };
        let operands = operands.iter().map(|&operand| Ok(self.lanes(operand)?[0]));
        let product = self.b.spirv(
            spirv::KHR_COOPERATIVE_MATRIX_MUL_ADD,
            &operands.collect::<Lowered<Lanes>>()?,
            sum.spirv_type(),
        );
        if let Some(op) = product.definition().filter(|_| signs != 0) {
            op.set_attribute(
                attr::MATRIX_OPERANDS,
                self.b
                    .matrix_signs_attr([0, 1, 2, 3].map(|bit| signs >> bit & 1 == 1)),
            );
        }
        Ok(product)
    }
}
