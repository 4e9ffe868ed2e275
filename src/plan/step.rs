//! What a plan consists of. Buffers are named by the numbers of their entries in the graph.

use crate::dtype::Scalar;
use crate::graph::Node;
use crate::ir::schedule::Workload;
use crate::shape::{Affine, Few};

#[derive(PartialEq)]
pub(crate) struct Step {
    /// There is none if the outputs are evictable entries that are to be kept.
    pub kernel: Option<Kernel>,
    /// One for each of the program's stores, and then those of its sink.
    pub outputs: Few<Output, 1>,
    /// The entries that nothing can reach afterwards.
    pub dead: Few<usize, 12>,
}

#[derive(PartialEq)]
pub(crate) struct Kernel {
    /// As it is with buffers of ordinary sizes.
    pub workload: Workload,
    pub arguments: Vec<Argument>,
    /// For a sink: any table that it reads, and how far apart the elements of a scan's lane lie.
    pub table: Option<Line>,
    pub inner: usize,
}

/// An [input](crate::backend::Input) of a launch.
#[derive(PartialEq)]
pub(crate) enum Argument {
    Load(usize, Affine),
    /// There is none for an empty vector.
    Source(Option<Line>),
    /// The value of this entry's recipe.
    Constant(usize),
    Literal(Scalar),
    Index(Affine),
    Random {
        positions: Affine,
        seed: u64,
    },
}

/// Evenly spaced elements of an entry's buffer. Without a length, they are all that it has room for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Line {
    pub entry: usize,
    /// Of an element.
    pub size: usize,
    pub offset: usize,
    pub stride: isize,
    pub len: Option<usize>,
}

impl Line {
    pub fn new(entry: usize, positions: &Affine, node: &Node) -> Self {
        let (size, len) = (node.dtype.size(), node.len());
        Self {
            entry,
            size,
            offset: positions.start as usize,
            stride: positions.steps[0] as isize,
            len: Some(len),
        }
    }
}

#[derive(PartialEq)]
pub(crate) struct Output {
    pub entry: usize,
    /// The entry whose buffer it takes over, or else the length of a new one.
    pub buffer: Result<usize, usize>,
    /// Where the kernel writes.
    pub positions: Affine,
    pub fate: Fate,
}

/// What an output's buffer means for its entry's node.
#[derive(PartialEq)]
pub(crate) enum Fate {
    /// It has the elements, at this generation as an evictable node, or at 0 for good.
    Stored(u8),
    /// It has them at other positions than row-major ones, as a view that was updated in place does.
    Strided(Box<Affine>),
    /// Nothing yet: the next step completes it.
    Unfinished,
    /// It has the region that the step's update overwrites, with which the entry becomes a patch.
    Saved,
}
