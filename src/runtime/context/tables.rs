//! Constants that an algorithm keeps on the device from call to call.

use std::collections::VecDeque;

use super::Context;
use crate::backend::View;
use crate::dtype::DType;
use crate::error::Result;
use crate::os::threads::lock;

const MAX_TABLES: usize = 256;

/// Tables may take this much, or half the most memory that has been in use.
const ALWAYS_KEPT: usize = 64 << 20;

/// What a table is of, the sizes that it is for, and its type.
pub(crate) type Key = (&'static str, [usize; 3], DType);

/// The most recently used comes first.
pub(super) type Tables = VecDeque<(Key, View)>;

#[cfg_attr(not(feature = "complex"), allow(dead_code))]
impl Context {
    /// A table that was kept, or else a new one. Threads that both make it get equal ones.
    pub(crate) fn table(&self, key: Key, make: impl FnOnce() -> Result<View>) -> Result<View> {
        let known =
            lock(&self.0.tables).iter().find(|(known, _)| *known == key).map(|(_, view)| view.clone());
        let view = known.map_or_else(make, Ok)?;
        let mut room = ALWAYS_KEPT.max(self.0.pool.usage().peak / 2);
        let mut tables = lock(&self.0.tables);
        tables.retain(|(known, _)| *known != key);
        tables.push_front((key, view.clone()));
        tables.truncate(MAX_TABLES);
        tables.retain(|(_, view)| room.checked_sub(view.buffer.capacity()).map(|rest| room = rest).is_some());
        Ok(view)
    }
}
