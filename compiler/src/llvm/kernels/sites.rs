//! Leads a diagnostic back to its instruction, through LLVM's passes and the import into MLIR.
//!
//! Each function and instruction is a *site*, and gets the site's number as the line of its debug location.

use crate::llvm::{module::LlvmModule, read::Spans};
use llvm_sys::{core::*, debuginfo::*, prelude::*};
use matrix_dialects::{Diagnostic, Position, Severity, llvm_text::Span};
use std::{collections::HashSet, ptr::null_mut};

/// The file of those locations.
const FILE: &str = "<sites>";
const LONGEST_QUOTE: usize = 600;

pub(super) struct Sites(Vec<Site>);

struct Site {
    position: Option<Position>,
    /// The function, and the instruction as it is written.
    description: String,
}

impl Sites {
    pub fn mark(module: &LlvmModule, spans: &Spans, source: &[u8], name: &str) -> Self {
        let lines: Vec<_> = source.split(|&byte| byte == b'\n').collect();
        let mut sites = Vec::new();
        let mut add = |value, description| {
            let position = spans.get(&value).map(|span| Position {
                file: name.into(),
                line: span.line as usize + 1,
                column: span.column as usize + 1,
            });
            sites.push(Site {
                position,
                description,
            });
            sites.len() as u32
        };
        let marker = Marker::new(module);
        for function in module
            .functions()
            .into_iter()
            .filter(|it| it.is_definition())
        {
            let place = format!("in @{}", function.name());
            let scope = marker.mark_function(function.raw, add(function.raw, place.clone()));
            for instruction in function.instructions() {
                let quote = spans
                    .get(&instruction)
                    .map(|&span| format!(": {}", quote(&lines, span)));
                let number = add(instruction, place.clone() + &quote.unwrap_or_default());
                // SAFETY: the instruction and its function's scope are live.
                unsafe {
                    let location = LLVMDIBuilderCreateDebugLocation(
                        module.context,
                        number,
                        0,
                        scope,
                        null_mut(),
                    );
                    LLVMInstructionSetDebugLoc(instruction, location);
                }
            }
        }
        Self(sites)
    }

    pub fn without_positions(mut self) -> Self {
        self.0.iter_mut().for_each(|site| site.position = None);
        self
    }

    /// An error at an instruction of the marked module.
    pub fn error(&self, instruction: LLVMValueRef, message: String) -> Diagnostic {
        self.place_at(instruction, Diagnostic::error(None, message))
    }

    pub fn warning(&self, instruction: LLVMValueRef, message: String) -> Diagnostic {
        self.place_at(
            instruction,
            Diagnostic::new(Severity::Warning, None, message),
        )
    }

    fn place_at(&self, instruction: LLVMValueRef, diagnostic: Diagnostic) -> Diagnostic {
        // SAFETY: the instruction is live.
        let number = unsafe { LLVMGetDebugLocLine(instruction) };
        self.place(diagnostic, number as usize)
    }

    /// Gives diagnostics their true positions. A helper that is inlined twice is reported once.
    pub fn explain(&self, diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
        let mut seen = HashSet::new();
        let placed = diagnostics.into_iter().map(|mut diagnostic| {
            let position = diagnostic.position.take().filter(|at| at.file == FILE);
            self.place(diagnostic, position.map_or(0, |at| at.line))
        });
        placed
            .filter(|diagnostic| seen.insert(diagnostic.to_string()))
            .collect()
    }

    fn place(&self, mut diagnostic: Diagnostic, number: usize) -> Diagnostic {
        if let Some(site) = number.checked_sub(1).and_then(|index| self.0.get(index)) {
            diagnostic.position = site.position.clone();
            diagnostic.message += &format!("\n  {}", site.description);
        }
        diagnostic
    }
}

/// The text of a span, on one line.
fn quote(lines: &[&[u8]], span: Span) -> String {
    let part = |number: u32| {
        let line = *lines.get(number as usize)?;
        let end = if number == span.end_line {
            line.len().min(span.end_column as usize)
        } else {
            line.len()
        };
        let part = line.get(
            if number == span.line {
                span.column as usize
            } else {
                0
            }..end,
        )?;
        Some(String::from_utf8_lossy(
            &part.trim_ascii()[..part.trim_ascii().len().min(LONGEST_QUOTE)],
        ))
    };
    (span.line..=span.end_line)
        .filter_map(part)
        .collect::<Vec<_>>()
        .join(" ")
}

pub(super) fn forget_debug_information(module: &LlvmModule) {
    // SAFETY: the module is live.
    unsafe { LLVMStripModuleDebugInfo(module.raw) };
}

/// The least debug information in which locations can stand.
struct Marker {
    builder: LLVMDIBuilderRef,
    file: LLVMMetadataRef,
}

impl Marker {
    fn new(module: &LlvmModule) -> Self {
        let none = c"".as_ptr();
        // SAFETY: the module is live, and each string is given with its length.
        unsafe {
            let builder = LLVMCreateDIBuilder(module.raw);
            let file = LLVMDIBuilderCreateFile(builder, FILE.as_ptr().cast(), FILE.len(), none, 0);
            let (language, kind) = (
                LLVMDWARFSourceLanguage::LLVMDWARFSourceLanguageC,
                LLVMDWARFEmissionKind::LLVMDWARFEmissionKindLineTablesOnly,
            );
            LLVMDIBuilderCreateCompileUnit(
                builder, language, file, none, 0, 0, none, 0, 0, none, 0, kind, 0, 0, 0, none, 0,
                none, 0,
            );
            Self { builder, file }
        }
    }

    fn mark_function(&self, function: LLVMValueRef, number: u32) -> LLVMMetadataRef {
        let (Self { builder, file }, none) = (self, c"".as_ptr());
        // SAFETY: the function is a live definition of the builder's module.
        unsafe {
            let ty =
                LLVMDIBuilderCreateSubroutineType(*builder, *file, null_mut(), 0, LLVMDIFlagZero);
            let scope = LLVMDIBuilderCreateFunction(
                *builder,
                *file,
                none,
                0,
                none,
                0,
                *file,
                number,
                ty,
                1,
                1,
                number,
                LLVMDIFlagZero,
                0,
            );
            LLVMSetSubprogram(function, scope);
            scope
        }
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: the builder is ours.
        unsafe {
            LLVMDIBuilderFinalize(self.builder);
            LLVMDisposeDIBuilder(self.builder);
        }
    }
}
