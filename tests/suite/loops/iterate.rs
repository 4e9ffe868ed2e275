//! `iterate` and its kin give the bits of the plain loop, in one kernel where they can.

use std::cell::RefCell;

use gpuvec::{Context, ErrorKind, GpuArray, GpuScalar, GpuVec, Rng, iterate, iterate_while, try_iterate};

use super::counted;
use crate::support::*;

fn each<T: Copy, R>(values: &[T], function: impl Fn(T) -> R) -> Vec<R> {
    values.iter().copied().map(function).collect()
}

#[test]
fn any_number_of_iterations_is_one_kernel_in_place() {
    let ctx = fresh_context();
    for (len, iterations) in [(1, 1), (5, 2), (67, 17), (1000, 0), (1000, 1000), (ROW - 1, 33)] {
        let first = tame::<f32>(len, 1);
        let state =
            (GpuVec::from_slice(&ctx, &first).unwrap(), GpuVec::from_slice(&ctx, &vec![1.0; len]).unwrap());
        let allocations = ctx.stats().allocations;
        let ((x, y), launches) =
            counted(&ctx, || iterate(iterations, state, |(x, y)| (&x + &y * 0.01, &y - x.abs() * 0.01)));
        let expected = each(&first, |x| {
            (0..iterations).fold((x, 1.0f32), |(x, y), _| (x + y * 0.01, y - x.abs() * 0.01))
        });
        assert_same_bits(&x, &each(&expected, |state| state.0));
        assert_same_bits(&y, &each(&expected, |state| state.1));
        assert_eq!((launches, ctx.stats().allocations), (u64::from(iterations > 0), allocations));
    }
    assert_eq!(ctx.stats().compiles, 1);
}

#[test]
fn a_long_vector_runs_in_lanes() {
    let first: Vec<_> = (0..600_003).map(|i| (i % 997) as f32 / 1000.0).collect();
    let x = iterate(21, upload(&first).slice(1..), |x| &x * 3.7 * (1.0 - &x));
    assert_same_bits(&x, &each(&first[1..], |x| (0..21).fold(x, |x, _| x * 3.7 * (1.0 - x))));
}

#[test]
fn parts_of_a_state_can_swap_repeat_stay_or_be_replaced() {
    let [a, b, c] = [1, 2, 3].map(|seed| wild::<i32>(70, seed));
    let (outside, twice) = (upload(&c), upload(&b));
    let first = (
        upload(&a),
        twice.clone(),
        twice,
        (upload(&a), upload(&a)),
        upload(&a).cast::<u8>(),
        upload(&a).less(0),
    );
    let (p, q, same, (replaced, copy), byte, flag) = iterate(5, first, |(p, q, same, _, byte, flag)| {
        (q.clone(), p, same, (outside.clone(), q), &byte + flag.cast::<u8>(), !flag)
    });
    for (got, expected) in [(p, &b), (q, &a), (same, &b), (replaced, &c), (copy, &b)] {
        assert_same_bits(&got, expected);
    }
    assert_same_bits(&byte, &each(&a, |a| (a as u8).wrapping_add(if a < 0 { 3 } else { 2 })));
    assert_same_bits(&flag, &each(&a, |a| a >= 0));
}

#[test]
fn a_body_can_update_look_up_and_use_pending_work_and_scalars() {
    let ctx = fresh_context();
    let (values, table) = (each(&wild::<u32>(100, 1), |x| x % 50), each(&wild::<u32>(50, 2), |x| x % 50));
    let mut sorted = table.clone();
    sorted.sort();
    let [x, edges] = [&values, &sorted].map(|data| GpuVec::from_slice(&ctx, data).unwrap());
    let (pending, total) = (&x * 3, x.sum_on_device().unwrap());
    total.eval().unwrap();
    let ((y, time), launches) = counted(&ctx, || {
        iterate(9, (x.clone(), GpuScalar::new(&ctx, 1u32)), |(mut y, mut time)| {
            y += &pending;
            y ^= &total + &time;
            time *= 3;
            (edges.searchsorted::<u32>(&(y % 50)).unwrap(), time)
        })
    });
    let iteration = |x: u32, y: u32, iteration| {
        let mixed = (y + x * 3) ^ (values.iter().sum::<u32>() + 3u32.pow(iteration));
        sorted.partition_point(|&edge| edge < mixed % 50) as u32
    };
    assert_same_bits(&y, &each(&values, |x| (0..9).fold(x, |y, n| iteration(x, y, n))));
    assert_eq!((time.get().unwrap(), launches), (3u32.pow(9), 2));
}

/// Compares a body on a vector and an `Rng` with its plain loop, and gives the launches.
fn like_the_plain_loop(iterations: usize, body: impl Fn((GpuVec<f32>, Rng)) -> (GpuVec<f32>, Rng)) -> u64 {
    static OWN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    static CONTEXT: std::sync::LazyLock<Context> = std::sync::LazyLock::new(fresh_context);
    let _alone = OWN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let first = (GpuVec::from_slice(&CONTEXT, &tame(37, 1)).unwrap(), Rng::new(5));
    let ((got, got_rng), launches) = counted(&CONTEXT, || iterate(iterations, first.clone(), &body));
    let (expected, rng) = (0..iterations).fold(first, |state, _| {
        let (x, rng) = body(state);
        x.eval().unwrap();
        (x, rng)
    });
    assert_same_bits(&got, &expected.to_vec().unwrap());
    assert_eq!(got_rng, rng);
    launches
}

#[test]
fn only_the_states_generator_advances() {
    let outside = Rng::new(5);
    let launches = like_the_plain_loop(6, |(x, mut rng)| {
        let (ctx, len) = (x.context(), x.len());
        let (again, fixed) = (rng.clone().uniform::<f32>(ctx, len), outside.clone().uniform::<f32>(ctx, len));
        let _skipped = rng.bits::<u8>(ctx, 2);
        (&x * again + fixed + rng.normal::<f32>(ctx, len).rev(), rng)
    });
    assert_eq!(launches, 1);
}

#[test]
fn a_body_that_looks_at_its_state_or_is_not_element_wise_equals_the_plain_loop() {
    type Body = fn((GpuVec<f32>, Rng)) -> (GpuVec<f32>, Rng);
    let bodies: [Body; 10] = [
        |(x, rng)| (&x - x.sum().unwrap() / 100.0, rng),
        |(x, rng)| (&x / x.max_on_device().unwrap().unwrap() - 0.1, rng),
        |(x, rng)| (&x + x.get(0).unwrap(), rng),
        |(x, rng)| (&x * 0.5 + x.roll(1), rng),
        |(x, rng)| (&x * 0.5 + x.rev(), rng),
        |(x, rng)| (x.slice(1..) + 1.0, rng),
        |(x, mut rng)| (&x + rng.uniform::<f32>(x.context(), 9).sum().unwrap(), rng),
        |(x, mut rng)| (&x + rng.uniform::<f32>(x.context(), x.len()) + rng.position() as f32, rng),
        |(x, mut rng)| (&x + rng.uniform::<f32>(x.context(), x.len()), Rng::new(9)),
        |(x, rng)| ((0..150).fold(x, |x, _| x * 0.99 + 0.5), rng),
    ];
    for (n, body) in bodies.into_iter().enumerate() {
        assert!(like_the_plain_loop(4, body) > 1, "body {n}");
    }
}

#[test]
fn loops_nest_in_one_kernel() {
    let nested = |(x, rng): (GpuVec<f32>, Rng)| {
        let (y, mut rng, _) =
            iterate(3, (x.clone(), rng, GpuScalar::new(x.context(), 1.0)), |(y, mut rng, scale)| {
                (y * 0.5 + &x * rng.uniform::<f32>(x.context(), x.len()) * &scale, rng, scale * 0.5)
            });
        let y = iterate_while(50, y, |y| y.abs().greater(1.0), |y| y * 0.5);
        (y + rng.uniform::<f32>(x.context(), x.len()) * 9.0, rng)
    };
    assert_eq!(like_the_plain_loop(7, nested), 1);

    let triple = iterate(5, upload(&[1u64, 2]), |x| iterate(6, x, |x| iterate(7, x * 3, |x| x + 1)));
    assert_same_bits(&triple, &[1u64, 2].map(|x| (0..30).fold(x, |x, _| x * 3 + 7)));
    assert!(like_the_plain_loop(3, |state| iterate(2, state, |(x, rng)| (x.roll(1) * 0.5, rng))) > 1);
}

#[test]
fn arrays_broadcast_what_they_capture_and_reshape_what_they_draw() {
    with_widest!({
        let ctx = fresh_context();
        let (values, row) = (tame::<T>(5 * 19, 1), tame::<T>(5, 2));
        let first = GpuArray::from_slice(&ctx, [5, 19], &values).unwrap().t();
        let rates = GpuVec::from_slice(&ctx, &row).unwrap();
        let ((got, _), launches) = counted(&ctx, || {
            iterate(4, (first, Rng::new(1)), |(a, mut rng)| {
                (a * &rates + rng.uniform::<T>(&ctx, 95).reshape([19, 5]) - rng.uniform::<T>(&ctx, 5), rng)
            })
        });
        let draws = Rng::new(1).uniform::<T>(&ctx, 400).to_vec().unwrap();
        let expected = |i: usize| {
            (0..4).fold(values[i % 5 * 19 + i / 5], |a, iteration| {
                a * row[i % 5] + draws[100 * iteration + i] - draws[100 * iteration + 95 + i % 5]
            })
        };
        assert_same_array(&got, &shaped(&[19, 5], (0..95).map(expected).collect()), "iterate");
        assert_eq!(launches, 1);
    });

    let shares = iterate(3, upload(&[1.0f32, 3.0, 4.0, 4.0]).reshape([2, 2]), |a| {
        &a * &a / a.sum_axis(1).insert_axis(1)
    });
    let row = |first: [f32; 2]| (0..3).fold(first, |[a, b], _| [a * a / (a + b), b * b / (a + b)]);
    assert_eq!(shares.to_vec().unwrap(), [row([1.0, 3.0]), row([4.0, 4.0])].concat());
}

#[test]
fn scalars_alone_and_empty_vectors_are_states_too() {
    let (total, _) =
        iterate(100, (GpuScalar::new(ctx(), 0), GpuScalar::new(ctx(), 1)), |(total, n)| (total + &n, n + 1));
    assert_eq!(total.get().unwrap(), 5050);
    let point = iterate_while(99, GpuArray::full(ctx(), [], 1), |x| x.less(100), |x| x * 3);
    assert_eq!(point.to_vec().unwrap(), [243]);
    assert!(iterate_while(usize::MAX, upload::<f32>(&[]), |x| x.less(1.0), |x| x + 1.0).is_empty());
    assert_eq!(iterate(3, Rng::new(1), |mut rng| (rng.bits::<u8>(ctx(), 5), rng).1).position(), 15);
}

/// Each element's iterations. It passes the test again later, if it ever failed.
fn stops_for_good(ctx: &Context, len: usize, iterations: usize, is_element_wise: bool) {
    let limits: Vec<_> = (0..len as u32).map(|i| i * 7 % 45).collect();
    let limit = GpuVec::from_slice(ctx, &limits).unwrap();
    let (made, time, rng) = iterate_while(
        iterations,
        (GpuVec::<u32>::zeros(ctx, len), GpuScalar::new(ctx, 0u32), Rng::new(1)),
        |(_, time, _)| limit.not_equal(time),
        |(made, time, mut rng)| {
            let _skipped = rng.bits::<u8>(ctx, 3);
            (if is_element_wise { made } else { made.rev().rev() } + 1, time + 1, rng)
        },
    );
    assert_same_bits(&made, &each(&limits, |limit| limit.min(iterations as u32)));
    assert_eq!((time.get().unwrap(), rng.position()), (iterations as u32, 3 * iterations as u64));
}

#[test]
fn an_element_stops_for_good_and_scalars_go_on() {
    for (len, iterations) in [(1, 9), (300, 30), (300, 200)] {
        [true, false]
            .into_iter()
            .for_each(|is_element_wise| stops_for_good(ctx(), len, iterations, is_element_wise));
    }
}

#[test]
fn a_loop_ends_once_every_element_has_stopped() {
    let first = each(&wild::<u32>(500, 1), |x| x % 1000 + 1);
    let expected = each(&first, |x| x << (x.leading_zeros() - 1));
    let test = |x: &GpuVec<u32>| x.less(1 << 30);
    assert_same_bits(&iterate_while(usize::MAX, upload(&first), test, |x| x * 2), &expected);
    assert_same_bits(&iterate_while(usize::MAX, upload(&first), test, |x| x.rev().rev() * 2), &expected);
}

/// A GPU runs blocks of iterations untested. Here the test holds again in the iteration after it fails.
#[test]
fn an_element_stops_at_any_iteration_of_a_block() {
    let ctx = builder().device(&gpuvec::seams::with_limits(&device(), "gpu")).build().unwrap();
    let stops = GpuVec::<u32>::iota(&ctx, 100);
    for iterations in [15, 16, 17, 32, 33, 48, 49, 90] {
        let first = (GpuVec::<u32>::zeros(&ctx, 100), GpuVec::full(&ctx, 100, 1u32));
        let (made, power) = iterate_while(
            iterations,
            first,
            |(made, _)| made.not_equal(&stops),
            |(made, power)| (made + 1, power * 3),
        );
        let expected: Vec<_> = (0..100).map(|stop| stop.min(iterations as u32)).collect();
        assert_same_bits(&made, &expected);
        assert_same_bits(&power, &each(&expected, |made| 3u32.wrapping_pow(made)));
    }
}

#[test]
fn a_gpu_gets_a_long_loop_in_several_launches() {
    let ctx = builder().device(&gpuvec::seams::with_limits(&device(), "gpu")).build().unwrap();
    let iterations = 3_000_000;
    let ((x, time), launches) = counted(&ctx, || {
        iterate(
            iterations,
            (GpuVec::from_slice(&ctx, &[1u32, 2]).unwrap(), GpuScalar::new(&ctx, 0u32)),
            |(x, time)| (x * 3 + &time, time + 1),
        )
    });
    assert_same_bits(
        &x,
        &[1u32, 2].map(|x| (0..iterations as u32).fold(x, |x, time| x.wrapping_mul(3).wrapping_add(time))),
    );
    assert_eq!((time.get().unwrap(), launches > 2), (iterations as u32, !on_host()));

    // The last element outlasts a launch, after which the others would pass the test again.
    let limit = GpuVec::from_slice(&ctx, &[0, 5, 2_000_000u32]).unwrap();
    let first = (GpuVec::<u32>::zeros(&ctx, 3), GpuScalar::new(&ctx, 0u32));
    let (made, time) = iterate_while(
        2 * iterations,
        first,
        |(_, time)| limit.not_equal(time),
        |(made, time)| (made + 1, time + 1),
    );
    assert_eq!((made.to_vec().unwrap(), time.get().unwrap()), (vec![0, 5, 2_000_000], 2 * iterations as u32));
}

#[test]
fn a_bodys_error_is_returned_and_a_devices_shows_at_the_next_read() {
    let short = upload(&[1]);
    assert_error(
        try_iterate(5, upload(&[1, 2]), |x| x.try_add(&short)),
        ErrorKind::InvalidInput,
        &["2 and 1"],
    );
    let growing = try_iterate(3, upload(&[0u32, 1]), |x| upload(&[1u32, 2]).gather(&x));
    assert_error(growing, ErrorKind::IndexOutOfRange, &["2"]);

    let ctx = builder().memory_limit(8192).build().unwrap();
    let ballast = GpuVec::from_slice(&ctx, &[0u8; 8192]).unwrap();
    let first = (GpuVec::<i32>::iota(&ctx, 4), GpuVec::full(&ctx, 4, 1), GpuScalar::new(&ctx, 0));
    let (x, y, time) = iterate(10, first, |(x, y, time)| (x + &y, y + &time, time + 1));
    assert_error(x.to_vec(), ErrorKind::OutOfMemory, &[]);
    drop(ballast);
    assert_eq!(
        (x.rev().sum().unwrap(), y.to_vec().unwrap(), time.get().unwrap()),
        (4 * 130 + 6, vec![46; 4], 10)
    );
}

#[test]
fn a_mask_of_another_shape_is_named() {
    let message = panic_message(|| iterate_while(3, upload(&[1, 2]), |_| upload(&[true]), |x| x + 1));
    assert!(message.contains("shape [2]") && message.contains("shape [1]"), "{message}");
}

#[test]
fn what_a_body_lets_out_or_a_panic_leaves_behind_does_no_harm() {
    let kept = RefCell::new(Vec::new());
    let x = iterate(4, upload(&[1, 2]), |x| {
        kept.borrow_mut().push(&x * 2);
        kept.borrow()[kept.borrow().len() - 1].clone()
    });
    assert_eq!([kept.borrow()[0].to_vec().unwrap(), x.to_vec().unwrap()], [[2, 4], [16, 32]]);

    let (ctx, short) = (fresh_context(), upload(&[1]));
    let mut y = GpuVec::from_slice(&ctx, &[1, 2]).unwrap();
    panic_message(|| iterate(2, y.clone(), |y| y + &short));
    y += 1;
    ctx.finish().unwrap();
    assert_eq!(ctx.stats().launches, 1);
}
