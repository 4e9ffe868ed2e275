//! Loops and recorded functions, and the states that they take.

#![allow(private_bounds)]

mod iterate;
mod record;
mod scan;
mod state;

pub use self::iterate::{Mask, Test, iterate, iterate_while, try_iterate, try_iterate_while};
pub use self::record::{Recorded, record};
pub use self::scan::{scan_axis, try_scan_axis};
pub(crate) use self::state::Parts;
pub use self::state::{Arrays, LoopState};
