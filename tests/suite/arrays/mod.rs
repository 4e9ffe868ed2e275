//! Arrays. The bits of calls along an axis are in `lanes`.

mod costs;
mod filters;
mod mistakes;
mod values;
