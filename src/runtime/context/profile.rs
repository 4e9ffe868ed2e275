//! Time and traffic for each kernel.

use std::collections::HashMap;
use std::fmt;
use std::io::Write;
use std::sync::Mutex;
use std::time::Duration;

use crate::os::threads::lock;
use crate::sorting::sort_by_number;

/// What a [profiled](crate::ContextBuilder::profile) context has run. It displays as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The device's name.
    pub device: String,
    /// The kernels, those that took most time first.
    pub kernels: Vec<KernelProfile>,
}

/// One kernel's totals in a [`Profile`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct KernelProfile {
    /// What it computes, or a user's kernel's name. The wording may change between releases.
    pub expression: String,
    /// How often it ran.
    pub calls: u64,
    /// Its time on the device. This stays zero on a user's queue that has no profiling enabled.
    pub time: Duration,
    /// The bytes that it read and wrote, each element counted once in a call.
    pub bytes: u64,
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "gpuvec profile on {}", self.device)?;
        writeln!(f, "{:>9} {:>12} {:>9}  kernel", "calls", "time (ms)", "GB/s")?;
        self.kernels.iter().try_for_each(|KernelProfile { expression, calls, time, bytes }| {
            let speed = *bytes as f64 / time.as_nanos() as f64;
            writeln!(f, "{calls:>9} {:>12.3} {speed:>9.1}  {expression}", time.as_secs_f64() * 1e3)
        })
    }
}

pub(super) struct Profiler {
    device: String,
    kernels: Mutex<HashMap<String, KernelProfile>>,
}

impl Profiler {
    pub fn new(device: String) -> Self {
        Self { device, kernels: Mutex::default() }
    }

    pub fn record(&self, expression: String, time: Duration, bytes: u64) {
        let mut kernels = lock(&self.kernels);
        let totals =
            kernels.entry(expression.clone()).or_insert(KernelProfile { expression, ..Default::default() });
        totals.calls += 1;
        totals.time += time;
        totals.bytes += bytes;
    }

    pub fn report(&self) -> Profile {
        let mut kernels: Vec<_> = lock(&self.kernels).values().cloned().collect();
        sort_by_number(&mut kernels, |kernel| !kernel.time.as_nanos());
        Profile { device: self.device.clone(), kernels }
    }

    fn print(&self) {
        // Unlike `eprint!`, this cannot panic in a drop.
        let _ = write!(std::io::stderr(), "{}", self.report());
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        self.print();
    }
}

/// The global context is never dropped.
pub(super) fn print_global_at_exit() {
    extern "C" fn print() {
        if let Some(profiler) = super::GLOBAL.get().and_then(|global| global.0.profiler.as_ref()) {
            profiler.print();
        }
    }
    crate::os::at_exit(print);
}
