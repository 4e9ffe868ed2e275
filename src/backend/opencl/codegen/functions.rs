//! The C function behind each operation and generator that a program uses.

use super::{USERS_TEXT, emit, inexact};
use crate::dtype::{Class, DType, Scalar};
use crate::ir::table::{if_in_set, operation_table};
use crate::ir::{Code, Instr, Op, Program};
use crate::sorting::sort_by_number;

macro_rules! define_bodies {
    ($($op:ident -> $result:ident {
        $($set:ident $c:literal => |$($operand:ident $(: $t:ty)?),*| $rust:expr;)*
    })*) => {
        fn body_in_table(op: Op, first: DType) -> Option<&'static str> {
            match op {
                Op::Cast | Op::Bitcast => {}
                $(Op::$op => { $(if_in_set!($set first, return Some($c));)* })*
            }
            None
        }
    };
}
operation_table!(define_bodies);

/// The body of an operation's function, given the types of its first operand and result.
fn body(op: Op, first: DType, result: DType) -> String {
    match (op, body_in_table(op, first)) {
        (Op::Cast, _) => cast(first, result),
        (Op::Bitcast, _) => format!("return as_{}(a);", result.c_name()),
        (_, Some(body)) => body.to_owned(),
        (_, None) => format!("\n#error {} is not defined for {}\n", op.name(), first.name()),
    }
}

fn cast(from: DType, to: DType) -> String {
    let name = to.c_name();
    match (from, to) {
        _ if from == to => "return a;".to_owned(),
        // Every device can load and store halves, with or without `cl_khr_fp16`.
        (DType::F16, _) => "return vload_half(0, (const half *)&a);".to_owned(),
        (_, DType::F16) => "ushort bits; vstore_half_rte(a, 0, (half *)&bits); return bits;".to_owned(),
        (DType::BF16, _) => "return as_float((uint)a << 16);".to_owned(),
        (_, DType::BF16) => {
            "return (a != a ? BITS(a) | 0x400000 : BITS(a) + 0x7fff + (BITS(a) >> 16 & 1)) >> 16;".to_owned()
        }
        (_, DType::Bool) => "return a != 0;".to_owned(),
        _ if to.class() == Class::Float => format!("return ({name})a;"),
        // Some drivers do not saturate NaN to 0.
        _ if from.class() == Class::Float => format!("return a != a ? 0 : convert_{name}_sat(a);"),
        _ => format!("return as_{name}(({})a);", to.unsigned().c_name()),
    }
}

/// An operation on particular types.
#[derive(PartialEq)]
pub(super) struct Use {
    op: Op,
    operands: Vec<DType>,
    result: DType,
}

impl Use {
    fn of(program: &Program, instr: &Instr) -> Option<Self> {
        match instr.code {
            Code::Apply(op) => Some(Self {
                op,
                operands: instr.operands().iter().map(|&id| program.dtype(id)).collect(),
                result: instr.dtype,
            }),
            Code::Reduce(op, _) => Some(Self::on(op, instr.dtype, 2)),
            _ => None,
        }
    }

    pub fn on(op: Op, dtype: DType, arity: usize) -> Self {
        Self { op, operands: vec![dtype; arity], result: op.result(dtype) }
    }

    pub fn name(&self) -> String {
        match self.op {
            Op::Cast => format!("{}_as_{}", self.operands[0].name(), self.result.name()),
            Op::Bitcast => format!("{}_bits_as_{}", self.operands[0].name(), self.result.name()),
            op => format!("{}_{}", op.name(), self.operands[0].name()),
        }
    }

    fn write(&self, source: &mut String) {
        let mut parameters: Vec<_> = self
            .operands
            .iter()
            .zip('a'..)
            .map(|(dtype, name)| format!("{} {name}", dtype.c_name()))
            .collect();
        if self.op.looks_up() {
            parameters[0] = "VIEW(const T, a)".to_owned();
        }
        let body = inexact::body(self.op, self.result, &self.name(), source)
            .unwrap_or_else(|| body(self.op, self.operands[0], self.result));
        emit!(
            source,
            "FUNCTION {} {}({}) {{ {body} }}",
            self.result.c_name(),
            self.name(),
            parameters.join(", ")
        );
    }
}

/// The function that computes an operation or a user's function.
pub(super) fn name(program: &Program, instr: &Instr) -> String {
    Use::of(program, instr).map_or_else(
        || {
            let is_same = |other: &Instr| other.code == instr.code && other.dtype == instr.dtype;
            format!("user{}", program.instrs.iter().position(is_same).unwrap_or(0))
        },
        |used| used.name(),
    )
}

pub(super) fn operation_name(op: Op, dtype: DType) -> String {
    Use::on(op, dtype, 2).name()
}

/// A value, to the bit.
pub(super) fn literal(value: Scalar) -> String {
    let bits = match value.dtype.size() {
        // A constant that is cast from one word to two aborts Mesa's compiler.
        8 if value.dtype.real() != value.dtype => {
            format!("(uint2)({:#x}U, {:#x}U)", value.get::<[u32; 2]>()[0], value.get::<[u32; 2]>()[1])
        }
        16 => format!("(ulong2)({:#x}UL, {:#x}UL)", value.get::<[u64; 2]>()[0], value.get::<[u64; 2]>()[1]),
        _ => format!("({}){:#x}UL", value.dtype.unsigned().c_name(), value.to_bits()),
    };
    format!("as_{}({bits})", value.dtype.c_name())
}

/// Writes text in which the macros `T`, `U` and `W` belong to `dtype`.
pub(super) fn with_types(source: &mut String, dtype: DType, write: impl FnOnce(&mut String)) {
    let wide = if dtype.size() <= 4 { DType::U32 } else { dtype.unsigned() };
    emit!(
        source,
        "\n#define T {}\n#define U {}\n#define W {}",
        dtype.c_name(),
        dtype.unsigned().c_name(),
        wide.c_name()
    );
    write(source);
    emit!(source, "#undef T\n#undef U\n#undef W");
}

/// The functions for some programs' operations, and for those that a template calls.
pub(super) fn write_operations(source: &mut String, programs: &[&Program], called: Vec<Use>) {
    let mut uses = Vec::new();
    let own =
        programs.iter().flat_map(|program| program.instrs.iter().filter_map(|instr| Use::of(program, instr)));
    for used in own.chain(called) {
        if !uses.contains(&used) {
            uses.push(used);
        }
    }
    if uses.iter().any(|used| {
        matches!(used.op, Op::Binade | Op::Exponent | Op::Ldexp | Op::Scaled | Op::Product | Op::Unscaled)
    }) {
        source.push_str(include_str!("../../../../kernels/scaled.cl"));
    }
    sort_by_number(&mut uses, |used| used.operands[0] as u128);
    for alike in uses.chunk_by(|a, b| a.operands[0] == b.operands[0]) {
        with_types(source, alike[0].operands[0], |source| alike.iter().for_each(|used| used.write(source)));
    }
}

pub(super) fn write_users(source: &mut String, program: &Program) {
    for (id, instr) in program.instrs.iter().enumerate() {
        if let Code::User(function) = &instr.code
            && name(program, instr) == format!("user{id}")
        {
            let parameters: Vec<_> = function.parameters.iter().map(|name| format!("T {name}")).collect();
            emit!(source, "#pragma OPENCL FP_CONTRACT OFF\n#define T {}", instr.dtype.c_name());
            emit!(source, "static inline T user{id}({}) {{", parameters.join(", "));
            emit!(source, "{USERS_TEXT}\n{}\n}}\n#undef T", function.body);
        }
    }
}

pub(super) fn write_generators(source: &mut String, programs: &[&Program]) {
    let instrs = programs.iter().flat_map(|program| &program.instrs);
    let drawn: Vec<_> =
        instrs.filter(|instr| matches!(instr.code, Code::Random(_))).map(|instr| instr.dtype).collect();
    if !drawn.is_empty() {
        source.push_str(include_str!("../../../../kernels/philox.cl"));
    }
    for dtype in [DType::F32, DType::F64] {
        if drawn.contains(&dtype) {
            with_types(source, dtype, |source| {
                let body = inexact::normal_pair_body(dtype);
                emit!(
                    source,
                    "FUNCTION void JOIN(normal_pair_, T)(T *out, T a, T b) {{\n{body}}}\nDEFINE_NORMAL_DRAW"
                );
            });
        }
    }
}
