//! Casts between any two types are Rust's `as`.

use crate::support::*;

for_types!(from_number: numbers => check_columns::<T>(|columns| {
    #[allow(clippy::unnecessary_cast)]
    {
        assert_elementwise!(&columns[..1], |a|
            a.cast::<i8>() => a as i8;
            a.cast::<i16>() => a as i16;
            a.cast::<i32>() => a as i32;
            a.cast::<i64>() => a as i64;
            a.cast::<u8>() => a as u8;
            a.cast::<u16>() => a as u16;
            a.cast::<u32>() => a as u32;
            a.cast::<u64>() => a as u64;
            a.cast::<f32>() => a as f32;
            a.cast::<f64>() => a as f64;
            a.cast::<bool>() => a != 0 as T;
        );
    }
}));

#[test]
fn from_bool() {
    assert_elementwise!(&[wild::<bool>(100, 1)], |a|
        a.cast::<i8>() => i8::from(a);
        a.cast::<i16>() => i16::from(a);
        a.cast::<i32>() => i32::from(a);
        a.cast::<i64>() => i64::from(a);
        a.cast::<u8>() => u8::from(a);
        a.cast::<u16>() => u16::from(a);
        a.cast::<u32>() => u32::from(a);
        a.cast::<u64>() => u64::from(a);
        a.cast::<f32>() => f32::from(a);
        a.cast::<f64>() => f64::from(a);
    );
}

#[test]
fn wide_integers_round_once_on_their_way_to_f32() {
    // Each lies just past a tie, which a detour through `f64` would round the other way.
    let above_ties: Vec<u64> = (54..63).map(|top| (1 << top) + (1 << (top - 24)) + 1).collect();
    assert_elementwise!(std::slice::from_ref(&above_ties), |a|
        a.cast::<f32>() => a as f32;
        (-a.cast::<i64>()).cast::<f32>() => -(a as i64) as f32;
    );
}
