//! Memory in which the groups of a launch post what they have found. Each launch has a mark of its own for
//! that, so a board needs no launch to clear it.

use std::sync::Arc;

use super::Context;
use crate::backend::View;
use crate::backend::pool::Pool;
use crate::error::Result;
use crate::ir::order::LAST_MARK;
use crate::os::threads::lock;

/// Each has its own board, as one's numbers could pass for the other's marks.
#[derive(Clone, Copy)]
pub(crate) enum Poster {
    Scan,
    Sort,
}

impl Context {
    /// A board of at least `len` numbers for one launch, and a mark that nothing on it has.
    pub(crate) fn board(&self, poster: Poster, len: usize) -> Result<(View, u16)> {
        let kept = &self.0.boards[poster as usize];
        if let Some((board, mark @ ..LAST_MARK)) = &mut *lock(kept)
            && board.len >= len
        {
            *mark += 1;
            return Ok((board.clone(), *mark));
        }
        // A scan's grows with its input.
        let (len, size) = [(len.next_power_of_two(), 8), (len, 4)][poster as usize];
        let memory = self.retrying(|| (len * size) as u128, |backend| backend.allocate(len * size))?;
        // It is no vector, so it stays out of the context's count of their bytes.
        let buffer = Pool::new(0, 0).adopt(memory, len * size);
        self.upload(&vec![0; len * size], &buffer, 0)?;
        Ok(lock(kept).insert((View::whole(Arc::new(buffer), len), 1)).clone())
    }
}
