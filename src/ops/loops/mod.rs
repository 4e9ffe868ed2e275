//! Loops and recorded functions.
//!
//! A function is *traced*: it runs on stand-ins for its arguments, and its graph is copied. A second trace shows
//! whether it has side effects. The stand-ins have the arguments' values, so if a function turns out to read them, it
//! has simply run, and goes on plainly.

mod carry;
mod elementwise;
mod gradient;
mod iterate;
mod record;
mod recurrence;
mod scan;
mod trace;

use std::sync::Arc;

pub(crate) use self::iterate::Loop;
pub(crate) use self::record::Recordings;
pub(crate) use self::scan::scan_axis;
use super::Stream;
use crate::error::Result;
use crate::graph::Node;
use crate::runtime::{Context, Expr};

/// A part of a loop's state, or of a function's arguments or results.
#[derive(Clone)]
pub(crate) enum Part {
    /// A vector or an array, whose elements a test can stop.
    Elements(Expr),
    Scalar(Expr),
    Stream(Stream),
    /// How many states follow as a list.
    Len(usize),
}

/// A user's function, without its types.
pub(crate) type Untyped<'a> = &'a dyn Fn(Vec<Part>) -> Result<Vec<Part>>;

impl Part {
    pub fn value(&self) -> Option<&Expr> {
        if let Self::Elements(value) | Self::Scalar(value) = self { Some(value) } else { None }
    }

    pub fn values(parts: &[Self]) -> impl Iterator<Item = &Expr> {
        parts.iter().filter_map(Self::value)
    }

    pub fn cloned_values(parts: &[Self]) -> Vec<Expr> {
        Self::values(parts).cloned().collect()
    }

    fn is_tracked(&self) -> bool {
        self.value().is_some_and(Expr::is_tracked)
    }

    /// A part of the same kind, whose value is what `change` makes of this one's.
    pub fn map(&self, change: impl FnOnce(&Expr) -> Expr) -> Self {
        match self {
            Self::Elements(value) => Self::Elements(change(value)),
            Self::Scalar(value) => Self::Scalar(change(value)),
            other => other.clone(),
        }
    }

    /// One of the same form, which keeps no buffer alive.
    fn form(&self) -> Self {
        self.map(|value| value.zeros_like(*value.shape()))
    }

    fn ctx(&self) -> Option<&Context> {
        if let Self::Stream(stream) = self { stream.ctx() } else { self.value().map(Expr::ctx) }
    }

    fn nodes(&self) -> Vec<Arc<Node>> {
        if let Self::Stream(stream) = self {
            stream.nodes().into()
        } else {
            self.value().map(Expr::node).cloned().into_iter().collect()
        }
    }

    fn settled(self) -> Self {
        if let Self::Stream(stream) = self { Self::Stream(stream.settled()) } else { self }
    }
}

/// Whether two lists have the same kinds, shapes and contexts.
pub(super) fn have_one_form(a: &[Part], b: &[Part]) -> bool {
    let is_alike = |(a, b): (&Part, &Part)| match (a, b) {
        (Part::Elements(a), Part::Elements(b)) | (Part::Scalar(a), Part::Scalar(b)) => {
            (a.dtype(), a.shape(), a.ctx()) == (b.dtype(), b.shape(), b.ctx())
        }
        (Part::Stream(_), Part::Stream(_)) => true,
        (Part::Len(a), Part::Len(b)) => a == b,
        _ => false,
    };
    a.len() == b.len() && a.iter().zip(b).all(is_alike)
}
