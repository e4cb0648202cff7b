//! What Tab offers at the prompt: keywords, globals, and the fields and methods after `a.b.` or `a.b:`.
//!
//! Completing runs none of the script's code, so it follows an `__index` only if that is a table.

use std::collections::BTreeSet;

use moontide::{Function, Lua, Result, Table, Value};
use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::Validator;
use rustyline::{Context, Helper};

use super::names::{KEYWORDS, is_name, is_name_character};

/// A chain of `__index` tables may be a circle.
const LONGEST_CHAIN: usize = 32;
/// So that Tab answers at once on a huge table, it looks at only this many entries of each.
const MOST_ENTRIES: usize = 100_000;

pub(super) struct Completions {
    globals: Table,
    /// `debug.getmetatable`, which also serves strings and files.
    metatable_of: Function,
}

impl Completions {
    /// To be called before any script has had a chance to change `debug`.
    pub(super) fn new(lua: &Lua) -> Result<Completions> {
        let metatable_of = lua.globals().get::<Table>("debug")?.get("getmetatable")?;
        Ok(Completions { globals: lua.globals(), metatable_of })
    }

    /// Where the last word of `text` starts, and the words that could stand there.
    fn candidates(&self, text: &str) -> Result<(usize, Vec<String>)> {
        let before = text.trim_end_matches(is_name_character);
        let word = &text[before.len()..];
        let mut names = BTreeSet::new();
        // Two dots or two colons are another token.
        let owner = before.strip_suffix(['.', ':']).filter(|path| !path.ends_with(['.', ':']));
        let owner = match owner {
            Some(path) => self.value_at_end_of(path)?,
            None => {
                names.extend(KEYWORDS.map(String::from));
                Value::Table(self.globals.clone())
            }
        };
        let wants_method = before.ends_with(':') && !before.ends_with("::");
        for table in self.tables_searched_for(owner)? {
            for entry in table.pairs::<Value, Value>().take(MOST_ENTRIES) {
                let (key, value) = entry?;
                if !wants_method || value.as_function().is_some() {
                    names.extend(key.as_string().map(|key| key.to_string_lossy()).filter(|key| is_name(key)));
                }
            }
        }
        // Metamethods would crowd out the rest, so they have to be asked for.
        names.retain(|name| name.starts_with(word) && !(word.is_empty() && name.starts_with("__")));
        Ok((before.len(), Vec::from_iter(names)))
    }

    /// The value of the path, such as `a.b`, that `text` ends in. Nil if it takes a call or an index to get there.
    fn value_at_end_of(&self, text: &str) -> Result<Value> {
        let before = text.trim_end_matches(|character| is_name_character(character) || character == '.');
        let path = text[before.len()..].rsplit("..").next().unwrap_or_default();
        path.split('.').try_fold(Value::Table(self.globals.clone()), |owner, name| {
            for table in self.tables_searched_for(owner)?.iter().filter(|_| is_name(name)) {
                let value: Value = table.raw_get(name)?;
                if !value.is_nil() {
                    return Ok(value);
                }
            }
            Ok(Value::Nil)
        })
    }

    /// The tables in which Lua looks for a field of `value`, in order.
    fn tables_searched_for(&self, mut value: Value) -> Result<Vec<Table>> {
        let mut tables = Vec::new();
        for _ in 0..LONGEST_CHAIN {
            tables.extend(value.as_table().cloned());
            let Some(metatable) = self.metatable_of.call::<Option<Table>>(value)? else { break };
            value = metatable.raw_get("__index")?;
        }
        Ok(tables)
    }
}

impl Completer for Completions {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let typed = &line[..cursor];
        if typed.rsplit('\n').next().is_some_and(|line| line.trim().is_empty()) {
            // There is nothing to complete, so Tab indents.
            return Ok((cursor, vec!["  ".into()]));
        }
        // Only a limit of the VM can make it fail, and the next statement reports that.
        Ok(self.candidates(typed).unwrap_or((cursor, Vec::new())))
    }
}

impl Hinter for Completions {
    type Hint = String;
}

impl Highlighter for Completions {}
impl Validator for Completions {}
impl Helper for Completions {}

#[cfg(test)]
mod tests {
    use moontide::StdLib;

    use super::*;

    #[test]
    fn names_fields_and_methods_are_found_without_running_code() {
        let lua = Lua::builder().libraries(StdLib::ALL).build().unwrap();
        let completions = Completions::new(&lua).unwrap();
        let set_up = "Class = { size = print, sides = 4 } Class.__index = Class
            shape = setmetatable({ side = { length = 1 }, ['si x'] = 1, ['end'] = 1, 7 }, Class)
            lazy = setmetatable({}, { __index = function() ran = true end })
            circle = { radius = 1 } setmetatable(circle, { __index = circle })
            text, debug = 'x', nil";
        lua.load(set_up).call::<()>(()).unwrap();
        for (typed, start, expected) in [
            ("x = re", 4, "repeat require return"),
            ("f(shape.", 8, "side sides size"),
            ("shape:si", 6, "size"),
            ("shape.__", 6, "__index"),
            ("'é'..shape.side.l", 17, "length"),
            ("text..sha", 6, "shape"),
            ("text:up", 5, "upper"),
            ("io.stdout:wr", 10, "write"),
            ("circle.", 7, "radius"),
            ("lazy.a.", 7, ""),
            ("f().shape.", 10, ""),
            ("1.", 2, ""),
        ] {
            let (found_start, names) = completions.candidates(typed).unwrap();
            assert_eq!((found_start, &*names.join(" ")), (start, expected), "{typed}");
        }
        assert!(!lua.globals().contains_key("ran").unwrap());
    }
}
