//! Which phases of a persistent kernel can run side by side, and where its groups must meet at a barrier.

use std::ops::Range;

use super::aliasing::are_disjoint;
use super::{Argument, Kernel};
use crate::ir::schedule::Workload;
use crate::shape::Affine;

/// The elements of a slot that a phase reads or writes.
pub(super) struct Touch<'a> {
    pub slot: usize,
    is_written: bool,
    /// The size of an element, and the positions with their extents. There are none if the kernel computes them.
    region: Option<(usize, (&'a Affine, &'a [usize]))>,
}

impl Touch<'_> {
    fn conflicts_with(&self, other: &Self) -> bool {
        // A slot may be reused for another type.
        let are_apart = |((size, own), (other_size, other))| size == other_size && are_disjoint([own, other]);
        self.slot == other.slot
            && (self.is_written || other.is_written)
            && !self.region.zip(other.region).is_some_and(are_apart)
    }
}

impl Kernel {
    /// An access for each buffer argument: the loads and lookups first, and then the outputs.
    pub(super) fn touched<'a>(&'a self, outputs: &'a [(usize, Affine)]) -> Vec<Touch<'a>> {
        let Workload { program, extents, .. } = &self.workload;
        let extents = &extents[..program.axes.len()];
        let leaves = program.instrs.iter().filter(|instr| instr.takes_input()).zip(&self.arguments);
        let reads = leaves.filter_map(|(instr, argument)| match argument {
            Argument::Load(slot, at) => Some((*slot, Some((instr.dtype.size(), (at, extents))))),
            Argument::Source(line) => Some((line.map_or(outputs[0].0, |line| line.entry), None)),
            _ => None,
        });
        let writes = outputs.iter().enumerate().map(|(n, (slot, at))| Touch {
            slot: *slot,
            is_written: true,
            region: program.stores.get(n).map(|store| (program.dtype(store.value).size(), (at, extents))),
        });
        reads.map(|(slot, region)| Touch { slot, is_written: false, region }).chain(writes).collect()
    }
}

/// What each phase since the last barrier touches, and the ranks that run it. A *rank* is the number of a resident
/// work-group. The caller wraps these around at the number of groups.
#[derive(Default)]
pub(super) struct Hazards<'a>(Vec<(Vec<Touch<'a>>, Range<usize>)>);

impl<'a> Hazards<'a> {
    /// Gives whether a barrier must come first, and the phase's first rank. Independent phases take different groups.
    /// A phase of one group needs no barrier if all that it depends on ran in that group.
    pub fn add(&mut self, touched: Vec<Touch<'a>>, groups: usize) -> (bool, usize) {
        let conflicts = |earlier: &Touch<'a>| touched.iter().any(|own| own.conflicts_with(earlier));
        let mut awaited = self.0.iter().filter(|phase| phase.0.iter().any(conflicts)).map(|phase| &phase.1);
        let (waits, first) = match awaited.next() {
            None => (false, self.0.iter().map(|(_, ranks)| ranks.end).max().unwrap_or(0)),
            Some(ranks) if groups == 1 && ranks.len() == 1 && awaited.all(|other| other == ranks) => {
                (false, ranks.start)
            }
            Some(_) => (self.clear(), 0),
        };
        self.0.push((touched, first..first + groups));
        (waits, first)
    }

    /// Gives whether there were any.
    pub fn clear(&mut self) -> bool {
        !std::mem::take(&mut self.0).is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_phases_that_meet_in_different_groups_wait() {
        let columns = [0, 1, 2].map(|column| Affine::line(column, 3));
        let touch = |is_written, size, column: usize| Touch {
            slot: 0,
            is_written,
            region: Some((size, (&columns[column], &[100]))),
        };
        let mut hazards = Hazards::default();
        assert_eq!(hazards.add(vec![touch(true, 4, 0)], 1), (false, 0));
        assert_eq!(hazards.add(vec![touch(true, 4, 1)], 1), (false, 1), "another column");
        assert_eq!(hazards.add(vec![touch(false, 4, 1)], 1), (false, 1), "it follows its writer");
        assert_eq!(hazards.add(vec![touch(false, 4, 0), touch(false, 4, 1)], 1), (true, 0), "two writers");
        assert_eq!(hazards.add(vec![touch(false, 4, 0)], 5), (false, 1), "both only read");
        assert_eq!(hazards.add(vec![touch(true, 8, 2)], 1), (true, 0), "wider elements lie elsewhere");
        assert_eq!(hazards.add(vec![Touch { region: None, ..touch(false, 8, 0) }], 2), (true, 0), "a lookup");
    }
}
