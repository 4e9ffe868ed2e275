//! A user's program. It prints its device's kind, or ends with work in flight.

use gpuvec::{Context, GpuVec};

fn main() -> gpuvec::Result<()> {
    if let Some(ending) = std::env::args().nth(1) {
        dependent::start_work();
        return if ending == "exit" { std::process::exit(0) } else { Ok(()) };
    }
    let ctx = Context::new()?;
    let a = GpuVec::from_slice(&ctx, &[1.0f32, 2.0, 3.0])?;
    assert_eq!((&a * &a + 1.0).sum()?, 17.0);
    println!("{:?}", ctx.device().kind());
    Ok(())
}
