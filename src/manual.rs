//! The manual: the pages of `docs/` that are written for users. Their examples run as tests.

#[doc = include_str!("../docs/guide.md")]
pub mod guide {}

#[doc = include_str!("../docs/semantics.md")]
pub mod semantics {}

#[doc = include_str!("../docs/teams.md")]
pub mod teams {}

#[doc = include_str!("../docs/random.md")]
pub mod random {}

#[doc = include_str!("../docs/from-numpy.md")]
pub mod from_numpy {}

#[doc = include_str!("../docs/troubleshooting.md")]
pub mod troubleshooting {}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}
