//! One OpenCL context for each device, in which each of the crate's contexts has its own queues. A GPU runs
//! the queues of one side by side, but takes hundreds of microseconds to switch between two.

use std::sync::{Arc, Mutex, Weak};

use ocl::ffi::cl_command_queue;

use super::queue::KernelQueue;
use super::{DeviceInfo, api, check_not_forked};
use crate::error::Result;
use crate::os::threads::lock;

/// By the device's address.
static ALIVE: Mutex<Vec<(usize, Weak<SharedContext>)>> = Mutex::new(Vec::new());

pub(super) struct SharedContext {
    pub handle: api::Context,
    /// The kernel queues that were made for it here, and not by a user.
    queues: Mutex<Vec<Weak<KernelQueue>>>,
}

impl SharedContext {
    pub fn new(handle: api::Context) -> Arc<Self> {
        Arc::new(Self { handle, queues: Mutex::default() })
    }

    pub fn on(device: &DeviceInfo) -> Result<Arc<Self>> {
        check_not_forked()?;
        let address = device.id.0.addr();
        let find = |alive: &[(usize, Weak<Self>)]| {
            alive.iter().filter(|(own, _)| *own == address).find_map(|(_, context)| context.upgrade())
        };
        if let Some(context) = find(&lock(&ALIVE)) {
            return Ok(context);
        }
        // Not under the lock, which a failure takes too.
        let context = Self::new(api::Context::new(device.platform.0, device.id.0)?);
        let mut alive = lock(&ALIVE);
        alive.retain(|(_, context)| context.strong_count() > 0);
        alive.push((address, Arc::downgrade(&context)));
        Ok(find(&alive).unwrap_or_else(|| context.clone()))
    }

    pub fn kernel_queue(&self, device: &DeviceInfo, profiled: bool) -> Result<Arc<KernelQueue>> {
        let queue = KernelQueue::new(self.handle.queue(device.id.0, profiled)?, device.needs_supervision);
        let mut queues = lock(&self.queues);
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(&queue));
        Ok(queue)
    }

    pub fn has_kernel_queue(&self, raw: cl_command_queue) -> bool {
        let queues: Vec<_> = lock(&self.queues).iter().filter_map(Weak::upgrade).collect();
        queues.iter().any(|queue| queue.raw() == raw)
    }
}

/// After a failure that may have ruined a context. Later ones are made anew.
pub(super) fn stop_sharing() {
    lock(&ALIVE).clear();
}
