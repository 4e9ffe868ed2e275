//! What the sinks' templates in `kernels/` build on: their constants, `compute_one` for an element
//! and `compute_vector` for `WIDTH` of them. Both write the stores and hand on the sink's values.

use super::body::{Writer, put};
use super::functions::literal;
use super::memory::vector_type;
use crate::ir::order::{
    BUCKETS, CHUNK, COUNTED_PARTITION, FEW_PARTITIONS, FEW_TILES, PARTITION, ROW, TILE, UNTALLIED_PARTITIONS,
};
use crate::ir::schedule::{Limits, Schedule, cached_chunks};
use crate::ir::{Axes, Carries, Counts, Program, Sink};

/// Elements that a GPU's work-item sorts at a time, if local memory allows. Longer batches write
/// longer stretches to each bucket.
const SORTED_ITEMS: usize = 32;

/// The most bins that a group counts in local memory, all of which it has to clear and add to the target.
const LOCAL_BINS: usize = 4096;

impl Writer<'_> {
    pub fn write_sink(&mut self, sink: Sink, scans_serially: bool, limits: Limits) {
        let program = self.program;
        let last = program.parallel().count() - 1;
        self.write_definitions(constants(program, self.schedule, sink, limits), last);
        for n in 0..program.values.len() {
            put!(self, "typedef {} Value{n};", program.value_dtype(n).c_name());
        }
        if let Sink::Scan { op, finish, .. } = sink {
            let sum = program.value_dtype(0);
            let result = finish.map_or(sum, |finish| finish.result(sum));
            put!(
                self,
                "typedef {} Result;\ntypedef {} ResultVector;",
                result.c_name(),
                vector_type(result, self.widths[last])
            );
            let combine = self.operation(op, sum, 2);
            let finish = finish.map(|finish| self.operation(finish, sum, 1)).unwrap_or_default();
            put!(self, "#define COMBINE {combine}\n#define IDENTITY {}", literal(op.identity(sum)));
            put!(self, "#define FINISH {finish}");
        }

        self.with_width_one(Axes::one(last), |writer| writer.write_function("compute_one", &[Some(last)]));
        if !matches!(sink, Sink::Scatter | Sink::Raise | Sink::Distribute(_)) {
            self.write_function("compute_vector", &[Some(last)]);
        }
        let template = match sink {
            Sink::Scan { .. } if scans_serially => {
                include_str!("../../../../kernels/scan_lanes.cl")
            }
            Sink::Scan { carries: Carries::LookBack, .. } => {
                concat!(
                    include_str!("../../../../kernels/look_back.cl"),
                    include_str!("../../../../kernels/scan.cl")
                )
            }
            Sink::Scan { .. } | Sink::Compact => include_str!("../../../../kernels/scan.cl"),
            Sink::Scatter | Sink::Raise => include_str!("../../../../kernels/scatter.cl"),
            Sink::Count | Sink::Tally => include_str!("../../../../kernels/count.cl"),
            Sink::Distribute(_) => include_str!("../../../../kernels/distribute.cl"),
        };
        // Where a work-item's element k lies among its group's, which take turns with vectors.
        put!(self, "#define INDEX(k) (((k) / WIDTH * GROUP + ITEM) * WIDTH + (k) % WIDTH)");
        put!(self, "\n{template}");
    }
}

pub(super) fn constants(
    program: &Program,
    schedule: &Schedule,
    sink: Sink,
    limits: Limits,
) -> Vec<(&'static str, usize)> {
    let (width, local_bytes) = (schedule.width(program.parallel().count() - 1), limits.usable_local_bytes());
    // Several rows' loads in flight hide the latency of memory.
    let rows = |most| {
        if schedule.group * width >= 512 {
            1 << (512 / (program.instrs.len() * width)).clamp(1, most).ilog2()
        } else {
            1
        }
    };
    let own = match sink {
        Sink::Scan { .. } | Sink::Compact => {
            let cached = cached_chunks(program);
            vec![
                ("CHUNK", CHUNK),
                ("TILE", TILE),
                ("FEW_TILES", FEW_TILES),
                ("CONTINUED", matches!(sink, Sink::Scan { carries: Carries::Given, .. }).into()),
                ("LOOKS_BACK", matches!(sink, Sink::Scan { carries: Carries::LookBack, .. }).into()),
                ("ROW", ROW),
                ("CACHED", cached),
                ("ROWS", if cached > 0 { (TILE - CHUNK) / ROW } else { rows(8) }),
                ("COMPACT", usize::from(sink == Sink::Compact)),
            ]
        }
        Sink::Scatter | Sink::Raise => {
            vec![("COARSENING", schedule.coarsening), ("RAISES", (sink == Sink::Raise).into())]
        }
        Sink::Count => vec![
            ("LOCAL_BINS", (local_bytes / 4).min(LOCAL_BINS)),
            ("TALLY", 0),
            ("PARTITION", COUNTED_PARTITION),
            ("ROWS", rows(4)),
        ],
        Sink::Tally => vec![
            ("LOCAL_BINS", BUCKETS),
            ("TALLY", 1),
            ("PARTITION", PARTITION),
            ("ROWS", rows(4)),
            ("FEW_PARTITIONS", FEW_PARTITIONS),
        ],
        Sink::Distribute(counts) => {
            let votes = limits.ptx && schedule.group >= 32;
            vec![
                ("BUCKETS", BUCKETS),
                ("PARTITION", PARTITION),
                ("FEW_PARTITIONS", FEW_PARTITIONS),
                ("SCANNED", (counts == Counts::Scanned).into()),
                ("UNTALLIED_PARTITIONS", UNTALLIED_PARTITIONS),
                ("POSTED", (counts == Counts::Posted).into()),
                ("ITEMS", sorted_items(program, schedule, votes, local_bytes)),
                ("PAIRS", program.values.len() - 2),
                ("VOTES", votes.into()),
            ]
        }
    };
    [vec![("WIDTH", width)], own].concat()
}

/// The most elements for each work-item of `distribute.cl` that its local arrays have room for.
fn sorted_items(program: &Program, schedule: &Schedule, votes: bool, local_bytes: usize) -> usize {
    let widest = program.values.iter().map(|&id| program.dtype(id).size()).max().unwrap_or(1);
    let (group, subgroups) = (schedule.group, schedule.group.div_ceil(32));
    let ranking = (2 * subgroups + 4 * if votes { 1 } else { subgroups } + 8) * BUCKETS;
    let fits = |items: usize| {
        let slots = items * group + if group < 32 { 0 } else { items * group / 32 };
        BUCKETS * 8 + slots + (slots * widest).max(ranking) <= local_bytes
    };
    let most = if schedule.is_for_cpu() { CHUNK } else { SORTED_ITEMS.min(PARTITION / group) };
    std::iter::successors(Some(most), |items| Some(items / 2))
        .find(|&items| items <= 1 || fits(items))
        .unwrap_or(1)
}
