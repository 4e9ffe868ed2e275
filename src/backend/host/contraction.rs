//! A program with a contraction, as the parts that the host runs around its own loop.

use std::ops::Add;

use bytemuck::Pod;
use num_traits::MulAdd;

use super::compiled::{BLOCK, Compiled};
use super::{gemm, segments};
use crate::backend::Launch;
use crate::dtype::DType;
use crate::error::Result;
use crate::ir::Contraction;
use crate::ir::schedule::{KernelKey, LINE_BYTES};

/// The operation table's `Add` and `MulAdd`, for loops that must keep their sums in registers.
pub(super) trait Summand: Pod + Send + Sync {
    fn plus(self, other: Self) -> Self;
    /// `self + a * b`, or `self + b * a` where that can differ.
    fn plus_product(self, a: Self, b: Self, is_swapped: bool) -> Self;
}

/// A row gives types, their sum, and their `a * b + c`.
macro_rules! summands {
    ($($(#[$only:meta])? $dtype:pat => $t:ty: $plus:expr, |$a:ident, $b:ident, $c:ident, $is_swapped:pat_param| $mul_add:expr;)*) => {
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

        fn find(dtype: DType, contraction: Contraction) -> fn(&Contracted, &Launch<'_>) {
            match dtype {
                #[cfg(feature = "complex")]
                DType::C32 if matches!(contraction, Contraction::Fft(_)) => super::fourier::run::<f32>,
                #[cfg(feature = "complex")]
                DType::C64 if matches!(contraction, Contraction::Fft(_)) => super::fourier::run::<f64>,
                $($(#[$only])? $dtype => match contraction {
                    Contraction::Gemm => gemm::run::<$t, { LINE_BYTES / size_of::<$t>() }>,
                    _ => segments::run::<$t>,
                },)*
                _ => unreachable!("only numbers are summed, and halves are widened first"),
            }
        }
    };
}
summands! {
    DType::U8 | DType::I8 => u8:    u8::wrapping_add,  |a, b, c, _| a.wrapping_mul(b).wrapping_add(c);
    DType::U16 | DType::I16 => u16: u16::wrapping_add, |a, b, c, _| a.wrapping_mul(b).wrapping_add(c);
    DType::U32 | DType::I32 => u32: u32::wrapping_add, |a, b, c, _| a.wrapping_mul(b).wrapping_add(c);
    DType::U64 | DType::I64 => u64: u64::wrapping_add, |a, b, c, _| a.wrapping_mul(b).wrapping_add(c);
    DType::F32 => f32: Add::add, |a, b, c, _| MulAdd::mul_add(a, b, c);
    DType::F64 => f64: Add::add, |a, b, c, _| MulAdd::mul_add(a, b, c);
    #[cfg(feature = "complex")]
    DType::C32 => num_complex::Complex32: Add::add, |a, b, c, is_swapped| if is_swapped { b.mul_add(a, c) } else { a.mul_add(b, c) };
    #[cfg(feature = "complex")]
    DType::C64 => num_complex::Complex64: Add::add, |a, b, c, is_swapped| if is_swapped { b.mul_add(a, c) } else { a.mul_add(b, c) };
}

pub(super) struct Contracted {
    pub key: KernelKey,
    /// A product's rows and columns, the terms and the bounds of segments, or each operand of passes.
    pub operands: Vec<Compiled>,
    pub finish: Compiled,
    run: fn(&Self, &Launch<'_>),
}

impl Contracted {
    pub fn new(key: &KernelKey) -> Result<Self> {
        let KernelKey { program, schedule } = key;
        let (sum, contraction, contracted) = program.contraction().expect("the program has a contraction");
        let part = |values: &[_], along| Compiled::new(&key.part(values, along, BLOCK));
        let (operands, blocked) = match (schedule.blocking, schedule.batch, contraction) {
            (Some(blocking), ..) => (
                blocking.sides.map(|side| part(&[side.factor], Some(side.read_axis(contracted)))).into(),
                blocking.sides[1].axis(),
            ),
            (_, Some(batch), Contraction::Fft(passes)) => {
                let across = program.lane_axes().next_back();
                let written = across.filter(|_| batch.writes_across).or(Some(passes.axis.into()));
                let read = across.filter(|_| batch.reads_across).or(Some(contracted));
                (
                    sum.operands()
                        .iter()
                        .zip([read, read, written])
                        .map(|(&id, along)| part(&[id], along))
                        .collect(),
                    written,
                )
            }
            _ => {
                let (blocked, varies) =
                    (program.parallel().find(|&axis| schedule.width(axis) > 1), program.varies());
                let (term, bounds) = sum.operands().split_at(1);
                let across =
                    blocked.filter(|&axis| bounds.iter().all(|&id| !varies[usize::from(id)].has(axis)));
                (vec![part(term, across.or(Some(contracted))), part(bounds, blocked)], blocked)
            }
        };
        let (operands, finish) = (operands.into_iter().collect::<Result<_>>()?, part(&[], blocked)?);
        Ok(Self { key: key.clone(), operands, finish, run: find(sum.dtype, contraction) })
    }

    pub fn run(&self, launch: &Launch<'_>) {
        (self.run)(self, launch)
    }
}
