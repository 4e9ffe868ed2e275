//! The traits of `argmin-math`, on which argmin's solvers stand. Vectors are parameters and gradients, and
//! arrays are Hessians. The traits have no errors, so a failed evaluation panics.

use argmin_math::{
    ArgminAdd, ArgminConj, ArgminDiv, ArgminDot, ArgminEye, ArgminInv, ArgminL1Norm, ArgminL2Norm,
    ArgminMinMax, ArgminMul, ArgminSignum, ArgminSub, ArgminTranspose, ArgminZeroLike,
};

use crate::error::or_panic;
use crate::{Context, Field, Float, GpuArray, GpuVec};

macro_rules! operators {
    ($handle:ident: $($trait:ident $method:ident $operator:tt),*) => {$(
        operators!(@impl [T: Float] $trait $method $operator $handle<T>, $handle<T>, $handle<T>);
        operators!(@impl [T: Float] $trait $method $operator $handle<T>, T, $handle<T>);
        operators!(@impl [] $trait $method $operator f32, $handle<f32>, $handle<f32>);
        operators!(@impl [] $trait $method $operator f64, $handle<f64>, $handle<f64>);
    )*};
    (@impl [$($generics:tt)*] $trait:ident $method:ident $operator:tt $left:ty, $right:ty, $result:ty) => {
        impl<$($generics)*> $trait<$right, $result> for $left {
            fn $method(&self, other: &$right) -> $result {
                Clone::clone(self) $operator Clone::clone(other)
            }
        }
    };
}
operators!(GpuVec: ArgminAdd add +, ArgminSub sub -, ArgminMul mul *, ArgminDiv div /);
operators!(GpuArray: ArgminAdd add +, ArgminSub sub -, ArgminMul mul *, ArgminDiv div /);

macro_rules! products {
    ($($left:ty, $right:ty => $result:ty = |$a:ident, $b:ident| $value:expr;)*) => {$(
        impl<T: Float> ArgminDot<$right, $result> for $left {
            fn dot(&self, $b: &$right) -> $result {
                let $a = self;
                $value
            }
        }
    )*};
}
products! {
    GpuVec<T>, GpuVec<T> => T = |a, b| or_panic(a.dot(b));
    GpuVec<T>, GpuVec<T> => GpuArray<T> = |a, b| a.reshape([a.len(), 1]) * b;
    GpuArray<T>, GpuVec<T> => GpuVec<T> = |a, b| a.matvec(b);
    GpuArray<T>, GpuArray<T> => GpuArray<T> = |a, b| a.matmul(b);
}

impl<T: Float> ArgminL1Norm<T> for GpuVec<T> {
    fn l1_norm(&self) -> T {
        or_panic(self.asum())
    }
}

impl<T: Float> ArgminL2Norm<T> for GpuVec<T> {
    fn l2_norm(&self) -> T {
        or_panic(self.norm())
    }
}

impl<T: Float> ArgminConj for GpuVec<T> {
    fn conj(&self) -> Self {
        self.clone()
    }
}

impl<T: Float> ArgminZeroLike for GpuVec<T> {
    fn zero_like(&self) -> Self {
        Self::zeros(self.context(), self.len())
    }
}

impl<T: Float> ArgminSignum for GpuVec<T> {
    fn signum(self) -> Self {
        Self::signum(&self)
    }
}

/// As for a `Vec`, the second is the answer where the two are equal or either is NaN.
impl<T: Float> ArgminMinMax for GpuVec<T> {
    fn min(x: &Self, y: &Self) -> Self {
        x.less(y).select(x, y)
    }

    fn max(x: &Self, y: &Self) -> Self {
        x.greater(y).select(x, y)
    }
}

impl<T: Float> ArgminTranspose<Self> for GpuArray<T> {
    fn t(self) -> Self {
        Self::t(&self)
    }
}

/// `eye` uses the [global](Context::global) context.
impl<T: Float> ArgminEye for GpuArray<T> {
    fn eye(n: usize) -> Self {
        Self::eye(&or_panic(Context::global()), n)
    }

    fn eye_like(&self) -> Self {
        Self::eye(self.context(), self.shape()[0])
    }
}

impl<T: Field> ArgminInv<Self> for GpuArray<T> {
    fn inv(&self) -> Result<Self, argmin_math::Error> {
        Ok(Self::inv(self)?)
    }
}
