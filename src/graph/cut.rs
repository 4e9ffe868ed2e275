//! Keeps pending graphs small, so that loops need no `eval`.

use std::sync::Arc;

use super::Array;
use super::node::{Cost, Node, State};
use super::snapshot::{Budget, Snapshot};

/// Dead buffers with fewer elements than this are not worth a launch.
const NEGLIGIBLE_ELEMENTS: usize = 1 << 14;

impl Array {
    /// Evaluates an operand that is about to make a graph too large.
    ///
    /// One that the user still holds is cut sooner. That is where a loop's turn begins, so the
    /// loop repeats the same few programs.
    pub(super) fn cut_if_overgrown(&self) {
        let whole = Budget::new(self.ctx.limits().argument_bytes);
        let quarters = if Arc::strong_count(&self.node) > 1 { 2 } else { 3 };
        let share = Budget {
            instrs: whole.instrs * quarters / 4,
            argument_bytes: whole.argument_bytes * quarters / 4,
        };
        if is_overgrown(&self.node, share) {
            self.settle();
        }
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

fn is_overgrown(node: &Arc<Node>, budget: Budget) -> bool {
    // Twice its own length, with slack for the rounding of buffers.
    let dead_allowed = (node.shape.len().saturating_mul(5) / 2).max(NEGLIGIBLE_ELEMENTS);
    let estimate = node.cost();
    if estimate.depth == 0
        || budget.covers(estimate.instrs, estimate.argument_bytes) && estimate.elements <= dead_allowed
    {
        return false;
    }

    let mut snapshot = Snapshot::new(budget);
    if snapshot.add(node).is_err() {
        return true;
    }
    if let State::Pending(pending) = &mut *node.state() {
        pending.cost =
            Cost { instrs: snapshot.instrs.len(), argument_bytes: snapshot.argument_bytes, ..pending.cost };
    }
    let dead = snapshot.entries.iter().enumerate().filter_map(|(id, entry)| {
        let view = snapshot.view(id).filter(|view| snapshot.views_of(view).next() == Some(id))?;
        snapshot.owns_buffer(id).then(|| entry.node.elements_held(view))
    });
    dead.sum::<usize>() > dead_allowed
}

/// A pending node under `node` to evaluate first, when `node` is too large for one kernel.
pub(super) fn split_point(node: &Node) -> Option<Arc<Node>> {
    /// A long chain is evaluated in pieces of this depth.
    const PIECE: usize = 8;
    let deepest_input = |node: &Node| match &*node.state() {
        State::Pending(pending) => {
            let inputs = pending.inputs.iter().flatten().map(|input| (input.cost(), input));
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
