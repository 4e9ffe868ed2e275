//! The operators in every form, their `try_` twins, and the updates of BLAS.

use std::ops;

use super::operand::{IntoOwnExpr, unless_lost};
use super::{
    ArrayOperand, Bitwise, Element, GpuScalar, GpuVec, Handle, Integer, Number, Operand, ScalarOperand,
    operands,
};
use crate::api::array::GpuArray;
use crate::api::sharded::{ShardedOperand, ShardedVec};
use crate::error::{Result, or_panic};
use crate::ir::Op;
use crate::runtime::{Expr, try_eval_together};
use crate::team::Fingerprint;

macro_rules! binary_operators {
    ($($bound:ident: $trait:ident $method:ident $assign_trait:ident $assign:ident $try:ident
       $symbol:literal $action:literal => $op:ident;)*) => {$(
        binary_operators!(@operator $bound $trait $method $action $op:
            GpuVec<T> => R::WithVec, &GpuVec<T> => R::WithVec,
            GpuArray<T> => GpuArray<T>, &GpuArray<T> => GpuArray<T>,
            GpuScalar<T> => R::WithScalar, &GpuScalar<T> => R::WithScalar);

        /// Works in place if nothing else sees the vector's buffer. It is lazy, and fuses with the
        /// work that follows. [`finish`](crate::Context::finish) queues it at the latest.
        impl<T: $bound, R: Operand<T>> ops::$assign_trait<R> for GpuVec<T> {
            #[track_caller]
            fn $assign(&mut self, other: R) {
                let value = ops::$trait::$method(&*self, other);
                self.expr.update(value.expr);
            }
        }

        /// The other operand is broadcast to the array. It is lazy as a vector's is, and works in
        /// place if nothing else sees the array's buffer.
        impl<T: $bound, R: ArrayOperand<T>> ops::$assign_trait<R> for GpuArray<T> {
            #[track_caller]
            fn $assign(&mut self, other: R) {
                let other = or_panic(self.operand($action, other, self.expr.shape()));
                self.expr.update(self.expr.clone().binary(Op::$op, other));
            }
        }

        impl<T: $bound, R: ScalarOperand<T>> ops::$assign_trait<R> for GpuScalar<T> {
            #[track_caller]
            fn $assign(&mut self, other: R) {
                self.expr.update(Expr::apply(Op::$op, or_panic(operands!(Self, $action, self.expr.clone(), other))));
            }
        }

        impl<T: $bound, R: ShardedOperand<T>> ops::$trait<R> for &ShardedVec<T> {
            type Output = ShardedVec<T>;

            #[track_caller]
            fn $method(self, other: R) -> ShardedVec<T> {
                let mut made = self.made.then($symbol);
                let other = or_panic(self.part_of($action, other, &mut made));
                self.with(made, ops::$trait::$method(&self.local, other))
            }
        }

        impl<T: $bound, R: ShardedOperand<T>> ops::$trait<R> for ShardedVec<T> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: R) -> Self {
                ops::$trait::$method(&self, other)
            }
        }

        impl<T: $bound, R: ShardedOperand<T>> ops::$assign_trait<R> for ShardedVec<T> {
            #[track_caller]
            fn $assign(&mut self, other: R) {
                let mut made = self.made.then($symbol);
                let other = or_panic(self.part_of($action, other, &mut made));
                ops::$assign_trait::$assign(&mut self.local, other);
                self.made = made;
            }
        }

        binary_operators!(@try $bound $try $symbol $action $op: GpuVec Operand "lengths", GpuArray ArrayOperand "shapes");
    )*};
    (@try $bound:ident $try:ident $symbol:literal $action:literal $op:ident: $($handle:ident $operand:ident $sizes:literal),*) => {$(
        impl<T: $bound> $handle<T> {
            #[doc = concat!("`self ", $symbol, " other`, with an error in place of the panic.")]
            ///
            /// # Errors
            ///
            #[doc = concat!("If the ", $sizes, " or contexts do not fit, or the context is lost.")]
            pub fn $try(&self, other: impl $operand<T>) -> Result<Self> {
                unless_lost(Expr::apply(Op::$op, operands!(Self, $action, self.expr.clone(), other)?))
            }
        }
    )*};
    (@operator $bound:ident $trait:ident $method:ident $action:literal $op:ident: $($left:ty => $output:ty),*) => {$(
        impl<T: $bound, R: ArrayOperand<T>> ops::$trait<R> for $left {
            type Output = $output;

            // Or it is copied into each of the hundreds of impls with a scalar on the left.
            #[inline(never)]
            #[track_caller]
            fn $method(self, other: R) -> Self::Output {
                Handle::wrap(Expr::apply(Op::$op, or_panic(operands!($output, $action, self.into_own_expr(), other))))
            }
        }
    )*};
}

binary_operators! {
    Number: Add add AddAssign add_assign try_add "+" "add" => Add;
    Number: Sub sub SubAssign sub_assign try_sub "-" "subtract" => Sub;
    Number: Mul mul MulAssign mul_assign try_mul "*" "multiply" => Mul;
    Number: Div div DivAssign div_assign try_div "/" "divide" => Div;
    Number: Rem rem RemAssign rem_assign try_rem "%" "take the remainder of" => Rem;
    Bitwise: BitAnd bitand BitAndAssign bitand_assign try_bitand "&" "apply & to" => And;
    Bitwise: BitOr bitor BitOrAssign bitor_assign try_bitor "|" "apply | to" => Or;
    Bitwise: BitXor bitxor BitXorAssign bitxor_assign try_bitxor "^" "apply ^ to" => Xor;
    Integer: Shl shl ShlAssign shl_assign try_shl "<<" "shift" => Shl;
    Integer: Shr shr ShrAssign shr_assign try_shr ">>" "shift" => Shr;
}

macro_rules! unary_operators {
    (|$x:ident, $op:ident| $value:expr; $($operand:ty => $output:ty),*) => {$(
        impl<T: Number> ops::Neg for $operand {
            type Output = $output;

            fn neg(self) -> Self::Output {
                let ($x, $op) = (self, Op::Neg);
                $value
            }
        }

        impl<T: Bitwise> ops::Not for $operand {
            type Output = $output;

            fn not(self) -> Self::Output {
                let ($x, $op) = (self, Op::Not);
                $value
            }
        }
    )*};
}
unary_operators! {
    |x, op| x.with(x.made.then(if op == Op::Neg { "neg" } else { "not" }), Handle::wrap(x.local.expr.clone().unary(op)));
    ShardedVec<T> => ShardedVec<T>, &ShardedVec<T> => ShardedVec<T>
}
unary_operators! {
    |x, op| Handle::wrap(x.into_own_expr().unary(op));
    GpuVec<T> => GpuVec<T>, &GpuVec<T> => GpuVec<T>,
    GpuArray<T> => GpuArray<T>, &GpuArray<T> => GpuArray<T>,
    GpuScalar<T> => GpuScalar<T>, &GpuScalar<T> => GpuScalar<T>
}

macro_rules! totals_of_iterators {
    ($($trait:ident $method:ident $symbol:tt),*) => {$(
        totals_of_iterators!(@each $trait $method $symbol: GpuVec, GpuArray);
    )*};
    (@each $trait:ident $method:ident $symbol:tt: $($handle:ident),*) => {$(
        /// Element-wise, from left to right.
        ///
        /// # Panics
        ///
        /// If the iterator is empty, or its items do not fit together.
        impl<T: Number> std::iter::$trait for $handle<T> {
            #[track_caller]
            fn $method<I: Iterator<Item = Self>>(items: I) -> Self {
                let total = items.reduce(|total, item| total $symbol item);
                total.expect(concat!("cannot take the ", stringify!($method), " of an empty iterator, which has no length or context; use fold"))
            }
        }

        impl<'a, T: Number> std::iter::$trait<&'a Self> for $handle<T> {
            #[track_caller]
            fn $method<I: Iterator<Item = &'a Self>>(items: I) -> Self {
                items.cloned().$method()
            }
        }
    )*};
}
totals_of_iterators!(Sum sum +, Product product *);

/// Lets a `$t` stand on the left of these operators. The orphan rule needs each type spelled out.
impl<T: Element> ShardedVec<T> {
    /// The result of an operator with a scalar on the left, from its own part.
    #[inline(never)]
    pub(crate) fn after_scalar(&self, left: T, method: &str, local: GpuVec<T>) -> Self {
        self.with(Fingerprint::default().and_elements(&[left]).then(method).and(self.made), local)
    }
}

macro_rules! scalar_on_the_left {
    ([$($generics:tt)*] $t:ty: $($operators:tt)*) => { scalar_on_the_left!(@all [$($generics)*] $t: $($operators)*); };
    (@all $generics:tt $t:ty: $($trait:ident $method:ident),*) => {$(
        scalar_on_the_left!(@local $generics $t, $trait $method: $crate::GpuVec<$t> => GpuVec, &$crate::GpuVec<$t> => GpuVec,
            $crate::GpuArray<$t> => GpuArray, &$crate::GpuArray<$t> => GpuArray,
            $crate::GpuScalar<$t> => GpuScalar, &$crate::GpuScalar<$t> => GpuScalar);
        scalar_on_the_left!(@sharded $generics $t, $trait $method: $crate::ShardedVec<$t>);
        scalar_on_the_left!(@sharded $generics $t, $trait $method: &$crate::ShardedVec<$t>);
    )*};
    (@local $generics:tt $t:ty, $trait:ident $method:ident: $($right:ty => $output:ident),*) => {
        $(scalar_on_the_left!(@one $generics $t, $trait $method: $right => $output);)*
    };
    (@sharded [$($generics:tt)*] $t:ty, $trait:ident $method:ident: $right:ty) => {
        impl<$($generics)*> std::ops::$trait<$right> for $t where $t: $crate::Element {
            type Output = $crate::ShardedVec<$t>;

            #[inline]
            fn $method(self, right: $right) -> Self::Output {
                right.after_scalar(self, stringify!($method), std::ops::$trait::$method(self, right.local()))
            }
        }
    };
    (@one [$($generics:tt)*] $t:ty, $trait:ident $method:ident: $right:ty => $output:ident) => {
        impl<$($generics)*> std::ops::$trait<$right> for $t where $t: $crate::Element {
            type Output = $crate::$output<$t>;

            #[inline]
            fn $method(self, right: $right) -> Self::Output {
                std::ops::$trait::$method($crate::GpuScalar::new(right.context(), self), right)
            }
        }
    };
}
pub(crate) use scalar_on_the_left;

impl<T: Number> GpuArray<T> {
    /// [`GpuVec::saxpy`], with `alpha` and `x` broadcast to this array.
    #[track_caller]
    pub fn saxpy(&mut self, alpha: impl ArrayOperand<T>, x: impl ArrayOperand<T>) {
        let (action, shape) = ("apply saxpy", self.expr.shape());
        let [alpha, x] =
            [or_panic(self.operand(action, alpha, shape)), or_panic(self.operand(action, x, shape))];
        self.expr.update(alpha.binary(Op::Mul, x).binary(Op::Add, self.expr.clone()));
    }
}

impl<T: Number> GpuVec<T> {
    /// `self = alpha * x + self`, rounded twice. It is lazy as `+=` is, and works in place if
    /// nothing else sees the vector's buffer.
    ///
    /// # Panics
    ///
    /// If the lengths or contexts differ.
    #[doc(alias = "axpy", alias = "daxpy")]
    #[track_caller]
    pub fn saxpy(&mut self, alpha: impl Operand<T>, x: impl Operand<T>) {
        or_panic(self.checked_saxpy(alpha, x))
    }

    /// [`saxpy`](Self::saxpy), with an error in place of the panic.
    ///
    /// # Errors
    ///
    /// If the lengths or contexts differ, or the context is lost.
    pub fn try_saxpy(&mut self, alpha: impl Operand<T>, x: impl Operand<T>) -> Result<()> {
        self.checked_saxpy(alpha, x)?;
        self.context().check_not_lost()
    }

    fn checked_saxpy(&mut self, alpha: impl Operand<T>, x: impl Operand<T>) -> Result<()> {
        let [y, alpha, x] = operands!(Self, "apply saxpy to", self.expr.clone(), alpha, x)?;
        self.expr.update(alpha.binary(Op::Mul, x).binary(Op::Add, y));
        Ok(())
    }

    /// [`mul_add`](Self::mul_add), with an error in place of the panic.
    ///
    /// # Errors
    ///
    /// If the lengths or contexts differ, or the context is lost.
    pub fn try_mul_add(&self, factor: impl Operand<T>, addend: impl Operand<T>) -> Result<Self> {
        unless_lost(Expr::apply(
            Op::MulAdd,
            operands!(Self, "apply mul_add to", self.expr.clone(), factor, addend)?,
        ))
    }

    /// The plane rotation `(self, y) = (c * self + s * y, c * y - s * self)`. It runs at once, as
    /// one kernel.
    ///
    /// # Panics
    ///
    /// If the lengths or contexts differ.
    #[doc(alias = "srot", alias = "drot")]
    #[track_caller]
    pub fn rot(&mut self, y: &mut Self, c: impl Operand<T>, s: impl Operand<T>) {
        let other = &*y;
        let [old_x, old_y, c, s] = or_panic(operands!(Self, "rotate", self.expr.clone(), other, c, s));
        let times = |factor: &Expr, vector: &Expr| factor.clone().binary(Op::Mul, vector.clone());
        self.expr = times(&c, &old_x).binary(Op::Add, times(&s, &old_y));
        y.expr = times(&c, &old_y).binary(Op::Sub, times(&s, &old_x));
        drop([old_x, old_y, c, s]);
        try_eval_together([&self.expr, &y.expr]);
    }
}
