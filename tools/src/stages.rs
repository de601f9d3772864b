//! What a tool shows of a compilation's stages: progress on a terminal, and the times of `--mlir-timing`.

use std::{
    cmp::Reverse,
    collections::HashMap,
    io::{IsTerminal, Write, stderr},
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use matrix_dialects::stages::{self, Event};
use matrix_runtime::tell;

/// A shorter wait needs no explaining.
const QUIET_TIME: Duration = Duration::from_secs(1);
const REDRAW_TIME: Duration = Duration::from_millis(200);

/// Returns to the start of the line, and clears it.
const CLEAR_LINE: &str = "\r\x1b[K";

struct Stages {
    open: Vec<String>,
    start: Instant,
    last_event: Instant,
    /// By name: the time outside the stages that it holds, and how often it ran.
    totals: HashMap<String, (Duration, usize)>,
    is_drawn: bool,
    reports_times: bool,
}

static STAGES: Mutex<Option<Stages>> = Mutex::new(None);

fn lock() -> MutexGuard<'static, Option<Stages>> {
    STAGES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Follows the compilations of this process, if there is anything to show of them.
pub fn follow(reports_times: bool) {
    let can_redraw =
        stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|it| it != "dumb");
    if !can_redraw && !reports_times {
        return;
    }
    *lock() = Some(Stages {
        open: Vec::new(),
        start: Instant::now(),
        last_event: Instant::now(),
        totals: HashMap::new(),
        is_drawn: false,
        reports_times,
    });
    stages::watch(|event| lock().iter_mut().for_each(|it| it.record(event)));
    if can_redraw {
        thread::spawn(|| {
            thread::sleep(QUIET_TIME);
            loop {
                lock().iter_mut().for_each(Stages::draw);
                thread::sleep(REDRAW_TIME);
            }
        });
    }
}

/// Stops following, and lists the times if they were asked for.
pub fn finish() {
    if let Some(mut stages) = lock().take() {
        stages.clear();
        if stages.reports_times {
            stages.report_times();
        }
    }
}

impl Stages {
    fn record(&mut self, event: Event) {
        let now = Instant::now();
        if let Some(total) = self.open.last().and_then(|it| self.totals.get_mut(it)) {
            total.0 += now - self.last_event;
        }
        self.last_event = now;
        match event {
            Event::Begin(name) => {
                self.totals.entry(name.into()).or_default().1 += 1;
                self.open.push(name.into());
            }
            Event::End => drop(self.open.pop()),
        }
        // Whatever the tool prints next starts on a clean line.
        if self.open.is_empty() {
            self.clear();
        }
    }

    fn draw(&mut self) {
        if let Some(name) = self.open.last() {
            let seconds = self.start.elapsed().as_secs();
            let _ = write!(stderr(), "{CLEAR_LINE}compiling, {seconds} s: {name}");
            self.is_drawn = true;
        }
    }

    fn clear(&mut self) {
        if std::mem::take(&mut self.is_drawn) {
            let _ = write!(stderr(), "{CLEAR_LINE}");
        }
    }

    fn report_times(&self) {
        let mut rows = Vec::from_iter(&self.totals);
        rows.sort_by_key(|&(name, &(time, _))| (Reverse(time), name));
        let whole: f64 = rows.iter().map(|(_, (time, _))| time.as_secs_f64()).sum();
        tell!("Execution time report: {whole:.3} s of compiling");
        tell!("  Seconds   Share  Runs  Stage");
        for (name, (time, runs)) in rows {
            let seconds = time.as_secs_f64();
            let share = 100.0 * seconds / whole;
            tell!("{seconds:9.3}  {share:5.1}%  {runs:4}  {name}");
        }
    }
}
