//! How many launches, compiles and bytes arrays take.

use gpuvec::{Context, GpuArray, GpuVec, eval_together, step};
use ndarray::{Array2, Axis, s};

use crate::support::*;

fn stored(ctx: &Context, shape: [usize; 2]) -> (GpuArray<i32>, Array2<i32>) {
    let data = tame(shape[0] * shape[1], shape[0] as u64);
    (GpuArray::from_slice(ctx, shape, &data).unwrap(), Array2::from_shape_vec(shape, data).unwrap())
}

#[test]
fn views_and_broadcasts_allocate_and_launch_nothing() {
    let ctx = fresh_context();
    let (a, _) = stored(&ctx, [6, 8]);
    let views = [
        a.t(),
        a.reshape([2, 3, 8]).permute([2, 0, 1]),
        a.insert_axis(1).broadcast_to([2, 6, 100, 8]),
        a.slice((1.., step(.., 3))).flip(0),
        a.slice((.., ..4)).reshape([2, 3, 2, 2]),
        a.diagonal(),
        a.flatten().windows(5),
    ];
    views.iter().for_each(|view| view.eval().unwrap());
    let _pending = [a.roll(0, 1), a.shift(1, 1, 0), a.t().reshape([48]), (&a + 1).t().flip(0).sum_axis(0)];
    assert_eq!((ctx.stats().launches, ctx.stats().allocations), (0, 1));
}

#[test]
fn a_contiguous_array_runs_the_kernel_of_a_vector() {
    let ctx = fresh_context();
    let (a, data) = stored(&ctx, [6, 8]);
    (a.flatten() * 2).eval().unwrap();
    for shape in [&[6, 8][..], &[2, 1, 3, 8], &[48, 1]] {
        let expected = shaped(shape, data.iter().map(|x| x * 2).collect());
        assert_same_array(&(a.reshape(shape) * 2), &expected, "twice");
    }
    assert_eq!(ctx.stats().compiles, 1);
}

#[test]
fn a_softmax_of_rows_is_one_launch() {
    let ctx = fresh_context();
    let x = GpuArray::from_slice(&ctx, [300, 512], &[3.0f32; 300 * 512]).unwrap();
    let weights = (&x - x.max_axis(1).insert_axis(1)).exp();
    let shares = &weights / weights.sum_axis(1).insert_axis(1);
    assert_same_bits(&shares.flatten(), &[1.0 / 512.0; 300 * 512]);
    assert_eq!((ctx.stats().launches, ctx.stats().allocations), (1, 2));
}

#[test]
fn reductions_of_one_vector_share_a_pass() {
    // A second launch reduces the tiles' totals.
    for (len, launches) in [(1000, 1), (3 * TILE, 2)] {
        let (ctx, xs) = (fresh_context(), tame::<i32>(len, 1));
        let v = GpuVec::from_slice(&ctx, &xs).unwrap();
        let totals = [
            v.sum_on_device().unwrap(),
            v.min_on_device().unwrap().unwrap(),
            v.max_on_device().unwrap().unwrap(),
        ];
        eval_together(&[&totals[0], &totals[1], &totals[2]]).unwrap();
        let expected = [xs.iter().sum(), *xs.iter().min().unwrap(), *xs.iter().max().unwrap()];
        assert_eq!((totals.map(|total| total.get().unwrap()), ctx.stats().launches), (expected, launches));
    }
}

#[test]
fn reductions_along_one_axis_share_a_pass() {
    let ctx = builder().profile(true).build().unwrap();
    let (a, data) = stored(&ctx, [100, 64]);
    let totals = [a.sum_axis(0), a.min_axis(0), a.max_axis(0)];
    eval_together(&[&totals[0], &totals[1], &totals[2]]).unwrap();
    for (total, operation) in totals.iter().zip([i32::plus, i32::min, i32::max]) {
        let expected = data.map_axis(Axis(0), |lane| lane.iter().copied().reduce(operation).unwrap());
        assert_same_array(total, &expected.into_dyn(), "columns");
    }
    assert_eq!((ctx.stats().launches, ctx.profile().unwrap().kernels[0].bytes), (1, 4 * (100 + 3) * 64));
}

#[test]
fn nearest_centres_store_no_broadcast() {
    let ctx = fresh_context();
    let ((x, points), (c, centres)) = (stored(&ctx, [2048, 16]), stored(&ctx, [64, 16]));
    let (before, gaps) = (ctx.stats().bytes_live, x.insert_axis(1) - &c);
    let distances = (&gaps * &gaps).sum_axis(2);
    let expected = points.map_axis(Axis(1), |point| {
        (0..64u32).min_by_key(|&c| (&point - &centres.row(c as usize)).mapv(|x| x * x).sum()).unwrap()
    });
    let nearest = || assert_same_array(&distances.argmin_axis(1), &expected.clone().into_dyn(), "nearest");
    nearest();
    assert_eq!((ctx.stats().launches, ctx.stats().bytes_peak - before), (1, 4 * 2048));
    // The distances are worth storing if they are needed again and again, but the gaps never are.
    (0..9).for_each(|_| nearest());
    assert_eq!((ctx.stats().launches, ctx.stats().bytes_peak - before), (10, 4 * 2048 * (1 + 64)));
}

#[test]
fn all_pairs_take_memory_for_the_bodies_alone() {
    const BODIES: usize = 256;
    let ctx = fresh_context();
    let (mut x, mut places) = stored(&ctx, [BODIES, 3]);
    for _ in 0..4 {
        let gaps = &x - x.insert_axis(1);
        let is_near = (&gaps * &gaps).sum_axis(2).less(2000).insert_axis(2);
        x += is_near.select(&gaps, 0).sum_axis(1) / 8;
        let pull = |i: usize, k: usize| {
            let gaps = (0..BODIES).map(|j| [0, 1, 2].map(|k| places[[j, k]] - places[[i, k]]));
            gaps.filter(|gap| gap.iter().map(|x| x * x).sum::<i32>() < 2000).map(|gap| gap[k]).sum::<i32>()
        };
        places = Array2::from_shape_fn([BODIES, 3], |(i, k)| places[[i, k]] + pull(i, k) / 8);
    }
    assert_same_array(&x, &places.into_dyn(), "places");
    assert!(ctx.stats().bytes_peak <= 3 * 12 * BODIES as u64, "{:?}", ctx.stats());
}

#[test]
fn updates_and_assignments_work_in_place() {
    let ctx = fresh_context();
    let ((mut a, mut expected), (row, added)) = (stored(&ctx, [50, 64]), stored(&ctx, [1, 64]));
    a += &row;
    a *= 3;
    a.assign(step(.., 7), &row);
    expected = (expected + &added) * 3;
    expected.slice_mut(s![..;7, ..]).assign(&added);
    assert_same_array(&a, &expected.into_dyn(), "updated");
    assert_eq!((ctx.stats().launches, ctx.stats().allocations), (2, 2));
}

/// Later iterations of a loop with no `eval` compile nothing more, and take no more memory.
fn assert_steady(on_device: fn(GpuArray<i32>) -> GpuArray<i32>, in_rust: fn(Array2<i32>) -> Array2<i32>) {
    let ctx = fresh_context();
    let (mut a, mut expected) = stored(&ctx, [128, 128]);
    let mut costs = Vec::new();
    for _ in 0..2 {
        for _ in 0..60 {
            (a, expected) = (on_device(a), in_rust(expected));
        }
        costs.push((ctx.stats().compiles, ctx.stats().bytes_peak));
    }
    assert!(costs[0] == costs[1] && costs[0].0 <= 6 && costs[0].1 <= 4 * 4 * 128 * 128, "{costs:?}");
    assert_same_array(&a, &expected.into_dyn(), "the last iteration");
}

#[test]
fn a_loop_of_stencils_is_steady() {
    assert_steady(
        |mut a| {
            a.assign((1..127, 1..127), a.slice((2.., 1..127)) ^ a.slice((1..127, ..126)));
            a
        },
        |mut a| {
            let inner = &a.slice(s![2.., 1..127]) ^ &a.slice(s![1..127, ..126]);
            a.slice_mut(s![1..127, 1..127]).assign(&inner);
            a
        },
    );
}

#[test]
fn a_loop_of_rolls_is_steady() {
    assert_steady(
        |a| a.roll(0, 1) ^ a.roll(1, -1),
        |a| Array2::from_shape_fn([128, 128], |(i, j)| a[[(i + 127) % 128, j]] ^ a[[i, (j + 1) % 128]]),
    );
}

#[test]
fn a_loop_of_reductions_is_steady() {
    assert_steady(
        |a| (&a + a.sum_axis(1).insert_axis(1)).t() % 1009,
        |a| (&a + a.sum_axis(Axis(1)).insert_axis(Axis(1))).reversed_axes() % 1009,
    );
}

#[test]
fn a_loop_of_transposes_is_steady() {
    assert_steady(|a| (&a + a.t().flip(0)) % 1009, |a| (&a + &a.t().slice(s![..;-1, ..])) % 1009);
}
