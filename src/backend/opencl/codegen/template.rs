//! What the sinks' templates in `kernels/` build on: their constants, `compute_one` for an element
//! and `compute_vector` for `WIDTH` of them. Both write the stores and hand on the sink's values.

use super::body::{Writer, put};
use super::functions::{literal, operation_name};
use super::memory::vector_type;
use crate::ir::order::{
    BUCKETS, CHUNK, COUNTED_PARTITION, FEW_PARTITIONS, FEW_TILES, PARTITION, ROW, TILE, UNTALLIED_PARTITIONS,
    few_partitions,
};
use crate::ir::schedule::{Limits, Schedule, cached_chunks};
use crate::ir::{Axes, Carries, Counts, Extents, Program, Sink};

/// Elements that a GPU's work-item sorts at a time, if local memory allows. Longer batches write
/// longer stretches to each bucket.
const SORTED_ITEMS: usize = 32;

/// How many groups a launch has.
pub(in crate::backend::opencl) fn groups(program: &Program, schedule: &Schedule, extents: &Extents) -> usize {
    if let Some(batch) = schedule.batch {
        return program.count(program.lane_axes(), extents).div_ceil(batch.lanes.into());
    }
    let mut axes = program.parallel();
    let Some(sink) = program.sink else {
        let cells = axes.map(|axis| extents[axis].div_ceil(schedule.items(axis) * schedule.width(axis)));
        return cells.product::<usize>().div_ceil(schedule.cells_in_group());
    };
    let (len, lanes) = (axes.next_back().map_or(1, |last| extents[last]), program.count(axes, extents));
    match sink {
        Sink::Scan { .. } if schedule.scans_serially => lanes.div_ceil(schedule.group),
        Sink::Scan { .. } | Sink::Compact => lanes * len.div_ceil(TILE),
        Sink::Scatter | Sink::Raise => len.div_ceil(schedule.group * schedule.coarsening),
        Sink::Count => len.div_ceil(COUNTED_PARTITION),
        Sink::Distribute(Counts::Posted) => few_partitions(len),
        Sink::Tally | Sink::Distribute(_) => len.div_ceil(PARTITION),
    }
}

impl Writer<'_> {
    pub fn write_template(&mut self, sink: Sink, limits: Limits) {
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
            put!(
                self,
                "#define COMBINE {}\n#define IDENTITY {}",
                operation_name(op, sum),
                literal(op.identity(sum))
            );
            put!(
                self,
                "#define FINISH {}",
                finish.map(|finish| operation_name(finish, sum)).unwrap_or_default()
            );
        }

        self.with_width_one(Axes::one(last), |writer| writer.write_function("compute_one", &[Some(last)]));
        if !matches!(sink, Sink::Scatter | Sink::Raise | Sink::Distribute(_)) {
            self.write_function("compute_vector", &[Some(last)]);
        }
        let template = match sink {
            Sink::Scan { .. } if self.schedule.scans_serially => {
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

    /// `LEN` is the extent of the axis that the template works along, and `OUTER` counts the lanes.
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
        let contracted = program.contraction().filter(|_| program.values.is_empty());
        let contracted =
            contracted.map(|(contraction, ..)| format!(", const {} *contracted", contraction.dtype.c_name()));
        let rest: String = indices.chain(values).chain(contracted).collect();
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
        let along = named.iter().flatten().copied().collect::<Axes>().that(|axis| self.widths[axis] > 1);
        let subscript = along.max().map_or("0".to_owned(), |axis| format!("k{axis}"));
        for (n, &id) in program.values.iter().enumerate() {
            put!(self, "{}value{n}[{subscript}] = {};", self.each(along), self.name(id));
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
            ("LOCAL_BINS", (local_bytes / 4).min(4096)),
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
                ("ITEMS", sorted_items(program, schedule.group, votes, local_bytes)),
                ("PAIRS", program.values.len() - 2),
                ("VOTES", votes.into()),
            ]
        }
    };
    [vec![("WIDTH", width)], own].concat()
}

/// The most elements for each work-item of `distribute.cl` that its local arrays have room for.
fn sorted_items(program: &Program, group: usize, votes: bool, local_bytes: usize) -> usize {
    let widest = program.values.iter().map(|&id| program.dtype(id).size()).max().unwrap_or(1);
    let subgroups = group.div_ceil(32);
    let ranking = (2 * subgroups + 4 * if votes { 1 } else { subgroups } + 8) * BUCKETS;
    let fits = |items: usize| {
        let slots = items * group + if group < 32 { 0 } else { items * group / 32 };
        BUCKETS * 8 + slots + (slots * widest).max(ranking) <= local_bytes
    };
    let most = if group == 1 { CHUNK } else { SORTED_ITEMS.min(PARTITION / group) };
    std::iter::successors(Some(most), |items| Some(items / 2))
        .find(|&items| items <= 1 || fits(items))
        .unwrap_or(1)
}
