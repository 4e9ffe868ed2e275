//! Shapes, checks, loops and costs of the calls.

use gpuvec::ErrorKind::{InvalidInput, Singular};
use gpuvec::{GpuVec, Norm, Triangle, record, try_iterate};

use super::*;

fn array<T: gpuvec::Element, const N: usize>(shape: [usize; N], elements: &[T]) -> GpuArray<T> {
    GpuArray::from_slice(ctx(), shape, elements).unwrap()
}

#[test]
fn empty_matrices_and_batches_work() {
    for shape @ [batch, rows, columns] in [[2, 0, 0], [0, 3, 3], [2, 0, 3], [2, 3, 0], [0, 40, 50]] {
        let (a, steps) = (GpuArray::<f32>::ones(ctx(), shape), rows.min(columns));
        let (b, [tall, wide]) =
            (GpuArray::ones(ctx(), [rows, 2]), [[batch, rows, steps], [batch, steps, columns]]);
        let (lu, (q, r), (u, s, vh)) = (a.lu().unwrap(), a.qr().unwrap(), a.svd().unwrap());
        for (left, right) in [(lu.l(), lu.u()), (q, r), (u, vh)] {
            assert_eq!([left.shape(), right.shape(), s.shape()], [&tall[..], &wide, &[batch, steps]]);
        }
        assert_eq!(lu.permutation().to_vec().unwrap(), Vec::from_iter(0..rows as u32).repeat(batch));
        assert_eq!(a.lstsq(&b).unwrap(), GpuArray::zeros(ctx(), [batch, columns, 2]));
        assert_eq!(a.pinv().unwrap().shape(), [batch, columns, rows]);
        assert_eq!(a.matrix_rank().unwrap(), GpuArray::zeros(ctx(), [batch]));
        assert_eq!(a.matrix_norm(Norm::Two).unwrap(), GpuArray::zeros(ctx(), [batch]));
        if rows == columns {
            for result in [a.inv(), a.cholesky(), a.matrix_power(-2), a.eigh().map(|(_, vectors)| vectors)] {
                assert_eq!(result.unwrap(), a);
            }
            for x in [a.solve(&b), a.cholesky_solve(&b), a.solve_triangular(&b, Triangle::Upper)] {
                assert_eq!(x.unwrap().shape(), [batch, rows, 2]);
            }
            assert_eq!(a.det().unwrap(), GpuArray::ones(ctx(), [batch]));
            assert_eq!(a.slogdet().unwrap().1, GpuArray::zeros(ctx(), [batch]));
            assert_eq!(a.cholesky_masked().unwrap().1.to_vec().unwrap(), vec![true; batch]);
        }
    }
    let none = GpuArray::<f32>::zeros(ctx(), [2, 0]);
    assert_eq!(GpuArray::eye(ctx(), 2).solve(&none).unwrap(), none);
}

#[test]
fn batches_broadcast_and_views_are_read_as_they_are() {
    let scales = array([2, 1, 1, 1], &[2.0f32, 4.0]);
    let (a, b) = (array([2, 2], &[0.0, 1.0, 1.0, 1.0]) * scales, GpuVec::iota(ctx(), 6).reshape([3, 2, 1]));
    let x = a.t().solve(&b).unwrap();
    assert_eq!(x, array([2, 3, 2, 1], &[0.5, 0.0, 0.5, 1.0, 0.5, 2.0, 0.25, 0.0, 0.25, 0.5, 0.25, 1.0]));
    if is_in_share(1) {
        assert!((a.lstsq(&b).unwrap() - x).abs().max().unwrap() < Some(1e-5));
    }
}

#[test]
fn mistakes_name_the_shapes() {
    let ones = |shape: &[usize]| GpuArray::<f32>::ones(ctx(), shape);
    let (vector, elsewhere) = (GpuVec::ones(ctx(), 3), GpuArray::ones(&fresh_context(), [2, 1]));
    assert_error(ones(&[3]).qr(), InvalidInput, &["[3]", "two axes"]);
    assert_error(ones(&[2, 3]).inv(), InvalidInput, &["[2, 3]", "square"]);
    assert_error(ones(&[2, 2]).solve(&vector), InvalidInput, &["has 2 rows, and the second 3"]);
    assert_error(ones(&[4, 3, 3]).solve(&vector), InvalidInput, &["batch", "[3, 1]"]);
    assert_error(ones(&[3, 3]).lstsq(&ones(&[3])), InvalidInput, &["[3]", "insert_axis"]);
    assert_error(
        ones(&[4, 3, 3]).solve(&ones(&[5, 3, 1])),
        InvalidInput,
        &["[4, 3, 3]", "[5, 3, 1]", "broadcast"],
    );
    assert_error(ones(&[2, 2]).solve(&elsewhere), InvalidInput, &["different contexts"]);
    assert_error(ones(&[3, 2]).lu().unwrap().solve(&vector), InvalidInput, &["3 x 2", "lstsq"]);
    assert_error(ones(&[1 << 22; 2]).cholesky(), gpuvec::ErrorKind::OutOfMemory, &[]);
}

#[test]
fn a_pivot_with_no_digits_left_names_its_matrix_and_column() {
    let counting = GpuVec::<f32>::iota(ctx(), 9).reshape([3, 3]) + 1.0;
    let (eye, b) = (GpuArray::eye(ctx(), 3), GpuArray::ones(ctx(), [3, 1]));
    let batch = GpuArray::stack(0, &[&eye, &counting, &(&counting * 0.0)]).unwrap();
    for result in [batch.solve(&b), batch.inv(), batch.lu().unwrap().solve(&b), batch.matrix_power(-1)] {
        assert_error(result, Singular, &["matrix [1] of the batch", "column 2"]);
    }
    assert_error(batch.solve_triangular(&b, Triangle::Lower), Singular, &["matrix [2]", "column 0"]);
    let (x, is_good) = batch.solve_masked(&b).unwrap();
    assert_eq!(is_good.to_vec().unwrap(), [true, false, false]);
    compare(&x.to_vec().unwrap(), &[[1.0; 3], [f32::NAN; 3], [f32::NAN; 3]].concat()).unwrap();

    let last = [4.0 + 32.0 * f32::EPSILON, 4.0 + 8.0 * f32::EPSILON, 3.0];
    let batch = array([3, 2, 2], &last.map(|last| [1.0, 2.0, 2.0, last]).concat());
    assert_error(batch.cholesky(), Singular, &["matrix [1]", "not positive definite at column 1"]);
    let (l, is_good) = batch.cholesky_masked().unwrap();
    assert_eq!(is_good.to_vec().unwrap(), [true, false, false]);
    let expected = [[1.0, 0.0, 2.0, (32.0 * f32::EPSILON).sqrt()], [f32::NAN; 4], [f32::NAN; 4]];
    compare(&l.to_vec().unwrap(), &expected.concat()).unwrap();
}

#[test]
fn what_is_read_must_be_finite() {
    for (bad, word) in [(f32::NAN, "NaN"), (f32::NEG_INFINITY, "infinite")] {
        let (a, eye) = (array([2, 2], &[1.0, 0.0, bad, 1.0]), GpuArray::eye(ctx(), 2));
        macro_rules! outcomes {
            ($($call:expr),*) => { [$($call.map(drop)),*] };
        }
        for outcome in outcomes!(
            a.lu(),
            a.inv(),
            a.solve(&eye),
            eye.solve(&a),
            a.solve_masked(&eye),
            a.cholesky(),
            a.t().cholesky_masked().and(a.det()),
            a.cholesky_solve(&eye),
            eye.solve_triangular(&a, Triangle::Upper),
            a.qr(),
            a.eigh(),
            a.eigvalsh(),
            a.svd(),
            a.svdvals(),
            a.lstsq(&eye),
            eye.lstsq(&a),
            a.pinv(),
            a.matrix_rank(),
            a.slogdet(),
            a.det(),
            a.matrix_power(0),
            a.matrix_norm(Norm::One)
        ) {
            assert_error(outcome, InvalidInput, &["element [", word]);
        }
        assert_error(a.qr(), InvalidInput, &["element [1, 0]"]);
        assert_eq!(a.solve_triangular(&eye, Triangle::Upper).unwrap(), eye);
    }
}

#[test]
fn a_matrix_is_symmetric_or_only_a_lower_triangle() {
    for (above, is_taken) in [(2.0f32, true), (2.09, true), (0.0, true), (2.11, false), (-2.0, false)] {
        let a = array([2, 2], &[4.0, above, 2.0, 10.0]);
        if is_taken {
            assert_eq!(a.cholesky().unwrap().to_vec().unwrap(), [2.0, 0.0, 1.0, 3.0]);
            assert!((a.eigvalsh().unwrap().get([1]).unwrap() - 7.0 - 13f32.sqrt()).abs() < 1e-5);
        } else {
            assert_error(a.cholesky(), InvalidInput, &["not symmetric", "[0, 1]", "tril"]);
            assert_error(a.eigh(), InvalidInput, &["not symmetric"]);
        }
    }
    let i = C32::new(0.0, 1.0);
    assert_error(
        array([2, 2], &[C32::ONE * 3.0, i, i, C32::ONE * 3.0]).cholesky(),
        InvalidInput,
        &["Hermitian"],
    );
}

#[test]
fn determinants_do_not_overflow_on_the_way() {
    let sizes = [100, 100, 100, -120, -120, -57].map(|exponent| 2f32.powi(exponent));
    let a = Matrix::new([6; 2], |i, j| if i + j == 5 { sizes[i] } else { 0.0 });
    let (sign, ln) = a.upload().slogdet().unwrap();
    assert_eq!([a.upload().det().unwrap(), sign].map(|x| x.get([]).unwrap()), [-8.0, -1.0]);
    assert!((ln.get([]).unwrap() - 8f32.ln()).abs() < 1e-4);
    let turned = a.cast::<C32>().upload() * C32::new(0.0, 1.0);
    assert_eq!(turned.det().unwrap().get([]).unwrap(), C32::new(8.0, 0.0));
    let (sign, ln) = GpuArray::<f32>::ones(ctx(), [2, 2]).slogdet().unwrap();
    compare(&[sign, ln].map(|x| x.get([]).unwrap()), &[0.0, f32::NEG_INFINITY]).unwrap();
}

#[test]
fn powers_are_products_of_the_matrix_or_its_inverse() {
    for exponent in [0, 1, 2, 7, -1, -6, 1 << 20, i32::MIN] {
        let power = array([2, 2], &[1.0f32, 2.0, 0.0, 1.0]).matrix_power(exponent).unwrap();
        assert_eq!(power.to_vec().unwrap(), [1.0, 2.0 * exponent as f32, 0.0, 1.0]);
    }
}

#[test]
fn every_call_is_replayed_inside_a_loop_and_a_recording() {
    let step = |a: GpuArray<f32>| {
        let (l, eye) = (a.cholesky()?, GpuArray::eye(ctx(), a.shape()[0]));
        let mut sum = l.cholesky_solve(&eye)? + a.inv()? + a.solve_masked(&l)?.0 + a.slogdet()?.1;
        if is_in_share(1) {
            sum += a.qr()?.0
                + a.eigh()?.1
                + a.svd()?.0
                + a.lstsq(&l)?
                + a.pinv()? * a.matrix_rank()?.cast::<f32>();
        }
        Ok(a + (&sum + sum.t()) * 0.001)
    };
    for side in share([5, 40], 2) {
        let (start, calls) =
            (Matrix::<f32>::definite(side, 1).upload(), std::sync::atomic::AtomicUsize::new(0));
        let counted = |a| {
            calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            step(a)
        };
        let (plain, recorded) = ((0..6).try_fold(start.clone(), |a, _| step(a)).unwrap(), record(counted));
        assert_eq!(try_iterate(6, start.clone(), counted).unwrap(), plain);
        assert_eq!((0..6).try_fold(start.clone(), |a, _| recorded.call(a)).unwrap(), plain);
        assert_eq!(calls.load(std::sync::atomic::Ordering::Relaxed), 4);
        assert_error(recorded.call(-&start), Singular, &["column 0"]);
        assert_error(recorded.call(&start / 0.0), InvalidInput, &["infinite"]);
    }
}

#[test]
fn lu_and_cholesky_hold_only_their_result_and_launch_by_the_panel() {
    if is_in_share(1) {
        let (ctx, side) = (fresh_context(), 1024);
        let a = Matrix::<f32>::definite(side, 1).on(&ctx);
        drop(a.lu().unwrap());
        a.cholesky().unwrap().eval().unwrap();
        let (stats, matrix) = (ctx.stats(), 4 * (side * side) as u64);
        assert!(stats.bytes_peak < 5 * matrix / 2, "{stats:?}");
        assert!(stats.launches < side as u64 / 4, "{stats:?}");
    }
}

#[test]
fn all_sizes_together_take_a_bounded_number_of_kernels() {
    if on_host() {
        let ctx = fresh_context();
        let compiles_up_to = |sides: std::ops::Range<usize>| {
            for a in sides.map(|side| Matrix::<f32>::definite(side, 1).on(&ctx)) {
                a.cholesky().and_then(|l| a.solve(&l)).and_then(|x| x.eval()).unwrap();
            }
            ctx.stats().compiles
        };
        let few = compiles_up_to(1..150);
        assert!(compiles_up_to(150..260) <= few + 4, "{few} kernels became {}", ctx.stats().compiles);
    }
}
