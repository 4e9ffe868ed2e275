//! Making, writing and showing arrays.

use gpuvec::{GpuArray, GpuScalar, GpuVec, step};
use ndarray::{ArrayD, s};

use crate::support::*;

fn counting(shape: &[usize]) -> GpuArray<i32> {
    upload(&(0..shape.iter().product::<usize>() as i32).collect::<Vec<_>>()).reshape(shape)
}

#[test]
fn an_identity_has_ones_on_its_diagonal() {
    for n in [0, 1, 5] {
        let expected = ArrayD::from_shape_fn(&[n, n][..], |at| f32::from(at[0] == at[1]));
        assert_same_array(&GpuArray::eye(ctx(), n), &expected, "an identity");
    }
}

#[test]
fn an_element_is_read_through_views_and_from_no_axes() {
    let a = counting(&[2, 3, 4]);
    assert_eq!(a.flip(1).t().get([1, 3, 0]).unwrap(), 23);
    assert_eq!(a.slice((1, 0, 2)).get([]).unwrap(), 14);
    assert_same_bits(&a.t().to_context(&fresh_context()).unwrap().slice((0, 1)).flatten(), &[1, 5, 9]);
}

#[test]
fn vectors_and_scalars_stand_on_either_side() {
    let (a, row, two) = (counting(&[2, 2]), upload(&[10, 20]), GpuScalar::new(ctx(), 2));
    assert_same_bits(&((&row - &a) * &two + (1 - &a) * (&two - (&a - &row))).flatten(), &[32, 38, 6, -4]);
}

#[test]
fn a_write_to_a_view_changes_one_element_and_no_other_array() {
    let v = upload(&[1, 2, 3]);
    let repeated: [(_, &[_]); 3] = [
        (upload(&[1, 2, 3]).windows(2), &[1, 2, 9, 3]),
        (upload(&[1, 2]).reshape([2]).broadcast_to([2, 2]), &[1, 2, 9, 2]),
        (v.reshape([3, 1]), &[1, 9, 3]),
    ];
    for (mut view, expected) in repeated {
        view.assign((1, 0), 9);
        assert_same_bits(&view.flatten(), expected);
    }
    assert_same_bits(&v, &[1, 2, 3]);
}

#[test]
fn an_update_reads_the_old_elements() {
    let mut a = counting(&[40, 40]);
    a += a.t();
    a -= a.slice(1);
    let expected = ArrayD::from_shape_fn(&[40, 40][..], |at| 41 * (at[0] as i32 - 1));
    assert_same_array(&a, &expected, "a sum with its transpose");
}

#[test]
fn a_vector_is_assigned_with_a_step() {
    for (len, start, by) in [(10, 1, 2), (2 * ROW + 5, 0, 3), (7, 6, usize::MAX), (7, 7, 2)] {
        let mut expected = tame::<f32>(len, 1);
        let (mut v, old) = (upload(&expected), expected.clone());
        v.assign(step(start.., by), v.rev().slice(..(len - start).div_ceil(by)));
        expected[start..].iter_mut().step_by(by).zip(old.iter().rev()).for_each(|(x, &value)| *x = value);
        assert_same_bits(&v, &expected);
    }
}

#[test]
fn an_assignment_that_finds_no_memory_waits_for_a_read() {
    let ctx = builder().memory_limit(8192).build().unwrap();
    let ballast = GpuVec::from_slice(&ctx, &[0u8; 8192]).unwrap();
    let mut a = GpuVec::<i32>::iota(&ctx, 60).reshape([3, 5, 4]);
    a.assign((1.., step(.., 2), 2), GpuVec::iota(&ctx, 3) - 9);
    assert!(a.eval().is_err());
    drop(ballast);
    let mut expected = shaped(&[3, 5, 4], (0..60).collect());
    expected.slice_mut(s![1.., ..;2, 2]).assign(&ndarray::aview1(&[-9, -8, -7]));
    assert_same_array(&a, &expected, "an assignment");
}

#[test]
fn scattered_floats_are_added_as_in_a_vector() {
    let indices = upload(&tame::<u8>(300, 1).iter().map(|i| i % 5).collect::<Vec<_>>());
    let [mut a, values] = [6, 300].map(|rows| upload(&tame::<f32>(3 * rows, 2)).reshape([rows, 3]));
    let mut columns = [0, 1, 2].map(|k| a.slice((.., k)).flatten());
    a.scatter_add_axis(0, &indices, &values).unwrap();
    for (k, column) in columns.iter_mut().enumerate() {
        column.scatter_add(&indices, values.slice((.., k)).flatten()).unwrap();
        assert_same_bits(&a.slice((.., k)).flatten(), &column.to_vec().unwrap());
    }
}

#[test]
fn empty_lanes_give_what_empty_vectors_give() {
    let none = GpuArray::<f32>::zeros(ctx(), [2, 0]);
    let totals =
        [none.sum_axis(1), none.norm_axis(1), none.product_axis(1), none.mean_axis(1), none.var_axis(1, 0)];
    for (total, expected) in totals.iter().zip([0.0, 0.0, 1.0, f32::NAN, f32::NAN]) {
        assert_same_bits(&total.flatten(), &[expected; 2]);
    }
    assert_same_bits(&none.is_nan().any_axis(1).flatten(), &[false; 2]);
    assert_same_bits(&none.is_nan().all_axis(1).flatten(), &[true; 2]);
    assert_eq!(none.max_axis(0).shape(), [0]);
}

#[test]
fn a_shift_of_nothing_is_nothing_whatever_its_fill() {
    assert_eq!(counting(&[0]).shift(0, 1, counting(&[1])).shape(), [0]);
}

#[test]
fn statistics_of_eight_axes() {
    let a = upload(&[1.0f32, 7.0].repeat(128)).reshape([2; 8]);
    assert_same_array(&a.std_axis(7, 0), &ArrayD::from_elem(&[2; 7][..], 3.0), "deviations");
}

#[test]
fn a_dot_product_broadcasts() {
    assert_eq!(counting(&[2, 3]).dot(upload(&[1, 10, 100])).unwrap(), 753);
    assert_eq!(counting(&[2, 3]).slice((1, 1)).dot(2).unwrap(), 8);
}

#[test]
fn rows_are_shown_on_lines_of_their_own() {
    assert_eq!(counting(&[]).to_string(), "0");
    assert_eq!(counting(&[0, 3]).to_string(), "[]");
    assert_eq!(counting(&[2, 0]).to_string(), "[[],\n []]");
    assert_eq!(format!("{:2}", counting(&[2, 3]).t()), "[[ 0,  3],\n [ 1,  4],\n [ 2,  5]]");
    assert_eq!(counting(&[2, 2, 1]).to_string(), "[[[0],\n  [1]],\n\n [[2],\n  [3]]]");
    assert!(format!("{:?}", counting(&[2, 3])).starts_with("GpuArray<i32> { shape: [2, 3], pending: false"));
}

#[test]
fn only_the_corners_of_a_large_array_are_computed_to_show_it() {
    let ctx = fresh_context();
    let shown = GpuArray::<u8>::eye(&ctx, 1 << 20).to_string();
    let lines: Vec<_> = shown.lines().collect();
    assert_eq!(lines.len(), 9);
    assert_eq!(lines[0], "[[1, 0, 0, 0, ... 1048568 more ..., 0, 0, 0, 0],");
    assert_eq!(lines[4], " ... 1048568 more ...,");
    assert_eq!(lines[8], " [0, 0, 0, 0, ... 1048568 more ..., 0, 0, 0, 1]]");
    assert!(ctx.stats().bytes_peak < 4096);
}

#[test]
fn display_is_short_unless_everything_is_asked_for() {
    let numbers: Vec<_> = (0..14).collect();
    assert_eq!(format!("{:#}", upload(&numbers)), format!("{numbers:?}"));
    assert_eq!(format!("{:#}", upload(&numbers).reshape([1, 14])), format!("[{numbers:?}]"));
    assert_eq!(format!("{}", upload(&numbers)), "[0, 1, 2, 3, ... 6 more ..., 10, 11, 12, 13]");
    if !on_host() {
        return;
    }
    for shape in [&[12; 5][..], &[12; 8], &[3; 8], &[100; 4], &[12, 12, 12, 12, 12, 12, 0]] {
        let len = GpuArray::<f32>::zeros(ctx(), shape).to_string().len();
        assert!(len < 30_000, "{len} bytes for {shape:?}");
    }
    // The outer axes give way, and keep their first and last place.
    let text = gpuvec::GpuVec::<u32>::iota(ctx(), 12usize.pow(4)).reshape([12; 4]).to_string();
    let shown: Vec<u32> = text.split(['[', ']', ',']).filter_map(|word| word.trim().parse().ok()).collect();
    let is_at_ends = |n: &u32| [n / 1728, n / 144 % 12].iter().all(|place| place % 11 == 0);
    assert_eq!(shown, (0..12u32.pow(4)).filter(is_at_ends).collect::<Vec<_>>());
    assert_eq!(text.matches("... 10 more ...").count(), 3);
}
