//! A value in the graph: pending, with the recipe for it, or ready, in a buffer.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use super::body::Body;
use crate::backend::Region;
use crate::dtype::{DType, Scalar};
use crate::pool::Buffer;
use crate::program::{MAX_OPERANDS, Op, Sweep, UserFunction};
use crate::shape::{Affine, Few, Map, Shape};
use crate::threads::lock;

pub(super) struct Node {
    pub dtype: DType,
    pub shape: Shape,
    /// Set for `iota` and the like, which like any node without inputs get a buffer only when one
    /// is asked for.
    is_generator: AtomicBool,
    /// Counts up within a context, for nodes with inputs. Others have 0.
    pub serial: u64,
    /// The number of the first job that computed it without storing it, or 0.
    pub computed_in: AtomicU64,
    /// Whether it is a reduction that the [ledger](super::Ledger) has yet to start.
    pub is_deferred: AtomicBool,
    /// Whether it is the result of a `+=` or the like, which waits for other work to join it.
    pub is_due: AtomicBool,
    /// Whether the last attempt to [settle](super::Expr::settle) it failed.
    pub has_failed: AtomicBool,
    /// The thread that is launching a kernel for it, or 0. It changes under the context's lock.
    pub claimant: AtomicUsize,
    pub facts: Facts,
    /// How to compute it, unless it was made ready.
    pub recipe: Option<Recipe>,
    summary: Summary,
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
    pub are_all_finite: OnceLock<bool>,
}

pub(super) enum State<'a> {
    Ready(&'a Region),
    Pending(&'a Recipe, MutexGuard<'a, Pending>),
}

pub(super) type Inputs = Few<Arc<Node>, MAX_OPERANDS>;

#[derive(Clone)]
pub(super) enum Recipe {
    Constant(Scalar),
    /// The vector `start + i * step`, wrapping.
    Index {
        start: i64,
        step: i64,
    },
    /// The vector of draws from the position `start` on. An input is a `u64` to add to that.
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
    /// A product's inputs have the node's batch axes. A segment lies along the first input's first
    /// axis, and the other two are vectors or scalars.
    Sweep(Sweep),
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
    /// The input, as a loop's state at the start of a turn. The flag is set if a job looks at it.
    Carried(Arc<AtomicBool>),
    /// All the turns of a loop, which only its outcomes use. The inputs are the number of turns, the
    /// first state, and what else the body reads.
    Loop(Arc<Body>),
    /// One part of a loop's last state.
    Outcome(usize),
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
            Self::Constant(value) if value.dtype.size() <= 8 => 8,
            Self::Index { .. } | Self::Fold { .. } | Self::Sweep(_) => 16,
            Self::Constant(_) | Self::Random { .. } => 24,
            _ => 0,
        }
    }

    /// Roughly how many instructions an element costs a device, and its compiler.
    #[inline]
    pub fn weight(&self) -> usize {
        match self {
            Self::Apply(op) => op.weight(),
            Self::User(_) => 32,
            Self::Random { .. } | Self::Sweep(_) => 64,
            Self::Loop(body) => body.weight,
            _ => 0,
        }
    }
}

/// The argument space for a buffer, a start and the steps.
#[inline]
pub(super) fn load_bytes(shape: &Shape) -> usize {
    16 + 8 * shape.rank()
}

/// What is known of the graph under a node without walking it. Parts may have been evaluated since.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Summary {
    /// The number of different elements in its largest input or generator.
    pub footprint: usize,
    /// The longest chain of pending nodes.
    pub depth: usize,
    /// The longest chain that starts at a node whose evaluation failed.
    pub backlog: usize,
    /// The serial number of the latest node that a loop carries.
    pub carried: u64,
    pub reads_memory: bool,
}

impl Summary {
    /// Of two graphs side by side.
    #[inline]
    pub fn and(self, other: Self) -> Self {
        Self {
            footprint: self.footprint.max(other.footprint),
            depth: self.depth.max(other.depth),
            backlog: self.backlog.max(other.backlog),
            carried: self.carried.max(other.carried),
            reads_memory: self.reads_memory | other.reads_memory,
        }
    }
}

impl Node {
    #[inline(always)]
    fn new(
        dtype: DType,
        shape: Shape,
        recipe: Option<Recipe>,
        summary: Summary,
        inputs: Inputs,
        serial: u64,
    ) -> Self {
        let (is_generator, computed_in, is_deferred, is_due, has_failed) = Default::default();
        let (claimant, facts, has_spare, region) = Default::default();
        let pending = Mutex::new(Pending { inputs, spare: None });
        Self {
            dtype,
            shape,
            is_generator,
            serial,
            computed_in,
            is_deferred,
            is_due,
            has_failed,
            claimant,
            facts,
            recipe,
            summary,
            pending,
            has_spare,
            region,
        }
    }

    /// Allocates first. `Arc::new` would build a node on the stack, and copy its hundreds of bytes.
    #[inline(always)]
    fn shared(make: impl FnOnce() -> Self) -> Arc<Self> {
        let node = Arc::<Self>::new_uninit();
        // SAFETY: nothing else refers to the place yet, and it is written before it is taken for a node.
        unsafe {
            Arc::as_ptr(&node).cast::<Self>().cast_mut().write(make());
            node.assume_init()
        }
    }

    pub fn ready(dtype: DType, shape: Shape, region: Region) -> Arc<Self> {
        let summary = Summary { footprint: region.positions.footprint(&shape), ..Summary::default() };
        let mut node = Self::new(dtype, shape, None, summary, Inputs::default(), 0);
        node.region = region.into();
        Arc::new(node)
    }

    /// A pending node with no inputs.
    #[inline]
    pub fn leaf(dtype: DType, shape: Shape, recipe: Recipe) -> Arc<Self> {
        let summary = Summary { footprint: shape.count(), depth: 1, ..Summary::default() };
        Self::shared(|| Self::new(dtype, shape, Some(recipe), summary, Inputs::default(), 0))
    }

    #[inline]
    pub fn derived(dtype: DType, shape: Shape, recipe: Recipe, inputs: Inputs, serial: u64) -> Arc<Self> {
        let mut below = inputs.iter().enumerate().fold(Summary::default(), |below, (n, input)| {
            let is_source = n == 0 && recipe.looks_up();
            below.and(if is_source { Summary { footprint: 0, ..input.summary() } } else { input.summary() })
        });
        below.depth += 1;
        below.backlog += usize::from(below.backlog > 0);
        match recipe {
            Recipe::Carried(_) => (below.carried, below.footprint) = (serial, shape.count()),
            Recipe::Random { .. } | Recipe::Sweep(_) | Recipe::Outcome(_) => below.footprint = shape.count(),
            _ => {}
        }
        Self::shared(|| Self::new(dtype, shape, Some(recipe), below, inputs, serial))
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

    /// Whether it has neither a region nor a spare.
    #[inline]
    pub fn is_pending(&self) -> bool {
        self.region().is_none() && !self.has_spare.load(Ordering::Relaxed)
    }

    /// Whether it is pending, and computed from other nodes.
    #[inline]
    pub fn is_work(&self) -> bool {
        self.serial > 0 && self.is_pending()
    }

    #[inline]
    pub fn summary(&self) -> Summary {
        if self.is_pending() {
            let failed = usize::from(self.has_failed.load(Ordering::Relaxed));
            return Summary { backlog: self.summary.backlog.max(failed), ..self.summary };
        }
        let footprint = if self.recipe.is_none() { self.summary.footprint } else { self.shape.count() };
        Summary { footprint, reads_memory: self.shape.rank() > 0, ..Summary::default() }
    }

    /// Its inputs, while it is pending.
    pub fn inputs(&self) -> Inputs {
        match self.state() {
            State::Pending(_, pending) if pending.spare.is_none() => pending.inputs.clone(),
            _ => Inputs::new(),
        }
    }

    /// The same without the cost of counting references. `visit` must not take a node's state.
    pub fn for_each_input(&self, visit: impl FnMut(&Arc<Self>)) {
        if let State::Pending(_, pending) = self.state()
            && pending.spare.is_none()
        {
            pending.inputs.iter().for_each(visit);
        }
    }

    pub fn is_generator(&self) -> bool {
        self.is_generator.load(Ordering::Relaxed)
    }

    /// Marks a new node as cheaper to compute again than to keep.
    pub fn make_generator(self: &Arc<Self>) {
        self.is_generator.fetch_or(Arc::strong_count(self) == 1, Ordering::Relaxed);
    }

    /// Whether it is a pending broadcast, larger than anything that it is computed from.
    #[inline]
    pub fn is_oversized(&self) -> bool {
        self.is_pending() && self.shape.count() > self.summary.footprint
    }

    /// Whether it may get a buffer that nobody asked for.
    pub fn is_storable(&self) -> bool {
        self.is_work() && !self.is_generator() && !self.is_oversized() && !self.is_loop()
    }

    /// Notes that something has looked at it, if a loop carries it.
    pub fn mark_seen(&self) {
        if let Some(Recipe::Carried(was_seen)) = &self.recipe {
            was_seen.store(true, Ordering::Relaxed);
        }
    }

    #[inline]
    pub fn weight(&self) -> usize {
        self.recipe.as_ref().map_or(0, Recipe::weight)
    }

    pub fn is_loop(&self) -> bool {
        matches!(self.recipe, Some(Recipe::Loop(_)))
    }

    pub fn bytes(&self) -> usize {
        self.shape.count().saturating_mul(self.dtype.size())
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
        (self.summary.depth > SHALLOW && !pending.inputs.is_empty())
            .then(|| std::mem::take(&mut pending.inputs))
    }
}

// While evaluation keeps failing, a chain grows without bound.
impl Drop for Node {
    fn drop(&mut self) {
        let Some(inputs) = self.take_deep_inputs() else { return };
        let mut orphans = vec![inputs];
        while let Some(inputs) = orphans.pop() {
            orphans.extend(inputs.into_iter().filter_map(|input| Arc::into_inner(input)?.take_deep_inputs()));
        }
    }
}
