//! Random bodies with every kind of operation equal their plain loops, whichever way they run.

use std::sync::atomic::{AtomicUsize, Ordering};

use gpuvec::{Context, Device, GpuArray, GpuScalar, GpuVec, Result, Rng, record, step};
use gpuvec::{try_iterate, try_iterate_while, try_scan_axis};

use super::ways;
use crate::support::*;

type Array = GpuArray<i32>;
type State = (Vec<Array>, GpuScalar<i32>, Rng);

/// The operations that a persistent kernel can hold come first.
const PHASES: u8 = 14;
const KINDS: u8 = 26;

struct Program {
    ctx: Context,
    shape: [usize; 2],
    captured: Array,
    kinds: u8,
    /// Whether its loops are spelled with `for`, and evaluate in each iteration.
    is_plain: bool,
}

impl Program {
    fn new(ctx: &Context, seed: u64, is_plain: bool) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let longest = if seed % 16 == 15 { 160 } else { 24 };
        let shape = [rng.usize(2..longest), rng.usize(2..longest)];
        let captured = GpuArray::from_slice(ctx, shape, &wild(shape[0] * shape[1], seed)).unwrap();
        Self {
            ctx: ctx.clone(),
            shape,
            captured,
            kinds: if seed.is_multiple_of(2) { PHASES } else { KINDS },
            is_plain,
        }
    }

    fn first(&self, seed: u64) -> State {
        let arrays = (0..1 + seed as i32 % 3).map(|n| match (seed / 3 + n as u64) % 3 {
            0 => self.captured.clone(),
            1 => GpuVec::iota(&self.ctx, self.shape[1]).reshape([1, self.shape[1]]).broadcast_to(self.shape),
            _ => self.captured.flip(0) * (n + 2),
        });
        (arrays.collect(), GpuScalar::new(&self.ctx, 3), Rng::new(seed))
    }

    fn repeat(
        &self,
        iterations: usize,
        state: State,
        body: impl Fn(State) -> Result<State>,
    ) -> Result<State> {
        if !self.is_plain {
            return try_iterate(iterations, state, body);
        }
        (0..iterations).try_fold(state, |state, _| {
            body(state).inspect(|state| state.0.iter().for_each(|x| x.eval().unwrap()))
        })
    }

    /// It stops once a counter, which depends on the state, has run out.
    fn repeat_while(
        &self,
        most: usize,
        state: State,
        body: impl Fn(State) -> Result<State>,
    ) -> Result<State> {
        let mut state = (state.0[0].flatten().sum_on_device()? & 7, state);
        let step = |(left, state): (GpuScalar<i32>, State)| Ok((left - 1, body(state)?));
        if !self.is_plain {
            return try_iterate_while(most, state, |(left, _)| left.greater(0), step).map(|(_, state)| state);
        }
        for _ in 0..most {
            if state.0.get()? > 0 {
                state = step(state)?;
            }
        }
        Ok(state.1)
    }

    fn scan(&self, axis: usize, x: &Array, is_element_wise: bool) -> Result<Array> {
        let first = self.captured.sum_axis(axis);
        let body = |y: Array, x: Array| {
            let y = if is_element_wise { y } else { y.flip(0) } * 3 + &x;
            Ok((y.clone(), y ^ x))
        };
        let (last, outputs) = if self.is_plain {
            let (mut y, mut outputs) = (first, Vec::new());
            for i in 0..self.shape[axis] {
                let (next, output) = body(y, if axis == 0 { x.slice(i) } else { x.slice((.., i)) })?;
                y = next;
                outputs.push(output.insert_axis(axis));
            }
            (y, GpuArray::concat(axis, &outputs.iter().collect::<Vec<_>>())?)
        } else {
            try_scan_axis(axis, first, x.clone(), body)?
        };
        Ok(outputs + last.insert_axis(axis))
    }

    /// So many steps, which are the same in every call.
    fn body(&self, seed: u64, steps: usize, depth: u8, mut state: State) -> Result<State> {
        let (rng, count) = (&mut fastrand::Rng::with_seed(seed), state.0.len());
        let ([rows, columns], ctx) = (self.shape, &self.ctx);
        let (len, mut temporaries) = (rows * columns, vec![self.captured.clone()]);
        for _ in 0..steps {
            let mut any = || {
                state
                    .0
                    .iter()
                    .chain(&temporaries)
                    .nth(rng.usize(..count + temporaries.len()))
                    .unwrap()
                    .clone()
            };
            let (a, b) = (any(), any());
            let (target, axis, inner, kind) =
                (rng.usize(..count), rng.usize(..2), rng.u64(..), rng.u8(..self.kinds));
            let indices = || b.flatten().cast::<u32>() % len as u32;
            let new = match kind {
                0 => a * 3 + b,
                1 => (a ^ b.roll(axis, 1)) + &state.1,
                2 => a.flip(axis) - b.t().flatten().reshape(self.shape),
                3 => &a + b.sum_axis(axis).insert_axis(axis),
                4 => a + state.2.bits::<i32>(ctx, len).reshape(self.shape),
                5 => a.flatten().gather(&indices())?.reshape(self.shape),
                6 => {
                    state.1 = a.flatten().dot_on_device(b.flatten())? + &state.1;
                    continue;
                }
                7 => {
                    let value = a.slice((..rows - 1, 1..)) + b.slice((1.., ..columns - 1));
                    drop((a, b));
                    state.0[target].assign((1.., 1..), value);
                    continue;
                }
                8 => {
                    let (row, value) = (rng.usize(..rows), a.slice(rng.usize(..rows)) * 5);
                    drop((a, b));
                    state.0[target].assign(row, &value);
                    temporaries.push(&self.captured + value);
                    continue;
                }
                9 => {
                    drop((a, b));
                    state.0[target].assign((.., step(.., 2)), &state.1);
                    continue;
                }
                10 => {
                    state.0.swap(0, target);
                    continue;
                }
                11 => {
                    state.0[target] = a;
                    continue;
                }
                12 | 13 if depth < 2 => {
                    drop((a, b));
                    let body = |state| self.body(inner, 2, depth + 1, state);
                    state = if kind == 12 {
                        self.repeat(rng.usize(..6), state, body)
                    } else {
                        self.repeat_while(5, state, body)
                    }?;
                    continue;
                }
                14 => a.matmul(&b.t()).matmul(&a),
                15 => a.cumsum_axis(axis)?,
                16 => a.sorted_axis(axis)? + b.argsort_axis::<i32>(axis)?,
                17 => (a.flatten().sorted()? + b.flatten().argsort::<i32>()?).reshape(self.shape),
                18 | 19 => {
                    let mut flat = a.flatten();
                    if kind == 18 {
                        flat.scatter(&indices(), b.flatten())
                    } else {
                        flat.scatter_add(&indices(), a.flatten())
                    }?;
                    flat.reshape(self.shape)
                }
                20 => {
                    let (mut sums, places) =
                        (a.clone(), b.max_axis(1 - axis).flatten().cast::<u32>() % self.shape[axis] as u32);
                    sums.scatter_add_axis(axis, &places, &b)?;
                    sums + a.take(axis, &places)?
                }
                21 | 22 => self.scan(axis, &a, kind == 21)?,
                23 => {
                    indices().bincount(len)?.cast::<i32>().reshape(self.shape)
                        + a.linear_recurrence_axis(axis, &b)?
                }
                24 if depth < 2 => {
                    let function = |state| self.body(inner, 2, depth + 1, state);
                    state = if self.is_plain { function(state) } else { record(function).call(state) }?;
                    continue;
                }
                _ => a.maximum(b) >> 1,
            };
            if rng.bool() {
                state.0[target] = new;
            } else {
                temporaries.push(new);
            }
        }
        state.0[0] += temporaries.last().unwrap();
        Ok(state)
    }

    /// The last state, and how often the body was called.
    fn run(&self, seed: u64) -> (Vec<Vec<i32>>, usize) {
        let calls = AtomicUsize::new(0);
        let body = |state| {
            calls.fetch_add(1, Ordering::Relaxed);
            self.body(seed, 1 + seed as usize % 7, 0, state)
        };
        let (first, iterations) =
            (self.first(seed), [9, 0, 12, 1, 9, 2, 3, 21, 8, 10, 11][seed as usize % 11]);
        let (arrays, scalar, rng) = match seed % 5 {
            0 => self.repeat_while(iterations, first, body),
            1 if !self.is_plain => {
                let recorded = record(body);
                (0..iterations).try_fold(first, |state, _| recorded.call(state))
            }
            _ => self.repeat(iterations, first, body),
        }
        .unwrap();
        let others = vec![scalar.get().unwrap(), rng.position() as i32];
        let all = arrays.iter().chain([&self.captured]).map(|array| array.to_vec().unwrap()).chain([others]);
        (all.collect(), calls.into_inner())
    }
}

#[test]
fn random_bodies_are_traced_twice_and_equal_the_plain_loop() {
    let (host, mut complaints) = (Context::on(&Device::host()).unwrap(), Vec::new());
    let seeds = std::env::var("GPUVEC_TEST_PROGRAMS")
        .map_or(if on_host() { 1500 } else { 4 }, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let (expected, _) = Program::new(&host, seed, true).run(seed);
        // Compiling is slow, so a body with all kinds of operation runs in one way.
        for (way, ctx) in ways().iter().enumerate().filter(|&(way, _)| seed % 2 == 0 || way == 0) {
            let (got, calls) = Program::new(ctx, seed, false).run(seed);
            complaints.extend((got != expected).then(|| format!("seed {seed} differs in way {way}")));
            complaints.extend((calls > 2).then(|| format!("seed {seed} was called {calls} times")));
        }
    }
    assert!(complaints.is_empty(), "{complaints:?}");
}
