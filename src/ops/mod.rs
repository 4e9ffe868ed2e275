//! The operations, with one file for each family. Each checks its shapes and adds nodes to the graph.

mod elementwise;
mod iterate;
mod product;
mod random;
mod sink;
mod update;
mod view;

pub(crate) use self::iterate::{Part, Turn, repeat};
pub(crate) use self::random::Stream;
