//! The sizes that fix the order of sums and scans, and so their bits on every device.
//! `docs/semantics.md` states the rules.

/// Elements that a reduction accumulates side by side.
pub(crate) const ROW: usize = 1024;

/// Elements that a reduction combines into one total.
pub(crate) const TILE: usize = 16 * ROW;

/// Up to this many elements, a lane is reduced by one work-item, in registers.
pub(crate) const SHORT: usize = 16;

/// Terms of a dense product that are accumulated from zero. Such totals are added from left to right.
pub(crate) const PRODUCT_RUN: usize = 1024;

/// Elements of a segment that are added from left to right. Such totals are a segment in turn.
pub(crate) const PIECE: usize = 32;

/// Neighbours that a scan combines from left to right.
pub(crate) const RUN: usize = 4;

/// Elements that a scan treats as one tree of runs.
pub(crate) const CHUNK: usize = RUN.pow(6);

/// Up to this many tiles, a scan works out their carries itself, which saves a launch.
pub(crate) const FEW_TILES: usize = CHUNK / RUN;

/// Elements that are counted together before their counts are added to a histogram.
pub(crate) const COUNTED_PARTITION: usize = 4 * TILE;

/// Elements that a pass of the radix sort counts and moves together.
pub(crate) const PARTITION: usize = 1 << 13;

/// Buckets in one pass of the radix sort.
pub(crate) const BUCKETS: usize = 256;

/// Up to this many partitions, a pass of the sort adds up their counts itself, which saves launches.
pub(crate) const FEW_PARTITIONS: usize = 128;

/// Up to this many, a device that can wait counts them in the same kernel, as few but longer ones.
pub(crate) const POSTED_PARTITIONS: usize = 4 * FEW_PARTITIONS;

/// Up to this many, it needs no tally: each group counts all the keys.
pub(crate) const UNTALLIED_PARTITIONS: usize = 4;

/// The longest run that a sort leaves to [`Nudge`](super::Op::Nudge).
pub(crate) const REACH: usize = 128;

/// The `u32`s of a sort's status array: a row for each partition, and a ticket.
pub(crate) const SORT_STATUS_LEN: usize = FEW_PARTITIONS * BUCKETS + 1;

/// A sort's count leaves room for epochs up to this one. Then a new status array follows.
pub(crate) const LAST_EPOCH: u16 = (1 << 15) - 1;

/// How many partitions a sort has if its counts are not scanned. Each is then some multiple of [`PARTITION`].
pub(crate) fn few_partitions(len: usize) -> usize {
    let partitions = len.div_ceil(PARTITION);
    partitions.div_ceil(partitions.div_ceil(FEW_PARTITIONS))
}

/// The `u64`s of the status array for a scan's look-back, for lanes of up to a tile of tiles.
pub(crate) fn status_len(lanes: usize, tiles: usize, sum_bytes: usize) -> usize {
    1 + lanes * 2 * tiles * sum_bytes.div_ceil(4)
}
