//! `scan_axis` equals the plain loop, and `linear_recurrence` its documented order.

use std::cell::{Cell, RefCell};

use gpuvec::{ErrorKind, GpuArray, GpuScalar, GpuVec, Rng, iterate_while, scan_axis, try_scan_axis};
use ndarray::{ArrayD, Axis};

use super::{context_for, counted};
use crate::support::*;

/// Each lane's last state and its outputs.
fn by_lane<T: Copy>(
    data: &ArrayD<T>,
    axis: usize,
    first: T,
    step: impl Fn(T, T) -> (T, T),
) -> [ArrayD<T>; 2] {
    let mut outputs = data.clone();
    let lasts = outputs.map_axis_mut(Axis(axis), |mut lane| {
        lane.iter_mut().fold(first, |state, x| {
            let next;
            (next, *x) = step(state, *x);
            next
        })
    });
    [lasts, outputs]
}

#[test]
fn an_element_wise_body_is_one_launch_along_any_axis() {
    let shapes: [&[usize]; 6] = [&[77], &[1, 40], &[70, 67], &[3, 64], &[5, 33, 36], &[1100, 3]];
    for ctx in [fresh_context(), context_for("gpu")] {
        for (shape, axis, is_flipped) in
            shapes.iter().flat_map(|&shape| (0..2 * shape.len()).map(move |n| (shape, n / 2, n % 2 == 1)))
        {
            if !on_host() && is_flipped && shape.len() != 2 {
                continue;
            }
            let mut data = shaped(shape, tame::<f32>(shape.iter().product(), 1));
            let mut x = GpuArray::from_slice(&ctx, shape, data.as_slice().unwrap()).unwrap();
            if is_flipped {
                x = x.flip(axis);
                data.invert_axis(Axis(axis));
            }
            let [lasts, outputs] = by_lane(&data, axis, 1.0, |y, x| (y * 0.5 + x, y - x * x));
            let first = GpuArray::full(&ctx, lasts.shape(), 1.0);
            let ((last, got), launches) =
                counted(&ctx, || scan_axis(axis, first, x, |y, x| (&y * 0.5 + &x, y - &x * &x)));
            assert_same_array(&got, &outputs, &format!("{shape:?} along {axis}"));
            assert_same_array(&last, &lasts, &format!("{shape:?} along {axis}"));
            assert_eq!(launches, 1);
        }
    }
}

#[test]
fn a_kernel_has_scalars_draws_broadcasts_lookups_and_loops() {
    for ctx in [fresh_context(), context_for("gpu")] {
        let (lanes, steps) = (37, 45);
        let (data, drives, table) =
            (wild::<u32>(lanes * steps, 1), wild::<u8>(steps, 2), wild::<u32>(256, 3));
        let inputs = (
            GpuArray::from_slice(&ctx, [lanes, steps], &data).unwrap() ^ 1,
            GpuArray::from_slice(&ctx, [1, steps], &drives).unwrap(),
        );
        let (looked_up, first) = (
            GpuVec::from_slice(&ctx, &table).unwrap(),
            (GpuArray::zeros(&ctx, [lanes]), GpuScalar::new(&ctx, 5), Rng::new(3)),
        );
        let (((last, time, rng), (sums, signs)), launches) = counted(&ctx, || {
            scan_axis(
                1,
                first,
                inputs,
                |(y, time, mut rng): (GpuArray<u32>, GpuScalar<u32>, Rng), (x, drive)| {
                    let y = iterate_while(40, y + x, |y| y.greater(1 << 20), |y| y / 3);
                    let y = y * drive.cast::<u32>() + &time + rng.bits::<u32>(&ctx, lanes);
                    let y = looked_up.gather(&(y.flatten() & 255)).unwrap() ^ y;
                    ((y.clone(), time * 3, rng), (y.clone(), y.less(1 << 31)))
                },
            )
        });
        let draws = Rng::new(3).bits::<u32>(&ctx, lanes * steps).to_vec().unwrap();
        let mut expected = data.clone();
        for (lane, row) in expected.chunks_mut(steps).enumerate() {
            row.iter_mut().enumerate().fold(0u32, |y, (i, x)| {
                let y = std::iter::successors(Some(y.wrapping_add(*x ^ 1)), |y| Some(y / 3))
                    .find(|&y| y <= 1 << 20)
                    .unwrap();
                let y = (y * u32::from(drives[i]))
                    .wrapping_add(3u32.wrapping_pow(i as u32).wrapping_mul(5))
                    .wrapping_add(draws[i * lanes + lane]);
                *x = table[y as usize & 255] ^ y;
                *x
            });
        }
        assert_same_bits(&sums.flatten(), &expected);
        assert_same_bits(&signs.flatten(), &expected.iter().map(|&y| y < 1 << 31).collect::<Vec<_>>());
        assert_same_bits(
            &last.flatten(),
            &expected.chunks(steps).map(|row| row[steps - 1]).collect::<Vec<_>>(),
        );
        assert_eq!(
            (time.get().unwrap(), rng.position(), launches),
            (3u32.wrapping_pow(45).wrapping_mul(5), 37 * 45, 2)
        );
    }
}

#[test]
fn states_and_outputs_may_be_missing_or_have_any_shape() {
    let x = upload(&[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]).reshape([4, 3]);
    let ((), doubled) = scan_axis(1, (), x.clone(), |(), x| ((), x * 2));
    assert_same_bits(&doubled.flatten(), &(1..=12).map(|x| 2 * x).collect::<Vec<_>>());
    let (total, ()) = scan_axis(0, GpuVec::zeros(ctx(), 3), x.clone(), |total, x| (total + x.flatten(), ()));
    assert_same_bits(&total, &[22, 26, 30]);

    let calls = Cell::new(0);
    let (last, (sums, pairs, nothing)) = scan_axis(0, upload(&[0, 0, 0]), x.clone(), |y, x| {
        calls.set(calls.get() + 1);
        let y = y.roll(1) + x.flatten();
        (y.clone(), (x.sum_axis(0), y.slice(..2).reshape([2, 1]), x.slice(..0)))
    });
    assert_eq!(
        (sums.shape(), pairs.shape(), nothing.shape(), calls.get()),
        (&[4][..], &[4, 2, 1][..], &[4, 0][..], 3)
    );
    assert_eq!(
        [sums, pairs].map(|all| all.to_vec().unwrap()),
        [vec![6, 15, 24, 33], vec![1, 2, 7, 6, 15, 15, 25, 26]]
    );
    assert_same_bits(&last, &[25, 26, 27]);
}

#[test]
fn an_empty_axis_gives_the_first_state_and_empty_lanes_nothing() {
    let body = |y: GpuArray<i32>, x: GpuArray<i32>| (&y + &x, x.insert_axis(1).broadcast_to([x.len(), 2]));
    let (last, outputs) = scan_axis(1, GpuArray::full(ctx(), [3], 7), GpuArray::zeros(ctx(), [3, 0]), body);
    assert_eq!((last.to_vec().unwrap(), outputs.shape()), (vec![7; 3], &[3, 0, 2][..]));
    let (last, outputs) = scan_axis(1, GpuArray::zeros(ctx(), [0]), GpuArray::zeros(ctx(), [0, 5]), body);
    assert_eq!((last.shape(), outputs.shape()), (&[0][..], &[0, 5, 2][..]));
}

#[test]
fn a_body_that_reads_runs_once_for_each_slice() {
    let seen = RefCell::new(Vec::new());
    let (last, outputs) = scan_axis(0, upload(&[1]), upload(&[3, 4, 5, 6]).reshape([4]), |y, x| {
        seen.borrow_mut().push(x.get([]).unwrap());
        (&y * x.get([]).unwrap(), y.reshape([1]))
    });
    assert_eq!(
        (last.to_vec().unwrap(), outputs.to_vec().unwrap(), seen.take()),
        (vec![360], vec![1, 3, 12, 60], vec![3, 4, 5, 6])
    );
}

#[test]
fn mistakes_and_failed_checks_are_errors() {
    let (x, table) = (upload(&[0u32, 1, 2, 3, 4, 5]).reshape([2, 3]), upload(&[9u32; 5]));
    let wrong = |result: gpuvec::Result<((), GpuArray<u32>)>, parts: &[&str]| {
        assert_error(result, ErrorKind::InvalidInput, parts)
    };
    wrong(try_scan_axis(2, (), x.clone(), |(), x| Ok(((), x))), &["axis 2", "[2, 3]"]);
    wrong(try_scan_axis(0, (), (x.clone(), x.t()), |(), (x, _)| Ok(((), x))), &["[2, 3] and [3, 2]"]);
    wrong(try_scan_axis(1, (), x.clone(), |(), x| Ok(((), x.sum_axis(0)))), &["shape []", "axis 1"]);
    wrong(
        try_scan_axis(1, (), x.clone(), |(), x| Ok(((), x.slice(..x.get([0])? as usize)))),
        &["[0]", "[1]"],
    );
    let rng = RefCell::new(Rng::new(1));
    wrong(
        try_scan_axis(1, (), x.clone(), |(), x| Ok(((), x + rng.borrow_mut().bits::<u32>(ctx(), 2)))),
        &["into the state"],
    );
    let looked_up = try_scan_axis(1, (), x, |(), x| Ok(((), table.gather(&x.flatten())?.reshape([2]))));
    assert_error(looked_up, ErrorKind::IndexOutOfRange, &["index 5"]);
}

#[test]
fn a_long_scan_is_cut_for_watchdogs() {
    let ctx = context_for("slow");
    let data = shaped(&[3, 20], wild::<u32>(60, 1));
    let x = GpuArray::from_slice(&ctx, [3, 20], data.as_slice().unwrap()).unwrap();
    let ((last, got), launches) =
        counted(&ctx, || scan_axis(1, GpuArray::zeros(&ctx, [3]), x, |y, x| (&y * 3 + x, y)));
    let [lasts, outputs] = by_lane(&data, 1, 0, |y, x| (y.wrapping_mul(3).wrapping_add(x), y));
    assert_same_array(&got, &outputs, "outputs");
    assert_same_array(&last, &lasts, "state");
    assert!(launches > 1 || ctx.device().kind() != gpuvec::DeviceKind::Gpu);
}

/// The order of `docs/semantics.md`.
fn recurrence(a: &[f32], b: &[f32]) -> Vec<f32> {
    const CHUNK: usize = 160;
    let run = |start: Option<f32>, a: &[f32], b: &[f32]| -> Vec<f32> {
        a.iter().zip(b).scan(start, |y, (a, &b)| Some(*y.insert(y.map_or(b, |y| a * y + b)))).collect()
    };
    if b.len() <= CHUNK {
        return run(None, a, b);
    }
    let whole = a.chunks_exact(CHUNK).zip(b.chunks_exact(CHUNK));
    let (products, lasts): (Vec<f32>, Vec<f32>) =
        whole.map(|(a, b)| (a.iter().product::<f32>(), run(None, a, b)[CHUNK - 1])).unzip();
    let starts = [None].into_iter().chain(recurrence(&products, &lasts).into_iter().map(Some));
    a.chunks(CHUNK).zip(b.chunks(CHUNK)).zip(starts).flat_map(|((a, b), start)| run(start, a, b)).collect()
}

#[test]
fn a_linear_recurrence_has_its_order_and_is_near_the_plain_loop() {
    for len in [0, 1, 160, 161, 480, 30_001] {
        let b = tame::<f32>(len, 1);
        let mut a: Vec<_> = (0..len).map(|i| 0.9 + (i % 7) as f32 * 0.03).collect();
        a.iter_mut().take(1).for_each(|first| *first = f32::NAN);
        let got = upload(&b).linear_recurrence(upload(&a)).unwrap();
        assert_same_bits(&got, &recurrence(&a, &b));
        assert_same_bits(&upload(&b).linear_recurrence(0.99).unwrap(), &recurrence(&vec![0.99; len], &b));
        let (mut y, mut size) = (0.0f64, 0.0f64);
        for (i, got) in got.to_vec().unwrap().into_iter().enumerate() {
            let factor = if i == 0 { 0.0 } else { f64::from(a[i]) };
            (y, size) = (factor * y + f64::from(b[i]), factor * size + f64::from(b[i]).abs());
            assert!((f64::from(got) - y).abs() <= 1e-5 * size, "element {i} of {len}");
        }
    }
}

#[test]
fn a_linear_recurrence_of_integers_is_exact_along_any_axis() {
    for (shape, axis) in [(&[3, 500][..], 1), (&[333, 5], 0), (&[2, 1, 1, 1, 1, 1, 170, 2], 6)] {
        let (data, factors) = (shaped(shape, wild::<i32>(shape.iter().product(), 1)), upload(&[3]));
        let [_, expected] =
            by_lane(&data, axis, 0, |y: i32, x| [y.wrapping_mul(3).wrapping_add(x); 2].into());
        assert_same_array(
            &upload_array(&data).linear_recurrence_axis(axis, &factors).unwrap(),
            &expected,
            "recurrence",
        );
    }
    let x = GpuArray::<i32>::zeros(ctx(), [2, 3]);
    assert_error(x.linear_recurrence_axis(1, x.t()), ErrorKind::InvalidInput, &["[3, 2]", "[2, 3]"]);
    assert_error(x.flatten().linear_recurrence(upload(&[1])), ErrorKind::InvalidInput, &["6 and 1"]);
}
