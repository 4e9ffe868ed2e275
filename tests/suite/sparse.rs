//! Sparse matrices: a row of a product is the segment sum of its rounded terms.

use std::collections::BTreeMap;

use gpuvec::{ErrorKind, GpuArray, GpuCsr, GpuVec};
use ndarray::ArrayD;

use crate::selection::segment_sum;
use crate::support::*;

/// A matrix on both sides.
pub struct Matrix<T: Reference> {
    rows: Vec<BTreeMap<usize, T>>,
    csr: GpuCsr<T>,
}

impl<T: Reference> Matrix<T> {
    fn new(shape: [usize; 2], triplets: &[(usize, usize, T)]) -> Self {
        let mut rows = vec![BTreeMap::new(); shape[0]];
        for &(row, column, value) in triplets {
            rows[row].entry(column).and_modify(|sum: &mut T| *sum = sum.plus(value)).or_insert(value);
        }
        Self { rows, csr: GpuCsr::from_triplets(ctx(), shape, triplets).unwrap() }
    }

    /// Each row draws so many columns, some of them twice, and the triplets are shuffled.
    pub fn random(lens: &[usize], width: usize) -> Self {
        let (mut rng, values) = (fastrand::Rng::with_seed(1), tame::<T>(lens.iter().sum(), 2));
        let rows = lens.iter().enumerate().flat_map(|(row, &len)| std::iter::repeat_n(row, len));
        let mut triplets: Vec<_> =
            rows.zip(values).map(|(row, value)| (row, rng.usize(..width), value)).collect();
        rng.shuffle(&mut triplets);
        Self::new([lens.len(), width], &triplets)
    }

    fn row_times(&self, row: usize, x: impl Fn(usize) -> T) -> T {
        segment_sum(&self.rows[row].iter().map(|(&column, value)| value.times(x(column))).collect::<Vec<_>>())
    }

    fn times(&self, xs: &[T]) -> Vec<T> {
        (0..self.rows.len()).map(|row| self.row_times(row, |column| xs[column])).collect()
    }

    pub fn check_matvec(&self) {
        let xs = tame::<T>(self.csr.shape()[1], 3);
        assert_same_bits(&self.csr.matvec(&upload(&xs)), &self.times(&xs));
    }

    pub fn check_matmul(&self, count: usize) {
        let [rows, width] = self.csr.shape();
        let xs = shaped(&[width, count], tame::<T>(width * count, 3));
        let expected =
            ArrayD::from_shape_fn(&[rows, count][..], |at| self.row_times(at[0], |k| xs[[k, at[1]]]));
        assert_same_array(&self.csr.matmul(&upload_array(&xs)), &expected, "times a matrix");
    }

    fn check_entries(&self, csr: &GpuCsr<T>) {
        let (offsets, columns, values) = csr.to_parts();
        let ends = (0..=self.rows.len()).map(|end| self.rows[..end].iter().map(|row| row.len() as u64).sum());
        assert_same_bits(&offsets, &ends.collect::<Vec<u64>>());
        assert_same_bits(
            &columns,
            &self.rows.iter().flatten().map(|(&column, _)| column as u64).collect::<Vec<_>>(),
        );
        assert_same_bits(&values, &self.rows.iter().flatten().map(|(_, &value)| value).collect::<Vec<_>>());
        assert_eq!((csr.shape(), csr.nnz()), (self.csr.shape(), values.len()));
    }
}

const SHORT_ROWS: [usize; 9] = [0, 1, 7, 0, 31, 32, 33, 100, 0];
const LONG_ROWS: [usize; 9] = [2, 0, 130, 1024, 0, 1100, 40_000, 5, 0];

for_types!(rows_of_any_length_follow_the_order_of_segments: i8 f32 f64 => {
    for lens in [SHORT_ROWS.to_vec(), SHORT_ROWS.repeat(300), [&LONG_ROWS[..], &SHORT_ROWS.repeat(40)].concat()] {
        let matrix = Matrix::<T>::random(&lens, 200_000);
        matrix.check_matvec();
    }
});

#[test]
fn each_column_of_a_product_has_the_bits_of_matvec() {
    for (lens, count) in [(SHORT_ROWS, 3), (SHORT_ROWS, 40), (LONG_ROWS, 9), (LONG_ROWS, 1), (SHORT_ROWS, 0)]
    {
        Matrix::<f32>::random(&lens, 3000).check_matmul(count);
    }
}

for_types!(duplicates_are_added_in_their_order: u8 f32 => {
    let matrix = Matrix::<T>::random(&[40, 0, 3, 500], 5);
    matrix.check_entries(&matrix.csr);
});

#[test]
fn only_stored_entries_meet_special_values() {
    let matrix = Matrix::new([4, 3], &[(0, 0, 0.0f32), (1, 1, -0.0), (3, 1, 2.0), (3, 2, 1.0)]);
    assert_same_bits(
        &matrix.csr.matvec(&upload(&[f32::NAN, 1.0, f32::INFINITY])),
        &[f32::NAN, -0.0, 0.0, f32::INFINITY],
    );
}

#[test]
fn matrices_without_entries_give_zeros() {
    for shape in [[0, 0], [0, 3], [3, 0], [3, 2]] {
        let matrix = Matrix::<f32>::new(shape, &[]);
        matrix.check_matvec();
        matrix.check_matmul(2);
        matrix.check_entries(&matrix.csr.t().unwrap().t().unwrap());
        assert_same_bits(&matrix.csr.diagonal(), &vec![0.0; shape[0].min(shape[1])]);
    }
}

#[test]
fn transposes_and_diagonals() {
    for (lens, width) in [(SHORT_ROWS.repeat(9), 50), (LONG_ROWS.to_vec(), 700)] {
        let matrix = Matrix::<f32>::random(&lens, width);
        let rows = matrix.rows.iter().enumerate();
        let turned =
            rows.flat_map(|(row, entries)| entries.iter().map(move |(&column, &value)| (column, row, value)));
        Matrix::new([width, lens.len()], &turned.collect::<Vec<_>>()).check_entries(&matrix.csr.t().unwrap());
        let diagonal = (0..width.min(lens.len())).map(|n| matrix.rows[n].get(&n).copied().unwrap_or(0.0));
        assert_same_bits(&matrix.csr.diagonal(), &diagonal.collect::<Vec<_>>());
    }
}

#[test]
fn a_residual_is_one_pass_and_so_are_segment_sums_of_an_expression() {
    let (ctx, xs) = (fresh_context(), [1.0f32, 2.0, 4.0]);
    let a = GpuCsr::from_triplets(&ctx, [3, 3], &[(0, 1, 3.0), (2, 0, 1.0), (2, 2, -1.0)]).unwrap();
    let [x, b] = [(); 2].map(|()| GpuVec::from_slice(&ctx, &xs).unwrap());
    let offsets = GpuVec::from_slice(&ctx, &[0u32, 2, 3]).unwrap();
    assert_same_bits(&x.segment_sums(&offsets).unwrap(), &[3.0, 4.0]);
    let before = ctx.stats().launches;
    assert_same_bits(&(&b - a.matvec(&x)), &[-5.0, 2.0, 7.0]);
    assert_same_bits(&(&x * &b).segment_sums(&offsets).unwrap(), &[5.0, 16.0]);
    assert_eq!(ctx.stats().launches - before, 2);
}

#[test]
fn products_mix_with_other_work() {
    let (matrix, xs) = (Matrix::<i32>::random(&SHORT_ROWS.repeat(70), 630), tame::<i32>(630, 1));
    let (a, mut x, ax) = (&matrix.csr, upload(&xs), matrix.times(&xs));
    assert_same_bits(&a.matvec(&x).rev(), &ax.iter().rev().copied().collect::<Vec<_>>());
    assert_same_bits(
        &a.matvec(&x).slice(5..).step_by(3),
        &ax[5..].iter().step_by(3).copied().collect::<Vec<_>>(),
    );
    assert_eq!(a.matvec(&x).sum().unwrap(), tree_reduce(&ax, i32::plus));
    assert_same_bits(&a.matvec(&a.matvec(&x)), &matrix.times(&ax));
    x += a.matvec(&x);
    assert_same_bits(&x, &xs.iter().zip(ax).map(|(x, ax)| x + ax).collect::<Vec<_>>());
}

#[cfg(feature = "half")]
#[test]
fn halves_round_their_terms_and_add_them_in_f32() {
    use half::f16;
    let values: Vec<_> = tame::<f32>(200, 1).into_iter().map(|x| f16::from_f32(x / 9.0)).collect();
    let triplets: Vec<_> = values.iter().enumerate().map(|(column, &value)| (0, column, value)).collect();
    let squares: Vec<_> = values.iter().map(|value| (value * value).to_f32()).collect();
    let a = GpuCsr::from_triplets(ctx(), [1, 200], &triplets).unwrap();
    assert_same_bits(&a.matvec(&upload(&values)), &[f16::from_f32(segment_sum(&squares))]);
}

#[cfg(feature = "complex")]
#[test]
fn complex_entries() {
    let [a, b, x] =
        [(0.1, 0.7), (-3.3, 1.9), (2.2, -0.6)].map(|(re, im)| num_complex::Complex32::new(re, im));
    let matrix = GpuCsr::from_triplets(ctx(), [1, 2], &[(0, 1, a), (0, 0, b), (0, 1, b)]).unwrap();
    assert_same_bits(&matrix.matvec(&upload(&[x, a])), &[b * x + (a + b) * a]);
}

#[test]
fn parts_are_checked_and_the_bad_one_is_named() {
    let of = |offsets: &[i32], columns: &[i16]| {
        GpuCsr::from_parts([3, 4], &upload(offsets), &upload(columns), &upload(&[1.0f32, 2.0, 3.0]))
    };
    let good = of(&[0, 2, 2, 3], &[1, 3, 0]).unwrap();
    assert_same_bits(&good.matvec(&upload(&[1.0, 10.0, 100.0, 1000.0])), &[2010.0, 0.0, 3.0]);
    assert_eq!(format!("{good:?}"), "GpuCsr<f32> of shape [3, 4] with 3 entries");

    use ErrorKind::{IndexOutOfRange, InvalidInput};
    assert_error(of(&[0, 2, 3], &[1, 3, 0]), InvalidInput, &["[3, 4]", "got 3"]);
    assert_error(of(&[0, 2, 1, 3], &[1, 3, 0]), InvalidInput, &["1 follows 2"]);
    assert_error(of(&[0, 2, 2, 4], &[1, 3, 0]), IndexOutOfRange, &["offset 4"]);
    assert_error(of(&[1, 2, 2, 3], &[1, 3, 0]), InvalidInput, &["from 1 to 3"]);
    assert_error(of(&[0, 2, 2, 2], &[1, 3, 0]), InvalidInput, &["from 0 to 2"]);
    assert_error(of(&[0, 2, 2, 3], &[1, 4, 0]), IndexOutOfRange, &["column 4"]);
    assert_error(of(&[0, 2, 2, 3], &[1, 3, -1]), IndexOutOfRange, &["column -1"]);
    assert_error(of(&[0, 0, 2, 3], &[3, 3, 0]), InvalidInput, &["3 (at position 1) follows 3 in row 1"]);
    assert_error(of(&[0, 2, 2, 3], &[1, 3]), InvalidInput, &["2", "3"]);
}

#[test]
fn mistakes_name_their_values() {
    assert_error(
        GpuCsr::from_triplets(ctx(), [2, 3], &[(1, 2, 1), (1, 3, 1)]),
        ErrorKind::IndexOutOfRange,
        &["triplet 1", "(1, 3)", "[2, 3]"],
    );
    assert_error(
        GpuCsr::<i32>::from_triplets(ctx(), [usize::MAX, 1], &[]),
        ErrorKind::OutOfMemory,
        &["rows"],
    );
    let wide = GpuCsr::from_triplets(ctx(), [2, usize::MAX], &[(1, 1 << 40, 1)]).unwrap();
    assert_eq!(wide.t().unwrap_err().kind(), ErrorKind::OutOfMemory);
    let a = GpuCsr::from_triplets(ctx(), [2, 3], &[(1, 2, 1)]).unwrap();
    assert!(panic_message(|| a.matvec(&upload(&[1, 2]))).contains("[2, 3] by the shape [2]"));
    assert!(panic_message(|| a.matmul(&GpuArray::zeros(ctx(), [3]))).contains("two axes"));
    assert!(panic_message(|| a.matvec(&GpuVec::zeros(&fresh_context(), 3))).contains("context"));
}

#[test]
fn rows_in_any_order_are_sorted() {
    for (lens, width) in [(SHORT_ROWS.repeat(9), 50), (LONG_ROWS.to_vec(), 70_000), (vec![9], 300)] {
        let (matrix, mut rng) = (Matrix::<f32>::random(&lens, width), fastrand::Rng::with_seed(3));
        let shuffled = matrix.rows.iter().flat_map(|row| {
            let mut entries: Vec<_> = row.iter().map(|(&column, &value)| (column as i32, value)).collect();
            rng.shuffle(&mut entries);
            entries
        });
        let (columns, values): (Vec<_>, Vec<_>) = shuffled.unzip();
        let (shape, offsets) = (matrix.csr.shape(), matrix.csr.to_parts().0);
        let csr = GpuCsr::from_parts(shape, &offsets, &upload(&columns), &upload(&values)).unwrap();
        matrix.check_entries(&csr);
        Matrix { csr, ..matrix }.check_matvec();
    }
    let twice =
        GpuCsr::from_parts([2, 9], &upload(&[0, 1, 4]), &upload(&[5, 5, 2, 5]), &upload(&[1.0f32; 4]));
    assert_error(twice, ErrorKind::InvalidInput, &["5 (at position 3) follows 5 in row 1", "from_triplets"]);
}

#[test]
fn rows_that_cannot_fit_are_refused_before_any_work() {
    let ctx = builder().memory_limit(1_000_001).build().unwrap();
    let refused = GpuCsr::from_triplets(&ctx, [200_000_000, 2], &[(0, 0, 1.0f32)]);
    assert_error(refused, ErrorKind::OutOfMemory, &["200000000 rows", "800000004 bytes", "1000001"]);
    assert_eq!(ctx.stats().allocations, 0);
}

#[cfg(feature = "sprs")]
#[test]
fn sprs_matrices_come_in_any_storage() {
    let triplets = sprs::TriMat::from_triplets((2, 3), vec![1, 0, 1], vec![2, 1, 2], vec![1, 2, 3]);
    let (rows, columns) = (triplets.to_csr::<usize>(), triplets.to_csc::<usize>());
    let copies = [
        GpuCsr::from_sprs(ctx(), &triplets),
        GpuCsr::from_sprs(ctx(), &rows),
        GpuCsr::from_sprs(ctx(), columns.view()),
    ];
    copies.into_iter().for_each(|copy| assert_eq!(copy.unwrap().to_sprs().unwrap(), rows));
}

#[cfg(feature = "npy")]
mod scipy_archives {
    use gpuvec::{Number, Result};

    use super::*;

    fn load<T: Number>(archive: &[u8]) -> Result<GpuCsr<T>> {
        with_file("a.npz", archive, |path| GpuCsr::load_npz(ctx(), path))
    }

    macro_rules! archives {
        ($($name:literal),*) => {
            [$(&include_bytes!(concat!("../data/scipy/", $name, ".npz"))[..]),*]
        };
    }

    #[test]
    fn each_form_of_an_unsorted_product_loads() {
        let entries = [(0, 0, 8.0f32), (0, 1, 1.0), (0, 2, 10.0), (0, 3, 2.0), (1, 0, 12.0), (1, 2, 15.0)];
        let expected =
            Matrix::new([3, 4], &[&entries[..], &[(2, 0, 15.0), (2, 1, 4.0), (2, 3, 8.0)]].concat());
        for archive in archives!("csr", "csc", "coo", "coords") {
            expected.check_entries(&load(archive).unwrap());
        }
    }

    #[test]
    fn a_bad_one_is_an_error_that_names_the_cause() {
        let causes =
            ["\"bsr\"", "should rise from 0 to 2", "holds -1", "(1, 2), is outside", "1 column indices"];
        for (archive, cause) in
            archives!("bsr", "falling", "negative", "outside", "short").into_iter().zip(causes)
        {
            assert_error(load::<f32>(archive), ErrorKind::Io, &["a.npz", cause]);
        }
        let [csr, twice, tall, dense] = archives!("csr", "twice", "tall", "../stored");
        assert_error(load::<f64>(csr), ErrorKind::Io, &["data.npy", "<f4", "f64"]);
        assert_error(
            load::<u8>(twice),
            ErrorKind::InvalidInput,
            &["200 and 100 at row 1 and column 0", "u8"],
        );
        assert_error(load::<f32>(tall), ErrorKind::OutOfMemory, &["a.npz", "1152921504606846976 rows"]);
        assert_error(load::<f32>(dense), ErrorKind::Io, &["no array \"format\"", "cube"]);
    }
}
