//! The planner's record of each entry of the graph, as it will be after the steps so far.

use std::ops::{Index, IndexMut};

use super::Budget;
use super::space::TooLarge;
use crate::graph::{Entry, Graph, KERNEL_NODES, MAX_VIEWS, Node, Recipe};
use crate::shape::{Affine, Few};
use crate::sorting::sort_by_number;

pub(super) type Ids = Few<usize, 4>;

/// For extents, targets, padding, and the stores that a kernel makes in passing.
const RESERVED_BYTES: usize = 176;

/// A larger value that is computed from generators or broadcasts is not stored for the sake of a part of it.
const SMALL: usize = 1 << 20;

pub(super) struct Value<'a> {
    pub entry: &'a Entry,
    pub node: &'a Node,
    pub recipe: &'a Recipe,
    /// When the user wrote it, which is never before its inputs.
    pub order: u64,
    /// When the latest of its users was written.
    pub last_use: u64,
    pub is_stored: bool,
    /// Of its buffer. It is 0 if something outside the graph can reach that.
    pub owned_bytes: usize,
    pub generation: u8,
    /// The entries that have not let go of it, and one more if it is held.
    pub users: u32,
    /// Whether it has let go of its inputs.
    pub is_released: bool,
    /// Whether it is held, or a view that is held has about the same elements.
    pub is_visible: bool,
    /// The elements that slices and picks take of it.
    pub viewed: u64,
    /// The elements that earlier evaluations have computed, and that this one does.
    pub computed_before: u64,
    pub computed: u64,
    pub summary: Summary,
    pub visits: Visits,
}

/// What is known of the pending graph under a value.
#[derive(Clone, Copy, Default)]
pub(super) struct Summary {
    /// Of computing one element.
    pub cost: f32,
    /// The part of that which is a device's slow instructions, from a division up.
    pub arithmetic: f32,
    /// The longest chain of pending nodes.
    pub depth: u32,
    /// The most reductions and contractions on a path down from it, and the longest axis that any of them
    /// reduces.
    pub reductions: u32,
    pub longest_reduction: usize,
    pub has_contraction: bool,
    /// The number of different elements that it has, at most.
    pub footprint: usize,
    /// The bytes of the dead buffers that it keeps alive, some of them more than once.
    pub dead_bytes: usize,
    /// The size of the largest buffer that it reads, and the latest generation of any.
    pub largest_read: usize,
    pub generation: u8,
}

/// A value's part in the kernel that is being lowered.
#[derive(Clone, Copy, Default)]
pub(super) struct Visits {
    kernel: u32,
    /// The latest of the lowering's visits, counted from 1.
    pub last: u16,
    pub count: u16,
    pub elements: u64,
    /// Whether it lies under a value that must be stored first.
    pub is_covered: bool,
}

pub(super) struct Values<'a> {
    all: Vec<Value<'a>>,
    pub budget: Budget,
    /// Each value that was released or has died, and whether it had been released before.
    log: Few<(usize, bool), 16>,
    /// Whether anything has been stored since all were summarised.
    pub is_stale: bool,
    /// The values in the kernel that is being lowered, inputs first, and the argument space that they take.
    pub fused: Few<usize, 16>,
    /// How many have been added to any kernel.
    pub visits: usize,
    entered: usize,
    argument_bytes: usize,
    kernel: u32,
}

impl<'a> Index<usize> for Values<'a> {
    type Output = Value<'a>;

    #[inline]
    fn index(&self, id: usize) -> &Value<'a> {
        &self.all[id]
    }
}

impl IndexMut<usize> for Values<'_> {
    #[inline]
    fn index_mut(&mut self, id: usize) -> &mut Self::Output {
        &mut self.all[id]
    }
}

impl<'a> Value<'a> {
    #[inline]
    pub fn inputs(&self) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator + Clone + use<'a> {
        self.entry.inputs.iter().map(|&id| id as usize)
    }

    #[inline]
    pub fn input(&self, n: usize) -> usize {
        self.entry.inputs[n] as usize
    }

    /// That of its buffer, once it is stored.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.entry.capacity.unwrap_or(self.owned_bytes)
    }

    /// Whether it is an update that undoes another, rather than one that the user wrote.
    pub fn is_patch(&self) -> bool {
        self.node.serial == 0
    }

    /// Whether it only rearranges its input, at no cost.
    #[inline]
    pub fn is_free_view(&self) -> bool {
        !self.is_stored && self.recipe.is_view() && self.recipe.weight() == 0
    }

    /// Whether it is pending, and has instructions of its own that any kernel can hold.
    #[inline]
    pub fn is_work(&self) -> bool {
        let has_steps = !self.entry.inputs.is_empty() || matches!(self.recipe, Recipe::Random { .. });
        let is_special = self.entry.is_inner || self.recipe.is_tuple() || self.recipe.is_sink();
        has_steps && !self.is_stored && !is_special && !self.is_free_view()
    }

    #[inline]
    pub fn is_generator(&self) -> bool {
        self.node.is_generator() || self.entry.inputs.is_empty()
    }

    /// Whether it is larger than anything that it is computed from, by more than a padded edge.
    #[inline]
    pub fn is_broadcast(&self) -> bool {
        self.node.len() - self.node.len() / 8 > self.summary.footprint
    }

    /// About how much of a kernel's argument space it takes.
    #[inline]
    pub fn argument_bytes(&self, is_stored: bool) -> usize {
        match self.recipe {
            _ if is_stored => 16 + 8 * self.node.shape.rank(),
            // A slice mostly ends up as a load of its own.
            Recipe::Strided(_) | Recipe::View { is_bijection: false, .. } => 16 + 8 * self.node.shape.rank(),
            Recipe::Constant(value) if value.dtype.size() <= 8 => 8,
            Recipe::Index { .. } | Recipe::Reduce { .. } | Recipe::Contract(_) => 16,
            Recipe::Constant(_) | Recipe::Random { .. } => 24,
            _ => 0,
        }
    }
}

impl Budget {
    /// Whether a kernel can hold so many nodes and arguments.
    pub(super) fn covers(self, nodes: usize, argument_bytes: usize) -> bool {
        nodes <= KERNEL_NODES && argument_bytes + RESERVED_BYTES <= self.argument_bytes
    }
}

/// When each entry was written. It does not matter for one that is stored for good, or is a view of such.
pub(super) fn orders(graph: &Graph) -> impl Iterator<Item = u64> {
    let is_settled = |entry: &Entry| match entry.capacity {
        Some(_) => entry.generation == 0,
        None => matches!(entry.recipe(), Recipe::Strided(_)),
    };
    graph.0.iter().map(move |entry| if is_settled(entry) { 0 } else { entry.node.serial })
}

impl<'a> Values<'a> {
    pub fn new(graph: &'a Graph, budget: Budget, has_history: bool) -> Self {
        let mut all = Vec::<Value<'_>>::with_capacity(graph.0.len());
        for (entry, mut order) in graph.0.iter().zip(orders(graph)) {
            let (node, recipe) = (&*entry.node, entry.recipe());
            for &input in &entry.inputs {
                all[input as usize].users += 1;
                order = order.max(all[input as usize].order);
            }
            for &input in &entry.inputs {
                all[input as usize].last_use = all[input as usize].last_use.max(order);
            }
            if let Recipe::View { is_bijection: false, .. } | Recipe::Pick { .. } = recipe
                && let [input, indices @ ..] = &entry.inputs[..]
            {
                // A pick may come to any element twice, unless its indices are a clamped sequence, as a pad's are.
                let repeats = |&id: &u32| {
                    !all[id as usize].inputs().any(|own| matches!(all[own].recipe, Recipe::Index { .. }))
                };
                let times = if indices.iter().any(repeats) { 2 } else { 1 };
                let input = &mut all[*input as usize];
                input.viewed = input
                    .viewed
                    .saturating_add((node.len().min(input.node.len()) as u64).saturating_mul(times));
            }
            all.push(Value {
                entry,
                node,
                recipe,
                order,
                last_use: 0,
                is_stored: entry.capacity.is_some(),
                owned_bytes: entry.capacity.filter(|_| entry.owns_buffer).unwrap_or(0),
                generation: entry.generation,
                users: entry.is_held.into(),
                is_released: false,
                is_visible: entry.is_held,
                viewed: 0,
                computed_before: if has_history { entry.computed } else { 0 },
                computed: 0,
                summary: Summary::default(),
                visits: Visits::default(),
            });
        }
        let (log, fused, visits, entered, argument_bytes, kernel) = Default::default();
        let mut values =
            Self { all, budget, log, is_stale: true, fused, visits, entered, argument_bytes, kernel };
        for id in (0..values.len()).rev() {
            if values[id].is_visible && values.stands_for_its_input(id) {
                let input = values[id].input(0);
                values[input].is_visible = true;
            }
        }
        values.summarise_all();
        values
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (usize, &Value<'a>)> {
        self.all.iter().enumerate()
    }

    /// Whether it is a view of a stored value, or of most of a pending one. Storing it would gain nothing.
    #[inline]
    pub fn stands_for_its_input(&self, id: usize) -> bool {
        self.is_placed_reshape(id)
            || self[id].is_free_view() && {
                let input = &self[self[id].input(0)];
                // Of two views that both leave out most, the inner one is stored.
                let is_part =
                    || input.recipe.is_view() && input.node.len() <= self[input.input(0)].node.len() / 2;
                self.place(id).is_some() || is_part() || self[id].node.len() > input.node.len() / 2
            }
    }

    /// Whether it is a reshape that need not divide after all, now that its input has a place.
    #[inline]
    pub fn is_placed_reshape(&self, id: usize) -> bool {
        matches!(self[id].recipe, Recipe::Reshape { divides: true })
            && !self[id].is_stored
            && self.place(id).is_some()
    }

    /// Whether a rule may give it a buffer, so that it lets go of its inputs.
    pub fn is_storable(&self, id: usize) -> bool {
        let value = &self[id];
        let is_part = value.is_free_view() && !value.entry.is_inner && !self.stands_for_its_input(id);
        (value.is_work() || is_part)
            && !self.is_placed_reshape(id)
            && !value.is_generator()
            && self.sink_of(id).is_none()
            && value.users > 0
            && !value.is_released
    }

    /// The sink that a pending value is, or is an outcome of.
    #[inline]
    pub fn sink_of(&self, id: usize) -> Option<usize> {
        let value = &self[id];
        let source =
            if !value.is_stored && matches!(value.recipe, Recipe::Outcome(_)) { value.input(0) } else { id };
        (!value.is_stored && self[source].recipe.is_sink()).then_some(source)
    }

    /// The pending outcomes of a tuple that have users, in its order.
    pub fn outcomes_of(&self, tuple: usize) -> Ids {
        let is_own = |&id: &usize| self[id].users > 0 && self.sink_of(id) == Some(tuple);
        let mut outcomes: Ids = (tuple + 1..self.len()).filter(is_own).collect();
        sort_by_number(&mut outcomes, |&id| self[id].recipe.part() as u128);
        outcomes
    }

    pub fn can_share_a_kernel(&self, a: usize, b: usize) -> bool {
        let own = |id: usize| if self[id].is_stored { Some(id) } else { self.sink_of(id) };
        own(a) == own(b) && (own(a).is_some() || self[a].node.shape == self[b].node.shape)
    }

    pub fn summarise_all(&mut self) {
        if std::mem::take(&mut self.is_stale) {
            for id in 0..self.len() {
                // After a cut, most are dead.
                if self[id].users > 0 || !self[id].is_released {
                    self[id].summary = self.summary(id);
                }
            }
        }
    }

    #[inline(always)]
    fn summary(&self, id: usize) -> Summary {
        let (value, moved) = (&self[id], self.budget.moved);
        let len = value.node.len();
        if value.is_stored {
            let dead_bytes = if value.is_visible { 0 } else { value.owned_bytes };
            let (largest_read, generation) = (value.node.bytes(), value.generation);
            return Summary {
                cost: moved,
                footprint: len,
                dead_bytes,
                largest_read,
                generation,
                ..Summary::default()
            };
        }
        let (mut own, mut last) = (Summary::default(), usize::MAX);
        for (n, input) in value.inputs().enumerate() {
            if std::mem::replace(&mut last, input) == input {
                continue;
            }
            let Value { summary, node, .. } = &self[input];
            own.depth = own.depth.max(summary.depth);
            own.dead_bytes = own.dead_bytes.saturating_add(summary.dead_bytes);
            own.largest_read = own.largest_read.max(summary.largest_read);
            own.generation = own.generation.max(summary.generation);
            if n == 0 && value.recipe.looks_up() {
                own.cost += moved;
                continue;
            }
            // A broadcast reads from the cache. What it computes again is its input's own rent.
            let share = node.len() as f32 / len as f32;
            own.cost += match value.recipe {
                Recipe::Reduce { .. } => (summary.cost + 1.0) * share,
                _ if node.shape.rank() == 0 => 0.0,
                _ if share < 1.0 => (summary.cost.min(moved) * share).max(summary.cost.min(1.0)),
                _ => summary.cost,
            };
            own.arithmetic +=
                if node.len() == len && !self[input].recipe.is_sink() { summary.arithmetic } else { 0.0 };
            (own.reductions, own.has_contraction) =
                (own.reductions.max(summary.reductions), own.has_contraction | summary.has_contraction);
            own.longest_reduction = own.longest_reduction.max(summary.longest_reduction);
            own.footprint = own.footprint.max(summary.footprint);
        }
        (own.depth, own.cost) = (own.depth + 1, (own.cost + value.recipe.weight() as f32).min(1e12));
        if let Recipe::Apply(op) = value.recipe
            && op.weight() > 1
            && !op.looks_up()
        {
            own.arithmetic =
                (own.arithmetic + (op.weight() * value.node.dtype.size().div_ceil(4)) as f32).min(1e12);
        }
        own.footprint = if value.entry.inputs.is_empty() { len } else { own.footprint.min(len) };
        match *value.recipe {
            Recipe::Reduce { axis, .. } => {
                own.reductions += 1;
                own.longest_reduction = own.longest_reduction.max(self[value.input(0)].node.shape[axis]);
            }
            Recipe::Contract(_) => {
                (own.reductions, own.has_contraction, own.footprint) = (own.reductions + 1, true, len);
                own.cost += self.budget.costly();
            }
            Recipe::Strided(_) => {
                own.footprint = value.node.footprint();
                own.cost = (moved * own.footprint as f32 / len as f32).max(1.0);
            }
            // Its loads come one by one, after that of their index.
            Recipe::Pick { .. } => own.cost += moved,
            Recipe::Random { .. } | Recipe::Carried(_) | Recipe::State => own.footprint = len,
            // These are stored before any other kernel uses them.
            Recipe::Update(_) | Recipe::Sink { .. } | Recipe::Outcome(_) if !value.entry.is_inner => {
                (own.cost, own.reductions, own.longest_reduction, own.has_contraction, own.footprint) =
                    (moved, 0, 0, false, len);
                own.arithmetic = 0.0;
            }
            _ => {}
        }
        own
    }

    /// The stored value that this one is, or is a view of, and its positions in that one's buffer.
    #[inline]
    pub fn place(&self, id: usize) -> Option<(usize, Affine)> {
        self.place_within(id, MAX_VIEWS)
    }

    fn place_within(&self, id: usize, views: usize) -> Option<(usize, Affine)> {
        let value = &self[id];
        if value.is_stored {
            return Some((id, Affine::row_major(&value.node.shape)));
        }
        let input = value.recipe.is_view().then(|| value.input(0))?;
        let (base, positions) = self.place_within(input, views.checked_sub(value.recipe.view_depth())?)?;
        Some((base, value.recipe.positions(&value.node.shape, &self[input].node.shape, &positions)?))
    }

    /// What to store next so that a value gets a place: itself, or what it is a view of, if that is smaller or
    /// has other users.
    pub fn next_to_store(&self, view: usize) -> usize {
        let mut id = view;
        while self[id].recipe.is_view() && self.place(self[id].input(0)).is_none() {
            let (input, is_strided) =
                (&self[self[id].input(0)], matches!(self[id].recipe, Recipe::Strided(_)));
            let is_ordinary =
                input.summary.largest_read > 0 && !input.is_broadcast() || input.node.len() <= SMALL;
            let is_most = self[view].node.len() > input.node.len() / 2;
            // A generator's earlier users have computed it for themselves.
            let is_done = |(_, user): &(_, &Value<'_>)| {
                user.is_stored && !user.is_released && user.inputs().any(|own| own == self[id].input(0))
            };
            let is_shared = input.users > 1
                && !(input.is_generator() && self.iter().filter(is_done).count() + 1 == input.users as usize)
                && (is_most || is_ordinary && !input.is_generator())
                && input.node.bytes() <= self.budget.room / 2;
            let is_sink = self.sink_of(self[id].input(0)).is_some();
            if is_strided || is_shared || is_sink || input.node.len() < self[view].node.len() {
                return self.next_to_store(self[id].input(0));
            }
            id = self[id].input(0);
        }
        view
    }

    /// Starts a new kernel.
    pub fn begin_kernel(&mut self) {
        self.fused.clear();
        (self.entered, self.argument_bytes, self.kernel) = (0, 0, self.kernel + 1);
    }

    #[inline]
    pub fn is_fused(&self, id: usize) -> bool {
        self[id].visits.kernel == self.kernel
    }

    /// Adds a value to the kernel, with all under it that can fuse.
    #[inline]
    pub fn fuse(&mut self, id: usize) -> Result<(), TooLarge> {
        if self.is_fused(id) { Ok(()) } else { self.fuse_new(id) }
    }

    /// The same for one that also takes an argument for its buffer.
    pub fn fuse_stored(&mut self, id: usize) -> Result<(), TooLarge> {
        self.argument_bytes += 8 * self[id].node.shape.rank().max(1);
        self.fuse(id)
    }

    fn fuse_new(&mut self, id: usize) -> Result<(), TooLarge> {
        let value = &mut self.all[id];
        value.visits = Visits { kernel: self.kernel, ..Visits::default() };
        let is_load = value.is_stored || value.recipe.is_sink() || matches!(value.recipe, Recipe::Strided(_));
        // Before the inputs, which bounds the recursion.
        (self.entered, self.argument_bytes) =
            (self.entered + 1, self.argument_bytes + value.argument_bytes(is_load));
        if !self.budget.covers(self.entered, self.argument_bytes) {
            return Err(TooLarge);
        }
        if !is_load {
            let is_lookup = value.recipe.looks_up();
            self.argument_bytes += if is_lookup { 16 } else { 0 };
            value.inputs().skip(is_lookup.into()).try_for_each(|input| self.fuse(input))?;
        }
        if self.is_stale {
            // The source of a lookup, and the base of a view, may have been stored since.
            if let Some(first) = self[id].inputs().next().filter(|&first| self[first].is_stored) {
                self[first].summary = self.summary(first);
            }
            self[id].summary = self.summary(id);
        }
        self.fused.push(id);
        self.visits += 1;
        Ok(())
    }

    /// A point to [undo](Self::undo) releases back to.
    pub fn checkpoint(&self) -> usize {
        self.log.len()
    }

    /// Makes a value let go of its inputs, and so does each that dies by that.
    pub fn release(&mut self, id: usize) {
        let mut next = self.log.len();
        self.log.push((id, self[id].is_released));
        while let Some(&(id, was_released)) = self.log.get(next) {
            next += 1;
            self[id].is_released = true;
            for input in self[id].inputs().filter(|_| !was_released) {
                self[input].users -= 1;
                if self[input].users == 0 {
                    self.log.push((input, self[input].is_released));
                }
            }
        }
    }

    pub fn undo(&mut self, checkpoint: usize) {
        while self.log.len() > checkpoint {
            if let Some((id, false)) = self.log.pop() {
                self[id].is_released = false;
                self[id].inputs().for_each(|input| self[input].users += 1);
            }
        }
    }

    /// The values that have died since a checkpoint.
    pub fn dead(&self, checkpoint: usize) -> impl Iterator<Item = usize> + Clone {
        self.log[checkpoint..].iter().map(|&(id, _)| id).filter(|&id| self[id].users == 0)
    }

    /// The bytes in their buffers.
    pub fn freed(&self, checkpoint: usize) -> usize {
        self.dead(checkpoint).map(|id| self[id].owned_bytes).sum()
    }

    pub fn bytes<'b>(&self, ids: impl IntoIterator<Item = &'b usize>) -> usize {
        ids.into_iter().fold(0, |all, &id| self[id].node.bytes().saturating_add(all))
    }
}
