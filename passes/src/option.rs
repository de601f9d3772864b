//! The options of this crate's passes.

use matrix_dialects::{AnyKey, Key};
use std::num::NonZeroU32;

pub const TARGET: Key<String> = Key::new("target");
pub const TRIPLE: Key<String> = Key::new("triple");
pub const CPU: Key<String> = Key::new("cpu");
pub const FEATURES: Key<String> = Key::new("features");
pub const BIG_ENDIAN: Key<bool> = Key::new("big-endian");
pub const DEVICE: Key<String> = Key::new("device");
pub const DEVICE_MEMORY: Key<bool> = Key::new("device-memory");
pub const REQUIRE_ENGINE: Key<bool> = Key::new("require-engine");
pub const REPORT: Key<bool> = Key::new("report");
pub const PRINT_PLANS: Key<bool> = Key::new("print-plans");
pub const CHECKS: Key<bool> = Key::new("checks");
pub const ROW_KERNELS: Key<bool> = Key::new("row-kernels");
pub const THREADS: Key<bool> = Key::new("threads");
pub const PRODUCTS_PER_THREAD: Key<NonZeroU32> = Key::new("products-per-thread");
pub const L1_CACHE: Key<u32> = Key::new("l1-cache");
pub const L2_CACHE: Key<u32> = Key::new("l2-cache");
pub const VECTOR_UNIT: Key<String> = Key::new("vector-unit");
pub const FUSE: Key<bool> = Key::new("fuse");
pub const CONVERSIONS: Key<bool> = Key::new("conversions");
pub const LEAVE_ONE_ROW: Key<bool> = Key::new("leave-one-row");
pub const SAFE_CALLS: Key<bool> = Key::new("safe-calls");
pub const SERIALISE: Key<bool> = Key::new("serialise");
pub const BUFFERS_ESCAPE: Key<bool> = Key::new("buffers-escape");
pub const PASS_AS_F16: Key<bool> = Key::new("pass-as-f16");
pub const WHOLE_PROGRAM: Key<bool> = Key::new("whole-program");
pub const MARKED: Key<bool> = Key::new("marked");
pub const EXTENSIONS: Key<String> = Key::new("extensions");
pub const TYPE: Key<String> = Key::new("type");

/// What every target's lowering is handed.
pub const OF_TARGETS: &[&dyn AnyKey] = &[
    &TARGET,
    &REQUIRE_ENGINE,
    &REPORT,
    &PRINT_PLANS,
    &CHECKS,
    &ROW_KERNELS,
    &TRIPLE,
    &CPU,
    &FEATURES,
    &BIG_ENDIAN,
    &DEVICE,
    &THREADS,
    &PRODUCTS_PER_THREAD,
    &L1_CACHE,
    &L2_CACHE,
    &VECTOR_UNIT,
];
