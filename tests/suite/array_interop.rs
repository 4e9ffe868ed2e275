//! Arrays with other crates' types and NumPy's files. `--all-features` runs all of these.

#[cfg(feature = "approx")]
#[test]
fn approx_compares_shapes_and_every_element() {
    use crate::support::upload;
    let [x, near] = [100.0f32, 100.00001].map(|last| upload(&[1.0, 2.0, 3.0, last]).reshape([2, 2]));
    approx::assert_relative_eq!(x, near);
    approx::assert_ulps_eq!(x, near);
    approx::assert_abs_diff_ne!(x, near);
    approx::assert_abs_diff_eq!(x, near, epsilon = 1e-4);
    assert!(x != near && x != x.t() && x.t() == upload(&[1.0, 3.0, 2.0, 100.0]).reshape([2, 2]));
    for reshaped in [x.reshape([4]), x.reshape([1, 4]), x.insert_axis(0)] {
        assert!(x != reshaped);
        approx::assert_abs_diff_ne!(x, reshaped);
        approx::assert_relative_ne!(x, reshaped);
        approx::assert_ulps_ne!(x, reshaped);
    }
    assert!(x.slice(..0) != x.slice((.., ..0)));
}

#[cfg(feature = "approx-05")]
#[test]
fn so_does_approx_05() {
    use crate::support::upload;
    let [x, near] = [100.0f32, 100.00001].map(|last| upload(&[1.0, 2.0, 3.0, last]));
    approx_05::assert_relative_eq!(x, near);
    approx_05::assert_abs_diff_ne!(x, near);
    approx_05::assert_ulps_eq!(x.reshape([2, 2]), near.reshape([2, 2]));
    approx_05::assert_relative_ne!(x.reshape([2, 2]), x.reshape([4]));
}

#[cfg(feature = "ndarray-016")]
#[test]
fn ndarray_016_goes_both_ways() {
    use gpuvec::{GpuArray, GpuVec};
    use ndarray_016::{Array1, Array2, array};

    use crate::support::ctx;
    let matrix = array![[1, 2, 3], [4, 5, 6]];
    let turned = GpuArray::from_ndarray_016(ctx(), matrix.t()).unwrap();
    assert_eq!(turned.to_ndarray_016().unwrap(), matrix.t().into_dyn());
    let column = GpuVec::from_ndarray_016(ctx(), matrix.column(1)).unwrap();
    assert_eq!(column.to_ndarray_016().unwrap(), array![2, 5]);
    assert_eq!(Array2::try_from(GpuArray::try_from(&matrix).unwrap()).unwrap(), matrix);
    assert_eq!(Array1::try_from(&GpuVec::try_from(matrix.row(1)).unwrap()).unwrap(), array![4, 5, 6]);
}

#[cfg(feature = "ndarray")]
mod ndarrays {
    use gpuvec::testing::assert_array_same_bits;
    use gpuvec::{Context, ErrorKind, GpuArray, GpuVec};
    use ndarray::{Array, Array2, Array3, ArrayD, ArrayView, ShapeBuilder, arr0, array, s};

    use crate::support::*;

    #[test]
    fn views_of_any_dimension_and_stride_go_both_ways() {
        let cube = Array::from_iter(0..24).into_shape_with_order((2, 3, 4)).unwrap();
        let (scalar, column) = (arr0(7), cube.slice(s![0, ..;-1, ..1]));
        let views = [
            cube.view().into_dyn(),
            cube.t().into_dyn(),
            cube.view().permuted_axes([1, 2, 0]).into_dyn(),
            cube.slice(s![..;-1, 1.., ..;2]).into_dyn(),
            cube.slice(s![.., ..0, ..]).into_dyn(),
            cube.view().into_shape_with_order(vec![1, 2, 1, 3, 2, 1, 2, 1]).unwrap(),
            column.broadcast(vec![2, 3, 5]).unwrap(),
            column.broadcast(vec![0, 3, 5]).unwrap(),
            scalar.view().into_dyn(),
            scalar.broadcast(vec![2, 2]).unwrap(),
            ArrayView::from_shape(vec![3, 2].strides(vec![1, 1]), &[1, 2, 3, 4]).unwrap(),
        ];
        for view in views {
            let array = GpuArray::from_ndarray(ctx(), &view).unwrap();
            assert_array_same_bits(&array, view.shape(), &view.iter().copied().collect::<Vec<_>>());
            assert_eq!(array.to_ndarray().unwrap(), view);
        }
    }

    #[test]
    fn a_reference_is_taken_and_so_is_whatever_converts_to_a_view() {
        use ndarray::{ArrayRef1, ArrayRef2, AsArray, Ix2};
        fn generic<'a>(array: impl AsArray<'a, i32>) -> GpuVec<i32> {
            GpuVec::from_ndarray(ctx(), array).unwrap()
        }
        let (owned, line) = (array![[1, 2], [3, 4]], array![5, 6]);
        let (matrix, vector): (&ArrayRef2<i32>, &ArrayRef1<i32>) = (&owned, &line);
        for array in [
            GpuArray::from_ndarray(ctx(), matrix),
            GpuArray::try_from(matrix),
            GpuArray::from_ndarray::<Ix2>(ctx(), &owned),
            GpuArray::from_ndarray(ctx(), &[[1, 2], [3, 4]]),
        ] {
            assert_array_same_bits(&array.unwrap(), [2, 2], &[1, 2, 3, 4]);
        }
        let slice = GpuVec::from_ndarray(ctx(), &[5, 6]);
        for v in [GpuVec::from_ndarray(ctx(), vector), GpuVec::try_from(vector), slice, Ok(generic(&line))] {
            assert_same_bits(&v.unwrap(), &[5, 6]);
        }
    }

    #[test]
    fn a_broadcast_view_uploads_only_its_distinct_elements() {
        let (ctx, column, scalar) = (fresh_context(), array![[1], [2], [3]], arr0(7));
        let constant = GpuVec::from_ndarray(&ctx, scalar.broadcast(1 << 30).unwrap()).unwrap();
        assert_eq!((constant.len(), ctx.stats().bytes_peak), (1 << 30, 0));
        let array = GpuArray::from_ndarray(&ctx, column.broadcast((1 << 14, 3, 1 << 14)).unwrap()).unwrap();
        assert_eq!(array.get([9999, 2, 777]).unwrap(), 3);
        assert!(ctx.stats().bytes_peak <= 512, "{:?}", ctx.stats());
    }

    #[test]
    fn conversions_use_the_global_context_and_check_the_axes() {
        let matrix = array![[1, 2, 3], [4, 5, 6]];
        for array in [GpuArray::try_from(&matrix), GpuArray::try_from(matrix.clone())].map(Result::unwrap) {
            assert_eq!(array.context(), &Context::global().unwrap());
            assert_eq!(Array2::try_from(&array).unwrap(), matrix);
            assert_error(Array3::try_from(&array), ErrorKind::InvalidInput, &["[2, 3]", "Array3"]);
            assert_eq!(ArrayD::try_from(array.t()).unwrap(), matrix.t().into_dyn());
        }
    }

    #[test]
    fn shapes_past_either_crates_limits_are_refused() {
        let deep = ArrayD::<u8>::zeros(vec![1; 9]);
        assert_error(
            GpuArray::from_ndarray(ctx(), &deep),
            ErrorKind::InvalidInput,
            &["9 axes", "limit is 8"],
        );
        let wide = GpuArray::<u8>::zeros(ctx(), [0, usize::MAX]);
        assert_error(wide.to_ndarray(), ErrorKind::InvalidInput, &[&usize::MAX.to_string()]);
        let overlapping = ArrayView::from_shape(vec![180; 8].strides(vec![1; 8]), &[0u64; 1440]).unwrap();
        assert_error(GpuArray::from_ndarray(ctx(), overlapping), ErrorKind::OutOfMemory, &["[180, 180,"]);
    }
}

#[cfg(feature = "serde")]
mod serde {
    use gpuvec::GpuArray;
    use gpuvec::testing::assert_array_same_bits;

    use crate::support::*;

    #[test]
    fn the_form_has_a_version_a_shape_and_row_major_data() {
        let matrix = upload(&[1, 2, 3, 4, 5, 6]).reshape([2, 3]);
        let cases: [(_, &str, &[usize], &[i32]); 3] = [
            (matrix.t(), r#"{"version":1,"shape":[3,2],"data":[1,4,2,5,3,6]}"#, &[3, 2], &[1, 4, 2, 5, 3, 6]),
            (matrix.slice((1, 1)), r#"{"version":1,"shape":[],"data":[5]}"#, &[], &[5]),
            (matrix.slice(..0), r#"{"version":1,"shape":[0,3],"data":[]}"#, &[0, 3], &[]),
        ];
        for (array, text, shape, data) in cases {
            assert_eq!(serde_json::to_string(&array).unwrap(), text);
            assert_array_same_bits(&serde_json::from_str(text).unwrap(), shape, data);
        }
        // As formats without names for fields give it.
        assert_array_same_bits(&serde_json::from_str("[1, [1, 2], [7, 8]]").unwrap(), [1, 2], &[7, 8]);
    }

    /// Only on x86-64, as an emulator of another processor ignores the cap.
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    #[test]
    fn a_sequence_that_outgrows_the_memory_is_an_error() {
        use serde::de::{Deserialize, value};
        if child_role().is_none() {
            return drop(pass(&mut child("capped")));
        }
        let cap = libc::rlimit { rlim_cur: 400_000_001, rlim_max: 400_000_001 };
        // SAFETY: the call only reads `cap`.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &cap) }, 0);
        let long = value::SeqDeserializer::<_, value::Error>::new(std::iter::repeat_n(1u64, 1 << 26));
        let message = gpuvec::GpuVec::<u64>::deserialize(long).unwrap_err().to_string();
        assert!(message.contains("the host has no room"), "{message}");
    }

    #[test]
    fn a_bad_form_is_named() {
        for (text, part) in [
            (r#"{"version":1,"shape":[2,3],"data":[1,2]}"#, "[2, 3] has 6 elements, but the data has 2"),
            (r#"{"version":2,"shape":"new"}"#, "version 2, but this gpuvec reads version 1"),
            (r#"{"shape":[1],"data":[1]}"#, "missing field `version`"),
            (r#"{"version":1,"shape":[1,1,1,1,1,1,1,1,1],"data":[1]}"#, "9 axes"),
            (r#"{"version":1,"shape":[4294967295,4294967295,2],"data":[]}"#, "more elements than a usize"),
        ] {
            let message = serde_json::from_str::<GpuArray<i32>>(text).unwrap_err().to_string();
            assert!(message.contains(part), "{message}");
        }
    }
}

#[cfg(feature = "npy")]
mod npy {
    use gpuvec::testing::assert_array_same_bits;
    use gpuvec::{Element, ErrorKind, GpuArray, GpuVec, Result};

    use crate::interop::npy::with_header;
    use crate::support::*;

    macro_rules! file {
        ($name:literal) => {
            &include_bytes!(concat!("../data/", $name))[..]
        };
    }

    fn read<T: Element>(file: &[u8]) -> Result<GpuArray<T>> {
        GpuArray::read_npy(ctx(), file)
    }

    fn load_npz<T: Element>(archive: &[u8], name: &str) -> Result<GpuArray<T>> {
        with_file("arrays.npz", archive, |path| GpuArray::load_npz(ctx(), path, name))
    }

    #[track_caller]
    fn assert_is_the_cube(array: Result<GpuArray<i16>>) {
        assert_array_same_bits(&array.unwrap(), [2, 3, 4], &(0..24).collect::<Vec<_>>());
    }

    #[test]
    fn files_that_numpy_wrote() {
        assert_is_the_cube(read(file!("cube_i2_v1.npy")));
        assert_is_the_cube(read(file!("fortran_big_i2_v1.npy")));
        assert_array_same_bits(&read(file!("scalar_f8_v1.npy")).unwrap(), [], &[2.5f64]);
        assert_array_same_bits::<f32>(&read(file!("no_rows_f4_v1.npy")).unwrap(), [0, 3], &[]);
        assert_array_same_bits(&read(file!("bool_v1.npy")).unwrap(), [4], &[true, false, true, true]);
    }

    #[test]
    fn fortran_order_is_a_view() {
        let ctx = fresh_context();
        let array = GpuArray::<i16>::read_npy(&ctx, file!("fortran_big_i2_v1.npy")).unwrap();
        array.eval().unwrap();
        assert_eq!((ctx.stats().launches, ctx.stats().allocations), (0, 1));
    }

    #[test]
    fn a_row_or_a_column_is_also_a_vector() {
        for (file, shape) in [(file!("row_f4_v1.npy"), [1, 4]), (file!("column_f4_v1.npy"), [4, 1])] {
            let expected = [1.0f32, 0.0, -2.0, 100.0];
            assert_same_bits(&GpuVec::read_npy(ctx(), file).unwrap(), &expected);
            assert_array_same_bits(&read(file).unwrap(), shape, &expected);
        }
        let cube = GpuVec::<i16>::read_npy(ctx(), file!("cube_i2_v1.npy"));
        assert_error(cube, ErrorKind::Io, &["[2, 3, 4]", "GpuArray"]);
    }

    #[test]
    fn a_saved_array_loads() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.npy");
        for shape in [&[][..], &[5], &[3, 0, 2], &[2, 1, 2, 1, 3, 1, 2, 2]] {
            let xs = wild::<f32>(shape.iter().product(), 1);
            upload(&xs).reshape(shape).save_npy(&path).unwrap();
            assert_array_same_bits(&GpuArray::load_npy(ctx(), &path).unwrap(), shape, &xs);
        }
    }

    #[test]
    fn a_view_is_written_in_numpys_row_major_order() {
        let mut written = Vec::new();
        read::<i16>(file!("fortran_big_i2_v1.npy")).unwrap().write_npy(&mut written).unwrap();
        assert!(written.ends_with(file!("cube_i2_v1.npy").last_chunk::<48>().unwrap()));
        assert_is_the_cube(read(&written));
    }

    #[test]
    fn bad_shapes_are_named() {
        assert_error(read::<u8>(file!("nine_axes_u1_v1.npy")), ErrorKind::Io, &["9 axes", "limit is 8"]);
        let refuse =
            |shape, part| assert_error(read::<f32>(&with_header("'<f4'", shape, 0)), ErrorKind::Io, &[part]);
        refuse("(2, 2)", "claims 4 elements (16 bytes), but 12 bytes follow");
        refuse("(2147483648, 2147483648)", "claims 4611686018427387904 elements");
        refuse("(4294967296, 0, 4294967296)", "[4294967296, 0, 4294967296]");
        refuse("(4294967296, 4294967296, 4294967296)", "more elements than a usize");
        refuse("(-1, 2)", "'shape' of integers");
        refuse("(18446744073709551616,)", "'shape' of integers");
    }

    #[test]
    fn elements_that_cannot_fit_are_refused_unread() {
        use std::io::Read;
        let ctx = builder().memory_limit(1_000_001).build().unwrap();
        for len in [250_001, 1u64 << 61] {
            let header = with_header("'<f4'", &format!("({len},)"), 0);
            let mut endless = header.chain(std::io::repeat(0).take(u64::MAX));
            let claim = format!("claims {len} elements");
            assert_error(GpuArray::<f32>::read_npy(&ctx, &mut endless), ErrorKind::OutOfMemory, &[&claim]);
            assert!(u64::MAX - endless.get_ref().1.limit() <= 1 << 16);
        }
        let refused =
            with_file("a.npz", file!("zeros.npz"), |path| GpuArray::<u8>::load_npz(&ctx, path, "arr_0"));
        assert_error(refused, ErrorKind::OutOfMemory, &["arr_0.npy in", "claims 1000002 elements"]);
        assert_eq!(ctx.stats().allocations, 0);
    }

    #[test]
    fn a_saved_archive_has_each_array_under_its_name() {
        with_file("saved.npz", "old", |path| {
            let (matrix, mask) = (upload(&[1i16, 2, 3, 4, 5, 6]).reshape([2, 3]), upload(&[true, false]));
            for (name, part) in
                [("a", "two arrays"), ("../b", "slash"), ("", "not 0"), (&"n".repeat(70_000), "70000")]
            {
                let saved = gpuvec::save_npz(path, &[("a", &matrix), (name, &mask)]);
                assert_error(saved, ErrorKind::InvalidInput, &[part]);
            }
            assert_eq!(std::fs::read(path).unwrap(), b"old");
            let total = matrix.sum_on_device().unwrap();
            gpuvec::save_npz(path, &[("größe t", &matrix.t()), ("mask", &mask), ("total", &total)]).unwrap();
            assert_array_same_bits(
                &GpuArray::load_npz(ctx(), path, "größe t").unwrap(),
                [3, 2],
                &[1i16, 4, 2, 5, 3, 6],
            );
            assert_array_same_bits(&GpuArray::load_npz(ctx(), path, "mask").unwrap(), [2], &[true, false]);
            assert_array_same_bits(&GpuArray::load_npz(ctx(), path, "total").unwrap(), [], &[21i16]);
        });
    }

    #[test]
    fn archives_that_numpy_wrote() {
        for archive in [file!("stored.npz"), file!("deflated.npz")] {
            for name in ["cube", "cube.npy", "fortran"] {
                assert_is_the_cube(load_npz(archive, name));
            }
            assert_array_same_bits(&load_npz(archive, "arr_0").unwrap(), [], &[2.5f64]);
        }
    }

    #[test]
    fn bad_archives_and_names_are_named() {
        let refuse = |archive, name, parts: &[&str]| {
            assert_error(load_npz::<i16>(archive, name), ErrorKind::Io, parts)
        };
        refuse(
            file!("stored.npz"),
            "cub",
            &[r#"arrays.npz has no array "cub""#, r#"["arr_0", "cube", "fortran"]"#],
        );
        refuse(file!("many.npz"), "cube", &["arr_52", "] and 3 more"]);
        refuse(file!("deflated.npz"), "arr_0", &["arr_0.npy in ", "<f8", "i16"]);
        refuse(file!("cube_i2_v1.npy"), "cube", &["arrays.npz is not a valid .npz file"]);
        refuse(file!("malformed.npz"), "huge", &["claims 1152921504606846976 elements", "0 bytes follow"]);
        refuse(file!("malformed.npz"), "aes", &["aes.npy in ", "is not a valid .npy file"]);
        assert_error(
            GpuArray::<i16>::load_npz(ctx(), "missing.npz", "cube"),
            ErrorKind::Io,
            &["missing.npz"],
        );
    }

    #[test]
    fn a_damaged_archive_never_gives_other_elements() {
        for archive in [file!("stored.npz"), file!("deflated.npz")] {
            for at in 0..archive.len() {
                let mut damaged = archive.to_vec();
                damaged[at] ^= 0x11;
                match load_npz(&damaged, "cube") {
                    Err(error) => assert_eq!(error.kind(), ErrorKind::Io, "{error}"),
                    loaded => assert_is_the_cube(loaded),
                }
            }
        }
    }
}
