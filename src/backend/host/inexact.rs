//! The inexact functions as loops over blocks.

use std::ops::Not;

use bytemuck::{cast_slice, cast_slice_mut};

use super::loops::{Elementwise, Loop, Operands};
use crate::dtype::DType;
use crate::inexact::{self, Exact, Rare, Real, exact_steps, inexact_functions};
use crate::ir::Op;
use crate::ir::table::if_in_set;

/// Unless it `IS_COMPLETE`, a rare path gives NaN. That leaves no branch, so a loop vectorises.
/// A second pass then [mends](mend) those stretches.
#[derive(Clone, Copy)]
pub(super) struct Computed<T, const IS_COMPLETE: bool>(pub T);

macro_rules! compute_steps {
    ($($kind:ident { $($name:ident($($operand:ident),*) $c:literal => $rust:expr;)* })*) => {$($(
        #[cfg_attr(optimised, inline(always))]
        fn $name($(Self($operand): Self),*) -> compute_steps!(@result $kind) {
            compute_steps!(@$kind $($operand)*, $rust)
        }
    )*)*};
    (@result tests) => { bool };
    (@result $other:ident) => { Self };
    (@floats $($operand:ident)*, $rust:expr) => { Self($rust) };
    (@tests $($operand:ident)*, $rust:expr) => { $rust };
    (@words $($operand:ident)*, $rust:expr) => {{
        $(let $operand = $operand.to_bits();)*
        Self(T::from_bits($rust))
    }};
}

macro_rules! computed {
    ($($t:ty, $u:ty;)*) => {$(const _: () = {
        type T = $t;
        type U = $u;

        #[allow(clippy::unnecessary_cast)]
        impl<const IS_COMPLETE: bool> Exact for Computed<T, IS_COMPLETE> {
            const WIDTH: u64 = U::BITS as u64;
            type Mask = bool;

            exact_steps!(compute_steps);

            #[cfg_attr(optimised, inline(always))]
            fn constant(bits: u64) -> Self {
                Self(T::from_bits(bits as U))
            }

            #[cfg_attr(optimised, inline(always))]
            fn select(mask: bool, if_true: Self, if_false: Self) -> Self {
                std::hint::select_unpredictable(mask, if_true, if_false)
            }

            #[cfg_attr(optimised, inline(always))]
            fn look_up(table: &'static [u64], index: Self) -> Self {
                Self::constant(table[index.0.to_bits() as usize])
            }

            #[cfg_attr(optimised, inline(always))]
            fn unless_rare<const N: usize>(common: Self, is_rare: bool, operands: [Real<Self>; N], rare: Rare<Self, N>) -> Self {
                if IS_COMPLETE && is_rare { rare(operands).0 } else { Self::select(is_rare, Self(T::NAN), common) }
            }
        }
    };)*};
}
computed!(f32, u32; f64, u64;);

macro_rules! define_loops {
    ($($op:ident $name:ident($($operand:ident),*) $($rare:ident)?;)*) => {
        pub(super) fn find(op: Op, dtype: DType) -> Option<Loop> {
            match op {
                $(Op::$op => {
                    if_in_set!(float dtype, return Some(|operands, out| {
                        Elementwise::run(define_loops!(@function false $name $($operand)*), operands, out);
                        define_loops!(@mend [$($rare)?] $name $($operand)*, operands, out);
                    }));
                })*
                _ => {}
            }
            None
        }
    };
    (@function $is_complete:literal $name:ident $($operand:ident)*) => {
        #[cfg_attr(optimised, inline(always))]
        |$($operand: T),*| inexact::$name($(Real(Computed::<T, $is_complete>($operand))),*).0.0
    };
    (@mend [] $($rest:tt)*) => {};
    (@mend [rare] $name:ident $($operand:ident)*, $operands:ident, $out:ident) => {
        mend::<T>($operands, $out, |operands, out| Elementwise::run(define_loops!(@function true $name $($operand)*), operands, out))
    };
}
inexact_functions!(define_loops);

/// The root of unity at `k / whole` of a clockwise turn. It is exact at the quarters.
pub(crate) fn root(k: usize, whole: usize) -> [f64; 2] {
    let (mut root, blocks) = ([0.0; 2], [k as u64, whole as u64, 0]);
    Elementwise::run(
        #[cfg_attr(optimised, inline(always))]
        |k: u64, whole: u64| {
            let quarters = (8 * k + whole) / (2 * whole);
            let exact = |number: i64| Real(Computed::<f64, false>(number as f64));
            let above = exact((4 * k) as i64 - (quarters * whole) as i64);
            let [cos, sin] = inexact::cos_and_sin_of_quarters(quarters, above, exact(whole as i64));
            // No zero is negative.
            [cos.0.0 + 0.0, 0.0 - sin.0.0]
        },
        &Operands { blocks: blocks.each_ref().map(bytemuck::bytes_of), source: None },
        cast_slice_mut(&mut root),
    );
    root
}

/// Computes again, completely, each short stretch in which a quick pass has left a NaN.
fn mend<T: bytemuck::Pod + PartialEq>(operands: &Operands<'_>, out: &mut [u8], complete: Loop) {
    const STRETCH: usize = 16;
    let has_nan = |values: &[T]| values.iter().fold(false, |found, value| found | value.eq(value).not());
    if !has_nan(cast_slice(out)) {
        return;
    }
    for (n, stretch) in
        cast_slice_mut(out).chunks_mut(STRETCH).enumerate().filter(|(_, stretch)| has_nan(stretch))
    {
        let blocks =
            operands.blocks.map(|block| block.get(n * STRETCH * size_of::<T>()..).unwrap_or_default());
        complete(&Operands { blocks, source: None }, cast_slice_mut(stretch));
    }
}

#[cfg(test)]
mod tests {
    use super::root;

    #[test]
    fn roots_are_exact_at_the_quarters_and_within_an_ulp_between() {
        for quarter in [1, 3, 250, 1009, (1 << 40) - 1] {
            let bits = |roots: [[f64; 2]; 4]| roots.map(|root| root.map(f64::to_bits));
            let expected = [[1.0, 0.0], [0.0, -1.0], [-1.0, 0.0], [0.0, 1.0]];
            assert_eq!(bits([0, 1, 2, 3].map(|n| root(n * quarter, 4 * quarter))), bits(expected));
        }
        for k in 0..4096 {
            let (sin, cos) = pxfm::f_sincospi(k as f64 / -2048.0);
            for (got, expected) in root(7 * k, 7 * 4096).into_iter().zip([cos, sin]) {
                assert!(
                    (expected.next_down()..=expected.next_up()).contains(&got),
                    "{k}: {got}, not {expected}"
                );
            }
        }
    }
}
