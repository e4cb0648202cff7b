//! Names that pass between C strings and Lua strings.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use moontide_vm::{Result, Str, Value, Vm};

use crate::abi::Text;

const RECENT_NAMES: usize = 128;

/// A string that was made when so many collections had ended. The next one may free it.
#[derive(Clone, Copy)]
struct Recent {
    string: Str<'static>,
    collections: u64,
}

pub(crate) struct Names {
    /// By a hash of the C string's address. Most names are literals, and comparing one costs less than interning it.
    recent: [Cell<Option<Recent>>; RECENT_NAMES],
    /// The VM's own words for things that have no name in the source, such as `(temporary)`.
    words: RefCell<HashMap<Vec<u8>, Vec<u8>>>,
}

impl Default for Names {
    fn default() -> Names {
        Names { recent: [const { Cell::new(None) }; RECENT_NAMES], words: RefCell::default() }
    }
}

impl Names {
    /// The Lua string with this text.
    #[inline(always)]
    pub(crate) fn string<'a>(&self, vm: &'a Vm, text: Text) -> Result<Str<'a>> {
        self.recent(vm, text).map_or_else(|| Names::remember(self.place(text), vm, text), Ok)
    }

    #[inline(always)]
    fn place(&self, text: Text) -> &Cell<Option<Recent>> {
        let address = text.as_ptr().addr();
        &self.recent[(address ^ address >> 7) % RECENT_NAMES]
    }

    /// [`Names::string`], if that has lately been given this address with the same text. It is a short string.
    #[inline(always)]
    pub(crate) fn recent<'a>(&self, vm: &'a Vm, text: Text) -> Option<Str<'a>> {
        let string = self.place(text).get().filter(|recent| recent.collections == vm.collections())?.string;
        // For a name, calling `strcmp` costs more than comparing does.
        // SAFETY: the bytes before `index` are those of the string, which has no zero, so the text goes on.
        let byte = |index: usize| unsafe { text.as_ptr().add(index).cast::<u8>().read() };
        let is_same = string.as_bytes().iter().enumerate().all(|(index, &known)| byte(index) == known);
        (is_same && byte(string.len()) == 0).then_some(string)
    }

    #[inline(never)]
    fn remember<'a>(place: &Cell<Option<Recent>>, vm: &'a Vm, text: Text) -> Result<Str<'a>> {
        let string = vm.new_string(text.bytes())?;
        // SAFETY: the entry is used only until the next collection.
        let kept = unsafe { Value::from(string).assume_rooted() }.as_str().filter(|string| string.is_short());
        place.set(kept.map(|string| Recent { string, collections: vm.collections() }));
        Ok(string)
    }

    /// One of the VM's fixed set of words, as a C string that lasts as long as the VM.
    pub(crate) fn word(&self, word: &[u8]) -> Option<Text> {
        let mut words = self.words.borrow_mut();
        if !words.contains_key(word) {
            words.insert(word.to_vec(), [word, b"\0"].concat());
        }
        // SAFETY: it ends in a zero, and is never removed.
        unsafe { Text::new(words[word].as_ptr().cast()) }
    }
}
