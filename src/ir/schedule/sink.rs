//! Chooses how scans, scatters, counts and a sort's passes are spread over work-items.
//!
//! OpenCL does not promise that work-groups run together. So a scan reads its input twice, and a sort counts
//! before each pass, unless the device's groups [can wait](super::Limits::can_wait).

use super::choice::{CPU_WIDTH, Choice, STRIDED_WIDTH, WARP};
use super::{Fit, KernelKey, Limits, Template};
use crate::ir::order::{COUNTED_PARTITION, PARTITION, ROW, RUN, TILE, few_partitions};
use crate::ir::{Axes, Carries, Counts, Extents, Program, Sink};

/// The registers of a scan with look-back: for three groups on a core, or for two with wider values or
/// more to compute.
const LOOK_BACK_REGISTERS: u8 = 80;
const HEAVY_LOOK_BACK_REGISTERS: u8 = 128;

/// Up to this weight, such a scan has registers to spare for a chunk.
const LIGHT_SCAN: usize = 16;

/// A sort of keys alone runs faster as two groups on a core, which have so many registers each.
const KEYS_REGISTERS: u8 = 64;

/// Up to this length, a group would be mostly idle on a lane.
const SHORT_LANE: usize = ROW / 4;

/// A group would read a strided lane a word at a time. A work-item for each lane is quicker, even if that
/// fills only this part of the device.
const STRIDED_LANES_SHARE: usize = 16;

/// How many chunks of its tile a scan with look-back caches in local memory between its two readings.
pub(crate) fn cached_chunks(program: &Program) -> usize {
    let is_cheap = program.instrs.iter().map(|instr| instr.code.weight()).sum::<usize>() <= LIGHT_SCAN;
    let size = program.value_dtype(0).size();
    if is_cheap && size <= 8 { 8 / size.max(4) } else { 0 }
}

#[inline]
pub(super) fn groups(key: &KernelKey, sink: Sink, scans_serially: bool, extents: &Extents) -> usize {
    let (mut axes, schedule) = (key.program.parallel(), &key.schedule);
    let (len, lanes) = (axes.next_back().map_or(1, |last| extents[last]), key.program.count(axes, extents));
    match sink {
        Sink::Scan { .. } if scans_serially => lanes.div_ceil(schedule.group),
        Sink::Scan { .. } | Sink::Compact => lanes * len.div_ceil(TILE),
        Sink::Scatter | Sink::Raise => len.div_ceil(schedule.group * schedule.coarsening),
        Sink::Count => len.div_ceil(COUNTED_PARTITION),
        Sink::Distribute(Counts::Posted) => few_partitions(len),
        Sink::Tally | Sink::Distribute(_) => len.div_ceil(PARTITION),
    }
}

impl Choice<'_> {
    pub fn share_sink(&mut self, sink: Sink) {
        let (program, Limits { group, widest_group, busy_items, .. }) = (self.program, self.limits);
        let axis = program.parallel().next_back().expect("a sink works along an axis");
        let width = match sink {
            Sink::Scan { .. } | Sink::Compact => RUN,
            Sink::Scatter | Sink::Raise | Sink::Distribute(_) => 1,
            Sink::Count | Sink::Tally if self.limits.is_cpu() => CPU_WIDTH,
            Sink::Count | Sink::Tally if self.is_contiguous(axis) => self.vector_width(),
            Sink::Count | Sink::Tally => STRIDED_WIDTH,
        };
        self.set_width(axis, width, Fit::Width);
        match sink {
            Sink::Scan { carries: Carries::LookBack, .. } => {
                let is_light = cached_chunks(program) > 1;
                self.schedule.registers =
                    Some(if is_light { LOOK_BACK_REGISTERS } else { HEAVY_LOOK_BACK_REGISTERS });
            }
            // In a wide group each work-item holds fewer elements, which halves the compile. Pairs run
            // faster too.
            Sink::Distribute(_) if program.values.len() > 2 => self.schedule.group = widest_group,
            Sink::Distribute(_) => {
                (self.schedule.group, self.schedule.registers) =
                    (group.max(widest_group / 2), Some(KEYS_REGISTERS));
            }
            Sink::Scatter | Sink::Raise if self.limits.is_cpu() => self.schedule.coarsening = TILE,
            _ => {}
        }

        let (len, lanes) =
            (self.extents[axis], program.count(program.parallel() - Axes::one(axis), self.extents));
        let is_strided = self.main_stream(axis).is_some_and(|access| !access.unit.has(axis));
        let scans_serially = lanes > 1
            && (len <= SHORT_LANE || len <= TILE && is_strided && lanes >= busy_items / STRIDED_LANES_SHARE);
        // A serial scan has few work-items and a long loop for each, so they spread over more cores.
        if scans_serially && lanes < busy_items {
            self.schedule.group = self.schedule.group.min(WARP);
        }
        self.schedule.template = Template::Sink { sink, scans_serially };
    }
}
