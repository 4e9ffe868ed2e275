//! The steps of a scan along an axis and of a call, which give all their outcomes at once.

use super::kernel::{Blocked, Draft};
use super::lower::Lowering;
use super::values::{Ids, Values};
use super::{Fate, Output, Planner, Reason, Task};
use crate::graph::Scan;
use crate::ir::Role;
use crate::shape::{Affine, Few};

impl<'a, 'b> Draft<'a, 'b> {
    /// The kernel of a scan, whose outcomes `ids` are.
    pub fn of_scan(
        values: &'b mut Values<'a>,
        ids: &[usize],
        tuple: usize,
        scan: &Scan,
    ) -> Result<Self, Blocked> {
        values.begin_kernel();
        values[tuple].inputs().try_for_each(|input| values.fuse(input))?;
        ids.iter().for_each(|&id| values.release(id));
        let (lanes, inputs) = (&values[tuple].node.shape, values[tuple].entry.inputs.len());
        let mut draft = Self { lowering: Lowering::new(values, lanes, None), outputs: Few::new() };
        draft.lowering.own_loop = Some(tuple);
        draft.lowering.space.add_axis(Role::Scanned, scan.extent)?;
        let number = draft.lowering.repeat(&scan.body, tuple, Lowering::RESULT)?;
        for &id in ids {
            let (lowering, results) = (&mut draft.lowering, scan.body.function.results.len());
            let (node, part) = (lowering.values[id].node, lowering.values[id].recipe.part());
            let store = if part < scan.body.state {
                (lowering.last_state(number, part, node.dtype)?, Affine::row_major(&node.shape))
            } else {
                let slice = lowering.values[tuple].input(inputs - results + part);
                (lowering.visit(slice, Lowering::RESULT)?, scan.positions)
            };
            draft.store(id, store, false);
        }
        Ok(draft)
    }
}

impl Planner<'_> {
    /// Finds what a call needs. If that is nothing and it `is_next`, adds its step, for these outcomes.
    pub(super) fn call(&mut self, entry: usize, ids: &[usize], is_next: bool) -> Result<(), Blocked> {
        let values = &mut self.values;
        let base = |input: usize| {
            let place = values.place(input).filter(|(_, at)| at.is_row_major(&values[input].node.shape));
            place.map(|(base, _)| base)
        };
        let Some(bases) = values[entry].inputs().map(base).collect::<Option<Ids>>() else {
            let needs = values[entry].inputs().filter(|&input| base(input).is_none());
            return Err(Blocked::Needs(needs.collect(), Reason::Copy));
        };
        if is_next {
            let checkpoint = values.checkpoint();
            ids.iter().for_each(|&id| values.release(id));
            let is_donated = |base: usize| {
                let is_passed_once = bases.iter().filter(|&&other| other == base).count() == 1;
                values[base].users == 0 && values[base].owned_bytes > 0 && is_passed_once
            };
            let inputs = bases.iter().map(|&base| (base, is_donated(base))).collect();
            let output = |&entry: &usize| {
                let buffer = Err(values[entry].node.len());
                Output { entry, buffer, positions: Affine::default(), fate: Fate::Stored(0) }
            };
            let outputs = ids.iter().map(output).collect();
            self.add_step(Task::Call { entry, inputs }, outputs, checkpoint);
        }
        Ok(())
    }
}
