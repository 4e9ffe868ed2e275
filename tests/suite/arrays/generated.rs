//! Calls along axes against plain Rust, on generated shapes and layouts.

use fastrand::Rng;
use gpuvec::{Edge, Element, Float, GpuArray, GpuVec, Overlap, einsum, iterate};
use ndarray::{ArrayD, Axis, Dimension, IxDyn, indices};

use crate::lanes::{Layout, numbers};
use crate::support::*;

/// Runs a property for some seeds, each with an array's shape, one of its axes and a layout.
fn cases(on_opencl: u32, lens: &[usize], property: impl Fn(&mut Rng, &[usize], usize, Layout)) {
    for seed in 0..affordable(on_opencl) as usize {
        let mut rng = Rng::with_seed(seed as u64);
        let mut shape: Vec<_> =
            (0..rng.usize(1..=4)).map(|_| rng.usize(usize::from(seed % 16 < 15)..5)).collect();
        let axis = rng.usize(..shape.len());
        shape[axis] = lens[seed % lens.len()];
        let layouts = [Layout::Plain, Layout::Offset, Layout::Stepped, Layout::Flipped, Layout::ColumnMajor];
        let layout = layouts[rng.usize(..layouts.len())];
        property(&mut rng, &shape, axis, layout);
    }
}

/// Edge values, and many ties.
fn tied<T: Element>(rng: &mut Rng, shape: &[usize]) -> ArrayD<T> {
    let values = normal(&wild::<T>(rng.usize(4..200), rng.u64(..)));
    ArrayD::from_shape_simple_fn(shape, || values[rng.usize(..values.len())])
}

/// Each lane becomes `len` elements.
fn map_lanes<T: Copy, R: Element>(
    data: &ArrayD<T>,
    axis: usize,
    len: usize,
    change: impl Fn(Vec<T>) -> Vec<R>,
) -> ArrayD<R> {
    let mut shape = data.shape().to_vec();
    shape[axis] = len;
    let mut result = ArrayD::default(shape);
    for (lane, mut target) in data.lanes(Axis(axis)).into_iter().zip(result.lanes_mut(Axis(axis))) {
        target.assign(&ndarray::aview1(&change(lane.to_vec())[..len]));
    }
    result
}

pub fn check_order<T: Element + PartialOrd>(data: &ArrayD<T>, axis: usize, layout: Layout, count: usize) {
    let (array, len) = (layout.upload(data), data.shape()[axis]);
    let what = format!("{count} along {axis} of {:?}, {layout:?}", data.shape());
    let expected = |order: fn(T, T) -> _, len| {
        let sorted = |lane: Vec<T>| {
            let mut pairs: Vec<_> = lane.into_iter().zip(0u32..).collect();
            pairs.sort_by(|a, b| order(a.0, b.0));
            <(Vec<_>, Vec<_>)>::from_iter(pairs)
        };
        (map_lanes(data, axis, len, |lane| sorted(lane).0), map_lanes(data, axis, len, |lane| sorted(lane).1))
    };
    let (values, positions) = expected(sort_order, len);
    assert_same_array(&array.argsort_axis(axis).unwrap(), &positions, &what);
    assert_same_array(&array.take_along_axis(axis, &upload_array(&positions)).unwrap(), &values, &what);
    assert_same_array(&array.sorted_descending_axis(axis).unwrap(), &expected(reverse_order, len).0, &what);
    let (got, (values, positions)) =
        (array.top_k_axis(axis, count).unwrap(), expected(reverse_order, count.min(len)));
    assert_same_array(&got.0, &values, &what);
    assert_same_array(&got.1, &positions, &what);
}

for_types!(sorts_and_the_largest_few: bool i8 u16 i64 f32 f64 => {
    let lens = [2100, 17, 0, 1, 2, 3, 15, 16, 33, 100, 256, 257, 600, 1024, 2048, 4096, 4097, TILE + 5];
    cases(1, &lens, |rng, shape, axis, layout| {
        let count = [5, 1, 0, 40, usize::MAX][rng.usize(..5)];
        check_order::<T>(&tied(rng, shape), axis, layout, count);
    });
});

/// The kernel's network takes other steps for each power of two.
#[test]
fn lanes_of_every_size_are_sorted_by_one_kernel() {
    let own = fresh_context();
    for len in (1..=10).flat_map(|level| [(1 << level) + 1, 2 << level]) {
        let data = shaped(&[5, len], wild::<u32>(5 * len, len as u64));
        let array = GpuArray::from_slice(&own, data.shape(), data.as_slice().unwrap()).unwrap();
        let expected = map_lanes(&data, 1, len, |mut lane| (lane.sort(), lane).1);
        assert_same_array(&array.sorted_axis(1).unwrap(), &expected, &format!("{len}"));
    }
    // Rows that start on a vector access, and others.
    assert!(own.stats().compiles <= 2, "{:?}", own.stats());
}

fn check_statistics<T: Float + Reference>(rng: &mut Rng, shape: &[usize], axis: usize, layout: Layout) {
    let data = numbers::<T>(shape).mapv(|x| if rng.u8(..) < 30 { T::nan() } else { x });
    let (array, what, fraction) = (layout.upload(&data), format!("along {axis} of {shape:?}"), rng.f64());
    let check = |got: GpuArray<T>, of_lane: &dyn Fn(Vec<T>, Vec<T>) -> T| {
        let present = |lane: &[T]| lane.iter().copied().filter(|x| !x.is_nan()).collect();
        let expected = map_lanes(&data, axis, 1, |lane| vec![of_lane(present(&lane), lane)]);
        assert_same_array(&got.insert_axis(axis), &expected, &what);
    };
    let sum = |lane: Vec<T>| {
        tree_reduce(
            &lane.iter().map(|&x| if x.is_nan() { T::zero() } else { x }).collect::<Vec<_>>(),
            T::plus,
        )
    };
    check(array.nansum_axis(axis), &|_, lane| sum(lane));
    check(array.nanmean_axis(axis), &|present, lane| sum(lane) / T::of(present.len() as f64));
    check(array.nanmin_axis(axis), &|present, _| present.into_iter().reduce(minimum).unwrap_or(T::nan()));
    check(array.nanmax_axis(axis), &|present, _| present.into_iter().reduce(maximum).unwrap_or(T::nan()));
    // `statistics` holds a vector's quantiles against plain Rust.
    let host = gpuvec::Context::on(&gpuvec::Device::host()).unwrap();
    let quantile = |lane: Vec<T>| GpuVec::from_slice(&host, &lane).unwrap().quantile(fraction).unwrap();
    check(array.quantile_axis(axis, fraction).unwrap(), &|_, lane| quantile(lane));
    check(array.nanquantile_axis(axis, fraction).unwrap(), &|present, _| quantile(present));
}

for_types!(statistics_with_nans: f32 f64 => cases(1, &[7, 1, 2, 40, ROW + 3], check_statistics::<T>));

#[test]
fn without_nans_the_statistics_that_skip_them_have_the_usual_bits() {
    let array = upload_array(&numbers::<f32>(&[3, ROW + 9]));
    assert_eq!(array.nanmean_axis(1), array.mean_axis(1));
    assert_eq!(array.nanvar_axis(1, 1), array.var_axis(1, 1));
    let huge = upload(&[f32::MAX, f32::NAN, f32::MAX]);
    assert_eq!((huge.nanmean().unwrap(), huge.nanstd(0).unwrap()), (f32::MAX, 0.0));
}

#[test]
fn several_axes_have_the_bits_of_those_moved_last_and_flattened() {
    cases(4, &[700, 1, 7, 129, TILE / 3], |rng, shape, _, layout| {
        let data = numbers::<f32>(shape);
        let (mut axes, kept): (Vec<_>, Vec<_>) = (0..shape.len()).partition(|_| rng.u8(..3) > 0);
        let moved: Vec<_> = data.view().permuted_axes([&kept[..], &axes].concat()).iter().copied().collect();
        let (len, kept): (usize, Vec<_>) =
            (axes.iter().map(|&axis| shape[axis]).product(), kept.iter().map(|&axis| shape[axis]).collect());
        let sum = |n: usize| if len == 0 { 0.0 } else { tree_reduce(&moved[n * len..][..len], f32::plus) };
        let expected = shaped(&kept, (0..kept.iter().product()).map(sum).collect());
        rng.shuffle(&mut axes);
        assert_same_array(
            &layout.upload(&data).sum_axes(&axes),
            &expected,
            &format!("{axes:?} of {shape:?}"),
        );
    });
}

/// A multiplication stands in for the division up to 2^31 elements.
#[test]
fn the_last_elements_of_huge_merged_axes_are_found() {
    for (rows, columns) in
        [(306_783_378, 7), (2, (1 << 30) - 1), (46_341, 46_340), (65_537, 65_535), (1 << 16, 1 << 15)]
    {
        let grid = GpuArray::<u64>::meshgrid(&[&GpuVec::iota(ctx(), rows), &GpuVec::iota(ctx(), columns)]);
        let (first, columns) = (rows * columns - 20, columns as u64);
        let expected: Vec<_> = (first as u64..).take(20).map(|n| n / columns * 3 + n % columns).collect();
        assert_same_bits(&(&grid[0] * 3 + &grid[1]).flatten().slice(first..), &expected);
    }
}

#[test]
fn pads_of_any_width() {
    cases(5, &[3, 1, 2, 9], |rng, shape, _, layout| {
        let edges = [Edge::Constant(-7), Edge::Nearest, Edge::Reflect, Edge::Symmetric, Edge::Wrap];
        let (data, edge) =
            (numbers::<i32>(shape), edges[rng.usize(..if shape.contains(&0) { 1 } else { 5 })]);
        let widths: Vec<_> =
            shape.iter().map(|&n| [(); 2].map(|()| rng.usize(..=2 * n + 1)).into()).collect();
        let origin = |mut i: isize, len: isize| {
            while !(0..len).contains(&i) {
                i = match edge {
                    Edge::Constant(_) => return None,
                    Edge::Wrap => i - i.signum() * len,
                    Edge::Symmetric => -1 - i + if i < 0 { 0 } else { 2 * len },
                    Edge::Reflect if len > 1 => -i + if i < 0 { 0 } else { 2 * len - 2 },
                    _ => i.clamp(0, len - 1),
                };
            }
            Some(i as usize)
        };
        let padded: Vec<_> = shape
            .iter()
            .zip(&widths)
            .map(|(n, &(before, after)): (_, &(usize, usize))| before + n + after)
            .collect();
        let expected = ArrayD::from_shape_fn(padded, |at| {
            let from =
                (0..shape.len()).map(|k| origin(at[k] as isize - widths[k].0 as isize, shape[k] as isize));
            from.collect::<Option<Vec<_>>>().map_or(-7, |from| data[&from[..]])
        });
        assert_same_array(
            &layout.upload(&data).pad(&widths, edge),
            &expected,
            &format!("{edge:?} {widths:?}"),
        );
    });
}

fn check_scatters<T: Element + PartialOrd>(rng: &mut Rng, shape: &[usize], axis: usize, layout: Layout) {
    let (data, mut own) = (tied::<T>(rng, shape), shape.to_vec());
    own[axis] = rng.usize(..60);
    let places: Vec<_> = (0..own[axis]).map(|_| shape[axis] - 1 - rng.usize(..shape[axis].min(20))).collect();
    let (values, indices) = (tied::<T>(rng, &own), GpuVec::<i32>::from_indices(ctx(), &places).unwrap());
    let combinations: [fn(T, T) -> T; 3] = [|_, new| new, minimum, maximum];
    for (kind, combine) in combinations.into_iter().enumerate() {
        let (mut array, mut expected, operand) = (layout.upload(&data), data.clone(), upload_array(&values));
        let before = array.clone();
        match kind {
            0 => array.scatter_axis(axis, &indices, operand),
            1 => array.scatter_min_axis(axis, &indices, operand),
            _ => array.scatter_max_axis(axis, &indices, operand),
        }
        .unwrap();
        for (&place, slice) in places.iter().zip(values.axis_iter(Axis(axis))) {
            expected
                .index_axis_mut(Axis(axis), place)
                .zip_mut_with(&slice, |old, &new| *old = combine(*old, new));
        }
        assert_same_array(&array, &expected, &format!("scatter {kind} along {axis} of {shape:?}"));
        assert_same_array(&before, &data, "a clone");
    }
}

for_types!(scatters_of_slices: bool i16 u64 f32 f64 => cases(1, &[9, 1, 300], check_scatters::<T>));

#[test]
fn a_few_extremes_go_into_a_long_vector() {
    let (mut long, indices) =
        (GpuVec::<f32>::zeros(ctx(), 3 << 20), upload(&[3_000_000u32, 5, 3_000_000, 9]));
    long.scatter_max(&indices, upload(&[2.0, -1.0, 7.0, f32::NAN])).unwrap();
    long.scatter_min(&indices.slice(1..2), -0.0).unwrap();
    assert_same_bits(&long.gather(&indices).unwrap(), &[7.0, -0.0, 7.0, f32::NAN]);
    assert_eq!(long.nansum().unwrap(), 7.0);
}

pub fn check_correlation(shape: &[usize], taps: &[usize], layout: Layout) {
    let (data, kernel, batch) = (numbers::<f32>(shape), numbers::<f32>(taps), shape.len() - taps.len());
    let full: Vec<_> =
        (0..shape.len()).map(|k| shape[k] + k.checked_sub(batch).map_or(0, |k| taps[k] - 1)).collect();
    let expected = ArrayD::from_shape_fn(full, |at| {
        let mut terms = ArrayD::from_shape_fn(taps, |tap| {
            let mut from = at.clone();
            (batch..shape.len())
                .for_each(|k| from[k] = (at[k] + tap[k - batch]).wrapping_sub(taps[k - batch] - 1));
            data.get(from).unwrap_or(&0.0) * kernel[tap]
        });
        while terms.ndim() > 0 {
            terms = terms.map_axis(Axis(terms.ndim() - 1), |lane| tree_reduce(&lane.to_vec(), f32::plus));
        }
        terms[IxDyn(&[])]
    });
    let got = layout.upload(&data).correlate(&upload_array(&kernel), Overlap::Full);
    assert_same_array(&got, &expected, &format!("{taps:?} over {shape:?}"));
}

#[test]
fn a_correlation_sums_its_last_axis_first() {
    check_correlation(&[9, 30], &[5, 5], Layout::Plain);
    check_correlation(&[20, 18], &[15, 15], Layout::Plain);
    check_correlation(&[2, 1, 2, 1, 2, 3, 2, 4], &[2, 3, 2], Layout::Plain);
    cases(2, &[21, 1, 4], |rng, shape, _, layout| {
        let taps: Vec<_> = (0..rng.usize(..=shape.len().min(3))).map(|_| rng.usize(1..6)).collect();
        if !shape.contains(&0) {
            check_correlation(shape, &taps, layout);
        }
    });
}

#[test]
fn padding_under_an_infinite_tap_adds_nothing() {
    let (image, kernel) = (GpuArray::ones(ctx(), [1, 2]), upload(&[1.0, f32::INFINITY]).reshape([2, 1]));
    assert_same_bits(
        &image.convolve(&kernel, Overlap::Full).flatten(),
        &[1.0, 1.0, f32::INFINITY, f32::INFINITY],
    );
}

/// From this size on, a kernel has the offsets between its loads compiled in.
#[test]
fn a_large_stencil_of_slices() {
    for shape in [[515, 520], [516, 517]] {
        let (data, [rows, columns]) = (numbers::<i32>(&shape), shape.map(|extent| extent - 4));
        let (array, places) = (upload_array(&data), [(2, 2), (0, 0), (4, 0), (2, 0), (1, 3), (4, 4), (2, 4)]);
        let term =
            |n: usize, (down, across)| array.slice((down..down + rows, across..across + columns)) * n as i32;
        let got: GpuArray<i32> = (1..).zip(places).map(|(n, place)| term(n, place)).sum();
        let sum = |at: IxDyn| {
            (1..).zip(places).map(|(n, (down, across))| data[[at[0] + down, at[1] + across]] * n).sum()
        };
        assert_same_array(&got, &ArrayD::from_shape_fn(&[rows, columns][..], sum), &format!("{shape:?}"));
    }
}

#[test]
fn einsum_equals_the_sum_over_all_letters() {
    for seed in 0..affordable(4) {
        let mut rng = Rng::with_seed(seed.into());
        let extents = [(); 5].map(|()| rng.usize(usize::from(seed % 16 < 15)..6));
        let letters = |rng: &mut Rng| (0..rng.usize(..4)).map(|_| rng.usize(..5)).collect::<Vec<_>>();
        let inputs: Vec<_> =
            (0..if seed % 8 == 7 { 11 } else { rng.usize(1..5) }).map(|_| letters(&mut rng)).collect();
        let mut output: Vec<_> =
            (0..5).filter(|letter| inputs.concat().contains(letter) && rng.bool()).collect();
        rng.shuffle(&mut output);
        let spelled =
            |letters: &Vec<usize>| letters.iter().map(|&n| char::from(b'a' + n as u8)).collect::<String>();
        let text =
            format!("{}->{}", inputs.iter().map(spelled).collect::<Vec<_>>().join(","), spelled(&output));

        let picked = |letters: &[usize], all: &[usize]| letters.iter().map(|&n| all[n]).collect::<Vec<_>>();
        let data: Vec<_> = inputs.iter().map(|letters| numbers::<i64>(&picked(letters, &extents))).collect();
        let mut expected = ArrayD::<i64>::zeros(picked(&output, &extents));
        let used: Vec<_> =
            (0..5).map(|n| if inputs.concat().contains(&n) { extents[n] } else { 1 }).collect();
        for at in indices(used) {
            let factors =
                data.iter().zip(&inputs).map(|(data, letters)| data[&picked(letters, at.slice())[..]]);
            let sum = &mut expected[&picked(&output, at.slice())[..]];
            *sum = sum.wrapping_add(factors.fold(1, i64::wrapping_mul));
        }
        let arrays: Vec<_> = data.iter().map(upload_array).collect();
        assert_same_array(&einsum(&text, &arrays.iter().collect::<Vec<_>>()).unwrap(), &expected, &text);
    }
}

#[test]
fn einsum_has_the_bits_of_the_cheapest_order_of_products() {
    let [a, b, c] = [[40, 3], [3, 50], [50, 2]].map(|shape| upload_array(&numbers::<f32>(&shape)));
    assert_eq!(einsum("ij,jk,kl", &[&a, &b, &c]).unwrap(), a.matmul(&b.matmul(&c)));
    assert_ne!(a.matmul(&b).matmul(&c), a.matmul(&b.matmul(&c)));
    let square = b.slice((.., ..3));
    assert_eq!(einsum("ij,jk,kl", &[&square; 3]).unwrap(), square.matmul(&square).matmul(&square));
}

#[test]
fn the_calls_along_axes_are_recorded_in_a_loop() {
    let (first, calls) = (upload_array(&numbers::<f32>(&[3, 700])), std::cell::Cell::new(0));
    let rows = upload(&[2u32, 0, 2]);
    let body = |mut x: GpuArray<f32>| {
        calls.set(calls.get() + 1);
        let (top, positions) = x.top_k_axis::<u32>(1, 1).unwrap();
        let spread =
            x.take_along_axis(1, &(positions / 2)).unwrap() - x.nanmedian_axis(1).unwrap().insert_axis(1);
        x.scatter_max_axis(0, &rows, spread / top).unwrap();
        x.scatter_add_axis(0, &x.argmin_axis::<u32>(0).flatten().slice(..3), x.softmax_axis(1)).unwrap();
        x.pad(&[(0, 0), (1, 0)], Edge::Wrap).diff_axis(1)
    };
    let recorded = iterate(8, first.clone(), body);
    assert!(calls.get() < 4);
    assert_eq!(recorded, (0..8).fold(first, |x, _| body(x)));
}
