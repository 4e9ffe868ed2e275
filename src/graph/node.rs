//! A value in the graph: pending, with its inputs, or stored in a buffer in row-major order.
//!
//! Only its node holds a buffer for long, and a view is a node over that one. So whoever counts the
//! references to a node knows who can read its buffer.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use super::Recipe;
use crate::backend::pool::Buffer;
use crate::dtype::DType;
use crate::error::Error;
use crate::ir::MAX_OPERANDS;
use crate::os::threads::lock;
use crate::shape::{Affine, Few, Shape};

/// The most views of views that still count as a place in a buffer.
pub(crate) const MAX_VIEWS: usize = 6;

pub(crate) type Inputs = Few<Arc<Node>, MAX_OPERANDS>;

pub(crate) struct Node {
    pub dtype: DType,
    pub shape: Shape,
    pub recipe: Recipe,
    /// Counts up within a context, for nodes with inputs. Others have 0.
    pub serial: u64,
    /// The number of different elements in its largest input, when it was made.
    footprint: usize,
    /// The number of the latest trace that has a stand-in under it.
    pub trace: u64,
    pub facts: Facts,
    /// How many of its elements kernels have computed without storing them.
    pub computed: AtomicU64,
    /// Whether the user has held it through an evaluation that left it pending.
    pub has_waited: AtomicBool,
    /// Whether the flush policy has promised to start it: a `+=`, or a reduction to a scalar.
    pub is_due: AtomicBool,
    is_generator: AtomicBool,
    is_lost: AtomicBool,
    claimant: AtomicUsize,
    /// Its number in the latest walk that met it.
    pub(super) mark: AtomicU32,
    /// Whether it has ever had a buffer or become an alias.
    has_changed: AtomicBool,
    pub(super) state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub inputs: Inputs,
    pub buffer: Option<Arc<Buffer>>,
    /// Above 0, it has kept its inputs so that its buffer can be evicted. It is one more than the generation
    /// of any such node that it was computed from.
    pub generation: u8,
    /// Whether it has the elements of its only input, whatever its recipe says.
    pub is_alias: bool,
    /// For an update that undoes a write to this buffer. The weak references count such patches.
    patches: Option<Weak<Buffer>>,
}

/// What checks have found out about the elements.
#[derive(Default)]
pub(crate) struct Facts {
    /// The largest element, as a `u64`.
    pub largest: OnceLock<u64>,
    /// The largest difference between neighbours, if the elements never decrease.
    pub largest_step: OnceLock<u64>,
    pub are_all_finite: OnceLock<bool>,
}

/// Who may use a node. A claim is made and given up under the context's lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Claim(usize);

impl Claim {
    pub const NONE: Self = Self(0);
    /// For good, as nothing but a weak reference leads to the node, and its inputs may be overwritten.
    pub const DEAD: Self = Self(1);

    pub fn of_this_thread() -> Self {
        thread_local!(static PLACE: u16 = const { 0 });
        PLACE.with(|place| Self(std::ptr::from_ref(place).addr()))
    }
}

impl State {
    #[inline]
    pub fn recipe(is_alias: bool, node: &Node) -> &Recipe {
        static ALIAS: Recipe = Recipe::Reshape { divides: false };
        if is_alias { &ALIAS } else { &node.recipe }
    }
}

impl Node {
    #[inline(always)]
    pub fn new(dtype: DType, shape: Shape, recipe: Recipe, inputs: Inputs, serial: u64) -> Arc<Self> {
        let walked = inputs.iter().skip(recipe.looks_up().into());
        let footprint = match &recipe {
            Recipe::Strided(positions) => positions.footprint(&shape),
            Recipe::Carried(_) | Recipe::Random { .. } | Recipe::Contract(_) | Recipe::Outcome(_) => {
                shape.count()
            }
            _ => walked.map(|input| input.footprint()).max().unwrap_or(shape.count()),
        };
        let trace = match &recipe {
            Recipe::Carried(trace) => trace.number,
            _ => inputs.iter().fold(0, |latest, input| input.trace.max(latest)),
        };
        let (facts, computed, has_waited, is_due, is_generator, claimant, mark, has_changed) =
            Default::default();
        let is_lost = matches!(recipe, Recipe::Lost(_)).into();
        // Allocated first: `Arc::new` would build the node on the stack, and copy its hundreds of bytes.
        let node = Arc::<Self>::new_uninit();
        // SAFETY: nothing else refers to the place yet, and it is written before it is taken for a node.
        unsafe {
            Arc::as_ptr(&node).cast::<Self>().cast_mut().write(Self {
                dtype,
                shape,
                recipe,
                serial,
                footprint,
                trace,
                facts,
                computed,
                has_waited,
                is_due,
                is_generator,
                is_lost,
                claimant,
                mark,
                has_changed,
                state: Mutex::new(State {
                    inputs,
                    buffer: None,
                    generation: 0,
                    is_alias: false,
                    patches: None,
                }),
            });
            node.assume_init()
        }
    }

    /// A pending node with no inputs.
    #[inline]
    pub fn leaf(dtype: DType, shape: Shape, recipe: Recipe) -> Arc<Self> {
        Self::new(dtype, shape, recipe, Inputs::new(), 0)
    }

    /// A copy with no inputs.
    pub fn detached(&self) -> Arc<Self> {
        let copy = Self::new(self.dtype, self.shape, self.recipe.clone(), Inputs::new(), self.serial);
        copy.is_generator.store(self.is_generator(), Ordering::Relaxed);
        copy
    }

    /// Elements that have been written at these positions in a buffer.
    pub fn given(dtype: DType, shape: Shape, buffer: Arc<Buffer>, positions: &Affine) -> Arc<Self> {
        let is_whole = positions.is_row_major(&shape);
        let own = if is_whole { shape } else { Shape::vector(buffer.capacity() / dtype.size()) };
        let base = Self::leaf(dtype, own, Recipe::Given);
        base.store(buffer, 0);
        if is_whole {
            base
        } else {
            Self::new(dtype, shape, Recipe::Strided(*positions), [base].into_iter().collect(), 0)
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.shape.count()
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.len().saturating_mul(self.dtype.size())
    }

    /// Whether its recipe may no longer say where its elements come from.
    #[inline]
    pub fn has_changed(&self) -> bool {
        self.has_changed.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        if self.has_changed() { self.len() } else { self.footprint }
    }

    #[inline]
    pub fn is_generator(&self) -> bool {
        self.is_generator.load(Ordering::Relaxed)
    }

    /// Marks a new node as one that users expect to take no memory, such as `iota`.
    pub fn make_generator(self: &Arc<Self>) {
        self.is_generator.fetch_or(Arc::strong_count(self) == 1, Ordering::Relaxed);
    }

    #[inline]
    pub fn claim(&self) -> Claim {
        Claim(self.claimant.load(Ordering::Relaxed))
    }

    #[inline]
    pub fn set_claim(&self, claim: Claim) {
        self.claimant.store(claim.0, Ordering::Relaxed);
    }

    /// The inputs of its recipe, while it is pending.
    pub fn inputs(&self) -> Inputs {
        let state = lock(&self.state);
        if state.buffer.is_some() || state.is_alias { Inputs::new() } else { state.inputs.clone() }
    }

    /// The stored node that it is, or is a view of, and its positions in that one's buffer. `None` also if
    /// one of them is claimed. The caller holds the context's lock.
    pub fn place(self: &Arc<Self>) -> Option<(Arc<Self>, Affine)> {
        self.place_within(MAX_VIEWS)
    }

    fn place_within(self: &Arc<Self>, views: usize) -> Option<(Arc<Self>, Affine)> {
        let state = (self.claim() == Claim::NONE).then(|| lock(&self.state))?;
        if state.buffer.is_some() {
            return Some((self.clone(), Affine::row_major(&self.shape)));
        }
        let recipe = Some(State::recipe(state.is_alias, self)).filter(|recipe| recipe.is_view())?;
        let (base, positions) = state.inputs[0].place_within(views.checked_sub(recipe.view_depth())?)?;
        Some((base, recipe.positions(&self.shape, &state.inputs[0].shape, &positions)?))
    }

    pub fn buffer(&self) -> Option<Arc<Buffer>> {
        lock(&self.state).buffer.clone()
    }

    /// Whether this reference is the only way to the buffer of a node that has a [place](Self::place).
    pub fn is_sole_owner(self: &Arc<Self>) -> bool {
        let state = lock(&self.state);
        let is_alone = Arc::strong_count(self) == 1
            && state
                .buffer
                .as_ref()
                .map_or_else(|| state.inputs[0].is_sole_owner(), |buffer| Arc::strong_count(buffer) == 1);
        // Whatever a thread did before it let go, such as reading the buffer, is seen from here on.
        fence(Ordering::Acquire);
        is_alone
    }

    /// Why it, or what it is an alias of, is [lost](Recipe::Lost).
    #[inline]
    pub fn loss(&self) -> Option<Error> {
        if self.is_lost.load(Ordering::Relaxed) { self.cause_of_loss() } else { None }
    }

    #[cold]
    fn cause_of_loss(&self) -> Option<Error> {
        if let Recipe::Lost(cause) = &self.recipe {
            Some(cause.clone())
        } else {
            lock(&self.state).inputs.first()?.loss()
        }
    }

    /// Gives up its elements, and so all that it is computed from.
    pub fn lose(&self, cause: Error) {
        self.alias(Self::leaf(self.dtype, self.shape, Recipe::Lost(cause)));
        self.is_lost.store(true, Ordering::Relaxed);
    }

    /// The old state is dropped outside the node's lock.
    fn replace(&self, state: State) {
        self.has_changed.store(true, Ordering::Relaxed);
        let _old = std::mem::replace(&mut *lock(&self.state), state);
    }

    /// Gives it its elements. At generation 0 it lets go of its inputs, and at any other it stays evictable.
    pub fn store(&self, buffer: Arc<Buffer>, generation: u8) {
        if generation == 0 {
            return self.replace(State { buffer: Some(buffer), ..State::default() });
        }
        self.has_changed.store(true, Ordering::Relaxed);
        let state = &mut *lock(&self.state);
        (state.buffer, state.generation) = (Some(buffer), generation);
    }

    /// Makes an evictable node pending again.
    pub fn evict(&self) {
        let state = &mut *lock(&self.state);
        if std::mem::take(&mut state.generation) > 0 {
            state.buffer = None;
        }
    }

    /// Makes an evictable node stay stored.
    pub fn keep(&self) {
        let mut state = lock(&self.state);
        let _inputs = (std::mem::take(&mut state.generation) > 0).then(|| std::mem::take(&mut state.inputs));
    }

    /// From now on it has the elements of another node, in row-major order.
    pub fn alias(&self, other: Arc<Self>) {
        self.replace(State { inputs: [other].into_iter().collect(), is_alias: true, ..State::default() });
    }

    /// Its buffer has gone to the node `updated`, which has overwritten a region of it. It becomes a pending
    /// patch: that node, with the region's `saved` elements written back.
    pub fn patch(&self, updated: &Arc<Self>, saved: Arc<Self>, buffer: &Arc<Buffer>) {
        let inputs = [updated.clone(), saved].into_iter().collect();
        let patch = Self::new(updated.dtype, updated.shape, updated.recipe.clone(), inputs, 0);
        lock(&patch.state).patches = Some(Arc::downgrade(buffer));
        self.alias(patch);
    }

    /// Frees what a dead node holds, ahead of its last reference.
    pub fn clear(&self) {
        self.replace(State::default());
    }

    fn take_inputs(&mut self) -> Inputs {
        std::mem::take(&mut self.state.get_mut().unwrap_or_else(PoisonError::into_inner).inputs)
    }
}

// A chain can be far too long for recursion.
impl Drop for Node {
    #[inline]
    fn drop(&mut self) {
        let mut orphans = self.take_inputs();
        while let Some(input) = orphans.pop() {
            if let Some(mut input) = Arc::into_inner(input) {
                orphans.extend(input.take_inputs());
            }
        }
    }
}
