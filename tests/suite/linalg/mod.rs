//! Dense linear algebra, and the plain matrices that its tests compute with.

mod calls;
pub mod exact;
mod published;
pub mod residuals;

use std::ops::{Index, IndexMut};

use gpuvec::{Context, Field, GpuArray};
use num_complex::{Complex, Complex64};
use num_traits::{Float, MulAdd, Zero};

use crate::support::*;

pub type C32 = Complex<f32>;
pub type C64 = Complex64;

pub trait Entry: Field + MulAdd<Output = Self> {
    const IS_COMPLEX: bool;
    const EPS: f64 = if size_of::<Self::Real>() == 4 { f32::EPSILON as f64 } else { f64::EPSILON };

    fn parts(self) -> [Self::Real; 2];
    fn of_parts(parts: [Self::Real; 2]) -> Self;

    fn wide(self) -> C64 {
        let [re, im] = self.parts().map(wide);
        C64::new(re, im)
    }

    fn rounded(value: C64) -> Self {
        Self::of_parts([value.re, value.im].map(gpuvec::Number::of))
    }
}

macro_rules! entries {
    ($($t:ty)*) => {$(
        impl Entry for $t {
            const IS_COMPLEX: bool = false;

            fn parts(self) -> [$t; 2] { [self, 0.0] }
            fn of_parts([re, _]: [$t; 2]) -> Self { re }
        }

        impl Entry for Complex<$t> {
            const IS_COMPLEX: bool = true;

            fn parts(self) -> [$t; 2] { [self.re, self.im] }
            fn of_parts([re, im]: [$t; 2]) -> Self { Self::new(re, im) }
        }
    )*};
}
entries!(f32 f64);

#[derive(Clone)]
pub struct Matrix<T> {
    pub rows: usize,
    pub columns: usize,
    pub elements: Vec<T>,
}

impl<T> Index<[usize; 2]> for Matrix<T> {
    type Output = T;

    fn index(&self, [i, j]: [usize; 2]) -> &T {
        &self.elements[i * self.columns + j]
    }
}

impl<T> IndexMut<[usize; 2]> for Matrix<T> {
    fn index_mut(&mut self, [i, j]: [usize; 2]) -> &mut T {
        &mut self.elements[i * self.columns + j]
    }
}

impl<T: Entry> Matrix<T> {
    pub fn new([rows, columns]: [usize; 2], mut element: impl FnMut(usize, usize) -> T) -> Self {
        Self {
            rows,
            columns,
            elements: (0..rows * columns).map(|n| element(n / columns, n % columns)).collect(),
        }
    }

    pub fn random(shape: [usize; 2], seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        Self::new(shape, |_, _| T::rounded(C64::new(rng.f64() * 2.0 - 1.0, rng.f64() * 2.0 - 1.0)))
    }

    pub fn identity(side: usize) -> Self {
        Self::new([side; 2], |i, j| T::of(f64::from(i == j)))
    }

    pub fn shape(&self) -> [usize; 2] {
        [self.rows, self.columns]
    }

    pub fn cast<U: Entry>(&self) -> Matrix<U> {
        Matrix::new(self.shape(), |i, j| U::rounded(self[[i, j]].wide()))
    }

    pub fn adjoint(&self) -> Self {
        Self::new([self.columns, self.rows], |i, j| Field::conj(self[[j, i]]))
    }

    pub fn times(&self, other: &Self) -> Self {
        let mut product = Self::new([self.rows, other.columns], |_, _| T::zero());
        for (i, k) in (0..self.rows).flat_map(|i| (0..self.columns).map(move |k| (i, k))) {
            let (factor, row) = (self[[i, k]], &other.elements[k * other.columns..][..other.columns]);
            product.elements[i * other.columns..]
                .iter_mut()
                .zip(row)
                .for_each(|(sum, &y)| *sum += factor * y);
        }
        product
    }

    /// Positive definite, and exactly Hermitian.
    pub fn definite(side: usize, seed: u64) -> Self {
        let random = Self::random([side; 2], seed);
        Self::new([side; 2], |i, j| {
            let shift = T::of(if i == j { 3.0 * side as f64 } else { 0.0 });
            random[[i, j]] + Field::conj(random[[j, i]]) + shift
        })
    }

    pub fn on(&self, ctx: &Context) -> GpuArray<T> {
        GpuArray::from_slice(ctx, self.shape(), &self.elements).unwrap()
    }

    pub fn upload(&self) -> GpuArray<T> {
        self.on(ctx())
    }

    /// Those of an array with three axes.
    pub fn all_of(array: &GpuArray<T>) -> Vec<Self> {
        let (&[batch, rows, columns], all) = (array.shape(), array.to_vec().unwrap()) else {
            panic!("{array:?}")
        };
        (0..batch).map(|n| Self::new([rows, columns], |i, j| all[(n * rows + i) * columns + j])).collect()
    }
}

pub fn stacked<T: Entry>(ctx: &Context, matrices: &[Matrix<T>]) -> GpuArray<T> {
    let elements: Vec<_> = matrices.iter().flat_map(|matrix| matrix.elements.clone()).collect();
    GpuArray::from_slice(ctx, [matrices.len(), matrices[0].rows, matrices[0].columns], &elements).unwrap()
}

/// All of them on the host and on a GPU. A CPU's driver compiles slowly, and takes those at this step from the last.
fn share<C>(cases: impl IntoIterator<Item = C, IntoIter: DoubleEndedIterator>, step: usize) -> Vec<C> {
    cases.into_iter().rev().step_by(if is_in_share(1) { 1 } else { step }).collect()
}
