//! Adds element-wise nodes and reductions to the graph. Operands have been checked to fit together.

use std::sync::Arc;

use crate::backend::host::apply_once;
use crate::dtype::{Class, DType, Scalar};
use crate::error::{Result, ensure};
use crate::graph::Recipe;
use crate::ir::order::TILE;
use crate::ir::{Op, UserFunction};
use crate::runtime::Context;
use crate::runtime::Expr;
use crate::shape::{Few, Shape};

impl Expr {
    pub fn scalar(ctx: &Context, value: Scalar) -> Self {
        Self::filled(ctx, Shape::SCALAR, value)
    }

    pub fn full(ctx: &Context, len: usize, value: Scalar) -> Self {
        Self::filled(ctx, Shape::vector(len), value)
    }

    pub fn empty(ctx: &Context, dtype: DType) -> Self {
        Self::full(ctx, 0, Scalar::zero(dtype))
    }

    /// Zeros of this type, in this context.
    pub fn zeros_like(&self, shape: Shape) -> Self {
        Self::filled(self.ctx(), shape, Scalar::zero(self.dtype()))
    }

    /// A scalar of this float type.
    pub fn float_like(&self, value: f64) -> Self {
        Self::scalar(self.ctx(), Scalar::float(self.dtype().computed_as(), value)).cast(self.dtype())
    }

    /// `start + i * step` as a wrapping `u64`.
    pub fn sequence(ctx: &Context, len: usize, start: u64, step: i64) -> Self {
        Self::leaf(ctx, DType::U64, Shape::vector(len), Recipe::Index { start: start as i64, step })
    }

    /// The position of each element of a vector, as a `u64`.
    pub fn positions(&self) -> Self {
        Self::sequence(self.ctx(), self.len(), 0, 1)
    }

    /// Marks a new node as one that should take no memory, such as `iota`.
    pub fn into_generator(self) -> Self {
        self.node().make_generator();
        self
    }

    /// Checks that operands share a context and, scalars aside, a length. `action` completes "cannot".
    #[inline]
    pub fn check_fit<'a>(action: &str, operands: impl IntoIterator<Item = &'a Self>) -> Result<()> {
        let (mut ctx, mut len) = (None, None);
        for operand in operands {
            operand.check_context(action, ctx.get_or_insert(operand.ctx()))?;
            if !operand.is_scalar() {
                let (first, other) = (*len.get_or_insert(operand.len()), operand.len());
                ensure!(
                    first == other,
                    InvalidInput,
                    "cannot {action} vectors of lengths {first} and {other}"
                );
            }
        }
        Ok(())
    }

    /// Checks that operands share a context and broadcast together. Gives their joint shape.
    pub fn check_broadcast(action: &str, operands: &[Self]) -> Result<Shape> {
        operands.iter().try_fold(Shape::SCALAR, |shape, operand| {
            operand.check_context(action, operands[0].ctx())?;
            shape.broadcast_with(action, operand.shape())
        })
    }

    #[inline]
    pub fn check_context(&self, action: &str, ctx: &Context) -> Result<()> {
        ensure!(
            ctx == self.ctx(),
            InvalidInput,
            "cannot {action} vectors of different contexts, {ctx:?} and {:?}; move one with `to_context`",
            self.ctx()
        );
        Ok(())
    }

    /// An element-wise node, of operands that broadcast together.
    #[inline(always)]
    fn join<const N: usize>(recipe: Recipe, dtype: DType, mut operands: [Self; N]) -> Self {
        let walked = &mut operands[usize::from(recipe.looks_up())..];
        let mut shapes = walked.iter().map(Self::shape).filter(|shape| shape.rank() > 0);
        let mut shape = shapes.next().copied().unwrap_or(Shape::SCALAR);
        if shapes.any(|other| *other != shape) {
            shape = Self::check_broadcast("combine", walked).expect("operands are checked");
            walked
                .iter_mut()
                .filter(|operand| !operand.is_scalar())
                .for_each(|operand| *operand = operand.broadcast_to(&shape));
        }
        Self::derive(recipe, dtype, shape, operands)
    }

    /// The reduction of each tile along an axis.
    pub fn reduce_tiles(self, op: Op, axis: usize) -> Self {
        let tiles = self.shape().spliced(axis..axis + 1, &[self.shape()[axis].div_ceil(TILE)]);
        Self::derive(Recipe::Reduce { op, axis }, self.dtype(), tiles.expect("it is no larger"), [self])
    }

    /// The reduction of each lane along an axis, in the fixed order.
    pub fn reduce_axis(mut self, op: Op, axis: usize) -> Self {
        let (dtype, shape) = (self.dtype(), self.shape().without(axis));
        if self.len() == 0 {
            return Self::filled(self.ctx(), shape, op.of_nothing(dtype));
        }
        if self.is_tracked() {
            let total = self.detached().reduce_axis(op, axis);
            return match op {
                Op::Add => total.with_linear_rule([&self], move |_, _, dy| Ok(dy.insert_axis(axis))),
                _ => total.with_rule_of_extreme(self, axis),
            };
        }
        while self.shape()[axis] > TILE {
            self = self.reduce_tiles(op, axis);
        }
        if self.rank() == 1 {
            // Then one program serves vectors of every length, and every level of their tiles.
            return self.reduce_tiles(op, axis).reshape(&shape);
        }
        Self::derive(Recipe::Reduce { op, axis }, dtype, shape, [self])
    }

    /// A row of the operation table. Halves are computed in `f32` and rounded, as `half` does.
    pub fn apply<const N: usize>(op: Op, operands: [Self; N]) -> Self {
        // Through a pointer, or rustc's inliner would search all below for cycles, once for each generic method.
        (Self::applied as fn(_, _) -> _)(op, operands)
    }

    fn applied<const N: usize>(op: Op, operands: [Self; N]) -> Self {
        let first = operands[0].dtype();
        if first.class() == Class::Half && !matches!(op, Op::Select | Op::Gather) {
            return Self::apply(op, operands.map(Self::widened)).cast(op.result(first));
        }
        Self::operation(op, op.result(first), operands)
    }

    /// The host works it out at once if the operands are single constants.
    #[inline(always)]
    fn operation<const N: usize>(op: Op, dtype: DType, operands: [Self; N]) -> Self {
        let known = operands.iter().all(Self::is_scalar).then(|| Self::worked_out(op, dtype, &operands));
        known.flatten().unwrap_or_else(|| Self::join(Recipe::Apply(op), dtype, operands))
    }

    fn worked_out(op: Op, dtype: DType, operands: &[Self]) -> Option<Self> {
        let known = operands.iter().map(Self::known).collect::<Option<Few<_, 3>>>()?;
        apply_once(op, dtype, &known).map(|value| Self::scalar(operands[0].ctx(), value))
    }

    pub fn call<const N: usize>(function: &Arc<UserFunction>, operands: [Self; N]) -> Self {
        let dtype = operands[0].dtype();
        Self::join(Recipe::User(function.clone()), dtype.computed_as(), operands.map(Self::widened))
            .cast(dtype)
    }

    pub fn unary(self, op: Op) -> Self {
        Self::apply(op, [self])
    }

    pub fn binary(self, op: Op, other: Self) -> Self {
        Self::apply(op, [self, other])
    }

    pub fn and(self, other: Self) -> Self {
        self.binary(Op::And, other)
    }

    /// An operation with a constant on the right.
    pub fn with(self, op: Op, constant: impl Into<Scalar>) -> Self {
        let constant = Self::scalar(self.ctx(), constant.into());
        self.binary(op, constant)
    }

    /// An operation with a constant of this float type on the right.
    pub fn with_float(self, op: Op, constant: f64) -> Self {
        let constant = Scalar::float(self.dtype().computed_as(), constant);
        self.with(op, constant)
    }

    /// `if_true` where this mask holds, else `if_false`.
    pub fn select(self, if_true: Self, if_false: Self) -> Self {
        Self::apply(Op::Select, [if_true, if_false, self])
    }

    /// A scalar in this shape, as large as any input. Anything else stays as it is.
    pub fn repeated(self, shape: Shape) -> Self {
        if self.is_scalar() && shape.rank() > 0 {
            Self::filled(self.ctx(), shape, Scalar::from_bits(DType::Bool, 1)).select(self.clone(), self)
        } else {
            self
        }
    }

    /// In the type that arithmetic on this one is done in.
    pub fn widened(self) -> Self {
        let dtype = self.dtype().computed_as();
        self.cast(dtype)
    }

    /// The same bits, as a type of the same size.
    pub fn bitcast(self, to: DType) -> Self {
        Self::operation(Op::Bitcast, to, [self])
    }

    /// Back ends cast only among `bool` and the primitive numbers, and between a half and `f32`.
    pub fn cast(self, to: DType) -> Self {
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
            _ => Self::operation(Op::Cast, to, [self]),
        }
    }
}
