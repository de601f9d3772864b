//! TOSA becomes linalg on tensors by upstream's passes.

use crate::canonicalize::CANONICALIZE;
use matrix_dialects::{Pass, PassBody, Pipeline, pipeline};

pub static LOWER_TOSA: Pass = Pass {
    name: "matrix-lower-tosa",
    summary: "Turn TOSA into linalg on tensors, if there is any",
    options: &[],
    body: PassBody::Pipeline(|module, _| {
        let has_tosa = module.walk().iter().any(|op| op.dialect() == "tosa");
        Ok(has_tosa.then(steps).into())
    }),
};

fn steps() -> Pipeline {
    pipeline![
        "tosa-to-scf",
        "tosa-optional-decompositions",
        &CANONICALIZE,
        "tosa-infer-shapes",
        "tosa-make-broadcastable",
        "tosa-to-linalg-named",
        &CANONICALIZE,
        "tosa-layerwise-constant-fold",
        "tosa-make-broadcastable",
        "tosa-to-linalg",
        "tosa-to-arith{include-apply-rescale}",
        "tosa-to-tensor",
        &CANONICALIZE
    ]
    .on_functions()
}
