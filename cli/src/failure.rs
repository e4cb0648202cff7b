//! How the command itself fails.

/// A failure of the command itself, as opposed to one of a script. It is shown as one line.
pub(crate) type Failure = Box<dyn std::error::Error>;
