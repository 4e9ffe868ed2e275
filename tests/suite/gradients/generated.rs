//! Random smooth programs, in which values are used several times and operations of all families meet.

use gpuvec::{Edge, Overlap, iterate, scan_axis, vjp};

use super::*;

const SHAPES: [&[usize]; 3] = [&[3, 4], &[4, 3], &[4]];

/// Each value is a matrix of 3 × 4, with elements of about 1. Loops nest to this `depth`.
fn step(rng: &mut fastrand::Rng, values: &[Array], depth: usize) -> Result<Array> {
    let [a, b] = [(); 2].map(|()| &values[values.len() - 1 - rng.usize(..values.len().min(4))]);
    let (ctx, axis, seed) = (a.context(), rng.usize(..2), rng.u64(..));
    let body = |state: Array, other: Array| {
        let mut values = vec![b.clone(), other, state];
        let mut rng = fastrand::Rng::with_seed(seed);
        (0..3).for_each(|_| values.push(step(&mut rng, &values, depth - 1).unwrap()));
        values.pop().unwrap().sin() + &values[2] * 0.5
    };
    let indices = |len: usize, bound: u32| {
        let mut rng = fastrand::Rng::with_seed(seed);
        GpuVec::from_slice(ctx, &(0..len).map(|_| rng.u32(..bound)).collect::<Vec<_>>())
    };
    let mut changed = a.clone();
    Ok(match rng.usize(..if depth > 0 { 22 } else { 19 }) {
        0 => a * b,
        1 => (a - b).tanh(),
        2 => a / (b.square() + 1.0),
        3 => a.sin().exp() * 0.5,
        4 => a.flip(axis) + b.roll(1 - axis, 1),
        5 => a.t().reshape([3, 4]) * b.slice_axis(0, 1),
        6 => a - b.mean_axis(axis).insert_axis(axis),
        7 => (a * b).softmax_axis(axis),
        8 => a * b.sum_on_device()?.cos(),
        9 => a.matmul(&b.t()).matmul(a) * 0.1,
        10 => a.cumsum_axis(axis)? * 0.3,
        11 => a.flatten().gather(&indices(12, 12)?)?.reshape([3, 4]),
        12 => changed.scatter_add_axis(0, &indices(3, 3)?, b * 0.5).map(|()| changed)?,
        13 => changed.try_assign((1.., 1..3), b.slice((..2, 2..)).sin()).map(|()| changed)?,
        14 => a.pad(&[(1, 1), (0, 2)], Edge::Reflect).correlate(&b.slice((.., 1..)), Overlap::Valid) * 0.1,
        15 => a.linear_recurrence_axis(axis, b.sin() * 0.5)?,
        16 => (a.matmul(&a.t()) + Array::eye(ctx, 3)).solve(b)?,
        17 => a.hypot(1.0).cumprod_axis(axis)?.recip() + b.logsumexp_axis(axis).insert_axis(axis) * 0.2,
        18 => indices(12, 2)?.equal(0).reshape([3, 4]).select(a, b.var_axis(1, 0).insert_axis(1)),
        19 | 20 => iterate(rng.usize(..6), a.clone(), |state| body(state, a.clone())),
        _ => {
            let inputs = Array::stack(0, &[a, b, &(a * b)])?;
            let (last, all) =
                scan_axis(0, a.clone(), inputs, |state, slice| (body(state.clone(), slice), state));
            last + all.mean_axis(0)
        }
    })
}

fn program(seed: usize, x: Vec<Array>) -> Result<Vec<Array>> {
    let mut rng = fastrand::Rng::with_seed(seed as u64);
    let mut values = vec![x[0].clone(), x[1].t(), x[2].broadcast_to([3, 4])];
    for _ in 0..rng.usize(2..9) {
        values.push(step(&mut rng, &values, 2)?);
    }
    Ok(values.split_off(values.len() - 2))
}

#[test]
fn the_two_modes_are_transposes() {
    // These have shown faults in the planner and in traces.
    let known = [216, 846, 1597, 1769].into_iter().filter(|_| on_host());
    for seed in (0..affordable(2) as usize).chain(known).filter(|_| has::<f64>()) {
        let [x, dx] = [1, 2].map(|own| Point::seeded(&SHAPES, 3 * seed as u64 + own).on(ctx()));
        let dy = Point::seeded(&[SHAPES[0]; 2], seed as u64).on(ctx());
        let forward = jvp(x.clone(), dx.clone(), |x| program(seed, x)).unwrap().1;
        let backward = vjp(x, |x| program(seed, x)).unwrap().1.apply(dy.clone()).unwrap();
        let dot =
            |a: &[Array], b: &[Array]| elements(a).iter().zip(elements(b)).map(|(a, b)| a * b).sum::<f64>();
        assert_close(&[dot(&forward, &dy)], &[dot(&dx, &backward)], 1e-12, &format!("seed {seed}"));
    }
}

#[test]
fn first_and_second_derivatives_match_differences() {
    for seed in 0..if on_host() { 60 } else { 17 } {
        let f = |x| summary(&Array::stack(0, &program(seed, x)?.iter().collect::<Vec<_>>())?);
        check_derivatives(&f, &SHAPES, seed, &format!("seed {seed}"));
    }
}
