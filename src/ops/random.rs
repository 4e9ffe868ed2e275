//! A place in a stream of random numbers.

use std::sync::Arc;

use crate::dtype::DType;
use crate::graph::{Node, Recipe};
use crate::runtime::Context;
use crate::runtime::Expr;
use crate::shape::Shape;

#[derive(Clone)]
pub(crate) struct Stream {
    pub seed: u64,
    pub(super) position: u64,
    /// In a loop's body, a carried `u64`: how far the earlier iterations have moved it. In the first, that
    /// is 0.
    pub(super) offset: Option<Arc<Node>>,
}

impl Stream {
    pub fn at(seed: u64, position: u64) -> Self {
        Self { seed, position, offset: None }
    }

    /// A body that asks for this may do something else in each iteration.
    pub fn position(&self) -> u64 {
        std::iter::successors(self.offset.clone(), |offset| offset.inputs().pop())
            .for_each(|offset| offset.mark_seen());
        self.position
    }

    /// See [`Code::Random`](crate::ir::Code::Random).
    pub fn draw(&mut self, ctx: &Context, dtype: DType, len: usize) -> Expr {
        let (recipe, shape) =
            (Recipe::Random { start: self.position as i64, seed: self.seed }, Shape::vector(len));
        self.position = self.position.wrapping_add(len as u64);
        match self.offset.clone() {
            Some(node) => Expr::derive(recipe, dtype, shape, [Expr::new(ctx, node)]),
            None => Expr::leaf(ctx, dtype, shape, recipe),
        }
    }
}

// It changes only as a whole.
impl std::panic::UnwindSafe for Stream {}
impl std::panic::RefUnwindSafe for Stream {}
