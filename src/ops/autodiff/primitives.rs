//! The rule of each primitive. Reductions, products, scans and sorts take several, and have their rules in `ops`.

use super::partials::partial;
use super::{add, no_rule};
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::Recipe;
use crate::ir::{Contraction, Op, Sink};
use crate::runtime::Expr;
use crate::shape::{Map, Shape, Span};

/// A smaller part of a value has its gradient added in place. A larger one's is padded, which fuses.
const PADDED_PART: usize = 8;

/// Adds the gradient of input `n`, given the result `y` and its gradient.
pub(super) fn add_gradient(
    sum: &mut Option<Expr>,
    recipe: &Recipe,
    n: usize,
    x: &[Expr],
    y: &Expr,
    mut dy: Expr,
) -> Result<()> {
    let zero = dy.constant_like(0.0);
    let gradient = match *recipe {
        Recipe::Carried(_) | Recipe::Apply(Op::Cast | Op::Add) => dy,
        Recipe::Apply(Op::Sub) if n == 0 => dy,
        Recipe::Apply(Op::MulAdd) if n == 2 => dy,
        Recipe::Apply(Op::Sub | Op::Neg) => -dy,
        Recipe::Apply(Op::Select) if n == 0 => x[2].clone().select(dy, zero),
        Recipe::Apply(Op::Select) => x[2].clone().select(zero, dy),
        Recipe::Apply(Op::Re) => Expr::of_parts([dy, zero]),
        Recipe::Apply(Op::Im) => Expr::of_parts([zero, dy]),
        Recipe::Apply(Op::FromParts) => dy.unary([Op::Re, Op::Im][n]),
        Recipe::Apply(Op::Ldexp) => dy.binary(Op::Ldexp, x[1].clone()),
        Recipe::Apply(Op::Gather) if n == 0 => added_at(&x[0], x[1].broadcast_to(dy.shape()), dy)?,
        Recipe::Apply(Op::Gather) => x[1].clone().with(Op::Less, x[0].len()).select(zero, dy),
        Recipe::Apply(op) => {
            dy.times_or_zero(partial(op, n, x, y).ok_or_else(|| no_rule(&op.name()))?.conjugated())
        }
        Recipe::View { ref map, .. } => return add_to_view(sum, &x[0], map, dy),
        Recipe::Reshape { .. } => dy.reshape(x[0].shape()),
        Recipe::Pick { axis } if x[1].rank() < dy.rank() => {
            let mut sums = dy.zeros_like(*x[0].shape());
            sums.scatter_along(axis, Some(Op::Add), &x[1], dy).map(|()| sums)?
        }
        Recipe::Pick { axis } => added_at(&x[0], x[0].positions_along(axis, &x[1]), dy)?,
        Recipe::Update(ref spans) if n == 1 => dy.slice(spans),
        Recipe::Update(ref spans) => {
            dy.assign(spans, zero);
            dy
        }
        // Wherever it is tracked, no place is written twice.
        Recipe::Sink { kind: Sink::Scatter, .. } if n == 0 => dy.written(Sink::Scatter, [x[1].clone(), zero]),
        Recipe::Sink { kind: Sink::Scatter, .. } => dy.gather_or_zero(x[1].clone()),
        Recipe::Sink { kind: Sink::Compact, .. } => {
            dy.gather_or_zero(x[1].clone().cast(DType::U64).exclusive_sum()?).only_where(x[1].clone())
        }
        Recipe::Contract(Contraction::SegmentedSum) => {
            let ([values, starts, ends], rank) = ([&x[0], &x[1], &x[2]], dy.rank());
            let from = |start| Expr::sequence(dy.ctx(), values.shape()[0], start, 1);
            let owners = ends.clone().binary(Op::Search, from(1));
            let starts = starts.gather_or(owners.clone(), Expr::scalar(dy.ctx(), u64::MAX.into()));
            dy.pick(0, owners, *values.shape())
                .only_where(starts.binary(Op::LessEqual, from(0)).along(0, rank))
        }
        Recipe::User(ref function) => return Err(no_rule(&format!("the function {}", function.name))),
        _ => return Err(no_rule("this operation")),
    };
    add(sum, gradient.fitted_to(&x[n]));
    Ok(())
}

/// Zeros like a value, plus each term at a `u64` position in row-major order. Those beyond its end are left out.
fn added_at(like: &Expr, positions: Expr, terms: Expr) -> Result<Expr> {
    let (len, mut sums) = (like.len(), terms.zeros_like(Shape::vector(like.len() + 1)));
    sums.scatter_add(&positions.with(Op::Minimum, len).flatten(), terms.flatten())?;
    Ok(sums.part(0, 1, len).reshape(like.shape()))
}

fn add_to_view(sum: &mut Option<Expr>, input: &Expr, map: &Map, dy: Expr) -> Result<()> {
    let shape = *dy.shape();
    let moves: Vec<_> =
        map.0.iter().filter_map(|term| Some((term, term.by.filter(|&by| shape[by] > 1)?))).collect();
    let is_alone = |&(term, by): &(&crate::shape::Term, usize)| {
        moves.iter().filter(|other| other.0.axis == term.axis || other.1 == by).count() == 1
    };
    if !moves.iter().all(is_alone) {
        // Windows and diagonals.
        let positions = Expr::sequence(input.ctx(), input.len(), 0, 1).reshape(input.shape());
        add(sum, added_at(input, positions.viewed(shape, map.clone(), false), dy)?);
        return Ok(());
    }

    // Each of the input's axes has a span, and the view's other axes are a broadcast.
    let (kept, repeated): (Vec<_>, Vec<_>) =
        (0..shape.rank()).partition(|&by| moves.iter().any(|own| own.1 == by));
    let repeated: Vec<_> = repeated.into_iter().filter(|&axis| shape[axis] > 1).collect();
    let mut part = dy.summed_over(&repeated).reshape(&Shape::of(kept.iter().map(|&by| shape[by])));
    let (mut spans, mut order) = (Vec::new(), Vec::new());
    for axis in 0..input.rank() {
        let offsets = map.0.iter().filter(|term| term.axis == axis && term.by.is_none());
        let start = offsets.fold(0i64, |start, term| start.wrapping_add(term.step)) as usize;
        let Some(&(term, by)) = moves.iter().find(|own| own.0.axis == axis) else {
            spans.push(Span::of(start..start + 1));
            continue;
        };
        let (place, step, len) =
            (kept.partition_point(|&other| other < by), term.step.unsigned_abs() as usize, shape[by]);
        part = if term.step < 0 { part.flip(place) } else { part };
        spans.push(Span {
            start: if term.step < 0 { start - step * (len - 1) } else { start },
            step: step as isize,
            len,
        });
        order.push(place);
    }
    let part = part.permute(&order).reshape(&Span::shape(&spans));

    if part.len() >= input.len() / PADDED_PART && spans.iter().all(|span| span.step == 1) {
        let widths = spans
            .iter()
            .zip(&**input.shape())
            .map(|(span, extent)| (span.start, extent - span.start - span.len));
        add(sum, part.pad_with_zeros(&widths.collect::<Vec<_>>())?);
    } else {
        let part = sum.iter().fold(part, |part, sum| sum.slice(&spans) + part);
        sum.get_or_insert_with(|| part.zeros_like(*input.shape())).assign(&spans, part);
    }
    Ok(())
}
