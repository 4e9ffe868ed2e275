//! A vector's buffer: getting at it, and copying to and from the host.

use std::mem::MaybeUninit;
use std::sync::Arc;

use super::node::{Recipe, State};
use super::{Array, Facts};
use crate::backend::View;
use crate::context::Context;
use crate::dtype::{DType, Scalar};
use crate::error::Result;

impl Context {
    /// Room for `len` elements, which the caller must write before anything reads them.
    pub(crate) fn uninitialised(&self, dtype: DType, len: usize) -> Result<View> {
        Ok(View::whole(self.allocate(dtype, len)?, len))
    }
}

impl Array {
    pub(crate) fn from_bytes(ctx: &Context, dtype: DType, bytes: &[u8]) -> Result<Self> {
        if bytes.is_empty() {
            return ctx.check_not_lost().map(|()| Self::empty(ctx, dtype));
        }
        let view = ctx.uninitialised(dtype, bytes.len() / dtype.size())?;
        ctx.upload(bytes, &view.buffer, 0)?;
        Ok(Self::from_view(ctx, dtype, view))
    }

    /// Evaluates the vector, which is not empty.
    pub(crate) fn view(&self) -> Result<View> {
        self.eval()?;
        Ok(self.node.view().expect("an evaluated vector with elements has a view").clone())
    }

    /// Its elements in a view that is `suitable`: its own, or else a copy at the start of a buffer.
    pub(crate) fn view_that(&self, suitable: impl FnOnce(&View) -> bool) -> Result<View> {
        let view = self.view()?;
        if suitable(&view) { Ok(view) } else { self.clone().copied().view() }
    }

    /// Its view, if it is ready and nothing else can see the buffer. The caller may write to it.
    pub(super) fn exclusive_view(&mut self) -> Option<View> {
        let node = Arc::get_mut(&mut self.node)?;
        let view = node.view().filter(|view| Arc::strong_count(&view.buffer) == 1)?.clone();
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        node.facts = Facts::default();
        Some(view)
    }

    /// A `suitable` view for the caller to write to. A vector that has none moves to a copy.
    pub(crate) fn writable_view(&mut self, suitable: impl FnOnce(&View) -> bool) -> Result<View> {
        self.eval()?;
        if let Some(view) = self.exclusive_view().filter(suitable) {
            return Ok(view);
        }
        let view = self.clone().copied().view()?;
        *self = Self::from_view(&self.ctx, self.dtype(), view.clone());
        Ok(view)
    }

    /// Replaces all the elements, in place if nothing else can see them.
    pub(crate) fn overwrite(&mut self, bytes: &[u8]) -> Result<()> {
        match self.exclusive_view().filter(|view| view.stride == 1) {
            Some(view) => self.ctx.upload(bytes, &view.buffer, view.offset * self.dtype().size()),
            None => Self::from_bytes(&self.ctx, self.dtype(), bytes).map(|written| *self = written),
        }
    }

    /// Fills `bytes`, which has room for exactly the elements.
    pub(crate) fn read(&self, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        assert_eq!(bytes.len(), self.len() * self.dtype().size());
        if bytes.is_empty() {
            return self.ctx.check_not_lost();
        }
        let view = self.view_that(|view| view.stride == 1)?;
        self.ctx.download(&view.buffer, view.offset * self.dtype().size(), bytes)
    }

    /// The value of a scalar, or of a vector's only element.
    pub(crate) fn read_one(&self) -> Result<Scalar> {
        if let State::Pending(&Recipe::Constant(known), _) = self.node.state() {
            return self.ctx.check_not_lost().map(|()| known);
        }
        let mut bytes = [MaybeUninit::new(0); 16];
        self.read(&mut bytes[..self.dtype().size()])?;
        // SAFETY: the bytes were initialised above, and a read writes only initialised ones.
        Ok(Scalar::from_bytes(self.dtype(), bytes.map(|byte| unsafe { byte.assume_init() })))
    }

    /// Element `i`, which is in range.
    pub(crate) fn get(&self, i: usize) -> Result<Scalar> {
        self.part(i, 1, 1).read_one()
    }
}
