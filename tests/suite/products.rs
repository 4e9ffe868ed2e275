//! Dense products have the bits of the documented loop, whatever their shapes, layouts and kernels.

use gpuvec::{Context, Device, ErrorKind, GpuArray, GpuVec, Number, iterate, math, step};
use ndarray::{ArrayD, Axis, s};

use crate::lanes::Layout::{self, *};
use crate::support::*;

/// The length of a run in `docs/semantics.md`.
const RUN: usize = 1024;

/// An element of a product, from its terms' factors.
pub trait Factor: Number {
    fn dot(pairs: &[(Self, Self)]) -> Self;

    fn samples(len: usize, seed: u64) -> Vec<Self> {
        tame(len, seed)
    }
}

fn in_runs<T: Copy, S: Number>(pairs: &[(T, T)], mul_add: fn(T, T, S) -> S, add: fn(S, S) -> S) -> S {
    let runs = pairs.chunks(RUN).map(|run| run.iter().fold(S::zero(), |sum, &(a, b)| mul_add(a, b, sum)));
    runs.reduce(add).unwrap_or(S::zero())
}

macro_rules! factors {
    ($($t:ty),*: |$pairs:ident| $dot:expr $(, $samples:item)?) => { factors!(@each [$($t),*] {
        fn dot($pairs: &[(Self, Self)]) -> Self { $dot }
        $($samples)?
    }); };
    (@each [$($t:ty),*] $body:tt) => { $(impl Factor for $t $body)* };
}
factors!(i8, u8, i16, i32, u64: |pairs| in_runs(pairs, |a, b, c| a.times(b).plus(c), Self::plus));
factors!(f32, f64: |pairs| in_runs(pairs, Self::mul_add, Self::plus));
#[cfg(feature = "half")]
factors!(half::f16, half::bf16:
    |pairs| Self::from_f32(in_runs(pairs, |a, b, c| a.to_f32().mul_add(b.to_f32(), c), f32::plus)),
    fn samples(len: usize, seed: u64) -> Vec<Self> {
        tame::<f32>(len, seed).into_iter().map(|x| Self::from_f32(x / 64.0)).collect()
    }
);
#[cfg(feature = "complex")]
factors!(num_complex::Complex32, num_complex::Complex64:
    |pairs| in_runs(pairs, num_traits::MulAdd::mul_add, |a, b| a + b),
    fn samples(len: usize, seed: u64) -> Vec<Self> {
        tame(2 * len, seed).chunks(2).map(|parts| Self::new(parts[0], parts[1])).collect()
    }
);

fn samples<T: Factor>(shape: &[usize], seed: u64) -> ArrayD<T> {
    shaped(shape, T::samples(shape.iter().product(), seed))
}

pub fn product<T: Factor>(a: &ArrayD<T>, b: &ArrayD<T>) -> ArrayD<T> {
    let rank = a.ndim().max(b.ndim());
    let extent =
        |x: &ArrayD<T>, axis: usize| (axis + x.ndim()).checked_sub(rank).map_or(1, |own| x.shape()[own]);
    let batch =
        (0..rank - 2).map(|axis| if extent(a, axis) == 1 { extent(b, axis) } else { extent(a, axis) });
    let batch: Vec<_> = batch.collect();
    let (count, [rows, terms, columns]) =
        (batch.iter().product(), [extent(a, rank - 2), extent(a, rank - 1), extent(b, rank - 1)]);
    let flat = |x: &ArrayD<T>, matrix: [usize; 2]| -> Vec<T> {
        x.broadcast([&batch[..], &matrix].concat()).unwrap().iter().copied().collect()
    };
    let (a, b) = (flat(a, [rows, terms]), flat(b, [terms, columns]));
    let elements =
        (0..count).flat_map(|n| (0..rows * columns).map(move |at| (n, at / columns, at % columns)));
    let elements = elements.map(|(n, row, column)| {
        let pairs =
            (0..terms).map(|k| (a[(n * rows + row) * terms + k], b[(n * terms + k) * columns + column]));
        T::dot(&pairs.collect::<Vec<_>>())
    });
    shaped(&[&batch[..], &[rows, columns]].concat(), elements.collect())
}

pub fn check_product<T: Factor>(shapes: [&[usize]; 2], layouts: [Layout; 2]) {
    let (a, b) = (samples::<T>(shapes[0], 1), samples::<T>(shapes[1], 2));
    let got = layouts[0].upload(&a).matmul(&layouts[1].upload(&b));
    assert_same_array(&got, &product(&a, &b), &format!("{shapes:?} as {layouts:?}"));
}

pub fn check_matrices<T: Factor>([rows, terms, columns]: [usize; 3], layouts: [Layout; 2]) {
    check_product::<T>([&[rows, terms], &[terms, columns]], layouts);
}

/// Extents beside the edges of widths, blocks and runs, in any layout and batch.
fn check_random_shapes<T: Factor>(count: u32) {
    let mut rng = fastrand::Rng::with_seed(size_of::<T>() as u64);
    let mut checked = 0;
    while checked < count {
        let mut near = |edges: &[usize]| rng.choice(edges).unwrap() + rng.choice([0, 1, 1, 2]).unwrap() - 1;
        let sides = [1, 2, 4, 6, 8, 16, 32, 64, 96, 128, 192, 256, 512, ROW];
        let [rows, columns] = [near(&sides), near(&sides)];
        let terms = near(&[2, 4, 8, 16, 32, 128, 256, RUN, RUN + 8, 2 * RUN, 5 * RUN]);
        let batches: [[&[usize]; 2]; 7] =
            [[&[], &[]], [&[], &[]], [&[], &[]], [&[3], &[]], [&[], &[2]], [&[5], &[5]], [&[2, 1], &[3]]];
        let [a, b] = rng.choice(batches).unwrap();
        let layouts =
            [(); 2].map(|()| rng.choice([Plain, Plain, ColumnMajor, Offset, Stepped, Flipped]).unwrap());
        if rows * terms * columns * (1 + a.len() + b.len()).pow(2) < 3_000_000 {
            check_product::<T>([&[a, &[rows, terms]].concat(), &[b, &[terms, columns]].concat()], layouts);
            checked += 1;
        }
    }
}

for_types!(shapes_around_every_edge: f32 f64 => check_random_shapes::<T>(affordable(3)));

#[test]
#[ignore = "compiles hundreds of kernels"]
fn many_shapes_around_every_edge() {
    check_random_shapes::<f32>(60);
    check_random_shapes::<f64>(60);
    check_random_shapes::<u8>(20);
}

fn check_type<T: Factor>() {
    check_matrices::<T>([9, RUN + 5, 35], [Plain, Plain]);
}

for_types!(integers_wrap: i8 i16 i32 u64 => check_type::<T>());

#[cfg(feature = "half")]
#[test]
fn halves_accumulate_in_f32() {
    check_type::<half::f16>();
    check_type::<half::bf16>();
}

#[cfg(feature = "complex")]
#[test]
fn complex_factors_keep_their_order() {
    if has::<f64>() {
        check_type::<num_complex::Complex64>();
    }
    let (a, b) = (samples::<num_complex::Complex32>(&[7, 9], 1), samples(&[9, 5], 2));
    assert_same_array(
        &upload_array(&a).matmul(&upload_array(&b)).t(),
        &product(&a, &b).reversed_axes(),
        "turned",
    );
    check_matrices::<num_complex::Complex32>([7, 9, 1], [Plain, Plain]);
}

#[test]
fn many_results_of_several_runs_are_not_split() {
    check_matrices::<f32>([260, 2 * RUN + 3, 257], [Plain, ColumnMajor]);
}

#[test]
fn a_row_has_the_same_bits_alone_in_a_batch_and_in_matvec() {
    let (a, b) = (samples::<f32>(&[40, 3 * RUN + 1], 1), samples::<f32>(&[3 * RUN + 1, 20], 2));
    let (expected, a, b) = (product(&a, &b), upload_array(&a), upload_array(&b));
    assert_same_array(&a.matmul(&b), &expected, "together");
    let row: Vec<_> = expected.index_axis(Axis(0), 7).iter().copied().collect();
    assert_same_bits(&a.slice(7..8).matmul(&b).flatten(), &row);
    assert_same_bits(&b.t().matvec(&a.slice(7).flatten()), &row);
    let column: Vec<_> = expected.index_axis(Axis(1), 3).iter().copied().collect();
    assert_same_bits(&a.matvec(&b.slice((.., 3)).flatten()), &column);
}

for_types!(padding_changes_no_special_value: f32 f64 => for terms in [13, RUN + 1] {
    let (mut a, mut b) = (samples::<T>(&[35, terms], 1), samples::<T>(&[terms, 33], 2));
    // Products that round to -0.0 keep that sign only if no zero is added after them.
    a.slice_mut(s![34, ..]).fill(-T::MIN_POSITIVE);
    b.slice_mut(s![.., 32]).fill(T::MIN_POSITIVE);
    b.slice_mut(s![.., 31]).fill(1e-3);
    [a[[0, terms - 1]], a[[1, 0]], b[[terms - 1, 0]], b[[3, 5]]] = [T::INFINITY, T::NAN, -T::INFINITY, T::MAX];
    let expected = product(&a, &b);
    assert!(expected[[34, 32]].is_sign_negative() && expected[[34, 31]].is_subnormal() == (terms == 13));
    // The last row and the last column have subnormal terms.
    let [rows, columns] = [34, 32].map(|normal| normal + usize::from(device().has_subnormals()));
    let (got, expected) = (upload_array(&a).matmul(&upload_array(&b)), expected.slice(s![..rows, ..columns]));
    got.eval().unwrap();
    assert_same_array(&got.slice((..rows, ..columns)), &expected.to_owned().into_dyn(), "special values");
});

#[test]
fn empty_axes_give_zeros_or_nothing() {
    for shape in [[0, 3, 2], [3, 0, 2], [2, 3, 0], [0, 0, 0], [1, 1, 1]] {
        check_matrices::<f32>(shape, [Plain, Plain]);
    }
    check_product::<f32>([&[0, 2, 3], &[3, 4]], [Plain, Plain]);
    assert_same_bits(&GpuArray::<i32>::zeros(ctx(), [2, 0]).matvec(&upload(&[])), &[0, 0]);
}

#[test]
fn small_matrices_come_in_batches() {
    check_product::<f32>([&[70, 3, 3], &[70, 3, 3]], [Plain, Plain]);
    check_product::<f32>([&[2, 1, 8, 5], &[19, 5, 8]], [Plain, Plain]);
}

fn launches(ctx: &Context, work: impl FnOnce()) -> u64 {
    let before = ctx.stats().launches;
    work();
    ctx.stats().launches - before
}

#[test]
fn views_a_bias_and_an_activation_share_the_kernel_of_a_product() {
    let ctx = fresh_context();
    let (x, w, bias) = (samples::<f32>(&[50, 40], 1), samples::<f32>(&[24, 60], 2), samples::<f32>(&[24], 3));
    let [dx, dw, dbias] = [&x, &w, &bias].map(|data| upload_array(data).to_context(&ctx).unwrap());
    let layer = ((dx.slice((2.., step(.., 2))).matmul(&dw.slice((.., 40..)).t()) + dbias) * 1e-4).tanh();
    assert_eq!(launches(&ctx, || layer.eval().unwrap()), 1);
    let sums = product(
        &x.slice(s![2.., ..;2]).to_owned().into_dyn(),
        &w.slice(s![.., 40..]).t().to_owned().into_dyn(),
    );
    assert_same_array(&layer, &(sums + bias).mapv(|sum| math::tanh(sum * 1e-4)), "a layer");
}

#[test]
fn products_mix_with_other_work() {
    let [a, b] = [1, 2].map(|seed| samples::<i32>(&[20, 20], seed));
    let (da, db, ab) = (upload_array(&a), upload_array(&b), product(&a, &b));
    assert_same_array(&(da.matmul(&db) - db.matmul(&da)), &(&ab - product(&b, &a)), "two in one expression");
    assert_same_array(&da.matmul(&db).matmul(&da), &product(&ab, &a), "a chain");
    assert_same_array(&da.matmul(&db).sum_axis(0), &ab.sum_axis(Axis(0)), "a reduction of one");
    assert_same_array(&da.matmul(&db).diagonal(), &ab.diag().to_owned().into_dyn(), "a view of one");
    assert_same_array(
        &da.matmul(&db).flatten().reshape([40, 10]),
        &shaped(&[40, 10], ab.iter().copied().collect()),
        "reshaped",
    );
    assert_eq!(da.matmul(&db).flatten().cumsum().unwrap().get(399).unwrap(), ab.sum());
    let rolled = ArrayD::from_shape_fn(&[20, 20][..], |at| ab[&at] + a[[(at[0] + 19) % 20, at[1]]]);
    assert_same_array(&(da.matmul(&db) + da.roll(0, 1)), &rolled, "a lookup after one");
    let centred = &a - a.sum_axis(Axis(0));
    assert_same_array(
        &(&da - da.sum_axis(0)).matmul(&(&db + 1)),
        &product(&centred, &(&b + 1)),
        "computed factors",
    );
}

#[test]
fn a_product_may_replace_its_own_factor() {
    let a = samples::<i32>(&[150, 150], 1).mapv(|x| x / 40);
    let mut square = upload_array(&a);
    square.assign(.., square.matmul(&square));
    assert_same_array(&square, &product(&a, &a), "assigned");
    let mut sum = upload_array(&a);
    sum += sum.matmul(&sum);
    assert_same_array(&sum, &(product(&a, &a) + &a), "added");
    let (factor, cube) = (upload_array(&a), product(&product(&a, &a), &a));
    assert_same_array(&iterate(2, upload_array(&a), |power| power.matmul(&factor)), &cube, "iterated");
}

#[test]
fn a_matrix_of_all_pairs_is_never_stored() {
    const COUNT: usize = 600;
    let ctx = builder().memory_limit(1 << 20).build().unwrap();
    // So few components that their sum is unrolled, and so many that it is a loop.
    for components in [2, 20] {
        let (points, weights) = (samples::<f32>(&[COUNT, components], 1), samples::<f32>(&[COUNT, 1], 2));
        let [p, w] = [&points, &weights].map(|data| upload_array(data).to_context(&ctx).unwrap());
        let got = (p.insert_axis(1) - &p).abs().sum_axis(2).matmul(&w);
        let rows: Vec<_> = points.as_slice().unwrap().chunks(components).collect();
        let distance = |a: &[f32], b: &[f32]| {
            tree_reduce(&a.iter().zip(b).map(|(a, b)| (a - b).abs()).collect::<Vec<_>>(), f32::plus)
        };
        let distances = ArrayD::from_shape_fn(&[COUNT, COUNT][..], |at| distance(rows[at[0]], rows[at[1]]));
        assert_same_array(&got, &product(&distances, &weights), "weighted distances");
    }
}

#[test]
fn mistakes_name_both_shapes() {
    let zeros = |shape: &[usize]| GpuArray::<f32>::zeros(ctx(), shape);
    let mistakes: [(&[usize], &[usize], _); 3] =
        [(&[2, 3], &[2, 3], "Try t()"), (&[2, 3], &[3], "Try matvec"), (&[4, 2, 3], &[5, 3, 2], "broadcast")];
    for (a, b, reason) in mistakes {
        let message = panic_message(|| zeros(a).matmul(&zeros(b)));
        assert!(message.contains(&format!("{a:?} and {b:?}")) && message.contains(reason), "{message}");
    }
    assert!(
        panic_message(|| zeros(&[2, 3]).matvec(&GpuVec::zeros(ctx(), 2)))
            .contains("[2, 3] by a vector of length 2")
    );
    let elsewhere = GpuArray::zeros(&Context::on(&Device::host()).unwrap(), [3, 3]);
    assert!(panic_message(|| zeros(&[2, 3]).matmul(&elsewhere)).contains("context"));
    let endless = zeros(&[64, 1 << 40]).matmul(&zeros(&[1 << 40, 64]));
    assert_error(endless.eval(), ErrorKind::OutOfMemory, &["limit"]);
}

/// A card's tensor cores are left out without a word if their check fails, so this one must pass.
#[test]
fn tensor_cores_pass_their_check() {
    if !has::<f64>() {
        return;
    }
    let device = gpuvec::seams::with_limits(
        &device(),
        if device().kind() == gpuvec::DeviceKind::Gpu { "" } else { "tensor" },
    );
    let ctx = builder().device(&device).build().unwrap();
    assert_ne!(gpuvec::seams::tensor_cores_are_exact(&ctx), Some(false));
    let (a, b) = (samples::<f64>(&[70, 43], 1), samples::<f64>(&[43, 66], 2));
    let [da, db] = [&a, &b].map(|data| upload_array(data).to_context(&ctx).unwrap());
    assert_same_array(&da.matmul(&db), &product(&a, &b), "on tensor cores");
}
