//! Each lane of a call along an axis has the bits of the same call on a vector, and of the documented
//! order, under every schedule.

use gpuvec::{Element, Float, GpuArray, GpuVec, Number, Result, step};
use ndarray::{ArrayD, Axis, Slice};

use self::Layout::*;
use crate::scans::tree_scan;
use crate::sorting::{picked, positions};
use crate::support::*;

/// How an array lies in its buffer.
#[derive(Clone, Copy, Debug)]
pub enum Layout {
    Plain,
    /// Each row starts one element late.
    Offset,
    /// With a gap after each element.
    Stepped,
    /// Backwards along the last axis.
    Flipped,
    ColumnMajor,
}

impl Layout {
    /// It runs no kernel.
    pub fn upload<T: Element>(self, data: &ArrayD<T>) -> GpuArray<T> {
        let (last, mut wider) = (data.ndim() - 1, data.shape().to_vec());
        let mut spread = |by: usize| {
            wider[last] = by * wider[last] + 1;
            let mut stored = ArrayD::default(&wider[..]);
            stored.slice_axis_mut(Axis(last), Slice::new(1, None, by as isize)).assign(data);
            upload_array(&stored).slice_axis(last, step(1.., by))
        };
        match self {
            Plain => upload_array(data),
            Offset => spread(1),
            Stepped => spread(2),
            Flipped => {
                upload_array(&data.slice_axis(Axis(last), Slice::new(0, None, -1)).to_owned()).flip(last)
            }
            ColumnMajor => upload_array(&data.t().to_owned()).permute((0..=last).rev().collect::<Vec<_>>()),
        }
    }
}

pub fn numbers<T: Number>(shape: &[usize]) -> ArrayD<T> {
    shaped(shape, tame(shape.iter().product(), shape.len() as u64))
}

/// An array on both sides, and the axis of its lanes.
struct Lanes<T: Element> {
    data: ArrayD<T>,
    array: GpuArray<T>,
    axis: usize,
    layout: Layout,
}

impl<T: Element> Lanes<T> {
    fn new(data: ArrayD<T>, axis: usize, layout: Layout) -> Self {
        Self { array: layout.upload(&data), data, axis, layout }
    }

    /// Checks a result whose lanes have the same axis: all against plain Rust, and a sample against vectors.
    fn check<R: Element>(
        &self,
        name: &str,
        got: GpuArray<R>,
        on_vector: &dyn Fn(GpuVec<T>) -> Result<Vec<R>>,
        in_rust: &dyn Fn(&[T]) -> Vec<R>,
    ) {
        let (shape, axis) = (self.data.shape(), Axis(self.axis));
        let what = format!("{name} along {} of {shape:?}, {:?}", self.axis, self.layout);
        let mut expected = ArrayD::<R>::default(got.shape());
        let count = self.data.len() / shape[self.axis];
        assert_eq!(expected.lanes(axis).into_iter().len(), count, "{what}");
        for (n, (lane, mut result)) in
            self.data.lanes(axis).into_iter().zip(expected.lanes_mut(axis)).enumerate()
        {
            let lane = lane.to_vec();
            let wanted = in_rust(&lane);
            assert_eq!(result.len(), wanted.len(), "{what}");
            result.assign(&ndarray::aview1(&wanted));
            if n % count.div_ceil(2) == 0 {
                gpuvec::testing::compare(&on_vector(upload(&lane)).unwrap(), &wanted, 0)
                    .unwrap_or_else(|mismatch| panic!("{what}, lane {n} as a vector: {mismatch}"));
            }
        }
        assert_same_array(&got, &expected, &what);
    }
}

/// A row has a call along an axis, the same on a vector, and the same on a slice.
macro_rules! check_reductions {
    ($lanes:expr, |$v:ident, $xs:ident| $($name:ident$(<$index:ty>)?($($argument:expr)?), $on_vector:expr, $in_rust:expr;)*) => {{
        let lanes = $lanes;
        $(lanes.check(
            stringify!($name),
            lanes.array.$name$(::<$index>)?(lanes.axis $(, $argument)?).insert_axis(lanes.axis),
            &|$v| Ok(vec![$on_vector]),
            &|$xs| vec![$in_rust],
        );)*
    }};
}

pub fn check_sums<T: Reference>(shape: &[usize], axis: usize, layout: Layout) {
    check_reductions!(Lanes::new(numbers::<T>(shape), axis, layout), |v, xs|
        sum_axis(), v.sum()?, tree_reduce(xs, T::plus);
    );
}

fn check_products<T: Reference>(shape: &[usize], axis: usize, layout: Layout) {
    // Floats stay near 1 and integers are odd, so that no product ends up as 0.
    let is_integer = T::of(0.5) == T::zero();
    let factor = |x: T| if is_integer { x.plus(x) } else { x / T::of(1e4) }.plus(T::one());
    check_reductions!(Lanes::new(numbers::<T>(shape).mapv(factor), axis, layout), |v, xs|
        product_axis(), v.product()?, tree_reduce(xs, T::times);
    );
}

fn mean<T: Float + Reference>(xs: &[T]) -> T {
    tree_reduce(xs, T::plus) / T::of(xs.len() as f64)
}

fn squares_about<T: Float + Reference>(centre: T, xs: &[T]) -> T {
    tree_reduce(&xs.iter().map(|&x| (x - centre) * (x - centre)).collect::<Vec<_>>(), T::plus)
}

fn variance<T: Float + Reference>(xs: &[T], ddof: usize) -> T {
    squares_about(mean(xs), xs) / T::of((xs.len() - ddof) as f64)
}

fn check_statistics<T: Float + Reference>(shape: &[usize], axis: usize, layout: Layout) {
    check_reductions!(Lanes::new(numbers::<T>(shape), axis, layout), |v, xs|
        mean_axis(), v.mean()?, mean(xs);
        var_axis(0), v.var(0)?, variance(xs, 0);
        std_axis(1), v.std(1)?, variance(xs, 1).sqrt();
        norm_axis(), v.norm()?, squares_about(T::zero(), xs).sqrt();
    );
}

fn wild_lanes<T: Element>(shape: &[usize], axis: usize, layout: Layout) -> Lanes<T> {
    Lanes::new(shaped(shape, wild(shape.iter().product(), 1)), axis, layout)
}

fn first_extreme<T: Element + PartialOrd>(xs: &[T], operation: fn(T, T) -> T) -> usize {
    let extreme = xs.iter().copied().reduce(operation).unwrap();
    xs.iter().position(|&x| sort_order(x, extreme).is_eq()).unwrap()
}

fn check_extremes<T: Element + PartialOrd>(shape: &[usize], axis: usize, layout: Layout) {
    check_reductions!(wild_lanes::<T>(shape, axis, layout), |v, xs|
        min_axis(), v.min()?.unwrap(), xs[first_extreme(xs, minimum)];
        max_axis(), v.max()?.unwrap(), xs[first_extreme(xs, maximum)];
        argmin_axis<u16>(), v.argmin()?.unwrap() as u16, first_extreme(xs, minimum) as u16;
        argmax_axis<i64>(), v.argmax()?.unwrap() as i64, first_extreme(xs, maximum) as i64;
    );
}

fn check_masks(shape: &[usize], axis: usize, layout: Layout) {
    // About one in each lane, so that some lanes have none.
    let rare = numbers::<f64>(shape).mapv(|x| x.abs() < 100.0 / shape[axis] as f64);
    check_reductions!(Lanes::new(!&rare, axis, layout), |v, xs|
        count_axis(), v.count()? as u64, xs.iter().filter(|&&x| x).count() as u64;
        all_axis(), v.all()?, !xs.contains(&false);
    );
    check_reductions!(Lanes::new(rare, axis, layout), |v, xs| any_axis(), v.any()?, xs.contains(&true););
}

pub fn check_scans<T: Reference>(shape: &[usize], axis: usize, layout: Layout) {
    let lanes = Lanes::new(numbers::<T>(shape), axis, layout);
    let got = lanes.array.cumsum_axis(axis).unwrap();
    lanes.check("cumsum_axis", got, &|v| v.cumsum()?.to_vec(), &|xs| tree_scan(xs, T::plus));
}

pub fn check_sorts<T: Element + PartialOrd>(shape: &[usize], axis: usize, layout: Layout) {
    let lanes = wild_lanes::<T>(shape, axis, layout);
    let order = |xs: &[T]| positions(xs, sort_order);
    let sorted = |xs: &[T]| picked(xs, &order(xs));
    lanes.check("argsort_axis", lanes.array.argsort_axis(axis).unwrap(), &|v| v.argsort()?.to_vec(), &order);
    lanes.check("sorted_axis", lanes.array.sorted_axis(axis).unwrap(), &|v| v.sorted()?.to_vec(), &sorted);
}

fn sum_of(len: usize, term: impl Fn(usize) -> f32) -> f32 {
    tree_reduce(&(0..len).map(term).collect::<Vec<_>>(), f32::plus)
}

pub fn check_windows(len: usize, width: usize) {
    let (xs, taps) = (tame::<f32>(len, 1), tame::<f32>(width, 2));
    let sums = xs.windows(width).map(|window| sum_of(width, |i| window[i] * taps[i])).collect();
    let got = (upload(&xs).windows(width) * upload(&taps)).sum_axis(1);
    assert_same_array(&got, &shaped(&[len - width + 1], sums), &format!("windows of {width} in {len}"));
}

/// A softmax.
pub fn check_shares(shape: &[usize], axis: usize) {
    let mut expected = numbers::<f32>(shape);
    let x = upload_array(&expected);
    let gaps = &x - x.max_axis(axis).insert_axis(axis);
    let weights = (gaps * 0.01).exp();
    for mut lane in expected.lanes_mut(Axis(axis)) {
        let top = lane.iter().copied().reduce(f32::max).unwrap();
        lane.mapv_inplace(|x| gpuvec::math::exp((x - top) * 0.01));
        lane /= tree_reduce(&lane.to_vec(), f32::plus);
    }
    let shares = &weights / weights.sum_axis(axis).insert_axis(axis);
    assert_same_array(&shares, &expected, &format!("shares along {axis} of {shape:?}"));
}

pub fn check_pairs(count: usize, others: usize) {
    let (xs, ys) = (tame::<f32>(count, 1), tame::<f32>(others, 2));
    let sums = xs.iter().map(|x| sum_of(others, |j| (x - ys[j]).abs())).collect();
    let got = (upload(&xs).reshape([count, 1]) - upload(&ys)).abs().sum_axis(1);
    assert_same_array(&got, &shaped(&[count], sums), &format!("{count} by {others} pairs"));
}

pub fn check_nearest(count: usize, centres: usize, features: usize) {
    let (xs, cs) = (numbers::<f32>(&[count, 1, features]), numbers::<f32>(&[centres, features]));
    let nearest = |i: usize| {
        let distance = |c| sum_of(features, |k| (xs[[i, 0, k]] - cs[[c, k]]) * (xs[[i, 0, k]] - cs[[c, k]]));
        first_extreme(&(0..centres).map(distance).collect::<Vec<_>>(), minimum) as u32
    };
    let gaps = upload_array(&xs) - upload_array(&cs);
    let (got, what) = ((&gaps * &gaps).sum_axis(2).argmin_axis(1), format!("{count}, {centres}, {features}"));
    assert_same_array(&got, &shaped(&[count], (0..count).map(nearest).collect()), &what);
}

pub fn check_forces(bodies: usize) {
    let xs = numbers::<f32>(&[bodies, 3]);
    let gap = |i: usize, j: usize, k: usize| xs[[j, k]] - xs[[i, k]];
    let softened = |i, j| sum_of(3, |k| gap(i, j, k) * gap(i, j, k)) + 0.5;
    let force = |i, k| sum_of(bodies, |j| gap(i, j, k) / softened(i, j));
    let x = upload_array(&xs);
    let gaps = &x - x.insert_axis(1);
    let forces = (&gaps / ((&gaps * &gaps).sum_axis(2) + 0.5).insert_axis(2)).sum_axis(1);
    let expected = ArrayD::from_shape_fn(xs.shape(), |at| force(at[0], at[1]));
    assert_same_array(&forces, &expected, &format!("{bodies} bodies"));
}

/// A test for each row, so that a failure names its schedule.
macro_rules! schedules {
    ($($name:ident: $check:expr;)*) => {$(
        #[test]
        fn $name() {
            $check
        }
    )*};
}

schedules! {
    short_rows_are_unrolled: check_sums::<f32>(&[301, 3], 1, Plain);
    short_columns_are_unrolled: with_widest!(check_sums::<T>(&[13, 300], 0, Plain));
    rows_for_a_few_work_items: check_sums::<f32>(&[700, 40], 1, Plain);
    even_rows_for_a_team: check_sums::<f32>(&[6, 4 * ROW], 1, Plain);
    ragged_unaligned_rows_for_a_team: check_sums::<f32>(&[7, 2 * ROW + 453], 1, Offset);
    rows_with_gaps: check_sums::<i16>(&[9, 300], 1, Stepped);
    rows_of_several_tiles: check_sums::<f32>(&[3, 2 * TILE + 20], 1, Plain);
    columns_for_one_work_item: check_sums::<f32>(&[27, 1030], 0, Plain);
    even_columns_for_a_team: check_sums::<f32>(&[2 * ROW, 64], 0, Plain);
    ragged_columns_for_a_team: check_sums::<f32>(&[3, ROW + 76, 37], 1, Plain);
    a_few_columns_of_several_tiles: check_sums::<f32>(&[TILE + 9, 3], 0, Plain);
    columns_with_rows_left_over: check_sums::<f32>(&[TILE + 3 * ROW + 5, 12], 0, Plain);
    extremes_of_columns_with_rows_left_over: check_extremes::<f32>(&[7 * ROW + 5, 6], 0, Plain);
    products_of_columns: check_products::<f32>(&[300, 8], 0, Plain);
    short_windows: check_windows(1003, 5);
    long_windows: check_windows(1087, 64);
    rows_are_walked_after_their_reductions: check_shares(&[260, 1100], 1);
    short_rows_keep_their_powers_side_by_side: check_shares(&[2101, 100], 1);
    columns_are_walked_after_their_reductions: check_shares(&[50, 36], 0);
    large_columns_take_a_kernel_for_each_pass: check_shares(&[129, 4 * TILE], 0);
    columns_with_three_sums_take_half_a_vector: check_statistics::<f32>(&[200, 2 * ROW], 0, Plain);
    ragged_pairs: check_pairs(37, ROW + 5);
    pairs_for_several_places_at_a_time: check_pairs(TILE, 256);
    an_unrolled_reduction_in_a_loop: check_forces(150);
    a_loop_in_a_loop: check_nearest(200, 33, 20);
    scans_of_short_rows: check_scans::<f32>(&[50, 70], 1, Plain);
    scans_of_many_columns: check_scans::<f32>(&[259, 8192], 0, Plain);
    scans_of_long_rows: check_scans::<f32>(&[3, 5001], 1, Plain);
    scans_of_columns_of_several_tiles: check_scans::<f32>(&[2 * TILE + 3, 2], 0, Plain);
    sorts_by_pairs: check_sorts::<f32>(&[33, 20], 0, Plain);
    sorts_by_digits: check_sorts::<u8>(&[3, 5000], 1, Plain);
}

#[test]
fn reductions_of_reductions_share_a_kernel() {
    check_reductions!(Lanes::new(numbers::<f32>(&[5, 333]), 1, Plain), |v, xs|
        std_axis(1), v.std(1)?, variance(xs, 1).sqrt();
    );
}

#[test]
fn positions_of_the_widest_keys() {
    if !has::<f64>() {
        return;
    }
    check_reductions!(wild_lanes::<f64>(&[40, 100], 1, Plain), |v, xs|
        argmax_axis<u8>(), v.argmax()?.unwrap() as u8, first_extreme(xs, maximum) as u8;
    );
}

/// NVIDIA's GPUs join these with shuffles, for results of each size. A CPU's driver has nothing like that.
#[test]
fn many_short_lanes_each_share_a_warp() {
    for len in [24, 100, 257, 384].into_iter().filter(|_| device().kind() != gpuvec::DeviceKind::Cpu) {
        let shape = [(1 << 19) / len + 1, len];
        check_statistics::<f32>(&shape, 1, Plain);
        check_extremes::<f32>(&shape, 1, Plain);
        check_shares(&shape, 1);
        check_sums::<u8>(&shape, 1, Plain);
        with_widest!(check_products::<T>(&shape, 1, Plain));
    }
}

/// On the host, which compiles nothing: lanes on both sides of each size, in every layout.
fn sweep(check: fn(&[usize], usize, Layout)) {
    let lens = [1, 2, 3, 4, 5, 16, 17, 63, 64, 65, 257, ROW, ROW + 1, 2 * ROW + 7, TILE, TILE + 1];
    let mut layouts = [Plain, Offset, Stepped, Flipped, ColumnMajor].into_iter().cycle();
    for len in lens.into_iter().filter(|_| on_host()) {
        let many = if len > ROW { 17 } else { 40 };
        let shapes: [(&[usize], _); 7] = [
            (&[len], 0),
            (&[1, len], 1),
            (&[3, len], 1),
            (&[len, 2], 0),
            (&[many, len], 1),
            (&[len, many], 0),
            (&[2, len, 1, 3], 1),
        ];
        shapes.into_iter().for_each(|(shape, axis)| check(shape, axis, layouts.next().unwrap()));
    }
}

for_types!(sums_of_any_shape: u8 i64 f32 f64 => sweep(check_sums::<T>));
for_types!(products_of_any_shape: i32 f32 f64 => sweep(check_products::<T>));
for_types!(statistics_of_any_shape: f32 f64 => sweep(check_statistics::<T>));
for_types!(extremes_of_any_shape: bool i8 u64 f32 => sweep(check_extremes::<T>));
for_types!(scans_of_any_shape: i16 f32 => sweep(check_scans::<T>));
for_types!(sorts_of_any_shape: i16 f64 => sweep(check_sorts::<T>));

#[test]
fn masks_of_any_shape() {
    sweep(check_masks);
}

#[test]
fn fused_reductions_of_any_shape() {
    sweep(|shape, axis, _| check_shares(shape, axis));
    for len in [1, 2, 4, 16, 17, 65, ROW + 1, TILE + 1].into_iter().filter(|_| on_host()) {
        for count in [1, 3, 20] {
            check_windows(len + count - 1, len);
            check_pairs(count, len);
            check_pairs(len, count);
            check_nearest(count, len, 3);
            check_nearest(3, count, len);
            check_nearest(len, 2, count);
        }
        check_forces(len.min(300));
    }
}

#[test]
fn scans_of_lanes_whose_carries_get_a_launch_of_their_own() {
    if on_host() {
        let len = 1024 * TILE + 1;
        let steps = upload(&[1u8, 3]).reshape([2]).broadcast_to([len, 2]);
        let expected: Vec<_> = (1..=len).flat_map(|i| [i as u8, (3 * i) as u8]).collect();
        assert!(steps.cumsum_axis(0).unwrap().to_vec().unwrap() == expected);
    }
}

#[cfg(feature = "half")]
#[test]
fn halves_are_reduced_in_f32_and_rounded_once() {
    use half::f16;
    fn wide(xs: &[f16]) -> Vec<f32> {
        xs.iter().map(|x| x.to_f32()).collect()
    }
    check_reductions!(Lanes::new(numbers::<f16>(&[70, 24]), 0, Plain), |v, xs|
        sum_axis(), v.sum()?, f16::from_f32(tree_reduce(&wide(xs), f32::plus));
    );
    sweep(|shape, axis, layout| {
        let lanes = Lanes::new(numbers::<f16>(shape), axis, layout);
        check_reductions!(&lanes, |v, xs|
            mean_axis(), v.mean()?, f16::from_f32(mean(&wide(xs)));
            std_axis(0), v.std(0)?, f16::from_f32(variance(&wide(xs), 0).sqrt());
            norm_axis(), v.norm()?, f16::from_f32(squares_about(0.0, &wide(xs)).sqrt());
            argmin_axis<u32>(), v.argmin()?.unwrap() as u32, first_extreme(xs, minimum) as u32;
        );
        let scanned = |xs: &[f16]| tree_scan(&wide(xs), f32::plus).into_iter().map(f16::from_f32).collect();
        lanes.check(
            "cumsum_axis",
            lanes.array.cumsum_axis(axis).unwrap(),
            &|v| v.cumsum()?.to_vec(),
            &scanned,
        );
    });
    sweep(check_sorts::<half::bf16>);
}

#[cfg(feature = "complex")]
#[test]
fn complex_numbers_are_reduced_in_the_same_order() {
    use num_complex::Complex32;
    fn near_one(shape: &[usize], axis: usize, layout: Layout) -> Lanes<Complex32> {
        let number = |x: f32| Complex32::new(1.0 + x / 1e4, x.fract() / 100.0);
        Lanes::new(numbers(shape).mapv(number), axis, layout)
    }
    check_reductions!(near_one(&[5, 70], 1, Plain), |v, xs|
        product_axis(), v.product()?, tree_reduce(xs, |a, b| a * b);
    );
    sweep(|shape, axis, layout| {
        let lanes = near_one(shape, axis, layout);
        check_reductions!(&lanes, |v, xs|
            sum_axis(), v.sum()?, tree_reduce(xs, |a, b| a + b);
            product_axis(), v.product()?, tree_reduce(xs, |a, b| a * b);
        );
        let got = lanes.array.cumsum_axis(axis).unwrap();
        lanes.check("cumsum_axis", got, &|v| v.cumsum()?.to_vec(), &|xs| tree_scan(xs, |a, b| a + b));
    });
}
