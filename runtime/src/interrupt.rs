//! Removes a tool's temporary files and ends its child processes when a signal ends it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError, RwLock};

type Action = Box<dyn Fn() + Send>;

static ACTIONS: Mutex<BTreeMap<u64, Action>> = Mutex::new(BTreeMap::new());

/// The clean-up takes this for good, and so waits for whatever is [`uninterrupted`].
static GATE: RwLock<()> = RwLock::new(());

/// What to do if the process is interrupted before this is dropped.
pub(crate) struct CleanUp(u64);

impl CleanUp {
    pub fn new(action: impl Fn() + Send + 'static) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let key = COUNT.fetch_add(1, Ordering::Relaxed);
        let mut actions = ACTIONS.lock().unwrap_or_else(PoisonError::into_inner);
        actions.insert(key, Box::new(action));
        Self(key)
    }
}

impl Drop for CleanUp {
    fn drop(&mut self) {
        let mut actions = ACTIONS.lock().unwrap_or_else(PoisonError::into_inner);
        actions.remove(&self.0);
    }
}

/// Holds off the clean-up during brief work, such as making a file and its [`CleanUp`]. It doesn't nest.
pub(crate) fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let _gate = GATE.read().unwrap_or_else(PoisonError::into_inner);
    work()
}

/// Makes SIGINT, SIGTERM and SIGHUP clean up before they end the process. Only a tool's `main` calls this.
pub fn clean_up_on_signals() {
    #[cfg(unix)]
    {
        use signal_hook::{consts::*, iterator::Signals, low_level::emulate_default_handler};
        let heeded = [SIGINT, SIGTERM, SIGHUP]
            .into_iter()
            .filter(|&it| !is_ignored(it));
        // Without a handler, a signal still ends the process.
        let Ok(mut signals) = Signals::new(heeded) else {
            return;
        };
        std::thread::spawn(move || {
            let Some(signal) = signals.forever().next() else {
                return;
            };
            // Both stay locked, so no other thread goes on to report its child's end as a crash.
            let _gate = GATE.write().unwrap_or_else(PoisonError::into_inner);
            let actions = ACTIONS.lock().unwrap_or_else(PoisonError::into_inner);
            actions.values().rev().for_each(|action| action());
            let _ = emulate_default_handler(signal);
        });
    }
}

/// As SIGHUP is under `nohup`.
#[cfg(unix)]
fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
