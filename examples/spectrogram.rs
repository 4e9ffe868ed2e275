//! The spectrogram of a rising tone over a steady one. Framing, the window, the transform and the
//! decibels are one kernel.
//!
//! Usage: `spectrogram [PICTURE]`. It writes `spectrogram.png` unless told otherwise.

use std::f32::consts::{PI, TAU};
use std::fs::File;

use gpuvec::{Context, GpuVec, Rng, step};

const RATE: f32 = 8000.0;
const FRAME: usize = 512;
const HOP: usize = 32;

/// The rising tone, in hertz and in hertz a second.
const START: f32 = 200.0;
const RISE: f32 = 1000.0;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());

    let len = 3 * RATE as usize;
    let time = GpuVec::<f32>::iota(&ctx, len) / RATE;
    let rising = ((&time * (RISE / 2.0) + START) * &time * TAU).sin();
    let signal = rising + (time * (2500.0 * TAU)).sin() * 0.1 + Rng::new(1).normal::<f32>(&ctx, len) * 0.01;
    let hann = (GpuVec::<f32>::iota(&ctx, FRAME) * (PI / FRAME as f32)).sin().powi(2);
    gpuvec::eval_together(&[&signal, &hann])?;

    let before = ctx.stats().launches;
    let frames = signal.windows(FRAME).slice_axis(0, step(.., HOP));
    let decibels = (frames * hann).rfft_axis(1)?.norm_sqr().log10() * 10.0;
    decibels.eval()?;
    assert_eq!(ctx.stats().launches - before, 1);

    let frequencies = GpuVec::rfftfreq(&ctx, FRAME, 1.0 / RATE);
    for (frame, peak) in
        frequencies.gather(&decibels.argmax_axis::<u32>(1).flatten())?.to_vec()?.into_iter().enumerate()
    {
        let expected = START + RISE * (frame * HOP + FRAME / 2) as f32 / RATE;
        assert!(
            (peak - expected).abs() < RATE / FRAME as f32,
            "frame {frame} peaks at {peak} Hz, not {expected}"
        );
    }

    // Time runs to the right, and frequency upwards. A cast saturates.
    let pixels = ((decibels.t().flip(0) + 30.0) * 3.5).cast::<u8>();
    let path = std::env::args_os().nth(1).unwrap_or("spectrogram.png".into());
    let picture = png::Encoder::new(File::create(&path)?, pixels.shape()[1] as u32, pixels.shape()[0] as u32);
    picture.write_header()?.write_image_data(&pixels.to_vec()?)?;
    println!("every frame peaks at the rising tone; wrote {}", path.display());
    Ok(())
}
