//! What a run printed, in a form that two implementations must agree on.

use std::fmt::Write;

/// An argument of `print`.
pub(crate) enum Printed<'a> {
    Integer(i64),
    Float(f64),
    String(&'a [u8]),
    /// A boolean, or the type of anything else. Addresses differ from run to run.
    Word(&'a str),
}

#[derive(Default)]
pub(crate) struct Transcript(pub String);

impl Transcript {
    /// Floats keep all their digits, and the sign of zero but not that of NaN.
    pub(crate) fn add(&mut self, value: Printed<'_>) {
        let written = match value {
            Printed::Integer(integer) => write!(self.0, "{integer} "),
            Printed::Float(float) => write!(self.0, "{float:?} "),
            Printed::String(bytes) => write!(self.0, "\"{}\" ", bytes.escape_ascii()),
            Printed::Word(word) => write!(self.0, "{word} "),
        };
        written.expect("a string takes any text");
    }

    pub(crate) fn end_line(&mut self) {
        self.0.push('\n');
    }

    pub(crate) fn add_error(&mut self, message: &[u8]) {
        self.add(Printed::Word("uncaught"));
        self.add(Printed::String(message));
    }
}

/// Describes the first line that differs, if one does.
pub(crate) fn difference(expected: &str, found: &str) -> Option<String> {
    let lines = |text| str::lines(text).chain(["(the end)"]);
    let (line, (expected, found)) =
        (1..).zip(lines(expected).zip(lines(found))).find(|(_, (a, b))| a != b)?;
    Some(format!("output line {line} differs\n  expected: {expected}\n  found:    {found}"))
}
