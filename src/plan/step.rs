//! What a plan consists of. Buffers are named by the numbers of their entries in the graph.

use super::space::Space;
use crate::dtype::{DType, Scalar};
use crate::graph::Node;
use crate::ir::schedule::Workload;
use crate::ir::{Code, Instr, Op};
use crate::shape::{Affine, Few, Shape};

#[derive(PartialEq)]
pub(crate) struct Step {
    pub task: Task,
    /// One for each of the program's stores, and then those of its sink.
    pub outputs: Few<Output, 1>,
    /// The entries that nothing can reach afterwards.
    pub dead: Few<usize, 12>,
}

#[derive(PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly all are launches")]
pub(crate) enum Task {
    /// The outputs are evictable entries that are to be kept.
    Keep,
    Launch(Kernel),
    /// Replays an entry's [call](crate::graph::Call). For each of its inputs, the entry that has the buffer,
    /// and whether the call may overwrite that.
    Call {
        entry: usize,
        inputs: Vec<(usize, bool)>,
    },
}

impl Step {
    pub fn kernel(&self) -> Option<&Kernel> {
        if let Task::Launch(kernel) = &self.task { Some(kernel) } else { None }
    }
}

#[derive(PartialEq)]
pub(crate) struct Kernel {
    /// As it is with buffers of ordinary sizes.
    pub workload: Workload,
    pub arguments: Vec<Argument>,
    /// For a sink: any table that it reads, and how far apart the elements of a scan's lane lie.
    pub table: Option<Line>,
    pub inner: usize,
    /// Where a sink writes. Each names an output by its number in the step.
    pub targets: Few<Line, 1>,
}

impl Kernel {
    /// Copies elements from an entry's buffer, of this capacity, to the row-major positions that it gives too.
    pub(super) fn copy(
        dtype: DType,
        shape: &Shape,
        entry: usize,
        from: Affine,
        capacity: usize,
    ) -> (Self, Affine) {
        Self::storing(dtype, shape, Argument::Load(entry, from), capacity)
    }

    /// Fills the start of a buffer.
    pub(super) fn fill(value: Scalar, len: usize) -> Self {
        Self::storing(value.dtype, &Shape::vector(len), Argument::Literal(value), 0).0
    }

    fn storing(dtype: DType, shape: &Shape, argument: Argument, capacity: usize) -> (Self, Affine) {
        let mut space = Space::new(shape, 2);
        space.arguments.push(argument);
        space.program.instrs.push(Instr::new(Code::Constant, dtype, &[]));
        space.program.instrs.push(Instr::new(Code::Apply(Op::Cast), dtype, &[0]));
        space.store(1, Affine::row_major(shape));
        space.finish(|_| capacity);
        let positions = space.stores[0];
        (space.into_kernel(), positions)
    }

    /// The entries whose buffers it reads, in the order of its arguments.
    pub fn reads(&mut self) -> impl Iterator<Item = &mut usize> {
        let arguments = self.arguments.iter_mut().filter_map(|argument| match argument {
            Argument::Load(entry, _) | Argument::Source(Some(Line { entry, .. })) => Some(entry),
            _ => None,
        });
        arguments.chain(self.table.as_mut().map(|table| &mut table.entry))
    }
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
