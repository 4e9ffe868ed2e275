//! What a back end must do, and what it is given to do it.

use std::any::Any;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use crate::dtype::Scalar;
use crate::error::Result;
use crate::pool::{Buffer, Memory};
use crate::program::{Layout, Program};

/// The widest access that a GPU makes in one instruction.
pub(crate) const PACK_BYTES: usize = 16;

/// Evenly spaced elements of a buffer. Offset and stride count elements.
#[derive(Clone)]
pub(crate) struct View {
    pub buffer: Arc<Buffer>,
    pub offset: usize,
    pub stride: isize,
    pub len: usize,
}

impl View {
    /// The first `len` elements of a buffer.
    pub fn whole(buffer: Arc<Buffer>, len: usize) -> Self {
        Self { buffer, offset: 0, stride: 1, len }
    }

    pub fn is_whole(&self) -> bool {
        self.offset == 0 && self.stride == 1
    }

    /// Where element `i` lies in the buffer.
    pub fn position(&self, i: usize) -> usize {
        self.offset.wrapping_add_signed(self.stride.wrapping_mul(i as isize))
    }

    /// `len` of this view's elements, from `start`, `step` apart.
    pub fn part(&self, start: usize, step: isize, len: usize) -> Self {
        let stride = if len > 1 { self.stride * step } else { 1 };
        Self { buffer: self.buffer.clone(), offset: self.position(start), stride, len }
    }

    pub fn layout(&self) -> Layout {
        match self.stride {
            1 if self.offset == 0 => Layout::Whole,
            // Such loads read whole aligned packs, which a buffer from elsewhere may not end with.
            1 if self.buffer.capacity().is_multiple_of(PACK_BYTES) => Layout::Consecutive,
            _ => Layout::Strided,
        }
    }
}

/// What an instruction without operands reads.
pub(crate) enum Input {
    View(View),
    Scalar(Scalar),
}

/// The lengths, buffers and values for one run of a [`Program`].
///
/// Every view lies inside its buffer. Nothing else can read a store or a target until the launch
/// has been queued. A store may be the buffer of one whole `Load`, and overlaps nothing else.
pub(crate) struct Launch<'a> {
    /// Never 0.
    pub len: usize,
    pub inputs: &'a [Input],
    pub stores: &'a [Arc<Buffer>],
    pub targets: &'a [View],
    pub setting: Option<Scalar>,
    /// Whether to wait for the kernel and report its time on the device.
    pub timed: bool,
}

/// A compiled program.
pub(crate) trait Kernel: Send + Sync {
    /// Queues one run. After an error other than `ContextLost`, nothing has been written.
    fn launch(&self, launch: &Launch<'_>) -> Result<Option<Duration>>;
}

/// Where a compiled kernel came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Source,
    Disk,
}

/// The completion of queued work.
pub(crate) trait Signal: Send + Sync {
    fn is_done(&self) -> Result<bool>;
    fn wait(&self) -> Result<()>;
    /// Calls `callback` once the work has ended, on any thread.
    fn on_done(&self, callback: Box<dyn FnOnce() + Send>) -> Result<()>;
}

/// Host memory that the device can copy at full speed, aligned for every element type.
pub(crate) trait Pinned: Send + Sync {
    fn start(&self) -> NonNull<u8>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Upload,
    Download,
}

/// A device with one in-order queue. Offsets and sizes count bytes.
pub(crate) trait Backend: Send + Sync {
    fn allocate(&self, bytes: usize) -> Result<Memory>;

    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Pinned>>;

    fn compile(&self, program: &Program) -> Result<(Box<dyn Kernel>, Origin)>;

    /// Copies after all queued work, into a buffer that nothing else reads meanwhile.
    fn upload(&self, data: &[u8], to: &Buffer, offset: usize) -> Result<()>;

    /// Copies after all queued work, and fills all of `data`.
    fn download(&self, from: &Buffer, offset: usize, data: &mut [MaybeUninit<u8>]) -> Result<()>;

    /// Starts a copy that follows the work queued so far and runs beside later work.
    ///
    /// # Safety
    ///
    /// Until the signal is done, `host` must stay valid, the source unchanged and the
    /// destination untouched.
    unsafe fn start_copy(
        &self,
        direction: Direction,
        host: NonNull<[u8]>,
        buffer: &Buffer,
        offset: usize,
    ) -> Result<Box<dyn Signal>>;

    /// A signal for all the work queued so far.
    fn marker(&self) -> Result<Box<dyn Signal>>;

    fn finish(&self) -> Result<()>;

    /// For the features that only one back end has.
    fn as_any(&self) -> &dyn Any;
}
