//! The lazy graph under every vector, and its fusion into programs. Nothing here has a static
//! element type.

mod build;
mod cut;
mod node;
mod plan;
mod snapshot;
mod storage;
mod task;
#[cfg(test)]
mod tests;
mod view;

use std::sync::Arc;

pub(crate) use self::node::Facts;
use self::node::{Node, Shape};
pub(crate) use self::task::{Task, eval_together};
use crate::backend::View;
use crate::context::Context;
use crate::dtype::DType;

/// A handle to a vector, or to a scalar that stands for a vector of any length.
#[derive(Clone)]
#[allow(missing_debug_implementations)] // Public only because sealed traits name it.
pub struct Array {
    ctx: Context,
    node: Arc<Node>,
}

impl Array {
    /// A vector of elements that have been written.
    pub(crate) fn from_view(ctx: &Context, dtype: DType, view: View) -> Self {
        Self { ctx: ctx.clone(), node: Node::ready(dtype, Shape::Vector(view.len), view) }
    }

    /// A scalar from the one element of `view`.
    pub(crate) fn scalar_from_view(ctx: &Context, dtype: DType, view: View) -> Self {
        Self { ctx: ctx.clone(), node: Node::ready(dtype, Shape::Scalar, view) }
    }

    #[inline]
    pub(crate) fn ctx(&self) -> &Context {
        &self.ctx
    }

    #[inline]
    pub(crate) fn dtype(&self) -> DType {
        self.node.dtype
    }

    /// 1 for a scalar.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.node.shape.len()
    }

    #[inline]
    pub(crate) fn is_scalar(&self) -> bool {
        self.node.shape == Shape::Scalar
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.len() > 0 && self.node.view().is_none()
    }

    pub(crate) fn facts(&self) -> &Facts {
        &self.node.facts
    }
}

// A caller's mistake panics before anything has changed.
impl std::panic::UnwindSafe for Array {}
impl std::panic::RefUnwindSafe for Array {}
