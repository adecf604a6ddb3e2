//! Stops a script whose data grows without end, while there is still room to run its cleanups.
//!
//! Rhai's own size limits walk a whole value after each call on it, which makes filling a list
//! quadratic. This samples the process's memory and the depth of a few variables instead.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, Thread};
use std::time::Duration;

use rhai::{Array, Blob, Dynamic, Engine, EvalAltResult, ImmutableString, Map, Position};

use crate::error::{Context, Error, Kind, Result};
use crate::script::Host;
use crate::script::primitive::Outcome;
use crate::script::value::{MAX_DEPTH, too_deep};

const LIMIT_VARIABLE: &str = "LLMD_SCRIPT_MEMORY_MIB";
const DEFAULT_LIMIT_MIB: usize = 2048;
const SAMPLE_EVERY: Duration = Duration::from_millis(10);
const VARIABLES_PER_SAMPLE: usize = 8;
const VALUES_PER_VARIABLE: usize = 4 * MAX_DEPTH;

pub struct Watch {
    host: Arc<Host>,
    limit: usize,
    /// Above the limit after a stop, so that the cleanups can run while the data is still held.
    ceiling: AtomicUsize,
    due: Arc<AtomicBool>,
    timer: Thread,
    variables_due: AtomicUsize,
}

impl Watch {
    pub fn start(host: Arc<Host>) -> Result<Arc<Self>> {
        let setting = std::env::var(LIMIT_VARIABLE).ok().filter(|text| !text.is_empty());
        let mebibytes = setting.map_or(Ok(DEFAULT_LIMIT_MIB), |text| text.parse());
        let limit = mebibytes.context(Kind::Input, LIMIT_VARIABLE)?.saturating_mul(1 << 20);
        let due = Arc::new(AtomicBool::new(false));
        let alarm = due.clone();
        // It parks until the script takes its next step, so it is silent during a measurement.
        let timer = thread::Builder::new().spawn(move || {
            loop {
                thread::sleep(SAMPLE_EVERY);
                alarm.store(true, Relaxed);
                thread::park();
            }
        });
        let timer = timer.context(Kind::Failed, "cannot start a thread")?.thread().clone();
        Ok(Arc::new(Self { host, limit, ceiling: limit.into(), due, timer, variables_due: 0.into() }))
    }

    /// Called at each step. Gives the reason to end the script, if memory has run away.
    pub fn step(&self) -> Option<Dynamic> {
        if !self.due.load(Relaxed) {
            return None;
        }
        self.due.store(false, Relaxed);
        self.timer.unpark();
        self.variables_due.store(VARIABLES_PER_SAMPLE, Relaxed);
        let resident = resident_bytes()?;
        if resident <= self.limit {
            self.ceiling.store(self.limit, Relaxed);
        }
        (resident > self.ceiling.load(Relaxed)).then(|| {
            self.ceiling.store(resident.saturating_add(self.limit), Relaxed);
            self.stop(self.too_large())
        })
    }

    /// Called at each use of a variable. Copying or dropping a value recurses, so depth is stack.
    pub fn variable<'v>(&self, value: impl FnOnce() -> Option<&'v Dynamic>) -> Outcome<()> {
        let due = self.variables_due.load(Relaxed);
        if due == 0 {
            return Ok(());
        }
        self.variables_due.store(due - 1, Relaxed);
        let mut budget = VALUES_PER_VARIABLE;
        if value().is_some_and(|value| is_too_deep(value, 0, &mut budget)) {
            return Err(terminated(self.stop(too_deep())));
        }
        Ok(())
    }

    fn stop(&self, error: Error) -> Dynamic {
        self.host.begin_exit(2);
        Dynamic::from(error)
    }

    fn too_large(&self) -> Error {
        Error::input(format!("the script needs more than {} MiB of memory", self.limit >> 20))
            .hint(format!("look for a value that grows without end, or raise {LIMIT_VARIABLE}"))
    }

    /// A length, unless that many items of `size` bytes would pass the limit by themselves.
    fn length(&self, length: i64, size: usize) -> Outcome<usize> {
        let length = usize::try_from(length).unwrap_or_default();
        if length.saturating_mul(size) > self.limit { Err(self.too_large().into()) } else { Ok(length) }
    }

    fn pad_text(&self, text: &mut ImmutableString, length: i64, padding: &str) -> Outcome<()> {
        let widest = padding.chars().map(char::len_utf8).max().unwrap_or_default();
        let missing = self.length(length, widest)?.saturating_sub(text.chars().count());
        text.make_mut().extend(padding.chars().cycle().take(missing));
        Ok(())
    }

    /// Replaces the functions of Rhai that allocate any amount in one step.
    pub fn bound_allocations(self: &Arc<Self>, engine: &mut Engine) {
        let watch = self.clone();
        engine.register_fn("pad", move |array: &mut Array, length: i64, item: Dynamic| -> Outcome<()> {
            for _ in array.len()..watch.length(length, size_of::<Dynamic>())? {
                array.push(item.clone());
                watch.step().map_or(Ok(()), |reason| Err(terminated(reason)))?;
            }
            Ok(())
        });
        let watch = self.clone();
        engine.register_fn(
            "pad",
            move |text: &mut ImmutableString, length: i64, padding: ImmutableString| {
                watch.pad_text(text, length, &padding)
            },
        );
        let watch = self.clone();
        engine.register_fn("pad", move |text: &mut ImmutableString, length: i64, padding: char| {
            watch.pad_text(text, length, &padding.to_string())
        });
        let watch = self.clone();
        engine.register_fn("pad", move |blob: &mut Blob, length: i64, byte: i64| {
            watch.length(length, 1).map(|length| blob.resize(length.max(blob.len()), byte as u8))
        });
        let watch = self.clone();
        engine
            .register_fn("blob", move |length: i64| watch.length(length, 1).map(|length| vec![0_u8; length]));
        let watch = self.clone();
        engine.register_fn("blob", move |length: i64, byte: i64| {
            watch.length(length, 1).map(|length| vec![byte as u8; length])
        });
    }
}

fn terminated(reason: Dynamic) -> Box<EvalAltResult> {
    EvalAltResult::ErrorTerminated(reason, Position::NONE).into()
}

/// `None` where there is no /proc.
fn resident_bytes() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(kibibytes.split_whitespace().next()?.parse::<usize>().ok()? << 10)
}

/// Looks at `budget` values at most, and at none that a closure may have locked.
fn is_too_deep(value: &Dynamic, depth: usize, budget: &mut usize) -> bool {
    *budget = budget.saturating_sub(1);
    if depth > MAX_DEPTH || *budget == 0 || value.is_shared() {
        return depth > MAX_DEPTH;
    }
    let (array, map) = (value.read_lock::<Array>(), value.read_lock::<Map>());
    let items = array.iter().flat_map(|array| array.iter()).chain(map.iter().flat_map(|map| map.values()));
    for item in items {
        if is_too_deep(item, depth + 1, budget) {
            return true;
        }
        if *budget == 0 {
            break;
        }
    }
    false
}
