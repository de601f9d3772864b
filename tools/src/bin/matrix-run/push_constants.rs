//! The value of `--push-constants`.

use matrix_compiler::{Array, ElementType, Signature};
use matrix_runtime::ParameterKind;

/// The scalar arguments that follow a kernel's buffers. Without the flag, `files` may give those too.
pub fn parse(texts: &[String], signature: &Signature, files: usize) -> Result<Vec<Array>, String> {
    let parameters = &signature.arguments;
    let scalars = parameters
        .iter()
        .filter(|it| it.kind == ParameterKind::Scalar);
    let types: Vec<_> = scalars.map(|it| it.element).collect();
    let lacks_them =
        files + types.len() == parameters.len() && parameters.iter().any(|it| it.any_shape);
    if texts.len() != types.len() && (lacks_them || !texts.is_empty()) {
        let names: Vec<_> = types.iter().map(|it| it.name()).collect();
        return Err(format!(
            "the push constants of @{} are [{}], but --push-constants gives {}",
            signature.name,
            names.join(", "),
            texts.len()
        ));
    }
    let scalar = |(text, element): (&String, ElementType)| {
        number(text.trim(), element)
            .ok_or_else(|| format!("the push constant '{text}' is not a number of type {element}"))
    };
    texts.iter().zip(types).map(scalar).collect()
}

/// An integer may be signed or unsigned, since LLVM's types don't say.
fn number(text: &str, element: ElementType) -> Option<Array> {
    if element.is_float() {
        let value = text.parse().ok()?;
        return Some(Array::from_f64(element, &[], |_| value));
    }
    let (value, span) = (text.parse::<i128>().ok()?, 1 << element.bits());
    ((-span / 2..span).contains(&value)).then(|| Array::from_i64(element, &[], |_| value as i64))
}
