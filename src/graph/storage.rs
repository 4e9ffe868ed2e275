//! A value's buffer: getting at it, and copying to and from the host.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use super::Expr;
use crate::backend::{Download, Region, View};
use crate::context::Context;
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::shape::{Affine, Shape, Span};

impl Context {
    /// Room for `len` elements, which the caller must write before anything reads them.
    pub(crate) fn uninitialised(&self, dtype: DType, len: usize) -> Result<View> {
        self.catch_up();
        Ok(View::whole(self.allocate(dtype, len)?, len))
    }
}

impl Region {
    /// The elements of a shape as one line in row-major order, if they are evenly spaced.
    pub fn line(&self, shape: &Shape) -> Option<View> {
        let len = shape.count();
        let line = if shape.rank() == 1 {
            self.positions
        } else {
            self.positions.reshaped(shape, &Shape::vector(len))?
        };
        Some(View {
            buffer: self.buffer.clone(),
            offset: line.start as usize,
            stride: line.steps[0] as isize,
            len,
        })
    }
}

impl View {
    pub fn region(&self) -> Region {
        Region {
            buffer: self.buffer.clone(),
            positions: Affine::line(self.offset as i64, self.stride as i64),
        }
    }
}

impl Expr {
    pub fn from_bytes(ctx: &Context, dtype: DType, bytes: &[u8]) -> Result<Self> {
        if bytes.is_empty() {
            return ctx.check_not_lost().map(|()| Self::empty(ctx, dtype));
        }
        let view = ctx.uninitialised(dtype, bytes.len() / dtype.size())?;
        ctx.upload(bytes, &view.buffer, 0)?;
        Ok(Self::from_view(ctx, dtype, view))
    }

    /// Evaluates the value, which is not empty.
    pub(super) fn region(&self) -> Result<Region> {
        loop {
            self.eval()?;
            // Another thread may have given it a spare just then.
            if let Some(region) = self.node.region() {
                return Ok(region.clone());
            }
        }
    }

    /// Its elements in a region that is `suitable`: its own, or else a copy at the start of a buffer.
    pub(super) fn region_that(&self, suitable: impl FnOnce(&Region) -> bool) -> Result<Region> {
        let region = self.region()?;
        if suitable(&region) { Ok(region) } else { self.clone().copied().region() }
    }

    /// Evaluates the value, which is not empty, and gives its elements in row-major order.
    pub fn view(&self) -> Result<View> {
        self.view_that(|_| true)
    }

    /// Its elements in a view that is `suitable`: its own, or else a copy at the start of a buffer.
    pub fn view_that(&self, suitable: impl FnOnce(&View) -> bool) -> Result<View> {
        match self.region()?.line(self.shape()).filter(suitable) {
            Some(view) => Ok(view),
            None => Ok(View::whole(self.clone().copied().region()?.buffer, self.len())),
        }
    }

    /// Its region, if it is ready, nothing else can see the buffer, and no two elements share a place.
    /// The caller may write to it.
    pub(super) fn exclusive_region(&mut self) -> Option<Region> {
        let is_alone = |region: &&Region| {
            Arc::strong_count(&region.buffer) == 1 && self.node.summary().footprint == self.len()
        };
        let region =
            self.node.region().filter(|_| Arc::strong_count(&self.node) == 1).filter(is_alone)?.clone();
        fence(Ordering::Acquire);
        // A new node knows no facts about the old elements.
        *self = Self::from_region(&self.ctx, self.dtype(), *self.shape(), region.clone());
        Some(region)
    }

    /// A `suitable` region for the caller to write to. A value that has none moves to a copy.
    pub(super) fn writable_region(&mut self, suitable: impl FnOnce(&Region) -> bool) -> Result<Region> {
        self.eval()?;
        if let Some(region) = self.exclusive_region().filter(suitable) {
            return Ok(region);
        }
        let region = self.clone().copied().region()?;
        *self = Self::from_region(&self.ctx, self.dtype(), *self.shape(), region.clone());
        Ok(region)
    }

    /// The start of a buffer that holds this vector, for the caller to write to.
    pub fn writable_view(&mut self) -> Result<View> {
        let region = self.writable_region(|region| region.positions == Affine::line(0, 1))?;
        Ok(View::whole(region.buffer, self.len()))
    }

    /// Replaces all the elements of a vector, in place if nothing else can see them.
    pub fn overwrite(&mut self, bytes: &[u8]) -> Result<()> {
        self.ctx.catch_up();
        match self
            .exclusive_region()
            .and_then(|region| region.line(self.shape()))
            .filter(|view| view.stride == 1)
        {
            Some(view) => self.ctx.upload(bytes, &view.buffer, view.offset * self.dtype().size()),
            None => Self::from_bytes(&self.ctx, self.dtype(), bytes).map(|written| *self = written),
        }
    }

    /// Fills `bytes`, which has room for exactly the elements, in row-major order.
    pub fn read(&self, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        assert_eq!(bytes.len(), self.len() * self.dtype().size());
        if bytes.is_empty() {
            return self.ctx.check_not_lost();
        }
        let view = self.view_that(|view| view.stride == 1)?;
        self.ctx.download(&mut [Download::of(&view, self.dtype(), bytes)])
    }

    /// The elements, in row-major order.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.eval()?;
        let (len, mut bytes) = (self.node.bytes(), crate::os::room_for(self.node.bytes())?);
        self.read(&mut bytes.spare_capacity_mut()[..len])?;
        // SAFETY: the read has filled them.
        unsafe { bytes.set_len(len) };
        Ok(bytes)
    }

    /// The elements as a vector of another context.
    pub fn sent_to(&self, ctx: &Context) -> Result<Self> {
        Self::from_bytes(ctx, self.dtype(), &self.to_bytes()?)
    }

    /// The element at an index that is in range.
    pub fn element(&self, index: &[usize]) -> Result<Scalar> {
        self.region_of(&index.iter().map(|&i| Span::of(i..i + 1)).collect::<Vec<_>>()).read_one()
    }

    /// Element `i` of a vector.
    pub fn get(&self, i: usize) -> Result<Scalar> {
        self.element(&[i])
    }
}
