//! One run of a function on stand-ins, and whether another has made the same graph.

use std::sync::Arc;

use super::{Part, have_one_form};
use crate::dtype::DType;
use crate::error::{Error, Result, error};
use crate::graph::{Call, Callee, Function, Node, Recipe};
use crate::runtime::{Context, Expr, Tracing};
use crate::shape::Shape;

pub(super) struct Trace {
    pub tracing: Tracing,
    pub stand_ins: Vec<Part>,
    pub results: Vec<Part>,
    /// The stand-ins that are nodes.
    pub parameters: Vec<Arc<Node>>,
}

/// What two traces of a function have shown.
pub(super) enum Verdict {
    /// It makes the same graph every time, in this context.
    Replayable(Context),
    /// It must run each time.
    Plain,
    Mistake(Error),
}

impl Trace {
    /// Opens a trace. Only `with_seeds` can its streams have other seeds later.
    pub fn new(arguments: &[Part], with_seeds: bool) -> Self {
        let mut trace = Self {
            tracing: Tracing::new(),
            stand_ins: Vec::new(),
            results: Vec::new(),
            parameters: Vec::new(),
        };
        for part in arguments {
            let stand_in = match part {
                Part::Stream(stream) => Part::Stream(stream.stand_in(&trace.tracing.id, with_seeds)),
                _ => part.map(|value| trace.stand_in(value.clone())),
            };
            let nodes = stand_in.nodes().into_iter().filter(|node| node.trace == trace.tracing.id.number);
            trace.parameters.extend(nodes);
            trace.stand_ins.push(stand_in);
        }
        trace
    }

    /// That of an empty or a lost value is no parameter.
    pub fn stand_in(&self, value: Expr) -> Expr {
        Expr::derive(Recipe::Carried(self.tracing.id.clone()), value.dtype(), *value.shape(), [value])
    }

    pub fn run(&mut self, function: impl FnOnce(&Tracing, Vec<Part>) -> Result<Vec<Part>>) -> Result<()> {
        function(&self.tracing, self.stand_ins.clone()).map(|results| self.results = results)
    }

    /// Whether the function has made any check that is not known to have passed.
    pub fn has_checks(&self) -> bool {
        self.tracing.checks().is_none_or(|checks| !checks.is_empty())
    }

    /// The one context of its arguments, results and checks, if the graph says all about the function.
    pub fn ctx(&self) -> Option<Context> {
        let (checks, parts) = (self.tracing.checks()?, || self.stand_ins.iter().chain(&self.results));
        let mut contexts = parts().filter_map(Part::ctx).chain(checks.iter().map(Expr::ctx));
        let (ctx, is_lost) = (contexts.next()?, |value: &Expr| value.node().loss().is_some());
        let is_whole = !self.tracing.id.was_seen() && !parts().filter_map(Part::value).any(is_lost);
        (is_whole && contexts.all(|other| other == ctx)).then(|| ctx.clone())
    }

    /// The function from some stand-ins to some results, and its captures. `None` if a stand-in was evaluated.
    pub fn function(
        &self,
        ctx: &Context,
        parameters: &[Arc<Node>],
        results: &[Arc<Node>],
        is_inlined: impl Fn(&Node) -> bool,
    ) -> Option<(Function, Vec<Expr>)> {
        Some(self.copied(ctx, parameters, results, is_inlined)).filter(|_| !self.tracing.id.was_seen())
    }

    /// The same for a replay, which stores its captures. So it computes those again that should take no memory.
    pub fn replayed_function(
        &self,
        ctx: &Context,
        parameters: &[Arc<Node>],
        results: &[Arc<Node>],
    ) -> Option<(Arc<Function>, Vec<Expr>)> {
        let affordable = ctx.pool().room() / 8;
        let is_inlined = |node: &Node| match node.recipe {
            Recipe::Blank | Recipe::Constant(_) | Recipe::Index { .. } => true,
            Recipe::Apply(_) | Recipe::User(_) | Recipe::Random { .. } | Recipe::Pick { .. } => {
                let takes_no_memory = node.is_generator()
                    || node.serial == 0
                    || node.len() > node.footprint()
                    || is_index(node, 4);
                takes_no_memory && (node.recipe.weight() <= 1 || node.bytes() > affordable)
            }
            _ => node.recipe.is_view(),
        };
        self.function(ctx, parameters, results, is_inlined)
            .map(|(function, captures)| (Arc::new(function), captures))
    }

    /// From this trace and a later one. `what` names the function in a mistake.
    pub fn compare(&self, later: &Self, what: &str) -> Verdict {
        let graph = |trace: &Self| {
            let (ctx, checks) = (trace.ctx()?, trace.tracing.checks()?);
            let results =
                trace.results.iter().flat_map(Part::nodes).chain(checks.iter().map(Expr::node).cloned());
            trace
                .function(&ctx, &trace.parameters, &results.collect::<Vec<_>>(), |_| false)
                .map(|graph| (graph, ctx))
        };
        let (Some((first, ctx)), Some((second, _))) = (graph(self), graph(later)) else {
            return Verdict::Plain;
        };
        let are_alike = have_one_form(&self.results, &later.results) && first.0 == second.0;
        if !are_alike && self.tracing.has_evaluated() {
            return Verdict::Plain;
        }
        match if are_alike { Tracing::unnoticed(|| self.all_equal(&first.1, &second.1)) } else { Ok(false) } {
            Ok(true) => Verdict::Replayable(ctx),
            Ok(false) if !self.tracing.has_read() && !later.tracing.has_read() => Verdict::Mistake(error!(
                InvalidInput,
                "{what} did something else when it was called again, as it would with a captured Rng or counter; \
                 move what changes into the state"
            )),
            _ => Verdict::Plain,
        }
    }

    fn copied(
        &self,
        ctx: &Context,
        parameters: &[Arc<Node>],
        results: &[Arc<Node>],
        is_inlined: impl Fn(&Node) -> bool,
    ) -> (Function, Vec<Expr>) {
        let (function, captures) = {
            let _lock = ctx.backlog();
            Function::new(self.tracing.id.number, parameters, results, is_inlined)
        };
        (function, captures.into_iter().map(|node| Expr::new(ctx, node)).collect())
    }

    /// Whether each pair is one value, or is computed alike from equal values, or else has the same bytes.
    fn all_equal(&self, first: &[Expr], second: &[Expr]) -> Result<bool> {
        for (a, b) in first.iter().zip(second).filter(|(a, b)| !Arc::ptr_eq(a.node(), b.node())) {
            let [(f, of_f), (g, of_g)] =
                [a, b].map(|value| self.copied(value.ctx(), &[], &[value.node().clone()], |_| true));
            let has_same_buffer =
                || a.node().buffer().zip(b.node().buffer()).is_some_and(|(a, b)| Arc::ptr_eq(&a, &b));
            let is_equal = if f == g && f.results[0] >= f.inputs {
                self.all_equal(&of_f, &of_g)?
            } else {
                has_same_buffer() || a.to_bytes()? == b.to_bytes()?
            };
            if !is_equal {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Ends the trace. Gives its results, which are those of a plain run if its checks then pass.
    pub fn close(self) -> Closed {
        let Self { tracing, stand_ins, results, .. } = self;
        Closed { checks: tracing.checks(), stand_ins, results }
    }
}

/// Whether it comes from sequences and constants in so few steps, as the indices of a pad or a roll do.
fn is_index(node: &Node, steps: usize) -> bool {
    match node.recipe {
        Recipe::Index { .. } | Recipe::Constant(_) => true,
        Recipe::Apply(_) if steps > 0 && !node.has_changed() => {
            node.inputs().iter().all(|input| is_index(input, steps - 1))
        }
        _ => false,
    }
}

pub(super) struct Closed {
    stand_ins: Vec<Part>,
    results: Vec<Part>,
    checks: Option<Vec<Expr>>,
}

impl Closed {
    /// Its results for these arguments, which it was traced with. `None` if a check has failed.
    pub fn results(self, arguments: &[Part]) -> Option<Vec<Part>> {
        self.checks?.iter().all(Expr::passes).then_some(())?;
        let of_arguments = |result: Part| {
            let Part::Stream(stream) = &result else { return result };
            let moved = self.stand_ins.iter().zip(arguments).find_map(|pair| match pair {
                (Part::Stream(stand_in), Part::Stream(argument)) => {
                    Some(argument.advanced(stream.distance_from(stand_in)?))
                }
                _ => None,
            });
            moved.map_or(result, Part::Stream).settled()
        };
        Some(self.results.into_iter().map(of_arguments).collect())
    }
}

impl Expr {
    /// The pending outcomes of a node that replays a function or a routine.
    pub fn results_of(callee: Callee, inputs: Vec<Self>, ctx: &Context) -> Vec<Self> {
        let forms = match &callee {
            Callee::Function(function, repeat) => {
                let count = repeat.map_or(function.results.len(), |repeat| repeat.state);
                let results = function.results[..count].iter().map(|&result| &function.values[result].0);
                results.map(|node| (node.dtype, node.shape)).collect()
            }
            Callee::Routine(routine) => routine.results(),
        };
        let recipe = Recipe::Call(Arc::new(Call { callee, suspended: Default::default() }));
        let tuple = match inputs.is_empty() {
            true => Self::leaf(ctx, DType::U8, Shape::SCALAR, recipe),
            false => Self::derive(recipe, DType::U8, Shape::SCALAR, inputs),
        };
        tuple.outcomes(forms)
    }

    /// One of each type and shape, of this tuple.
    pub(super) fn outcomes(self, forms: impl IntoIterator<Item = (DType, Shape)>) -> Vec<Self> {
        let outcome =
            |(part, (dtype, shape))| Self::derive(Recipe::Outcome(part), dtype, shape, [self.clone()]);
        forms.into_iter().enumerate().map(outcome).collect()
    }
}
