//! Heat spreads over a square plate: a two-dimensional stencil made of slices.
//!
//! Usage: `heat [PICTURE]`. It writes `heat.png` unless told otherwise.

use std::fs::File;

use gpuvec::{Context, GpuVec};
use indicatif::ProgressIterator;

const SIDE: usize = 256;
const CELLS: usize = SIDE * SIDE;
const STEPS: usize = 1000;

/// Two hot discs on a cold plate.
fn initial(cell: usize) -> f32 {
    let is_near = |x, y, radius: usize| {
        (cell % SIDE).abs_diff(x).pow(2) + (cell / SIDE).abs_diff(y).pow(2) < radius.pow(2)
    };
    f32::from(is_near(90, 100, 45) || is_near(180, 170, 30))
}

/// The edges keep their temperature.
fn is_inner(cell: usize) -> bool {
    [cell % SIDE, cell / SIDE].iter().all(|place| (1..SIDE - 1).contains(place))
}

fn on_device(ctx: &Context, start: &[f32]) -> gpuvec::Result<GpuVec<f32>> {
    let rows = SIDE..CELLS - SIDE;
    let inner = GpuVec::from_slice(ctx, &rows.clone().map(is_inner).collect::<Vec<_>>())?;
    let mut plate = GpuVec::from_slice(ctx, start)?;
    for _ in (0..STEPS).progress() {
        let from = |first: usize| plate.slice(first..first + rows.len());
        let neighbours = from(0) + from(2 * SIDE) + from(SIDE - 1) + from(SIDE + 1);
        let next = inner.select((neighbours + from(SIDE)) * 0.2, from(SIDE));
        plate.assign(rows.clone(), next);
    }
    Ok(plate)
}

fn in_rust(start: Vec<f32>) -> Vec<f32> {
    (0..STEPS).fold(start, |old, _| {
        let mean = |i: usize| (old[i - SIDE] + old[i + SIDE] + old[i - 1] + old[i + 1] + old[i]) * 0.2;
        (0..CELLS).map(|i| if is_inner(i) { mean(i) } else { old[i] }).collect()
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());
    let start: Vec<_> = (0..CELLS).map(initial).collect();
    let plate = on_device(&ctx, &start)?;
    assert!(plate.to_vec()? == in_rust(start));

    let path = std::env::args_os().nth(1).unwrap_or("heat.png".into());
    let mut picture = png::Encoder::new(File::create(&path)?, SIDE as u32, SIDE as u32);
    picture.set_color(png::ColorType::Indexed);
    let glow = |heat: i32| [0, 1, 2].map(|colour| (3 * heat - 255 * colour).clamp(0, 255) as u8);
    picture.set_palette((0..256).flat_map(glow).collect::<Vec<_>>());
    picture.write_header()?.write_image_data(&(plate * 255.0).cast::<u8>().to_vec()?)?;
    println!("after {STEPS} steps every cell has Rust's bits; wrote {}", path.display());
    Ok(())
}
