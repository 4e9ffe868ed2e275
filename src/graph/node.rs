//! A value in the graph: pending, with the recipe for it, or ready, in a buffer.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::backend::Region;
use crate::dtype::{DType, Scalar};
use crate::pool::Buffer;
use crate::program::{MAX_OPERANDS, Op, UserFunction};
use crate::shape::{Affine, Map, Shape};
use crate::threads::lock;

pub(super) struct Node {
    pub dtype: DType,
    pub shape: Shape,
    /// Set for `iota` and the like, which like any node without inputs get a buffer only when one
    /// is asked for.
    pub is_generator: bool,
    /// The number of the first job that computed it without storing it, or 0.
    pub computed_in: AtomicU64,
    /// Whether it is a reduction that the [ledger](super::Ledger) has yet to start.
    pub is_deferred: AtomicBool,
    pub facts: Facts,
    /// How to compute it, unless it was made ready.
    pub recipe: Option<Recipe>,
    estimate: Cost,
    /// Emptied when the region is set.
    pending: Mutex<Pending>,
    has_spare: AtomicBool,
    region: OnceLock<Region>,
}

#[derive(Default)]
pub(super) struct Pending {
    pub inputs: Inputs,
    pub spare: Option<Spare>,
}

/// The elements of a node that keeps its inputs, so that these can go when memory is short.
#[derive(Clone)]
pub(super) struct Spare {
    pub buffer: Arc<Buffer>,
    /// One more than that of any spare that it was computed from.
    pub generation: u8,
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
    Ready(&'a Region),
    Pending(&'a Recipe, MutexGuard<'a, Pending>),
}

pub(super) type Inputs = [Option<Arc<Node>>; MAX_OPERANDS];

pub(super) enum Recipe {
    Constant(Scalar),
    /// The vector `start + i * step`, wrapping.
    Index {
        start: i64,
        step: i64,
    },
    /// The vector of draws from the position `start` on.
    Random {
        start: i64,
        seed: u64,
    },
    /// Each input has the node's shape, or none.
    Apply(Op),
    User(Arc<UserFunction>),
    /// If the node keeps the axis, it has there the fold of each tile.
    Fold {
        op: Op,
        axis: usize,
    },
    /// The input's element at the index that the map gives. A bijection gives each exactly once.
    View {
        map: Map,
        is_bijection: bool,
    },
    /// The input's elements in row-major order.
    Reshape,
    /// Along this axis, the first input's elements at the `u64`s of the second, which are in range.
    Pick {
        axis: usize,
    },
}

impl Recipe {
    #[inline]
    pub fn looks_up(&self) -> bool {
        matches!(self, Self::Apply(op) if op.looks_up())
    }

    /// About how much of a kernel's argument space it takes.
    #[inline]
    pub fn argument_bytes(&self) -> usize {
        match self {
            Self::Constant(_) | Self::Index { .. } | Self::Fold { .. } => 16,
            Self::Random { .. } => 24,
            _ => 0,
        }
    }
}

/// The argument space for a buffer, a start and the steps.
#[inline]
pub(super) fn load_bytes(shape: &Shape) -> usize {
    16 + 8 * shape.rank()
}

/// Estimates of what a node's graph holds. A node that is reached twice may be counted twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Cost {
    pub instrs: usize,
    pub argument_bytes: usize,
    /// In the buffers that it reads.
    pub elements: usize,
    /// The address of the only buffer that it reads, or 0. A stencil then counts its input once.
    pub only_buffer: usize,
    /// The number of different elements in its largest input or generator.
    pub footprint: usize,
    /// The longest chain of pending nodes, at most.
    pub depth: usize,
    /// The longest chain of nodes that were added since the estimates were last made exact.
    pub unchecked: usize,
}

impl Cost {
    /// The cost of two graphs side by side.
    #[inline]
    pub fn and(self, other: Self) -> Self {
        let (elements, only_buffer) = match (self.elements, other.elements) {
            (0, _) => (other.elements, other.only_buffer),
            (_, 0) => (self.elements, self.only_buffer),
            (own, _) if self.only_buffer == other.only_buffer && self.only_buffer != 0 => {
                (own, self.only_buffer)
            }
            (own, others) => (own.saturating_add(others), 0),
        };
        Self {
            instrs: self.instrs.saturating_add(other.instrs),
            argument_bytes: self.argument_bytes.saturating_add(other.argument_bytes),
            elements,
            only_buffer,
            footprint: self.footprint.max(other.footprint),
            depth: self.depth.max(other.depth),
            unchecked: self.unchecked.max(other.unchecked),
        }
    }
}

impl Node {
    #[inline(always)]
    fn new(dtype: DType, shape: Shape, recipe: Option<Recipe>, estimate: Cost, inputs: Inputs) -> Self {
        let (is_generator, computed_in, is_deferred, facts, has_spare, region) = Default::default();
        let pending = Mutex::new(Pending { inputs, spare: None });
        Self {
            dtype,
            shape,
            is_generator,
            computed_in,
            is_deferred,
            facts,
            recipe,
            estimate,
            pending,
            has_spare,
            region,
        }
    }

    pub fn ready(dtype: DType, shape: Shape, region: Region) -> Arc<Self> {
        let estimate = Cost { footprint: region.positions.footprint(&shape), ..Cost::default() };
        let mut node = Self::new(dtype, shape, None, estimate, Inputs::default());
        node.region = region.into();
        Arc::new(node)
    }

    /// `below` is the sum of the inputs' costs.
    #[inline]
    pub fn pending(dtype: DType, shape: Shape, recipe: Recipe, inputs: Inputs, below: Cost) -> Arc<Self> {
        let estimate = Cost {
            instrs: below.instrs.saturating_add(1),
            argument_bytes: below.argument_bytes.saturating_add(recipe.argument_bytes()),
            depth: below.depth + 1,
            unchecked: below.unchecked + 1,
            ..below
        };
        Arc::new(Self::new(dtype, shape, Some(recipe), estimate, inputs))
    }

    /// A pending node's state may be held while its inputs' are taken, never the other way round.
    #[inline(always)]
    pub fn state(&self) -> State<'_> {
        if let Some(region) = self.region() {
            return State::Ready(region);
        }
        let pending = lock(&self.pending);
        match (self.region(), &self.recipe) {
            (Some(region), _) => State::Ready(region),
            (None, recipe) => {
                State::Pending(recipe.as_ref().expect("a node has a region or a recipe"), pending)
            }
        }
    }

    #[inline]
    pub fn region(&self) -> Option<&Region> {
        self.region.get()
    }

    #[inline]
    pub fn cost(&self) -> Cost {
        let (elements, only_buffer) = match self.region() {
            Some(Region { buffer, .. }) => (self.elements_held(buffer), Arc::as_ptr(buffer).addr()),
            None if self.has_spare.load(Ordering::Relaxed) => (self.shape.count(), 0),
            None => return self.estimate,
        };
        let footprint = if self.recipe.is_none() { self.estimate.footprint } else { self.shape.count() };
        Cost {
            instrs: 1,
            argument_bytes: load_bytes(&self.shape),
            elements,
            only_buffer,
            footprint,
            ..Cost::default()
        }
    }

    /// Whether it is a pending broadcast, larger than anything that it is computed from.
    #[inline]
    pub fn is_oversized(&self) -> bool {
        let cost = self.cost();
        cost.depth > 0 && self.shape.count() > cost.footprint
    }

    pub fn bytes(&self) -> usize {
        self.shape.count().saturating_mul(self.dtype.size())
    }

    /// How many elements this node keeps alive by holding `buffer`. A scalar's are not worth counting.
    #[inline]
    pub fn elements_held(&self, buffer: &Buffer) -> usize {
        if self.shape.rank() == 0 { 0 } else { buffer.capacity() >> self.dtype.size().trailing_zeros() }
    }

    /// Makes the node ready, with its elements in row-major order, which lets go of its inputs.
    pub fn publish(&self, buffer: Arc<Buffer>) {
        self.region.get_or_init(|| Region { buffer, positions: Affine::row_major(&self.shape) });
        let _pending = std::mem::take(&mut *lock(&self.pending));
    }

    pub fn set_spare(&self, spare: Option<Spare>) {
        if let State::Pending(_, mut pending) = self.state() {
            self.has_spare.store(spare.is_some(), Ordering::Relaxed);
            pending.spare = spare;
        }
    }

    /// Makes the node ready if it has a spare.
    #[inline]
    pub fn keep_spare(&self) {
        let spare = self.has_spare.load(Ordering::Relaxed).then(|| lock(&self.pending).spare.clone());
        if let Some(Some(spare)) = spare {
            self.publish(spare.buffer);
        }
    }

    /// The inputs, if their chain is too long for recursion to drop.
    #[inline]
    fn take_deep_inputs(&mut self) -> Option<Inputs> {
        const SHALLOW: usize = 256;
        let pending = self.pending.get_mut().unwrap_or_else(PoisonError::into_inner);
        (self.estimate.depth > SHALLOW).then(|| std::mem::take(&mut pending.inputs))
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
