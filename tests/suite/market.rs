//! Matrix Market files.

use std::io::Write;
use std::path::Path;

use gpuvec::testing::assert_array_same_bits;
use gpuvec::{ErrorKind, GpuArray, GpuCsr, GpuVec, Number, Result};

use crate::support::*;

const COORDINATE: &str = "%%MatrixMarket matrix coordinate";
const ARRAY: &str = "%%MatrixMarket matrix array";

type Triplets<T> = Vec<(usize, usize, T)>;

fn triplets<T: Number>(matrix: &GpuCsr<T>) -> Triplets<T> {
    let (offsets, columns, values) = matrix.to_parts();
    let offsets = offsets.to_vec().unwrap();
    let entries = (0..).zip(columns.to_vec().unwrap()).zip(values.to_vec().unwrap());
    let row = |entry| offsets.partition_point(|&offset| offset <= entry) - 1;
    entries.map(|((entry, column), value)| (row(entry), column as usize, value)).collect()
}

fn load<T: Number>(banner: &str, rest: &str) -> Result<Triplets<T>> {
    load_bytes(format!("{COORDINATE} {banner}\n{rest}").as_bytes())
}

fn load_bytes<T: Number>(bytes: &[u8]) -> Result<Triplets<T>> {
    with_file("a.mtx", bytes, |path| GpuCsr::load_matrix_market(ctx(), path)).map(|matrix| triplets(&matrix))
}

fn gzipped(text: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

/// As a sparse matrix and as an array.
#[track_caller]
fn assert_file_holds<T: Number, const N: usize>(path: &Path, rows: &[[T; N]]) {
    let dense = GpuArray::<T>::load_matrix_market(ctx(), path).unwrap();
    assert_eq!((dense.shape(), &dense.to_vec().unwrap()[..]), (&[rows.len(), N][..], rows.as_flattened()));
    let sparse = GpuCsr::<T>::load_matrix_market(ctx(), path).unwrap();
    let mut elements = vec![[T::zero(); N]; sparse.shape()[0]];
    triplets(&sparse).into_iter().for_each(|(row, column, value)| elements[row][column] = value);
    assert_eq!((sparse.shape()[1], &elements[..]), (N, rows));
}

/// Plain and compressed. A `/` ends a line.
#[track_caller]
fn assert_holds<T: Number, const N: usize>(text: &str, rows: &[[T; N]]) {
    let text = text.replace('/', "\n");
    with_file("a.mtx", &text, |path| assert_file_holds(path, rows));
    with_file("a.MTX.GZ", gzipped(text.as_bytes()), |path| assert_file_holds(path, rows));
}

#[test]
fn the_array_format_goes_column_by_column() {
    assert_holds(&format!("{ARRAY} real general/2 1/1/2"), &[[1.0f32], [2.0]]);
    assert_holds(&format!("{ARRAY} integer general/2 3/1/2/0/4/5/6"), &[[1, 0, 5], [2, 4, 6]]);
    assert_holds(&format!("{ARRAY} integer symmetric/3 3/1/2/3/4/5/6"), &[[1, 2, 3], [2, 4, 5], [3, 5, 6]]);
    assert_holds(&format!("{ARRAY} integer skew-symmetric/3 3/1/2/3"), &[[0, -1, -2], [1, 0, -3], [2, 3, 0]]);
    assert_holds(&format!("{ARRAY} integer skew-symmetric/1 1"), &[[0]]);
    assert_holds::<i32, 3>(&format!("{ARRAY} integer general/0 3"), &[]);
    #[cfg(feature = "complex")]
    {
        let z = num_complex::Complex32::new;
        let rows = [[z(1.0, 0.0), z(2.0, -3.0)], [z(2.0, 3.0), z(4.0, 0.0)]];
        assert_holds(&format!("{ARRAY} complex hermitian/2 2/1 0/2 3/4 0"), &rows);
    }
    assert_eq!(load_bytes(format!("{ARRAY} real general\n2 1\n0\n2").as_bytes()).unwrap(), [(1, 0, 2.0f32)]);
}

#[test]
fn a_row_or_a_column_is_also_a_vector() {
    let load = |text: String| with_file("b.mtx", text, |path| GpuVec::<f32>::load_matrix_market(ctx(), path));
    assert_same_bits(&load(format!("{ARRAY} real general\n2 1\n-0\n2")).unwrap(), &[-0.0, 2.0]);
    assert_same_bits(
        &load(format!("{COORDINATE} real general\n1 3 2\n1 2 5\n1 2 1")).unwrap(),
        &[0.0, 6.0, 0.0],
    );
    assert_error(load(format!("{COORDINATE} real general\n2 3 0")), ErrorKind::Io, &["[2, 3]", "GpuArray"]);
}

#[test]
fn other_programs_spellings_load() {
    assert_holds(&format!("{COORDINATE} unsigned-integer general/2 2 2/1 2 3/2 1 7"), &[[0u32, 3], [7, 0]]);
    assert_holds(
        &format!("{COORDINATE} real skew-symmetric/2 2 2/1 1 0/2 1 2"),
        &[[0.0f32, -2.0], [2.0, 0.0]],
    );
    assert_holds(
        "%MatrixMarket matrix coordinate pattern symmetric/3 3 2/2 1/3 1",
        &[[0, 1, 1], [1, 0, 0], [1, 0, 0]],
    );
    assert_holds(&format!("{COORDINATE} double general/2 2 1/1 2 3.5"), &[[0.0f32, 3.5], [0.0, 0.0]]);
    assert_holds(
        &format!("{ARRAY} real general/1 3/1.5D+02/+25d-1/-Infinity"),
        &[[150.0, 2.5, f32::NEG_INFINITY]],
    );
    assert_holds(&format!("{ARRAY} unsigned-integer general/1 1/{}", u64::MAX), &[[u64::MAX]]);
    assert_holds(&format!("{ARRAY} integer general/%{}/1 1/7", "long ".repeat(500_000)), &[[7]]);
}

#[test]
fn files_that_scipy_wrote() {
    with_file("a.mtx", include_bytes!("../data/scipy/uint32.mtx"), |path| {
        assert_file_holds(path, &[[0u32, 3], [7, 0]])
    });
    with_file("a.mtx", include_bytes!("../data/scipy/skew.mtx"), |path| {
        assert_file_holds(path, &[[0.0f32, -1.0, -2.0], [1.0, 0.0, -3.0], [2.0, 3.0, 0.0]]);
    });
    with_file("a.mtx.gz", include_bytes!("../data/scipy/product.mtx.gz"), |path| {
        assert_file_holds(path, &[[8.0f32, 1.0, 10.0, 2.0], [12.0, 0.0, 15.0, 0.0], [15.0, 4.0, 0.0, 8.0]]);
    });
}

#[test]
fn every_field_and_symmetry_is_read() {
    assert_eq!(load("real general", "2 3 2\n2 3 -.5E+1\n1 1 2\n").unwrap(), [(0, 0, 2.0), (1, 2, -5.0f32)]);
    assert_eq!(
        load("real symmetric", "2 2 2\n1 1 3\n2 1 0.1").unwrap(),
        [(0, 0, 3.0), (0, 1, 0.1), (1, 0, 0.1f64)]
    );
    assert_eq!(load("integer skew-symmetric", "2 2 1\n2 1 7\n").unwrap(), [(0, 1, -7), (1, 0, 7i8)]);
    assert_eq!(load("integer general", "1 1 1\n1 1 7\n").unwrap(), [(0, 0, 7.0f32)]);
    assert_eq!(load("pattern symmetric", "2 2 1\n2 1\n").unwrap(), [(0, 1, 1), (1, 0, 1u8)]);
    assert_eq!(load::<f32>("real general", "4 5 0\n").unwrap(), []);
    #[cfg(feature = "complex")]
    {
        let (z, text) = (num_complex::Complex32::new(1.0, 2.0), "2 2 1\n2 1 1 2\n");
        assert_eq!(load("complex hermitian", text).unwrap(), [(0, 1, z.conj()), (1, 0, z)]);
        assert_eq!(load("complex general", text).unwrap(), [(1, 0, num_complex::Complex64::new(1.0, 2.0))]);
    }
}

#[test]
fn a_file_as_an_editor_saves_it_is_the_same_matrix() {
    let text = b"\xef\xbb\xbf%%MatrixMarket  Matrix Coordinate REAL general\r\n% caf\xe9\r\n\r\n \t2 2\t2 \r\n\r\n1 2 5\r\n%\r\n2 1 6\r\n\r\n";
    assert_eq!(load_bytes(text).unwrap(), [(0, 1, 5.0), (1, 0, 6.0f32)]);
}

#[test]
fn a_bad_file_is_an_error_that_names_the_cause() {
    for (banner, rest, cause) in [
        ("real general", "% nothing\n", "ends before its size line"),
        ("real general", "2 2\n", "line 2"),
        ("real general", "2 2 3\n1 1 1\n", "has 1 entries"),
        ("real general", "2 2 1\n1 1 1\n2 2 2\n", "size line says 1"),
        ("real general", "2 2 3\n1 1 1\n\n2 2 1,5\n1 2 1\n", "line 5"),
        ("real general", "2 2 1\n0 1 1\n", "\"0 1 1\""),
        ("real general", "2 2 1\n1 3 1\n", "row 1 and column 3"),
        ("real symmetric", "2 3 1\n1 3 1\n", "2 rows and 3 columns"),
        ("pattern skew-symmetric", "2 2 0\n", "does not allow"),
        ("real skew-symmetric", "2 2 1\n1 1 3\n", "zeros on its diagonal"),
        ("real general", "2 2 1\n1 1 1 2\n", "one real number"),
        ("integer general", "2 2 1\n1 1 1.5\n", "one integer"),
        ("pattern general", "2 2 1\n1 1 1\n", "no value"),
        ("float general", "2 2 0\n", "\"float\" is not one of [\"real\""),
    ] {
        assert_error(load::<f32>(banner, rest), ErrorKind::Io, &[cause]);
    }
    assert_error(load_bytes::<f32>(b""), ErrorKind::Io, &["must start with"]);
    for (rest, cause) in [
        ("real general\n2 1 2\n1\n2\n", "an array's rows and columns"),
        ("real general\n2 2\n1\n2\n3\n", "has 3 entries, but its size line asks for 4"),
        ("real symmetric\n2 2\n1\n2\n2\n3\n", "size line says 3"),
        ("pattern general\n1 1\n", "does not allow"),
    ] {
        assert_error(load_bytes::<f32>(format!("{ARRAY} {rest}").as_bytes()), ErrorKind::Io, &[cause]);
    }
    assert_error(load::<i32>("real general", "1 1 0\n"), ErrorKind::InvalidInput, &["real", "i32"]);
    assert_error(load::<f64>("complex general", "1 1 0\n"), ErrorKind::InvalidInput, &["complex", "f64"]);
    assert_error(GpuCsr::<f32>::load_matrix_market(ctx(), "no such.mtx"), ErrorKind::Io, &["no such.mtx"]);
    let huge = load::<f32>("real general", "18446744073709551615 1 0\n");
    assert_error(huge, ErrorKind::OutOfMemory, &["rows"]);
}

#[test]
fn a_value_out_of_range_is_an_error_that_names_its_line_or_place() {
    #[track_caller]
    fn refuse<T: Number>(rest: &str, parts: &[&str]) {
        with_file("a.mtx", format!("{COORDINATE} {rest}").replace('/', "\n"), |path| {
            assert_error(GpuCsr::<T>::load_matrix_market(ctx(), path), ErrorKind::InvalidInput, parts);
            assert_error(GpuArray::<T>::load_matrix_market(ctx(), path), ErrorKind::InvalidInput, parts);
        });
    }
    refuse::<f32>("real general/1 1 1//1 1 1e39", &["line 4", "1e39", "f32"]);
    refuse::<f64>("real general/1 1 1/1 1 -1D309", &["line 3", "f64"]);
    refuse::<u8>("integer general/1 1 1/1 1 256", &["line 3", "\"1 1 256\"", "u8"]);
    refuse::<u64>(&format!("integer general/1 1 1/1 1 1{}", "0".repeat(40)), &["line 3", "u64"]);
    refuse::<u8>("integer skew-symmetric/2 2 1/2 1 1", &["line 3", "negative", "u8"]);
    refuse::<i64>("integer skew-symmetric/2 2 1/2 1 -9223372036854775808", &["line 3", "negative"]);
    refuse::<u8>("integer general/2 2 2/2 1 200/2 1 100", &["200 and 100 at row 2 and column 1", "u8"]);
    refuse::<i8>("integer symmetric/2 2 2/2 1 -100/1 2 -100", &["-100 and -100 at row 1 and column 2"]);
    refuse::<f32>("real general/1 1 2/1 1 3e38/1 1 3e38", &["row 1 and column 1", "f32"]);
    #[cfg(feature = "half")]
    refuse::<half::f16>("integer general/1 1 1/1 1 70000", &["line 3", "f16"]);
    #[cfg(feature = "complex")]
    refuse::<num_complex::Complex32>("complex general/1 1 1/1 1 inf 1e39", &["line 3"]);

    // Rounding is no error, and neither is an infinity that the file spells out.
    let rest = "1 3 4\n1 1 1e-60\n1 2 inf\n1 2 1\n1 3 3.4028235e38";
    assert_eq!(load("real general", rest).unwrap(), [(0, 0, 0.0), (0, 1, f32::INFINITY), (0, 2, f32::MAX)]);
}

#[test]
fn a_size_line_that_cannot_fit_is_refused_before_its_entries_are_read() {
    let ctx = builder().memory_limit(1_000_001).build().unwrap();
    let most = usize::MAX;
    for start in [
        format!("{COORDINATE} real general\n200000000 2 1"),
        format!("{COORDINATE} real general\n1000 1000 125000"),
        format!("{COORDINATE} real symmetric\n{most} {most} {most}"),
        format!("{ARRAY} real general\n501 501"),
        format!("{ARRAY} real symmetric\n{most} {most}"),
    ] {
        with_file("a.mtx.gz", gzipped(format!("{start}\nnever read").as_bytes()), |path| {
            assert_error(
                GpuCsr::<f32>::load_matrix_market(&ctx, path),
                ErrorKind::OutOfMemory,
                &["a.mtx.gz"],
            );
            assert_error(
                GpuArray::<f32>::load_matrix_market(&ctx, path),
                ErrorKind::OutOfMemory,
                &["a.mtx.gz"],
            );
        });
    }
    assert_eq!(ctx.stats().allocations, 0);
    let endless = gzipped(format!("{ARRAY} real general\n1 1\n{}", "1".repeat(3 << 20)).as_bytes());
    let refused = with_file("a.mtx.gz", endless, |path| GpuCsr::<f32>::load_matrix_market(&ctx, path));
    assert_error(refused, ErrorKind::Io, &["line 3", "over 1048576 bytes"]);
}

#[test]
fn a_damaged_compressed_file_never_gives_other_entries() {
    let whole = gzipped(format!("{ARRAY} integer general\n2 1\n123\n456\n").as_bytes());
    let load =
        |bytes: &[u8]| with_file("a.mtx.gz", bytes, |path| GpuVec::<i32>::load_matrix_market(ctx(), path));
    for at in 0..whole.len() {
        assert_error(load(&whole[..at]), ErrorKind::Io, &["a.mtx.gz"]);
        let mut damaged = whole.clone();
        damaged[at] ^= 1;
        load(&damaged).iter().for_each(|loaded| assert_same_bits(loaded, &[123, 456]));
    }
}

fn check_round_trips<T: Number>() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    for case in 0..if on_host() { 40 } else { 2 } {
        let path = folder.path().join(["a.mtx", "a.mtx.gz"][case % 2]);
        let shape = [rng.usize(..20), rng.usize(..20)];
        let values = normal(&wild::<T>(shape[0] * shape[1], case as u64));
        upload(&values).reshape(shape).save_matrix_market(&path).unwrap();
        assert_array_same_bits(&GpuArray::load_matrix_market(ctx(), &path).unwrap(), shape, &values);
        upload(&values).save_matrix_market(&path).unwrap();
        assert_same_bits(&GpuVec::load_matrix_market(ctx(), &path).unwrap(), &values);

        let all = values.iter().enumerate().map(|(n, &value)| (n / shape[1], n % shape[1], value));
        let stored: Triplets<T> = all.filter(|_| rng.bool()).collect();
        GpuCsr::from_triplets(ctx(), shape, &stored).unwrap().save_matrix_market(&path).unwrap();
        let loaded = GpuCsr::<T>::load_matrix_market(ctx(), &path).unwrap();
        // As text, in which NaNs are equal and zeros have signs.
        assert_eq!(format!("{:?}", (loaded.shape(), triplets(&loaded))), format!("{:?}", (shape, stored)));
    }
}

for_types!(a_saved_matrix_loads_with_the_same_bits: i8 i64 u16 u64 f32 f64 => check_round_trips::<T>());

#[cfg(all(feature = "complex", feature = "half"))]
#[test]
fn so_do_complex_numbers_and_halves() {
    check_round_trips::<num_complex::Complex32>();
    if on_host() {
        check_round_trips::<num_complex::Complex64>();
        check_round_trips::<half::f16>();
        check_round_trips::<half::bf16>();
    }
}

#[test]
fn a_saved_file_is_in_the_formats_plainest_form() {
    let text = |save: &dyn Fn(&Path) -> Result<()>| {
        with_file("a.mtx", "", |path| save(path).map(|()| std::fs::read_to_string(path).unwrap()))
    };
    let sparse = GpuCsr::from_triplets(ctx(), [2, 3], &[(1, 0, 0.1f32), (0, 2, -2.0)]).unwrap();
    assert_eq!(
        text(&|path| sparse.save_matrix_market(path)).unwrap(),
        format!("{COORDINATE} real general\n2 3 2\n1 3 -2.0\n2 1 0.10000000149011612\n")
    );
    let dense = upload(&[1u64, 2, 3, 4]).reshape([2, 2]);
    assert_eq!(
        text(&|path| dense.save_matrix_market(path)).unwrap(),
        format!("{ARRAY} integer general\n2 2\n1\n3\n2\n4\n")
    );
    let cube = text(&|path| dense.insert_axis(0).save_matrix_market(path));
    assert_error(cube, ErrorKind::InvalidInput, &["two axes", "[1, 2, 2]"]);
}
