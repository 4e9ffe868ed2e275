//! The routines of dense linear algebra, and the kernels on matrices that they launch.

use crate::dtype::DType;
use crate::shape::Shape;

/// Jacobi's method stops after so many sweeps. It takes about ten.
pub(crate) const MAX_SWEEPS: usize = 40;

/// No root of a secular equation lies farther from its pole, as its matrix has been scaled.
pub(crate) const FARTHEST_ROOT: f64 = (1u64 << 40) as f64;

/// A fixed sequence of launches on a batch of row-major matrices, none of them empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Routine {
    pub kind: RoutineKind,
    pub dtype: DType,
    /// The batch, the rows and the columns of the first input.
    pub shape: [usize; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RoutineKind {
    /// Gives the maxima of `kernels/linalg/symmetry.cl` as three rows, with a column for each of its blocks.
    Symmetry,
    /// Gives the factor.
    Cholesky,
    /// Gives both factors in one matrix, and the row that each step has swapped its own with.
    Lu,
    /// From those swaps, gives the row of the input that each of so many rows comes from.
    Permutation { rows: usize },
    /// Takes right-hand sides, and lower triangles or one that they share.
    SolveLower { is_unit: bool, is_shared: bool },
    /// Gives a panel's R over its reflectors' columns, and two rows with the tau and the scale of each.
    Householder,
    /// Gives a small matrix's eigenvalues and eigenvectors, or its singular values and right singular vectors.
    Jacobi { is_hermitian: bool },
    /// Gives the reflectors as rows, their taus, and two rows with the diagonal and the one beside it.
    Tridiagonalise,
    /// Takes the eigenvalues of a tridiagonal matrix's halves as a row, their eigenvectors one above the other, and
    /// its off-diagonal. Gives its eigenvalues, and as rows its eigenvectors in terms of theirs. It is a part of a
    /// matrix with `whole` rows.
    Merge { whole: usize },
}

impl Routine {
    pub fn results(self) -> Vec<(DType, Shape)> {
        let Self { kind, dtype, shape: [batch, rows, columns] } = self;
        let (whole, steps, real) = ((dtype, [rows, columns]), rows.min(columns), dtype.real());
        let results = match kind {
            RoutineKind::Cholesky | RoutineKind::SolveLower { .. } => vec![whole],
            RoutineKind::Symmetry => vec![(real, [3, blocks_in_a_triangle(rows, dtype.small_side())])],
            RoutineKind::Lu => vec![whole, (DType::U32, [1, steps])],
            RoutineKind::Permutation { rows } => vec![(DType::U32, [1, rows])],
            RoutineKind::Householder => vec![whole, (dtype, [2, steps])],
            RoutineKind::Jacobi { .. } => vec![(real, [1, rows]), whole],
            RoutineKind::Tridiagonalise => vec![whole, (dtype, [1, rows]), (real, [2, rows])],
            RoutineKind::Merge { .. } => vec![whole, (dtype, [columns, columns])],
        };
        results
            .into_iter()
            .map(|(dtype, [rows, columns])| (dtype, Shape::of([batch, rows, columns])))
            .collect()
    }
}

/// Each is described in its file in `kernels/linalg`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum MatrixKernel {
    Symmetry,
    Cholesky,
    Substitute,
    Lu,
    Swap,
    Permutation,
    Householder,
    Jacobi,
    Tridiagonal,
    Secular,
}

/// The numbers that each of those kernels takes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sizes {
    pub batch: usize,
    pub rows: usize,
    pub columns: usize,
    pub first: usize,
    pub stage: usize,
}

/// Those of this width on and under the diagonal of a matrix with this side.
pub(crate) fn blocks_in_a_triangle(side: usize, width: usize) -> usize {
    side.div_ceil(width) * (side.div_ceil(width) + 1) / 2
}

impl DType {
    /// The side of the largest square that fits any device's local memory twice.
    pub(crate) fn small_side(self) -> usize {
        if self.size() <= 8 { 32 } else { 16 }
    }

    /// A sum of squares below this may have lost digits to underflow, and counts as zero in a scaled matrix.
    pub(crate) fn negligible_square(self) -> f64 {
        self.smallest_normal() / self.epsilon() / self.epsilon()
    }
}
