//! Rows and columns. Each row checks a sample of its result against plain Rust in `f64`.

use gpuvec::{DeviceKind, Float, GpuArray, Number, Overlap, ocl};

use crate::Result;
use crate::check::wide;
use crate::timer::Timer;

/// Stored values in [1, 2) which are read back as `f64`s.
pub struct Input<T: Float>(pub GpuArray<T>);

impl<T: Float> Input<T> {
    pub fn new(timer: &Timer<'_>, shape: &[usize]) -> Result<Self> {
        let mut rng = gpuvec::Rng::new(shape.len() as u64);
        let values = (rng.uniform::<T>(&timer.ctx, shape.iter().product()) + T::one()).reshape(shape);
        values.eval()?;
        Ok(Self(values))
    }

    pub fn read(&self, parts: impl gpuvec::Parts) -> Vec<f64> {
        self.0.slice(parts).to_vec().expect("a part is small").into_iter().map(wide).collect()
    }

    pub fn at(&self, index: &[usize]) -> f64 {
        wide(self.0.get(index).expect("the index exists"))
    }

    /// The lane along an axis of a matrix.
    pub fn lane(&self, axis: usize, i: usize) -> Vec<f64> {
        if axis == 0 { self.read((.., i)) } else { self.read(i) }
    }
}

/// Times a result with its evaluation, and checks its first, last and a middle element. A call
/// moves `bytes` in all.
pub fn row<T: Number>(
    timer: &Timer<'_>,
    name: &str,
    bytes: usize,
    call: impl Fn() -> gpuvec::Result<GpuArray<T>>,
    expected: impl Fn(&[usize]) -> f64,
) -> Result {
    if !timer.wants(&[name]) {
        return Ok(());
    }
    timer.time_bytes("gpuvec", name, bytes, || Ok(call()?.eval()?))?;
    let result = call()?;
    result.eval()?;
    for place in [0, result.len() / 7 * 3, result.len() - 1] {
        let later = |axis: usize| result.shape()[axis + 1..].iter().product::<usize>();
        let index: Vec<_> =
            (0..result.ndim()).map(|axis| place / later(axis) % result.shape()[axis]).collect();
        let (got, expected) = (wide(result.get(&index)?), expected(&index));
        assert!(
            (got - expected).abs() <= 1e-4 * expected.abs().max(1e-3),
            "{name} at {index:?}: {got}, not {expected}"
        );
    }
    Ok(())
}

fn sum(lane: &[f64]) -> f64 {
    lane.iter().sum()
}

/// The calls on a matrix that `kinds` names, each as the row "`kind` `label`".
fn matrix<T: Float>(timer: &Timer<'_>, label: &str, [rows, columns]: [usize; 2], kinds: &str) -> Result {
    let names: Vec<_> = kinds.split(", ").map(|kind| (kind, format!("{kind} {label}"))).collect();
    if !timer.wants(&names.iter().map(|(_, name)| &**name).collect::<Vec<_>>()) {
        return Ok(());
    }
    let input = Input::<T>::new(timer, &[rows, columns])?;
    let (x, once) = (&input.0, rows * columns * size_of::<T>());
    let (top, side) = (Input::<T>::new(timer, &[columns])?, Input::<T>::new(timer, &[rows, 1])?);
    for (kind, name) in &names {
        let axis = usize::from(kind.contains("row"));
        let lane = |i: &[usize]| input.lane(axis, i[(1 - axis).min(i.len() - 1)]);
        match *kind {
            "plus row" => row(timer, name, 2 * once, || Ok(x + &top.0), |i| input.at(i) + top.at(&[i[1]])),
            "plus column" => {
                row(timer, name, 2 * once, || Ok(x + &side.0), |i| input.at(i) + side.at(&[i[0], 0]))
            }
            "transpose" => row(
                timer,
                name,
                2 * once,
                || Ok(x.t().flatten().reshape([x.len()])),
                |i| input.at(&[i[0] % rows, i[0] / rows]),
            ),
            "column sums" | "row sums" => {
                row(timer, name, once + once / x.shape()[axis], || Ok(x.sum_axis(axis)), |i| sum(&lane(i)))
            }
            "column variances" | "row variances" => row(
                timer,
                name,
                once,
                || Ok(x.var_axis(axis, 0)),
                |i| {
                    let lane = lane(i);
                    let mean = sum(&lane) / lane.len() as f64;
                    lane.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / lane.len() as f64
                },
            ),
            "column argmax" | "row argmax" => row(
                timer,
                name,
                once,
                || Ok(x.argmax_axis::<u32>(axis)),
                |i| {
                    lane(i)
                        .into_iter()
                        .enumerate()
                        .rev()
                        .max_by(|a, b| a.1.total_cmp(&b.1))
                        .map_or(0.0, |(place, _)| place as f64)
                },
            ),
            "column cumsum" | "row cumsum" => {
                row(timer, name, 2 * once, || x.cumsum_axis(axis), |i| sum(&lane(i)[..=i[axis]]))
            }
            "row sort" => row(
                timer,
                name,
                2 * once,
                || x.sorted_axis(1),
                |i| *lane(i).select_nth_unstable_by(i[1], f64::total_cmp).1,
            ),
            "row softmax" => row(
                timer,
                name,
                2 * once,
                || Ok(softmax(x)),
                |i| input.at(i).exp() / lane(i).iter().map(|x| x.exp()).sum::<f64>(),
            ),
            _ => Err(format!("there is no workload {kind:?}").into()),
        }?;
    }
    Ok(())
}

fn softmax<T: Float>(x: &GpuArray<T>) -> GpuArray<T> {
    let powers = (x - x.max_axis(1).insert_axis(1)).exp();
    &powers / powers.sum_axis(1).insert_axis(1)
}

pub fn matrices(timer: &Timer<'_>) -> Result {
    const BASIC: &str = "plus row, plus column, transpose, column sums, row sums";
    let (len, side) = (timer.len(), timer.len().isqrt());
    matrix::<f32>(timer, "square", [side, side], BASIC)?;
    matrix::<f32>(timer, "by 4", [len / 4, 4], "column sums, row sums")?;
    matrix::<f32>(timer, "by 4096", [len / 4096, 4096], "row softmax")?;
    if timer.ctx.device().kind() == DeviceKind::Host {
        return Ok(());
    }
    matrix::<f32>(
        timer,
        "square",
        [side, side],
        "column variances, row variances, column argmax, row argmax, column cumsum, row cumsum",
    )?;
    matrix::<f32>(timer, "odd", [side + 1, side - 3], BASIC)?;
    matrix::<f64>(timer, "f64", [side, side / 2], BASIC)?;
    matrix::<f32>(timer, "by 3", [len / 3, 3], "plus row, transpose, column sums, row sums")?;
    matrix::<f32>(
        timer,
        "by 100",
        [len / 100, 100],
        "plus row, column sums, row sums, row softmax, row cumsum, row sort",
    )?;
    matrix::<f32>(timer, "by 1001", [len / 1001, 1001], "column sums, row sums, row softmax")
}

pub fn stencil(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["seven points"]) {
        return Ok(());
    }
    let n = 1 << (timer.log_len / 3);
    let input = Input::<f32>::new(timer, &[n, n, n])?;
    const PLACES: [[usize; 3]; 6] = [[0, 1, 1], [2, 1, 1], [1, 0, 1], [1, 2, 1], [1, 1, 0], [1, 1, 2]];
    let part = |[i, j, k]: [usize; 3]| input.0.slice((i..n - 2 + i, j..n - 2 + j, k..n - 2 + k));
    let call = || Ok(PLACES.into_iter().fold(part([1; 3]) * 0.4, |sum, place| sum + part(place)));
    row(timer, "seven points", 8 * timer.len(), call, |i| {
        let at = |place: [usize; 3]| input.at(&[i[0] + place[0], i[1] + place[1], i[2] + place[2]]);
        at([1; 3]) * 0.4 + sum(&PLACES.map(at))
    })
}

pub fn nearest_and_filters(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["nearest centre", "convolve", "convolve same"]) {
        return Ok(());
    }
    let (points, centres) =
        (Input::<f32>::new(timer, &[timer.len() / 16, 16])?, Input::<f32>::new(timer, &[1, 64, 16])?);
    let nearest = || {
        let gap = points.0.insert_axis(1) - &centres.0;
        Ok((&gap * &gap).sum_axis(2).argmin_axis::<u32>(1))
    };
    row(timer, "nearest centre", 4 * timer.len(), nearest, |i| {
        let distance = |c: usize| {
            points.read(i[0]).iter().zip(centres.read((0, c))).map(|(x, y)| (x - y).powi(2)).sum::<f64>()
        };
        (0..64).map(|c| (distance(c), c)).min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0.0, |(_, c)| c as f64)
    })?;

    let (signal, taps) = (Input(points.0.reshape([timer.len()])), Input::<f32>::new(timer, &[64])?);
    for (name, overlap, first) in [("convolve", Overlap::Valid, 63), ("convolve same", Overlap::Same, 31)] {
        let call = || {
            let result = signal.0.flatten().convolve(&taps.0.flatten(), overlap);
            Ok(result.reshape([result.len()]))
        };
        row(timer, name, 8 * timer.len(), call, |i| {
            let terms = taps
                .read(..)
                .into_iter()
                .enumerate()
                .filter_map(|(k, tap)| Some(((i[0] + first).checked_sub(k)?, tap)));
            terms
                .filter(|&(place, _)| place < timer.len())
                .map(|(place, tap)| signal.at(&[place]) * tap)
                .sum()
        })?;
    }
    Ok(())
}

/// The timer's length counts the pairs.
pub fn n_body(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["N-body"]) {
        return Ok(());
    }
    const SOFTENING: f32 = 0.01;
    let n = timer.len().isqrt();
    let (places, masses) = (Input::<f32>::new(timer, &[n, 3])?, Input::<f32>::new(timer, &[n])?);
    let forces = || {
        let gap = places.0.insert_axis(0) - places.0.insert_axis(1);
        let squares = (&gap * &gap).sum_axis(2) + SOFTENING;
        Ok((gap * (&masses.0 / (&squares * squares.sqrt())).insert_axis(2)).sum_axis(1))
    };
    row(timer, "N-body", 28 * n, forces, |i| {
        let (all, own) = (places.read(..), places.read(i[0]));
        let pull = |(other, mass): (&[f64], f64)| {
            let squares =
                other.iter().zip(&own).map(|(a, b)| (a - b).powi(2)).sum::<f64>() + f64::from(SOFTENING);
            (other[i[1]] - own[i[1]]) * mass / squares.powf(1.5)
        };
        all.chunks(3).zip(masses.read(..)).map(pull).sum()
    })?;

    let Ok(queue) = timer.ctx.ocl_queue() else { return Ok(()) };
    let mut builder = ocl::Program::builder();
    builder.src(include_str!("n_body.cl")).cmplr_opt("-cl-fp32-correctly-rounded-divide-sqrt");
    let program = builder.devices(queue.device()).build(&queue.context())?;
    let [out, places, masses] = [&places, &places, &masses].map(|input| input.0.flatten().into_ocl_buffer());
    let (out, places, masses) = (out?, places?, masses?);
    let mut builder = ocl::Kernel::builder();
    builder.program(&program).name("forces").queue(queue).global_work_size(4 * n).local_work_size(256);
    let kernel = builder.arg(&out).arg(&places).arg(&masses).arg(n as i32).arg(SOFTENING).build()?;
    // SAFETY: the buffers hold `n` bodies, which is a multiple of the group.
    timer.time_bytes("raw", "N-body", 28 * n, || Ok(unsafe { kernel.enq() }?))
}
