//! A dense product. A thread takes a block, copies some terms of both factors into panels, and goes over
//! the panels once for each rectangle of sums that fits the registers.

use std::ops::Range;

use super::contraction::{Parts, Summand, with_summand};
use super::machine::Machine;
use super::{executable, matvec};
use crate::backend::{Executable, Launch};
use crate::dtype::DType;
use crate::error::Result;
use crate::ir::order::PRODUCT_RUN;
use crate::ir::schedule::{Blocking, KernelKey, LINE_BYTES, REGISTER_ROWS, Side};
use crate::os::threads::{cores, share};

/// Terms in a panel. Those of one line of columns fit the first-level cache.
const DEPTH: usize = 256;

/// The most rows and lines of a block. A larger one copies less often.
const ROWS: usize = 32 * REGISTER_ROWS;
const LINES: usize = 32;

/// Rows of one factor, in the order in which they are read.
#[derive(Clone, Copy)]
struct Rows<'a, T> {
    elements: &'a [T],
    row_step: usize,
    term_step: usize,
    is_swapped: bool,
}

pub(super) fn compile(key: &KernelKey, blocking: Blocking) -> Result<Box<dyn Executable>> {
    let (product, _, axis) = key.program.contraction().expect("the program has a product");
    let factors = blocking
        .sides
        .each_ref()
        .map(|side| (std::slice::from_ref(&side.factor), Some(side.read_axis(axis))));
    let (start, written) =
        (Some(&product.operands()[2..]).filter(|start| !start.is_empty()), blocking.sides[1].axis());
    let operands: Vec<_> = factors.into_iter().chain(start.map(|start| (start, written))).collect();
    let parts = Parts::new(key, &operands, written)?;
    let is_matvec = start.is_none() && blocking.sides.map(|side| side.axis().is_some()) == [false, true];
    let run: fn(&Parts, Blocking, usize, &Launch<'_>) = match product.dtype {
        DType::F32 if is_matvec => matvec::run::<f32>,
        DType::F64 if is_matvec => matvec::run::<f64>,
        dtype => with_summand!(dtype, run::<T, { LINE_BYTES / size_of::<T>() }>),
    };
    Ok(executable(move |launch| run(&parts, blocking, axis, launch)))
}

fn run<T: Summand, const LINE: usize>(parts: &Parts, blocking: Blocking, axis: usize, launch: &Launch<'_>) {
    let (program, extents) = (&parts.program, launch.extents);
    let ([row_side, column_side], batch, terms) = (blocking.sides, blocking.batch(program), extents[axis]);
    let ([rows, columns], is_swapped) =
        (blocking.sides.map(|side| side.extent(extents)), blocking.is_swapped(program));

    // A matrix that is read along its terms is only transposed, so a block of it stays in the first-level
    // cache.
    let most_lines = if rows < REGISTER_ROWS && column_side.reads_terms { 1 } else { LINES };
    let mut block = [ROWS, (most_lines * LINE).min(super::compiled::BLOCK)];
    let count = |[height, width]: [usize; 2]| {
        program.count(batch, extents) * rows.div_ceil(height) * columns.div_ceil(width)
    };
    while count(block) < 2 * cores() && block[0] > 8 * REGISTER_ROWS {
        block = [block[0] / 2, (block[1] / 2).max(LINE)];
    }
    let (height, lines, depth) = (block[0].min(rows), block[1].min(columns).div_ceil(LINE), DEPTH.min(terms));
    let (down, across) = (rows.div_ceil(block[0]), columns.div_ceil(block[1]));

    let start = || {
        let zeros = |len: usize| vec![[T::zeroed(); LINE]; len];
        let machines =
            [&parts.operands[0], &parts.operands[1], &parts.finish].map(|part| Machine::new(part, launch));
        let totals = zeros(if blocking.is_long { lines * height } else { 0 });
        (
            (machines, parts.operands.get(2).map(|part| Machine::new(part, launch))),
            vec![T::zeroed(); height * depth],
            zeros(lines * depth),
            [zeros(lines * height), totals, zeros(lines)],
        )
    };
    let amount = program.count(program.parallel(), extents).saturating_mul(terms) / rows.min(8);
    share(
        count(block),
        amount,
        start,
        |((machines, start), row_panel, column_panel, [sums, totals, results]), cell| {
            machines
                .iter_mut()
                .chain(&mut *start)
                .for_each(|machine| machine.move_to(batch, cell / (down * across)));
            let [row_machine, column_machine, finish] = machines;
            let range =
                |number: usize, size: usize, extent: usize| number * size..extent.min((number + 1) * size);
            let (own_rows, own_columns) =
                (range(cell / across % down, block[0], rows), range(cell % across, block[1], columns));
            let (height, lines) = (own_rows.len(), own_columns.len().div_ceil(LINE));
            let sums = &mut sums[..lines * height];

            let move_to_row = |machine: &mut Machine<'_>, row: usize| {
                for (side, index) in [(row_side, row), (column_side, own_columns.start)] {
                    side.axis().inspect(|&axis| machine.index[axis] = index);
                }
            };
            if let Some(start) = start {
                for (n, row) in own_rows.clone().enumerate() {
                    move_to_row(start, row);
                    let elements = start.look(own_columns.len()).value(0);
                    results.as_flattened_mut()[..elements.len()].copy_from_slice(elements);
                    (0..lines).for_each(|line| sums[line * height + n] = results[line]);
                }
            }

            for own_terms in (0..terms.div_ceil(DEPTH)).map(|number| range(number, DEPTH, terms)) {
                if own_terms.start % PRODUCT_RUN == 0 && start.is_none() {
                    sums.as_flattened_mut().fill(T::zeroed());
                }
                let depth = own_terms.len();
                read(row_machine, row_side, axis, &own_rows, &own_terms, |n, elements: &[T]| {
                    row_panel[n * elements.len()..][..elements.len()].copy_from_slice(elements)
                });
                read(column_machine, column_side, axis, &own_columns, &own_terms, |n, elements: &[T]| {
                    if column_side.reads_terms {
                        let line = &mut column_panel[n / LINE * depth..][..depth];
                        return line
                            .iter_mut()
                            .zip(elements)
                            .for_each(|(term, &element)| term[n % LINE] = element);
                    }
                    let (whole, rest) = elements.as_chunks::<LINE>();
                    whole
                        .iter()
                        .enumerate()
                        .for_each(|(line, &elements)| column_panel[line * depth + n] = elements);
                    if !rest.is_empty() {
                        column_panel[whole.len() * depth + n][..rest.len()].copy_from_slice(rest);
                    }
                });
                let (row_step, term_step) = if row_side.reads_terms { (depth, 1) } else { (1, height) };
                let rows = Rows { elements: row_panel, row_step, term_step, is_swapped };
                for (columns, sums) in column_panel.chunks_exact(depth).zip(sums.chunks_exact_mut(height)) {
                    add_panels(rows, columns, sums);
                }
                if blocking.is_long && (own_terms.end % PRODUCT_RUN == 0 || own_terms.end == terms) {
                    for (total, &sum) in totals.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
                        *total = if own_terms.start < PRODUCT_RUN { sum } else { total.plus(sum) };
                    }
                }
            }

            let sums = if blocking.is_long { &totals[..] } else { sums };
            for (n, row) in own_rows.enumerate() {
                (0..lines).for_each(|line| results[line] = sums[line * height + n]);
                move_to_row(finish, row);
                // SAFETY: blocks do not overlap, and `T` holds the product's type.
                unsafe { finish.finish(&results.as_flattened()[..own_columns.len()]) };
            }
        },
    );
}

/// Hands over each line of a factor's part, along the axis that it is read along, with its number.
fn read<T: Summand>(
    machine: &mut Machine<'_>,
    side: Side,
    contracted: usize,
    places: &Range<usize>,
    terms: &Range<usize>,
    mut take: impl FnMut(usize, &[T]),
) {
    let (outer, lines, inner) =
        if side.reads_terms { (side.axis(), places, terms) } else { (Some(contracted), terms, places) };
    machine.index[side.read_axis(contracted)] = inner.start;
    for (n, index) in lines.clone().enumerate() {
        outer.inspect(|&axis| machine.index[axis] = index);
        take(n, machine.look(inner.len()).value(0));
    }
}

/// Adds the terms of one line of columns to its sums, with the widest vectors that the processor has.
fn add_panels<T: Summand, const LINE: usize>(
    rows: Rows<'_, T>,
    columns: &[[T; LINE]],
    sums: &mut [[T; LINE]],
) {
    #[cfg(target_arch = "x86_64")]
    if super::loops::has_avx2() {
        #[target_feature(enable = "avx2,fma")]
        fn wide<T: Summand, const LINE: usize>(
            rows: Rows<'_, T>,
            columns: &[[T; LINE]],
            sums: &mut [[T; LINE]],
        ) {
            add_rectangles(rows, columns, sums)
        }
        // SAFETY: the processor has these features.
        return unsafe { wide(rows, columns, sums) };
    }
    add_rectangles(rows, columns, sums)
}

#[inline(always)]
fn add_rectangles<T: Summand, const LINE: usize>(
    rows: Rows<'_, T>,
    columns: &[[T; LINE]],
    sums: &mut [[T; LINE]],
) {
    let (rectangles, rest) = sums.as_chunks_mut::<REGISTER_ROWS>();
    let mut top = 0;
    for rectangle in rectangles {
        add_rectangle(rows, top, columns, rectangle);
        top += REGISTER_ROWS;
    }
    for (n, row) in rest.iter_mut().enumerate() {
        add_rectangle(rows, top + n, columns, std::array::from_mut(row));
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn add_rectangle<T: Summand, const LINE: usize, const HEIGHT: usize>(
    Rows { elements, row_step, term_step, is_swapped }: Rows<'_, T>,
    top: usize,
    columns: &[[T; LINE]],
    sums: &mut [[T; LINE]; HEIGHT],
) {
    assert!((top + HEIGHT - 1) * row_step + (columns.len() - 1) * term_step < elements.len());
    let (mut rectangle, mut at) = (*sums, top * row_step);
    for line in columns {
        for r in 0..HEIGHT {
            // SAFETY: the last of them was checked above.
            let row = unsafe { *elements.get_unchecked(at + r * row_step) };
            for c in 0..LINE {
                rectangle[r][c] = rectangle[r][c].plus_product(row, line[c], is_swapped);
            }
        }
        at += term_step;
    }
    *sums = rectangle;
}
