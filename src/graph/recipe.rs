//! The primitives. Every operation is one of these, or is composed of them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::Body;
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
    /// The vector of draws from the position `start` on. An input is a `u64` to add to that.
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
    /// axis, and the other two are vectors or scalars.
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
    /// Along this axis, the first input's elements at the `u64`s of the second, which are in range.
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
    /// The input, as a loop's state at the start of an iteration. The flag is set if anything evaluates it.
    Carried(Arc<AtomicBool>),
    /// All the iterations of a loop. The inputs are their number, the first state, and what else the body reads.
    Loop(Arc<Body>),
    /// One of the results of a [tuple](Self::is_tuple).
    Outcome(usize),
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

    /// How much a view counts towards [`MAX_VIEWS`](super::MAX_VIEWS). A strided one has a place whenever its input does.
    #[inline]
    pub fn view_depth(&self) -> usize {
        (!matches!(self, Self::Strided(_))).into()
    }

    /// Whether it needs a kernel of its own, into which only its inputs fuse.
    #[inline]
    pub fn is_sink(&self) -> bool {
        matches!(self, Self::Update(_) | Self::Sink { .. })
    }

    /// Whether it has no elements itself, but only [outcomes](Self::Outcome).
    #[inline]
    pub fn is_tuple(&self) -> bool {
        matches!(self, Self::Loop(_) | Self::Sink { kind: Sink::Distribute(_), .. })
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
