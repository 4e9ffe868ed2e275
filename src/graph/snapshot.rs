//! The pending graph under some nodes, flattened into instructions.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use super::node::{Inputs, Node, Recipe, Shape, State};
use crate::backend::{Input, View};
use crate::program::{Code, Id, Instr, MAX_OPERANDS, Step};

/// The most that one kernel may hold.
#[derive(Clone, Copy, Debug)]
pub(super) struct Budget {
    pub instrs: usize,
    pub argument_bytes: usize,
}

impl Budget {
    pub const MAX_INSTRS: usize = 128;

    /// For lengths, targets, a setting, padding, and the stores that a plan adds.
    const RESERVED_BYTES: usize = 176;

    pub fn new(argument_bytes: usize) -> Self {
        Self { instrs: Self::MAX_INSTRS, argument_bytes: argument_bytes.saturating_sub(Self::RESERVED_BYTES) }
    }

    pub fn covers(self, instrs: usize, argument_bytes: usize) -> bool {
        instrs <= self.instrs && argument_bytes <= self.argument_bytes
    }
}

/// Why the nodes cannot be one kernel yet.
pub(super) enum Blocked {
    TooLarge,
    /// This node must be ready first.
    Needs(Arc<Node>),
}

pub(super) struct Snapshot {
    pub instrs: Vec<Instr>,
    /// One for each instruction.
    pub entries: Vec<Entry>,
    pub inputs: Vec<Input>,
    pub argument_bytes: usize,
    /// Whether a pending node has several references, without which none is [held](Self::is_held).
    pub has_shared_work: bool,
    /// Nodes entered, whether or not they have their instruction yet.
    entered: usize,
    budget: Budget,
}

pub(super) struct Entry {
    pub node: Arc<Node>,
    /// References to the node from the roots and from other entries.
    uses: usize,
    /// Which of the inputs is its view, if it is ready.
    view: Option<usize>,
}

impl Snapshot {
    pub fn new(budget: Budget) -> Self {
        // Room for most expressions, as growing is a large part of a small launch's cost.
        const USUAL: usize = 16;
        let (instrs, entries) = (Vec::with_capacity(USUAL), Vec::with_capacity(USUAL));
        Self {
            instrs,
            entries,
            inputs: Vec::with_capacity(USUAL),
            argument_bytes: 0,
            has_shared_work: false,
            entered: 0,
            budget,
        }
    }

    /// Adds a node and all that it needs. The caller's reference counts as one of its uses.
    pub fn add(&mut self, node: &Arc<Node>) -> Result<Id, Blocked> {
        self.visit(node, false)
    }

    /// Adds a node that also takes an argument for its buffer.
    pub fn add_stored(&mut self, node: &Arc<Node>) -> Result<Id, Blocked> {
        self.spend(size_of::<u64>())?;
        self.add(node)
    }

    #[inline(always)]
    fn visit(&mut self, node: &Arc<Node>, as_source: bool) -> Result<Id, Blocked> {
        let is_shared = Arc::strong_count(node) > 1;
        if is_shared && let Some(id) = self.find(node, as_source) {
            self.entries[id].uses += 1;
            return Ok(id as Id);
        }
        self.entered += 1;
        match node.state() {
            State::Ready(view) => self.add_ready(node, view, as_source),
            State::Pending(..) if as_source => Err(Blocked::Needs(node.clone())),
            State::Pending(recipe, inputs) => {
                self.has_shared_work |= is_shared;
                self.add_pending(node, recipe, &inputs)
            }
        }
    }

    #[inline(always)]
    fn find(&self, node: &Arc<Node>, as_source: bool) -> Option<usize> {
        let is_it = |id: usize| self.instrs[id].code.is_source() == as_source;
        let mut known = self.entries.iter().enumerate();
        known.rfind(|&(id, entry)| Arc::ptr_eq(&entry.node, node) && is_it(id)).map(|(id, _)| id)
    }

    fn add_ready(&mut self, node: &Arc<Node>, view: &View, as_source: bool) -> Result<Id, Blocked> {
        let code = match node.shape {
            _ if as_source => Code::Source(Step::of(view.stride as u64)),
            Shape::Scalar => Code::Broadcast,
            Shape::Vector(_) => Code::Load,
        };
        self.spend(code.argument_bytes())?;
        self.inputs.push(Input::View(view.clone()));
        Ok(self.push(node, Instr::new(code, node.dtype, [0; MAX_OPERANDS], 0), Some(self.inputs.len() - 1)))
    }

    fn add_pending(&mut self, node: &Arc<Node>, recipe: &Recipe, inputs: &Inputs) -> Result<Id, Blocked> {
        let code = recipe.code();
        // Before the inputs, which bounds the recursion.
        self.spend(code.argument_bytes())?;
        let (mut operands, mut arity) = ([0; MAX_OPERANDS], 0);
        while let Some(Some(input)) = inputs.get(arity) {
            operands[arity] = self.visit(input, arity == 0 && recipe.looks_up())?;
            arity += 1;
        }
        let word = |word: u64| Input::Scalar(word.into());
        match *recipe {
            Recipe::Constant(value) => self.inputs.push(Input::Scalar(value)),
            Recipe::Index(indices) => self.inputs.extend([indices.start, indices.step].map(word)),
            Recipe::Random { positions, seed } => {
                self.inputs.extend([positions.start, positions.step, seed].map(word))
            }
            Recipe::Apply(_) | Recipe::User(_) => {}
        }
        Ok(self.push(node, Instr::new(code, node.dtype, operands, arity as u8), None))
    }

    #[inline(always)]
    fn push(&mut self, node: &Arc<Node>, instr: Instr, view: Option<usize>) -> Id {
        self.instrs.push(instr);
        self.entries.push(Entry { node: node.clone(), uses: 1, view });
        (self.instrs.len() - 1) as Id
    }

    #[inline(always)]
    fn spend(&mut self, argument_bytes: usize) -> Result<(), Blocked> {
        self.argument_bytes += argument_bytes;
        self.budget.covers(self.entered, self.argument_bytes).then_some(()).ok_or(Blocked::TooLarge)
    }

    #[inline]
    pub fn view(&self, id: usize) -> Option<&View> {
        match &self.inputs[self.entries[id].view?] {
            Input::View(view) => Some(view),
            Input::Scalar(_) => None,
        }
    }

    /// Whether anything outside the snapshot refers to the node: a user, or another graph.
    #[inline]
    pub fn is_held(&self, id: usize) -> bool {
        let entry = &self.entries[id];
        let is_held = Arc::strong_count(&entry.node) > entry.uses + 1;
        // Whatever a thread did before it let go, such as cloning the buffer, is seen from here on.
        fence(Ordering::Acquire);
        is_held
    }

    /// Whether the entry is a view of a buffer that nothing outside the snapshot can reach, except
    /// through the snapshot's pending nodes.
    #[inline]
    pub fn owns_buffer(&self, id: usize) -> bool {
        let Some(view) = self.view(id).filter(|_| !self.is_held(id)) else { return false };
        // Each view is in its node and in the inputs.
        let unheld = self.views_of(view).filter(|&other| !self.is_held(other));
        let owns = 2 * unheld.count() == Arc::strong_count(&view.buffer);
        fence(Ordering::Acquire);
        owns
    }

    /// The entries that view the same buffer.
    pub fn views_of(&self, view: &View) -> impl Iterator<Item = usize> {
        (0..self.entries.len())
            .filter(|&id| self.view(id).is_some_and(|other| Arc::ptr_eq(&other.buffer, &view.buffer)))
    }
}
