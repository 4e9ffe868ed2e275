//! The inexact functions as OpenCL C: running one on these values prints its steps.

use std::cell::RefCell;
use std::fmt;
use std::ops::{BitAnd, BitOr, Not};

use super::emit;
use crate::dtype::DType;
use crate::inexact::{self, Exact, Point, Rare, Real, exact_steps, inexact_functions};
use crate::program::Op;
use crate::program::fourier::Passes;

#[derive(Default)]
struct Text {
    /// What the names of its tables and rare paths start with.
    prefix: String,
    /// Those, which stand before the function.
    definitions: String,
    body: String,
    variables: usize,
}

thread_local!(static TEXT: RefCell<Text> = RefCell::default());

/// Declares a variable, and gives its number.
fn declare(c_type: &str, value: fmt::Arguments<'_>) -> usize {
    TEXT.with_borrow_mut(|text| {
        text.variables += 1;
        emit!(text.body, "    const {c_type} v{} = {value};", text.variables);
        text.variables
    })
}

#[derive(Clone, Copy)]
enum Printed<const WIDTH: u64> {
    Parameter(char),
    /// A part of one of the complex numbers that a parameter points to.
    Element(char, usize, char),
    Constant(u64),
    Variable(usize),
}

impl<const WIDTH: u64> Printed<WIDTH> {
    fn parameters<const N: usize>() -> [Real<Self>; N] {
        std::array::from_fn(|n| Real(Self::Parameter((b'a' + n as u8).into())))
    }

    fn of(value: fmt::Arguments<'_>) -> Self {
        Self::Variable(declare("T", value))
    }
}

impl<const WIDTH: u64> fmt::Display for Printed<WIDTH> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Parameter(name) => write!(out, "{name}"),
            Self::Element(name, n, part) => write!(out, "{name}[{n}].{part}"),
            Self::Constant(bits) => write!(out, "AS(T, (U){bits:#x}UL)"),
            Self::Variable(number) => write!(out, "v{number}"),
        }
    }
}

#[derive(Clone, Copy)]
struct Mask(usize);

macro_rules! mask_operators {
    ($($trait:ident $method:ident($($other:ident)?) $c:literal;)*) => {$(
        impl $trait for Mask {
            type Output = Self;

            #[inline(never)]
            fn $method(self $(, $other: Self)?) -> Self {
                Self(declare("bool", format_args!($c, self.0 $(, $other.0)?)))
            }
        }
    )*};
}
mask_operators! {
    BitAnd bitand(other) "v{} & v{}";
    BitOr bitor(other) "v{} | v{}";
    Not not() "!v{}";
}

// Inlined into each function, these would take the compiler seconds.
macro_rules! print_steps {
    ($($kind:ident { $($name:ident($($operand:ident),*) $c:literal => $rust:expr;)* })*) => {$($(
        #[inline(never)]
        fn $name($($operand: Self),*) -> print_steps!(@result $kind) {
            print_steps!(@$kind $c $($operand)*)
        }
    )*)*};
    (@result tests) => { Mask };
    (@result $other:ident) => { Self };
    (@floats $c:literal $($operand:ident)*) => { Self::of(format_args!($c, $($operand = $operand),*)) };
    (@tests $c:literal $($operand:ident)*) => { Mask(declare("bool", format_args!($c, $($operand = $operand),*))) };
    (@words $c:literal $($operand:ident)*) => {
        Self::of(format_args!("AS(T, {})", format_args!($c, $($operand = format_args!("BITS({})", $operand)),*)))
    };
}

impl<const WIDTH: u64> Exact for Printed<WIDTH> {
    const WIDTH: u64 = WIDTH;
    type Mask = Mask;

    exact_steps!(print_steps);

    fn constant(bits: u64) -> Self {
        Self::Constant(bits)
    }

    #[inline(never)]
    fn select(Mask(mask): Mask, if_true: Self, if_false: Self) -> Self {
        Self::of(format_args!("v{mask} ? {if_true} : {if_false}"))
    }

    #[inline(never)]
    fn look_up(table: &'static [u64], index: Self) -> Self {
        let words: Vec<_> = table.iter().map(|word| format!("{word:#x}UL")).collect();
        let name = TEXT.with_borrow_mut(|text| {
            let name = format!("{}_table", text.prefix);
            if !text.definitions.contains(&name) {
                emit!(text.definitions, "static constant U {name}[] = {{{}}};", words.join(", "));
            }
            name
        });
        Self::of(format_args!("AS(T, {name}[BITS({index})])"))
    }

    fn unless_rare<const N: usize>(
        common: Self,
        Mask(is_rare): Mask,
        operands: [Real<Self>; N],
        rare: Rare<Self, N>,
    ) -> Self {
        let (parameters, outer) =
            (Self::parameters(), TEXT.with_borrow_mut(|text| std::mem::take(&mut text.body)));
        let list =
            |values: [Real<Self>; N], c_type| values.map(|value| format!("{c_type}{}", value.0)).join(", ");
        let Real(result) = rare(parameters);
        let name = TEXT.with_borrow_mut(|text| {
            let (name, body) = (format!("{}_rarely", text.prefix), std::mem::replace(&mut text.body, outer));
            emit!(text.definitions, "RARE_PATH T {name}({}) {{", list(parameters, "T "));
            emit!(text.definitions, "{body}    return {result};\n}}");
            name
        });
        Self::of(format_args!("v{is_rare} ? {name}({}) : {common}", list(operands, "")))
    }
}

macro_rules! define_printer {
    ($($op:ident $name:ident($($operand:ident),*) $($rare:ident)?;)*) => {
        fn print<const WIDTH: u64>(op: Op) -> Option<String> {
            match op {
                $(Op::$op => {
                    let [$($operand),*] = Printed::<WIDTH>::parameters();
                    Some(inexact::$name($($operand),*).0.to_string())
                })*
                _ => None,
            }
        }
    };
}
inexact_functions!(define_printer);

/// If the operation is inexact, the body of its function `name`. What that needs is added to the source.
pub(super) fn body(op: Op, dtype: DType, name: &str, source: &mut String) -> Option<String> {
    TEXT.set(Text { prefix: name.to_owned(), ..Text::default() });
    let result = if dtype == DType::F32 { print::<32>(op) } else { print::<64>(op) }?;
    let Text { definitions, body, .. } = TEXT.take();
    *source += &definitions;
    Some(format!("\n{body}    return {result};\n"))
}

/// Statements that store two normal draws in `out`, from the bits of `a` and `b`.
pub(super) fn normal_pair_body(dtype: DType) -> String {
    fn print<const WIDTH: u64>() -> [String; 2] {
        inexact::normal_pair(Printed::<WIDTH>::parameters()).map(|draw| draw.0.to_string())
    }
    TEXT.take();
    let [first, second] = if dtype == DType::F32 { print::<32>() } else { print::<64>() };
    format!("{}    out[0] = {first}, out[1] = {second};\n", TEXT.take().body)
}

/// `twiddle`, and a function such as `butterfly8` for each radix. All work in place, on `Value`s.
pub(super) fn write_butterflies(source: &mut String, passes: Passes, dtype: DType) {
    fn print<const WIDTH: u64>(source: &mut String, passes: Passes) {
        let point = |name, n| {
            let [re, im] = ['x', 'y'].map(|part| Printed::<WIDTH>::Element(name, n, part));
            Point { re: Real(re), im: Real(im) }
        };
        let mut write = |head: String, results: &[Point<Real<Printed<WIDTH>>>]| {
            emit!(source, "FUNCTION void {head} {{\n{}", TEXT.take().body.trim_end());
            (0..)
                .zip(results)
                .for_each(|(n, z)| emit!(source, "    a[{n}] = (Value)({}, {});", z.re.0, z.im.0));
            emit!(source, "}}");
        };
        TEXT.take();
        write("twiddle(Value *a, const Value *b)".to_owned(), &[point('a', 0).times(point('b', 0))]);
        for radix in passes.each().map(|(radix, _)| radix).collect::<std::collections::BTreeSet<_>>() {
            let roots = (0..radix).map(|k| crate::host::root(k, radix).map(Real::from));
            let mut points: Vec<_> = (0..radix).map(|n| point('a', n)).collect();
            inexact::butterfly(&mut points, &roots.map(|[re, im]| Point { re, im }).collect::<Vec<_>>());
            write(format!("butterfly{radix}(Value *a)"), &points);
        }
    }
    if dtype == DType::C32 { print::<32>(source, passes) } else { print::<64>(source, passes) }
}
