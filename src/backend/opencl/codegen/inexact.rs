//! The inexact functions as OpenCL C: running one on these values prints its steps.

use std::cell::RefCell;
use std::fmt;
use std::ops::{BitAnd, BitOr, Not};

use super::emit;
use crate::dtype::DType;
use crate::inexact::{self, Exact, MAX_RADIX, Point, Rare, Real, exact_steps, inexact_functions};
use crate::ir::Op;
use crate::ir::fourier::Passes;

#[derive(Default)]
struct Text {
    /// What the names of its tables and rare paths start with.
    prefix: String,
    /// Those, which stand before the function.
    definitions: String,
    body: String,
    /// How each value is written.
    values: Vec<String>,
}

thread_local!(static TEXT: RefCell<Text> = RefCell::default());

/// A value's number. Steps on these are bare calls, which is what keeps the functions quick to build.
#[derive(Clone, Copy)]
struct Printed<const WIDTH: u64>(usize);

type Mask = Printed<1>;

#[inline(never)]
fn value(written: fmt::Arguments<'_>) -> usize {
    let written = written.to_string();
    TEXT.with_borrow_mut(|text| {
        text.values.push(written);
        text.values.len() - 1
    })
}

/// Declares a variable. `{a}`, `{b}` and `{c}` in the formula stand for the operands.
#[inline(never)]
fn step(c_type: &str, formula: &str, operands: &[usize]) -> usize {
    let name = TEXT.with_borrow_mut(|text| {
        let named = ["{a}", "{b}", "{c}"].into_iter().zip(operands);
        let formula =
            named.fold(formula.to_owned(), |formula, (name, &n)| formula.replace(name, &text.values[n]));
        emit!(text.body, "    const {c_type} v{} = {formula};", text.values.len());
        text.values.len()
    });
    value(format_args!("v{name}"))
}

#[inline(never)]
fn step_on_words(formula: &str, operands: &[usize]) -> usize {
    step("T", &format!("AS(T, {})", formula.replace('{', "BITS({").replace('}', "})")), operands)
}

impl<const WIDTH: u64> Printed<WIDTH> {
    fn parameters<const N: usize>() -> [Real<Self>; N] {
        std::array::from_fn(|n| Real(Self(value(format_args!("{}", char::from(b'a' + n as u8))))))
    }
}

impl<const WIDTH: u64> fmt::Display for Printed<WIDTH> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&TEXT.with_borrow(|text| text.values[self.0].clone()))
    }
}

macro_rules! mask_operators {
    ($($trait:ident $method:ident($($other:ident)?) $c:literal;)*) => {$(
        impl $trait for Mask {
            type Output = Self;

            #[inline(never)]
            fn $method(self $(, $other: Self)?) -> Self {
                Self(step("bool", $c, &[self.0 $(, $other.0)?]))
            }
        }
    )*};
}
mask_operators! {
    BitAnd bitand(other) "{a} & {b}";
    BitOr bitor(other) "{a} | {b}";
    Not not() "!{a}";
}

macro_rules! print_steps {
    ($($kind:ident { $($name:ident($($operand:ident),*) $c:literal => $rust:expr;)* })*) => {$($(
        #[inline(never)]
        fn $name($($operand: Self),*) -> print_steps!(@result $kind) {
            Printed(print_steps!(@$kind $c, &[$($operand.0),*]))
        }
    )*)*};
    (@result tests) => { Mask };
    (@result $other:ident) => { Self };
    (@floats $($arguments:tt)*) => { step("T", $($arguments)*) };
    (@tests $($arguments:tt)*) => { step("bool", $($arguments)*) };
    (@words $($arguments:tt)*) => { step_on_words($($arguments)*) };
}

impl<const WIDTH: u64> Exact for Printed<WIDTH> {
    const WIDTH: u64 = WIDTH;
    type Mask = Mask;

    exact_steps!(print_steps);

    #[inline(never)]
    fn constant(bits: u64) -> Self {
        Self(value(format_args!("AS(T, (U){bits:#x}UL)")))
    }

    #[inline(never)]
    fn select(mask: Mask, if_true: Self, if_false: Self) -> Self {
        Self(step("T", "{a} ? {b} : {c}", &[mask.0, if_true.0, if_false.0]))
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
        Self(step("T", &format!("AS(T, {name}[BITS({index})])"), &[]))
    }

    #[inline(never)]
    fn unless_rare<const N: usize>(
        common: Self,
        is_rare: Mask,
        operands: [Real<Self>; N],
        rare: Rare<Self, N>,
    ) -> Self {
        let (parameters, outer) =
            (Self::parameters(), TEXT.with_borrow_mut(|text| std::mem::take(&mut text.body)));
        let list =
            |values: [Real<Self>; N], c_type| values.map(|value| format!("{c_type}{}", value.0)).join(", ");
        let (result, parameters) = (rare(parameters).0.to_string(), list(parameters, "T "));
        let name = TEXT.with_borrow_mut(|text| {
            let (name, body) = (format!("{}_rarely", text.prefix), std::mem::replace(&mut text.body, outer));
            emit!(text.definitions, "RARE_PATH T {name}({parameters}) {{");
            emit!(text.definitions, "{body}    return {result};\n}}");
            name
        });
        Self(step("T", &format!("{is_rare} ? {name}({}) : {common}", list(operands, "")), &[]))
    }
}

macro_rules! define_printer {
    ($($op:ident $name:ident($($operand:ident),*) $($rare:ident)?;)*) => {
        fn print<const WIDTH: u64>(op: Op) -> Option<String> {
            // One large function would take far longer to build.
            let function: fn([_; 2]) -> Real<Printed<WIDTH>> = match op {
                $(Op::$op => |[$($operand,)* ..]| inexact::$name($($operand),*),)*
                _ => return None,
            };
            Some(function(Printed::parameters()).0.to_string())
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
            let [re, im] = ['x', 'y'].map(|part| Printed::<WIDTH>(value(format_args!("{name}[{n}].{part}"))));
            Point { re: Real(re), im: Real(im) }
        };
        let mut write = |head: String, results: &[Point<Real<Printed<WIDTH>>>]| {
            emit!(
                source,
                "FUNCTION void {head} {{\n{}",
                TEXT.with_borrow_mut(|text| std::mem::take(&mut text.body)).trim_end()
            );
            (0..)
                .zip(results)
                .for_each(|(n, z)| emit!(source, "    a[{n}] = (Value)({}, {});", z.re.0, z.im.0));
            emit!(source, "}}");
        };
        TEXT.take();
        write("twiddle(Value *a, const Value *b)".to_owned(), &[point('a', 0).times(point('b', 0))]);
        for radix in (1..=MAX_RADIX).filter(|&radix| passes.each().any(|pass| pass.0 == radix)) {
            let roots = (0..radix).map(|k| crate::backend::host::root(k, radix).map(Real::from));
            let mut points: Vec<_> = (0..radix).map(|n| point('a', n)).collect();
            inexact::butterfly(&mut points, &roots.map(|[re, im]| Point { re, im }).collect::<Vec<_>>());
            write(format!("butterfly{radix}(Value *a)"), &points);
        }
    }
    if dtype == DType::C32 { print::<32>(source, passes) } else { print::<64>(source, passes) }
}
