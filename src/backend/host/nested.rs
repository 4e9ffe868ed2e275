//! A machine's inner loops: reductions, a walked axis, and iterations that carry a state.
//!
//! Each of these functions has the contract of [`Machine::run`].

use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::compiled::SUMS;
use super::loops::Operands;
use super::machine::Machine;
use crate::ir::order::{ROW, TILE};
use crate::ir::{Id, Loop, Role, Statement};
use crate::shape::Few;

impl Machine<'_> {
    /// A carried value has two registers, as the next state must be complete before it is current.
    pub(super) unsafe fn repeat(&mut self, number: usize) {
        let compiled = self.compiled;
        let (Loop { iterations, state, test, .. }, step) =
            (&compiled.program.loops[number], |id: Id| &compiled.steps[usize::from(id)]);
        let len_of = |machine: &Self, id| if step(id).along.is_some() { machine.len } else { 1 };
        let len = state.iter().map(|&(id, _)| len_of(self, id)).max().unwrap_or(1);
        // SAFETY: the mask's register is this loop's alone.
        let goes_on = unsafe { from_raw_parts_mut(self.register(number), len) };
        goes_on.fill(1);
        let scanned = compiled.program.scanned().filter(|_| number == 0);
        let around = scanned.map_or(&[][..], |axis| &compiled.bodies[axis]);
        let (before, after) =
            around.split_at(around.partition_point(|own| !matches!(own, Statement::Store(_))));
        for iteration in 0..compiled.constant(self.launch, *iterations) {
            scanned.into_iter().for_each(|axis| self.index[axis] = iteration as usize);
            // SAFETY: passed on to the caller.
            [before, &compiled.iterations[number], after]
                .into_iter()
                .for_each(|body| unsafe { self.run_body(body) });
            if let Some(test) = *test {
                // SAFETY: the test has been computed, and is spread if it must be.
                goes_on
                    .iter_mut()
                    .zip(unsafe { &*self.elements(test, len) })
                    .for_each(|(own, test)| *own &= test);
                if goes_on.iter().fold(0, |any, own| any | own) == 0 {
                    break;
                }
            }
            let idle =
                |machine: &Self, id| machine.register(step(id).register + usize::from(iteration % 2 == 0));
            for &(id, next) in state {
                let len = len_of(self, id);
                // SAFETY: both have that many elements, and neither lies in the idle register.
                let (out, [next, current]) = unsafe {
                    (
                        from_raw_parts_mut(idle(self, id), len * self.size(id)),
                        [next, id].map(|id| &*self.elements(id, len)),
                    )
                };
                match step(id).apply.filter(|_| test.is_some() && step(id).along.is_some()) {
                    Some(select) => select(&Operands { blocks: [next, current, goes_on], source: None }, out),
                    None => out.copy_from_slice(next),
                }
            }
            for &(id, _) in state {
                self.places[usize::from(id)] = idle(self, id);
                self.spread(id);
            }
        }
    }

    pub(super) unsafe fn run_loop(&mut self, axis: usize) {
        let (compiled, outer_len, extent) = (self.compiled, self.len, self.launch.extents[axis]);
        let count =
            compiled.program.tiles(axis).map_or(extent, |tiles| TILE.min(extent - self.index[tiles] * TILE));
        let is_blocked = compiled.blocked.has(axis);
        let mut reductions: Few<_, 2> = compiled
            .program
            .reductions(axis)
            .map(|(id, _, operand)| {
                let first = compiled.steps[usize::from(id)].register;
                let sums =
                    std::array::from_fn(|n| self.register(first + if is_blocked { n.min(1) } else { n }));
                Reduction { id, operand, sums }
            })
            .collect();

        // SAFETY: passed on to the caller.
        unsafe {
            if is_blocked || compiled.program.axes[axis] == Role::Walked {
                for start in (0..count).step_by(if is_blocked { ROW } else { 1 }) {
                    (self.index[axis], self.len) =
                        (start, if is_blocked { ROW.min(count - start) } else { outer_len });
                    self.run_body(&compiled.bodies[axis]);
                    reductions.iter_mut().for_each(|reduction| self.add_row(reduction, start == 0));
                }
                reductions.iter_mut().for_each(|reduction| self.halve(reduction, count.min(ROW)));
            } else {
                self.reduce_columns(axis, count, &mut reductions, [0, 1], 0);
            }
        }
        (self.index[axis], self.len) = (0, outer_len);
        for reduction in reductions {
            self.places[usize::from(reduction.id)] = reduction.sums[0];
            self.spread(reduction.id);
        }
    }

    /// Combines `len` elements at `other` onto the first of `total` in a sum. Without a sum yet, copies them.
    unsafe fn combine(
        &self,
        reduction: &mut Reduction,
        sum: usize,
        other: *const u8,
        [len, total]: [usize; 2],
    ) {
        let (size, spare) = (self.size(reduction.id), reduction.sums[SUMS - 1]);
        let apply =
            self.compiled.steps[usize::from(reduction.id)].apply.expect("a reduction has an operation");
        // SAFETY: the sums are registers of this reduction's alone, and the spare one is neither operand.
        unsafe {
            if total == 0 {
                return reduction.sums[sum].copy_from_nonoverlapping(other, len * size);
            }
            let blocks =
                [reduction.sums[sum].cast_const(), other].map(|start| from_raw_parts(start, len * size));
            apply(
                &Operands { blocks: [blocks[0], blocks[1], &[]], source: None },
                from_raw_parts_mut(spare, len * size),
            );
            spare
                .add(len * size)
                .copy_from_nonoverlapping(reduction.sums[sum].add(len * size), (total - len) * size);
        }
        reduction.sums.swap(sum, SUMS - 1);
    }

    /// Along a blocked axis, a block is a row, and the sum has an element for each column.
    unsafe fn add_row(&self, reduction: &mut Reduction, is_first: bool) {
        // SAFETY: the operand has the block's elements.
        unsafe {
            self.combine(
                reduction,
                0,
                self.places[usize::from(reduction.operand)],
                [self.len, if is_first { 0 } else { ROW }],
            )
        }
    }

    unsafe fn halve(&self, reduction: &mut Reduction, mut columns: usize) {
        while columns > 1 {
            let half = columns.next_power_of_two() / 2;
            // SAFETY: the sum has that many columns.
            unsafe {
                self.combine(
                    reduction,
                    0,
                    reduction.sums[0].add(half * self.size(reduction.id)),
                    [columns - half, half],
                )
            };
            columns = half;
        }
    }

    /// Along any other axis: leaves in a sum the total of every column from `column` on, `apart` apart.
    unsafe fn reduce_columns(
        &mut self,
        axis: usize,
        count: usize,
        reductions: &mut [Reduction],
        [column, apart]: [usize; 2],
        sum: usize,
    ) {
        let len = if self.compiled.program.within(axis).meets(self.compiled.blocked) { self.len } else { 1 };
        // SAFETY: passed on to the caller. The operands and the sums have `len` elements.
        unsafe {
            // Two columns of one element each add up as one column of two does.
            if column + apart >= count.min(ROW) || count <= ROW && column + 2 * apart >= count {
                for index in (column..count).step_by(if count <= ROW { apart } else { ROW }) {
                    self.index[axis] = index;
                    self.run_body(&self.compiled.bodies[axis]);
                    let total = if index == column { 0 } else { len };
                    reductions.iter_mut().for_each(|reduction| {
                        self.combine(
                            reduction,
                            sum,
                            self.places[usize::from(reduction.operand)],
                            [len, total],
                        )
                    });
                }
                return;
            }
            self.reduce_columns(axis, count, reductions, [column, 2 * apart], sum);
            self.reduce_columns(axis, count, reductions, [column + apart, 2 * apart], sum + 1);
            reductions
                .iter_mut()
                .for_each(|reduction| self.combine(reduction, sum, reduction.sums[sum + 1], [len, len]));
        }
    }
}

/// A reduction under way. Its operation cannot work in place, so its registers take turns.
struct Reduction {
    id: Id,
    operand: Id,
    sums: [*mut u8; SUMS],
}
