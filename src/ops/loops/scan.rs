//! `scan_axis`. An element-wise body is one kernel. Any other is a loop that also carries an index and its outputs.

use std::sync::Arc;

use super::carry::{Carry, Ending, Role};
use super::elementwise::{LoopKernel, fit_a_kernel};
use super::gradient::{Differentiable, Scanned};
use super::trace::{Trace, Verdict};
use super::{Loop, Part, have_one_form};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::graph::{Recipe, Scan};
use crate::ir::{Op, Sink};
use crate::runtime::{Context, Expr, try_eval_together};
use crate::shape::{Affine, Map, Shape, Span, Term};

/// From a state and the inputs' slices, the next state and the outputs' slices.
type ScanBody<'a> = &'a dyn Fn(Vec<Part>, Vec<Part>) -> Result<[Vec<Part>; 2]>;

/// The last state, and the outputs.
pub(crate) fn scan_axis(
    axis: usize,
    state: Vec<Part>,
    inputs: Vec<Part>,
    body: ScanBody<'_>,
) -> Result<[Vec<Part>; 2]> {
    let first =
        inputs.iter().find_map(Part::value).ok_or_else(|| error!(InvalidInput, "cannot scan no arrays"))?;
    for input in Part::values(&inputs) {
        let (shape, other) = (input.shape(), first.shape());
        ensure!(
            axis < shape.rank(),
            InvalidInput,
            "cannot scan along axis {axis} of an array of shape {shape:?}"
        );
        ensure!(
            shape[axis] == other[axis],
            InvalidInput,
            "cannot scan along axis {axis} of arrays of shapes {other:?} and {shape:?}"
        );
        input.check_context("scan", first.ctx())?;
    }
    Scanner { axis, extent: first.shape()[axis], ctx: first.ctx(), inputs: &inputs, body }.run(state)
}

struct Scanner<'a> {
    axis: usize,
    extent: usize,
    ctx: &'a Context,
    inputs: &'a [Part],
    body: ScanBody<'a>,
}

impl Scanner<'_> {
    fn index(&self, index: usize) -> Expr {
        Expr::scalar(self.ctx, index.into())
    }

    fn slices(&self, index: &Expr) -> Vec<Part> {
        let slice = |input: &Expr| {
            let shape = input.shape().without(self.axis);
            match index.known() {
                _ if input.len() == 0 => input.zeros_like(shape),
                Some(known) => input.part_along(self.axis, one(known.to_bits() as usize)).reshape(&shape),
                None => {
                    let picked = Span::shape(&input.spans_with(self.axis, one(0)));
                    input.pick(self.axis, index.reshape(&Shape::vector(1)), picked).reshape(&shape)
                }
            }
        };
        self.inputs.iter().map(|input| input.map(slice)).collect()
    }

    /// An iteration's trace, whose results are the next state and then the outputs' slices. And how many the first are.
    fn trace(&self, state: &[Part], index: usize) -> (Trace, Result<usize>) {
        let mut trace = self.open(state, index);
        let parts = self.run_on(&mut trace, state.len());
        (trace, parts)
    }

    fn open(&self, state: &[Part], index: usize) -> Trace {
        Trace::new(&[state, &self.slices(&self.index(index))].concat(), false)
    }

    fn run_on(&self, trace: &mut Trace, state: usize) -> Result<usize> {
        let mut parts = 0;
        let outcome = trace.run(|_, mut arguments| {
            let slices = arguments.split_off(state);
            (self.body)(arguments, slices).inspect(|[next, _]| parts = next.len()).map(|both| both.concat())
        });
        outcome.map(|()| parts)
    }

    fn differentiable(&self, state: &[Part]) -> Option<Differentiable> {
        let mut trace = self.open(state, 0);
        let (tracking, parts) = (trace.track(), self.run_on(&mut trace, state.len()).ok()?);
        let carries =
            trace.ctx().filter(|_| parts == state.len()).and_then(|ctx| trace.carries(&ctx, state))?;
        let full = |parts: &[Part]| Part::values(parts).filter(|value| value.len() > 0).cloned().collect();
        let outputs = Part::cloned_values(&trace.results[parts..]);
        let scanned = Scanned { arrays: full(self.inputs), slices: full(&trace.stand_ins[parts..]), outputs };
        Differentiable::new((&trace, &tracking), self.ctx, carries, scanned, None)
    }

    /// Arrays that have yet to be written, for slices like these.
    fn blanks(&self, slices: &[Part]) -> Result<Vec<Part>> {
        let blank = |slice: &Part| {
            let (Some(value), axis) = (slice.value(), self.axis) else { return Ok(slice.clone()) };
            ensure!(
                axis <= value.rank(),
                InvalidInput,
                "cannot stack outputs of shape {:?} along axis {axis}",
                value.shape()
            );
            value.check_context("scan", self.ctx)?;
            let shape = value.shape().spliced(axis..axis, &[self.extent])?;
            Ok(Part::Elements(if shape.count() == 0 {
                value.zeros_like(shape)
            } else {
                Expr::blank(self.ctx, value.dtype(), shape)
            }))
        };
        slices.iter().map(blank).collect()
    }

    fn run(&self, state: Vec<Part>) -> Result<[Vec<Part>; 2]> {
        let (trace, parts) = self.trace(&state, 0);
        if parts.is_err() && trace.has_checks() && self.extent > 0 {
            drop(trace);
            return self.after_plain_start(state);
        }
        let parts = parts?;
        let outputs = self.blanks(&trace.results[parts..])?;
        if self.extent == 0 {
            return Ok([state, outputs]);
        }
        if trace.tracing.has_read() {
            // Its side effects must not happen again.
            let arguments = [&state[..], self.inputs].concat();
            let Some(mut next) = trace.close().results(&arguments) else {
                return self.after_plain_start(state);
            };
            drop((state, arguments));
            let slices = next.split_off(parts);
            return self.after_start(next, &slices);
        }
        let gradient = trace.is_tracked().then(|| self.differentiable(&state));
        let kernel = if let Some(None) = gradient { None } else { self.kernel(&trace, &state, parts)? };
        drop(trace);
        let [mut state, mut outputs] = match kernel {
            Some((kernel, carries)) => {
                let (ending, firsts) = Ending::new(state, carries);
                let (lasts, mut stacked) = self.in_pieces(&kernel, firsts)?;
                match ending.state_after(self.extent, lasts) {
                    Ok(state) => {
                        [state, outputs.iter().map(|output| output.map(|_| stacked.remove(0))).collect()]
                    }
                    Err(state) => return self.after_plain_start(state),
                }
            }
            None => self.iterate(0, state, outputs)?,
        };
        gradient
            .flatten()
            .into_iter()
            .for_each(|gradient| gradient.attach(self.extent, self.axis, &mut state, &mut outputs));
        Ok([state, outputs])
    }

    fn after_plain_start(&self, state: Vec<Part>) -> Result<[Vec<Part>; 2]> {
        let [next, slices] = (self.body)(state, self.slices(&self.index(0)))?;
        self.after_start(next, &slices)
    }

    /// From the results of the first iteration.
    fn after_start(&self, state: Vec<Part>, slices: &[Part]) -> Result<[Vec<Part>; 2]> {
        let outputs = self.written(self.blanks(slices)?, &self.index(0), slices)?;
        self.iterate(1, state, outputs)
    }

    /// The iterations from one on, as a loop over the outputs, the index and the state.
    fn iterate(&self, start: usize, state: Vec<Part>, outputs: Vec<Part>) -> Result<[Vec<Part>; 2]> {
        let count = outputs.len();
        let body = |mut outputs: Vec<Part>| {
            let (state, index) = (outputs.split_off(count + 1), outputs.pop());
            let Some(Part::Scalar(index)) = index else { unreachable!("the index lies between them") };
            let [next, slices] = (self.body)(state, self.slices(&index))?;
            let outputs = self.written(outputs, &index, &slices)?;
            Ok(outputs.into_iter().chain([Part::Scalar(index.with(Op::Add, 1u64))]).chain(next).collect())
        };
        let first = outputs.into_iter().chain([Part::Scalar(self.index(start))]).chain(state).collect();
        let mut outputs = Loop { test: None, body: &body }.run(self.extent - start, first)?;
        let state = outputs.split_off(count + 1);
        outputs.pop();
        Ok([state, outputs])
    }

    /// The outputs, with these slices at an index.
    fn written(&self, outputs: Vec<Part>, index: &Expr, slices: &[Part]) -> Result<Vec<Part>> {
        let (axis, blanks) = (self.axis, self.blanks(slices)?);
        let shapes =
            |parts: &[Part]| Part::values(parts).map(|value| value.shape().without(axis)).collect::<Vec<_>>();
        ensure!(
            have_one_form(&outputs, &blanks),
            InvalidInput,
            "cannot stack outputs whose shapes change from {:?} to {:?}",
            shapes(&outputs),
            shapes(&blanks)
        );
        let write = |(output, slice): (Part, &Part)| {
            let (Some(mut whole), Some(slice)) =
                (output.value().cloned(), slice.value().filter(|slice| slice.len() > 0))
            else {
                return output;
            };
            drop(output);
            if let Some(known) = index.known() {
                whole.assign(&whole.spans_with(axis, one(known.to_bits() as usize)), slice.insert_axis(axis));
                return Part::Elements(whole);
            }
            let (shape, inner): (_, usize) = (*whole.shape(), whole.shape()[axis + 1..].iter().product());
            let starts =
                Expr::sequence(self.ctx, slice.len() / inner, 0, (self.extent * inner) as i64).along(0, 2);
            let places = starts.binary(Op::Add, Expr::sequence(self.ctx, inner, 0, 1)).flatten();
            let places = places.binary(Op::Add, index.clone().with(Op::Mul, inner)).into_generator();
            Part::Elements(whole.flatten().written(Sink::Scatter, [places, slice.flatten()]).reshape(&shape))
        };
        Ok(outputs.into_iter().zip(slices).map(write).collect())
    }

    /// `None` if the body is not element-wise.
    fn kernel(
        &self,
        trace: &Trace,
        state: &[Part],
        parts: usize,
    ) -> Result<Option<(ScanKernel, Vec<Carry>)>> {
        let carries = trace.ctx().filter(|_| parts == state.len()).and_then(|ctx| trace.carries(&ctx, state));
        let [slices, outputs] =
            [&trace.stand_ins[state.len()..], &trace.results[parts..]].map(Part::cloned_values);
        let kernel = carries.as_ref().and_then(|carries| ScanKernel::new(trace, carries, &slices, &outputs));
        let kernel = kernel.filter(|kernel| {
            let firsts = carries.iter().flatten().map(|carry| carry.first.clone()).collect();
            let (lasts, outputs) = self.piece(kernel, firsts, Span::of(0..self.extent));
            fit_a_kernel(&[lasts, outputs].concat())
        });
        if kernel.is_some() && self.extent > 1 {
            let (second, outcome) = self.trace(&trace.results[..parts], 1);
            match outcome.map_or(Verdict::Plain, |_| trace.compare(&second, "a scan's body")) {
                Verdict::Replayable(_) => {}
                Verdict::Plain => return Ok(None),
                Verdict::Mistake(mistake) => return Err(mistake),
            }
        }
        Ok(kernel.zip(carries))
    }

    /// The pending results of a span of the iterations.
    fn piece(&self, kernel: &ScanKernel, firsts: Vec<Expr>, span: Span) -> (Vec<Expr>, Vec<Expr>) {
        let axis = self.axis;
        let inputs = Part::values(self.inputs);
        let inputs = inputs.map(|input| input.part_along(axis, span).move_axis(axis, input.rank() - 1));
        let (rank, place) = (kernel.lanes.rank(), axis.min(kernel.lanes.rank()));
        let shape = kernel.lanes.spliced(place..place, &[span.len]).unwrap_or(kernel.lanes);
        let by = |own: usize| if own == place { rank } else { own - usize::from(own > place) };
        let positions = Affine::row_major(&shape)
            .through(&Map::new((0..shape.rank()).map(|own| Term::follows(own, by(own)))));
        kernel.after(span.len, firsts, inputs.collect(), shape, positions)
    }

    /// Runs the kernel, in as many launches as a watchdog needs. After a failure its results are pending.
    fn in_pieces(&self, kernel: &ScanKernel, mut values: Vec<Expr>) -> Result<(Vec<Expr>, Vec<Expr>)> {
        let (most, mut pieces) =
            (kernel.kernel.iterations_per_launch(self.ctx, kernel.lanes.count()), Vec::new());
        for start in (0..self.extent).step_by(most) {
            let (lasts, outputs) =
                self.piece(kernel, values, Span::of(start..self.extent.min(start.saturating_add(most))));
            try_eval_together(lasts.iter().chain(&outputs));
            values = lasts;
            pieces.push(outputs);
        }
        if let [only] = &mut pieces[..] {
            return Ok((values, std::mem::take(only)));
        }
        let joined = |n: usize| {
            let shape = pieces[0][n].shape().spliced(self.axis..self.axis + 1, &[self.extent])?;
            let mut whole = Expr::blank(self.ctx, pieces[0][n].dtype(), shape);
            for (piece, start) in pieces.iter().zip((0..).step_by(most)) {
                let span = Span::of(start..start + piece[n].shape()[self.axis]);
                whole.assign(&whole.spans_with(self.axis, span), piece[n].clone());
            }
            Ok(whole)
        };
        (0..pieces[0].len()).map(joined).collect::<Result<_>>().map(|outputs| (values, outputs))
    }
}

fn one(index: usize) -> Span {
    Span::of(index..index + 1)
}

/// An element-wise body, for lanes of this shape.
pub(super) struct ScanKernel {
    kernel: LoopKernel,
    lanes: Shape,
    outputs: Vec<DType>,
}

impl ScanKernel {
    /// `None` unless all the outputs have one shape, and each carry has that or none.
    pub fn new(trace: &Trace, carries: &[Carry], slices: &[Expr], outputs: &[Expr]) -> Option<Self> {
        let results = carries.iter().map(|carry| &carry.first).chain(outputs);
        let lanes = results.map(|value| *value.shape()).max_by_key(Shape::rank)?;
        let fits = |Carry { first, role, .. }: &Carry| {
            (first.is_scalar() || *first.shape() == lanes) && !matches!(role, Role::Stream(_, None))
        };
        let is_full = lanes.count() > 0 && slices.iter().all(|slice| slice.len() > 0);
        (is_full && carries.iter().all(fits) && outputs.iter().all(|output| *output.shape() == lanes))
            .then_some(())?;
        let kernel =
            LoopKernel::new(trace, slices[0].ctx(), &carries.iter().collect::<Vec<_>>(), slices, outputs)?;
        Some(Self { kernel, lanes, outputs: outputs.iter().map(Expr::dtype).collect() })
    }

    /// The carries' last values and the outputs, all pending. The inputs have the scanned axis last. Each output has
    /// this shape, and is written at these positions.
    pub fn after(
        &self,
        extent: usize,
        firsts: Vec<Expr>,
        inputs: Vec<Expr>,
        shape: Shape,
        positions: Affine,
    ) -> (Vec<Expr>, Vec<Expr>) {
        let forms = firsts.iter().map(|first| (first.dtype(), *first.shape()));
        let (forms, state): (Vec<_>, _) =
            (forms.chain(self.outputs.iter().map(|&dtype| (dtype, shape))).collect(), firsts.len());
        let recipe = Recipe::Scan(Arc::new(Scan { body: self.kernel.body.clone(), extent, positions }));
        let mut lasts = self
            .kernel
            .tuple(recipe, self.lanes, extent, firsts.into_iter().chain(inputs).collect())
            .outcomes(forms);
        let outputs = lasts.split_off(state);
        (lasts, outputs)
    }
}
