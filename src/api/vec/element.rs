//! The element types, and the traits that generic code names.

use std::fmt::{Debug, Display};
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Rem, Shl, Shr, Sub};

use bytemuck::{CheckedBitPattern, NoUninit};

use super::ops::scalar_on_the_left;
use super::{GpuScalar, GpuVec};
use crate::api::array::GpuArray;
use crate::api::sharded::ShardedVec;
use crate::dtype::{Class, DType, Scalar};

/// Seals [`Element`].
pub(crate) trait Storable: NoUninit + CheckedBitPattern {
    const DTYPE: DType;

    /// Naming this stops the build if the type has no order.
    const IS_ORDERED: () =
        assert!(!matches!(Self::DTYPE.class(), Class::Complex), "complex numbers have no order");

    fn to_scalar(self) -> Scalar {
        Scalar::new(Self::DTYPE, self)
    }

    fn from_scalar(scalar: Scalar) -> Self {
        bytemuck::checked::pod_read_unaligned(scalar.bytes())
    }
}

/// A type that a [`GpuVec`] can hold: `bool`, `i8` to `i64`, `u8` to `u64`, `f32` and `f64`, and
/// with their features `f16`, `bf16`, `Complex<f32>` and `Complex<f64>`.
#[allow(private_bounds)]
#[diagnostic::on_unimplemented(
    message = "a device cannot hold `{Self}`",
    note = "elements are `bool`, `i8` to `i64`, `u8` to `u64`, `f32` and `f64`, and with their features halves and complex numbers",
    note = "for `usize`s, write `GpuVec::<u32>::from_indices(&ctx, &indices)?`"
)]
pub trait Element: Storable + Copy + Debug + Default + Display + PartialEq + Send + Sync + 'static {}

/// An element with `& | ^ !`: an integer or `bool`.
pub trait Bitwise: Element {}

/// Declares a trait whose types can stand on the left of these operators.
macro_rules! left_operand_trait {
    ($name:ident: $($operator:ident)*) => {
        #[doc(hidden)]
        pub trait $name: Element $(
            + $operator<GpuVec<Self>, Output = GpuVec<Self>>
            + for<'a> $operator<&'a GpuVec<Self>, Output = GpuVec<Self>>
            + $operator<GpuScalar<Self>, Output = GpuScalar<Self>>
            + for<'a> $operator<&'a GpuScalar<Self>, Output = GpuScalar<Self>>
            + $operator<GpuArray<Self>, Output = GpuArray<Self>>
            + for<'a> $operator<&'a GpuArray<Self>, Output = GpuArray<Self>>
            + $operator<ShardedVec<Self>, Output = ShardedVec<Self>>
            + for<'a> $operator<&'a ShardedVec<Self>, Output = ShardedVec<Self>>
        )* {}

        impl<T> $name for T where T: Element $(
            + $operator<GpuVec<T>, Output = GpuVec<T>>
            + for<'a> $operator<&'a GpuVec<T>, Output = GpuVec<T>>
            + $operator<GpuScalar<T>, Output = GpuScalar<T>>
            + for<'a> $operator<&'a GpuScalar<T>, Output = GpuScalar<T>>
            + $operator<GpuArray<T>, Output = GpuArray<T>>
            + for<'a> $operator<&'a GpuArray<T>, Output = GpuArray<T>>
            + $operator<ShardedVec<T>, Output = ShardedVec<T>>
            + for<'a> $operator<&'a ShardedVec<T>, Output = ShardedVec<T>>
        )* {}
    };
}
left_operand_trait!(LeftOfArithmetic: Add Sub Mul Div Rem);
left_operand_trait!(LeftOfBitOperators: BitAnd BitOr BitXor Shl Shr);

/// An element with arithmetic: every one but `bool`. A `T` may stand on the left of an operator
/// with no further bound.
///
/// Complex numbers have no order, so a program that compares or sorts them does not build. `cargo check`
/// misses that, because these calls are open to code that is generic over this trait.
///
/// ```
/// use gpuvec::{GpuVec, Number};
///
/// fn twice_plus_one<T: Number>(x: &GpuVec<T>) -> GpuVec<T> {
///     T::of(2.0) * x + T::one()
/// }
/// ```
pub trait Number: Element + num_traits::NumAssign + num_traits::NumCast + LeftOfArithmetic {
    /// A constant: `value as Self`.
    fn of(value: f64) -> Self;
}

/// `i8` to `i64` and `u8` to `u64`. Their arithmetic wraps.
pub trait Integer: Number + Bitwise + num_traits::PrimInt + LeftOfBitOperators {}

/// `f32` and `f64`, and with the `half` feature `f16` and `bf16`.
pub trait Float: Number + num_traits::Float + num_traits::FloatConst {}

/// A [`Float`], or with the `complex` feature a complex number.
pub trait FloatOrComplex: Number {
    /// The type of a norm.
    type Real: Float;
}

impl<T: Float> FloatOrComplex for T {
    type Real = T;
}

/// `f32`, `f64`, and with the `complex` feature their complex types. A function that is written for these serves real
/// and complex numbers alike.
///
/// ```
/// # use gpuvec::*;
/// # let ctx = Context::new()?;
/// fn projection<T: Field>(x: &GpuVec<T>, onto: &GpuVec<T>) -> Result<GpuVec<T>> {
///     Ok(onto * (onto.conj().dot(x)? / T::from_real(onto.norm_sqr().sum()?)))
/// }
///
/// let (x, onto) = (GpuVec::from_slice(&ctx, &[3.0f32, 1.0])?, GpuVec::ones(&ctx, 2));
/// assert_eq!(projection(&x, &onto)?.to_vec()?, [2.0, 2.0]);
/// # Ok::<(), Error>(())
/// ```
pub trait Field: Number + FloatOrComplex + Neg<Output = Self> {
    /// The conjugate. A real number is its own.
    #[must_use]
    fn conj(self) -> Self;

    /// The number with this real part, and no other.
    fn from_real(re: Self::Real) -> Self;
}

macro_rules! elements {
    ($($t:ty => $dtype:ident),*) => {$(
        impl Storable for $t {
            const DTYPE: $crate::dtype::DType = $crate::dtype::DType::$dtype;
        }

        impl $crate::Element for $t {}
    )*};
}

macro_rules! numbers {
    ($($t:ty => $dtype:ident),*; $of:expr) => {$(
        elements!($t => $dtype);
        scalar_on_the_left!([] $t: Add add, Sub sub, Mul mul, Div div, Rem rem);

        impl $crate::Number for $t {
            fn of(value: f64) -> Self {
                $of(value)
            }
        }
    )*};
}
#[cfg(any(feature = "complex", feature = "half"))]
pub(crate) use elements;
#[cfg(feature = "half")]
pub(crate) use numbers;

macro_rules! integers {
    ($($t:ty => $dtype:ident),*) => {$(
        numbers!($t => $dtype; num_traits::AsPrimitive::as_);
        scalar_on_the_left!([] $t: BitAnd bitand, BitOr bitor, BitXor bitxor, Shl shl, Shr shr);
        impl Bitwise for $t {}
        impl Integer for $t {}
    )*};
}
integers!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64);

numbers!(f32 => F32, f64 => F64; num_traits::AsPrimitive::as_);

macro_rules! real_fields {
    ($($t:ty),*) => {$(
        impl Float for $t {}

        impl Field for $t {
            fn conj(self) -> Self {
                self
            }

            fn from_real(re: Self) -> Self {
                re
            }
        }
    )*};
}
real_fields!(f32, f64);

elements!(bool => Bool);
scalar_on_the_left!([] bool: BitAnd bitand, BitOr bitor, BitXor bitxor);
impl Bitwise for bool {}
