//! Chooses how a loop along an axis is spread over work-items. Each takes a lane, with the state in its registers.

use super::choice::{CPU_WIDTH, Choice, UNROLLED, WARP, round_down};
use super::{Fit, LoopNest, Template};
use crate::ir::{Access, Axes, Program};

/// A GPU's work-item loads up to a cache line of each input before it computes, so that it seldom waits for memory.
const LINE_BYTES: usize = 128;

/// The most bytes of all its inputs and outputs that it holds at a time.
const HELD_BYTES: usize = 512;

/// A heavy body is still unrolled so often, or its loads would not fill a sector.
const FEWEST_STEPS: usize = 4;

impl Program {
    /// Whether a stream's neighbours lie along the scanned axis, and so not in neighbouring lanes.
    pub fn runs_along_lanes(&self, access: Access) -> bool {
        let Some(axis) = self.scanned().filter(|&axis| access.moving.has(axis)) else { return false };
        // A flipped axis has no step of 1, and mostly lies as the outputs do.
        let is_flipped =
            || access.unit.is_empty() && self.stores.iter().any(|store| store.access.unit.has(axis));
        access.moving.meets(self.parallel()) && (access.unit == Axes::one(axis) || is_flipped())
    }
}

impl Choice<'_> {
    pub fn share_scan(&mut self, axis: usize) {
        let (program, lanes) = (self.program, self.program.count(self.program.parallel(), self.extents));
        if self.limits.is_cpu() {
            return self
                .block_axis()
                .into_iter()
                .for_each(|lanes| self.set_width(lanes, CPU_WIDTH, Fit::Any));
        }
        // Few lanes spread over many cores.
        self.schedule.group =
            self.schedule.group.min(if lanes < self.limits.busy_items { WARP } else { 2 * WARP });
        let streams = || program.streams().filter(|(access, _)| access.moving.has(axis));
        let sizes = || streams().map(|(_, dtype)| dtype.size());
        let weight: usize = program.instrs.iter().map(|instr| instr.code.weight()).sum();
        let steps = (LINE_BYTES / sizes().max().unwrap_or(1))
            .min(HELD_BYTES / sizes().sum::<usize>().max(1))
            .min((2 * UNROLLED / weight).max(FEWEST_STEPS))
            .min(self.schedule.group.min(WARP));
        let steps = round_down(steps.min(self.extents[axis]));
        self.set_width(axis, steps, Fit::Any);

        let along_lanes = streams().filter(|&(access, _)| program.runs_along_lanes(access));
        let local_bytes: usize =
            along_lanes.map(|(_, dtype)| (dtype.size() * (steps + 1) + 8) * self.schedule.group).sum();
        let transposes =
            steps > 1 && lanes >= steps && (1..=self.limits.usable_local_bytes()).contains(&local_bytes);
        self.schedule.template = Template::Loops(LoopNest { transposes, ..LoopNest::SERIAL });
    }
}
