//! How a program's elements are shared out among work-items.

use crate::backend::PACK_BYTES;
use crate::dtype::DType;
use crate::opencl::limits::Limits;
use crate::program::order::{BUCKETS, CHUNK, FEW_SPANS, FEW_TILES, ROW, RUN, TILE};
use crate::program::{Code, Ending, Layout, Op, Program};

/// Enough `f32`s for a CPU's widest vector.
const CPU_LANES: usize = 16;

/// Instructions that a work-item's unrolled code may grow to.
const UNROLLED_INSTRS: usize = 512;

/// Instructions that a random draw is worth.
const DRAW_INSTRS: usize = 64;

/// Elements that a GPU's work-item sorts at a time, if local memory allows. Longer batches write
/// longer stretches to each bucket.
const SORTED_ITEMS: usize = 32;

/// Local memory that a driver may keep for itself.
const LOCAL_RESERVE: usize = 512;

#[derive(Debug)]
pub(in crate::opencl) struct Shape {
    pub group: usize,
    /// Elements that a work-item computes at a time.
    pub lanes: usize,
    /// Whether those are neighbours in memory, to be moved in one access.
    pub packed: bool,
    /// How many times a work-item of a map or scatter does so.
    packs: usize,
    limits: Limits,
}

impl Shape {
    pub fn new(program: &Program, limits: Limits) -> Self {
        let is_cpu = limits.group == 1;
        let packed = !is_cpu && program.layout != Layout::Strided;
        let drawn = program.instrs.iter().filter(|instr| instr.code == Code::Random).map(|instr| instr.dtype);
        let assigned = (program.ending == Ending::Assign).then(|| program.value_dtype(0));
        let widest = program.streamed().chain(drawn).chain(assigned).map(DType::size).max().unwrap_or(4);
        let lanes = match program.ending {
            Ending::Scan(_) | Ending::Compact => RUN,
            Ending::Scatter | Ending::Distribute => 1,
            _ if is_cpu => CPU_LANES,
            _ if packed => (PACK_BYTES / widest).min(1 << (UNROLLED_INSTRS / program.instrs.len()).ilog2()),
            _ => 4,
        };
        let group = match program.ending {
            Ending::Reduce(_) => limits.group.min(ROW / lanes),
            // A short sort has few elements and a long loop for each, so it spreads over more cores.
            _ if program.uses(|instr| instr.code == Code::Apply(Op::Place)) => limits.group.min(32),
            _ => limits.group,
        };
        Self { group, lanes, packed, packs: if is_cpu { TILE / lanes } else { 1 }, limits }
    }

    /// Elements for each group, unless the launch's span sets that.
    pub fn group_elements(&self, ending: Ending) -> Option<usize> {
        match ending {
            Ending::Store | Ending::Assign | Ending::Scatter => Some(self.group * self.packs * self.lanes),
            Ending::Reduce(_) | Ending::Scan(_) | Ending::Compact => Some(TILE),
            Ending::Count | Ending::Tally | Ending::Distribute => None,
        }
    }

    /// The constants that the prelude and the skeleton expect.
    pub(super) fn macros(&self, program: &Program) -> Vec<(&'static str, String)> {
        let is_map = matches!(program.ending, Ending::Store | Ending::Assign);
        let spacing = if is_map && !self.packed { self.group } else { 1 };
        let mut numbers = vec![("GROUP", self.group), ("LANES", self.lanes), ("SPACING", spacing)];
        let local_bytes = self.limits.local_bytes.saturating_sub(LOCAL_RESERVE);
        numbers.extend(match program.ending {
            Ending::Store | Ending::Assign | Ending::Scatter => vec![("PACKS", self.packs)],
            Ending::Reduce(_) => vec![("ROW", ROW), ("TILE", TILE)],
            Ending::Scan(_) | Ending::Compact => {
                vec![
                    ("CHUNK", CHUNK),
                    ("TILE", TILE),
                    ("FEW_TILES", FEW_TILES),
                    ("COMPACT", usize::from(program.ending == Ending::Compact)),
                ]
            }
            Ending::Count => vec![("LOCAL_BINS", (local_bytes / 4).min(4096)), ("TALLY", 0)],
            Ending::Tally => vec![("LOCAL_BINS", BUCKETS), ("TALLY", 1), ("FEW_SPANS", FEW_SPANS)],
            Ending::Distribute => {
                let ptx = self.limits.ptx && self.group >= 32;
                vec![
                    ("BUCKETS", BUCKETS),
                    ("FEW_SPANS", FEW_SPANS),
                    ("ITEMS", self.sorted_items(program, local_bytes)),
                    ("PAIRS", program.values.len() - 2),
                    ("PTX", usize::from(ptx)),
                ]
            }
        });
        let mut macros: Vec<_> = numbers.into_iter().map(|(name, value)| (name, value.to_string())).collect();
        // Several rows' loads in flight hide the latency of memory.
        let draws = program.instrs.iter().filter(|instr| instr.code == Code::Random).count();
        let size = (program.instrs.len() + DRAW_INSTRS * draws) * self.lanes;
        let fitting = (UNROLLED_INSTRS / size).clamp(1, TILE / ROW);
        let rows = if self.group * self.lanes * 2 >= ROW { 1 << fitting.ilog2() } else { 1 };
        macros.push(("UNROLL_ROWS", format!("_Pragma(\"unroll {rows}\")")));
        macros
    }

    /// The most elements for each work-item of `distribute.cl` that its local arrays have room for.
    fn sorted_items(&self, program: &Program, local_bytes: usize) -> usize {
        let widest = program.values.iter().map(|&id| program.dtype(id).size()).max().unwrap_or(1);
        let counters = self.group.div_ceil(32) * BUCKETS;
        let fits = |items: usize| {
            let batch = items * self.group;
            let scratch = (batch * widest).max(counters * 4).max(BUCKETS * 8);
            counters * 2 + BUCKETS * 8 + batch + scratch <= local_bytes
        };
        let most = if self.group == 1 { CHUNK } else { SORTED_ITEMS };
        std::iter::successors(Some(most), |items| Some(items / 2))
            .find(|&items| items <= 1 || fits(items))
            .unwrap_or(1)
    }
}
