//! The C that expressions become. None of it needs a device.

use std::sync::Arc;

use super::generate;
use super::sink::constants;
use crate::dtype::DType::{self, *};
use crate::dtype::Scalar;
use crate::ir::schedule::tests::{CPU, GPU, kernel_key, stored};
use crate::ir::schedule::{KernelKey, Limits};
use crate::ir::{Code, Counts, Id, Instr, Op, Program, Role, Sink, UserFunction};
use crate::runtime::Expr;

const DISTRIBUTE: Sink = Sink::Distribute(Counts::Scanned);

fn source(expr: &Expr, limits: Limits) -> String {
    let KernelKey { program, schedule } = kernel_key(expr, limits);
    generate(&program, &schedule, limits)
}

#[track_caller]
fn assert_has(expr: &Expr, limits: Limits, parts: &[&str]) {
    let source = source(expr, limits);
    let mut rest = source.lines();
    for part in parts {
        assert!(rest.any(|line| line.contains(part)), "{part:?} is not in, or out of order in:\n{source}");
    }
}

/// A constant of a template that is fed values of these types.
fn constant(sink: Sink, values: &[DType], limits: Limits, name: &str) -> usize {
    let program = Program {
        axes: [Role::Parallel].into_iter().collect(),
        instrs: values.iter().map(|&dtype| Instr::new(Code::Constant, dtype, &[])).collect(),
        values: (0..values.len() as Id).collect(),
        sink: Some(sink),
        ..Program::default()
    };
    let KernelKey { program, schedule } =
        crate::ir::schedule::Workload::new(program, [1; crate::shape::MAX_AXES]).kernel_key(Some(limits));
    constants(&program, &schedule, sink, limits).into_iter().find(|found| found.0 == name).unwrap().1
}

#[test]
fn local_arrays_fit_the_local_memory() {
    let with = |local_bytes| Limits { local_bytes, ..GPU };
    let bins = |sink, bytes| constant(sink, &[U64], with(bytes), "LOCAL_BINS");
    assert_eq!(
        [bins(Sink::Count, 32 << 10), bins(Sink::Count, 8704), bins(Sink::Tally, 8704)],
        [4096, 2048, 256]
    );

    // The driver's 512 bytes, bases of 2,048, a byte for each slot, and scratch for them or their ranking.
    // A GPU has 33 slots for 32 elements.
    let items = |values: &[DType], bytes| constant(DISTRIBUTE, values, with(bytes), "ITEMS");
    let fixed = 512 + 2048;
    assert_eq!([items(&[U8, F32], fixed + 8448 * 5), items(&[U8, F32], fixed + 8448 * 5 - 1)], [32, 16]);
    assert_eq!(
        [items(&[U8, U8, F64], fixed + 4224 * 9), items(&[U8, U8, F64], fixed + 4224 * 9 - 1)],
        [16, 8]
    );
    let least = fixed + 8 * (512 + 1024) + 2048;
    assert_eq!([least + 1056, least + 1055, 0].map(|bytes| items(&[U8, U8], bytes)), [4, 2, 1]);
    let on_cpu = |local_bytes| constant(DISTRIBUTE, &[U8, U8], Limits { local_bytes, ..CPU }, "ITEMS");
    assert_eq!([1 << 20, fixed + 3584 + 1024, fixed + 3584 + 1023].map(on_cpu), [4096, 1024, 512]);
}

#[test]
fn a_template_learns_its_variant() {
    let ptx = |ptx, group| {
        constant(DISTRIBUTE, &[U8, F32], Limits { ptx, group, widest_group: group, ..GPU }, "VOTES")
    };
    assert_eq!([ptx(true, 32), ptx(true, 16), ptx(false, 256)], [1, 0, 0]);
    assert_eq!(
        [&[U8, F32][..], &[U8, F32, U32]].map(|values| constant(DISTRIBUTE, values, GPU, "PAIRS")),
        [0, 1]
    );
    let scan = Sink::Scan { op: Op::Add, finish: None, carries: crate::ir::Carries::Totals };
    assert_eq!([Sink::Compact, scan].map(|sink| constant(sink, &[U8], GPU, "COMPACT")), [1, 0]);
}

#[test]
fn a_map_loads_computes_and_then_stores() {
    let scaled = stored(F32, &[99]).with_float(Op::Mul, 2.0);
    assert_has(
        &scaled,
        GPU,
        &[
            "FUNCTION float mul_f32(float a, float b) { return a * b; }",
            "KERNEL map(global const float *in0, global float *out0, long n0, float x1, long first_group) {",
            "if (first0 + 4 <= (Index)n0) {",
            "in0_vector.bits[0] = ((global const uint4 *)(in0 + (i0)))[0];",
            "const float x2 = mul_f32(x0, x1);",
            "((global uint4 *)(out0 + (i0)))[0] = out0_vector.bits[0];",
            "} else ROLLED for",
            "out0[i0] = x2;",
        ],
    );
    assert_has(
        &scaled,
        CPU,
        &[
            "EACH_ELEMENT for (int k0 = 0; k0 < 16; k0++) x0_elements[k0] = in0[(i0 + k0)];",
            "PREFETCH(in0 + (i0), 16);",
        ],
    );
    let source = source(&scaled, GPU);
    for absent in ["double", "fp64", "philox", "PREFETCH(in0", "out0_at", "BINADE"] {
        assert!(!source.contains(absent), "{absent}");
    }
}

#[test]
fn a_narrow_type_gets_a_narrow_vector_access() {
    for (wide, bits) in [(F64, "ushort"), (F32, "uint"), (U16, "uint2")] {
        assert_has(
            &stored(U8, &[99]).cast(wide),
            GPU,
            &[&format!("((global const {bits} *)(in0 + (i0)))[0]")],
        );
    }
}

#[test]
fn a_view_takes_only_the_parameters_that_it_needs() {
    let copy = |start, step| stored(F32, &[99]).part(start, step, 9).copied();
    assert_has(
        &copy(1, 1),
        GPU,
        &["(global const float *in0, long in0_at, global", "load_unaligned(in0, (Index)in0_at + i0, 4)"],
    );
    assert_has(&copy(0, 2), GPU, &["in0[(Index)in0_at + (i0 + k0 * 256) * (Index)in0_step0]"]);
    assert!(
        !source(&copy(0, 2), CPU).contains("PREFETCH(in")
            && !source(&copy(1, 1), CPU).contains("load_unaligned(in")
    );
}

#[test]
fn the_elements_of_a_window_come_from_one_run() {
    let windows = stored(F32, &[1 << 20]).windows(0, 64).unwrap();
    assert_has(
        &windows.reduce_axis(Op::Add, 1),
        GPU,
        &["union { float element[8]; uint4 bits[2]; } in0_vector;", "in0_vector.element[k0 + k1]"],
    );
}

#[test]
fn what_a_loop_does_not_change_is_computed_before_it() {
    let (x, row) = (stored(F32, &[99, 1]), stored(F32, &[64]));
    assert_has(
        &x.unary(Op::Neg).binary(Op::Mul, row).reduce_axis(Op::Add, 1),
        GPU,
        &["KERNEL reduce", "= neg_f32(", "int block1 = 0", "= mul_f32("],
    );
}

#[test]
fn a_draw_brings_only_the_generator_of_its_type() {
    let normals = |dtype| {
        let source = source(&crate::ops::Stream::at(1, 0).draw(stored(U8, &[1]).ctx(), dtype, 9), GPU);
        assert!(source.contains("philox") && source.contains("cl_khr_fp64") == (dtype == F64));
        source.lines().filter(|&line| line == "DEFINE_NORMAL_DRAW").count()
    };
    assert_eq!([U32, F32, F64].map(normals), [0, 1, 1]);
}

#[test]
fn casts_have_rusts_rules() {
    let cases = [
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
        assert_has(&stored(from, &[9]).cast(to), GPU, &[text]);
    }
}

#[test]
fn each_function_is_defined_once_with_its_own_types() {
    let function = |body: &str| {
        Arc::new(UserFunction { name: "f".into(), parameters: vec!["x".into()], body: body.into() })
    };
    let (twice, same) = (function("return 2 * x;"), function("return x;"));
    let short = stored(I16, &[9]).unary(Op::Neg).unary(Op::Neg);
    let short = [&twice, &twice, &same].into_iter().fold(short, |x, function| Expr::call(function, [x]));
    let mixed = Expr::call(&twice, [short.cast(I64).with(Op::Add, Scalar::zero(I64))]);
    assert_has(
        &mixed,
        GPU,
        &[
            "#define T short",
            "static inline T user3(T x) {",
            "return 2 * x;",
            "static inline T user5(T x) {",
            "#define T long",
            "static inline T user9(T x) {",
            "#define W uint",
            "FUNCTION short neg_i16(short a) { return WRAP(-(W)a); }",
            "#define W ulong",
            "const short x4 = user3(x3);",
        ],
    );
    let source = source(&mixed, GPU);
    assert_eq!([source.matches("short neg_i16(").count(), source.matches("T user").count()], [1, 3]);
}

/// OpenCL C 1.2 has none, though most compilers take them.
#[test]
fn no_kernel_has_a_variadic_macro() {
    let mut paths = vec![std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels")];
    while let Some(path) = paths.pop() {
        match path.read_dir() {
            Ok(folder) => paths.extend(folder.map(|entry| entry.unwrap().path())),
            Err(_) => assert!(!std::fs::read_to_string(&path).unwrap().contains("...)"), "{path:?}"),
        }
    }
}
