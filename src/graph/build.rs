//! Adds nodes to the graph. Operands have been [checked](Array::check_fit) to fit together.

use std::sync::Arc;

use super::Array;
use super::node::{Cost, Inputs, Node, Recipe, Sequence, Shape};
use crate::context::Context;
use crate::dtype::{Class, DType, Scalar};
use crate::error::{Result, ensure};
use crate::program::{Op, UserFunction};

impl Array {
    fn leaf(ctx: &Context, dtype: DType, shape: Shape, recipe: Recipe) -> Self {
        Self {
            ctx: ctx.clone(),
            node: Node::pending(dtype, shape, recipe, Inputs::default(), Cost::default()),
        }
    }

    pub(crate) fn scalar(ctx: &Context, value: Scalar) -> Self {
        Self::leaf(ctx, value.dtype, Shape::Scalar, Recipe::Constant(value))
    }

    pub(crate) fn full(ctx: &Context, len: usize, value: Scalar) -> Self {
        Self::leaf(ctx, value.dtype, Shape::Vector(len), Recipe::Constant(value))
    }

    pub(crate) fn empty(ctx: &Context, dtype: DType) -> Self {
        Self::full(ctx, 0, Scalar::zero(dtype))
    }

    /// `start + i * step` as a wrapping `u64`.
    pub(crate) fn sequence(ctx: &Context, len: usize, start: u64, step: i64) -> Self {
        Self::leaf(ctx, DType::U64, Shape::Vector(len), Recipe::Index(Sequence { start, step: step as u64 }))
    }

    /// The position of each element, as a `u64`.
    pub(crate) fn positions(&self) -> Self {
        Self::sequence(&self.ctx, self.len(), 0, 1)
    }

    /// See [`Code::Random`](crate::program::Code::Random).
    pub(crate) fn random(ctx: &Context, dtype: DType, len: usize, seed: u64, start: u64) -> Self {
        Self::leaf(
            ctx,
            dtype,
            Shape::Vector(len),
            Recipe::Random { positions: Sequence { start, step: 1 }, seed },
        )
    }

    /// Marks a new node as cheaper to compute again than to keep.
    pub(crate) fn into_generator(mut self) -> Self {
        if let Some(node) = Arc::get_mut(&mut self.node) {
            node.is_generator = true;
        }
        self
    }

    /// Checks that operands share a context and, scalars aside, a length. `action` completes "cannot".
    pub(crate) fn check_fit<'a>(action: &str, operands: impl IntoIterator<Item = &'a Self>) -> Result<()> {
        let (mut ctx, mut len) = (None, None);
        for operand in operands {
            operand.check_context(action, ctx.get_or_insert(&operand.ctx))?;
            if let Shape::Vector(other) = operand.node.shape {
                let first = *len.get_or_insert(other);
                ensure!(
                    first == other,
                    InvalidInput,
                    "cannot {action} vectors of lengths {first} and {other}"
                );
            }
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn check_context(&self, action: &str, ctx: &Context) -> Result<()> {
        ensure!(
            *ctx == self.ctx,
            InvalidInput,
            "cannot {action} vectors of different contexts, {ctx:?} and {:?}; move one with `to_context`",
            self.ctx
        );
        Ok(())
    }

    #[inline(always)]
    fn join<const N: usize>(recipe: Recipe, dtype: DType, operands: [Self; N]) -> Self {
        let (mut shape, mut below) = (Shape::Scalar, Cost::default());
        for (n, operand) in operands.iter().enumerate() {
            let is_source = n == 0 && recipe.looks_up();
            below = below.and(operand.cost_after_cut(is_source));
            if !is_source && !operand.is_scalar() {
                debug_assert!([Shape::Scalar, operand.node.shape].contains(&shape));
                shape = operand.node.shape;
            }
        }
        let mut operands = operands.into_iter();
        let Self { ctx, node: first } = operands.next().expect("an operation has an operand");
        let mut next = || operands.next().map(|operand| operand.node);
        let inputs = [Some(first), next(), next(), next()];
        if shape.len() == 0 {
            return Self::empty(&ctx, dtype);
        }
        Self { ctx, node: Node::pending(dtype, shape, recipe, inputs, below) }
    }

    /// A row of the operation table. Halves are computed in `f32` and rounded, as `half` does.
    pub(crate) fn apply<const N: usize>(op: Op, operands: [Self; N]) -> Self {
        let first = operands[0].dtype();
        if first.class() == Class::Half && !matches!(op, Op::Select | Op::Gather) {
            return Self::apply(op, operands.map(Self::widened)).cast(op.result(first));
        }
        Self::join(Recipe::Apply(op), op.result(first), operands)
    }

    pub(crate) fn call<const N: usize>(function: &Arc<UserFunction>, operands: [Self; N]) -> Self {
        let dtype = operands[0].dtype();
        Self::join(Recipe::User(function.clone()), dtype.computed_as(), operands.map(Self::widened))
            .cast(dtype)
    }

    pub(crate) fn unary(self, op: Op) -> Self {
        Self::apply(op, [self])
    }

    pub(crate) fn binary(self, op: Op, other: Self) -> Self {
        Self::apply(op, [self, other])
    }

    /// An operation with a constant on the right.
    pub(crate) fn with(self, op: Op, constant: impl Into<Scalar>) -> Self {
        let constant = Self::scalar(&self.ctx, constant.into());
        self.binary(op, constant)
    }

    /// An operation with a constant of this float type on the right.
    pub(crate) fn with_float(self, op: Op, constant: f64) -> Self {
        let constant = Scalar::float(self.dtype().computed_as(), constant);
        self.with(op, constant)
    }

    /// `if_true` where this mask holds, else `if_false`.
    pub(crate) fn select(self, if_true: Self, if_false: Self) -> Self {
        Self::apply(Op::Select, [if_true, if_false, self])
    }

    /// The same elements in a node of their own, which will get a buffer of its own.
    pub(crate) fn copied(self) -> Self {
        self.unary(Op::Cast)
    }

    /// A scalar as a vector of `len` elements. A vector stays as it is.
    pub(crate) fn repeated(self, len: usize) -> Self {
        if self.is_scalar() {
            Self::full(&self.ctx, len, Scalar::from_bits(DType::Bool, 1)).select(self.clone(), self)
        } else {
            self
        }
    }

    /// In the type that arithmetic on this one is done in.
    pub(crate) fn widened(self) -> Self {
        let dtype = self.dtype().computed_as();
        self.cast(dtype)
    }

    /// Back ends cast only among `bool` and the primitive numbers, and between a half and `f32`.
    pub(crate) fn cast(self, to: DType) -> Self {
        let from = self.dtype();
        match (from.class(), to.class()) {
            _ if from == to => self,
            (Class::Complex, Class::Bool) => self.with(Op::Equal, Scalar::zero(from)).unary(Op::Not),
            (Class::Complex, Class::Complex) => {
                let [re, im] = [Op::Re, Op::Im].map(|part| self.clone().unary(part).cast(to.real()));
                re.binary(Op::FromParts, im)
            }
            (Class::Complex, _) => self.unary(Op::Re).cast(to),
            (_, Class::Complex) => self.cast(to.real()).with(Op::FromParts, Scalar::zero(to.real())),
            (Class::Half, _) | (_, Class::Half) if from != DType::F32 && to != DType::F32 => {
                self.cast(DType::F32).cast(to)
            }
            _ => Self::join(Recipe::Apply(Op::Cast), to, [self]),
        }
    }
}
