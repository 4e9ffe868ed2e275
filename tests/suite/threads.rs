//! One context, many threads.

use std::sync::Barrier;

use gpuvec::GpuVec;
use rayon::prelude::*;

use crate::support::*;

fn on_eight_threads(work: impl Fn(i32, &Barrier) + Sync) {
    let (work, barrier) = (&work, &Barrier::new(8));
    std::thread::scope(|scope| (0..8).for_each(|t| drop(scope.spawn(move || work(t, barrier)))));
}

#[test]
fn threads_do_not_see_each_others_arguments_and_compile_once() {
    let ctx = fresh_context();
    on_eight_threads(|t, barrier| {
        barrier.wait();
        for _ in 0..200 {
            assert_same_bits(&(GpuVec::full(&ctx, 100, t) + GpuVec::full(&ctx, 100, t)), &[2 * t; 100]);
        }
    });
    assert_eq!(ctx.stats().compiles, 1);
}

#[test]
fn threads_share_pending_vectors_and_update_their_clones() {
    let ctx = fresh_context();
    for round in 0..affordable(30) as i32 {
        // Its input is dead, so whoever stores it first overwrites that.
        let shared = GpuVec::from_slice(&ctx, &[round; 500]).unwrap() * 2;
        let clones = std::sync::Mutex::new(vec![shared; 8]);
        on_eight_threads(|t, barrier| {
            let mut own = clones.lock().unwrap().pop().unwrap();
            barrier.wait();
            match t % 4 {
                0 => assert_eq!(own.sum().unwrap(), 1000 * round),
                1 => own = own.slice(..499).rev().rev(),
                2 => own.assign(..1, 2 * round),
                _ => {}
            }
            own += t;
            assert_same_bits(&own, &vec![2 * round + t; own.len()]);
        });
    }
    assert_eq!(ctx.stats().bytes_live, 0);
}

#[test]
fn threads_compile_different_kernels_at_once() {
    let ctx = fresh_context();
    let x = GpuVec::from_slice(&ctx, &[3]).unwrap();
    on_eight_threads(|t, barrier| {
        barrier.wait();
        assert_same_bits(&(0..=t).fold(x.clone(), |y, _| y * &x), &[3i32.pow(t as u32 + 2)]);
    });
    assert_eq!(ctx.stats().compiles, 8);
}

#[test]
fn a_panic_in_one_thread_leaves_the_context_usable() {
    let x = upload(&[1, 2, 3]) + 1;
    let mut own = x.clone();
    let short = upload(&[1]);
    assert!(std::thread::spawn(move || own += short).join().is_err());
    assert_same_bits(&(x + 1), &[3, 4, 5]);
}

#[test]
fn rayon_jobs_can_use_a_context_without_deadlock() {
    let len = 1 << 20;
    let sums: Vec<_> =
        (0..32i64).into_par_iter().map(|k| (GpuVec::iota(ctx(), len) * k).sum().unwrap()).collect();
    assert_eq!(sums, (0..32).map(|k| k * (0..len as i64).sum::<i64>()).collect::<Vec<_>>());
}
