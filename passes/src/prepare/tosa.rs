//! TOSA becomes linalg on tensors by upstream's passes.

use matrix_dialects::{Pass, PassBody};

pub static LOWER_TOSA: Pass = Pass {
    name: "matrix-lower-tosa",
    summary: "Turn TOSA into linalg on tensors, if there is any",
    options: &[],
    body: PassBody::Pipeline(|module, _| {
        let has_tosa = module.walk().iter().any(|op| op.dialect() == "tosa");
        Ok(if has_tosa { STEPS } else { "" }.into())
    }),
};

const STEPS: &str = "func.func(tosa-to-scf,tosa-optional-decompositions,matrix-canonicalize,tosa-infer-shapes,\
    tosa-make-broadcastable,tosa-to-linalg-named,matrix-canonicalize,tosa-layerwise-constant-fold,tosa-make-broadcastable,\
    tosa-to-linalg,tosa-to-arith{include-apply-rescale},tosa-to-tensor,matrix-canonicalize)";
