//! The error type.

use std::borrow::Cow;
use std::error::Error as StdError;
use std::fmt::{self, Display};
use std::sync::Arc;

use moontide_vm::Ticket;

/// The result of anything that can fail with an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong.
///
/// ```
/// # let lua = moontide::Lua::new();
/// assert_eq!(lua.load("if").exec().unwrap_err().kind(), moontide::ErrorKind::Syntax);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A chunk does not compile, or is of a kind that is not allowed.
    Syntax,
    /// A chunk's file cannot be read.
    File,
    /// A script raised an error, or did something that Lua forbids.
    Runtime,
    /// The memory limit or the system refused an allocation.
    Memory,
    /// An [`InterruptHandle`](crate::InterruptHandle) stopped the script.
    Interrupted,
    /// The [deadline](crate::Lua::set_deadline) has passed.
    Timeout,
    /// A value is not of the type asked for, or does not fit it.
    Conversion,
    /// A userdata or a `FnMut` callback is in use, a userdata's value has been taken, or either
    /// has outlived its [scope](crate::Scope).
    Borrow,
    /// A Rust error, made by [`Error::external`].
    External,
    /// A callback panicked.
    Panic,
    /// A handle was given to a VM other than its own.
    ForeignHandle,
    /// The handle's VM has been dropped.
    Closed,
    /// The VM was used from a destructor that its collector was running, or from a warning handler.
    Busy,
}

/// An error from Lua or from this API.
///
/// It keeps its kind and its cause on the way from a callback through Lua code to the host.
/// `{}` shows the message, and `{:#}` adds the traceback.
///
/// It is also a Lua value, so a callback can return one as a result or take one that a script has caught:
///
/// ```
/// use moontide::{Error, ErrorKind, Lua};
///
/// let lua = Lua::new();
/// let error: Error = lua.load("local e = ... assert(tostring(e) == 'full') return e").call(Error::external("full"))?;
/// assert_eq!(error.kind(), ErrorKind::External);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Error(pub(crate) Box<Details>);

#[derive(Clone)]
pub(crate) struct Details {
    pub kind: ErrorKind,
    pub message: Vec<u8>,
    pub traceback: Option<String>,
    pub cause: Option<Arc<dyn StdError + Send + Sync>>,
    /// The position of the callback's argument that did not convert.
    pub argument: Option<usize>,
    /// Stands for a raised value that is not a string. That stays in its VM, as an `Error` is `Send`.
    pub value: Option<Ticket>,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<Vec<u8>>) -> Error {
        let message = message.into();
        Error(Box::new(Details { kind, message, traceback: None, cause: None, argument: None, value: None }))
    }

    /// An error that a script catches as exactly this string.
    pub fn runtime(message: impl Display) -> Error {
        Error::new(ErrorKind::Runtime, message.to_string())
    }

    /// [`Error::runtime`], under the name by which `mlua` makes one. It is no pattern: match on [`Error::kind`].
    #[expect(non_snake_case)]
    pub fn RuntimeError(message: String) -> Error {
        Error::new(ErrorKind::Runtime, message)
    }

    /// The error for a [`FromLua`](crate::FromLua) that was given the wrong type.
    #[cold]
    pub fn conversion(expected: &str, found: &str) -> Error {
        Error::misfit(format_args!("{expected} expected, got {found}"))
    }

    /// The error for a value that does not fit what it is converted to.
    #[cold]
    pub(crate) fn misfit(message: impl Display) -> Error {
        Error::new(ErrorKind::Conversion, message.to_string())
    }

    #[cold]
    pub(crate) fn out_of_memory() -> Error {
        Error::new(ErrorKind::Memory, "not enough memory")
    }

    #[cold]
    pub(crate) fn foreign_handle() -> Error {
        Error::new(ErrorKind::ForeignHandle, "the value belongs to another Lua VM")
    }

    /// Wraps a Rust error, for [`Error::downcast_ref`] to recover. A script catches it as a
    /// userdata that `tostring` and `..` turn into its message.
    pub fn external(cause: impl Into<Box<dyn StdError + Send + Sync>>) -> Error {
        match cause.into().downcast::<Error>() {
            Ok(error) => *error,
            Err(cause) => {
                let mut error = Error::new(ErrorKind::External, cause.to_string());
                error.0.cause = Some(cause.into());
                error
            }
        }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The message, without the traceback. Invalid UTF-8 is replaced.
    pub fn message(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.0.message)
    }

    /// The message as Lua had it.
    pub fn message_bytes(&self) -> &[u8] {
        &self.0.message
    }

    /// The calls that were active where the error was raised, under the line `stack traceback:`.
    pub fn traceback(&self) -> Option<&str> {
        self.0.traceback.as_deref()
    }

    /// The Rust error that was given to [`Error::external`], if it is a `T`.
    pub fn downcast_ref<T: StdError + 'static>(&self) -> Option<&T> {
        self.0.cause.as_ref()?.downcast_ref()
    }

    /// This error, and then each Rust error that has led to the one before.
    pub fn chain(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        std::iter::successors(Some(self as &dyn StdError), |&error| error.source())
    }

    /// Whether a chunk ended too soon, so that a prompt should ask for another line.
    pub fn is_incomplete_input(&self) -> bool {
        self.0.kind == ErrorKind::Syntax && self.0.message.ends_with(b"<eof>")
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message())?;
        match self.traceback() {
            Some(traceback) if f.alternate() => write!(f, "\n{traceback}"),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self:#}", self.kind())
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.0.cause.as_deref()?)
    }
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Error {
        Error::external(cause)
    }
}

/// [`Error::external`] as a method of any Rust error.
///
/// ```
/// use moontide::ExternalError;
///
/// assert_eq!("no such user".into_lua_err().kind(), moontide::ErrorKind::External);
/// ```
pub trait ExternalError {
    /// Wraps the error with [`Error::external`].
    fn into_lua_err(self) -> Error;
}

impl<E: Into<Box<dyn StdError + Send + Sync>>> ExternalError for E {
    fn into_lua_err(self) -> Error {
        Error::external(self)
    }
}

/// Lets `?` in a callback pass on any Rust error.
///
/// ```
/// use moontide::ExternalResult;
///
/// # let lua = moontide::Lua::new();
/// let parse = lua.create_function(|_, text: String| text.parse::<u8>().into_lua_err())?;
/// assert!(parse.call::<u8>("256").unwrap_err().downcast_ref::<std::num::ParseIntError>().is_some());
/// # Ok::<(), moontide::Error>(())
/// ```
pub trait ExternalResult<T> {
    /// Wraps the error with [`Error::external`].
    fn into_lua_err(self) -> Result<T>;
}

impl<T, E: Into<Box<dyn StdError + Send + Sync>>> ExternalResult<T> for Result<T, E> {
    fn into_lua_err(self) -> Result<T> {
        self.map_err(Error::external)
    }
}

/// Says what was being done when an error happened. The error keeps its kind, cause and traceback.
///
/// ```
/// use moontide::ErrorContext;
///
/// # let lua = moontide::Lua::new();
/// let error = lua.load("error('no', 0)").exec().context("loading the rules").unwrap_err();
/// assert_eq!(error.to_string(), "loading the rules: no");
/// ```
pub trait ErrorContext: Sized {
    /// Puts `context` before the message.
    fn context(self, context: impl Display) -> Self {
        self.with_context(|_| context)
    }

    /// [`ErrorContext::context`] for one that is made only if there is an error.
    fn with_context<C: Display>(self, context: impl FnOnce(&Error) -> C) -> Self;
}

impl ErrorContext for Error {
    fn with_context<C: Display>(mut self, context: impl FnOnce(&Error) -> C) -> Error {
        let heading = format!("{}: ", context(&self));
        self.0.message.splice(..0, heading.into_bytes());
        self
    }
}

impl<T> ErrorContext for Result<T> {
    fn with_context<C: Display>(self, context: impl FnOnce(&Error) -> C) -> Result<T> {
        self.map_err(|error| error.with_context(context))
    }
}
