//! A hash of how a sharded vector was made, which members compare in each collective call.
//!
//! It covers what must be the same on all: operations, seeds, host scalars and `from_slice`'s data. It leaves
//! out what may rightly differ: paths, triplets, `from_local`'s data and a `GpuScalar`'s value.

use twox_hash::XxHash64;

#[derive(Clone, Copy, Default)]
pub(crate) struct Fingerprint(u64);

impl Fingerprint {
    /// Of a way to make a vector or an operand from nothing.
    #[inline]
    pub fn of(origin: &str) -> Self {
        Self::default().then(origin)
    }

    /// After an operation, whose operands follow.
    #[inline]
    pub fn then(self, operation: &str) -> Self {
        Self(XxHash64::oneshot(self.0, operation.as_bytes()))
    }

    #[inline]
    pub fn and(self, operand: Self) -> Self {
        self.and_number(operand.0)
    }

    #[inline]
    pub fn and_number(self, number: u64) -> Self {
        Self(XxHash64::oneshot(self.0, &number.to_le_bytes()))
    }

    pub fn bits(self) -> u64 {
        self.0
    }
}
