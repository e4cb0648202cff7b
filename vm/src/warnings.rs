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
        let start = self.unfinished.take();
        if let (None, [b'@', control @ ..], false) = (&start, piece, continues) {
            self.are_enabled = control == b"on" || (self.are_enabled && control != b"off");
            return;
        }
        let (heading, mut message) =
            (if start.is_none() { "Lua warning: " } else { "" }, start.unwrap_or_default());
        match &mut self.handler {
            _ if !self.are_enabled => {}
            Some(WarningHandler::Messages(handler)) => {
                message.extend_from_slice(piece);
                if !continues {
                    handler(&message);
                }
            }
            // There is nowhere to report that this failed.
            _ => drop(
                std::io::stderr()
                    .write_all(&[heading.as_bytes(), piece, if continues { b"" } else { b"\n" }].concat()),
            ),
        }
        self.unfinished = continues.then_some(message);
    }
}
