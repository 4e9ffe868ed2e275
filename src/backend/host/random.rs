//! Random draws, with the steps of `kernels/philox.cl`.

use bytemuck::{Pod, cast_slice_mut};

use super::inexact::Computed;
use crate::dtype::DType;
use crate::inexact::{Exact, Real, normal_pair};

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

#[inline]
fn normals<T: Pod, U: Pod, const N: usize>(words: [U; N]) -> [T; N]
where
    Computed<T, true>: Exact,
{
    let mut out = words.map(bytemuck::cast::<U, T>);
    for pair in out.chunks_mut(2) {
        let [Real(first), Real(second)] = normal_pair([Real(Computed(pair[0])), Real(Computed(pair[1]))]);
        (pair[0], pair[1]) = (first.0, second.0);
    }
    out
}

/// Fills `out` with the draws at `position`, `position + step` and so on.
pub(super) fn draw(dtype: DType, out: &mut [u8], position: u64, step: u64, seed: u64) {
    match dtype {
        DType::U32 => fill(out, position, step, |block| block_u32(block, 0, seed)),
        DType::U64 => fill(out, position, step, |block| block_u64(block, 0, seed)),
        DType::F32 => fill(out, position, step, |block| normals::<f32, _, 4>(block_u32(block, 2, seed))),
        _ => fill(out, position, step, |block| normals::<f64, _, 2>(block_u64(block, 2, seed))),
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
