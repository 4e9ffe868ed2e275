//! array_interop
