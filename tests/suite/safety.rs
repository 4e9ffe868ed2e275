//! Safe code stays inside its buffers, and loses nothing when memory is short.

use gpuvec::{ErrorKind, Function, GpuVec};

use crate::sorting::positions;
use crate::support::*;

const MIB: usize = 1 << 20;

for_types!(no_operation_shows_the_sign_of_a_nan: f32 f64 => {
    let [x, y, z] = [T::NAN, -T::NAN, 2.0].map(|value| upload(&[value; 5000]));
    let (nan, v) = (|| &y * (&x + &z), upload(&tame::<T>(5000, 1)));
    assert_same_bits(&nan().is_sign_negative(), &[false; 5000]);
    assert_eq!(nan().is_sign_negative().count().unwrap(), 0);
    assert_same_bits(&v.filter(&nan().is_sign_negative()).unwrap(), &[]);
    assert_same_bits(&v.filter(&nan().is_sign_positive()).unwrap(), &tame::<T>(5000, 1));
    assert_same_bits(&z.copysign(nan()).sorted().unwrap(), &[2.0; 5000]);
    assert_same_bits(&v.sorted_by_key(&z.copysign(nan())).unwrap().1, &tame::<T>(5000, 1));
});

for_types!(no_operation_shows_the_payload_of_a_nan: f32 f64 => {
    let signalling = T::from_bits(T::INFINITY.to_bits() + 1);
    let nans = upload(&[T::NAN, -T::NAN, signalling, -signalling]);
    assert_same_bits(&(nans.powf(0.0) + upload(&[1.0; 4]).powf(&nans)), &[2.0; 4]);
    assert_same_bits(&nans.hypot(T::INFINITY), &[T::INFINITY; 4]);
});

/// It stands for a compiler that gives one expression two values in two kernels.
fn fickle(test: &str) -> Function<1> {
    let body = format!("return get_local_id(0) + get_group_id(0) {test};");
    // SAFETY: it breaks the promise of purity on purpose, which the crate must survive.
    unsafe { Function::new("fickle", ["x"], &body) }
}

#[test]
fn a_filter_writes_exactly_its_output_whatever_a_second_evaluation_gives() {
    if on_host() {
        return;
    }
    // The two kernels share out the elements differently, but for the CPU's shape.
    let ctx = builder().device(&gpuvec::seams::with_limits(&device(), "small")).build().unwrap();
    let ones = GpuVec::from_slice(&ctx, &[1u8; TILE + 100]).unwrap();
    for test in ["< 3", "> 3"] {
        // What the pool hands out next holds sevens.
        (0..70).for_each(|size| GpuVec::full(&ctx, 256 * size, 7u8).eval().unwrap());
        let kept = ones.filter(&ones.apply(&fickle(test)).equal(1)).unwrap().to_vec().unwrap();
        assert!(kept.contains(&1) && !kept.contains(&7));
    }
}

#[test]
fn a_sort_evaluates_its_keys_once() {
    if on_host() {
        return;
    }
    let keys = GpuVec::<u8>::zeros(ctx(), 3 * TILE).apply(&fickle("& 3"));
    let order = keys.argsort::<u32>().unwrap();
    assert_eq!(order.len(), 3 * TILE);
    assert_same_bits(&order, &positions(&keys.to_vec().unwrap(), sort_order));
}

#[test]
fn a_buffer_is_taken_over_only_by_its_own_type() {
    let ctx = fresh_context();
    let a = GpuVec::from_slice(&ctx, &[1.5f32; 1000]).unwrap();
    let (doubled, is_odd) = (&a * 2.0, (GpuVec::from_slice(&ctx, &[3i32; 1000]).unwrap() & 1).equal(1));
    gpuvec::eval_together(&[&doubled, &is_odd]).unwrap();
    assert_eq!(ctx.stats().allocations, 4);
    assert_same_bits(&doubled, &[3.0; 1000]);
    assert_same_bits(&is_odd, &[true; 1000]);
}

#[test]
fn what_was_assigned_while_memory_was_full_is_read_once_it_is_free() {
    const HALF: usize = 1 << 17;
    type Change = (fn(&mut GpuVec<i32>, &GpuVec<i32>, usize), fn(&mut [i32], usize));
    let changes: [Change; 3] = [
        (|v, _, i| v.assign(i..i + HALF, i as i32), |v, i| v[i..i + HALF].fill(i as i32)),
        (|v, x, i| v.assign(i..i + HALF, x.slice(HALF..) * i as i32), |v, i| v[i..i + HALF].fill(i as i32)),
        (|v, x, i| *v += (x * i as i32).roll(1), |v, i| v.iter_mut().for_each(|x| *x += i as i32)),
    ];
    for (change, in_rust) in changes {
        let ctx = builder().memory_limit(8 * MIB as u64).build().unwrap();
        let mut expected = vec![1; 2 * HALF];
        let x = GpuVec::from_slice(&ctx, &expected).unwrap();
        let (ballast, mut v) = (GpuVec::from_slice(&ctx, &vec![0u8; 7 * MIB]).unwrap(), x.clone());
        for i in 0..15 {
            change(&mut v, &x, i);
            in_rust(&mut expected, i);
        }
        assert_error(v.to_vec(), ErrorKind::OutOfMemory, &[]);
        drop((ballast, x));
        assert_same_bits(&v, &expected);
        assert_eq!(ctx.stats().bytes_live, MIB as u64);
    }
}

#[test]
fn a_failed_read_keeps_nothing() {
    let ctx = builder().memory_limit(3 * MIB as u64).build().unwrap();
    let x = GpuVec::from_slice(&ctx, &vec![1u8; MIB]).unwrap();
    let ballast = GpuVec::from_slice(&ctx, &vec![0u8; 2 * MIB]).unwrap();
    let wide = (&x + 1).roll(1).cast::<u32>();
    drop(ballast);
    assert_error(wide.to_vec(), ErrorKind::OutOfMemory, &[]);
    assert_eq!(ctx.stats().bytes_live, MIB as u64);
    assert_eq!(wide.sum().unwrap(), 2 * MIB as u32);
}

#[test]
fn stores_that_nobody_asked_for_give_way_to_an_allocation() {
    let ctx = builder().memory_limit(100 * MIB as u64).build().unwrap();
    let x = GpuVec::from_slice(&ctx, &vec![0i32; MIB / 4]).unwrap();
    let pending: Vec<_> = (0..200).map(|i| (0..8).fold(&x + 256 * i, |x, _| x / 2)).collect();
    let check = || (0..200).for_each(|i| assert_eq!(pending[i].sum().unwrap(), (i * MIB / 4) as i32));
    (0..4).for_each(|_| check());
    assert!(ctx.stats().bytes_live > 50 * MIB as u64);
    drop(x);
    let _large = GpuVec::from_slice(&ctx, &vec![0u8; 96 * MIB]).unwrap();
    check();
}
