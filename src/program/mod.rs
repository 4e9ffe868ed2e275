//! What a back end runs: a flat list of typed instructions and an ending.
//!
//! A [`Program`] holds no lengths, offsets or values. It is the key of the kernel cache and the
//! only input of code generation.

mod describe;
mod op;
pub(crate) mod order;
pub(crate) mod series;
pub(crate) mod table;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub(crate) use op::Op;

use crate::dtype::DType;

/// The position of an instruction in its program.
pub(crate) type Id = u8;

/// The most operands that an instruction takes.
pub(crate) const MAX_OPERANDS: usize = 4;

#[derive(Clone, Debug, Eq)]
pub(crate) struct Program {
    /// Operands come before their users.
    pub instrs: Vec<Instr>,
    /// Instructions whose every element is written to a buffer of its own.
    pub stores: Vec<Id>,
    /// Instructions that feed the ending.
    pub values: Vec<Id>,
    pub ending: Ending,
    /// The least regular layout among the views that the program walks.
    pub layout: Layout,
}

#[derive(Clone, Debug, Eq)]
pub(crate) struct Instr {
    pub code: Code,
    pub dtype: DType,
    operands: [Id; MAX_OPERANDS],
    arity: u8,
    /// All of the above but a user's function, in one word, as every launch looks its program up.
    key: u64,
}

/// What an instruction gives for element `i`. Those without operands take a launch's inputs,
/// in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    /// Element `i` of a view.
    Load,
    /// The first element of a view.
    Broadcast,
    /// A whole view, for an operation that [looks things up](Op::looks_up) in it.
    Source(Step),
    /// A scalar.
    Constant,
    /// `start + i * step`, from two scalars.
    Index(Step),
    /// The draw at position `start + i * step`, from the scalars `start`, `step` and `seed`:
    /// bits for `u32` and `u64`, a standard normal for `f32` and `f64`.
    Random,
    Apply(Op),
    User(Arc<UserFunction>),
}

/// Whether a stride is known to be 1, which saves a GPU a 64-bit multiplication for each element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    One,
    Any,
}

impl Step {
    pub fn of(step: u64) -> Self {
        if step == 1 { Self::One } else { Self::Any }
    }
}

/// A user's element-wise function in OpenCL C.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct UserFunction {
    pub name: String,
    pub parameters: Vec<String>,
    pub body: String,
}

/// What becomes of a program's values. Each variant names the targets and settings of its launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Ending {
    /// Nothing but the stores.
    Store,
    /// Writes the value to the target.
    Assign,
    /// Folds each [tile](order::TILE) into one element of the target. Setting: the identity.
    Reduce(Op),
    /// Writes the running fold. Targets: the output, and the totals of the tiles (unread if there
    /// is one), scanned unless the [tiles are few](order::FEW_TILES). Setting: the identity.
    Scan(Op),
    /// Values: a mask and an element, which is kept where the mask holds. Targets: the output,
    /// and the scanned counts of the tiles (unread if there is one tile).
    Compact,
    /// Values: a `u64` index and an element, which is written there if the target has that index.
    /// Equal indices must come with equal elements.
    Scatter,
    /// Adds to the `u64` target how often each of its indices occurs as the value.
    /// Setting: the span, or how many elements to count at a time.
    Count,
    /// Counts each `u8` value in each span, into a `u32` target at `value * spans + span`, or for
    /// [few spans](order::FEW_SPANS) at `span * BUCKETS + value`. Setting: the span.
    Tally,
    /// Values: a `u8` bucket and one or two elements, which are moved into the order of their
    /// buckets, stably. Targets: the tally, scanned as `u64` unless the spans are few, then an
    /// output for each element. Setting: the span.
    Distribute,
}

impl Ending {
    /// Whether its kernel computes each element exactly once, as a store needs.
    pub fn can_store(self) -> bool {
        !matches!(self, Self::Scan(_) | Self::Compact | Self::Distribute)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Layout {
    /// Consecutive elements from the start of a buffer.
    Whole,
    Consecutive,
    Strided,
}

// Not derived: `memcmp` of an empty list is slow on some processors.
impl PartialEq for Program {
    fn eq(&self, other: &Self) -> bool {
        let Self { instrs, stores, values, ending, layout } = self;
        (instrs, *ending, *layout) == (&other.instrs, other.ending, other.layout)
            && stores.iter().eq(&other.stores)
            && values.iter().eq(&other.values)
    }
}

impl Hash for Program {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.instrs, self.ending).hash(state);
    }
}

impl PartialEq for Instr {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key && (!matches!(self.code, Code::User(_)) || self.code == other.code)
    }
}

impl Hash for Instr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.key);
    }
}

impl Instr {
    /// Past `arity`, the operands are 0.
    #[inline(always)]
    pub fn new(code: Code, dtype: DType, operands: [Id; MAX_OPERANDS], arity: u8) -> Self {
        let [kind, detail] = match code {
            Code::Load => [0, 0],
            Code::Broadcast => [1, 0],
            Code::Source(step) => [2, step as u8],
            Code::Constant => [3, 0],
            Code::Index(step) => [4, step as u8],
            Code::Random => [5, 0],
            Code::Apply(op) => [6, op as u8],
            Code::User(_) => [7, 0],
        };
        let description = u32::from_ne_bytes([arity, dtype as u8, kind, detail]);
        let key = u64::from(description) << 32 | u64::from(u32::from_ne_bytes(operands));
        Self { code, dtype, operands, arity, key }
    }

    #[inline]
    pub fn operands(&self) -> &[Id] {
        &self.operands[..usize::from(self.arity)]
    }
}

impl Code {
    pub fn is_source(&self) -> bool {
        matches!(self, Self::Source(_))
    }

    /// How many of a launch's inputs the instruction takes.
    pub fn inputs(&self) -> usize {
        match self {
            Self::Apply(_) | Self::User(_) => 0,
            Self::Load | Self::Broadcast | Self::Source(_) | Self::Constant => 1,
            Self::Index(_) => 2,
            Self::Random => 3,
        }
    }

    /// The most kernel argument space that those inputs take.
    #[inline]
    pub fn argument_bytes(&self) -> usize {
        match self {
            Self::Apply(_) | Self::User(_) => 0,
            Self::Broadcast | Self::Constant | Self::Index(_) => 16,
            Self::Load | Self::Random => 24,
            Self::Source(_) => 32,
        }
    }
}

impl Program {
    pub fn dtype(&self, id: Id) -> DType {
        self.instrs[usize::from(id)].dtype
    }

    /// The type of the ending's `n`th value.
    pub fn value_dtype(&self, n: usize) -> DType {
        self.dtype(self.values[n])
    }

    /// The types that are read or written once for each element, the ending aside.
    pub fn streamed(&self) -> impl Iterator<Item = DType> {
        let loads = self.instrs.iter().filter(|instr| instr.code == Code::Load);
        loads.map(|instr| instr.dtype).chain(self.stores.iter().map(|&id| self.dtype(id)))
    }

    /// The memory traffic for each element, with a lookup counted as one read.
    pub fn bytes_per_element(&self) -> usize {
        let written = match self.ending {
            Ending::Assign | Ending::Scan(_) => &self.values[..],
            Ending::Compact | Ending::Scatter | Ending::Distribute => &self.values[1..],
            Ending::Store | Ending::Reduce(_) | Ending::Count | Ending::Tally => &[],
        };
        let sources = self.instrs.iter().filter(|instr| instr.code.is_source()).map(|instr| instr.dtype);
        self.streamed().chain(sources).chain(written.iter().map(|&id| self.dtype(id))).map(DType::size).sum()
    }

    pub fn uses(&self, wanted: impl FnMut(&Instr) -> bool) -> bool {
        self.instrs.iter().any(wanted)
    }
}
