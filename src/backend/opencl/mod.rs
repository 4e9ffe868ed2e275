//! The OpenCL back end.

mod api;
mod build;
mod codegen;
mod discover;
mod disk_cache;
mod driver;
mod entry;
mod exit;
mod foreign;
mod generated;
mod matrix;
mod persistent;
mod queue;
#[cfg(feature = "__seams")]
pub(crate) mod seams;
mod shared;
mod signature;
mod tensor;
mod transfer;
mod user;

use std::any::Any;
use std::path::PathBuf;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use self::api::DeviceMemory;
use self::build::COMPILER_BYTES;
pub(crate) use self::codegen::generate;
pub(crate) use self::discover::{DeviceInfo, devices};
use self::disk_cache::DiskCache;
pub(crate) use self::driver::check_not_forked;
use self::generated::Generated;
pub(crate) use self::persistent::{PersistentKernel, Table};
use self::queue::KernelQueue;
use self::shared::SharedContext;
use self::transfer::{Channel, Transfer};
pub(crate) use self::user::{UserArgument, UserCode, UserProgram};
use crate::backend::pool::{Buffer, Memory};
use crate::backend::{Backend, Direction, Download, Executable, MatrixExecutable, Origin, Pinned, Signal};
use crate::error::Result;
use crate::ir::schedule::{KernelKey, MatrixKey};
use crate::os::check_room;

pub(crate) struct Options {
    pub cache_dir: Option<PathBuf>,
    pub profiled: bool,
    pub dumps_sources: bool,
}

pub(crate) struct OpenCl {
    device: DeviceInfo,
    queue: Arc<KernelQueue>,
    /// By [`Direction`].
    channels: [Channel; 2],
    context: Arc<SharedContext>,
    disk_cache: Option<DiskCache>,
    dumps_sources: bool,
    tensor_verdict: OnceLock<bool>,
}

impl OpenCl {
    pub fn new(device: DeviceInfo, options: Options) -> Result<Self> {
        let context = SharedContext::on(&device)?;
        let queue = context.kernel_queue(&device, options.profiled)?;
        Ok(Self::with_queue(context, queue, device, options))
    }

    fn with_queue(
        context: Arc<SharedContext>,
        queue: Arc<KernelQueue>,
        device: DeviceInfo,
        options: Options,
    ) -> Self {
        Self {
            queue,
            device,
            channels: Default::default(),
            context,
            disk_cache: options.cache_dir.map(DiskCache::new),
            dumps_sources: options.dumps_sources,
            tensor_verdict: OnceLock::new(),
        }
    }
}

impl Backend for OpenCl {
    fn allocate(&self, bytes: usize) -> Result<Memory> {
        if self.device.shares_host_memory {
            check_room(bytes as u128, COMPILER_BYTES)?;
        }
        // Without the flag PoCL allocates at the first use, and aborts if it cannot.
        let flags = if self.device.is_cpu { ocl::ffi::CL_MEM_ALLOC_HOST_PTR } else { 0 };
        Ok(Box::new(DeviceMemory::from(self.context.handle.buffer(flags, bytes)?)))
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Pinned>> {
        Ok(Box::new(self.map(Direction::Upload, bytes)?))
    }

    fn compile(&self, key: &KernelKey) -> Result<(Box<dyn Executable>, Origin)> {
        let (kernel, origin) = Generated::compile(self, key)?;
        Ok((Box::new(kernel), origin))
    }

    fn compile_matrix_kernel(&self, key: MatrixKey) -> Result<(Box<dyn MatrixExecutable>, Origin)> {
        self.build_matrix_kernel(key)
    }

    fn upload(&self, data: &[u8], to: &Buffer, offset: usize) -> Result<()> {
        let transfer =
            Transfer { direction: Direction::Upload, host: data.into(), memory: to.memory(), offset };
        // SAFETY: an upload only reads the slice.
        unsafe { self.transfer(transfer) }
    }

    fn download(&self, downloads: &mut [Download<'_>]) -> Result<()> {
        self.read_through_mailbox(downloads).unwrap_or_else(|| {
            // SAFETY: each slice is borrowed mutably.
            downloads.iter_mut().try_for_each(|download| unsafe { self.transfer(download.into()) })
        })
    }

    unsafe fn start_copy(
        &self,
        direction: Direction,
        host: NonNull<[u8]>,
        buffer: &Buffer,
        offset: usize,
    ) -> Result<Box<dyn Signal>> {
        // SAFETY: passed on to the caller.
        let copy =
            unsafe { self.start_transfer(Transfer { direction, host, memory: buffer.memory(), offset }) }?;
        Ok(self.queue.signal(copy))
    }

    fn marker(&self) -> Result<Box<dyn Signal>> {
        Ok(self.queue.signal(self.queue.marker()?))
    }

    fn finish(&self) -> Result<()> {
        self.queue.finish()
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}
