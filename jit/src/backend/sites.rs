//! Site tables: how to read frame states back out of a frame record.
//!
//! A frame record is an array of words in the native frame of an activation:
//!
//! | Word | Holds |
//! |---|---|
//! | 0 | The function's first parameter: the caller's record |
//! | 1 | `owner << 32 \| site index` |
//! | 2.. | Values, as the site's [`Layout`] says |
//!
//! It is complete only while the activation is stopped at a site: in a call that has a frame
//! state, in a safepoint's slow path, or in an exit.

use moontide_ir::Width;

/// The word of a frame record that links to the caller's.
pub(crate) const CALLER_WORD: u32 = 0;
/// The word of a frame record that [`split_site_word`] decodes.
pub(crate) const SITE_WORD: u32 = 1;
pub(super) const HEADER_WORDS: u32 = 2;

/// A bit of the [`SITE_WORD`] for the collector. It is in the half that code writes at every site, which clears it.
pub(crate) const STAMP: u64 = 1 << 31;

/// The owner and the site index in a record's [`SITE_WORD`].
pub(crate) fn split_site_word(word: u64) -> (u32, u32) {
    ((word >> 32) as u32, (word & !STAMP) as u32)
}

/// Every place where one compiled function can stop.
#[derive(Debug, Default)]
pub(crate) struct SiteTable {
    pub(super) sites: Vec<Site>,
    pub(super) layouts: Vec<Layout>,
}

/// A place where compiled code can stop.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Site {
    /// Why it stops.
    pub kind: SiteKind,
    pub(super) layout: u32,
}

/// The operation at a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SiteKind {
    /// A failed `Guard`, or a `Deopt`.
    Exit {
        /// The node's reason.
        reason: u32,
    },
    /// A `Call` with a frame state.
    Call,
    /// A `Safepoint`, while it polls and if it then leaves.
    Safepoint,
}

/// Where the values of a chain of frame states are.
#[derive(Debug, Default)]
pub(crate) struct Layout {
    /// Each state's `site`, and where its values end in `values`. Outermost first.
    pub(super) frames: Vec<(u32, u32)>,
    pub(super) values: Vec<Location>,
    pub(super) objects: Vec<VirtualObject>,
}

/// One frame state of a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Frame<'a> {
    /// The state's `site`.
    pub site: u32,
    /// Its values, in order.
    pub values: &'a [Location],
}

/// Where a value is. Floats are given by their bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Location {
    /// Known when the code was compiled.
    Constant(u64),
    /// In this word of the frame record.
    Word(u32),
    /// An address within an object that was never allocated.
    Object {
        /// An index into [`Layout::objects`].
        index: u32,
        /// Bytes from the start of the object.
        offset: i32,
    },
}

/// An object that escape analysis removed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct VirtualObject {
    /// Its size in bytes.
    pub size: u32,
    /// What has been stored in it. Fields may refer to any object of the layout, in cycles too.
    pub fields: Vec<Field>,
}

/// A field of a [`VirtualObject`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Field {
    /// Bytes from the start of the object.
    pub offset: i32,
    /// How much of the value is stored.
    pub width: Width,
    /// Where the value is.
    pub value: Location,
}

impl SiteTable {
    /// All sites, by index.
    pub(crate) fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// The frame states at the site with this index.
    pub(crate) fn layout(&self, site: u32) -> &Layout {
        &self.layouts[self.sites[site as usize].layout as usize]
    }
}

impl Layout {
    /// The chain of frame states, outermost first.
    pub(crate) fn frames(&self) -> impl DoubleEndedIterator<Item = Frame<'_>> + ExactSizeIterator {
        (0..self.frames.len()).map(|index| self.frame(index))
    }

    /// The frame state at this place in the chain.
    #[inline]
    pub(crate) fn frame(&self, index: usize) -> Frame<'_> {
        let (site, end) = self.frames[index];
        let start = index.checked_sub(1).map_or(0, |outer| self.frames[outer].1);
        Frame { site, values: &self.values[start as usize..end as usize] }
    }

    /// The objects that [`Location::Object`] refers to.
    pub(crate) fn objects(&self) -> &[VirtualObject] {
        &self.objects
    }
}
