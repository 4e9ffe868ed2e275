//! Owned OpenCL objects and checked calls.
//!
//! These stand on `ocl::ffi` because `ocl`'s own wrappers panic when a release fails, as it may
//! once a device is lost. They also keep a kernel's buffers alive.

use std::ffi::c_void;
use std::ptr::{self, null, null_mut};
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::Pod;
use ocl::ffi::{self, cl_int};

use super::driver::{self, SHUT_OUT, call};
use crate::backend::Signal;
use crate::error::{Error, ErrorKind, Result, error};

/// Turns a status into an error. `failure` is its kind unless memory ran out.
pub(super) fn check(status: cl_int, failure: ErrorKind, action: &str) -> Result<()> {
    let kind = match status {
        ffi::CL_SUCCESS => return Ok(()),
        // NVIDIA's driver also says this after a kernel has failed. The `finish` before a retry tells.
        ffi::CL_OUT_OF_RESOURCES => ErrorKind::OutOfMemory,
        ffi::CL_MEM_OBJECT_ALLOCATION_FAILURE | ffi::CL_OUT_OF_HOST_MEMORY => ErrorKind::OutOfMemory,
        _ => failure,
    };
    Err(refusal(status, kind, action))
}

/// For work that the queue has taken. Its results count as written, so any failure loses the context.
fn check_queued(status: cl_int, action: &str) -> Result<()> {
    if status == ffi::CL_SUCCESS { Ok(()) } else { Err(refusal(status, ErrorKind::ContextLost, action)) }
}

fn refusal(status: cl_int, kind: ErrorKind, action: &str) -> Error {
    if status == SHUT_OUT {
        let exiting = || error!(ContextLost, "cannot {action}: the process is exiting");
        return driver::check_not_forked().err().unwrap_or_else(exiting);
    }
    if kind == ErrorKind::ContextLost {
        super::shared::stop_sharing();
    }
    let known: Option<ocl::core::Status> = num_traits::FromPrimitive::from_i32(status);
    let name = known.map_or_else(|| format!("status {status}"), |known| format!("{known:?}"));
    Error::new(kind, format!("the OpenCL driver could not {action}: {name}"))
}

macro_rules! objects {
    ($($name:ident $release:ident;)*) => {$(
        /// One reference to an OpenCL object.
        pub(crate) struct $name(*mut c_void);

        // SAFETY: every OpenCL call is thread-safe but `clSetKernelArg`, which `EntryPoint` locks.
        unsafe impl Send for $name {}
        // SAFETY: as above.
        unsafe impl Sync for $name {}

        impl $name {
            /// # Safety
            ///
            /// `create` must set the status, and on success give a new reference to such an object.
            #[allow(dead_code)]
            pub unsafe fn create(
                failure: ErrorKind,
                action: &str,
                create: impl FnOnce(&mut cl_int) -> *mut c_void,
            ) -> Result<Self> {
                let mut raw = null_mut();
                let status = driver::enter(concat!("clCreate", stringify!($name)), || {
                    let mut status = ffi::CL_SUCCESS;
                    raw = create(&mut status);
                    status
                });
                check(status, failure, action).map(|()| Self(raw))
            }

            pub fn raw(&self) -> *mut c_void {
                self.0
            }
        }

        impl Drop for $name {
            fn drop(&mut self) {
                // SAFETY: this reference is ours. Nothing can be done about a failure.
                unsafe { call!($release(self.0)) };
            }
        }
    )*};
}

objects! {
    Context clReleaseContext;
    Queue clReleaseCommandQueue;
    Mem clReleaseMemObject;
    Program clReleaseProgram;
    Kernel clReleaseKernel;
    Event clReleaseEvent;
}

/// The answer of a `clGet*Info` call on live objects, as bytes; `None` if there is none.
macro_rules! query {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: the objects are alive, and `read_answer` passes a buffer of the size it states.
        $crate::backend::opencl::api::read_answer(|size, value, needed| unsafe {
            $crate::backend::opencl::driver::call!($function($($argument,)* size, value, needed))
        })
    };
}
pub(super) use query;

pub(super) struct Answer(pub Option<Vec<u8>>);

pub(super) fn read_answer(call: impl Fn(usize, *mut c_void, *mut usize) -> cl_int) -> Answer {
    let mut size = 0;
    if call(0, null_mut(), &mut size) != ffi::CL_SUCCESS {
        return Answer(None);
    }
    let mut bytes = vec![0u8; size];
    let status = call(size, bytes.as_mut_ptr().cast(), null_mut());
    Answer((status == ffi::CL_SUCCESS).then_some(bytes))
}

impl Answer {
    /// The value, or the first of a list.
    pub fn get<T: Pod>(self) -> Option<T> {
        self.0?.get(..size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }

    pub fn list<T: Pod>(self) -> Vec<T> {
        self.0.unwrap_or_default().chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect()
    }

    pub fn text(self) -> String {
        String::from_utf8_lossy(&self.0.unwrap_or_default()).trim_matches(['\0', ' ', '\n']).to_owned()
    }
}

/// A buffer, with a number that no other has. A driver may give a new buffer a released one's address.
pub(super) struct DeviceMemory {
    pub mem: Mem,
    pub serial: u64,
}

impl From<Mem> for DeviceMemory {
    fn from(mem: Mem) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { mem, serial: NEXT.fetch_add(1, Ordering::Relaxed) }
    }
}

impl Context {
    pub fn new(platform: ffi::cl_platform_id, device: ffi::cl_device_id) -> Result<Self> {
        let properties = [ffi::CL_CONTEXT_PLATFORM as isize, platform as isize, 0];
        // SAFETY: the list of properties ends in 0, and there is one device.
        unsafe {
            Self::create(ErrorKind::Driver, "create a context", |status| {
                ffi::clCreateContext(properties.as_ptr(), 1, &device, None, null_mut(), status)
            })
        }
    }

    pub fn queue(&self, device: ffi::cl_device_id, profiled: bool) -> Result<Queue> {
        let properties = if profiled { ffi::CL_QUEUE_PROFILING_ENABLE } else { 0 };
        // SAFETY: the driver checks that the device belongs to the context.
        unsafe {
            Queue::create(ErrorKind::Driver, "create a queue", |status| {
                ffi::clCreateCommandQueue(self.0, device, properties, status)
            })
        }
    }

    pub fn buffer(&self, flags: ffi::cl_mem_flags, bytes: usize) -> Result<Mem> {
        // SAFETY: no host memory is involved.
        unsafe {
            Mem::create(ErrorKind::OutOfMemory, "allocate memory", |status| {
                ffi::clCreateBuffer(self.0, ffi::CL_MEM_READ_WRITE | flags, bytes, null_mut(), status)
            })
        }
    }
}

impl Queue {
    pub fn flush(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        check_queued(unsafe { call!(clFlush(self.0)) }, "submit queued work")
    }

    pub fn finish(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        check_queued(unsafe { call!(clFinish(self.0)) }, "finish queued work")
    }

    /// An event for everything queued so far, which is also submitted.
    pub fn marker(&self) -> Result<Event> {
        // SAFETY: the call writes one event.
        let marker = unsafe {
            Event::of(ErrorKind::ContextLost, "queue a marker", |event| {
                call!(clEnqueueMarkerWithWaitList(self.0, 0, null(), event))
            })
        }?;
        self.flush().map(|()| marker)
    }
}

impl Event {
    /// # Safety
    ///
    /// On success `enqueue` must write a new event through its argument.
    pub unsafe fn of(
        failure: ErrorKind,
        action: &str,
        enqueue: impl FnOnce(*mut ffi::cl_event) -> cl_int,
    ) -> Result<Self> {
        let mut event = null_mut();
        check(enqueue(&mut event), failure, action).map(|()| Self(event))
    }
}

type Callback = Box<dyn FnOnce() + Send>;

impl Signal for Event {
    fn is_done(&self) -> Result<bool> {
        let (name, mut state) = (ffi::CL_EVENT_COMMAND_EXECUTION_STATUS, ffi::CL_COMPLETE);
        let (size, place) = (size_of_val(&state), (&raw mut state).cast());
        // SAFETY: the event is alive, and the place has the stated size.
        let status = unsafe { call!(clGetEventInfo(self.0, name, size, place, null_mut())) };
        check_queued(status, "poll an event")?;
        check_queued(state.min(0), "run queued work").map(|()| state == ffi::CL_COMPLETE)
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: the list is one live event.
        check_queued(unsafe { call!(clWaitForEvents(1, &self.0)) }, "run queued work")
    }

    fn on_done(&self, callback: Callback) -> Result<()> {
        extern "C" fn call(_: ffi::cl_event, _: cl_int, data: *mut c_void) {
            // SAFETY: the driver hands back the box below, once.
            unsafe { Box::from_raw(data.cast::<Callback>())() }
        }
        let data = ptr::from_mut(Box::leak(Box::new(callback)));
        // SAFETY: the data lives until `call` takes it.
        let status = unsafe { call!(clSetEventCallback(self.0, ffi::CL_COMPLETE, Some(call), data.cast())) };
        check(status, ErrorKind::Driver, "watch an event")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn running_out_of_memory_loses_the_context_only_after_the_queue_took_the_work() {
        for status in
            [ffi::CL_MEM_OBJECT_ALLOCATION_FAILURE, ffi::CL_OUT_OF_HOST_MEMORY, ffi::CL_OUT_OF_RESOURCES]
        {
            let errors = [check(status, ErrorKind::ContextLost, "copy"), check_queued(status, "finish")];
            assert_eq!(
                errors.map(|error| error.unwrap_err().kind()),
                [ErrorKind::OutOfMemory, ErrorKind::ContextLost]
            );
        }
    }
}
