//! Chooses how many passes of a Fourier transform share a kernel, and how many lanes a group.

use super::choice::{Choice, WARP, round_down};
use super::{Limits, Template};
use crate::dtype::DType;
use crate::inexact::MAX_RADIX;
use crate::ir::fourier::Passes;
use crate::ir::{Code, Extents, Program};

/// The least that a GPU moves to or from memory, and what it moves at full speed.
pub(crate) const SECTOR_BYTES: usize = 32;
const LINE_BYTES: usize = 128;

/// Short lanes share a group until it has so many points.
const FEW_POINTS: usize = 1024;

/// The most points that a work-item holds in registers.
const HELD: usize = 24;

/// The most points of a batch on a CPU, where one work-item holds them all on its stack.
const CPU_POINTS: usize = 1 << 13;

/// The most points and lanes of the host's batch, which then fits the second-level cache.
const HOST_POINTS: usize = 1 << 15;
const HOST_LANES: usize = 128;

/// Each of the host's blocks has a cost, so it goes across lanes shorter than this, if there are so many.
const HOST_SHORT_LANE: usize = 64;
const HOST_FEWEST_LANES: usize = 8;

/// The lanes that a group transforms together. They are neighbours along the last of the other axes. Strided
/// lanes come several at a time, to fill whole sectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FftBatch {
    pub passes: Passes,
    pub lanes: u16,
    /// Whether neighbours in memory belong to neighbouring lanes, rather than to one.
    pub reads_across: bool,
    pub writes_across: bool,
}

impl FftBatch {
    /// Of one lane.
    fn new(program: &Program, passes: Passes) -> Self {
        let (contraction, _, contracted) = program.contraction().expect("the program has passes");
        let across = program.lane_axes().next_back();
        let needed = program.instrs.iter().zip(program.needed_for([contraction.operands()[0]]));
        let mut reads =
            needed.filter(|&(_, is_needed)| is_needed).filter_map(|(instr, _)| match instr.code {
                Code::Load(access) if access.moving.has(contracted) => Some(access.unit),
                Code::Index(access) => Some(access.unit),
                _ => None,
            });
        let reads_across =
            across.is_some_and(|axis| reads.any(|unit| unit.has(axis) && !unit.has(contracted)));
        let writes_across =
            across.is_some_and(|axis| program.stores.iter().any(|store| store.access.unit.has(axis)));
        Self { passes, lanes: 1, reads_across, writes_across }
    }

    pub fn is_across(self) -> bool {
        self.reads_across || self.writes_across
    }

    /// How far apart its lanes start in local memory. There a gap follows every 16 points, and with
    /// this it spreads the work-items of each pass over the banks.
    pub fn pitch(self) -> usize {
        let points = self.passes.points();
        let (len, lanes) = (points + points / 16, usize::from(self.lanes));
        match lanes {
            _ if lanes == 1 || !self.is_across() && points >= 16 => len,
            16.. => len | 1,
            _ => len.next_multiple_of(16) + 16 / lanes,
        }
    }
}

impl Limits {
    /// The most points of a batch, with room for the gaps.
    fn points(self, dtype: DType) -> usize {
        let held = if self.is_cpu() { CPU_POINTS } else { HELD * self.group };
        held.min((self.usable_local_bytes() / dtype.size()) / 17 * 16)
    }

    /// The longest lane of a kernel, if so many lanes are neighbours in memory.
    #[cfg(feature = "complex")]
    pub fn longest_lane(self, dtype: DType, neighbours: usize) -> usize {
        (self.points(dtype) / (SECTOR_BYTES / dtype.size()).min(neighbours.next_power_of_two()))
            .max(MAX_RADIX)
    }
}

pub(super) fn for_host(program: &Program, extents: &Extents, passes: Passes) -> FftBatch {
    let batch = FftBatch::new(program, passes);
    let is_wide = program.lane_axes().next_back().is_some_and(|axis| extents[axis] >= HOST_FEWEST_LANES);
    let [reads_across, writes_across] = [batch.reads_across, batch.writes_across]
        .map(|is_across| is_wide && (is_across || passes.points() < HOST_SHORT_LANE));
    let lanes = if reads_across || writes_across {
        round_down(HOST_POINTS / passes.points()).min(HOST_LANES)
    } else {
        1
    };
    FftBatch { passes, lanes: lanes as u16, reads_across, writes_across }
}

impl Choice<'_> {
    pub fn share_fft(&mut self, passes: Passes, dtype: DType) {
        let (mut batch, points, limits) = (FftBatch::new(self.program, passes), passes.points(), self.limits);
        let wanted = (FEW_POINTS / points).max(if batch.is_across() { LINE_BYTES / dtype.size() } else { 1 });
        batch.lanes = round_down(wanted.min(limits.points(dtype) / points)) as u16;
        while batch.lanes > 1
            && usize::from(batch.lanes) * batch.pitch() * dtype.size() > limits.usable_local_bytes()
        {
            batch.lanes /= 2;
        }
        // A work-item for each of the largest butterflies, and at least a warp.
        let items = (usize::from(batch.lanes) * points).div_ceil(MAX_RADIX).next_power_of_two();
        (self.schedule.group, self.schedule.template) =
            (items.max(WARP).min(limits.group), Template::Fft(batch));
    }
}
