//! Linked lists that share one vector, so that nested ones can grow by turns without allocating.

use std::num::NonZeroU32;

use super::tables::memory;

/// One more than an index into [`Chains::links`].
type Link = Option<NonZeroU32>;

/// One list. Its items are in a [`Chains`].
#[derive(Clone, Copy, Default)]
pub(super) struct Chain {
    first: Link,
    last: Link,
}

pub(super) struct Chains<T> {
    /// Each item, with the one after it.
    links: Vec<(T, Link)>,
}

impl<T> Default for Chains<T> {
    fn default() -> Self {
        Self { links: Vec::new() }
    }
}

fn index(link: NonZeroU32) -> usize {
    link.get() as usize - 1
}

impl<T> Chains<T> {
    #[inline]
    pub(super) fn append(&mut self, chain: &mut Chain, item: T) {
        self.links.push((item, None));
        let link = NonZeroU32::new(self.links.len() as u32);
        match chain.last {
            Some(last) => self.links[index(last)].1 = link,
            None => chain.first = link,
        }
        chain.last = link;
    }

    pub(super) fn iter(&self, chain: Chain) -> impl Iterator<Item = &T> {
        let mut next = chain.first;
        std::iter::from_fn(move || {
            let (item, following) = &self.links[index(next?)];
            next = *following;
            Some(item)
        })
    }

    pub(super) fn last(&self, chain: Chain) -> Option<&T> {
        Some(&self.links[index(chain.last?)].0)
    }

    /// The item of a list of one.
    pub(super) fn only(&self, chain: Chain) -> Option<&T> {
        self.last(chain).filter(|_| chain.first == chain.last)
    }

    pub(super) fn clear(&mut self) {
        self.links.clear();
    }

    pub(super) fn memory(&self) -> usize {
        memory(&self.links)
    }
}
