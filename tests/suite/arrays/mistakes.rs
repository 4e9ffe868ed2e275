//! A mistake in a shape or an axis says what was asked and what was found, at the caller's line.

use gpuvec::ErrorKind::{ContextLost, IndexOutOfRange, InvalidInput, OutOfMemory};
use gpuvec::seams::Faults;
use gpuvec::{Edge, GpuArray, GpuVec, Overlap, step};

use crate::support::*;

const HALF: usize = 1 << (usize::BITS / 2);

fn zeros<const N: usize>(shape: [usize; N]) -> GpuArray<f32> {
    GpuArray::zeros(ctx(), shape)
}

/// Makes each mistake that panics, and checks its message. Gives their number.
fn make_mistakes() -> usize {
    macro_rules! messages {
        ($($mistake:expr => $part:literal;)*) => { [$((panic_message(|| $mistake), $part)),*] };
    }
    let (mut a, v, none) = (zeros([3, 4]), upload(&[0.0f32; 3]), upload::<f32>(&[]));
    let elsewhere = GpuArray::<f32>::zeros(&fresh_context(), [3, 4]);
    let messages = messages! {
        &a + &v => "cannot add arrays of shapes [3, 4] and [3]: axes are matched from the last. Try insert_axis(1)";
        &v * &a => "cannot multiply arrays of shapes [3] and [3, 4]";
        a.less(a.t()) => "cannot apply less to arrays of shapes [3, 4] and [4, 3]";
        a.is_nan().select(0.0, &v) => "[3, 4] and [3]";
        a -= zeros([2, 3, 4]) => "cannot subtract: the shape [2, 3, 4] does not broadcast to [3, 4]";
        a.saxpy(2.0, &v) => "the shape [3] does not broadcast to [3, 4]";
        a.assign((.., 1..3), &v) => "cannot assign: the shape [3] does not broadcast to [3, 2]";
        a.shift(0, 1, &v) => "cannot shift: the shape [3] does not broadcast to [3, 4]";
        a.broadcast_to([4]) => "cannot broadcast the shape [3, 4] to [4]";
        a.reshape([5, 2]) => "cannot reshape [3, 4] to [5, 2]: they have 12 and 10 elements";
        v.reshape([]) => "cannot reshape [3] to []";
        a.permute([0, 0]) => "cannot permute an array of shape [3, 4] by [0, 0]";
        a.permute([0]) => "cannot permute an array of shape [3, 4] by [0]";
        a.insert_axis(3) => "cannot insert axis 3 into an array of shape [3, 4]";
        a.flip(2) => "cannot flip axis 2 of an array of shape [3, 4]";
        a.roll(2, 1) => "cannot roll along axis 2 of an array of shape [3, 4]";
        a.shift(2, 1, 0.0) => "cannot shift along axis 2";
        a.slice_axis(2, ..) => "cannot slice axis 2";
        a.assign_axis(2, .., 0.0) => "cannot assign along axis 2";
        zeros([3]).diagonal() => "cannot take the diagonal of an array of shape [3]";
        a.slice((.., 2..5)) => "the range 2..5 does not fit axis 1 of the shape [3, 4]";
        a.slice(3) => "index 3 is out of range for axis 0 of the shape [3, 4]";
        a.slice(usize::MAX) => "is out of range for axis 0";
        a.slice((0, 0, 0)) => "cannot take parts of 3 axes of an array of shape [3, 4]";
        a.assign(step(.., 0), 0.0) => "cannot step by 0 through axis 0 of the shape [3, 4]";
        a.sum_axes([1, 0, 1]) => "cannot take the sum along the axes [1, 0, 1]: 1 comes twice";
        zeros([3, 0]).nanmax_axes([0, 1]) => "cannot take the nanmax along axis 1 of an array of shape [3, 0]: it is empty";
        a.squeeze(0) => "cannot squeeze axis 0 of an array of shape [3, 4]";
        a.move_axis(0, 2) => "cannot move an axis to axis 2";
        a.windows_axis(1, 5) => "cannot take windows of 5 along axis 1 of the shape [3, 4]";
        a.pad(&[(1, 1)], Edge::Wrap) => "cannot pad an array of shape [3, 4] by [(1, 1)]";
        none.pad(&[(1, 1)], Edge::Wrap) => "cannot pad axis 0 of the shape [0] with its elements";
        v.pad(&[(1, usize::MAX)], Edge::Wrap) => "cannot pad [3] by";
        a.tile([usize::MAX]) => "cannot repeat axis 1 of the shape [3, 4]";
        a.tile([1; 9]) => "has 9 axes";
        zeros([3]).tril(0) => "cannot take a triangle of an array of shape [3]";
        zeros([3]).cov(0) => "cannot take the covariance of an array of shape [3]";
        a.update(3, |row| row) => "index 3 is out of range";
        a.vecdot(1.0) => "arrays of shapes [3, 4] and []: their last axes must have the same extent";
        a.cross(&a) => "their last axes must have the extent 3";
        a.tensordot(&a, [0], [1]) => "cannot contract the axes [0] of the shape [3, 4] with [1] of [3, 4]";
        v.vecmat(&a.t()) => "it must have the shape [3, _]";
        a.correlate(&zeros([1, 1, 1]), Overlap::Same) => "the kernel has more axes";
        a.convolve(&zeros([0]), Overlap::Same) => "[3, 4] with a kernel of shape [0]: neither may be empty";
        gpuvec::broadcast_shapes(&[&[2], &[3]]) => "cannot broadcast arrays of shapes [2] and [3]";
        a.sum_axis(2) => "cannot take the sum along axis 2 of an array of shape [3, 4]";
        a.var_axis(usize::MAX, 0) => "cannot take the var along axis";
        zeros([3, 0]).min_axis(1) => "cannot take the min along axis 1 of an array of shape [3, 0]: it is empty";
        zeros([0]).argmax_axis::<u8>(0) => "of shape [0]: it is empty";
        zeros([2, 129]).argmin_axis::<i8>(1) => "i8";
        v.windows(0) => "cannot take windows of 0 from a vector of length 3";
        v.windows(4) => "cannot take windows of 4 from a vector of length 3";
        v.convolve(&none, Overlap::Full) => "cannot convolve vectors of lengths 3 and 0";
        none.correlate(&v, Overlap::Same) => "cannot correlate vectors of lengths 0 and 3";
        v.clone().assign(step(.., 2), &v) => "cannot assign a vector of length 3 to the range 0..3 of length 2";
        &a + &elsewhere => "different contexts";
        a.assign(.., &elsewhere) => "different contexts";
        v.convolve(&elsewhere.flatten(), Overlap::Full) => "different contexts";
        GpuArray::<u8>::zeros(ctx(), [1; 9]) => "has 9 axes: the limit is 8";
        zeros([1; 8]).insert_axis(0) => "has 9 axes: the limit is 8";
        GpuArray::full(ctx(), [HALF, HALF], 1) => "more elements than a usize can count";
        GpuArray::<u8>::eye(ctx(), HALF) => "more elements than a usize can count";
        zeros([0]).reshape([HALF, 0, HALF]) => "more elements than a usize can count";
        zeros([1]).broadcast_to([HALF, HALF]) => "more elements than a usize can count";
        zeros([HALF, 1]) + zeros([HALF]) => "more elements than a usize can count";
        zeros([2 * HALF]).flatten().windows(HALF) => "more elements than a usize can count";
        zeros([usize::MAX]).flatten().convolve(&v, Overlap::Full) => "than a usize can count";
    };
    let unclear: Vec<_> = messages.iter().filter(|(message, part)| !message.contains(part)).collect();
    assert!(unclear.is_empty(), "{unclear:#?}");
    assert_same_bits(&a.flatten(), &[0.0; 12]);
    messages.len()
}

#[test]
fn a_panic_names_the_shapes_at_the_callers_line() {
    let mistakes = make_mistakes();
    if child_role().is_none() {
        let printed = pass(&mut child("mistakes"));
        assert_eq!(printed.matches(&format!("panicked at {}", file!())).count(), mistakes, "{printed}");
    }
}

#[test]
fn a_call_with_a_result_never_panics() {
    macro_rules! errors {
        ($($call:expr => $kind:ident $part:literal;)*) => { $(assert_error($call, $kind, &[$part]);)* };
    }
    let (mut a, indices, far) = (zeros([3, 4]), upload(&[0u8, 3]), zeros([usize::MAX, 1]));
    let elsewhere = GpuArray::<u8>::zeros(&fresh_context(), [1]);
    errors! {
        GpuArray::from_slice(ctx(), [2, 2], &[0; 3]) => InvalidInput "[2, 2] has 4 elements, but the slice has 3";
        GpuArray::<u8>::from_slice(ctx(), [HALF, HALF], &[]) => InvalidInput "than a usize can count";
        GpuArray::from_slice(ctx(), [1; 9], &[0]) => InvalidInput "9 axes";
        a.get([1]) => InvalidInput "the index [1] does not have the axes of the shape [3, 4]";
        a.get([1, 4]) => IndexOutOfRange "the index [1, 4] is out of range for the shape [3, 4]";
        a.try_add(a.t()) => InvalidInput "[3, 4] and [4, 3]";
        a.dot(a.t()) => InvalidInput "[3, 4] and [4, 3]";
        far.try_mul(zeros([2])) => InvalidInput "than a usize can count";
        a.cumsum_axis(2) => InvalidInput "cannot scan along axis 2 of an array of shape [3, 4]";
        a.sorted_axis(2) => InvalidInput "cannot sort along axis 2";
        zeros([2, 257]).argsort_axis::<u8>(1) => IndexOutOfRange "u8";
        a.take(2, &indices) => InvalidInput "cannot take along axis 2";
        a.take(0, &indices) => IndexOutOfRange "3";
        a.take(0, &upload(&[-1])) => IndexOutOfRange "-1";
        a.take(0, &elsewhere.flatten()) => InvalidInput "different contexts";
        far.take(1, &upload(&[0u8; 2])) => InvalidInput "than a usize can count";
        a.scatter_add_axis(2, &indices, 1.0) => InvalidInput "cannot scatter along axis 2";
        a.scatter_add_axis(0, &indices, 1.0) => IndexOutOfRange "3";
        a.scatter_add_axis(1, &indices, zeros([3, 4])) => InvalidInput "[3, 4] does not broadcast to [3, 2]";
        a.scatter_add_axis(0, &elsewhere.flatten(), 1.0) => InvalidInput "different contexts";
        GpuArray::<u8>::concat(0, &[]) => InvalidInput "no arrays";
        GpuArray::<u8>::stack(0, &[]) => InvalidInput "no arrays";
        GpuArray::concat(2, &[&a]) => InvalidInput "cannot concatenate along axis 2";
        GpuArray::concat(0, &[&a, &a.t()]) => InvalidInput "shapes [3, 4] and [4, 3] along axis 0";
        GpuArray::concat(1, &[&a, &zeros([3])]) => InvalidInput "shapes [3, 4] and [3] along axis 1";
        GpuArray::concat(0, &[&a.cast(), &elsewhere]) => InvalidInput "different contexts";
        GpuArray::concat(0, &[&far, &far]) => InvalidInput "cannot concatenate";
        GpuArray::concat(1, &[&far, &far]) => InvalidInput "than a usize can count";
        GpuArray::stack(0, &[&a, &a.t()]) => InvalidInput "cannot stack arrays of shapes [3, 4] and [4, 3]";
        GpuArray::stack(3, &[&a]) => InvalidInput "axis 3";
        GpuArray::stack(0, &[&zeros([1; 8])]) => InvalidInput "9 axes";
    }
    assert_same_bits(&a.flatten(), &[0.0; 12]);
}

/// The kind of error that each call with a `Result` gives, if it does not give the expected one.
fn unexpected_outcomes(a: &GpuArray<f32>, expected: gpuvec::ErrorKind) -> Vec<String> {
    macro_rules! outcomes {
        ($($call:expr),*) => { [$((stringify!($call), $call.err().map(|error| error.kind()))),*] };
    }
    let indices = GpuVec::<u8>::zeros(a.context(), a.shape()[0].min(1));
    #[rustfmt::skip]
    let outcomes = outcomes!(
        a.eval(), a.to_vec(), a.to_context(ctx()), a.sum(), a.dot(a), a.std(0), a.argmax(), a.median(),
        a.sum_axis(0).to_vec(), a.var_axis(1, 0).to_vec(), a.argmax_axis::<u64>(1).to_vec(), a.cumsum_axis(0),
        a.cumsum_axis(1), a.sorted_axis(0), a.argsort_axis::<u64>(1), a.clone().scatter_add_axis(0, &indices, 1.0),
        GpuArray::concat(1, &[a]), GpuArray::stack(0, &[a])
    );
    let unexpected = outcomes.into_iter().filter(|(_, kind)| *kind != Some(expected));
    unexpected.map(|(call, kind)| format!("{call} of {:?}: {kind:?}", a.shape())).collect()
}

#[test]
fn absurd_shapes_are_refused_at_once() {
    // The limit keeps a failure of this test from filling the machine.
    let ctx = builder().memory_limit(1 << 28).build().unwrap();
    for shape in [[1 << 24, 1 << 24], [HALF, HALF - 1], [3, 1 << 60], [1 << 60, 3]] {
        let a = GpuArray::full(&ctx, [], 1.0f32).broadcast_to(shape) + 1.0;
        assert_eq!(unexpected_outcomes(&a, OutOfMemory), [""; 0]);
    }
    assert!(ctx.stats().bytes_peak < 4096, "{:?}", ctx.stats());
}

#[test]
fn every_call_on_a_lost_context_says_so() {
    let (builder, faults) = Faults::attach(builder());
    let ctx = builder.build().unwrap();
    let arrays =
        [2, 1, 0].map(|rows| GpuArray::from_slice(&ctx, [rows, 2], &vec![1.0f32; 2 * rows]).unwrap());
    let none = GpuVec::<u8>::zeros(&ctx, 0);
    faults.fail(0..1);
    assert_error(arrays[0].get([0, 0]), ContextLost, &["is lost"]);
    for mut a in arrays {
        // A lost context is no mistake of the caller's, so these do not panic.
        a += a.flip(0).roll(1, 1).shift(0, 1, 0.0).mean_axis(0);
        a.assign((.., 1), 2.0);
        assert_eq!(unexpected_outcomes(&a, ContextLost), [""; 0]);
        assert_error(a.try_add(&a), ContextLost, &["is lost"]);
        assert_error(a.take(0, &none), ContextLost, &["is lost"]);
        assert!(a.to_string().contains("is lost"));
    }
    let v = GpuVec::<f32>::iota(&ctx, 3);
    assert_error(v.convolve(&v, Overlap::Full).to_vec(), ContextLost, &["is lost"]);
}

#[test]
fn the_try_forms_and_conversions_return_their_mistakes() {
    let (mut a, v) = (zeros([3, 4]), upload(&[0.0f32, 2.0, 1.0]));
    assert_error(a.try_reshape([5]), InvalidInput, &["[3, 4] to [5]"]);
    assert_error(a.try_broadcast_to([4]), InvalidInput, &["[3, 4] to [4]"]);
    assert_error(a.try_slice(3), IndexOutOfRange, &["index 3"]);
    assert_error(a.try_assign(0, &v), InvalidInput, &["[3]", "[4]"]);
    assert_error(a.try_matmul(&a), InvalidInput, &["Try t()"]);
    assert_error(a.set([3, 0], 1.0), IndexOutOfRange, &["[3, 0]"]);
    assert_error(a.write(&[0.0]), InvalidInput, &["length 1", "[3, 4]"]);
    assert_error(a.read_into(&mut [0.0]), InvalidInput, &["length 1", "[3, 4]"]);
    assert_error(a.quantile_axis(0, f64::NAN), InvalidInput, &["NaN"]);
    assert_error(a.take_along_axis(1, &GpuArray::full(ctx(), [3, 1], 4u8)), IndexOutOfRange, &["index 4"]);
    assert_error(a.take_along_axis(1, &GpuArray::full(ctx(), [2, 1], 0u8)), InvalidInput, &["[2, 1]"]);
    assert_error(a.interp(&v, &v), InvalidInput, &["position 2"]);
    assert_error(GpuVec::try_from(&a), InvalidInput, &["[3, 4]", "flatten()"]);
    assert_error(gpuvec::GpuScalar::try_from(&a), InvalidInput, &["GpuScalar"]);

    let (before, mut read) = (a.clone(), [0.0; 12]);
    a.write(&std::array::from_fn::<_, 12, _>(|n| n as f32)).unwrap();
    a.set([1, 2], gpuvec::GpuScalar::try_from(a.slice((2, 3))).unwrap()).unwrap();
    a.t().read_into(&mut read).unwrap();
    assert_eq!(read, [0.0, 4.0, 8.0, 1.0, 5.0, 9.0, 2.0, 11.0, 10.0, 3.0, 7.0, 11.0]);
    assert_eq!(before, zeros([3, 4]));
}

#[test]
fn malformed_subscripts_are_pointed_at() {
    let a = zeros([3, 4]);
    for (text, position, part) in [
        ("ij,k1->i", 4, "'1' is no letter"),
        ("ij,ké", 4, "'é' is no letter"),
        ("ij,kj-i", 5, "'-' must be part"),
        ("i..,kj", 1, "'.' must be part"),
        ("......,kj", 3, "at most one"),
        ("ij,kj->i,k", 8, "only one result"),
        ("ij,kj->i->k", 8, "only one result"),
        ("ij,kj->iz", 8, "no operand has the axis 'z'"),
        ("ij,kj->ii", 8, "'i' twice"),
        ("ij,ijk", 3, "3 axes of operand 1"),
        ("ij->i", 2, "for 1 operands, but there are 2"),
        ("ij,ij,ij", 6, "for 3 operands"),
        ("...j,kj->k", 9, "needs \"...\""),
    ] {
        let pointer = format!("\n{text}\n{}^", " ".repeat(position));
        assert_error(gpuvec::einsum(text, &[&a, &a]), InvalidInput, &[part, &pointer]);
    }
    assert_error(gpuvec::einsum("ij,jk", &[&a, &a]), InvalidInput, &["'j' has the extents 4 and 3"]);
    assert_error(gpuvec::einsum("ii", &[&a]), InvalidInput, &["'i' has the extents 3 and 4"]);
    assert_error(gpuvec::einsum::<f32>("", &[]), InvalidInput, &["there are 0"]);
    assert_error(gpuvec::einsum(&" ".repeat(5000), &[&a]), InvalidInput, &["5000 bytes"]);
}
