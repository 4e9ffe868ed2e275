//! The table of element types, and single values of any of them.

use bytemuck::{NoUninit, Pod};

/// The family of an element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Bool,
    Signed,
    Unsigned,
    Float,
    /// Stored in 16 bits and computed in `f32`.
    Half,
    Complex,
    /// Two `u64`s in lexicographic order, for reductions that track an index.
    Pair,
}

macro_rules! dtypes {
    ($($dtype:ident $name:literal $c_name:literal $size:literal $class:ident;)*) => {
        /// An element type at run time.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[cfg_attr(not(feature = "half"), allow(dead_code))]
        pub(crate) enum DType { $($dtype),* }

        impl DType {
            const ROWS: &[(&str, &str, usize, Class)] =
                &[$(($name, $c_name, $size, Class::$class)),*];
        }
    };
}

dtypes! {
    Bool "bool"         "uchar"   1  Bool;
    I8   "i8"           "char"    1  Signed;
    I16  "i16"          "short"   2  Signed;
    I32  "i32"          "int"     4  Signed;
    I64  "i64"          "long"    8  Signed;
    U8   "u8"           "uchar"   1  Unsigned;
    U16  "u16"          "ushort"  2  Unsigned;
    U32  "u32"          "uint"    4  Unsigned;
    U64  "u64"          "ulong"   8  Unsigned;
    F32  "f32"          "float"   4  Float;
    F64  "f64"          "double"  8  Float;
    F16  "f16"          "ushort"  2  Half;
    BF16 "bf16"         "ushort"  2  Half;
    C32  "complex_f32"  "float2"  8  Complex;
    C64  "complex_f64"  "double2" 16 Complex;
    Pair "pair"         "ulong2"  16 Pair;
}

impl DType {
    /// The narrower of `u32` and `u64` that holds this number.
    pub fn index_for(largest: u64) -> Self {
        if u32::try_from(largest).is_ok() { Self::U32 } else { Self::U64 }
    }

    pub(crate) fn name(self) -> &'static str {
        Self::ROWS[self as usize].0
    }

    /// The type that holds one element in OpenCL C.
    pub(crate) fn c_name(self) -> &'static str {
        Self::ROWS[self as usize].1
    }

    #[inline]
    pub(crate) const fn size(self) -> usize {
        Self::ROWS[self as usize].2
    }

    #[inline]
    pub(crate) const fn class(self) -> Class {
        Self::ROWS[self as usize].3
    }

    /// The unsigned integer of the same width.
    pub(crate) fn unsigned(self) -> Self {
        match self.size() {
            1 => Self::U8,
            2 => Self::U16,
            4 => Self::U32,
            8 => Self::U64,
            _ => Self::Pair,
        }
    }

    /// The type of a complex number's parts. Any other type is its own.
    pub(crate) fn real(self) -> Self {
        match self {
            Self::C32 => Self::F32,
            Self::C64 => Self::F64,
            other => other,
        }
    }

    /// The complex type with parts of this type.
    pub(crate) fn complex(self) -> Self {
        if self == Self::F64 { Self::C64 } else { Self::C32 }
    }

    /// The type in which arithmetic on this one is done.
    pub(crate) fn computed_as(self) -> Self {
        if self.class() == Class::Half { Self::F32 } else { self }
    }

    /// Whether it is a float of any width, or a complex number.
    pub(crate) fn is_inexact(self) -> bool {
        matches!(self.class(), Class::Float | Class::Half | Class::Complex)
    }

    /// The distance from 1 to the next number, for a float or its complex type.
    pub(crate) fn epsilon(self) -> f64 {
        match self.real() {
            Self::BF16 => 2f64.powi(-7),
            Self::F16 => 2f64.powi(-10),
            Self::F32 => f32::EPSILON.into(),
            _ => f64::EPSILON,
        }
    }

    pub(crate) fn smallest_normal(self) -> f64 {
        match self.real() {
            Self::F16 => 2f64.powi(-14),
            Self::BF16 | Self::F32 => f32::MIN_POSITIVE.into(),
            _ => f64::MIN_POSITIVE,
        }
    }
}

/// Evaluates `$body` with `B` as the unsigned integer that is as wide as `$dtype`.
macro_rules! with_bits {
    ($dtype:expr, $body:expr) => {
        with_bits!($dtype, $body, 1 => u8, 2 => u16, 4 => u32, 8 => u64, _ => u128)
    };
    ($dtype:expr, $body:expr, $($size:pat => $bits:ty),*) => {
        match $dtype.size() {
            $($size => { type B = $bits; $body })*
        }
    };
}
pub(crate) use with_bits;

/// One value of any element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Scalar {
    pub dtype: DType,
    bytes: [u8; 16],
}

impl Scalar {
    pub fn new<T: NoUninit>(dtype: DType, value: T) -> Self {
        Self::from_bytes(dtype, bytemuck::bytes_of(&value))
    }

    #[inline]
    pub fn from_bytes(dtype: DType, own: &[u8]) -> Self {
        let mut bytes = [0; 16];
        bytes[..dtype.size()].copy_from_slice(own);
        Self { dtype, bytes }
    }

    /// All bits clear, which is zero in every type.
    pub fn zero(dtype: DType) -> Self {
        Self { dtype, bytes: [0; 16] }
    }

    /// The low bits of `value`, taken as a `dtype`.
    pub fn from_bits(dtype: DType, value: u64) -> Self {
        with_bits!(dtype, Self::new(dtype, u128::from(value) as B))
    }

    /// `value`, rounded to `f32` or `f64`.
    pub fn float(dtype: DType, value: f64) -> Self {
        match dtype {
            DType::F64 => Self::new(dtype, value),
            _ => Self::new(dtype, value as f32),
        }
    }

    /// The complex number with these parts.
    pub fn complex(re: Self, im: Self) -> Self {
        let mut whole = Self { dtype: re.dtype.complex(), ..re };
        let size = re.dtype.size();
        whole.bytes[size..2 * size].copy_from_slice(im.bytes());
        whole
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.dtype.size()]
    }

    /// The bits of a value that is at most 64 bits wide.
    #[allow(clippy::unnecessary_cast)]
    pub fn to_bits(self) -> u64 {
        with_bits!(self.dtype, self.get::<B>() as u128 as u64)
    }

    /// The value of an `f32` or `f64`.
    pub fn to_f64(self) -> f64 {
        if self.dtype == DType::F64 { self.get() } else { self.get::<f32>().into() }
    }

    pub fn get<T: Pod>(&self) -> T {
        bytemuck::pod_read_unaligned(self.bytes())
    }
}

impl From<u64> for Scalar {
    fn from(value: u64) -> Self {
        Self::new(DType::U64, value)
    }
}

impl From<usize> for Scalar {
    fn from(value: usize) -> Self {
        Self::from(value as u64)
    }
}
