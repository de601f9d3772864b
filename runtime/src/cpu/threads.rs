//! The threads over which large kernels are spread.

use std::{
    cell::Cell,
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicUsize, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use rayon_core::{ThreadPool, ThreadPoolBuilder, Yield};

use crate::{Error, Result};

/// A pool of threads. Any number of programs can share one. Rayon's `ThreadPool` is one.
pub trait Threads: Send + Sync {
    /// How many threads can work on a call, the caller's included.
    fn count(&self) -> usize;

    /// Calls `work` on up to `copies` threads at once, and returns when all those calls have.
    /// The calls share the work out among themselves, so fewer of them only take longer.
    fn run(&self, copies: usize, work: &(dyn Fn() + Sync));
}

/// A pool for calls on `count` threads, the caller's included.
pub fn thread_pool(count: usize) -> Result<Arc<dyn Threads>> {
    if count <= 1 {
        return Ok(Arc::new(Alone));
    }
    match ThreadPoolBuilder::new().num_threads(count - 1).build() {
        Ok(pool) => Ok(Arc::new(Lingering(pool))),
        Err(error) => Err(Error::Argument(format!(
            "cannot start {count} threads: {error}"
        ))),
    }
}

struct Alone;

impl Threads for Alone {
    fn count(&self) -> usize {
        1
    }

    fn run(&self, _: usize, work: &(dyn Fn() + Sync)) {
        work();
    }
}

impl Threads for ThreadPool {
    fn count(&self) -> usize {
        self.current_num_threads() + usize::from(self.current_thread_index().is_none())
    }

    fn run(&self, copies: usize, work: &(dyn Fn() + Sync)) {
        self.in_place_scope(|scope| {
            (1..copies).for_each(|_| scope.spawn(|_| work()));
            work();
        });
    }
}

/// A pool whose threads stay awake between a model's kernels. Waking one takes as long as a small kernel.
struct Lingering(ThreadPool);

/// How long a thread waits for work, or for the other threads, before it sleeps.
const PATIENCE: Duration = Duration::from_micros(500);

impl Threads for Lingering {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn run(&self, copies: usize, work: &(dyn Fn() + Sync)) {
        let finished = AtomicUsize::new(1);
        self.0.in_place_scope(|scope| {
            for _ in 1..copies {
                scope.spawn(|_| {
                    work();
                    rayon_core::spawn(linger);
                    finished.fetch_add(1, Ordering::Relaxed);
                });
            }
            work();
            let start = Instant::now();
            while finished.load(Ordering::Relaxed) < copies && start.elapsed() < PATIENCE {
                thread::yield_now();
            }
        });
    }
}

/// Takes the pool's jobs on this thread until none has come for a while.
fn linger() {
    thread_local!(static LINGERS: Cell<bool> = const { Cell::new(false) });
    if LINGERS.replace(true) {
        return;
    }
    let mut idle_since = Instant::now();
    while idle_since.elapsed() < PATIENCE {
        match rayon_core::yield_now() {
            Some(Yield::Executed) => idle_since = Instant::now(),
            _ => thread::yield_now(),
        }
    }
    LINGERS.set(false);
}

/// Calls `task(part, parts)` exactly once for each part, whatever the pool does.
pub(super) fn for_each_part(
    threads: &dyn Threads,
    most_parts: i64,
    task: impl Fn(i64, i64) + Sync,
) {
    let parts = most_parts.min(threads.count() as i64).max(1);
    let next = AtomicI64::new(0);
    let work = || {
        while let part = next.fetch_add(1, Ordering::Relaxed)
            && part < parts
        {
            task(part, parts);
        }
    };
    if parts > 1 {
        threads.run(parts as usize, &work);
    }
    work();
}
