//! Completion of queued work, to poll, wait for or await.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use crate::backend::Signal;
use crate::backend::pool::Buffer;
use crate::error::Result;
use crate::os::threads::lock;
use crate::runtime::Context;

/// The completion of work that has been queued. Poll it, wait for it, or `.await` it on any
/// executor. Dropping it cancels nothing.
///
/// ```
/// # use gpuvec::{Context, GpuVec};
/// # let ctx = Context::new()?;
/// let squares = GpuVec::<f32>::iota(&ctx, 1000).powi(2);
/// squares.eval()?;
/// let event = ctx.event()?;
/// pollster::block_on(event.clone())?;
/// assert!(event.is_done()?);
/// # Ok::<(), gpuvec::Error>(())
/// ```
#[derive(Clone)]
pub struct Event(Arc<Shared>);

struct Shared {
    ctx: Context,
    signal: Box<dyn Signal>,
    /// A buffer that a copy uses. Until that ends, nothing may reuse it or write to it.
    lent: Mutex<Option<Arc<Buffer>>>,
    waiting: Arc<Mutex<Waiting>>,
}

#[derive(Default)]
struct Waiting {
    is_watched: bool,
    has_ended: bool,
    wakers: Vec<Waker>,
}

impl Context {
    /// An event for all the work queued so far, and any `+=`. Other pending vectors are not queued until their
    /// [`eval`](crate::GpuVec::eval).
    ///
    /// # Errors
    ///
    /// If the context is lost.
    pub fn event(&self) -> Result<Event> {
        self.start_all();
        Ok(Event::new(self, self.marker()?, None))
    }
}

impl Event {
    /// With a lent buffer, someone must hold the event until it has been waited for.
    pub(crate) fn new(ctx: &Context, signal: Box<dyn Signal>, lent: Option<Arc<Buffer>>) -> Self {
        Self(Arc::new(Shared { ctx: ctx.clone(), signal, lent: Mutex::new(lent), waiting: Arc::default() }))
    }

    /// Whether the work has ended. It does not block.
    ///
    /// # Errors
    ///
    /// If the work failed, or the context is lost.
    pub fn is_done(&self) -> Result<bool> {
        self.0.ctx.guarded(|_| self.0.signal.is_done())
    }

    /// Blocks until the work has ended.
    ///
    /// # Errors
    ///
    /// If the work failed, or the context is lost.
    pub fn wait(&self) -> Result<()> {
        // Even on a lost context, so that no copy outlives its memory.
        let ended = self.0.ctx.note_loss(self.0.signal.wait());
        *lock(&self.0.lent) = None;
        ended.and_then(|()| self.0.ctx.check_not_lost())
    }
}

impl Future for Event {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, task: &mut std::task::Context<'_>) -> Poll<Result<()>> {
        let is_done = self.is_done()?;
        let mut waiting = lock(&self.0.waiting);
        if is_done || waiting.has_ended {
            drop(waiting);
            return Poll::Ready(self.wait());
        }
        if !waiting.wakers.iter().any(|waker| waker.will_wake(task.waker())) {
            waiting.wakers.push(task.waker().clone());
        }
        if !std::mem::replace(&mut waiting.is_watched, true) {
            // The callback may run at once, on this thread.
            drop(waiting);
            let shared = self.0.waiting.clone();
            let wake_all = move || {
                let ended = Waiting { is_watched: true, has_ended: true, wakers: Vec::new() };
                let waiting = std::mem::replace(&mut *lock(&shared), ended);
                waiting.wakers.into_iter().for_each(Waker::wake);
            };
            self.0
                .signal
                .on_done(Box::new(wake_all))
                .inspect_err(|_| lock(&self.0.waiting).is_watched = false)?;
        }
        Poll::Pending
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").field("is_done", &self.is_done()).finish()
    }
}
