//! How many launches, compiles and bytes chains and loops take.

use gpuvec::{Context, GpuScalar, GpuVec};

use crate::support::*;

const LEN: usize = 1 << 14;
const BYTES: u64 = 4 * LEN as u64;

fn stored(ctx: &Context, value: f32) -> GpuVec<f32> {
    GpuVec::from_slice(ctx, &[value; LEN]).unwrap()
}

#[test]
fn a_chain_is_one_kernel_and_allocates_only_its_result() {
    let ctx = fresh_context();
    let [a, b, c, d] = [2.0, 3.0, 5.0, 7.0].map(|value| stored(&ctx, value));
    let held = &a * &b;
    let result = (&held + &c) * (&a - &d) + 2.5 * &b;
    assert_eq!(ctx.stats().launches, 0);

    assert_same_bits(&result, &[-47.5; LEN]);
    let stats = ctx.stats();
    assert_eq!((stats.launches, stats.compiles, stats.allocations, stats.bytes_peak), (1, 1, 5, 5 * BYTES));
}

#[test]
fn reductions_and_scans_fuse_with_their_expression() {
    let ctx = fresh_context();
    let [a, b] = [2.0, 5.0].map(|value| stored(&ctx, value));
    let difference = &a - &b;
    assert_eq!(difference.dot(&difference).unwrap(), 9.0 * LEN as f32);
    assert_eq!((&a * &b).argmax().unwrap(), Some(0));
    assert_eq!(ctx.stats().launches, 2);
    assert_eq!((&a + &b).var(0).unwrap(), 0.0);
    assert!(ctx.stats().bytes_peak < 3 * BYTES);

    let before = ctx.stats().launches;
    assert_eq!((&b - &a).cumsum().unwrap().get(LEN - 1).unwrap(), 3.0 * LEN as f32);
    assert_eq!(ctx.stats().launches, before + 1);
}

#[test]
fn generators_never_get_a_buffer_unasked() {
    let ctx = fresh_context();
    let x = GpuVec::<i32>::iota(&ctx, LEN);
    for _ in 0..3 {
        assert_eq!((&x + GpuVec::full(&ctx, LEN, 1)).max().unwrap(), Some(LEN as i32));
        assert_eq!(x.slice(5..).rev().get(0).unwrap(), LEN as i32 - 1);
    }
    assert!(ctx.stats().bytes_peak < BYTES / 8);
}

#[test]
fn scalars_and_lengths_never_cause_a_compile() {
    let ctx = fresh_context();
    for len in 1..200 {
        let [a, b] = [1, 2].map(|value| GpuVec::from_slice(&ctx, &vec![value; len]).unwrap());
        assert_same_bits(&(&a + &b + len as i32), &vec![3 + len as i32; len]);
    }
    assert_eq!(ctx.stats().compiles, 1);
}

#[test]
fn a_steady_loop_allocates_nothing() {
    let ctx = fresh_context();
    let [a, b] = [1.0, 2.0].map(|value| stored(&ctx, value));
    let iteration = || {
        let c = &a + &b;
        c.eval().unwrap();
        assert_eq!(c.dot(&a).unwrap(), 3.0 * LEN as f32);
    };
    iteration();
    let allocations = ctx.stats().allocations;
    (0..50).for_each(|_| iteration());
    assert_eq!(ctx.stats().allocations, allocations);
    assert!(ctx.stats().bytes_pooled >= BYTES);

    ctx.trim();
    assert_eq!((ctx.stats().bytes_pooled, ctx.stats().bytes_live), (0, 2 * BYTES));
}

#[test]
fn a_reduction_over_many_vectors_never_has_too_many_arguments() {
    let ctx = fresh_context();
    let ones: Vec<_> = (0..2000).map(|_| GpuVec::from_slice(&ctx, &[1i32; 8]).unwrap()).collect();
    assert_same_bits(&ones.iter().fold(GpuVec::zeros(&ctx, 8), |sum, one| sum + one), &[2000; 8]);
    assert!(ctx.stats().compiles <= 4 && ctx.stats().launches <= 200, "{:?}", ctx.stats());
}

#[test]
fn a_wide_tree_is_split() {
    let ctx = fresh_context();
    let mut level: Vec<_> = (0..256).map(|i| GpuVec::from_slice(&ctx, &[i; 3]).unwrap()).collect();
    while level.len() > 1 {
        level = level
            .chunks(4)
            .map(|four| four[0].less(&four[1]).select(&four[2] + &four[3], &four[0]))
            .collect();
    }
    let mut expected: Vec<_> = (0..256).collect();
    while expected.len() > 1 {
        expected = expected.chunks(4).map(|x| if x[0] < x[1] { x[2] + x[3] } else { x[0] }).collect();
    }
    assert_same_bits(&level[0], &[expected[0]; 3]);
}

#[test]
fn a_long_loop_needs_no_eval() {
    if !has::<f64>() {
        return;
    }
    for is_read in [true, false] {
        let ctx = fresh_context();
        let (mut y, mut expected) = (GpuVec::from_slice(&ctx, &[1e-60f64; 100]).unwrap(), 1e-60);
        for _ in 0..100_000 {
            y = &y + &y * 0.002;
            expected += expected * 0.002;
        }
        if is_read {
            assert_same_bits(&y, &[expected; 100]);
        }
        let stats = ctx.stats();
        assert!(stats.compiles <= 3 && stats.allocations == 1 && stats.launches <= 12_000, "{stats:?}");
    }
}

#[test]
fn a_vector_that_is_computed_again_gets_stored() {
    type Read = fn(&GpuVec<f32>) -> f32;
    let reads: [Read; 3] =
        [|c| c.to_vec().unwrap()[0], |c| c.max().unwrap().unwrap(), |c| c.cumsum().unwrap().get(0).unwrap()];
    for (read, starts_lazy) in reads.into_iter().zip([false, true, false]) {
        let ctx = fresh_context();
        let a = stored(&ctx, 0.5);
        let mut b = if starts_lazy { GpuVec::zeros(&ctx, LEN) } else { stored(&ctx, 0.0) };
        for iteration in 1..=100 {
            b = &b + 1.0;
            assert_eq!(read(&(&b + &a)), iteration as f32 + 0.5);
        }
        assert!(ctx.stats().compiles <= 5, "{:?}", ctx.stats());
    }
}

#[test]
fn an_update_and_its_reduction_are_one_pass_in_place() {
    let ctx = fresh_context();
    let (mut r, ap) = (stored(&ctx, 5.0), stored(&ctx, 1.0));
    r = &r - &ap * 2.0;
    assert_eq!(r.dot(&r).unwrap(), 9.0 * LEN as f32);
    assert_same_bits(&r, &[3.0; LEN]);
    assert_eq!(ctx.stats().launches, 1);
    assert!(ctx.stats().bytes_peak < 3 * BYTES);
}

#[test]
fn compound_assignment_works_in_place() {
    let ctx = fresh_context();
    let (mut y, x) = (stored(&ctx, 0.0), stored(&ctx, 1.0));
    for _ in 0..10_000 {
        y += &x;
    }
    assert_same_bits(&y, &[10_000.0; LEN]);
    let stats = ctx.stats();
    assert!(stats.launches <= 110 && stats.allocations == 2 && stats.compiles <= 2, "{stats:?}");
}

#[test]
fn an_update_never_changes_another_vector() {
    let mut a = upload(&[1, 2]);
    let (pending, clone, slice) = (&a + 1, a.clone(), a.slice(1..));
    a += 5;
    assert_same_bits(&a, &[6, 7]);
    assert_same_bits(&pending, &[2, 3]);
    assert_same_bits(&clone, &[1, 2]);
    assert_same_bits(&slice, &[2]);
}

#[test]
fn a_pending_graph_does_not_hoard_dead_buffers() {
    let ctx = fresh_context();
    let mut total = GpuVec::zeros(&ctx, LEN);
    for _ in 0..40 {
        total = &total + stored(&ctx, 1.0);
    }
    assert_same_bits(&total, &[40.0; LEN]);
    assert!(ctx.stats().bytes_peak <= 4 * BYTES && ctx.stats().launches <= 20, "{:?}", ctx.stats());
}

#[test]
fn several_results_share_one_kernel() {
    let ctx = fresh_context();
    let (a, other_len) = (stored(&ctx, 3.0), GpuVec::full(&ctx, 2, 1u8));
    let common = &a * &a;
    let (sum, mask) = (&common + 1.0, common.less(10.0));
    gpuvec::eval_together(&[&sum, &other_len, &mask, &sum, &a]).unwrap();
    assert_same_bits(&sum, &[10.0; LEN]);
    assert_same_bits(&mask, &[true; LEN]);
    assert_eq!(ctx.stats().launches, 2);
}

#[test]
fn arithmetic_on_device_scalars_fuses_into_its_user() {
    let ctx = fresh_context();
    let x = stored(&ctx, 2.0);
    let scale = (x.dot_on_device(&x).unwrap() / x.sum_on_device().unwrap()).powi(3);
    assert_same_bits(&(&x * &scale), &[16.0; LEN]);
    assert_eq!(ctx.stats().launches, 2);

    let mut total = GpuScalar::new(&ctx, 0.0);
    (0..1000).for_each(|_| total += &scale);
    assert_eq!(total.get().unwrap(), 8000.0);
    assert!(ctx.stats().compiles <= 7, "{:?}", ctx.stats());
}

#[test]
fn a_stencil_loop_repeats_its_programs() {
    let ctx = fresh_context();
    let (mut u, mut expected) = (GpuVec::from_slice(&ctx, &tame(100, 1)).unwrap(), tame::<f32>(100, 1));
    for _ in 0..200 {
        u.assign(1..99, (u.slice(..98) + u.slice(2..)) * 0.5);
        let old = expected.clone();
        (1..99).for_each(|i| expected[i] = (old[i - 1] + old[i + 1]) * 0.5);
    }
    assert_same_bits(&u, &expected);
    assert_eq!((ctx.stats().compiles, ctx.stats().allocations), (2, 2));
}

#[test]
fn small_assignments_do_not_copy_the_vector() {
    let ctx = fresh_context();
    let mut v = stored(&ctx, 1.0);
    for i in 1..100 {
        v.assign(i..=i, v.slice(i - 1..i) + 1.0);
        v.assign(LEN - 1.., v.slice(i..=i));
    }
    assert_eq!([0, 99, 100, LEN - 1].map(|i| v.get(i).unwrap()), [1.0, 100.0, 1.0, 100.0]);
    assert!(ctx.stats().bytes_peak < 2 * BYTES);
}

#[test]
fn a_checked_index_vector_is_not_checked_again_until_it_is_written() {
    let ctx = fresh_context();
    let (x, mut indices) = (stored(&ctx, 1.0), GpuVec::from_slice(&ctx, &[0u32, 5, 9]).unwrap());
    for _ in 0..10 {
        assert_eq!((x.gather(&indices).unwrap() * 2.0).sum().unwrap(), 6.0);
    }
    assert_eq!(ctx.stats().launches, 11);

    indices.set(1, LEN as u32).unwrap();
    assert!(x.gather(&indices).is_err());
    indices.write(&[1, 2, 3]).unwrap();
    assert!(x.gather(&indices).is_ok());
    indices.write(&[1, 2, u32::MAX]).unwrap();
    assert!(x.gather(&indices).is_err());
}

#[test]
fn the_source_of_an_expression_can_be_seen() {
    let ctx = fresh_context();
    let x = GpuVec::from_slice(&ctx, &[1.0f32, 2.0]).unwrap();
    let source = (&x * 0.5).opencl_source().unwrap();
    assert!(
        source.contains("mul_f32(x0, x1)") && !source.contains("double") && !source.contains("fp64"),
        "{source}"
    );
    assert_eq!((x.opencl_source(), ctx.stats().launches), (None, 0));
}

#[test]
fn a_profile_counts_each_kernel() {
    let ctx = builder().profile(true).build().unwrap();
    let x = stored(&ctx, 1.0);
    (0..3).for_each(|_| (&x * 2.0 + &x).eval().unwrap());
    let profile = ctx.profile().unwrap();
    let [kernel] = &profile.kernels[..] else { panic!("{profile}") };
    assert_eq!(
        (&*kernel.expression, kernel.calls, kernel.bytes),
        ("add(mul(v0, s1), v0): f32", 3, 6 * BYTES)
    );
    assert!(!kernel.time.is_zero() && profile.to_string().contains("GB/s"));
    assert!(fresh_context().profile().is_none());
}

#[test]
fn a_profile_counts_a_small_table_and_a_stencil_once() {
    let ctx = builder().profile(true).build().unwrap();
    let (x, table) = (stored(&ctx, 1.0), GpuVec::from_slice(&ctx, &[2.0f32; 4]).unwrap());
    (x.slice(1..) + x.slice(..x.len() - 1)).eval().unwrap();
    (&x * table.tile(x.len() / 4)).eval().unwrap();
    for kernel in ctx.profile().unwrap().kernels {
        assert!(kernel.bytes < 5 * BYTES / 2, "{kernel:?}");
    }
}

#[test]
fn the_environment_switches_on_the_profile_and_the_dump() {
    if child_role().is_some() {
        return assert_eq!((GpuVec::try_from([1, 2]).unwrap() * 2).sum().unwrap(), 6);
    }
    let printed =
        pass(child("sum").env("GPUVEC_PROFILE", "1").env("GPUVEC_DUMP", "1").env("GPUVEC_DISK_CACHE", "0"));
    assert!(printed.contains("gpuvec profile on") && printed.contains("reduce(add) of"), "{printed}");
    assert_eq!(printed.contains("KERNEL reduce"), !on_host());
}

#[test]
fn a_small_buffer_that_dies_stores_nothing_large() {
    let ctx = fresh_context();
    let x = GpuVec::from_slice(&ctx, &[1u8; 1 << 16]).unwrap();
    let held = x.reshape([256, 256]) + GpuVec::from_slice(&ctx, &[2; 256]).unwrap();
    assert_eq!(held.max().unwrap(), Some(3));
    assert!(ctx.stats().bytes_peak < 1 << 17, "{:?}", ctx.stats());
}
