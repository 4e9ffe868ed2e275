//! The crate's one error type.

use std::fmt;
use std::sync::Arc;

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong: a [kind](Error::kind) to match on, and a message that names the values.
#[derive(Clone)]
pub struct Error(Arc<(ErrorKind, String)>);

/// The classes of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No device matches the request.
    NoDevice,
    /// Lengths, contexts, ranges or arguments do not fit together.
    InvalidInput,
    /// An index is out of range, or too large for its type.
    IndexOutOfRange,
    /// There is not enough memory. Nothing has changed, and the call can be repeated.
    OutOfMemory,
    /// The driver's compiler refused a kernel. The message holds its log.
    Compile,
    /// The device cannot do this: it has no `f64`, say, or takes no SPIR-V.
    Unsupported,
    /// A file could not be read or written, or is malformed.
    Io,
    /// The driver refused a call. Nothing has changed.
    Driver,
    /// Work failed after it was queued. Every later call on this context fails too.
    ContextLost,
    /// Another member of the [`Team`](crate::Team) has failed or left, or is in another call.
    Member,
    /// A failure of the caller's own, from [`Error::other`], or a member's panic.
    Other,
    /// A pivot of a matrix has no digits left, or the matrix is not positive definite.
    Singular,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: String) -> Self {
        Self(Arc::new((kind, message)))
    }

    /// The same failure, with what was being done. `action` completes "cannot".
    pub(crate) fn during(self, action: fmt::Arguments<'_>) -> Self {
        Self::new(self.kind(), format!("cannot {action}: {self}"))
    }

    /// A failure of your own, for a closure that must return this type, as a [team](crate::Team::run)'s does.
    pub fn other(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Other, message.to_string())
    }

    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

// `main` prints its error with `Debug`, so a compiler's log must keep its line breaks.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

/// An [`Error`] of the named kind, with a formatted message.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::error::formatted($crate::error::ErrorKind::$kind, format_args!($($message)+))
    };
}

#[cold]
#[inline(never)]
pub(crate) fn formatted(kind: ErrorKind, message: fmt::Arguments<'_>) -> Error {
    Error::new(kind, message.to_string())
}

/// Returns an [`Error`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::error!($($error)+));
        }
    };
}

pub(crate) use {ensure, error};

/// Turns a caller's mistake into a panic at the caller's line.
#[track_caller]
pub(crate) fn or_panic<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(mistake) => refuse(mistake),
    }
}

#[cold]
#[inline(never)]
#[track_caller]
fn refuse(mistake: Error) -> ! {
    panic!("{mistake}")
}
