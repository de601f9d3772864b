//! What to run on input that is still in a front end's own form.

use crate::Diagnostic;

const TORCH: &str = "run torch-mlir-opt --torch-backend-to-linalg-on-tensors-backend-pipeline first, \
    and --torch-onnx-to-torch-backend-pipeline before that for a model from ONNX";
const STABLEHLO: &str =
    "run stablehlo-opt --chlo-legalize-to-stablehlo --stablehlo-legalize-to-linalg first";
const IREE: &str = "this is IREE's own; take the module from before iree-compile, with its weights as constants or memref globals";

const DIALECTS: &[(&str, &str)] = &[
    ("torch", TORCH),
    ("torch_c", TORCH),
    (
        "tm_tensor",
        "run torch-mlir-opt --tm-tensor-bufferize --tm-tensor-to-loops first",
    ),
    ("chlo", STABLEHLO),
    ("stablehlo", STABLEHLO),
    ("flow", IREE),
    ("hal", IREE),
    ("util", IREE),
];

/// Adds the way out to the parser's complaint.
pub(crate) fn advise(diagnostic: &mut Diagnostic, source: &[u8]) {
    let message = &diagnostic.message;
    let names = |dialect: &str| {
        ["`@'", "'@'", "'@.", "\"@\""]
            .iter()
            .any(|it| message.contains(&it.replace('@', dialect)))
    };
    let advice = match DIALECTS.iter().find(|(dialect, _)| names(dialect)) {
        Some((_, advice)) => advice,
        None if source.starts_with(b"ML\xefR") && message.contains("version") => {
            "this bytecode is from another MLIR than 22; have the tool that wrote it print text instead"
        }
        None => return,
    };
    diagnostic.message = format!("{}; {advice}", message.trim_end());
}
