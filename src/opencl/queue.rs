//! The kernel queue, which is drained before the process ends: PoCL crashes if it exits while a
//! queued kernel is being compiled, and `atexit` runs too late.

use std::cell::RefCell;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use super::api::Queue;
use crate::error::Result;

pub(super) struct KernelQueue {
    queue: Queue,
    /// Kernels queued, and how many of those are known to have ended.
    queued: AtomicU64,
    ended: AtomicU64,
    /// Whether a user can queue commands too, which are not counted.
    is_shared: AtomicBool,
}

impl KernelQueue {
    pub fn new(queue: Queue) -> Arc<Self> {
        let (queued, ended, is_shared) = Default::default();
        let queue = Arc::new(Self { queue, queued, ended, is_shared });
        queue.drain_at_thread_exit();
        queue
    }

    pub fn note_kernel(&self) {
        self.queued.fetch_add(1, Ordering::Release);
    }

    pub fn note_sharing(&self) {
        self.is_shared.store(true, Ordering::Release);
    }

    pub fn is_idle(&self) -> bool {
        !self.is_shared.load(Ordering::Acquire)
            && self.ended.load(Ordering::Acquire) == self.queued.load(Ordering::Acquire)
    }

    pub fn finish(&self) -> Result<()> {
        let queued = self.queued.load(Ordering::Acquire);
        self.queue.finish()?;
        self.ended.fetch_max(queued, Ordering::Release);
        Ok(())
    }

    /// Covers a context that is never dropped, a global one or any at `process::exit`, if the
    /// thread that exits made it or has launched on it.
    pub fn drain_at_thread_exit(self: &Arc<Self>) {
        thread_local!(static USED: UsedQueues = const { UsedQueues(RefCell::new(Vec::new())) });
        // This fails only while the thread ends.
        let _ = USED.try_with(|used| {
            let mut used = used.0.borrow_mut();
            if !used.iter().any(|queue| queue.as_ptr() == Arc::as_ptr(self)) {
                used.retain(|queue| queue.strong_count() > 0);
                used.push(Arc::downgrade(self));
            }
        });
    }
}

impl Deref for KernelQueue {
    type Target = Queue;

    fn deref(&self) -> &Queue {
        &self.queue
    }
}

impl Drop for KernelQueue {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}

struct UsedQueues(RefCell<Vec<Weak<KernelQueue>>>);

impl Drop for UsedQueues {
    fn drop(&mut self) {
        for queue in self.0.get_mut().iter().filter_map(Weak::upgrade) {
            let _ = queue.finish();
        }
    }
}
