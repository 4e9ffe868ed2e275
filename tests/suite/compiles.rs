//! New extents rarely cost a compile.

use gpuvec::{Context, GpuArray};

use crate::support::*;

/// With the device's own limits.
fn compiles(program: impl FnOnce(&Context)) -> u64 {
    let ctx = Context::builder().disk_cache(false).build().unwrap();
    program(&ctx);
    ctx.stats().compiles
}

#[test]
fn a_softmax_of_any_length_takes_few_kernels() {
    for rows in [1, 7, 300] {
        let count = compiles(|ctx| {
            for len in (2..=512).filter(|len| len < &40 || len % 16 < 2 || len % 37 == 0) {
                let xs: Vec<f32> = tame(rows * len, len as u64);
                let got = GpuArray::from_slice(ctx, [rows, len], &xs).unwrap().softmax_axis(1);
                let lane = |lane: &[f32]| {
                    let top = lane.iter().copied().fold(f32::MIN, f32::max);
                    let odds: Vec<_> = lane.iter().map(|x| gpuvec::math::exp(x - top)).collect();
                    let sum = tree_reduce(&odds, |a, b| a + b);
                    odds.into_iter().map(move |odds| odds / sum)
                };
                if ctx.device().is_reproducible() {
                    compare(&got.to_vec().unwrap(), &xs.chunks(len).flat_map(lane).collect::<Vec<_>>())
                        .unwrap();
                }
            }
        });
        assert!(count <= 6, "{count} kernels for {rows} rows");
    }
}

/// That of `min(i, j) + 1` is a triangle of ones.
#[test]
fn a_cholesky_factor_by_columns_takes_few_kernels() {
    const N: usize = 150;
    let matrix: Vec<_> = (0..N * N).map(|at| (at / N).min(at % N) as f32 + 1.0).collect();
    let expected: Vec<_> = (0..N * N).map(|at| f32::from(at % N <= at / N)).collect();
    let from_the_left = |a: &mut GpuArray<f32>, j: usize| {
        let column = a.slice((j.., j)) - a.slice((j.., ..j)).matvec(&a.slice((j, ..j)).flatten());
        a.assign((j.., j), &column / column.slice(0).sqrt());
    };
    let to_the_right = |a: &mut GpuArray<f32>, j: usize| {
        a.assign((j.., j), a.slice((j.., j)) / a.slice((j, j)).sqrt());
        let column = a.slice((j + 1.., j));
        a.update((j + 1.., j + 1..), |rest| rest - column.insert_axis(1) * &column);
    };
    for step in [from_the_left, to_the_right] {
        let count = compiles(|ctx| {
            let mut a = GpuArray::from_slice(ctx, [N, N], &matrix).unwrap();
            (0..N).for_each(|j| step(&mut a, j));
            assert_eq!(a.tril(0).to_vec().unwrap(), expected);
        });
        assert!(count <= 10, "{count} kernels");
    }
}
