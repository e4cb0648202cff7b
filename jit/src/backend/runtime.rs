//! What generated code needs to know about the virtual machine that it runs in.

/// The addresses and masks that generated code embeds. All functions use the C convention.
///
/// They are constants in the code, so code belongs to one virtual machine and to its thread.
#[derive(Clone, Debug)]
pub(crate) struct Runtime {
    /// The first argument of every function below.
    pub context: usize,
    /// `fn(context, record: *const u64) -> (u64, u64)`: finishes an activation that left its code.
    pub exit: usize,
    /// `fn(context, arguments: *const [u64; 6]) -> (u64, u64)`: what [`Stubs::forwarder`] calls.
    ///
    /// [`Stubs::forwarder`]: super::Stubs::forwarder
    pub forward: usize,
    /// A `u32` that is non-zero when safepoints must call `poll`.
    pub poll_flag: usize,
    /// `fn(context, record: *const u64) -> u64`: non-zero makes the code leave through `exit`.
    pub poll: usize,
    /// In ascending order of size. Larger allocations always call `refill`.
    pub size_classes: Vec<SizeClass>,
    /// `fn(context, size: u64) -> *mut u8`: allocates when a size class has no room.
    pub refill: usize,
    /// `fn(context, object: u64, tag: u64, value: u64)`: tells the collector of a store.
    pub barrier: usize,
    /// The one bit of an object's first byte that says that the collector has scanned it, so that
    /// stores into it need the barrier.
    pub scanned_mask: u8,
    /// The address of a byte with the bit of an object's first byte that makes storing that object need no
    /// barrier, or with zero. It changes only at safepoints.
    pub exempt_flag: usize,
}

/// A run of free cells that generated code allocates from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SizeClass {
    /// The size of a cell in bytes.
    pub cell_size: u32,
    /// The address of two words, `cursor` and `limit`. A cell fits if `cursor + cell_size <= limit`.
    pub free_run: usize,
}

impl Runtime {
    pub(super) fn size_class(&self, size: u32) -> Option<SizeClass> {
        self.size_classes.get(self.size_classes.partition_point(|class| class.cell_size < size)).copied()
    }
}
