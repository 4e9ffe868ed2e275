//! Loops that are not element-wise: their launches, scalar tests, checks, side effects and failures.

use std::cell::{Cell, RefCell};

use gpuvec::seams::{Faults, driver_calls};
use gpuvec::{Context, ErrorKind, GpuArray, GpuScalar, GpuVec, Result, Rng, Team};
use gpuvec::{iterate, iterate_while, try_iterate, try_iterate_while};

use super::{WAYS, context_for, counted, ways};
use crate::support::*;

fn smooth(mut u: GpuVec<f32>) -> GpuVec<f32> {
    let len = u.len();
    u.assign(1..len - 1, (u.slice(..len - 2) + u.slice(2..)) * 0.5);
    u
}

fn smoothed(mut u: Vec<f32>, iterations: usize) -> Vec<f32> {
    for _ in 0..iterations {
        let inner: Vec<_> = u.windows(3).map(|near| (near[0] + near[2]) * 0.5).collect();
        u[1..=inner.len()].copy_from_slice(&inner);
    }
    u
}

#[test]
fn a_small_stencil_is_one_launch_and_any_takes_two_buffers() {
    for way in WAYS {
        let (ctx, first) = (context_for(way), tame::<f32>(1000, 1));
        let u = GpuVec::from_slice(&ctx, &first).unwrap();
        let (u, launches) = counted(&ctx, || iterate(301, u, smooth));
        assert_same_bits(&u, &smoothed(first, 301));
        assert_eq!(launches, if way == "launches" && !on_host() { 602 } else { 1 }, "{way}");
        assert!(ctx.stats().bytes_peak <= 2 * 4096 + 256, "{way}: {:?}", ctx.stats());
    }
}

#[test]
fn a_replay_plans_and_allocates_nothing() {
    let [few, many] = [5, 50].map(|iterations| {
        let (builder, counters) = Faults::attach(builder());
        let ctx = builder.build().unwrap();
        let (x, matrix) = (GpuVec::<u32>::iota(&ctx, 400), GpuArray::<u32>::eye(&ctx, 20));
        let x = try_iterate(iterations, x, |x| {
            let moved = x.gather(&((&x + 1) % 400))?.sorted()?.reshape([20, 20]).matmul(&matrix);
            Ok(moved.flatten().rev() + x.cumsum()?.min_on_device()?.unwrap() / 1000)
        });
        assert_eq!(x.unwrap().to_vec().unwrap(), (0..400).rev().collect::<Vec<_>>());
        (counters.costs().visits, ctx.stats().allocations, ctx.stats().compiles)
    });
    assert_eq!(few, many);
}

#[cfg(feature = "complex")]
#[test]
fn transforms_are_replayed() {
    let (first, calls) = (upload(&tame::<f32>(96, 1)), Cell::new(0));
    let body = |x: GpuVec<f32>| {
        calls.set(calls.get() + 1);
        let spectrum = x.rfft()?;
        (&spectrum * &spectrum).ifft()?.fft()?.irfft(96).map(|x| x.tanh())
    };
    let got = try_iterate(6, first.clone(), body).unwrap();
    assert_eq!(calls.get(), 2);
    assert_same_bits(&got, &(0..6).try_fold(first, |x, _| body(x)).unwrap().to_vec().unwrap());
}

#[test]
fn a_gather_from_a_table_stays_in_the_kernel() {
    let (ctx, table) = (fresh_context(), [3u32, 0, 4, 2, 1]);
    let [next, first] = [&table[..], &[0, 1, 2]].map(|data| GpuVec::from_slice(&ctx, data).unwrap());
    let (x, launches) = counted(&ctx, || try_iterate(103, first, |x| next.gather(&x)).unwrap());
    assert_same_bits(&x, &[0, 1, 2].map(|x| (0..103).fold(x, |x, _| table[x as usize])));
    assert_eq!(launches, 2, "the loop, and the look at its checks");
}

#[test]
fn parts_of_one_array_are_written_side_by_side() {
    const SIDE: usize = 100;
    let (matrix, first) = (wild::<u32>(SIDE * SIDE, 1), wild::<u32>(SIDE * 3, 2));
    let expected = (0..9).fold(first.clone(), |x, _| {
        let term = |i: usize, k: usize, j: usize| matrix[i * SIDE + j].wrapping_mul(x[j * 3 + (k + 1) % 3]);
        let sum = |n: usize| (0..SIDE).fold(0u32, |sum, j| sum.wrapping_add(term(n / 3, n % 3, j)));
        (0..SIDE * 3).map(|n| x[n] ^ sum(SIDE * 3 - 1 - n)).collect()
    });
    for ctx in ways() {
        let matrix = GpuArray::from_slice(ctx, [SIDE, SIDE], &matrix).unwrap();
        let x = iterate(9, GpuArray::from_slice(ctx, [SIDE, 3], &first).unwrap(), |x| {
            let columns = [1, 2, 0].map(|k| matrix.matmul(&x.slice((.., k..k + 1))));
            GpuArray::concat(1, &columns.each_ref()).unwrap().flip(0).flip(1) ^ x
        });
        assert_same_bits(&x.flatten(), &expected);
    }
}

#[test]
fn a_scalar_test_stops_the_whole_state_at_its_iteration() {
    for (ctx, (stop, most)) in ways()
        .iter()
        .flat_map(|ctx| [(0, 9), (1, 1), (5, 99), (70, usize::MAX), (99, 30)].map(|case| (ctx, case)))
    {
        let first =
            (GpuVec::from_slice(ctx, &[1u32, 2, 3]).unwrap(), GpuVec::<u32>::zeros(ctx, 40), Rng::new(7));
        let (x, counts, rng) = iterate_while(
            most,
            first,
            |(_, counts, _)| counts.less(stop).any_on_device().unwrap(),
            |(x, counts, mut rng)| (x.rev() * 3 + rng.bits::<u32>(ctx, 3), counts + 1, rng),
        );
        let made = most.min(stop as usize);
        let draws = Rng::new(7).bits::<u32>(ctx, 3 * made).to_vec().unwrap();
        let step = |x: [u32; 3], draws: &[u32]| {
            std::array::from_fn(|i| x[2 - i].wrapping_mul(3).wrapping_add(draws[i]))
        };
        assert_same_bits(&x, &draws.chunks(3).fold([1, 2, 3], step));
        assert_same_bits(&counts, &[made as u32; 40]);
        assert_eq!(rng.position(), 3 * made as u64);
    }
    let nothing = upload::<bool>(&[]);
    assert!(
        nothing.all_on_device().unwrap().get().unwrap() && !nothing.any_on_device().unwrap().get().unwrap()
    );
}

#[test]
fn a_scalar_test_seldom_waits() {
    let ctx = context_for("launches");
    let run = || {
        let x = iterate_while(
            usize::MAX,
            GpuVec::<u32>::zeros(&ctx, 9),
            |x| x.sum_on_device().unwrap().less(9000),
            |x| x.rev() + 1,
        );
        assert_same_bits(&x, &[1000; 9]);
    };
    let calls = driver_calls(&[], run);
    let count = |name: &str| calls.iter().filter(|call| call.contains(name)).count();
    assert!(
        count("Read") < 50 && count("NDRange") <= 3 * 1070,
        "{} waits, {} launches",
        count("Read"),
        count("NDRange")
    );
}

#[test]
fn a_failed_check_gives_the_plain_loops_error_unless_a_test_came_first() {
    for ctx in ways() {
        let table = GpuVec::<u32>::iota(ctx, 20) + 1;
        let (first, body) =
            (GpuVec::from_slice(ctx, &[0u32, 3]).unwrap(), |x: GpuVec<u32>| table.gather(&x.rev()));
        assert_same_bits(&try_iterate(17, first.clone(), body).unwrap(), &[20, 17]);
        assert_error(
            try_iterate(40, first.clone(), body),
            ErrorKind::IndexOutOfRange,
            &["index 20 (at position 1)"],
        );
        let stopped = try_iterate_while(40, first.clone(), |x| x.less(20).all_on_device(), body);
        assert_same_bits(&stopped.unwrap(), &[20, 17]);

        // A body may deal with the error, be it in a loop inside it.
        let forgiving = |x: GpuVec<u32>| Ok(try_iterate(3, x.clone(), body).unwrap_or(x - 5));
        let expected = (0..12)
            .fold([0, 3], |[a, b]: [u32; 2], _| if a.max(b) < 18 { [b + 3, a + 3] } else { [a - 5, b - 5] });
        assert_same_bits(&try_iterate(12, first, forgiving).unwrap(), &expected);
    }
}

#[test]
fn nothing_is_read_after_a_failed_check() {
    let (table, seen) = (upload(&[7u32]), RefCell::new(Vec::new()));
    let body =
        |x: GpuVec<u32>| table.gather(&x).and_then(|x| x.sum().map(|sum| (seen.borrow_mut().push(sum), x).1));
    assert_error(try_iterate(5, upload(&[1u32]), body), ErrorKind::IndexOutOfRange, &["index 1"]);
    assert!(seen.take().is_empty());
}

#[test]
fn a_side_effect_that_changes_the_graph_is_reported() {
    let (rng, counter) = (RefCell::new(Rng::new(1)), Cell::new(0.0));
    let count = || (counter.set(counter.get() + 1.0), counter.get()).1;
    let places = upload(&[1u32, 0]);
    let bodies: [&dyn Fn(GpuVec<f32>) -> Result<GpuVec<f32>>; 5] = [
        &|x| Ok(x + rng.borrow_mut().uniform::<f32>(ctx(), 2)),
        &|x| Ok(x.gather(&places)? + rng.borrow_mut().normal::<f32>(ctx(), 2)),
        &|x| Ok(x.rev() * count()),
        &|x| Ok(x + upload(&[0.0, count()])),
        &|x| Ok(if count() % 2.0 == 0.0 { x.abs() } else { -x }),
    ];
    for body in bodies {
        assert_error(try_iterate(9, upload(&[1.0, 2.0]), body), ErrorKind::InvalidInput, &["into the state"]);
    }
    assert!(panic_message(|| iterate(2, upload(&[1.0]), |x| x + count())).contains("into the state"));
    assert_same_bits(
        &iterate(9, upload(&[1, 2]), |x| x.rev() + upload(&[1, 2]).cumsum().unwrap()),
        &[19, 20],
    );
}

#[test]
fn a_body_that_reads_or_changes_shapes_runs_once_for_each_iteration() {
    let (sums, rng) = (RefCell::new(Vec::new()), RefCell::new(Rng::new(1)));
    let x = iterate(4, upload(&[1, 2]), |mut x| {
        x.assign(..1, x.slice(1..) * 2);
        sums.borrow_mut().push(x.sum().unwrap());
        x + 1
    });
    assert_eq!((x.to_vec().unwrap(), sums.take()), (vec![11, 6], vec![6, 9, 12, 15]));

    let total = iterate(5, upload(&[0u32]), |x| x ^ rng.borrow_mut().bits::<u32>(ctx(), 1).get(0).unwrap());
    assert_same_bits(
        &total,
        &[Rng::new(1).bits::<u32>(ctx(), 5).to_vec().unwrap().iter().fold(0, |a, b| a ^ b)],
    );

    let counter = Cell::new(0);
    let list = iterate(3, vec![upload(&[0])], |mut list| {
        counter.set(counter.get() + 1);
        list.push(&list[0] + counter.get());
        list
    });
    assert_eq!(list.iter().map(|x| x.get(0).unwrap()).collect::<Vec<_>>(), [0, 1, 2, 3]);

    let reading = |x: GpuVec<i32>| &x - x.get(0).unwrap().signum();
    assert_same_bits(
        &iterate_while(99, upload(&[5, 9]), |x| x.min_on_device().unwrap().unwrap().greater(1), reading),
        &[1, 5],
    );
}

#[test]
fn states_can_be_lists_empty_or_nothing() {
    let [a, b, c] = iterate(7, [1, 2, 3].map(|n| upload(&[n, 0])), |[a, b, c]| [b, c, a.rev()]);
    assert_eq!([a, b, c].map(|x| x.to_vec().unwrap()), [[2, 0], [3, 0], [0, 1]]);
    let first = (GpuArray::<i32>::zeros(ctx(), [0, 3]), upload(&[1, 2, 3]), ());
    let (empty, x, ()) =
        iterate(9, first, |(empty, x, ())| (&empty + &x, empty.sum_axis(0).flatten() + x.roll(1), ()));
    assert_eq!((empty.shape(), x.to_vec().unwrap()), (&[0, 3][..], vec![1, 2, 3]));
    iterate(3, (), |()| ());
}

#[test]
fn what_a_body_lets_out_can_be_read() {
    let kept = RefCell::new(Vec::new());
    let keys: Vec<_> = (0..3000).map(|i| i * 7 % 3000).collect();
    let last = iterate(5, upload(&keys), |x| {
        let (sorted, moved) = (x.sorted_by_key(&x).unwrap().0, x.sorted_by_key(&-&x).unwrap().1);
        kept.borrow_mut().push(smooth(sorted.cast()));
        moved
    });
    assert_same_bits(&kept.borrow()[0], &(0..3000).map(|i| i as f32).collect::<Vec<_>>());
    assert_same_bits(&last, &(0..3000).rev().collect::<Vec<_>>());
}

#[test]
fn rows_that_a_body_assigns_are_not_copies_of_the_whole() {
    let (builder, counters) = Faults::attach(Context::builder().device(&gpuvec::Device::host()));
    let ctx = builder.build().unwrap();
    let sums = iterate(3, GpuArray::full(&ctx, [200, 200], 1u32), |mut a| {
        let mut sum = GpuArray::zeros(&ctx, [200]);
        for i in 0..200 {
            sum += a.slice(i);
            a.assign(i, sum.flip(0));
        }
        a
    });
    assert_eq!(sums.get([199, 7]).unwrap(), 200 * 201 * 202 / 6);
    assert!(counters.costs().work < 3 * 12 * 200 * 200, "{:?}", counters.costs());
}

#[test]
fn a_loop_that_fails_at_any_call_goes_on_later() {
    for (way, len) in [("", 50), ("launches", 9000)] {
        let first = tame::<f32>(len, 1);
        let (builder, faults) = Faults::attach(builder().device(&gpuvec::seams::with_limits(&device(), way)));
        let ctx = builder.build().unwrap();
        for failing in 0.. {
            let state = (GpuVec::from_slice(&ctx, &first).unwrap(), GpuScalar::new(&ctx, 0));
            ctx.trim();
            faults.fail(failing..failing + 2);
            let (u, time) = iterate(6, state, |(u, time)| (smooth(u), time + 1));
            let has_failed = faults.injected().is_some();
            faults.fail(0..0);
            assert_eq!(time.get().unwrap(), 6);
            assert_same_bits(&u, &smoothed(first.clone(), 6));
            if !has_failed {
                assert!(failing > if len > 50 { 12 } else { 1 });
                break;
            }
        }
        assert_eq!(ctx.stats().bytes_live, 0);
    }
}

#[test]
fn a_loop_without_memory_stays_pending() {
    let ctx = builder().memory_limit(10_000).build().unwrap();
    let (first, ballast) = (tame::<f32>(1000, 1), GpuVec::from_slice(&ctx, &[0u8; 4000]).unwrap());
    let u = iterate(100, GpuVec::from_slice(&ctx, &first).unwrap(), smooth);
    assert_error(u.to_vec(), ErrorKind::OutOfMemory, &[]);
    drop(ballast);
    assert_same_bits(&u, &smoothed(first, 100));
}

#[test]
fn a_long_loop_is_cut_for_watchdogs() {
    let ctx = context_for("small");
    let body = |(x, y): (GpuVec<u32>, GpuVec<u32>)| (y, x.rev() * 3 + 1);
    let first = [[1, 2], [3, 4]].map(|x| GpuVec::from_slice(&ctx, &x).unwrap());
    let ((x, _), launches) = counted(&ctx, || iterate(40_001, first.into(), body));
    let step = |(x, y): ([u32; 2], [u32; 2]), _| (y, [x[1], x[0]].map(|x| x.wrapping_mul(3).wrapping_add(1)));
    assert_same_bits(&x, &(0..40_001).fold(([1, 2], [3, 4]), step).0);
    assert!(on_host() || (3..10).contains(&launches), "{launches}");
}

/// On a GPU each member's kernel wants the whole device, so some groups start late.
#[test]
fn resident_groups_share_a_device_with_other_members() {
    let is_gpu = device().kind() == gpuvec::DeviceKind::Gpu;
    let (len, iterations) = if is_gpu { (600_000, 400) } else { (200, 20) };
    let (first, contexts) = (tame::<f32>(len, 1), [(); 4].map(|()| context_for("resident")));
    let expected = smoothed(first.clone(), iterations);
    let member = |team: &Team| {
        for _ in 0..if is_gpu { 20 } else { 2 } {
            assert_same_bits(
                &iterate(iterations, GpuVec::from_slice(team.context(), &first)?, smooth),
                &expected,
            );
        }
        Ok(())
    };
    Team::run(&contexts, member).unwrap();
}
