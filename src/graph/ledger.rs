//! What a context knows of its graph: reductions that it has put off, and stores that it may give up.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use super::node::Node;
use super::{Expr, eval_together};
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
    jobs: AtomicU64,
}

impl Ledger {
    pub(super) fn next_job(&self) -> u64 {
        self.jobs.fetch_add(1, Ordering::Relaxed) + 1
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
        if self.node.cost().depth > 1 {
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
