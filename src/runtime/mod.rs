//! Runs the graph: when to evaluate, carrying out plans, and getting at the results.

mod evaluate;
mod execute;
mod expr;
mod flush;
mod read;
mod storage;
#[cfg(test)]
mod tests;

pub(crate) use self::evaluate::{eval_together, eval_together_in, try_eval_together};
pub(crate) use self::expr::{Expr, Identity};
pub(crate) use self::flush::{Backlog, Tracing};
pub(crate) use crate::plan::Pass;
