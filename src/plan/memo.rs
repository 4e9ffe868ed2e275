//! The plan cache. A loop asks for the same one in each iteration, and planning is most of a small launch's cost.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::values::orders;
use super::{Budget, Plan, Request, plan};
use crate::error::Result;
use crate::graph::{Graph, Recipe};

/// All plans are forgotten once there are so many.
const CAPACITY: usize = 256;

/// A larger graph makes several launches, and rarely comes again.
const MAX_ENTRIES: usize = 96;

const _: () = assert!(MAX_ENTRIES <= 1 << 8 && crate::ir::MAX_OPERANDS <= 8);

/// The plans for one device.
#[derive(Default)]
pub(crate) struct Memo {
    plans: FxHashMap<Box<[u64]>, Arc<Plan>>,
    key: Key,
}

/// All that the planner reads, in full. A plan names the entries of constants, so their values are left out.
#[derive(Default)]
struct Key(Vec<u64>);

impl Memo {
    pub fn plan(&mut self, graph: &Graph, request: &Request<'_>, budget: Budget) -> Result<Arc<Plan>> {
        if self.key.describe(graph, request, budget).is_none() {
            return plan(graph, request, budget).map(Arc::new);
        }
        if let Some(known) = self.plans.get(&self.key.0[..]) {
            // So every test checks that the key lacks nothing.
            #[cfg(all(debug_assertions, feature = "__seams"))]
            assert!(**known == plan(graph, request, budget)?, "a remembered plan is out of date");
            return Ok(known.clone());
        }
        if self.plans.len() == CAPACITY {
            self.plans.clear();
        }
        let new = Arc::new(plan(graph, request, budget)?);
        self.plans.insert(self.key.0[..].into(), new.clone());
        Ok(new)
    }
}

impl Key {
    /// `None` if the plan is not to be remembered.
    fn describe(&mut self, graph: &Graph, request: &Request<'_>, budget: Budget) -> Option<()> {
        let latest = (graph.0.len() <= MAX_ENTRIES).then(|| orders(graph).max())??;
        self.0.clear();
        (request.ends, request.pass, request.is_unfinished, budget.room, budget.is_short).hash(self);
        self.extend(request.roots.iter().map(|&root| root as u64).chain([u64::MAX]));
        for (entry, order) in graph.0.iter().zip(orders(graph)) {
            let node = &*entry.node;
            let flags = u8::from(entry.is_held)
                | u8::from(entry.owns_buffer) << 1
                | u8::from(node.is_generator()) << 2
                | u8::from(entry.has_waited) << 3;
            let age = if order == 0 { 0 } else { u8::try_from(latest - order + 1).ok()? };
            let (dtype, rank, arity) = (node.dtype as u8, node.shape.rank() as u8, entry.inputs.len() as u8);
            self.0.extend_from_slice(&[
                u64::from_ne_bytes([flags, entry.generation, entry.patches, dtype, rank, arity, age, 0]),
                // Only a loop has more inputs than fit.
                entry.inputs.iter().fold(0, |all, &input| all << 8 | u64::from(input)),
                entry.capacity.map_or(u64::MAX, |bytes| bytes as u64),
                entry.computed,
            ]);
            self.extend(node.shape.iter().map(|&extent| extent as u64));
            self.describe_recipe(entry.recipe(), node.shape.rank())?;
        }
        Some(())
    }

    /// `Vec::extend` is slower for one or two words.
    #[inline(always)]
    fn extend(&mut self, words: impl Iterator<Item = u64>) {
        words.for_each(|word| self.0.push(word));
    }

    #[inline]
    fn describe_recipe(&mut self, recipe: &Recipe, rank: usize) -> Option<()> {
        std::mem::discriminant(recipe).hash(self);
        match recipe {
            Recipe::Lost(_) | Recipe::User(_) | Recipe::Carried(_) | Recipe::State | Recipe::Slice => {
                return None;
            }
            Recipe::Loop(_) | Recipe::Scan(_) | Recipe::Call(_) => return None,
            Recipe::Given | Recipe::Blank | Recipe::Constant(_) => {}
            Recipe::Index { start, step } => (start, step).hash(self),
            Recipe::Random { start, seed } => (start, seed).hash(self),
            Recipe::Apply(op) => op.hash(self),
            Recipe::Reduce { op, axis } => (op, axis).hash(self),
            Recipe::Contract(contraction) => contraction.hash(self),
            Recipe::View { map, is_bijection } => (&map.0[..], is_bijection).hash(self),
            Recipe::Strided(positions) => {
                self.0.push(positions.start as u64);
                self.extend(positions.steps[..rank.max(1)].iter().map(|&step| step as u64));
            }
            Recipe::Reshape { divides } => divides.hash(self),
            Recipe::Pick { axis: number } | Recipe::Outcome(number) => number.hash(self),
            Recipe::Update(spans) => spans[..].hash(self),
            Recipe::Sink { kind, inner } => (kind, inner).hash(self),
        }
        Some(())
    }
}

/// This hasher keeps every word, so a derived `Hash` serialises a value into the key.
impl Hasher for Key {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) {
        self.extend(bytes.chunks(8).map(|chunk| {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            u64::from_ne_bytes(word)
        }));
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}
