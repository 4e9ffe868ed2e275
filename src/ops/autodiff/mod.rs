//! Reverse-mode differentiation: the backward pass over [histories](History), and the transformations built on it.
//!
//! Rules are written with ordinary operations. So a gradient is a lazy graph like any other, and is itself tracked if an
//! outer function is being differentiated. For a complex number it is `∂/∂re + i ∂/∂im`.

mod partials;
mod primitives;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::loops::{Part, Untyped, have_one_form, scan_axis};
use crate::error::{Result, ensure, error};
use crate::graph::Recipe;
use crate::ir::Op;
use crate::runtime::{Backward, Expr, History, LONG_FUNCTION, Rule, Tracking};
use crate::shape::Shape;

/// The histories under some values that are later than a number, inputs first. It goes no further under those that
/// `are_ends`.
pub(super) fn histories<'a>(
    values: impl IntoIterator<Item = &'a Expr>,
    start: u64,
    are_ends: &FxHashMap<u64, usize>,
) -> Vec<Arc<History>> {
    let mut found = FxHashMap::default();
    let mut waiting: Vec<_> = values.into_iter().filter_map(Expr::link).map(|link| &link.history).collect();
    while let Some(history) = waiting.pop() {
        let number = history.number;
        if number > start && !are_ends.contains_key(&number) && found.insert(number, history).is_none() {
            waiting.extend(history.inputs.iter().filter_map(Expr::link).map(|link| &link.history));
        }
    }
    let mut all: Vec<_> = found.into_values().cloned().collect();
    crate::sorting::sort_by_number(&mut all, |history| history.number.into());
    all
}

/// The place of each argument, by the number of its history.
pub(super) fn places_of(arguments: &[Expr]) -> FxHashMap<u64, usize> {
    arguments.iter().zip(0..).filter_map(|(argument, n)| Some((argument.link()?.history.number, n))).collect()
}

/// From some results and their gradients, those of the [arguments](Tracking::argument) that they depend on.
pub(super) fn pull_back(results: Vec<(Expr, Expr)>, arguments: &[Expr]) -> Result<Vec<Option<Expr>>> {
    let places = places_of(arguments);
    let start = places.keys().copied().min().unwrap_or(u64::MAX);
    // The gradients so far of each history that depends on an argument.
    let mut sums: FxHashMap<_, _> = places.keys().map(|&number| (number, vec![None])).collect();
    let is_wanted = |sums: &FxHashMap<_, _>, value: &Expr| {
        value.link().is_some_and(|link| sums.contains_key(&link.history.number))
    };
    let mut order = histories(results.iter().map(|(result, _)| result), start, &places);
    order.retain(|history| {
        let depends = history.inputs.iter().any(|input| is_wanted(&sums, input));
        depends && sums.insert(history.number, vec![None; history.outputs.len()]).is_none()
    });
    if order.len() > LONG_FUNCTION {
        order[..LONG_FUNCTION].iter().for_each(|history| history.store_operands());
    }
    fn sum_of<'a>(
        sums: &'a mut FxHashMap<u64, Vec<Option<Expr>>>,
        value: &Expr,
    ) -> Option<&'a mut Option<Expr>> {
        value.link().and_then(|link| Some(&mut sums.get_mut(&link.history.number)?[link.output]))
    }
    for (result, gradient) in results {
        sum_of(&mut sums, &result).into_iter().for_each(|sum| add(sum, gradient.clone()));
    }

    // Each is dropped when it is done, with the values that only it has kept.
    while let Some(history) = order.pop() {
        let (inputs, gradients) = (&history.inputs[..], sums.remove(&history.number).unwrap_or_default());
        if gradients.iter().all(Option::is_none) {
            continue;
        }
        let wanted: Vec<_> = inputs.iter().map(|input| is_wanted(&sums, input)).collect();
        let outputs = history.outputs.iter().zip(0..).map(|(output, n)| output.clone().linked(&history, n));
        let step = Backward { inputs, outputs: outputs.collect(), gradients, wanted: &wanted };
        match &history.rule {
            Rule::Primitive(recipe) => {
                let dy = { step.gradients }.remove(0).expect("a primitive has one output");
                // The two terms of a square are one.
                let is_square = *recipe == Recipe::Apply(Op::Mul) && inputs[0].is_linked_as(&inputs[1]);
                let dy = if is_square { &dy + &dy } else { dy };
                for (n, input) in inputs.iter().enumerate().skip(is_square.into()) {
                    if let Some(sum) = sum_of(&mut sums, input) {
                        primitives::add_gradient(sum, recipe, n, inputs, &step.outputs[0], dy.clone())?;
                    }
                }
            }
            Rule::Composite(rule) => {
                for (input, gradient) in inputs.iter().zip(rule(step)?) {
                    if let Some((sum, gradient)) = sum_of(&mut sums, input).zip(gradient) {
                        add(sum, gradient.fitted_to(input));
                    }
                }
            }
        }
    }
    Ok(arguments.iter().map(|argument| sum_of(&mut sums, argument)?.take().map(Expr::settled)).collect())
}

fn add(sum: &mut Option<Expr>, term: Expr) {
    *sum = Some(sum.take().into_iter().fold(term, |term, sum| sum + term));
}

impl Expr {
    /// This gradient in an input's type, summed over the axes that the input was broadcast along.
    fn fitted_to(self, input: &Self) -> Self {
        let (own, shape) = (*self.shape(), input.shape());
        if own.broadcasts_to(shape) && own.count() <= shape.count() {
            return self.broadcast_to(shape).cast(input.dtype());
        }
        let added = own.rank() - shape.rank();
        let is_summed = |&axis: &usize| axis < added || shape[axis - added] != own[axis];
        self.summed_over(&(0..own.rank()).filter(is_summed).collect::<Vec<_>>())
            .reshape(shape)
            .cast(input.dtype())
    }

    fn summed_over(self, axes: &[usize]) -> Self {
        match *axes {
            [] => self,
            // Merged with the others, a long axis would cost a division for each element.
            [ref others @ .., last] if self.shape()[last] >= 256 => {
                self.reduce(Op::Add, last).summed_over(others)
            }
            _ => self.over_axes(axes, |lanes, axis| lanes.reduce(Op::Add, axis)),
        }
    }
}

fn zeros(value: &Expr) -> Expr {
    value.zeros_like(*value.shape())
}

/// The same parts with other values, or with zeros where there is none.
fn refilled(parts: &[Part], values: impl IntoIterator<Item = Option<Expr>>) -> Vec<Part> {
    let mut values = values.into_iter();
    parts.iter().map(|part| part.map(|old| values.next().flatten().unwrap_or_else(|| zeros(old)))).collect()
}

fn check_form(given: &[Part], expected: &[Part], what: &str) -> Result<()> {
    let shapes = |parts: &[Part]| Part::values(parts).map(|value| *value.shape()).collect::<Vec<_>>();
    Part::values(given)
        .zip(Part::values(expected))
        .try_for_each(|(a, b)| a.check_context("differentiate", b.ctx()))?;
    ensure!(
        have_one_form(given, expected),
        InvalidInput,
        "cannot differentiate: {what} must have the shapes {:?}, but has {:?}",
        shapes(expected),
        shapes(given)
    );
    Ok(())
}

/// A function's transposed derivative at one argument. Its parts are hollow.
#[derive(Clone)]
pub(crate) struct Pullback {
    arguments: Vec<Part>,
    results: Vec<Part>,
}

impl Pullback {
    /// Also gives the function's results.
    pub fn new(
        x: Vec<Part>,
        function: impl FnOnce(Vec<Part>) -> Result<Vec<Part>>,
    ) -> Result<(Vec<Part>, Self)> {
        let tracking = Tracking::new();
        let x: Vec<_> = x.into_iter().map(|part| part.map(|value| tracking.argument(value))).collect();
        let hollow = |parts: &[Part]| parts.iter().map(|part| part.map(Expr::hollow)).collect();
        let (arguments, y) = (hollow(&x), function(x)?);
        drop(tracking);
        // A value that is lost has no history either.
        Part::values(&y).find_map(|value| value.node().loss()).map_or(Ok(()), Err)?;
        let pullback = Self { arguments, results: hollow(&y) };
        Ok((y.iter().map(|part| part.map(|value| value.clone().settled())).collect(), pullback))
    }

    /// From the gradients of the first results.
    pub fn apply(self, dy: &[Part]) -> Result<Vec<Part>> {
        let Self { arguments, results } = self;
        let pairs = Part::values(&results).cloned().zip(Part::values(dy).cloned()).collect();
        drop(results);
        Ok(refilled(&arguments, pull_back(pairs, &Part::cloned_values(&arguments))?))
    }

    pub fn checked_apply(&self, dy: &[Part]) -> Result<Vec<Part>> {
        check_form(dy, &self.results, "the gradient of the result").and_then(|()| self.clone().apply(dy))
    }

    /// The derivative itself. As a pullback is linear, that is its own pullback.
    pub fn transposed(self) -> Result<Self> {
        Self::new(refilled(&self.results, []), |dy| self.apply(&dy)).map(|(_, pushforward)| pushforward)
    }

    /// For a function of a vector that gives a vector or a scalar, a row for each element of the result.
    fn jacobian(self) -> Result<Expr> {
        let [x, y] = [&self.arguments, &self.results]
            .map(|parts| Part::values(parts).map(zeros).next().expect("it has one"));
        let shape = Shape::new(&[y.len(), x.len()])?;
        if shape.count() == 0 {
            return Ok(x.zeros_like(shape));
        }
        // One pass for each row, or for each column if those are fewer.
        let is_by_rows = y.len() <= x.len();
        let (linear, seed) = if is_by_rows { (self, y) } else { (self.transposed()?, x) };
        let units = Expr::diagonal_mask(seed.ctx(), [seed.len(); 2]).cast(seed.dtype()).into_generator();
        let body = |state, unit: Vec<Part>| {
            let unit = unit[0].map(|unit| unit.reshape(seed.shape()));
            Ok([state, vec![linear.clone().apply(&[unit])?[0].map(Expr::flatten)]])
        };
        let [_, lines] = scan_axis(0, Vec::new(), vec![Part::Elements(units)], &body)?;
        let lines = Part::values(&lines).next().expect("it has one").clone();
        Ok(if is_by_rows { lines } else { lines.transposed() })
    }
}

pub(crate) fn jacobian(x: Vec<Part>, function: Untyped<'_>) -> Result<Expr> {
    Pullback::new(x, function)?.1.jacobian()
}

/// The results, and their derivatives along `dx`.
pub(crate) fn jvp(x: Vec<Part>, dx: &[Part], function: Untyped<'_>) -> Result<[Vec<Part>; 2]> {
    check_form(dx, &x, "the direction")?;
    let (y, pullback) = Pullback::new(x, function)?;
    Ok([y, pullback.transposed()?.apply(dx)?])
}

/// From a function's arguments, its results and their gradients, the arguments' gradients.
type UsersRule = dyn Fn([Vec<Part>; 3]) -> Result<Vec<Part>> + Send + Sync;

/// The function's results, whose gradients come from this rule. What it captures is differentiated as usual.
pub(crate) fn custom_gradient(
    x: Vec<Part>,
    function: Untyped<'_>,
    rule: Box<UsersRule>,
) -> Result<Vec<Part>> {
    let y = function(x.iter().map(|part| part.map(Expr::detached)).collect())?;
    let inputs: Vec<_> = Part::values(&x).cloned().chain(Part::values(&y).map(Expr::hollow)).collect();
    let [x_form, y_form] = [&x, &y].map(|parts| refilled(parts, []));
    let pullback = move |Backward { inputs, outputs, gradients, .. }: Backward<'_>| {
        let x = refilled(&x_form, inputs.iter().cloned().map(Some));
        let dx = rule([
            x,
            refilled(&y_form, outputs.into_iter().map(Some)),
            refilled(&y_form, gradients.clone()),
        ])?;
        check_form(&dx, &x_form, "the result of a custom rule")?;
        Ok(Part::values(&dx).cloned().map(Some).chain(gradients).collect())
    };
    let outputs: Vec<_> = Part::values(&y).map(Expr::detached).collect();
    let Some(history) = History::new(Rule::Composite(Arc::new(pullback)), inputs, outputs.clone()) else {
        return Ok(y);
    };
    Ok(refilled(&y, outputs.into_iter().zip(0..).map(|(output, n)| Some(output.linked(&history, n)))))
}

fn no_rule(name: &str) -> crate::error::Error {
    error!(
        Unsupported,
        "cannot differentiate {name}: give it a rule with custom_gradient, or detach its operands"
    )
}
