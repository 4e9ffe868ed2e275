//! Other crates' types. `--all-features` runs all of these.

use gpuvec::{Context, ErrorKind, GpuVec, ocl};

use crate::support::*;

#[test]
fn standard_conversions_use_the_global_context() {
    let data = vec![1, 2, 3];
    let vectors = [
        GpuVec::try_from(&data[..]),
        GpuVec::try_from(&data),
        GpuVec::try_from([1, 2, 3]),
        GpuVec::try_from(data.clone()),
    ];
    for v in vectors.map(Result::unwrap) {
        assert_eq!(v.context(), &Context::global().unwrap());
        assert_eq!(<[i32; 3]>::try_from(&v).unwrap(), [1, 2, 3]);
        assert_error(<[i32; 2]>::try_from(&v), ErrorKind::InvalidInput, &["length 3", "length 2"]);
        assert_eq!(Vec::try_from(v).unwrap(), data);
    }
}

#[test]
fn a_context_on_the_users_queue_shares_memory_without_a_copy() {
    if on_host() {
        return assert_error(ctx().ocl_queue(), ErrorKind::Unsupported, &["host"]);
    }
    let theirs = ctx().ocl_queue().unwrap();
    let queue = ocl::Queue::new(&theirs.context(), theirs.device(), None).unwrap();
    let ctx = builder().ocl_queue(&queue).build().unwrap();
    assert_eq!(ctx.device(), &device());

    let buffer =
        ocl::Buffer::builder().queue(queue.clone()).len(5).copy_host_slice(&[1, 2, 3, 4, 5]).build().unwrap();
    let address = buffer.as_core().as_ptr();
    // SAFETY: the buffer is initialised, and the closures use the context's queue and keep nothing.
    let (mut v, total) = unsafe {
        let mut v = GpuVec::<i32>::from_ocl_buffer(&ctx, buffer).unwrap();
        assert_eq!((ctx.stats().bytes_live, ctx.stats().bytes_peak), (20, 20));
        v *= 2;
        v.with_ocl_buffer_mut(|lent| lent.write(&[100][..]).enq().unwrap()).unwrap();
        let mut host = vec![0; 4];
        v.slice(..4).with_ocl_buffer(|lent| lent.read(&mut host).enq().unwrap()).unwrap();
        (v, host.iter().sum::<i32>())
    };
    v += total;
    let (back, mut host) = (v.into_ocl_buffer().unwrap(), vec![0; 5]);
    back.read(&mut host).enq().unwrap();
    assert_eq!((host, back.as_core().as_ptr()), (vec![218, 122, 124, 126, 128], address));
    assert_eq!((ctx.stats().allocations, ctx.stats().bytes_live), (0, 0));

    // What has been handed over is not recycled, and a clone keeps its own value.
    let kept = GpuVec::from_slice(&ctx, &[7]).unwrap();
    kept.clone().into_ocl_buffer().unwrap().write(&[8][..]).enq().unwrap();
    assert_eq!((kept.get(0).unwrap(), ctx.stats().bytes_pooled), (7, 0));

    let platform = theirs.context().platform().unwrap().unwrap();
    let other = ocl::Context::builder().platform(platform).devices(theirs.device()).build().unwrap();
    // SAFETY: it is refused.
    let foreign = unsafe {
        GpuVec::<i32>::from_ocl_buffer(&ctx, ocl::Buffer::builder().context(&other).len(1).build().unwrap())
    };
    assert_error(foreign, ErrorKind::InvalidInput, &["another OpenCL context"]);
    assert_error(GpuVec::<i32>::zeros(&ctx, 0).into_ocl_buffer(), ErrorKind::InvalidInput, &["empty"]);
    if let Ok(unordered) = ocl::Queue::new(
        &theirs.context(),
        theirs.device(),
        Some(ocl::flags::QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE),
    ) {
        assert_error(builder().ocl_queue(&unordered).build(), ErrorKind::InvalidInput, &["out-of-order"]);
    }
}

#[cfg(feature = "approx")]
#[test]
fn approx_compares_every_element() {
    let (x, near) = (upload(&[1.0f32, 100.0]), upload(&[1.0, 100.00001]));
    approx::assert_relative_eq!(x, near);
    approx::assert_ulps_eq!(x, near);
    approx::assert_abs_diff_ne!(x, near);
    approx::assert_relative_ne!(x, &x * 1.001);
    approx::assert_relative_ne!(x, x.slice(..1));
    assert!(x == x.clone() && x != near);
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarray_views_with_any_stride() {
    use ndarray::{Array1, array, s};
    let matrix = array![[1, 2, 3], [4, 5, 6]];
    let only = array![7];
    let views = [
        matrix.row(1),
        matrix.column(2),
        matrix.slice(s![0, ..;-2]),
        matrix.slice(s![0, ..0]),
        only.broadcast(4).unwrap(),
    ];
    for view in views {
        assert_eq!(Array1::try_from(GpuVec::try_from(view).unwrap()).unwrap(), view);
    }
}

#[cfg(feature = "serde")]
#[test]
fn serde_sees_a_plain_sequence() {
    let xs = tame::<f64>(100, 1);
    let text = serde_json::to_string(&upload(&xs).rev().rev()).unwrap();
    assert_eq!(text, serde_json::to_string(&xs).unwrap());
    assert_same_bits(&serde_json::from_str::<GpuVec<f64>>(&text).unwrap(), &xs);
    assert!(serde_json::from_str::<GpuVec<u8>>("[256]").is_err());
}

#[cfg(feature = "npy")]
pub mod npy {
    use super::*;

    fn file(name: &str) -> &'static [u8] {
        macro_rules! files {
            ($($name:literal)*) => { match name { $($name => include_bytes!(concat!("../data/", $name, ".npy")),)* _ => unreachable!() } };
        }
        files!("little_f4_v1" "big_f4_v1" "big_i2_v2" "little_f8_v3" "bool_v1" "big_f2_v1" "big_c8_v1" "empty_f4_v1" "matrix_f4_v1")
    }

    fn read<T: gpuvec::Element>(name: &str) -> GpuVec<T> {
        GpuVec::read_npy(ctx(), file(name)).unwrap()
    }

    #[test]
    fn files_that_numpy_wrote() {
        assert_same_bits(&read("little_f4_v1"), &[1.0f32, 0.0, -2.0, 100.0]);
        assert_same_bits(&read("big_f4_v1"), &[1.0f32, 0.0, -2.0, 100.0]);
        assert_same_bits(&read("big_i2_v2"), &[1i16, 0, -2, 100]);
        assert_same_bits(&read("little_f8_v3"), &[1.0f64, 0.0, -2.0, 100.0]);
        assert_same_bits(&read("bool_v1"), &[true, false, true, true]);
        assert_same_bits(&read::<f32>("empty_f4_v1"), &[]);
        #[cfg(feature = "half")]
        assert_same_bits(&read("big_f2_v1"), &[1.0, 0.0, -2.0, 100.0].map(half::f16::from_f32));
        #[cfg(feature = "complex")]
        assert_same_bits(
            &read("big_c8_v1"),
            &[1.0f32, 0.0, -2.0, 100.0].map(|re| num_complex::Complex::new(re, 3.0)),
        );
    }

    for_types!(a_saved_file_loads: bool i8 u16 i64 f32 f64 => for len in [0, 1000] {
        let (xs, folder) = (wild::<T>(len, 1), tempfile::tempdir().unwrap());
        let path = folder.path().join("v.npy");
        upload(&xs).save_npy(&path).unwrap();
        assert_same_bits(&GpuVec::load_npy(ctx(), &path).unwrap(), &xs);
    });

    #[test]
    fn bad_files_are_named() {
        let refuse = |bytes: &[u8], parts: &[&str]| {
            assert_error(GpuVec::<f32>::read_npy(ctx(), bytes), ErrorKind::Io, parts)
        };
        refuse(file("little_f8_v3"), &["<f8", "f32"]);
        refuse(file("matrix_f4_v1"), &["[2, 2]"]);
        refuse(b"1.0, 2.0, 3.0, 4.0\r\n", &["not a valid .npy file"]);
        let whole = file("little_f4_v1");
        (0..whole.len()).for_each(|len| refuse(&whole[..len], &[]));
        refuse(&whole[..whole.len() - 1], &["cut off", "16 bytes", "15 bytes"]);

        let with_shape = |shape: &str| {
            let at = whole.windows(4).position(|part| part == b"(4,)").unwrap();
            let text = format!("{shape}, }}");
            [&whole[..at], text.as_bytes(), &whole[at + text.len()..]].concat()
        };
        refuse(&with_shape("(18446744073709551615,)"), &["claims 18446744073709551615"]);
        refuse(&with_shape("(4294967296, 4294967296, 4294967296)"), &[]);
        refuse(&with_shape("( )  "), &["one dimension"]);
        refuse(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", &["header"]);
        assert_error(GpuVec::<f32>::load_npy(ctx(), "missing.npy"), ErrorKind::Io, &["missing.npy"]);
    }

    /// A version 2 file with this header, and `ELEMENTS` in this machine's byte order.
    pub fn with_header(descr: &str, shape: &str, padding: usize) -> Vec<u8> {
        let padding = " ".repeat(padding);
        let text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}{padding}\n");
        let length = (text.len() as u32).to_le_bytes();
        [b"\x93NUMPY\x02\x00", &length[..], text.as_bytes(), bytemuck::cast_slice(&ELEMENTS)].concat()
    }

    const ELEMENTS: [f32; 3] = [1.0, -2.0, 0.1];

    #[test]
    fn other_spellings_of_a_header_load() {
        for descr in ["'<f4'", "'=f4'", "\"=f4\"", "'f4'", "u'<f4'"] {
            for (shape, padding) in [("(3,)", 100_000), ("(3L,)", 0), ("[3L]", 7)] {
                let file = [with_header(descr, shape, padding), b"next".to_vec()].concat();
                let mut rest = &file[..];
                assert_same_bits(&GpuVec::read_npy(ctx(), &mut rest).unwrap(), &ELEMENTS);
                assert_eq!(rest, b"next");
            }
        }
        let bytes = GpuVec::<u8>::read_npy(ctx(), &with_header("'=u1'", "(12L,)", 0)[..]).unwrap();
        assert_same_bits(&bytes, bytemuck::cast_slice(&ELEMENTS));
    }

    #[test]
    fn a_header_past_a_limit_is_not_parsed() {
        let refuse = |descr: &str, shape: &str, padding, parts: &[&str]| {
            let file = with_header(descr, shape, padding);
            assert_error(GpuVec::<f32>::read_npy(ctx(), &file[..]), ErrorKind::Io, parts)
        };
        let nested =
            |open: &str, inner: &str, close: &str, depth| open.repeat(depth) + inner + &close.repeat(depth);
        refuse("'<f4'", &nested("[", "3", "]", 40), 0, &["41 opening brackets", "limit is 3"]);
        refuse("'<f4'", &nested("{']': ", "3", "", 40), 0, &["41 opening brackets"]);
        refuse(&nested("[('a', ", "'<f4'", ")]", 12), "(3,)", 0, &["26 opening brackets", "structured"]);
        refuse("'<f4'", &nested("(", &"1, ".repeat(4000), ")", 1), 0, &["limit is 10000"]);
        refuse("'<f4'", "(3,)", 1 << 20, &["limit is 1048576"]);
        refuse("'<M8[ns]'", "(3,)", 0, &["holds the type <M8[ns]"]);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn claimed_sizes_are_refused_under_a_memory_cap() {
        if child_role().is_none() {
            return drop(pass(&mut child("capped")));
        }
        let ctx = Context::on(&gpuvec::Device::host()).unwrap();
        let cap = libc::rlimit { rlim_cur: 2_000_000 << 10, rlim_max: 2_000_000 << 10 };
        // SAFETY: the call only reads `cap`.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &cap) }, 0);
        let mut file = with_header("'<f4'", "(4000000000,)", 0);
        assert_error(GpuVec::<f32>::read_npy(&ctx, &file[..]), ErrorKind::Io, &["claims 4000000000"]);
        file[8..12].fill(0xff);
        assert_error(GpuVec::<f32>::read_npy(&ctx, &file[..]), ErrorKind::Io, &["4294967295 bytes"]);
    }
}

#[cfg(feature = "complex")]
mod complex {
    use num_complex::Complex;
    use num_traits::MulAdd;

    use super::*;

    for_types!(arithmetic_has_num_complexs_bits: f32 f64 => check_columns::<Complex<T>>(|columns| {
        assert_elementwise!(columns, |a, b, c|
            a + b => a + b;
            a - b => a - b;
            a * b => a * b;
            a / b => a / b;
            a % b => a % b;
            -a => -a;
            Complex::<T>::i() * a => Complex::<T>::i() * a;
            a.mul_add(b, c) => a.mul_add(b, c);
            a.conj() => a.conj();
            a.norm_sqr() => a.norm_sqr();
            GpuVec::from_parts(&a.im(), b.re()) => Complex::new(a.im, b.re);
            a.equal(b).select(b, c) => if a == b { b } else { c };
            a.cast::<Complex<f32>>() => Complex::new(a.re.to_f32().unwrap(), a.im.to_f32().unwrap());
            a.cast::<i32>().cast::<Complex<T>>() => Complex::new(a.re as i32 as T, 0.0);
            a.cast::<bool>() => a != Complex::new(0.0, 0.0);
        );
    }));
    use num_traits::ToPrimitive;

    for_types!(sums_and_moduli: f32 f64 => {
        let zs: Vec<_> = tame::<T>(2 * TILE + 10, 1).chunks(2).map(|z| Complex::new(z[0], z[1])).collect();
        let z = upload(&zs);
        assert_same_value(z.sum().unwrap(), tree_reduce(&zs, |a, b| a + b));
        assert_same_value(z.dot(&z).unwrap(), tree_reduce(&zs.iter().map(|z| z * z).collect::<Vec<_>>(), |a, b| a + b));
        assert_same_bits(&z.cumsum().unwrap(), &crate::scans::tree_scan(&zs, |a, b| a + b));
        assert_same_value(z.slice(..2).product().unwrap(), zs[0] * zs[1]);
        gpuvec::testing::assert_within_ulps(&z.modulus(), &zs.iter().map(|z| z.norm()).collect::<Vec<_>>(), 4);
        gpuvec::testing::assert_within_ulps(&z.arg(), &zs.iter().map(|z| z.arg()).collect::<Vec<_>>(), 6);
        let (_, moved) = z.slice(..300).sorted_by_key_descending(&GpuVec::<u16>::iota(ctx(), 300)).unwrap();
        assert_same_bits(&moved.rev(), &zs[..300]);
    });
}

#[cfg(feature = "half")]
mod halves {
    use half::{bf16, f16};
    use num_traits::Float;

    use super::*;

    for_types!(arithmetic_has_the_half_crates_bits: f16 bf16 => {
        let every: Vec<_> = (0..=u16::MAX).map(T::from_bits).collect();
        let property = |columns: &[Vec<T>]| assert_elementwise!(columns, |a, b, c|
            a + b => a + b;
            a - b => a - b;
            a * b + c => a * b + c;
            a / b => a / b;
            a % b => a % b;
            T::ONE - -a => T::ONE - -a;
            a.mul_add(b, c) => a.mul_add(b, c);
            a.sqrt() => a.sqrt();
            a.round() => a.round();
            a.less(b).select(b, c) => if a < b { b } else { c };
            a.is_normal() => a.is_normal();
            a.cast::<f64>() => a.to_f64();
            a.cast::<i16>() => a.to_f32() as i16;
        );
        property(&[every, wild(1 << 16, 1), wild(1 << 16, 2)]);
        check_columns(property);

        let near_ties = (0..=u16::MAX).flat_map(|high| [0, 0xfff, 0x1000, 0x1001, 0x3000, 0x8000, 0x8001].map(|low| f32::from_bits(u32::from(high) << 16 | low)));
        assert_elementwise!(&[near_ties.collect()], |x| x.cast::<T>() => T::from_f32(x););
    });

    for_types!(sums_accumulate_in_f32: f16 bf16 => {
        let xs = tame::<T>(TILE + 5, 1);
        let (x, wide) = (upload(&xs), xs.iter().map(|x| x.to_f32()).collect::<Vec<_>>());
        assert_same_value(x.sum().unwrap(), T::from_f32(tree_reduce(&wide, f32::plus)));
        assert_same_value(x.norm().unwrap(), T::from_f32(tree_reduce(&wide.iter().map(|x| x * x).collect::<Vec<_>>(), f32::plus).sqrt()));
        assert_same_bits(&x.cumsum().unwrap(), &crate::scans::tree_scan(&wide, f32::plus).into_iter().map(T::from_f32).collect::<Vec<_>>());

        let mut sorted = xs.clone();
        sorted.sort_by(T::total_cmp);
        assert_same_bits(&x.sorted().unwrap(), &sorted);
        assert_same_value(x.min().unwrap().unwrap(), sorted[0]);
        assert_eq!(gpuvec::Rng::new(1).uniform::<T>(ctx(), 100_000).max().unwrap(), Some(T::ONE - T::EPSILON / T::from_f32(2.0)));
    });
}

#[cfg(feature = "tracing")]
#[test]
fn tracing_sees_compiles_launches_and_transfers() {
    use std::sync::{Arc, Mutex};

    use tracing::span::{Attributes, Id};
    use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

    struct Names(Arc<Mutex<Vec<&'static str>>>);
    impl<S: tracing::Subscriber> Layer<S> for Names {
        fn on_new_span(&self, span: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
            self.0.lock().unwrap().push(span.metadata().name());
        }
    }
    if child_role().is_none() {
        // Alone in a process, as `tracing` caches across threads whether anyone listens.
        pass(&mut child("traced"));
        return;
    }
    let names = Arc::<Mutex<Vec<_>>>::default();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(Names(names.clone())), || {
        assert_same_bits(&(GpuVec::from_slice(&fresh_context(), &[1]).unwrap() + 1), &[2]);
    });
    assert_eq!(*names.lock().unwrap(), ["upload", "compile", "launch", "download"]);
}

#[cfg(feature = "tracing")]
#[test]
fn a_tracing_callback_can_use_the_context_and_wait_for_a_thread_that_does() {
    use std::sync::OnceLock;

    use tracing::span::{Attributes, Id};
    use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

    struct Busy(GpuVec<i32>, OnceLock<()>);
    impl<S: tracing::Subscriber> Layer<S> for Busy {
        fn on_new_span(&self, _: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
            let Some(()) = self.1.get() else { return };
            let work = || assert_same_bits(&(&self.0 * 3), &[21]);
            work();
            std::thread::scope(|scope| drop(scope.spawn(work)));
            self.0.context().finish().unwrap();
        }
    }
    if child_role().is_none() {
        pass(&mut child("traced"));
        return;
    }
    // A launch's span is open for as long as the host's kernel runs, or a profile waits for a device's.
    let ctx = builder().profile(true).build().unwrap();
    let busy = Busy(GpuVec::from_slice(&ctx, &[7]).unwrap(), OnceLock::new());
    let dispatch = tracing::Dispatch::new(tracing_subscriber::registry().with(busy));
    tracing::dispatcher::with_default(&dispatch, || {
        // A span that another thread meets first would stay silent.
        assert_same_bits(&(GpuVec::from_slice(&ctx, &[1]).unwrap() - 1), &[0]);
        dispatch.downcast_ref::<Busy>().unwrap().1.set(()).unwrap();
        assert_same_bits(&(GpuVec::from_slice(&ctx, &[1, 2]).unwrap() + 1), &[2, 3]);
    });
    assert_eq!(ctx.stats().launches, 2 + 2 * 4, "two for each span");
}
