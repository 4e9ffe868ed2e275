//! `iterate` and its kin. A body that can be traced becomes one kernel if it is element-wise, and is otherwise planned
//! once and replayed. Any other runs plainly.

use std::sync::Arc;

use super::carry::{Carry, Ending, Role, ends_of};
use super::elementwise::Kernels;
use super::gradient::{Differentiable, Scanned};
use super::trace::{Trace, Verdict};
use super::{Part, Untyped};
use crate::dtype::{DType, Scalar};
use crate::error::{Error, Result};
use crate::graph::{Callee, Function, Recipe, Repeat};
use crate::ir::Op;
use crate::runtime::{Context, Expr, Tracing, try_eval_together};

pub(crate) struct Loop<'a> {
    /// It gives a mask of the shape of the state's elements, or a scalar.
    pub test: Option<Test<'a>>,
    pub body: Untyped<'a>,
}

type Test<'a> = &'a dyn Fn(&[Part]) -> Result<Part>;

/// How all the iterations run.
enum Way {
    Elementwise(Kernels),
    Replayed(Arc<Function>, Vec<Expr>),
}

/// A state, and which of its elements have passed all their tests so far.
struct Progress {
    state: Vec<Part>,
    goes_on: Option<Expr>,
}

impl Progress {
    /// After an iteration that has made this of it. Only a mask is looked at.
    fn after(self, mut next: Vec<Part>, test: Option<&Part>) -> Self {
        let Some(Part::Elements(test)) = test else { return Self { state: next, goes_on: None } };
        let goes_on = self.goes_on.into_iter().fold(test.clone(), Expr::and);
        for (old, next) in self.state.into_iter().zip(&mut next) {
            if let (Part::Elements(old), Part::Elements(next)) = (old, next) {
                *next = goes_on.clone().select(next.clone(), old);
            }
        }
        Self { state: next, goes_on: Some(goes_on) }
    }
}

impl Loop<'_> {
    /// The state after `iterations`. Only the closures' own errors are reported: a device's show at the next read.
    pub fn run(&self, iterations: usize, state: Vec<Part>) -> Result<Vec<Part>> {
        if iterations == 0 {
            return Ok(state);
        }
        let (mut traces, mut verdict) = (Traces(Vec::new()), Verdict::Plain);
        let mut progress = Progress { state: state.clone(), goes_on: None };
        for done in 0..iterations.min(2) {
            let mut trace = Trace::new(&progress.state, false);
            let outcome = trace.run(|tracing, state| self.iteration(tracing, state));
            let is_sure =
                self.test.is_none() && !trace.has_checks() && !traces.0.iter().any(Trace::has_checks);
            traces.0.push(trace);
            match outcome {
                Err(cause) if is_sure => return Err(cause),
                // A test or a check may have come first.
                Err(_) => {
                    return (drop(traces), self.plainly(iterations, Progress { state, goes_on: None })).1;
                }
                Ok(()) => {}
            }
            let (next, test) = self.split(traces.0[done].results.clone());
            verdict = match (&traces.0[..], traces.0[0].ctx()) {
                (_, None) => Verdict::Plain,
                _ if !super::have_one_form(&state, &next) => Verdict::Plain,
                ([first, second], _) => first.compare(second, "a loop's body"),
                (_, Some(ctx)) => Verdict::Replayable(ctx),
            };
            // A body that seeds a stream anew is no mistake.
            if let Verdict::Replayable(ctx) = &verdict
                && traces.0[0].carries(ctx, &state).is_none()
            {
                verdict = Verdict::Plain;
            }
            if matches!(verdict, Verdict::Plain) {
                break;
            }
            progress = progress.after(next, test.as_ref());
        }
        drop(progress);

        let mut gradient = None;
        let way = match verdict {
            Verdict::Mistake(mistake) => return Err(mistake),
            Verdict::Replayable(ctx) if traces.0.iter().any(Trace::is_tracked) => {
                gradient = self.differentiable(&ctx, &state);
                gradient
                    .as_ref()
                    .and_then(|_| self.way(&traces.0[0], &ctx, &state, iterations))
                    .map(|way| (way, ctx))
            }
            Verdict::Replayable(ctx) => {
                self.way(&traces.0[0], &ctx, &state, iterations).map(|way| (way, ctx))
            }
            Verdict::Plain => None,
        };
        let Some(((way, carries), ctx)) = way else { return self.go_on(iterations, state, traces) };
        drop(traces);
        let (ending, mut values) = Ending::new(state, carries);
        values = match way {
            Way::Elementwise(kernels) => kernels.run(iterations, &ending, values),
            Way::Replayed(function, captures) => {
                let repeat = Repeat { iterations, state: values.len() };
                values.extend(captures);
                let values = Expr::results_of(Callee::Function(function, Some(repeat)), values, &ctx);
                // All of them, as one that stayed pending would keep the first state from being overwritten.
                try_eval_together(&values);
                values
            }
        };
        let mut state = match ending.state_after(iterations, values) {
            Ok(state) => state,
            Err(state) => return self.plainly(iterations, Progress { state, goes_on: None }),
        };
        gradient.into_iter().for_each(|gradient| gradient.attach(iterations, 0, &mut state, &mut []));
        Ok(state)
    }

    fn differentiable(&self, ctx: &Context, state: &[Part]) -> Option<Differentiable> {
        let mut trace = Trace::new(state, false);
        let tracking = trace.track();
        trace.run(|tracing, state| self.iteration(tracing, state)).ok()?;
        let mut carries = trace.carries(ctx, state)?;
        // The backward loop counts the iterations that pass a scalar test, and so needs no selects.
        let goes_on = self.test.and(trace.results.last()).and_then(|test| match test {
            Part::Scalar(test) => Some(test.clone()),
            _ => apply_test(&trace, &mut carries, test),
        });
        Differentiable::new((&trace, &tracking), ctx, carries, Scanned::default(), goes_on)
    }

    /// The next state, and after that any test.
    fn iteration(&self, tracing: &Tracing, state: Vec<Part>) -> Result<Vec<Part>> {
        let test = self.test.map(|test| test(&state)).transpose()?;
        if let Some(Part::Scalar(test)) = &test {
            tracing.guard(test.clone());
        }
        self.body_after(test.as_ref(), state).map(|next| next.into_iter().chain(test).collect())
    }

    fn body_after(&self, test: Option<&Part>, state: Vec<Part>) -> Result<Vec<Part>> {
        test.map_or(Ok(()), |test| check_test(test, &state))?;
        let next = (self.body)(state)?;
        test.map_or(Ok(()), |test| check_test(test, &next)).map(|()| next)
    }

    fn split(&self, mut results: Vec<Part>) -> (Vec<Part>, Option<Part>) {
        let test = self.test.and_then(|_| results.pop());
        (results, test)
    }

    /// `None` if the traces' own results will do, or nothing better will.
    fn way(
        &self,
        trace: &Trace,
        ctx: &Context,
        state: &[Part],
        iterations: usize,
    ) -> Option<(Way, Vec<Carry>)> {
        let (mut carries, test) = (trace.carries(ctx, state)?, self.test.and(trace.results.last()));
        if !matches!(test, Some(Part::Scalar(_))) {
            if let Some(kernels) = Kernels::new(trace, &mut carries, test.and_then(Part::value), iterations) {
                return Some((Way::Elementwise(kernels), carries));
            }
            (iterations > 2).then_some(())?;
        }
        let goes_on = test.and_then(|test| apply_test(trace, &mut carries, test));
        let (parameters, mut results) = ends_of(&carries);
        results.extend(goes_on.map(|goes_on| goes_on.node().clone()));
        let (function, captures) = trace.replayed_function(ctx, &parameters, &results)?;
        Some((Way::Replayed(function, captures), carries))
    }

    /// Takes the traces for the first iterations, and runs the others plainly.
    fn go_on(&self, iterations: usize, state: Vec<Part>, mut traces: Traces) -> Result<Vec<Part>> {
        let mut closed: Vec<_> = std::iter::from_fn(|| traces.0.pop().map(Trace::close)).collect();
        let (mut progress, mut left) = (Progress { state, goes_on: None }, iterations);
        while let Some((next, test)) =
            closed.pop().and_then(|trace| trace.results(&progress.state)).map(|all| self.split(all))
        {
            if !holds(test.as_ref())? {
                return Ok(progress.state);
            }
            (progress, left) = (progress.after(next, test.as_ref()), left - 1);
        }
        drop(closed);
        try_eval_together(Part::values(&progress.state).chain(&progress.goes_on));
        self.plainly(left, progress)
    }

    fn plainly(&self, iterations: usize, mut progress: Progress) -> Result<Vec<Part>> {
        for done in 1..=iterations {
            let test = self.test.map(|test| test(&progress.state)).transpose()?;
            if !holds(test.as_ref())? {
                break;
            }
            let before: Vec<_> = progress.state.iter().map(Part::form).collect();
            // Without a mask, the old state must go, so that its buffers can be reused.
            let state = if let Some(Part::Elements(_)) = test {
                progress.state.clone()
            } else {
                std::mem::take(&mut progress.state)
            };
            progress = progress.after(self.body_after(test.as_ref(), state)?, test.as_ref());
            let Progress { state, goes_on } = &progress;
            let values = || Part::values(state).chain(goes_on);
            if !try_eval_together(values())
                && let Some(cause) = values().find_map(|value| value.node().loss())
            {
                return Ok(lost(state, &cause, iterations - done, &before));
            }
            // Asking makes the host wait.
            let may_stop = (done.is_power_of_two() || done % 64 == 0)
                && state.iter().all(|part| matches!(part, Part::Elements(_) | Part::Len(_)));
            if may_stop && goes_on.as_ref().is_some_and(Expr::holds_nowhere) {
                break;
            }
        }
        Ok(progress.state)
    }
}

/// The open traces of a loop's first iterations, which end from the last.
struct Traces(Vec<Trace>);

impl Drop for Traces {
    fn drop(&mut self) {
        while self.0.pop().is_some() {}
    }
}

/// Whether the loop goes on after any test. The host waits for a scalar.
fn holds(test: Option<&Part>) -> Result<bool> {
    if let Some(Part::Scalar(test)) = test {
        test.read_one().map(|test| test.to_bits() != 0)
    } else {
        Ok(true)
    }
}

fn check_test(test: &Part, state: &[Part]) -> Result<()> {
    let Part::Elements(mask) = test else { return Ok(()) };
    for part in state {
        if let Part::Elements(value) = part {
            value.check_context("iterate on", mask.ctx())?;
            let (own, other) = (mask.shape(), value.shape());
            crate::error::ensure!(
                own == other,
                InvalidInput,
                "cannot iterate on a state of shape {other:?} with a test of shape {own:?}"
            );
        }
    }
    Ok(())
}

/// Makes the carries keep their values after a failed test. Gives a scalar that is false once all of them do.
fn apply_test(trace: &Trace, carries: &mut Vec<Carry>, test: &Part) -> Option<Expr> {
    let (is_mask, mut goes_on) = (matches!(test, Part::Elements(_)), test.value()?.clone());
    if is_mask && goes_on.len() > 0 {
        let all = Expr::filled(goes_on.ctx(), *goes_on.shape(), Scalar::from_bits(DType::Bool, 1));
        let passed = trace.carry(all, Role::Other, |passed| passed.and(goes_on));
        goes_on = passed.next.clone();
        carries.push(passed);
    }
    let mut stops_all = true;
    for Carry { stand_in, next, role, .. } in carries {
        match role {
            Role::Other => continue,
            // They have been guarded.
            Role::Failures if !is_mask || next.shape() != goes_on.shape() => continue,
            Role::Scalar(_) | Role::Stream(..) if is_mask => {
                stops_all &= matches!(role, Role::Stream(_, Some(_)));
                continue;
            }
            Role::Stream(_, distance) => *distance = None,
            _ => {}
        }
        *next = goes_on.clone().select(next.clone(), stand_in.clone());
    }
    stops_all.then(|| if goes_on.is_scalar() { goes_on } else { goes_on.flatten().reduce(Op::Maximum, 0) })
}

/// The state of a loop that ends early, as a part of it is lost. So is every other part then, but a stream
/// moves on as it did in the last iteration, which began with the state `before`.
fn lost(state: &[Part], cause: &Error, left: usize, before: &[Part]) -> Vec<Part> {
    let part = |(n, part): (usize, &Part)| match (part, before.get(n)) {
        (Part::Stream(now), Some(Part::Stream(before))) => Part::Stream(
            now.advanced(now.position().wrapping_sub(before.position()).wrapping_mul(left as u64)),
        ),
        _ => part
            .map(|value| Expr::leaf(value.ctx(), value.dtype(), *value.shape(), Recipe::Lost(cause.clone()))),
    };
    state.iter().enumerate().map(part).collect()
}
