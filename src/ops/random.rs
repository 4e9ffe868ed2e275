//! A place in a stream of random numbers.

use std::sync::{Arc, OnceLock};

use crate::dtype::{DType, Scalar};
use crate::graph::{Node, Recipe, TraceId};
use crate::ir::Op;
use crate::runtime::{Context, Expr, Tracing};
use crate::shape::Shape;

#[derive(Clone)]
pub(crate) struct Stream {
    pub seed: u64,
    /// From the origin, if it has one.
    position: u64,
    origin: Option<Origin>,
}

/// Where a stream stands in a traced function, as `u64` scalars on the device.
#[derive(Clone)]
struct Origin {
    position: Arc<Node>,
    /// The same, if the host knows it.
    known: Option<u64>,
    /// Only a recorded function's seed can change.
    seed: Option<Arc<Node>>,
    /// A stream has no context until something draws from it.
    ctx: Arc<OnceLock<Context>>,
}

fn constant(value: u64) -> Arc<Node> {
    Node::leaf(DType::U64, Shape::SCALAR, Recipe::Constant(Scalar::from(value)))
}

fn derived<const N: usize>(recipe: Recipe, inputs: [Arc<Node>; N]) -> Arc<Node> {
    Node::new(DType::U64, Shape::SCALAR, recipe, inputs.into_iter().collect(), 0)
}

impl Stream {
    pub fn at(seed: u64, position: u64) -> Self {
        Self { seed, position, origin: None }
    }

    /// A function that asks for this may do something else each time, so that is a read.
    pub fn position(&self) -> u64 {
        let Some(Origin { position, known, .. }) = &self.origin else { return self.position };
        // The trace remembers a failed check.
        let _ = Tracing::note_read(position);
        let start = known.or_else(|| self.read_origin());
        start.expect("the loop that has moved this Rng could not run").wrapping_add(self.position)
    }

    fn read_origin(&self) -> Option<u64> {
        let position = Expr::new(self.ctx()?, self.origin.as_ref()?.position.clone());
        Tracing::unnoticed(|| position.read_one()).ok().map(Scalar::to_bits)
    }

    /// See [`Code::Random`](crate::ir::Code::Random).
    pub fn draw(&mut self, ctx: &Context, dtype: DType, len: usize) -> Expr {
        if self.origin.as_ref().is_some_and(|origin| origin.ctx.get_or_init(|| ctx.clone()) != ctx) {
            *self = Self::at(self.seed, self.position());
        }
        let (start, shape) = (self.position as i64, Shape::vector(len));
        self.position = self.position.wrapping_add(len as u64);
        let Some(Origin { position, seed, .. }) = self.origin.clone() else {
            return Expr::leaf(ctx, dtype, shape, Recipe::Random { start, seed: self.seed });
        };
        let recipe = Recipe::Random { start, seed: if seed.is_some() { 0 } else { self.seed } };
        Expr::derive(
            recipe,
            dtype,
            shape,
            [position].into_iter().chain(seed).map(|node| Expr::new(ctx, node)),
        )
    }

    /// That of any draws in a traced function.
    pub(super) fn ctx(&self) -> Option<&Context> {
        self.origin.as_ref()?.ctx.get()
    }

    /// Its position and its seed as scalars.
    pub(super) fn nodes(&self) -> [Arc<Node>; 2] {
        let Some(Origin { position, seed, .. }) = self.origin.clone() else {
            return [self.position, self.seed].map(constant);
        };
        let moved = (self.position != 0)
            .then(|| derived(Recipe::Apply(Op::Add), [position.clone(), constant(self.position)]));
        [moved.unwrap_or(position), seed.unwrap_or_else(|| constant(self.seed))]
    }

    /// The same stream as a trace's argument. Its [nodes](Self::nodes) are stand-ins: the first, or `with_seed` both.
    pub(super) fn stand_in(&self, trace: &Arc<TraceId>, with_seed: bool) -> Self {
        let [position, seed] = self.nodes().map(|node| derived(Recipe::Carried(trace.clone()), [node]));
        let old = self.origin.as_ref();
        let origin = Origin {
            position,
            known: old.map_or(Some(0), |old| old.known).map(|start| start.wrapping_add(self.position)),
            seed: if with_seed { Some(seed) } else { old.and_then(|old| old.seed.clone()) },
            ctx: old.map(|old| old.ctx.clone()).unwrap_or_default(),
        };
        Self { seed: self.seed, position: 0, origin: Some(origin) }
    }

    /// Whether a trace has made it of a stand-in with this one's seed, and will whatever that seed is.
    pub(super) fn has_seed_of(&self, stand_in: &Self) -> bool {
        let seed =
            |stream: &Self| Some((stream.seed, stream.origin.as_ref()?.seed.as_ref().map(Arc::as_ptr)));
        seed(self) == seed(stand_in)
    }

    /// How far it has moved from a stand-in, if that is the same every time.
    pub(super) fn distance_from(&self, stand_in: &Self) -> Option<u64> {
        let [own, other] =
            [self, stand_in].map(|stream| stream.origin.as_ref().map(|origin| &origin.position));
        Arc::ptr_eq(own?, other?).then_some(self.position)
    }

    pub(super) fn advanced(&self, distance: u64) -> Self {
        Self { position: self.position.wrapping_add(distance), ..self.clone() }
    }

    /// The stream with this seed, at a position that the device computes.
    pub(super) fn moved_to(&self, position: Expr) -> Self {
        let (seed, ctx) =
            (self.origin.as_ref().and_then(|origin| origin.seed.clone()), position.ctx().clone());
        let origin =
            Origin { position: position.node().clone(), known: None, seed, ctx: Arc::new(ctx.into()) };
        Self { seed: self.seed, position: 0, origin: Some(origin) }
    }

    /// The same stream with no origin, unless a trace needs that. It waits if the host does not know it.
    pub(super) fn settled(self) -> Self {
        let origin = self.origin.as_ref().filter(|origin| !Tracing::defers(&origin.position));
        match origin.and_then(|origin| origin.known.or_else(|| self.read_origin())) {
            Some(start) => Self::at(self.seed, start.wrapping_add(self.position)),
            None => self,
        }
    }
}

// It changes only as a whole.
impl std::panic::UnwindSafe for Stream {}
impl std::panic::RefUnwindSafe for Stream {}
