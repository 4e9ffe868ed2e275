//! Element-wise operations as values.

use super::table::operation_table;
use crate::dtype::{Class, DType, Scalar};

macro_rules! define_operations {
    ($($op:ident -> $result:ident { $($arms:tt)* })*) => {
        /// A row of the operation table, or a cast.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[cfg_attr(not(feature = "complex"), allow(dead_code))]
        pub(crate) enum Op {
            /// To the instruction's own type. Between equal types it is a copy.
            Cast,
            /// The same bits, as the instruction's own type.
            Bitcast,
            $($op),*
        }

        impl Op {
            /// The result's type, given that of the first operand.
            pub fn result(self, first: DType) -> DType {
                match self {
                    Self::Cast | Self::Bitcast => first,
                    $(Self::$op => define_operations!(@result $result first)),*
                }
            }
        }
    };
    (@result Same $first:ident) => { $first };
    (@result Unsigned $first:ident) => { $first.unsigned() };
    (@result Real $first:ident) => { $first.real() };
    (@result Complex $first:ident) => { $first.complex() };
    (@result Scaled $first:ident) => { if $first == DType::F32 { DType::U64 } else { DType::Pair } };
    (@result Unscaled $first:ident) => { if $first == DType::U64 { DType::F32 } else { DType::F64 } };
    (@result $fixed:ident $first:ident) => { DType::$fixed };
}
operation_table!(define_operations);

impl Op {
    /// The name in snake case.
    pub fn name(self) -> String {
        let mut name = String::new();
        for letter in format!("{self:?}").chars() {
            if letter.is_uppercase() && !name.is_empty() {
                name.push('_');
            }
            name.push(letter.to_ascii_lowercase());
        }
        name
    }

    /// Whether the first operand is a whole vector rather than one of its elements.
    pub fn looks_up(self) -> bool {
        matches!(self, Self::Gather | Self::Search | Self::Nudge)
    }

    /// Whether its derivative is zero wherever it has one.
    pub fn is_locally_constant(self) -> bool {
        matches!(
            self,
            Self::Signum
                | Self::Floor
                | Self::Ceil
                | Self::Trunc
                | Self::Round
                | Self::RoundTiesEven
                | Self::Binade
        )
    }

    /// Roughly how many instructions it costs a device.
    #[inline]
    pub fn weight(self) -> usize {
        match self {
            Self::Div | Self::Sqrt | Self::Gather => 8,
            Self::Rem | Self::Pow | Self::Powi | Self::Search => 32,
            Self::Exp | Self::Exp2 => 24,
            Self::Gamma | Self::LnGamma | Self::Digamma => 192,
            _ if (Self::Cbrt as u8..=Self::ErfInv as u8).contains(&(self as u8)) => 48,
            _ => 1,
        }
    }

    /// Its reduction of no elements. A sum's is 0, with no sign.
    pub fn of_nothing(self, dtype: DType) -> Scalar {
        if self == Self::Add { Scalar::zero(dtype) } else { self.identity(dtype) }
    }

    /// The value that this operation, used as a reduction, starts from. It changes no bit of any other, so
    /// a kernel may combine it in any number of times.
    pub fn identity(self, dtype: DType) -> Scalar {
        let sign_bit = 1u64 << (8 * dtype.size().min(8) - 1);
        match (self, dtype.class()) {
            // Only the negative zero leaves every addend as it is.
            (Self::Add, Class::Float) => Scalar::float(dtype, -0.0),
            (Self::Product, Class::Float) => Scalar::float(dtype, 1.0),
            (Self::Product, Class::Unsigned) => Scalar::from_bits(dtype, 1f32.to_bits().into()),
            (Self::Product, Class::Pair) => Scalar::new(dtype, [1f64.to_bits(), 0]),
            (Self::Minimum, Class::Float) => Scalar::float(dtype, f64::INFINITY),
            (Self::Maximum, Class::Float) => Scalar::float(dtype, f64::NEG_INFINITY),
            (_, Class::Complex) => {
                Scalar::complex(self.identity(dtype.real()), Self::Add.identity(dtype.real()))
            }
            (Self::Mul, _) | (Self::Minimum, Class::Bool) => Scalar::from_bits(dtype, 1),
            (Self::Minimum, Class::Signed) => Scalar::from_bits(dtype, sign_bit - 1),
            (Self::Maximum, Class::Signed) => Scalar::from_bits(dtype, sign_bit),
            (Self::Minimum, _) => Scalar::from_bits(dtype, u64::MAX),
            _ => Scalar::zero(dtype),
        }
    }
}
