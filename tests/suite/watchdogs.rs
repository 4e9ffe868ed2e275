//! A slow GPU gets each kind of launch in pieces, with the host's bits.

use gpuvec::seams::{driver_calls, with_limits};
use gpuvec::{Context, Device, GpuArray, GpuVec, Result, iterate};

use crate::support::*;

const LAUNCH: &str = "clEnqueueNDRangeKernel";

/// A device with the named limits, which does a million operations in a launch.
fn slow(limits: &str) -> Device {
    with_limits(&with_limits(&device(), limits), "slow")
}

fn pieces_per_launch(device: &Device, work: impl Fn(&Context) -> Result<Vec<f32>>) -> f64 {
    let ctx = builder().device(device).build().unwrap();
    let expected = work(&Context::on(&Device::host()).unwrap()).unwrap();
    let calls = driver_calls(&[], || compare(&work(&ctx).unwrap(), &expected).unwrap());
    calls.iter().filter(|&&call| call == LAUNCH).count() as f64 / ctx.stats().launches as f64
}

#[track_caller]
fn assert_is_cut(work: impl Fn(&Context) -> Result<Vec<f32>>) {
    if !on_host() {
        let devices = [with_limits(&device(), "gpu"), slow("gpu")];
        let [usual, slow] = devices.map(|device| pieces_per_launch(&device, &work));
        assert!(usual == 1.0 && slow >= 2.0, "{usual} and {slow} pieces for each launch");
    }
}

fn numbers(ctx: &Context, len: usize) -> Result<GpuVec<f32>> {
    GpuVec::from_slice(ctx, &tame(len, 1))
}

fn matrix(ctx: &Context, shape: [usize; 2]) -> Result<GpuArray<f32>> {
    Ok(numbers(ctx, shape[0] * shape[1])?.reshape(shape))
}

#[test]
fn a_map_in_place() {
    assert_is_cut(|ctx| {
        let mut x = numbers(ctx, 200_003)?;
        x *= 3.0;
        x.to_vec()
    });
}

#[test]
fn a_dense_product() {
    assert_is_cut(|ctx| matrix(ctx, [150, 130])?.matmul(&matrix(ctx, [130, 170])?).to_vec());
}

#[test]
fn a_sum_over_all_pairs() {
    assert_is_cut(|ctx| {
        let x = numbers(ctx, 1001)?;
        (x.reshape([1001, 1]) - &x).abs().sum_axis(1).to_vec()
    });
}

#[test]
fn nested_loops() {
    // Only the outer loop's iterations can be spread over launches.
    assert_is_cut(|ctx| iterate(2, numbers(ctx, 3001)?, |x| iterate(500, x, |x| x * 0.5 + 1.0)).to_vec());
}

#[test]
fn sums_of_segments() {
    assert_is_cut(|ctx| {
        let offsets: Vec<u32> = (0..=10_000).map(|n| 100 * n).collect();
        numbers(ctx, 1_000_000)?.segment_sums(&GpuVec::from_slice(ctx, &offsets)?)?.to_vec()
    });
}

#[test]
fn scans_of_many_lanes() {
    assert_is_cut(|ctx| matrix(ctx, [5000, 20])?.cumsum_axis(1)?.to_vec());
}

#[test]
#[cfg(feature = "complex")]
fn fourier_transforms() {
    assert_is_cut(|ctx| matrix(ctx, [300, 64])?.fft_axis(1)?.re().to_vec());
}

#[test]
fn groups_that_wait_for_each_other_share_a_launch() {
    if !on_host() {
        assert_eq!(
            pieces_per_launch(&slow("cuda"), |ctx| numbers(ctx, 3 * TILE + 1)?.cumsum()?.to_vec()),
            1.0
        );
    }
}
