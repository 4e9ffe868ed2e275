//! The rules of the factorisations, on stacks (Giles, 2008; Seeger and others, 2017). They make no checks.

use super::eigh::mirrored;
use super::solve::{Triangle, substitute};
use crate::error::Result;
use crate::runtime::{Backward, Expr};

type Gradients = Result<Vec<Option<Expr>>>;

fn product(a: &Expr, b: &Expr) -> Result<Expr> {
    a.checked_matmul(b)?.stored()
}

/// `b` times the inverse of each triangle's adjoint.
fn over_adjoint(b: &Expr, triangles: &Expr, half: Triangle, is_unit: bool) -> Result<Expr> {
    substitute(triangles, half, is_unit, b.adjoint()).map(|x| x.adjoint())
}

/// The gradients of the outputs, with zeros where there is none.
pub(super) fn or_zeros<const N: usize>(step: &Backward<'_>) -> [Expr; N] {
    std::array::from_fn(|n| step.gradients[n].clone().unwrap_or_else(|| step.outputs[n].hollow().detached()))
}

/// Of the right-hand sides and the lower triangles.
pub(super) fn substitution(step: Backward<'_>, is_unit: bool) -> Gradients {
    let ([dx], x) = (or_zeros(&step), &step.outputs[0]);
    let db = substitute(&step.inputs[1].adjoint(), Triangle::Upper, is_unit, dx)?;
    let of_triangles = || Ok(-db.checked_matmul(&x.adjoint())?.tril(-isize::from(is_unit)));
    Ok(vec![Some(db.clone()), step.wanted[1].then(of_triangles).transpose()?])
}

/// It is zero above the diagonal.
pub(super) fn cholesky(l: &Expr, dl: Expr) -> Result<Expr> {
    let lower = l.adjoint().checked_matmul(&dl.tril(0).stored()?)?.stored()?;
    // A substitution reads an upper triangle from its far corner, so one copy in that order serves both.
    let upper = l.adjoint().flip(1).flip(2).copied().stored()?.flip(1).flip(2);
    let both = substitute(&upper, Triangle::Upper, false, mirrored(&lower))?;
    let whole = substitute(&upper, Triangle::Upper, false, both.adjoint())?;
    Ok(whole.with_diagonal(&whole * 0.5).tril(0))
}

/// Of a square matrix whose rows are in the pivots' order.
pub(super) fn lu(packed: &Expr, gradient: Expr) -> Result<Expr> {
    let l = packed
        .split_at_diagonal(-1, [packed.clone(), packed.identity_like([packed.shape()[1]; 2])])
        .stored()?;
    let below = product(&l.adjoint(), &gradient.tril(-1).stored()?)?;
    let above = product(&gradient.triu(0).stored()?, &packed.triu(0).stored()?.adjoint())?;
    let inner = below.split_at_diagonal(-1, [below.clone(), above]);
    over_adjoint(
        &substitute(&packed.adjoint(), Triangle::Upper, true, inner)?,
        packed,
        Triangle::Upper,
        false,
    )
}

/// Of a matrix that is not wide.
pub(super) fn qr(step: Backward<'_>) -> Gradients {
    let ([dq, dr], [q, r]) = (or_zeros(&step), [0, 1].map(|n| &step.outputs[n]));
    let inner = product(r, &dr.triu(0).adjoint())? - product(&dq.adjoint(), q)?;
    let sum = dq + q.checked_matmul(&mirrored(&inner).stored()?)?;
    Ok(vec![Some(over_adjoint(&sum, r, Triangle::Upper, false)?)])
}

/// Half of what `vectors^H gradient` exceeds its adjoint by.
fn turning(vectors: &Expr, gradient: &Expr) -> Result<Expr> {
    let inner = product(&vectors.adjoint(), gradient)?;
    Ok((&inner - inner.adjoint()) * 0.5)
}

/// Each element over a real gap. It stays zero where it is, as where only the values of equal eigenvalues count.
fn over(elements: Expr, gaps: Expr) -> Expr {
    let dtype = elements.dtype();
    elements.times_or_zero(gaps.reciprocal().cast(dtype))
}

/// Of a Hermitian matrix, from those of a row of its values and of its vectors.
pub(super) fn eigh(step: Backward<'_>) -> Gradients {
    let ([of_values, of_vectors], [values, v]) = (or_zeros(&step), [0, 1].map(|n| &step.outputs[n]));
    let of_values = of_values.cast(v.dtype());
    let left = match step.gradients[1] {
        Some(_) => {
            let inner = over(turning(v, &of_vectors)?, values - values.transposed());
            product(v, &inner.with_diagonal(of_values).stored()?)?
        }
        None => (v * of_values).stored()?,
    };
    Ok(vec![Some(left.checked_matmul(&v.adjoint())?)])
}

/// From those of `u`, of a row of the values, and of `v`.
pub(super) fn svd(step: Backward<'_>) -> Gradients {
    let ([du, ds, dv], [u, s, v]) = (or_zeros(&step), [0, 1, 2].map(|n| &step.outputs[n]));
    let ds = ds.cast(u.dtype());
    if step.gradients[0].is_none() && step.gradients[2].is_none() {
        return Ok(vec![Some((u * ds).stored()?.checked_matmul(&v.adjoint())?)]);
    }
    let [of_u, of_v] = [turning(u, &du)?, turning(v, &dv)?];
    let inner =
        over(&of_u + &of_v, s - s.transposed()).with_diagonal(ds) + over(of_u - of_v, s + s.transposed());
    // The longer vectors can also leave the space that they span.
    let beyond = |vectors: &Expr, gradient: Expr| {
        Ok(over(&gradient - vectors.checked_matmul(&product(&vectors.adjoint(), &gradient)?)?, s.clone()))
    };
    let mut left = u.checked_matmul(&inner.stored()?)?;
    if u.shape()[1] > u.shape()[2] {
        left = left + beyond(u, du)?;
    }
    let mut gradient = left.stored()?.checked_matmul(&v.adjoint())?;
    if v.shape()[1] > v.shape()[2] {
        gradient = gradient.stored()? + u.checked_matmul(&beyond(v, dv)?.stored()?.adjoint())?;
    }
    Ok(vec![Some(gradient)])
}

/// At a constant rank (Golub and Pereyra, 1973).
pub(super) fn pseudo_inverse(a: &Expr, p: &Expr, dp: Expr) -> Result<Expr> {
    let (dp_adjoint, p_adjoint) = (dp.adjoint(), p.adjoint());
    if a.shape()[1] < a.shape()[2] {
        return Ok(pseudo_inverse(&a.adjoint(), &p_adjoint, dp_adjoint)?.adjoint());
    }
    // Each product in brackets is square, of the shorter side.
    let within = product(&p_adjoint, &product(&dp, &p_adjoint)?)?;
    let left = product(&dp_adjoint, &product(p, &p_adjoint)?)?;
    let right = product(&p_adjoint, &product(p, &dp_adjoint)?)?;
    let kept = product(a, &product(p, &left)?)? + product(&right, &product(p, a)?)?;
    Ok(left + right - kept - within)
}
