use crate::{
    Attribute,
    capi::{string_ref, text},
};
use mlir_sys::*;
use std::{ffi::CString, fmt::Display};

unsafe extern "C" {
    fn matrixEmitWarning(location: MlirLocation, message: MlirStringRef);
    fn matrixEmitRemark(location: MlirLocation, message: MlirStringRef);
}

/// A step failed, and a diagnostic that says why has been emitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failed;

/// A place in a source file. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    pub file: String,
    pub line: usize,
    pub column: usize,
}

impl std::fmt::Display for Position {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

handle! {
    /// Where an op came from.
    Location, MlirLocation, mlirLocationPrint
}

impl<'c> Location<'c> {
    /// The first file position inside it, however it is wrapped.
    pub fn position(self) -> Option<Position> {
        let raw = self.raw;
        if capi!(mlirLocationIsAFileLineColRange(raw)) {
            let file = capi!(mlirLocationFileLineColRangeGetFilename(raw));
            Some(Position {
                file: text(capi!(mlirIdentifierStr(file))),
                line: capi!(mlirLocationFileLineColRangeGetStartLine(raw)) as usize,
                column: capi!(mlirLocationFileLineColRangeGetStartColumn(raw)) as usize,
            })
        } else if capi!(mlirLocationIsAName(raw)) {
            Self::new(capi!(mlirLocationNameGetChildLoc(raw))).position()
        } else if capi!(mlirLocationIsACallSite(raw)) {
            Self::new(capi!(mlirLocationCallSiteGetCallee(raw))).position()
        } else if capi!(mlirLocationIsAFused(raw)) {
            let mut parts = vec![raw; capi!(mlirLocationFusedGetNumLocations(raw)) as usize];
            capi!(mlirLocationFusedGetLocations(raw, parts.as_mut_ptr()));
            parts.into_iter().find_map(|at| Self::new(at).position())
        } else {
            None
        }
    }

    pub fn to_attribute(self) -> Attribute<'c> {
        Attribute::new(capi!(mlirLocationGetAttribute(self.raw)))
    }

    /// Reports an error here.
    pub fn error(self, message: impl Display) -> Failed {
        let message = CString::new(message.to_string().replace('\0', "\\00")).unwrap_or_default();
        capi!(mlirEmitError(self.raw, message.as_ptr()));
        Failed
    }

    pub fn warning(self, message: impl Display) {
        let message = message.to_string();
        capi!(matrixEmitWarning(self.raw, string_ref(&message)));
    }

    pub fn remark(self, message: impl Display) {
        let message = message.to_string();
        capi!(matrixEmitRemark(self.raw, string_ref(&message)));
    }
}
