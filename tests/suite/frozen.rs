//! The digests of `tests/data/digests.txt`.

use gpuvec::Float;

/// SplitMix64's output function (Steele, Lea and Flood, 2014).
pub fn mixed(mut word: u64) -> u64 {
    word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ word >> 31
}

pub fn assert_frozen(lines: impl Iterator<Item = (impl std::fmt::Display, u64)>, label: &str) {
    let lines = lines.map(|(name, digest)| format!("{name} {label} {digest:016x}"));
    let frozen: Vec<_> = include_str!("../data/digests.txt").lines().collect();
    let others: Vec<_> = lines.filter(|line| !frozen.contains(&line.as_str())).collect();
    assert!(others.is_empty(), "these are not the frozen digests:\n{}", others.join("\n"));
}

pub fn digest(values: &[impl Float]) -> u64 {
    values.iter().fold(0, |digest, &value| {
        mixed(digest ^ if value.is_nan() { !0 } else { value.to_f64().unwrap().to_bits() })
    })
}
