//! Gradients. They are in `f64`, where finite differences are sharp.

mod generated;
mod loops;
mod rules;
#[cfg(feature = "complex")]
mod table;

use gpuvec::{Context, Device, DeviceKind, GpuArray, GpuScalar, GpuVec, Result, grad, jvp, value_and_grad};

use crate::support::*;

type Array = GpuArray<f64>;
type Vector = GpuVec<f64>;
type Function<'a> = &'a dyn Fn(Vec<Array>) -> Result<GpuScalar<f64>>;

/// The shapes and elements of some arguments.
#[derive(Clone)]
struct Point(Vec<(Vec<usize>, Vec<f64>)>);

impl Point {
    /// With elements in 0.1..0.9.
    fn seeded(shapes: &[&[usize]], seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut part = |shape: &[usize]| {
            (shape.into(), (0..shape.iter().product()).map(|_| 0.1 + 0.8 * rng.f64()).collect())
        };
        Self(shapes.iter().map(|shape| part(shape)).collect())
    }

    fn on(&self, ctx: &Context) -> Vec<Array> {
        self.0.iter().map(|(shape, elements)| Array::from_slice(ctx, shape, elements).unwrap()).collect()
    }

    /// With `offset(i)` added to element `i` of them all.
    fn moved(&self, offset: impl Fn(usize) -> f64) -> Self {
        let mut moved = self.clone();
        moved.0.iter_mut().flat_map(|part| &mut part.1).enumerate().for_each(|(i, x)| *x += offset(i));
        moved
    }
}

fn host() -> &'static Context {
    static HOST: std::sync::LazyLock<Context> =
        std::sync::LazyLock::new(|| Context::builder().device(&Device::host()).build().unwrap());
    &HOST
}

fn elements(arrays: &[Array]) -> Vec<f64> {
    arrays.iter().flat_map(|array| array.to_vec().unwrap()).collect()
}

#[track_caller]
fn assert_close(got: &[f64], expected: &[f64], tolerance: f64, what: &str) {
    let size = expected.iter().fold(1.0, |size: f64, x| size.max(x.abs()));
    let are_close = got.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance * size);
    assert!(got.len() == expected.len() && are_close, "{what}:\n{got:?} is not\n{expected:?}");
}

/// On the host, holds the gradient and a product with the Hessian against central differences. The device of the tests
/// must give the host's bits. A CPU's driver compiles slowly, so it takes only a share of the cases, unless
/// `GPUVEC_TEST_ALL` is set.
fn check_derivatives(f: Function<'_>, shapes: &[&[usize]], case: usize, what: &str) {
    const STEP: f64 = 2e-6;
    let (x, direction) = (Point::seeded(shapes, case as u64), Point::seeded(shapes, !case as u64));
    let gradient_at = |x: &Point, ctx| elements(&grad(x.on(ctx), f).expect(what));
    let curvature = |ctx| elements(&jvp(x.on(ctx), direction.on(ctx), |x| grad(x, f)).expect(what).1);
    if !on_host() {
        let is_quick = device().kind() != DeviceKind::Cpu || std::env::var_os("GPUVEC_TEST_ALL").is_some();
        if has::<f64>() && (is_quick || case.is_multiple_of(16)) {
            compare(&gradient_at(&x, ctx()), &gradient_at(&x, host())).expect(what);
        }
        if has::<f64>() && is_quick && case.is_multiple_of(8) {
            compare(&curvature(ctx()), &curvature(host())).expect(what);
        }
        return;
    }

    let value_at = |x: &Point| f(x.on(host())).expect(what).get().expect(what);
    let (value, gradient) = value_and_grad(x.on(host()), f).expect(what);
    compare(&[value.get().unwrap()], &[value_at(&x)]).expect(what);
    let (gradient, along) = (elements(&gradient), elements(&direction.on(host())));
    let slope = |own: usize| {
        let [up, down] = [STEP, -STEP].map(|step| value_at(&x.moved(|i| if i == own { step } else { 0.0 })));
        (up - down) / (2.0 * STEP)
    };
    assert_close(&gradient, &(0..along.len()).map(slope).collect::<Vec<_>>(), 1e-6, what);

    let [up, down] = [STEP, -STEP].map(|step| gradient_at(&x.moved(|i| step * along[i]), host()));
    let expected: Vec<_> = up.iter().zip(down).map(|(up, down)| (up - down) / (2.0 * STEP)).collect();
    assert_close(&curvature(host()), &expected, 1e-6, &format!("the second derivative of {what}"));
}

/// A number that depends on every element in a way of its own, and not linearly.
fn summary(x: &Array) -> Result<GpuScalar<f64>> {
    let weights = (Vector::iota(x.context(), x.len()) * 0.37).fract() + 0.5;
    (x.flatten() * (x.flatten() * 0.25 + weights)).sum_on_device()
}
