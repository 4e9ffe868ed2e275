//! What a back end must do, and what it is given to do it.

pub(crate) mod device;
pub(crate) mod host;
pub(crate) mod opencl;
pub(crate) mod pool;

use std::any::Any;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use crate::backend::pool::{Buffer, Memory};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::ir::order::{
    BUCKETS, FEW_PARTITIONS, PARTITION, POSTED_PARTITIONS, SORT_STATUS_LEN, TILE, UNTALLIED_PARTITIONS,
    status_len,
};
use crate::ir::schedule::{KernelKey, MatrixKey, MatrixLaunch};
use crate::ir::{Carries, Counts, Extents, Op, Sink};
use crate::shape::Affine;

/// Bytes for the host, from `offset` bytes into a buffer.
pub(crate) struct Download<'a> {
    pub from: &'a Buffer,
    pub offset: usize,
    pub data: &'a mut [MaybeUninit<u8>],
}

impl<'a> Download<'a> {
    /// The view's elements are neighbours.
    pub fn of(view: &'a View, dtype: DType, data: &'a mut [MaybeUninit<u8>]) -> Self {
        Self { from: &view.buffer, offset: view.offset * dtype.size(), data }
    }
}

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

    /// `len` of this view's elements, from `start`.
    pub fn part(&self, start: usize, len: usize) -> Self {
        Self { offset: self.position(start), len, ..self.clone() }
    }
}

/// Elements of a buffer, along any axes.
#[derive(Clone)]
pub(crate) struct Region {
    pub buffer: Arc<Buffer>,
    pub positions: Affine,
}

/// What an instruction without operands reads.
pub(crate) enum Input<'a> {
    Load(&'a Buffer, Affine),
    Index(Affine),
    Random { positions: Affine, seed: u64 },
    Source(View),
    Constant(Scalar),
}

/// Where a [`Sink`] writes. A kernel checks every place that it computes against its target's length, and
/// trusts no earlier kernel for its bounds.
/// An `epoch` is for what it posts in a status array, if anything.
#[derive(Clone, Copy)]
pub(crate) enum Targets<'a> {
    /// The running reduction of each lane, passed through the sink's `finish`. Elements of a lane lie
    /// `inner` apart in `out`, as in a row-major array. `totals` has the `carries`. A lane of one tile
    /// needs none, unless they are given.
    Scan { op: Op, carries: Carries, out: &'a View, totals: &'a View, inner: usize, epoch: u16 },
    /// Values: a mask and an element, which is kept where the mask holds. `counts` is the scan of the
    /// tiles' counts. Each tile writes exactly that many elements, whatever the mask holds this time.
    Compact { out: &'a View, counts: &'a View },
    /// Values: a `u64` index and an element, which is written there if `out` has that index. Equal
    /// indices must come with equal elements, except on the host, which writes in order.
    Scatter { out: &'a View },
    /// The same for `u32`s, but each place keeps the largest. It is quickest if they ascend.
    Raise { out: &'a View },
    /// Adds to each `u64` bin how often its index occurs as the value.
    Count { bins: &'a View },
    /// Counts each `u8` value in each [partition](PARTITION), into the `u32` at `value * partitions +
    /// partition`, or for [few partitions](FEW_PARTITIONS) at `partition * BUCKETS + value`.
    Tally { counts: &'a View },
    /// Values: a `u8` bucket and one or two elements, which are moved into the order of their
    /// buckets, stably. `tally` has the `counts` of the same buckets, but a device does not read it for
    /// [very few partitions](UNTALLIED_PARTITIONS).
    /// The first of two outputs may be empty, and is then left out.
    Distribute { counts: Counts, tally: &'a View, outputs: &'a [View], epoch: u16 },
}

impl<'a> Targets<'a> {
    /// From the sink's table, and then its outputs.
    pub fn new(sink: Sink, views: &'a [View], inner: usize, epoch: u16) -> Self {
        let (table, out) = (&views[0], &views[1]);
        match sink {
            Sink::Scan { op, carries, .. } => Self::Scan { op, carries, out, totals: table, inner, epoch },
            Sink::Compact => Self::Compact { out, counts: table },
            Sink::Scatter => Self::Scatter { out },
            Sink::Raise => Self::Raise { out },
            Sink::Count => Self::Count { bins: out },
            Sink::Tally => Self::Tally { counts: out },
            Sink::Distribute(counts) => {
                Self::Distribute { counts, tally: table, outputs: &views[1..], epoch }
            }
        }
    }

    /// In the order of the template's parameters.
    pub fn views(self) -> impl Iterator<Item = &'a View> {
        let (first, rest) = match self {
            Self::Scan { out, totals: other, .. } | Self::Compact { out, counts: other } => {
                (out, std::slice::from_ref(other))
            }
            Self::Scatter { out: only }
            | Self::Raise { out: only }
            | Self::Count { bins: only }
            | Self::Tally { counts: only } => (only, &[][..]),
            Self::Distribute { tally, outputs, .. } => (tally, outputs),
        };
        std::iter::once(first).chain(rest)
    }

    /// The template's parameters after the views.
    pub fn numbers(self) -> impl Iterator<Item = usize> {
        let (inner, epoch) = match self {
            Self::Scan { inner, epoch, .. } => (Some(inner), Some(epoch)),
            Self::Distribute { epoch, .. } => (None, Some(epoch)),
            _ => (None, None),
        };
        inner.into_iter().chain(epoch.map(usize::from))
    }

    /// Whether they have room for all that a kernel writes and reads unchecked, for `lanes` of `len`
    /// first values of `size` bytes.
    pub fn fit(self, lanes: usize, len: usize, size: usize) -> bool {
        let (tiles, counters) = (len.div_ceil(TILE), len.div_ceil(PARTITION) * BUCKETS);
        let is_dense = |view: &View, least| view.stride == 1 && view.len >= least;
        match self {
            Self::Scan { carries, out, totals, inner, .. } => {
                let has_carries = if carries == Carries::LookBack {
                    tiles <= TILE && totals.is_whole() && totals.len >= status_len(lanes, tiles, size)
                } else {
                    totals.len >= lanes * tiles
                };
                is_dense(out, lanes * len) && has_carries && lanes.is_multiple_of(inner)
            }
            _ if lanes > 1 => false,
            Self::Compact { out, counts } => out.stride == 1 && counts.len >= tiles,
            Self::Scatter { .. } => true,
            Self::Raise { out } | Self::Count { bins: out } => out.is_whole(),
            Self::Tally { counts } => counts.is_whole() && counts.len >= counters,
            Self::Distribute { counts, tally, outputs, .. } => {
                let has_counts = match counts {
                    Counts::Tallied if len <= UNTALLIED_PARTITIONS * PARTITION => true,
                    Counts::Tallied => {
                        len <= FEW_PARTITIONS * PARTITION && tally.is_whole() && tally.len >= counters
                    }
                    Counts::Scanned => tally.len >= counters,
                    Counts::Posted => {
                        len <= POSTED_PARTITIONS * PARTITION
                            && tally.is_whole()
                            && tally.len >= SORT_STATUS_LEN
                    }
                };
                has_counts
                    && outputs.iter().all(View::is_whole)
                    && outputs[usize::from(outputs.len() > 1 && outputs[0].len == 0)..]
                        .iter()
                        .all(|out| out.len >= len)
            }
        }
    }
}

/// The extents, buffers and values for one run of a [`KernelKey`]'s kernel.
///
/// Every position lies inside its buffer. Nothing else can read a store or a target until the launch
/// has been queued. A store may have the buffer of loads that have its positions or none of them, and overlaps
/// nothing else.
#[derive(Clone, Copy)]
pub(crate) struct Launch<'a> {
    /// None is 0.
    pub extents: &'a Extents,
    pub inputs: &'a [Input<'a>],
    pub stores: &'a [Region],
    pub targets: Option<Targets<'a>>,
    /// Whether to wait for the kernel and report its time on the device.
    pub timed: bool,
}

impl Launch<'_> {
    #[inline]
    pub fn with_timing(self, timed: bool) -> Self {
        Self { timed, ..self }
    }

    /// A bound on its traffic, in which a stencil or a lookup reads each element once. There is none for a sink.
    pub fn buffer_bytes(&self) -> u64 {
        let read = self.inputs.iter().filter_map(|input| match input {
            Input::Load(buffer, _) => Some(*buffer),
            Input::Source(view) => Some(&*view.buffer),
            _ => None,
        });
        let mut distinct: Vec<&Buffer> = Vec::new();
        read.for_each(|buffer| {
            distinct.extend((!distinct.iter().any(|&own| std::ptr::eq(own, buffer))).then_some(buffer))
        });
        let all = distinct.into_iter().chain(self.stores.iter().map(|store| &*store.buffer));
        if self.targets.is_some() { u64::MAX } else { all.map(|buffer| buffer.capacity() as u64).sum() }
    }
}

/// A compiled program.
pub(crate) trait Executable: Send + Sync {
    /// Queues one run. After an error other than `ContextLost`, nothing has been written.
    fn launch(&self, launch: &Launch<'_>) -> Result<Option<Duration>>;
}

/// A compiled kernel on matrices.
pub(crate) trait MatrixExecutable: Send + Sync {
    /// As for [`Executable::launch`]. The matrices' steps are those of the batch and of the rows.
    fn launch(&self, launch: MatrixLaunch, matrices: &[Region], timed: bool) -> Result<Option<Duration>>;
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

    fn compile(&self, key: &KernelKey) -> Result<(Box<dyn Executable>, Origin)>;

    fn compile_matrix_kernel(&self, key: MatrixKey) -> Result<(Box<dyn MatrixExecutable>, Origin)>;

    /// Copies after all queued work, into a buffer that nothing else reads meanwhile.
    fn upload(&self, data: &[u8], to: &Buffer, offset: usize) -> Result<()>;

    /// Copies after all queued work, and fills all of each one's `data`.
    fn download(&self, downloads: &mut [Download<'_>]) -> Result<()>;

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
