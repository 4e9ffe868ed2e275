//! The sizes that fix the order of sums and scans, and so their bits on every device.
//! `docs/semantics.md` states the rules.

/// Elements that a reduction folds side by side.
pub(crate) const ROW: usize = 1024;

/// Elements that a reduction folds into one total.
pub(crate) const TILE: usize = 16 * ROW;

/// Up to this many elements, a lane is folded by one work-item, in registers.
pub(crate) const SHORT: usize = 16;

/// Terms of a dense product that are accumulated from zero. Such totals are added from left to right.
pub(crate) const PRODUCT_RUN: usize = 1024;

/// Elements of a segment that are added from left to right. Such totals are a segment in turn.
pub(crate) const PIECE: usize = 32;

/// Neighbours that a scan folds from left to right.
pub(crate) const RUN: usize = 4;

/// Elements that a scan treats as one tree of runs.
pub(crate) const CHUNK: usize = RUN.pow(6);

/// Up to this many tiles, a scan works out their carries itself, which saves a launch.
pub(crate) const FEW_TILES: usize = CHUNK / RUN;

/// Elements that are counted together before their counts are added to a histogram.
pub(crate) const COUNTED_SPAN: usize = 4 * TILE;

/// Elements that a pass of the radix sort counts and moves together.
pub(crate) const SPAN: usize = 1 << 13;

/// Buckets in one pass of the radix sort.
pub(crate) const BUCKETS: usize = 256;

/// Up to this many spans, a pass of the sort adds up their counts itself, which saves launches.
pub(crate) const FEW_SPANS: usize = 128;

/// Up to this many, a device that can wait counts them in the same kernel, as few but longer ones.
pub(crate) const RELAYED_SPANS: usize = 4 * FEW_SPANS;

/// Up to this many, it needs no tally: each group counts all the keys.
pub(crate) const UNTALLIED_SPANS: usize = 4;

/// The longest run that a sort leaves to [`Nudge`](super::Op::Nudge).
pub(crate) const REACH: usize = 128;

/// The `u32`s of a sort's board: a row for each span, and a ticket.
pub(crate) const SORT_BOARD: usize = FEW_SPANS * BUCKETS + 1;

/// A sort's count leaves room for marks up to this one. Then a new board follows.
pub(crate) const LAST_MARK: u16 = (1 << 15) - 1;

/// How many spans a sort has if its counts are not scanned. Each is then some multiple of [`SPAN`].
pub(crate) fn few_spans(len: usize) -> usize {
    let spans = len.div_ceil(SPAN);
    spans.div_ceil(spans.div_ceil(FEW_SPANS))
}

/// The `u64`s that a scan needs to relay its carries, for lanes of up to a tile of tiles.
pub(crate) fn board_len(lanes: usize, tiles: usize, sum_bytes: usize) -> usize {
    1 + lanes * 2 * tiles * sum_bytes.div_ceil(4)
}
