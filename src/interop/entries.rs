//! A matrix's entries from a file. Unlike arithmetic on a device, they never wrap or overflow unseen.

use std::ops::RangeInclusive;

use crate::dtype::{Class, Scalar};
use crate::error::{Result, error};
use crate::{Context, GpuCsr, Number};

/// The real and the imaginary part.
pub(super) fn parts<T: Number>(value: T) -> [f64; 2] {
    if T::DTYPE.class() != Class::Complex {
        return [value.to_f64().unwrap_or(f64::NAN), 0.0];
    }
    let (re, im) = bytemuck::bytes_of(&value).split_at(size_of::<T>() / 2);
    [re, im].map(|part| Scalar::from_bytes(T::DTYPE.real(), part).to_f64())
}

/// The sum of two entries at one place of the file `name`, which counts places from `first_index`.
pub(super) fn sum<T: Number>(name: &str, first_index: usize, place: [usize; 2], [a, b]: [T; 2]) -> Result<T> {
    let sum = match (T::DTYPE.class(), a.to_i128().zip(b.to_i128())) {
        (Class::Signed | Class::Unsigned, Some((a, b))) => T::from(a + b),
        _ => Some(a + b).filter(|&sum| {
            let [a, b, sum] = [a, b, sum].map(parts);
            (0..2).all(|part| sum[part].is_finite() || !a[part].is_finite() || !b[part].is_finite())
        }),
    };
    sum.ok_or_else(|| {
        let [row, column] = place.map(|index| index + first_index);
        error!(
            InvalidInput,
            "{name} has both {a} and {b} at row {row} and column {column}, and their sum does not fit {}",
            T::DTYPE.name()
        )
    })
}

/// Room for the most entries that a file may have, if the device has room for the fewest.
pub(super) fn room_for_triplets<T: Number>(
    ctx: &Context,
    name: &str,
    shape: [usize; 2],
    count: RangeInclusive<u128>,
) -> Result<Vec<(usize, usize, T)>> {
    let [fewest, most] = [*count.start(), *count.end()].map(|count| count.try_into().unwrap_or(usize::MAX));
    let room = GpuCsr::<T>::check_room(ctx, shape, fewest).and_then(|()| crate::os::room_for(most));
    room.map_err(|cause| cause.during(format_args!("load {name}")))
}
