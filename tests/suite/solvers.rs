//! argmin's solvers on vectors of this crate, against the same solvers on `Vec`s.

use argmin::core::{CostFunction, Error, Executor, Gradient, Hessian, Jacobian, Operator, State};
use argmin::solver::conjugategradient::ConjugateGradient;
use argmin::solver::gaussnewton::{GaussNewton, GaussNewtonLS};
use argmin::solver::linesearch::MoreThuenteLineSearch;
use argmin::solver::newton::Newton;
use argmin::solver::quasinewton::{BFGS, LBFGS};
use argmin_math::{ArgminDiv, ArgminEye, ArgminMinMax, ArgminSub};
use gpuvec::{GpuArray, GpuVec};

use crate::support::*;

/// `Σ (w x² / 2 - x)`, whose Hessian has the weights on its diagonal.
#[derive(Clone)]
struct Bowl<V>(V);

macro_rules! bowls {
    ($($vector:ty, |$w:ident, $x:ident| $product:expr, $cost:expr, $gradient:expr;)*) => {$(
        impl Operator for Bowl<$vector> {
            type Param = $vector;
            type Output = $vector;

            fn apply(&self, $x: &$vector) -> Result<$vector, Error> {
                let $w = &self.0;
                Ok($product)
            }
        }

        impl CostFunction for Bowl<$vector> {
            type Param = $vector;
            type Output = f32;

            fn cost(&self, $x: &$vector) -> Result<f32, Error> {
                let $w = &self.0;
                Ok($cost)
            }
        }

        impl Gradient for Bowl<$vector> {
            type Param = $vector;
            type Gradient = $vector;

            fn gradient(&self, $x: &$vector) -> Result<$vector, Error> {
                let $w = &self.0;
                Ok($gradient)
            }
        }
    )*};
}
bowls! {
    GpuVec<f32>, |w, x| w * x, (w * x * x * 0.5 - x).sum()?, w * x - 1.0;
    Vec<f32>, |w, x| zipped(w, x, |w, x| w * x), zipped(w, x, |w, x| w * x * x * 0.5 - x).iter().sum(), zipped(w, x, |w, x| w * x - 1.0);
}

fn zipped(a: &[f32], b: &[f32], join: fn(f32, f32) -> f32) -> Vec<f32> {
    a.iter().zip(b).map(|(&a, &b)| join(a, b)).collect()
}

/// The parameters after three iterations, for a conversion of the vectors.
macro_rules! solved {
    ($vector:expr, $solver:expr $(, $hessian:expr)?) => {{
        let executor = Executor::new(Bowl($vector(&WEIGHTS)), $solver);
        let executor = executor.configure(|state| state.param($vector(&FIRST)) $(.inv_hessian($hessian))?.max_iters(3));
        executor.run().unwrap().state.get_param().unwrap().clone()
    }};
}

// Two terms have one sum in any order, so the bits must be the same.
const WEIGHTS: [f32; 2] = [0.7, 9.1];
const FIRST: [f32; 2] = [3.3, -1.9];

#[test]
fn conjugate_gradient_takes_the_steps_that_it_takes_with_vecs() {
    let solver = ConjugateGradient::<_, f32>::new(upload(&[1.0f32; 2]));
    assert_same_bits(
        &solved!(upload, solver),
        &solved!(Vec::from, ConjugateGradient::<_, f32>::new(vec![1.0f32; 2])),
    );
}

#[track_caller]
fn assert_near(got: &GpuVec<f32>, expected: &[f32]) {
    approx::assert_abs_diff_eq!(got.to_vec().unwrap()[..], expected, epsilon = 1e-5);
}

/// Norms are scaled here, so they can round differently.
#[test]
fn l_bfgs_does_too_with_and_without_a_penalty() {
    macro_rules! solver {
        ($penalty:expr) => {{
            let plain = LBFGS::new(MoreThuenteLineSearch::new(), 2);
            if $penalty > 0.0 { plain.with_l1_regularization($penalty).unwrap() } else { plain }
        }};
    }
    for penalty in [0.0, 0.2f32].into_iter().take(1 + usize::from(on_host())) {
        assert_near(&solved!(upload, solver!(penalty)), &solved!(Vec::from, solver!(penalty)));
    }
}

#[test]
fn bfgs_keeps_its_hessian_in_an_array() {
    if on_host() {
        let got = solved!(upload, BFGS::new(MoreThuenteLineSearch::new()), GpuArray::<f32>::eye(ctx(), 2));
        let identity = <Vec<Vec<f32>>>::eye(2);
        assert_near(&got, &solved!(Vec::from, BFGS::new(MoreThuenteLineSearch::new()), identity));
    }
}

#[test]
fn operands_keep_their_sides() {
    let (xs, ys) = (vec![1.0f32, f32::NAN, 0.0, 4.0], vec![2.0f32, 5.0, -0.0, 3.0]);
    let (x, y) = (upload(&xs), upload(&ys));
    assert_same_bits(&ArgminMinMax::min(&x, &y), &<Vec<f32> as ArgminMinMax>::min(&xs, &ys));
    assert_same_bits(&ArgminMinMax::max(&x, &y), &<Vec<f32> as ArgminMinMax>::max(&xs, &ys));
    assert_same_bits(&6.0f32.div(&y).sub(&0.5f32), &zipped(&xs, &ys, |_, y| 6.0 / y - 0.5));
}

impl Hessian for Bowl<GpuVec<f32>> {
    type Param = GpuVec<f32>;
    type Hessian = GpuArray<f32>;

    fn hessian(&self, _: &GpuVec<f32>) -> Result<GpuArray<f32>, Error> {
        Ok(GpuArray::eye(ctx(), 2) * &self.0)
    }
}

#[test]
fn newtons_method_finds_the_bottom_of_a_bowl() {
    let bottom = WEIGHTS.map(f32::recip);
    assert_near(&solved!(upload, Newton::<f32>::new()), &bottom);
    let executor = Executor::new(Bowl(upload(&[1.0, 0.0])), Newton::<f32>::new());
    let error = executor.configure(|state| state.param(upload(&FIRST))).run().err().unwrap();
    assert_eq!(error.downcast_ref::<gpuvec::Error>().unwrap().kind(), gpuvec::ErrorKind::Singular);
}

/// The residuals of `a t / (b + t)` at some times, for data that `a = 2` and `b = 0.5` fit.
struct Saturation(GpuVec<f32>);

impl Operator for Saturation {
    type Param = GpuVec<f32>;
    type Output = GpuVec<f32>;

    fn apply(&self, x: &GpuVec<f32>) -> Result<GpuVec<f32>, Error> {
        let t = &self.0;
        Ok(t * x.get(0)? / (t + x.get(1)?) - t * 2.0 / (t + 0.5))
    }
}

impl Jacobian for Saturation {
    type Param = GpuVec<f32>;
    type Jacobian = GpuArray<f32>;

    fn jacobian(&self, x: &GpuVec<f32>) -> Result<GpuArray<f32>, Error> {
        let (t, below) = (&self.0, &self.0 + x.get(1)?);
        let columns = [t / &below, t * -x.get(0)? / below.square()].map(GpuArray::from);
        Ok(GpuArray::stack(1, &columns.each_ref())?)
    }
}

#[test]
fn gauss_newton_fits_a_curve() {
    macro_rules! fitted {
        ($solver:expr) => {{
            let executor = Executor::new(Saturation(upload(&[0.1, 0.3, 1.0, 2.0, 4.0])), $solver);
            let executor = executor.configure(|state| state.param(upload(&[1.5, 0.3])).max_iters(5));
            executor.run().unwrap().state.get_best_param().unwrap().clone()
        }};
    }
    assert_near(&fitted!(GaussNewton::<f32>::new()), &[2.0, 0.5]);
    assert_near(
        &fitted!(GaussNewtonLS::new(MoreThuenteLineSearch::new()).with_tolerance(1e-3).unwrap()),
        &[2.0, 0.5],
    );
}
