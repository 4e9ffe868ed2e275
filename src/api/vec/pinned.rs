//! Pinned host memory, and copies that run beside kernels.

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::Poll;

use super::{Element, GpuVec, Handle};
use crate::backend::{Direction, Pinned, View};
use crate::error::{Result, ensure};
use crate::runtime::Context;
use crate::runtime::Event;
use crate::runtime::Expr;

/// Host memory that the device copies at the bus's full speed, while kernels run.
///
/// It remembers the copy that uses it, and waits for that before it gives access or is dropped. So
/// dropping or forgetting any handle is safe.
///
/// A copy starts after the kernels queued before it, and overlaps those queued after it. So start
/// the next upload before queueing the work on the last. On NVIDIA's driver an upload and a download
/// overlap each other only if the context has [finished](Context::finish) its other work.
///
/// ```
/// # use gpuvec::{Context, PinnedVec};
/// # let ctx = Context::new()?;
/// let mut host = PinnedVec::from_slice(&ctx, &[1.0f32, 2.0, 3.0])?;
/// let upload = host.upload()?;
/// let doubled = upload.wait()? * 2.0;
/// doubled.download(&mut host)?;
/// assert_eq!(host.as_slice()?, [2.0, 4.0, 6.0]);
/// # Ok::<(), gpuvec::Error>(())
/// ```
pub struct PinnedVec<T: Element> {
    ctx: Context,
    memory: Box<dyn Pinned>,
    len: usize,
    /// The last copy that used the memory.
    copy: Option<Event>,
    element: PhantomData<T>,
}

impl<T: Element> PinnedVec<T> {
    /// `len` zeros, or `false`s. Pinning is slow, so keep the vector and use it again.
    ///
    /// # Errors
    ///
    /// If that is more than the device's largest buffer or half the host's memory, or the driver
    /// refuses.
    pub fn zeros(ctx: &Context, len: usize) -> Result<Self> {
        let bytes = len as u128 * size_of::<T>() as u128;
        let most = ctx.device().largest_buffer().min(crate::Device::host().memory() / 2);
        ensure!(
            bytes <= most.into(),
            OutOfMemory,
            "cannot pin {bytes} bytes of host memory: the limit is {most}"
        );
        let memory = ctx.retrying(|| bytes, |backend| backend.allocate_pinned((bytes as usize).max(1)))?;
        // SAFETY: the memory is new and that long. All bits clear is a value of every element type.
        unsafe { memory.start().write_bytes(0, bytes as usize) };
        Ok(Self { ctx: ctx.clone(), memory, len, copy: None, element: PhantomData })
    }

    /// A copy of `data`.
    ///
    /// # Errors
    ///
    /// As for [`zeros`](Self::zeros).
    pub fn from_slice(ctx: &Context, data: &[T]) -> Result<Self> {
        let mut pinned = Self::zeros(ctx, data.len())?;
        pinned.as_mut_slice()?.copy_from_slice(data);
        Ok(pinned)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The elements, once the last copy has ended.
    ///
    /// # Errors
    ///
    /// If that copy failed, or its context is lost.
    pub fn as_slice(&self) -> Result<&[T]> {
        // SAFETY: no copy is running, and starting one takes `&mut self`.
        self.idle().map(|elements| unsafe { elements.as_ref() })
    }

    /// The elements, once the last copy has ended.
    ///
    /// # Errors
    ///
    /// If that copy failed, or its context is lost.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        // SAFETY: no copy is running, and `self` is borrowed mutably.
        self.idle().map(|mut elements| unsafe { elements.as_mut() })
    }

    /// Starts to copy the elements into a new vector.
    ///
    /// # Errors
    ///
    /// If the device's memory runs out, or the context is lost.
    pub fn upload(&mut self) -> Result<Upload<T>> {
        if self.is_empty() {
            return Ok(Upload { event: self.ctx.event()?, vector: GpuVec::zeros(&self.ctx, 0) });
        }
        let view = self.ctx.uninitialised(T::DTYPE, self.len)?;
        let event = self.start_copy(Direction::Upload, view.clone())?;
        Ok(Upload { event, vector: GpuVec::wrap(Expr::from_view(&self.ctx, T::DTYPE, view)) })
    }

    fn idle(&self) -> Result<NonNull<[T]>> {
        // A driver need not pass its memory on to a child.
        self.ctx.check_not_forked()?;
        self.copy.as_ref().map_or(Ok(()), Event::wait)?;
        Ok(NonNull::slice_from_raw_parts(self.memory.start().cast(), self.len))
    }

    fn start_copy(&mut self, direction: Direction, view: View) -> Result<Event> {
        let host = NonNull::slice_from_raw_parts(self.idle()?.cast(), self.len * size_of::<T>());
        // SAFETY: every access and the drop wait for the event. It holds the buffer, so nothing
        // reuses that or writes to it in place, and an upload's vector is out of reach until then.
        let signal =
            unsafe { self.ctx.start_copy(direction, host, &view.buffer, view.offset * size_of::<T>()) }?;
        Ok(self.copy.insert(Event::new(&self.ctx, signal, Some(view.buffer))).clone())
    }
}

impl<T: Element> Drop for PinnedVec<T> {
    fn drop(&mut self) {
        let _ = self.idle();
    }
}

impl<T: Element> fmt::Debug for PinnedVec<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PinnedVec").field("len", &self.len).finish_non_exhaustive()
    }
}

impl<T: Element> GpuVec<T> {
    /// [`to_vec`](Self::to_vec), to `.await` on any executor. Only a compile blocks. It pins memory each
    /// time, so a loop is faster with [`download`](Self::download).
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors), or so much memory [cannot be pinned](PinnedVec::zeros).
    pub async fn to_vec_async(&self) -> Result<Vec<T>> {
        self.eval()?;
        let mut host = PinnedVec::zeros(self.context(), self.len())?;
        self.download(&mut host)?.await?;
        host.as_slice().map(<[T]>::to_vec)
    }

    /// Evaluates, and starts to copy the elements into `host`. Changing the vector afterwards does
    /// not change what arrives.
    ///
    /// # Errors
    ///
    /// If the lengths or contexts differ, or [evaluation fails](Self#errors).
    pub fn download(&self, host: &mut PinnedVec<T>) -> Result<Event> {
        self.expr.check_context("download between", &host.ctx)?;
        let (len, room) = (self.len(), host.len);
        ensure!(
            len == room,
            InvalidInput,
            "cannot download a vector of length {len} into pinned memory of length {room}"
        );
        if self.is_empty() {
            return self.context().event();
        }
        host.start_copy(Direction::Download, self.expr.view_that(|view| view.stride == 1)?)
    }
}

/// A vector on its way to the device. Wait for it, or `.await` it.
#[derive(Debug)]
#[must_use = "the vector arrives only through `wait` or `.await`"]
pub struct Upload<T: Element> {
    event: Event,
    vector: GpuVec<T>,
}

impl<T: Element> Upload<T> {
    /// Whether the copy has ended. It does not block.
    ///
    /// # Errors
    ///
    /// If the copy failed, or the context is lost.
    pub fn is_done(&self) -> Result<bool> {
        self.event.is_done()
    }

    /// Blocks until the vector has arrived.
    ///
    /// # Errors
    ///
    /// If the copy failed, or the context is lost.
    pub fn wait(self) -> Result<GpuVec<T>> {
        self.event.wait().map(|()| self.vector)
    }
}

impl<T: Element> Unpin for Upload<T> {}

impl<T: Element> Future for Upload<T> {
    type Output = Result<GpuVec<T>>;

    fn poll(mut self: Pin<&mut Self>, task: &mut std::task::Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.event).poll(task).map_ok(|()| self.vector.clone())
    }
}
