//! Sums of segments, for a block of results at a time.

use std::ops::Range;

use super::compiled::BLOCK;
use super::machine::Machine;
use super::sweep::{Summand, Swept};
use crate::backend::Launch;
use crate::program::order::PIECE;
use crate::program::{Op, Sweep};
use crate::threads::share;

pub(super) fn run<T: Summand>(swept: &Swept, launch: &Launch<'_>) {
    let (program, extents) = (&swept.routine.program, launch.extents);
    let Some((sum, sweep, axis)) = program.sweep() else { return };
    let (blocked, others) = (swept.finish.blocked.last(), program.parallel() - swept.finish.blocked);
    let (len, lanes) = (blocked.map_or(1, |blocked| extents[blocked]), program.count(others, extents));
    let piece = if sweep == Sweep::Segment { PIECE } else { extents[axis] };
    let identity: T = Op::Add.identity(sum.dtype).get();

    let start = || {
        let machines =
            [&swept.operands[0], &swept.operands[1], &swept.finish].map(|part| Machine::new(part, launch));
        (machines, [Vec::new(), Vec::new()])
    };
    let terms = program.count(program.varies()[usize::from(sum.operands()[0])], extents);
    let amount = terms.max(extents[axis]).saturating_add(lanes * len).saturating_mul(program.instrs.len());
    share(lanes * len.div_ceil(BLOCK), amount, start, |(machines, [sums, parts]), cell| {
        let first = cell / lanes * BLOCK;
        let count = BLOCK.min(len - first);
        for machine in machines.iter_mut() {
            machine.move_to(others, cell % lanes);
            blocked.inspect(|&blocked| machine.index[blocked] = first);
        }
        let [terms, bounds, finish] = machines;
        let [starts, ends] = {
            let bounds = bounds.look(count);
            [0, 1].map(|n| bounds.value::<u64>(n))
        };
        let range = |n: usize| starts[n] as usize..ends[n].min(extents[axis] as u64) as usize;
        let pieces = |range: Range<usize>| {
            range.clone().step_by(piece).map(move |start| start..range.end.min(start + piece))
        };
        let nothing = |range: Range<usize>| if range.is_empty() { T::zeroed() } else { identity };

        sums.clear();
        if terms.compiled.blocked.has(axis) {
            // Neighbouring segments share a block of terms.
            let (mut window, end) = (0..0, range(0).end.max(range(count - 1).end));
            sums.extend((0..count).map(|n| {
                pieces(range(n)).fold(nothing(range(n)), |total, mut piece| {
                    let mut sum = identity;
                    while !piece.is_empty() {
                        if !window.contains(&piece.start) {
                            (window, terms.index[axis]) =
                                (piece.start..end.max(piece.end).min(piece.start + BLOCK), piece.start);
                            terms.look(window.len());
                        }
                        let taken = &terms.value::<T>(0)
                            [piece.start - window.start..piece.end.min(window.end) - window.start];
                        sum = taken.iter().fold(sum, |sum, &term| sum.plus(term));
                        piece.start += taken.len();
                    }
                    total.plus(sum)
                })
            }));
        } else {
            // The whole block has one segment.
            let add = |sums: &mut [T], terms: &[T]| {
                sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum = sum.plus(term))
            };
            sums.resize(count, nothing(range(0)));
            for piece in pieces(range(0)) {
                parts.clear();
                parts.resize(count, identity);
                for index in piece {
                    terms.index[axis] = index;
                    add(parts, terms.look(count).value(0));
                }
                add(sums, parts);
            }
        }
        // SAFETY: blocks do not overlap, and `T` holds the sum's type.
        unsafe { finish.finish(sums) };
    });
}
