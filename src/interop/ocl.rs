//! Memory and queues shared with a user's own `ocl` code.

use std::sync::Arc;

use ocl::OclPrm;

use crate::api::vec::Handle;
use crate::backend::View;
use crate::error::ensure;
use crate::runtime::Expr;
use crate::{Context, GpuVec, Number, Result};

const FEATURE: &str = "sharing with ocl";

impl Context {
    /// The queue that kernels run on. Commands that you put there run in order with them.
    ///
    /// # Errors
    ///
    /// If the context is on the host.
    pub fn ocl_queue(&self) -> Result<ocl::Queue> {
        self.opencl(FEATURE)?.ocl_queue()
    }
}

impl<T: Number + OclPrm> GpuVec<T> {
    /// Takes over a buffer, without a copy.
    ///
    /// ```
    /// # use gpuvec::{Context, DeviceKind, GpuVec, ocl};
    /// # let ctx = Context::new()?;
    /// # if ctx.device().kind() == DeviceKind::Host { return Ok(()); }
    /// let buffer = ocl::Buffer::builder().queue(ctx.ocl_queue()?).len(3).copy_host_slice(&[1, 2, 3]).build()?;
    /// // SAFETY: the buffer is initialised, and this is its only handle.
    /// let mut v = unsafe { GpuVec::<i32>::from_ocl_buffer(&ctx, buffer) }?;
    /// v += 10;
    ///
    /// let mut host = vec![0; 3];
    /// v.into_ocl_buffer()?.read(&mut host).enq()?;
    /// assert_eq!(host, [11, 12, 13]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the context is on the host, or the buffer belongs to another OpenCL context, uses your own
    /// host memory, or was made read-only or write-only.
    ///
    /// # Safety
    ///
    /// Every element must have been written, by work that has ended or is on the context's queue.
    /// No other handle may write to the memory while this vector or anything made from it lives.
    /// They may see it change, as updates happen in place.
    pub unsafe fn from_ocl_buffer(ctx: &Context, buffer: ocl::Buffer<T>) -> Result<Self> {
        let memory = ctx.opencl(FEATURE)?.import(&buffer)?;
        let adopted = ctx.pool().adopt(memory, buffer.len() * size_of::<T>());
        Ok(Self::wrap(Expr::from_view(ctx, T::DTYPE, View::whole(Arc::new(adopted), buffer.len()))))
    }

    /// Evaluates, and hands over the buffer, with the context's queue as its default. There is a copy
    /// only if something else sees the buffer, or the vector is a slice.
    ///
    /// # Errors
    ///
    /// If the context is on the host, the vector is empty, or [evaluation fails](Self#errors).
    pub fn into_ocl_buffer(mut self) -> Result<ocl::Buffer<T>> {
        let exported = self.export(true)?;
        let view = self.expr.view()?;
        view.buffer.forbid_reuse();
        Ok(exported)
    }

    /// Evaluates, and lends the buffer to `work`, such as a call of CLBlast.
    ///
    /// # Errors
    ///
    /// As for [`into_ocl_buffer`](Self::into_ocl_buffer).
    ///
    /// # Safety
    ///
    /// `work` must only read the buffer and keep no handle to it. Its commands must have ended when
    /// it returns, or be on the context's queue.
    pub unsafe fn with_ocl_buffer<R>(&self, work: impl FnOnce(&ocl::Buffer<T>) -> R) -> Result<R> {
        let mut whole = self.clone();
        whole.export(false).map(|buffer| work(&buffer))
    }

    /// Evaluates, and lends the buffer to `work` for writing. No other vector changes.
    ///
    /// # Errors
    ///
    /// As for [`into_ocl_buffer`](Self::into_ocl_buffer).
    ///
    /// # Safety
    ///
    /// `work` must keep no handle to the buffer. Its commands must have ended when it returns, or be
    /// on the context's queue.
    pub unsafe fn with_ocl_buffer_mut<R>(&mut self, work: impl FnOnce(&ocl::Buffer<T>) -> R) -> Result<R> {
        self.export(true).map(|buffer| work(&buffer))
    }

    /// Moves the vector to the start of a buffer if it is not there, and gives that buffer.
    fn export(&mut self, writable: bool) -> Result<ocl::Buffer<T>> {
        let ctx = self.context().clone();
        let opencl = ctx.opencl(FEATURE)?;
        ensure!(!self.is_empty(), InvalidInput, "an empty vector has no OpenCL buffer");
        let view = if writable { self.expr.writable_view() } else { self.expr.view_that(View::is_whole) }?;
        self.expr = Expr::from_view(&ctx, T::DTYPE, view.clone());
        opencl.export(&view.buffer, view.len)
    }
}
