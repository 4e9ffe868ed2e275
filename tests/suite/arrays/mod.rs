//! Arrays. The bits of calls along an axis are in `lanes`.

mod costs;
mod filters;
pub mod generated;
mod mistakes;
mod numpy;
mod values;
