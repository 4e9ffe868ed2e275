//! Dense linear algebra.

use std::fmt;
use std::marker::PhantomData;

use super::GpuArray;
use crate::api::vec::{Element, Field, GpuVec, Handle};
use crate::error::{Result, ensure};
use crate::linalg::{Factors, Matrices, Norm, Triangle};
use crate::runtime::Expr;

/// The right-hand side of a linear system: a [`GpuVec`] for one matrix, or a [`GpuArray`] with a column for each
/// system. The solution has its type.
#[allow(private_bounds)]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no right-hand side for a matrix of `{T}`",
    note = "pass a `&GpuVec<{T}>` or a `&GpuArray<{T}>`"
)]
pub trait RightHandSide<T: Element>: Columns {}

impl<T: Element> RightHandSide<T> for GpuVec<T> {}
impl<T: Element> RightHandSide<T> for GpuArray<T> {}

/// Seals [`RightHandSide`].
pub(crate) trait Columns: Handle + Sized {
    const IS_VECTOR: bool;

    /// As an array, for matrices with a batch of so many axes.
    fn columns(&self, batch_axes: usize) -> Result<Expr> {
        ensure!(
            !Self::IS_VECTOR || batch_axes == 0,
            InvalidInput,
            "cannot solve a batch of systems for one vector: reshape it to [{}, 1]",
            self.untyped().len()
        );
        Ok(if Self::IS_VECTOR { self.untyped().along(0, 2) } else { self.untyped().clone() })
    }

    fn of_columns(columns: Expr) -> Self {
        Self::wrap(if Self::IS_VECTOR { columns.flatten() } else { columns })
    }
}

impl<T: Element> Columns for GpuVec<T> {
    const IS_VECTOR: bool = true;
}

impl<T: Element> Columns for GpuArray<T> {
    const IS_VECTOR: bool = false;
}

/// The factors from [`GpuArray::lu`]: row `i` of `l u` is row `permutation[i]` of the matrix.
#[derive(Clone)]
pub struct Lu<T: Field> {
    factors: Factors,
    batch_axes: usize,
    element: PhantomData<T>,
}

impl<T: Field> Lu<T> {
    /// The solution that [`GpuArray::solve`] gives, without factorising again.
    ///
    /// # Errors
    ///
    /// As for [`GpuArray::solve`].
    pub fn solve<B: RightHandSide<T>>(&self, b: &B) -> Result<B> {
        self.factors.solve(&b.columns(self.batch_axes)?).map(B::of_columns)
    }

    /// The lower factor, with ones on its diagonal. It has as many columns as the matrix's shorter side.
    pub fn l(&self) -> GpuArray<T> {
        GpuArray::wrap(self.factors.lower())
    }

    /// The upper factor, with as many rows as the matrix's shorter side.
    pub fn u(&self) -> GpuArray<T> {
        GpuArray::wrap(self.factors.upper())
    }

    /// For each row of `l u`, the row of the matrix that it is.
    pub fn permutation(&self) -> GpuArray<u32> {
        GpuArray::wrap(self.factors.permutation())
    }
}

/// The shapes of the factors.
impl<T: Field> fmt::Debug for Lu<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lu").field("l", &self.l().shape()).field("u", &self.u().shape()).finish()
    }
}

/// Linear algebra. The last two axes are the matrix, and any others a batch, which is broadcast with that of a
/// right-hand side. A matrix [has the same bits](crate::manual::semantics#linear-algebra) alone and in any batch, on every
/// device.
///
/// Each call waits for its checks. It fails with `InvalidInput` if shapes or contexts do not fit, or if an element that it
/// reads is NaN or infinite, and it has the [failures of evaluation](GpuVec#errors).
impl<T: Field> GpuArray<T> {
    fn columns_of<B: RightHandSide<T>>(&self, b: &B) -> Result<Expr> {
        b.columns(self.ndim().saturating_sub(2))
    }

    /// The `x` with `self.matmul(&x) == b`, by LU with partial pivoting.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let a = GpuArray::from_slice(&ctx, [2, 2], &[2.0f32, 1.0, 4.0, 6.0])?;
    /// assert_eq!(a.solve(&GpuVec::from_slice(&ctx, &[4.0, 16.0])?)?.to_vec()?, [1.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Singular`](crate::ErrorKind::Singular) if a pivot has no digits left. That is no test of rank: for a matrix that
    /// may lack it, use [`matrix_rank`](Self::matrix_rank) and [`lstsq`](Self::lstsq).
    pub fn solve<B: RightHandSide<T>>(&self, b: &B) -> Result<B> {
        Matrices::square("solve with", &self.expr)?.solve(&self.columns_of(b)?).map(B::of_columns)
    }

    /// [`solve`](Self::solve), and the mask of the systems that were not singular. The others' solutions are NaN.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let a = GpuArray::from_slice(&ctx, [2, 1, 1], &[4.0f32, 0.0])?;
    /// let (x, is_good) = a.solve_masked(&GpuArray::ones(&ctx, [1, 1]))?;
    /// assert_eq!((x.get([0, 0, 0])?, is_good.to_vec()?), (0.25, vec![true, false]));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If shapes do not fit, or an element is not finite.
    pub fn solve_masked<B: RightHandSide<T>>(&self, b: &B) -> Result<(B, GpuArray<bool>)> {
        let [x, is_good] = Matrices::square("solve with", &self.expr)?.solve_masked(&self.columns_of(b)?)?;
        Ok((B::of_columns(x), GpuArray::wrap(is_good)))
    }

    /// The inverse, as [`solve`](Self::solve) gives it for the identity.
    ///
    /// # Errors
    ///
    /// As for [`solve`](Self::solve).
    #[doc(alias = "inverse")]
    pub fn inv(&self) -> Result<Self> {
        Matrices::square("invert", &self.expr)?.inverse().map(Self::wrap)
    }

    /// The factors of Gaussian elimination with partial pivoting. The matrix may be rectangular or singular.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let a = GpuArray::from_slice(&ctx, [2, 2], &[2.0f32, 1.0, 4.0, 6.0])?;
    /// let lu = a.lu()?;
    /// assert_eq!(lu.permutation().to_vec()?, [1, 0]);
    /// assert_eq!(lu.l().matmul(&lu.u()), a.flip(0));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If it has fewer than two axes, or an element is not finite.
    pub fn lu(&self) -> Result<Lu<T>> {
        let factors = Matrices::new("factorise", &self.expr)?.lu()?;
        Ok(Lu { factors, batch_axes: self.ndim() - 2, element: PhantomData })
    }

    /// The lower factor `l` of a positive definite matrix `l lᴴ`, with zeros above its diagonal. It is computed from the
    /// lower triangle.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let l = GpuArray::from_slice(&ctx, [2, 2], &[4.0f32, 2.0, 2.0, 10.0])?.cholesky()?;
    /// assert_eq!(l.to_vec()?, [2.0, 0.0, 1.0, 3.0]);
    /// assert_eq!(l.cholesky_solve(&GpuVec::from_slice(&ctx, &[6.0, 12.0])?)?.to_vec()?, [1.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Singular`](crate::ErrorKind::Singular) if it is not positive definite. `InvalidInput` if it differs from its
    /// adjoint by over a hundredth of its largest element, unless all above the diagonal is zero.
    pub fn cholesky(&self) -> Result<Self> {
        Matrices::square("factorise", &self.expr)?.cholesky().map(Self::wrap)
    }

    /// [`cholesky`](Self::cholesky), and the mask of the matrices that were positive definite. The others' factors are NaN.
    ///
    /// # Errors
    ///
    /// If it is not square, not symmetric, or not finite.
    pub fn cholesky_masked(&self) -> Result<(Self, GpuArray<bool>)> {
        let [factors, is_good] = Matrices::square("factorise", &self.expr)?.cholesky_masked()?;
        Ok((Self::wrap(factors), GpuArray::wrap(is_good)))
    }

    /// Solves with the matrix that this is [the lower factor](Self::cholesky) of.
    ///
    /// # Errors
    ///
    /// As for [`solve_triangular`](Self::solve_triangular).
    pub fn cholesky_solve<B: RightHandSide<T>>(&self, b: &B) -> Result<B> {
        Matrices::square("solve with", &self.expr)?.cholesky_solve(&self.columns_of(b)?).map(B::of_columns)
    }

    /// Solves with one triangle of this matrix, and reads nothing of the other.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let t = GpuArray::from_slice(&ctx, [2, 2], &[2.0f32, 1.0, f32::NAN, 4.0])?;
    /// let b = GpuVec::from_slice(&ctx, &[4.0, 8.0])?;
    /// assert_eq!(t.solve_triangular(&b, Triangle::Upper)?.to_vec()?, [1.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Singular`](crate::ErrorKind::Singular) if its diagonal has a zero.
    #[doc(alias = "trsm")]
    pub fn solve_triangular<B: RightHandSide<T>>(&self, b: &B, triangle: Triangle) -> Result<B> {
        Matrices::square("solve with", &self.expr)?
            .solve_triangular(&self.columns_of(b)?, triangle)
            .map(B::of_columns)
    }

    /// `(q, r)`, reduced: `q` has as many orthonormal columns as the shorter side, and the diagonal of `r` is real and
    /// not negative.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let (q, r) = GpuArray::from_slice(&ctx, [2, 1], &[0.0f32, -2.0])?.qr()?;
    /// assert_eq!((q.to_vec()?, r.to_vec()?), (vec![0.0, -1.0], vec![2.0]));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If it has fewer than two axes, or an element is not finite.
    pub fn qr(&self) -> Result<(Self, Self)> {
        Ok(Matrices::new("factorise", &self.expr)?.qr()?.map(Self::wrap).into())
    }

    /// The eigenvalues of a symmetric or Hermitian matrix, ascending, and its eigenvectors as columns. In each, the first
    /// element of the largest modulus is real and positive. They are computed from the lower triangle.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let a = GpuArray::from_slice(&ctx, [2, 2], &[2.0f32, 1.0, 1.0, 2.0])?;
    /// let (values, vectors) = a.eigh()?;
    /// assert!((a.matmul(&vectors) - &vectors * &values).matrix_norm(Norm::One)?.get([])? < 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If it is not square or not finite, or is not symmetric as [`cholesky`](Self::cholesky) asks.
    pub fn eigh(&self) -> Result<(GpuArray<T::Real>, Self)> {
        let (values, vectors) = Matrices::square("diagonalise", &self.expr)?.eigh(true)?;
        Ok((GpuArray::wrap(values), Self::wrap(vectors.expect("they were asked for"))))
    }

    /// The values of [`eigh`](Self::eigh).
    ///
    /// # Errors
    ///
    /// As for [`eigh`](Self::eigh).
    pub fn eigvalsh(&self) -> Result<GpuArray<T::Real>> {
        Ok(GpuArray::wrap(Matrices::square("diagonalise", &self.expr)?.eigh(false)?.0))
    }

    /// The reduced singular value decomposition `(u, s, vh)`, with `s` descending. In each column of `u`, the first element
    /// of the largest modulus is real and positive.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let a = GpuArray::from_slice(&ctx, [2, 3], &[0.0f32, -1.0, 0.0, 0.0, 0.0, 2.0])?;
    /// let (u, s, vh) = a.svd()?;
    /// assert_eq!(s.to_vec()?, [2.0, 1.0]);
    /// assert_eq!((u * s).matmul(&vh), a);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If it has fewer than two axes, or an element is not finite.
    pub fn svd(&self) -> Result<(Self, GpuArray<T::Real>, Self)> {
        let [u, s, vh] = Matrices::new("decompose", &self.expr)?.svd()?;
        Ok((Self::wrap(u), GpuArray::wrap(s), Self::wrap(vh)))
    }

    /// The values of [`svd`](Self::svd).
    ///
    /// # Errors
    ///
    /// As for [`svd`](Self::svd).
    pub fn svdvals(&self) -> Result<GpuArray<T::Real>> {
        Matrices::new("decompose", &self.expr)?.svdvals().map(GpuArray::wrap)
    }

    /// Of the `x` that bring `self.matmul(&x)` nearest to `b`, the one of least norm. The matrix may have any shape and
    /// [rank](Self::matrix_rank).
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let mean = GpuArray::<f32>::ones(&ctx, [4, 1]).lstsq(&GpuVec::from_slice(&ctx, &[1.0, 2.0, 3.0, 6.0])?)?;
    /// assert!((mean.get(0)? - 3.0).abs() < 1e-6);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If shapes do not fit, or an element is not finite.
    pub fn lstsq<B: RightHandSide<T>>(&self, b: &B) -> Result<B> {
        Matrices::new("fit", &self.expr)?.least_squares(&self.columns_of(b)?).map(B::of_columns)
    }

    /// The pseudo-inverse, from the singular values that [`matrix_rank`](Self::matrix_rank) counts.
    ///
    /// # Errors
    ///
    /// As for [`svd`](Self::svd).
    pub fn pinv(&self) -> Result<Self> {
        Matrices::new("invert", &self.expr)?.pseudo_inverse().map(Self::wrap)
    }

    /// How many singular values exceed the largest times ε times the longer side, or 1,000 if that is less.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// assert_eq!(GpuVec::<f32>::iota(&ctx, 9).reshape([3, 3]).matrix_rank()?.get([])?, 2);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`svd`](Self::svd).
    pub fn matrix_rank(&self) -> Result<GpuArray<u32>> {
        Matrices::new("take the rank of", &self.expr)?.rank().map(GpuArray::wrap)
    }

    /// The determinant. It does not overflow on the way to a result that fits.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let a = GpuArray::from_slice(&ctx, [2, 2], &[0.0f32, 1.0, 1.0, 5.0])?;
    /// let (sign, ln) = a.slogdet()?;
    /// assert_eq!([a.det()?.get([])?, sign.get([])?, ln.get([])?], [-1.0, -1.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If it is not square, or an element is not finite.
    pub fn det(&self) -> Result<Self> {
        Ok(Self::wrap(Matrices::square("take the determinant of", &self.expr)?.lu()?.determinant()))
    }

    /// The determinant's sign, or its phase, and the logarithm of its modulus. A singular matrix gives 0 and −∞.
    ///
    /// # Errors
    ///
    /// As for [`det`](Self::det).
    pub fn slogdet(&self) -> Result<(Self, GpuArray<T::Real>)> {
        let [sign, ln] = Matrices::square("take the determinant of", &self.expr)?.lu()?.sign_and_logarithm();
        Ok((Self::wrap(sign), GpuArray::wrap(ln)))
    }

    /// The product of `exponent` copies, or of so many [inverses](Self::inv) if it is negative.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let fibonacci = GpuArray::from_slice(&ctx, [2, 2], &[1.0f32, 1.0, 1.0, 0.0])?;
    /// assert_eq!(fibonacci.matrix_power(10)?.get([0, 1])?, 55.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`det`](Self::det), or for a negative exponent as for [`inv`](Self::inv).
    pub fn matrix_power(&self, exponent: i32) -> Result<Self> {
        Matrices::square("take a power of", &self.expr)?.power(exponent).map(Self::wrap)
    }

    /// A norm of each matrix.
    ///
    /// # Errors
    ///
    /// If it has fewer than two axes, or an element is not finite.
    pub fn matrix_norm(&self, norm: Norm) -> Result<GpuArray<T::Real>> {
        Matrices::new("take the norm of", &self.expr)?.norm(norm).map(GpuArray::wrap)
    }
}
