//! A loop whose body is element-wise: one kernel, with the state in registers.

use std::sync::Arc;

use super::carry::{Carry, Ending, Role, ends_of};
use super::trace::Trace;
use crate::backend::pool::size_class;
use crate::dtype::{DType, Scalar};
use crate::graph::{Binding, Body, Callee, Function, Node, Recipe};
use crate::ir::Op;
use crate::plan::CommandList;
use crate::runtime::{Context, Expr, eval_together};
use crate::shape::Shape;

/// In place of an element's count of iterations.
const STOPPED: usize = u32::MAX as usize;

fn count_of(iterations: usize) -> Scalar {
    Scalar::from_bits(DType::U32, iterations as u64)
}

/// A body, and what it reads that is the same in every iteration.
pub(super) struct LoopKernel {
    pub body: Arc<Body>,
    captures: Vec<Expr>,
}

impl LoopKernel {
    /// For some carries, a scan's slices, and any further results. `None` if they are not element-wise.
    pub fn new(
        trace: &Trace,
        ctx: &Context,
        carries: &[&Carry],
        slices: &[Expr],
        others: &[Expr],
    ) -> Option<Self> {
        let (mut parameters, mut results) = ends_of(carries.iter().copied());
        parameters.extend(slices.iter().map(Expr::node).cloned());
        results.extend(others.iter().map(Expr::node).cloned());
        let (function, captures) = trace.function(ctx, &parameters, &results, |_| false)?;
        let nodes: Vec<_> = captures.iter().map(Expr::node).cloned().collect();
        Some(Self { body: Arc::new(Body::new(function, &nodes, carries.len())?), captures })
    }

    /// The pending tuple for so many iterations, from the arguments for the body's parameters.
    pub fn tuple(&self, recipe: Recipe, shape: Shape, iterations: usize, arguments: Vec<Expr>) -> Expr {
        // A GPU counts in 32 bits faster.
        let count = Scalar::from_bits(DType::index_for(iterations as u64), iterations as u64);
        let inputs = [Expr::scalar(arguments[0].ctx(), count)].into_iter().chain(arguments);
        Expr::derive(recipe, DType::U8, shape, inputs.chain(self.captures.iter().cloned()))
    }

    /// The state after some iterations, all of it pending. Only the parts of the loop's `shape` can be
    /// evaluated.
    fn after(&self, iterations: usize, shape: Shape, first: Vec<Expr>) -> Vec<Expr> {
        let forms: Vec<_> = first.iter().map(|part| (part.dtype(), shape)).collect();
        self.tuple(Recipe::Loop(self.body.clone()), shape, iterations, first).outcomes(forms)
    }

    /// The most iterations over so many elements in one launch.
    pub fn iterations_per_launch(&self, ctx: &Context, len: usize) -> usize {
        ctx.device()
            .info()
            .map_or(usize::MAX, |info| info.limits.iterations_per_launch(len, self.body.weight))
    }
}

/// Whether a kernel can give these outcomes of one loop, if need be once its inputs are stored.
pub(super) fn fit_a_kernel(outcomes: &[Expr]) -> bool {
    let (ctx, results): (_, Vec<_>) = (outcomes[0].ctx(), outcomes.iter().map(Expr::node).cloned().collect());
    let tuple = results[0].inputs().pop();
    let is_own = |node: &Node| results.iter().chain(&tuple).any(|own| std::ptr::eq(&**own, node));
    let (function, captures) = {
        let _lock = ctx.backlog();
        Function::new(u64::MAX, &[], &results, |node| {
            is_own(node) || matches!(node.recipe, Recipe::Constant(_))
        })
    };
    let stored = |node: &Arc<Node>| Binding::Buffer { capacity: size_class(node.bytes()), is_donated: false };
    // A strided input takes more arguments than a stored one.
    let mut budget = ctx.budget(0);
    budget.argument_bytes =
        budget.argument_bytes.saturating_sub(captures.iter().map(|node| 8 * node.shape.rank()).sum());
    let bindings: Vec<_> = captures.iter().map(stored).collect();
    CommandList::new(&Callee::Function(Arc::new(function), None), &bindings, budget, None).is_ok()
}

/// The scalars of a state do not depend on its elements, and go on when those stop. So their last
/// values come from a loop of their own.
pub(super) struct Kernels {
    shape: Shape,
    elements: Option<LoopKernel>,
    scalars: Option<LoopKernel>,
    is_element: Vec<bool>,
    has_test: bool,
    /// The most iterations in one launch.
    most: usize,
    /// Whether the last carry counts each element's iterations.
    has_counts: bool,
}

impl Kernels {
    /// `None` if the loop is no kernel. It may add a carry.
    pub fn new(
        trace: &Trace,
        carries: &mut Vec<Carry>,
        test: Option<&Expr>,
        iterations: usize,
    ) -> Option<Self> {
        let shape = carries.iter().map(|carry| *carry.first.shape()).max_by_key(Shape::rank)?;
        let fits = |carry: &Carry| {
            carry.role != Role::Other && (carry.first.is_scalar() || *carry.first.shape() == shape)
        };
        let is_known = |carry: &Carry| !matches!(carry.role, Role::Stream(_, None));
        (carries.iter().all(|carry| fits(carry) && is_known(carry))
            && test.is_none_or(|test| *test.shape() == shape))
        .then_some(())?;
        let kernels = Self::of(trace, carries, shape, test)?;
        if test.is_none() || iterations <= kernels.most {
            return Some(kernels);
        }
        // An element that has stopped in one launch must not start again in the next. Its count then starts at
        // `STOPPED`.
        let first = Expr::filled(carries[0].first.ctx(), shape, count_of(0));
        let counts = trace.carry(first, Role::Other, |count| count.with(Op::Add, count_of(1)));
        let test = test?.clone().and(counts.stand_in.clone().with(Op::Less, count_of(STOPPED)));
        let longer = [&carries[..], &[counts]].concat();
        let kernels = Self::of(trace, &longer, shape, Some(&test))?;
        *carries = longer;
        Some(Self { has_counts: true, ..kernels })
    }

    fn of(trace: &Trace, carries: &[Carry], shape: Shape, test: Option<&Expr>) -> Option<Self> {
        let ctx = carries[0].first.ctx();
        let is_element = |carry: &Carry| {
            !matches!(carry.role, Role::Scalar(_) | Role::Stream(..)) && *carry.first.shape() == shape
        };
        let kernel = |carries: Vec<&Carry>, shape: Shape, test: Option<&Expr>| {
            let kernel = LoopKernel::new(trace, ctx, &carries, &[], test.cloned().as_slice())?;
            let mut outcomes =
                kernel.after(1, shape, carries.iter().map(|carry| carry.first.clone()).collect());
            let mut is_wanted = carries.iter().map(|carry| *carry.first.shape() == shape);
            outcomes.retain(|_| is_wanted.next() == Some(true));
            fit_a_kernel(&outcomes).then_some(kernel)
        };
        let scalars: Vec<_> = carries.iter().filter(|carry| !is_element(carry)).collect();
        let elements = if scalars.len() < carries.len() {
            Some(kernel(carries.iter().collect(), shape, test)?)
        } else {
            None
        };
        let scalars = if scalars.is_empty() { None } else { Some(kernel(scalars, Shape::SCALAR, None)?) };

        // If it depends on another loop's state, it stays pending to become a part of that one's body.
        let kernels = || elements.iter().chain(&scalars);
        let inputs =
            kernels().flat_map(|kernel| &kernel.captures).chain(carries.iter().map(|carry| &carry.first));
        let is_nested =
            inputs.into_iter().any(|input| input.node().trace < trace.tracing.id.number && input.is_traced());
        let most = kernels()
            .map(|kernel| kernel.iterations_per_launch(ctx, shape.count()))
            .min()
            .filter(|_| !is_nested);
        let (is_element, has_test) = (carries.iter().map(is_element).collect(), test.is_some());
        Some(Self {
            shape,
            most: most.unwrap_or(usize::MAX),
            elements,
            scalars,
            is_element,
            has_test,
            has_counts: false,
        })
    }

    /// The carries' last values. After a failure they are pending.
    pub fn run(&self, iterations: usize, ending: &Ending, mut values: Vec<Expr>) -> Vec<Expr> {
        let (ctx, mut left, mut is_working) = (values[0].ctx().clone(), iterations, true);
        while left > 0 {
            let now = if is_working { left.min(self.most) } else { left };
            values = self.after(now, values);
            left -= now;
            let is_wanted = |&(n, _): &(usize, &Expr)| {
                self.is_element[n] || !self.has_test && matches!(ending.roles[n], Role::Scalar(_))
            };
            is_working = is_working
                && eval_together(values.iter().enumerate().filter(is_wanted).map(|(_, value)| value)).is_ok();
            if self.has_counts && left > 0 && is_working {
                // Only an element that made every iteration of this launch goes on.
                let last = values.len() - 1;
                let goes_on = values[last].clone().with(Op::Equal, count_of(now));
                if goes_on.passes() {
                    return self.scalars_after(left, values);
                }
                values[last] =
                    goes_on.select(Expr::scalar(&ctx, count_of(0)), Expr::scalar(&ctx, count_of(STOPPED)));
            }
        }
        values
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
        let own = values.iter_mut().zip(&self.is_element).filter(|(_, is_element)| !**is_element);
        let mut own: Vec<_> = own.map(|(value, _)| value).collect();
        if let Some(kernel) = &self.scalars {
            let next =
                kernel.after(iterations, Shape::SCALAR, own.iter().map(|value| (**value).clone()).collect());
            own.iter_mut().zip(next).for_each(|(value, next)| **value = next);
        }
        values
    }
}
