//! What the endings' skeletons in `kernels/` build on: their constants, `compute_one` for an element
//! and `compute_pack` for `LANES` of them. Both write the stores and hand on the ending's values.

use super::body::{Writer, put};
use super::functions::{fold_name, literal};
use super::memory::pack_type;
use crate::ir::order::{
    BUCKETS, CHUNK, COUNTED_SPAN, FEW_SPANS, FEW_TILES, ROW, SPAN, TILE, UNTALLIED_SPANS, few_spans,
};
use crate::ir::schedule::{Limits, Schedule, stashed_chunks};
use crate::ir::{Axes, Carries, Counts, Ending, Extents, Program};

/// Elements that a GPU's work-item sorts at a time, if local memory allows. Longer batches write
/// longer stretches to each bucket.
const SORTED_ITEMS: usize = 32;

/// How many groups a launch has.
pub(in crate::backend::opencl) fn groups(program: &Program, schedule: &Schedule, extents: &Extents) -> usize {
    if let Some(bundle) = schedule.bundle {
        return program.count(program.lane_axes(), extents).div_ceil(bundle.lanes.into());
    }
    let mut axes = program.parallel();
    let Some(ending) = program.ending else {
        let cells = axes.map(|axis| extents[axis].div_ceil(schedule.items(axis) * schedule.lanes(axis)));
        return cells.product::<usize>().div_ceil(schedule.cells_in_group());
    };
    let (len, lanes) = (axes.next_back().map_or(1, |last| extents[last]), program.count(axes, extents));
    match ending {
        Ending::Scan { .. } if schedule.scans_serially => lanes.div_ceil(schedule.group),
        Ending::Scan { .. } | Ending::Compact => lanes * len.div_ceil(TILE),
        Ending::Scatter | Ending::Raise => len.div_ceil(schedule.group * schedule.turns),
        Ending::Count => len.div_ceil(COUNTED_SPAN),
        Ending::Distribute(Counts::Relayed) => few_spans(len),
        Ending::Tally | Ending::Distribute(_) => len.div_ceil(SPAN),
    }
}

impl Writer<'_> {
    pub fn write_skeleton(&mut self, ending: Ending, limits: Limits) {
        let program = self.program;
        let last = program.parallel().count() - 1;
        self.write_definitions(constants(program, self.schedule, ending, limits), last);
        for n in 0..program.values.len() {
            put!(self, "typedef {} Value{n};", program.value_dtype(n).c_name());
        }
        if let Ending::Scan { op, finish, .. } = ending {
            let sum = program.value_dtype(0);
            let result = finish.map_or(sum, |finish| finish.result(sum));
            put!(
                self,
                "typedef {} Result;\ntypedef {} ResultPack;",
                result.c_name(),
                pack_type(result, self.lanes[last])
            );
            put!(self, "#define FOLD {}\n#define IDENTITY {}", fold_name(op, sum), literal(op.identity(sum)));
            put!(self, "#define FINISH {}", finish.map(|finish| fold_name(finish, sum)).unwrap_or_default());
        }

        self.with_one_lane(Axes::one(last), |writer| writer.write_function("compute_one", &[Some(last)]));
        if !matches!(ending, Ending::Scatter | Ending::Raise | Ending::Distribute(_)) {
            self.write_function("compute_pack", &[Some(last)]);
        }
        let skeleton = match ending {
            Ending::Scan { .. } if self.schedule.scans_serially => {
                include_str!("../../../../kernels/scan_lanes.cl")
            }
            Ending::Scan { carries: Carries::Relayed, .. } => {
                concat!(
                    include_str!("../../../../kernels/relay.cl"),
                    include_str!("../../../../kernels/scan.cl")
                )
            }
            Ending::Scan { .. } | Ending::Compact => include_str!("../../../../kernels/scan.cl"),
            Ending::Scatter | Ending::Raise => include_str!("../../../../kernels/scatter.cl"),
            Ending::Count | Ending::Tally => include_str!("../../../../kernels/count.cl"),
            Ending::Distribute(_) => include_str!("../../../../kernels/distribute.cl"),
        };
        // Where a work-item's element k lies among its group's, which take turns with packs.
        put!(self, "#define INDEX(k) (((k) / LANES * GROUP + ITEM) * LANES + (k) % LANES)");
        put!(self, "\n{skeleton}");
    }

    /// `LEN` is the extent of the axis that the skeleton works along, and `OUTER` counts the lanes.
    pub fn write_definitions(
        &mut self,
        constants: impl IntoIterator<Item = (&'static str, usize)>,
        along: usize,
    ) {
        for (name, value) in constants {
            put!(self, "#define {name} {value}");
        }
        let parameters = self.parameters();
        let declarations: Vec<_> = parameters.iter().map(|(kind, name)| format!("{kind}{name}")).collect();
        let names: Vec<_> = parameters.into_iter().map(|(_, name)| name).collect();
        put!(self, "#define PARAMETERS {}\n#define ARGUMENTS {}", declarations.join(", "), names.join(", "));
        put!(
            self,
            "#define LEN n{along}\n#define OUTER {}",
            count(self.program.parallel() - Axes::one(along))
        );
    }

    /// The function takes an index for each of the `named` axes, which may be missing. `outer` counts
    /// through the other parallel axes in row-major order.
    pub fn write_function(&mut self, name: &str, named: &[Option<usize>]) {
        let (program, nest) = (self.program, self.nest.clone());
        let indices = named.iter().enumerate().map(|(n, axis)| match axis {
            Some(axis) => format!(", Index i{axis}"),
            None => format!(", Index unused{n}"),
        });
        let values =
            (0..program.values.len()).map(|n| format!(", {} *value{n}", program.value_dtype(n).c_name()));
        let swept = program.sweep().filter(|_| program.values.is_empty());
        let swept = swept.map(|(sweep, ..)| format!(", const {} *swept", sweep.dtype.c_name()));
        let rest: String = indices.chain(values).chain(swept).collect();
        put!(self, "\nFUNCTION void {name}(PARAMETERS, Index outer{rest}) {{");
        self.write_whole_axes();
        let mut others = program.lane_axes().that(|axis| !named.contains(&Some(axis)));
        while let Some(axis) = others.next_back() {
            if others.is_empty() {
                put!(self, "const Index i{axis} = outer;");
            } else {
                put!(self, "const Index i{axis} = outer % (Index)n{axis};");
                put!(self, "outer /= (Index)n{axis};");
            }
        }
        self.write_body(&nest.root);
        let along = named.iter().flatten().copied().collect::<Axes>().that(|axis| self.lanes[axis] > 1);
        let lane = along.max().map_or("0".to_owned(), |axis| format!("k{axis}"));
        for (n, &id) in program.values.iter().enumerate() {
            put!(self, "{}value{n}[{lane}] = {};", self.each(along), self.name(id));
        }
        put!(self, "}}");
    }
}

/// The product of some axes' extents.
pub(super) fn count(axes: Axes) -> String {
    format!("({}1L)", axes.map(|axis| format!("n{axis} * ")).collect::<String>())
}

pub(super) fn constants(
    program: &Program,
    schedule: &Schedule,
    ending: Ending,
    limits: Limits,
) -> Vec<(&'static str, usize)> {
    let (lanes, local_bytes) = (schedule.lanes(program.parallel().count() - 1), limits.usable_local_bytes());
    // Several rows' loads in flight hide the latency of memory.
    let rows = |most| {
        if schedule.group * lanes >= 512 {
            1 << (512 / (program.instrs.len() * lanes)).clamp(1, most).ilog2()
        } else {
            1
        }
    };
    let own = match ending {
        Ending::Scan { .. } | Ending::Compact => {
            let stashed = stashed_chunks(program);
            vec![
                ("CHUNK", CHUNK),
                ("TILE", TILE),
                ("FEW_TILES", FEW_TILES),
                ("CONTINUED", matches!(ending, Ending::Scan { carries: Carries::Given, .. }).into()),
                ("RELAYED", matches!(ending, Ending::Scan { carries: Carries::Relayed, .. }).into()),
                ("ROW", ROW),
                ("STASHED", stashed),
                ("ROWS", if stashed > 0 { (TILE - CHUNK) / ROW } else { rows(8) }),
                ("COMPACT", usize::from(ending == Ending::Compact)),
            ]
        }
        Ending::Scatter | Ending::Raise => {
            vec![("TURNS", schedule.turns), ("RAISES", (ending == Ending::Raise).into())]
        }
        Ending::Count => vec![
            ("LOCAL_BINS", (local_bytes / 4).min(4096)),
            ("TALLY", 0),
            ("SPAN", COUNTED_SPAN),
            ("ROWS", rows(4)),
        ],
        Ending::Tally => vec![
            ("LOCAL_BINS", BUCKETS),
            ("TALLY", 1),
            ("SPAN", SPAN),
            ("ROWS", rows(4)),
            ("FEW_SPANS", FEW_SPANS),
        ],
        Ending::Distribute(counts) => {
            let votes = limits.ptx && schedule.group >= 32;
            vec![
                ("BUCKETS", BUCKETS),
                ("SPAN", SPAN),
                ("FEW_SPANS", FEW_SPANS),
                ("SCANNED", (counts == Counts::Scanned).into()),
                ("UNTALLIED_SPANS", UNTALLIED_SPANS),
                ("RELAYED", (counts == Counts::Relayed).into()),
                ("ITEMS", sorted_items(program, schedule.group, votes, local_bytes)),
                ("PAIRS", program.values.len() - 2),
                ("VOTES", votes.into()),
            ]
        }
    };
    [vec![("LANES", lanes)], own].concat()
}

/// The most elements for each work-item of `distribute.cl` that its local arrays have room for.
fn sorted_items(program: &Program, group: usize, votes: bool, local_bytes: usize) -> usize {
    let widest = program.values.iter().map(|&id| program.dtype(id).size()).max().unwrap_or(1);
    let teams = group.div_ceil(32);
    let ranking = (2 * teams + 4 * if votes { 1 } else { teams } + 8) * BUCKETS;
    let fits = |items: usize| {
        let slots = items * group + if group < 32 { 0 } else { items * group / 32 };
        BUCKETS * 8 + slots + (slots * widest).max(ranking) <= local_bytes
    };
    let most = if group == 1 { CHUNK } else { SORTED_ITEMS.min(SPAN / group) };
    std::iter::successors(Some(most), |items| Some(items / 2))
        .find(|&items| items <= 1 || fits(items))
        .unwrap_or(1)
}
