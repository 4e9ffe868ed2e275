//! argmin's solvers on vectors of this crate, against the same solvers on `Vec`s.

use argmin::core::{CostFunction, Error, Executor, Gradient, Operator, State};
use argmin::solver::conjugategradient::ConjugateGradient;
use argmin::solver::linesearch::MoreThuenteLineSearch;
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
