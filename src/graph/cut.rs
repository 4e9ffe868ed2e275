//! Keeps pending graphs small, so that loops need no `eval`.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Expr;
use super::node::{Cost, Node, State};
use super::snapshot::{Budget, Snapshot};

/// Dead buffers with fewer elements than this are not worth a launch.
const NEGLIGIBLE_ELEMENTS: usize = 1 << 14;

/// Where a loop uses a vector twice, the estimates double at each turn. So they are only checked
/// again once the graph has grown this much deeper.
const CHECK_INTERVAL: usize = 8;

impl Expr {
    /// Evaluates an operand that is about to make a graph too large.
    ///
    /// One that the user still holds is cut sooner. That is where a loop's turn begins, so the
    /// loop repeats the same few programs. A source of lookups is always evaluated.
    #[inline(always)]
    pub(super) fn cost_after_cut(&self, is_source: bool) -> Cost {
        if self.node.region().is_some() { self.node.cost() } else { self.pending_cost_after_cut(is_source) }
    }

    fn pending_cost_after_cut(&self, is_source: bool) -> Cost {
        if self.node.is_deferred.load(Ordering::Relaxed) {
            self.ctx.start_deferred();
        }
        let estimate = self.node.cost();
        if estimate.depth == 0 {
            return estimate;
        }
        let is_oversized = self.len() > estimate.footprint;
        let quarters = if Arc::strong_count(&self.node) > 1 && !is_oversized { 2 } else { 3 };
        let share = Budget::new(self.ctx.limits().argument_bytes).quarters(quarters);
        let within_share = if is_source { None } else { cost_within(&self.node, estimate, share) };
        within_share.unwrap_or_else(|| self.cut(!is_source && is_oversized, share))
    }

    /// A broadcast is stored only if storing what it is made from does not help.
    fn cut(&self, is_oversized: bool, share: Budget) -> Cost {
        if is_oversized {
            under_broadcast(&self.node)
                .into_iter()
                .for_each(|node| Self { ctx: self.ctx.clone(), node }.settle());
            if let Some(cost) = exact_cost_within(&self.node, share, usize::MAX) {
                return cost;
            }
        }
        self.settle();
        self.node.cost()
    }

    /// Evaluates if that is possible. If not, the value stays pending, and its next read reports
    /// the error.
    pub fn settle(&self) {
        // A failed attempt walks the whole chain, so attempts get rarer as failures pile up.
        let depth = self.node.cost().depth;
        if depth <= 2 * Budget::MAX_NODES || depth.is_power_of_two() {
            let _ = self.eval();
        }
    }
}

/// A pending node's cost, or `None` if it exceeds the budget or keeps too many dead buffers alive.
#[inline]
fn cost_within(node: &Arc<Node>, estimate: Cost, budget: Budget) -> Option<Cost> {
    // Twice its largest input, with slack for the rounding of buffers.
    let dead_allowed = (estimate.footprint.saturating_mul(5) / 2).max(NEGLIGIBLE_ELEMENTS);
    let may_be_large = !budget.covers(estimate.instrs, estimate.argument_bytes)
        && estimate.unchecked >= CHECK_INTERVAL.min(estimate.depth);
    if !may_be_large && estimate.elements <= dead_allowed {
        return Some(estimate);
    }
    exact_cost_within(node, budget, dead_allowed)
}

fn exact_cost_within(node: &Arc<Node>, budget: Budget, dead_allowed: usize) -> Option<Cost> {
    let mut snapshot = Snapshot::new(budget);
    snapshot.add(node).ok().filter(|_| snapshot.sources_needed.is_empty())?;
    let (mut elements, mut dead) = (0, 0);
    for (id, member) in snapshot.members.iter().enumerate() {
        if let Some(buffer) = member.buffer().filter(|buffer| snapshot.readers_of(buffer).next() == Some(id))
        {
            elements += member.node.elements_held(buffer);
            dead += if snapshot.owns_buffer(id) { member.node.elements_held(buffer) } else { 0 };
        }
    }
    let (instrs, argument_bytes) = (snapshot.members.len(), snapshot.argument_bytes);
    (dead <= dead_allowed).then_some(Cost {
        instrs,
        argument_bytes,
        elements,
        only_buffer: 0,
        unchecked: 0,
        ..node.cost()
    })
}

/// The inputs that are more than a leaf to compute.
fn worked_inputs(node: &Node) -> Vec<Arc<Node>> {
    match node.state() {
        State::Pending(_, pending) => {
            pending.inputs.iter().flatten().filter(|input| input.cost().depth > 1).cloned().collect()
        }
        State::Ready(_) => Vec::new(),
    }
}

/// The first pending nodes under a broadcast that are no larger than their inputs.
fn under_broadcast(node: &Node) -> Vec<Arc<Node>> {
    let (mut found, mut visited) = (worked_inputs(node), 0);
    while visited < found.len().min(2 * Budget::MAX_NODES) {
        let further = if found[visited].is_oversized() { worked_inputs(&found[visited]) } else { Vec::new() };
        for input in further {
            if !found.iter().any(|known| Arc::ptr_eq(known, &input)) {
                found.push(input);
            }
        }
        visited += 1;
    }
    found.retain(|node| !node.is_oversized() && node.shape.rank() > 0);
    found
}

/// A pending node under `node` to evaluate first, when `node` is too large for one kernel.
pub(super) fn split_point(node: &Node) -> Option<Arc<Node>> {
    /// A long chain is evaluated in pieces of this depth.
    const PIECE: usize = 8;
    let deepest =
        |nodes: Vec<Arc<Node>>| nodes.into_iter().max_by_key(|node| (node.cost().depth, node.cost().instrs));
    let deepest_input = |node: &Node| deepest(under_broadcast(node)).or_else(|| deepest(worked_inputs(node)));
    let further =
        |node: &Arc<Node>| deepest_input(node).filter(|input| input.cost().depth > Budget::MAX_NODES);
    std::iter::successors(deepest_input(node), further).take(PIECE).last()
}
