//! The gradient of a loop is a loop too.
//!
//! The body is traced once more, with its [histories](History), into a [`Body`] that can be run and differentiated after
//! the user's closure has gone. The backward loop runs it again from the first state. It keeps every state if they are
//! small. If not, it keeps one for each of about √n stretches, and then those of one stretch at a time.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::carry::{Carry, Role};
use super::trace::Trace;
use super::{Loop, Part, scan_axis};
use crate::error::{Result, error};
use crate::graph::{Function, Recipe};
use crate::ir::Op;
use crate::ops::autodiff::{histories, places_of, pull_back};
use crate::runtime::{Backward, Context, Expr, History, Rule, Tracing, Tracking};
use crate::shape::{Shape, Span};

/// All the states of a loop are kept if they take no more.
const KEPT_BYTES: usize = 8 << 20;

/// Where a value's gradient goes.
#[derive(Clone, Copy)]
enum Source {
    Argument(usize),
    Step { number: usize, output: usize },
}

/// A history, whose values are numbers of the function's results.
struct Step {
    rule: Rule,
    inputs: Vec<(usize, Option<Source>)>,
    outputs: Vec<usize>,
}

/// An iteration. Its arguments are the state, the slices of a scan, the tracked values that it captures, which are
/// hollow, and the function's captures. It holds no values itself.
struct Body {
    /// Its results are the next state, a scan's outputs, any test, and the values of the steps.
    function: Function,
    steps: Vec<Step>,
    /// For the next state and the outputs.
    sources: Vec<Option<Source>>,
    /// Where each of the first three kinds of argument ends.
    ends: [usize; 3],
    has_test: bool,
}

/// A loop that is about to run, and will have a gradient.
pub(super) struct Differentiable {
    body: Body,
    inputs: Vec<Expr>,
    roles: Vec<Role>,
}

impl Trace {
    /// Makes the stand-ins the arguments of a new level.
    pub fn track(&mut self) -> Tracking {
        let tracking = Tracking::new();
        self.stand_ins.iter_mut().for_each(|part| *part = part.map(|value| tracking.argument(value)));
        tracking
    }

    pub fn is_tracked(&self) -> bool {
        self.stand_ins.iter().chain(&self.results).any(Part::is_tracked)
    }
}

/// A scan's arrays, their stand-ins in a trace, and the slices of its outputs there.
#[derive(Default)]
pub(super) struct Scanned {
    pub arrays: Vec<Expr>,
    pub slices: Vec<Expr>,
    pub outputs: Vec<Expr>,
}

impl Differentiable {
    /// From a trace that is [tracked](Trace::track). The loop ends once `goes_on` is false.
    pub fn new(
        (trace, tracking): (&Trace, &Tracking),
        ctx: &Context,
        mut carries: Vec<Carry>,
        scanned: Scanned,
        goes_on: Option<Expr>,
    ) -> Option<Self> {
        carries.retain(|carry| carry.role != Role::Failures);
        let arguments: Vec<_> =
            carries.iter().map(|carry| carry.stand_in.clone()).chain(scanned.slices).collect();
        let results: Vec<_> = carries.iter().map(|carry| carry.next.clone()).chain(scanned.outputs).collect();
        let largest = arguments.iter().map(Expr::len).max().unwrap_or(0);

        let places = places_of(&arguments);
        let mut sources =
            Sources { places, steps: FxHashMap::default(), first: arguments.len(), captured: Vec::new() };
        let mut nodes: Vec<_> = results.iter().chain(&goes_on).map(|value| value.node().clone()).collect();
        let mut number_of = |value: &Expr| (nodes.push(value.node().clone()), nodes.len() - 1).1;
        let mut steps = Vec::new();
        for history in histories(&results, tracking.number(), &sources.places) {
            let varies = |value: &Expr| {
                value.node().trace >= trace.tracing.id.number || sources.of_step(value).is_some()
            };
            // What is the same in every iteration is differentiated once, unless its gradient would be large.
            if !history.inputs.iter().chain(&history.outputs).any(varies)
                && history.outputs[0].len() <= largest
            {
                continue;
            }
            // A scalar's gradient is summed after the loop, which then stays element-wise.
            let is_elementwise = matches!(history.rule, Rule::Primitive(Recipe::Apply(op)) if !op.looks_up());
            let spread =
                Some(history.outputs[0].shape()).filter(|shape| is_elementwise && shape.count() <= largest);
            let inputs =
                history.inputs.iter().map(|input| (number_of(input), sources.of(input, spread))).collect();
            sources.steps.insert(history.number, steps.len());
            steps.push(Step {
                rule: history.rule.clone(),
                inputs,
                outputs: history.outputs.iter().map(&mut number_of).collect(),
            });
        }
        let of_results = results.iter().map(|result| sources.of(result, None)).collect();

        let parameters: Vec<_> = arguments.iter().map(|argument| argument.node().clone()).collect();
        let (function, captures) = trace.function(ctx, &parameters, &nodes, |_| false)?;
        // A user's rule that has captured one of these would see the first iteration's value in all.
        let stale =
            error!(InvalidInput, "a custom rule inside a loop must take the loop's values as its arguments");
        let lock = ctx.backlog();
        parameters.iter().for_each(|node| node.lose(stale.clone()));
        drop(lock);

        let ends = [carries.len(), arguments.len(), arguments.len() + sources.captured.len()];
        let (roles, firsts): (_, Vec<_>) = carries.into_iter().map(|carry| (carry.role, carry.first)).unzip();
        let captured = sources.captured.into_iter().map(|(_, value)| value);
        let inputs = firsts.into_iter().chain(scanned.arrays).chain(captured).chain(captures).collect();
        Some(Self {
            body: Body { function, steps, sources: of_results, ends, has_test: goes_on.is_some() },
            inputs,
            roles,
        })
    }

    /// Gives the last state, and the outputs of a scan along an axis, their history.
    pub fn attach(self, iterations: usize, axis: usize, state: &mut [Part], outputs: &mut [Part]) {
        let Self { body, inputs, roles } = self;
        let are_active = body.activity(inputs.iter().map(Expr::is_tracked).collect())[1].clone();
        let stacked = Part::values(outputs);
        let forms =
            inputs[..roles.len()].iter().chain(stacked).map(|value| value.hollow().detached()).collect();
        let rule =
            Rule::Composite(Arc::new(move |step: Backward<'_>| body.pull_back(iterations, axis, step)));
        let history = History::new(rule, inputs, forms);
        let attach = |part: &mut Part, n: usize| {
            let history = history.iter().filter(|_| are_active[n]);
            *part =
                part.map(|value| history.fold(value.detached(), |value, history| value.linked(history, n)));
        };
        for (n, role) in roles.iter().enumerate() {
            if let Role::Elements(part) | Role::Scalar(part) = *role {
                attach(&mut state[part], n);
            }
        }
        outputs
            .iter_mut()
            .filter(|part| part.value().is_some())
            .zip(roles.len()..)
            .for_each(|(part, n)| attach(part, n));
    }
}

/// The sources that have been found so far.
struct Sources {
    /// Both by the numbers of histories.
    places: FxHashMap<u64, usize>,
    steps: FxHashMap<u64, usize>,
    /// The argument that the first captured value is.
    first: usize,
    captured: Vec<((u64, usize, Shape), Expr)>,
}

impl Sources {
    fn of_step(&self, value: &Expr) -> Option<Source> {
        let (number, output) = value.link().map(|link| (&link.history.number, link.output))?;
        let argument = self.places.get(number).map(|&place| Source::Argument(place));
        argument.or_else(|| self.steps.get(number).map(|&number| Source::Step { number, output }))
    }

    /// A captured scalar counts as `spread` over that shape.
    fn of(&mut self, value: &Expr, spread: Option<&Shape>) -> Option<Source> {
        self.of_step(value).or_else(|| {
            let (link, shape) =
                (value.link().filter(|_| value.is_tracked())?, spread.unwrap_or(value.shape()));
            let key = (link.history.number, link.output, *shape);
            let place = self.captured.iter().position(|(known, _)| *known == key).unwrap_or_else(|| {
                self.captured.push((key, value.hollow().broadcast_to(shape)));
                self.captured.len() - 1
            });
            Some(Source::Argument(self.first + place))
        })
    }
}

fn parts(values: impl IntoIterator<Item = Expr>) -> Vec<Part> {
    values
        .into_iter()
        .map(|value| if value.is_scalar() { Part::Scalar(value) } else { Part::Elements(value) })
        .collect()
}

/// From a state and some slices, the next state and some slices.
type Iteration<'a> = &'a dyn Fn(Vec<Expr>, Vec<Expr>) -> Result<[Vec<Expr>; 2]>;

/// So many iterations along the first axis of some arrays, which may be none.
fn scan(
    ctx: &Context,
    len: usize,
    state: Vec<Expr>,
    arrays: Vec<Expr>,
    body: Iteration<'_>,
) -> Result<[Vec<Expr>; 2]> {
    let is_bare = arrays.is_empty();
    let arrays = if is_bare { vec![Expr::sequence(ctx, len, 0, 1)] } else { arrays };
    let body = |state: Vec<Part>, slices: Vec<Part>| {
        body(Part::cloned_values(&state), if is_bare { Vec::new() } else { Part::cloned_values(&slices) })
            .map(|both| both.map(parts))
    };
    scan_axis(0, parts(state), parts(arrays), &body).map(|both| both.map(|parts| Part::cloned_values(&parts)))
}

/// The same from the last slice to the first.
fn scan_back(
    ctx: &Context,
    len: usize,
    state: Vec<Expr>,
    arrays: Vec<Expr>,
    body: Iteration<'_>,
) -> Result<[Vec<Expr>; 2]> {
    let flipped = |arrays: Vec<Expr>| arrays.into_iter().map(|array| array.flip(0)).collect();
    scan(ctx, len, state, flipped(arrays), body).map(|[state, outputs]| [state, flipped(outputs)])
}

impl Body {
    /// Whether each argument, and each part of the next state and each output, depends on those that are marked.
    fn activity(&self, mut arguments: Vec<bool>) -> [Vec<bool>; 2] {
        loop {
            let is_active = |source: &Option<Source>, steps: &[bool]| match *source {
                Some(Source::Argument(n)) => arguments[n],
                Some(Source::Step { number, .. }) => steps[number],
                None => false,
            };
            let mut steps = Vec::new();
            self.steps
                .iter()
                .for_each(|step| steps.push(step.inputs.iter().any(|(_, source)| is_active(source, &steps))));
            let results: Vec<_> = self.sources.iter().map(|source| is_active(source, &steps)).collect();
            match (0..self.ends[0]).find(|&n| results[n] && !arguments[n]) {
                Some(n) => arguments[n] = true,
                // A part whose test fails at once keeps its first value.
                None => {
                    return [
                        arguments.clone(),
                        (0..results.len()).map(|n| results[n] || n < self.ends[0] && arguments[n]).collect(),
                    ];
                }
            }
        }
    }

    /// The next state, any outputs and any test, with their histories.
    fn call(&self, arguments: &[Expr]) -> Vec<Expr> {
        let [_, parameters, captured] = self.ends;
        let mut values: Vec<_> =
            arguments[..parameters].iter().chain(&arguments[captured..]).map(Expr::detached).collect();
        for (node, operands) in self.function.steps() {
            let operands = operands.iter().map(|&operand| values[operand].clone());
            let value = Expr::derive(node.recipe.clone(), node.dtype, node.shape, operands);
            values.push(if node.is_generator() { value.into_generator() } else { value });
        }
        let result = |n: usize| values[self.function.results[n]].clone();
        let tracked = |n: usize, source: Option<Source>, histories: &[Option<Arc<History>>]| match source {
            Some(Source::Argument(own)) => {
                result(n).broadcast_to(arguments[own].shape()).with_gradient_of(&arguments[own])
            }
            Some(Source::Step { number, output }) => {
                histories[number].iter().fold(result(n), |value, history| value.linked(history, output))
            }
            None => result(n),
        };
        let mut histories = Vec::new();
        for Step { rule, inputs, outputs } in &self.steps {
            let inputs = inputs.iter().map(|&(n, source)| tracked(n, source, &histories)).collect();
            histories.push(History::new(rule.clone(), inputs, outputs.iter().copied().map(result).collect()));
        }
        let sources = self.sources.iter().copied().chain(self.has_test.then_some(None));
        sources.enumerate().map(|(n, source)| tracked(n, source, &histories)).collect()
    }

    /// How many of so many iterations pass their test. The host waits for that.
    fn count(&self, iterations: usize, inputs: &[Expr]) -> Result<usize> {
        let (inputs, state): (Vec<_>, _) = (inputs.iter().map(Expr::detached).collect(), self.ends[0]);
        let call =
            |parts: &[Part]| self.call(&[&Part::cloned_values(parts)[..state], &inputs[state..]].concat());
        let test = |parts: &[Part]| Ok(Part::Scalar(call(parts).remove(self.sources.len())));
        let body = |old: Vec<Part>| {
            Ok(parts(
                call(&old)
                    .into_iter()
                    .take(state)
                    .chain([Part::cloned_values(&old).remove(state).with(Op::Add, 1u64)]),
            ))
        };
        let first = inputs[..state].iter().cloned().chain([Expr::scalar(inputs[0].ctx(), 0u64.into())]);
        let last = Loop { test: Some(&test), body: &body }.run(iterations, parts(first))?;
        Tracing::unnoticed(|| Part::cloned_values(&last)[state].read_one())
            .map(|count| count.to_bits() as usize)
    }

    fn pull_back(&self, iterations: usize, axis: usize, step: Backward<'_>) -> Result<Vec<Option<Expr>>> {
        let (Backward { inputs, mut gradients, wanted, .. }, [state, slices, captured]) = (step, self.ends);
        let len = if self.has_test { self.count(iterations, inputs)? } else { iterations };
        let ([are_active, _], of_outputs) = (self.activity(wanted.into()), gradients.split_off(state));
        let active = |range: std::ops::Range<usize>| range.filter(|&n| are_active[n]).collect::<Vec<_>>();
        let reversal = Reversal {
            body: self,
            ctx: inputs[0].ctx(),
            fixed: &inputs[slices..],
            carried: [active(0..state), active(slices..captured)].concat(),
            scanned: active(state..slices),
            outputs: (0..of_outputs.len()).filter(|&n| of_outputs[n].is_some()).map(|n| state + n).collect(),
        };
        let last =
            |&n: &usize| gradients.get(n).cloned().flatten().unwrap_or_else(|| inputs[n].hollow().detached());
        let arrays = inputs[state..slices]
            .iter()
            .chain(of_outputs.iter().flatten())
            .map(|array| array.move_axis(axis, 0));
        let [carried, scanned] = reversal.run(
            len,
            inputs[..state].into(),
            arrays.collect(),
            reversal.carried.iter().map(last).collect(),
        )?;

        let mut all = vec![None; inputs.len()];
        let found = carried.into_iter().chain(scanned.into_iter().map(|array| array.move_axis(0, axis)));
        reversal
            .carried
            .iter()
            .chain(&reversal.scanned)
            .zip(found)
            .for_each(|(&n, gradient)| all[n] = Some(gradient));
        Ok(all)
    }
}

/// The backward loop. Its arrays are the scan's own, and then the gradients of some outputs.
struct Reversal<'a> {
    body: &'a Body,
    ctx: &'a Context,
    /// The arguments after the slices.
    fixed: &'a [Expr],
    /// The arguments whose gradients are its state, and those whose gradients are its outputs.
    carried: Vec<usize>,
    scanned: Vec<usize>,
    /// The results that have a gradient in those arrays.
    outputs: Vec<usize>,
}

impl Reversal<'_> {
    fn arguments(&self, state: Vec<Expr>, slices: &[Expr]) -> Vec<Expr> {
        [&state, &slices[..self.body.ends[1] - state.len()], self.fixed].concat()
    }

    /// The state after so many iterations, and if they `are_kept` those before each.
    fn forward(
        &self,
        len: usize,
        state: Vec<Expr>,
        arrays: &[Expr],
        are_kept: bool,
    ) -> Result<[Vec<Expr>; 2]> {
        let own = arrays[..self.body.ends[1] - state.len()].into();
        scan(self.ctx, len, state, own, &|state, slices| {
            let mut next = self.body.call(&self.arguments(state.clone(), &slices));
            next.truncate(state.len());
            Ok([next, if are_kept { state } else { Vec::new() }])
        })
    }

    /// Through one iteration, from the state before it and the slices.
    fn step(&self, gradients: Vec<Expr>, mut state: Vec<Expr>) -> Result<[Vec<Expr>; 2]> {
        let (slices, tracking, parts) =
            (state.split_off(self.body.ends[0]), Tracking::new(), self.body.ends[0]);
        let mut arguments = self.arguments(state, &slices);
        let wanted = || self.carried.iter().chain(&self.scanned);
        wanted().for_each(|&n| arguments[n] = tracking.argument(&arguments[n]));
        let results = self.body.call(&arguments);
        drop(tracking);

        let of_state = self.carried.iter().zip(&gradients).filter(|&(&n, _)| n < parts);
        let of_outputs = self.outputs.iter().zip(&slices[slices.len() - self.outputs.len()..]);
        let pairs =
            of_state.chain(of_outputs).map(|(&n, gradient)| (results[n].clone(), gradient.clone())).collect();
        let found = pull_back(pairs, &wanted().map(|&n| arguments[n].clone()).collect::<Vec<_>>())?;
        let zeros = |n: usize| arguments[n].hollow().detached();
        let mut found: Vec<_> =
            wanted().zip(found).map(|(&n, own)| own.unwrap_or_else(|| zeros(n))).collect();
        let scanned = found.split_off(self.carried.len());
        let next = |((&n, new), old): ((&usize, Expr), Expr)| if n < parts { new } else { old + new };
        Ok([self.carried.iter().zip(found).zip(gradients).map(next).collect(), scanned])
    }

    /// With every state kept.
    fn stretch(
        &self,
        len: usize,
        state: Vec<Expr>,
        arrays: Vec<Expr>,
        gradients: Vec<Expr>,
    ) -> Result<[Vec<Expr>; 2]> {
        let [_, states] =
            if state.is_empty() { [vec![], state] } else { self.forward(len, state, &arrays, true)? };
        scan_back(self.ctx, len, gradients, [states, arrays].concat(), &|gradients, slices| {
            self.step(gradients, slices)
        })
    }

    /// From the gradients after so many iterations, those before them and those of the arrays.
    fn run(
        &self,
        len: usize,
        state: Vec<Expr>,
        arrays: Vec<Expr>,
        gradients: Vec<Expr>,
    ) -> Result<[Vec<Expr>; 2]> {
        let bytes: usize = state.iter().map(|part| part.node().bytes()).sum();
        if len == 0 {
            return Ok([gradients, Vec::new()]);
        }
        if len < 4 || bytes.saturating_mul(len) <= KEPT_BYTES {
            return self.stretch(len, state, arrays, gradients);
        }
        let (each, parts) = (len.isqrt(), state.len());
        let (count, whole) = (len / each, len / each * each);
        let cut = |array: &Expr| {
            Ok(array.part_along(0, Span::of(0..whole)).reshape(&array.shape().spliced(0..1, &[count, each])?))
        };
        let stretches = arrays.iter().map(cut).collect::<Result<Vec<_>>>()?;
        let [last, starts] =
            scan(self.ctx, count, state, stretches[..self.body.ends[1] - parts].into(), &|state, arrays| {
                self.forward(each, state.clone(), &arrays, false).map(|[next, _]| [next, state])
            })?;
        let rest = arrays.iter().map(|array| array.part_along(0, Span::of(whole..len))).collect();
        let [gradients, tails] = self.run(len - whole, last, rest, gradients)?;
        let [gradients, heads] =
            scan_back(self.ctx, count, gradients, [starts, stretches].concat(), &|gradients, mut state| {
                let arrays = state.split_off(parts);
                self.stretch(each, state, arrays, gradients)
            })?;
        let joined = |(n, head): (usize, Expr)| {
            let head = head.reshape(&head.shape().spliced(0..2, &[whole])?);
            tails
                .get(n)
                .map_or(Ok(head.clone()), |tail| Expr::concat(&[&head, tail], 0, head.shape().with(0, len)))
        };
        Ok([gradients, heads.into_iter().enumerate().map(joined).collect::<Result<_>>()?])
    }
}
