//! Pending work in the order in which it was written, with who uses each part and until when.
//!
//! A survey only advises: other threads may change the graph under it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustc_hash::FxHashMap;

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
    pub operands: Few<Operand, 4>,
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
    pub fn new(tops: impl IntoIterator<Item = Arc<Node>>) -> Option<Self> {
        struct Found {
            node: Arc<Node>,
            uses: usize,
            inputs: Few<usize, 4>,
        }
        let (mut found, mut known) = (Vec::<Found>::new(), FxHashMap::default());
        let mut meet = |found: &mut Vec<Found>, node: Arc<Node>| {
            let mut add = |node| {
                found.push(Found { node, uses: 0, inputs: Few::new() });
                found.len() - 1
            };
            *known.entry(Arc::as_ptr(&node)).or_insert_with(|| add(node))
        };
        tops.into_iter().filter(|top| top.is_work()).for_each(|top| _ = meet(&mut found, top));
        let (mut visited, mut order) = (0, Vec::new());
        while visited < found.len() {
            for input in found[visited].node.inputs() {
                let input = meet(&mut found, input);
                found[input].uses += 1;
                found[visited].inputs.push(input);
            }
            if !found[visited].inputs.is_empty() {
                order.push(visited);
            }
            visited += 1;
            if order.len() > MAX_ENTRIES {
                return None;
            }
        }

        order.sort_unstable_by_key(|&n| found[n].node.serial);
        let mut names = vec![None; found.len()];
        order.iter().enumerate().for_each(|(entry, &n)| names[n] = Some(Operand::Entry(entry)));
        let mut leaves = (0..).map(Operand::Leaf);
        let names: Vec<_> = names.into_iter().filter_map(|name| name.or_else(|| leaves.next())).collect();
        let mut survey = Self { entries: Vec::with_capacity(order.len()), leaves: Vec::new() };
        for Found { node, uses, inputs } in found {
            let is_held = Arc::strong_count(&node) > uses + 1;
            if inputs.is_empty() {
                survey.leaves.push(Leaf { node, last_use: 0, is_held, dead_bytes: 0 });
            } else {
                let operands = inputs.iter().map(|&input| names[input]).collect();
                survey.entries.push(Entry { node, operands, last_use: 0, is_held, keeps_dead: false });
            }
        }
        survey.entries.sort_by_cached_key(|entry| entry.node.serial);
        survey.find_last_uses();
        survey.find_dead_buffers();
        Some(survey)
    }

    fn find_last_uses(&mut self) {
        for user in (0..self.entries.len()).rev() {
            let Entry { node, operands, last_use, .. } = &self.entries[user];
            let until = if node.is_storable() { user } else { user.max(*last_use) };
            for operand in operands.clone() {
                let last_use = match operand {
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
