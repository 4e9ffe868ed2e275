//! Whether a kernel may write to a buffer that it reads.

use super::space::Space;
use super::{Argument, Line};
use crate::ir::{Code, Id};
use crate::shape::Affine;

impl Space {
    /// Whether each read of an entry's buffer is of the very element that store `n` then writes, or of one
    /// that the store never writes. With no store, whether there is no read.
    pub fn may_overwrite(&self, entry: usize, store: Option<usize>) -> bool {
        let leaves = self.program.instrs.iter().zip(0..).filter(|(instr, _)| instr.takes_input());
        leaves.zip(&self.arguments).all(|((_, id), argument)| match argument {
            Argument::Load(read, at) if *read == entry => store.is_some_and(|n| self.is_harmless(id, at, n)),
            Argument::Source(Some(Line { entry: read, .. })) => *read != entry,
            _ => true,
        })
    }

    fn is_harmless(&self, load: Id, read: &Affine, store: usize) -> bool {
        let (program, written) = (&self.program, &self.stores[store]);
        let extents = &self.extents[..program.axes.len()];
        // A store inside a loop of one iteration would come before the uses of a load outside it.
        let is_in_step = |axis: usize| match read.steps[axis] == written.steps[axis] {
            true => extents[axis] == 1 || written.steps[axis] != 0,
            false => extents[axis] == 1 && program.parallel().has(axis),
        };
        // C lets a compiler reorder a load and a store of different types.
        program.dtype(load) == program.dtype(program.stores[store].value)
            && if read.start == written.start && (0..extents.len()).all(is_in_step) {
                // The host hands on a load's elements where they lie.
                !program.outputs().any(|output| output == load)
                    && !program.uses(|user| {
                        matches!(user.code, Code::Reduce(..) | Code::Contract(_))
                            && user.operands().contains(&load)
                    })
                    && program.contraction().is_none()
            } else {
                are_disjoint([(read, extents), (written, extents)])
            }
    }
}

/// Whether no position is among both. It can miss that, but finds it for rows, columns, blocks and
/// interleaved steps: their positions lie in separate ranges, if need be modulo one of the steps.
pub(super) fn are_disjoint(both: [(&Affine, &[usize]); 2]) -> bool {
    // The lowest position and the distance to the highest, without the steps that the modulus divides.
    let range = |(at, extents): (&Affine, &[usize]), modulus: i128| {
        let steps = extents.iter().zip(at.steps).filter(|&(_, step)| i128::from(step) % modulus != 0);
        let reaches = steps.map(|(&extent, step)| i128::from(step) * (extent as i128 - 1));
        reaches
            .fold((i128::from(at.start), 0), |(low, width), reach| (low + reach.min(0), width + reach.abs()))
    };
    let steps = both
        .into_iter()
        .flat_map(|(at, extents)| &at.steps[..extents.len()])
        .map(|&step| i128::from(step).abs());
    [1 << 100].into_iter().chain(steps.filter(|&step| step > 1)).any(|modulus| {
        let [(a, a_width), (b, b_width)] = both.map(|at| range(at, modulus));
        let gap = (b - a).rem_euclid(modulus);
        gap > a_width && modulus - gap > b_width
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn positions(at: &Affine, [rows, columns]: [usize; 2]) -> Vec<i64> {
        (0..rows * columns).map(|i| at.at(&[i / columns, i % columns])).collect()
    }

    fn affine(start: i64, [down, across]: [i64; 2]) -> Affine {
        let mut at = Affine::line(start, down);
        at.steps[1] = across;
        at
    }

    #[test]
    fn rows_columns_blocks_and_interleaved_steps_are_disjoint() {
        for (extents, steps, starts) in [
            ([1, 10], [10, 1], [0, 10]),
            ([10, 1], [10, 1], [3, 4]),
            ([5, 5], [10, 1], [0, 5]),
            ([10, 5], [10, 2], [0, 1]),
        ] {
            assert!(are_disjoint(
                starts.map(|start| affine(start, steps)).each_ref().map(|at| (at, &extents[..]))
            ));
        }
    }

    #[test]
    fn regions_that_meet_are_never_disjoint() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let [of_a, of_b] = [(); 2].map(|()| [(); 2].map(|()| rng.usize(1..5)));
            let [a, b] = [(); 2].map(|()| affine(rng.i64(0..40), [(); 2].map(|()| rng.i64(-12..13))));
            let meet = positions(&a, of_a).iter().any(|position| positions(&b, of_b).contains(position));
            assert!(!(meet && are_disjoint([(&a, &of_a), (&b, &of_b)])), "{a:?} {of_a:?} {b:?} {of_b:?}");
        }
    }
}
