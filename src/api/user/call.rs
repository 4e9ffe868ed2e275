//! One launch of a user's kernel.

use std::fmt;

use super::Kernel;
use crate::api::vec::{Element, GpuVec};
use crate::backend::View;
use crate::backend::opencl::UserArgument;
use crate::dtype::{DType, Scalar};
use crate::error::{Result, error};
use crate::runtime::Context;
use crate::runtime::Event;
use crate::runtime::Expr;

/// A number of work-items in one, two or three dimensions: a `usize`, or an array of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkSize(Vec<usize>);

impl From<usize> for WorkSize {
    fn from(size: usize) -> Self {
        Self(vec![size])
    }
}

impl<const N: usize> From<[usize; N]> for WorkSize {
    fn from(sizes: [usize; N]) -> Self {
        const { assert!(1 <= N && N <= 3, "a work size has one to three dimensions") };
        Self(sizes.to_vec())
    }
}

/// A call of a [`Kernel`] that is being put together. Give the arguments in the kernel's order.
#[must_use = "a call does nothing until `launch`"]
pub struct KernelCall<'a> {
    kernel: Kernel,
    ctx: Context,
    dtype: DType,
    arguments: Vec<Argument<'a>>,
    global: Option<WorkSize>,
    local: Option<WorkSize>,
}

enum Argument<'a> {
    Read(&'a Expr),
    Write(&'a mut Expr),
    Scalar(Scalar),
    Local(DType, usize),
}

impl Argument<'_> {
    fn vector(&self) -> Option<&Expr> {
        match self {
            Self::Read(expr) => Some(expr),
            Self::Write(expr) => Some(expr),
            Self::Scalar(_) | Self::Local(..) => None,
        }
    }

    fn untyped(&self, view: Option<View>) -> UserArgument {
        let buffer = view.map(|view| view.buffer);
        match self {
            Self::Read(expr) => UserArgument::Vector { buffer, dtype: expr.dtype(), written: false },
            Self::Write(expr) => UserArgument::Vector { buffer, dtype: expr.dtype(), written: true },
            Self::Scalar(scalar) => UserArgument::Scalar(*scalar),
            &Self::Local(dtype, len) => UserArgument::Local { dtype, len },
        }
    }

    /// Evaluates a vector into the start of a buffer, which is its own if it is to be written.
    fn prepare(&mut self) -> Result<UserArgument> {
        let view = match self {
            Self::Read(expr) if expr.len() > 0 => Some(expr.view_that(View::is_whole)?),
            Self::Write(expr) if expr.len() > 0 => Some(expr.writable_view()?),
            _ => None,
        };
        Ok(self.untyped(view))
    }
}

impl<'a> KernelCall<'a> {
    pub(super) fn new(kernel: Kernel, ctx: Context, dtype: DType) -> Self {
        Self { kernel, ctx, dtype, arguments: Vec::new(), global: None, local: None }
    }

    fn with(mut self, argument: Argument<'a>) -> Self {
        self.arguments.push(argument);
        self
    }

    /// A vector for a `global const` or `constant` pointer. An empty one is a null pointer.
    pub fn read<T: Element>(self, vector: &'a GpuVec<T>) -> Self {
        self.with(Argument::Read(&vector.expr))
    }

    /// A vector for a `global` pointer, which the kernel may read and write. If anything else sees
    /// its buffer, it gets a copy first.
    pub fn write<T: Element>(self, vector: &'a mut GpuVec<T>) -> Self {
        self.with(Argument::Write(&mut vector.expr))
    }

    /// A value.
    pub fn scalar<T: Element>(self, value: T) -> Self {
        self.with(Argument::Scalar(value.to_scalar()))
    }

    /// Room for `len` elements in each group, for a `local` pointer.
    pub fn local_memory<T: Element>(self, len: usize) -> Self {
        self.with(Argument::Local(T::DTYPE, len))
    }

    /// The number of work-items. The default is the length of the first written vector, or else of
    /// the first vector. With 0, nothing runs.
    pub fn global_size(self, size: impl Into<WorkSize>) -> Self {
        Self { global: Some(size.into()), ..self }
    }

    /// The number of work-items in a group, which must divide the global size. The default divides
    /// it too, so for speed at an odd length, round the global size up and check bounds in the kernel.
    pub fn local_size(self, size: impl Into<WorkSize>) -> Self {
        Self { local: Some(size.into()), ..self }
    }

    /// Compiles the module if need be, evaluates the vectors, and queues the kernel.
    ///
    /// # Errors
    ///
    /// - The context is on the host, or its device takes no SPIR-V.
    /// - The module does not compile. The message has the compiler's log, with your line numbers.
    /// - The module has no such kernel, or the sizes or the local memory do not fit.
    /// - The number of arguments is wrong, or, as far as the driver reports them, their types.
    /// - A vector has another context, or its [evaluation fails](GpuVec#errors).
    ///
    /// # Safety
    ///
    /// The module must be valid, and its kernel free of undefined behaviour with these arguments
    /// and sizes. It must stay inside each vector, write only to those passed with
    /// [`write`](Self::write), and leave only 0 or 1 in a vector of `bool`.
    pub unsafe fn launch(mut self) -> Result<Event> {
        let (ctx, Kernel { module, name }) = (&self.ctx, &self.kernel);
        let vectors = || self.arguments.iter().filter_map(Argument::vector);
        vectors().try_for_each(|vector| vector.check_context("run a kernel on", ctx))?;
        let bytes = vectors().fold(0, |bytes: usize, vector| {
            bytes.saturating_add(vector.len().saturating_mul(vector.dtype().size()))
        });
        let written = self.arguments.iter().find(|argument| matches!(argument, Argument::Write(_)));
        let default_size =
            written.and_then(Argument::vector).or(vectors().next()).map(|vector| vector.len().into());
        let WorkSize(global) = self.global.or(default_size).ok_or_else(|| {
            error!(
                InvalidInput,
                "cannot run {name}: with no vector among the arguments, it needs a `global_size`"
            )
        })?;

        let slot = ctx.user_program(&module.code, self.dtype, &module.label)?;
        let kernel = slot.get().expect("the program was just built").kernel(name)?;
        kernel.check(&self.arguments.iter().map(|argument| argument.untyped(None)).collect::<Vec<_>>())?;
        let local = kernel.local_size(&global, self.local.as_ref().map(|size| &size.0[..]))?;
        if !global.contains(&0) {
            let arguments = self.arguments.iter_mut().map(Argument::prepare).collect::<Result<Vec<_>>>()?;
            // SAFETY: the arguments were checked as far as is possible, and the caller vouches for the rest.
            let launch = |timed| unsafe { kernel.launch(&arguments, &global, local.as_deref(), timed) };
            ctx.launch(name, || bytes as u64, launch)?;
            ctx.pace()?;
        }
        ctx.event()
    }
}

impl fmt::Debug for KernelCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KernelCall").field("kernel", &self.kernel).finish_non_exhaustive()
    }
}
