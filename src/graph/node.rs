//! A value in the graph: pending, with the recipe for it, or ready, in a buffer.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::backend::View;
use crate::dtype::{DType, Scalar};
use crate::program::{Code, MAX_OPERANDS, Op, Step, UserFunction};
use crate::threads::lock;

pub(super) struct Node {
    pub dtype: DType,
    pub shape: Shape,
    /// Set for `iota` and the like, which like any node without inputs get a buffer only when one
    /// is asked for.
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
    #[inline]
    pub fn code(&self) -> Code {
        match self {
            Self::Constant(_) => Code::Constant,
            Self::Index(indices) => Code::Index(Step::of(indices.step)),
            Self::Random { .. } => Code::Random,
            Self::Apply(op) => Code::Apply(*op),
            Self::User(function) => Code::User(function.clone()),
        }
    }

    #[inline]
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
    /// The longest chain of nodes that were added since the estimates were last made exact.
    pub unchecked: usize,
}

impl Cost {
    /// The cost of two graphs side by side.
    #[inline]
    pub fn and(self, other: Self) -> Self {
        Self {
            instrs: self.instrs.saturating_add(other.instrs),
            argument_bytes: self.argument_bytes.saturating_add(other.argument_bytes),
            elements: self.elements.saturating_add(other.elements),
            depth: self.depth.max(other.depth),
            unchecked: self.unchecked.max(other.unchecked),
        }
    }
}

impl Node {
    #[inline]
    fn new(dtype: DType, shape: Shape, state: State) -> Arc<Self> {
        let (was_computed, facts) = Default::default();
        Arc::new(Self { dtype, shape, is_generator: false, was_computed, facts, state: Mutex::new(state) })
    }

    pub fn ready(dtype: DType, shape: Shape, view: View) -> Arc<Self> {
        Self::new(dtype, shape, State::Ready(view))
    }

    /// `below` is the sum of the inputs' costs.
    #[inline]
    pub fn pending(dtype: DType, shape: Shape, recipe: Recipe, inputs: Inputs, below: Cost) -> Arc<Self> {
        let own = Cost { instrs: 1, argument_bytes: recipe.code().argument_bytes(), ..Cost::default() };
        let cost = Cost { depth: below.depth + 1, unchecked: below.unchecked + 1, ..below.and(own) };
        Self::new(dtype, shape, State::Pending(Pending { recipe, inputs, cost }))
    }

    /// A node's lock may be held while those of its inputs are taken, never the other way round.
    #[inline]
    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn view(&self) -> Option<View> {
        match &*self.state() {
            State::Ready(view) => Some(view.clone()),
            State::Pending(_) => None,
        }
    }

    #[inline]
    pub fn cost(&self) -> Cost {
        match &*self.state() {
            State::Pending(pending) => pending.cost,
            State::Ready(view) => {
                let elements = self.elements_held(view);
                Cost { instrs: 1, argument_bytes: Code::Load.argument_bytes(), elements, ..Cost::default() }
            }
        }
    }

    /// How many elements this node keeps alive by holding `view`. A scalar's are not worth counting.
    #[inline]
    pub fn elements_held(&self, view: &View) -> usize {
        if self.shape == Shape::Scalar {
            0
        } else {
            view.buffer.capacity() >> self.dtype.size().trailing_zeros()
        }
    }

    /// Makes the node ready, which lets go of its inputs.
    pub fn publish(&self, view: View) {
        let _inputs = std::mem::replace(&mut *self.state(), State::Ready(view));
    }

    /// The inputs, if their chain is too long for recursion to drop.
    #[inline]
    fn take_deep_inputs(&mut self) -> Option<Inputs> {
        const SHALLOW: usize = 256;
        match self.state.get_mut().unwrap_or_else(PoisonError::into_inner) {
            State::Pending(pending) if pending.cost.depth > SHALLOW => {
                Some(std::mem::take(&mut pending.inputs))
            }
            _ => None,
        }
    }
}

// While evaluation keeps failing, a chain grows without bound.
impl Drop for Node {
    fn drop(&mut self) {
        let Some(inputs) = self.take_deep_inputs() else { return };
        let mut orphans = vec![inputs];
        while let Some(inputs) = orphans.pop() {
            orphans.extend(
                inputs.into_iter().flatten().filter_map(|input| Arc::into_inner(input)?.take_deep_inputs()),
            );
        }
    }
}
