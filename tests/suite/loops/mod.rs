//! Loops: plain ones, those that run inside a kernel, and those that are replayed.

mod bodies;
mod generated;
mod iterate;
mod plain;
mod record;
mod replay;
mod scan;

use std::sync::LazyLock;

use gpuvec::Context;

use crate::support::*;

fn counted<R>(ctx: &Context, work: impl FnOnce() -> R) -> (R, u64) {
    let before = ctx.stats().launches;
    (work(), ctx.stats().launches - before)
}

/// The limits that force each way to run a loop that is not element-wise: the device's own, a launch for each step,
/// one work-group, and resident groups.
const WAYS: [&str; 4] = ["", "launches", "small", "resident"];

fn context_for(way: &str) -> Context {
    // Only NVIDIA's GPUs are known to let groups wait for each other.
    let is_own = way == "resident" && device().kind() == gpuvec::DeviceKind::Gpu;
    builder().device(&gpuvec::seams::with_limits(&device(), if is_own { "" } else { way })).build().unwrap()
}

/// A shared context for each way. The host has only one.
fn ways() -> &'static [Context] {
    static ALL: LazyLock<[Context; 4]> = LazyLock::new(|| WAYS.map(context_for));
    &ALL[..if on_host() { 1 } else { WAYS.len() }]
}
