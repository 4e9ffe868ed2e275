//! Every call into a back end, with the rules that they share: count it, retry it once when
//! memory runs out, and remember a lost context.

use std::fmt::Display;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use super::cache::{MatrixSlot, Slot};
use super::spans::span;
use super::{Context, Kernels};
use crate::backend::host::Host;
use crate::backend::opencl::{OpenCl, PersistentKernel, UserCode, UserProgram};
use crate::backend::pool::{Buffer, Pool};
use crate::backend::{Backend, Direction, Download, Executable, Origin, Signal};
use crate::dtype::DType;
use crate::error::{ErrorKind, Result, error};
use crate::ir::schedule::{KernelKey, Limits, MatrixKey, PersistentKey};
use crate::os::threads::lock;
use crate::runtime::Backlog;
use crate::runtime::replay::Routines;

/// The host runs at most about twice this many launches ahead of the device.
const LAUNCHES_PER_MILESTONE: u64 = 1024;

impl Context {
    pub(crate) fn limits(&self) -> Limits {
        self.0.limits
    }

    pub(crate) fn pool(&self) -> &Arc<Pool> {
        &self.0.pool
    }

    pub(crate) fn kernels(&self) -> MutexGuard<'_, Kernels> {
        lock(&self.0.kernels)
    }

    pub(crate) fn routines(&self) -> MutexGuard<'_, Routines> {
        lock(&self.0.routines)
    }

    /// The lock under which nodes are made, walked and claimed. Nothing that is slow or a user's runs under it.
    #[inline]
    pub(crate) fn backlog(&self) -> MutexGuard<'_, Backlog> {
        lock(&self.0.backlog)
    }

    #[inline]
    pub(crate) fn has_reductions(&self) -> &AtomicBool {
        &self.0.has_reductions
    }

    /// Lets go of the lock until another thread has given up its claims on nodes.
    pub(crate) fn wait_for_claims<'a>(
        &self,
        mut backlog: MutexGuard<'a, Backlog>,
    ) -> MutexGuard<'a, Backlog> {
        backlog.is_awaited = true;
        self.0.claim_released.wait(backlog).unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub(crate) fn wake_waiters(&self, backlog: &mut Backlog) {
        // Waking nobody is a system call too.
        if std::mem::take(&mut backlog.is_awaited) {
            self.0.claim_released.notify_all();
        }
    }

    /// `needed_for` names the feature in the error that the host gives.
    pub(crate) fn opencl(&self, needed_for: &str) -> Result<&OpenCl> {
        self.check_not_forked()?;
        self.0.backend.as_any().downcast_ref().ok_or_else(|| {
            let reason =
                crate::Device::why_no_opencl().map(|reason| format!(" ({reason})")).unwrap_or_default();
            error!(
                Unsupported,
                "{needed_for} needs an OpenCL device, but this context is on the host{reason}"
            )
        })
    }

    pub(crate) fn check_not_forked(&self) -> Result<()> {
        self.0.device.info().map_or(Ok(()), |_| crate::backend::opencl::check_not_forked())
    }

    pub(crate) fn check_not_lost(&self) -> Result<()> {
        self.check_not_forked()?;
        self.0.lost.get().map_or(Ok(()), |lost| Err(lost.clone()))
    }

    /// Records an error that loses the context.
    pub(crate) fn note_loss<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| match error.kind() {
            ErrorKind::ContextLost => {
                let lost = || {
                    error!(ContextLost, "the context on {} is lost; make a new one: {error}", self.device())
                };
                self.0.lost.get_or_init(lost).clone()
            }
            _ => error,
        })
    }

    pub(crate) fn guarded<T>(&self, call: impl FnOnce(&dyn Backend) -> Result<T>) -> Result<T> {
        self.check_not_lost()?;
        self.note_loss(call(&*self.0.backend))
    }

    /// Waits for what has been queued, and starts nothing.
    pub(super) fn drain(&self) -> Result<()> {
        self.guarded(|backend| backend.finish())
    }

    /// Drivers allocate when a buffer is first used, so any call can run out of memory. `bytes` is
    /// how many it concerns.
    pub(crate) fn retrying<T>(
        &self,
        bytes: impl Fn() -> u128,
        mut call: impl FnMut(&dyn Backend) -> Result<T>,
    ) -> Result<T> {
        let is_full =
            |result: &Result<T>| result.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutOfMemory);
        let mut result = self.guarded(&mut call);
        if is_full(&result) {
            self.evict();
            self.trim();
            self.drain()?;
            result = self.guarded(call);
        }
        match result {
            Err(cause) if is_full(&result) => {
                let (bytes, live) = (bytes(), self.0.pool.usage().live);
                Err(error!(
                    OutOfMemory,
                    "out of memory on {}: asked for {bytes} bytes with {live} in use; {cause}",
                    self.device().name()
                ))
            }
            other => other,
        }
    }

    pub(crate) fn allocate(&self, dtype: DType, len: usize) -> Result<Arc<Buffer>> {
        let bytes = len as u128 * dtype.size() as u128;
        let buffer = self.retrying(
            || bytes,
            |backend| {
                self.0.pool.take(bytes, |capacity, must_drain| {
                    if must_drain {
                        backend.finish()?;
                    }
                    backend.allocate(capacity)
                })
            },
        );
        buffer.map(Arc::new)
    }

    pub(crate) fn upload(&self, data: &[u8], to: &Buffer, offset: usize) -> Result<()> {
        span!("upload", bytes = data.len());
        self.retrying(|| data.len() as u128, |backend| backend.upload(data, to, offset))
    }

    pub(crate) fn download(&self, downloads: &mut [Download<'_>]) -> Result<()> {
        let bytes: usize = downloads.iter().map(|download| download.data.len()).sum();
        span!("download", bytes = bytes);
        self.retrying(|| bytes as u128, |backend| backend.download(downloads))
    }

    /// # Safety
    ///
    /// As for [`Backend::start_copy`].
    pub(crate) unsafe fn start_copy(
        &self,
        direction: Direction,
        host: NonNull<[u8]>,
        buffer: &Buffer,
        offset: usize,
    ) -> Result<Box<dyn Signal>> {
        span!("start_copy", ?direction, bytes = host.len());
        // SAFETY: passed on to the caller.
        self.retrying(
            || host.len() as u128,
            |backend| unsafe { backend.start_copy(direction, host, buffer, offset) },
        )
    }

    #[cfg_attr(not(feature = "tracing"), allow(unused_variables))]
    fn build<V>(
        &self,
        what: &dyn Display,
        build: impl FnOnce(&dyn Backend) -> Result<(V, Origin)>,
    ) -> Result<V> {
        span!("compile", kernel = %what);
        #[cfg(feature = "__seams")]
        self.inject(ErrorKind::Compile)?;
        let (built, origin) = self.guarded(build)?;
        let counter = if origin == Origin::Disk { &self.0.disk_hits } else { &self.0.compiles };
        counter.fetch_add(1, Ordering::Relaxed);
        Ok(built)
    }

    pub(crate) fn compile(&self, key: &KernelKey) -> Result<Box<dyn Executable>> {
        self.build(&key.program, |backend| backend.compile(key))
    }

    /// A slot that holds a persistent kernel.
    pub(crate) fn persistent_kernel(&self, key: &PersistentKey) -> Result<Arc<Slot<PersistentKernel>>> {
        let (opencl, slot) =
            (self.opencl("a persistent kernel")?, lock(&self.0.persistent_kernels).slot(key));
        slot.get_or_build(|| self.build(key, |_| opencl.build_persistent(key)))?;
        Ok(slot)
    }

    pub(crate) fn matrix_kernel(&self, key: MatrixKey) -> Result<Arc<MatrixSlot>> {
        let slot = lock(&self.0.matrix_kernels).slot(&key);
        slot.get_or_build(|| self.build(&key, |backend| backend.compile_matrix_kernel(key)))?;
        Ok(slot)
    }

    /// A slot that holds the user's program, built for `dtype`.
    pub(crate) fn user_program(
        &self,
        code: &Arc<UserCode>,
        dtype: DType,
        label: &str,
    ) -> Result<Arc<Slot<UserProgram>>> {
        let opencl = self.opencl("a kernel of your own")?;
        let slot = lock(&self.0.user_programs).slot(&(code.clone(), dtype));
        slot.get_or_build(|| self.build(&label, |_| opencl.build_user_program(code, dtype, label)))?;
        Ok(slot)
    }

    /// Runs `launch`, which is told whether to time its kernel. `bytes` is the kernel's traffic.
    pub(crate) fn launch(
        &self,
        what: &dyn Display,
        bytes: impl Fn() -> u64,
        launch: impl Fn(bool) -> Result<Option<Duration>>,
    ) -> Result<()> {
        span!("launch", kernel = %what, bytes = bytes());
        #[cfg(feature = "__seams")]
        self.inject(ErrorKind::Driver)?;
        let time = self.retrying(|| bytes().into(), |_| launch(self.0.profiler.is_some()))?;
        self.0.launches.fetch_add(1, Ordering::Relaxed);
        if let Some((profiler, time)) = self.0.profiler.as_ref().zip(time) {
            profiler.record(what.to_string(), time, bytes());
        }
        Ok(())
    }

    /// A signal for the work queued so far. It never runs out of memory, as that would tell the
    /// caller to repeat work that has been queued.
    pub(crate) fn marker(&self) -> Result<Box<dyn Signal>> {
        match self.guarded(|backend| backend.marker()) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.trim();
                // Nothing is left to wait for then, just as on the host.
                self.drain().and_then(|()| Host.marker())
            }
            marker => marker,
        }
    }

    /// Keeps the queue bounded. It may wait, so it is called without the context's lock.
    pub(crate) fn pace(&self) -> Result<()> {
        let launches = self.0.launches.load(Ordering::Relaxed);
        if launches < self.0.launches_at_milestone.load(Ordering::Relaxed) + LAUNCHES_PER_MILESTONE {
            return Ok(());
        }
        self.0.launches_at_milestone.store(launches, Ordering::Relaxed);
        let marker = self.marker()?;
        let previous = lock(&self.0.milestone).replace(marker);
        previous.map_or(Ok(()), |milestone| self.note_loss(milestone.wait()))
    }
}
