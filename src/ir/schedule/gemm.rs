//! Chooses the blocks of a dense product from its shape, down to a few rows. Several small matrices share a
//! group.

use super::choice::{Choice, round_down};
use super::{Limits, Schedule, Template};
use crate::dtype::DType;
use crate::ir::order::PRODUCT_RUN;
use crate::ir::{Axes, Code, Extents, Id, Program, VECTOR_BYTES};

/// A CPU holds so many rows of a product in registers, each a line of so many bytes.
pub(crate) const REGISTER_ROWS: usize = 6;
pub(crate) const LINE_BYTES: usize = 64;

/// The fewest work-items in a GPU's group.
const SMALL_GROUP: usize = 64;

/// The most elements of a factor in one access, and the side of a work-item's square of sums. Both sides
/// double for a large block.
const SIDE: usize = 4;

/// A block's usual side on a GPU, which narrow types double, and the least that it is cut to for more blocks.
const BLOCK_SIDE: usize = 64;
const LEAST_BLOCK_SIDE: usize = 32;

/// A thin block's rows or columns, the work-items that fetch for each, and the bytes of its terms at a time. Each sum is
/// serial, so only helpers and deep steps keep enough loads in flight.
const THIN_SIDE: usize = 32;
const THIN_HELPERS: usize = 4;
const THIN_BYTES: usize = 256;

/// The bytes of registers in which a work-item's next terms wait, beside a small square of sums or more.
const WAITING_BYTES: usize = 144;
const CROWDED_WAITING_BYTES: usize = 64;

/// The terms that pass through local memory between two barriers.
const LEAST_DEPTH: usize = 8;
const MOST_DEPTH: usize = 32;

/// The most rectangles of registers down and across a CPU's block, and the most terms of its panels, which
/// then fit the second-level cache.
const CPU_RECTANGLES: [usize; 2] = [16, 8];
const CPU_DEPTH: usize = 128;

/// How a product's axes make a block. Its other parallel axes are a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Blocking {
    /// The rows, and the columns, whose results are neighbours.
    pub sides: [Side; 2],
    /// Neighbours among the columns that are stored together.
    pub stored: u8,
    /// Whether there is more than one run.
    pub is_long: bool,
    /// The work-items that fetch terms for each one that adds them up, itself included.
    pub helpers: u8,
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
    pub(super) fn new(program: &Program, extents: &Extents) -> Self {
        let (product, _, contracted) = program.contraction().expect("the program has a product");
        let (varies, vector_width) = (program.varies(), (VECTOR_BYTES / product.dtype.size()).min(SIDE));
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
        Self {
            sides,
            stored: sides[1].axis().map_or(1, whole_vectors),
            is_long: extents[contracted] > PRODUCT_RUN && product.operands().len() == 2,
            helpers: 1,
        }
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

impl Choice<'_> {
    pub fn share_gemm(&mut self) {
        let Self { program, extents, limits, ref mut schedule, .. } = *self;
        let (sum, _, contracted) = program.contraction().expect("the program has a product");
        let blocking = Blocking::new(program, extents);
        let product = Product {
            blocking,
            sides: blocking.sides.map(|side| side.extent(extents)),
            terms: extents[contracted],
            batch: program.count(blocking.batch(program), extents),
            dtype: sum.dtype,
        };
        let Block { width, items, depth, group, helpers } =
            if limits.is_cpu() { product.for_cpu() } else { product.for_gpu(limits) };
        for (n, axis) in
            blocking.sides.into_iter().enumerate().filter_map(|(n, side)| Some((n, side.axis()?)))
        {
            (schedule.shares[axis].width, schedule.shares[axis].items) = (width[n] as u16, items[n] as u16);
        }
        (schedule.shares[contracted].width, schedule.group, schedule.template) =
            (depth as u16, group, Template::Gemm(Blocking { helpers: helpers as u8, ..blocking }));
        // Left to itself, NVIDIA's compiler saves a few registers by moving the fetches next to their uses.
        schedule.registers = (width[0] * width[1] >= 4 * SIDE * SIDE && !limits.is_cpu()).then_some(u8::MAX);
    }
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
    helpers: usize,
}

impl Product {
    /// One work-item takes the block.
    fn for_cpu(&self) -> Block {
        let cover = |n: usize, unit: usize| {
            unit * self.sides[n].div_ceil(unit).min(CPU_RECTANGLES[n]).next_power_of_two()
        };
        let rows = if self.sides[0] == 1 { 1 } else { cover(0, REGISTER_ROWS) };
        let line = LINE_BYTES / self.dtype.size();
        let width = [rows, if self.sides[1] == 1 { 1 } else { cover(1, line) }];
        Block {
            width,
            items: [1, 1],
            depth: self.terms.min(CPU_DEPTH).next_power_of_two(),
            group: 1,
            helpers: 1,
        }
    }

    /// For a matrix times a few vectors, with many terms.
    fn thin(&self, limits: Limits) -> Option<Block> {
        let (long, group) = (usize::from(self.sides[1] > self.sides[0]), THIN_SIDE * THIN_HELPERS);
        let (mut width, mut items) = (self.sides.map(usize::next_power_of_two), [1, 1]);
        (width[long], items[long]) = (1, THIN_SIDE);
        // Many blocks hide each other's latency, if they leave each other local memory.
        let are_few = self.batch.saturating_mul(self.sides[long]) <= limits.cores * group;
        let depth = ((THIN_BYTES << usize::from(are_few)) / self.dtype.size().max(4))
            .min(self.terms.next_power_of_two());
        let is_thin = self.sides[1 - long] <= SIDE && self.sides[long] >= THIN_SIDE && group <= limits.group;
        (is_thin && self.terms > if are_few { MOST_DEPTH } else { 4 * MOST_DEPTH })
            .then(|| Block { width, items, depth, group, helpers: THIN_HELPERS }.fitted(self.dtype, limits))
    }

    fn for_gpu(&self, limits: Limits) -> Block {
        if let Some(block) = self.thin(limits) {
            return block;
        }
        let size = self.dtype.size();
        let is_large = size <= 4 || self.dtype == DType::F64 && limits.has_tensor_cores;
        let mut block = [0, 1].map(|n| {
            let most = match self.blocking.sides[n].reads_terms {
                _ if self.sides[1 - n] > SIDE => BLOCK_SIDE << usize::from(is_large && (size <= 4 || n == 0)),
                // Memory sets the time of a few rows. Each read of a group should be a whole cache line.
                true => SMALL_GROUP,
                false => SMALL_GROUP * (VECTOR_BYTES / size).min(SIDE),
            };
            self.sides[n].min(most).next_power_of_two()
        });
        let longer = |[rows, columns]: [usize; 2]| usize::from(columns > rows);
        let count = |block: [usize; 2]| {
            self.batch.saturating_mul(self.sides[0].div_ceil(block[0]) * self.sides[1].div_ceil(block[1]))
        };
        // Small blocks are an eighth slower, but leave fewer cores idle in the last wave.
        let time =
            |block: [usize; 2]| count(block).div_ceil(limits.cores).saturating_mul(block[0] * block[1]);
        let is_quartered = block == [2 * BLOCK_SIDE; 2] && time([BLOCK_SIDE; 2]) / 8 < time(block) / 9;
        block = if is_quartered { [BLOCK_SIDE; 2] } else { block };
        while count(block) < limits.cores * 3 / 4 && block[longer(block)] > LEAST_BLOCK_SIDE {
            block[longer(block)] /= 2;
        }

        let is_square = is_large && block[0].min(block[1]) >= BLOCK_SIDE;
        let is_tall = !is_quartered && (count(block) > limits.cores || block == [2 * BLOCK_SIDE; 2]);
        let wanted = [SIDE << usize::from(is_square && is_tall), SIDE << usize::from(is_square)];
        // On a mostly idle device, each work-item's own latency sets the time.
        let is_idle = count(block) < limits.cores / 2
            && block[0].min(block[1]) > 2 * SIDE
            && self.terms > 2 * MOST_DEPTH;
        let (block, wanted) =
            if is_idle { ([block[0].min(LEAST_BLOCK_SIDE / 2), block[1]], [2, 2]) } else { (block, wanted) };
        let mut width = [0, 1].map(|n| block[n].min(wanted[n]));
        let mut items = [0, 1].map(|n| block[n] / width[n]);
        let long = longer(block);
        while items[0] * items[1] < SMALL_GROUP && width[long] > 1 && block[long] > 4 * block[1 - long] {
            (width[long], items[long]) = (width[long] / 2, items[long] * 2);
        }
        while items[0] * items[1] > limits.group {
            items[longer(items)] /= 2;
        }

        let waiting = if width[0] * width[1] <= SIDE * SIDE { WAITING_BYTES } else { CROWDED_WAITING_BYTES }
            / size.max(4);
        let depth = round_down(waiting * items[0] * items[1] / (width[0] * items[0] + width[1] * items[1]));
        let depth = depth.clamp(LEAST_DEPTH, MOST_DEPTH).min(self.terms.min(MOST_DEPTH).next_power_of_two());
        let group = (items[0] * items[1]).max(SMALL_GROUP.min(limits.group));
        Block { width, items, depth, group, helpers: 1 }.fitted(self.dtype, limits)
    }
}

impl Block {
    fn fitted(mut self, dtype: DType, limits: Limits) -> Self {
        while self.local_bytes(dtype) > limits.usable_local_bytes() && self.depth > 1 {
            self.depth /= 2;
        }
        self
    }

    fn local_bytes(&self, dtype: DType) -> usize {
        let side = |n: usize| {
            let [vector_width, _, vectors] = Side::staging([self.width[n], self.items[n]], self.depth, dtype);
            vector_width * vectors * dtype.size()
        };
        2 * (side(0) + side(1)) * (self.group / self.items[0] / self.items[1] / self.helpers)
    }
}
