//! Dense and sparse products. A row's name gives its type and shape, and its length counts the terms.

use gpuvec::{DeviceKind, Float, GpuArray, GpuCsr, GpuVec, Rng};
use ndarray::{Array2, Axis, LinalgScalar, linalg::general_mat_mul};
use rayon::prelude::*;

use crate::Result;
use crate::timer::Timer;

/// Batch, rows, terms and columns; and for each factor, `t` if it is a transposed view. With `g` the
/// first is the transpose of the second.
type Product = ([usize; 4], &'static str);

const fn square(side: usize, layout: &'static str) -> Product {
    ([1, side, side, side], layout)
}

pub fn dense(at: &Timer<'_>) -> Result {
    let is_gpu = at.ctx.device().kind() == DeviceKind::Gpu;
    let (side, many) = if is_gpu { (4096, 1 << 14) } else { (1024, 1 << 10) };
    let mut all = vec![square(1024, "nn"), square(1000, "nn"), square(1001, "nn"), square(256, "nn")];
    all.extend(["tn", "nt", "tt"].map(|layout| square(side, layout)));
    all.extend(["nn", "tn"].map(|layout| ([1, 4 * side, 4 * side, 1], layout)));
    all.extend([([many, 32, 32, 32], "nn"), ([64 * many, 4, 4, 4], "nn"), ([1, 64, 256 * many, 64], "gn")]);
    all.extend([
        ([1, 8, 2 * side, 2 * side], "nt"),
        ([1, 64 * many, 64, 10], "nn"),
        ([1, 3001, 1537, 2049], "nn"),
    ]);
    let mut wide = vec![square(1024, "nn"), ([1, 2 * side, 4 * side, 1], "nn")];
    if is_gpu {
        all.extend([square(4096, "nn"), square(8192, "nn")]);
        wide.extend([square(4096, "nn"), square(8192, "nn")]);
    }
    #[cfg(feature = "half")]
    dense_row::<half::f16>(at, "f16", square(side, "nn"))?;
    all.into_iter().try_for_each(|product| dense_row::<f32>(at, "f32", product))?;
    wide.into_iter().try_for_each(|product| dense_row::<f64>(at, "f64", product))
}

fn dense_row<T: Float + LinalgScalar>(at: &Timer<'_>, kind: &str, (sizes, layout): Product) -> Result {
    let [batch, rows, terms, columns] = sizes;
    let name = format!("matmul {kind} {batch}x{rows}x{terms}x{columns} {layout}");
    let timer = Timer { ctx: at.ctx.clone(), log_len: sizes.iter().product::<usize>().ilog2(), ..*at };
    if !timer.wants(&[&name]) {
        return Ok(());
    }
    let mut rng = Rng::new(1);
    let mut factor = |[height, width]: [usize; 2], is_turned: bool| -> Result<GpuArray<T>> {
        let values = rng.uniform::<f32>(&timer.ctx, batch * height * width).cast::<T>();
        values.eval()?;
        Ok(if is_turned {
            values.reshape([batch, width, height]).t()
        } else {
            values.reshape([batch, height, width])
        })
    };
    let b = factor([terms, columns], layout.ends_with('t'))?;
    let a = if layout.starts_with('g') { b.t() } else { factor([rows, terms], layout.starts_with('t'))? };
    let bytes =
        (a.len() * usize::from(!layout.starts_with('g')) + b.len() + batch * rows * columns) * size_of::<T>();
    timer.time_bytes("gpuvec", &name, bytes, || Ok(a.matmul(&b).eval()?))?;

    let result = a.matmul(&b);
    result.eval()?;
    for [n, row, column] in
        [[0; 3], [batch / 3, rows / 7 * 3, columns / 5], [batch - 1, rows - 1, columns - 1]]
    {
        let (left, right) = (a.slice((n, row)).to_vec()?, b.slice((n, .., column)).to_vec()?);
        let expected = if size_of::<T>() < 4 {
            let [left, right] =
                [left, right].map(|line| line.iter().filter_map(T::to_f32).collect::<Vec<_>>());
            T::of(dot(&left, &right).into())
        } else {
            dot(&left, &right)
        };
        assert_eq!(result.get([n, row, column])?, expected, "{name} at {n}, {row}, {column}");
    }

    if timer.ctx.device().kind() == DeviceKind::Host && (batch, layout) == (1, "nn") && size_of::<T>() >= 4 {
        let a = Array2::from_shape_vec([rows, terms], a.to_vec()?)?;
        let (b, mut c) =
            (Array2::from_shape_vec([terms, columns], b.to_vec()?)?, Array2::zeros([rows, columns]));
        let share = rows.div_ceil(rayon::current_num_threads());
        timer.time_bytes("ndarray", &name, bytes, || {
            let parts = a.axis_chunks_iter(Axis(0), share).zip(c.axis_chunks_iter_mut(Axis(0), share));
            let parts = parts.collect::<Vec<_>>().into_par_iter();
            parts.for_each(|(a, mut c)| general_mat_mul(T::one(), &a, &b, T::zero(), &mut c));
            Ok(())
        })?;
    }
    Ok(())
}

/// In the documented order.
fn dot<T: Float>(left: &[T], right: &[T]) -> T {
    let run = |(a, b): (&[T], &[T])| a.iter().zip(b).fold(T::zero(), |sum, (&a, &b)| a.mul_add(b, sum));
    left.chunks(1024).zip(right.chunks(1024)).map(run).fold(T::zero(), |total, run| total + run)
}

/// The timer's length is the number of a cubic grid's points.
pub fn sparse(timer: &Timer<'_>) -> Result {
    let (len, side) = (timer.len(), 1usize << (timer.log_len / 3));
    sparse_row(timer, "sparse seven points", len, |row| {
        let before = [side * side, side, 1].into_iter().filter(move |step| row / step % side > 0);
        let after = [1, side, side * side].into_iter().filter(move |step| row / step % side < side - 1);
        before.map(move |step| row - step).chain([row]).chain(after.map(move |step| row + step)).collect()
    })?;
    // The row of rank r has about `rows / r` entries, one in each of so many stretches of the columns.
    let rows = len / 4;
    sparse_row(timer, "sparse power law", rows, |row| {
        let count = rows / (row * 2_654_435_761 % rows + 1);
        let stretch = rows / count;
        (0..count).map(|n| n * stretch + (row * 40_503 + n * 2_654_435_761) / 7 % stretch).collect()
    })
}

fn sparse_row(
    timer: &Timer<'_>,
    name: &str,
    rows: usize,
    columns_of: impl Fn(usize) -> Vec<usize>,
) -> Result {
    if !timer.wants(&[name]) {
        return Ok(());
    }
    let (mut offsets, mut columns) = (vec![0], Vec::new());
    for row in 0..rows {
        columns.extend(columns_of(row).into_iter().map(|column| column as u32));
        offsets.push(columns.len() as u32);
    }
    let (ctx, mut rng) = (&timer.ctx, Rng::new(1));
    let [values, x] = [columns.len(), rows].map(|len| rng.uniform::<f64>(ctx, len));
    let [offsets_there, columns_there] = [&offsets, &columns].map(|part| GpuVec::from_slice(ctx, part));
    let a = GpuCsr::from_parts([rows; 2], &offsets_there?, &columns_there?, &values)?;
    x.eval()?;
    timer.time_bytes("gpuvec", name, 12 * a.nnz() + 20 * rows, || Ok(a.matvec(&x).eval()?))?;

    let (got, xs) = (a.matvec(&x).to_vec()?, x.to_vec()?);
    for row in [0, rows / 7 * 3, rows - 1] {
        let entries = offsets[row] as usize..offsets[row + 1] as usize;
        let terms = values.slice(entries.clone()).to_vec()?.into_iter().zip(&columns[entries]);
        let mut sums: Vec<f64> = terms.map(|(value, &column)| value * xs[column as usize]).collect();
        while sums.len() > 1 {
            sums = sums.chunks(32).map(|piece| piece.iter().sum()).collect();
        }
        assert_eq!(got[row], sums[0], "{name} at {row}");
    }
    Ok(())
}
