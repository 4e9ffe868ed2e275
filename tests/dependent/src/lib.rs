//! A user's library, which `scripts/dependent` builds outside the checkout.

use gpuvec::{Context, GpuVec};

/// Queues kernels on a context that is never dropped, and does not wait for them.
#[unsafe(no_mangle)]
pub extern "C" fn start_work() {
    let ctx = Context::global().unwrap();
    let mut v = GpuVec::from_slice(&ctx, &vec![1.0f32; 1 << 20]).unwrap();
    for _ in 0..20 {
        v += 1.0;
        v.eval().unwrap();
    }
    assert_eq!(ctx.stats().launches, 20);
}
