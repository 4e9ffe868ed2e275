//! A vector as a plain sequence, and an array as its shape and its elements.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::shape::Shape;
use crate::{Context, Element, GpuArray, GpuVec};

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
/// [global context](Context::global).
impl<'de, T: Element + Deserialize<'de>> Deserialize<'de> for GpuVec<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::try_from(sequence::<T, D>(deserializer)?).map_err(de::Error::custom)
    }
}

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename = "GpuArray", expecting = "an array's version, shape and data")]
struct Form<T> {
    #[serde(deserialize_with = "known_version")]
    version: u32,
    #[serde(deserialize_with = "sequence")]
    shape: Vec<usize>,
    #[serde(deserialize_with = "sequence", bound(deserialize = "T: Deserialize<'de>"))]
    data: Vec<T>,
}

/// Reads what a `Vec` would, but fails where that would abort for lack of memory.
fn sequence<'de, T: Deserialize<'de>, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    struct Elements<T>(Vec<T>);

    impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Elements<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a sequence")
        }

        fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut sequence: A) -> Result<Vec<T>, A::Error> {
            while let Some(element) = sequence.next_element()? {
                self.0.try_reserve(1).map_err(|_| {
                    de::Error::custom(format!("the host has no room for more than {} elements", self.0.len()))
                })?;
                self.0.push(element);
            }
            Ok(self.0)
        }
    }
    deserializer.deserialize_seq(Elements(Vec::new()))
}

/// Refuses another version before its fields, which may differ, give a less helpful error.
fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        VERSION => Ok(VERSION),
        other => Err(de::Error::custom(format!(
            "the array has version {other}, but this gpuvec reads version {VERSION}"
        ))),
    }
}

/// With the `serde` feature. It evaluates, and writes a struct of the form's `version`, the `shape`,
/// and the `data` in row-major order.
///
/// ```
/// # use gpuvec::GpuArray;
/// let a: GpuArray<i32> = serde_json::from_str(r#"{"version": 1, "shape": [1, 2], "data": [7, 8]}"#)?;
/// assert_eq!(serde_json::to_string(&a.t())?, r#"{"version":1,"shape":[2,1],"data":[7,8]}"#);
/// # Ok::<(), serde_json::Error>(())
/// ```
impl<T: Element + Serialize> Serialize for GpuArray<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let data = self.to_vec().map_err(ser::Error::custom)?;
        Form { version: VERSION, shape: self.shape().to_vec(), data }.serialize(serializer)
    }
}

/// With the `serde` feature. It reads into the [global context](Context::global), and fails if the
/// version is unknown, or the data does not fill the shape.
impl<'de, T: Element + Deserialize<'de>> Deserialize<'de> for GpuArray<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Form { shape, data, .. } = Form::deserialize(deserializer)?;
        let (count, len) = (Shape::new(&shape).map_err(de::Error::custom)?.count(), data.len());
        if count != len {
            return Err(de::Error::custom(format!(
                "the shape {shape:?} has {count} elements, but the data has {len}"
            )));
        }
        Context::global().and_then(|ctx| Self::from_slice(&ctx, shape, &data)).map_err(de::Error::custom)
    }
}
