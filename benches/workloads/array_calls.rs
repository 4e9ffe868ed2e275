//! Order, filters, several axes and `einsum`. Each row checks a sample of its result against plain Rust in `f64`.

use gpuvec::{DeviceKind, Edge, GpuArray, Overlap, Rng, einsum};

use crate::Result;
use crate::arrays::{Input, row};
use crate::timer::Timer;

type Array = GpuArray<f32>;

pub fn run(timer: &Timer<'_>) -> Result {
    // A CPU takes a sixteenth of the first axis.
    let share = if timer.ctx.device().kind() == DeviceKind::Gpu { 1 } else { 16 };
    let rows = Rows { timer, share };
    rows.order()?;
    rows.filters()?;
    rows.reductions()?;
    rows.normalisations()?;
    rows.products()?;
    rows.scatters()
}

struct Rows<'a> {
    timer: &'a Timer<'a>,
    share: usize,
}

fn sorted(mut lane: Vec<f64>) -> Vec<f64> {
    lane.sort_by(f64::total_cmp);
    lane
}

impl Rows<'_> {
    /// The row "`kind` of `shape`", for an input of that shape. A call moves `bytes` for each of its elements.
    fn time<T: gpuvec::Number>(
        &self,
        (kind, shape, bytes): (&str, &[usize], usize),
        call: impl Fn(&Array) -> gpuvec::Result<GpuArray<T>>,
        expected: impl Fn(&Input<f32>, &[usize]) -> f64,
    ) -> Result {
        let shape = [&[shape[0] / self.share], &shape[1..]].concat();
        let (len, extents) =
            (shape.iter().product::<usize>(), shape.iter().map(usize::to_string).collect::<Vec<_>>());
        let name = format!("{kind} of {} 2^{}", extents.join("x"), len.ilog2());
        if !self.timer.wants(&[&name]) {
            return Ok(());
        }
        let input = Input::new(self.timer, &shape)?;
        row(self.timer, &name, bytes * len, || call(&input.0), |index| expected(&input, index))
    }

    fn order(&self) -> Result {
        for shape in [[1 << 14, 1 << 14], [1 << 18, 1000]] {
            let largest = |x: &Input<f32>, i: &[usize]| sorted(x.read(i[0]))[shape[1] - 1 - i[1]];
            self.time(("top 10", &shape, 4), |x| Ok(x.top_k_axis::<u32>(1, 10)?.0), largest)?;
        }
        for shape in [[1 << 16, 1024], [1 << 20, 50], [1 << 12, 1 << 14]] {
            let middle = |lane: Vec<f64>| (lane[lane.len() / 2 - 1] + lane[lane.len() / 2]) / 2.0;
            self.time(("median", &shape, 4), |x| x.median_axis(1), |x, i| middle(sorted(x.read(i[0]))))?;
            let position = |x: &Input<f32>, i: &[usize]| {
                let (lane, mut positions) = (x.read(i[0]), Vec::from_iter(0..shape[1]));
                positions.sort_by(|&a, &b| lane[a].total_cmp(&lane[b]));
                positions[i[1]] as f64
            };
            self.time(("argsort", &shape, 8), |x| x.argsort_axis::<u32>(1), position)?;
        }
        Ok(())
    }

    fn filters(&self) -> Result {
        let shape = [8192, 8192];
        for side in [3, 5, 15] {
            let taps: Vec<_> = (0..side * side).map(|n| (n + 1) as f32 / 64.0).collect();
            let (kernel, reach) = (GpuArray::from_slice(&self.timer.ctx, [side, side], &taps)?, side / 2);
            let expected = |x: &Input<f32>, i: &[usize]| {
                let pixel = |n: usize| {
                    let at = [i[0] + n / side, i[1] + n % side].map(|place| place.wrapping_sub(reach));
                    x.0.get(at).map_or(0.0, f64::from)
                };
                taps.iter().enumerate().map(|(n, &tap)| f64::from(tap) * pixel(n)).sum()
            };
            self.time(
                (&format!("correlate {side}"), &shape, 8),
                |x| Ok(x.correlate(&kernel, Overlap::Same)),
                expected,
            )?;
            let by_slices = |x: &Array| {
                let (padded, [rows, columns]) =
                    (x.pad(&[(reach, reach); 2], Edge::Constant(0.0)), [0, 1].map(|k| x.shape()[k]));
                let term = |(n, &tap): (usize, &f32)| {
                    padded.slice((n / side..n / side + rows, n % side..n % side + columns)) * tap
                };
                Ok(taps.iter().enumerate().map(term).sum::<Array>())
            };
            if side < 15 {
                self.time((&format!("slices {side}"), &shape, 8), by_slices, expected)?;
            }
        }
        Ok(())
    }

    fn reductions(&self) -> Result {
        let sum = |values: Vec<f64>| values.into_iter().sum::<f64>();
        for shape in [[256, 64, 128, 128], [256, 256, 55, 55]] {
            self.time(
                ("channel sums", &shape, 4),
                |x| Ok(x.sum_axes([0, 2, 3])),
                |x, i| sum(x.read((.., i[0]))),
            )?;
        }
        let shape = [1 << 14, 1 << 14];
        for (kind, axis) in [("column nanmean", 0), ("row nanmean", 1)] {
            let mean = |x: &Input<f32>, i: &[usize]| sum(x.lane(axis, i[0])) / x.0.shape()[axis] as f64;
            self.time((kind, &shape, 4), |x| Ok(x.nanmean_axis(axis)), mean)?;
        }
        let inner = |x: &Array| x.slice((1..x.shape()[0] - 1, 1..shape[1] - 1));
        let total = |x: Array| x.to_vec().map_or(f64::NAN, |all| all.into_iter().map(f64::from).sum());
        self.time(
            ("inner sum", &shape, 4),
            |x| Ok(inner(x).sum_on_device()?.into()),
            |x, _| total(inner(&x.0)),
        )?;
        let weighted = |x: &Array| x * x.slice(0);
        self.time(
            ("weighted sum", &shape, 4),
            |x| Ok(weighted(x).sum_on_device()?.into()),
            |x, _| total(weighted(&x.0)),
        )?;
        let softmax = |x: &Input<f32>, i: &[usize]| {
            x.at(i).exp() / sum(x.read(i[0]).into_iter().map(f64::exp).collect())
        };
        self.time(("softmax", &[1 << 16, 4096], 8), |x| Ok(x.softmax_axis(1)), softmax)?;
        self.time(
            ("mirror pad", &[8192, 8192], 8),
            |x| Ok(x.pad(&[(3, 3); 2], Edge::Reflect)),
            |x, i| x.at(&[0, 1].map(|k| x.0.shape()[k] - 1 - i[k].abs_diff(3).abs_diff(x.0.shape()[k] - 1))),
        )
    }

    fn normalisations(&self) -> Result {
        let score = |x: f64, lane: Vec<f64>| {
            let mean = lane.iter().sum::<f64>() / lane.len() as f64;
            (x - mean) / (lane.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / lane.len() as f64).sqrt()
                + 4.0
        };
        self.time(
            ("standardise", &[8192, 8192], 8),
            |x| Ok((x - x.mean_axis(0)) / x.std_axis(0, 0) + 4.0),
            |x, i| score(x.at(i), x.lane(0, i[1])),
        )?;
        let layer_norm = |x: &Array| {
            let [mean, variance] = [x.mean_axis(1), x.var_axis(1, 0)].map(|total| total.insert_axis(1));
            Ok(((x - mean) / variance.sqrt() + 4.0) * x.slice(0))
        };
        self.time(("layer norm", &[1 << 16, 768], 8), layer_norm, |x, i| {
            score(x.at(i), x.read(i[0])) * x.at(&[0, i[1]])
        })
    }

    fn products(&self) -> Result {
        let dot = |a: Vec<f64>, b: Vec<f64>| a.into_iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let attention = |x: &Array| Ok((x.matmul(&x.t()) * 0.125).softmax_axis(2).matmul(x));
        self.time(("attention", &[96, 1024, 64], 8), attention, |x, i| {
            let (all, own) = (x.read(i[0]), x.read((i[0], i[1])));
            let odds: Vec<_> =
                all.chunks(64).map(|other| (dot(other.into(), own.clone()) * 0.125).exp()).collect();
            dot(odds.clone(), x.read((i[0], .., i[2]))) / odds.iter().sum::<f64>()
        })?;
        #[cfg(feature = "complex")]
        self.time(
            ("complex product", &[2048, 2048], 8),
            |x| {
                let z = GpuArray::<num_complex::Complex32>::from_parts(x, x);
                z.eval().map(|()| z.matmul(&z.t()).im())
            },
            |x, i| 2.0 * dot(x.read(i[0]), x.read(i[1])),
        )?;
        // Sixteen entries in each row.
        let rows = (1 << 18) / self.share;
        let column =
            |row: usize, n: usize| n * (rows / 16) + (row * 40_503 + n * 2_654_435_761) / 7 % (rows / 16);
        if self.timer.wants(&[&format!("sparse product of {rows}x64 2^{}", rows.ilog2() + 6)]) {
            let entries: Vec<_> = (0..16 * rows).map(|n| (n / 16, column(n / 16, n % 16), 0.5)).collect();
            let sparse = gpuvec::GpuCsr::from_triplets(&self.timer.ctx, [rows; 2], &entries)?;
            let expected =
                |x: &Input<f32>, i: &[usize]| (0..16).map(|n| 0.5 * x.at(&[column(i[0], n), i[1]])).sum();
            self.time(("sparse product", &[1 << 18, 64], 8), |x| Ok(sparse.matmul(x)), expected)?;
        }
        let batched = |x: &Input<f32>, i: &[usize]| dot(x.read((i[0], i[1])), x.read((i[0], .., i[2])));
        self.time(("batched einsum", &[64, 1024, 1024], 12), |x| einsum("bij,bjk->bik", &[x, x]), batched)?;
        let chain = |x: &Array| einsum("ij,kj,kl->il", &[x, x, &x.slice((.., ..64))]);
        self.time(("chain einsum", &[8192, 8192], 8), chain, |x, i| {
            let (all, mut inner) = (x.read(..), vec![0.0; 8192]);
            all.chunks(8192)
                .for_each(|row| inner.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * row[i[1]]));
            dot(x.read(i[0]), inner)
        })
    }

    fn scatters(&self) -> Result {
        let (ctx, shape, rows) = (&self.timer.ctx, [1 << 19, 128], 50_000);
        let indices = Rng::new(2).integers::<u32>(ctx, shape[0] / self.share, 0..rows as u32);
        let places = indices.to_vec()?;
        let own = |x: &Input<f32>, i: &[usize]| -> Vec<f64> {
            (0..places.len()).filter(|&n| places[n] as usize == i[0]).map(|n| x.at(&[n, i[1]])).collect()
        };
        let zeros = || Array::zeros(ctx, [rows, shape[1]]);
        let add = |x: &Array| {
            Ok(zeros()).and_then(|mut sums: Array| sums.scatter_add_axis(0, &indices, x).map(|()| sums))
        };
        self.time(("scatter_add", &shape, 4), add, |x, i| own(x, i).into_iter().sum())?;
        let raise = |x: &Array| {
            Ok(zeros()).and_then(|mut tops: Array| tops.scatter_max_axis(0, &indices, x).map(|()| tops))
        };
        self.time(("scatter_max", &shape, 4), raise, |x, i| own(x, i).into_iter().fold(0.0, f64::max))
    }
}
