//! Pending work in the order in which it was written, with who uses each part and until when.
//!
//! A survey only advises: other threads may change the graph under it.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::node::{Node, Recipe, load_bytes};
use crate::shape::Few;

/// A larger graph grew while evaluation was failing, and a job takes it apart instead.
const MAX_ENTRIES: usize = 1 << 12;

pub(super) struct Survey {
    /// The pending nodes with inputs, oldest first. A *place* is the gap before one of them.
    pub entries: Vec<Entry>,
    pub leaves: Vec<Leaf>,
}

pub(super) struct Entry {
    pub node: Arc<Node>,
    pub operands: Few<Operand, 2>,
    uses: usize,
    /// The last entry that needs it. What cannot be stored passes that need on to its operands.
    pub last_use: usize,
    /// Whether anything outside the survey refers to it.
    pub is_held: bool,
    /// Whether it reads a buffer that nothing outside the survey can reach.
    pub keeps_dead: bool,
}

impl Entry {
    /// Whether a job has computed it, and only later entries need it.
    pub fn is_repeated(&self) -> bool {
        !self.is_held && self.node.computed_in.load(Ordering::Relaxed) > 0
    }
}

/// An operand that is stored, or is pending with no inputs.
pub(super) struct Leaf {
    pub node: Arc<Node>,
    uses: usize,
    last_use: usize,
    is_held: bool,
    /// Its share of a buffer that only the survey's entries keep alive.
    dead_bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operand {
    Entry(usize),
    Leaf(usize),
}

impl Survey {
    /// All that is pending under these nodes.
    pub fn new(tops: impl Iterator<Item = Arc<Node>>) -> Option<Self> {
        let expected = tops.size_hint().1.unwrap_or(0);
        let mut survey =
            Self { entries: Vec::with_capacity(expected), leaves: Vec::with_capacity(expected / 2) };
        let mut known = FxHashMap::with_capacity_and_hasher(expected, FxBuildHasher);
        tops.filter(|top| top.is_work()).for_each(|top| _ = survey.meet(&mut known, Cow::Owned(top)));
        let mut visited = 0;
        while visited < survey.entries.len() {
            // SAFETY: an entry keeps its node alive, wherever the list moves to.
            let node = unsafe { &*Arc::as_ptr(&survey.entries[visited].node) };
            node.for_each_input(|input| {
                let operand = survey.meet(&mut known, Cow::Borrowed(input));
                *match operand {
                    Operand::Entry(n) => &mut survey.entries[n].uses,
                    Operand::Leaf(n) => &mut survey.leaves[n].uses,
                } += 1;
                survey.entries[visited].operands.push(operand);
            });
            visited += 1;
            if visited > MAX_ENTRIES {
                return None;
            }
        }
        survey
            .entries
            .iter_mut()
            .for_each(|entry| entry.is_held = Arc::strong_count(&entry.node) > entry.uses + 1);
        survey
            .leaves
            .iter_mut()
            .for_each(|leaf| leaf.is_held = Arc::strong_count(&leaf.node) > leaf.uses + 1);
        survey.sort();
        survey.find_last_uses();
        survey.find_dead_buffers();
        Some(survey)
    }

    fn meet(&mut self, known: &mut FxHashMap<*const Node, Operand>, node: Cow<'_, Arc<Node>>) -> Operand {
        // Most constants have one user.
        let (address, is_single) = (Arc::as_ptr(&node), node.serial == 0 && Arc::strong_count(&node) == 1);
        let add = || {
            let (operands, uses, last_use, is_held, keeps_dead, dead_bytes) = Default::default();
            let node = node.into_owned();
            if node.is_work() {
                self.entries.push(Entry { node, operands, uses, last_use, is_held, keeps_dead });
                Operand::Entry(self.entries.len() - 1)
            } else {
                self.leaves.push(Leaf { node, uses, last_use, is_held, dead_bytes });
                Operand::Leaf(self.leaves.len() - 1)
            }
        };
        if is_single { add() } else { *known.entry(address).or_insert_with(add) }
    }

    fn sort(&mut self) {
        if self.entries.is_sorted_by_key(|entry| entry.node.serial) {
            return;
        }
        let mut order: Vec<_> = self.entries.iter().map(|entry| entry.node.serial).zip(0..).collect();
        // These sorts are quick on long runs that are in order.
        order.sort();
        self.entries.sort_by_key(|entry| entry.node.serial);
        let mut places = vec![0; order.len()];
        order.into_iter().enumerate().for_each(|(place, (_, n)): (_, (_, usize))| places[n] = place);
        for operand in self.entries.iter_mut().flat_map(|entry| &mut entry.operands) {
            if let Operand::Entry(n) = operand {
                *n = places[*n];
            }
        }
    }

    fn find_last_uses(&mut self) {
        for user in (0..self.entries.len()).rev() {
            let Entry { node, operands, last_use, .. } = &self.entries[user];
            let until = if node.is_storable() { user } else { user.max(*last_use) };
            for n in 0..operands.len() {
                let last_use = match self.entries[user].operands[n] {
                    Operand::Entry(n) => &mut self.entries[n].last_use,
                    Operand::Leaf(n) => &mut self.leaves[n].last_use,
                };
                *last_use = until.max(*last_use);
            }
        }
    }

    fn find_dead_buffers(&mut self) {
        let mut readers = FxHashMap::<_, usize>::default();
        for region in self.leaves.iter().filter(|leaf| !leaf.is_held).filter_map(|leaf| leaf.node.region()) {
            *readers.entry(Arc::as_ptr(&region.buffer)).or_default() += 1;
        }
        for leaf in self.leaves.iter_mut().filter(|leaf| !leaf.is_held) {
            if let Some(buffer) = leaf.node.region().map(|region| &region.buffer)
                && readers.get(&Arc::as_ptr(buffer)) == Some(&Arc::strong_count(buffer))
            {
                leaf.dead_bytes = buffer.capacity().div_ceil(readers[&Arc::as_ptr(buffer)]);
            }
        }
        for n in 0..self.entries.len() {
            self.entries[n].keeps_dead = self.entries[n].operands.iter().any(|&operand| match operand {
                Operand::Entry(input) => self.entries[input].keeps_dead,
                Operand::Leaf(input) => self.leaves[input].dead_bytes > 0,
            });
        }
    }

    pub fn node(&self, operand: Operand) -> &Arc<Node> {
        match operand {
            Operand::Entry(n) => &self.entries[n].node,
            Operand::Leaf(n) => &self.leaves[n].node,
        }
    }

    /// The storable entries before a place that are needed after it.
    pub fn crossing(&self, place: usize) -> impl Iterator<Item = (usize, &Entry)> {
        let earlier = self.entries[..place].iter().enumerate();
        earlier.filter(move |(_, entry)| entry.last_use >= place && entry.node.is_storable())
    }

    /// For each place, the bytes of the entries that cross it.
    pub fn widths(&self) -> Vec<i128> {
        let mut widths = vec![0; self.entries.len() + 1];
        for (n, entry) in self.entries.iter().enumerate().filter(|(n, entry)| entry.last_use > *n) {
            widths[n + 1] += entry.node.bytes() as i128;
            widths[entry.last_use + 1] -= entry.node.bytes() as i128;
        }
        (1..widths.len()).for_each(|place| widths[place] += widths[place - 1]);
        widths
    }

    /// The bytes of dead buffers that nothing needs from a place on.
    pub fn dead_bytes(&self, place: usize) -> usize {
        self.leaves.iter().filter(|leaf| leaf.last_use < place).map(|leaf| leaf.dead_bytes).sum()
    }

    /// What an entry weighs, with the draws that it is the last to use.
    pub fn weight(&self, entry: usize) -> usize {
        let leaves = self.entries[entry].operands.iter().filter_map(|&operand| match operand {
            Operand::Leaf(n) => {
                Some(&self.leaves[n]).filter(|leaf| leaf.last_use == entry && leaf.node.is_pending())
            }
            Operand::Entry(_) => None,
        });
        leaves
            .map(|leaf| &leaf.node)
            .chain([&self.entries[entry].node])
            .fold(0, |all, node| node.weight().saturating_add(all))
    }

    /// Whether two entries could be the same line of a loop's body. An operand that is stored may have
    /// been anything.
    pub fn are_alike(&self, earlier: usize, later: usize) -> bool {
        let (a, b) = (&self.entries[earlier], &self.entries[later]);
        let is_alike = |pair: (&Operand, &Operand)| match pair {
            (a, b) if a == b => true,
            (&Operand::Entry(a), &Operand::Entry(b)) => a + later == b + earlier,
            (&Operand::Leaf(a), &Operand::Leaf(b)) => !(self.leaves[a].is_held && self.leaves[b].is_held),
            (a, _) => matches!(a, Operand::Leaf(_)),
        };
        let kind = |entry: &Entry| {
            let recipe = entry.node.recipe.as_ref();
            let op = if let Some(&(Recipe::Apply(op) | Recipe::Fold { op, .. })) = recipe {
                Some(op)
            } else {
                None
            };
            (recipe.map(std::mem::discriminant), op, entry.node.dtype, entry.node.shape.count())
        };
        kind(a) == kind(b) && a.operands.iter().zip(&b.operands).all(is_alike)
    }
}

/// What a kernel spends on some nodes.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub nodes: usize,
    pub argument_bytes: usize,
}

impl Size {
    pub fn add(&mut self, node: &Node, is_stored: bool) {
        let recipe = node.recipe.as_ref().filter(|_| node.is_pending() && !is_stored);
        self.nodes += 1;
        self.argument_bytes += recipe.map_or_else(|| load_bytes(&node.shape), Recipe::argument_bytes);
    }
}
