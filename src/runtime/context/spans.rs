//! The `tracing` feature: debug-level spans, with the target `gpuvec`.
//!
//! ```
//! # #[cfg(feature = "tracing")] {
//! use gpuvec::{Context, GpuVec};
//! use tracing::span::{Attributes, Id};
//! use tracing_subscriber::layer::{self, Layer, SubscriberExt};
//!
//! struct Names(std::sync::mpsc::Sender<&'static str>);
//!
//! impl<S: tracing::Subscriber> Layer<S> for Names {
//!     fn on_new_span(&self, span: &Attributes<'_>, _: &Id, _: layer::Context<'_, S>) {
//!         self.0.send(span.metadata().name()).unwrap();
//!     }
//! }
//!
//! let (sender, names) = std::sync::mpsc::channel();
//! let _listening = tracing::subscriber::set_default(tracing_subscriber::registry().with(Names(sender)));
//! assert_eq!((GpuVec::from_slice(&Context::new()?, &[1])? + 1).to_vec()?, [2]);
//! assert_eq!(names.try_iter().collect::<Vec<_>>(), ["upload", "compile", "launch", "download"]);
//! # }
//! # Ok::<(), gpuvec::Error>(())
//! ```

/// Opens a span until the end of the block, if the feature is on.
macro_rules! span {
    ($($arguments:tt)*) => {
        #[cfg(feature = "tracing")]
        let _span = tracing::debug_span!(target: "gpuvec", $($arguments)*).entered();
    };
}
pub(super) use span;
