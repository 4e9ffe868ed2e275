//! A matrix times a vector of floats. Memory sets its time, so the matrix is read where it lies, with no panels.

use super::compiled::BLOCK;
use super::contraction::{Parts, Summand};
use super::machine::Machine;
use crate::backend::Launch;
use crate::ir::order::PRODUCT_RUN;
use crate::ir::schedule::Blocking;
use crate::os::threads::{cores, share};

/// The lines of the matrix that are read side by side. Along the terms, their sums hide each other's latency.
const LINES: usize = 8;

/// The vector is the side without an axis.
pub(super) fn run<T: Summand>(parts: &Parts, blocking: Blocking, axis: usize, launch: &Launch<'_>) {
    let (program, extents, side) = (&parts.program, launch.extents, blocking.sides[1]);
    let (batch, terms, len) = (blocking.batch(program), extents[axis], side.extent(extents));
    let (own, batches) = (side.axis().expect("the matrix has an axis"), program.count(batch, extents));
    let most = if side.reads_terms { 8 * LINES } else { BLOCK };
    let block = len.div_ceil(len.div_ceil(most).next_multiple_of(if batches == 1 { cores() } else { 1 }));
    let block = block.next_multiple_of(2 * LINES).min(most);
    let blocks = len.div_ceil(block);
    let start = || {
        let lines: [_; LINES] = std::array::from_fn(|_| Machine::new(&parts.operands[1], launch));
        let ends = [&parts.operands[0], &parts.finish].map(|part| Machine::new(part, launch));
        (lines, ends, [(); 2].map(|()| vec![T::zeroed(); block]))
    };
    share(batches * blocks, batches * len * terms, start, |(lines, ends, [sums, totals]), cell| {
        lines.iter_mut().chain(&mut *ends).for_each(|machine| machine.move_to(batch, cell / blocks));
        let ([vector, finish], first) = (ends, cell % blocks * block);
        let count = block.min(len - first);
        for run in (0..terms).step_by(PRODUCT_RUN) {
            vector.index[axis] = run;
            let factors: &[T] = vector.look(PRODUCT_RUN.min(terms - run)).value(0);
            sums.fill(T::zeroed());
            // Past the last line it reads that again, for sums that nothing uses.
            for top in (0..if side.reads_terms { count } else { factors.len() }).step_by(LINES) {
                let mut next = top..;
                let lines = lines.each_mut().map(|line| {
                    let n = next.next().unwrap_or(top);
                    (line.index[own], line.index[axis]) = match side.reads_terms {
                        true => (first + n.min(count - 1), run),
                        false => (first, run + n.min(factors.len() - 1)),
                    };
                    line.look(if side.reads_terms { factors.len() } else { count }).value::<T>(0)
                });
                match side.reads_terms {
                    true => add_lines(lines, factors, &mut sums[top..top + LINES], true),
                    false => add_lines(lines, &factors[top..], &mut sums[..count], false),
                }
            }
            for (total, &sum) in totals.iter_mut().zip(&*sums) {
                *total = if run == 0 { sum } else { total.plus(sum) };
            }
        }
        finish.index[own] = first;
        // SAFETY: blocks do not overlap, and `T` holds the product's type.
        unsafe { finish.finish(&totals[..count]) };
    });
}

fn add_lines<T: Summand>(lines: [&[T]; LINES], factors: &[T], sums: &mut [T], are_terms: bool) {
    #[cfg(target_arch = "x86_64")]
    if super::loops::has_avx2() {
        #[target_feature(enable = "avx2,fma")]
        fn wide<T: Summand>(lines: [&[T]; LINES], factors: &[T], sums: &mut [T], are_terms: bool) {
            add_terms(lines, factors, sums, are_terms)
        }
        // SAFETY: the processor has these features.
        return unsafe { wide(lines, factors, sums, are_terms) };
    }
    add_terms(lines, factors, sums, are_terms)
}

/// Each line has either all the terms of one sum, or one term of each. A closure here would not get the wide instructions.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn add_terms<T: Summand>(lines: [&[T]; LINES], factors: &[T], sums: &mut [T], are_terms: bool) {
    let (len, mut lines) = (if are_terms { factors.len() } else { sums.len() }, lines);
    for line in &mut lines {
        *line = &line[..len];
    }
    if are_terms {
        let mut held = [T::zeroed(); LINES];
        for k in 0..len {
            for n in 0..LINES {
                held[n] = held[n].plus_product(factors[k], lines[n][k], false);
            }
        }
        sums.copy_from_slice(&held);
    } else if let Some(factors) = factors.first_chunk::<LINES>() {
        for i in 0..len {
            let mut sum = sums[i];
            for n in 0..LINES {
                sum = sum.plus_product(factors[n], lines[n][i], false);
            }
            sums[i] = sum;
        }
    } else {
        for (line, &factor) in lines.into_iter().zip(factors) {
            for (sum, &element) in sums.iter_mut().zip(line) {
                *sum = sum.plus_product(factor, element, false);
            }
        }
    }
}
