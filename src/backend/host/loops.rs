//! Each row of the operation table as a loop over a block of elements.

use bytemuck::{Pod, bytes_of, bytes_of_mut, cast_slice, cast_slice_mut};
#[cfg(feature = "half")]
use half::slice::HalfFloatSliceExt;

#[cfg(feature = "complex")]
use super::scalar::is_one;
use super::scalar::{Rank, Scale, Source, is_negative, powi};
use crate::backend::View;
use crate::dtype::{Class, DType, Scalar, with_bits};
use crate::ir::Op;
use crate::ir::table::{if_in_set, operation_table};

/// The bytes of an operation's operands. For a lookup the first is the whole buffer of `source`.
#[derive(Default)]
pub(super) struct Operands<'a> {
    pub blocks: [&'a [u8]; 3],
    pub source: Option<&'a View>,
}

/// Fills the output from the operands, which have at least as many elements.
pub(super) type Loop = fn(&Operands<'_>, &mut [u8]);

/// A function of elements that can be run over blocks. `Signature` only keeps the impls apart.
pub(super) trait Elementwise<Signature>: Sized {
    fn over(self, operands: &Operands<'_>, out: &mut [u8]);

    /// Uses the widest vectors that the processor has, in a build that vectorises.
    fn run(self, operands: &Operands<'_>, out: &mut [u8]) {
        #[cfg(all(target_arch = "x86_64", optimised))]
        if has_avx2() {
            #[target_feature(enable = "avx2,fma")]
            fn wide<S>(function: impl Elementwise<S>, operands: &Operands<'_>, out: &mut [u8]) {
                function.over(operands, out)
            }
            // SAFETY: the processor has these features.
            return unsafe { wide(self, operands, out) };
        }
        self.over(operands, out)
    }
}

#[cfg(target_arch = "x86_64")]
pub(super) fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
}

macro_rules! elementwise {
    ($([$source:ident: $s:ident])? $($block:ident: $t:ident $n:literal),*) => {
        impl<F, $($s: Pod,)? $($t: Pod,)* R: Pod> Elementwise<(($($s,)?), $($t,)* R)> for F
        where
            F: Fn($(Source<'_, $s>,)? $($t),*) -> R,
        {
            #[inline(always)]
            fn over(self, operands: &Operands<'_>, out: &mut [u8]) {
                let out: &mut [R] = cast_slice_mut(out);
                $(let view = operands.source.expect("a lookup has a source");
                  let $source = Source { buffer: cast_slice(operands.blocks[0]), view };)?
                $(let $block: &[$t] = &cast_slice(operands.blocks[$n])[..out.len()];)*
                for i in 0..out.len() {
                    out[i] = self($($source,)? $($block[i]),*);
                }
            }
        }
    };
}
elementwise!(a: A 0);
elementwise!(a: A 0, b: B 1);
elementwise!(a: A 0, b: B 1, c: C 2);
elementwise!([a: A] b: B 1);
elementwise!([a: A] b: B 1, c: C 2);

macro_rules! as_loop {
    ($function:expr) => {
        Some(|operands, out| Elementwise::run($function, operands, out))
    };
}

macro_rules! or_t {
    () => {
        T
    };
    ($given:ty) => {
        $given
    };
}

/// Whether a signed integer takes its unsigned type's loop.
const fn ignores_sign(op: Op) -> bool {
    matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Neg | Op::MulAdd | Op::Pow | Op::Equal | Op::Not)
        || matches!(op, Op::And | Op::Or | Op::Xor | Op::Shl | Op::RotateLeft)
        || matches!(op, Op::CountOnes | Op::LeadingZeros | Op::TrailingZeros)
}

macro_rules! define_loops {
    ($($op:ident -> $result:ident {
        $($set:ident $c:literal => |$($operand:ident $(: $t:ty)?),*| $rust:expr;)*
    })*) => {
        /// The loop for an operation, given the types of its first operand and of its result.
        #[allow(clippy::unnecessary_cast, clippy::useless_conversion)]
        pub(super) fn find(op: Op, first: DType, result: DType) -> Option<Loop> {
            let first = if ignores_sign(op) && first.class() == Class::Signed { first.unsigned() } else { first };
            match op {
                Op::Cast => return cast(first, result),
                Op::Bitcast => return cast(result, result),
                $(Op::$op => {
                    $(if_in_set!($set first, if const { !(ignores_sign(Op::$op) && matches!(MEMBER.class(), Class::Signed)) } {
                        return as_loop!(|$($operand: or_t!($($t)?)),*| $rust);
                    });)*
                })*
            }
            super::inexact::find(op, first)
        }
    };
}
operation_table!(define_loops);

/// An operation on single values, unless it is a lookup.
pub(crate) fn apply_once(op: Op, result: DType, operands: &[Scalar]) -> Option<Scalar> {
    let run = find(op, operands[0].dtype, result).filter(|_| !op.looks_up())?;
    // Words, for their alignment.
    let (mut words, mut out) = ([0u128; 3], [0u128]);
    for (word, operand) in words.iter_mut().zip(operands) {
        bytes_of_mut(word)[..operand.dtype.size()].copy_from_slice(operand.bytes());
    }
    let out = &mut cast_slice_mut(&mut out)[..result.size()];
    run(&Operands { blocks: words.each_ref().map(bytes_of), source: None }, out);
    Some(Scalar::from_bytes(result, out))
}

#[allow(clippy::unnecessary_cast)]
fn cast(from: DType, to: DType) -> Option<Loop> {
    if from == to {
        return with_bits!(to, as_loop!(|a: B| a));
    }
    #[cfg(feature = "half")]
    match (from, to) {
        // The slice conversions use the processor's own instructions.
        (DType::F16, _) => {
            return Some(|operands, out| {
                let out = cast_slice_mut(out);
                cast_slice::<_, half::f16>(operands.blocks[0])[..out.len()].convert_to_f32_slice(out)
            });
        }
        (DType::BF16, _) => return as_loop!(half::bf16::to_f32_const),
        (_, DType::F16) => {
            return Some(|operands, out| {
                let out = cast_slice_mut::<_, half::f16>(out);
                out.convert_from_f32_slice(&cast_slice(operands.blocks[0])[..out.len()])
            });
        }
        (_, DType::BF16) => return as_loop!(half::bf16::from_f32_const),
        _ => {}
    }
    if_in_set!(ordered from, {
        type From = T;
        if to == DType::Bool {
            return as_loop!(|a: From| u8::from(a != 0 as From));
        }
        if_in_set!(float to, return as_loop!(|a: From| a as T));
        // Only a float saturates, so only it tells a signed result from an unsigned one.
        if const { matches!(MEMBER.class(), Class::Float) } {
            if_in_set!(signed to, return as_loop!(|a: From| a as T));
        }
        if_in_set!(unsigned to.unsigned(), return as_loop!(|a: From| a as T));
    });
    None
}
