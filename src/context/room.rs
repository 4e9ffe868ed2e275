//! Refuses input that cannot fit, before any work is spent on it.

use super::Context;
use crate::error::{Result, ensure};

impl Context {
    /// Fails as allocating buffers of these sizes together would, but allocates nothing.
    pub(crate) fn check_room(&self, buffers: &[u128]) -> Result<()> {
        let total = buffers.iter().fold(0u128, |total, &bytes| total.saturating_add(bytes));
        let check = || {
            let (unused, largest) = (self.pool().unused(), self.device().largest_buffer());
            ensure!(
                total <= unused as u128 && buffers.iter().all(|&bytes| bytes <= largest as u128),
                OutOfMemory,
                "the limit leaves {unused} bytes in all, and is {largest} for one vector"
            );
            Ok(())
        };
        check().or_else(|_| {
            self.catch_up();
            self.retrying(|| total, |_| check())
        })
    }
}
