//! Tells one watcher when each pass or other stage of a compilation begins and ends.

use crate::capi::text;
use mlir_sys::{MlirPassManager, MlirStringRef};
use std::sync::OnceLock;

/// Stages nest, so an end belongs to the latest stage that is still open.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    Begin(&'a str),
    End,
}

type Watcher = Box<dyn Fn(Event) + Send + Sync>;

static WATCHER: OnceLock<Watcher> = OnceLock::new();

unsafe extern "C" {
    fn matrixWatchPasses(
        manager: MlirPassManager,
        begin: extern "C" fn(MlirStringRef),
        end: extern "C" fn(),
    );
}

/// Sets the process's watcher, unless it has one. It suits a tool that compiles one thing at a time.
pub fn watch(watcher: impl Fn(Event) + Send + Sync + 'static) {
    WATCHER.get_or_init(|| Box::new(watcher));
}

/// Runs `work` as a stage.
pub fn stage<T>(name: &str, work: impl FnOnce() -> T) -> T {
    report(Event::Begin(name));
    let result = work();
    report(Event::End);
    result
}

fn report(event: Event) {
    if let Some(watcher) = WATCHER.get() {
        watcher(event);
    }
}

/// Makes each pass that a manager runs a stage.
pub(crate) fn watch_passes(manager: MlirPassManager) {
    extern "C" fn begin(name: MlirStringRef) {
        report(Event::Begin(&text(name)));
    }
    extern "C" fn end() {
        report(Event::End);
    }
    if WATCHER.get().is_some() {
        capi!(matrixWatchPasses(manager, begin, end));
    }
}
