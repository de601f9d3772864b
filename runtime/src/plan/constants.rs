//! Read-only buffers, and the file beside a plan that holds them.

use std::collections::HashMap;
use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{LaunchPlan, damaged};
use crate::{Error, Result};

/// A read-only buffer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a constant must be an offset and bytes, or pairs of hexadecimal digits"
)]
pub enum Constant {
    /// The bytes themselves.
    Held(Hexadecimal),
    /// A part of the plan's constants file, which has not been read yet.
    Stored {
        /// Where it starts in the file.
        offset: usize,
        /// Its length.
        bytes: usize,
    },
}

/// Bytes that JSON shows in hexadecimal. Clones share them.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Hexadecimal(pub(super) Bytes);

/// The file that holds a plan's constants, one after another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ConstantsFile {
    /// Relative to the plan's folder.
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    crc32: Option<String>,
}

impl Constant {
    /// A constant that holds these bytes.
    pub fn new(bytes: Vec<u8>) -> Self {
        Self::Held(Hexadecimal(bytes.into()))
    }

    pub(crate) fn bytes(&self) -> Result<&[u8]> {
        match self {
            Self::Held(held) => Ok(&held.0),
            Self::Stored { .. } => Err(Error::Format(
                "the plan's constants are in a file of their own, which `Executable::read` reads \
                 and `Executable::with_constants` takes"
                    .into(),
            )),
        }
    }
}

impl LaunchPlan {
    /// Moves the constants, the reference's too, into the contents of a file of this name.
    pub(super) fn store_constants(&mut self, name: String) -> Result<Vec<u8>> {
        let (mut file, mut offsets) = (Vec::new(), HashMap::new());
        let original = self.clone();
        for (stored, held) in (self.all_constants_mut().into_iter()).zip(original.all_constants()) {
            let bytes = held.bytes()?;
            // A reference has the same weights as its plan.
            let offset = *offsets
                .entry((bytes.len(), crc32(bytes)))
                .or_insert(file.len());
            let offset = match file.get(offset..offset + bytes.len()) == Some(bytes) {
                true => offset,
                false => {
                    file.extend_from_slice(bytes);
                    file.len() - bytes.len()
                }
            };
            let bytes = bytes.len();
            *stored = Constant::Stored { offset, bytes };
        }
        let crc32 = Some(crc32(&file));
        self.constants_file = Some(ConstantsFile { name, crc32 });
        Ok(file)
    }

    /// Takes the constants from the contents of their file.
    pub(super) fn hold_constants(&mut self, file: Bytes) -> Result<()> {
        if let Some(ConstantsFile { name, crc32: sum }) = self.constants_file.take()
            && sum.is_some_and(|sum| sum != crc32(&file))
        {
            return Err(Error::Format(format!(
                "the constants in {name} are not those that the plan was written for"
            )));
        }
        for constant in self.all_constants_mut() {
            if let Constant::Stored { offset, bytes } = *constant {
                let end = offset.checked_add(bytes).filter(|&end| end <= file.len());
                let end = end.ok_or_else(|| damaged("a constant lies beyond its file's end"))?;
                *constant = Constant::Held(Hexadecimal(file.slice(offset..end)));
            }
        }
        Ok(())
    }

    pub(super) fn has_constants(&self) -> bool {
        !self.all_constants().is_empty()
    }

    fn all_constants(&self) -> Vec<&Constant> {
        let inner = (self.reference.iter()).flat_map(|it| it.plan.all_constants());
        self.constants.iter().chain(inner).collect()
    }

    fn all_constants_mut(&mut self) -> Vec<&mut Constant> {
        let inner = (self.reference.iter_mut()).flat_map(|it| it.plan.all_constants_mut());
        self.constants.iter_mut().chain(inner).collect()
    }
}

fn crc32(bytes: &[u8]) -> String {
    format!("{:08x}", crc32fast::hash(bytes))
}

impl fmt::Debug for Hexadecimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

impl From<Hexadecimal> for String {
    fn from(bytes: Hexadecimal) -> Self {
        let digits = bytes.0.iter().flat_map(|byte| [byte >> 4, byte & 15]);
        digits
            .filter_map(|digit| char::from_digit(digit.into(), 16))
            .collect()
    }
}

impl TryFrom<String> for Hexadecimal {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        let digit = |byte: u8| char::from(byte).to_digit(16);
        let byte = |pair: &[u8]| Some((digit(pair[0])? << 4 | digit(*pair.get(1)?)?) as u8);
        let bytes: Option<_> = text.as_bytes().chunks(2).map(byte).collect();
        bytes
            .map(Self)
            .ok_or("expected pairs of hexadecimal digits")
    }
}
