//! `record`: a function that is traced for each form of its arguments, and from then on replayed.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::trace::{Trace, Verdict};
use super::{Part, Untyped, have_one_form};
use crate::backend::View;
use crate::error::Result;
use crate::graph::{Binding, Callee, Function, Node};
use crate::ir::Op;
use crate::os::threads::lock;
use crate::runtime::{Context, Expr, Given, Replay, Tracing, eval_together};
use crate::shape::Affine;

/// The most forms that are kept for a function, and the most plans for each.
const MAX_RECORDINGS: usize = 32;
const MAX_PLANS: usize = 8;

/// It is filled under its lock, so that threads that meet a new form trace it once. `None` in there stands for a
/// function that must run each time.
type Entry = Arc<Mutex<Option<Option<Arc<Recording>>>>>;

/// A function's recordings by the form of their arguments, the most recently used first.
#[derive(Default)]
pub(crate) struct Recordings(Mutex<VecDeque<(Vec<Part>, Entry)>>);

struct Recording {
    ctx: Context,
    /// After the results that it needs, it gives whether any check has failed.
    function: Arc<Function>,
    has_checks: bool,
    captures: Vec<Expr>,
    results: Vec<Source>,
    /// What may be overwritten differs from call to call.
    plans: Mutex<VecDeque<(Vec<Binding>, Arc<Replay>)>>,
}

/// Where a result comes from. A number is that of an argument.
enum Source {
    Fixed(Part),
    Argument(usize),
    /// The function's next result, as a part of this form.
    Computed(Part),
    /// The stream, moved on so far, or else to the position that is the function's next result.
    Stream(usize, Option<u64>),
}

impl Recordings {
    pub fn call(&self, arguments: Vec<Part>, function: Untyped<'_>) -> Result<Vec<Part>> {
        // A replay has no history.
        if arguments.iter().any(Part::is_tracked) {
            return function(arguments);
        }
        let entry = self.entry(&arguments);
        let mut known = lock(&entry);
        let recording = match &*known {
            Some(recording) => recording.clone(),
            None => match Recording::new(&arguments, function)? {
                Ok(recording) => known.insert(Some(Arc::new(recording))).clone(),
                Err(Unrecorded { results, is_for_good }) => {
                    *known = is_for_good.then_some(None);
                    drop(known);
                    return results.map_or_else(|| function(arguments), Ok);
                }
            },
        };
        drop(known);
        match recording {
            Some(recording) => recording.call(arguments, function),
            None => function(arguments),
        }
    }

    fn entry(&self, arguments: &[Part]) -> Entry {
        let mut all = lock(&self.0);
        let known = all
            .iter()
            .position(|(form, _)| have_one_form(form, arguments))
            .and_then(|place| all.remove(place));
        let (form, entry) = known.unwrap_or_else(|| {
            let form = |part: &Part| {
                if let Part::Stream(_) = part { Part::Stream(super::Stream::at(0, 0)) } else { part.form() }
            };
            (arguments.iter().map(form).collect(), Entry::default())
        });
        all.push_front((form, entry.clone()));
        all.truncate(MAX_RECORDINGS);
        entry
    }
}

/// Why there is no recording.
struct Unrecorded {
    /// Those of the trace, if it was as good as a plain run.
    results: Option<Vec<Part>>,
    /// Whether other values would make no difference.
    is_for_good: bool,
}

impl Recording {
    fn new(arguments: &[Part], function: Untyped<'_>) -> Result<Result<Self, Unrecorded>> {
        let mut first = Trace::new(arguments, true);
        match first.run(|_, arguments| function(arguments)) {
            Err(cause) if !first.has_checks() => return Err(cause),
            Err(_) => return Ok(Err(Unrecorded { results: None, is_for_good: false })),
            Ok(()) => {}
        }
        let is_tracked = first.is_tracked();
        if first.ctx().is_some() && !is_tracked {
            let mut second = Trace::new(arguments, true);
            second.run(|_, arguments| function(arguments))?;
            match first.compare(&second, "a recorded function") {
                Verdict::Replayable(ctx) => {
                    if let Some(recording) = Self::of(&first, ctx) {
                        return Ok(Ok(recording));
                    }
                }
                Verdict::Mistake(mistake) => return Err(mistake),
                Verdict::Plain => {}
            }
        }
        let is_lost = Part::values(arguments).any(|value| value.node().loss().is_some());
        Ok(Err(Unrecorded {
            results: first.close().results(arguments),
            is_for_good: !is_lost && !is_tracked,
        }))
    }

    fn of(trace: &Trace, ctx: Context) -> Option<Self> {
        let (mut nodes, mut results) = (Vec::new(), Vec::new());
        for result in &trace.results {
            let mut arguments = trace.stand_ins.iter().enumerate();
            let source = match (result, result.value().filter(|value| value.len() > 0)) {
                (Part::Stream(stream), _) => arguments.find_map(|(n, stand_in)| match stand_in {
                    Part::Stream(own) if stream.has_seed_of(own) => {
                        Some(Source::Stream(n, stream.distance_from(own)))
                    }
                    _ => None,
                }),
                (_, Some(value)) => {
                    let is_it = |(_, stand_in): &(usize, &Part)| {
                        have_one_form(&[(*stand_in).clone()], std::slice::from_ref(result))
                            && stand_in.value().is_some_and(|own| Arc::ptr_eq(own.node(), value.node()))
                    };
                    Some(
                        arguments
                            .find(is_it)
                            .map_or_else(|| Source::Computed(result.form()), |(n, _)| Source::Argument(n)),
                    )
                }
                (_, None) => None,
            };
            if let Some(Source::Computed(_) | Source::Stream(_, None)) = source {
                nodes.push(result.nodes().remove(0));
            }
            results.push(source.unwrap_or_else(|| Source::Fixed(result.clone())));
        }
        let failures =
            trace.tracing.checks()?.into_iter().map(|failures| failures.flatten().reduce(Op::Maximum, 0));
        let failed = failures.reduce(|earlier, later| earlier.binary(Op::Or, later));
        nodes.extend(failed.iter().map(Expr::node).cloned());
        let (function, captures) = trace.replayed_function(&ctx, &trace.parameters, &nodes)?;
        Some(Self { ctx, function, has_checks: failed.is_some(), captures, results, plans: Mutex::default() })
    }

    fn call(&self, mut arguments: Vec<Part>, plainly: Untyped<'_>) -> Result<Vec<Part>> {
        let nodes = arguments.iter().flat_map(Part::nodes).filter(|node| node.len() > 0);
        let inputs: Vec<_> =
            nodes.map(|node| Expr::new(&self.ctx, node)).chain(self.captures.iter().cloned()).collect();
        // The arguments' buffers can be overwritten once nothing else keeps them.
        for (n, argument) in arguments.iter_mut().enumerate().filter(|_| !self.has_checks) {
            if !self.results.iter().any(|source| matches!(source, Source::Argument(own) if *own == n))
                && argument.value().is_some()
            {
                *argument = Part::Len(0);
            }
        }
        let mut values = if inputs.iter().any(Expr::is_traced) {
            Expr::results_of(Callee::Function(self.function.clone(), None), inputs, &self.ctx)
        } else {
            Tracing::unnoticed(|| self.replay(inputs))?
        };
        if self.has_checks && !values.pop().is_some_and(|failed| failed.passes()) {
            return plainly(arguments);
        }
        let mut values = values.into_iter();
        let mut next = || values.next().expect("the function gives all that is computed");
        let result =
            |source: &Source| match *source {
                Source::Fixed(ref part) => part.clone(),
                Source::Argument(n) => arguments[n].clone(),
                Source::Computed(ref form) => form.map(|_| next()),
                Source::Stream(n, distance) => {
                    let Part::Stream(stream) = &arguments[n] else {
                        unreachable!("the arguments have the recorded form")
                    };
                    Part::Stream(distance.map_or_else(
                        || stream.moved_to(next()).settled(),
                        |distance| stream.advanced(distance),
                    ))
                }
            };
        Ok(self.results.iter().map(result).collect())
    }

    fn replay(&self, inputs: Vec<Expr>) -> Result<Vec<Expr>> {
        let ctx = &self.ctx;
        let constant = |input: &Expr| input.known().filter(|_| input.is_scalar());
        eval_together(inputs.iter().filter(|input| constant(input).is_none()))?;
        let give = |input: Expr| match constant(&input) {
            Some(value) => Ok(Given::Constant(value)),
            None => input
                .view_that(View::is_whole)
                .map(|view| Given::Buffer { buffer: view.buffer, is_donated: false }),
        };
        let mut given = inputs.into_iter().map(give).collect::<Result<Vec<_>>>()?;
        for input in &mut given {
            if let Given::Buffer { buffer, is_donated } = input {
                *is_donated = Arc::get_mut(buffer).is_some();
            }
        }
        let buffers =
            self.plan(given.iter().map(Given::binding).collect())?.start(ctx, given)?.finish(ctx)?;
        let result = |(&result, buffer): (&usize, _)| {
            let node = &self.function.values[result].0;
            Expr::new(ctx, Node::given(node.dtype, node.shape, buffer, &Affine::row_major(&node.shape)))
        };
        Ok(self.function.results.iter().zip(buffers).map(result).collect())
    }

    fn plan(&self, bindings: Vec<Binding>) -> Result<Arc<Replay>> {
        if let Some((_, known)) = lock(&self.plans).iter().find(|(own, _)| *own == bindings) {
            return Ok(known.clone());
        }
        let new = Replay::new(&self.ctx, &Callee::Function(self.function.clone(), None), &bindings)?;
        let mut plans = lock(&self.plans);
        plans.push_front((bindings, new.clone()));
        plans.truncate(MAX_PLANS);
        Ok(new)
    }
}
