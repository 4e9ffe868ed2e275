//! Decides which of a [journal](super::journal)'s nodes are stored now, or along with the next job.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::cut::MAX_STATE;
use super::job::{Pass, count_that_fit, store_all};
use super::node::Node;
use super::snapshot::Budget;
use super::survey::{Entry, Survey};
use crate::context::Context;
use crate::sorting::sort_by_number;

/// Dead buffers with fewer bytes than this are not worth a launch.
pub(super) const NEGLIGIBLE_BYTES: usize = 1 << 16;

fn survey(nodes: &[Weak<Node>], roots: &[Arc<Node>]) -> Option<Survey> {
    Survey::new(nodes.iter().filter_map(Weak::upgrade).chain(roots.iter().cloned()))
}

/// The latest of the entries that are held, from which all that still matters can be found again.
fn held(survey: &Survey) -> Vec<Weak<Node>> {
    let held = survey.entries.iter().rev().filter(|entry| entry.is_held);
    held.take(4 * MAX_STATE).map(|entry| Arc::downgrade(&entry.node)).collect()
}

/// Each piece is let go of before the next runs, which can then take over its buffers.
fn store_pieces(ctx: &Context, pieces: Vec<Vec<Arc<Node>>>) -> bool {
    pieces.into_iter().all(|piece| store_all(ctx, &piece, Pass::Later, &[]).is_ok())
}

pub(super) struct Cuts {
    pub were_cut: bool,
    pub has_worked: bool,
    pub kept: Vec<Weak<Node>>,
}

/// Stores pieces of work that is still being written.
pub(super) fn cut_early(ctx: &Context, nodes: Vec<Weak<Node>>, newest: &Arc<Node>) -> Cuts {
    let is_deep = |node: &Node| node.summary().depth > Budget::MAX_NODES;
    let (pieces, kept) = survey(&nodes, &[]).map_or_else(Default::default, |survey| {
        let is_too_large = survey.entries.iter().any(|entry| is_deep(&entry.node));
        (survey.pieces(Budget::of(ctx), false, is_too_large), held(&survey))
    });
    drop(nodes);
    let were_cut = !pieces.is_empty();
    let fallback = (!were_cut && is_deep(newest) && newest.is_storable()).then(|| vec![vec![newest.clone()]]);
    let has_worked = store_pieces(ctx, fallback.unwrap_or(pieces));
    Cuts { were_cut, has_worked, kept }
}

/// Nodes for a job to store as well, if its kernels can do that in passing.
#[derive(Default)]
pub(super) struct Company {
    pub nodes: Vec<Weak<Node>>,
    /// Those that must be stored in any case.
    due: Vec<Weak<Node>>,
}

impl Company {
    /// Stores what the job has left. After a failure it stays pending, and its read says why.
    pub fn finish(self, ctx: &Context) {
        let due: Vec<_> =
            self.due.iter().filter_map(Weak::upgrade).filter(|node| node.is_pending()).collect();
        if store_all(ctx, &due, Pass::Later, &self.nodes).is_err() {
            due.iter().for_each(|node| node.is_due.store(false, Ordering::Relaxed));
        }
    }
}

/// What a journal knows of its nodes, before a job on the roots, or with none before something else.
pub(super) struct Review<'a> {
    pub ctx: &'a Context,
    pub roots: &'a [Arc<Node>],
    pub nodes: Vec<Weak<Node>>,
    pub stale_until: u64,
    pub is_long: bool,
    pub were_cut: bool,
    pub was_looping: bool,
}

#[derive(Default)]
pub(super) struct Findings {
    pub company: Company,
    pub is_looping: bool,
    /// The nodes for the journal to go on with.
    pub kept: Vec<Weak<Node>>,
}

fn bytes<'a>(entries: impl IntoIterator<Item = &'a &'a Entry>) -> usize {
    entries.into_iter().fold(0, |all, entry| entry.node.bytes().saturating_add(all))
}

impl Review<'_> {
    pub fn run(mut self) -> Findings {
        let ctx = self.ctx;
        if self.is_long {
            let is_too_large = count_that_fit(ctx, self.roots) < self.roots.len();
            let pieces = survey(&self.nodes, self.roots)
                .map(|survey| survey.pieces(Budget::of(ctx), true, is_too_large));
            let pieces = pieces.unwrap_or_default();
            self.were_cut |= !pieces.is_empty();
            store_pieces(ctx, pieces);
        }
        let Some(survey) = survey(&self.nodes, self.roots) else { return Findings::default() };
        let stale = survey.entries.partition_point(|entry| entry.node.serial <= self.stale_until);
        let weak =
            |entries: &[&Entry]| entries.iter().map(|entry| Arc::downgrade(&entry.node)).collect::<Vec<_>>();
        let (state, hoarders) = (self.state(&survey, stale), self.hoarders(&survey, stale));
        let is_scalar = |entry: &Entry| entry.node.shape.rank() == 0;
        // These would make each turn's kernel longer than the last.
        let mut chains = self.carried(&survey, stale);
        chains
            .retain(|entry| !entry.is_held && (is_scalar(entry) || !state.is_empty() && entry.is_repeated()));
        let is_looping = !state.is_empty() || !chains.is_empty() || self.were_cut;
        let (mut due, mut scalars) = (chains, Vec::new());
        for entry in survey.entries.iter().filter(|entry| entry.is_held && !self.is_root(entry)) {
            match (is_scalar(entry), entry.node.is_due.load(Ordering::Relaxed)) {
                (true, is_due) if entry.node.is_storable() && (is_due || is_looping || self.was_looping) => {
                    scalars.push(entry)
                }
                (false, true) => due.push(entry),
                _ => {}
            }
        }
        let is_looping = is_looping || scalars.iter().any(|entry| entry.keeps_dead);
        let mut all = [&state[..], &due[..], &scalars[..]].concat();
        sort_by_number(&mut all, |entry| entry.node.serial.into());
        all.dedup_by_key(|entry| entry.node.serial);
        let company = Company { nodes: weak(&all), due: [weak(&due), weak(&hoarders)].concat() };
        let kept = if is_looping || self.was_looping { held(&survey) } else { Vec::new() };
        drop(survey);
        let company = if self.roots.is_empty() {
            company.finish(ctx);
            Company::default()
        } else {
            company
        };
        Findings { company, is_looping, kept }
    }

    fn is_root(&self, entry: &Entry) -> bool {
        self.roots.iter().any(|root| Arc::ptr_eq(root, &entry.node))
    }

    /// The held entries that keep dead buffers alive.
    fn holders<'a>(&self, survey: &'a Survey) -> Vec<&'a Entry> {
        let is_holder = |entry: &&Entry| entry.is_held && entry.keeps_dead && entry.node.is_storable();
        survey.entries.iter().filter(is_holder).filter(|entry| !self.is_root(entry)).collect()
    }

    /// The stale entries that later ones are built on, unless they cost nothing to keep as they are.
    fn carried<'a>(&self, survey: &'a Survey, stale: usize) -> Vec<&'a Entry> {
        survey
            .crossing(stale)
            .map(|(_, entry)| entry)
            .filter(|entry| !entry.is_held || entry.keeps_dead)
            .collect()
    }

    /// A loop's state. Once the loop has stopped or a vector is asked for, that is what the user holds. At
    /// a reduction, what the user holds may be temporary, so the state is stored one job late, when its
    /// uses are known.
    fn state<'a>(&self, survey: &'a Survey, stale: usize) -> Vec<&'a Entry> {
        let is_for_vectors = self.roots.iter().any(|root| root.shape.rank() > 0);
        let has_stopped = self.was_looping
            && (is_for_vectors
                || survey.entries[stale..].iter().all(|entry| !entry.is_held || self.is_root(entry)));
        let is_affordable = |state: &Vec<&Entry>| {
            (1..=MAX_STATE).contains(&state.len()) && bytes(state) <= self.ctx.pool().room() / 2
        };
        let pays = |state: &Vec<&Entry>| {
            self.was_looping
                || state.iter().any(|entry| entry.is_repeated())
                || bytes(state) / 2 <= survey.dead_bytes(stale)
        };
        let holders = (self.were_cut || has_stopped).then(|| self.holders(survey)).filter(is_affordable);
        holders
            .or_else(|| Some(self.carried(survey, stale)).filter(is_affordable).filter(pays))
            .unwrap_or_default()
    }

    /// Entries that keep several times their own size alive, which is worth a launch of their own.
    fn hoarders<'a>(&self, survey: &'a Survey, stale: usize) -> Vec<&'a Entry> {
        let now = self.roots.is_empty().then(|| (self.holders(survey), survey.entries.len()));
        let hoards = |(entries, place): &(Vec<&Entry>, usize)| {
            !entries.is_empty()
                && survey.dead_bytes(*place) > (bytes(entries).saturating_mul(5) / 2).max(NEGLIGIBLE_BYTES)
        };
        now.into_iter()
            .chain([(self.carried(survey, stale), stale)])
            .find(hoards)
            .map(|(entries, _)| entries)
            .unwrap_or_default()
    }
}
