//! Which schedule an expression gets. None of it needs a device.

use super::{Fit, KernelKey, Limits, Speed, Work};
use crate::dtype::DType::{self, *};
use crate::ir::{Op, Role};
use crate::runtime::Expr;
use crate::shape::{Shape, Span};
use crate::{Context, Device};

pub(crate) const GPU: Limits = Limits { general_elements: 0, ..Limits::GPU };
pub(crate) const CPU: Limits = Limits { group: 1, widest_group: 1, busy_items: 1, ..GPU };

/// An array in memory that is never touched.
pub(crate) fn stored(dtype: DType, shape: &[usize]) -> Expr {
    thread_local!(static CONTEXT: Context = Context::on(&Device::host()).unwrap());
    let (ctx, shape) = (CONTEXT.with(Context::clone), Shape::new(shape).unwrap());
    Expr::from_view(&ctx, dtype, ctx.uninitialised(dtype, shape.count()).unwrap()).reshape(&shape)
}

pub(crate) fn kernel_key(expr: &Expr, limits: Limits) -> KernelKey {
    expr.next_kernel_key(limits).unwrap()
}

/// The reducers, and the width and items of each axis.
fn shares(expr: Expr, limits: Limits) -> (usize, Vec<[usize; 2]>) {
    let KernelKey { program, schedule } = kernel_key(&expr, limits);
    (
        schedule.reducers(),
        (0..program.axes.len()).map(|axis| [schedule.width(axis), schedule.items(axis)]).collect(),
    )
}

fn negated(expr: Expr) -> Expr {
    expr.unary(Op::Neg)
}

#[test]
fn a_gpu_moves_sixteen_bytes_of_the_widest_type_and_a_cpu_walks_a_tile() {
    let width = |expr| shares(expr, GPU).1[0][0];
    assert_eq!([U8, F32, F64].map(|dtype| width(negated(stored(dtype, &[99])))), [16, 4, 2]);
    assert_eq!(width(stored(U8, &[99]).cast(F64)), 2);
    assert_eq!(width((0..90).fold(stored(U8, &[99]), |x, _| negated(x))), 4);
    let on_cpu = kernel_key(&negated(stored(F32, &[99])), CPU).schedule;
    assert_eq!((on_cpu.group, on_cpu.width(0), on_cpu.coarsening), (1, 16, 1024));
}

#[test]
fn only_a_strided_vector_spreads_its_elements() {
    let is_spaced = |start, step| {
        kernel_key(&negated(stored(F32, &[99]).part(start, step, 9)), GPU).schedule.loop_nest().is_spaced
    };
    assert_eq!(
        [is_spaced(0, 1), is_spaced(1, 1), is_spaced(0, 2), is_spaced(50, -1)],
        [false, false, true, true]
    );
}

#[test]
fn a_contiguous_array_runs_the_kernel_of_a_vector() {
    let of = |shape: &[usize]| kernel_key(&stored(F32, shape).binary(Op::Add, stored(F32, shape)), GPU);
    assert_eq!([of(&[3, 1, 5]), of(&[1, 1]), of(&[1])], [(); 3].map(|()| of(&[1000])));
}

#[test]
fn one_kernel_sums_vectors_of_every_length() {
    let of = |len| kernel_key(&stored(F32, &[len]).reduce_axis(Op::Add, 0), GPU);
    assert_eq!([of(1), of(7), of(1 << 14), of(100_001)], [(); 4].map(|()| of(1000)));
    assert_eq!(shares(stored(F32, &[9]).reduce_axis(Op::Add, 0), GPU), (256, vec![[1, 1], [4, 1]]));
    assert_eq!(shares(stored(U8, &[9]).reduce_axis(Op::Add, 0), GPU), (64, vec![[1, 1], [16, 1]]));
    assert_eq!(kernel_key(&stored(F32, &[9]).reduce_axis(Op::Add, 0), CPU).schedule.shares[1].vectors, 64);
}

#[test]
fn a_lane_gets_a_work_item_a_few_or_a_group_by_its_length() {
    let reducers = |len| shares(stored(F32, &[1 << 17, len]).reduce_axis(Op::Add, 1), GPU).0;
    assert_eq!([reducers(4), reducers(64), reducers(1000)], [1, 4, 64]);
    assert_eq!(shares(stored(F32, &[100, 4096]).reduce_axis(Op::Add, 1), GPU).0, 256);
    assert_eq!(
        kernel_key(&stored(F32, &[99, 3]).reduce_axis(Op::Add, 1), GPU).schedule.shares[1].fit,
        Fit::Whole
    );
}

#[test]
fn columns_are_reduced_side_by_side() {
    let (reducers, axes) = shares(stored(F32, &[4096, 4096]).reduce_axis(Op::Add, 0), GPU);
    assert!(
        axes[0][0] == 4 && axes[0][1] > 1 && axes[0][1] * reducers == 256 && axes[1] == [1, 1],
        "{reducers} {axes:?}"
    );
    assert_eq!(shares(stored(F32, &[4096, 4096]).reduce_axis(Op::Add, 0), CPU), (1, vec![[64, 1], [1, 1]]));
}

#[test]
fn a_transpose_goes_through_squares_and_unaligned_rows_are_read_across() {
    let (_, axes) = shares(negated(stored(F32, &[512, 512]).move_axis(0, 1)), GPU);
    assert!(axes.iter().all(|axis| axis[0] == 4) && axes[0][1] * axes[1][1] == 256, "{axes:?}");
    let inner = stored(F32, &[512, 512]).slice(&[Span::of(1..511); 2]);
    assert_eq!(shares(negated(inner), GPU).1, [[4, 1], [1, 1]]);
}

#[test]
fn whoever_reduces_a_row_goes_on_to_write_it() {
    let centred = |rows, axis| {
        let x = stored(F32, &[rows, 1024]);
        let KernelKey { program, .. } =
            kernel_key(&x.clone().binary(Op::Sub, x.reduce_axis(Op::Maximum, axis).insert_axis(axis)), GPU);
        program.axes.iter().position(|&role| role == Role::Walked)
    };
    assert_eq!([centred(512, 1), centred(512, 0), centred(100, 1)], [Some(1), Some(0), None]);
}

#[test]
fn reducers_cache_only_what_their_walk_would_compute_again() {
    let cached = |len, power: fn(&Expr) -> Expr, limits| {
        let x = stored(F32, &[512, len]);
        let total = x.clone().unary(Op::Exp).reduce_axis(Op::Add, 1).insert_axis(1);
        kernel_key(&power(&x).binary(Op::Div, total), limits)
            .schedule
            .loop_nest()
            .cached
            .map(|cached| cached.room)
    };
    let same: fn(&Expr) -> Expr = |x| x.clone().unary(Op::Exp);
    assert_eq!(
        [cached(4000, same, GPU), cached(8192, same, GPU), cached(4000, same, CPU)],
        [Some(4096), None, None]
    );
    assert_eq!(cached(4000, |x| x.clone().unary(Op::Exp2), GPU), None);
    assert_eq!(cached(4000, |x| x.flip(1).unary(Op::Exp), GPU), None);
    assert_eq!(cached(4000, |x| stored(F32, x.shape()).unary(Op::Exp), GPU), None);
}

#[test]
fn reducers_fit_the_local_memory_and_can_be_halved() {
    let highest = stored(F64, &[100, 4096]).positions_of_highest(Op::Rank, 1, U32);
    let with = |local_bytes| kernel_key(&highest, Limits { local_bytes, ..GPU }).schedule;
    let (roomy, tight) = (with(512 + 256 * 2 * 16), with(511 + 256 * 2 * 16));
    assert_eq!([(roomy.group, roomy.reducers()), (tight.group, tight.reducers())], [(256, 256), (128, 128)]);
    assert_eq!((roomy.halved().group, roomy.halved().reducers()), (128, 128));
}

/// Into how many pieces a launch of 2^20 work-groups is cut, on a fast card and on a laptop's integrated GPU.
fn pieces(expr: &Expr, extents: &[usize]) -> [usize; 2] {
    const GROUPS: usize = 1 << 20;
    let extents = std::array::from_fn(|axis| extents.get(axis).copied().unwrap_or(1));
    [Speed::of_gpu(132 * 128, 1980, 2), Speed::of_gpu(24 * 8, 1100, 32)].map(|speed| {
        let limits = Limits { speed, ..GPU };
        GROUPS.div_ceil(Work::new(&kernel_key(expr, limits), limits).groups_per_piece(
            GROUPS,
            &extents,
            |_| None,
        ))
    })
}

#[test]
fn a_fast_card_gets_few_pieces_and_a_slow_one_many() {
    let sum = stored(F32, &[64]).binary(Op::Add, stored(F32, &[64]));
    assert_eq!(pieces(&sum, &[1 << 28]), [1, 1]);

    let product = |dtype| {
        let shape = Shape::new(&[4096, 4096]).unwrap();
        stored(dtype, &shape).checked_matmul(&stored(dtype, &shape)).unwrap()
    };
    assert_eq!([F32, F64].map(|dtype| pieces(&product(dtype), &[4096; 3])[0]), [1, 1]);
    // The laptop does 2 × 10^11 operations a second, so 16,384³ terms take it 21 seconds at best.
    let [fast, slow] = pieces(&product(F32), &[16_384; 3]);
    assert!((2..=4).contains(&fast) && (200..=600).contains(&slow), "{fast} {slow}");
    assert!(pieces(&product(F64), &[16_384; 3])[1] > 16 * slow);

    let x = stored(F32, &[1024]);
    let pairs =
        x.clone().insert_axis(1).binary(Op::Sub, x.insert_axis(0)).unary(Op::Exp).reduce_axis(Op::Add, 1);
    let [fast, slow] = pieces(&pairs, &[1 << 20, 1 << 14]);
    assert!(fast == 1 && (20..=100).contains(&slow), "{fast} {slow}");
}
