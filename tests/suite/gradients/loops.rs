//! Gradients through loops and recorded functions, and inside them.

use gpuvec::{Rng, iterate, iterate_while, record, scan_axis, try_iterate, try_iterate_while};

use super::*;

/// The same function with a loop of the library's and with a plain one. Only the order of sums may differ.
fn check_against_plain(shapes: &[&[usize]], case: usize, f: impl Fn(Vec<Array>, bool) -> Result<Array>) {
    let what = format!("case {case}");
    check_derivatives(&|x| summary(&f(x, false)?), shapes, case, &what);
    if on_host() {
        let [own, plain] = [false, true].map(|is_plain| {
            elements(&grad(Point::seeded(shapes, 1).on(ctx()), |x| summary(&f(x, is_plain)?)).unwrap())
        });
        assert_close(&own, &plain, 1e-12, &what);
    }
}

fn repeat<S: gpuvec::LoopState>(
    is_plain: bool,
    count: usize,
    state: S,
    body: impl Fn(S) -> Result<S>,
) -> Result<S> {
    if is_plain {
        (0..count).try_fold(state, |state, _| body(state))
    } else {
        try_iterate(count, state, body)
    }
}

#[test]
fn states_and_captured_values_get_their_gradients() {
    for count in [0, 1, 2, 16] {
        check_against_plain(&[&[4], &[4], &[1]], count, |x, is_plain| {
            let rate = x[2].sum_on_device()?;
            let swing = |(angle, speed): (Array, Array)| {
                Ok((&angle + &speed * 0.1, speed - angle.sin() * &rate * &x[1]))
            };
            repeat(is_plain, count, (x[0].clone(), x[0].zeros_like()), swing).map(|(angle, _)| angle)
        });
    }
}

#[test]
fn any_body_can_be_differentiated() {
    check_against_plain(&[&[3, 3], &[3, 3]], 16, |x, is_plain| {
        let body = |(mut a, total, turn): (Array, GpuScalar<f64>, GpuVec<u32>)| {
            a.update((1.., ..), |rows| rows * 0.5 + x[0].slice((..2, ..)));
            let mixed = a.matmul(&x[1]).take(0, &turn)?.sorted_axis(1)?;
            Ok((mixed.softmax_axis(0), total.sin() + a.norm_on_device()?, (turn + 1) % 3))
        };
        let first = (x[0].clone(), GpuScalar::new(x[0].context(), 0.0), GpuVec::iota(x[0].context(), 3));
        repeat(is_plain, 5, first, body).map(|(a, total, _)| a * total)
    });
}

#[test]
fn loops_nest_and_draw() {
    check_against_plain(&[&[3], &[3]], 0, |x, is_plain| {
        let inner = |(a, mut rng): (Array, Rng)| {
            Ok(((a * &x[1] + rng.uniform_array::<f64>(x[0].context(), [3])).sin(), rng))
        };
        let outer =
            |state| repeat(is_plain, 3, state, inner).map(|(a, rng)| (a.cumsum_axis(0).unwrap(), rng));
        repeat(is_plain, 4, (x[0].clone(), Rng::new(7)), outer).map(|(a, _)| a)
    });
}

#[test]
fn a_test_decides_how_far_the_gradient_goes() {
    check_against_plain(&[&[6], &[6]], 16, |x, is_plain| {
        let (test, body) = (|a: &Array| a.less(1.5), |a: Array| a * (&x[1] + 1.0));
        let first = &x[0] * 2.0;
        Ok(if is_plain {
            (0..9).fold(first, |a, _| test(&a).select(body(a.clone()), a))
        } else {
            iterate_while(9, first, test, body)
        })
    });
    check_against_plain(&[&[4], &[4]], 2, |x, is_plain| {
        let (test, body) =
            (|a: &Array| Ok(a.sum_on_device()?.less(20.0)), |a: Array| Ok(a.roll(0, 1) * &x[1] + a));
        let mut a = x[0].clone();
        while is_plain && test(&a)?.get()? {
            a = body(a)?;
        }
        if is_plain { Ok(a) } else { try_iterate_while(usize::MAX, a, test, body) }
    });
}

#[test]
fn a_scan_passes_gradients_to_its_inputs() {
    for (case, axis) in [(16, 0), (1, 1)] {
        check_against_plain(&[&[4, 4], &[4]], case, |x, is_plain| {
            let body = |state: Array, slice: Array| ((&state * &x[1] + &slice).tanh(), state * slice);
            let (mut state, mut outputs) = (x[1].square(), Vec::new());
            if !is_plain {
                let (last, all) = scan_axis(axis, state, x[0].clone(), body);
                return Ok(all + last);
            }
            for slice in x[0].unstack(axis) {
                let (next, output) = body(state, slice);
                (state, _) = (next, outputs.push(output));
            }
            Ok(Array::stack(axis, &outputs.iter().collect::<Vec<_>>())? + state)
        });
    }
}

#[test]
fn a_recorded_function_can_be_differentiated() {
    let layer = |(a, w): (Array, Array)| Ok(a.matmul(&w).tanh());
    let recorded = record(layer);
    check_against_plain(&[&[2, 3], &[3, 3]], 16, |x, is_plain| {
        (0..3).try_fold(x[0].clone(), |a, _| {
            if is_plain { layer((a, x[1].clone())) } else { recorded.call((a, x[1].clone())) }
        })
    });
}

#[test]
fn a_whole_training_step_replays() {
    let ctx = fresh_context();
    let data = GpuArray::<f32>::from_slice(&ctx, [8, 3], &tame(24, 1)).unwrap() * 0.01;
    let step = |w: GpuVec<f32>| {
        Ok(&w - grad(w.clone(), |w| (data.matvec(&w).tanh() - 0.5).square().sum_on_device())? * 0.1)
    };
    let (first, recorded) = (GpuVec::ones(&ctx, 3), record(step));
    let plain = (0..20).try_fold(first.clone(), |w, _| step(w)).unwrap().to_vec().unwrap();
    assert_ne!(plain, [1.0; 3]);
    assert_same_bits(&try_iterate(20, first.clone(), step).unwrap(), &plain);
    assert_same_bits(&(0..20).try_fold(first, |w, _| recorded.call(w)).unwrap(), &plain);
}

#[test]
fn a_value_and_its_gradient_share_their_products() {
    let ctx = builder().profile(true).build().unwrap();
    let data = GpuArray::<f32>::from_slice(&ctx, [600, 600], &vec![0.5; 360_000]).unwrap();
    let both = record(|w| value_and_grad(w, |w: GpuVec<f32>| data.matvec(&w).square().sum_on_device()));
    for _ in 0..3 {
        let (value, slope) = both.call(GpuVec::from_slice(&ctx, &[0.5; 600]).unwrap()).unwrap();
        assert_eq!((value.get().unwrap(), slope.get(7).unwrap()), (600.0 * 150.0 * 150.0, 600.0 * 150.0));
    }
    let profile = ctx.profile().unwrap();
    let products = profile.kernels.iter().filter(|kernel| kernel.expression.contains("product"));
    assert_eq!(products.map(|kernel| kernel.calls).sum::<u64>(), 6, "{profile}");
}

/// Each step multiplies by 1 + 2^-10, whose powers are the gradient.
#[test]
fn a_long_loop_keeps_few_states_and_compiles_no_more() {
    let (ctx, len) = (fresh_context(), 1 << 14);
    let run = |count: usize| {
        let x = GpuVec::<f32>::from_slice(&ctx, &vec![1.0; len]).unwrap();
        let body = |x: GpuVec<f32>| x.abs() * (1.0 + 0.5f32.powi(10));
        let slope = grad(x, |x| iterate(count, x, body).sum_on_device()).unwrap();
        assert_eq!(slope.get(len - 1).unwrap(), (0..count).fold(1.0, |x, _| x * (1.0 + 0.5f32.powi(10))));
        ctx.stats()
    };
    let (short, long) = (run(405), run(2507));
    // Other lengths of stretches may get other schedules.
    assert!(long.kernels <= short.kernels + 3, "{short:?} {long:?}");
    assert!(long.bytes_peak <= 4 * 50 * 4 * len as u64, "{long:?}");
}

#[test]
fn a_scan_that_is_too_long_to_keep_gives_every_slice_its_gradient() {
    let (steps, lanes) = (203, 12_000);
    let x = GpuArray::<f32>::ones(ctx(), [steps, lanes]);
    let sums = |x: GpuArray<f32>| {
        let (last, all) = scan_axis(0, GpuArray::zeros(ctx(), [lanes]), x, |sum, x| (sum.abs() + x, sum));
        Ok(all.slice_axis(1, 7).sum_on_device()? + last.slice_axis(0, 7).sum_on_device()?)
    };
    let slopes = grad(x, sums).unwrap();
    assert_same_bits(
        &slopes.sum_axis(1).flatten(),
        &(0..steps).map(|step| (steps - step) as f32).collect::<Vec<_>>(),
    );
}

#[test]
fn a_plain_loop_of_many_steps_takes_linear_time_and_few_kernels() {
    let visits = |count: usize| {
        let (builder, counters) = gpuvec::seams::Faults::attach(builder());
        let ctx = builder.build().unwrap();
        let x = GpuVec::from_slice(&ctx, &[1.0f32, -2.0]).unwrap();
        let slope = grad(x.clone(), |x| (0..count).fold(x.clone(), |sum, _| sum.abs() + &x).sum_on_device());
        assert_eq!(slope.unwrap().get(0).unwrap(), count as f32 + 1.0);
        assert!(ctx.stats().compiles <= 10, "{:?}", ctx.stats());
        counters.costs().visits
    };
    let count = if on_host() { 100_000 } else { 5000 };
    assert!(visits(count) <= 12 * visits(count / 10));
}
