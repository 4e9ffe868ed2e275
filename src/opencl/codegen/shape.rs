//! How a program's elements are shared out among work-items.

use crate::dtype::DType;
use crate::opencl::limits::Limits;
use crate::program::order::{BUCKETS, CHUNK, ROW, RUN, TILE};
use crate::program::{Code, Ending, Layout, Program};

/// The widest access that a GPU makes in one instruction.
const PACK_BYTES: usize = 16;

/// Instructions that a work-item's unrolled code may grow to.
const UNROLLED_INSTRS: usize = 512;

/// Local memory that a driver may keep for itself.
const LOCAL_RESERVE: usize = 512;

pub(crate) fn tune(name: &str, default: usize) -> usize {
    std::env::var(name).ok().and_then(|v| v.parse().ok()).unwrap_or(default)
}

#[derive(Debug)]
pub(in crate::opencl) struct Shape {
    pub group: usize,
    /// Elements that a work-item computes at a time.
    pub lanes: usize,
    /// Whether those are loaded and stored in one aligned access.
    pub packed: bool,
    /// How many times a work-item of a map or scatter does so.
    packs: usize,
    limits: Limits,
}

impl Shape {
    pub fn new(program: &Program, limits: Limits) -> Self {
        let is_cpu = limits.group == 1;
        let packed = !is_cpu && program.layout == Layout::Aligned;
        let drawn = program.instrs.iter().filter(|instr| instr.code == Code::Random).map(|instr| instr.dtype);
        let assigned = (program.ending == Ending::Assign).then(|| program.value_dtype(0));
        let widest = program.streamed().chain(drawn).chain(assigned).map(DType::size).max().unwrap_or(4);
        let lanes = match program.ending {
            Ending::Scan(_) | Ending::Compact => RUN,
            Ending::Scatter | Ending::Distribute => 1,
            _ if is_cpu => Layout::ALIGNMENT,
            _ if packed => (PACK_BYTES / widest).min(1 << (UNROLLED_INSTRS / program.instrs.len()).ilog2()),
            Ending::Store | Ending::Assign => tune("T_SPREAD", 4),
            _ => RUN,
        };
        let group = match program.ending {
            Ending::Reduce(_) => limits.group.min(ROW / lanes).min(tune("T_RGROUP", 256)),
            Ending::Store if !is_cpu => tune("T_GROUP", limits.group),
            _ => limits.group,
        };
        Self { group, lanes, packed, packs: if is_cpu { TILE / lanes } else { tune("T_PACKS", 1) }, limits }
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
                    ("COMPACT", usize::from(program.ending == Ending::Compact)),
                ]
            }
            Ending::Count => vec![("LOCAL_BINS", (local_bytes / 4).min(4096)), ("TALLY", 0)],
            Ending::Tally => vec![("LOCAL_BINS", BUCKETS), ("TALLY", 1)],
            Ending::Distribute => {
                let ptx = self.limits.ptx && self.group >= 32 && tune("T_PTX", 1) == 1;
                vec![
                    ("BUCKETS", BUCKETS),
                    ("ITEMS", self.sorted_items(program, local_bytes)),
                    ("PAIRS", program.values.len() - 2),
                    ("PTX", usize::from(ptx)),
                ]
            }
        });
        let mut macros: Vec<_> = numbers.into_iter().map(|(name, value)| (name, value.to_string())).collect();
        // Several rows' loads in flight hide the latency of memory.
        let is_small =
            self.group * self.lanes >= ROW && program.instrs.len() * self.lanes <= UNROLLED_INSTRS / 4;
        let rows = if is_small { tune("T_ROWS", 4) } else { 1 };
        macros.push(("UNROLL_ROWS", format!("_Pragma(\"unroll {rows}\")")));
        macros
    }

    /// The most elements for each work-item of `distribute.cl` that its local arrays have room for.
    fn sorted_items(&self, program: &Program, local_bytes: usize) -> usize {
        let widest = program.values.iter().map(|&id| program.dtype(id).size()).max().unwrap_or(1);
        let counts = self.group.div_ceil(32) * BUCKETS * 4;
        let fits = |items: usize| {
            let batch = items * self.group;
            counts + BUCKETS * 8 + batch + (batch * widest).max(counts).max(BUCKETS * 8) <= local_bytes
        };
        let most = if self.group == 1 { CHUNK } else { tune("T_ITEMS", 16) };
        std::iter::successors(Some(most), |items| Some(items / 2))
            .find(|&items| items <= 1 || fits(items))
            .unwrap_or(1)
    }
}
