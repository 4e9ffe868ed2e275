//! What a Rust user tries first.

use gpuvec::{Context, Device, ErrorKind, GpuScalar, GpuVec};

use crate::support::*;

#[test]
fn a_failed_assert_eq_names_the_first_difference() {
    let (x, mut ys) = (upload(&[1.5f32; 100]), [1.5f32; 100]);
    assert_eq!(x, upload(&ys));
    (ys[57], ys[80]) = (2.0, 3.0);
    let y = upload(&ys);
    let message = panic_message(|| assert_eq!(x, y));
    assert!(message.contains("first_difference: [57] = 1.5") && message.contains("[57] = 2.0"), "{message}");
    assert!(panic_message(|| assert_eq!(x.reshape([10, 10]), y.reshape([10, 10]))).contains("[5, 7] = 2.0"));
    assert!(x != x.slice(1..) && x.reshape([4, 25]) != x.reshape([25, 4]));
    assert!(!format!("{x:?}").contains("difference"));
}

#[test]
fn iterators_of_vectors_sum_and_multiply_from_left_to_right() {
    let parts = [[1e8f32, 2.0], [-1e8, 3.0], [1.0, 4.0]].map(|part| upload(&part));
    assert_same_bits(&parts.iter().sum::<GpuVec<_>>(), &[1.0, 9.0]);
    assert_same_bits(&parts.into_iter().product::<GpuVec<_>>(), &[-1e8 * 1e8, 24.0]);
    assert!(panic_message(|| std::iter::empty::<GpuVec<u8>>().sum::<GpuVec<_>>()).contains("empty iterator"));
}

for_types!(integer_powers_wrap: i8 u16 i32 u64 => {
    let xs = wild::<T>(200, 1);
    for exponent in [0, 1, 2, 7, 64, u32::MAX] {
        assert_same_bits(&upload(&xs).pow(exponent), &xs.iter().map(|x| x.wrapping_pow(exponent)).collect::<Vec<_>>());
    }
});

#[test]
fn indices_come_from_usizes() {
    assert_same_bits(&GpuVec::<u8>::from_indices(ctx(), &[255, 0]).unwrap(), &[255, 0]);
    assert_error(
        GpuVec::<i8>::from_indices(ctx(), &[3, 128]),
        ErrorKind::IndexOutOfRange,
        &["128", "position 1", "i8"],
    );
}

#[test]
fn a_scalar_mask_selects_between_vectors() {
    let (a, b) = (upload(&[1, 2]), upload(&[3, 4]));
    assert_same_bits(&GpuScalar::new(ctx(), true).select_between(&a, &b), &[1, 2]);
    assert_same_bits(&GpuScalar::new(ctx(), false).select_between(&a, &b), &[3, 4]);
    let mask = GpuScalar::new(ctx(), true);
    assert!(panic_message(|| mask.select_between(&a, &b.slice(1..))).contains("lengths 2 and 1"));
}

#[test]
fn a_read_can_be_awaited() {
    let x = upload(&[1, 2, 3]);
    assert_eq!(pollster::block_on(x.rev().to_vec_async()).unwrap(), [3, 2, 1]);
    assert_eq!(pollster::block_on(x.slice(..0).to_vec_async()).unwrap(), [0; 0]);
}

#[test]
fn a_strategy_keeps_to_a_range_and_reaches_its_ends() {
    use gpuvec::testing::vector_in;
    let (floats, bytes) = (std::cell::RefCell::new(Vec::new()), std::cell::RefCell::new(Vec::new()));
    check(20, vector_in(0..=100, 0.5f32..=2.0), |xs| floats.borrow_mut().extend(xs));
    check(20, vector_in(0..=100, -3i8..=4), |xs| bytes.borrow_mut().extend(xs));
    let (mut floats, bytes) = (floats.into_inner(), bytes.into_inner());
    floats.sort_by(f32::total_cmp);
    floats.dedup();
    assert!(floats.len() > 50 && floats[0] == 0.5 && floats[floats.len() - 1] == 2.0, "{floats:?}");
    assert!(std::collections::BTreeSet::from_iter(bytes).into_iter().eq(-3..=4));
}

#[test]
fn short_names_find_devices() {
    let all = Device::all().unwrap();
    assert_eq!(Device::find_all("OpenCL").unwrap_or_default(), all[..all.len() - 1]);
    let pocl: Vec<_> =
        all.iter().filter(|found| found.platform_name() == "Portable Computing Language").cloned().collect();
    assert_eq!(Device::find_all("pocl").unwrap_or_default(), pocl);
}

#[test]
fn a_switch_that_is_neither_on_nor_off_is_named() {
    if let Some(name) = child_role() {
        return assert_error(Context::new(), ErrorKind::InvalidInput, &[&name, "\"maybe\""]);
    }
    for name in ["GPUVEC_PROFILE", "GPUVEC_DUMP", "GPUVEC_DISK_CACHE"] {
        pass(child(name).env(name, "maybe"));
    }
}
