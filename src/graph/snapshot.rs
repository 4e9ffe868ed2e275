//! The pending graph under some nodes, flattened into instructions.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use super::node::{Node, Recipe, Shape, State};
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
        Self { instrs, entries, inputs: Vec::with_capacity(USUAL), argument_bytes: 0, entered: 0, budget }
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

    fn visit(&mut self, node: &Arc<Node>, as_source: bool) -> Result<Id, Blocked> {
        let mut known = self.entries.iter().zip(&self.instrs);
        let is_it = |(entry, instr): (&Entry, &Instr)| {
            Arc::ptr_eq(&entry.node, node) && instr.code.is_source() == as_source
        };
        if Arc::strong_count(node) > 1
            && let Some(id) = known.rposition(is_it)
        {
            self.entries[id].uses += 1;
            return Ok(id as Id);
        }
        self.entered += 1;
        self.spend(0)?;

        let (mut operands, mut arity, mut view) = ([0; MAX_OPERANDS], 0, None);
        let code = match node.state() {
            State::Ready(ready) => {
                view = Some(self.inputs.len());
                self.inputs.push(Input::View(ready.clone()));
                match node.shape {
                    _ if as_source => Code::Source(Step::of(ready.stride as u64)),
                    Shape::Scalar => Code::Broadcast,
                    Shape::Vector(_) => Code::Load,
                }
            }
            State::Pending(..) if as_source => return Err(Blocked::Needs(node.clone())),
            State::Pending(recipe, inputs) => {
                for input in inputs.iter().flatten() {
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
                recipe.code()
            }
        };
        self.spend(code.argument_bytes())?;
        self.instrs.push(Instr::new(code, node.dtype, &operands[..arity]));
        self.entries.push(Entry { node: node.clone(), uses: 1, view });
        Ok((self.instrs.len() - 1) as Id)
    }

    #[inline]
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
