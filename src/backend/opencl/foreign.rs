//! Queues and buffers that are shared with a user's own `ocl` code.

use ocl::ffi;

use super::api::{Context, DeviceMemory, Mem, Queue, query};
use super::queue::KernelQueue;
use super::shared::SharedContext;
use super::{DeviceInfo, OpenCl, Options, check_not_forked};
use crate::backend::pool::{Buffer, Memory};
use crate::error::{ErrorKind, Result, ensure, error};

/// A reference of our own to an object of `ocl`'s.
macro_rules! retain {
    ($kind:ident, $retain:ident, $raw:expr) => {{
        let raw = $raw;
        // SAFETY: the object is alive, and retaining it gives a new reference.
        unsafe {
            $kind::create(ErrorKind::Driver, "share an object", |status| {
                *status = ffi::$retain(raw);
                raw
            })
        }
    }};
}

fn driver_error(error: impl std::fmt::Display) -> crate::error::Error {
    error!(Driver, "ocl failed: {error}")
}

impl DeviceInfo {
    pub fn of_queue(queue: &ocl::Queue) -> Result<Self> {
        check_not_forked()?;
        let device = queue.as_core().device().map_err(driver_error)?;
        Self::of(device.as_raw()).map_err(|reason| error!(Unsupported, "cannot use the queue: {reason}"))
    }
}

impl OpenCl {
    pub fn on_queue(queue: &ocl::Queue, device: DeviceInfo, options: Options) -> Result<Self> {
        let context = queue.as_core().context_ptr().map_err(driver_error)?;
        let queue = retain!(Queue, clRetainCommandQueue, queue.as_core().as_ptr())?;
        let properties =
            query!(clGetCommandQueueInfo(queue.raw(), ffi::CL_QUEUE_PROPERTIES)).get().unwrap_or(0u64);
        ensure!(
            properties & ffi::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0,
            InvalidInput,
            "cannot use an out-of-order queue; create one that runs in order"
        );
        let context = SharedContext::new(retain!(Context, clRetainContext, context)?);
        let queue = KernelQueue::new(queue, device.needs_supervision);
        queue.note_sharing();
        Ok(Self::with_queue(context, queue, device, options))
    }

    /// The kernel queue as `ocl`'s type.
    pub fn ocl_queue(&self) -> Result<ocl::Queue> {
        self.queue.note_sharing();
        // `ocl` cannot wrap a queue that exists, so swap ours into one that is never used.
        // SAFETY: the context, device and queue are alive, and `ocl` retains them.
        unsafe {
            let context = ocl::core::Context::from_raw_copied_ptr(self.context.handle.raw()).into();
            let device = ocl::core::DeviceId::from_raw(self.device.id.0).into();
            let mut queue = ocl::Queue::new(&context, device, None).map_err(driver_error)?;
            *queue = ocl::core::CommandQueue::from_raw_copied_ptr(self.queue.raw());
            Ok(queue)
        }
    }

    /// A user's buffer as memory of ours, if kernels can use it as they use any other.
    pub fn import<T: ocl::OclPrm>(&self, buffer: &ocl::Buffer<T>) -> Result<Memory> {
        let memory = retain!(Mem, clRetainMemObject, buffer.as_core().as_ptr())?;
        // Nothing orders that one's work before ours.
        let is_anothers = |queue| queue != self.queue.raw() && self.context.has_kernel_queue(queue);
        let ask = |name| query!(clGetMemObjectInfo(memory.raw(), name));
        ensure!(
            ask(ffi::CL_MEM_CONTEXT).get() == Some(self.context.handle.raw() as usize)
                && !buffer.default_queue().is_some_and(|queue| is_anothers(queue.as_core().as_ptr())),
            InvalidInput,
            "the buffer belongs to another OpenCL context or gpuvec context; build the gpuvec context on its queue"
        );
        let restrictions = ffi::CL_MEM_READ_ONLY
            | ffi::CL_MEM_WRITE_ONLY
            | ffi::CL_MEM_HOST_READ_ONLY
            | ffi::CL_MEM_HOST_WRITE_ONLY
            | ffi::CL_MEM_HOST_NO_ACCESS
            | ffi::CL_MEM_USE_HOST_PTR;
        let flags = ask(ffi::CL_MEM_FLAGS).get().unwrap_or(0u64);
        ensure!(
            flags & restrictions == 0,
            InvalidInput,
            "cannot use a buffer with the flags {flags:#x}: it must be the driver's own memory, readable and writable"
        );
        Ok(Box::new(DeviceMemory::from(memory)))
    }

    /// The first `len` elements of a buffer as `ocl`'s type, with the kernel queue as its default.
    pub fn export<T: ocl::OclPrm>(&self, buffer: &Buffer, len: usize) -> Result<ocl::Buffer<T>> {
        // The same swap as for the queue.
        let queue = self.ocl_queue()?;
        let mut exported = ocl::Buffer::builder().queue(queue).len(len).build().map_err(driver_error)?;
        // SAFETY: the memory is alive and holds `len` elements, and `ocl` retains it.
        *exported = unsafe { ocl::core::Mem::from_raw_copied_ptr(buffer.memory::<DeviceMemory>().mem.raw()) };
        Ok(exported)
    }
}
