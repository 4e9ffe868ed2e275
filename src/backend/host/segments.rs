//! Sums of segments, for a block of results at a time.

use std::ops::Range;

use super::compiled::BLOCK;
use super::contraction::{Parts, Summand, with_summand};
use super::executable;
use super::machine::Machine;
use crate::backend::{Executable, Launch};
use crate::error::Result;
use crate::ir::order::PIECE;
use crate::ir::schedule::KernelKey;
use crate::ir::{Contraction, Op};
use crate::os::threads::share;

pub(super) fn compile(key: &KernelKey) -> Result<Box<dyn Executable>> {
    let KernelKey { program, schedule } = key;
    let (sum, _, axis) = program.contraction().expect("the program has segments");
    let (blocked, varies) = (program.parallel().find(|&axis| schedule.width(axis) > 1), program.varies());
    let (term, bounds) = sum.operands().split_at(1);
    let across = blocked.filter(|&axis| bounds.iter().all(|&id| !varies[usize::from(id)].has(axis)));
    let parts = Parts::new(key, &[(term, across.or(Some(axis))), (bounds, blocked)], blocked)?;
    let run: fn(&Parts, &Launch<'_>) = with_summand!(sum.dtype, run::<T>);
    Ok(executable(move |launch| run(&parts, launch)))
}

fn run<T: Summand>(parts: &Parts, launch: &Launch<'_>) {
    let (program, extents) = (&parts.program, launch.extents);
    let Some((sum, contraction, axis)) = program.contraction() else { return };
    let (blocked, others) = (parts.finish.blocked.max(), program.parallel() - parts.finish.blocked);
    let (len, lanes) = (blocked.map_or(1, |blocked| extents[blocked]), program.count(others, extents));
    let piece = if contraction == Contraction::SegmentedSum { PIECE } else { extents[axis] };
    let identity: T = Op::Add.identity(sum.dtype).get();

    let start = || {
        let machines =
            [&parts.operands[0], &parts.operands[1], &parts.finish].map(|part| Machine::new(part, launch));
        (machines, [Vec::new(), Vec::new()])
    };
    let terms = program.count(program.varies()[usize::from(sum.operands()[0])], extents);
    let amount = terms.max(extents[axis]).saturating_add(lanes * len).saturating_mul(program.instrs.len());
    share(lanes * len.div_ceil(BLOCK), amount, start, |(machines, [sums, pieces]), cell| {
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
        let nothing = |range: Range<usize>| if range.is_empty() { T::zeroed() } else { identity };

        sums.clear();
        if terms.compiled.blocked.has(axis) {
            // Neighbouring segments share a block of terms.
            let (mut window, mut block, end) = (0..0, &[][..], range(0).end.max(range(count - 1).end));
            for n in 0..count {
                let (mut left, mut total) = (range(n), nothing(range(n)));
                while !left.is_empty() {
                    let (stop, mut sum) = (left.end.min(left.start + piece), identity);
                    while left.start < stop {
                        if !window.contains(&left.start) {
                            window = left.start..end.max(stop).min(left.start + BLOCK);
                            terms.index[axis] = window.start;
                            block = terms.look(window.len()).value::<T>(0);
                        }
                        let taken = &block[left.start - window.start..stop.min(window.end) - window.start];
                        sum = taken.iter().fold(sum, |sum, &term| sum.plus(term));
                        left.start += taken.len();
                    }
                    total = total.plus(sum);
                }
                sums.push(total);
            }
        } else {
            // The whole block has one segment.
            let add = |sums: &mut [T], terms: &[T]| {
                sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum = sum.plus(term))
            };
            sums.resize(count, nothing(range(0)));
            for start in range(0).step_by(piece) {
                pieces.clear();
                pieces.resize(count, identity);
                for index in start..range(0).end.min(start + piece) {
                    terms.index[axis] = index;
                    add(pieces, terms.look(count).value(0));
                }
                add(sums, pieces);
            }
        }
        // SAFETY: blocks do not overlap, and `T` holds the sum's type.
        unsafe { finish.finish(sums) };
    });
}
