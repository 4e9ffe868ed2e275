//! A caller's mistakes, and lengths that no device can hold.

use gpuvec::{Context, Device, Error, ErrorKind, Event, GpuScalar, GpuVec, PinnedVec};

use crate::support::*;

#[test]
fn the_public_types_can_be_shared() {
    fn is_shareable<T: Clone + Send + Sync + std::fmt::Debug>(_: Option<T>) {}
    is_shareable::<(GpuVec<f32>, GpuScalar<f32>, Context, Device, Error, Event)>(None);
    let boxed: Box<dyn std::error::Error + Send + Sync> = upload(&[1]).get(1).unwrap_err().into();
    assert_eq!(boxed.to_string(), "index 1 is out of range for length 1");
}

#[test]
fn unequal_lengths_are_named() {
    let (mut a, b) = (upload(&[0.0f32; 1000]), upload(&[0.0f32; 999]));
    assert_eq!(panic_message(|| &a + &b), "cannot add vectors of lengths 1000 and 999");
    assert_eq!(panic_message(|| a -= &b), "cannot subtract vectors of lengths 1000 and 999");
    assert_eq!(panic_message(|| a.less(&b)), "cannot apply less to vectors of lengths 1000 and 999");
    assert!(panic_message(|| a.saxpy(1.0, &b)).contains("1000 and 999"));
    assert!(panic_message(|| a.is_nan().select(1.0, &b)).contains("1000 and 999"));
    for result in [
        a.try_add(&b),
        a.try_sub(&b),
        a.try_mul(&b),
        a.try_div(&b),
        a.try_rem(&b),
        a.try_mul_add(1.0, &b),
        a.filter(&b.is_nan()),
    ] {
        assert_error(result, ErrorKind::InvalidInput, &["1000 and 999"]);
    }
    for result in [
        a.try_saxpy(1.0, &b),
        a.dot(&b).map(drop),
        a.write(&[0.0; 999]),
        a.read_into(&mut [0.0; 999]),
        a.try_assign(.., &b),
    ] {
        assert_error(result, ErrorKind::InvalidInput, &["1000", "999"]);
    }
    assert_same_bits(&a, &[0.0; 1000]);
}

#[test]
fn ranges_that_do_not_fit_are_named() {
    let mut v = upload(&[1, 2, 3]);
    assert_eq!(panic_message(|| v.slice(1..4)), "the range 1..4 does not fit a vector of length 3");
    assert!(panic_message(|| v.assign(4.., 0)).contains("4..3"));
    assert!(panic_message(|| v.step_by(0)).contains("step by 0"));
    assert_error(v.try_slice(..=usize::MAX), ErrorKind::InvalidInput, &["18446744073709551616"]);
    assert_error(v.set(3, 0), ErrorKind::IndexOutOfRange, &["index 3"]);
    assert_error(GpuVec::<i32>::concat(&[]), ErrorKind::InvalidInput, &["no vectors"]);
}

#[test]
fn contexts_do_not_mix() {
    let other = fresh_context();
    let (mut a, b) = (upload(&[0u32]), GpuVec::from_slice(&other, &[0u32]).unwrap());
    let results = [
        a.try_add(&b),
        a.try_add(GpuScalar::new(&other, 1)),
        a.gather(&b),
        a.segment_sums(&b),
        a.searchsorted(&b),
        GpuVec::concat(&[&a, &b]),
    ];
    let mut pinned = PinnedVec::zeros(&other, 1).unwrap();
    let others = [
        a.try_assign(.., &b),
        a.scatter(&b, 1),
        a.scatter(&a.clone(), &b),
        a.download(&mut pinned).map(drop),
    ];
    for result in results.into_iter().map(|result| result.map(drop)).chain(others) {
        assert_error(
            result,
            ErrorKind::InvalidInput,
            &[&format!("{:?}", ctx()), &format!("{other:?}"), "to_context"],
        );
    }
    assert_same_bits(&(&a + b.to_context(ctx()).unwrap() + 1), &[1]);
}

#[test]
fn a_panic_points_at_the_callers_line() {
    if child_role().is_some() {
        let (mut a, b) = (upload(&[1.0f32]), upload(&[1.0f32; 2]));
        panic_message(|| &a + &b);
        panic_message(|| a *= &b);
        panic_message(|| a.hypot(&b));
        panic_message(|| a.saxpy(1.0, &b));
        panic_message(|| a.slice(2..));
        panic_message(|| a.assign(.., &b));
        return;
    }
    let printed = pass(&mut child("mistakes"));
    assert_eq!(printed.matches(&format!("panicked at {}", file!())).count(), 6, "{printed}");
}

#[test]
fn absurd_lengths_are_refused_at_once() {
    let ctx = fresh_context();
    for len in [1 << 42, usize::MAX] {
        let mut v = GpuVec::<f32>::iota(&ctx, len) + 1.0;
        let (mask, indices) = (v.less(1.0), GpuVec::<u64>::zeros(&ctx, len));
        v += 1.0;
        v.assign(1..3, 0.0);
        let vectors = [
            v.cumsum(),
            v.exclusive_cumsum(),
            v.sorted(),
            v.unique(),
            v.filter(&mask),
            v.gather(&indices),
            GpuVec::concat(&[&v, &v]),
        ];
        let others = [
            v.eval(),
            v.to_vec().map(drop),
            v.sum().map(drop),
            v.argmax().map(drop),
            v.median().map(drop),
            mask.count().map(drop),
        ];
        let bins = [
            indices.bincount(3).map(drop),
            GpuVec::<u32>::zeros(&ctx, 0).bincount(len).and_then(|bins| bins.eval()),
            PinnedVec::<f32>::zeros(&ctx, len).map(drop),
        ];
        for result in vectors.into_iter().map(|result| result.map(drop)).chain(others).chain(bins) {
            assert_error(result, ErrorKind::OutOfMemory, &["bytes"]);
        }
        assert_same_bits(&v.slice(..4), &[2.0, 0.0, 0.0, 5.0]);
    }
    // Only that slice was ever computed.
    assert_eq!((ctx.stats().launches, ctx.stats().bytes_peak), (2, 256));
}

#[test]
fn a_device_without_f64_says_so_and_still_runs_f32() {
    if on_host() {
        return assert!(device().has_f64());
    }
    let device = gpuvec::seams::with_limits(&device(), "no-f64");
    let ctx = builder().device(&device).build().unwrap();
    let x = GpuVec::from_slice(&ctx, &[1.0f32, 2.0]).unwrap();
    assert!(!device.has_f64());
    assert_error(x.cast::<f64>().to_vec(), ErrorKind::Unsupported, &["f64"]);
    assert_same_bits(&(&x * 0.5), &[0.5, 1.0]);
    assert_eq!((x.var(0).unwrap(), x.norm_on_device().unwrap().get().unwrap()), (0.25, 5f32.sqrt()));
}
