//! Sums and scans in the fixed order, built from the operation's own loop.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::loops::{self, Loop, Operands};
use crate::dtype::{DType, Scalar};
use crate::ir::Op;
use crate::ir::order::{ROW, RUN};

/// The total of up to a tile of elements, and at least one.
pub(crate) fn reduce_tile(op: Op, dtype: DType, bytes: &[u8]) -> Scalar {
    let operation = loops::find(op, dtype, dtype).expect("the operation is defined for the type");
    let (size, count) = (dtype.size(), bytes.len() / dtype.size());
    // Words, for their alignment.
    let mut words = vec![0u64; 2 * bytes.len().div_ceil(8)];
    let (elements, spare) = cast_slice_mut(&mut words).split_at_mut(bytes.len().next_multiple_of(8));
    elements[..bytes.len()].copy_from_slice(bytes);
    let mut onto_first = |start: usize, len: usize| {
        let [left, right] = [0, start].map(|start| &elements[start * size..][..len * size]);
        combine::<u8>(operation, left, right, &mut spare[..len * size]);
        elements[..len * size].copy_from_slice(&spare[..len * size]);
    };
    (ROW..count).step_by(ROW).for_each(|start| onto_first(start, ROW.min(count - start)));
    let mut columns = count.min(ROW);
    while columns > 1 {
        let half = columns.next_power_of_two() / 2;
        onto_first(half, columns - half);
        columns = half;
    }
    Scalar::from_bytes(dtype, &elements[..size])
}

fn combine<B: Pod>(operation: Loop, left: &[B], right: &[B], out: &mut [B]) {
    let blocks = [cast_slice(left), cast_slice(right), &[]];
    operation(&Operands { blocks, source: None }, cast_slice_mut(out));
}

/// Elements of scratch space that [`scan`] needs for each value.
pub(super) const SCRATCH: usize = 3;

/// Replaces `values`, whose length is a power of [`RUN`], with their running reduction after `carry`,
/// and gives their own total. An exclusive scan leaves out each element itself.
pub(super) fn scan<B: Pod>(
    operation: Loop,
    values: &mut [B],
    carry: B,
    inclusive: bool,
    scratch: &mut [B],
) -> B {
    if let [only] = values {
        return std::mem::replace(only, carry);
    }
    // Each position in a run gets a row of its own, so that whole rows can be combined.
    let runs = values.len() / RUN;
    let (prefixes, scratch) = scratch.split_at_mut(values.len());
    let (row, scratch) = scratch.split_at_mut(runs);
    let (before, scratch) = scratch.split_at_mut(runs);
    for k in 0..RUN {
        row.iter_mut().zip(values.chunks_exact(RUN)).for_each(|(slot, run)| *slot = run[k]);
        match prefixes[..(k + 1) * runs].split_at_mut(k * runs) {
            ([], first) => first.copy_from_slice(row),
            (earlier, next) => combine(operation, &earlier[(k - 1) * runs..], row, next),
        }
    }
    before.copy_from_slice(&prefixes[(RUN - 1) * runs..]);
    let total = scan(operation, before, carry, false, scratch);
    for k in 0..RUN {
        match k.checked_sub(usize::from(!inclusive)) {
            Some(last) => combine(operation, before, &prefixes[last * runs..], row),
            None => row.copy_from_slice(before),
        }
        values.chunks_exact_mut(RUN).zip(&*row).for_each(|(run, &scanned)| run[k] = scanned);
    }
    total
}

/// `left` combined with `right`.
pub(super) fn once<B: Pod>(operation: Loop, left: B, right: B) -> B {
    let mut out = [left];
    combine(operation, &[left], &[right], &mut out);
    out[0]
}
