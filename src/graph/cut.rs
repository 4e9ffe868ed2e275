//! Where pending work that is too large for one kernel is cut.
//!
//! A loop is cut with hindsight: its turns are found in a [`Survey`], and each piece ends at the same
//! line of the body, where the fewest bytes are alive. So the pieces are one program, which stores the
//! whole state and nothing else.

use std::sync::Arc;

use super::node::{Node, Recipe, load_bytes};
use super::snapshot::{Budget, Snapshot};
use super::survey::{Operand, Size, Survey};
use crate::shape::Few;
use crate::sorting::sort_by_number;

/// A piece unrolls turns up to this weight. More would save little traffic, and take long to compile.
const UNROLLED: usize = 96;

/// A second turn halves the traffic, so it may weigh more.
const TWO_TURNS: usize = 160;

/// If more values cross a place, the work around it is no loop.
pub(super) const MAX_STATE: usize = 24;

/// The entries from `start` on repeat at this distance.
#[derive(Clone, Copy)]
struct Period {
    start: usize,
    len: usize,
}

impl Survey {
    /// The shortest period that explains most of the entries.
    fn period(&self) -> Option<Period> {
        let count = self.entries.len();
        (1..=count / 2).find_map(|len| {
            let (middle, repeats) = ((count - len) / 2, |&n: &usize| self.are_alike(n, n + len));
            let after = (middle..count - len).take_while(repeats).count();
            let before = (0..middle).rev().take_while(|n| after > 0 && repeats(n)).count();
            let run = before + after;
            (run >= len && 3 * (run + len) >= 2 * count).then_some(Period { start: middle - before, len })
        })
    }

    /// How far back an entry's operands lie.
    fn ages(&self, entry: usize) -> Few<usize, 4> {
        self.entries[entry]
            .operands
            .iter()
            .map(|&operand| if let Operand::Entry(n) = operand { entry - n } else { 0 })
            .collect()
    }

    /// Where in the turn from `first` on the fewest bytes are alive. Each survey must pick the same line,
    /// wherever it starts.
    fn narrowest_phase(&self, widths: &[i128], first: usize, len: usize) -> usize {
        let narrowest = widths[first..first + len].iter().min();
        let ages = |phase: usize| (0..len).map(move |n| self.ages(first + (phase + n) % len));
        let phases = (0..len).filter(|phase| Some(&widths[first + phase]) == narrowest);
        phases.min_by(|&a, &b| ages(a).cmp(ages(b))).unwrap_or(0)
    }

    fn turns_in_a_piece(&self, first: usize, len: usize) -> usize {
        let turn = first..first + len;
        // Folds make several kernels of a turn, so unrolling would only multiply those.
        if self.entries[turn.clone()]
            .iter()
            .any(|entry| matches!(entry.node.recipe, Some(Recipe::Fold { .. } | Recipe::Sweep(_))))
        {
            return 1;
        }
        let weight = turn.clone().map(|entry| self.weight(entry)).fold(0, usize::saturating_add);
        // A body that treats several vectors alike looks like as many turns, each needed that much later.
        let lag = turn.flat_map(|entry| self.ages(entry)).max().unwrap_or(0).div_ceil(len);
        (UNROLLED / weight.max(1)).max(if weight <= TWO_TURNS / 2 { 2 } else { 1 }).max(lag.min(MAX_STATE))
    }

    /// What to store, piece by piece. If the work `has_ended`, all but the last piece is planned. If not,
    /// enough is left to see what the last piece must store.
    pub fn pieces(&self, budget: Budget, has_ended: bool, is_too_large: bool) -> Vec<Vec<Arc<Node>>> {
        let (count, widths, period) = (self.entries.len(), self.widths(), self.period());
        let mut cutter = Cutter {
            survey: self,
            budget,
            is_stored: vec![false; count],
            seen: vec![0; count + self.leaves.len()],
            pieces: Vec::new(),
        };
        let (mut from, mut turn_end, len, turns) = match period {
            Some(Period { start, len }) => {
                let middle = start + (count - start) / 2 / len * len;
                let phase = self.narrowest_phase(&widths, middle, len);
                (start, start + phase, len, self.turns_in_a_piece(middle, len))
            }
            None if is_too_large => (0, count, count, 1),
            None => return Vec::new(),
        };
        let last = count - if has_ended { 1 } else { period.map_or(0, |_| len).max(count / 8) };
        let mut whole_turns = 0;
        loop {
            while turn_end <= from {
                turn_end += len;
            }
            // After a start in the middle of a turn, the piece is longer rather than shorter.
            let wanted = turn_end + (turns - usize::from(turn_end - from == len)) * len;
            let reach = cutter.reach(from, wanted.min(count));
            let place = match reach.checked_sub(turn_end) {
                // A whole last piece needs no kernel of its own.
                _ if reach == count && has_ended && wanted == count && period.is_some() => {
                    cutter.cut(from, count, from.max(count - len));
                    break;
                }
                _ if reach == count => break,
                Some(beyond) => turn_end + beyond / len * len,
                None => (from + (reach - from) / 2 + 1..=reach)
                    .rev()
                    .min_by_key(|&place| widths[place])
                    .unwrap_or(from + 1),
            };
            let kept_from =
                if has_ended && place + 2 * len > count { place.saturating_sub(len) } else { place };
            if place > last || !cutter.cut(from, place, if period.is_some() { kept_from } else { place }) {
                break;
            }
            from = place;
            if period.is_none() || place >= turn_end {
                whole_turns = cutter.pieces.len();
            }
        }
        if !has_ended && whole_turns > 0 {
            cutter.pieces.truncate(whole_turns);
        }
        cutter.pieces
    }
}

struct Cutter<'a> {
    survey: &'a Survey,
    budget: Budget,
    is_stored: Vec<bool>,
    /// For each entry and then each leaf, one more than the start of the last piece that reached it.
    seen: Vec<usize>,
    pieces: Vec<Vec<Arc<Node>>>,
}

impl Cutter<'_> {
    /// The last place, up to `limit`, where a piece that starts at `from` could end and fit a kernel.
    fn reach(&mut self, from: usize, limit: usize) -> usize {
        let (entries, mut size, mut ends) = (&self.survey.entries, Size::default(), Vec::new());
        let mut waiting = Vec::new();
        for place in from..limit {
            waiting.push(Operand::Entry(place));
            while let Some(operand) = waiting.pop() {
                let (slot, entry) = match operand {
                    Operand::Entry(n) => (n, Some(n).filter(|&n| !self.is_stored[n])),
                    Operand::Leaf(n) => (entries.len() + n, None),
                };
                if std::mem::replace(&mut self.seen[slot], from + 1) != from + 1 {
                    size.add(self.survey.node(operand), self.is_stored.get(slot) == Some(&true));
                    entry.inspect(|&n| waiting.extend_from_slice(&entries[n].operands));
                }
            }
            ends.push(entries[place].last_use);
            ends.retain(|&last_use| last_use > place);
            let stores = ends.len() * (load_bytes(&entries[place].node.shape) - 8);
            if !self.budget.covers(size.nodes, size.argument_bytes + stores) {
                return place;
            }
        }
        limit
    }

    /// Plans to store what the piece computes and is needed later, or is held and no older than `kept_from`.
    fn cut(&mut self, from: usize, place: usize, kept_from: usize) -> bool {
        let entries = &self.survey.entries;
        let crossing = self.survey.crossing(place).map(|(n, _)| n);
        let mut state: Vec<_> =
            crossing.filter(|&n| self.seen[n] == from + 1 && !self.is_stored[n]).collect();
        if state.is_empty() && place < entries.len() || state.len() > MAX_STATE {
            return false;
        }
        let is_kept =
            |&n: &usize| entries[n].is_held && entries[n].last_use < place && entries[n].node.is_storable();
        state.extend((kept_from.max(from)..place).filter(is_kept).take(MAX_STATE));
        sort_by_number(&mut state, |&n| n as u128);
        state.iter().for_each(|&n| self.is_stored[n] = true);
        self.pieces.push(state.into_iter().map(|n| entries[n].node.clone()).collect());
        true
    }
}

/// The first storable nodes under this one, or with `any`, the first that are work at all.
fn worked_inputs(node: &Node, any: bool) -> Vec<Arc<Node>> {
    let is_wanted = |node: &Node| !node.is_loop() && (any || !node.is_oversized() && node.shape.rank() > 0);
    let (mut found, mut visited) = (node.inputs().into_vec(), 0);
    while visited < found.len().min(2 * Budget::MAX_NODES) {
        for input in if is_wanted(&found[visited]) { Default::default() } else { found[visited].inputs() } {
            if !found.iter().any(|known| Arc::ptr_eq(known, &input)) {
                found.push(input);
            }
        }
        visited += 1;
    }
    found.retain(|node| node.is_work() && is_wanted(node));
    found
}

/// A pending node under `node` to evaluate first, when `node` is too large for one kernel: the highest
/// on its longest chain that fits one. A broadcast is stored only if nothing else is left.
pub(super) fn split_point(node: &Node, budget: Budget) -> Option<Arc<Node>> {
    let deepest = |node: &Node| {
        [false, true]
            .into_iter()
            .find_map(|any| worked_inputs(node, any).into_iter().max_by_key(|node| node.summary().depth))
    };
    let chain = std::iter::successors(deepest(node), |node| deepest(node));
    // A very long chain comes apart in stages, so that no piece walks all of it.
    let mut chain: Vec<_> = chain.take(4 * Budget::MAX_NODES).collect();
    let too_large = chain.partition_point(|node| Snapshot::new(budget).add_stored(node).is_err());
    chain.truncate(too_large + 1);
    chain.pop()
}
