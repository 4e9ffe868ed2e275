//! NumPy's conventions, mistakes, fusion and tables.

use gpuvec::{Context, Device, ErrorKind, GpuArray, GpuVec, Overlap, iterate};

use super::*;

fn host() -> Context {
    Context::on(&Device::host()).unwrap()
}

#[test]
fn irfft_ignores_the_imaginary_parts_that_reals_cannot_have() {
    let spectrum = [(4.0, f64::NAN), (0.0, -2.0), (8.0, 7.0)].map(|(re, im)| Complex::new(re, im));
    let spectrum = GpuVec::from_slice(&host(), &spectrum).unwrap();
    assert_same_bits(&spectrum.irfft(4).unwrap(), &[3.0, 0.0, 3.0, -2.0]);
    // An odd length has no Nyquist term, so the last element counts whole.
    let wave = |j: usize| {
        let (once, twice) = [1.0, 2.0].map(|k| std::f64::consts::TAU * k * j as f64 / 5.0).into();
        (4.0 + 4.0 * once.sin() + 16.0 * twice.cos() - 14.0 * twice.sin()) / 5.0
    };
    let got = spectrum.irfft(5).unwrap().to_vec().unwrap();
    assert_close(&as_points(&got), &as_points(&[0, 1, 2, 3, 4].map(wave)), 4.0, "five reals");
}

#[test]
fn rfft_has_real_ends() {
    for len in [2, 17, 34, 100, 10_000] {
        let spectrum = GpuVec::from_slice(&host(), &tame::<f32>(len, 1)).unwrap().rfft().unwrap();
        assert_eq!(spectrum.get(0).unwrap().im, 0.0, "{len}");
        assert_eq!(spectrum.get(len / 2).unwrap().im == 0.0, len % 2 == 0, "{len}");
    }
}

#[test]
fn mistakes_name_their_values() {
    let (z, empty) = (upload(&points::<f32>(5, 1)), GpuVec::<f32>::zeros(ctx(), 0));
    let is_refused =
        |result: gpuvec::Result<()>, parts: &[&str]| assert_error(result, ErrorKind::InvalidInput, parts);
    is_refused(z.irfft(10).map(drop), &["length 5", "10 elements", "length 6"]);
    is_refused(z.irfft(7).map(drop), &["length 5", "7 elements", "length 4"]);
    is_refused(z.slice(..1).irfft(0).map(drop), &["length 1", "0 elements"]);
    is_refused(empty.fft().map(drop), &["0 elements"]);
    is_refused(empty.rfft().map(drop), &["0 elements"]);
    is_refused(empty.fft_convolve(&z.re(), Overlap::Full).map(drop), &["lengths 0 and 5"]);
    is_refused(z.fft_convolve(&z.to_context(&host()).unwrap(), Overlap::Full).map(drop), &["contexts"]);
    is_refused(z.reshape([1, 5]).ifft_axis(2).map(drop), &["axis 2", "[1, 5]"]);
    is_refused(empty.reshape([0, 4]).fftn().map(drop), &["axis 0", "[0, 4]"]);
}

#[test]
fn an_array_may_have_no_lanes_or_no_axes() {
    let none = GpuArray::<f32>::zeros(ctx(), [0, 34]);
    assert_eq!(none.fft_axis(1).unwrap().shape(), [0, 34]);
    assert_eq!(none.rfft_axis(1).unwrap().irfft_axis(1, 35).unwrap().shape(), [0, 35]);
    assert_eq!(
        GpuArray::full(&host(), [], 2.0f32).fftn().unwrap().to_vec().unwrap(),
        [Complex::new(2.0, 0.0)]
    );
}

#[test]
fn huge_lengths_are_refused_at_once() {
    let ctx = builder().memory_limit(16 << 20).build().unwrap();
    for len in [(1 << 31) - 1, (1 << 40) - 87, 1 << 41, usize::MAX] {
        let x = GpuVec::<f32>::zeros(&ctx, len);
        assert_error(x.fft(), ErrorKind::OutOfMemory, &[]);
        assert_error(x.rfft(), ErrorKind::OutOfMemory, &[]);
        assert_error(x.fft_convolve(&x, Overlap::Full), ErrorKind::OutOfMemory, &[]);
        assert_error(x.slice(..len / 2 + 1).cast::<Complex<f32>>().irfft(len), ErrorKind::OutOfMemory, &[]);
    }
}

#[test]
fn frequencies_and_shifts_are_numpys() {
    let ctx = &host();
    assert_same_bits(&GpuVec::fftfreq(ctx, 4, 0.5f32), &[0.0, 0.5, -1.0, -0.5]);
    assert_same_bits(&GpuVec::fftfreq(ctx, 5, 0.2f64), &[0.0, 1.0, 2.0, -2.0, -1.0]);
    assert_same_bits(&GpuVec::fftfreq(ctx, 5, 0.2f64).fftshift(), &[-2.0, -1.0, 0.0, 1.0, 2.0]);
    assert_same_bits(&GpuVec::rfftfreq(ctx, 5, 0.2f64), &[0.0, 1.0, 2.0]);
    assert_same_bits(&GpuVec::<u8>::iota(ctx, 5).ifftshift(), &[2, 3, 4, 0, 1]);
    assert_eq!(GpuVec::<u8>::iota(ctx, 6).reshape([2, 3]).fftshift().to_vec().unwrap(), [5, 3, 4, 2, 0, 1]);
}

#[test]
fn fft_convolve_is_the_direct_sum() {
    let ctx = &host();
    for (len, taps) in [(1, 1), (2, 1), (4, 5), (5, 4), (6, 6), (100, 29), (3, 700), (9000, 200)] {
        let (zs, ws) = (points::<f64>(len, 1), points::<f64>(taps, 2));
        let full = |zs: &[Complex<f64>], ws: &[Complex<f64>]| {
            let terms =
                |k: usize| (k.saturating_sub(taps - 1)..len.min(k + 1)).map(|j| zs[j] * ws[k - j]).sum();
            (0..len + taps - 1).map(terms).collect::<Vec<Complex<f64>>>()
        };
        let reals = |zs: &[Complex<f64>]| zs.iter().map(|z| z.re.into()).collect::<Vec<_>>();
        let [z, w] = [&zs, &ws].map(|part| GpuVec::from_slice(ctx, part).unwrap());
        let (short, long) = (len.min(taps), len.max(taps));
        let parts = [
            (Overlap::Full, 0..len + taps - 1),
            (Overlap::Same, (short - 1) / 2..(short - 1) / 2 + long),
            (Overlap::Valid, short - 1..long),
        ];
        for (overlap, part) in parts {
            let what = format!("{len} by {taps}, {overlap:?}");
            let got = z.fft_convolve(&w, overlap).unwrap().to_vec().unwrap();
            assert_close(&got, &full(&zs, &ws)[part.clone()], 20.0, &what);
            let got = z.re().fft_convolve(&w.re(), overlap).unwrap().to_vec().unwrap();
            assert_close(&as_points(&got), &full(&reals(&zs), &reals(&ws))[part], 20.0, &what);
        }
    }
}

#[test]
fn a_window_a_transform_and_its_power_are_one_kernel() {
    let (ctx, xs, window) = (fresh_context(), tame::<f32>(9 * 32, 1), tame::<f32>(64, 2));
    let power = |ctx: &Context, is_fused: bool| {
        let [x, window] = [&xs, &window].map(|part| GpuVec::from_slice(ctx, part).unwrap());
        let frames = x.windows(64).slice_axis(0, gpuvec::step(.., 32)) * window;
        (!is_fused).then(|| frames.eval().unwrap());
        let spectra = frames.rfft_axis(1).unwrap();
        (!is_fused).then(|| spectra.eval().unwrap());
        let power = spectra.norm_sqr();
        drop((frames, spectra));
        power.to_vec().unwrap()
    };
    assert_eq!(power(&ctx, true), power(&host(), false));
    assert_eq!(ctx.stats().launches, 1);
}

#[test]
fn a_pending_input_joins_the_first_kernel() {
    let ctx = host();
    for (len, launches) in [(1 << 17, 2), (100_003, 5)] {
        let z = GpuVec::from_slice(&ctx, &points::<f32>(len, 1)).unwrap();
        z.fft().unwrap().eval().unwrap();
        let before = ctx.stats().launches;
        (&z * &z).ifft().unwrap().eval().unwrap();
        assert_eq!(ctx.stats().launches - before, launches, "{len}");
    }
}

#[test]
fn loops_of_transforms_are_steady() {
    let (ctx, zs) = (host(), points::<f64>(60, 1));
    let (mut plain, iteration) =
        (GpuVec::from_slice(&ctx, &zs).unwrap(), |z: GpuVec<_>| z.fft().unwrap().unscale(60f64.sqrt()));
    let iterated = iterate(2000, plain.clone(), iteration);
    for _ in 0..2000 {
        plain = iteration(plain);
    }
    assert_same_bits(&iterated, &plain.to_vec().unwrap());
    // Four transforms are the identity.
    assert_close(&plain.to_vec().unwrap(), &zs, 2000.0, "2,000 transforms");
    assert!(ctx.stats().compiles < 8 && ctx.stats().bytes_peak < 16 << 10, "{:?}", ctx.stats());
}

#[test]
fn tables_are_kept_counted_bounded_and_trimmed() {
    let ctx = host();
    let transform = |len| GpuVec::<f64>::iota(&ctx, len).fft().unwrap().eval().unwrap();
    transform(1009);
    let first = ctx.stats();
    transform(1009);
    assert!(first.bytes_live >= (1009 + 2 * 2048) * 16);
    assert_eq!((ctx.stats().bytes_live, ctx.stats().allocations), (first.bytes_live, first.allocations));
    ctx.trim();
    assert_eq!((ctx.stats().bytes_live, ctx.stats().bytes_pooled), (0, 0));

    // Each of these has a table of its own length, and together they have over 100 MiB.
    [32, 33, 35, 36, 39, 40, 42, 44, 45, 48, 49].into_iter().for_each(|factor| transform(factor << 14));
    assert!((32 << 20..=64 << 20).contains(&ctx.stats().bytes_live), "{:?}", ctx.stats());
}

#[test]
fn a_failure_at_any_call_leaves_no_wrong_table() {
    let xs = tame::<f32>(2 * 17 * 16, 1);
    let there_and_back = |x: &GpuVec<f32>| x.rfft()?.irfft(xs.len())?.to_vec();
    let expected = there_and_back(&GpuVec::from_slice(&host(), &xs).unwrap()).unwrap();
    for call in 0.. {
        let (builder, faults) = gpuvec::seams::Faults::attach(Context::builder().device(&Device::host()));
        let x = GpuVec::from_slice(&builder.build().unwrap(), &xs).unwrap();
        faults.fail(call..call + 2);
        let (outcome, is_past_the_last) = (there_and_back(&x), faults.injected().is_none());
        faults.fail(0..0);
        match outcome.or_else(|_| there_and_back(&x)) {
            Ok(got) => assert_eq!(got, expected, "call {call}"),
            lost => assert_error(lost, ErrorKind::ContextLost, &[]),
        }
        if is_past_the_last {
            return assert!(call > 10);
        }
    }
}
