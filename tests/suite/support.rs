//! Contexts, data and plain-Rust references that the tests share.

use std::any::Any;
use std::cmp::Ordering;
use std::ffi::OsString;
use std::process::Command;
use std::sync::LazyLock;

pub use gpuvec::testing::{assert_same_bits, vector, vectors};
use gpuvec::{Context, ContextBuilder, Device, DeviceKind, Element, Float, GpuArray, GpuVec, Number};
use ndarray::ArrayD;
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// The sizes of `docs/semantics.md`.
pub const ROW: usize = 1024;
pub const TILE: usize = 16 * ROW;

/// Lengths on both sides of every size that a kernel works in.
pub fn awkward_lengths() -> Vec<usize> {
    let edges = [1, 4, 16, 144, 256, 512, ROW, 2 * ROW, 4 * ROW, 8 * ROW, TILE, 2 * TILE, 4 * TILE];
    edges.into_iter().flat_map(|edge| [edge - 1, edge, edge + 1]).chain([100_003]).collect()
}

/// Khronos's loader cuts this variable at its first colon, in place, which children would inherit.
static DRIVER_LIST: LazyLock<Option<OsString>> = LazyLock::new(|| std::env::var_os("OCL_ICD_FILENAMES"));

pub fn device() -> Device {
    LazyLock::force(&DRIVER_LIST);
    let limits = std::env::var("GPUVEC_TEST_LIMITS").unwrap_or_default();
    let best = Device::best().unwrap();
    if best.name().contains("Oclgrind") {
        gpuvec::seams::stop_rounding_buffers();
    }
    gpuvec::seams::with_limits(&best, &limits)
}

pub fn builder() -> ContextBuilder {
    Context::builder().device(&device()).disk_cache(false)
}

/// A context of the test's own, for counting.
pub fn fresh_context() -> Context {
    builder().build().unwrap()
}

/// The context that tests share, so that they share kernels.
pub fn ctx() -> &'static Context {
    static SHARED: LazyLock<Context> = LazyLock::new(fresh_context);
    &SHARED
}

pub fn on_host() -> bool {
    device().kind() == DeviceKind::Host
}

/// Whether the device computes with this type. Tests leave out what it does not.
pub fn has<T>() -> bool {
    device().has_f64() || !std::any::type_name::<T>().contains("f64")
}

pub fn has_type_of<V>(_: &V) -> bool {
    has::<V>()
}

/// On a device that flushes subnormals, zero in place of each float below `least`.
fn flushed_below<T: Element>(least: f32, data: &[T]) -> Vec<T> {
    let mut data = data.to_vec();
    for element in data.iter_mut().filter(|_| !ctx().device().has_subnormals()) {
        let (element, flush) = (element as &mut dyn Any, |x: f32| if x.abs() < least { 0.0 } else { x });
        element.downcast_mut::<f32>().into_iter().for_each(|x| *x = flush(*x));
        #[cfg(feature = "half")]
        if let Some(x) = element.downcast_mut::<half::bf16>() {
            *x = half::bf16::from_f32(flush(x.to_f32()));
        } else if let Some(x) = element.downcast_mut::<half::f16>() {
            *x = half::f16::from_f32(flush(x.to_f32()));
        }
        #[cfg(feature = "complex")]
        if let Some(z) = element.downcast_mut::<num_complex::Complex32>() {
            (z.re, z.im) = (flush(z.re), flush(z.im));
        }
    }
    data
}

/// Operands that the device does not flush.
pub fn normal<T: Element>(data: &[T]) -> Vec<T> {
    flushed_below(f32::MIN_POSITIVE, data)
}

/// Operands whose products the device does not flush.
pub fn sizeable<T: Element>(data: &[T]) -> Vec<T> {
    flushed_below(1e-9, data)
}

/// Compares bits. Only a device without subnormals may lose those, and the sign of a zero.
pub fn compare<T: Element>(got: &[T], expected: &[T]) -> Result<(), gpuvec::testing::Mismatch> {
    gpuvec::testing::compare(&normal(got), &normal(expected), 0)
}

/// How many distinct programs a test can afford. The host compiles nothing.
pub fn affordable(on_opencl: u32) -> u32 {
    if on_host() { 60 * on_opencl } else { on_opencl }
}

/// Whether a device runs the case with this number. A CPU's driver compiles slowly, and takes every third.
pub fn is_in_share(case: usize) -> bool {
    device().kind() != DeviceKind::Cpu || case.is_multiple_of(3)
}

pub fn upload<T: Element>(data: &[T]) -> GpuVec<T> {
    GpuVec::from_slice(ctx(), data).unwrap()
}

/// Work on it is a device's, whereas the host does that on a constant.
pub fn stored_scalar<T: Element>(ctx: &Context, value: T) -> gpuvec::GpuScalar<T> {
    let scalar = gpuvec::GpuScalar::new(ctx, value);
    scalar.eval().unwrap();
    scalar
}

pub fn shaped<T>(shape: &[usize], elements: Vec<T>) -> ArrayD<T> {
    ArrayD::from_shape_vec(shape, elements).unwrap()
}

pub fn upload_array<T: Element>(data: &ArrayD<T>) -> GpuArray<T> {
    GpuArray::from_slice(ctx(), data.shape(), &data.iter().copied().collect::<Vec<_>>()).unwrap()
}

/// Asserts the shape, and the bits of every element.
#[track_caller]
pub fn assert_same_array<T: Element>(got: &GpuArray<T>, expected: &ArrayD<T>, what: &str) {
    assert_eq!(got.shape(), expected.shape(), "{what}");
    let expected: Vec<_> = expected.iter().copied().collect();
    if let Err(mismatch) = compare(&got.to_vec().expect(what), &expected) {
        panic!("{what}: {mismatch}");
    }
}

/// Runs a seeded property.
pub fn check<S: Strategy>(cases: u32, strategy: S, property: impl Fn(S::Value)) {
    let config =
        Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        property(value);
        Ok(())
    });
    outcome.unwrap();
}

/// Seeded elements, edge values among them.
pub fn wild<T: Element>(len: usize, seed: u64) -> Vec<T> {
    use proptest::strategy::ValueTree;
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() });
    let mut data = vector::<T>(len..=len).new_tree(&mut runner).unwrap().current();
    let mut rng = fastrand::Rng::with_seed(seed);
    for edge in gpuvec::testing::edge_values().into_iter().take(len / 4) {
        data[rng.usize(..len)] = edge;
    }
    data
}

/// Seeded numbers in -100..100 whose float sums depend on their order.
pub fn tame<T: Number>(len: usize, seed: u64) -> Vec<T> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| T::of(rng.f64() * 200.0 - 100.0)).collect()
}

#[track_caller]
pub fn assert_same_value<T: Element>(got: T, expected: T) {
    gpuvec::testing::compare(&[got], &[expected], 0).unwrap();
}

/// The arithmetic and order that the manual promises, in plain Rust.
pub trait Reference: Number + PartialOrd {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! references {
    ($plus:expr, $times:expr; $($t:ty)*) => {$(
        impl Reference for $t {
            fn plus(self, other: Self) -> Self {
                $plus(&self, &other)
            }

            fn times(self, other: Self) -> Self {
                $times(&self, &other)
            }
        }
    )*};
}
references!(num_traits::WrappingAdd::wrapping_add, num_traits::WrappingMul::wrapping_mul; i8 i16 i32 i64 u8 u16 u32 u64);
references!(|a, b| a + b, |a, b| a * b; f32 f64);

pub fn is_nan<T: PartialOrd>(x: T) -> bool {
    x.partial_cmp(&x).is_none()
}

/// Ascending, with `-0.0` below `0.0` and every NaN last.
pub fn sort_order<T: Element + PartialOrd>(a: T, b: T) -> Ordering {
    let is_positive = |zero: T| !format!("{zero:?}").starts_with('-');
    match a.partial_cmp(&b) {
        Some(Ordering::Equal) if a == T::default() => is_positive(a).cmp(&is_positive(b)),
        Some(order) => order,
        None => is_nan(a).cmp(&is_nan(b)),
    }
}

/// Descending, and still with every NaN last.
pub fn reverse_order<T: Element + PartialOrd>(a: T, b: T) -> Ordering {
    is_nan(a).cmp(&is_nan(b)).then(sort_order(b, a))
}

pub fn maximum<T: Element + PartialOrd>(a: T, b: T) -> T {
    if sort_order(a, b).is_lt() { b } else { a }
}

pub fn minimum<T: Element + PartialOrd>(a: T, b: T) -> T {
    if reverse_order(a, b).is_lt() { b } else { a }
}

/// The documented order of a sum or product of at least one element.
pub fn tree_reduce<T: Copy>(data: &[T], operation: impl Fn(T, T) -> T + Copy) -> T {
    let tile_total = |tile: &[T]| {
        let column = |first: usize| tile[first..].iter().copied().step_by(ROW).reduce(operation).unwrap();
        let mut columns: Vec<_> = (0..ROW.min(tile.len())).map(column).collect();
        for half in (0..10).rev().map(|level| 1 << level) {
            let upper = columns.split_off(half.min(columns.len()));
            columns.iter_mut().zip(upper).for_each(|(lower, upper)| *lower = operation(*lower, upper));
        }
        columns[0]
    };
    let totals: Vec<_> = data.chunks(TILE).map(tile_total).collect();
    if totals.len() == 1 { totals[0] } else { tree_reduce(&totals, operation) }
}

/// Gives `read` the path of a temporary file with this name and these contents.
#[cfg(any(feature = "matrix-market", feature = "npy"))]
pub fn with_file<R>(name: &str, contents: impl AsRef<[u8]>, read: impl FnOnce(&std::path::Path) -> R) -> R {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, contents).unwrap();
    read(&path)
}

/// The message that `mistake` panics with.
pub fn panic_message<R>(mistake: impl FnOnce() -> R) -> String {
    let payload = std::panic::catch_unwind(std::panic::AssertUnwindSafe(mistake)).err().expect("no panic");
    *payload.downcast::<String>().unwrap()
}

#[track_caller]
pub fn assert_error<R>(result: gpuvec::Result<R>, kind: gpuvec::ErrorKind, parts: &[&str]) {
    let error = result.err().expect("no error");
    assert_eq!(error.kind(), kind, "{error}");
    for part in parts {
        assert!(error.to_string().contains(part), "{part:?} is not in: {error}");
    }
}

/// What the test was started again to do, if this is a child process.
pub fn child_role() -> Option<String> {
    std::env::var("GPUVEC_TEST_ROLE").ok()
}

/// The running test, in a process of its own with the given role.
pub fn child(role: &str) -> Command {
    // Under an emulator, a program cannot start itself.
    let mut words =
        std::env::var_os("GPUVEC_TEST_RUNNER").into_iter().chain([std::env::current_exe().unwrap().into()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command.args([std::thread::current().name().unwrap(), "--exact", "--include-ignored", "--nocapture"]);
    command.env("GPUVEC_TEST_ROLE", role).envs(DRIVER_LIST.iter().map(|list| ("OCL_ICD_FILENAMES", list)));
    command
}

/// Runs a [`child`], which must pass, and gives what it wrote to standard error.
#[track_caller]
pub fn pass(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [out, errors] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success() && out.contains("1 passed"), "{}\n{out}\n{errors}", output.status);
    errors
}

/// A module of tests, one for each type, with `T` as that type.
macro_rules! for_types {
    ($name:ident: numbers => $body:expr) => { for_types!($name: i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 => $body); };
    ($name:ident: integers => $body:expr) => { for_types!($name: i8 i16 i32 i64 u8 u16 u32 u64 => $body); };
    ($name:ident: $($t:ident)* => $body:expr) => {
        mod $name {
            use super::*;
            $(
                #[test]
                #[allow(non_snake_case)]
                fn $t() {
                    type T = $t;
                    if has::<T>() {
                        $body
                    }
                }
            )*
        }
    };
}

/// Runs with `T` as the widest float that the device has.
macro_rules! with_widest {
    ($body:expr) => {
        if has::<f64>() {
            type T = f64;
            $body
        } else {
            type T = f32;
            $body
        }
    };
}

/// Checks expressions in vectors against the same in elements. They are evaluated together, to
/// save compiles.
macro_rules! assert_elementwise {
    ($columns:expr, |$($x:ident),*| $($on_device:expr => $in_rust:expr;)*) => {{
        let columns: &[Vec<_>] = $columns;
        let columns: &[Vec<_>] = &columns.iter().map(|column| sizeable(column)).collect::<Vec<_>>();
        let mut uploads = columns.iter().map(|column| upload(column));
        $(let $x = &uploads.next().unwrap();)*
        let mut results: Vec<Box<dyn gpuvec::Lazy>> = Vec::new();
        let mut checks: Vec<Box<dyn Fn()>> = Vec::new();
        let row = |i: usize| std::array::from_fn(|column| columns[column][i]);
        assert_elementwise!(@each results checks columns row [$($x),*] $($on_device => $in_rust;)*);
        gpuvec::eval_together(&results.iter().map(|result| &**result).collect::<Vec<_>>()).unwrap();
        checks.iter().for_each(|check| check());
    }};
    (@each $results:ident $checks:ident $columns:ident $row:ident $names:tt $($on_device:expr => $in_rust:expr;)*) => {$(
        let result = $on_device;
        let is_checked = has_type_of(&result);
        $results.extend(is_checked.then(|| Box::new(result.clone()) as Box<dyn gpuvec::Lazy>));
        $checks.push(Box::new(move || if is_checked {
            #[allow(unused_variables)]
            let expected: Vec<_> = (0..$columns[0].len()).map($row).map(|$names| $in_rust).collect();
            let got = result.to_vec().unwrap();
            if let Err(mismatch) = compare(&got, &expected) {
                let first = (0..got.len()).find(|&i| compare(&got[i..=i], &expected[i..=i]).is_err());
                panic!("{}: {mismatch}, from {:?}", stringify!($on_device), first.map($row));
            }
        }));
    )*};
}

/// Runs a property on every triple of edge values, and on random columns up to past a tile.
pub fn check_columns<T: Element>(property: impl Fn(&[Vec<T>])) {
    let edges = gpuvec::testing::edge_values::<T>();
    let count = edges.len();
    property(
        &[1, count, count * count]
            .map(|period| (0..count.pow(3)).map(|i| edges[i / period % count]).collect()),
    );
    check(12, vectors::<T, 3>(0..=TILE + 2), |columns| property(&columns));
}

pub fn wide(x: impl Float) -> f64 {
    x.to_f64().unwrap()
}
