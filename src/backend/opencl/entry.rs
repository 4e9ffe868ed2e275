//! A kernel of a built program: setting its arguments and queueing it.

use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use ocl::ffi;

use super::api::{DeviceMemory, Event, Kernel, Program, check, query};
use super::driver::call;
use super::queue::KernelQueue;
use crate::backend::Signal;
use crate::backend::pool::Buffer;
use crate::dtype::Scalar;
use crate::error::{Error, ErrorKind, Result};
use crate::os::threads::lock;

pub(super) struct EntryPoint {
    kernel: Kernel,
    queue: Arc<KernelQueue>,
    /// What each argument holds now, as setting one is a large part of a launch's cost. The lock
    /// spans from the first argument to the enqueue.
    arguments: Mutex<Vec<Option<Argument>>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Argument {
    Scalar(Scalar),
    Buffer { serial: u64 },
}

/// Work-items in up to three dimensions.
pub(super) struct WorkItems<'a> {
    pub global: &'a [usize],
    pub local: Option<&'a [usize]>,
}

impl EntryPoint {
    pub fn new(program: &Program, name: &str, queue: Arc<KernelQueue>) -> Result<Self> {
        let name = CString::new(name).unwrap_or_default();
        // SAFETY: the name is terminated.
        let kernel = unsafe {
            Kernel::create(ErrorKind::Compile, "create a kernel", |status| {
                ffi::clCreateKernel(program.raw(), name.as_ptr(), status)
            })
        }?;
        Ok(Self { kernel, queue, arguments: Mutex::default() })
    }

    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// The most work-items that a group of this kernel can have.
    pub fn largest_group(&self, device: ffi::cl_device_id) -> usize {
        let size =
            query!(clGetKernelWorkGroupInfo(self.kernel.raw(), device, ffi::CL_KERNEL_WORK_GROUP_SIZE));
        size.get().unwrap_or(1)
    }

    pub fn call(&self) -> Call<'_> {
        Call { entry: self, arguments: lock(&self.arguments), next: 0 }
    }

    /// Queues so many groups of this size, at `most` at a time. After those that `pass` sets, the kernel's last argument
    /// is the first group of a piece.
    ///
    /// # Safety
    ///
    /// As for [`Call::enqueue`].
    #[inline]
    pub unsafe fn launch_in_pieces(
        &self,
        [groups, most, size]: [usize; 3],
        timed: bool,
        pass: impl Fn(&mut Call<'_>) -> Result<()>,
    ) -> Result<Option<Duration>> {
        let mut time = None;
        for first in (0..).map(|piece| piece * most).take_while(|&first| first < groups) {
            let (mut call, items) = (self.call(), most.min(groups - first) * size);
            // SAFETY: passed on to the caller.
            let piece = pass(&mut call).and_then(|()| unsafe {
                call.scalar(first.into())?;
                // Always with a local size: PoCL compiles again for each one that it chooses.
                call.enqueue(WorkItems { global: &[items], local: Some(&[size]) }, timed)
            });
            // The earlier pieces may have overwritten an input.
            let piece = piece.map_err(|error| {
                if first > 0 { Error::new(ErrorKind::ContextLost, error.to_string()) } else { error }
            })?;
            time = piece.map(|piece| piece + time.unwrap_or_default());
        }
        Ok(time)
    }
}

/// Takes the arguments in order.
pub(super) struct Call<'a> {
    entry: &'a EntryPoint,
    arguments: MutexGuard<'a, Vec<Option<Argument>>>,
    next: usize,
}

impl Call<'_> {
    /// # Safety
    ///
    /// `value` is null or points to `size` bytes, which are a live buffer if the kernel takes one.
    #[inline(always)]
    unsafe fn set(&mut self, size: usize, value: *const u8, argument: Option<Argument>) -> Result<()> {
        let is_held = argument.is_some() && self.arguments.get(self.next) == Some(&argument);
        self.next += 1;
        // SAFETY: passed on to the caller.
        if is_held { Ok(()) } else { unsafe { self.change(self.next - 1, size, value, argument) } }
    }

    /// # Safety
    ///
    /// As for `set`.
    unsafe fn change(
        &mut self,
        index: usize,
        size: usize,
        value: *const u8,
        argument: Option<Argument>,
    ) -> Result<()> {
        if self.arguments.len() == index {
            self.arguments.push(None);
        }
        self.arguments[index] = None;
        // SAFETY: the caller vouches for the value, and we hold the kernel's lock.
        let status =
            unsafe { call!(clSetKernelArg(self.entry.kernel.raw(), index as u32, size, value.cast())) };
        if status != ffi::CL_SUCCESS {
            return check(status, ErrorKind::InvalidInput, &format!("take argument {}", index + 1));
        }
        self.arguments[index] = argument;
        Ok(())
    }

    /// # Safety
    ///
    /// The kernel's next parameter is not a pointer.
    #[inline]
    pub unsafe fn scalar(&mut self, value: Scalar) -> Result<()> {
        // SAFETY: the bytes are the scalar's own.
        unsafe { self.set(value.dtype.size(), value.bytes().as_ptr(), Some(Argument::Scalar(value))) }
    }

    /// `None` passes a null pointer.
    pub fn buffer(&mut self, buffer: Option<&Buffer>) -> Result<()> {
        let memory = buffer.map(Buffer::memory::<DeviceMemory>);
        let raw = memory.map_or(null_mut(), |memory| memory.mem.raw());
        let argument = memory.map(|memory| Argument::Buffer { serial: memory.serial });
        // SAFETY: the buffer is alive or null.
        unsafe { self.set(size_of_val(&raw), (&raw const raw).cast(), argument) }
    }

    pub fn local_memory(&mut self, bytes: usize) -> Result<()> {
        // SAFETY: the value is null.
        unsafe { self.set(bytes, null(), None) }
    }

    /// Queues the kernel. If `timed`, waits for it and gives its time on the device.
    ///
    /// # Safety
    ///
    /// With these arguments and sizes, the kernel stays inside its buffers and writes only to those
    /// that nothing else can read.
    pub unsafe fn enqueue(self, items: WorkItems<'_>, timed: bool) -> Result<Option<Duration>> {
        let EntryPoint { kernel, queue, .. } = self.entry;
        let (dimensions, global) = (items.global.len() as u32, items.global.as_ptr());
        let local = items.local.map_or(null(), <[usize]>::as_ptr);
        assert!(items.local.is_none_or(|local| local.len() == items.global.len()));
        // SAFETY: both sizes have `dimensions` entries, and the caller vouches for the kernel.
        let enqueue = |event| unsafe {
            call!(clEnqueueNDRangeKernel(
                queue.raw(),
                kernel.raw(),
                dimensions,
                null(),
                global,
                local,
                0,
                null(),
                event
            ))
        };
        if !timed {
            // SAFETY: the call writes one event, if asked to.
            return unsafe { queue.submit(ErrorKind::Driver, "launch a kernel", enqueue) }.map(|()| None);
        }
        // SAFETY: the call writes one event.
        let event = unsafe { Event::of(ErrorKind::Driver, "launch a kernel", enqueue) }?;
        queue.outlast(|_| event.wait())?;
        let moment = |name| query!(clGetEventProfilingInfo(event.raw(), name)).get::<u64>().unwrap_or(0);
        let nanoseconds =
            moment(ffi::CL_PROFILING_COMMAND_END).saturating_sub(moment(ffi::CL_PROFILING_COMMAND_START));
        Ok(Some(Duration::from_nanos(nanoseconds)))
    }
}
