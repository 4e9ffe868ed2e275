//! The third rule for stores: size. Pending work that is too large for one kernel is cut into pieces.
//!
//! A loop is cut with hindsight. Its iterations are found in the order in which the nodes were written, and each
//! piece ends at the same line of the body, where the fewest bytes are alive. So the pieces are one program, which
//! stores the whole state and nothing else.

use super::Request;
use super::cost::UNGUARDED_BYTES;
use super::memory::MAX_STATE;
use super::values::{Ids, Value, Values};
use crate::graph::{KERNEL_NODES, Recipe};
use crate::shape::Few;
use crate::sorting::sort_by_number;

/// Work of this weight takes long to compile, so it is cut if it repeats itself.
const HEAVY: usize = 384;

/// A piece unrolls iterations up to this weight. More would save little traffic, and take long to compile.
const UNROLLED: usize = 96;

/// A second iteration halves the traffic, so it may weigh more.
const TWO_ITERATIONS: usize = 160;

/// A cut moves so many values down a chain for one that is far smaller.
const NEAR: usize = 8;

/// The most lines in an iteration.
const MAX_PERIOD: usize = 2048;

/// What to store, piece by piece. If the graph is finished, all but the last piece is planned. If not, enough is
/// left to see what the last piece must store.
pub(super) fn pieces(values: &Values<'_>, request: &Request<'_>) -> Vec<Ids> {
    let [asked, end] = request.ends;
    let (mut lines, mut weight, mut argument_bytes) = (0, 0usize, 0);
    for (id, value) in values.iter().take(end) {
        argument_bytes += if id < asked { value.argument_bytes(value.is_stored) } else { 0 };
        if !value.is_stored && !value.entry.is_inner && !value.recipe.is_tuple() {
            (lines, weight) = (lines + usize::from(is_line(value)), weight + value.recipe.weight());
        }
    }
    let is_deep = |(_, value): (_, &Value<'_>)| value.summary.depth as usize > KERNEL_NODES;
    let is_too_large = !values.budget.covers(asked, argument_bytes)
        || lines > KERNEL_NODES && values.iter().take(end).any(is_deep);
    let is_long = (lines >= KERNEL_NODES / 2 || weight >= HEAVY) && values.budget.room > 0;
    if !(is_too_large || is_long) || request.roots.is_empty() && !request.is_unfinished {
        return Vec::new();
    }
    let mut pieces = Listing::new(values, end).pieces(!request.is_unfinished, is_too_large);
    if pieces.is_empty() && request.is_unfinished {
        // Too much is alive at each line, so all that has grown too deep is stored.
        let deep = values
            .iter()
            .take(end)
            .filter(|&pair| pair.1.is_visible && values.is_storable(pair.0) && is_deep(pair));
        pieces.push(deep.map(|(id, _)| id).collect());
    }
    pieces
}

/// What to store first when the planned pieces have left a group too large: half of its values, or else the
/// highest value on the longest chain under it that fits a kernel. A large broadcast is the last resort.
pub(super) fn smaller_part(values: &mut Values<'_>, ids: &[usize]) -> Ids {
    let tuple = |&id: &usize| matches!(values[id].recipe, Recipe::Outcome(_)).then(|| values[id].input(0));
    if ids.len() > 1 && ids.iter().any(|id| tuple(id).is_none() || tuple(id) != tuple(&ids[0])) {
        return ids[..ids.len() / 2].into();
    }
    let deepest = |&id: &usize| {
        let inputs =
            values[id].inputs().filter(|&input| !values[input].is_stored && !values[input].entry.is_inner);
        inputs.max_by_key(|&input| (values.place(input).is_none(), values[input].summary.depth))
    };
    // A very long chain comes apart in stages, so that no piece walks all of it.
    let top = deepest(&ids[0]);
    let chain = std::iter::successors(top, deepest).take(4 * KERNEL_NODES);
    let can_store =
        |&id: &usize| (values[id].is_work() || values.is_storable(id)) && values.place(id).is_none();
    let mut chain: Vec<_> = chain.filter(can_store).collect();
    let is_spared = |values: &Values<'_>, id: usize| {
        values[id].is_broadcast() && values[id].node.bytes() > UNGUARDED_BYTES
    };
    if !chain.iter().all(|&id| is_spared(values, id)) {
        chain.retain(|&id| !is_spared(values, id));
    }
    let too_large = chain.partition_point(|&id| {
        values.begin_kernel();
        values.fuse_stored(id).is_err()
    });
    // If even the highest seems to fit, its size is misjudged, most likely by a reshape's divisions.
    let is_reshape =
        |id: &usize| matches!(values[*id].recipe, Recipe::Reshape { .. }) && !is_spared(values, *id);
    if too_large == 0
        && let Some(reshape) = top.filter(is_reshape).filter(|&id| values.place(id).is_none())
    {
        return [reshape].into_iter().collect();
    }
    let first = if too_large == 0 { chain.len() / 2 } else { too_large };
    let near = chain.iter().copied().skip(first.min(chain.len().saturating_sub(1))).take(NEAR);
    let narrower = |best: usize, id: usize| {
        if values[id].node.bytes() < values[best].node.bytes() / 8 { id } else { best }
    };
    near.reduce(narrower).into_iter().collect()
}

/// Whether it is pending work that the user wrote, rather than an operand of that.
fn is_line(value: &Value<'_>) -> bool {
    !value.is_stored
        && !value.entry.inputs.is_empty()
        && !value.entry.is_inner
        && !matches!(value.recipe, Recipe::Strided(_))
}

/// The pending work in the order in which it was written. A *gap* is the one before that line.
struct Listing<'a, 'b> {
    values: &'b Values<'a>,
    lines: Vec<Line>,
    /// For each value, its line if it has one.
    numbers: Vec<Option<u32>>,
    period: Option<Period>,
    /// For each value, one more than the start of the last piece that reached it.
    seen: Vec<usize>,
    /// The lines that the current piece has reached.
    reached: Vec<usize>,
    pieces: Vec<Ids>,
}

#[derive(Default)]
struct Line {
    id: usize,
    /// The last line that needs it. What cannot be stored passes that need on to its operands.
    last_use: usize,
    is_storable: bool,
    /// Whether a kernel is likely to end there anyway, as it is a sink, or is sliced or looked up in.
    is_boundary: bool,
    is_stored: bool,
}

/// The lines from `start` on repeat at this distance.
#[derive(Clone, Copy)]
struct Period {
    start: usize,
    len: usize,
}

impl<'a, 'b> Listing<'a, 'b> {
    fn new(values: &'b Values<'a>, end: usize) -> Self {
        let lines = values.iter().take(end).filter(|(_, value)| is_line(value));
        let mut lines: Vec<_> = lines.map(|(id, _)| Line { id, ..Line::default() }).collect();
        if !lines.is_sorted_by_key(|line| values[line.id].order) {
            sort_by_number(&mut lines, |line| values[line.id].order.into());
        }
        let mut numbers = vec![None; values.len()];
        (0..).zip(&lines).for_each(|(n, line)| numbers[line.id] = Some(n));
        let (period, reached, pieces) = Default::default();
        let mut this = Self { values, lines, numbers, period, seen: vec![0; values.len()], reached, pieces };
        this.period = this.find_period();
        for n in (0..this.lines.len()).rev() {
            let (line, start) = (&mut this.lines[n], this.period.map_or(0, |period| period.start));
            let value = &values[line.id];
            // A broadcast from before a loop is no part of its state.
            let is_sliced = line.is_boundary || value.viewed > value.node.len() as u64;
            let is_spared = value.is_broadcast()
                && (n < start && !is_sliced || !values.budget.affords(value.node.bytes()));
            let is_sink = values.sink_of(line.id).is_some() && !value.recipe.is_tuple();
            line.is_storable = is_sink || values.is_storable(line.id) && !is_spared;
            line.is_boundary = is_sink || line.is_storable && is_sliced;
            let until = if line.is_storable { n } else { n.max(line.last_use) };
            for (k, operand) in value.inputs().enumerate() {
                if let Some(operand) = this.numbers[operand].map(|operand| &mut this.lines[operand as usize])
                {
                    operand.last_use = operand.last_use.max(until);
                    operand.is_boundary |= k == 0 && value.recipe.looks_up();
                }
            }
        }
        this
    }

    fn value(&self, line: usize) -> &'b Value<'a> {
        &self.values[self.lines[line].id]
    }

    /// How far back an operand of a line lies. Anything that is no line counts as 0.
    fn age(&self, line: usize, operand: usize) -> usize {
        self.numbers[operand].map_or(0, |operand| line - operand as usize)
    }

    fn ages(&self, line: usize) -> Few<usize, 4> {
        self.value(line).inputs().map(|operand| self.age(line, operand)).collect()
    }

    /// Whether two lines could be the same one of a loop's body. An operand that is stored may have been anything.
    fn are_alike(&self, earlier: usize, later: usize) -> bool {
        let is_alike = |(a, b): (usize, usize)| match [self.age(earlier, a), self.age(later, b)] {
            _ if a == b => true,
            [0, 0] => !(self.values[a].entry.is_held && self.values[b].entry.is_held),
            [a, b] => a == b || a == 0,
        };
        let kind = |value: &Value<'_>| {
            let op = if let Recipe::Apply(op) | Recipe::Reduce { op, .. } = *value.recipe {
                Some(op)
            } else {
                None
            };
            (std::mem::discriminant(value.recipe), op, value.node.dtype, value.node.len())
        };
        let (a, b) = (self.value(earlier), self.value(later));
        kind(a) == kind(b) && a.inputs().zip(b.inputs()).all(is_alike)
    }

    /// The shortest period that explains most of the lines.
    fn find_period(&self) -> Option<Period> {
        let count = self.lines.len();
        let found = (1..=MAX_PERIOD.min(count / 2)).find_map(|len| {
            let (middle, repeats) = ((count - len) / 2, |&n: &usize| self.are_alike(n, n + len));
            let after = (middle..count - len).take_while(repeats).count();
            let before = (0..middle).rev().take_while(|n| after > 0 && repeats(n)).count();
            let run = before + after;
            let start = middle - before;
            (run >= len && 3 * (run + len) >= 2 * count).then_some((Period { start, len }, start + run))
        });
        // Results that are only computed alike, and do not build on each other, are no loop.
        let depth = |first: usize, len| (first..first + len).map(|n| self.value(n).summary.depth).max();
        found
            .filter(|&(Period { start, len }, last)| depth(last, len) > depth(start, len))
            .map(|found| found.0)
    }

    /// For each gap, the bytes that a cut there would store. What is stored anyway counts for little.
    fn widths(&self) -> Vec<i128> {
        let mut widths = vec![0; self.lines.len() + 1];
        for (n, line) in self.lines.iter().enumerate().filter(|(n, line)| line.last_use > *n) {
            let bytes = self.value(n).node.bytes() as i128 * if line.is_boundary { 1 } else { 4 };
            widths[n + 1] += bytes;
            widths[line.last_use + 1] -= bytes;
        }
        (1..widths.len()).for_each(|gap| widths[gap] += widths[gap - 1]);
        widths
    }

    /// Where in the iteration from `first` on the fewest bytes are alive. Each listing must pick the same
    /// line, wherever it starts.
    fn narrowest_phase(&self, widths: &[i128], first: usize, len: usize) -> usize {
        let narrowest = widths[first..first + len].iter().min();
        let ages = |phase: usize| (0..len).map(move |n| self.ages(first + (phase + n) % len));
        let phases = (0..len).filter(|phase| Some(&widths[first + phase]) == narrowest);
        phases.min_by(|&a, &b| ages(a).cmp(ages(b))).unwrap_or(0)
    }

    fn iterations_in_a_piece(&self, first: usize, len: usize) -> usize {
        let body = first..first + len;
        // These make several kernels of an iteration, so unrolling would only multiply those.
        let ends_a_kernel = |n: usize| {
            self.lines[n].is_boundary
                || matches!(self.value(n).recipe, Recipe::Reduce { .. } | Recipe::Contract(_))
        };
        if body.clone().any(ends_a_kernel) {
            return 1;
        }
        let weight = |n: usize| {
            let draws = self.value(n).inputs().filter(|&operand| self.numbers[operand].is_none());
            let draws = draws.map(|operand| &self.values[operand]).filter(|value| value.is_work());
            draws.chain([self.value(n)]).fold(0, |all, value| value.recipe.weight().saturating_add(all))
        };
        let weight = body.clone().map(weight).fold(0, usize::saturating_add);
        // A body that treats several vectors alike looks like as many iterations, each needed that much later.
        let lag = body.flat_map(|n| self.ages(n)).max().unwrap_or(0).div_ceil(len);
        (UNROLLED / weight.max(1))
            .max(if weight <= TWO_ITERATIONS / 2 { 2 } else { 1 })
            .max(lag.min(MAX_STATE))
    }

    fn pieces(mut self, has_ended: bool, is_too_large: bool) -> Vec<Ids> {
        let (count, widths, period) = (self.lines.len(), self.widths(), self.period);
        let (mut from, mut body_end, len, iterations) = match period {
            Some(Period { start, len }) => {
                let middle = start + (count - start) / 2 / len * len;
                (
                    start,
                    start + self.narrowest_phase(&widths, middle, len),
                    len,
                    self.iterations_in_a_piece(middle, len),
                )
            }
            None if is_too_large && count > 0 => (0, count, count, 1),
            None => return Vec::new(),
        };
        let last = count - if has_ended { 1 } else { period.map_or(0, |_| len).max(count / 8) };
        let mut whole_iterations = 0;
        loop {
            while body_end <= from {
                body_end += len;
            }
            // After a start in the middle of an iteration, the piece is longer rather than shorter.
            let wanted = body_end + (iterations - usize::from(body_end - from == len)) * len;
            let reach = self.reach(from, wanted.min(count));
            let gap = match reach.checked_sub(body_end) {
                // A whole last piece needs no kernel of its own.
                _ if reach == count && has_ended && wanted == count && period.is_some() => {
                    self.cut(from, count, from.max(count - len));
                    break;
                }
                _ if reach == count => break,
                Some(beyond) => body_end + beyond / len * len,
                None => (from + (reach - from) / 2 + 1..=reach)
                    .rev()
                    .min_by_key(|&gap| widths[gap])
                    .unwrap_or(from + 1),
            };
            let is_near_the_end = has_ended && period.is_some() && gap + 2 * len > count;
            if gap > last || !self.cut(from, gap, if is_near_the_end { gap.saturating_sub(len) } else { gap })
            {
                break;
            }
            from = gap;
            if period.is_none() || gap >= body_end {
                whole_iterations = self.pieces.len();
            }
        }
        if !has_ended && whole_iterations > 0 {
            self.pieces.truncate(whole_iterations);
        }
        self.pieces
    }

    /// The last gap, up to `limit`, where a piece that starts at `from` could end and fit a kernel.
    fn reach(&mut self, from: usize, limit: usize) -> usize {
        let (mut nodes, mut argument_bytes, mut ends, mut waiting) = (0, 0, Vec::new(), Vec::new());
        self.reached.clear();
        for gap in from..limit {
            waiting.push(self.lines[gap].id);
            while let Some(id) = waiting.pop() {
                if std::mem::replace(&mut self.seen[id], from + 1) != from + 1 {
                    let (value, line) = (&self.values[id], self.numbers[id].map(|line| line as usize));
                    let is_stored = line.map_or(value.is_stored, |line| self.lines[line].is_stored);
                    (nodes, argument_bytes) = (nodes + 1, argument_bytes + value.argument_bytes(is_stored));
                    if let Some(line) = line.filter(|_| !is_stored) {
                        self.reached.push(line);
                        waiting.extend(value.inputs());
                    }
                }
            }
            ends.push(self.lines[gap].last_use);
            ends.retain(|&last_use| last_use > gap);
            let stores = ends.len() * (self.value(gap).argument_bytes(true) - 8);
            if !self.values.budget.covers(nodes, argument_bytes + stores) {
                return gap;
            }
        }
        limit
    }

    /// Plans to store what the piece computes and is needed later, or is held and no older than `kept_from`.
    fn cut(&mut self, from: usize, gap: usize, kept_from: usize) -> bool {
        let crosses = |&n: &usize| n < gap && self.lines[n].last_use >= gap && self.lines[n].is_storable;
        let mut state: Vec<_> = self.reached.iter().copied().filter(crosses).collect();
        if state.is_empty() && gap < self.lines.len() || state.len() > MAX_STATE {
            return false;
        }
        let is_kept = |&n: &usize| {
            let (line, value) = (&self.lines[n], self.value(n));
            value.is_visible && line.last_use < gap && line.is_storable && !value.is_broadcast()
        };
        state.extend((kept_from.max(from)..gap).filter(is_kept).take(MAX_STATE));
        state.sort_unstable();
        state.iter().for_each(|&n| self.lines[n].is_stored = true);
        self.pieces.push(state.into_iter().map(|n| self.lines[n].id).collect());
        true
    }
}
