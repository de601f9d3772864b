//! Lets a function build a tensor result in the caller's buffer, where it would have allocated one.

use matrix_dialects::{Builder, Op, OpName, Value, arith, attr, builtin, func, llvm, memref};
use matrix_passes::{element::element_bytes, memory::descriptor_type};
use matrix_runtime::ParameterKind;

use crate::interface::{Interface, public_functions};

/// On a function, the results for each of which it takes two more arguments: an address and its bytes.
const OFFERED: &str = "matrix.offered_results";

/// The views that show all of a dense buffer, in its own order.
const RESHAPES: &[OpName] = &[memref::CAST, memref::COLLAPSE_SHAPE, memref::EXPAND_SHAPE];

pub(super) fn accepted_by(function: Op) -> Vec<usize> {
    let results = function.attribute(OFFERED).and_then(|it| it.integers());
    results
        .into_iter()
        .flatten()
        .map(|it| it as usize)
        .collect()
}

pub(crate) fn accept_offers<'c>(b: Builder<'c>, module: Op<'c>, interface: &Interface) {
    let called = matrix_passes::called_functions(module);
    for (name, function) in public_functions(module).filter(|(name, _)| !called.contains(name)) {
        let signature = interface
            .function(Some(&name))
            .and_then(|it| it.signature());
        let (Ok(signature), &[exit]) = (signature, &function.find_all(func::RETURN)[..]) else {
            continue;
        };
        let mut accepted = Vec::new();
        for (position, result) in signature.results.iter().enumerate() {
            let mut whole = exit.operand(position);
            while let Some(view) = whole.definition().filter(|op| op.is_any(RESHAPES)) {
                whole = view.operand(0);
            }
            let is_dense = whole.ty().is_memref()
                && whole.ty() == whole.ty().element().memref(&whole.ty().shape());
            if let Some(alloc) = whole.defined_by(memref::ALLOC)
                && result.kind == ParameterKind::Tensor
                && is_dense
                && alloc.block() == function.body()
            {
                use_offer(b, function, alloc);
                accepted.push(position as i64);
            }
        }
        function.set_attribute(OFFERED, b.i64_array_attr(&accepted));
    }
}

fn use_offer<'c>(b: Builder<'c>, function: Op<'c>, alloc: Op<'c>) {
    let (entry, buffer) = (function.body().expect("it is defined"), alloc.result());
    let [address, offered] = [b.pointer_type(), b.int_type(64)].map(|ty| entry.add_argument(ty));
    b.update_function_type(function);
    if let Some(mut each) = function
        .attribute(attr::ARG_ATTRS)
        .and_then(|it| it.elements())
    {
        each.extend([b.dictionary_attr(&[]); 2]);
        function.set_attribute(attr::ARG_ATTRS, b.array_attr(&each));
    }
    function.set_argument_attribute(address.position(), "llvm.noalias", b.unit_attr());

    b.move_before(alloc);
    let (mut given, uses) = (alloc.operands().into_iter(), buffer.uses());
    let (mut bytes, mut fits) = (b.index(element_bytes(buffer.ty())), b.known_condition(true));
    for size in buffer.ty().shape() {
        let size = size.map_or_else(
            || b.index(given.next().expect("it is verified")),
            |it| b.index(it),
        );
        let (product, is_exact) = bytes.checked_times(size);
        (bytes, fits) = (product, fits & is_exact & size.at_least(1));
    }
    fits = fits & bytes.equals(b.cast(arith::INDEX_CAST, offered, b.index_type()));
    let in_offer = || {
        let view = memref::view(b, bytes_at(b, address, offered), b.index(0).value(), &[]);
        vec![view.operands(&alloc.operands()).value(buffer.ty())]
    };
    let allocated = || {
        if fits.known().is_none() {
            b.adopt(alloc);
        }
        vec![buffer]
    };
    let chosen = b.choose(fits, &[buffer.ty()], in_offer, allocated)[0];
    uses.iter()
        .for_each(|at| at.op.set_operand(at.operand, chosen));
}

/// A `memref<?xi8>` with a null allocation, so that nobody frees it.
fn bytes_at<'c>(b: Builder<'c>, address: Value<'c>, length: Value<'c>) -> Value<'c> {
    let ty = b.int_type(8).memref(&[None]);
    let fields: [(&[i64], _); 3] = [
        (&[1], address),
        (&[3, 0], length),
        (&[4, 0], b.index(1).to_int(64)),
    ];
    let descriptor = fields.into_iter().fold(
        llvm::mlir_zero(b).value(descriptor_type(b, ty)),
        |so_far, (at, field)| {
            let insert = b.op(llvm::INSERTVALUE).operands(&[so_far, field]);
            insert
                .attribute(attr::POSITION, b.i64_array_attr(at))
                .value(so_far.ty())
        },
    );
    b.cast(builtin::UNREALIZED_CONVERSION_CAST, descriptor, ty)
}
