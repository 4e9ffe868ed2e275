//! Chooses how sums of segments are spread over work-items.

use super::Template;
use super::choice::{Choice, WARP, round_down};
use crate::ir::{Contraction, Extents, Program};

/// The most terms that a work-item computes for its group at a time. Segments that average at most the
/// fewest would leave more unused.
const SHARED_TERMS: usize = 8;
const FEWEST_SHARED_TERMS: usize = 2;

/// The segments of a CPU's work-item, as each group has a cost.
const CPU_SEGMENTS: usize = 256;

/// From this extent on, an axis repays the cost of the host's blocks.
const HOST_BLOCK: usize = 8;

/// The axis of the host's blocks: a long one that the segments' bounds do not depend on, or else one that
/// their terms do not.
pub(super) fn host_axis(program: &Program, extents: &Extents) -> Option<usize> {
    let ((sum, ..), varies) = (program.contraction()?, program.varies());
    let [terms, starts, ends] = [0, 1, 2].map(|n| varies[usize::from(sum.operands()[n])]);
    let alike = (program.parallel() - starts - ends).rfind(|&axis| extents[axis] >= HOST_BLOCK);
    alike.or((program.parallel() - terms).max_by_key(|&axis| extents[axis]))
}

impl Choice<'_> {
    pub fn share_segments(&mut self) {
        let Self { program, extents, limits, ref mut schedule, .. } = *self;
        let (sum, contraction, contracted) = program.contraction().expect("the program has segments");
        schedule.template = Template::Segments;
        if limits.is_cpu() {
            schedule.coarsening = CPU_SEGMENTS;
        } else if contraction == Contraction::SerialSum {
            // There are few, and each is long, so they spread over more cores.
            schedule.group = limits.group.min(WARP);
        } else if program.parallel().count() == 1 && program.reduced().is_empty() {
            let room = limits.usable_local_bytes() / 3 * 2 / limits.group / sum.dtype.size();
            let is_wide = program.varies()[usize::from(sum.operands()[0])].meets(program.parallel());
            let mean = extents[contracted].div_ceil(program.count(program.parallel(), extents).max(1));
            let depth = if mean <= FEWEST_SHARED_TERMS { FEWEST_SHARED_TERMS } else { SHARED_TERMS }
                .min(round_down(room));
            schedule.shares[contracted].width = if is_wide { 1 } else { depth as u16 };
        }
    }
}
