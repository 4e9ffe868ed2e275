//! Refuses input that cannot fit, before any work is spent on it.

use super::Context;
use crate::dtype::DType;
use crate::error::Result;

impl Context {
    /// Fails as allocating buffers of these sizes together would, but allocates nothing.
    pub(crate) fn check_room(&self, buffers: &[u128]) -> Result<()> {
        let total = buffers.iter().fold(0u128, |total, &bytes| total.saturating_add(bytes));
        let check = || {
            self.pool().check_room(buffers)?;
            if !self.device().shares_host_memory() {
                return Ok(());
            }
            crate::os::check_room(total.saturating_sub(self.pool().usage().pooled as u128), 0)
        };
        check().or_else(|_| {
            self.make_room(usize::try_from(total).unwrap_or(usize::MAX));
            self.retrying(|| total, |_| check())
        })
    }

    /// The same for vectors of these lengths.
    pub(crate) fn check_room_for<const N: usize>(&self, dtype: DType, lens: [usize; N]) -> Result<()> {
        self.check_room(&lens.map(|len| len as u128 * dtype.size() as u128))
    }
}
