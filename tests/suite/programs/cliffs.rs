//! Spellings that an `eval` in the right place could make far faster, if the planner did not do so itself.

use gpuvec::{Context, Device, ErrorKind, GpuArray, GpuVec, iterate};
use ndarray::{Array2, Array3, Axis, s};

use super::counted;
use crate::support::*;

fn matrix(ctx: &Context, side: usize, seed: u64) -> (GpuArray<i32>, Array2<i32>) {
    let data = tame(side * side, seed);
    (
        GpuArray::from_slice(ctx, [side, side], &data).unwrap(),
        Array2::from_shape_vec([side, side], data).unwrap(),
    )
}

fn launches<R>(ctx: &Context, work: impl FnOnce() -> R) -> u64 {
    let before = ctx.stats().launches;
    work();
    ctx.stats().launches - before
}

/// Checks that a program gives the same as its twin, which gets an `eval` to call, for at most twice the work.
fn assert_near_twin<T: gpuvec::Element>(
    program: impl Fn(&Context, &dyn Fn(&GpuArray<T>)) -> GpuArray<T>,
) -> gpuvec::Stats {
    let [(lazy, work, stats), (twin, most, _)] = [false, true].map(|is_eager| {
        let (ctx, counters) = counted();
        let result = program(&ctx, &|array| {
            if is_eager {
                array.eval().unwrap()
            }
        })
        .to_vec()
        .unwrap();
        (result, counters.costs().work, ctx.stats())
    });
    compare(&lazy, &twin).unwrap();
    assert!(work <= 2 * most, "{work} against {most}");
    stats
}

const SIDE: usize = 128;
const MATRIX: u64 = 4 * (SIDE * SIDE) as u64;

/// Ones, and a matrix that swaps neighbouring columns.
fn ones_and_swap(ctx: &Context) -> [GpuArray<f32>; 2] {
    let swap: Vec<_> = (0..SIDE * SIDE).map(|i| f32::from(i / SIDE == (i % SIDE) ^ 1)).collect();
    [vec![1.0; SIDE * SIDE], swap].map(|data| GpuArray::from_slice(ctx, [SIDE, SIDE], &data).unwrap())
}

#[test]
fn a_chain_of_products_before_a_loop_fits_a_tight_limit() {
    let ctx = builder().memory_limit(16 * MATRIX).build().unwrap();
    let ([mut x, mut q], mut expected) = (ones_and_swap(&ctx), [1.0f32; 2]);
    for _ in 0..100 {
        x = x.matmul(&q);
        q = &q * 0.99;
        expected = [expected[0] * expected[1], expected[1] * 0.99];
    }
    let last = iterate(3, x, |s| s + 1.0);
    assert_same_bits(&last.flatten(), &[expected[0] + 1.0 + 1.0 + 1.0; SIDE * SIDE]);
    assert!(ctx.stats().bytes_peak <= 5 * MATRIX, "{:?}", ctx.stats());
}

#[test]
fn products_with_a_changing_factor_hold_a_few_matrices() {
    let ctx = counted().0;
    let ([mut x, mut q], mut expected) = (ones_and_swap(&ctx), [1.0f32; 2]);
    let w = GpuArray::from_slice(&ctx, [2], &[1e-4f32, 0.0]).unwrap();
    for _ in 0..1000 {
        x = x.matmul(&q);
        q = &q - &q * w.slice(0);
        expected = [expected[0] * expected[1], expected[1] - expected[1] * 1e-4];
    }
    assert_same_bits(&x.flatten(), &[expected[0]; SIDE * SIDE]);
    assert!(ctx.stats().bytes_peak <= 5 * MATRIX + 256, "{:?}", ctx.stats());
}

#[test]
fn a_sum_of_products_does_not_hold_them_all() {
    let ctx = counted().0;
    let [ones, swap] = ones_and_swap(&ctx);
    let term = |k: usize| if k.is_multiple_of(3) { ones.matmul(&swap) } else { swap.matmul(&ones).abs() };
    assert_same_bits(&(0..5).map(term).sum::<GpuArray<f32>>().flatten(), &[5.0; SIDE * SIDE]);
    assert!(ctx.stats().bytes_peak <= 6 * MATRIX, "{:?}", ctx.stats());
}

#[test]
fn a_loop_whose_state_can_never_be_stored_fails_at_once() {
    let (ctx, counters) = counted();
    let first = (GpuVec::<f32>::iota(&ctx, 1 << 36), gpuvec::Rng::new(1));
    let (last, rng) =
        iterate(100_000_000, first, |(s, mut rng)| (s.rev() + rng.uniform::<f32>(&ctx, 1 << 36), rng));
    assert_error(last.get(0), ErrorKind::OutOfMemory, &["274877906944 bytes"]);
    assert_eq!(rng.position(), 100_000_000 << 36);
    assert!(counters.costs().visits < 1 << 18, "{:?}", counters.costs());
}

#[test]
fn a_plain_loop_whose_state_can_never_be_stored_keeps_a_bounded_graph() {
    let ctx = counted().0;
    let last = (0..100_000).fold(GpuVec::<f32>::iota(&ctx, 1 << 36), |s, _| s.rev() + 1.0);
    assert_error(last.get(0), ErrorKind::OutOfMemory, &["is lost"]);
    assert_same_bits(&(GpuVec::<u8>::iota(&ctx, 2) + 1), &[1, 2]);
}

fn outer_square(ctx: &Context) -> GpuArray<f32> {
    let s = GpuVec::from_slice(ctx, &tame::<f32>(SIDE, 1)).unwrap();
    s.reshape([SIDE, 1]) * &s
}

#[test]
fn a_stencil_may_start_from_a_broadcast() {
    let stats = assert_near_twin(|ctx, eval| {
        (0..300).fold(outer_square(ctx), |x, _| {
            eval(&x);
            (x.roll(0, 1) + x.roll(0, -1) + x.roll(1, 1) + x.roll(1, -1)) * 0.25
        })
    });
    assert!(stats.bytes_peak <= 2 * MATRIX + 4096 && stats.compiles <= 4, "{stats:?}");
}

#[test]
fn a_loop_that_reads_may_start_from_a_broadcast() {
    let ctx = counted().0;
    let top = tame::<f32>(SIDE, 1).iter().map(|s| s * s).fold(0.0, f32::max);
    let _last = (0..100).fold((outer_square(&ctx), top), |(x, top), _| {
        let (x, top) = (x * 0.5 + 1.0, top * 0.5 + 1.0);
        assert_eq!(x.max().unwrap(), Some(top));
        (x, top)
    });
    assert!(ctx.stats().compiles <= 4, "{:?}", ctx.stats());
}

#[test]
fn repeated_squaring_of_distances_is_cubic() {
    let (ctx, counters) = counted();
    let points = tame::<i32>(SIDE, 1);
    let p = GpuVec::from_slice(&ctx, &points).unwrap();
    let first = (p.reshape([SIDE, 1]) - &p).abs();
    let shortest = (0..3).fold(first, |d, _| (d.insert_axis(2) + d.insert_axis(0)).min_axis(1));
    // On a line, no detour is shorter.
    assert_eq!(shortest.max().unwrap(), Some(points.iter().max().unwrap() - points.iter().min().unwrap()));
    assert!(counters.costs().work <= 3 * 8 * SIDE.pow(3) as u64, "{:?}", counters.costs());
}

#[test]
fn a_filter_whose_covariance_starts_as_a_broadcast_is_steady() {
    let times = |a: &GpuArray<f32>, b: &GpuArray<f32>| (a.insert_axis(3) * b.insert_axis(1)).sum_axis(2);
    let stats = assert_near_twin(|ctx, eval| {
        let motion = GpuArray::from_slice(ctx, [1, 4, 4], &tame::<f32>(16, 1)).unwrap() * 0.002;
        (0..50).fold(GpuArray::eye(ctx, 4).broadcast_to([2000, 4, 4]), |covariance, _| {
            let half = times(&motion, &covariance);
            eval(&half);
            let next = times(&half, &motion.t()) + GpuArray::eye(ctx, 4);
            eval(&next);
            next
        })
    });
    assert!(stats.compiles <= 8, "{stats:?}");
}

#[test]
fn uploads_are_let_go_of_on_any_thread_and_in_any_number_of_contexts() {
    const LEN: usize = 1 << 15;
    let add = |sum: &GpuVec<u32>| sum + GpuVec::from_slice(sum.context(), &[1; LEN]).unwrap();
    for (contexts, moves) in [(1, true), (17, false)] {
        let mut sums: Vec<_> = (0..contexts).map(|_| GpuVec::zeros(&counted().0, LEN)).collect();
        for n in (0..contexts).cycle().take(50 * contexts) {
            sums[n] = if moves {
                std::thread::scope(|scope| scope.spawn(|| add(&sums[n])).join().unwrap())
            } else {
                add(&sums[n])
            };
        }
        for sum in &sums {
            assert_same_bits(sum, &[50; LEN]);
            assert!(sum.context().stats().bytes_peak <= 3 * 4 * LEN as u64, "{:?}", sum.context().stats());
        }
    }
}

#[test]
fn a_recursive_filter_compiles_three_kernels() {
    let ctx = fresh_context();
    let (x, rows) = matrix(&ctx, 64, 1);
    let (mut out, mut expected) = matrix(&ctx, 64, 2);
    let mut y = GpuArray::zeros(&ctx, [64]);
    for i in 0..64 {
        y = &y / 2 + x.slice(i);
        out.assign(i, &y);
        let row = if i == 0 { rows.row(0).to_owned() } else { &expected.row(i - 1) / 2 + rows.row(i) };
        expected.row_mut(i).assign(&row);
    }
    assert_same_array(&out, &expected.into_dyn(), "filtered");
    assert!(ctx.stats().compiles <= 3 && ctx.stats().launches == 64, "{:?}", ctx.stats());
}

#[test]
fn a_wide_filter_stores_its_pending_input_once() {
    let ctx = counted().0;
    let (image, pixels) = matrix(&ctx, 64, 1);
    let rows: Vec<_> = (0..78).map(|i: usize| i.saturating_sub(7).min(63)).collect();
    let indices = GpuVec::<u32>::from_indices(&ctx, &rows).unwrap();
    let padded = image.take(0, &indices).unwrap().take(1, &indices).unwrap();
    let taps = || (0..15 * 15).map(|n| (n / 15, n % 15, n as i32));
    let sum: GpuArray<i32> = taps().map(|(i, j, tap)| padded.slice((i..i + 64, j..j + 64)) * tap).sum();
    let expected = |(y, x)| taps().map(|(i, j, tap)| pixels[[rows[y + i], rows[x + j]]] * tap).sum();
    assert_same_array(&sum, &Array2::from_shape_fn([64, 64], expected).into_dyn(), "filtered");
    assert!(ctx.stats().launches <= 15, "{:?}", ctx.stats());
}

#[test]
fn transposes_and_reshapes_in_a_loop_cost_the_same_each_time() {
    let (ctx, counters) = counted();
    let (a, data) = matrix(&ctx, 8, 1);
    let (mut a, mut expected) = (a + 1, data + 1);
    for _ in 0..1000 {
        a = a.t().reshape([4, 16]).t().reshape([8, 8]);
        for shape in [[4, 16], [8, 8]] {
            expected = Array2::from_shape_vec(shape, expected.t().iter().copied().collect()).unwrap();
        }
    }
    assert_same_array(&a, &expected.into_dyn(), "shuffled");
    let costs = counters.costs();
    assert!(
        costs.visits <= 1000 * 40 && costs.work <= 1000 * 64 * 50 && ctx.stats().compiles <= 6,
        "{costs:?} {:?}",
        ctx.stats()
    );
}

#[test]
fn a_temporary_view_does_not_make_an_assignment_copy_its_target() {
    let (ctx, counters) = counted();
    let (mut a, mut expected) = matrix(&ctx, SIDE, 1);
    for i in 0..SIDE {
        a.assign(i, a.t().slice(i));
        let column = expected.column(i).to_owned();
        expected.row_mut(i).assign(&column);
    }
    assert_same_array(&a, &expected.into_dyn(), "mirrored");
    assert!(
        counters.costs().work <= 10 * (SIDE * SIDE) as u64 && ctx.stats().bytes_peak <= MATRIX + 4096,
        "{:?}",
        counters.costs()
    );
}

#[test]
fn old_values_stay_readable_through_any_number_of_assignments() {
    let ctx = fresh_context();
    let (mut a, mut expected) = matrix(&ctx, 32, 1);
    let mut history = Vec::new();
    for i in 0..32 {
        history.push((if i % 2 == 0 { a.clone() } else { a.t().t() }, expected.clone()));
        a.assign((i, 1..), i as i32);
        expected.slice_mut(s![i, 1..]).fill(i as i32);
    }
    assert!(ctx.stats().bytes_peak <= 8 * 4 * 32 * 32, "{:?}", ctx.stats());
    history.push((a, expected));
    fastrand::Rng::with_seed(1).shuffle(&mut history);
    history
        .into_iter()
        .for_each(|(old, expected)| assert_same_array(&old, &expected.into_dyn(), "an old value"));
}

#[test]
fn an_assignment_from_the_same_or_other_positions_is_one_launch() {
    let ctx = fresh_context();
    let ((mut a, mut expected), (b, other)) = (matrix(&ctx, 20, 1), matrix(&ctx, 20, 2));
    let allocations = ctx.stats().allocations;
    assert_eq!(launches(&ctx, || a.assign(1.., a.slice(1..) - b.slice(1..))), 1);
    assert_eq!(launches(&ctx, || a.assign(0, a.slice(1))), 1);
    assert_eq!(launches(&ctx, || a.assign((.., 2), a.slice((.., 3)))), 1);
    assert_eq!(launches(&ctx, || a.assign(5.., a.slice(5..) * (2 * b.slice((3, 4))))), 1);
    assert_eq!(ctx.stats().allocations, allocations);
    // Slices that outlive the statement must keep their elements.
    assert_eq!(launches(&ctx, || a.assign(..19, &a.slice(..19) + 1)), 1);
    assert_eq!(launches(&ctx, || a.assign(7, a.slice(7).abs())), 1);

    expected.slice_mut(s![1.., ..]).zip_mut_with(&other.slice(s![1.., ..]), |a, b| *a -= b);
    let row = expected.row(1).to_owned();
    expected.row_mut(0).assign(&row);
    let column = expected.column(3).to_owned();
    expected.column_mut(2).assign(&column);
    expected.slice_mut(s![5.., ..]).mapv_inplace(|a| a * 2 * other[[3, 4]]);
    expected.slice_mut(s![..19, ..]).mapv_inplace(|a| a + 1);
    expected.row_mut(7).mapv_inplace(i32::abs);
    assert_same_array(&a, &expected.into_dyn(), "assigned");
}

#[test]
fn a_step_of_a_wave_is_three_launches() {
    const N: usize = 40;
    let ctx = fresh_context();
    let [mut ex, mut ey, mut hz] = [1, 2, 3].map(|seed| matrix(&ctx, N, seed).0);
    let mut e = Array3::from_shape_fn([3, N, N], |(k, i, j)| tame::<i32>(N * N, k as u64 + 1)[i * N + j]);
    for _ in 0..5 {
        ey.assign(1.., ey.slice(1..) - (hz.slice(1..) - hz.slice(..N - 1)) / 2);
        ex.assign((.., 1..), ex.slice((.., 1..)) - (hz.slice((.., 1..)) - hz.slice((.., ..N - 1))) / 2);
        let inner = (..N - 1, ..N - 1);
        hz.assign(
            inner,
            hz.slice(inner)
                - (ex.slice((..N - 1, 1..)) - ex.slice(inner) + ey.slice((1.., ..N - 1)) - ey.slice(inner))
                    / 2,
        );
        for (i, j) in (0..N - 1).flat_map(|i| (0..N).map(move |j| (i, j))) {
            e[[1, i + 1, j]] -= (e[[2, i + 1, j]] - e[[2, i, j]]) / 2;
            e[[0, j, i + 1]] -= (e[[2, j, i + 1]] - e[[2, j, i]]) / 2;
        }
        for (i, j) in (0..N - 1).flat_map(|i| (0..N - 1).map(move |j| (i, j))) {
            e[[2, i, j]] -= (e[[0, i, j + 1]] - e[[0, i, j]] + e[[1, i + 1, j]] - e[[1, i, j]]) / 2;
        }
    }
    assert_eq!((ctx.stats().launches, ctx.stats().allocations), (15, 3));
    for (got, expected) in [ex, ey, hz].iter().zip(e.axis_iter(Axis(0))) {
        assert_same_array(got, &expected.to_owned().into_dyn(), "a field");
    }
}

#[test]
fn looking_at_the_counters_changes_none_of_them() {
    let [watched, unwatched] = [true, false].map(|looks| {
        let ctx = Context::on(&Device::host()).unwrap();
        let ([mut x, mut v], mut expected) =
            ([1.0f32, 0.0].map(|x| GpuVec::from_slice(&ctx, &[x; 100]).unwrap()), [1.0f32, 0.0]);
        for _ in 0..200 {
            v -= &x * 0.1;
            looks.then(|| ctx.stats());
            x += &v * 0.1;
            looks.then(|| ctx.stats());
            expected[1] -= expected[0] * 0.1;
            expected[0] += expected[1] * 0.1;
        }
        assert_same_bits(&x, &[expected[0]; 100]);
        ctx.stats()
    });
    assert!(watched == unwatched && watched.launches <= 10, "{watched:?}");
}
