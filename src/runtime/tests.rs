//! What gets fused, cut, stored and overwritten. None of it needs a device.

use std::sync::Arc;

use super::{Expr, Pass, eval_together};
use crate::dtype::{DType, Scalar};
use crate::ir::schedule::Limits;
use crate::ir::{Axes, Op, Program, Role, Sink};
use crate::ops::Stream;
use crate::shape::{Shape, Span};
use crate::{Context, Device, ErrorKind};

/// Long enough for its dead buffers to matter.
const LONG: usize = 1 << 14;

fn context() -> Context {
    Context::on(&Device::host()).unwrap()
}

fn stored(ctx: &Context, values: &[u64]) -> Expr {
    Expr::from_bytes(ctx, DType::U64, bytemuck::cast_slice(values)).unwrap()
}

fn elements(expr: &Expr) -> Vec<u64> {
    (0..expr.len()).map(|i| expr.flatten().get(i).unwrap().get()).collect()
}

fn plus(a: &Expr, b: &Expr) -> Expr {
    a.clone().binary(Op::Add, b.clone())
}

/// Twice the vector, at a cost that one repeat repays.
fn dearly(a: &Expr) -> Expr {
    plus(a, a).with(Op::Div, 1u64).with(Op::Div, 1u64)
}

fn negated(expr: Expr, times: usize) -> Expr {
    (0..times).fold(expr, |expr, _| expr.unary(Op::Neg))
}

fn program(expr: &Expr) -> Program {
    expr.next_kernel_key(Limits::GPU).unwrap().program
}

fn planned(expr: &Expr) -> String {
    program(expr).to_string()
}

fn sum(expr: Expr) -> u64 {
    expr.total(Op::Add).unwrap().get()
}

fn address(expr: &Expr) -> usize {
    Arc::as_ptr(&expr.view().unwrap().buffer) as usize
}

/// A context, and a vector that fills it. Nothing more can be evaluated until that is dropped.
fn full_context() -> (Context, Expr) {
    let ctx = Context::builder().device(&Device::host()).memory_limit(8192).build().unwrap();
    let ballast = stored(&ctx, &[0; 1024]);
    (ctx, ballast)
}

#[test]
fn a_shared_node_is_one_instruction() {
    let a = stored(&context(), &[1, 2]);
    let twice = plus(&a, &a);
    assert_eq!(planned(&twice.clone().binary(Op::Mul, twice)), "mul(t1 = add(v0, v0), t1): u64");
    assert_eq!(a.next_kernel_key(Limits::GPU), None);
}

#[test]
fn a_program_holds_no_values_lengths_or_offsets() {
    let ctx = context();
    let kernel_key = |len, offset, k: u64| {
        stored(&ctx, &vec![1; 9 + len])
            .part(offset, 1, len)
            .with(Op::Add, k)
            .next_kernel_key(Limits::GPU)
            .unwrap()
    };
    assert_eq!(kernel_key(3, 1, 7), kernel_key(100, 5, 8));
}

#[test]
fn each_view_has_an_access_of_its_own() {
    let a = stored(&context(), &[1; 8]);
    let program = program(&plus(&plus(&a.part(0, 1, 3), &a.part(1, 1, 3)), &a.part(0, 2, 3)));
    let accesses: Vec<_> =
        program.streams().map(|(access, _)| (access.unit.has(0), access.is_aligned)).collect();
    assert_eq!((accesses[0], accesses[1], accesses[2].0), ((true, true), (true, false), false));
}

#[test]
fn a_vector_can_be_both_walked_and_looked_up_in() {
    let a = stored(&context(), &[2, 0, 7]);
    assert_eq!(elements(&plus(&a.gather_or_zero(a.clone()), &a)), [9, 2, 7]);
    assert_eq!(elements(&negated(a.clone(), 2).gather_or_zero(stored(a.ctx(), &[2]))), [7]);
}

#[test]
fn a_long_chain_is_cut_into_pieces_that_are_alike() {
    let ctx = context();
    let chain = negated(stored(&ctx, &[1]), 1000);
    assert_eq!(ctx.stats().launches, 0);
    let chain = negated(chain, 9000);
    assert!(ctx.stats().launches > 80);
    assert_eq!(elements(&chain), [1]);
    assert_eq!((ctx.stats().launches, ctx.stats().compiles), (10_000u64.div_ceil(96), 2));
}

#[test]
fn arguments_cut_a_chain_too() {
    let ctx = context();
    let inputs: Vec<_> = (0..300).map(|value| stored(&ctx, &[value])).collect();
    let total = inputs[1..].iter().fold(inputs[0].clone(), |sum, next| plus(&sum, next));
    assert_eq!(elements(&total), [299 * 150]);
    // Of 1,024 bytes, 176 are reserved, a store takes 16 and a load 24. One load is the total so far.
    assert_eq!(ctx.stats().launches, 300u64.div_ceil((1024 - 176 - 16) / 24 - 1));
}

#[test]
fn sharing_does_not_make_a_graph_look_larger_than_it_is() {
    let ctx = context();
    let doubled = (0..40).fold(stored(&ctx, &[1]), |x, _| plus(&x, &x));
    assert_eq!(ctx.stats().launches, 0);
    assert_eq!(elements(&doubled), [1 << 40]);
}

#[test]
fn dead_buffers_are_let_go_of_before_memory_grows_and_live_or_small_ones_are_not() {
    let is_cut = |len: usize, count: usize, are_held: bool| {
        let ctx = context();
        let inputs: Vec<_> = (0..count).map(|_| stored(&ctx, &vec![1; len])).collect();
        let _held = are_held.then(|| inputs.clone());
        let total = inputs.into_iter().reduce(|a, b| a.binary(Op::Add, b)).unwrap();
        stored(&ctx, &[1; 4 * LONG]);
        !total.is_pending()
    };
    assert_eq!([is_cut(LONG, 2, false), is_cut(LONG, 3, false), is_cut(LONG, 9, true)], [false, true, false]);
    assert_eq!([is_cut(LONG / 8, 4, false), is_cut(LONG / 8, 5, false)], [false, true]);

    let ctx = context();
    let parent = stored(&ctx, &[1; LONG]);
    let views = [0, 1, 2].map(|start| parent.part(start, 1, LONG - 2));
    drop(parent);
    let stencil = views.into_iter().reduce(|a, b| a.binary(Op::Add, b)).unwrap();
    stored(&ctx, &[1; 4 * LONG]);
    assert!(stencil.is_pending());

    let ctx = context();
    let two_ends =
        [stored(&ctx, &[1; LONG])].map(|parent| plus(&parent.part(0, 1, 9), &parent.part(LONG - 9, 1, 9)));
    stored(&ctx, &[1; 4 * LONG]);
    assert!(!two_ends[0].is_pending());
}

#[test]
fn a_graph_that_is_too_large_is_evaluated_in_parts() {
    let ctx = context();
    let inputs: Vec<_> = (0..10).map(|value| stored(&ctx, &[value])).collect();
    let branch = |value: usize, negations| negated(inputs[value].clone(), negations);
    let mut target = stored(&ctx, &[5]);
    let tree = branch(1, 120).binary(Op::Add, branch(2, 130));
    assert!(ctx.stats().launches == 0 && program(&tree).instrs.len() <= crate::graph::KERNEL_NODES);
    tree.eval_in(Pass::Later).unwrap();
    assert_eq!((elements(&tree), ctx.stats().launches), (vec![3], 250u64.div_ceil(96)));

    target.write(Sink::Scatter, [branch(0, 110), branch(9, 120)]).unwrap();
    assert_eq!((elements(&target), ctx.stats().launches), (vec![9], 3 + 230u64.div_ceil(96)));
}

#[test]
fn results_share_a_kernel_as_far_as_they_fit() {
    let (ctx, other) = (context(), context());
    let results = [(&ctx, 1, 90), (&other, 1, 2), (&ctx, 2, 2), (&ctx, 1, 90), (&ctx, 1, 90)]
        .map(|(ctx, len, negations)| negated(stored(ctx, &vec![7; len]), negations));
    eval_together(&results).unwrap();
    assert_eq!((ctx.stats().launches, other.stats().launches), (3, 1));
    assert!(results.iter().all(|result| !result.is_pending() && elements(result)[0] == 7));
}

#[test]
fn a_held_node_is_stored_once_computing_it_again_has_cost_more() {
    let a = stored(&context(), &[1, 2]);
    let (cheap, dear) = (a.clone().unary(Op::Neg), dearly(&a));
    let generator = a.positions().with(Op::Add, 1u64).into_generator();
    let total = || sum(plus(&plus(&cheap, &generator), &dear));
    assert_eq!((total(), dear.is_pending()), (6, true));
    assert_eq!((total(), dear.is_pending()), (6, false));
    assert_eq!([(); 9].map(|()| total()), [6; 9]);
    assert!(cheap.is_pending() && generator.is_pending());
}

#[test]
fn an_algorithms_later_passes_pay_no_rent() {
    let a = stored(&context(), &[1, 2]);
    let held = dearly(&a);
    assert_eq!(elements(&held.clone().count_bins(5).unwrap()), [0, 0, 1, 0, 1]);
    assert_eq!(elements(&held.clone().count_bins(5).unwrap()), [0, 0, 1, 0, 1]);
    assert!(held.is_pending());
}

#[test]
fn a_node_that_alone_keeps_a_buffer_alive_takes_it_over() {
    let ctx = context();
    let input = stored(&ctx, &[1, 2]);
    let (place, held) =
        (address(&input), plus(&negated(input.clone(), 1), &negated(input, 3)).unary(Op::Neg));
    assert_eq!(sum(held.clone()), 6);
    assert!(!held.is_pending() && address(&held) == place);

    let shared = stored(&ctx, &[1, 2]);
    let (first, second) = (negated(shared.clone(), 2), negated(shared, 2));
    assert_eq!(sum(plus(&first, &second)), 6);
    assert!(first.is_pending() && second.is_pending());
}

#[test]
fn a_kernel_adds_at_most_four_stores() {
    let ctx = context();
    let held = [0, 1, 2, 3, 4, 5].map(|k| stored(&ctx, &[k])).map(|input| negated(input, 2));
    let total = held[1..].iter().fold(held[0].clone(), |total, next| plus(&total, next));
    assert_eq!(elements(&total), [15]);
    assert_eq!(held.iter().filter(|node| !node.is_pending()).count(), 4);
}

#[test]
fn an_extra_store_needs_room() {
    let is_stored = |limit| {
        let ctx = Context::builder().device(&Device::host()).memory_limit(limit).build().unwrap();
        let a = stored(&ctx, &[1; 1024]);
        let held = dearly(&a);
        assert_eq!([sum(held.clone()), sum(held.clone())], [2048; 2]);
        !held.is_pending()
    };
    // It may take an eighth of what is free.
    assert_eq!([is_stored(9 * 8192 - 256), is_stored(9 * 8192 + 256)], [false, true]);
}

#[test]
fn an_extra_store_that_finds_no_memory_is_left_out() {
    let ctx = Context::builder().device(&Device::host()).memory_limit(2048).build().unwrap();
    let wide = Expr::from_bytes(&ctx, DType::U8, &[1; 1024]).unwrap().cast(DType::U64);
    assert_eq!(sum(wide.clone()), 1024);
    wide.clone().with(Op::Equal, 1u64).eval().unwrap();
    assert_eq!(wide.eval().unwrap_err().kind(), ErrorKind::OutOfMemory);
}

#[test]
fn a_store_overwrites_only_what_nothing_else_can_read() {
    let ctx = context();
    let is_in_place = |len: usize, compute: &dyn Fn(Expr) -> (Expr, Option<Expr>)| {
        let input = stored(&ctx, &vec![1; len]);
        let (place, (result, _other)) = (address(&input), compute(input));
        address(&result) == place
    };
    let part = |whole: Expr, start, len| whole.part(start, 1, len);
    assert!([4, 1000].iter().all(|&len| is_in_place(len, &|x| (negated(x, 1), None))));
    assert!(is_in_place(4, &|x| (negated(part(x, 0, 3), 1), None)));
    assert!(!is_in_place(4, &|x| (negated(x.clone(), 1), Some(x))));
    assert!(!is_in_place(4, &|x| (negated(x.clone(), 1), Some(negated(x, 1)))));
    assert!(!is_in_place(4, &|x| (negated(x.clone(), 1), Some(part(x, 1, 1)))));
    assert!(!is_in_place(4, &|x| (negated(part(x, 1, 3), 1), None)));
    assert!(!is_in_place(4, &|x| (plus(&x.part(0, 1, 3), &part(x, 1, 3)), None)));
    assert!(!is_in_place(4, &|x| (x.gather_or_zero(x.positions()), None)));
    assert!(!is_in_place(4, &|x| (x.cast(DType::U32), None)));
    assert!(!is_in_place(1000, &|x| (negated(part(x, 0, 3), 1), None)));
}

#[test]
fn a_store_does_not_overwrite_what_is_still_to_be_reduced() {
    let ctx = context();
    let (first, held) = (stored(&ctx, &[1, 2]), stored(&ctx, &[10, 20]).with(Op::Add, 1u64));
    let totals = [first, held.clone()].map(|x| x.reduce(Op::Add, 0));
    eval_together(&totals).unwrap();
    assert_eq!((totals.map(|total| elements(&total)[0]), held.is_pending()), ([3, 32], false));
}

#[test]
fn a_part_of_a_generator_takes_no_memory() {
    let ctx = context();
    let numbers = Expr::sequence(&ctx, 10, 100, 3);
    let part = plus(&numbers, &numbers).with(Op::Add, 1u64).into_generator().part(8, -2, 3);
    assert_eq!(planned(&part), "add(add(i, i), s2): u64");
    assert!(part.node.is_generator() && ctx.stats().allocations == 0);
    assert_eq!(elements(&part), [249, 237, 225]);

    let draws = Stream::at(1, 0).draw(&ctx, DType::U64, 6);
    let part = elements(&draws.part(3, 1, 3));
    draws.eval().unwrap();
    assert_eq!(part, elements(&draws)[3..]);
}

#[test]
fn a_part_of_a_pending_vector_is_computed_alone() {
    let a = stored(&context(), &[1, 2, 3]);
    let (twice, looked_up) = (plus(&a, &a), a.gather_or_zero(a.positions()));
    assert!(twice.part(0, 1, 3).is_pending() && twice.part(0, 1, 0).len() == 0 && twice.is_pending());
    assert_eq!(twice.part(2, 1, 1).unary(Op::Neg).rehearse(Limits::GPU).unwrap().steps.len(), 1);
    assert_eq!([elements(&twice.part(1, 1, 2)), elements(&looked_up.part(1, 1, 2))], [[4, 6], [2, 3]]);
}

#[test]
fn a_plan_is_a_function_of_the_graph_and_launches_nothing() {
    let ctx = context();
    let x = counting(&ctx, [512, 512]);
    let centred = x.clone().binary(Op::Sub, x.clone().reduce(Op::Add, 0));
    let kernels = || {
        let steps = centred.rehearse(Limits::GPU).unwrap().steps;
        steps.into_iter().map(|step| step.kernel().unwrap().workload.program.to_string()).collect::<Vec<_>>()
    };
    assert!(kernels() == kernels() && kernels().last().unwrap().starts_with("sub(v0, "), "{:?}", kernels());
    assert_eq!((ctx.stats().launches, ctx.stats().allocations), (0, 1));
}

#[test]
fn an_assignment_moves_its_value_rather_than_its_target() {
    let mut a = stored(&context(), &[1, 2, 3, 4]);
    let place = address(&a);
    a.assign(&[Span::of(1..3)], a.part(0, 1, 2));
    a.assign(&[Span::of(0..1)], Expr::scalar(a.ctx(), 9u64.into()));
    a.assign(&[Span::of(2..2)], Expr::empty(a.ctx(), DType::U64));
    assert_eq!((elements(&a), address(&a)), (vec![9, 1, 2, 4], place));

    let before = a.clone();
    a.assign(&[Span::of(3..4)], stored(a.ctx(), &[0]));
    assert_eq!([elements(&a), elements(&before)], [[9, 1, 2, 0], [9, 1, 2, 4]]);
    a.assign(&[Span::of(0..4)], Expr::scalar(a.ctx(), 5u64.into()));
    assert!(a.is_pending() && elements(&a) == [5; 4]);
}

#[test]
fn a_write_reuses_only_a_buffer_that_is_its_own_and_consecutive() {
    let ctx = context();
    let written = |mut part: Expr| {
        let place = address(&part);
        part.overwrite(bytemuck::cast_slice(&[7u64, 8])).unwrap();
        assert_eq!(elements(&part), [7, 8]);
        address(&part) == place
    };
    let part = |step| stored(&ctx, &[1, 2, 3, 4, 5]).part(2, step, 2);
    let shared = part(1);
    assert_eq!([written(part(1)), written(part(2)), written(shared.clone())], [true, false, false]);
    assert_eq!(elements(&shared), [3, 4]);
}

#[test]
fn a_read_follows_offset_and_stride() {
    let a = stored(&context(), &[1, 2, 3, 4, 5]);
    let read = |part: Expr| <crate::GpuVec<u64> as crate::api::vec::Handle>::wrap(part).to_vec().unwrap();
    assert_eq!([read(a.part(3, 1, 2)), read(a.part(4, -3, 2))], [[4, 5], [5, 2]]);
}

#[test]
fn what_cannot_be_evaluated_now_stays_an_expression() {
    let (ctx, ballast) = full_context();
    let mut a = Expr::sequence(&ctx, 4, 1, 1);
    a.assign(&[Span::of(1..3)], Expr::scalar(&ctx, 0u64.into()));
    let part = a.part(3, -3, 2);
    assert!(a.is_pending() && a.eval().is_err());
    drop(ballast);
    assert_eq!((elements(&part), elements(&a)), (vec![4, 1], vec![1, 0, 0, 4]));
}

#[test]
fn a_chain_that_grew_while_memory_was_full_is_read_and_dropped_without_recursion() {
    let (ctx, ballast) = full_context();
    let chains = [(); 2].map(|()| negated(Expr::sequence(&ctx, 2, 5, 1), 20_000));
    drop(ballast);
    assert_eq!(elements(&chains[0]), [5, 6]);
    assert!(ctx.stats().launches < 10_000 && ctx.stats().compiles < 20, "{:?}", ctx.stats());
}

#[test]
fn lengths_have_a_limit_even_without_a_buffer() {
    let ctx = context();
    let ones = |len| Expr::full(&ctx, len, 1u64.into());
    assert!(ones(1 << 40).check_len().is_ok());
    let message = ones((1 << 40) + 1).eval().unwrap_err().to_string();
    assert!(message.contains("1099511627777 elements (8796093022216 bytes"), "{message}");
}

#[test]
fn an_empty_vector_is_never_pending() {
    assert!(!negated(Expr::empty(&context(), DType::U64), 1).is_pending());
}

#[test]
fn checked_indices_are_remembered_until_a_write() {
    let ctx = context();
    let (a, mut indices) = (stored(&ctx, &[5, 6]), stored(&ctx, &[1, 0]));
    assert!(a.gather(&indices).is_ok() && a.gather(&indices).is_ok());
    assert_eq!(ctx.stats().launches, 1);
    indices.overwrite(bytemuck::cast_slice(&[1u64, 2])).unwrap();
    assert!(a.gather(&indices).is_err());
}

#[test]
fn a_launch_reports_its_traffic() {
    let ctx = Context::builder().device(&Device::host()).profile(true).build().unwrap();
    negated(stored(&ctx, &[1; 5]), 1).eval().unwrap();
    assert_eq!(ctx.profile().unwrap().kernels[0].bytes, 5 * (8 + 8));
}

#[test]
fn operands_must_fit_but_a_scalar_fits_any_length() {
    let ctx = context();
    let (two, scalar) = (stored(&ctx, &[1, 2]), Expr::scalar(&ctx, 1u64.into()));
    assert!(Expr::check_fit("add", [&two, &scalar, &two]).is_ok());
    assert!(Expr::check_fit("add", [&two, &stored(&ctx, &[1])]).is_err());
    assert!(Expr::check_fit("add", [&two, &stored(&context(), &[1, 2])]).is_err());
    assert_eq!(
        [plus(&scalar, &two), plus(&scalar, &scalar)].map(|sum| sum.node.shape),
        [Shape::vector(2), Shape::SCALAR]
    );
}

#[test]
fn halves_and_complex_numbers_are_lowered_to_plain_operations() {
    let ctx = context();
    let of = |dtype| Expr::full(&ctx, 1, Scalar::zero(dtype));
    let types = |expr: Expr| {
        program(&expr).instrs.iter().map(|instr| instr.dtype.name()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(types(of(DType::F16).unary(Op::Neg)), "f16 f32 f32 f16");
    assert_eq!(types(of(DType::Bool).select(of(DType::F16), of(DType::F16))), "f16 f16 bool f16");
    assert_eq!(types(of(DType::F16).cast(DType::I8)), "f16 f32 i8");
    assert_eq!(types(of(DType::I8).cast(DType::BF16)), "i8 f32 bf16");
    let cast = |from, to| planned(&of(from).cast(to)).split(':').next().unwrap().to_owned();
    assert_eq!(cast(DType::C32, DType::Bool), "not(equal(s0, s1))");
    assert_eq!(cast(DType::C32, DType::I8), "cast(re(s0))");
    assert_eq!(cast(DType::F32, DType::C32), "from_parts(s0, s1)");
    assert_eq!(cast(DType::C32, DType::C64), "from_parts(cast(re(s0)), cast(im(s0)))");
}

/// A stored array of 0, 1, 2 and so on.
fn counting<const N: usize>(ctx: &Context, extents: [usize; N]) -> Expr {
    let shape = Shape::of(extents);
    stored(ctx, &(0..shape.count() as u64).collect::<Vec<_>>()).reshape(&shape)
}

/// A vector, and twice that, which has been computed often enough to be stored.
fn with_spare(ctx: &Context) -> (Expr, Expr) {
    let a = stored(ctx, &[1; 1024]);
    let twice = dearly(&a);
    assert_eq!([sum(twice.clone()), sum(twice.clone())], [2048; 2]);
    assert!(!twice.is_pending());
    (a, twice)
}

#[test]
fn a_spare_is_given_up_when_memory_is_short() {
    let ctx = Context::builder().device(&Device::host()).memory_limit(10 * 8192).build().unwrap();
    let (_input, twice) = with_spare(&ctx);
    let ballast = stored(&ctx, &[0; 9 * 1024]);
    assert!(twice.is_pending());
    drop(ballast);
    assert_eq!(elements(&twice), [2; 1024]);
}

#[test]
fn a_spare_that_is_asked_for_is_kept_without_a_launch() {
    let ctx = context();
    let ((_input, twice), before) = (with_spare(&ctx), ctx.stats().launches);
    twice.eval().unwrap();
    ctx.evict();
    assert_eq!((elements(&twice), ctx.stats().launches), (vec![2; 1024], before));
}

#[test]
fn a_write_does_not_reach_what_a_spare_was_computed_from() {
    let ctx = context();
    let (mut input, twice) = with_spare(&ctx);
    input.assign(&[Span::of(0..9)], Expr::scalar(&ctx, 7u64.into()));
    ctx.evict();
    assert_eq!(elements(&twice), [2; 1024]);
}

#[test]
fn deferred_reductions_wait_only_for_others_of_their_length() {
    let ctx = context();
    let (a, b) = (stored(&ctx, &[1, 2, 4]), stored(&ctx, &[8, 9]));
    let deferred = |x: &Expr, op| x.clone().reduce(op, 0).deferred(x.len());
    let totals = [deferred(&a, Op::Add), deferred(&a, Op::Maximum)];
    assert_eq!(ctx.stats().launches, 0);
    let other = deferred(&b, Op::Add);
    assert_eq!((totals.map(|total| elements(&total)[0]), elements(&other)), ([7, 4], vec![17]));
    assert_eq!(ctx.stats().launches, 2);
}

#[test]
fn a_deferred_reduction_runs_before_a_write_and_not_at_all_if_it_is_dropped() {
    let ctx = context();
    let mut a = stored(&ctx, &[1, 2]);
    let (place, total) = (address(&a), a.clone().reduce(Op::Add, 0).deferred(2));
    a.overwrite(bytemuck::cast_slice(&[7u64, 8])).unwrap();
    drop(a.clone().reduce(Op::Add, 0).deferred(2));
    assert_eq!((elements(&total), address(&a), ctx.stats().launches), (vec![3], place, 1));
}

#[test]
fn axes_that_everything_walks_alike_collapse() {
    let ctx = context();
    let a = counting(&ctx, [2, 1, 3, 4]);
    let axes = |other: Expr| program(&plus(&a, &other)).axes.len();
    let others = [a.clone(), counting(&ctx, [4]), counting(&ctx, [3, 4]), a.flip(0), counting(&ctx, [3, 1])];
    assert_eq!(others.map(axes), [1, 2, 2, 2, 3]);
    assert_eq!(
        program(&a.reduce_axis(Op::Add, 3)).axes[..],
        [Role::Parallel, Role::Reduced { within: Axes::one(0), tiles: None }]
    );
}

#[test]
fn a_broadcast_must_be_computed_more_often_before_it_is_stored() {
    let ctx = context();
    let (column, row, square) = (counting(&ctx, [64, 1]), counting(&ctx, [64]), counting(&ctx, [64, 64]));
    let reads_until_stored = |value: Expr, total: u64| {
        let value = value.with(Op::Div, 1u64);
        (1..100).find(|_| {
            assert_eq!(sum(value.clone().reduce(Op::Add, 1)), total);
            !value.is_pending()
        })
    };
    let ordinary = reads_until_stored(square.clone(), 4095 * 2048).unwrap();
    let broadcast = reads_until_stored(plus(&column, &row), 63 * 4096).unwrap();
    assert!((2..=4).contains(&ordinary) && broadcast > 2 * ordinary, "{ordinary} and {broadcast}");
}
