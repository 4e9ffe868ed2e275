//! Calls against NumPy's and SciPy's values. `scripts/make_array_references.py` evaluates the left side of each row.

use gpuvec::{Edge, Float, GpuArray, GpuVec, Overlap, Result, broadcast_arrays, einsum};

use crate::support::*;

fn reference(expression: &str) -> (Vec<usize>, Vec<f64>) {
    let mut lines =
        include_str!("../../data/arrays.txt").lines().map(|line| line.split('|').collect::<Vec<_>>());
    let fields = lines.find(|fields| fields[0] == expression).expect(expression);
    let [shape, elements] = [1, 2].map(|n| fields[n].split_whitespace());
    (shape.map(|word| word.parse().unwrap()).collect(), elements.map(|word| word.parse().unwrap()).collect())
}

fn input<T: Float>(name: &str) -> GpuArray<T> {
    let (shape, elements) = reference(name);
    upload(&elements.into_iter().map(T::of).collect::<Vec<_>>()).reshape(shape)
}

#[track_caller]
fn check<T: Float>(expression: &str, got: GpuArray<T>) {
    let (shape, expected) = reference(expression);
    assert_eq!(got.shape(), shape, "{expression}");
    let largest = expected.iter().filter(|x| x.is_finite()).fold(1.0, |largest: f64, x| largest.max(x.abs()));
    let tolerance = largest * (16.0 * wide(T::epsilon()) + 1e-11);
    for (n, (got, expected)) in got.to_vec().unwrap().into_iter().map(wide).zip(expected).enumerate() {
        let is_right =
            got == expected || (got - expected).abs() <= tolerance || got.is_nan() && expected.is_nan();
        assert!(is_right, "{expression} at {n}: {got}, not {expected}");
    }
}

macro_rules! rows {
    ($($expression:literal => $value:expr;)*) => {{
        let mut rows = 0..;
        $(if rows.next().is_some_and(is_in_share) {
            check::<T>($expression, GpuArray::from($value).cast());
        })*
        Ok(())
    }};
}

fn views<T: Float>() -> Result<()> {
    let ([a, k, t], [u, v]) =
        (["a", "k", "t"].map(input::<T>), ["u", "v"].map(|name| input::<T>(name).flatten()));
    let stack = |parts: Vec<GpuArray<T>>| GpuArray::stack(0, &parts.iter().collect::<Vec<_>>());
    rows! {
        "np.ones((2, 1))" => GpuArray::<T>::ones(ctx(), [2, 1]);
        "np.full_like(a, 2) + np.ones_like(a) + np.zeros_like(a)" => a.full_like(T::of(2.0)) + a.ones_like() + a.zeros_like();
        "np.meshgrid(u, v, u[:2], indexing='ij')" => stack(GpuArray::meshgrid(&[&u, &v, &u.slice(..2)]))?;
        "np.diag(u)" => u.diag();
        "np.squeeze(t[:, 1:2], 1)" => t.slice((.., 1..2)).squeeze(1);
        "np.moveaxis(t, 0, 2)" => t.move_axis(0, 2);
        "np.moveaxis(t, 3, 1)" => t.move_axis(3, 1);
        "np.unstack(t, axis=2)" => stack(t.unstack(2))?;
        "np.tril(t, -1)" => t.tril(-1);
        "np.tril(a, 9)" => a.tril(isize::MAX);
        "np.triu(a, 1)" => a.triu(1);
        "np.triu(t, -2)" => t.triu(-2);
        "np.triu(a, -9)" => a.triu(isize::MIN);
        "np.tile(k, (2, 1, 3))" => k.tile([2, 1, 3]);
        "np.tile(k, 0)" => k.tile([0]);
        "np.tile(u, 3)" => u.tile(3);
        "np.repeat(a.T, 3, 0)" => a.t().repeat_axis(0, 3);
        "np.repeat(u, 2)" => u.repeat(2);
        "np.lib.stride_tricks.sliding_window_view(t, 2, 1)" => t.windows_axis(1, 2);
        "np.diff(a, axis=0)" => a.diff_axis(0);
        "np.diff(v)" => v.diff();
        "np.diff(v[:0])" => v.slice(..0).diff();
        "np.broadcast_arrays(a[:, :1], a[0])" => stack(broadcast_arrays(&[&a.slice((.., ..1)), &a.slice(0)]))?;
        "np.pad(k, ((1, 0), (2, 3)), constant_values=9)" => k.pad(&[(1, 0), (2, 3)], Edge::Constant(T::of(9.0)));
        "np.pad(k[:0], 1, constant_values=9)" => k.slice(..0).pad(&[(1, 1); 2], Edge::Constant(T::of(9.0)));
        "np.pad(k, ((5, 1), (2, 9)), 'edge')" => k.pad(&[(5, 1), (2, 9)], Edge::Nearest);
        "np.pad(k, ((5, 1), (2, 9)), 'reflect')" => k.pad(&[(5, 1), (2, 9)], Edge::Reflect);
        "np.pad(k[:1], 2, 'reflect')" => k.slice(..1).pad(&[(2, 2); 2], Edge::Reflect);
        "np.pad(k, ((5, 1), (2, 9)), 'symmetric')" => k.pad(&[(5, 1), (2, 9)], Edge::Symmetric);
        "np.pad(k, ((5, 1), (2, 9)), 'wrap')" => k.pad(&[(5, 1), (2, 9)], Edge::Wrap);
    }
}

fn statistics<T: Float>() -> Result<()> {
    let [a, t, holes] = ["a", "t", "holes"].map(input::<T>);
    let [u, v] = ["u", "v"].map(|name| input::<T>(name).flatten());
    let of = |value: T| GpuArray::full(ctx(), [], value);
    let knots = |xs: [f64; 4]| upload(&xs.map(T::of));
    rows! {
        "t.sum((3, 0, 1))" => t.sum_axes([3, 0, 1]);
        "t.sum(())" => t.sum_axes([]);
        "t[:, :0].sum((1, 2))" => t.slice((.., ..0)).sum_axes([1, 2]);
        "t.prod((0, 3))" => t.product_axes([0, 3]);
        "t.std((1, 3), ddof=1)" => t.std_axes([1, 3], 1);
        "t.min((0, 2))" => t.min_axes([0, 2]);
        "t.transpose(1, 3, 0, 2).reshape(3, 3, 8).argmax(2)" => t.argmax_axes::<u8>([2, 0]);
        "(t > 0).sum((0, 1))" => t.greater(T::zero()).count_axes([0, 1]);
        "special.logsumexp(t * 300, 2)" => (&t * T::of(300.0)).logsumexp_axis(2);
        "special.logsumexp(np.log(np.maximum(a[:, :1], 0)), 1)" => a.slice((.., ..1)).maximum(T::zero()).ln().logsumexp_axis(1);
        "special.logsumexp(a)" => of(a.logsumexp()?);
        "special.softmax(t + 1000, 1)" => (&t + T::of(1000.0)).softmax_axis(1);
        "special.softmax(u)" => u.softmax();
        "np.nansum(holes, 1)" => holes.nansum_axis(1);
        "np.nanmean(holes, 1)" => holes.nanmean_axis(1);
        "np.nanvar(holes, 0, ddof=2)" => holes.nanvar_axis(0, 2);
        "np.nanstd(holes, 1)" => holes.nanstd_axis(1, 0);
        "np.nanmin(holes, 1)" => holes.nanmin_axis(1);
        "np.nanmax(holes, 1)" => holes.nanmax_axis(1);
        "np.nansum(holes) + np.nanmean(holes)" => holes.nansum_on_device()? + holes.nanmean()?;
        "np.nanvar(holes, ddof=1)" => of(holes.nanvar(1)?);
        "np.nanmax(holes) - np.nanmin(holes)" => of(holes.nanmax()?.unwrap() - holes.nanmin()?.unwrap());
        "np.quantile(t, 0.3, 2)" => t.quantile_axis(2, 0.3)?;
        "np.median(holes, 0)" => holes.median_axis(0)?;
        "np.nanquantile(holes, 0.7, 1)" => holes.nanquantile_axis(1, 0.7)?;
        "np.nanmedian(holes)" => of(holes.nanmedian()?);
        "-np.sort(-holes, 1)" => holes.sorted_descending_axis(1)?;
        "np.argsort(-t, 2, kind='stable')" => t.argsort_descending_axis::<i8>(2)?;
        "np.argsort(-t, 1, kind='stable')[:, :2]" => t.top_k_axis::<u32>(1, 2)?.1;
        "np.take_along_axis(a, np.argsort(a[:1], 1, kind='stable'), 1)" => a.take_along_axis(1, &a.slice(..1).argsort_axis::<u8>(1)?)?;
        "np.cumprod(a, 0)" => a.cumprod_axis(0)?;
        "np.minimum.accumulate(holes, 1)" => holes.cummin_axis(1)?;
        "np.maximum.accumulate(t, 0)" => t.cummax_axis(0)?;
        "np.nonzero(t > 1)[2]" => t.greater(T::one()).nonzero::<u8>()?.remove(2);
        "a[a > 0]" => a.filter(&a.greater(T::zero()))?;
        "np.unique_counts(v + 5)[1]" => (&v + T::of(5.0)).unique_counts()?.1;
        "np.unique_inverse(a + 5)[1]" => (&a + T::of(5.0)).unique_inverse::<u8>()?.1;
        "np.unique_all(v + 5)[1]" => (&v + T::of(5.0)).unique_all::<i64>()?.1;
        "np.isin(holes, v)" => holes.isin(&v)?;
        "np.isin(holes, np.append(t, holes[0]))" => holes.isin(&GpuVec::concat(&[&t.flatten(), &holes.slice(0).flatten()])?)?;
        "np.interp(holes, [-2, 0, 0, 2.5], u)" => holes.interp(&knots([-2.0, 0.0, 0.0, 2.5]), &u)?;
        "np.interp(v, [-2, 0, 0, 2], u)" => v.interp(&knots([-2.0, 0.0, 0.0, 2.0]), &u)?;
        "np.histogram(v, 4, (-2, 2), weights=a.ravel())[0]" => v.histogram_weighted(&a.flatten(), 4, T::of(-2.0), T::of(2.0))?;
    }
}

fn products<T: Float>() -> Result<()> {
    let ([a, b, k, t], u) = (["a", "b", "k", "t"].map(input::<T>), input::<T>("u").flatten());
    rows! {
        "np.einsum('ij,jk->ki', a, b)" => einsum("ij,jk->ki", &[&a, &b])?;
        "np.einsum('kj,jA', a, b)" => einsum("kj, jA", &[&a, &b])?;
        "np.einsum('aibi->bia', t)" => einsum("aibi->bia", &[&t])?;
        "np.einsum('aibi', t)" => einsum("aibi", &[&t])?;
        "np.einsum('...ji,jk->k...', t, b)" => einsum("...ji,jk->k...", &[&t, &b])?;
        "np.einsum('i...,i...', t, k[:, None])" => einsum("i...,i...", &[&t, &k.insert_axis(1)])?;
        "np.einsum('ij,jk,kl,ml->im', k, a, b, b)" => einsum("ij,jk,kl,ml->im", &[&k, &a, &b, &b])?;
        "np.einsum('ij,kl->jk', k, b)" => einsum("ij,kl->jk", &[&k, &b])?;
        "np.einsum('ij,jk', a[:, :1], b)" => einsum("ij,jk", &[&a.slice((.., ..1)), &b])?;
        "np.einsum('ij,jk', a[:, :0], b[:0])" => einsum("ij,jk", &[&a.slice((.., ..0)), &b.slice(..0)])?;
        "np.einsum(',ij', a[0, 0], k)" => einsum(",ij", &[&a.slice((0, 0)), &k])?;
        "np.tensordot(t, a, ((2, 1), (1, 0)))" => t.tensordot(&a, [2, 1], [1, 0]);
        "np.tensordot(k, a, 0)" => k.tensordot(&a, [], []);
        "np.vecdot(a, u)" => a.vecdot(&u);
        "np.outer(u, k)" => u.outer(&k.flatten());
        "np.vecmat(u, b)" => u.vecmat(&b);
        "np.kron(k, a)" => k.kron(&a);
        "np.kron(k, t[:, None, :2, :1])" => k.kron(&t.slice((.., ..2, ..1)).insert_axis(1));
        "np.cross(t, k[1])" => t.cross(k.slice(1));
        "np.linalg.trace(t)" => t.trace();
        "np.cov(b, rowvar=False)" => b.cov(1);
        "[np.cov(x, rowvar=False, ddof=0) for x in t[0]]" => t.slice(0).cov(0);
        "signal.correlate(b, k, 'full')" => b.correlate(&k, Overlap::Full);
        "signal.correlate(b, k, 'same')" => b.correlate(&k, Overlap::Same);
        "signal.convolve(b, k, 'same')" => b.convolve(&k, Overlap::Same);
        "signal.convolve(t, k[None, None], 'valid')" => t.convolve(&k, Overlap::Valid);
        "signal.convolve(t, t[:, :2, 1:3, 1:], 'full')" => t.convolve(&t.slice((.., ..2, 1..3, 1..)), Overlap::Full);
    }
}

fn functions<T: Float>() -> Result<()> {
    let [a, holes] = ["a", "holes"].map(input::<T>);
    let (row, [three, quarter]) = (holes.slice(1), [3.0, 0.25].map(T::of));
    rows! {
        "np.square(a)" => a.square();
        "np.logaddexp(holes * 400, holes[1])" => (&holes * T::of(400.0)).logaddexp(&row);
        "np.logaddexp(np.round(a) / 0, np.round(a[0]) / 0)" => (a.round_ties_even() / T::zero()).logaddexp(a.slice(0).round_ties_even() / T::zero());
        "np.fmin(holes, holes[1])" => holes.fmin(&row);
        "np.fmax(holes, holes[1])" => holes.fmax(&row);
        "special.xlogy(np.trunc(holes), np.trunc(holes[1]))" => holes.trunc().xlogy(row.trunc());
        "np.isclose(holes, holes[1], 0.25, 0.25)" => holes.is_close(&row, quarter, quarter);
        "special.gamma(holes)" => holes.gamma();
        "special.gammaln(holes)" => holes.ln_gamma();
        "special.digamma(holes)" => holes.digamma();
        "special.erfinv(holes / 3)" => (&holes / three).erf_inv();
    }
}

#[cfg(feature = "complex")]
fn complex_numbers<T: Float>() -> Result<()>
where
    num_complex::Complex<T>: gpuvec::Element,
{
    let [a, t] = ["a", "t"].map(input::<T>);
    let z = GpuArray::from_parts(&a, a.flip(0));
    let parts = |z: GpuArray<num_complex::Complex<T>>| GpuArray::stack(z.ndim(), &[&z.re(), &z.im()]);
    rows! {
        "np.fft.rfftn(t)" => parts(t.rfftn()?)?;
        "np.fft.irfftn(a + 1j * a[::-1], (3, 7), (0, 1))" => z.irfftn(7)?;
        "np.fft.hfft(a + 1j * a[::-1], 4, 0)" => z.hfft_axis(0, 4)?;
        "np.fft.hfft(a[0] + 1j * a[2], 7)" => z.slice(0).flatten().hfft(7)?;
        "np.fft.ihfft(a[0])" => parts(a.slice(0).flatten().ihfft()?.into())?;
        "np.fft.ihfft(a, axis=0)" => parts(a.ihfft_axis(0)?)?;
        "np.vecdot(a + 1j * a[::-1], a[0] + 1j * a[2])" => parts(z.vecdot(z.slice(0)))?;
        "np.vecmat(a[0] + 1j * a[2], (a + 1j * a[::-1]).T)" => parts(z.slice(0).flatten().vecmat(&z.t()).into())?;
        "np.cov(a + 1j * a[::-1], rowvar=False)" => parts(z.cov(1))?;
        "signal.correlate(a + 1j * a[::-1], (a + 1j * a[::-1])[:2, 1:], 'same')" => parts(z.correlate(&z.slice((..2, 1..)), Overlap::Same))?;
        "np.isin(a + 1j * a[::-1], a[0] + 1j * a[2])" => z.isin(&z.slice(0).flatten())?;
        "np.isclose(a + 1j * a[::-1], a[0] + 1j * a[2], 0.9, 0.1)" => z.is_close(z.slice(0), T::of(0.9), T::of(0.1));
    }
}

/// A device that compiles takes one type.
macro_rules! tests {
    ($($(#[$only:meta])? $test:ident: $rows:ident;)*) => {$(
        $(#[$only])?
        #[test]
        fn $test() -> Result<()> {
            if on_host() { $rows::<f64>().and_then(|()| $rows::<f32>()) } else { $rows::<f32>() }
        }
    )*};
}
tests! {
    making_and_viewing: views;
    reductions_order_and_sets: statistics;
    products_and_filters: products;
    element_wise_functions: functions;
    #[cfg(feature = "complex")]
    transforms_and_conjugates: complex_numbers;
}
