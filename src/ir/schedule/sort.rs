//! Chooses how sorts of whole lanes are spread over work-items.

use super::choice::{Choice, UNROLLED, round_down};
use super::{Limits, Template};
use crate::ir::Access;

/// The keys that a work-item holds in `kernels/sort.cl`.
const HELD: usize = 16;

/// More keys in a group would leave too few groups on a core.
const MOST_KEYS: usize = 4096;

/// The loads that a work-item has in flight.
const MOST_LOADS: usize = 8;

/// The lanes that a group sorts together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SortBatch {
    /// A power of two.
    pub keys: u16,
    pub loads: u8,
    /// Whether neighbours in memory are in different lanes.
    pub reads_across: bool,
    pub writes_across: bool,
}

impl SortBatch {
    pub fn lanes(self, len: usize) -> usize {
        usize::from(self.keys) / len.next_power_of_two()
    }
}

impl Limits {
    /// The longest lane of keys of this size that one group sorts.
    pub fn sorted_keys(self, size: usize) -> usize {
        round_down(self.usable_local_bytes() / (HELD + 1) * HELD / size).min(MOST_KEYS)
    }
}

impl Choice<'_> {
    pub fn share_sort(&mut self) {
        let program = self.program;
        let (sort, _, contracted) = program.contraction().expect("the program has a sort");
        let is_across = |access: Access| access.unit.meets(program.lane_axes());
        let weight: usize = program.instrs.iter().map(|instr| instr.code.weight()).sum();
        let keys = self.limits.sorted_keys(sort.dtype.size());
        self.schedule.group = self.schedule.group.min(keys / HELD);
        self.schedule.template = Template::Sort(SortBatch {
            keys: keys as u16,
            loads: if self.limits.is_cpu() {
                1
            } else {
                round_down(UNROLLED / 2 / weight).min(MOST_LOADS) as u8
            },
            reads_across: self.main_stream(contracted).is_some_and(is_across),
            writes_across: program.stores.iter().all(|store| is_across(store.access)),
        });
    }
}
