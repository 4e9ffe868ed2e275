//! Keeps pending graphs small, so that loops need no `eval`.

use std::sync::Arc;

use super::Array;
use super::node::{Cost, Node, State};
use super::snapshot::{Budget, Snapshot};

/// Dead buffers with fewer elements than this are not worth a launch.
const NEGLIGIBLE_ELEMENTS: usize = 1 << 14;

/// Where a loop uses a vector twice, the estimates double at each turn. So they are only checked
/// again once the graph has grown this much deeper.
const CHECK_INTERVAL: usize = 8;

impl Array {
    /// Evaluates an operand that is about to make a graph too large.
    ///
    /// One that the user still holds is cut sooner. That is where a loop's turn begins, so the
    /// loop repeats the same few programs. A source of lookups is always evaluated.
    #[inline]
    pub(super) fn cost_after_cut(&self, is_source: bool) -> Cost {
        let estimate = self.node.cost();
        if estimate.depth == 0 {
            return estimate;
        }
        let whole = Budget::new(self.ctx.limits().argument_bytes);
        let quarters = if Arc::strong_count(&self.node) > 1 { 2 } else { 3 };
        let share = Budget {
            instrs: whole.instrs * quarters / 4,
            argument_bytes: whole.argument_bytes * quarters / 4,
        };
        let within_share = if is_source { None } else { cost_within(&self.node, estimate, share) };
        within_share.unwrap_or_else(|| {
            self.settle();
            self.node.cost()
        })
    }

    /// Evaluates if that is possible. If not, the vector stays pending, and its next read reports
    /// the error.
    pub(crate) fn settle(&self) {
        // A failed attempt walks the whole chain, so attempts get rarer as failures pile up.
        let depth = self.node.cost().depth;
        if depth <= 2 * Budget::MAX_INSTRS || depth.is_power_of_two() {
            let _ = self.eval();
        }
    }
}

/// A pending node's cost, or `None` if it exceeds the budget or keeps too many dead buffers alive.
#[inline]
fn cost_within(node: &Arc<Node>, estimate: Cost, budget: Budget) -> Option<Cost> {
    // Twice its own length, with slack for the rounding of buffers.
    let dead_allowed = (node.shape.len().saturating_mul(5) / 2).max(NEGLIGIBLE_ELEMENTS);
    let may_be_large = !budget.covers(estimate.instrs, estimate.argument_bytes)
        && estimate.unchecked >= CHECK_INTERVAL.min(estimate.depth);
    if !may_be_large && estimate.elements <= dead_allowed {
        return Some(estimate);
    }
    exact_cost_within(node, estimate, budget, dead_allowed)
}

fn exact_cost_within(node: &Arc<Node>, estimate: Cost, budget: Budget, dead_allowed: usize) -> Option<Cost> {
    let mut snapshot = Snapshot::new(budget);
    snapshot.add(node).ok()?;
    let (mut elements, mut dead) = (0, 0);
    for (id, entry) in snapshot.entries.iter().enumerate() {
        if let Some(view) = snapshot.view(id).filter(|view| snapshot.views_of(view).next() == Some(id)) {
            elements += entry.node.elements_held(view);
            dead += if snapshot.owns_buffer(id) { entry.node.elements_held(view) } else { 0 };
        }
    }
    let (instrs, argument_bytes) = (snapshot.instrs.len(), snapshot.argument_bytes);
    let exact = Cost { instrs, argument_bytes, elements, unchecked: 0, ..estimate };
    (dead <= dead_allowed).then_some(exact)
}

/// A pending node under `node` to evaluate first, when `node` is too large for one kernel.
pub(super) fn split_point(node: &Node) -> Option<Arc<Node>> {
    /// A long chain is evaluated in pieces of this depth.
    const PIECE: usize = 8;
    let deepest_input = |node: &Node| match node.state() {
        State::Pending(_, inputs) => {
            let inputs = inputs.iter().flatten().map(|input| (input.cost(), input));
            inputs
                .filter(|(cost, _)| cost.depth > 1)
                .max_by_key(|(cost, _)| (cost.depth, cost.instrs))
                .map(|(_, input)| input.clone())
        }
        State::Ready(_) => None,
    };
    let further =
        |node: &Arc<Node>| deepest_input(node).filter(|input| input.cost().depth > Budget::MAX_INSTRS);
    std::iter::successors(deepest_input(node), further).take(PIECE).last()
}
