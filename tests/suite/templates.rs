//! Every kernel template and kind of schedule once, on little data, so that Oclgrind can afford to
//! check them all.

use gpuvec::{GpuScalar, GpuVec, Module, Rng, iterate, iterate_while, math, step};
use ndarray::{ArrayD, s};

use crate::lanes::{self, Layout};
use crate::products::{check_matrices, check_product};
use crate::sorting::{picked, positions};
use crate::sparse::Matrix;
use crate::support::*;

const LEN: usize = TILE + 4096 + 37;

#[test]
fn map() {
    let xs = tame::<f32>(1100, 1);
    let (x, mut y) = (upload(&xs), upload(&xs));
    y += &x;
    y.assign(3.., x.slice(..1097) + y.rev().slice(3..));
    y.assign(16..50, x.shift(1, 0.0).slice(..34));
    let expected = |i: usize| match i {
        0..3 => xs[i] + xs[i],
        16 => 0.0,
        17..50 => xs[i - 17],
        _ => xs[i - 3] + (xs[1099 - i] + xs[1099 - i]),
    };
    assert_same_bits(&y, &(0..1100).map(expected).collect::<Vec<_>>());
}

#[test]
fn random() {
    let host = gpuvec::Context::on(&gpuvec::Device::host()).unwrap();
    let draws = |ctx| Rng::new(1).normal::<f32>(ctx, 1100).slice(1..) + Rng::new(2).uniform(ctx, 1099);
    assert_same_bits(&draws(ctx()), &draws(&host).to_vec().unwrap());
}

#[test]
fn rare_paths() {
    let xs = [0.5, -3.0, 1e6, f32::MAX, f32::INFINITY];
    let x = upload(&xs);
    assert_same_bits(&x.sin().powf(2.0), &xs.map(|x| math::powf(math::sin(x), 2.0)));
}

#[test]
fn persistent_kernel() {
    let (xs, places) = (wild::<u32>(40, 1), upload(&(0..40u32).rev().collect::<Vec<_>>()));
    let test = |(_, left): &(GpuVec<u32>, GpuScalar<u32>)| left.greater(0);
    let (x, _) = iterate_while(20, (upload(&xs), GpuScalar::new(ctx(), 5)), test, |(x, left)| {
        let twice = GpuVec::full(ctx(), 8, 2u32).diag();
        let x = x.reshape([5, 8]).matmul(&twice).flatten();
        let mut x = iterate(3, x, |x| x.roll(1) + x.sum_on_device().unwrap());
        x.assign(1.., x.slice(..39) * 3);
        x.scatter(&places.slice(..3), &left).unwrap();
        (x, left - 1)
    });
    let expected = (1..=5).rev().fold(xs, |mut x, left| {
        x.iter_mut().for_each(|x| *x = x.wrapping_mul(2));
        for _ in 0..3 {
            let sum = x.iter().fold(0u32, |sum, &x| sum.wrapping_add(x));
            x.rotate_right(1);
            x.iter_mut().for_each(|x| *x = x.wrapping_add(sum));
        }
        (0..40)
            .map(|i| {
                if i == 0 {
                    x[0]
                } else if i < 37 {
                    x[i - 1].wrapping_mul(3)
                } else {
                    left
                }
            })
            .collect()
    });
    assert_same_bits(&x, &expected);
}

#[test]
fn scan_along_an_axis() {
    let data = shaped(&[35, 37], wild::<u32>(35 * 37, 1));
    for axis in 0..2 {
        let first = gpuvec::GpuArray::zeros(ctx(), [data.shape()[1 - axis]]);
        let (_, got) = gpuvec::scan_axis(axis, first, upload_array(&data), |y, x| (&y ^ &x, y ^ x));
        let mut expected = data.clone();
        expected.accumulate_axis_inplace(ndarray::Axis(axis), |y, x| *x ^= y);
        assert_same_array(&got, &expected, "scan_axis");
    }
}

#[test]
fn repeat() {
    let xs = wild::<u32>(300, 1);
    let (x, time) = iterate(3, (upload(&xs), GpuScalar::new(ctx(), 1u32)), |(x, time)| {
        (iterate_while(9, x, |x| x.greater(1 << 25), |x| x / 3) * &time, time + 1)
    });
    let shrunk = |x: u32| (0..9).fold(x, |x, _| if x > 1 << 25 { x / 3 } else { x });
    let expected = xs.iter().map(|&x| (1..=3).fold(x, |x, time| shrunk(x).wrapping_mul(time)));
    assert_same_bits(&x, &expected.collect::<Vec<_>>());
    assert_eq!(time.get().unwrap(), 4);
}

#[test]
fn reduce() {
    let xs = tame::<f32>(LEN, 1);
    let doubled: Vec<_> = xs.iter().map(|x| x * 2.0).collect();
    let x = upload(&xs) * 2.0;
    assert_same_value(x.sum().unwrap(), tree_reduce(&doubled, f32::plus));
    assert_same_bits(&x, &doubled);
    assert_eq!(upload(&[1u8, 9, 9]).argmax().unwrap(), Some(1));
}

#[test]
fn scan_and_compact() {
    let xs = tame::<f32>(LEN, 1);
    let x = upload(&xs);
    assert_same_bits(&x.cumsum().unwrap(), &crate::scans::tree_scan(&xs, f32::plus));
    assert_same_bits(
        &x.filter(&x.less(0.0)).unwrap(),
        &xs.iter().copied().filter(|&x| x < 0.0).collect::<Vec<_>>(),
    );
}

#[test]
fn continued_scan() {
    let (xs, contexts) = (tame::<f32>(LEN, 1), [crate::teams::program::host(), ctx().clone()]);
    let expected = crate::scans::tree_scan(&xs, f32::plus);
    let each = gpuvec::Team::run(&contexts, |team| {
        // Oclgrind does not promise exact division.
        team.allow_different_bits();
        gpuvec::ShardedVec::from_slice(team, &xs)?.cumsum()?.to_vec()
    });
    assert_eq!(each.unwrap(), [expected.clone(), expected]);
}

#[test]
fn tally_and_distribute() {
    assert_sorts_bytes(4 * 8192 + 37);
    assert_same_bits(&upload(&[3u8, 1, 2]).sorted().unwrap(), &[1, 2, 3]);
}

#[test]
fn distribute_without_a_tally() {
    // A GPU, which Oclgrind claims to be, would compare all pairs of up to 11,585 keys.
    assert_sorts_bytes(3 * 4096 + 37);
}

/// Distributes keys with a payload, and alone.
fn assert_sorts_bytes(len: usize) {
    let xs = wild::<u8>(len, 1);
    let (x, order) = (upload(&xs), positions(&xs, sort_order));
    assert_same_bits(&x.argsort::<u64>().unwrap(), &order.iter().copied().map(u64::from).collect::<Vec<_>>());
    assert_same_bits(&x.sorted().unwrap(), &picked(&xs, &order));
}

#[test]
fn count_and_scatter() {
    let indices = upload(&(0..1100).map(|i| i % 2 * 5000).collect::<Vec<u32>>());
    let mut counts = indices.bincount(5001).unwrap();
    counts.scatter(&(&indices + 1).minimum(4999), 7).unwrap();
    assert_same_bits(&counts.filter(&counts.greater(0)).unwrap(), &[550, 7, 7, 550]);
    counts.scatter(&indices, GpuVec::iota(ctx(), 1100)).unwrap();
    assert_eq!([0, 5000].map(|place| counts.get(place).unwrap()), [1098, 1099]);
}

#[test]
fn lookups() {
    let x = GpuVec::<i32>::iota(ctx(), 100);
    assert_same_bits(&x.segment_sums(&upload(&[0u8, 3, 100])).unwrap(), &[3, 4947]);
    assert_same_bits(&x.searchsorted::<u8>(&upload(&[-1, 50, 100])).unwrap(), &[0, 50, 100]);
}

#[test]
fn maps_of_rows() {
    // Rows of whole vector accesses, rows that start anywhere, and rows so short that they are unrolled.
    for len in [24, 19, 3] {
        let (xs, row) = (lanes::numbers::<f32>(&[11, len]), lanes::numbers(&[len]));
        assert_same_array(&(upload_array(&xs) + upload_array(&row)), &(xs + row), &format!("rows of {len}"));
    }
}

#[test]
fn transposing_maps() {
    for shape in [[36, 40], [35, 9]] {
        let xs = lanes::numbers::<f32>(&shape);
        assert_same_array(&upload_array(&xs).t(), &xs.reversed_axes(), &format!("{shape:?}"));
    }
}

#[test]
fn assignments_with_steps() {
    let (mut xs, column) = (lanes::numbers::<f32>(&[12, 20]), lanes::numbers(&[6, 1]));
    let mut x = upload_array(&xs);
    x.assign((step(1.., 2), step(1.., 3)), upload_array(&column));
    xs.slice_mut(s![1..;2, 1..;3]).assign(&column);
    assert_same_array(&x, &xs, "a grid");
}

#[test]
fn picks_and_reshapes_that_compute_their_indices() {
    let xs = lanes::numbers::<f32>(&[5, 7]);
    let expected = ArrayD::from_shape_fn(&[35][..], |at| xs[[(at[0] + 3) % 5, at[0] / 5]]);
    assert_same_array(&upload_array(&xs).roll(0, 2).t().reshape([35]), &expected, "rolled columns");
}

#[test]
fn reductions_along_rows() {
    for shape in [[9, 3], [9, 40], [3, 301], [2, TILE + 8]] {
        lanes::check_sums::<f32>(&shape, 1, Layout::Plain);
    }
}

#[test]
fn reductions_across_columns() {
    for shape in [[20, 37], [70, 32], [70, 13], [TILE + 1, 2], [7 * ROW + 5, 2]] {
        lanes::check_sums::<f32>(&shape, 0, Layout::Plain);
    }
}

#[test]
fn reductions_of_windows() {
    crate::arrays::generated::check_correlation(&[4, 11], &[3, 5], Layout::Plain);
    lanes::check_windows(70, 20);
}

#[test]
fn walked_rows() {
    lanes::check_shares(&[3, 70], 1);
    lanes::check_shares(&[257, 37], 1);
}

#[test]
fn all_pairs() {
    lanes::check_pairs(12, 260);
}

#[test]
fn nested_reductions() {
    lanes::check_nearest(6, 19, 18);
    lanes::check_forces(21);
}

#[test]
fn scans_of_lanes() {
    // A work-item for each lane, along and across the rows, and a group for each lane.
    for (shape, axis) in [([5, 21], 1), ([21, 5], 0), ([2, 301], 1), ([301, 2], 0)] {
        lanes::check_scans::<f32>(&shape, axis, Layout::Plain);
    }
}

#[test]
fn sorts_of_short_lanes() {
    lanes::check_sorts::<u8>(&[9, 5], 0, Layout::Plain);
    let data = shaped(&[3, 37], wild::<i64>(3 * 37, 1));
    crate::arrays::generated::check_order(&data, 1, Layout::Plain, 2);
}

#[test]
fn products_in_blocks() {
    check_matrices::<f32>([35, 11, 20], [Layout::Plain, Layout::Plain]);
    with_widest!(check_matrices::<T>([34, 10, 33], [Layout::ColumnMajor, Layout::ColumnMajor]));
}

#[test]
fn products_with_a_vector() {
    check_matrices::<f32>([70, 37, 1], [Layout::Plain, Layout::Plain]);
    check_matrices::<f32>([1, 9, 72], [Layout::Plain, Layout::Plain]);
}

#[test]
fn products_in_batches_and_runs() {
    check_product::<f32>([&[5, 3, 6], &[5, 6, 4]], [Layout::Plain, Layout::Plain]);
    check_matrices::<f32>([1, 1030, 1], [Layout::Plain, Layout::Plain]);
    check_matrices::<f32>([1, 2050, 1], [Layout::Plain, Layout::Plain]);
}

#[test]
fn sparse_products() {
    Matrix::<f32>::random(&[3, 0, 200, 40], 1000).check_matvec();
    Matrix::<f32>::random(&[3, 0, 40], 50).check_matmul(3);
}

#[test]
#[cfg(feature = "complex")]
fn fourier_passes() {
    use crate::fourier::lanes::{check_fft, check_rfft};
    // Along rows, short ones, across them in several kernels if limits are small, and reals.
    check_fft::<f32>(&[3, 160], 1);
    check_fft::<f32>(&[5, 6], 1);
    check_fft::<f32>(&[112, 5], 0);
    with_widest!(check_rfft::<T>(&[3, 48], 1));
}

#[cfg(feature = "complex")]
mod linear_algebra {
    use gpuvec::Triangle;

    use crate::linalg::exact::{check_cholesky, check_lu, check_substitution};
    use crate::linalg::residuals::{check_eigh, check_qr, check_svd};
    use crate::linalg::{C32, C64, Matrix};

    #[test]
    fn eliminations() {
        check_lu::<f32>(3, [3, 4]);
        check_lu::<f32>(1, [36, 35]);
        check_lu::<f32>(1, [3, 131]);
        check_lu::<C32>(1, [4100, 2]);
        check_cholesky::<f32>(1, 35);
        check_cholesky::<C32>(3, 5);
        check_substitution::<f32>(2, [34, 3], Triangle::Upper);
    }

    #[test]
    fn reflections() {
        check_qr::<f32>([34, 33], 1);
        check_qr::<C32>([4, 3], 2);
        // Its columns are too long for local memory.
        if crate::support::has::<f64>() {
            let a = Matrix::new([2048, 2], |i, j| C64::from(f64::from(i % 2 == j)));
            let values = a.upload().svdvals().unwrap().to_vec().unwrap();
            assert!(values.iter().all(|value| (value - 32.0).abs() < 1e-12), "{values:?}");
        }
    }

    #[test]
    fn spectra() {
        check_eigh::<f32>(33, 1);
        check_svd::<C32>([5, 5], 2);
    }
}

/// `scripts/oclgrind` runs this to show that it can fail.
#[test]
#[ignore = "has a data race and reads past the end, on purpose"]
fn planted_faults() {
    let mut v = upload(&[0; 2]);
    let module = Module::from_source("kernel void race(global int *v) { v[0] = v[2] + get_global_id(0); }");
    // SAFETY: either write may win. Only under Oclgrind, which stops it, does the read leave the buffer.
    unsafe { module.kernel("race").call::<i32>(ctx()).write(&mut v).launch() }.unwrap();
    assert_eq!(v.get(1).unwrap(), 0);
}
