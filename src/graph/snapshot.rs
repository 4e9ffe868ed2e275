//! The pending graph under some nodes, as a list, and who else can reach its parts.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use super::body::Body;
use super::node::{Node, Recipe, Spare, State, load_bytes};
use crate::context::Context;
use crate::pool::Buffer;
use crate::shape::{Affine, Few};

/// The most that one kernel may hold.
#[derive(Clone, Copy, Debug)]
pub(super) struct Budget {
    pub nodes: usize,
    pub argument_bytes: usize,
}

impl Budget {
    pub const MAX_NODES: usize = 224;

    /// For extents, targets, padding, and the stores that a plan adds.
    const RESERVED_BYTES: usize = 176;

    pub fn of(ctx: &Context) -> Self {
        Self {
            nodes: Self::MAX_NODES,
            argument_bytes: ctx.limits().argument_bytes.saturating_sub(Self::RESERVED_BYTES),
        }
    }

    pub fn covers(self, nodes: usize, argument_bytes: usize) -> bool {
        nodes <= self.nodes && argument_bytes <= self.argument_bytes
    }
}

/// The nodes do not fit one kernel.
#[derive(Debug)]
pub(super) struct TooLarge;

pub(super) struct Snapshot {
    /// Inputs come before their users.
    pub members: Vec<Member>,
    pub argument_bytes: usize,
    /// Sources of lookups that are still pending. What lies under them is left out.
    pub sources_needed: Vec<Arc<Node>>,
    /// Whether a pending node has several references, without which none is [held](Self::is_held).
    pub has_shared_work: bool,
    /// Nodes entered, whether or not they are members yet.
    entered: usize,
    /// A bit for the lowest byte of each one's serial number.
    serials: [u64; 4],
    budget: Budget,
}

pub(super) struct Member {
    pub node: Arc<Node>,
    /// References to the node from the roots and from other members.
    uses: usize,
    /// Those of a loop go on with the state, its successors and any test, from its [body](Body).
    inputs: Few<u8, 8>,
    /// Whether it belongs to a loop's body, and so can have no buffer.
    pub is_inner: bool,
    /// Its elements, if it is not to be computed. A ready node's are of generation 0.
    pub stored: Option<Spare>,
    /// The most folds and sweeps on a path down from it, and the longest axis that any of them folds.
    pub folds: usize,
    pub longest_fold: usize,
    pub has_sweep: bool,
    /// Roughly how many instructions an element costs, scalars and folds aside.
    pub weight: usize,
}

impl Member {
    pub fn inputs(&self) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator {
        self.inputs.iter().map(|&id| id.into())
    }

    pub fn input(&self, n: usize) -> usize {
        self.inputs[n].into()
    }

    /// Whether it is computed from other members.
    pub fn is_work(&self) -> bool {
        !self.inputs.is_empty()
    }

    pub fn is_used_twice(&self) -> bool {
        self.uses > 1
    }

    pub fn is_spare(&self) -> bool {
        self.stored.as_ref().is_some_and(|stored| stored.generation > 0)
    }

    pub fn buffer(&self) -> Option<&Arc<Buffer>> {
        self.stored.as_ref().map(|stored| &stored.buffer)
    }

    /// Where its elements lie in its buffer.
    pub fn positions(&self) -> Affine {
        self.node.region().map_or_else(|| Affine::row_major(&self.node.shape), |region| region.positions)
    }

    pub fn recipe(&self) -> Option<&Recipe> {
        self.node.recipe.as_ref().filter(|_| self.stored.is_none())
    }
}

impl Snapshot {
    pub fn new(budget: Budget) -> Self {
        let (members, argument_bytes, sources_needed, has_shared_work, entered, serials) = Default::default();
        Self { members, argument_bytes, sources_needed, has_shared_work, entered, serials, budget }
    }

    /// Adds a node and all that it needs. The caller's reference counts as one of its uses.
    pub fn add(&mut self, node: &Arc<Node>) -> Result<usize, TooLarge> {
        // Growing is a large part of a small launch's cost.
        self.members.reserve((3 * node.summary().depth).min(Budget::MAX_NODES / 2) + 1);
        self.add_input(node)
    }

    #[inline(always)]
    fn add_input(&mut self, node: &Arc<Node>) -> Result<usize, TooLarge> {
        let is_shared = Arc::strong_count(node) > 1;
        if is_shared
            && self.may_have_met(node)
            && let Some(id) = self.members.iter().rposition(|member| Arc::ptr_eq(&member.node, node))
        {
            self.members[id].uses += 1;
            return Ok(id);
        }
        self.add_new(node, is_shared)
    }

    #[inline(always)]
    fn enter(&mut self, node: &Node) {
        self.entered += 1;
        self.serials[node.serial as usize / 64 % 4] |= 1 << (node.serial % 64);
    }

    /// Saves most searches that would find nothing. Only nodes with inputs have a number to go by.
    #[inline(always)]
    fn may_have_met(&self, node: &Node) -> bool {
        node.serial == 0 || self.serials[node.serial as usize / 64 % 4] >> (node.serial % 64) & 1 == 1
    }

    /// Adds a node that also takes an argument for its buffer.
    pub fn add_stored(&mut self, node: &Arc<Node>) -> Result<usize, TooLarge> {
        self.spend(8 * node.shape.rank().max(1))?;
        self.add(node)
    }

    fn add_new(&mut self, node: &Arc<Node>, is_shared: bool) -> Result<usize, TooLarge> {
        self.enter(node);
        let mut member = Member::new(node);
        match node.state() {
            State::Ready(region) => {
                member.stored = Some(Spare { buffer: region.buffer.clone(), generation: 0 })
            }
            State::Pending(_, pending) if pending.spare.is_some() => member.stored = pending.spare.clone(),
            State::Pending(recipe, pending) => {
                self.has_shared_work |= is_shared;
                // Before the inputs, which bounds the recursion.
                self.spend(recipe.argument_bytes())?;
                for (n, input) in pending.inputs.iter().enumerate() {
                    if n == 0 && recipe.looks_up() && input.is_pending() {
                        self.sources_needed.push(input.clone());
                    } else {
                        let input = self.add_input(input)?;
                        member.follow(input, &self.members[input]);
                    }
                }
                match recipe {
                    Recipe::Carried(_) => node.mark_seen(),
                    Recipe::Loop(body) => self.add_body(body, &mut member)?,
                    _ => {}
                }
                member.weigh(recipe, &self.members);
            }
        }
        if member.stored.is_some() {
            self.spend(load_bytes(&node.shape))?;
        }
        self.members.push(member);
        Ok(self.members.len() - 1)
    }

    /// Adds a loop's steps, as members that nobody holds.
    fn add_body(&mut self, body: &Body, whole: &mut Member) -> Result<(), TooLarge> {
        self.has_shared_work = true;
        let mut ids: Vec<_> = whole.inputs().collect();
        for (node, operands) in &body.steps {
            let recipe = node.recipe.as_ref().expect("a step has a recipe");
            let mut step = Member { uses: usize::MAX / 2, is_inner: true, ..Member::new(node) };
            self.enter(node);
            self.spend(recipe.argument_bytes())?;
            operands.iter().for_each(|&operand| step.follow(ids[operand], &self.members[ids[operand]]));
            if let Recipe::Loop(inner) = recipe {
                self.add_body(inner, &mut step)?;
            }
            ids.push(self.members.len());
            self.members.push(step);
        }
        whole.inputs.extend(body.ends().map(|end| ids[end] as u8));
        Ok(())
    }

    #[inline(always)]
    fn spend(&mut self, argument_bytes: usize) -> Result<(), TooLarge> {
        self.argument_bytes += argument_bytes;
        self.budget.covers(self.entered, self.argument_bytes).then_some(()).ok_or(TooLarge)
    }

    /// Whether anything outside the snapshot refers to the node: a user, or another graph.
    #[inline]
    pub fn is_held(&self, id: usize) -> bool {
        let member = &self.members[id];
        let is_held = Arc::strong_count(&member.node) > member.uses + 1;
        // Whatever a thread did before it let go, such as cloning the buffer, is seen from here on.
        fence(Ordering::Acquire);
        is_held
    }

    /// Whether the member has a buffer that nothing outside the snapshot can reach, except through
    /// the snapshot's pending nodes. No other function may conclude that a kernel can overwrite one.
    ///
    /// The invariant: whatever can read a buffer holds an `Arc` of it, and whatever can read a node
    /// holds an `Arc` of that. A member accounts for two of its buffer's: its node's, and its own. So
    /// if the members that nobody holds account for all, there is no other way to the buffer. A
    /// reference that appears meanwhile is cloned from one that was counted, and so already said no.
    /// A weak reference can still bring back a node that nobody held, so a launch claims those.
    #[inline]
    pub fn owns_buffer(&self, id: usize) -> bool {
        let Some(buffer) = self.members[id].buffer().filter(|_| !self.is_held(id)) else { return false };
        let unheld = self.readers_of(buffer).filter(|&other| !self.is_held(other));
        let owns = 2 * unheld.count() == Arc::strong_count(buffer);
        fence(Ordering::Acquire);
        owns
    }

    /// The members that have this buffer.
    pub fn readers_of(&self, buffer: &Arc<Buffer>) -> impl Iterator<Item = usize> {
        (0..self.members.len())
            .filter(|&id| self.members[id].buffer().is_some_and(|other| Arc::ptr_eq(other, buffer)))
    }
}

impl Member {
    #[inline(always)]
    fn new(node: &Arc<Node>) -> Self {
        let (inputs, is_inner, stored, folds, longest_fold, has_sweep, weight) = Default::default();
        Self { node: node.clone(), uses: 1, inputs, is_inner, stored, folds, longest_fold, has_sweep, weight }
    }

    #[inline(always)]
    fn follow(&mut self, id: usize, input: &Self) {
        self.inputs.push(id as u8);
        self.folds = self.folds.max(input.folds);
        self.longest_fold = self.longest_fold.max(input.longest_fold);
        self.has_sweep |= input.has_sweep;
        self.weight = self.weight.saturating_add(if input.node.shape.rank() > 0 { input.weight } else { 0 });
    }

    #[inline(always)]
    fn weigh(&mut self, recipe: &Recipe, members: &[Self]) {
        self.weight = self.weight.saturating_add(recipe.weight());
        match *recipe {
            Recipe::Fold { axis, .. } => {
                self.folds += 1;
                self.longest_fold = self.longest_fold.max(members[self.input(0)].node.shape[axis]);
            }
            Recipe::Sweep(_) => (self.folds, self.has_sweep) = (self.folds + 1, true),
            _ => {}
        }
    }
}
