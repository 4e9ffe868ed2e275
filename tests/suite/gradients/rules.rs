//! The interface, and what the manual says of kinks, zeros and gradients that would be lost.

use gpuvec::testing::assert_gradient;
use gpuvec::{ErrorKind, Function, Rng, custom_gradient, hessian, jacobian, value_and_grad_with, vjp};

use crate::support::*;
use gpuvec::{GpuArray, GpuScalar, GpuVec, Result, grad, jvp, value_and_grad};

type Vector = GpuVec<f32>;

const NAN: f32 = f32::NAN;
const INF: f32 = f32::INFINITY;

/// The gradient of the sum of the results.
fn slopes(x: &[f32], f: impl Fn(Vector) -> Result<Vector>) -> Vec<f32> {
    total(x, |x| f(x)?.sum_on_device())
}

fn total(x: &[f32], f: impl Fn(Vector) -> Result<GpuScalar<f32>>) -> Vec<f32> {
    grad(upload(x), f).unwrap().to_vec().unwrap()
}

#[test]
fn a_gradient_has_the_form_of_its_argument() {
    let x = (
        upload(&[1.0f32, 2.0]),
        upload(&[3u8, 4]),
        vec![GpuScalar::new(ctx(), 5.0f32)],
        GpuArray::<f32>::ones(ctx(), [0, 2]),
    );
    let (value, (dx, dn, ds, unused)) =
        value_and_grad(x, |(x, n, s, _)| (x * n.cast::<f32>() * &s[0]).sum_on_device()).unwrap();
    assert_eq!((value.get().unwrap(), ds[0].get().unwrap(), unused.shape()), (55.0, 11.0, &[0, 2][..]));
    assert_eq!((dx.to_vec().unwrap(), dn.to_vec().unwrap()), (vec![15.0, 20.0], vec![0, 0]));
}

#[test]
fn what_a_function_captures_is_a_constant() {
    let x = upload(&[2.0f32, 3.0]);
    assert_eq!(grad(x.clone(), |own| own.dot_on_device(&x)).unwrap().to_vec().unwrap(), [2.0, 3.0]);
    assert_eq!(grad(x.clone(), |_| x.sum_on_device()).unwrap().to_vec().unwrap(), [0.0, 0.0]);
    assert_eq!(slopes(&[2.0, 3.0], |x| Ok(&x * x.detach())), [2.0, 3.0]);
    let (first, second) = grad((x.clone(), x), |(a, b)| (a * 2.0 + b).sum_on_device()).unwrap();
    assert_eq!([first, second].map(|part| part.to_vec().unwrap()), [[2.0; 2], [1.0; 2]]);
}

/// Siskind and Pearlmutter's example of perturbation confusion, in which d/dx (x · d/dy (x + y)) is 1.
#[test]
fn nested_gradients_keep_their_arguments_apart() {
    assert_eq!(slopes(&[1.0], |x| Ok(&x * grad(x.clone(), |y| (&x + y).sum_on_device())?)), [1.0]);
    assert_eq!(slopes(&[3.0], |x| Ok(&x * grad(x.clone(), |y| (&x * y).sum_on_device())?)), [6.0]);
    let slope = |x| grad(x, |x: Vector| x.powi(4).sum_on_device());
    assert_eq!(slopes(&[2.0], |x| grad(x, |x| slope(x)?.sum_on_device())), [48.0]);
}

#[test]
fn a_value_that_is_evaluated_on_the_way_keeps_its_gradient() {
    let evaluated = |x: Vector| {
        let square = x.square();
        square.eval().map(|()| square * x)
    };
    assert_eq!(slopes(&[1.0, 2.0], evaluated), [3.0, 12.0]);
}

#[test]
fn further_results_come_back_and_draws_are_constants() {
    let noise = Rng::new(1).uniform::<f32>(ctx(), 3).to_vec().unwrap();
    let ((_, mut rng), (dx, _)) =
        value_and_grad_with((Vector::ones(ctx(), 2), Rng::new(1)), |(x, mut rng)| {
            Ok((x.dot_on_device(rng.uniform::<f32>(ctx(), 2))?, rng))
        })
        .unwrap();
    assert_eq!(dx.to_vec().unwrap(), noise[..2]);
    let mut plain = Rng::new(1);
    let _ = plain.uniform::<f32>(ctx(), 2);
    assert_eq!(rng.uniform::<f32>(ctx(), 4), plain.uniform::<f32>(ctx(), 4));
}

#[test]
fn a_read_that_would_lose_the_gradient_is_an_error() {
    let reads: [fn(&Vector) -> Result<()>; 10] = [
        |x| x.sum().map(drop),
        |x| x.get(0).map(drop),
        |x| (x * 2.0).to_vec().map(drop),
        |x| x.read_into(&mut [0.0; 2]),
        |x| x.var(0).map(drop),
        |x| x.norm().map(drop),
        |x| x.max().map(drop),
        |x| x.median().map(drop),
        |x| x.sum_on_device()?.get().map(drop),
        |x| x.reshape([1, 2]).mean().map(drop),
    ];
    for read in reads {
        let outcome = grad(upload(&[1.0f32, 2.0]), |x| read(&x).and_then(|()| x.sum_on_device()));
        assert_error(outcome, ErrorKind::InvalidInput, &["sum_on_device", "detach"]);
    }
}

#[test]
fn calls_that_leave_the_graph_are_errors() {
    let of_member = |team: &gpuvec::Team| {
        let sharded =
            |x: Vector| Ok(GpuScalar::new(ctx(), gpuvec::ShardedVec::from_local(team, 1, x)?.sum()?));
        assert_error(grad(upload(&[1.0f32]), sharded), ErrorKind::InvalidInput, &["detach"]);
        Ok(())
    };
    gpuvec::Team::run(std::slice::from_ref(ctx()), of_member).unwrap();

    let module = gpuvec::Module::from_source("kernel void nothing(global const T *x) {}");
    let launched = |x: Vector| {
        // SAFETY: The kernel does nothing.
        unsafe { module.kernel("nothing").call::<f32>(ctx()).read(&x).global_size(1).launch() }?;
        x.sum_on_device()
    };
    if !on_host() {
        assert_error(grad(upload(&[1.0f32]), launched), ErrorKind::InvalidInput, &["detach"]);
    }
}

#[test]
fn printing_and_reads_of_constants_are_allowed() {
    let escaped = std::cell::OnceCell::new();
    let f = |x: Vector| {
        assert_eq!((x.to_string(), x.detach().sum()?), (upload(&[1.0f32, 2.0]).to_string(), 3.0));
        assert_eq!((x.greater(1.5).count()?, x.argmax()?), (1, Some(1)));
        Ok(escaped.get_or_init(|| x * 2.0).clone())
    };
    assert_eq!(slopes(&[1.0, 2.0], f), [2.0, 2.0]);
    assert_eq!(escaped.get().unwrap().to_vec().unwrap(), [2.0, 4.0]);
}

#[test]
fn a_users_function_needs_a_rule_and_can_be_given_one() {
    // SAFETY: The body is plain arithmetic.
    let cube = unsafe { Function::new("cube", ["x"], "return x * x * x;") };
    let outcome = grad(upload(&[2.0f32]), |x| x.apply(&cube).sum_on_device());
    assert_error(outcome, ErrorKind::Unsupported, &[if on_host() { "" } else { "custom_gradient" }]);

    let on_the_host = |x: Vector| Vector::from_slice(ctx(), &[x.get(0)?.powi(3)]);
    let forward = |x: Vector| if on_host() { on_the_host(x) } else { Ok(x.apply(&cube)) };
    let with_rule = |x| custom_gradient(x, forward, |x: Vector, _, dy| Ok(x.square() * 3.0 * dy));
    assert_eq!(slopes(&[2.0], |x| Ok(with_rule(x)? * 2.0)), [24.0]);
    assert_eq!(slopes(&[2.0], |x| grad(x, |x| with_rule(x)?.sum_on_device())), [12.0]);
    assert_eq!(with_rule(upload(&[2.0])).unwrap().to_vec().unwrap(), [8.0]);
}

#[test]
fn shapes_that_do_not_fit_are_errors() {
    let [two, three] = [2, 3].map(|len| Vector::ones(ctx(), len));
    let (_, pullback) = vjp(two.clone(), Ok).unwrap();
    assert_error(pullback.apply(three.clone()), ErrorKind::InvalidInput, &["[2]", "[3]"]);
    assert_error(jvp(two.clone(), three, Ok), ErrorKind::InvalidInput, &["direction", "[2]", "[3]"]);
    let outcome =
        grad(two, |x| custom_gradient(x, Ok, |_, _, dy: Vector| Ok(dy.slice(..1)))?.sum_on_device());
    assert_error(outcome, ErrorKind::InvalidInput, &["custom rule", "[1]"]);
}

#[test]
fn jacobians_have_a_row_for_each_result() {
    let matrix = |array: Result<GpuArray<f32>>| {
        array.map(|array| (array.shape().to_vec(), array.to_vec().unwrap())).unwrap()
    };
    let x = upload(&[2.0f32, 3.0]);
    let tall = jacobian(x.clone(), |x| Vector::concat(&[&x.square(), &(x.slice(..1) * x.slice(1..))]));
    assert_eq!(matrix(tall), (vec![3, 2], vec![4.0, 0.0, 0.0, 6.0, 3.0, 2.0]));
    assert_eq!(matrix(jacobian(x.clone(), |x| x.product_on_device())), (vec![1, 2], vec![3.0, 2.0]));
    assert_eq!(matrix(jacobian(x.clone(), |x| Ok(x.slice(..0)))), (vec![0, 2], vec![]));
    let curvature = hessian(x, |x| (x.square() * x.rev()).sum_on_device());
    assert_eq!(matrix(curvature), (vec![2, 2], vec![6.0, 10.0, 10.0, 4.0]));
}

#[test]
fn a_branch_that_is_not_taken_cannot_poison_the_gradient() {
    assert_eq!(slopes(&[-1.0, 0.0, 4.0], |x| Ok(x.greater(0.0).select(x.sqrt(), 0.0))), [0.0, 0.0, 0.25]);
    assert_eq!(
        slopes(&[0.0, 2.0], |x| Ok(x.equal(0.0).select(&x, x.ln() / &x * 0.0 + x.recip()))),
        [1.0, -0.25]
    );
    assert_eq!(slopes(&[NAN, INF, 3.0], |x| Ok(x.is_finite().select(x.square(), 1.0))), [0.0, 0.0, 6.0]);
    assert_eq!(slopes(&[1000.0], |x| Ok(x.less(20.0).select(x.exp().ln_1p(), &x))), [1.0]);
    // The first derivative is 0 here, and the second is not.
    assert_eq!(slopes(&[0.0], |x| grad(x, |x| x.sin().square().sum_on_device())), [2.0]);
}

#[test]
fn kinks_have_the_slope_zero() {
    assert_eq!(slopes(&[-2.0, 0.0, -0.0, 2.0], |x| Ok(x.abs())), [-1.0, 0.0, 0.0, 1.0]);
    assert_eq!(total(&[0.0, 0.0], |x| x.norm_on_device()), [0.0, 0.0]);
    assert_eq!(slopes(&[0.0, 0.0], |x| Ok(x.hypot(x.rev()))), [0.0, 0.0]);
    assert_eq!(total(&[3.0, 3.0, 3.0], |x| x.std_on_device(1)), [0.0; 3]);
    assert_eq!(slopes(&[0.0], |x| Ok(x.powi(0) + x.powf(2.0) + x.powf(0.0) + x.xlogy(1.0))), [0.0]);
}

#[test]
fn scaling_against_overflow_is_not_differentiated() {
    for scale in [2f32.powi(100), 2f32.powi(-100)] {
        assert_eq!(total(&[3.0 * scale, -4.0 * scale], |x| x.norm_on_device()), [0.6, -0.8]);
        assert_eq!(total(&[scale, -scale], |x| x.std_on_device(0)), [0.5, -0.5]);
    }
    assert_eq!(total(&[1e30, 1e30, -INF], |x| x.logsumexp_on_device()), [0.5, 0.5, 0.0]);
    assert_eq!(total(&[3e38, 3e38], |x| x.mean_on_device()), [0.5, 0.5]);
}

#[test]
fn ties_of_extremes_share_equally() {
    assert_eq!(slopes(&[-1.0, 0.0, 1.0], |x| Ok(x.maximum(0.0))), [0.0, 0.5, 1.0]);
    assert_eq!(slopes(&[1.0], |x| Ok(x.minimum(&x))), [1.0]);
    assert_eq!(slopes(&[-1.0, 0.0, 0.5, 1.0, 2.0], |x| Ok(x.clamp(0.0, 1.0))), [0.0, 0.5, 1.0, 0.5, 0.0]);
    assert_eq!(total(&[2.0, 1.0, 2.0], |x| Ok(x.max_on_device()?.unwrap())), [0.5, 0.0, 0.5]);
    assert_eq!(total(&[1.0, NAN, 1.0, 2.0], |x| Ok(x.nanmin_on_device()?.unwrap())), [0.5, 0.0, 0.5, 0.0]);
    assert_eq!(
        total(&[1.0, 1.0, 1.0, 2.0], |x| x.reshape([2, 2]).min_axis(1).sum_on_device()),
        [0.5, 0.5, 1.0, 0.0]
    );
}

#[test]
fn ties_of_orders_follow_the_element_that_was_chosen() {
    let (x, weights) = ([2.0, 1.0, 2.0, 1.0], upload(&[1.0f32, 2.0, 4.0, 8.0]));
    assert_eq!(slopes(&x, |x| Ok(x.sorted()? * &weights)), [4.0, 1.0, 8.0, 2.0]);
    assert_eq!(slopes(&x, |x| Ok(x.top_k::<u32>(3)?.0 * weights.slice(..3))), [1.0, 4.0, 2.0, 0.0]);
    assert_eq!(slopes(&x, |x| Ok(x.cummax()? * &weights)), [15.0, 0.0, 0.0, 0.0]);
}

#[test]
fn products_are_right_with_zeros() {
    assert_eq!(total(&[2.0, 0.0, 3.0], |x| x.product_on_device()), [0.0, 6.0, 0.0]);
    assert_eq!(total(&[0.0, 0.0, 3.0], |x| x.product_on_device()), [0.0; 3]);
    assert_eq!(slopes(&[2.0, 0.0, 3.0, 0.0], |x| x.cumprod()), [1.0, 8.0, 0.0, 0.0]);
    let curvature = hessian(upload(&[0.0f32, 0.0, 3.0]), |x| x.product_on_device()).unwrap();
    assert_eq!(curvature.to_vec().unwrap(), [0.0, 3.0, 0.0, 3.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    assert_eq!(
        total(&[1.0, 2.0, 2.0, 4.0], |x| x.reshape([2, 2]).det()?.sum_on_device())
            .iter()
            .map(|x| (x * 1e3).round())
            .collect::<Vec<_>>(),
        [4e3, -2e3, -2e3, 1e3]
    );
}

#[test]
fn triangles_that_are_not_read_get_zeros_and_repeated_values_stay_finite() {
    let of_matrix = |x: [f32; 4], f: fn(GpuArray<f32>) -> Result<GpuArray<f32>>| {
        total(&x, |x| f(x.reshape([2, 2]))?.sum_on_device())
    };
    // The factor's entries are √a, b / √a and √(c − b² / a).
    assert_eq!(of_matrix([4.0, 0.0, 0.0, 16.0], |a| a.cholesky()), [0.25, 0.0, 0.5, 0.125]);
    assert_eq!(of_matrix([2.0, 0.0, 0.0, 2.0], |a| Ok(a.eigh()?.0.square())), [4.0, 0.0, 0.0, 4.0]);
    assert_eq!(of_matrix([2.0, 0.0, 0.0, 2.0], |a| Ok(a.svd()?.1.square())), [4.0, 0.0, 0.0, 4.0]);
}

#[test]
fn a_gradient_fuses_and_holds_nothing_afterwards() {
    let ctx = fresh_context();
    let x = Vector::from_slice(&ctx, &tame(1 << 16, 1)).unwrap();
    let before = ctx.stats();
    let slope = grad(x.clone(), |x| {
        ((x.slice(1..) - x.slice(..x.len() - 1).square()).square() * 100.0).sum_on_device()
    })
    .unwrap();
    slope.eval().unwrap();
    assert_eq!(ctx.stats().launches - before.launches, 1);
    assert_eq!(ctx.stats().bytes_live, 2 * before.bytes_live);
}

#[test]
fn the_kit_catches_a_wrong_rule() {
    let x = || upload(&[0.5f32, -1.5, 2.0]);
    let with_slope = |factor: f32| {
        move |x| {
            custom_gradient(x, |x: Vector| Ok(x.sin()), move |x, _, dy| Ok(x.cos() * dy * factor))?
                .sum_on_device()
        }
    };
    assert_gradient(x(), with_slope(1.0));
    assert!(panic_message(|| assert_gradient(x(), with_slope(1.05))).contains("differences give"));
}
