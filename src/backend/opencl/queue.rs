//! The kernel queue: what is on it, that it starts, and whether it failed.

use std::collections::VecDeque;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use ocl::ffi::{cl_command_queue, cl_event, cl_int};

use super::api::{Event, Queue, check};
use super::exit;
use crate::backend::Signal;
use crate::error::{ErrorKind, Result};
use crate::os::threads::lock;

pub(super) struct KernelQueue {
    queue: Queue,
    /// Kernels and uploads queued, and how many of those are known to have ended.
    queued: AtomicU64,
    ended: AtomicU64,
    /// Whether a user can queue commands too, which are not counted.
    is_shared: AtomicBool,
    /// Whether each command is flushed, and its event checked. OpenCL promises neither that a
    /// command starts without the one, nor that its failure shows without the other.
    is_supervised: bool,
    /// The events that are not known to have ended well, oldest first.
    unchecked: Mutex<VecDeque<Event>>,
}

impl KernelQueue {
    pub fn new(queue: Queue, is_supervised: bool) -> Arc<Self> {
        let (queued, ended, is_shared, unchecked) = Default::default();
        let queue = Arc::new(Self { queue, queued, ended, is_shared, is_supervised, unchecked });
        exit::note_new_queue(&queue);
        queue
    }

    pub fn raw(&self) -> cl_command_queue {
        self.queue.raw()
    }

    pub fn note_sharing(&self) {
        self.is_shared.store(true, Ordering::Release);
    }

    pub fn is_idle(&self) -> bool {
        !self.is_shared.load(Ordering::Acquire)
            && self.ended.load(Ordering::Acquire) == self.queued.load(Ordering::Acquire)
    }

    /// Queues a command that may end after the call returns.
    ///
    /// # Safety
    ///
    /// On success `enqueue` must write a new event through its argument, unless that is null.
    pub unsafe fn submit(
        self: &Arc<Self>,
        failure: ErrorKind,
        action: &str,
        enqueue: impl FnOnce(*mut cl_event) -> cl_int,
    ) -> Result<()> {
        exit::note_use(self);
        let event = if self.is_supervised {
            // SAFETY: passed on to the caller.
            Some(unsafe { Event::of(failure, action, enqueue) }?)
        } else {
            check(enqueue(null_mut()), failure, action)?;
            None
        };
        self.queued.fetch_add(1, Ordering::Release);
        event.map_or(Ok(()), |event| {
            lock(&self.unchecked).push_back(event);
            self.queue.flush()
        })
    }

    /// Runs `wait`, which outlasts everything queued so far, and fails if any of that did.
    pub fn outlast(&self, wait: impl FnOnce(&Queue) -> Result<()>) -> Result<()> {
        let queued = self.queued.load(Ordering::Acquire);
        wait(&self.queue)?;
        self.ended.fetch_max(queued, Ordering::Release);
        exit::precede_compilers_handlers();
        self.check_ended()
    }

    pub fn finish(&self) -> Result<()> {
        self.outlast(Queue::finish)
    }

    pub fn marker(&self) -> Result<Event> {
        self.queue.marker()
    }

    /// A signal for an event that follows this queue's work, which fails if that work did.
    pub fn signal(self: &Arc<Self>, event: Event) -> Box<dyn Signal> {
        Box::new(Following { event, queue: self.clone() })
    }

    /// An event that failed stays, so that every thread learns of it.
    fn check_ended(&self) -> Result<()> {
        let mut unchecked = lock(&self.unchecked);
        while unchecked.front().map_or(Ok(false), Event::is_done)? {
            unchecked.pop_front();
        }
        Ok(())
    }
}

impl Drop for KernelQueue {
    fn drop(&mut self) {
        let _ = self.queue.finish();
    }
}

struct Following {
    event: Event,
    queue: Arc<KernelQueue>,
}

impl Signal for Following {
    fn is_done(&self) -> Result<bool> {
        let is_done = self.event.is_done()?;
        self.queue.check_ended().map(|()| is_done)
    }

    fn wait(&self) -> Result<()> {
        self.event.wait()?;
        exit::precede_compilers_handlers();
        self.queue.check_ended()
    }

    fn on_done(&self, callback: Box<dyn FnOnce() + Send>) -> Result<()> {
        self.event.on_done(callback)
    }
}
