//! Chooses how dense products and sums of segments are spread over work-items.

use super::choice::round_down;
use super::{Limits, Schedule, fourier};
use crate::dtype::DType;
use crate::ir::order::{PRODUCT_RUN, ROW};
use crate::ir::{Axes, Code, Contraction, Extents, Id, Program, VECTOR_BYTES};

/// A CPU holds so many rows of a product in registers, each a line of so many bytes.
pub(crate) const REGISTER_ROWS: usize = 6;
pub(crate) const LINE_BYTES: usize = 64;

/// The fewest work-items in a GPU's group.
const SMALL_GROUP: usize = 64;

/// The most terms of segments that a work-item computes for its group at a time.
const SHARED_TERMS: usize = 8;

/// How a product's axes make a block. Its other parallel axes are a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Blocking {
    /// The rows, and the columns, whose results are neighbours.
    pub sides: [Side; 2],
    /// Neighbours among the columns that are stored together.
    pub stored: u8,
    /// Whether there is more than one run.
    pub is_long: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Side {
    pub factor: Id,
    /// One along which the other factor is constant. Without any, the block has one row or column.
    axis: Option<u8>,
    /// Whether the factor is read along the contracted axis, rather than along its own.
    pub reads_terms: bool,
    /// Neighbours that are read together. They divide their axis.
    pub fetched: u8,
}

impl Side {
    pub fn axis(self) -> Option<usize> {
        self.axis.map(usize::from)
    }

    pub fn extent(self, extents: &Extents) -> usize {
        self.axis().map_or(1, |axis| extents[axis])
    }

    /// The axis that it is read along.
    pub fn read_axis(self, contracted: usize) -> usize {
        self.axis().filter(|_| !self.reads_terms).unwrap_or(contracted)
    }

    /// A work-item's width, and a block's work-items.
    pub fn share(self, schedule: &Schedule) -> [usize; 2] {
        self.axis().map_or([1, 1], |axis| [schedule.width(axis), schedule.items(axis)])
    }

    /// In a GPU's local memory: the elements of a vector, the vectors of a term, and those of a block's
    /// terms. The padding spreads what is written along the terms, and the blocks of a group, over the
    /// banks.
    pub fn staging([width, items]: [usize; 2], depth: usize, dtype: DType) -> [usize; 3] {
        let vector_width = width.min(VECTOR_BYTES / dtype.size());
        let padding = if items == 1 { 0 } else { 1 + usize::from(dtype == DType::F64 && vector_width > 1) };
        let pitch = width * items / vector_width + padding;
        [vector_width, pitch, depth * pitch + 1]
    }
}

impl Blocking {
    fn new(program: &Program, extents: &Extents) -> Option<Self> {
        let (product, _, contracted) =
            program.contraction().filter(|&(_, contraction, _)| contraction == Contraction::Gemm)?;
        let (varies, vector_width) = (program.varies(), (VECTOR_BYTES / product.dtype.size()).min(4));
        let whole_vectors =
            |axis: usize| if extents[axis].is_multiple_of(vector_width) { vector_width as u8 } else { 1 };
        let mut free = program.parallel().that(|axis| extents[axis] > 1);
        let mut sides = [1, 0].map(|n| {
            let (factor, other) = (product.operands()[n], varies[usize::from(product.operands()[1 - n])]);
            let axis = (free - other).max_by_key(|&axis| extents[axis]);
            free = free.that(|other| Some(other) != axis);
            let needed =
                program.instrs.iter().zip(program.needed_for([factor])).filter(|&(_, is_needed)| is_needed);
            let loads =
                needed.filter_map(
                    |(instr, _)| if let Code::Load(access) = instr.code { Some(access) } else { None },
                );
            let largest = loads.max_by_key(|access| program.count(access.moving, extents));
            let reads_terms = !largest.zip(axis).is_some_and(|(access, axis)| access.unit.has(axis));
            let side = Side { factor, axis: axis.map(|axis| axis as u8), reads_terms, fetched: 1 };
            Side { fetched: whole_vectors(side.read_axis(contracted)), ..side }
        });
        if sides[0].axis >= sides[1].axis {
            sides.reverse();
        }
        Some(Self {
            sides,
            stored: sides[1].axis().map_or(1, whole_vectors),
            is_long: extents[contracted] > PRODUCT_RUN,
        })
    }

    /// The axes that are neither its rows nor its columns.
    pub fn batch(self, program: &Program) -> Axes {
        program.parallel() - self.sides.into_iter().filter_map(Side::axis).collect()
    }

    /// Whether the rows come from the second factor. That matters to a complex `mul_add`.
    pub fn is_swapped(self, program: &Program) -> bool {
        program.contraction().is_some_and(|(product, ..)| product.operands()[0] != self.sides[0].factor)
    }
}

/// The host cuts a product into blocks itself. Segments get blocks along an axis: one that their terms do not
/// depend on, or else a long one that their bounds do not.
pub(super) fn for_host(program: &Program, extents: &Extents) -> Schedule {
    let mut schedule = Schedule {
        blocking: Blocking::new(program, extents),
        batch: fourier::for_host(program, extents),
        ..Schedule::SERIAL
    };
    if let Some((sum, Contraction::SegmentedSum | Contraction::SerialSum, _)) = program.contraction() {
        let varies = program.varies();
        let [terms, starts, ends] = [0, 1, 2].map(|n| varies[usize::from(sum.operands()[n])]);
        let alike = (program.parallel() - starts - ends).rfind(|&axis| extents[axis] >= 8);
        if let Some(axis) = alike.or((program.parallel() - terms).max_by_key(|&axis| extents[axis])) {
            schedule.shares[axis].width = ROW as u16;
        }
    }
    schedule
}

pub(super) fn share(schedule: &mut Schedule, program: &Program, extents: &Extents, limits: Limits) {
    let Some((sum, contraction, contracted)) = program.contraction() else { return };
    if let Contraction::Fft(_) = contraction {
        return fourier::share(schedule, program, sum.dtype, limits);
    }
    let Some(blocking) = Blocking::new(program, extents) else {
        if limits.group == 1 {
            schedule.coarsening = ROW / 4;
        } else if contraction == Contraction::SerialSum {
            // There are few, and each is long, so they spread over more cores.
            schedule.group = limits.group.min(SMALL_GROUP / 2);
        } else if program.parallel().count() == 1 && program.reduced().is_empty() {
            let room = limits.usable_local_bytes() / 3 * 2 / limits.group / sum.dtype.size();
            let is_wide = program.varies()[usize::from(sum.operands()[0])].meets(program.parallel());
            let mean = extents[contracted].div_ceil(program.count(program.parallel(), extents).max(1));
            let depth = if mean <= 2 { 2 } else { SHARED_TERMS }.min(round_down(room));
            schedule.shares[contracted].width = if is_wide { 1 } else { depth as u16 };
        }
        return;
    };
    let product = Product {
        blocking,
        sides: blocking.sides.map(|side| side.extent(extents)),
        terms: extents[contracted],
        batch: program.count(blocking.batch(program), extents),
        dtype: sum.dtype,
    };
    let Block { width, items, depth, group } =
        if limits.group == 1 { product.for_cpu() } else { product.for_gpu(limits) };
    for (n, axis) in blocking.sides.into_iter().enumerate().filter_map(|(n, side)| Some((n, side.axis()?))) {
        (schedule.shares[axis].width, schedule.shares[axis].items) = (width[n] as u16, items[n] as u16);
    }
    (schedule.shares[contracted].width, schedule.group, schedule.blocking) =
        (depth as u16, group, Some(blocking));
    // Left to itself, NVIDIA's compiler saves a few by moving the fetches next to their uses.
    schedule.registers = (width[0] * width[1] >= 64 && limits.group > 1).then_some(u8::MAX);
}

/// What a block is chosen from.
struct Product {
    blocking: Blocking,
    sides: [usize; 2],
    terms: usize,
    batch: usize,
    dtype: DType,
}

struct Block {
    width: [usize; 2],
    items: [usize; 2],
    depth: usize,
    group: usize,
}

impl Product {
    /// One work-item, whose panels fit the second-level cache.
    fn for_cpu(&self) -> Block {
        let cover = |n: usize, unit: usize, most: usize| {
            unit * self.sides[n].div_ceil(unit).min(most).next_power_of_two()
        };
        let rows = if self.sides[0] == 1 { 1 } else { cover(0, REGISTER_ROWS, 16) };
        let line = LINE_BYTES / self.dtype.size();
        let width = [rows, if self.sides[1] == 1 { 1 } else { cover(1, line, 8) }];
        Block { width, items: [1, 1], depth: self.terms.min(128).next_power_of_two(), group: 1 }
    }

    fn for_gpu(&self, limits: Limits) -> Block {
        let size = self.dtype.size();
        let is_large = size <= 4 || self.dtype == DType::F64 && limits.has_tensor_cores;
        let mut block = [0, 1].map(|n| {
            let most = match self.blocking.sides[n].reads_terms {
                _ if self.sides[1 - n] > 4 => 64 << usize::from(is_large && (size <= 4 || n == 0)),
                // Memory sets the time of a few rows. Each read of a group should be a whole cache line.
                true => SMALL_GROUP,
                false => SMALL_GROUP * (VECTOR_BYTES / size).min(4),
            };
            self.sides[n].min(most).next_power_of_two()
        });
        let longer = |[rows, columns]: [usize; 2]| usize::from(columns > rows);
        let count = |block: [usize; 2]| {
            self.batch.saturating_mul(self.sides[0].div_ceil(block[0]) * self.sides[1].div_ceil(block[1]))
        };
        // About one for each of the device's cores.
        let enough = limits.busy_items / 1024;
        while count(block) < enough && block[longer(block)] > 32 {
            block[longer(block)] /= 2;
        }

        let is_square = is_large && block[0].min(block[1]) >= 64;
        let wanted = [4 << usize::from(is_square && count(block) >= 2 * enough), 4 << usize::from(is_square)];
        let mut width = [0, 1].map(|n| block[n].min(wanted[n]));
        let mut items = [0, 1].map(|n| block[n] / width[n]);
        let long = longer(block);
        while items[0] * items[1] < SMALL_GROUP && width[long] > 1 && block[long] > 4 * block[1 - long] {
            (width[long], items[long]) = (width[long] / 2, items[long] * 2);
        }
        while items[0] * items[1] > limits.group {
            items[longer(items)] /= 2;
        }

        // The next terms wait in registers, beside the sums.
        let waiting = if width[0] * width[1] <= 16 { 144 } else { 64 } / size.max(4);
        let depth = round_down(waiting * items[0] * items[1] / (width[0] * items[0] + width[1] * items[1]));
        let depth = depth.clamp(8, 32).min(self.terms.min(32).next_power_of_two());
        let mut block =
            Block { width, items, depth, group: (items[0] * items[1]).max(SMALL_GROUP.min(limits.group)) };
        while block.local_bytes(self.dtype) > limits.usable_local_bytes() && block.depth > 1 {
            block.depth /= 2;
        }
        block
    }
}

impl Block {
    fn local_bytes(&self, dtype: DType) -> usize {
        let side = |n: usize| {
            let [vector_width, _, vectors] = Side::staging([self.width[n], self.items[n]], self.depth, dtype);
            vector_width * vectors * dtype.size()
        };
        2 * (side(0) + side(1)) * (self.group / self.items[0] / self.items[1])
    }
}
