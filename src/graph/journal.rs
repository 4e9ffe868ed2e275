//! Keeps pending graphs small, so that loops need no `eval`.
//!
//! Each thread notes the nodes that it makes. When there are many, or when it next runs a job or takes
//! memory, it reviews them. What a review finds still pending is *stale* from then on.

use std::cell::{Cell, RefCell};
use std::hash::Hasher;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use rustc_hash::FxHasher;

use super::Expr;
use super::node::{Inputs, Node, Recipe};
use super::review::{Company, Cuts, Findings, NEGLIGIBLE_BYTES, Review, cut_early};
use super::snapshot::Budget;
use crate::context::Context;
use crate::shape::Few;

/// So many nodes show several turns of any body that fits a kernel.
const MANY_NODES: usize = 1024;

/// Work of this weight takes long to compile, so it is cut if it repeats itself.
const HEAVY: usize = 384;

/// About the most reviews in a loop's turn.
const REVIEWS_PER_TURN: u8 = 4;

/// The most contexts that a thread keeps a journal for.
const MAX_JOURNALS: usize = 16;

#[derive(Default)]
struct Journal {
    /// The address of its context's ledger.
    owner: usize,
    /// The nodes since the last review, after those that it found held.
    nodes: Vec<Weak<Node>>,
    inherited: usize,
    /// The serial number of the last stale node, and of the last of all.
    stale_until: u64,
    latest: u64,
    /// How many nodes are noted before the next cut, beyond the usual. It grows while cuts fail.
    patience: usize,
    /// For how many more reviews a loop is taken to go on, unless they see it again.
    looping: u8,
    /// If the last job was an update: the address of its result, and its [`signature`].
    last_update: Option<(usize, u64)>,
    /// Whether the last job was for a scalar or a fold, as in a loop whose next reduction could do its updates.
    has_reduced: bool,
    recent: Recent,
}

/// About the nodes since the last review.
#[derive(Clone, Copy, Default)]
struct Recent {
    weight: usize,
    /// References among them.
    links: usize,
    loaded_bytes: usize,
    builds_on_stale: bool,
    has_updates: bool,
    has_scalar_updates: bool,
    were_cut: bool,
}

thread_local! {
    static JOURNALS: RefCell<Vec<Journal>> = const { RefCell::new(Vec::new()) };
    static IS_PAUSED: Cell<bool> = const { Cell::new(false) };
}

/// While one lives, this thread notes and reviews nothing, and its updates stay pending.
pub(super) struct Pause(bool);

impl Pause {
    pub fn new() -> Self {
        Self(IS_PAUSED.replace(true))
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        IS_PAUSED.set(self.0);
    }
}

fn paused<T>(work: impl FnOnce() -> T) -> T {
    let _pause = Pause::new();
    work()
}

pub(super) fn is_paused() -> bool {
    IS_PAUSED.get()
}

/// `None` during a pause, or once the thread is ending. `work` must run no job.
#[inline]
fn with_journal<T>(ctx: &Context, work: impl FnOnce(&mut Journal) -> T) -> Option<T> {
    let owner = std::ptr::from_ref(ctx.ledger()).addr();
    let with_all = |journals: &RefCell<Vec<Journal>>| {
        let mut journals = journals.borrow_mut();
        let place = journals.iter().position(|journal| journal.owner == owner).unwrap_or_else(|| {
            journals.truncate(MAX_JOURNALS - 1);
            journals.insert(0, Journal { owner, ..Journal::default() });
            0
        });
        // A new context may lie where an old one did.
        if journals[place].latest > ctx.ledger().last_node() {
            journals[place] = Journal { owner, ..Journal::default() };
        }
        work(&mut journals[place])
    };
    if is_paused() { None } else { JOURNALS.try_with(with_all).ok() }
}

/// Makes a node from its inputs and its serial number.
#[inline(always)]
pub(super) fn record(
    ctx: &Context,
    inputs: Inputs,
    make: impl FnOnce(Inputs, u64) -> Arc<Node>,
) -> Arc<Node> {
    let (mut serials, mut loaded_bytes, mut draws) = (Few::<u64, 4>::new(), 0usize, 0);
    for input in &inputs {
        match input.region() {
            Some(region) => loaded_bytes = loaded_bytes.saturating_add(region.buffer.capacity()),
            None if input.is_work() => serials.push(input.serial),
            None if input.serial == 0 => draws += input.weight(),
            None => {}
        }
    }
    let node = make(inputs, ctx.ledger().next_node());
    let is_long = with_journal(ctx, |journal| {
        let (recent, links) =
            (&mut journal.recent, serials.iter().filter(|&&serial| serial > journal.stale_until).count());
        recent.links += links;
        recent.builds_on_stale |= links < serials.len();
        recent.loaded_bytes = recent.loaded_bytes.saturating_add(loaded_bytes);
        recent.weight = recent.weight.saturating_add(node.weight()).saturating_add(draws);
        journal.latest = node.serial;
        journal.nodes.push(Arc::downgrade(&node));
        journal.nodes.len() - journal.inherited >= MANY_NODES + journal.patience
    });
    if is_long == Some(true) {
        cut_unfinished(ctx, &node);
    }
    node
}

#[cold]
fn cut_unfinished(ctx: &Context, newest: &Arc<Node>) {
    let nodes = with_journal(ctx, |journal| std::mem::take(&mut journal.nodes)).unwrap_or_default();
    let Cuts { were_cut, has_worked, kept } = paused(|| cut_early(ctx, nodes, newest));
    with_journal(ctx, |journal| {
        (journal.inherited, journal.nodes) = (kept.len(), kept);
        journal.patience = if has_worked { 0 } else { 2 * journal.patience + MANY_NODES };
        journal.recent.were_cut |= were_cut;
    });
}

/// Reviews the journal before a job on `roots`, or with none, before something else. `updates` may be
/// other threads'.
#[inline]
pub(super) fn review(ctx: &Context, roots: &[Arc<Node>], updates: Vec<Weak<Node>>) -> Company {
    let taken = with_journal(ctx, |journal| {
        let (recent, stale_until) = (
            std::mem::take(&mut journal.recent),
            std::mem::replace(&mut journal.stale_until, journal.latest),
        );
        let is_long = recent.were_cut
            || recent.weight >= HEAVY
            || journal.nodes.len() - journal.inherited >= Budget::MAX_NODES / 2;
        let may_hoard = roots.is_empty() && recent.loaded_bytes > NEGLIGIBLE_BYTES;
        let was_looping = journal.looping > 0;
        journal.looping = journal.looping.saturating_sub(1);
        (journal.inherited, journal.last_update) = (0, None);
        let is_total =
            |root: &Arc<Node>| root.shape.rank() == 0 || matches!(root.recipe, Some(Recipe::Fold { .. }));
        journal.has_reduced = roots.first().map_or(journal.has_reduced, is_total);
        if is_long
            || may_hoard
            || was_looping
            || recent.builds_on_stale
            || recent.has_updates
            || recent.has_scalar_updates
            || !updates.is_empty()
        {
            let nodes = std::mem::take(&mut journal.nodes).into_iter().chain(updates).collect();
            return Some(Review {
                ctx,
                roots,
                nodes,
                stale_until,
                is_long,
                were_cut: recent.were_cut,
                was_looping,
            });
        }
        journal.nodes.clear();
        None
    });
    taken.flatten().map_or_else(Company::default, carry_out)
}

#[inline(never)]
fn carry_out(review: Review<'_>) -> Company {
    let ctx = review.ctx;
    let Findings { company, is_looping, kept } = paused(|| review.run());
    with_journal(ctx, |journal| {
        (journal.inherited, journal.nodes) = (kept.len(), kept);
        journal.looping = if is_looping { REVIEWS_PER_TURN } else { journal.looping };
    });
    company
}

/// Evaluates the result of `+=` or the like, whose target lay at the address `old`. It does so at
/// once unless other work is pending or has just been updated, which suggests a loop whose turn could
/// be one kernel. Then it waits for the next review.
pub(super) fn evaluate_update(value: &Expr, old: usize) {
    let (ctx, node) = (&value.ctx, &value.node);
    if value.is_scalar() {
        // It is never worth a launch of its own.
        node.is_due.store(true, Ordering::Relaxed);
        with_journal(ctx, |journal| journal.recent.has_scalar_updates = true);
        return;
    }
    let alone = with_journal(ctx, |journal| {
        let recent = &journal.nodes[journal.inherited..];
        let is_alone = !journal.recent.has_updates
            && !journal.recent.were_cut
            && !journal.has_reduced
            && recent.iter().map(Weak::strong_count).sum::<usize>() <= journal.recent.links + 1;
        let signature = is_alone.then(|| signature(recent, old));
        let signature =
            signature.filter(|&signature| journal.last_update.is_none_or(|last| last == (old, signature)));
        journal.recent.has_updates |= signature.is_none();
        signature
    });
    match alone {
        Some(Some(signature)) => {
            value.settle();
            with_journal(ctx, |journal| journal.last_update = Some((Arc::as_ptr(node).addr(), signature)));
        }
        Some(None) => ctx.ledger().note_update(node),
        None if is_paused() => {}
        None => value.settle(),
    }
}

/// What an update computes, and from what, apart from its target.
fn signature(nodes: &[Weak<Node>], target: usize) -> u64 {
    let mut hasher = FxHasher::default();
    for node in nodes.iter().filter_map(Weak::upgrade) {
        hasher.write_usize(if let Some(Recipe::Apply(op)) = node.recipe { op as usize } else { 0 });
        node.for_each_input(|input| match input.recipe {
            Some(Recipe::Constant(value)) => hasher.write(value.bytes()),
            _ if input.is_pending() || Arc::as_ptr(input).addr() == target => {}
            _ => hasher.write_usize(Arc::as_ptr(input).addr()),
        });
    }
    hasher.finish()
}
