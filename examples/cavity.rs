//! A fluid in a box whose lid slides: nested time loops of stencils and boundary rows, in a few launches.
//!
//! Usage: `cavity [PICTURE]`. It writes the fluid's speed to `cavity.png` unless told otherwise.

#[path = "solvers/cavity.rs"]
mod solver;

use std::fs::File;

use gpuvec::Context;

const SIDE: usize = 41;
const STEPS: usize = 600;

/// The pixels along a cell's side.
const ZOOM: usize = 10;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (ctx, cavity) = (Context::new()?, solver::Cavity(SIDE));
    println!("device: {}", ctx.device());
    let [u, v, p] = cavity.on_device(&ctx, STEPS);
    assert!([u.to_vec()?, v.to_vec()?, p.to_vec()?] == cavity.in_rust(STEPS));
    assert!(u.get([SIDE / 2, SIDE / 2])? < -0.1, "the fluid flows back through the middle");
    println!("{STEPS} steps in {} launches have Rust's bits", ctx.stats().launches);

    let shades = (u.hypot(&v).sqrt() * 255.0).cast::<u8>();
    let pixels = shades.reshape([SIDE, 1, SIDE, 1]).broadcast_to([SIDE, ZOOM, SIDE, ZOOM]);
    let path = std::env::args_os().nth(1).unwrap_or("cavity.png".into());
    let picture = png::Encoder::new(File::create(&path)?, (SIDE * ZOOM) as u32, (SIDE * ZOOM) as u32);
    picture.write_header()?.write_image_data(&pixels.to_vec()?)?;
    println!("wrote {}", path.display());
    Ok(())
}
