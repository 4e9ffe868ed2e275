//! How a program is spread over work-items. A schedule never changes a result.
//!
//! Every kernel is a [`Template`] filled with a program's instructions. Each family of templates has a file
//! here that chooses its sizes, and `choice.rs` picks the family.

mod cached;
mod choice;
mod fourier;
mod gemm;
mod general;
mod limits;
mod map;
mod matrix;
mod persistent;
mod reduction;
mod scan;
mod segments;
mod sink;
mod sort;
#[cfg(test)]
pub(crate) mod tests;
mod work;

use std::hash::{Hash, Hasher};

pub(crate) use self::cached::Cached;
pub(crate) use self::fourier::{FftBatch, SECTOR_BYTES};
pub(crate) use self::gemm::{Blocking, LINE_BYTES, REGISTER_ROWS, Side};
pub(crate) use self::limits::Limits;
pub(crate) use self::matrix::{MatrixKey, MatrixLaunch, Tiling};
pub(crate) use self::persistent::{Item, LoopName, PersistentKey};
pub(crate) use self::sink::cached_chunks;
pub(crate) use self::sort::SortBatch;
pub(crate) use self::work::{Speed, Work};
use crate::ir::{Axes, Extents, Id, Op, Program, Sink};
use crate::shape::MAX_AXES;

/// A program with its schedule: the key of the kernel cache, compared in full, and the only input of code
/// generation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KernelKey {
    pub program: Program,
    pub schedule: Schedule,
}

/// All that a schedule is chosen from, but for the device.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Workload {
    pub program: Program,
    pub extents: Extents,
    is_narrow: bool,
}

impl Workload {
    /// So many elements can be counted in 32 bits.
    pub const NARROW: usize = 1 << 30;

    /// For buffers of up to [`NARROW`](Self::NARROW) bytes.
    #[inline]
    pub fn new(program: Program, extents: Extents) -> Self {
        let axes = program.axes.len();
        // Any other kernel has little to gain, and serves every length.
        let gains = match axes {
            1 => program.sink.is_none() && program.uses(|instr| instr.code.weight() > Op::Div.weight()),
            _ => (Axes::first(axes) - program.tiles_of(program.reduced())).count() > 1,
        };
        let is_narrow = gains
            && extents.iter().all(|&extent| extent <= Self::NARROW)
            && program.count(program.parallel(), &extents) <= Self::NARROW;
        Self { program, extents, is_narrow }
    }

    /// Takes note of the bytes of the largest buffer that it loads from or stores to.
    pub fn allow_for(&mut self, largest_buffer: usize) {
        let narrowest = self.program.streams().map(|(_, dtype)| dtype.size()).min().unwrap_or(1);
        self.is_narrow &= largest_buffer / narrowest <= Self::NARROW;
    }

    /// For a device with these limits, or for the host.
    pub fn kernel_key(&self, limits: Option<Limits>) -> KernelKey {
        let (mut program, mut extents) = (self.program.clone(), self.extents);
        let is_general = general::applies(&program, &extents, limits.unwrap_or(Limits::GPU));
        if is_general {
            general::forget_alignment(&mut program);
            extents = limits.map_or(extents, |limits| general::extents(&program, &extents, limits));
        }
        let schedule = match limits {
            Some(limits) => Schedule {
                is_narrow: self.is_narrow,
                ..choice::for_device(&program, &extents, !is_general, limits)
            },
            None => choice::for_host(&program, &extents),
        };
        KernelKey { program, schedule }
    }
}

impl KernelKey {
    /// How many work-groups a launch has.
    #[inline]
    pub fn groups(&self, extents: &Extents) -> usize {
        let Self { program, schedule } = self;
        match schedule.template {
            Template::Loops(_) | Template::Gemm(_) | Template::Segments => {
                let cells = |axis: usize| extents[axis].div_ceil(schedule.items(axis) * schedule.width(axis));
                program.parallel().map(cells).product::<usize>().div_ceil(schedule.cells_in_group())
            }
            Template::Sink { sink, scans_serially } => sink::groups(self, sink, scans_serially, extents),
            Template::Fft(batch) => program.count(program.lane_axes(), extents).div_ceil(batch.lanes.into()),
            Template::Sort(batch) => {
                let len = program.contraction().map_or(1, |(.., axis)| extents[axis]);
                program.count(program.lane_axes(), extents).div_ceil(batch.lanes(len))
            }
        }
    }

    /// The part of a program with a contraction that computes some `values`, or else the stores from the
    /// contraction's result, for `width` neighbours along an axis.
    pub fn part(&self, values: &[Id], along: Option<usize>, width: usize) -> Self {
        let Self { mut program, mut schedule } = self.clone();
        if !values.is_empty() {
            (program.values, program.stores) = (values.into(), Default::default());
        }
        for axis in Axes::first(program.axes.len()) - program.reduced() {
            let width = if Some(axis) == along { width as u16 } else { 1 };
            schedule.shares[axis] = Share { width, ..Schedule::SERIAL.shares[axis] };
        }
        Self { program, schedule }
    }
}

impl Hash for KernelKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.program.hash(state);
    }
}

/// The parallel axes are cut into *cells*, each for the work-items of those axes. All templates need these
/// sizes, as the program's own statements run inside each of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Schedule {
    pub template: Template,
    /// Work-items in a group, a power of two.
    pub group: usize,
    /// Cells that a work-item takes one after the other.
    pub coarsening: usize,
    pub shares: [Share; MAX_AXES],
    /// Whether every index and position fits an `int`.
    pub is_narrow: bool,
    /// The registers that a work-item may have for loads in flight, if more than a full device allows.
    pub registers: Option<u8>,
}

/// A family of kernels, with the choices that only it has.
///
/// A new family is a variant here with its [number of groups](KernelKey::groups), a file in `kernels/` that
/// the OpenCL back end's `generate` picks, and a twin in Rust that the host's `compile` picks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Template {
    /// Maps, reductions, lookups and the program's own loops. The generator writes all of the kernel.
    Loops(LoopNest),
    /// With `scans_serially`, a scan takes a lane with one work-item rather than a group.
    Sink {
        sink: Sink,
        scans_serially: bool,
    },
    /// A cell is a block of the product. The contracted axis's width is the terms that it holds.
    Gemm(Blocking),
    /// Segmented and serial sums. The contracted axis's width is the terms that a work-item computes for its
    /// group at a time.
    Segments,
    /// A cell is a batch of lanes.
    Fft(FftBatch),
    Sort(SortBatch),
}

/// The choices of [`Template::Loops`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LoopNest {
    /// The work-items that share the outermost reductions of each result, and any walked axis.
    pub reducers: usize,
    /// Whether the reducers share a warp, and join their columns with shuffles instead of local memory.
    pub shuffles: bool,
    /// How many iterations of an innermost loop are unrolled.
    pub unrolled_iterations: usize,
    /// Whether a work-item's elements along a parallel axis lie its items apart, so that neighbouring items
    /// touch nearby addresses. If not, they are neighbours, and can move in one access.
    pub is_spaced: bool,
    pub cached: Option<Cached>,
    /// Whether a scan's streams that [run along its lanes](Program::runs_along_lanes) pass through local memory.
    pub transposes: bool,
}

impl LoopNest {
    const SERIAL: Self = Self {
        reducers: 1,
        shuffles: false,
        unrolled_iterations: 1,
        is_spaced: false,
        cached: None,
        transposes: false,
    };
}

/// One axis's part in a [`Schedule`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Share {
    /// Indices that a work-item computes at a time.
    pub width: u16,
    /// For a parallel axis, the work-items of a cell along it.
    pub items: u16,
    /// For a reduced axis, how many vectors of that width a work-item accumulates side by side.
    pub vectors: u16,
    /// For a reduced axis, a power of two that covers the columns in use.
    pub columns: u16,
    /// For a reduced axis, how many rows are unrolled. It is 0 if the extent is less than a row.
    pub rows: u16,
    pub stack: Stack,
    pub fit: Fit,
}

/// Where a reduction keeps the totals of its blocks of columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stack {
    Memory,
    Registers,
    /// The blocks are unrolled, so the compiler is left with a tree of additions.
    Unrolled,
}

/// What the kernel may assume about an extent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fit {
    Any,
    /// It is a multiple of the width.
    Width,
    /// Every row of the reduction is full, for all its vectors and all the reducers.
    Rows,
    /// Nothing, and a reduction's rows are unrolled all the same: past the end, it reads the last element
    /// again.
    Masked,
    /// It is the width, so the axis is no loop.
    Whole,
}

impl Schedule {
    const SERIAL: Self = Self {
        template: Template::Loops(LoopNest::SERIAL),
        group: 1,
        coarsening: 1,
        shares: [Share {
            width: 1,
            items: 1,
            vectors: 1,
            columns: 1,
            rows: 0,
            stack: Stack::Memory,
            fit: Fit::Any,
        }; MAX_AXES],
        is_narrow: false,
        registers: None,
    };

    /// Whether the kernel has a CPU's shape: a group is one work-item, whose long loops the compiler
    /// vectorises.
    pub fn is_for_cpu(&self) -> bool {
        self.group == 1
    }

    /// Inside any other template, a work-item runs the program's loops by itself.
    pub fn loop_nest(&self) -> LoopNest {
        if let Template::Loops(nest) = self.template { nest } else { LoopNest::SERIAL }
    }

    pub fn reducers(&self) -> usize {
        self.loop_nest().reducers
    }

    /// Whether idle work-items must run too, to reach the barriers.
    pub fn has_barriers(&self) -> bool {
        self.reducers() > 1 || self.loop_nest().transposes
    }

    /// The size of one set of a work-item's accumulators for an axis.
    fn sum_bytes(&self, program: &Program, axis: usize) -> usize {
        let bytes: usize = program.reductions(axis).map(|(id, ..)| program.dtype(id).size()).sum();
        bytes * self.elements(program.within(axis) | Axes::one(axis))
    }

    /// The local memory in which the reducers join their columns.
    fn column_bytes(&self, program: &Program) -> usize {
        let reduced = self.outer_loops(program) & program.reduced();
        reduced.map(|axis| self.sum_bytes(program, axis)).sum::<usize>() * self.group
    }

    pub fn width(&self, axis: usize) -> usize {
        self.shares[axis].width.into()
    }

    pub fn items(&self, axis: usize) -> usize {
        self.shares[axis].items.into()
    }

    /// The indices of these axes that a work-item holds at a time.
    pub fn elements(&self, axes: Axes) -> usize {
        axes.map(|axis| self.width(axis)).product()
    }

    /// The reduced and walked axes that are not unrolled whole.
    pub fn loops(&self, program: &Program) -> Axes {
        program.nested().that(|axis| self.shares[axis].fit != Fit::Whole)
    }

    /// The loops that lie in no other, which the reducers share.
    pub fn outer_loops(&self, program: &Program) -> Axes {
        let loops = self.loops(program);
        loops.that(|axis| !program.within(axis).meets(loops))
    }

    /// The work-items that share a loop.
    pub fn reducers_for(&self, program: &Program, axis: usize) -> usize {
        if self.outer_loops(program).has(axis) { self.reducers() } else { 1 }
    }

    /// How often the blocks of columns that a work-item takes one after the other are halved.
    pub fn levels(&self, program: &Program, axis: usize) -> usize {
        let Share { columns, vectors, width, .. } = self.shares[axis];
        (usize::from(columns / vectors / width) / self.reducers_for(program, axis)).ilog2() as usize
    }

    /// The work-items of a cell, but for the reducers.
    pub fn cell_items(&self) -> usize {
        (0..MAX_AXES).map(|axis| self.items(axis)).product()
    }

    pub fn cells_in_group(&self) -> usize {
        let helpers = if let Template::Gemm(blocking) = self.template { blocking.helpers.into() } else { 1 };
        self.group * self.coarsening / (self.cell_items() * self.reducers() * helpers)
    }

    /// The same with half the group, for a kernel that needs many registers.
    pub fn halved(mut self) -> Self {
        self.group /= 2;
        let mut nest = LoopNest { cached: None, ..self.loop_nest() };
        if self.cell_items() * nest.reducers > self.group {
            match self.shares.iter_mut().find(|share| share.items > 1) {
                Some(share) => share.items /= 2,
                None => nest.reducers /= 2,
            }
        }
        if let Template::Loops(own) = &mut self.template {
            *own = nest;
        }
        self
    }
}
