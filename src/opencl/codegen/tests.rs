//! The shapes and the C that programs become. None of it needs a device.

use std::sync::Arc;

use super::{Shape, generate};
use crate::dtype::DType::{self, *};
use crate::opencl::Limits;
use crate::program::{Code, Ending, Id, Instr, Layout, Op, Program, Step, UserFunction};

const GPU: Limits = Limits::GPU;
const CPU: Limits = Limits { group: 1, ..GPU };

fn instr(code: Code, dtype: DType, operands: &[Id]) -> Instr {
    Instr::new(
        code,
        dtype,
        std::array::from_fn(|n| operands.get(n).copied().unwrap_or(0)),
        operands.len() as u8,
    )
}

/// A program whose last instruction is stored, or else is the ending's value.
fn program(ending: Ending, instrs: &[(Code, DType, &[Id])]) -> Program {
    let last = vec![instrs.len() as Id - 1];
    let (stores, values) = if ending == Ending::Store { (last, vec![]) } else { (vec![], last) };
    let instrs = instrs.iter().map(|(code, dtype, operands)| instr(code.clone(), *dtype, operands));
    Program { instrs: instrs.collect(), stores, values, ending, layout: Layout::Whole }
}

/// A load and `len - 1` negations.
fn chain(ending: Ending, dtype: DType, len: u8) -> Program {
    let mut chain = program(ending, &[(Code::Load, dtype, &[])]);
    chain.instrs.extend((1..len).map(|id| instr(Code::Apply(Op::Neg), dtype, &[id - 1])));
    chain.stores.iter_mut().chain(&mut chain.values).for_each(|id| *id = len - 1);
    chain
}

fn laid_out(layout: Layout, program: Program) -> Program {
    Program { layout, ..program }
}

fn sort_pass(elements: &[DType]) -> Program {
    let loads: Vec<_> = [U8].iter().chain(elements).map(|&dtype| (Code::Load, dtype, &[][..])).collect();
    Program { values: (0..loads.len() as Id).collect(), ..program(Ending::Distribute, &loads) }
}

fn source(program: &Program, limits: Limits) -> String {
    generate(program, &Shape::new(program, limits))
}

#[track_caller]
fn assert_has(program: &Program, limits: Limits, lines: &[&str]) {
    let source = source(program, limits);
    let mut rest = source.lines().map(str::trim);
    for line in lines {
        assert!(rest.any(|found| found == *line), "{line:?} is not in, or out of order in:\n{source}");
    }
}

/// The value of a constant that the generator defined.
fn constant(program: &Program, limits: Limits, name: &str) -> String {
    Shape::new(program, limits).macros(program).into_iter().find(|found| found.0 == name).unwrap().1
}

#[test]
fn a_gpu_moves_sixteen_bytes_of_the_widest_type_and_a_cpu_walks_a_tile() {
    let shape = |program: Program, limits| {
        let shape = Shape::new(&program, limits);
        (shape.group, shape.lanes, shape.group_elements(program.ending))
    };
    let (map, sum) =
        (|dtype| chain(Ending::Store, dtype, 2), |dtype| chain(Ending::Reduce(Op::Add), dtype, 1));
    assert_eq!(shape(map(F32), GPU), (256, 4, Some(1024)));
    assert_eq!(shape(map(U8), GPU), (256, 16, Some(4096)));
    assert_eq!(shape(map(F32), CPU), (1, 16, Some(16384)));
    assert_eq!(shape(laid_out(Layout::Strided, map(U8)), GPU), (256, 4, Some(1024)));
    assert_eq!(shape(chain(Ending::Store, U8, 100), GPU), (256, 4, Some(1024)));
    assert_eq!(shape(sum(U8), GPU), (64, 16, Some(16384)));
    assert_eq!(shape(sum(F64), GPU), (256, 2, Some(16384)));
    assert_eq!(shape(chain(Ending::Scan(Op::Add), U8, 1), GPU), (256, 4, Some(16384)));
    assert_eq!(shape(sort_pass(&[F32]), GPU), (256, 1, None));
    let places = [
        (Code::Source(Step::One), U32, &[][..]),
        (Code::Load, U64, &[]),
        (Code::Apply(Op::Place), U64, &[0, 1]),
    ];
    assert_eq!(shape(program(Ending::Scatter, &places), GPU), (32, 1, Some(32)));
    assert_eq!(shape(program(Ending::Assign, &[(Code::Constant, F64, &[])]), GPU).1, 2);
    assert_eq!(shape(program(Ending::Count, &[(Code::Random, U64, &[])]), GPU).1, 2);
    assert_eq!(shape(program(Ending::Count, &[(Code::Constant, U64, &[])]), GPU).1, 4);
}

#[test]
fn only_a_strided_map_spreads_its_lanes() {
    let spacing = |ending, layout| constant(&laid_out(layout, chain(ending, F32, 2)), GPU, "SPACING");
    assert_eq!(spacing(Ending::Store, Layout::Strided), "256");
    assert_eq!(spacing(Ending::Store, Layout::Consecutive), "1");
    assert_eq!(spacing(Ending::Reduce(Op::Add), Layout::Strided), "1");
}

#[test]
fn rows_are_unrolled_as_far_as_the_code_stays_small() {
    let rows = |len, group| {
        constant(&chain(Ending::Reduce(Op::Add), F32, len), Limits { group, ..GPU }, "UNROLL_ROWS")
    };
    let expected = [16, 8, 1, 16, 1].map(|rows| format!("_Pragma(\"unroll {rows}\")"));
    assert_eq!([rows(2, 256), rows(10, 256), rows(100, 256), rows(2, 128), rows(2, 64)], expected);
    assert_eq!(
        constant(&program(Ending::Reduce(Op::Add), &[(Code::Random, U32, &[])]), GPU, "UNROLL_ROWS"),
        expected[2]
    );
}

#[test]
fn local_arrays_fit_the_local_memory() {
    let with = |local_bytes| Limits { local_bytes, ..GPU };
    let bins = |ending, bytes| constant(&chain(ending, U64, 1), with(bytes), "LOCAL_BINS");
    assert_eq!(
        [bins(Ending::Count, 32 << 10), bins(Ending::Count, 8704), bins(Ending::Tally, 8704)],
        ["4096", "2048", "256"]
    );

    // The driver's 512 bytes, counts of 4,096, bases of 2,048, a byte for each element, and scratch.
    let items = |elements: &[DType], bytes| constant(&sort_pass(elements), with(bytes), "ITEMS");
    let fixed = 512 + 4096 + 2048;
    assert_eq!([items(&[F32], fixed + 8192 * 5), items(&[F32], fixed + 8192 * 5 - 1)], ["32", "16"]);
    assert_eq!([items(&[U8, F64], fixed + 4096 * 9), items(&[U8, F64], fixed + 4096 * 9 - 1)], ["16", "8"]);
    assert_eq!(
        [items(&[U8], fixed + 1024 + 8192), items(&[U8], fixed + 1024 + 8191), items(&[U8], 0)],
        ["4", "2", "1"]
    );
    let on_cpu = |local_bytes| constant(&sort_pass(&[U8]), Limits { local_bytes, ..CPU }, "ITEMS");
    assert_eq!(
        [on_cpu(1 << 20), on_cpu(3072 + 1024 + 2048), on_cpu(3072 + 1024 + 2047)],
        ["4096", "1024", "512"]
    );
}

#[test]
fn a_skeleton_learns_its_variant() {
    let ptx = |ptx, group| constant(&sort_pass(&[F32]), Limits { ptx, group, ..GPU }, "PTX");
    assert_eq!([ptx(true, 32), ptx(true, 16), ptx(false, 256)], ["1", "0", "0"]);
    assert_eq!(
        [&[F32][..], &[F32, U32]].map(|elements| constant(&sort_pass(elements), GPU, "PAIRS")),
        ["0", "1"]
    );
    let compact = |ending| constant(&chain(ending, U8, 1), GPU, "COMPACT");
    assert_eq!([compact(Ending::Compact), compact(Ending::Scan(Op::Add))], ["1", "0"]);
}

#[test]
fn a_map_loads_computes_and_then_stores() {
    let scaled = program(
        Ending::Store,
        &[(Code::Load, F32, &[]), (Code::Constant, F32, &[]), (Code::Apply(Op::Mul), F32, &[0, 1])],
    );
    assert_has(
        &scaled,
        GPU,
        &[
            "#define LANES 4",
            "FUNCTION float mul_f32(float a, float b) { return a * b; }",
            "#define PARAMETERS global const float *in0, float x1, global float *store2",
            "#define ARGUMENTS in0, x1, store2",
            "FUNCTION void compute_one(PARAMETERS, long i) {",
            "FUNCTION void compute_pack(PARAMETERS, long i) {",
            "union { float lane[4]; uint4 bits; } in0_pack;",
            "in0_pack.bits = *(global uint4 *)(in0 + i);",
            "union { float lane[4]; uint4 bits; } store2_pack;",
            "UNROLL for (int k = 0; k < 4; k++) {",
            "const float x0 = in0_pack.lane[k];",
            "const float x2 = mul_f32(x0, x1);",
            "store2_pack.lane[k] = x2;",
            "*(global uint4 *)(store2 + i) = store2_pack.bits;",
            "KERNEL map(PARAMETERS, long n) {",
        ],
    );
    assert_has(
        &scaled,
        CPU,
        &[
            "EACH_LANE for (int k = 0; k < 16; k++) in0_pack.lane[k] = in0[(i + k * SPACING)];",
            "PREFETCH(in0 + i);",
        ],
    );
    let source = source(&scaled, GPU);
    for absent in ["double", "fp64", "philox", "PREFETCH(in0", "store2_at"] {
        assert!(!source.contains(absent), "{absent}");
    }
}

#[test]
fn a_narrow_type_gets_a_narrow_pack() {
    for (wide, bits) in [(C64, "uchar"), (F64, "ushort"), (F32, "uint"), (U16, "uint2")] {
        let mixed = program(Ending::Store, &[(Code::Load, wide, &[]), (Code::Load, U8, &[])]);
        assert_has(&mixed, GPU, &[&format!("in1_pack.bits = *(global {bits} *)(in1 + i);")]);
    }
}

#[test]
fn views_take_only_the_parameters_that_their_layout_needs() {
    let copy =
        |layout| laid_out(layout, program(Ending::Assign, &[(Code::Load, U8, &[]), (Code::Load, F32, &[])]));
    let target = "global float *target, long target_at, long target_step, ulong target_len";
    assert_has(
        &copy(Layout::Consecutive),
        GPU,
        &[
            &format!(
                "#define PARAMETERS global const uchar *in0, long in0_at, global const float *in1, long in1_at, {target}"
            ),
            "UNROLL for (int k = 0; k < 4; k++) in0_pack.lane[k] = in0[in0_at + (i + k * SPACING)];",
            "in1_pack.bits = load_unaligned(in1, in1_at + i, sizeof(float));",
            "if (target_at % LANES == 0) *(global uint4 *)(target + target_at + i) = target_pack.bits; else",
            "UNROLL for (int k = 0; k < 4; k++) target[target_at + (i + k * SPACING)] = target_pack.lane[k];",
        ],
    );
    assert_has(&copy(Layout::Consecutive), CPU, &["PREFETCH(in1 + in1_at + i);"]);
    assert_has(
        &copy(Layout::Strided),
        GPU,
        &[
            "UNROLL for (int k = 0; k < 4; k++) in1_pack.lane[k] = in1[in1_at + (i + k * SPACING) * in1_step];",
        ],
    );
    assert!(!source(&copy(Layout::Strided), CPU).contains("PREFETCH(in"));
    assert!(!source(&copy(Layout::Consecutive), CPU).contains("load_unaligned(in"));
}

#[test]
fn generators_lookups_and_device_scalars() {
    let lookup = |step| {
        program(
            Ending::Reduce(Op::Add),
            &[
                (Code::Source(step), I32, &[]),
                (Code::Index(step), U64, &[]),
                (Code::Broadcast, I32, &[]),
                (Code::Apply(Op::Gather), I32, &[0, 1, 2]),
            ],
        )
    };
    assert_has(
        &lookup(Step::One),
        GPU,
        &[
            "FUNCTION int gather_i32(VIEW(const T, a), ulong b, int c) { return b < a_len ? AT(a, b) : c; }",
            "#define FOLD add_i32",
            "#define ARGUMENTS in0, in0_at, in0_step, in0_len, in1_start, in1_step, in2, in2_at",
            "typedef int Value0;",
            "FUNCTION void compute_pack(PARAMETERS, long i, Value0 *value0) {",
            "const int x2 = in2[in2_at];",
            "const ulong x1 = in1_start + (i + k * SPACING) * 1;",
            "const int x3 = gather_i32(in0, in0_at, 1, in0_len, x1, x2);",
            "value0[k] = x3;",
        ],
    );
    assert_has(
        &lookup(Step::Any),
        GPU,
        &["const int x3 = gather_i32(in0, in0_at, in0_step, in0_len, x1, x2);"],
    );
}

#[test]
fn a_draw_brings_only_the_generator_of_its_type() {
    let draw = |dtype| program(Ending::Store, &[(Code::Load, F64, &[]), (Code::Random, dtype, &[])]);
    let fraction_bits = |dtype| {
        let source = source(&draw(dtype), GPU);
        assert!(source.contains("cl_khr_fp64") && source.contains("philox"));
        source.lines().filter_map(|line| line.strip_prefix("#define FRACTION_BITS ")).collect::<String>()
    };
    assert_eq!([U32, F32, F64].map(fraction_bits), ["", "23", "52"]);
    assert_has(
        &draw(F32),
        GPU,
        &["draw_float(in1_pack.lane, 2, in1_start + i * in1_step, SPACING * in1_step, in1_seed);"],
    );
}

#[test]
fn casts_have_rusts_rules() {
    let cases = [
        (I8, I8, "char i8_as_i8(char a) { return a; }"),
        (I64, U8, "uchar i64_as_u8(long a) { return as_uchar((uchar)a); }"),
        (I64, F32, "float i64_as_f32(long a) { return (float)a; }"),
        (F32, I32, "int f32_as_i32(float a) { return a != a ? 0 : convert_int_sat(a); }"),
        (F32, Bool, "uchar f32_as_bool(float a) { return a != 0; }"),
        (F16, F32, "vload_half("),
        (F32, F16, "vstore_half_rte("),
        (BF16, F32, "as_float((uint)a << 16)"),
        (F32, BF16, "+ 0x7fff +"),
    ];
    for (from, to, text) in cases {
        let cast = program(Ending::Store, &[(Code::Load, from, &[]), (Code::Apply(Op::Cast), to, &[0])]);
        assert!(source(&cast, GPU).contains(text), "{text}");
    }
}

#[test]
fn each_function_is_defined_once_with_its_own_types() {
    let function = |body: &str| {
        Code::User(Arc::new(UserFunction {
            name: "f".into(),
            parameters: vec!["x".into()],
            body: body.into(),
        }))
    };
    let (negate, twice) = (Code::Apply(Op::Neg), function("return 2 * x;"));
    let mixed = program(
        Ending::Store,
        &[
            (Code::Load, I16, &[]),
            (negate.clone(), I16, &[0]),
            (negate.clone(), I16, &[1]),
            (twice.clone(), I16, &[2]),
            (twice.clone(), I16, &[3]),
            (function("return x;"), I16, &[4]),
            (Code::Load, I64, &[]),
            (negate, I64, &[6]),
            (twice, I64, &[7]),
        ],
    );
    assert_has(
        &mixed,
        GPU,
        &[
            "#define T short",
            "static inline T user3(T x) {",
            "return 2 * x;",
            "static inline T user5(T x) {",
            "#define T long",
            "static inline T user8(T x) {",
            "#define T short",
            "#define U ushort",
            "#define W uint",
            "FUNCTION short neg_i16(short a) { return WRAP(-(W)a); }",
            "#define T long",
            "#define U ulong",
            "#define W ulong",
            "const short x4 = user3(x3);",
        ],
    );
    let source = source(&mixed, GPU);
    assert_eq!([source.matches("short neg_i16(").count(), source.matches("T user").count()], [1, 3]);
}

#[test]
fn a_scan_gets_a_pack_type_and_a_sort_pass_no_packs() {
    assert_has(&chain(Ending::Scan(Op::Add), F64, 1), GPU, &["typedef uint8 Value0Pack;"]);
    assert!(!source(&sort_pass(&[F32]), GPU).contains("void compute_pack"));
}
