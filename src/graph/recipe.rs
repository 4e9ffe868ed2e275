//! The primitives. Every operation is one of these, or is composed of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::{Body, Call, Scan};
use crate::dtype::Scalar;
use crate::error::Error;
use crate::ir::{Contraction, Op, Sink, UserFunction};
use crate::shape::{Affine, Few, Map, Shape, Span};

/// How a node's elements follow from its inputs.
#[derive(Clone)]
pub(crate) enum Recipe {
    /// They came from outside the graph, in a buffer.
    Given,
    /// Nothing has written them yet. It is the target of a kernel that will.
    Blank,
    /// They were given up, as their graph kept growing while it could not be evaluated.
    Lost(Error),
    Constant(Scalar),
    /// The vector `start + i * step`, wrapping.
    Index {
        start: i64,
        step: i64,
    },
    /// The vector of draws from the position `start` on. Any inputs are `u64`s: one to add to that, and one to
    /// take as the seed.
    Random {
        start: i64,
        seed: u64,
    },
    /// Each input has the node's shape, or none.
    Apply(Op),
    User(Arc<UserFunction>),
    /// If the node keeps the axis, it has there the reduction of each tile.
    Reduce {
        op: Op,
        axis: usize,
    },
    /// A product's inputs have the node's batch axes. A segment lies along the first input's first
    /// axis, and the other two are vectors or scalars. A sort keeps as many keys as its node has.
    Contract(Contraction),
    /// The input's element at the index that the map gives. A bijection gives each exactly once.
    View {
        map: Map,
        is_bijection: bool,
    },
    /// Elements of the node's own type at these positions in the input's buffer.
    Strided(Affine),
    /// The input's elements in row-major order. It `divides` to find them if it merges the axes of a view.
    Reshape {
        divides: bool,
    },
    /// Along this axis, the first input's elements at the `u64`s of the second, which are in range. They are a
    /// vector for all lanes, or have the node's shape.
    Pick {
        axis: usize,
    },
    /// The first input, with the second in the region that has these spans.
    Update(Few<Span, 2>),
    /// What a sink makes of the inputs after the first. The first is the target that it
    /// [updates](Sink::updates), or else a table that it reads, which may be empty. The elements of a
    /// scan's lane lie `inner` apart.
    Sink {
        kind: Sink,
        inner: usize,
    },
    /// The input, as a stand-in for an argument of a function that is being traced.
    Carried(Arc<TraceId>),
    /// In a [`Body`], the input as the state of the first iteration.
    State,
    /// In a [`Scan`], the input's slice for the current iteration.
    Slice,
    /// All the iterations of an element-wise loop.
    Loop(Arc<Body>),
    /// The same along an axis. Its results are the last state, and the outputs.
    Scan(Arc<Scan>),
    /// The inputs are its function's.
    Call(Arc<Call>),
    /// One of the results of a [tuple](Self::is_tuple).
    Outcome(usize),
}

/// Tells one trace's stand-ins from another's.
pub(crate) struct TraceId {
    /// A later trace has a larger one.
    pub number: u64,
    /// Whether anything has evaluated a stand-in, so that the function may do something else next time.
    was_seen: AtomicBool,
}

impl TraceId {
    pub fn new() -> Arc<Self> {
        static LATEST: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self { number: LATEST.fetch_add(1, Ordering::Relaxed) + 1, was_seen: false.into() })
    }

    pub fn was_seen(&self) -> bool {
        self.was_seen.load(Ordering::Relaxed)
    }

    pub fn mark_seen(&self) {
        self.was_seen.store(true, Ordering::Relaxed);
    }
}

impl PartialEq for Recipe {
    fn eq(&self, other: &Self) -> bool {
        use Recipe::*;
        match (self, other) {
            (Given, Given) | (Blank, Blank) => true,
            (Constant(a), Constant(b)) => a == b,
            (Index { start, step }, Index { start: a, step: b }) => (start, step) == (a, b),
            (Random { start, seed }, Random { start: a, seed: b }) => (start, seed) == (a, b),
            (Apply(a), Apply(b)) => a == b,
            (User(a), User(b)) => a == b,
            (Reduce { op, axis }, Reduce { op: a, axis: b }) => (op, axis) == (a, b),
            (Contract(a), Contract(b)) => a == b,
            (View { map: a, .. }, View { map: b, .. }) => a == b,
            (Strided(a), Strided(b)) => a == b,
            (Reshape { .. }, Reshape { .. }) => true,
            (Pick { axis: a }, Pick { axis: b }) | (Outcome(a), Outcome(b)) => a == b,
            (Update(a), Update(b)) => a == b,
            (Sink { kind, inner }, Sink { kind: a, inner: b }) => (kind, inner) == (a, b),
            (Loop(a), Loop(b)) => a == b,
            (Scan(a), Scan(b)) => a == b,
            (Call(a), Call(b)) => a == b,
            _ => false,
        }
    }
}

impl Recipe {
    /// Whether the first input is a whole vector to look elements up in.
    #[inline]
    pub fn looks_up(&self) -> bool {
        matches!(self, Self::Apply(op) if op.looks_up())
    }

    #[inline]
    pub fn is_view(&self) -> bool {
        matches!(self, Self::View { .. } | Self::Strided(_) | Self::Reshape { .. })
    }

    /// Whether its result is linear in its floats, whose values its gradient then does not need.
    pub fn is_linear(&self) -> bool {
        use Op::*;
        match self {
            Self::Apply(op) => {
                matches!(op, Add | Sub | Neg | Cast | Select | Gather | Re | Im | FromParts | Ldexp)
            }
            Self::Contract(contraction) => *contraction == Contraction::SegmentedSum,
            Self::Sink { kind, .. } => matches!(kind, Sink::Scatter | Sink::Compact),
            _ => self.is_view() || matches!(self, Self::Pick { .. } | Self::Update(_) | Self::Carried(_)),
        }
    }

    /// How much a view counts towards [`MAX_VIEWS`](super::MAX_VIEWS). A strided one has a place whenever its input does.
    #[inline]
    pub fn view_depth(&self) -> usize {
        (!matches!(self, Self::Strided(_))).into()
    }

    /// Whether it needs a kernel of its own, into which only its inputs fuse.
    #[inline]
    pub fn is_sink(&self) -> bool {
        matches!(self, Self::Update(_) | Self::Sink { .. } | Self::Scan(_) | Self::Call(_))
    }

    /// Whether it has no elements itself, but only [outcomes](Self::Outcome).
    #[inline]
    pub fn is_tuple(&self) -> bool {
        matches!(
            self,
            Self::Loop(_) | Self::Scan(_) | Self::Call(_) | Self::Sink { kind: Sink::Distribute(_), .. }
        )
    }

    /// Which of its tuple's results an outcome is.
    pub fn part(&self) -> usize {
        if let Self::Outcome(part) = *self { part } else { 0 }
    }

    /// The body whose steps a walk adds to the graph.
    #[inline]
    pub fn body(&self) -> Option<&Body> {
        match self {
            Self::Loop(body) => Some(body),
            Self::Scan(scan) => Some(&scan.body),
            _ => None,
        }
    }

    /// Where a view's elements lie, given where those of its input do. `None` if no steps describe that.
    pub fn positions(&self, shape: &Shape, input: &Shape, positions: &Affine) -> Option<Affine> {
        let mut positions = match self {
            Self::View { map, .. } => positions.through(map),
            Self::Strided(own) => positions.is_row_major(input).then_some(*own)?,
            Self::Reshape { .. } => positions.reshaped(input, shape)?,
            _ => return None,
        };
        if let [1] = **shape {
            positions.steps[0] = 1;
        }
        Some(positions)
    }

    /// Roughly how many instructions an element costs a device, and its compiler.
    #[inline]
    pub fn weight(&self) -> usize {
        match self {
            Self::Apply(op) => op.weight(),
            Self::User(_) | Self::Reshape { divides: true } => 32,
            Self::Random { .. } | Self::Contract(_) => 64,
            Self::Loop(body) => body.weight,
            _ => 0,
        }
    }
}
