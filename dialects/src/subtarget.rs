//! What LLVM knows of CPUs and their features.

use crate::capi::{printed, string_ref};
use mlir_sys::{MlirStringCallback, MlirStringRef};
use std::{collections::BTreeMap, ffi::c_void, sync::Once};

unsafe extern "C" {
    fn matrixRegisterBackEnds();
    fn matrixListSubtarget(
        triple: MlirStringRef,
        cpu: MlirStringRef,
        features: MlirStringRef,
        write: MlirStringCallback,
        output: *mut c_void,
    );
    fn matrixDescribeHost(write: MlirStringCallback, output: *mut c_void);
    fn matrixNormalizeTriple(triple: MlirStringRef, write: MlirStringCallback, output: *mut c_void);
}

/// Each feature, and whether it is there.
pub type Features = BTreeMap<String, bool>;

/// Registers LLVM's back ends for the CPU targets. Later calls do nothing.
pub fn register_back_ends() {
    static DONE: Once = Once::new();
    DONE.call_once(|| capi!(matrixRegisterBackEnds()));
}

/// The CPUs of a triple's architecture, and its features as a CPU and a list of changes leave them.
/// LLVM prints a warning for a name that it doesn't know.
pub fn look_up(triple: &str, cpu: &str, changes: &str) -> (Vec<String>, Features) {
    register_back_ends();
    let [triple, cpu, changes] = [triple, cpu, changes].map(string_ref);
    names_and_features(printed(|write, output| {
        capi!(matrixListSubtarget(triple, cpu, changes, write, output))
    }))
}

/// This machine's triple and CPU, and the features that LLVM can detect.
pub fn host() -> ([String; 2], Features) {
    let (names, features) = names_and_features(printed(|write, output| {
        capi!(matrixDescribeHost(write, output))
    }));
    (names.try_into().expect("there are two lines"), features)
}

/// A triple with all its parts in place.
pub fn normalized(triple: &str) -> String {
    let text =
        printed(|write, output| capi!(matrixNormalizeTriple(string_ref(triple), write, output)));
    String::from_utf8_lossy(&text).into_owned()
}

fn names_and_features(lines: Vec<u8>) -> (Vec<String>, Features) {
    let (mut names, mut features) = (Vec::new(), Features::new());
    for line in String::from_utf8_lossy(&lines).lines() {
        match line.strip_prefix(['+', '-']) {
            Some(feature) => _ = features.insert(feature.into(), line.starts_with('+')),
            None => names.push(line.into()),
        }
    }
    (names, features)
}
