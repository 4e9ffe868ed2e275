//! A device in use: its queue, kernels, buffers and counters.

mod builder;
mod cache;
mod profile;
mod room;
#[cfg(feature = "__seams")]
pub mod seams;
mod spans;
mod status;
mod tables;
mod work;

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock};

pub use self::builder::ContextBuilder;
use self::cache::{Cache, Kernels};
pub(crate) use self::cache::{KernelSlot, MatrixSlot, Slot};
pub use self::profile::{KernelProfile, Profile};
pub(crate) use self::status::Poster;
use crate::backend::device::Device;
use crate::backend::opencl::{PersistentKernel, UserCode, UserProgram};
use crate::backend::pool::Pool;
use crate::backend::{Backend, MatrixExecutable, Signal, View};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::ir::schedule::{Limits, MatrixKey, PersistentKey};
use crate::os::threads::lock;
use crate::runtime::Backlog;
use crate::runtime::replay::Routines;

/// A device in use: one queue, the kernels compiled for it and a pool of buffers.
///
/// A clone is the same context, and any thread may use it. Vectors keep their context alive, and
/// can only be combined with vectors of the same one.
///
/// ```
/// let ctx = gpuvec::Context::new()?;
/// println!("running on {}", ctx.device());
/// # Ok::<(), gpuvec::Error>(())
/// ```
#[derive(Clone)]
pub struct Context(Arc<Shared>);

struct Shared {
    device: Device,
    limits: Limits,
    backend: Box<dyn Backend>,
    pool: Arc<Pool>,
    kernels: Mutex<Kernels>,
    persistent_kernels: Mutex<Cache<PersistentKey, PersistentKernel>>,
    matrix_kernels: Mutex<Cache<MatrixKey, Box<dyn MatrixExecutable>>>,
    routines: Mutex<Routines>,
    claim_released: Condvar,
    backlog: Mutex<Backlog>,
    /// Whether the backlog has reductions that wait, which saves taking its lock.
    has_reductions: AtomicBool,
    user_programs: Mutex<Cache<(Arc<UserCode>, DType), UserProgram>>,
    tables: Mutex<tables::Tables>,
    /// For each [`Poster`], with its latest epoch.
    status_arrays: [Mutex<Option<(View, u16)>>; 3],
    launches: AtomicU64,
    compiles: AtomicU64,
    disk_hits: AtomicU64,
    /// A marker in the queue, which the host waits for before it runs much further ahead.
    milestone: Mutex<Option<Box<dyn Signal>>>,
    launches_at_milestone: AtomicU64,
    /// The failure that lost the context.
    lost: OnceLock<Error>,
    profiler: Option<profile::Profiler>,
    #[cfg(feature = "__seams")]
    faults: Option<Arc<seams::Faults>>,
}

/// A context's counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Kernels launched.
    pub launches: u64,
    /// Kernels compiled from source.
    pub compiles: u64,
    /// Kernels loaded from the disk cache.
    pub disk_hits: u64,
    /// Kernels that the context holds now.
    pub kernels: u64,
    /// Buffers asked of the driver.
    pub allocations: u64,
    /// The size of the buffers that vectors and tables hold. Each is rounded up, by at most a
    /// sixteenth or to a multiple of 256.
    pub bytes_live: u64,
    /// The largest that `bytes_live` has been.
    pub bytes_peak: u64,
    /// The size of the free buffers that are kept for reuse.
    pub bytes_pooled: u64,
}

static GLOBAL: OnceLock<Context> = OnceLock::new();

impl Context {
    /// A new context on the [best device](Device::best).
    ///
    /// # Errors
    ///
    /// If `GPUVEC_DEVICE` matches nothing, or the driver refuses.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// A new context on `device`.
    ///
    /// # Errors
    ///
    /// If the driver refuses.
    pub fn on(device: &Device) -> Result<Self> {
        Self::builder().device(device).build()
    }

    /// One on the host for the crate's own small work, which is no part of a user's profile.
    pub(crate) fn private_host() -> Result<Self> {
        Self::builder().device(&Device::host()).profile(false).build()
    }

    /// A new context on every device that [matches](Device::find) `query`: `"gpu"` for all GPUs,
    /// or a platform's name for its devices. They work independently, and at the same time.
    ///
    /// # Errors
    ///
    /// If nothing matches, or a driver refuses.
    pub fn on_all(query: &str) -> Result<Vec<Self>> {
        Device::find_all(query)?.iter().map(Self::on).collect()
    }

    /// The context that the whole process shares, made by [`new`](Self::new) at first use. `TryFrom`
    /// and `serde` put vectors there.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new). A later call tries again.
    pub fn global() -> Result<Self> {
        static MAKING: Mutex<()> = Mutex::new(());
        let _making = lock(&MAKING);
        if let Some(global) = GLOBAL.get() {
            return Ok(global.clone());
        }
        let made = Self::new()?;
        if made.0.profiler.is_some() {
            profile::print_global_at_exit();
        }
        Ok(GLOBAL.get_or_init(|| made).clone())
    }

    /// Starts a context with settings of your own.
    pub fn builder() -> ContextBuilder {
        ContextBuilder::default()
    }

    /// The device that this context computes on.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Queues the results of `+=` and the like, and waits for all queued work. Other pending vectors stay
    /// pending.
    ///
    /// # Errors
    ///
    /// If the work failed, which loses the context.
    pub fn finish(&self) -> Result<()> {
        self.start_all();
        self.drain()
    }

    /// Gives the pool's free buffers, and the tables of Fourier transforms, back to the driver.
    pub fn trim(&self) {
        self.backlog().reset_watermark();
        lock(&self.0.tables).clear();
        self.0.pool.trim();
    }

    /// The counters, as they stand now. Looking at them starts no work.
    pub fn stats(&self) -> Stats {
        let usage = self.0.pool.usage();
        let kernels = lock(&self.0.kernels).len()
            + lock(&self.0.persistent_kernels).len()
            + lock(&self.0.matrix_kernels).len();
        Stats {
            launches: self.0.launches.load(Ordering::Relaxed),
            compiles: self.0.compiles.load(Ordering::Relaxed),
            disk_hits: self.0.disk_hits.load(Ordering::Relaxed),
            kernels: (kernels + lock(&self.0.user_programs).len()) as u64,
            allocations: usage.allocations,
            bytes_live: usage.live as u64,
            bytes_peak: usage.peak as u64,
            bytes_pooled: usage.pooled as u64,
        }
    }

    /// Each kernel's calls and time so far, if the context [is profiled](ContextBuilder::profile).
    pub fn profile(&self) -> Option<Profile> {
        self.0.profiler.as_ref().map(profile::Profiler::report)
    }
}

/// Whether the two are the same context.
impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Context {}

/// The device's name and the context's address.
impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Context({} at {:p})", self.device().name(), Arc::as_ptr(&self.0))
    }
}

// No lock is held while a caller's mistake panics.
impl std::panic::UnwindSafe for Context {}
impl std::panic::RefUnwindSafe for Context {}
