//! Random draws, with the steps of `kernels/philox.cl` and `kernels/normal.cl`.

use bytemuck::{Pod, cast_slice_mut};

use crate::dtype::DType;
use crate::program::series::{self, Series};

/// Philox4x32-10.
#[inline]
fn philox(mut x: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let first = 0xD251_1F53 * u64::from(x[0]);
        let second = 0xCD9E_8D57 * u64::from(x[2]);
        let high = |product: u64| (product >> 32) as u32;
        x = [high(second) ^ x[1] ^ key[0], second as u32, high(first) ^ x[3] ^ key[1], first as u32];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    x
}

#[inline]
fn block_u32(block: u64, stream: u32, seed: u64) -> [u32; 4] {
    philox([block as u32, (block >> 32) as u32, stream, 0], [seed as u32, (seed >> 32) as u32])
}

#[inline]
fn block_u64(block: u64, stream: u32, seed: u64) -> [u64; 2] {
    let x = block_u32(block, stream + 1, seed).map(u64::from);
    [x[1] << 32 | x[0], x[3] << 32 | x[2]]
}

macro_rules! normal_block {
    ($name:ident: [$t:ident; $n:literal], $dtype:ident, $u:ty, $words:ident) => {
        #[inline]
        fn $name(block: u64, stream: u32, seed: u64) -> [$t; $n] {
            use std::$t::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2};
            const FRACTION_BITS: u32 = $t::MANTISSA_DIGITS - 1;
            let horner = |series: &Series, x: $t| {
                let terms = series[..series::terms(DType::$dtype)].iter().rev().map(|&c| c as $t);
                terms.reduce(|sum, c| sum * x + c).unwrap_or(0.0)
            };
            let words = $words(block, stream + 2, seed);
            let mut out = [0.0; $n];
            for (words, out) in words.chunks(2).zip(out.chunks_mut(2)) {
                let whole = ((words[0] | 1) as $t).to_bits();
                let doublings = (whole - FRAC_1_SQRT_2.to_bits()) >> FRACTION_BITS;
                let exponent = doublings as i32 - <$u>::BITS as i32;
                let mantissa = $t::from_bits(whole - (doublings << FRACTION_BITS));
                let s = (mantissa - 1.0) / (mantissa + 1.0);

                let quarter = words[1] >> (<$u>::BITS - 2);
                let turn = (words[1] << 2) as $t * (1.0 / <$u>::MAX as $t) - 0.5;
                let angle = turn * FRAC_PI_2;

                let logarithm = horner(&series::ATANH, s * s) * (s + s) + exponent as $t * LN_2;
                let radius = (-2.0 * logarithm).sqrt();
                let x = radius * horner(&series::COSINE, angle * angle);
                let y = radius * (horner(&series::SINE, angle * angle) * angle);
                out.copy_from_slice(&[[x, y], [-y, x], [-x, -y], [y, -x]][quarter as usize]);
            }
            out
        }
    };
}
normal_block!(block_f32: [f32; 4], F32, u32, block_u32);
normal_block!(block_f64: [f64; 2], F64, u64, block_u64);

/// Fills `out` with the draws at `position`, `position + step` and so on.
pub(super) fn draw(dtype: DType, out: &mut [u8], position: u64, step: u64, seed: u64) {
    match dtype {
        DType::U32 => fill(out, position, step, |block| block_u32(block, 0, seed)),
        DType::U64 => fill(out, position, step, |block| block_u64(block, 0, seed)),
        DType::F32 => fill(out, position, step, |block| block_f32(block, 0, seed)),
        _ => fill(out, position, step, |block| block_f64(block, 0, seed)),
    }
}

fn fill<T: Pod, const N: usize>(
    out: &mut [u8],
    mut position: u64,
    step: u64,
    compute: impl Fn(u64) -> [T; N],
) {
    let per_block = N as u64;
    let mut current = (position / per_block, compute(position / per_block));
    for draw in cast_slice_mut(out) {
        if position / per_block != current.0 {
            current = (position / per_block, compute(position / per_block));
        }
        *draw = current.1[(position % per_block) as usize];
        position = position.wrapping_add(step);
    }
}

#[cfg(test)]
mod tests {
    use super::philox;

    /// From Random123's file of known answers.
    #[test]
    fn philox_gives_the_published_values() {
        assert_eq!(philox([0; 4], [0; 2]), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
        assert_eq!(philox([!0; 4], [!0; 2]), [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]);
        assert_eq!(
            philox([0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344], [0xa4093822, 0x299f31d0]),
            [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]
        );
    }
}
