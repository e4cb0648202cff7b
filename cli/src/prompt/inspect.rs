//! Shows a table at the prompt by its contents, in the form of a constructor.

use moontide::{Lua, Result, Table, Value};

use super::names::is_name;

/// What lies beyond these limits is shown as `...`, so that any table fits a few screens.
const MOST_ENTRIES: usize = 200;
const MOST_LEVELS: usize = 4;
const LONGEST_STRING: usize = 200;
const LINE_WIDTH: usize = 80;
const INDENT: &str = "  ";

/// Replaces a table by the text of its contents, unless it has a `__tostring` to speak for it.
pub(super) fn spell_out(lua: &Lua, value: Value) -> Result<Value> {
    match &value {
        Value::Table(table) if !has_own_text(table)? => {
            let text = Inspector { lua, open: Vec::new(), entries_left: MOST_ENTRIES }.table(table)?;
            lua.create_string(text).map(Value::String)
        }
        _ => Ok(value),
    }
}

fn has_own_text(table: &Table) -> Result<bool> {
    table.metatable()?.map_or(Ok(false), |metatable| Ok(!metatable.raw_get::<Value>("__tostring")?.is_nil()))
}

struct Inspector<'a> {
    lua: &'a Lua,
    /// The tables around the current value, outermost first.
    open: Vec<Table>,
    entries_left: usize,
}

impl Inspector<'_> {
    fn value(&mut self, value: &Value) -> Result<String> {
        match value {
            Value::String(string) => Ok(quote(&string.as_bytes())),
            Value::Table(table) if !has_own_text(table)? => self.table(table),
            // A `__tostring` may run for ever, so Ctrl-C has to reach it.
            _ => Ok(crate::signals::with_ctrl_c(|| self.lua.tostring(value.clone()))?.to_string_lossy()),
        }
    }

    fn table(&mut self, table: &Table) -> Result<String> {
        if self.open.contains(table) {
            return Ok("<cycle>".into());
        }
        // A table's own entries are counted before those of the tables in it.
        let room = if self.open.len() < MOST_LEVELS { self.entries_left } else { 0 };
        let mut entries: Vec<(Value, Value)> = table.pairs().take(room + 1).collect::<Result<_>>()?;
        let is_cut = entries.len() > room;
        entries.truncate(room);
        self.entries_left -= entries.len();
        entries.sort_by_cached_key(|(key, _)| {
            let (integer, string) = (key.as_integer(), key.as_string().map(|key| key.as_bytes().to_vec()));
            (integer.is_none_or(|index| index < 1), integer.is_none(), integer, string.is_none(), string)
        });
        let is_in_place = |((key, _), index): &(&(Value, Value), i64)| key.as_integer() == Some(*index);
        let list_length = entries.iter().zip(1..).take_while(is_in_place).count();

        self.open.push(table.clone());
        let mut items = Vec::new();
        for (position, (key, value)) in entries.iter().enumerate() {
            let label = if position < list_length { String::new() } else { self.label(key)? };
            items.push(label + &self.value(value)?);
        }
        self.open.pop();
        items.extend(is_cut.then(|| "...".into()));
        let width = LINE_WIDTH - INDENT.len() * (self.open.len() + 1);
        Ok(enclose(&items, width, list_length == entries.len()))
    }

    fn label(&mut self, key: &Value) -> Result<String> {
        Ok(match key.as_string().map(|key| key.to_string_lossy()).filter(|key| is_name(key)) {
            Some(name) => format!("{name} = "),
            None => format!("[{}] = ", self.value(key)?),
        })
    }
}

/// Puts the items in braces: on one line if they fit, and else one a line, or as many as fit for a list.
fn enclose(items: &[String], width: usize, is_list: bool) -> String {
    let fits = |text: &str| !text.contains('\n') && text.chars().count() <= width;
    let on_one_line = if items.is_empty() { "{}".into() } else { format!("{{ {} }}", items.join(", ")) };
    if fits(&on_one_line) {
        return on_one_line;
    }
    let mut lines = Vec::<String>::new();
    for item in items {
        match lines.last_mut() {
            Some(line) if is_list && fits(&format!("{line} {item},")) => *line += &format!(" {item},"),
            _ => lines.push(format!("{item},")),
        }
    }
    format!("{{\n{INDENT}{}\n}}", lines.join("\n").replace('\n', &format!("\n{INDENT}")))
}

/// A string literal, with escapes for all that a terminal would not show as it is.
fn quote(bytes: &[u8]) -> String {
    let escape = |bytes: &[u8]| bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>();
    let mut text = String::new();
    for chunk in bytes[..bytes.len().min(LONGEST_STRING)].utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '"' | '\\' | '\n' | '\r' | '\t' => text.extend(character.escape_default()),
                _ if character.is_control() => text += &escape(character.to_string().as_bytes()),
                _ => text.push(character),
            }
        }
        text += &escape(chunk.invalid());
    }
    format!("\"{text}\"{}", if bytes.len() > LONGEST_STRING { "..." } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(source: &str) -> String {
        let lua = Lua::new();
        let value = spell_out(&lua, lua.load(source).call(()).unwrap()).unwrap();
        lua.tostring(value).unwrap().to_string_lossy()
    }

    #[test]
    fn a_table_reads_like_its_constructor() {
        for constructor in [
            "{}",
            r#"{ 1, 2.0, "é\n\x1b\xff", [5] = true, [0] = 0, a = { b = {} }, ["end"] = 1, [0.5] = 2 }"#,
        ] {
            let text = shown(&format!("return {constructor}"));
            let words = |text: &str| text.replace([' ', '\n'], "").replace(",}", "}");
            assert_eq!(words(&text), words(constructor));
        }
        let long = "x".repeat(70);
        assert_eq!(
            shown(&format!("return {{ b = {{ 1 }}, a = {{ c = '{long}', d = 1 }} }}")),
            format!("{{\n  a = {{\n    c = \"{long}\",\n    d = 1,\n  }},\n  b = {{ 1 }},\n}}")
        );
    }

    #[test]
    fn a_table_with_its_own_text_keeps_it() {
        let point = "setmetatable({ 1 }, { __tostring = function() return 'point' end })";
        assert_eq!(shown(&format!("return {point}")), "point");
        assert_eq!(shown(&format!("return {{ {point} }}")), "{ point }");
    }

    #[test]
    fn cycles_and_large_tables_are_cut_short() {
        assert_eq!(shown("local t = {} t.self = t return t"), "{ self = <cycle> }");
        assert_eq!(shown("return {{{{{{ 1 }}}}}}"), "{ { { { { ... } } } } }");
        let text = shown("local t = {} for i = 1, 1e5 do t[i] = i end return t");
        assert!(text.lines().count() < 20 && text.ends_with("200, ...,\n}"), "{text}");
        assert!(shown("return { ('x'):rep(1e5) }").len() < 2 * LONGEST_STRING);
    }
}
