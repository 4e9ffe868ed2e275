//! A value in the graph: pending, with the recipe for it, or ready, in a buffer.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::backend::View;
use crate::dtype::{DType, Scalar};
use crate::program::{Code, MAX_OPERANDS, Op, UserFunction};
use crate::threads::lock;

pub(super) struct Node {
    pub dtype: DType,
    pub shape: Shape,
    /// Set for `iota` and the like, which get a buffer only when one is asked for.
    pub is_generator: bool,
    /// Whether a kernel has computed it without storing it.
    pub was_computed: AtomicBool,
    pub facts: Facts,
    state: Mutex<State>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    /// One value that stands for a vector of any length.
    Scalar,
    Vector(usize),
}

impl Shape {
    pub fn len(self) -> usize {
        match self {
            Self::Scalar => 1,
            Self::Vector(len) => len,
        }
    }
}

/// What checks have found out about the elements. Writing to them clears it.
#[derive(Default)]
pub(crate) struct Facts {
    /// The largest element, as a `u64`.
    pub largest: OnceLock<u64>,
    /// The largest difference between neighbours, if the elements never decrease.
    pub largest_step: OnceLock<u64>,
}

pub(super) enum State {
    Ready(View),
    Pending(Pending),
}

pub(super) struct Pending {
    pub recipe: Recipe,
    pub inputs: Inputs,
    pub cost: Cost,
}

pub(super) type Inputs = [Option<Arc<Node>>; MAX_OPERANDS];

#[derive(Clone)]
pub(super) enum Recipe {
    Constant(Scalar),
    Index(Sequence),
    Random { positions: Sequence, seed: u64 },
    Apply(Op),
    User(Arc<UserFunction>),
}

/// `start + i * step`, wrapping.
#[derive(Clone, Copy)]
pub(super) struct Sequence {
    pub start: u64,
    pub step: u64,
}

impl Recipe {
    pub fn code(&self) -> Code {
        match self {
            Self::Constant(_) => Code::Constant,
            Self::Index(_) => Code::Index,
            Self::Random { .. } => Code::Random,
            Self::Apply(op) => Code::Apply(*op),
            Self::User(function) => Code::User(function.clone()),
        }
    }

    pub fn looks_up(&self) -> bool {
        matches!(self, Self::Apply(op) if op.looks_up())
    }
}

/// Estimates of what a node's graph holds. A node that is reached twice may be counted twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Cost {
    pub instrs: usize,
    pub argument_bytes: usize,
    /// In the buffers of the vectors that it reads.
    pub elements: usize,
    /// The longest chain of pending nodes, at most.
    pub depth: usize,
}

impl Node {
    fn new(dtype: DType, shape: Shape, state: State) -> Arc<Self> {
        let (was_computed, facts) = Default::default();
        Arc::new(Self { dtype, shape, is_generator: false, was_computed, facts, state: Mutex::new(state) })
    }

    pub fn ready(dtype: DType, shape: Shape, view: View) -> Arc<Self> {
        Self::new(dtype, shape, State::Ready(view))
    }

    pub fn pending(dtype: DType, shape: Shape, recipe: Recipe, inputs: Inputs) -> Arc<Self> {
        let own = Cost { instrs: 1, argument_bytes: recipe.code().argument_bytes(), elements: 0, depth: 1 };
        let cost = inputs.iter().flatten().map(|input| input.cost()).fold(own, |sum, input| Cost {
            instrs: sum.instrs.saturating_add(input.instrs),
            argument_bytes: sum.argument_bytes.saturating_add(input.argument_bytes),
            elements: sum.elements.saturating_add(input.elements),
            depth: sum.depth.max(input.depth + 1),
        });
        Self::new(dtype, shape, State::Pending(Pending { recipe, inputs, cost }))
    }

    /// A node's lock may be held while those of its inputs are taken, never the other way round.
    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn view(&self) -> Option<View> {
        match &*self.state() {
            State::Ready(view) => Some(view.clone()),
            State::Pending(_) => None,
        }
    }

    pub fn cost(&self) -> Cost {
        match &*self.state() {
            State::Pending(pending) => pending.cost,
            State::Ready(view) => {
                let elements = self.elements_held(view);
                Cost { instrs: 1, argument_bytes: Code::Load.argument_bytes(), elements, depth: 0 }
            }
        }
    }

    /// How many elements this node keeps alive by holding `view`. A scalar's are not worth counting.
    pub fn elements_held(&self, view: &View) -> usize {
        if self.shape == Shape::Scalar { 0 } else { view.buffer.capacity() / self.dtype.size() }
    }

    /// Makes the node ready, which lets go of its inputs.
    pub fn publish(&self, view: View) {
        let _inputs = std::mem::replace(&mut *self.state(), State::Ready(view));
    }

    fn take_inputs(&mut self) -> impl Iterator<Item = Arc<Self>> + use<> {
        match self.state.get_mut().unwrap_or_else(PoisonError::into_inner) {
            State::Pending(pending) => std::mem::take(&mut pending.inputs),
            State::Ready(_) => Inputs::default(),
        }
        .into_iter()
        .flatten()
    }
}

// While evaluation keeps failing, a chain grows deeper than recursion could drop.
impl Drop for Node {
    fn drop(&mut self) {
        let mut orphans: Vec<_> = self.take_inputs().filter_map(Arc::into_inner).collect();
        while let Some(mut orphan) = orphans.pop() {
            orphans.extend(orphan.take_inputs().filter_map(Arc::into_inner));
        }
    }
}
