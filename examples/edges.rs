//! Finds the edges in a noisy picture of a disc: a pad, a blur and Sobel's filters.
//!
//! Usage: `edges [PICTURE]`. It writes the picture beside its edges to `edges.png` unless told otherwise.

use std::fs::File;

use gpuvec::{Context, Edge, GpuArray, GpuVec, Overlap, Rng};

const SIDE: usize = 256;
const RADIUS: f32 = 80.0;

/// Mirrored edges keep the picture's size, and add no edge of their own.
fn filtered(picture: &GpuArray<f32>, kernel: &GpuArray<f32>) -> GpuArray<f32> {
    let reach = kernel.shape()[0] / 2;
    picture.pad(&[(reach, reach); 2], Edge::Reflect).correlate(kernel, Overlap::Valid)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());
    let offsets = GpuVec::iota(&ctx, SIDE) - SIDE as f32 / 2.0;
    let grid = GpuArray::meshgrid(&[&offsets, &offsets]);
    let from_rim = grid[0].hypot(&grid[1]) - RADIUS;
    let picture = from_rim.less(0.0).select(0.8, 0.2) + Rng::new(1).normal_array(&ctx, [SIDE, SIDE]) * 0.05;

    let binomial = GpuVec::from_slice(&ctx, &[1.0, 4.0, 6.0, 4.0, 1.0])? / 16.0;
    let blurred = filtered(&picture, &binomial.outer(&binomial));
    let sobel = GpuArray::from_slice(&ctx, [3, 3], &[-1.0, 0.0, 1.0, -2.0, 0.0, 2.0, -1.0, 0.0, 1.0])?;
    let strength = filtered(&blurred, &sobel).hypot(filtered(&blurred, &sobel.t()));

    let is_edge = strength.greater(0.75);
    assert!(is_edge.filter(&from_rim.abs().less(0.5))?.all()?, "the whole rim is an edge");
    assert!(!is_edge.filter(&from_rim.abs().greater(3.0))?.any()?, "the noise makes none");
    println!("{} pixels are on an edge, and all of them at the disc's rim", is_edge.count()?);

    let pixels = (GpuArray::concat(1, &[&picture, &strength])? * 255.0).cast::<u8>();
    let path = std::env::args_os().nth(1).unwrap_or("edges.png".into());
    let encoder = png::Encoder::new(File::create(&path)?, 2 * SIDE as u32, SIDE as u32);
    encoder.write_header()?.write_image_data(&pixels.to_vec()?)?;
    println!("wrote {}", path.display());
    Ok(())
}
