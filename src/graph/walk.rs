//! The one walk over the graph. It gives the nodes in topological order, and says which of them
//! anything else refers to. It runs under the context's lock.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use super::node::State;
use super::{Body, Claim, Function, Node, Recipe};
use crate::backend::pool::Buffer;
use crate::dtype::Scalar;
use crate::os::threads::lock;
use crate::shape::Few;

/// Nodes and their state at the time of a walk. Inputs come before their users.
pub(crate) struct Graph(pub Vec<Entry>);

pub(crate) struct Entry {
    pub node: Arc<Node>,
    /// Those of a loop go on with its [ends](Body::ends).
    pub inputs: Few<u32, 4>,
    pub buffer: Option<Arc<Buffer>>,
    /// That of its buffer. A function's input has one without a buffer.
    pub capacity: Option<usize>,
    /// As an evictable node, or 0.
    pub generation: u8,
    /// How many old values are pending patches on its buffer.
    pub patches: u8,
    /// Whether it belongs to a loop's body, and so can have no buffer.
    pub is_inner: bool,
    /// Whether anything outside the graph refers to it: a user's handle, or a node that was not walked.
    pub is_held: bool,
    /// Whether its node is the only way to its buffer.
    pub owns_buffer: bool,
    /// Copies of its node's history, which other threads add to without the lock.
    pub computed: u64,
    pub has_waited: bool,
    is_alias: bool,
    /// How many of the inputs its node refers to, and how many entries' nodes refer to this one.
    references: [u32; 2],
}

/// Why a node could not be added.
pub(crate) enum Stop {
    /// A thread is evaluating a part of it.
    Claimed(Claim),
    TooLong,
}

pub(crate) struct Walk {
    entries: Vec<Entry>,
    /// The most entries.
    pub limit: usize,
    /// Whether to go on to the inputs that evictable nodes keep.
    is_deep: bool,
}

impl Entry {
    #[inline(always)]
    fn new(node: Arc<Node>) -> Self {
        let (inputs, buffer, generation, patches, is_inner, is_held, owns_buffer, is_alias, references) =
            Default::default();
        Self {
            computed: node.computed.load(Ordering::Relaxed),
            has_waited: node.has_waited.load(Ordering::Relaxed),
            node,
            inputs,
            buffer,
            capacity: None,
            generation,
            patches,
            is_inner,
            is_held,
            owns_buffer,
            is_alias,
            references,
        }
    }

    #[inline]
    pub fn recipe(&self) -> &Recipe {
        State::recipe(self.is_alias, &self.node)
    }
}

/// How a function gets one of its inputs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Binding {
    /// As a value that the host knows.
    Constant,
    /// In row-major order from a buffer's start. The function may overwrite one that `is_donated`.
    Buffer { capacity: usize, is_donated: bool },
}

impl Binding {
    pub fn is_donated(self) -> bool {
        matches!(self, Self::Buffer { is_donated: true, .. })
    }
}

impl Graph {
    /// That of a function, whose inputs come first. Also gives the entries of its results, which alone are held.
    pub fn of_function(function: &Function, bindings: &[Binding]) -> (Self, Vec<usize>) {
        let mut walk = Walk::new(false);
        walk.entries.extend(function.values.iter().zip(bindings).map(
            |((node, _), binding)| match *binding {
                Binding::Constant => {
                    Entry::new(Node::leaf(node.dtype, node.shape, Recipe::Constant(Scalar::zero(node.dtype))))
                }
                Binding::Buffer { capacity, is_donated } => {
                    Entry { capacity: Some(capacity), owns_buffer: is_donated, ..Entry::new(node.clone()) }
                }
            },
        ));
        let results = walk.add_steps(function, (0..bindings.len() as u32).collect(), false);
        results.iter().for_each(|&result| walk.entries[result as usize].is_held = true);
        (Self(walk.entries), results.into_iter().map(|result| result as usize).collect())
    }
}

impl Walk {
    pub fn new(is_deep: bool) -> Self {
        // Growing is a large part of a small launch's cost.
        Self { entries: Vec::with_capacity(16), limit: usize::MAX, is_deep }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Adds a node and all that it needs, or nothing. Gives its number.
    pub fn add(&mut self, node: Arc<Node>) -> Result<usize, Stop> {
        let before = self.len();
        self.find(&node).map_or_else(|| self.add_new(node), Ok).inspect_err(|_| self.entries.truncate(before))
    }

    /// A node's mark is its number only if that entry leads back to it, so marks never need clearing.
    #[inline(always)]
    fn find(&self, node: &Arc<Node>) -> Option<usize> {
        let id = node.mark.load(Ordering::Relaxed) as usize;
        self.entries.get(id).is_some_and(|entry| Arc::ptr_eq(&entry.node, node)).then_some(id)
    }

    /// Depth first. An entry waits on one stack while its inputs wait on another, with the first on top.
    fn add_new(&mut self, node: Arc<Node>) -> Result<usize, Stop> {
        let (mut users, mut inputs) = (Few::<Entry, 8>::new(), Few::new());
        let mut current = self.enter(node, &mut inputs)?;
        loop {
            let id = if current.inputs.len() == current.references[0] as usize {
                match users.pop() {
                    Some(user) => self.leave(std::mem::replace(&mut current, user)),
                    None => return Ok(self.leave(current)),
                }
            } else {
                let input = inputs.pop().expect("its inputs are on top");
                match self.find(&input) {
                    Some(id) => id,
                    None if self.len() + users.len() >= self.limit => return Err(Stop::TooLong),
                    None => match self.enter(input, &mut inputs)? {
                        leaf @ Entry { references: [0, _], .. } => self.leave(leaf),
                        entry => {
                            users.push(std::mem::replace(&mut current, entry));
                            continue;
                        }
                    },
                }
            };
            current.inputs.push(id as u32);
        }
    }

    #[inline(always)]
    fn enter(&self, node: Arc<Node>, inputs: &mut Few<Arc<Node>, 16>) -> Result<Entry, Stop> {
        if node.claim() != Claim::NONE {
            return Err(Stop::Claimed(node.claim()));
        }
        let mut entry = Entry::new(node);
        if entry.node.has_changed() || !matches!(entry.node.recipe, Recipe::Constant(_)) {
            let state = lock(&entry.node.state);
            (entry.buffer, entry.generation) = (state.buffer.clone(), state.generation);
            (entry.capacity, entry.is_alias) =
                (state.buffer.as_ref().map(|own| own.capacity()), state.is_alias);
            if state.buffer.is_none() || self.is_deep {
                state.inputs.iter().rev().for_each(|input| inputs.push(input.clone()));
                entry.references[0] = state.inputs.len() as u32;
            }
        }
        Ok(entry)
    }

    #[inline(always)]
    fn leave(&mut self, mut entry: Entry) -> usize {
        match &entry.node.recipe {
            Recipe::Carried(trace) => trace.mark_seen(),
            recipe => recipe.body().into_iter().for_each(|body| self.add_body(body, &mut entry.inputs)),
        }
        entry.node.mark.store(self.len() as u32, Ordering::Relaxed);
        self.entries.push(entry);
        self.len() - 1
    }

    /// Adds the steps of a loop that has these inputs.
    fn add_body(&mut self, body: &Body, inputs: &mut Few<u32, 4>) {
        let mut ids = inputs[1..].to_vec();
        for (n, (parameter, _)) in body.function.values[..body.state + body.slices].iter().enumerate() {
            let recipe = if n < body.state { Recipe::State } else { Recipe::Slice };
            ids[n] = self.add_step(
                Node::leaf(parameter.dtype, parameter.shape, recipe),
                [ids[n]].into_iter().collect(),
                true,
            );
        }
        inputs.extend_from_slice(&ids[..body.state]);
        inputs.extend(self.add_steps(&body.function, ids, true));
    }

    /// From the entries of a function's inputs. Gives those of its results.
    fn add_steps(&mut self, function: &Function, mut ids: Vec<u32>, is_inner: bool) -> Vec<u32> {
        for (node, operands) in function.steps() {
            let inputs = operands.iter().map(|&operand| ids[operand]).collect();
            ids.push(self.add_step(node.clone(), inputs, is_inner));
        }
        function.results.iter().map(|&result| ids[result]).collect()
    }

    fn add_step(&mut self, node: Arc<Node>, mut inputs: Few<u32, 4>, is_inner: bool) -> u32 {
        node.recipe.body().into_iter().for_each(|body| self.add_body(body, &mut inputs));
        self.entries.push(Entry { inputs, is_inner, ..Entry::new(node) });
        self.len() as u32 - 1
    }

    /// Counts references. No other function may conclude that a kernel can overwrite a buffer.
    ///
    /// Whatever can read a node holds an `Arc` of it, and whatever can read a buffer holds an `Arc` of that
    /// or of its node. So if the entries account for all of them, there is no other way to it. A reference
    /// that appears meanwhile is cloned from one that was counted, and so already said no. Weak
    /// references and the inputs of nodes are taken only under the context's lock, and never past a claim.
    pub fn finish(self) -> Graph {
        let mut entries = self.entries;
        for id in (0..entries.len()).rev() {
            let (earlier, [entry, ..]) = entries.split_at_mut(id) else { unreachable!("it has that entry") };
            let [inputs, users] = entry.references;
            entry.inputs[..inputs as usize]
                .iter()
                .for_each(|&input| earlier[input as usize].references[1] += 1);
            entry.is_held = !entry.is_inner && Arc::strong_count(&entry.node) > users as usize + 1;
            // Whatever a thread did before it let go, such as cloning the buffer, is seen from here on.
            fence(Ordering::Acquire);
            if let Some(buffer) = &entry.buffer {
                entry.owns_buffer = Arc::strong_count(buffer) == 2;
                entry.patches = Arc::weak_count(buffer).try_into().unwrap_or(u8::MAX);
                fence(Ordering::Acquire);
            }
        }
        Graph(entries)
    }
}
