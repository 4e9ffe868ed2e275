//! Particular plain loops: what they compile, launch and hold.

use gpuvec::{Context, GpuArray, GpuVec, Rng};

use crate::support::*;

const LEN: usize = 1 << 16;
const BYTES: u64 = 4 * LEN as u64;

fn stored(ctx: &Context, value: f32) -> GpuVec<f32> {
    GpuVec::from_slice(ctx, &[value; LEN]).unwrap()
}

#[test]
fn coupled_vectors_are_cut_together() {
    let ctx = fresh_context();
    let points = [1, 2].map(|seed| tame::<f32>(LEN, seed).iter().map(|x| x / 70.0).collect::<Vec<_>>());
    let [cr, ci] = points.each_ref().map(|part| GpuVec::from_slice(&ctx, part).unwrap());
    let (mut x, mut y, mut k) =
        (GpuVec::zeros(&ctx, LEN), GpuVec::zeros(&ctx, LEN), GpuVec::<u32>::zeros(&ctx, LEN));
    for _ in 0..200 {
        let (xx, yy) = (&x * &x, &y * &y);
        let is_inside = (&xx + &yy).less(4.0);
        y = &x * &y * 2.0 + &ci;
        x = xx - yy + &cr;
        k = &k + is_inside.cast::<u32>();
    }
    let count = |i: usize| {
        let orbit = std::iter::successors(Some((0f32, 0f32)), |(x, y)| {
            Some((x * x - y * y + points[0][i], x * y * 2.0 + points[1][i]))
        });
        orbit.take(200).filter(|(x, y)| x * x + y * y < 4.0).count() as u32
    };
    assert_same_bits(&k, &(0..LEN).map(count).collect::<Vec<_>>());
    let stats = ctx.stats();
    assert!(stats.compiles <= 3 && stats.launches <= 25 && stats.bytes_peak <= 8 * BYTES, "{stats:?}");
}

#[test]
fn a_heavy_body_is_not_unrolled() {
    let path = |evaluates: bool| {
        let (ctx, mut rng) = (builder().profile(true).build().unwrap(), Rng::new(1));
        let (mut price, mut total) = (GpuVec::full(&ctx, 64, 100.0f32), GpuVec::zeros(&ctx, 64));
        for _ in 0..252 {
            price = &price * (rng.normal::<f32>(&ctx, 64) * 0.01).exp();
            total = &total + &price;
            if evaluates {
                gpuvec::eval_together(&[&price, &total]).unwrap();
            }
        }
        let total = total.to_vec().unwrap();
        let draws = ctx
            .profile()
            .unwrap()
            .kernels
            .iter()
            .map(|kernel| kernel.expression.matches("random").count())
            .sum::<usize>();
        (total, draws)
    };
    let (plain, evaluated) = (path(false), path(true));
    assert_eq!((plain.1, evaluated.1), (2, 2), "the draws that were compiled");
    assert_eq!(plain.0, evaluated.0);
}

#[test]
fn a_heavy_body_that_treats_its_vectors_alike_is_one_kernel() {
    let ctx = fresh_context();
    let mut expected = [0.1f32, 0.2, 0.3, 0.4, 0.5, 0.6];
    let mut state = expected.map(|value| GpuVec::from_slice(&ctx, &[value; 64]).unwrap());
    for k in (0..6).cycle().take(6 * 200) {
        state[k] = (&state[k] - &state[(k + 1) % 6]).exp();
        expected[k] = gpuvec::math::exp(expected[k] - expected[(k + 1) % 6]);
    }
    (0..6).for_each(|k| assert_same_bits(&state[k], &[expected[k]; 64]));
    assert!(ctx.stats().compiles <= 3 && ctx.stats().launches <= 200, "{:?}", ctx.stats());
}

#[test]
fn a_loop_with_lazy_reductions_repeats_its_kernels() {
    let (ctx, mut expected) = (fresh_context(), [1u32, 2]);
    let [mut a, mut b] =
        expected.map(|value| GpuArray::from_slice(&ctx, [512, 64], &[value; 512 * 64]).unwrap());
    for _ in 0..300 {
        (a, b) = (&a * 3 + (&a * &b).sum_axis(0), &b * 5 + &a);
        let [a, b] = expected.map(std::num::Wrapping);
        expected = [a + a + a + ((a * b) << 9), (b << 2) + b + a].map(|value| value.0);
    }
    assert_same_bits(&a.flatten(), &[expected[0]; 512 * 64]);
    assert!(ctx.stats().compiles <= 10, "{:?}", ctx.stats());
}

#[test]
fn a_body_that_is_larger_than_a_kernel_repeats_its_pieces() {
    let ctx = fresh_context();
    let (mut state, mut expected) =
        ([1, 2, 3].map(|value| GpuVec::from_slice(&ctx, &[value; 64]).unwrap()), [1i32, 2, 3]);
    let mut rng = fastrand::Rng::with_seed(1);
    let lines: Vec<_> = (0..130).map(|_| [(); 3].map(|()| rng.usize(..3))).collect();
    for &[a, b, c] in lines.iter().cycle().take(40 * lines.len()) {
        state[a] = (&state[a] ^ &state[b]) * 3 + &state[c];
        expected[a] = (expected[a] ^ expected[b]).wrapping_mul(3).wrapping_add(expected[c]);
    }
    (0..3).for_each(|n| assert_same_bits(&state[n], &[expected[n]; 64]));
    assert!(ctx.stats().compiles <= 10 && ctx.stats().launches <= 200, "{:?}", ctx.stats());
}

#[test]
fn updates_of_several_vectors_share_kernels_and_are_queued_by_finish() {
    let ctx = fresh_context();
    let (mut x, mut v) = (stored(&ctx, 1.0), stored(&ctx, 0.0));
    let (mut time, mut expected) = (stored_scalar(&ctx, 0.0f32), [1.0f32, 0.0, 0.0]);
    for _ in 0..500 {
        v -= &x * 0.01 * &time;
        x += &v * 0.01;
        time += 0.01;
        expected[1] -= expected[0] * 0.01 * expected[2];
        expected[0] += expected[1] * 0.01;
        expected[2] += 0.01;
    }
    ctx.finish().unwrap();
    let stats = ctx.stats();
    assert!(stats.compiles <= 5 && stats.launches <= 50 && stats.bytes_peak <= 2 * BYTES + 1024, "{stats:?}");
    assert_same_bits(&x, &[expected[0]; LEN]);
    assert_same_bits(&v, &[expected[1]; LEN]);
    assert_eq!(ctx.stats().launches, stats.launches);
}

#[test]
fn an_update_that_waits_is_queued_by_another_threads_finish() {
    let ctx = builder().profile(true).build().unwrap();
    let (mut a, mut b) = (stored(&ctx, 1.0), stored(&ctx, 2.0));
    let calls = || ctx.profile().unwrap().kernels.iter().map(|kernel| kernel.calls).sum::<u64>();
    a += 1.0;
    b += 1.0;
    assert_eq!(calls(), 0);
    std::thread::scope(|scope| drop(scope.spawn(|| ctx.finish().unwrap())));
    assert_eq!(calls(), 1);
    assert_same_bits(&(a * b), &[6.0; LEN]);
}

#[test]
fn results_that_no_iteration_builds_on_stay_pending() {
    let ctx = fresh_context();
    let x = stored(&ctx, 1.0);
    let terms: Vec<_> = (0..3000).map(|i| (&x + i as f32).abs()).collect();
    assert_eq!(ctx.stats().launches, 0);
    let total = terms[1..].iter().fold(terms[0].clone(), |total, term| total + term);
    assert_same_bits(&total, &[(1..=3000).sum::<i32>() as f32; LEN]);
    assert!(ctx.stats().bytes_peak <= 4 * BYTES && ctx.stats().launches <= 200, "{:?}", ctx.stats());
}

#[test]
fn a_loop_can_move_from_thread_to_thread() {
    let ctx = fresh_context();
    let mut y = GpuVec::from_slice(&ctx, &[0u32; 8]).unwrap();
    for _ in 0..300 {
        y = std::thread::spawn(move || y * 3 + 1).join().unwrap();
    }
    assert_same_bits(&y, &[(0..300).fold(0u32, |y, _| y.wrapping_mul(3).wrapping_add(1)); 8]);
    assert!(ctx.stats().compiles <= 3, "{:?}", ctx.stats());
}

/// The bytes that all kernels so far have moved.
fn traffic(ctx: &Context) -> u64 {
    ctx.profile().unwrap().kernels.iter().map(|kernel| kernel.bytes).sum()
}

#[test]
fn a_row_that_is_held_does_not_make_each_assignment_copy_the_vector() {
    let ctx = builder().profile(true).build().unwrap();
    let (rows, row) = (500, |r: usize| 100 * r..100 * (r + 1));
    let mut v = GpuVec::from_slice(&ctx, &vec![0u32; 100 * rows]).unwrap();
    for r in 1..rows {
        let last = v.slice(row(r - 1));
        v.assign(row(r), &last + 1);
    }
    assert_same_bits(&v, &(0..100 * rows as u32).map(|i| i / 100).collect::<Vec<_>>());
    assert!(traffic(&ctx) <= 8 * 400 * rows as u64, "{}", traffic(&ctx));
}

#[test]
fn kept_rows_and_columns_do_not_keep_a_copy_of_the_whole_each() {
    for axis in 0..2 {
        let (ctx, side) = (builder().profile(true).build().unwrap(), 256);
        let mut a = GpuArray::from_slice(&ctx, [side, side], &vec![0u32; side * side]).unwrap();
        let kept: Vec<_> = (0..side)
            .map(|i| {
                a.assign_axis(axis, i, i as u32);
                a.slice_axis(axis, i)
            })
            .collect();
        a.assign_axis(axis, 7, 0);
        (0..side).for_each(|i| assert_eq!(kept[i].to_vec().unwrap(), vec![i as u32; side]));
        assert!(ctx.stats().bytes_peak <= 4 * BYTES && traffic(&ctx) <= 8 * BYTES, "{:?}", ctx.stats());
    }
}
