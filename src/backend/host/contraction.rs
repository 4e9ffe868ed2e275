//! A program with a contraction, as the parts that a template's twin on the host runs around its own loops.

use std::ops::Add;

use bytemuck::Pod;
use num_traits::MulAdd;

use super::compiled::{BLOCK, Compiled};
use crate::error::Result;
use crate::ir::schedule::KernelKey;
use crate::ir::{Id, Program};

/// The operation table's `Add` and `MulAdd`, for loops that must keep their sums in registers.
pub(super) trait Summand: Pod + Send + Sync {
    fn plus(self, other: Self) -> Self;
    /// `self + a * b`, or `self + b * a` where that can differ.
    fn plus_product(self, a: Self, b: Self, is_swapped: bool) -> Self;
}

/// A row gives a type, its sum, and its `a * b + c`.
macro_rules! summands {
    ($($(#[$only:meta])? $t:ty: $plus:expr, |$a:ident, $b:ident, $c:ident, $is_swapped:pat_param| $mul_add:expr;)*) => {
        $($(#[$only])? impl Summand for $t {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn plus_product(self, $a: Self, $b: Self, $is_swapped: bool) -> Self {
                let $c = self;
                $mul_add
            }
        })*
    };
}
summands! {
    u8:    u8::wrapping_add,  |a, b, c, _| a.wrapping_mul(b).wrapping_add(c);
    u16: u16::wrapping_add, |a, b, c, _| a.wrapping_mul(b).wrapping_add(c);
    u32: u32::wrapping_add, |a, b, c, _| a.wrapping_mul(b).wrapping_add(c);
    u64: u64::wrapping_add, |a, b, c, _| a.wrapping_mul(b).wrapping_add(c);
    f32: Add::add, |a, b, c, _| MulAdd::mul_add(a, b, c);
    f64: Add::add, |a, b, c, _| MulAdd::mul_add(a, b, c);
    #[cfg(feature = "complex")]
    num_complex::Complex32: Add::add, |a, b, c, is_swapped| if is_swapped { b.mul_add(a, c) } else { a.mul_add(b, c) };
    #[cfg(feature = "complex")]
    num_complex::Complex64: Add::add, |a, b, c, is_swapped| if is_swapped { b.mul_add(a, c) } else { a.mul_add(b, c) };
}

/// `$body`, with `T` as the [`Summand`] for a type. Signed integers wrap as unsigned ones do.
macro_rules! with_summand {
    ($dtype:expr, $body:expr) => {{
        use $crate::dtype::DType;
        match $dtype {
            DType::U8 | DType::I8 => {
                type T = u8;
                $body
            }
            DType::U16 | DType::I16 => {
                type T = u16;
                $body
            }
            DType::U32 | DType::I32 => {
                type T = u32;
                $body
            }
            DType::U64 | DType::I64 => {
                type T = u64;
                $body
            }
            DType::F32 => {
                type T = f32;
                $body
            }
            DType::F64 => {
                type T = f64;
                $body
            }
            #[cfg(feature = "complex")]
            DType::C32 => {
                type T = num_complex::Complex32;
                $body
            }
            #[cfg(feature = "complex")]
            DType::C64 => {
                type T = num_complex::Complex64;
                $body
            }
            _ => unreachable!("only numbers are summed, and halves are widened first"),
        }
    }};
}
pub(super) use with_summand;

pub(super) struct Parts {
    pub program: Program,
    /// A product's rows and columns, the terms and the bounds of segments, or each operand of passes.
    pub operands: Vec<Compiled>,
    pub finish: Compiled,
}

impl Parts {
    /// Each operand comes with the axis of its blocks. `written` is that axis for the stores.
    pub fn new(key: &KernelKey, operands: &[(&[Id], Option<usize>)], written: Option<usize>) -> Result<Self> {
        let part = |values, along| Compiled::new(&key.part(values, along, BLOCK));
        let operands = operands.iter().map(|&(values, along)| part(values, along)).collect::<Result<_>>()?;
        Ok(Self { program: key.program.clone(), operands, finish: part(&[], written)? })
    }
}
