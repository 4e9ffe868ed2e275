//! Heat spreads over a plate: a two-dimensional stencil made of slices.
//!
//! Usage: `heat [PICTURE]`. It writes `heat.png` unless told otherwise.

use std::fs::File;

use gpuvec::{Context, GpuArray, GpuVec};
use indicatif::ProgressIterator;

const HEIGHT: usize = 240;
const WIDTH: usize = 320;
const STEPS: usize = 1000;

/// Two hot discs on a cold plate.
fn initial(ctx: &Context) -> GpuArray<f32> {
    let x = GpuVec::<f32>::iota(ctx, WIDTH).reshape([1, WIDTH]);
    let y = GpuVec::<f32>::iota(ctx, HEIGHT).reshape([HEIGHT, 1]);
    let disc = |across: f32, down: f32, radius: f32| {
        ((&x - across).powi(2) + (&y - down).powi(2)).less(radius * radius)
    };
    (disc(110.0, 95.0, 45.0) | disc(220.0, 160.0, 30.0)).cast()
}

/// Each cell becomes the mean of itself and its neighbours. The edges keep their temperature.
fn on_device(mut plate: GpuArray<f32>) -> GpuArray<f32> {
    let (rows, columns) = (1..HEIGHT - 1, 1..WIDTH - 1);
    for _ in (0..STEPS).progress() {
        let mean = (plate.slice((..HEIGHT - 2, columns.clone()))
            + plate.slice((2.., columns.clone()))
            + plate.slice((rows.clone(), ..WIDTH - 2))
            + plate.slice((rows.clone(), 2..))
            + plate.slice((rows.clone(), columns.clone())))
            * 0.2;
        plate.assign((rows.clone(), columns.clone()), mean);
    }
    plate
}

fn in_rust(start: Vec<f32>) -> Vec<f32> {
    (0..STEPS).fold(start, |old, _| {
        let mut new = old.clone();
        for row in 1..HEIGHT - 1 {
            for i in row * WIDTH + 1..(row + 1) * WIDTH - 1 {
                new[i] = (old[i - WIDTH] + old[i + WIDTH] + old[i - 1] + old[i + 1] + old[i]) * 0.2;
            }
        }
        new
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());
    let start = initial(&ctx);
    let expected = in_rust(start.to_vec()?);
    let plate = on_device(start);
    assert!(plate.to_vec()? == expected);

    let path = std::env::args_os().nth(1).unwrap_or("heat.png".into());
    let mut picture = png::Encoder::new(File::create(&path)?, WIDTH as u32, HEIGHT as u32);
    picture.set_color(png::ColorType::Indexed);
    let glow = |heat: i32| [0, 1, 2].map(|colour| (3 * heat - 255 * colour).clamp(0, 255) as u8);
    picture.set_palette((0..256).flat_map(glow).collect::<Vec<_>>());
    picture.write_header()?.write_image_data(&(plate * 255.0).cast::<u8>().to_vec()?)?;
    println!("after {STEPS} steps every cell has Rust's bits; wrote {}", path.display());
    Ok(())
}
