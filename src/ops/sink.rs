//! Nodes whose kernels write at places that they compute: scans, compactions, scatters, counts and a sort's passes.

use crate::dtype::DType;
use crate::error::Result;
use crate::graph::Recipe;
use crate::ir::Sink;
use crate::runtime::Context;
use crate::runtime::{Expr, Pass};
use crate::shape::Shape;

impl Expr {
    /// A target, all of which must be written before it is read.
    pub fn blank(ctx: &Context, dtype: DType, shape: Shape) -> Self {
        Self::leaf(ctx, dtype, shape, Recipe::Blank)
    }

    /// What a sink makes of values that are not empty, and have the first one's shape or none. This is its
    /// target or its table.
    pub fn sink(
        self,
        kind: Sink,
        values: impl IntoIterator<Item = Self>,
        dtype: DType,
        shape: Shape,
    ) -> Self {
        Self::derive(Recipe::Sink { kind, inner: 1 }, dtype, shape, [self].into_iter().chain(values))
    }

    /// This target, after a sink has written to it.
    pub fn written(self, kind: Sink, values: impl IntoIterator<Item = Self>) -> Self {
        let (dtype, shape) = (self.dtype(), *self.shape());
        self.sink(kind, values, dtype, shape)
    }

    /// Lets a sink write to this target now. After a failure it is unchanged.
    pub fn write(&mut self, kind: Sink, values: impl IntoIterator<Item = Self>) -> Result<()> {
        let history = self.is_tracked().then(|| self.hollow());
        *self = self.clone().written(kind, values);
        let restored = |target: Self| history.iter().fold(target, Self::with_gradient_of);
        self.eval().inspect_err(|_| *self = self.input(0).map_or_else(|| self.clone(), restored))
    }

    /// The same value, once it is evaluated.
    pub fn evaluated(self, pass: Pass) -> Result<Self> {
        self.eval_in(pass).map(|()| self)
    }
}
