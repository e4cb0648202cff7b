//! Splits source text into tokens, one at a time, and words the errors that point at them.

use std::ops::Range;

use super::source::Source;
use super::symbols::Symbols;
use super::token::Token;
use super::{Parsed, SyntaxError, error_at};
use crate::number::{self, Number};

pub(super) struct Lexer<'a> {
    source: Source<'a>,
    pub(super) chunk_name: &'a [u8],
    pub(super) symbols: &'a mut Symbols,
    /// The next token to be consumed, which is `source[start..position]`.
    pub(super) token: Token,
    start: usize,
    position: usize,
    /// The line at `position`.
    pub(super) line: u32,
    /// The line on which the last consumed token ends.
    pub(super) last_line: u32,
    /// Whether the last consumed token is `)`.
    pub(super) after_parenthesis: bool,
    /// The decoded part of the string literal being read.
    buffer: &'a mut Vec<u8>,
}

const IS_NAME_BYTE: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_';
        byte += 1;
    }
    table
};

impl<'a> Lexer<'a> {
    /// A lexer that needs one `advance` to reach the first token.
    pub(super) fn new(
        source: Source<'a>,
        chunk_name: &'a [u8],
        symbols: &'a mut Symbols,
        buffer: &'a mut Vec<u8>,
    ) -> Self {
        Self {
            source,
            chunk_name,
            symbols,
            token: Token::Eof,
            start: 0,
            position: 0,
            line: 1,
            last_line: 1,
            after_parenthesis: false,
            buffer,
        }
    }

    /// Consumes the current token.
    #[inline(always)]
    pub(super) fn advance(&mut self) -> Parsed {
        self.last_line = self.line;
        self.after_parenthesis = self.token == Token::CloseParen;
        if self.source.is_complete() { self.scan() } else { self.scan_pieces() }
    }

    /// A scan that meets the end of an incomplete source proves nothing, so it is repeated with more.
    #[cold]
    fn scan_pieces(&mut self) -> Parsed {
        let (position, line) = (self.position, self.line);
        loop {
            let outcome = self.scan();
            if self.position < self.source.len() || self.source.is_complete() {
                return outcome;
            }
            self.source.extend(position);
            self.source.check_size(self.chunk_name)?;
            (self.position, self.line) = (position, line);
        }
    }

    /// Reads the next token.
    fn scan(&mut self) -> Parsed {
        self.skip_trivia()?;
        self.start = self.position;
        let (token, length) = match *self.rest() {
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => (self.word(), 0),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (self.numeral()?, 0),
            [quote @ (b'"' | b'\''), ..] => (self.quoted_string(quote)?, 0),
            [b'[', b'[' | b'=', ..] => (self.long_string()?, 0),
            [b'.', b'.', b'.', ..] => (Token::Ellipsis, 3),
            [b'.', b'.', ..] => (Token::Concat, 2),
            [b'/', b'/', ..] => (Token::DoubleSlash, 2),
            [b':', b':', ..] => (Token::DoubleColon, 2),
            [b'<', b'<', ..] => (Token::ShiftLeft, 2),
            [b'>', b'>', ..] => (Token::ShiftRight, 2),
            [b'<', b'=', ..] => (Token::LessEqual, 2),
            [b'>', b'=', ..] => (Token::GreaterEqual, 2),
            [b'=', b'=', ..] => (Token::Equal, 2),
            [b'~', b'=', ..] => (Token::NotEqual, 2),
            [b'+', ..] => (Token::Plus, 1),
            [b'-', ..] => (Token::Minus, 1),
            [b'*', ..] => (Token::Star, 1),
            [b'/', ..] => (Token::Slash, 1),
            [b'%', ..] => (Token::Percent, 1),
            [b'^', ..] => (Token::Caret, 1),
            [b'#', ..] => (Token::Hash, 1),
            [b'&', ..] => (Token::Ampersand, 1),
            [b'~', ..] => (Token::Tilde, 1),
            [b'|', ..] => (Token::Bar, 1),
            [b'<', ..] => (Token::Less, 1),
            [b'>', ..] => (Token::Greater, 1),
            [b'(', ..] => (Token::OpenParen, 1),
            [b')', ..] => (Token::CloseParen, 1),
            [b'{', ..] => (Token::OpenBrace, 1),
            [b'}', ..] => (Token::CloseBrace, 1),
            [b'[', ..] => (Token::OpenBracket, 1),
            [b']', ..] => (Token::CloseBracket, 1),
            [b'=', ..] => (Token::Assign, 1),
            [b';', ..] => (Token::Semicolon, 1),
            [b':', ..] => (Token::Colon, 1),
            [b',', ..] => (Token::Comma, 1),
            [b'.', ..] => (Token::Dot, 1),
            [byte, ..] => (Token::Stray(byte), 1),
            [] => (Token::Eof, 0),
        };
        self.token = token;
        self.position += length;
        Ok(())
    }

    /// How many bytes of the source have been read.
    pub(super) fn position(&self) -> usize {
        self.position
    }

    pub(super) fn memory(&self) -> usize {
        self.symbols.memory() + self.buffer.len()
    }

    /// Whether `=` follows the current token: the only lookahead that the grammar needs.
    pub(super) fn assign_follows(&mut self) -> Parsed<bool> {
        let saved = (self.token, self.start, self.position, self.line);
        let follows = if self.source.is_complete() {
            self.skip_trivia()?;
            self.rest().starts_with(b"=") && !self.rest().starts_with(b"==")
        } else {
            self.scan_pieces()?;
            self.token == Token::Assign
        };
        (self.token, self.start, self.position, self.line) = saved;
        Ok(follows)
    }

    /// An error on the current line.
    #[cold]
    pub(super) fn error(&self, message: &str) -> Box<SyntaxError> {
        error_at(self.chunk_name, self.line, message.as_bytes())
    }

    /// An error that quotes the current token.
    #[cold]
    pub(super) fn error_near_token(&self, message: &str) -> Box<SyntaxError> {
        let text = self.lexeme();
        match self.token {
            Token::Stray(0) => self.error(message),
            Token::Stray(_) | Token::Eof => self.error(&format!("{message} near {}", self.token.describe())),
            Token::Str(symbol) => {
                let level = text[1..].iter().take_while(|&&byte| byte == b'=').count();
                let delimiter = if text[0] == b'[' { level + 2 } else { 1 };
                let (open, close) = (&text[..delimiter], &text[text.len() - delimiter..]);
                self.error_near(message, &[open, self.symbols.text(symbol), close].concat())
            }
            _ => self.error_near(message, text),
        }
    }

    #[cold]
    fn error_near(&self, message: &str, text: &[u8]) -> Box<SyntaxError> {
        let text = &text[..memchr::memchr(0, text).unwrap_or(text.len())];
        error_at(self.chunk_name, self.line, &[message.as_bytes(), b" near '", text, b"'"].concat())
    }

    fn rest(&self) -> &[u8] {
        &self.source[self.position..]
    }

    fn lexeme(&self) -> &[u8] {
        &self.source[self.start..self.position]
    }

    fn peek(&self) -> Option<u8> {
        self.source.get(self.position).copied()
    }

    #[inline]
    fn take_while(&mut self, accept: impl Fn(u8) -> bool) -> Range<usize> {
        let rest = self.rest();
        let length = rest.iter().position(|&byte| !accept(byte)).unwrap_or(rest.len());
        self.position += length;
        self.position - length..self.position
    }

    /// Skips one line end of any of the four kinds, if there is one.
    #[inline]
    fn skip_line_end(&mut self) -> bool {
        self.position += match self.rest() {
            [b'\r', b'\n', ..] | [b'\n', b'\r', ..] => 2,
            [b'\r' | b'\n', ..] => 1,
            _ => return false,
        };
        self.line += 1;
        true
    }

    #[inline]
    fn skip_spaces(&mut self) {
        loop {
            self.take_while(|byte| matches!(byte, b' ' | b'\t' | 0x0b | 0x0c));
            if !self.skip_line_end() {
                return;
            }
        }
    }

    #[inline(always)]
    fn skip_trivia(&mut self) -> Parsed {
        // Most tokens follow one space or none.
        self.position += usize::from(self.peek() == Some(b' '));
        if self.peek().is_some_and(|byte| byte > b' ' && byte != b'-') {
            Ok(())
        } else {
            self.skip_long_trivia()
        }
    }

    #[inline(never)]
    fn skip_long_trivia(&mut self) -> Parsed {
        self.skip_spaces();
        while self.rest().starts_with(b"--") {
            self.skip_comment()?;
            self.skip_spaces();
        }
        Ok(())
    }

    #[inline(never)]
    fn skip_comment(&mut self) -> Parsed {
        self.position += 2;
        if self.peek() == Some(b'[')
            && let Some(level) = self.open_long_bracket()
        {
            return self.long_text(level, "comment", |_, _| {});
        }
        let rest = self.rest();
        self.position += memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        Ok(())
    }

    fn word(&mut self) -> Token {
        let word = self.take_while(|byte| IS_NAME_BYTE[usize::from(byte)]);
        let word = &self.source[word];
        Token::keyword(word).unwrap_or_else(|| Token::Name(self.symbols.intern(word)))
    }

    /// Takes all that might belong to a numeral, so that `3..2` and `1x` are errors.
    #[inline(never)]
    fn numeral(&mut self) -> Parsed<Token> {
        self.position += usize::from(self.peek() == Some(b'.'));
        let is_hex = matches!(self.rest(), [b'0', b'x' | b'X', ..]);
        let exponent_mark = if is_hex { b'p' } else { b'e' };
        self.position += if is_hex { 2 } else { 1 };
        while let Some(byte) = self.peek() {
            let continues = byte.is_ascii_hexdigit() || byte == b'.';
            if byte.to_ascii_lowercase() == exponent_mark {
                self.position += if matches!(self.rest(), [_, b'+' | b'-', ..]) { 2 } else { 1 };
            } else if continues {
                self.position += 1;
            } else {
                self.position += usize::from(IS_NAME_BYTE[usize::from(byte)]);
                break;
            }
        }
        match number::parse(self.lexeme()) {
            Some(Number::Int(int)) => Ok(Token::Int(int)),
            Some(Number::Float(float)) => Ok(Token::Float(float)),
            None => Err(self.error_near("malformed number", self.lexeme())),
        }
    }

    /// At a `[`, reads an opening long bracket as far as there is one, and gives its level.
    fn open_long_bracket(&mut self) -> Option<usize> {
        self.position += 1;
        let level = self.take_while(|byte| byte == b'=').len();
        (self.peek()? == b'[').then(|| {
            self.position += 1;
            level
        })
    }

    #[inline(never)]
    fn long_string(&mut self) -> Parsed<Token> {
        let Some(level) = self.open_long_bracket() else {
            return Err(self.error_near("invalid long string delimiter", self.lexeme()));
        };
        self.buffer.clear();
        self.long_text(level, "string", Vec::extend_from_slice)?;
        Ok(Token::Str(self.symbols.intern(self.buffer)))
    }

    /// Reads up to the closing long bracket. `keep` gets the buffer and each piece of the text.
    fn long_text(&mut self, level: usize, what: &str, keep: impl Fn(&mut Vec<u8>, &[u8])) -> Parsed {
        let first_line = self.line;
        self.skip_line_end();
        while let Some(length) = memchr::memchr3(b']', b'\n', b'\r', self.rest()) {
            keep(self.buffer, &self.source[self.position..][..length]);
            self.position += length;
            if self.skip_line_end() {
                keep(self.buffer, b"\n");
                continue;
            }
            self.position += 1;
            let equals = self.take_while(|byte| byte == b'=');
            if equals.len() == level && self.peek() == Some(b']') {
                self.position += 1;
                return Ok(());
            }
            keep(self.buffer, b"]");
            keep(self.buffer, &self.source[equals]);
        }
        self.position = self.source.len();
        Err(self.error(&format!("unfinished long {what} (starting at line {first_line}) near <eof>")))
    }

    #[inline(never)]
    fn quoted_string(&mut self, quote: u8) -> Parsed<Token> {
        self.position += 1;
        self.buffer.clear();
        loop {
            let plain = self.take_while(|byte| byte != quote && !matches!(byte, b'\\' | b'\n' | b'\r'));
            if self.buffer.is_empty() && self.peek() == Some(quote) {
                self.position += 1;
                return Ok(Token::Str(self.symbols.intern(&self.source[plain])));
            }
            self.buffer.extend_from_slice(&self.source[plain]);
            match self.peek() {
                None => return Err(self.error("unfinished string near <eof>")),
                Some(b'\n' | b'\r') => return Err(self.string_error("unfinished string", b"")),
                Some(b'\\') => {
                    let backslash = self.position;
                    self.escape().map_err(|message| {
                        let end = self.source.len().min(self.position + 1);
                        self.string_error(message, &self.source[backslash..end])
                    })?;
                }
                Some(_) => {
                    self.position += 1;
                    return Ok(Token::Str(self.symbols.intern(self.buffer)));
                }
            }
        }
    }

    /// An error that quotes the string so far, and then `undecoded`.
    #[cold]
    fn string_error(&self, message: &str, undecoded: &[u8]) -> Box<SyntaxError> {
        self.error_near(message, &[&self.lexeme()[..1], self.buffer, undecoded].concat())
    }

    /// Decodes one escape sequence into the buffer. An error leaves `position` at the bad byte.
    fn escape(&mut self) -> Result<(), &'static str> {
        self.position += 1;
        let Some(letter) = self.peek() else { return Ok(()) };
        if self.skip_line_end() {
            self.buffer.push(b'\n');
            return Ok(());
        }
        if letter.is_ascii_digit() {
            let code = (0..3).map_while(|_| self.digit(10)).fold(0, |code, digit| code * 10 + digit);
            self.buffer.push(code.try_into().map_err(|_| "decimal escape too large")?);
            return Ok(());
        }
        self.position += 1;
        let byte = match letter {
            b'a' => 0x07,
            b'b' => 0x08,
            b'f' => 0x0c,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            b'v' => 0x0b,
            b'\\' | b'"' | b'\'' => letter,
            b'x' => (self.hex_digit()? << 4 | self.hex_digit()?) as u8,
            b'u' => return self.unicode_escape(),
            b'z' => {
                self.skip_spaces();
                return Ok(());
            }
            _ => {
                self.position -= 1;
                return Err("invalid escape sequence");
            }
        };
        self.buffer.push(byte);
        Ok(())
    }

    fn unicode_escape(&mut self) -> Result<(), &'static str> {
        self.require(b'{', "missing '{'")?;
        let mut code = self.hex_digit()?;
        while self.peek().is_some_and(|byte| byte.is_ascii_hexdigit()) {
            if code >> 27 != 0 {
                return Err("UTF-8 value too large");
            }
            code = code << 4 | self.hex_digit()?;
        }
        self.require(b'}', "missing '}'")?;
        write_utf8(code, self.buffer);
        Ok(())
    }

    fn require(&mut self, byte: u8, message: &'static str) -> Result<(), &'static str> {
        self.peek().filter(|&next| next == byte).ok_or(message)?;
        self.position += 1;
        Ok(())
    }

    fn digit(&mut self, radix: u32) -> Option<u32> {
        let digit = char::from(self.peek()?).to_digit(radix)?;
        self.position += 1;
        Some(digit)
    }

    fn hex_digit(&mut self) -> Result<u32, &'static str> {
        self.digit(16).ok_or("hexadecimal digit expected")
    }
}

/// Appends `code`, which is below 2^31, in the original UTF-8 of up to six bytes.
pub fn write_utf8(code: u32, out: &mut Vec<u8>) {
    if code < 0x80 {
        return out.push(code as u8);
    }
    // Each continuation byte adds six bits and takes one from the first byte.
    let continuations = (code.ilog2() - 1) / 5;
    out.push(!(0x7f >> continuations) | (code >> (6 * continuations)) as u8);
    out.extend((0..continuations).rev().map(|index| 0x80 | (code >> (6 * index)) as u8 & 0x3f));
}
