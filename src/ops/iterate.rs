//! Loops that a user asks for. One iteration is traced on stand-ins for the state. If that shows it to be
//! element-wise, all the iterations are one kernel. If not, they run one by one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Stream;
use crate::dtype::{DType, Scalar};
use crate::error::{Error, Result};
use crate::graph::{Body, Recipe};
use crate::ir::Op;
use crate::ir::schedule::Limits;
use crate::runtime::Context;
use crate::runtime::{Expr, Tracing, eval_together, try_eval_together};
use crate::shape::Shape;

/// In place of an element's count of iterations.
const STOPPED: usize = u32::MAX as usize;

/// A part of a loop's state.
#[derive(Clone)]
pub(crate) enum Part {
    /// A vector or an array, whose elements a test can stop.
    Elements(Expr),
    Scalar(Expr),
    Stream(Stream),
}

/// What an iteration makes of a state: the mask of any test, which has the shape of its elements, and the
/// next state.
pub(crate) type Iteration<'a> = &'a dyn Fn(Vec<Part>) -> Result<(Option<Expr>, Vec<Part>)>;

impl Part {
    fn value(&self) -> Option<&Expr> {
        match self {
            Self::Elements(value) | Self::Scalar(value) => Some(value),
            Self::Stream(_) => None,
        }
    }

    fn position(&self) -> u64 {
        if let Self::Stream(stream) = self { stream.position } else { 0 }
    }
}

/// The state after `iterations`. Only the body's own errors are reported: a device's show at the next read.
pub(crate) fn repeat(iterations: usize, state: Vec<Part>, iteration: Iteration<'_>) -> Result<Vec<Part>> {
    if iterations == 0 {
        return Ok(state);
    }
    match Trace::new(&state, iteration)? {
        Some(trace) => trace.run(iterations, state).or_else(|state| one_by_one(iterations, state, iteration)),
        None => one_by_one(iterations, state, iteration),
    }
}

fn one_by_one(iterations: usize, mut state: Vec<Part>, iteration: Iteration<'_>) -> Result<Vec<Part>> {
    let mut goes_on: Option<Expr> = None;
    for done in 1..=iterations {
        // Without a test, the old state must go, so that its buffers can be reused.
        let old = (done == 1 || goes_on.is_some()).then(|| state.clone());
        let positions: Vec<_> = state.iter().map(Part::position).collect();
        let (test, mut next) = iteration(state)?;
        goes_on =
            test.map(|test| goes_on.into_iter().fold(test, |test, earlier| test.binary(Op::And, earlier)));
        for (old, next) in old.into_iter().flatten().zip(&mut next) {
            if let (Some(mask), Part::Elements(old), Part::Elements(next)) = (&goes_on, old, next) {
                *next = mask.clone().select(next.clone(), old);
            }
        }
        state = next;
        let values = || state.iter().filter_map(Part::value).chain(&goes_on);
        if !try_eval_together(values())
            && let Some(cause) = values().find_map(|value| value.node().loss())
        {
            return Ok(lost(state, &cause, iterations - done, &positions));
        }
        // Asking makes the host wait.
        let may_stop = (done.is_power_of_two() || done % 64 == 0)
            && state.iter().all(|part| matches!(part, Part::Elements(_)));
        if may_stop && goes_on.as_ref().is_some_and(|mask| holds_nowhere(mask) == Some(true)) {
            break;
        }
    }
    Ok(state)
}

/// The state of a loop that ends early, as a part of it is lost. So is every other part then, but a stream
/// moves on as it did in the last iteration, which began at these positions.
fn lost(mut state: Vec<Part>, cause: &Error, left: usize, positions: &[u64]) -> Vec<Part> {
    for (part, before) in state.iter_mut().zip(positions) {
        match part {
            Part::Stream(Stream { position, .. }) => {
                *position = position.wrapping_add(position.wrapping_sub(*before).wrapping_mul(left as u64));
            }
            Part::Elements(value) | Part::Scalar(value) => {
                *value = Expr::leaf(value.ctx(), value.dtype(), *value.shape(), Recipe::Lost(cause.clone()));
            }
        }
    }
    state
}

fn count_of(iterations: usize) -> Scalar {
    Scalar::from_bits(DType::U32, iterations as u64)
}

fn holds_nowhere(mask: &Expr) -> Option<bool> {
    if mask.len() == 0 {
        Some(true)
    } else {
        mask.flatten().total(Op::Maximum).ok().map(|any| any.to_bits() == 0)
    }
}

/// An element-wise iteration. Each part of the state has a value here: a stream's is its offset.
struct Trace {
    ctx: Context,
    /// That of the elements.
    shape: Shape,
    carried: Vec<Expr>,
    next: Vec<Expr>,
    test: Option<Expr>,
    /// For each part, how far an iteration moves it if it is a stream.
    strides: Vec<u64>,
}

impl Trace {
    fn new(state: &[Part], iteration: Iteration<'_>) -> Result<Option<Self>> {
        let values = || state.iter().filter_map(Part::value);
        let Some(ctx) = values().next().map(Expr::ctx) else { return Ok(None) };
        let shape = values().map(|value| *value.shape()).max_by_key(Shape::rank).unwrap_or(Shape::SCALAR);
        if shape.count() == 0
            || values().any(|value| value.ctx() != ctx || !value.is_scalar() && *value.shape() != shape)
        {
            return Ok(None);
        }

        let (_tracing, was_seen) = (Tracing::new(), Arc::new(AtomicBool::new(false)));
        let carried: Vec<_> = state.iter().map(|part| carry(first_value(ctx, part), &was_seen)).collect();
        let stand_ins = state.iter().zip(&carried).map(|(part, value)| match part {
            Part::Elements(_) => Part::Elements(value.clone()),
            Part::Scalar(_) => Part::Scalar(value.clone()),
            Part::Stream(stream) => {
                Part::Stream(Stream { offset: Some(value.node().clone()), ..stream.clone() })
            }
        });
        let (test, after) = iteration(stand_ins.collect())?;

        let follow = |((before, after), value): ((&Part, Part), &Expr)| match (before, after) {
            (Part::Stream(before), Part::Stream(after)) => {
                let is_same = after.seed == before.seed
                    && after.offset.is_some_and(|offset| Arc::ptr_eq(&offset, value.node()));
                let stride = after.position.wrapping_sub(before.position);
                is_same.then(|| (value.clone().with(Op::Add, stride), stride))
            }
            (_, after) => after
                .value()
                .filter(|next| next.ctx() == ctx && next.shape() == value.shape())
                .map(|next| (next.clone(), 0)),
        };
        let followed: Option<(Vec<_>, Vec<_>)> = state.iter().zip(after).zip(&carried).map(follow).collect();
        let followed = followed.filter(|_| {
            !was_seen.load(Ordering::Relaxed) && test.as_ref().is_none_or(|test| *test.shape() == shape)
        });
        Ok(followed.map(|(next, strides)| Self { ctx: ctx.clone(), shape, carried, next, test, strides }))
    }

    /// The most iterations in one launch.
    fn iterations_per_launch(&self, weight: usize) -> usize {
        let info = self.ctx.device().info();
        info.map_or(usize::MAX, |info| info.limits.iterations_per_launch(self.shape.count(), weight))
    }

    /// Gives the state back if the body is no kernel after all.
    fn run(mut self, iterations: usize, state: Vec<Part>) -> Result<Vec<Part>, Vec<Part>> {
        let (ctx, shape, first_serial) = (self.ctx.clone(), self.shape, self.carried[0].node().serial);
        let mut values: Vec<_> = state.iter().map(|part| first_value(&ctx, part)).collect();
        let is_element: Vec<_> = state
            .iter()
            .map(|part| matches!(part, Part::Elements(value) if *value.shape() == shape))
            .collect();
        let Some(mut kernels) = self.kernels(&is_element, first_serial) else { return Err(state) };
        // If it depends on another loop's state, it stays pending to become a part of that one's body.
        let is_nested =
            Tracing::is_on() && kernels.after(1, values.clone()).iter().any(|value| value.node().carried > 0);
        let most = if is_nested { usize::MAX } else { self.iterations_per_launch(kernels.weight()) };
        if self.test.is_some() && iterations > most {
            values.push(self.remember_stops());
            let Some(longer) = self.kernels(&[&is_element[..], &[true]].concat(), first_serial) else {
                return Err(state);
            };
            kernels = longer;
        }
        let (has_test, strides) = (self.test.is_some(), std::mem::take(&mut self.strides));
        drop(self);
        if !is_nested && !kernels.fits(&values) {
            return Err(state);
        }

        // The old state goes, so that its buffers can be reused.
        let kinds: Vec<_> =
            state.into_iter().map(|part| part.with_value(Expr::empty(&ctx, DType::U8))).collect();
        let (mut left, mut is_working) = (iterations, !is_nested);
        while left > 0 {
            let now = if is_working { left.min(most) } else { left };
            let stops = values.len() > kinds.len();
            values = kernels.after(now, values);
            left -= now;
            let is_wanted = |&(n, _): &(usize, &Expr)| {
                kernels.is_element[n] || !has_test && matches!(kinds[n], Part::Scalar(_))
            };
            is_working = is_working
                && eval_together(values.iter().enumerate().filter(is_wanted).map(|(_, value)| value)).is_ok();
            if stops && left > 0 && is_working {
                // Only an element that made every iteration of this launch goes on.
                let goes_on = values.pop().expect("it was just counted").with(Op::Equal, count_of(now));
                if holds_nowhere(&goes_on) == Some(true) {
                    values.push(goes_on);
                    values = kernels.scalars_after(left, values);
                    break;
                }
                values.push(
                    goes_on.select(Expr::scalar(&ctx, count_of(0)), Expr::scalar(&ctx, count_of(STOPPED))),
                );
            }
        }
        let finish = |((kind, value), stride): ((Part, Expr), u64)| match kind {
            Part::Stream(stream) => Part::Stream(Stream {
                position: stream.position.wrapping_add(stride.wrapping_mul(iterations as u64)),
                ..stream
            }),
            kind => kind.with_value(value),
        };
        Ok(kinds.into_iter().zip(values).zip(strides).map(finish).collect())
    }

    /// Adds a count of each element's iterations to the state, so that one that has stopped in one launch
    /// does not start again in the next. Its count then starts at [`STOPPED`]. Gives the first counts.
    fn remember_stops(&mut self) -> Expr {
        let (_tracing, first) = (Tracing::new(), Expr::filled(&self.ctx, self.shape, count_of(0)));
        let count = carry(first.clone(), &Arc::default());
        self.test = self
            .test
            .take()
            .map(|test| test.binary(Op::And, count.clone().with(Op::Less, count_of(STOPPED))));
        self.next.push(count.clone().with(Op::Add, count_of(1)));
        self.carried.push(count);
        first
    }

    fn kernels(&self, is_element: &[bool], first_serial: u64) -> Option<Kernels> {
        let pairs = || self.carried.iter().zip(&self.next);
        let scalars: Vec<_> =
            pairs().zip(is_element).filter(|(_, is_element)| !**is_element).map(|(pair, _)| pair).collect();
        let all = || LoopKernel::new(&pairs().collect::<Vec<_>>(), self.test.as_ref(), first_serial);
        Some(Kernels {
            shape: self.shape,
            elements: if is_element.contains(&true) { Some(all()?) } else { None },
            scalars: if scalars.is_empty() {
                None
            } else {
                Some(LoopKernel::new(&scalars, None, first_serial)?)
            },
            is_element: is_element.to_vec(),
        })
    }
}

impl Part {
    fn with_value(self, value: Expr) -> Self {
        match self {
            Self::Elements(_) => Self::Elements(value),
            Self::Scalar(_) => Self::Scalar(value),
            stream => stream,
        }
    }
}

fn first_value(ctx: &Context, part: &Part) -> Expr {
    match part {
        Part::Elements(value) | Part::Scalar(value) => value.clone(),
        Part::Stream(Stream { offset: Some(node), .. }) => Expr::new(ctx, node.clone()),
        Part::Stream(_) => Expr::scalar(ctx, Scalar::zero(DType::U64)),
    }
}

fn carry(first: Expr, was_seen: &Arc<AtomicBool>) -> Expr {
    Expr::derive(Recipe::Carried(was_seen.clone()), first.dtype(), *first.shape(), [first])
}

/// The scalars of a state do not depend on its elements, and go on when those stop. So their last
/// values come from a loop of their own.
struct Kernels {
    shape: Shape,
    elements: Option<LoopKernel>,
    scalars: Option<LoopKernel>,
    is_element: Vec<bool>,
}

impl Kernels {
    fn weight(&self) -> usize {
        self.elements.iter().chain(&self.scalars).map(LoopKernel::weight).max().unwrap_or(0)
    }

    fn after(&self, iterations: usize, values: Vec<Expr>) -> Vec<Expr> {
        let elements =
            self.elements.as_ref().map(|kernel| kernel.after(iterations, self.shape, values.clone()));
        let mut values = self.scalars_after(iterations, values);
        for ((value, &is_element), next) in
            values.iter_mut().zip(&self.is_element).zip(elements.into_iter().flatten())
        {
            if is_element {
                *value = next;
            }
        }
        values
    }

    fn scalars_after(&self, iterations: usize, mut values: Vec<Expr>) -> Vec<Expr> {
        let mut own: Vec<_> = values
            .iter_mut()
            .zip(&self.is_element)
            .filter(|(_, is_element)| !**is_element)
            .map(|(value, _)| value)
            .collect();
        if let Some(kernel) = &self.scalars {
            let next =
                kernel.after(iterations, Shape::SCALAR, own.iter().map(|value| (**value).clone()).collect());
            own.iter_mut().zip(next).for_each(|(value, next)| **value = next);
        }
        values
    }

    fn fits(&self, values: &[Expr]) -> bool {
        let after = self.after(1, values.to_vec());
        // All the outcomes of a loop come from one kernel, with an argument for each.
        let limits = values[0].ctx().limits();
        let argument_bytes =
            limits.argument_bytes.saturating_sub(after.iter().map(|value| 16 + 8 * value.rank()).sum());
        [true, false].into_iter().all(|kind| {
            let first = after.iter().zip(&self.is_element).find(|&(_, &is_element)| is_element == kind);
            first.is_none_or(|(value, _)| value.rehearse(Limits { argument_bytes, ..limits }).is_ok())
        })
    }
}

/// A body, and what it reads that is the same in every iteration.
struct LoopKernel {
    body: Arc<Body>,
    invariants: Vec<Expr>,
}

impl LoopKernel {
    /// From each part of a state and its next value. `None` if the iteration is not element-wise.
    fn new(state: &[(&Expr, &Expr)], test: Option<&Expr>, first_serial: u64) -> Option<Self> {
        let nodes: Vec<_> = state.iter().map(|(part, next)| [part.node(), next.node()]).collect();
        let (body, invariants) = Body::new(&nodes, test.map(Expr::node), first_serial)?;
        let invariants = invariants.into_iter().map(|node| Expr::new(state[0].0.ctx(), node)).collect();
        Some(Self { body: Arc::new(body), invariants })
    }

    fn weight(&self) -> usize {
        self.body.weight
    }

    /// The state after some iterations, all of it pending. Only the parts of the loop's `shape` can be
    /// evaluated.
    fn after(&self, iterations: usize, shape: Shape, first: Vec<Expr>) -> Vec<Expr> {
        let (ctx, types): (_, Vec<_>) = (first[0].ctx().clone(), first.iter().map(Expr::dtype).collect());
        // A GPU counts in 32 bits faster.
        let count = Scalar::from_bits(DType::index_for(iterations as u64), iterations as u64);
        let inputs =
            [Expr::scalar(&ctx, count)].into_iter().chain(first).chain(self.invariants.iter().cloned());
        let whole = Expr::derive(Recipe::Loop(self.body.clone()), DType::U8, shape, inputs);
        let outcome = |(part, dtype)| Expr::derive(Recipe::Outcome(part), dtype, shape, [whole.clone()]);
        types.into_iter().enumerate().map(outcome).collect()
    }
}
