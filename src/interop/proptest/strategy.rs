//! Strategies for elements and vectors.

use std::marker::PhantomData;
use std::ops::RangeInclusive;

use proptest::strategy::{NewTree, Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use super::format::{Format, from_parts, to_parts};
use crate::{Element, Number};

/// The values where arithmetic goes wrong. For floats: both zeros, subnormals, the extremes,
/// infinities, NaN, ties of rounding and the limits of integers. For integers: 0, ±1, `MIN`, `MAX`
/// and their neighbours, and the type's width.
pub fn edge_values<T: Element>() -> Vec<T> {
    let edges = Format::of::<T>().edges();
    // A step that pairs each real part with an unrelated imaginary one.
    (0..edges.len()).map(|n| from_parts([edges[n], edges[n * 5 % edges.len()]])).collect()
}

/// One element: an [edge value](edge_values), a moderate value or any bits. It shrinks to 0 or 1.
pub fn element<T: Element>() -> impl Strategy<Value = T> + Clone {
    vector(1..=1).prop_map(|only| only[0])
}

/// A vector of [elements](element). Its length is often next to a power of two or to a limit of
/// `lengths`, where kernels have their edges. It shrinks by dropping elements, then simplifying them.
///
/// # Panics
///
/// If `lengths` is empty.
pub fn vector<T: Element>(lengths: RangeInclusive<usize>) -> impl Strategy<Value = Vec<T>> + Clone {
    vectors(lengths).prop_map(|[only]| only)
}

/// A [vector] whose elements lie in `values`, often at its ends. It shrinks towards the lower one.
///
/// # Panics
///
/// If either range is empty.
pub fn vector_in<T: Number + PartialOrd>(
    lengths: RangeInclusive<usize>,
    values: RangeInclusive<T>,
) -> impl Strategy<Value = Vec<T>> + Clone {
    assert!(!values.is_empty(), "there is no value in {values:?}");
    let (low, high) = values.into_inner();
    let [from, to] = [low, high].map(|end| end.to_f64().unwrap_or(0.0));
    let element = move |bits: u64| {
        // Multiplying spreads the moderate bits too.
        let share = bits.wrapping_mul(0x9e37_79b9_7f4a_7c15) as f64 / u64::MAX as f64;
        match T::of(from * (1.0 - share) + to * share) {
            _ if bits == u64::MAX => high,
            value if bits > 0 && value > low => num_traits::clamp_max(value, high),
            _ => low,
        }
    };
    vector::<u64>(lengths).prop_map(move |all| all.into_iter().map(element).collect())
}

/// `N` [vectors](vector) of equal length, which shrink together.
///
/// # Panics
///
/// If `lengths` is empty.
pub fn vectors<T: Element, const N: usize>(
    lengths: RangeInclusive<usize>,
) -> impl Strategy<Value = [Vec<T>; N]> + Clone {
    assert!(!lengths.is_empty(), "there is no length in {lengths:?}");
    Vectors { lengths, element: PhantomData }
}

#[derive(Clone, Debug)]
struct Vectors<T, const N: usize> {
    lengths: RangeInclusive<usize>,
    element: PhantomData<T>,
}

impl<T: Element, const N: usize> Strategy for Vectors<T, N> {
    type Tree = Shrinker<T, N>;
    type Value = [Vec<T>; N];

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        let mut random = || proptest::num::u64::ANY.new_tree(runner).map_or(0, |tree| tree.current());
        let (shortest, longest) = self.lengths.clone().into_inner();
        let mut below = |limit: usize| random() as usize % limit;
        let len = match below(4) {
            0 => [shortest, shortest.saturating_add(1), longest][below(3)],
            1 => shortest + below((longest - shortest).saturating_add(1)),
            _ => (1usize << below(longest.max(1).ilog2() as usize + 1)) + below(3) - 1,
        };

        // One NaN hides every other element from a sum, so some cases have only moderate values.
        let kinds = if below(3) == 0 { 1 } else { 4 };
        let (format, edges) = (Format::of::<T>(), Format::of::<T>().edges());
        let mut part = || match random() % kinds {
            0 | 1 => format.moderate(random()),
            2 => edges[random() as usize % edges.len()],
            _ => format.any(random()),
        };
        let rows: Vec<_> = (0..len.clamp(shortest, longest))
            .map(|_| [(); N].map(|()| from_parts([part(), part()])))
            .collect();
        let simplest = [edges[0], edges[1]].map(|bits| from_parts([bits, 0]));
        Ok(Shrinker {
            step: Step::Drop { count: rows.len(), at: 0 },
            trial: rows.clone(),
            failing: rows,
            shortest,
            simplest,
        })
    }
}

/// Drops ever smaller stretches of rows, which cuts a long vector down in few runs, and then tries
/// 0 and 1 in place of each element.
struct Shrinker<T, const N: usize> {
    failing: Vec<[T; N]>,
    trial: Vec<[T; N]>,
    step: Step,
    shortest: usize,
    simplest: [T; 2],
}

#[derive(Clone, Copy)]
enum Step {
    Drop {
        count: usize,
        at: usize,
    },
    /// Counts through the rows, their elements and the simplest values.
    Replace(usize),
}

impl<T: Element, const N: usize> Shrinker<T, N> {
    fn skip_step(&mut self) {
        self.step = match self.step {
            Step::Drop { count: 0, .. } => Step::Replace(0),
            Step::Drop { count, at } if at + 2 * count <= self.failing.len() => {
                Step::Drop { count, at: at + count }
            }
            Step::Drop { count, .. } => Step::Drop { count: count / 2, at: 0 },
            Step::Replace(n) => Step::Replace(n + 1),
        };
    }

    /// Makes the trial of the first step, from this one on, that changes anything.
    fn next_trial(&mut self) -> bool {
        self.trial.clone_from(&self.failing);
        let len = self.trial.len();
        loop {
            match self.step {
                Step::Drop { count, at }
                    if count > 0 && at + count <= len && len - count >= self.shortest =>
                {
                    self.trial.drain(at..at + count);
                    return true;
                }
                Step::Drop { .. } => {}
                Step::Replace(n) if n >= 2 * N * len => return false,
                Step::Replace(n) => {
                    let element = &mut self.trial[n / 2 / N][n / 2 % N];
                    if self.simplest[..=n % 2].iter().all(|&simple| to_parts(simple) != to_parts(*element)) {
                        *element = self.simplest[n % 2];
                        return true;
                    }
                }
            }
            self.skip_step();
        }
    }
}

impl<T: Element, const N: usize> ValueTree for Shrinker<T, N> {
    type Value = [Vec<T>; N];

    fn current(&self) -> Self::Value {
        std::array::from_fn(|column| self.trial.iter().map(|row| row[column]).collect())
    }

    fn simplify(&mut self) -> bool {
        self.failing.clone_from(&self.trial);
        self.next_trial()
    }

    fn complicate(&mut self) -> bool {
        self.skip_step();
        self.next_trial()
    }
}
