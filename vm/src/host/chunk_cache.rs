//! The chunks that have been loaded more than once lately, as a module is into each of many sandboxes.
//!
//! A chunk is immutable, so all its functions can share one. Loading it again then skips the compiler
//! or the verifier. A major collection empties the cache, so it never keeps memory from a script.

use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::fast::FixedState;
use moontide_bytecode::Chunk;

/// The cache is direct-mapped, with this many places.
const PLACES: usize = 61;
/// The most bytes of text and code that it holds.
const MAX_BYTES: usize = 2 << 20;

struct Loaded {
    text: Box<[u8]>,
    name: Box<[u8]>,
    chunk: Rc<Chunk>,
    bytes: usize,
}

#[derive(Default)]
struct Place {
    /// That of the last text that came here. Only a text that comes back is worth keeping.
    hash: u64,
    /// Boxed, since most VMs never fill a place.
    loaded: Option<Box<Loaded>>,
}

#[derive(Default)]
pub(crate) struct ChunkCache {
    /// Empty until a chunk is loaded.
    places: Vec<Place>,
    bytes: usize,
}

/// A text that is being loaded under a name.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    text: &'a [u8],
    name: &'a [u8],
    hash: u64,
}

impl<'a> Request<'a> {
    pub(super) fn new(text: &'a [u8], name: &'a [u8]) -> Request<'a> {
        /// Equal hashes only earn a text a place, so a long one is not read twice for that.
        const HASHED: usize = 256;
        let ends = (&text[..text.len().min(HASHED)], &text[text.len().saturating_sub(HASHED)..]);
        Request { text, name, hash: FixedState::default().hash_one((text.len(), ends)) }
    }

    fn place(self) -> usize {
        (self.hash % PLACES as u64) as usize
    }
}

impl ChunkCache {
    pub(super) fn find(&self, request: Request<'_>) -> Option<Rc<Chunk>> {
        let loaded =
            self.places.get(request.place()).filter(|place| place.hash == request.hash)?.loaded.as_ref()?;
        (*loaded.text == *request.text && *loaded.name == *request.name).then(|| Rc::clone(&loaded.chunk))
    }

    /// Notes that a request that was not found has given `chunk`.
    pub(super) fn offer(&mut self, request: Request<'_>, chunk: &Rc<Chunk>) {
        self.places.resize_with(PLACES, Place::default);
        let place = &mut self.places[request.place()];
        self.bytes -= place.loaded.take().map_or(0, |loaded| loaded.bytes);
        if std::mem::replace(&mut place.hash, request.hash) != request.hash {
            return;
        }
        let bytes = request.text.len() + request.name.len() + chunk.memory();
        if self.bytes + bytes <= MAX_BYTES {
            self.bytes += bytes;
            place.loaded = Some(Box::new(Loaded {
                text: request.text.into(),
                name: request.name.into(),
                chunk: Rc::clone(chunk),
                bytes,
            }));
        }
    }

    /// Drops the chunks. The hashes stay, so a text that is still in use is back after one load.
    pub(crate) fn clear(&mut self) {
        self.places.iter_mut().for_each(|place| place.loaded = None);
        self.bytes = 0;
    }
}

#[cfg(test)]
mod tests {
    use moontide_bytecode::compiler::compile;

    use super::*;

    /// Loads `text`, and says whether that was a hit.
    fn load(cache: &mut ChunkCache, text: &str, name: &str) -> bool {
        let request = Request::new(text.as_bytes(), name.as_bytes());
        let is_found = cache.find(request).is_some();
        if !is_found {
            cache.offer(request, &Rc::new(compile(request.text, request.name).unwrap()));
        }
        is_found
    }

    #[test]
    fn only_the_same_text_and_name_are_found() {
        let mut cache = ChunkCache::default();
        let text = |middle: u8| format!("{0} return {middle} {0}", " ".repeat(300));
        assert_eq!([(); 3].map(|()| load(&mut cache, &text(1), "a")), [false, false, true]);
        assert!(!load(&mut cache, &text(1), "b"));
        assert!(!load(&mut cache, &text(2), "b"));
        cache.clear();
        assert_eq!([(); 2].map(|()| load(&mut cache, &text(2), "b")), [false, true]);
    }

    #[test]
    fn it_stays_within_its_bound() {
        let mut cache = ChunkCache::default();
        for number in 0..100 {
            let text = format!("return {number} --{}", "x".repeat(100_000));
            (0..2).for_each(|_| _ = load(&mut cache, &text, "a"));
            assert!(cache.bytes <= MAX_BYTES);
        }
        assert!(cache.bytes > MAX_BYTES / 2);
    }
}
