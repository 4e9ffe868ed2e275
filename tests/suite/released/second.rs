//! What commit 02358dc, the second release, added: products, reductions along an axis, filters, sampling,
//! complex functions, and files of arrays and teams.

use gpuvec::{GpuArray, GpuCsr, Overlap};

use super::*;

/// Any imaginary parts differ from the real ones.
fn numbers<T: Number>(len: usize, centre: f64, radius: f64) -> Vec<T> {
    let (reals, unit) = (data::<T>(len + 1, centre, radius), imaginary_unit::<T>());
    reals.windows(2).map(|pair| pair[0] + pair[1] * unit).collect()
}

/// Zero for a real type.
fn imaginary_unit<T: Number>() -> T {
    #[cfg(feature = "complex")]
    for unit in [&c32::I as &dyn std::any::Any, &c64::I] {
        if let Some(&unit) = unit.downcast_ref() {
            return unit;
        }
    }
    T::zero()
}

fn array<T: Number>(shape: &[usize]) -> GpuArray<T> {
    upload(&numbers(shape.iter().product(), 0.125, 1.0)).reshape(shape)
}

fn check_dense_products<T: Number + NoUninit>() {
    // Edges of tiles, more terms than a run, and a batch of tiny matrices.
    let shapes: [[&[usize]; 2]; 3] =
        [[&[67, 130], &[130, 35]], [&[5, 2051], &[2051, 9]], [&[33, 3, 3], &[3, 2]]];
    assert_released("matmul", shapes.map(|[a, b]| array::<T>(a).matmul(&array(b)).to_vec()));
    assert_released("matvec", [array::<T>(&[37, 3001]).matvec(&array(&[3001]).flatten()).to_vec()]);
}

fn check_sparse_products<T: Number + NoUninit>() {
    let (lens, width) = ([0, 1, 31, 32, 33, 0, 128, 129, 1025, 5], 1031);
    let places = lens.iter().enumerate().flat_map(|(row, &len)| (0..len).map(move |n| (row, n * 7 % width)));
    let values = numbers::<T>(lens.iter().sum(), 0.125, 1.0);
    let triplets: Vec<_> = places.zip(values).map(|((row, column), value)| (row, column, value)).collect();
    let a = GpuCsr::from_triplets(ctx(), [lens.len(), width], &triplets).unwrap();
    assert_released("sparse_matvec", [a.matvec(&array(&[width]).flatten()).to_vec()]);
    assert_released("sparse_matmul", [a.matmul(&array(&[width, 5])).to_vec()]);
}

fn check_filters<T: Number + NoUninit>() {
    let cases = [(500, 37, Overlap::Full), (501, 36, Overlap::Same), (1500, 1030, Overlap::Valid)];
    let operands =
        cases.map(|(len, taps, overlap)| ([len, taps].map(|n| array::<T>(&[n]).flatten()), overlap));
    assert_released("convolve", operands.iter().map(|([x, taps], mode)| x.convolve(taps, *mode).to_vec()));
    assert_released("correlate", operands.iter().map(|([x, taps], mode)| x.correlate(taps, *mode).to_vec()));
}

/// Lanes along and across memory, of more than a row and of more than a tile.
fn check_lanes<T: Number + NoUninit>(name: &str, along: impl Fn(&GpuArray<T>, usize) -> GpuArray<T>) {
    let cases = [([7, ROW + 5], 1), ([TILE + 3, 5], 0)];
    assert_released(name, cases.map(|(shape, axis)| along(&array(&shape), axis).to_vec()));
}

fn check_numbers<T: Number + NoUninit>() {
    check_dense_products::<T>();
    check_sparse_products::<T>();
    check_filters::<T>();
    check_lanes::<T>("sum_axis", GpuArray::sum_axis);
}

for_types!(products_filters_and_sums: f32 f64 => check_numbers::<T>());
#[cfg(feature = "half")]
for_types!(of_halves: f16 bf16 => check_numbers::<T>());
#[cfg(feature = "complex")]
for_types!(of_complex_numbers: c32 c64 => check_numbers::<T>());

for_types!(statistics_along_an_axis: f32 f64 => {
    check_lanes::<T>("mean_axis", GpuArray::mean_axis);
    check_lanes::<T>("norm_axis", GpuArray::norm_axis);
    check_lanes::<T>("var_axis", |x, axis| x.var_axis(axis, 0));
    check_lanes::<T>("std_axis", |x, axis| x.std_axis(axis, 1));
    check_lanes::<T>("product_axis", |x, axis| (x / 128.0 + 1.0).product_axis(axis));
    check_lanes::<T>("cumsum_axis", |x, axis| x.cumsum_axis(axis).unwrap());
});

#[test]
fn sampling_and_statistics() {
    check_draws("integers", |rng, len| rng.integers::<i32>(ctx(), len, -5..1_000_003));
    check_draws("permutation", |rng, len| rng.permutation::<u32>(ctx(), len).unwrap());
    let weights = upload(&data::<f32>(1001, 1.0, 1.0));
    check_draws("choice", |rng, len| rng.choice::<u32, _>(&weights, len).unwrap());
    assert_released("quantiles", [weights.quantiles(&[0.0, 0.1234, 0.5, 0.9999])]);
    assert_released("linspace", [GpuVec::linspace(ctx(), -0.3f32, 1e3, 1001).to_vec()]);
    let mut sums = GpuVec::zeros(ctx(), 9);
    sums.scatter_add(&upload(&data::<u32>(1001, 4.5, 4.4)), &weights).unwrap();
    assert_released("scatter_add", [sums.to_vec()]);
}

#[cfg(feature = "complex")]
for_types!(complex_functions: c32 c64 => {
    let [z, w] = [(2000, 30.0), (2001, 1e-3)].map(|(len, radius)| upload(&numbers::<T>(len, 0.0, radius)[..2000]));
    for (name, result) in [("exp", z.exp()), ("ln", z.ln()), ("sqrt", z.sqrt()), ("fdiv", z.fdiv(w))] {
        if device().is_reproducible() {
            assert_released(name, [result.to_vec()]);
        }
    }
});

#[cfg(any(feature = "npy", feature = "serde"))]
mod files {
    use gpuvec::testing::assert_array_same_bits;

    use super::*;

    /// Each file holds an array of this shape and these values, and writing that gives the file.
    macro_rules! check_files {
        ($check:ident $extension:literal) => {
            check_files!($check $extension:
                scalar [] [2.5f64];
                no_rows [0, 3] [0u8; 0];
                matrix [2, 3] [0.1, -0.0, 1e-45, f32::MAX, -7.0, 3.0];
                cube [2, 1, 2] [i64::MIN, -1, 0, i64::MAX];
                mask [1, 2] [true, false];
            )
        };
        ($check:ident $extension:literal: $($name:ident $shape:tt $values:expr;)*) => {{$(
            $check(include_bytes!(concat!("../../data/released/02358dc/", stringify!($name), $extension)), &$shape, &$values);
        )*}};
    }

    #[cfg(feature = "npy")]
    #[test]
    fn npy() {
        fn check<T: Element>(file: &[u8], shape: &[usize], values: &[T]) {
            assert_array_same_bits(&GpuArray::read_npy(ctx(), file).unwrap(), shape, values);
            let mut written = Vec::new();
            upload(values).reshape(shape).write_npy(&mut written).unwrap();
            assert_eq!(written, file);
        }
        check_files!(check ".npy");
    }

    #[cfg(feature = "serde")]
    #[test]
    fn serde() {
        fn check<T>(file: &[u8], shape: &[usize], values: &[T])
        where
            T: Element + serde::Serialize + serde::de::DeserializeOwned,
        {
            assert_array_same_bits(&serde_json::from_slice(file).unwrap(), shape, values);
            assert_eq!(serde_json::to_vec(&upload(values).reshape(shape)).unwrap(), file);
        }
        check_files!(check ".json");
    }

    /// Two members wrote it.
    #[cfg(feature = "npy")]
    #[test]
    fn a_sharded_checkpoint() {
        use gpuvec::{Context, Device, ShardedVec, Team};

        let file = include_bytes!("../../data/released/02358dc/checkpoint.npy");
        let (values, folder) = (data::<i16>(TILE + 5, 0.0, 30_000.0), tempfile::tempdir().unwrap());
        let [old, new] = ["old.npy", "new.npy"].map(|name| folder.path().join(name));
        std::fs::write(&old, file).unwrap();
        let contexts = [(); 3].map(|()| Context::on(&Device::host()).unwrap());
        let parts = Team::run(&contexts, |team| {
            let loaded = ShardedVec::<i16>::load_npy(team, &old)?;
            loaded.save_npy(&new)?;
            loaded.local().to_vec()
        });
        assert!(parts.unwrap().concat() == values);
        assert!(std::fs::read(new).unwrap() == file);
    }
}
