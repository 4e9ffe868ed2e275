//! The lazy graph under every vector, scalar and array. Nothing here has a static element type, or knows a
//! context.

mod body;
mod function;
mod node;
mod recipe;
mod walk;

pub(crate) use self::body::{Body, Call, Callee, Repeat, Scan};
pub(crate) use self::function::Function;
pub(crate) use self::node::{Claim, Facts, Inputs, MAX_VIEWS, Node};
pub(crate) use self::recipe::{Recipe, TraceId};
pub(crate) use self::walk::{Binding, Entry, Graph, Stop, Walk};

/// The most nodes in one kernel.
pub(crate) const KERNEL_NODES: usize = 224;
