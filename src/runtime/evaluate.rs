//! One evaluation: walks and plans under the context's lock, claims the nodes that will change, and runs the
//! plan outside. Claims are taken all at once and a plan always runs to its end, so threads cannot hold each
//! other up for ever.

use std::sync::atomic::Ordering;
use std::sync::{Arc, MutexGuard};

use super::flush::Scope;
use super::{Backlog, Expr, Pass, Tracing};
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::graph::{Claim, Graph, Node, Stop, Walk};
use crate::ir::schedule::{KernelKey, Limits};
use crate::plan::{Budget, Fate, Plan, Request, Step, plan};
use crate::runtime::Context;
use crate::shape::Few;

/// The most elements that are computed, even if they never need a buffer.
const MAX_LEN: u64 = 1 << 40;

/// A chain that cannot be evaluated is given up at this length, before it fills the host's memory.
const LONGEST_CHAIN: u32 = 1 << 19;

/// The same if the context could never hold its result.
const LONGEST_HOPELESS_CHAIN: u32 = 1 << 11;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    /// The caller reports any failure.
    Asked(Pass),
    /// The roots stay pending after a failure, and their next read reports it.
    Unasked,
    /// There are many new nodes.
    Growth,
    /// So many bytes are about to be allocated.
    Allocation(usize),
}

impl Expr {
    /// Queues the work that gives this value a place in a buffer.
    pub fn eval(&self) -> Result<()> {
        self.eval_in(Pass::First)
    }

    pub fn eval_in(&self, pass: Pass) -> Result<()> {
        self.ctx.evaluate(&[&self.node], Occasion::Asked(pass))
    }

    /// Refuses a length that would take hours, before any memory is asked for.
    pub fn check_len(&self) -> Result<()> {
        self.ctx.check_len(&self.node)
    }

    /// What evaluating this value would do on a GPU, or on a device with these limits. Nothing is launched.
    pub fn rehearse(&self, limits: Limits) -> Result<Plan> {
        let (mut backlog, budget) = (self.ctx.backlog(), Budget::new(limits, false, self.ctx.pool().room()));
        loop {
            let mut walk = Walk::new(false);
            match walk.add(self.node.clone()) {
                Ok(root) => {
                    let request = Request {
                        roots: &[root],
                        ends: [walk.len(); 2],
                        pass: Pass::First,
                        is_unfinished: false,
                    };
                    return plan(&walk.finish(), &request, budget);
                }
                Err(stop) => backlog = self.ctx.wait_out(stop, backlog)?,
            }
        }
    }

    /// The first kernel of that. `None` if nothing is pending.
    pub fn next_kernel_key(&self, limits: Limits) -> Option<KernelKey> {
        let mut workload = self.rehearse(limits).ok()?.steps.iter().find_map(Step::kernel)?.workload.clone();
        let largest = self.node.bytes().max(self.node.footprint().saturating_mul(self.dtype().size()));
        workload.allow_for(largest);
        Some(workload.kernel_key(Some(limits)))
    }
}

/// Evaluates values of the same context and shape in one kernel, as far as they fit.
pub(crate) fn eval_together<'a>(values: impl IntoIterator<Item = &'a Expr>) -> Result<()> {
    eval_together_in(values, Pass::First)
}

pub(crate) fn eval_together_in<'a>(values: impl IntoIterator<Item = &'a Expr>, pass: Pass) -> Result<()> {
    by_context(values, Occasion::Asked(pass))
}

/// The same for a call that reports no errors. After a failure they stay pending, and their next read tries again.
pub(crate) fn try_eval_together<'a>(values: impl IntoIterator<Item = &'a Expr>) -> bool {
    by_context(values, Occasion::Unasked).is_ok()
}

fn by_context<'a>(values: impl IntoIterator<Item = &'a Expr>, occasion: Occasion) -> Result<()> {
    let mut rest: Few<_, 4> = values.into_iter().collect();
    while let Some(&Expr { ctx, .. }) = rest.first().as_ref() {
        let roots: Few<_, 4> =
            rest.iter().filter(|value| value.ctx == *ctx).map(|value| &value.node).collect();
        rest.retain(|value| value.ctx != *ctx);
        ctx.evaluate(&roots, occasion)?;
    }
    Ok(())
}

/// A failed attempt, and whether it did or held anything that it can do without.
struct Failure {
    cause: Error,
    had_options: bool,
}

impl From<Error> for Failure {
    fn from(cause: Error) -> Self {
        Self { cause, had_options: false }
    }
}

impl Context {
    pub(crate) fn budget(&self, room: usize) -> Budget {
        Budget::new(self.limits(), self.device().info().is_none(), room)
    }

    fn check_len(&self, node: &Node) -> Result<()> {
        let (len, bytes) = (node.len(), node.len() as u128 * node.dtype.size() as u128);
        ensure!(
            len as u64 <= MAX_LEN,
            OutOfMemory,
            "cannot compute {len} elements ({bytes} bytes, with {} in use): the limit is {MAX_LEN} elements",
            self.pool().usage().live
        );
        Ok(())
    }

    pub(super) fn evaluate(&self, roots: &[&Arc<Node>], occasion: Occasion) -> Result<()> {
        self.check_not_lost()?;
        if roots.iter().any(|root| Tracing::defers(root)) {
            let others: Few<_, 4> = roots.iter().copied().filter(|root| !Tracing::defers(root)).collect();
            return if others.is_empty() { Ok(()) } else { self.evaluate(&others, occasion) };
        }
        Tracing::note_evaluation();
        if occasion != Occasion::Growth {
            self.start_reductions();
        }
        if !roots.is_empty() && self.keep_if_stored(roots) {
            return Ok(());
        }
        roots.iter().try_for_each(|root| self.check_len(root))?;
        let mut outcome = self.attempt(roots, occasion, false);
        if let Err(Failure { cause, had_options }) = &outcome
            && (self.evict() && cause.kind() == ErrorKind::OutOfMemory || *had_options)
            && !roots.is_empty()
        {
            // What was only to save work is gone by now, and is not tried again.
            outcome = self.attempt(roots, occasion, true).inspect_err(|_| _ = self.evict());
        }
        outcome.map_err(|failure| failure.cause).and_then(|()| self.pace())
    }

    /// Whether all these have a place. Then none of them is evictable any more.
    fn keep_if_stored(&self, nodes: &[&Arc<Node>]) -> bool {
        nodes.iter().all(|node| node.len() == 0 || node.has_changed() || node.recipe.is_view()) && {
            let _lock = self.backlog();
            nodes
                .iter()
                .all(|node| node.len() == 0 || node.place().inspect(|(base, _)| base.keep()).is_some())
        }
    }

    /// If it `is_frugal`, it stores nothing that it can do without.
    fn attempt(&self, roots: &[&Arc<Node>], occasion: Occasion, is_frugal: bool) -> Result<(), Failure> {
        let (pass, extra) = match occasion {
            Occasion::Asked(pass) => (pass, 0),
            Occasion::Unasked => (Pass::First, 0),
            Occasion::Growth => (Pass::Later, 0),
            Occasion::Allocation(bytes) => (Pass::Later, bytes),
        };
        let mut scope = match occasion {
            _ if is_frugal || Tracing::is_on() => Scope::Roots,
            Occasion::Asked(Pass::Later) => Scope::Roots,
            Occasion::Allocation(_) => Scope::All,
            _ => Scope::Recent,
        };
        let (live, room) = self.pool().live_and_room();
        let mut budget = self.budget(if is_frugal { 0 } else { room });
        budget.is_short = extra > room;

        let mut backlog = self.backlog();
        let (mut graph, ids, plan) = loop {
            let mut walk = Walk::new(scope == Scope::All);
            walk.limit = if occasion == Occasion::Unasked { backlog.walk_limit() } else { usize::MAX };
            let ids = match roots.iter().map(|&root| walk.add(root.clone())).collect::<Result<Few<_, 4>, _>>()
            {
                Ok(ids) => ids,
                Err(stop) => {
                    drop(walk);
                    backlog = self.wait_out(stop, backlog)?;
                    continue;
                }
            };
            let (asked, own) = (walk.len(), backlog.add_to(&mut walk, scope));
            let graph = walk.finish();
            let is_unfinished = occasion == Occasion::Growth;
            let ends = [asked, if pass == Pass::First || is_unfinished { own } else { asked }];
            let planned =
                backlog.plans.plan(&graph, &Request { roots: &ids, ends, pass, is_unfinished }, budget);
            #[cfg(feature = "__seams")]
            self.count_visits(graph.0.len() + planned.as_ref().map_or(0, |plan| plan.visits));
            if let Ok(plan) = &planned
                && scope < Scope::All
                && !is_frugal
            {
                budget.is_short = plan.peak > room;
                let is_growing = plan.peak > 0 && backlog.is_over_watermark(live.saturating_add(plan.peak));
                if budget.is_short || is_growing || plan.has_unseen_readers && backlog.has_few_older() {
                    scope = Scope::All;
                    continue;
                }
            }
            backlog.review(&graph, scope);
            let had_options = graph.0.len() > asked;
            if planned.is_err() && !matches!(occasion, Occasion::Asked(_)) {
                backlog.debt = graph.0.len();
            }
            break (graph, ids, planned.map_err(|cause| Failure { cause, had_options })?);
        };
        if scope == Scope::All && !plan.frees_memory && !budget.is_short {
            backlog.raise_watermark(live.saturating_add(plan.peak).saturating_add(extra));
        }

        let outputs = || plan.steps.iter().flat_map(|step| &step.outputs);
        let had_options = outputs().any(|output| !ids.contains(&output.entry));
        let has_evictable = outputs().any(|output| matches!(output.fate, Fate::Stored(1..)));
        let changed = outputs().flat_map(|output| [Some(output.entry), output.buffer.ok()]).flatten();
        for id in changed.chain(plan.steps.iter().flat_map(|step| step.dead.iter().copied())) {
            if !graph.0[id].is_inner {
                graph.0[id].node.set_claim(Claim::of_this_thread());
            }
        }
        drop(backlog);

        let claims = Claims { ctx: self, graph: &mut graph, has_evictable };
        let outcome = self.execute(claims.graph, &plan.steps);
        drop(claims);
        if let Err(cause) = outcome {
            if !matches!(occasion, Occasion::Asked(_)) {
                self.backlog().debt = graph.0.len();
                self.give_up_long_chains(&graph, &cause);
            }
            return Err(Failure { cause, had_options });
        }
        for &(id, computed, is_held) in &plan.pending {
            let node = &graph.0[id].node;
            node.computed.fetch_add(computed.min(1 << 48), Ordering::Relaxed);
            node.has_waited.fetch_or(is_held, Ordering::Relaxed);
        }
        if has_evictable {
            self.keep_if_stored(roots);
        }
        Ok(())
    }

    /// Waits for the thread that has stopped a walk.
    fn wait_out<'a>(
        &'a self,
        stop: Stop,
        backlog: MutexGuard<'a, Backlog>,
    ) -> Result<MutexGuard<'a, Backlog>> {
        match stop {
            Stop::TooLong => Err(error!(OutOfMemory, "an earlier evaluation has failed")),
            Stop::Claimed(claim) if claim == Claim::of_this_thread() => Err(error!(
                InvalidInput,
                "cannot evaluate a vector from a tracing callback of its own launch"
            )),
            Stop::Claimed(_) => Ok(self.wait_for_claims(backlog)),
        }
    }

    /// Replaces held chains that are too long to keep by the error that they have met.
    fn give_up_long_chains(&self, graph: &Graph, cause: &Error) {
        let (_lock, (live, room)) = (self.backlog(), self.pool().live_and_room());
        let mut depths = Vec::<u32>::with_capacity(graph.0.len());
        for entry in &graph.0 {
            let (node, below) = (&entry.node, entry.inputs.iter().map(|&input| depths[input as usize]).max());
            let depth = if node.has_changed() { 0 } else { below.unwrap_or(0) + 1 };
            let longest =
                if node.bytes() > live.saturating_add(room) { LONGEST_HOPELESS_CHAIN } else { LONGEST_CHAIN };
            if depth > longest && entry.is_held && node.claim() == Claim::NONE {
                let message = format!("{cause}. A chain of {depth} operations waited for that, and is lost");
                node.lose(Error::new(cause.kind(), message));
            }
            depths.push(depth);
        }
    }
}

/// Gives up the thread's claims on a graph's nodes, even if a tracing callback panics.
struct Claims<'a> {
    ctx: &'a Context,
    graph: &'a mut Graph,
    has_evictable: bool,
}

impl Drop for Claims<'_> {
    fn drop(&mut self) {
        let (mut backlog, own) = (self.ctx.backlog(), Claim::of_this_thread());
        for entry in self.graph.0.iter().filter(|entry| entry.node.claim() == own) {
            entry.node.set_claim(Claim::NONE);
            if self.has_evictable && entry.generation > 0 {
                backlog.note_evictable(&entry.node);
            }
        }
        self.ctx.wake_waiters(&mut backlog);
    }
}
