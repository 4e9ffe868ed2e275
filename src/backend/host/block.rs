//! Host memory that several threads write disjoint parts of.

use std::alloc::{self, Layout};
use std::ops::Range;
use std::ptr::NonNull;

use bytemuck::Pod;

use crate::backend::Pinned;
use crate::error::{Result, error};

pub(super) const CACHE_LINE: usize = 64;

/// Initialised bytes that start on a cache line.
pub(super) struct Block {
    allocation: NonNull<u8>,
    layout: Layout,
}

// SAFETY: a block owns its bytes, and every shared access is an `unsafe fn` that rules out races.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    pub fn new(bytes: usize) -> Result<Self> {
        let refused = || error!(OutOfMemory, "the host cannot allocate {bytes} bytes");
        // Aligned by hand: asked for alignment, the allocator would touch every page to clear it.
        let layout = Layout::array::<u8>(bytes.saturating_add(CACHE_LINE)).map_err(|_| refused())?;
        // SAFETY: the size is not zero.
        let allocation = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or_else(refused)?;
        crate::os::prefer_huge_pages(allocation.as_ptr(), bytes);
        Ok(Self { allocation, layout })
    }

    /// How many `B`s fit.
    pub fn len<B>(&self) -> usize {
        (self.layout.size() - CACHE_LINE) / size_of::<B>()
    }

    /// The address of some elements. Panics if they are not all inside the block.
    pub fn locate<B: Pod>(&self, range: Range<usize>) -> *mut [B] {
        assert!(range.start <= range.end && range.end <= self.len::<B>());
        let first = self.start().as_ptr().cast::<B>().wrapping_add(range.start);
        std::ptr::slice_from_raw_parts_mut(first, range.len())
    }

    #[cfg(feature = "complex")]
    pub fn elements<B: Pod>(&mut self) -> &mut [B] {
        // SAFETY: the block is borrowed mutably.
        unsafe { self.slice_mut(0..self.len::<B>()) }
    }

    /// # Safety
    ///
    /// Nothing may write to the range while the slice lives.
    pub unsafe fn slice<B: Pod>(&self, range: Range<usize>) -> &[B] {
        // SAFETY: the range is inside the block, aligned and initialised.
        unsafe { &*self.locate(range) }
    }

    /// # Safety
    ///
    /// Nothing else may read or write the range while the slice lives.
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn slice_mut<B: Pod>(&self, range: Range<usize>) -> &mut [B] {
        // SAFETY: the range is inside the block, aligned and initialised.
        unsafe { &mut *self.locate(range) }
    }
}

impl Pinned for Block {
    fn start(&self) -> NonNull<u8> {
        // SAFETY: the allocation has a cache line to spare.
        unsafe { self.allocation.add(self.allocation.addr().get().wrapping_neg() % CACHE_LINE) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: allocated in `new` with this layout.
        unsafe { alloc::dealloc(self.allocation.as_ptr(), self.layout) }
    }
}
