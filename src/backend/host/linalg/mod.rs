//! The twins of the kernels in `kernels/linalg`, which describe them. A thread takes one part of a matrix at a time.

mod eliminate;
mod number;
mod reflect;
mod spectrum;

use std::ops::Range;
use std::time::{Duration, Instant};

use bytemuck::Pod;

use self::number::Number;
use super::block::Block;
use crate::backend::{MatrixExecutable, Region};
use crate::dtype::DType;
use crate::error::Result;
use crate::ir::routine::{MatrixKernel, Sizes};
use crate::ir::schedule::{MatrixKey, MatrixLaunch};
use crate::os::threads::share;

pub(super) struct Twin;

impl MatrixExecutable for Twin {
    fn launch(&self, launch: MatrixLaunch, matrices: &[Region], timed: bool) -> Result<Option<Duration>> {
        let start = timed.then(Instant::now);
        match launch.key.dtype {
            DType::F64 => run::<f64>(launch, matrices),
            #[cfg(feature = "complex")]
            DType::C32 => run::<num_complex::Complex32>(launch, matrices),
            #[cfg(feature = "complex")]
            DType::C64 => run::<num_complex::Complex64>(launch, matrices),
            _ => run::<f32>(launch, matrices),
        }
        Ok(start.map(|start| start.elapsed()))
    }
}

fn run<T: Number>(launch: MatrixLaunch, matrices: &[Region]) {
    let (MatrixLaunch { key, sizes }, parts) = (launch, launch.key.parts(launch.sizes));
    share(launch.groups(), launch.operations(), Vec::<T>::new, |tile, cell| {
        let part = &Part { key, sizes, matrices, matrix: cell / parts, number: cell % parts };
        match key.kernel {
            MatrixKernel::Cholesky => eliminate::cholesky(part, tile),
            MatrixKernel::Symmetry => eliminate::symmetry(part, tile),
            MatrixKernel::Substitute => eliminate::substitute(part, tile),
            MatrixKernel::Lu => eliminate::lu(part, tile),
            MatrixKernel::Swap => eliminate::swap::<T>(part),
            MatrixKernel::Permutation => eliminate::permutation(part),
            MatrixKernel::Householder => reflect::householder(part, tile),
            MatrixKernel::Tridiagonal => reflect::tridiagonal::<T>(part),
            MatrixKernel::Jacobi => spectrum::jacobi(part, tile),
            MatrixKernel::Secular => spectrum::secular::<T::Real>(part),
        }
    });
}

/// What one group does in a kernel.
struct Part<'a> {
    key: MatrixKey,
    sizes: Sizes,
    matrices: &'a [Region],
    matrix: usize,
    number: usize,
}

impl Part<'_> {
    fn matrices<const N: usize>(&self) -> [Matrix<'_>; N] {
        std::array::from_fn(|n| {
            let Region { buffer, positions } = &self.matrices[n];
            let (start, pitch) = (positions.at(&[self.matrix]) as usize, positions.steps[1] as usize);
            Matrix { block: buffer.memory(), start, pitch }
        })
    }

    /// Its share of a range that is cut into parts of this length.
    fn share_of(&self, whole: Range<usize>, len: usize) -> Range<usize> {
        let start = whole.end.min(whole.start + self.number * len);
        start..whole.end.min(start + len)
    }
}

/// A launch's matrix. A part writes only elements that no other part of the launch touches, and holds no two slices of
/// those at once.
#[derive(Clone, Copy)]
struct Matrix<'a> {
    block: &'a Block,
    start: usize,
    pitch: usize,
}

impl<'a> Matrix<'a> {
    fn place(self, row: usize, columns: Range<usize>) -> Range<usize> {
        let start = self.start + row * self.pitch;
        start + columns.start..start + columns.end
    }

    fn row<B: Pod>(self, row: usize, columns: Range<usize>) -> &'a [B] {
        // SAFETY: by the rule above.
        unsafe { self.block.slice(self.place(row, columns)) }
    }

    fn row_mut<B: Pod>(self, row: usize, columns: Range<usize>) -> &'a mut [B] {
        // SAFETY: by the rule above.
        unsafe { self.block.slice_mut(self.place(row, columns)) }
    }

    fn set<B: Pod>(self, row: usize, column: usize, value: B) {
        self.row_mut(row, column..column + 1)[0] = value;
    }

    /// Copies these rows into a tile whose columns are `height` apart.
    fn load<B: Pod>(self, rows: Range<usize>, columns: Range<usize>, tile: &mut [B], height: usize) {
        for (i, row) in rows.enumerate() {
            (0..)
                .zip(self.row(row, columns.clone()))
                .for_each(|(j, &element)| tile[j * height + i] = element);
        }
    }

    fn store<B: Pod>(self, rows: Range<usize>, columns: Range<usize>, tile: &[B], height: usize) {
        for (i, row) in rows.enumerate() {
            (0..)
                .zip(self.row_mut(row, columns.clone()))
                .for_each(|(j, element)| *element = tile[j * height + i]);
        }
    }
}
