//! A vector as a plain sequence.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::{Element, GpuVec};

/// With the `serde` feature. It evaluates, and writes what a `Vec` would.
///
/// ```
/// # use gpuvec::GpuVec;
/// let v: GpuVec<i32> = serde_json::from_str("[1, 2, 3]")?;
/// assert_eq!(serde_json::to_string(&(v * 2))?, "[2,4,6]");
/// # Ok::<(), serde_json::Error>(())
/// ```
impl<T: Element + Serialize> Serialize for GpuVec<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_vec().map_err(ser::Error::custom)?.serialize(serializer)
    }
}

/// With the `serde` feature. It reads what a `Vec` would, into the
/// [global context](crate::Context::global).
impl<'de, T: Element + Deserialize<'de>> Deserialize<'de> for GpuVec<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::try_from(Vec::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
