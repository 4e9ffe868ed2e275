//! Runs the graph: the context, when to evaluate, carrying out plans, and getting at the results.

mod context;
mod evaluate;
mod event;
mod execute;
mod expr;
mod flush;
mod history;
mod read;
mod replay;
mod storage;
#[cfg(test)]
mod tests;
mod trace;

pub(crate) use self::context::Poster;
#[cfg(feature = "__seams")]
pub(crate) use self::context::seams;
pub use self::context::{Context, ContextBuilder, KernelProfile, Profile, Stats};
pub(crate) use self::evaluate::{eval_together, eval_together_in, try_eval_together};
pub use self::event::Event;
pub(crate) use self::expr::{Expr, Identity};
pub(crate) use self::flush::Backlog;
pub(crate) use self::history::{Backward, History, LONG_FUNCTION, Rule, Tracking};
pub(crate) use self::replay::{Given, Replay};
pub(crate) use self::trace::Tracing;
pub(crate) use crate::plan::Pass;
