//! A value's buffer: getting at it, and copying to and from the host.

use std::mem::MaybeUninit;

use super::{Expr, Tracing};
use crate::backend::{Download, Region, View};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::graph::{Node, Recipe};
use crate::ir::Op;
use crate::runtime::Context;
use crate::shape::{Affine, Shape};

impl Context {
    /// Room for `len` elements, which the caller must write before anything reads them.
    pub(crate) fn uninitialised(&self, dtype: DType, len: usize) -> Result<View> {
        self.make_room(len.saturating_mul(dtype.size()));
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

impl Expr {
    /// A vector of elements that have been written.
    pub fn from_view(ctx: &Context, dtype: DType, View { buffer, offset, stride, len }: View) -> Self {
        Self::new(
            ctx,
            Node::given(dtype, Shape::vector(len), buffer, &Affine::line(offset as i64, stride as i64)),
        )
    }

    /// The same elements in a node of their own, which will get a buffer of its own.
    pub fn copied(self) -> Self {
        Self::derive(Recipe::Apply(Op::Cast), self.dtype(), *self.shape(), [self])
    }

    pub fn from_bytes(ctx: &Context, dtype: DType, bytes: &[u8]) -> Result<Self> {
        if bytes.is_empty() {
            return ctx.check_not_lost().map(|()| Self::filled(ctx, Shape::vector(0), Scalar::zero(dtype)));
        }
        let view = ctx.uninitialised(dtype, bytes.len() / dtype.size())?;
        ctx.upload(bytes, &view.buffer, 0)?;
        Ok(Self::from_view(ctx, dtype, view))
    }

    /// Evaluates the value, which is not empty.
    fn region(&self) -> Result<Region> {
        self.check_readable()?;
        Tracing::note_read(&self.node)?;
        loop {
            self.eval()?;
            // Another thread may have claimed it since, to update its buffer in place.
            let _lock = self.ctx.backlog();
            if let Some((base, positions)) = self.node.place()
                && let Some(buffer) = base.buffer()
            {
                return Ok(Region { buffer, positions });
            }
        }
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

    /// Its elements as neighbours for the caller to write to, if it is stored and nothing else can see the buffer.
    fn exclusive_view(&mut self) -> Option<View> {
        let _lock = self.ctx.backlog();
        let positions =
            self.node.place().map(|(_, positions)| positions).filter(|_| self.node.is_sole_owner())?;
        let view = Region { buffer: self.node.place()?.0.buffer()?, positions }
            .line(self.shape())
            .filter(|view| view.stride == 1)?;
        // A new node knows no facts about the old elements.
        (self.node, self.link) =
            (Node::given(self.dtype(), *self.shape(), view.buffer.clone(), &positions), None);
        Some(view)
    }

    /// The start of a buffer that holds this vector, for the caller to write to. If need be, it moves to a copy.
    pub fn writable_view(&mut self) -> Result<View> {
        self.check_readable()?;
        self.eval()?;
        if let Some(view) = self.exclusive_view().filter(View::is_whole) {
            return Ok(view);
        }
        let view = self.clone().copied().view()?;
        self.node =
            Node::given(self.dtype(), *self.shape(), view.buffer.clone(), &Affine::row_major(self.shape()));
        Ok(view)
    }

    /// Replaces all the elements in row-major order, in place if nothing else can see them.
    pub fn overwrite(&mut self, bytes: &[u8]) -> Result<()> {
        self.ctx.start_reductions();
        match self.exclusive_view() {
            Some(view) => self.ctx.upload(bytes, &view.buffer, view.offset * self.dtype().size()),
            None => Self::from_bytes(&self.ctx, self.dtype(), bytes)
                .map(|written| *self = written.reshape(self.shape())),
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
        let sent = Self::from_bytes(ctx, self.dtype(), &self.detached().to_bytes()?)?;
        Ok(sent.with_linear_rule([self], |_, [x], dy| Ok(dy.sent_to(x.ctx())?.reshape(x.shape()))))
    }
}
