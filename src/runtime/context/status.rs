//! Status arrays, in which the groups of a launch post what they have found. Each launch has an epoch of
//! its own for that, so an array needs no launch to clear it.
//!
//! The sorts' array has 128 KiB, and the scans' about a 4,000th of the largest result.

use std::sync::Arc;

use super::Context;
use crate::backend::View;
use crate::backend::pool::Pool;
use crate::error::Result;
use crate::ir::order::LAST_EPOCH;
use crate::os::threads::lock;

/// Each kind of kernel has its own status array, as one's numbers could pass for the other's epochs.
#[derive(Clone, Copy)]
pub(crate) enum Poster {
    Scan,
    Sort,
    /// A persistent kernel, which leaves zeros behind and needs no epoch.
    Loop,
}

impl Context {
    /// A status array of at least `len` numbers for one launch, and an epoch that nothing in it has.
    pub(crate) fn status_array(&self, poster: Poster, len: usize) -> Result<(View, u16)> {
        let kept = &self.0.status_arrays[poster as usize];
        if let Some((status, epoch @ ..LAST_EPOCH)) = &mut *lock(kept)
            && status.len >= len
        {
            *epoch += 1;
            return Ok((status.clone(), *epoch));
        }
        // A scan's array grows with its input.
        let (len, size) = [(len.next_power_of_two(), 8), (len, 4), (len, 4)][poster as usize];
        let memory = self.retrying(|| (len * size) as u128, |backend| backend.allocate(len * size))?;
        // It is no vector, so it stays out of the context's count of their bytes.
        let buffer = Pool::new(0, 0).adopt(memory, len * size);
        self.upload(&vec![0; len * size], &buffer, 0)?;
        Ok(lock(kept).insert((View::whole(Arc::new(buffer), len), 1)).clone())
    }
}
