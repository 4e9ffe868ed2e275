//! Code that is written once for vectors, arrays, scalars and sharded vectors.

#![allow(private_bounds)]

use std::fmt::Debug;
use std::marker::PhantomData;
use std::ops::{
    Add, AddAssign, BitAnd, BitOr, BitXor, Deref, Div, DivAssign, Mul, MulAssign, Neg, Not, Rem, RemAssign,
    Sub, SubAssign,
};

use super::math::method_table;
use super::{Element, Float, FloatOrComplex, GpuScalar, GpuVec, Integer, Number};
use crate::api::array::GpuArray;
use crate::api::sharded::ShardedVec;

/// Declares a trait that stands for its bounds.
macro_rules! aliases {
    ($($name:ident<$($parameter:ident),*> = [$($bounds:tt)*];)*) => {$(
        #[doc(hidden)]
        pub trait $name<$($parameter: 'static),*>: $($bounds)* {}
        impl<L: $($bounds)*, $($parameter: 'static),*> $name<$($parameter),*> for L {}
    )*};
}

#[doc(hidden)]
pub trait Arithmetic<R, X>:
    Add<R, Output = X> + Sub<R, Output = X> + Mul<R, Output = X> + Div<R, Output = X> + Rem<R, Output = X>
{
}

impl<L, R, X> Arithmetic<R, X> for L where
    L: Add<R, Output = X> + Sub<R, Output = X> + Mul<R, Output = X> + Div<R, Output = X> + Rem<R, Output = X>
{
}

#[doc(hidden)]
pub trait Updates<R>: AddAssign<R> + SubAssign<R> + MulAssign<R> + DivAssign<R> + RemAssign<R> {}
impl<L: AddAssign<R> + SubAssign<R> + MulAssign<R> + DivAssign<R> + RemAssign<R>, R> Updates<R> for L {}

aliases! {
    LeftOperand<X> = [ElementwiseOperand<X> + Arithmetic<X, X> + for<'a> Arithmetic<&'a X, X>];
    Operators<X, E> = [LeftOperand<X> + Arithmetic<E, X> + Neg<Output = X>];
}

/// A bound on `Is` holds for `U` itself. Unlike one in a `where` clause, it comes with the trait that states it.
#[doc(hidden)]
pub trait Implies<U>: Names<U, Is = U> {}
impl<X, U> Implies<U> for X {}

#[doc(hidden)]
pub trait Names<U> {
    type Is;
}

impl<X, U> Names<U> for X {
    type Is = U;
}

/// Seals [`ElementwiseOperand`].
pub(crate) trait Becomes<X> {
    fn beside(self, other: &X) -> X;
}

/// What a method of an [`Elementwise`] type `X` takes: an `X`, a reference to one, or one of its elements.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be combined with `{X}`",
    label = "this needs an `{X}`, a reference to one, or one of its elements",
    note = "in generic code, write a constant as `T::of(0.5)`"
)]
pub trait ElementwiseOperand<X>: Becomes<X> {}

/// Seals the masks of [`Elementwise`].
pub(crate) trait Selects<X> {
    fn choose(&self, if_true: impl Becomes<X>, if_false: impl Becomes<X>) -> X;
}

/// What a comparison of an [`Elementwise`] type `X` gives. It has `& | ^ !`, and dereferences to `X`'s own mask.
#[derive(Clone, Debug)]
#[must_use = "a mask is lazy, and computes nothing unless it is used"]
pub struct MaskOf<T: Number, X: Elementwise<T>>(X::Mask, PhantomData<T>);

impl<T: Number, X: Elementwise<T>> MaskOf<T, X> {
    /// As [`GpuVec::select`].
    #[track_caller]
    pub fn select(&self, if_true: impl ElementwiseOperand<X>, if_false: impl ElementwiseOperand<X>) -> X {
        self.0.choose(if_true, if_false)
    }
}

impl<T: Number, X: Elementwise<T>> Deref for MaskOf<T, X> {
    type Target = X::Mask;

    fn deref(&self) -> &X::Mask {
        &self.0
    }
}

macro_rules! mask_operators {
    ($($mask:ty),*) => {$(
        mask_operators!(@binary $mask: BitAnd bitand, BitOr bitor, BitXor bitxor);

        impl<T: Number, X: Elementwise<T>> Not for $mask {
            type Output = MaskOf<T, X>;

            fn not(self) -> Self::Output {
                MaskOf(!self.0.clone(), PhantomData)
            }
        }
    )*};
    (@binary $mask:ty: $($trait:ident $method:ident),*) => {$(
        impl<T: Number, X: Elementwise<T>, R: std::borrow::Borrow<MaskOf<T, X>>> $trait<R> for $mask {
            type Output = MaskOf<T, X>;

            #[track_caller]
            fn $method(self, other: R) -> Self::Output {
                MaskOf(self.0.clone().$method(other.borrow().0.clone()), PhantomData)
            }
        }
    )*};
}
mask_operators!(MaskOf<T, X>, &MaskOf<T, X>);

macro_rules! result_type {
    (T) => { Self };
    (bool) => { MaskOf<T, Self> };
    (u32) => { Self::Of<u32> };
    (Real) => { Self::Of<T::Real> };
}

macro_rules! wrapped {
    (bool $value:expr) => {
        MaskOf($value, PhantomData)
    };
    ($other:ident $value:expr) => {
        $value
    };
}

macro_rules! elementwise {
    ($(impl $bound:ident $($ordered:ident)? {$(
        $(#[$doc:meta])* $name:ident($($other:ident),* $(; $($plain:ident: $kind:ty),*)?) -> $result:ident = $formula:expr;
    )*})*) => {
        /// A [`GpuVec`], [`GpuArray`], [`GpuScalar`] or [`ShardedVec`] of `T`s, for code that serves them all.
        ///
        /// This one bound gives the element-wise methods, and `+ - * / %` among `X`, `&X` and `T`, in any order.
        ///
        /// ```
        /// # use gpuvec::*;
        /// # let ctx = Context::new()?;
        /// fn swish<T: Float, X: Elementwise<T>>(x: &X) -> X {
        ///     x.less(T::of(-20.0)).select(T::zero(), x / (T::one() + (-x).exp()))
        /// }
        ///
        /// assert_eq!(swish(&GpuVec::from_slice(&ctx, &[-30.0f32, 30.0])?).to_vec()?, [0.0, 30.0]);
        /// assert_eq!(swish(&GpuArray::full(&ctx, [1, 1], 50.0f64)).get([0, 0])?, 50.0);
        /// # Ok::<(), Error>(())
        /// ```
        ///
        /// To compute in another type, add a bound such as `X::Of<f64>: Elementwise<f64, Of<T> = X>`.
        pub trait Elementwise<T: Number>:
            Clone + Debug + 'static
            + Operators<Self, T>
            + for<'a> Implies<&'a Self, Is: Operators<Self, T>>
            + Implies<T, Is: LeftOperand<Self>>
            + Updates<T> + Updates<Self> + for<'a> Updates<&'a Self>
        {
            /// The same kind of value, with other elements.
            type Of<U: Element>: Clone + Debug + 'static;

            /// The same with `bool`s.
            type Mask: Selects<Self> + Clone + Debug + Not<Output = Self::Mask>
                + BitAnd<Output = Self::Mask> + BitOr<Output = Self::Mask> + BitXor<Output = Self::Mask>;

            /// As [`GpuVec::cast`].
            fn cast<U: Element>(&self) -> Self::Of<U>;

            /// As [`GpuVec::full_like`].
            fn full_like(&self, value: T) -> Self;

            /// As [`GpuVec::zeros_like`].
            fn zeros_like(&self) -> Self {
                self.full_like(T::zero())
            }

            /// As [`GpuVec::ones_like`].
            fn ones_like(&self) -> Self {
                self.full_like(T::one())
            }

            /// As [`GpuVec::sin_cos`].
            fn sin_cos(&self) -> (Self, Self) where T: Float {
                (self.sin(), self.cos())
            }

            $($(
                #[doc = concat!("As [`GpuVec::", stringify!($name), "`].")]
                fn $name(&self $(, $other: impl ElementwiseOperand<Self>)* $($(, $plain: $kind)*)?) -> result_type!($result)
                where T: $bound;
            )*)*
        }

        elementwise!(@each [GpuVec GpuArray GpuScalar ShardedVec] {$($(
            #[track_caller]
            fn $name(&self $(, $other: impl ElementwiseOperand<Self>)* $($(, $plain: $kind)*)?) -> result_type!($result)
            where T: $bound {
                wrapped!($result Self::$name(self $(, $other.beside(self))* $($(, $plain)*)?))
            }
        )*)*});
    };
    (@each [$($handle:ident)*] $methods:tt) => { $(elementwise!(@one $handle $methods);)* };
    (@one $handle:ident { $($methods:tt)* }) => {
        impl<T: Number> Elementwise<T> for $handle<T> {
            type Of<U: Element> = $handle<U>;
            type Mask = $handle<bool>;

            fn cast<U: Element>(&self) -> $handle<U> {
                Self::cast(self)
            }

            fn full_like(&self, value: T) -> Self {
                Self::full_like(self, value)
            }

            $($methods)*
        }

        impl<T: Number> Selects<$handle<T>> for $handle<bool> {
            #[track_caller]
            fn choose(&self, if_true: impl Becomes<$handle<T>>, if_false: impl Becomes<$handle<T>>) -> $handle<T> {
                let like = self.cast();
                self.select(if_true.beside(&like), if_false.beside(&like))
            }
        }

        elementwise!(@operands $handle:
            T, |value, other| other.full_like(value);
            $handle<T>, |this, _| this;
            &$handle<T>, |this, _| this.clone();
        );
    };
    (@operands $handle:ident: $($form:ty, |$this:ident, $other:pat_param| $value:expr;)*) => {$(
        impl<T: Number> ElementwiseOperand<$handle<T>> for $form {}

        impl<T: Number> Becomes<$handle<T>> for $form {
            fn beside(self, $other: &$handle<T>) -> $handle<T> {
                let $this = self;
                $value
            }
        }
    )*};
}
method_table!(elementwise);
