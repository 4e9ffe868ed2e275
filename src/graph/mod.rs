//! The lazy graph under every vector, scalar and array, and its fusion into programs. Nothing here
//! has a static element type.

mod assign;
mod body;
mod build;
mod cut;
mod fourier;
mod job;
mod journal;
mod launch;
mod ledger;
mod lower;
mod node;
mod plan;
mod position;
mod repeat;
mod review;
mod single;
mod snapshot;
mod space;
mod storage;
mod stream;
mod survey;
mod sweep;
#[cfg(test)]
mod tests;
mod view;

use std::sync::{Arc, Weak};

pub(crate) use self::job::{Pass, eval_together};
pub(crate) use self::ledger::Ledger;
pub(crate) use self::node::Facts;
use self::node::Node;
pub(crate) use self::repeat::{Part, Turn, repeat};
pub(crate) use self::stream::Stream;
use crate::backend::{Region, View};
use crate::context::Context;
use crate::dtype::DType;
use crate::shape::{Affine, Shape};

/// A handle to a value with any number of axes. One with none stands for a value of any shape.
#[derive(Clone)]
pub(crate) struct Expr {
    ctx: Context,
    node: Arc<Node>,
}

/// Recognises a value later, and keeps nothing of it alive.
pub(crate) struct Identity(Weak<Node>);

impl Identity {
    pub fn is(&self, value: &Expr) -> bool {
        self.0.as_ptr() == Arc::as_ptr(&value.node)
    }
}

impl Expr {
    pub fn identity(&self) -> Identity {
        Identity(Arc::downgrade(&self.node))
    }

    /// Elements that have been written.
    pub fn from_region(ctx: &Context, dtype: DType, shape: Shape, region: Region) -> Self {
        Self { ctx: ctx.clone(), node: Node::ready(dtype, shape, region) }
    }

    /// A vector of elements that have been written.
    pub fn from_view(ctx: &Context, dtype: DType, view: View) -> Self {
        let positions = Affine::line(view.offset as i64, view.stride as i64);
        Self::from_region(ctx, dtype, Shape::vector(view.len), Region { buffer: view.buffer, positions })
    }

    #[inline]
    pub fn ctx(&self) -> &Context {
        &self.ctx
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.node.dtype
    }

    #[inline]
    pub fn shape(&self) -> &Shape {
        &self.node.shape
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.node.shape.rank()
    }

    /// The number of elements, along all axes.
    #[inline]
    pub fn len(&self) -> usize {
        self.node.shape.count()
    }

    #[inline]
    pub fn is_scalar(&self) -> bool {
        self.rank() == 0
    }

    pub fn is_pending(&self) -> bool {
        self.len() > 0 && self.node.is_pending()
    }

    pub fn facts(&self) -> &Facts {
        &self.node.facts
    }
}

// A caller's mistake panics before anything has changed.
impl std::panic::UnwindSafe for Expr {}
impl std::panic::RefUnwindSafe for Expr {}
