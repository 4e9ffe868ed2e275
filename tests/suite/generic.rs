//! Code that is written once for all handles, or for real and complex numbers.

use gpuvec::{Elementwise, Field, Float, FloatOrComplex, GpuScalar, GpuVec, Integer, ShardedVec, Team, math};

use crate::support::*;

fn formula<T: Float, X: Elementwise<T>>(x: &X, y: X) -> X {
    let (half, mut z) = (T::of(0.25) * T::of(2.0), x * x + &y);
    z -= x;
    z *= half;
    let is_inside = x.greater(T::zero()) & !&y.less(x);
    is_inside.select(half / (T::one() + (-x).exp()), -z.maximum(y.clone()) % (half - &y)).powi(2)
}

fn in_rust(x: f32, y: f32) -> f32 {
    let z = (x * x + y - x) * 0.5;
    let chosen = if x > 0.0 && y >= x { 0.5 / (1.0 + math::exp(-x)) } else { -z.max(y) % (0.5 - y) };
    chosen * chosen
}

#[test]
fn one_function_serves_vectors_arrays_scalars_and_sharded_vectors() {
    let [xs, ys] = [1, 2].map(|seed| tame::<f32>(60, seed));
    let expected: Vec<_> = xs.iter().zip(&ys).map(|(&x, &y)| in_rust(x, y)).collect();
    let (x, y) = (upload(&xs), upload(&ys));
    assert_same_bits(&formula(&x, y.clone()), &expected);
    assert_same_bits(&formula(&x.reshape([6, 10]), y.reshape([6, 10])).flatten(), &expected);
    let [x, y] = [xs[0], ys[0]].map(|value| GpuScalar::new(ctx(), value));
    assert_same_value(formula(&x, y).get().unwrap(), expected[0]);
    let sharded = Team::run(&[ctx().clone()], |team| {
        formula(&ShardedVec::from_slice(team, &xs)?, ShardedVec::from_slice(team, &ys)?).to_vec()
    });
    compare(&sharded.unwrap()[0], &expected).unwrap();
}

#[test]
fn generic_code_has_literals_casts_and_the_methods_of_its_elements() {
    fn with_literals<X: Elementwise<f32>>(x: &X, factor: f32) -> X {
        (2.0 * x * (factor * 0.5)).clamp(0.0, 9.0)
    }
    fn through_floats<T: Integer, X: Elementwise<T, Of<f32>: Elementwise<f32, Of<T> = X>>>(x: &X) -> X {
        with_literals(&x.pow(2).cast::<f32>(), 1.5).cast::<T>() + x.ones_like()
    }
    assert_same_bits(&through_floats(&upload(&[-1i16, 2, 3])), &[2, 7, 10]);
    fn signs<T: Float, X: Elementwise<T>>(x: &X) -> X::Mask {
        (*x.is_sign_negative()).clone()
    }
    assert_same_bits(&signs(&upload(&[-0.0f32, 1.0])), &[true, false]);
}

fn reflected<T: Field>(x: &GpuVec<T>, factor: T) -> GpuVec<T> {
    fn squared<T: FloatOrComplex>(x: &GpuVec<T>) -> GpuVec<T> {
        x * x
    }
    -factor.conj() * x.conj() + squared(x) * T::from_real(x.im().sum().unwrap()) + x.norm_sqr().cast::<T>()
}

#[test]
fn one_function_serves_real_and_complex_numbers() {
    assert_same_bits(&reflected(&upload(&[3.0f32]), 2.0), &[3.0]);
    #[cfg(feature = "complex")]
    {
        let (z, factor) = (num_complex::Complex32::new(3.0, 2.0), num_complex::Complex32::new(1.0, -4.0));
        assert_same_bits(
            &reflected(&upload(&[z]), factor),
            &[-factor.conj() * z.conj() + z * z * 2.0 + 13.0],
        );
    }
}
