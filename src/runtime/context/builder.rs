//! A context's settings.

use std::path::PathBuf;
use std::sync::Arc;

use etcetera::BaseStrategy;

use super::profile::Profiler;
use super::{Context, Shared};
use crate::backend::Backend;
use crate::backend::device::Device;
use crate::backend::host::Host;
use crate::backend::opencl::{DeviceInfo, OpenCl, Options};
use crate::backend::pool::Pool;
use crate::error::{Result, error};
use crate::ir::schedule::Limits;

/// The settings for a new [`Context`]. Each overrides its environment variable.
///
/// ```
/// use gpuvec::{Context, Device};
///
/// let ctx = Context::builder().device(&Device::host()).memory_limit(1 << 30).build()?;
/// # Ok::<(), gpuvec::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ContextBuilder {
    device: Option<Device>,
    queue: Option<ocl::Queue>,
    memory_limit: Option<u64>,
    cache_dir: Option<PathBuf>,
    disk_cache: Option<bool>,
    profile: Option<bool>,
    #[cfg(feature = "__seams")]
    pub(super) faults: Option<Arc<super::seams::Faults>>,
}

/// A switch in the environment: `None` if it is unset or empty.
fn switch(name: &str) -> Result<Option<bool>> {
    const WORDS: [[&str; 2]; 4] = [["0", "1"], ["false", "true"], ["no", "yes"], ["off", "on"]];
    let Some(value) = std::env::var_os(name).filter(|value| !value.is_empty()) else { return Ok(None) };
    let found = WORDS.as_flattened().iter().position(|word| value.eq_ignore_ascii_case(word));
    found
        .map(|n| Some(n % 2 == 1))
        .ok_or_else(|| error!(InvalidInput, "{name} is {value:?}, which is neither on nor off: use 1 or 0"))
}

impl ContextBuilder {
    /// The device to use, instead of the [best](Device::best).
    pub fn device(self, device: &Device) -> Self {
        Self { device: Some(device.clone()), queue: None, ..self }
    }

    /// Runs kernels on your own queue, which must be in-order, and so on its device. Your commands
    /// and the context's then run in the order in which they were queued, and can
    /// [share buffers](crate::GpuVec::from_ocl_buffer).
    pub fn ocl_queue(self, queue: &ocl::Queue) -> Self {
        Self { device: None, queue: Some(queue.clone()), ..self }
    }

    /// The most bytes that vectors and the pool may take together. The default is the device's
    /// memory, and a larger limit has no effect.
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Keeps compiled kernels in this folder (`GPUVEC_CACHE_DIR`), instead of in `gpuvec` in the
    /// user's cache folder. If it cannot be written, the context works without it.
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache_dir: Some(folder.into()), disk_cache: Some(true), ..self }
    }

    /// Whether to keep compiled kernels on disk (`GPUVEC_DISK_CACHE`). The default is to keep them.
    pub fn disk_cache(self, enabled: bool) -> Self {
        Self { disk_cache: Some(enabled), ..self }
    }

    /// Whether to time every kernel (`GPUVEC_PROFILE`), and print the [`Profile`](crate::Profile)
    /// to standard error when the context ends. Each launch then waits for its kernel.
    pub fn profile(self, enabled: bool) -> Self {
        Self { profile: Some(enabled), ..self }
    }

    /// Makes the context.
    ///
    /// # Errors
    ///
    /// If `GPUVEC_DEVICE` is consulted and matches nothing, a switch in the environment is neither on nor
    /// off, the queue is out-of-order, or the driver refuses.
    pub fn build(&self) -> Result<Context> {
        let device = match (&self.queue, &self.device) {
            (Some(queue), _) => Device::opencl(DeviceInfo::of_queue(queue)?),
            (None, Some(device)) => device.clone(),
            (None, None) => Device::best()?,
        };
        let chosen = |own: Option<bool>, name| own.map_or_else(|| switch(name), |own| Ok(Some(own)));
        let profiled = chosen(self.profile, "GPUVEC_PROFILE")?.unwrap_or(false);
        let is_cached = chosen(self.disk_cache, "GPUVEC_DISK_CACHE")?.unwrap_or(true);
        let dumps_sources = switch("GPUVEC_DUMP")?.unwrap_or(false);
        let options =
            || Options { cache_dir: self.chosen_cache_dir().filter(|_| is_cached), profiled, dumps_sources };
        let backend: Box<dyn Backend> = match (device.info().cloned(), &self.queue) {
            (Some(info), Some(queue)) => Box::new(OpenCl::on_queue(queue, info, options())?),
            (Some(info), None) => Box::new(OpenCl::new(info, options())?),
            (None, _) => Box::new(Host),
        };
        #[cfg(feature = "__seams")]
        let backend = super::seams::with_faults(backend, self.faults.clone());

        let size = |bytes: u64| usize::try_from(bytes).unwrap_or(usize::MAX);
        let limit = self.memory_limit.unwrap_or(u64::MAX).min(device.memory());
        Ok(Context(Arc::new(Shared {
            limits: device.info().map_or(Limits::GPU, |info| info.limits),
            backend,
            pool: Pool::new(size(limit), size(device.largest_buffer())),
            kernels: Default::default(),
            persistent_kernels: Default::default(),
            matrix_kernels: Default::default(),
            routines: Default::default(),
            claim_released: Default::default(),
            backlog: Default::default(),
            has_reductions: Default::default(),
            user_programs: Default::default(),
            tables: Default::default(),
            status_arrays: Default::default(),
            launches: Default::default(),
            compiles: Default::default(),
            disk_hits: Default::default(),
            milestone: Default::default(),
            launches_at_milestone: Default::default(),
            lost: Default::default(),
            profiler: profiled.then(|| Profiler::new(device.to_string())),
            #[cfg(feature = "__seams")]
            faults: self.faults.clone(),
            device,
        })))
    }

    fn chosen_cache_dir(&self) -> Option<PathBuf> {
        let from_environment =
            || std::env::var_os("GPUVEC_CACHE_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from);
        // An empty HOME gives a relative path, which would litter the working directory.
        let users = || {
            Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("gpuvec"))
                .filter(|dir| dir.is_absolute())
        };
        self.cache_dir.clone().or_else(from_environment).or_else(users)
    }
}
