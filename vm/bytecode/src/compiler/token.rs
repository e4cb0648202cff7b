//! The tokens of Lua (manual §3.1).

use super::symbols::Symbol;

macro_rules! tokens {
    (keywords { $($keyword:ident $word:literal)* } signs { $($sign:ident $spelling:literal)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(super) enum Token {
            $($keyword,)*
            $($sign,)*
            Name(Symbol),
            Str(Symbol),
            Int(i64),
            Float(f64),
            /// A byte that starts no token.
            Stray(u8),
            Eof,
        }

        impl Token {
            #[inline]
            pub(super) fn keyword(word: &[u8]) -> Option<Self> {
                match word {
                    $($word => Some(Self::$keyword),)*
                    _ => None,
                }
            }

            /// How a message names a token that it expected.
            pub(super) fn describe(self) -> String {
                match self {
                    $(Self::$keyword => format!("'{}'", $word.escape_ascii()),)*
                    $(Self::$sign => format!("'{}'", $spelling),)*
                    Self::Name(_) => "<name>".into(),
                    Self::Str(_) => "<string>".into(),
                    Self::Int(_) => "<integer>".into(),
                    Self::Float(_) => "<number>".into(),
                    Self::Stray(byte @ b' '..=b'~') => format!("'{}'", char::from(byte)),
                    Self::Stray(byte) => format!("'<\\{byte}>'"),
                    Self::Eof => "<eof>".into(),
                }
            }
        }
    };
}

tokens! {
    keywords {
        And b"and"  Break b"break"  Do b"do"  Else b"else"  Elseif b"elseif"  End b"end"
        False b"false"  For b"for"  Function b"function"  Goto b"goto"  If b"if"  In b"in"
        Local b"local"  Nil b"nil"  Not b"not"  Or b"or"  Repeat b"repeat"  Return b"return"
        Then b"then"  True b"true"  Until b"until"  While b"while"
    }
    signs {
        Plus "+"  Minus "-"  Star "*"  Slash "/"  DoubleSlash "//"  Percent "%"  Caret "^"  Hash "#"
        Ampersand "&"  Tilde "~"  Bar "|"  ShiftLeft "<<"  ShiftRight ">>"
        Equal "=="  NotEqual "~="  Less "<"  LessEqual "<="  Greater ">"  GreaterEqual ">="
        OpenParen "("  CloseParen ")"  OpenBrace "{"  CloseBrace "}"  OpenBracket "["  CloseBracket "]"
        Assign "="  Semicolon ";"  Colon ":"  DoubleColon "::"  Comma ","
        Dot "."  Concat ".."  Ellipsis "..."
    }
}
