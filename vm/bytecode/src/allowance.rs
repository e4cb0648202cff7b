//! How a caller limits the time and memory that loading a chunk takes.

/// Says whether work that now holds so many bytes may go on. Work asks about once a millisecond
/// or more often, and gives up at the first refusal, with any result.
pub type Allowance<'a> = &'a dyn Fn(usize) -> bool;

pub(crate) const UNLIMITED: Allowance<'static> = &|_| true;
