//! Results and files of released commits: here of 40d08a9, the first. A failure is a break for users:
//! mend the code, and never take a digest again.

mod second;

use std::hash::Hasher;

use bytemuck::NoUninit;
use gpuvec::{Element, Float, GpuVec, Number, Result, Rng};
#[cfg(feature = "half")]
use half::{bf16, f16};
#[cfg(feature = "complex")]
use num_complex::{Complex32 as c32, Complex64 as c64};
use twox_hash::XxHash64;

use crate::support::*;

const DIGESTS: [&str; 2] = [
    include_str!("../../data/released/digests.txt"),
    include_str!("../../data/released/02358dc/digests.txt"),
];

/// Checks the values against the released digest of this result and element type.
#[track_caller]
fn assert_released<T: NoUninit>(result: &str, parts: impl IntoIterator<Item = Result<Vec<T>>>) {
    let mut digest = XxHash64::with_seed(0);
    parts.into_iter().for_each(|part| digest.write(bytemuck::cast_slice(&part.unwrap())));
    let element = std::any::type_name::<T>().rsplit("::").next().unwrap();
    let line = format!("{result} {element} {:016x}", digest.finish());
    let mut released = DIGESTS.iter().flat_map(|digests| digests.lines());
    assert!(released.any(|known| known == line), "`{line}` is not what was released");
}

/// Numbers in `centre ± radius`, from a generator that no dependency's update can change.
fn data<T: Number>(len: usize, centre: f64, radius: f64) -> Vec<T> {
    let mut state = len as u64;
    let mut next = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state as i64 >> 11) as f64 / (1u64 << 52) as f64
    };
    (0..len).map(|_| T::of(centre + radius * next())).collect()
}

/// Vectors with lengths on both sides of every size that the orders of sums and scans name.
fn samples<T: Number>(centre: f64, radius: f64) -> Vec<GpuVec<T>> {
    let lengths = [4, 16, 64, 256, ROW, 4 * ROW, TILE, 2 * TILE, 5 * TILE].map(|len| len - 1..=len + 1);
    lengths.into_iter().flatten().map(|len| upload(&data(len, centre, radius))).collect()
}

fn check_totals<T: Number + NoUninit>(name: &str, xs: &[GpuVec<T>], total: impl Fn(&GpuVec<T>) -> Result<T>) {
    assert_released(name, [xs.iter().map(total).collect()]);
}

fn check_draws<T: Element + NoUninit>(name: &str, draw: impl Fn(&mut Rng, usize) -> GpuVec<T>) {
    let from = |(seed, position)| {
        let mut rng = Rng::new(seed);
        rng.set_position(position);
        draw(&mut rng, 100_003).to_vec()
    };
    assert_released(name, [(0, 0), (7, (1 << 34) - 1000), (0x299f_31d0_a409_3822, u64::MAX - 999)].map(from));
}

fn check_floats<T: Float + NoUninit>() {
    check_draws("uniform", |rng, len| rng.uniform::<T>(ctx(), len));
    check_draws("normal", |rng, len| rng.normal::<T>(ctx(), len));
    let xs = samples::<T>(0.125, 1.0);
    check_totals("mean", &xs, GpuVec::mean);
    check_totals("var", &xs, |x| x.var(0));
    check_totals("std", &xs, |x| x.std(1));
    check_totals("norm", &xs, GpuVec::norm);
    check_numbers::<T>();
}

fn check_numbers<T: Number + NoUninit>() {
    let xs = samples::<T>(0.125, 1.0);
    check_totals("sum", &xs, GpuVec::sum);
    check_totals("dot", &xs, |x| x.dot(upload(&data(x.len(), 0.5, 0.25))));
    assert_released("cumsum", xs.iter().map(|x| x.cumsum()?.to_vec()));
    assert_released("exclusive_cumsum", xs.iter().map(|x| x.exclusive_cumsum()?.to_vec()));

    // So close to 1 that no partial product overflows or underflows.
    let factors = samples::<T>(1.0, 1.0 / 128.0);
    check_totals("product", &factors, GpuVec::product);
    assert_released("cumprod", factors.iter().map(|x| x.cumprod()?.to_vec()));

    let mut offsets = vec![3u32];
    for len in (0..70).chain([1023, 1024, 1025, 0, 32 * 1024 + 1]) {
        offsets.push(offsets[offsets.len() - 1] + len);
    }
    let sums = xs[xs.len() - 1].segment_sums(&upload(&offsets));
    assert_released("segment_sums", [sums.unwrap().to_vec()]);
}

for_types!(bits: i8 u16 u32 i64 => check_draws("bits", |rng, len| rng.bits::<T>(ctx(), len)));
for_types!(floats: f32 f64 => check_floats::<T>());
#[cfg(feature = "half")]
for_types!(halves: f16 bf16 => check_floats::<T>());

#[cfg(feature = "complex")]
for_types!(complex_numbers: c32 c64 => {
    let paired = |reals: Vec<T>| reals.windows(2).map(|x| x[0] + x[1] * T::I).collect::<Vec<_>>();
    let xs: Vec<_> = samples(0.125, 1.0).iter().map(|x| upload(&paired(x.to_vec().unwrap()))).collect();
    check_totals("sum", &xs, GpuVec::sum);
    check_totals("dot", &xs, |x| x.dot(x));
    assert_released("cumsum", xs.iter().map(|x| x.cumsum()?.to_vec()));
});

#[test]
fn totals_of_more_tiles_than_a_row() {
    let x = upload(&data::<f32>((ROW + 1) * TILE + 1, 0.125, 1.0));
    assert_released("long_sum", [x.sum().map(|sum| vec![sum])]);
    assert_released("long_cumsum", [x.cumsum().unwrap().to_vec()]);
}

#[cfg(any(feature = "npy", feature = "serde"))]
mod files {
    use super::*;

    /// Each file holds these values, and writing them gives that file.
    macro_rules! check_files {
        ($check:ident $extension:literal: $($name:ident $values:expr;)*) => {$(
            $check(include_bytes!(concat!("../../data/released/", stringify!($name), $extension)), &$values);
        )*};
    }

    #[cfg(feature = "npy")]
    #[test]
    fn npy() {
        fn check<T: Element>(file: &[u8], values: &[T]) {
            assert_same_bits(&GpuVec::read_npy(ctx(), file).unwrap(), values);
            let mut written = Vec::new();
            upload(values).write_npy(&mut written).unwrap();
            assert_eq!(written, file);
        }
        check_files!(check ".npy":
            bool [true, false, true];
            empty [0u8; 0];
            i16 [i16::MIN, -1, i16::MAX];
            u64 [0, 1, u64::MAX];
            f32 [0.1, -0.0, 1e-45, f32::INFINITY];
            f64 [0.1, -0.0, 5e-324, f64::MAX];
        );
        #[cfg(feature = "half")]
        check_files!(check ".npy": f16 [0.1, -0.0, 65504.0].map(f16::from_f32););
        #[cfg(feature = "complex")]
        check_files!(check ".npy": c32 [c32::new(0.1, -2.0), c32::I];);
    }

    #[cfg(feature = "serde")]
    #[test]
    fn serde() {
        fn check<T: Element + serde::Serialize + serde::de::DeserializeOwned>(file: &[u8], values: &[T]) {
            assert_same_bits(&serde_json::from_slice(file).unwrap(), values);
            assert_eq!(serde_json::to_vec(&upload(values)).unwrap(), file);
        }
        check_files!(check ".json":
            bool [true, false, true];
            empty [0u8; 0];
            u64 [0, 1, u64::MAX];
            f32 [0.1, -0.0, 1e-45, f32::MAX];
            f64 [0.1, -0.0, 5e-324, f64::MAX];
        );
    }
}
