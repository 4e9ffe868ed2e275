//! The Mandelbrot set, in one kernel in which each point stops when it escapes.
//!
//! Usage: `mandelbrot [PICTURE]`. It writes `mandelbrot.png` unless told otherwise.

use std::fs::File;

use gpuvec::{Context, GpuArray, GpuVec, iterate_while};

const HEIGHT: usize = 600;
const WIDTH: usize = 800;
const PIXEL: f32 = 0.004;
const ITERATIONS: usize = 255;

fn in_plain_rust(pixel: usize) -> u8 {
    let (re, im) = ((pixel % WIDTH) as f32 * PIXEL - 2.2, (pixel / WIDTH) as f32 * PIXEL - 1.2);
    let orbit =
        std::iter::successors(Some((0f32, 0f32)), |(x, y)| Some((x * x - y * y + re, x * y * 2.0 + im)));
    orbit.take(ITERATIONS).take_while(|(x, y)| x * x + y * y < 4.0).count() as u8
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());

    let re = GpuVec::<f32>::iota(&ctx, WIDTH) * PIXEL - 2.2;
    let im = (GpuVec::<f32>::iota(&ctx, HEIGHT) * PIXEL - 1.2).reshape([HEIGHT, 1]);
    let zeros = GpuArray::<f32>::zeros(&ctx, [HEIGHT, WIDTH]);
    let (_, _, iterations) = iterate_while(
        ITERATIONS,
        (zeros.clone(), zeros.clone(), zeros.cast::<u8>()),
        |(x, y, _)| (x * x + y * y).less(4.0),
        |(x, y, iterations)| (&x * &x - &y * &y + &re, x * y * 2.0 + &im, iterations + 1),
    );
    let iterations = iterations.to_vec()?;
    assert!(iterations.iter().copied().eq((0..HEIGHT * WIDTH).map(in_plain_rust)));
    assert_eq!(ctx.stats().launches, 1);

    let path = std::env::args_os().nth(1).unwrap_or("mandelbrot.png".into());
    let mut picture = png::Encoder::new(File::create(&path)?, WIDTH as u32, HEIGHT as u32);
    picture.set_color(png::ColorType::Indexed);
    let shade = |iterations: usize| [4, 8, 16].map(|rate| (iterations % ITERATIONS * rate).min(255) as u8);
    picture.set_palette((0..=ITERATIONS).flat_map(shade).collect::<Vec<_>>());
    picture.write_header()?.write_image_data(&iterations)?;
    println!("every pixel has Rust's count; wrote {}", path.display());
    Ok(())
}
