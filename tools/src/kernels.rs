//! Telling kernels in LLVM IR from MLIR, and their grid.

use std::path::Path;

/// `X[,Y[,Z]]`.
pub(crate) fn parse_grid(text: &str) -> Result<[u32; 3], String> {
    let counts: Result<Vec<u32>, _> = text.split(',').map(|count| count.trim().parse()).collect();
    match counts.as_deref() {
        Ok(counts) if counts.len() <= 3 && !counts.contains(&0) => {
            Ok([0, 1, 2].map(|axis| counts.get(axis).copied().unwrap_or(1)))
        }
        _ => Err("a grid is one to three positive numbers, such as 4,2".into()),
    }
}

/// A file is LLVM IR by its extension. Any other input, a pipe for one, is so if it has a grid.
pub(crate) fn grid_for(name: &str, given: Option<[u32; 3]>) -> Result<Option<[u32; 3]>, String> {
    match Path::new(name)
        .extension()
        .and_then(|extension| extension.to_str())
    {
        Some("ll" | "bc") => Ok(given.or(Some([1; 3]))),
        Some("mlir" | "mlirbc") if given.is_some() => {
            Err("--grid is for kernels in LLVM IR; the compiler chooses the grids of MLIR".into())
        }
        _ => Ok(given),
    }
}
