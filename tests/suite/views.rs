//! Slices, assignments and rearrangements.

use gpuvec::{GpuVec, Number};
use proptest::prelude::*;

use crate::support::*;

for_types!(views_compose: u8 f32 f64 => check(60, (0..3000usize, any::<[(u8, u16, u16); 3]>()), |(len, moves)| {
    let mut expected = wild::<T>(len, 1);
    let (mut view, mut generated) = (upload(&expected), GpuVec::<u32>::iota(ctx(), len));
    let mut origins: Vec<_> = (0..len as u32).collect();
    for (kind, a, b) in moves {
        let start = usize::from(a) % (expected.len() / 2 + 1);
        let (end, step) = (expected.len() - usize::from(b) % (expected.len() / 2 + 1), 1 + usize::from(a % 5));
        let kept: Vec<_>;
        (view, generated, kept) = match kind % 3 {
            0 => (view.slice(start..end), generated.slice(start..end), (start..end).collect()),
            1 => (view.step_by(step), generated.step_by(step), (0..expected.len()).step_by(step).collect()),
            _ => (view.rev(), generated.rev(), (0..expected.len()).rev().collect()),
        };
        (expected, origins) = kept.into_iter().map(|i| (expected[i], origins[i])).unzip();
    }
    assert_same_bits(&(&view * T::of(2.0)), &expected.iter().map(|x| x.times(T::of(2.0))).collect::<Vec<_>>());
    assert_same_bits(&view, &expected);
    assert_same_bits(&generated, &origins);
}));

for_types!(an_assignment_writes_nothing_outside_its_range: u8 i16 f32 f64 => for len in awkward_lengths() {
    for start in [0, 3, 16] {
        let (mut expected, values) = (wild::<T>(start + len + 40, 1), wild::<T>(len, 2));
        let mut v = upload(&expected);
        v.assign(start..start + len, upload(&values));
        expected[start..start + len].copy_from_slice(&values);
        assert_same_bits(&v, &expected);
    }
});

#[test]
fn a_slice_copies_nothing_and_is_a_value() {
    let ctx = fresh_context();
    let mut parent = GpuVec::from_slice(&ctx, &[1, 2, 3, 4]).unwrap();
    let mut slice = parent.slice(1..3);
    assert_same_bits(&slice, &[2, 3]);
    assert_eq!((ctx.stats().launches, ctx.stats().allocations), (0, 1));

    parent.set(1, 20).unwrap();
    assert_same_bits(&slice, &[2, 3]);
    slice.assign(1.., 30);
    assert_same_bits(&slice, &[2, 30]);
    assert_same_bits(&parent, &[1, 20, 3, 4]);
}

#[test]
fn a_view_that_is_alone_is_written_in_place() {
    let mut odd = upload(&[0, 1, 2, 3, 4, 5]).rev().step_by(2);
    odd.assign(1.., upload(&[30, 10]));
    odd.scatter(&upload(&[0u32]), 50).unwrap();
    assert_same_bits(&odd, &[50, 30, 10]);
    odd.write(&[7, 8, 9]).unwrap();
    assert_same_bits(&odd, &[7, 8, 9]);

    let mut tail = upload(&[0, 1, 2]).slice(1..);
    tail.write(&[5, 6]).unwrap();
    assert_same_bits(&tail, &[5, 6]);
}

#[test]
fn a_scalar_on_the_device_can_be_assigned() {
    let mut v = upload(&[1, 2, 3]);
    v.set(0, v.sum_on_device().unwrap()).unwrap();
    assert_same_bits(&v, &[6, 2, 3]);
    v.assign(.., v.sum_on_device().unwrap());
    assert_same_bits(&v, &[11; 3]);
}

#[test]
fn a_small_slice_can_let_go_of_its_parent() {
    let ctx = fresh_context();
    let mut head = GpuVec::from_slice(&ctx, &[7u8; 100_000]).unwrap().slice(..10);
    assert!(ctx.stats().bytes_live >= 100_000);
    head.shrink_to_fit().unwrap();
    assert!(ctx.stats().bytes_live <= 256);
    assert_same_bits(&head, &[7; 10]);
}

#[test]
fn extreme_steps_and_offsets() {
    let v = upload(&[1, 2, 3]);
    assert_same_bits(&v.step_by(usize::MAX).step_by(usize::MAX), &[1]);
    for offset in [isize::MIN, -3, 3, isize::MAX] {
        assert_same_bits(&v.shift(offset, 0), &[0; 3]);
    }
    assert_same_bits(&v.roll(isize::MIN), &[3, 1, 2]);
    assert_same_bits(&v.shift(-1, &v * 10), &[2, 3, 30]);
    let endless = GpuVec::<u64>::iota(ctx(), usize::MAX);
    assert_eq!(endless.rev().step_by(1 << 62).get(1).unwrap(), u64::MAX - 1 - (1 << 62));
}

#[test]
fn parts_are_concatenated() {
    let (a, none) = (upload(&[1, 2, 3]), upload(&[]));
    assert_same_bits(
        &GpuVec::concat(&[&a, &none, &(&a * 10), &a.rev()]).unwrap(),
        &[1, 2, 3, 10, 20, 30, 3, 2, 1],
    );
}

#[test]
fn formatting_stays_short_and_debug_runs_nothing() {
    let ctx = fresh_context();
    let long = GpuVec::<f32>::iota(&ctx, 1 << 20) / 2.0;
    assert!(format!("{long:?}").starts_with("GpuVec<f32> { len: 1048576, pending: true"));
    assert_eq!(ctx.stats().launches, 0);
    assert_eq!(
        format!("{long:.1}"),
        "[0.0, 0.5, 1.0, 1.5, ... 1048568 more ..., 524286.0, 524286.5, 524287.0, 524287.5]"
    );
    assert_eq!(upload(&[true, false]).to_string(), "[true, false]");
    assert_eq!(upload(&[1, 2]).sum_on_device().unwrap().to_string(), "3");
}
