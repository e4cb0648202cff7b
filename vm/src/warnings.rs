//! Warnings. A message comes in pieces, each of which says whether another follows.

use std::io::Write;

type MessageHandler = dyn FnMut(&[u8]);
type PieceHandler = dyn FnMut(&[u8], bool);

/// Where warnings go.
pub enum WarningHandler {
    /// Gets whole messages while warnings are enabled.
    Messages(Box<MessageHandler>),
    /// Gets every piece, control messages such as `@on` included.
    Pieces(Box<PieceHandler>),
}

#[derive(Default)]
pub(crate) struct Warnings {
    /// Without one, messages go to standard error.
    pub handler: Option<WarningHandler>,
    pub are_enabled: bool,
    unfinished: Option<Vec<u8>>,
}

impl Warnings {
    pub(crate) fn emit(&mut self, piece: &[u8], continues: bool) {
        if let Some(WarningHandler::Pieces(handler)) = &mut self.handler {
            return handler(piece, continues);
        }
        let mut message = match (self.unfinished.take(), piece, continues) {
            (None, b"@on" | b"@off", false) => return self.are_enabled = piece == b"@on",
            (None, [b'@', ..], false) => return,
            (start, ..) => start.unwrap_or_default(),
        };
        message.extend_from_slice(if self.are_enabled { piece } else { b"" });
        match &mut self.handler {
            _ if continues => self.unfinished = Some(message),
            _ if !self.are_enabled => {}
            Some(WarningHandler::Messages(handler)) => handler(&message),
            // There is nowhere to report that this failed.
            _ => drop(std::io::stderr().write_all(&[b"Lua warning: ", &message[..], b"\n"].concat())),
        }
    }
}
