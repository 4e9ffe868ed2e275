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
    /// How to compute it, unless it was made ready.
    pub recipe: Option<Recipe>,
    estimate: Cost,
    /// Emptied when the view is set.
    inputs: Mutex<Inputs>,
    view: OnceLock<View>,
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

pub(super) enum State<'a> {
    Ready(&'a View),
    Pending(&'a Recipe, MutexGuard<'a, Inputs>),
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
    pub fn ready(dtype: DType, shape: Shape, view: View) -> Arc<Self> {
        let (was_computed, facts, estimate, inputs) = Default::default();
        let view = view.into();
        Arc::new(Self {
            dtype,
            shape,
            is_generator: false,
            was_computed,
            facts,
            recipe: None,
            estimate,
            inputs,
            view,
        })
    }

    /// `below` is the sum of the inputs' costs.
    #[inline]
    pub fn pending(dtype: DType, shape: Shape, recipe: Recipe, inputs: Inputs, below: Cost) -> Arc<Self> {
        let own = Cost { instrs: 1, argument_bytes: recipe.code().argument_bytes(), ..Cost::default() };
        let estimate = Cost { depth: below.depth + 1, unchecked: below.unchecked + 1, ..below.and(own) };
        let ((was_computed, facts, view), recipe, inputs) = (Default::default(), Some(recipe), inputs.into());
        Arc::new(Self {
            dtype,
            shape,
            is_generator: false,
            was_computed,
            facts,
            recipe,
            estimate,
            inputs,
            view,
        })
    }

    /// A pending node's state may be held while its inputs' are taken, never the other way round.
    #[inline]
    pub fn state(&self) -> State<'_> {
        if let Some(view) = self.view() {
            return State::Ready(view);
        }
        let inputs = lock(&self.inputs);
        match (self.view(), &self.recipe) {
            (Some(view), _) => State::Ready(view),
            (None, recipe) => State::Pending(recipe.as_ref().expect("a node has a view or a recipe"), inputs),
        }
    }

    #[inline]
    pub fn view(&self) -> Option<&View> {
        self.view.get()
    }

    #[inline]
    pub fn cost(&self) -> Cost {
        let Some(view) = self.view() else { return self.estimate };
        let elements = self.elements_held(view);
        Cost { instrs: 1, argument_bytes: Code::Load.argument_bytes(), elements, ..Cost::default() }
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
        self.view.get_or_init(|| view);
        let _inputs = std::mem::take(&mut *lock(&self.inputs));
    }

    /// The inputs, if their chain is too long for recursion to drop.
    #[inline]
    fn take_deep_inputs(&mut self) -> Option<Inputs> {
        const SHALLOW: usize = 256;
        let inputs = self.inputs.get_mut().unwrap_or_else(PoisonError::into_inner);
        (self.estimate.depth > SHALLOW).then(|| std::mem::take(inputs))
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
