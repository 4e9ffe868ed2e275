//! What a context knows of its graph: work that it has put off, and stores that it may give up.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use super::node::Node;
use super::{Expr, eval_together, journal};
use crate::context::Context;
use crate::shape::Few;
use crate::threads::lock;

/// The most reductions that wait for each other.
const MAX_DEFERRED: usize = 8;

#[derive(Default)]
pub(crate) struct Ledger {
    /// Reductions to a scalar, and how many elements each of them folds.
    deferred: Mutex<(Few<Weak<Node>, MAX_DEFERRED>, usize)>,
    has_deferred: AtomicBool,
    spares: Mutex<Vec<Weak<Node>>>,
    /// Results of `+=` and the like that wait for other work to join them.
    updates: Mutex<Vec<Weak<Node>>>,
    jobs: AtomicU64,
    nodes: AtomicU64,
}

impl Ledger {
    pub(super) fn next_job(&self) -> u64 {
        self.jobs.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(super) fn next_node(&self) -> u64 {
        self.nodes.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(super) fn last_node(&self) -> u64 {
        self.nodes.load(Ordering::Relaxed)
    }

    pub(super) fn note_update(&self, node: &Arc<Node>) {
        node.is_due.store(true, Ordering::Relaxed);
        let mut updates = lock(&self.updates);
        if updates.len() == updates.capacity() {
            updates.retain(|node| node.strong_count() > 0);
        }
        updates.push(Arc::downgrade(node));
    }

    pub(super) fn note_spares(&self, nodes: Vec<Weak<Node>>) {
        for node in nodes {
            let mut spares = lock(&self.spares);
            if spares.len() == spares.capacity() {
                spares.retain(|node| node.strong_count() > 0);
            }
            spares.push(node);
        }
    }

    /// Frees what was stored only to save computing it again.
    pub fn give_up_spares(&self) {
        let spares = std::mem::take(&mut *lock(&self.spares));
        spares.iter().filter_map(Weak::upgrade).for_each(|node| node.set_spare(None));
    }
}

impl Expr {
    /// Puts off a reduction of `len` elements until the context next does anything else, so that
    /// those that follow it share its pass. Any longer, and it would keep its inputs alive.
    pub fn deferred(self, len: usize) -> Self {
        let ledger = self.ctx.ledger();
        let can_join = |(waiting, their_len): &(Few<_, MAX_DEFERRED>, usize)| {
            *their_len == len && waiting.len() < MAX_DEFERRED
        };
        if !can_join(&lock(&ledger.deferred)) {
            self.ctx.start_deferred();
        }
        if self.node.is_work() {
            let (waiting, their_len) = &mut *lock(&ledger.deferred);
            waiting.push(Arc::downgrade(&self.node));
            *their_len = len;
            self.node.is_deferred.store(true, Ordering::Relaxed);
            ledger.has_deferred.store(true, Ordering::Relaxed);
        }
        self
    }
}

impl Context {
    /// Queues what this thread has put off, before something other than a job takes memory.
    pub(crate) fn catch_up(&self) {
        self.start_deferred();
        journal::review(self, &[], Vec::new());
    }

    /// Queues what any thread has put off.
    pub(crate) fn start_all(&self) {
        self.start_deferred();
        self.start_updates();
    }

    pub(crate) fn start_updates(&self) {
        let mut updates = std::mem::take(&mut *lock(&self.ledger().updates));
        updates.retain(|node| node.upgrade().is_some_and(|node| node.is_pending()));
        if !updates.is_empty() {
            journal::review(self, &[], updates);
        }
    }

    /// Queues the reductions that were put off. One that fails stays pending, and its read says why.
    #[inline]
    pub(crate) fn start_deferred(&self) {
        let ledger = self.ledger();
        if ledger.has_deferred.load(Ordering::Relaxed) {
            ledger.has_deferred.store(false, Ordering::Relaxed);
            let waiting = std::mem::take(&mut lock(&ledger.deferred).0);
            let values: Few<_, 2> = waiting
                .iter()
                .filter_map(Weak::upgrade)
                .map(|node| Expr { ctx: self.clone(), node })
                .collect();
            values.iter().for_each(|value| value.node.is_deferred.store(false, Ordering::Relaxed));
            let _ = eval_together(&values);
        }
    }
}
