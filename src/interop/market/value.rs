//! An entry's value, from its text to an element.

use std::num::IntErrorKind;

use super::header::{Field, Symmetry};
use crate::Number;
use crate::dtype::Scalar;
use crate::interop::entries::parts;

#[derive(Clone, Copy)]
pub(super) enum Value {
    Integer(i128),
    Real(f64),
    Complex([f64; 2]),
}

/// What can be wrong with an entry's line.
pub(super) enum Fault {
    Malformed,
    Outside([usize; 2]),
    TooLarge,
    MirrorTooLarge,
    SkewDiagonal,
}

impl Value {
    /// Takes all the words that are left.
    pub fn parse<'a>(field: Field, mut words: impl Iterator<Item = &'a str>) -> Result<Self, Fault> {
        match (field, [words.next(), words.next(), words.next()]) {
            (Field::Pattern, [None, ..]) => Ok(Self::Integer(1)),
            (Field::Integer, [Some(word), None, _]) => match word.parse() {
                Ok(integer) => Ok(Self::Integer(integer)),
                Err(cause) => Err(match cause.kind() {
                    IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => Fault::TooLarge,
                    _ => Fault::Malformed,
                }),
            },
            (Field::Real, [Some(word), None, _]) => real(word).map(Self::Real),
            (Field::Complex, [Some(re), Some(im), None]) => Ok(Self::Complex([real(re)?, real(im)?])),
            _ => Err(Fault::Malformed),
        }
    }

    /// The value on the other side of the diagonal.
    pub fn mirrored(self, symmetry: Symmetry) -> Self {
        match (symmetry, self) {
            (Symmetry::Skew, Self::Integer(integer)) => Self::Integer(integer.saturating_neg()),
            (Symmetry::Skew, Self::Real(real)) => Self::Real(-real),
            (Symmetry::Skew, Self::Complex([re, im])) => Self::Complex([-re, -im]),
            (Symmetry::Hermitian, Self::Complex([re, im])) => Self::Complex([re, -im]),
            _ => self,
        }
    }

    /// Rounded to `T`, unless it is out of that type's range.
    pub fn to_element<T: Number>(self) -> Option<T> {
        let (element, exact) = match self {
            Self::Integer(integer) => (T::from(integer)?, [integer as f64, 0.0]),
            Self::Real(real) => (T::of(real), [real, 0.0]),
            Self::Complex(exact) => {
                let [re, im] = exact.map(|part| Scalar::float(T::DTYPE.real(), part));
                (T::from_scalar(Scalar::complex(re, im)), exact)
            }
        };
        (parts(element).map(f64::is_infinite) == exact.map(f64::is_infinite)).then_some(element)
    }
}

fn real(word: &str) -> Result<f64, Fault> {
    // Fortran writes the exponent of a double with a D.
    let value: f64 =
        word.parse().or_else(|_| word.replace(['d', 'D'], "e").parse()).map_err(|_| Fault::Malformed)?;
    let has_overflowed = value.is_infinite() && word.contains(|letter: char| letter.is_ascii_digit());
    if has_overflowed { Err(Fault::TooLarge) } else { Ok(value) }
}
