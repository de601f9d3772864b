//! What a compiled function takes and returns.

use std::fmt;

use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::array::{byte_count, describe};
use crate::{Array, ElementType, Error, Layout, Result, View};

const MOST_RANDOM_BYTES: u64 = 1 << 32;
const MOST_ELEMENTS: u64 = 1 << 56;

/// A function's name and types, as its source wrote them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Signature {
    /// The symbol, without its `@`.
    pub name: String,
    /// The arguments, in order.
    pub arguments: Vec<Parameter>,
    /// The results, in order.
    pub results: Vec<Parameter>,
}

/// The type of one argument or result.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Parameter {
    /// How the value is passed.
    pub kind: ParameterKind,
    /// The type of its elements.
    pub element: ElementType,
    /// The size of each dimension, or `None` where it is dynamic.
    pub shape: Vec<Option<usize>>,
    /// A memref's layout, or `None` where it is dense and row-major.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<Layout>,
    /// Whether a dense array of any shape will do, since the function sees only its elements.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub any_shape: bool,
}

/// How a value is passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ParameterKind {
    /// One number, by value.
    Scalar,
    /// A fixed-size vector, by value.
    Vector,
    /// A buffer that the function may change.
    Memref,
    /// A buffer that the function leaves as it is.
    Tensor,
}

impl Signature {
    #[doc(hidden)]
    pub fn new(name: String, arguments: Vec<Parameter>, results: Vec<Parameter>) -> Self {
        Self {
            name,
            arguments,
            results,
        }
    }

    /// Checks the number, the types and the static sizes of `arguments`.
    pub fn check(&self, arguments: &[Array]) -> Result<()> {
        self.check_count(arguments.len())?;
        let mut arguments = arguments.iter().enumerate();
        arguments.try_for_each(|(i, array)| self.check_argument(i, array.element(), array.shape()))
    }

    /// Arguments drawn by [`Array::random`]. Dynamic sizes, and scalars of type `index`, are `size`.
    #[doc(hidden)]
    pub fn random_arguments(&self, size: usize, rng: &mut impl Rng) -> Result<Vec<Array>> {
        let arguments = self.arguments.iter().map(|parameter| {
            if parameter.any_shape {
                let (name, count) = (&self.name, self.arguments.len());
                return Err(Error::Argument(format!(
                    "the sizes of the buffers of @{name} are unknown; give all {count} with --input"
                )));
            }
            let shape: Vec<_> = parameter.shape.iter().map(|x| x.unwrap_or(size)).collect();
            if byte_count(parameter.element, &shape)
                .is_none_or(|bytes| bytes as u64 > MOST_RANDOM_BYTES)
            {
                let array = describe(parameter.element, &shape);
                return Err(Error::Argument(format!(
                    "a {array} array is too large to draw at random"
                )));
            }
            Ok(match (parameter.kind, parameter.element) {
                (ParameterKind::Scalar, ElementType::Index) => {
                    Array::from_i64(ElementType::Index, &shape, |_| size as i64)
                }
                (_, element) => Array::random(element, &shape, rng),
            })
        });
        arguments.collect()
    }

    /// Checks that the function takes `count` arguments.
    #[doc(hidden)]
    #[inline]
    pub fn check_count(&self, count: usize) -> Result<()> {
        let (name, wanted) = (&self.name, self.arguments.len());
        if count == wanted {
            return Ok(());
        }
        let plural = if wanted == 1 { "" } else { "s" };
        Err(Error::Argument(format!(
            "@{name} takes {wanted} argument{plural}, but got {count}"
        )))
    }

    /// Checks the type and the static sizes of the argument at `index`, which must exist.
    #[doc(hidden)]
    #[inline]
    pub fn check_argument(
        &self,
        index: usize,
        element: ElementType,
        shape: &[usize],
    ) -> Result<()> {
        let wanted = &self.arguments[index];
        // An empty array can have any sizes, and generated code multiplies them.
        let is_countable = || {
            let count = shape
                .iter()
                .try_fold(1_usize, |all, &size| all.checked_mul(size.max(1)));
            count.is_some_and(|it| it as u64 <= MOST_ELEMENTS)
        };
        if wanted.accepts(element, shape) && is_countable() {
            return Ok(());
        }
        let (name, given) = (&self.name, describe(element, shape));
        if !is_countable() {
            return Err(Error::Argument(format!(
                "argument {index} of @{name} is {given}, whose sizes are too large"
            )));
        }
        Err(Error::Argument(format!(
            "argument {index} of @{name} is {wanted}, but got {given}"
        )))
    }

    /// Checks that there is a mutable view of the right type for each result, or [`View::none`].
    #[doc(hidden)]
    #[inline]
    pub fn check_results(&self, places: &[View]) -> Result<()> {
        let (name, count) = (&self.name, self.results.len());
        if places.len() != count {
            return Err(Error::Argument(format!(
                "@{name} needs a view for each of its {count} results, but got {}",
                places.len()
            )));
        }
        for (i, (result, place)) in self.results.iter().zip(places).enumerate() {
            if !(place.is_none()
                || place.is_mutable() && result.accepts(place.element(), place.shape()))
            {
                return Err(Error::Argument(format!(
                    "result {i} of @{name} needs a mutable view of a {result}"
                )));
            }
        }
        Ok(())
    }

    /// Checks that a view has the shape that a result has turned out to have.
    #[doc(hidden)]
    #[inline]
    pub fn check_result_shape(&self, index: usize, shape: &[usize], place: &View) -> Result<()> {
        if shape == place.shape() {
            return Ok(());
        }
        let [has, given] = [shape, place.shape()].map(|it| describe(place.element(), it));
        Err(Error::Argument(format!(
            "result {index} of @{} is {has}, but its view is {given}",
            self.name
        )))
    }
}

impl Parameter {
    /// A dense, row-major parameter.
    #[doc(hidden)]
    pub fn new(kind: ParameterKind, element: ElementType, shape: Vec<Option<usize>>) -> Self {
        Self {
            kind,
            element,
            shape,
            layout: None,
            any_shape: false,
        }
    }

    /// A kernel's storage buffer, which takes an array of any shape.
    #[doc(hidden)]
    pub fn buffer(element: ElementType) -> Self {
        Self {
            any_shape: true,
            ..Self::new(ParameterKind::Memref, element, vec![None])
        }
    }

    /// Whether an array of this type and shape can be passed.
    #[inline]
    pub fn accepts(&self, element: ElementType, shape: &[usize]) -> bool {
        let fits =
            |(wanted, size): (&Option<usize>, &usize)| wanted.is_none_or(|wanted| wanted == *size);
        let has_shape = shape.len() == self.shape.len() && self.shape.iter().zip(shape).all(fits);
        element == self.element && (has_shape || self.any_shape)
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            ParameterKind::Scalar => return self.element.fmt(f),
            ParameterKind::Vector => "vector",
            ParameterKind::Memref => "memref",
            ParameterKind::Tensor => "tensor",
        };
        let sizes: String = self
            .shape
            .iter()
            .map(|size| or_dynamic(size) + "x")
            .collect();
        write!(f, "{kind}<{sizes}{}", self.element)?;
        if let Some(Layout { offset, strides }) = &self.layout {
            let strides: Vec<_> = strides.iter().map(or_dynamic).collect();
            write!(
                f,
                ", strided<[{}], offset: {}>",
                strides.join(", "),
                or_dynamic(offset)
            )?;
        }
        f.write_str(">")
    }
}

fn or_dynamic(number: &Option<impl ToString>) -> String {
    number.as_ref().map_or("?".into(), ToString::to_string)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mismatch_names_the_argument_and_both_shapes() {
        let matrix = Parameter::new(ParameterKind::Memref, ElementType::F32, vec![None, Some(8)]);
        let signature = Signature {
            name: "f".into(),
            arguments: vec![matrix],
            results: vec![],
        };
        let check = |shape: &[usize]| signature.check(&[Array::zeros(ElementType::F32, shape)]);
        assert!(check(&[3, 8]).is_ok());
        assert_eq!(
            check(&[3, 7]).unwrap_err().to_string(),
            "argument 0 of @f is memref<?x8xf32>, but got 3x7xf32"
        );
        assert!(check(&[8]).is_err());
        assert_eq!(
            signature.check(&[]).unwrap_err().to_string(),
            "@f takes 1 argument, but got 0"
        );
    }
}
