//! Each lane of any array, on any device, has the bits of a vector on the host.

use std::sync::LazyLock;

use gpuvec::{Context, Device, GpuArray, GpuVec, Result};
use ndarray::{ArrayD, Axis};

use super::*;

static HOST: LazyLock<Context> = LazyLock::new(|| Context::on(&Device::host()).unwrap());

/// The array that has what a call gives on the host for each lane.
fn lane_by_lane<T: Element, U: Element>(
    x: &ArrayD<T>,
    axis: usize,
    len: usize,
    call: impl Fn(&GpuVec<T>) -> Result<GpuVec<U>>,
) -> ArrayD<U> {
    let mut shape = x.shape().to_vec();
    shape[axis] = len;
    let mut expected = ArrayD::default(shape);
    for (lane, mut result) in x.lanes(Axis(axis)).into_iter().zip(expected.lanes_mut(Axis(axis))) {
        let lane = GpuVec::from_slice(&HOST, &lane.to_vec()).unwrap();
        result.assign(&ndarray::arr1(&call(&lane).unwrap().to_vec().unwrap()));
    }
    expected
}

fn array_of_points<R: Real>(shape: &[usize]) -> ArrayD<Complex<R>> {
    shaped(shape, points(shape.iter().product(), 1))
}

pub fn check_fft<R: Real>(shape: &[usize], axis: usize)
where
    Complex<R>: Element,
{
    let zs = array_of_points::<R>(shape);
    let expected = lane_by_lane(&zs, axis, shape[axis], GpuVec::fft);
    assert_same_array(
        &upload_array(&zs).fft_axis(axis).unwrap(),
        &expected,
        &format!("fft of {shape:?} along {axis}"),
    );
}

pub fn check_rfft<R: Real>(shape: &[usize], axis: usize)
where
    Complex<R>: Element,
{
    let xs = shaped(shape, tame::<R>(shape.iter().product(), 1));
    let expected = lane_by_lane(&xs, axis, shape[axis] / 2 + 1, GpuVec::rfft);
    assert_same_array(
        &upload_array(&xs).rfft_axis(axis).unwrap(),
        &expected,
        &format!("rfft of {shape:?} along {axis}"),
    );
}

fn check_irfft<R: Real>(shape: &[usize], axis: usize)
where
    Complex<R>: Element,
{
    let (len, mut half) = (shape[axis], shape.to_vec());
    half[axis] = len / 2 + 1;
    let zs = array_of_points::<R>(&half);
    let (got, expected) =
        (upload_array(&zs).irfft_axis(axis, len), lane_by_lane(&zs, axis, len, |z| z.irfft(len)));
    assert_same_array(&got.unwrap(), &expected, &format!("irfft to {shape:?} along {axis}"));
}

#[test]
fn every_radix() {
    check_fft::<f32>(&[3, 1024], 1);
    check_fft::<f32>(&[2 * 3 * 5 * 7], 0);
    with_widest!(check_fft::<T>(&[4 * 9 * 11, 3], 0));
    check_fft::<f32>(&[70, 13], 1);
}

#[test]
fn stages_and_chirps() {
    check_fft::<f32>(&[2, 4160], 1);
    with_widest!(check_fft::<T>(&[17, 9], 0));
}

#[test]
fn reals() {
    check_rfft::<f32>(&[5, 120], 1);
    with_widest!(check_irfft::<T>(&[12, 10], 0));
}

/// Under every limit, some of these need several kernels for one stage.
#[test]
#[ignore = "compiles hundreds of kernels"]
fn many_shapes_of_transforms() {
    (1..=130).for_each(|len| check_fft::<f32>(&[3, len], 1));
    around_the_limits();
    random_shapes(30);
}

fn around_the_limits() {
    for len in [96, 100, 384, 385, 945, 960, 1440, 1456, 1875, 1890, 2048, 2880, 2916, 3780, 3822, 4096, 4116]
    {
        check_fft::<f32>(&[2, len], 1);
        check_fft::<f64>(&[len, 5], 0);
        check_rfft::<f64>(&[2, 2 * len], 1);
    }
    check_fft::<f32>(&[2, 3 << 19, 2], 1);
    check_fft::<f64>(&[1 << 20], 0);
    check_irfft::<f32>(&[10_000, 9], 0);
    check_fft::<f32>(&[3, 19 * 32, 2], 1);
}

fn random_shapes(cases: usize) {
    let mut rng = fastrand::Rng::with_seed(1);
    for case in 0..cases {
        let mut shape: Vec<_> = (0..rng.usize(1..5)).map(|_| [1, 2, 3, 9, 17][rng.usize(..5)]).collect();
        let axis = rng.usize(..shape.len());
        shape[axis] = rng.usize(1..if case % 4 == 0 { 300 } else { 40 });
        with_widest!([check_fft::<f32>, check_rfft::<T>, check_irfft::<f32>][case % 3](&shape, axis));
    }
}

#[test]
fn wide_searches() {
    random_shapes(affordable(2) as usize);
    if on_host() {
        around_the_limits();
        check_rfft::<f32>(&[8, 300], 0);
        check_rfft::<f32>(&[300, 8], 1);
        check_fft::<f32>(&[2, 1, 2, 1, 2, 4200, 1, 2], 5);
    }
}

#[test]
fn views_before_and_after() {
    let zs = array_of_points::<f32>(&[10, 9, 12]);
    let z = upload_array(&zs);
    type View = fn(&GpuArray<Complex<f32>>) -> GpuArray<Complex<f32>>;
    let views: [View; 7] = [
        |z| z.permute([2, 0, 1]).flip(0),
        |z| z.slice((1.., .., gpuvec::step(.., 2))),
        |z| z.flip(1),
        |z| z.slice((.., ..1)).broadcast_to([10, 9, 12]),
        |z| (z + z).t().reshape([6, 20, 9]),
        |z| z.roll(1, 2),
        |z| z.sum_axis(0).insert_axis(0) * z,
    ];
    let read = |z: &GpuArray<Complex<f32>>| shaped(z.shape(), z.to_vec().unwrap());
    for (n, view) in views.into_iter().enumerate().take(affordable(1) as usize) {
        for axis in (0..3).take(affordable(1) as usize) {
            let viewed = read(&view(&z));
            let expected = lane_by_lane(&viewed, axis, viewed.shape()[axis], GpuVec::ifft);
            assert_same_array(
                &view(&z).ifft_axis(axis).unwrap(),
                &expected,
                &format!("view {n} before, along {axis}"),
            );
            let expected =
                read(&view(&upload_array(&lane_by_lane(&zs, axis, zs.shape()[axis], GpuVec::fft))));
            let got = view(&z.fft_axis(axis).unwrap());
            assert_same_array(&got, &expected, &format!("view {n} after, along {axis}"));
        }
    }
}

#[test]
fn fftn_goes_from_the_last_axis_to_the_first() {
    let zs = array_of_points::<f32>(&[6, 6]);
    let along_both =
        |call: fn(&GpuVec<_>) -> Result<GpuVec<_>>| lane_by_lane(&lane_by_lane(&zs, 1, 6, call), 0, 6, call);
    assert_same_array(&upload_array(&zs).fftn().unwrap(), &along_both(GpuVec::fft), "fftn");
    assert_same_array(&upload_array(&zs).ifftn().unwrap(), &along_both(GpuVec::ifft), "ifftn");
}
