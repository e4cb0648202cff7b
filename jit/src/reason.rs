//! Why compiled code is left.

use std::fmt;

macro_rules! reasons {
    ($($reason:ident $is_mistake:literal $text:literal,)*) => {
        /// Why compiled code hands a call back to the interpreter.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Reason { $(#[doc = $text] $reason,)* }

        impl Reason {
            /// Whether the compiler guessed wrong, so that compiling again may help.
            pub(crate) fn is_mistake(self) -> bool {
                match self { $(Reason::$reason => $is_mistake,)* }
            }
        }

        impl fmt::Display for Reason {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Reason::$reason => $text,)* })
            }
        }
    };
}

reasons! {
    Unreached true "code that had never run was reached",
    Type true "a value had another type than before",
    Shape true "a table had other fields or another metatable than before",
    Slot true "a table had a field in another place than before",
    Metatable true "a table had a metatable that had to be asked",
    Bounds true "an index was outside its array",
    ArrayKind true "an array held values of another type than before",
    Target true "another function was called than before",
    Count true "another number of values was passed than before",
    Range true "a number was outside the range that the fast case handles",
    Step true "a loop counted in another direction, or close to the integer limits",
    Changed true "a variable that looked constant was changed",
    Arguments true "a function got other arguments than before",
    Entry true "a loop started with other values than before",
    Hoisted true "a check that was moved out of a loop failed",
    Hot false "the code ran so often that it is compiled again, with more inlining and passes",
    Error true "an error was raised",
    LoopLeft false "a loop ended",
    Stack false "the native stack ran low",
    Signal false "the VM needed the interpreter",
    Stress false "the stress schedule asked for it",
}
