//! The kernel queue, which is drained before the process ends: PoCL crashes if it exits while a
//! queued kernel is being compiled, and `atexit` runs too late.

use std::cell::RefCell;
use std::ops::Deref;
use std::sync::{Arc, Weak};

use super::api::Queue;

pub(super) struct KernelQueue(Queue);

impl KernelQueue {
    pub fn new(queue: Queue) -> Arc<Self> {
        let queue = Arc::new(Self(queue));
        queue.drain_at_thread_exit();
        queue
    }

    /// Covers a context that is never dropped: a global one, or any at `process::exit`.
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
        &self.0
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
