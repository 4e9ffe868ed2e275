//! A recorded function gives what the function gives, and runs only to be recorded.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gpuvec::seams::Faults;
use gpuvec::{ErrorKind, GpuArray, GpuScalar, GpuVec, Rng, iterate, record, try_iterate};

use super::counted;
use crate::support::*;

#[test]
fn each_form_is_recorded_once_whatever_the_values_seeds_and_layouts() {
    let (builder, counters) = Faults::attach(builder());
    let (ctx, calls) = (builder.build().unwrap(), AtomicUsize::new(0));
    let weights = GpuVec::from_slice(&ctx, &[2u32, 3]).unwrap() + 1;
    let function = record(|(x, scale, mut rng): (GpuArray<u32>, GpuScalar<u32>, Rng)| {
        calls.fetch_add(1, Relaxed);
        Ok((x.matvec(&weights) * scale + rng.bits::<u32>(&ctx, x.shape()[0]), rng, x))
    });
    for n in 0..12u32 {
        let (rows, mut rng) = (2 + n as usize % 2, Rng::new(n.into()));
        rng.set_position(u64::MAX - u64::from(n));
        let (data, mut after) = (wild::<u32>(2 * rows, n.into()), rng.clone());
        let draws = after.bits::<u32>(&ctx, rows).to_vec().unwrap();
        let x = GpuArray::from_slice(&ctx, [2, rows], &data).unwrap().t();
        let scale = if n < 6 { GpuScalar::new(&ctx, n) } else { stored_scalar(&ctx, n) };
        let (y, rng, same) = function.call((x.clone(), scale, rng)).unwrap();
        let sum = |i: usize| data[i].wrapping_mul(3).wrapping_add(data[rows + i].wrapping_mul(4));
        assert_same_bits(
            &y,
            &(0..rows).map(|i| sum(i).wrapping_mul(n).wrapping_add(draws[i])).collect::<Vec<_>>(),
        );
        assert_eq!((rng, same.to_vec().unwrap()), (after, x.to_vec().unwrap()));
    }
    assert_eq!(calls.load(Relaxed), 4);

    let x = GpuArray::from_slice(&ctx, [2, 2], &[1, 2, 3, 4]).unwrap();
    let call = || drop(function.call((x.clone(), GpuScalar::new(&ctx, 1), Rng::new(0))).unwrap());
    call();
    let costs = || (counters.costs().visits, ctx.stats().allocations, ctx.stats().compiles);
    let (before, (_, launches)) = (costs(), counted(&ctx, call));
    assert_eq!((costs(), launches), (before, 1));
}

#[test]
fn only_an_argument_without_clones_is_overwritten() {
    let ctx = fresh_context();
    let bump = record(|mut x: GpuVec<i32>| {
        x.assign(..1, x.slice(..1) + 1);
        Ok(x)
    });
    let first = GpuVec::from_slice(&ctx, &[0; 1000]).unwrap();
    let second = bump.call(first.clone()).unwrap();
    let (last, launches) = counted(&ctx, || (0..5).fold(second, |x, _| bump.call(x).unwrap()));
    assert_eq!((first.sum().unwrap(), last.sum().unwrap(), launches), (0, 6, 5));
}

#[test]
fn a_function_that_reads_runs_each_time_and_one_that_changes_is_refused() {
    let sums = Mutex::new(Vec::new());
    let reading = record(|x: GpuVec<i32>| x.sum().map(|sum| (sums.lock().unwrap().push(sum), x * sum).1));
    for n in 1..4 {
        assert_same_bits(&reading.call(upload(&[n, 1])).unwrap(), &[n * (n + 1), n + 1]);
    }
    assert_eq!(*sums.lock().unwrap(), [2, 3, 4]);

    let rng = Mutex::new(Rng::new(1));
    let changing = record(|x: GpuVec<f32>| Ok(x + rng.lock().unwrap().uniform::<f32>(ctx(), 1)));
    assert_error(changing.call(upload(&[0.0])), ErrorKind::InvalidInput, &["into the state"]);
}

#[test]
fn a_failed_check_gives_the_functions_error() {
    let table = upload(&[5u32, 1, 0]);
    let look_up = record(|x: GpuVec<u32>| table.gather(&x));
    for (index, found) in [(3, None), (0, Some(5)), (7, None), (2, Some(0))] {
        match (look_up.call(upload(&[1, index])), found) {
            (result, Some(found)) => assert_same_bits(&result.unwrap(), &[1, found]),
            (result, None) => assert_error(result, ErrorKind::IndexOutOfRange, &[&format!("index {index}")]),
        }
    }
    assert_error(
        try_iterate(9, upload(&[1, 2]), |x| look_up.call(x)),
        ErrorKind::IndexOutOfRange,
        &["index 5"],
    );
}

#[test]
fn recordings_and_loops_nest() {
    let calls = AtomicUsize::new(0);
    let inner =
        record(|x: GpuVec<u32>| Ok((calls.fetch_add(1, Relaxed), iterate(5, x, |x| x.roll(1) * 3)).1));
    let outer = record(|x| try_iterate(4, x, |x| inner.call(x + 1)));
    for first in [[1, 2, 3], [4, 5, 6]] {
        let step = |x: [u32; 3], _| [x[1], x[2], x[0]].map(|x| (x + 1).wrapping_mul(243));
        assert_same_bits(&outer.call(upload(&first)).unwrap(), &(0..4).fold(first, step));
    }
    assert_eq!(calls.load(Relaxed), 2);
    let constant = record(|()| Ok((GpuVec::<u32>::iota(ctx(), 3), GpuVec::<u32>::zeros(ctx(), 0))));
    assert_same_bits(
        &iterate(3, upload(&[1u32, 1, 1]), |x| x.rev() + constant.call(()).unwrap().0),
        &[3, 4, 5],
    );
}

#[test]
fn memory_that_runs_out_between_replays_fails_one_call() {
    let ctx = builder().memory_limit(16_000).build().unwrap();
    let function = record(|x: GpuVec<u32>| Ok(x.cumsum()?.rev() + &x));
    let x = GpuVec::from_slice(&ctx, &[1; 1000]).unwrap();
    let expected: Vec<_> = (2..1002).rev().collect();
    assert_same_bits(&function.call(x.clone()).unwrap(), &expected);
    let ballast = GpuVec::from_slice(&ctx, &[0u8; 9000]).unwrap();
    assert_error(function.call(x.clone()), ErrorKind::OutOfMemory, &[]);
    drop(ballast);
    assert_same_bits(&function.call(x).unwrap(), &expected);
}

#[test]
fn threads_share_one_recording() {
    let calls = AtomicUsize::new(0);
    let function = record(|x: GpuVec<u32>| {
        calls.fetch_add(1, Relaxed);
        Ok(iterate(9, x, |x| x.rev() + x.min_on_device().unwrap().unwrap()))
    });
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let function = &function;
            scope.spawn(move || {
                for n in (0..50).map(|n| 100 * thread + n) {
                    assert_same_bits(&function.call(upload(&[n, n + 1])).unwrap(), &[512 * n + 1, 512 * n]);
                }
            });
        }
    });
    assert_eq!(calls.load(Relaxed), 2);
}

#[test]
fn old_recordings_are_forgotten() {
    let ctx = fresh_context();
    let function = record(|x: GpuVec<u8>| Ok(x + GpuVec::from_slice(&ctx, &[1])?.sum_on_device()?));
    for len in 1..200 {
        assert_same_bits(&function.call(GpuVec::zeros(&ctx, len)).unwrap(), &vec![1; len]);
    }
    assert!(ctx.stats().bytes_live <= 64 * 256, "{:?}", ctx.stats());
}
