//! What a back end runs: typed instructions over a few axes, their stores, and a sink.
//!
//! A [`Program`] says what is computed, the order of its sums included. It holds no extents, offsets
//! or values. With a [`Schedule`](crate::ir::schedule::Schedule) it is the key of the kernel cache and
//! the only input of code generation.
//!
//! Loops are not spelled out: [`Nest`] puts each value in the outermost one that it can stand in. An
//! [`Access`] covers broadcasts, transposes, windows and strided assignment. Any other index, as of `take`,
//! is an ordinary instruction that feeds a lookup. A reduction covers at most one [tile](order::TILE), and a
//! longer one is a reduction of the tiles' totals. A program has either loops or reductions.

mod access;
mod describe;
#[cfg_attr(not(feature = "complex"), allow(dead_code))]
pub(crate) mod fourier;
mod nest;
mod op;
pub(crate) mod order;
pub(crate) mod routine;
pub(crate) mod schedule;
pub(crate) mod table;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub(crate) use self::access::{Access, Axes, Offsets, VECTOR_BYTES};
use self::fourier::Passes;
pub(crate) use self::nest::{Nest, Statement};
pub(crate) use self::op::Op;
use crate::dtype::DType;
use crate::shape::{Few, MAX_AXES};

/// The position of an instruction in its program.
pub(crate) type Id = u8;

/// The most operands that an instruction takes.
pub(crate) const MAX_OPERANDS: usize = 4;

/// A launch's extent for each axis.
pub(crate) type Extents = [usize; MAX_AXES];

#[derive(Clone, Debug, Default, Eq)]
pub(crate) struct Program {
    /// The reduced ones come last, each after those that it lies within.
    pub axes: Few<Role, 4>,
    /// Operands come before their users.
    pub instrs: Vec<Instr>,
    pub stores: Few<Store, 2>,
    pub sink: Option<Sink>,
    /// Instructions that feed the sink.
    pub values: Few<Id, 8>,
    /// Each comes after the one that it lies in.
    pub loops: Vec<Loop>,
}

/// Each iteration computes a state from the one before. The body is all that depends on that state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Loop {
    /// A constant.
    pub iterations: Id,
    pub outer: Option<u8>,
    /// Each [carried](Code::Carried) instruction, and its value in the next iteration.
    pub state: Vec<(Id, Id)>,
    /// An element keeps its state from the first iteration in which this is false. The loop ends once all
    /// that run together do, so its scalars are then of no use.
    pub test: Option<Id>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Parallel,
    /// Parallel, but some reductions do not depend on it, so it is walked after them: whoever has reduced a
    /// lane goes on to write it, as in a softmax.
    Walked,
    /// Reduced for each index of the axes that it lies `within`. With `tiles`, only that
    /// [tile](order::TILE) of its extent is. Without, it is no longer than a tile.
    Reduced {
        within: Axes,
        tiles: Option<u8>,
    },
    /// Gone through by the program's one [`Contraction`].
    Contracted,
    /// The program's first loop has an iteration for each index. It is the last axis.
    Scanned,
}

/// Work on a whole axis, with a kernel template of its own. Its operands, and the rest of the program, are
/// [parts](crate::ir::schedule::KernelKey::part) that the template computes where it needs them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Contraction {
    /// Of two factors, with `mul_add`, in [runs](order::PRODUCT_RUN). With a third operand, it is one run that starts
    /// from that.
    Gemm,
    /// Of a term from a `u64` start to an end, in at most one level of [pieces](order::PIECE).
    SegmentedSum,
    /// The same from left to right, however long.
    SerialSum,
    /// Of points, with their twiddles and any factors for pairs. A whole lane of results comes at once.
    #[cfg_attr(not(feature = "complex"), allow(dead_code))]
    Fft(Passes),
    /// Of unsigned keys. The lowest of each lane come at once, in order along this axis.
    Sort { axis: u8 },
}

impl Contraction {
    /// The axis of a node or of a program that counts a lane's results, if those come at once.
    pub fn results_axis(&mut self) -> Option<&mut u8> {
        match self {
            Self::Fft(Passes { axis, .. }) | Self::Sort { axis } => Some(axis),
            Self::Gemm | Self::SegmentedSum | Self::SerialSum => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Instr {
    pub code: Code,
    pub dtype: DType,
    operands: [Id; MAX_OPERANDS],
    arity: u8,
}

/// What an instruction gives. The first five kinds each take one of a launch's inputs, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    /// The element at a position in a buffer.
    Load(Access),
    /// The position itself, as a `u64`.
    Index(Access),
    /// The draw at a position: bits for `u32` and `u64`, a standard normal for `f32` and `f64`. Any
    /// operands are scalars: one to add to the position, and the seed.
    Random(Access),
    /// A whole vector, for an operation that [looks things up](Op::looks_up) in it. A stride that is
    /// known to be 1 saves a GPU a 64-bit multiplication for each element.
    Source {
        is_consecutive: bool,
    },
    Constant,
    Apply(Op),
    User(Arc<UserFunction>),
    /// The operand, reduced along an axis in [the fixed order](order). Reductions over one axis share a loop.
    Reduce(Op, u8),
    Contract(Contraction),
    /// A part of a loop's state, which starts as the operand.
    Carried {
        by: u8,
        is_scalar: bool,
    },
    /// The operand, which this loop carries, after the last iteration.
    Last(u8),
}

/// A user's element-wise function in OpenCL C.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct UserFunction {
    pub name: String,
    pub parameters: Vec<String>,
    pub body: String,
}

/// Writes a value to a buffer, once at each position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Store {
    pub value: Id,
    pub access: Access,
}

/// What a kernel template does with the values along the last parallel axis. Each is described with its
/// [`Targets`](crate::backend::Targets). The values are any expressions, so a sink fuses with what feeds it.
/// No kernel needs 64-bit or float atomics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sink {
    Scan { op: Op, finish: Option<Op>, carries: Carries },
    Compact,
    Scatter,
    Raise,
    Count,
    Tally,
    Distribute(Counts),
}

/// Where a scan finds what precedes each tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Carries {
    /// In the totals of each lane's tiles, which are scanned unless [they are few](order::FEW_TILES).
    Totals,
    /// In a carry for each tile, as the vector goes on from elsewhere.
    Given,
    /// In a [status array](order::status_len), where the launch's own groups post their totals: a decoupled
    /// look-back.
    LookBack,
}

/// Where a pass of the sort finds how many elements each partition has in each bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Counts {
    /// In the tally of [few partitions](order::FEW_PARTITIONS).
    Tallied,
    /// In the running sum of a tally, as `u64`s.
    Scanned,
    /// In a [status array](order::SORT_STATUS_LEN), where the launch's own groups post them for [few
    /// partitions](order::few_partitions).
    Posted,
}

impl Sink {
    /// Whether its kernel computes each element exactly once, as a store needs.
    pub fn can_store(self) -> bool {
        self.updates()
    }

    /// Whether it writes to a target that it is given, rather than to a new buffer.
    pub fn updates(self) -> bool {
        matches!(self, Self::Scatter | Self::Raise | Self::Count | Self::Tally)
    }
}

// Not derived: `memcmp` of an empty list is slow on some processors.
impl PartialEq for Program {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        let Self { axes, instrs, stores, sink, values, loops } = self;
        (instrs, axes, stores, sink) == (&other.instrs, &other.axes, &other.stores, &other.sink)
            && values.iter().eq(&other.values)
            && loops.iter().eq(&other.loops)
    }
}

// One word for each instruction, as launches look their programs up.
impl Hash for Program {
    fn hash<H: Hasher>(&self, state: &mut H) {
        for instr in &self.instrs {
            let detail = match instr.code {
                Code::Apply(op) | Code::Reduce(op, _) => op as u64,
                _ => instr.code.access().map_or(0, |access| access.moving.bits().into()),
            };
            state.write_u64(
                detail << 40 | (instr.dtype as u64) << 32 | u64::from(u32::from_ne_bytes(instr.operands)),
            );
        }
        self.sink.hash(state);
    }
}

impl Instr {
    #[inline(always)]
    pub fn new(code: Code, dtype: DType, operands: &[Id]) -> Self {
        let padded = std::array::from_fn(|n| operands.get(n).copied().unwrap_or(0));
        Self { code, dtype, operands: padded, arity: operands.len() as u8 }
    }

    #[inline]
    pub fn operands(&self) -> &[Id] {
        &self.operands[..usize::from(self.arity)]
    }

    #[inline]
    pub fn takes_input(&self) -> bool {
        matches!(
            self.code,
            Code::Load(_) | Code::Index(_) | Code::Random(_) | Code::Source { .. } | Code::Constant
        )
    }
}

impl Code {
    /// Roughly how many instructions it costs a device.
    #[inline]
    pub fn weight(&self) -> usize {
        match self {
            Self::Apply(op) => op.weight(),
            Self::Random(_) => 64,
            _ => 1,
        }
    }

    #[inline]
    pub fn access(&self) -> Option<Access> {
        match *self {
            Self::Load(access) | Self::Index(access) | Self::Random(access) => Some(access),
            _ => None,
        }
    }
}

impl Program {
    pub fn instr(&self, id: Id) -> &Instr {
        &self.instrs[usize::from(id)]
    }

    pub fn dtype(&self, id: Id) -> DType {
        self.instr(id).dtype
    }

    /// The type of the sink's `n`th value.
    pub fn value_dtype(&self, n: usize) -> DType {
        self.dtype(self.values[n])
    }

    pub fn uses(&self, wanted: impl FnMut(&Instr) -> bool) -> bool {
        self.instrs.iter().any(wanted)
    }

    /// The instructions whose values are taken by something other than an instruction.
    pub fn outputs(&self) -> impl Iterator<Item = Id> {
        let in_loops = self
            .loops
            .iter()
            .flat_map(|own| own.state.iter().map(|&(_, next)| next).chain(own.test).chain([own.iterations]));
        self.stores.iter().map(|store| store.value).chain(self.values.iter().copied()).chain(in_loops)
    }

    pub fn axes_that(&self, wanted: impl Fn(Role) -> bool) -> Axes {
        (0..self.axes.len()).filter(|&axis| wanted(self.axes[axis])).collect()
    }

    pub fn parallel(&self) -> Axes {
        self.axes_that(|role| role == Role::Parallel)
    }

    pub fn reduced(&self) -> Axes {
        self.axes_that(|role| matches!(role, Role::Reduced { .. }))
    }

    #[inline]
    pub fn scanned(&self) -> Option<usize> {
        (self.axes.last() == Some(&Role::Scanned)).then(|| self.axes.len() - 1)
    }

    /// The contraction's instruction, its kind and its axis.
    #[inline]
    pub fn contraction(&self) -> Option<(&Instr, Contraction, usize)> {
        let axis = self.axes.iter().position(|&role| role == Role::Contracted)?;
        self.instrs.iter().find_map(|instr| {
            if let Code::Contract(contraction) = instr.code { Some((instr, contraction, axis)) } else { None }
        })
    }

    /// The parallel axis, if any, whose results all come from one contraction.
    #[inline]
    pub fn transformed(&self) -> Axes {
        let axis = self.contraction().and_then(|(_, mut contraction, _)| contraction.results_axis().copied());
        axis.map_or(Axes::NONE, |axis| Axes::one(axis.into()))
    }

    /// The parallel axes that have a contraction for each index.
    pub fn lane_axes(&self) -> Axes {
        self.parallel() - self.transformed()
    }

    /// The reduced and walked axes.
    pub fn nested(&self) -> Axes {
        self.axes_that(|role| matches!(role, Role::Walked | Role::Reduced { .. }))
    }

    /// The axes for each of whose indices this one is run through.
    pub fn within(&self, axis: usize) -> Axes {
        match self.axes[axis] {
            Role::Parallel => Axes::NONE,
            Role::Walked | Role::Contracted | Role::Scanned => self.parallel(),
            Role::Reduced { within, .. } => within,
        }
    }

    /// All the axes that are run through around a value that varies along these.
    pub fn around(&self, axes: Axes) -> Axes {
        let all = Axes::first(self.axes.len()).rev();
        all.fold(
            axes | self.parallel(),
            |around, axis| {
                if around.has(axis) { around | self.within(axis) } else { around }
            },
        )
    }

    /// The axis that says which tile of this one is reduced.
    pub fn tiles(&self, axis: usize) -> Option<usize> {
        match self.axes[axis] {
            Role::Reduced { tiles, .. } => tiles.map(usize::from),
            Role::Parallel | Role::Walked | Role::Contracted | Role::Scanned => None,
        }
    }

    /// The axes that count the tiles of one of these.
    pub fn tiles_of(&self, axes: Axes) -> Axes {
        axes.filter_map(|axis| self.tiles(axis)).collect()
    }

    /// How many indices these axes have together.
    #[inline]
    pub fn count(&self, axes: Axes, extents: &Extents) -> usize {
        (axes - self.tiles_of(axes)).fold(1, |count, axis| count.saturating_mul(extents[axis]))
    }

    /// The instructions that reduce along an axis, with their operations and operands.
    pub fn reductions(&self, axis: usize) -> impl Iterator<Item = (Id, Op, Id)> + Clone {
        self.instrs.iter().enumerate().filter_map(move |(id, instr)| match instr.code {
            Code::Reduce(op, along) if usize::from(along) == axis => Some((id as Id, op, instr.operands[0])),
            _ => None,
        })
    }

    /// What is read and written in buffers, lookups and the sink aside.
    pub fn streams(&self) -> impl Iterator<Item = (Access, DType)> + Clone {
        let loads = self.instrs.iter().filter_map(|instr| match instr.code {
            Code::Load(access) => Some((access, instr.dtype)),
            _ => None,
        });
        loads.chain(self.stores.iter().map(|store| (store.access, self.dtype(store.value))))
    }

    /// The memory traffic of a launch, with each element counted once and a lookup as one read.
    pub fn bytes(&self, extents: &Extents) -> u64 {
        let written = match self.sink {
            Some(Sink::Scan { .. }) => &self.values[..],
            Some(Sink::Compact | Sink::Scatter | Sink::Raise | Sink::Distribute(_)) => &self.values[1..],
            Some(Sink::Count | Sink::Tally) | None => &[],
        };
        let all = match self.contraction() {
            Some((_, Contraction::SegmentedSum, axis)) => Axes::one(axis),
            _ => Axes::first(self.axes.len()) - self.transformed(),
        };
        let lookups = self.instrs.iter().zip(self.varies()).filter_map(|(instr, axes)| {
            let source = instr.operands().first().map(|&first| self.instr(first));
            source
                .filter(|source| matches!(source.code, Code::Source { .. }))
                .map(|source| (axes & all, source.dtype))
        });
        let traffic = self
            .streams()
            .map(|(access, dtype)| (access.moving, dtype))
            .chain(lookups)
            .chain(written.iter().map(|&id| (all, self.dtype(id))));
        traffic.map(|(axes, dtype)| self.count(axes, extents) as u64 * dtype.size() as u64).sum()
    }
}
