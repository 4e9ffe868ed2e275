//! Chooses the tiles of the kernels on matrices. Only the lanes of a sum affect a result, and they follow from the
//! matrix's shape alone.

use std::fmt;

use super::Limits;
use super::choice::{WARP, round_down};
use crate::dtype::DType;
use crate::ir::routine::{MatrixKernel, Sizes, blocks_in_a_triangle};

/// The side of a matrix that one work-item takes alone.
const TINY: usize = 4;

/// The work-items that small matrices fill a group with.
const SHARED_GROUP: usize = 128;

/// The most work-items that share a column, each with about so many of its rows in a sum.
const COLUMN_ITEMS: usize = 512;
const ROWS_IN_A_LANE: usize = 8;

/// The bytes of its rows that a work-item holds in LU: in a GPU's registers, or on a CPU's stack.
const HELD_BYTES: [usize; 2] = [256, 32 << 10];

/// The blocks in a panel of LU, whose product updates the rest of the matrix.
const BLOCKS_IN_A_PANEL: usize = 4;

/// The columns whose rows a group swaps fill a sector or two.
const SWAPPED_BYTES: usize = 64;

/// The rows or the columns that one of the host's threads takes at a time.
const HOST_SHARE: usize = 128;

/// Up to so many rows, one warp's lanes go along a row that is being reduced to tridiagonal form.
const SHORT_ROW: usize = 256;

/// All that a kernel on matrices is compiled from. The fields are the constants of `kernels/linalg/matrix.cl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MatrixKey {
    pub kernel: MatrixKernel,
    pub dtype: DType,
    /// It is 0 for a single column in global memory.
    pub height: usize,
    pub width: usize,
    pub lanes: usize,
    pub items: usize,
    pub slots: usize,
    pub group: usize,
    pub waits: bool,
}

/// What the tiles for a batch are chosen from. The host has no limits.
#[derive(Clone, Copy)]
pub(crate) struct Tiling {
    pub dtype: DType,
    pub batch: usize,
    pub limits: Option<Limits>,
}

/// The smallest power of two that holds so many, or a tiny matrix's side.
fn cover(count: usize) -> usize {
    count.next_power_of_two().max(TINY)
}

impl Tiling {
    /// The columns that are factorised or solved for between two products.
    pub fn block(self) -> usize {
        let block = self.limits.unwrap_or(Limits::GPU).matrix_block;
        if self.dtype.size() > 8 { (block / 2).max(TINY) } else { block }
    }

    pub fn panel(self) -> usize {
        self.block() * if self.limits.is_some() { BLOCKS_IN_A_PANEL } else { 2 }
    }

    /// For one matrix in a group, with at most so many work-items.
    fn key(self, kernel: MatrixKernel, [height, width]: [usize; 2], lanes: usize, items: usize) -> MatrixKey {
        let most = self.limits.map_or(1, |limits| limits.widest_group.min(COLUMN_ITEMS));
        let (dtype, items) = (self.dtype, items.min(most));
        MatrixKey { kernel, dtype, height, width, lanes, items, slots: 1, group: items, waits: false }
    }

    fn fits(self, key: MatrixKey) -> bool {
        // A row's place and its factor take about as much as a second column.
        let held = key.height / key.items * key.width.max(2) * key.dtype.size();
        self.limits.is_none_or(|limits| {
            key.local_bytes() <= limits.usable_local_bytes()
                && (key.kernel != MatrixKernel::Lu || held <= HELD_BYTES[usize::from(limits.is_cpu())])
        })
    }

    /// With as many matrices in a group as fill it.
    fn packed(self, mut key: MatrixKey) -> MatrixKey {
        let Some(limits) = self.limits.filter(|_| self.batch > 1) else { return key };
        let room = limits.usable_local_bytes() / key.local_bytes().max(1);
        key.slots = round_down((SHARED_GROUP.min(limits.group) / key.items).min(room));
        MatrixKey { group: key.slots * key.items, ..key }
    }

    /// The same, with further work-items that only help to move the tiles.
    fn helped(self, key: MatrixKey) -> MatrixKey {
        MatrixKey {
            group: self.limits.map_or(1, |limits| SHARED_GROUP.min(limits.group)),
            ..self.packed(key)
        }
    }

    pub fn symmetry(self, side: usize) -> MatrixKey {
        let width = cover(side).min(self.dtype.small_side());
        let tile = [if side > width { 2 * width } else { width }, width];
        let key = self.key(MatrixKernel::Symmetry, tile, 1, (width * width / 16).max(1));
        self.packed(MatrixKey { lanes: key.items, ..key })
    }

    /// For the blocks on the diagonal of a matrix of this side.
    pub fn cholesky(self, side: usize) -> MatrixKey {
        let width = cover(side).min(self.block());
        self.helped(self.key(
            MatrixKernel::Cholesky,
            [width, width],
            1,
            if width == TINY { 1 } else { width },
        ))
    }

    /// For the rows under such a block.
    pub fn cholesky_below(self) -> MatrixKey {
        let height = self.block() + if self.limits.is_some() { self.block() } else { HOST_SHARE };
        self.helped(self.key(MatrixKernel::Cholesky, [height, self.block()], 1, height))
    }

    /// Launches take most of a single matrix's time, so its blocks are twice as wide.
    pub fn substitute(self, rows: usize, sides: usize) -> MatrixKey {
        let lanes = match self.limits {
            None => HOST_SHARE,
            Some(_) if self.batch == 1 => 2 * WARP,
            Some(_) => sides.min(2 * WARP).next_power_of_two(),
        };
        let key = |most: usize| self.key(MatrixKernel::Substitute, [cover(rows).min(most); 2], lanes, lanes);
        let is_wide = self.batch == 1 && self.limits.is_some() && self.fits(key(2 * self.block()));
        self.helped(key(self.block() << usize::from(is_wide)))
    }

    /// The widest blocks of a panel that a group has room for. The host takes a whole panel at once.
    fn in_blocks(self, [rows, columns]: [usize; 2], key: impl Fn([usize; 2]) -> MatrixKey) -> MatrixKey {
        let Some(limits) = self.limits else { return key([cover(rows), cover(columns).max(self.panel())]) };
        let widths = (0..=cover(columns).min(self.block()).ilog2()).rev().map(|bits| 1 << bits);
        match widths.map(|width| key([cover(rows), width])).find(|&key| self.fits(key)) {
            Some(key) if key.width >= columns => self.packed(key),
            found => {
                let long = MatrixKey { height: 0, ..key([cover(rows), 1]) };
                MatrixKey { waits: limits.can_wait, ..found.unwrap_or(long) }
            }
        }
    }

    pub fn lu(self, panel: [usize; 2]) -> MatrixKey {
        self.in_blocks(panel, |tile| {
            let key = self.key(MatrixKernel::Lu, tile, 1, if tile == [TINY; 2] { 1 } else { tile[0] });
            MatrixKey { lanes: key.items, ..key }
        })
    }

    pub fn swap(self) -> MatrixKey {
        let tile = [2 * self.panel(), (SWAPPED_BYTES / self.dtype.size()).min(self.panel())];
        let tile = if self.limits.is_some() { tile } else { [tile[0], self.panel()] };
        self.key(MatrixKernel::Swap, tile, 1, tile[0])
    }

    pub fn permutation(self, rows: usize) -> MatrixKey {
        let height = if rows <= WARP { cover(rows) } else { SHARED_GROUP };
        self.packed(self.key(MatrixKernel::Permutation, [height, 1], 1, height))
    }

    pub fn householder(self, panel: [usize; 2]) -> MatrixKey {
        self.in_blocks(panel, |[height, width]| {
            let lanes = if height <= WARP { 1 } else { (height / ROWS_IN_A_LANE).min(COLUMN_ITEMS) };
            let items = if [height, width] == [TINY; 2] { 1 } else { lanes * width };
            self.key(MatrixKernel::Householder, [height, width], lanes, items)
        })
    }

    pub fn jacobi(self, side: usize, is_hermitian: bool) -> MatrixKey {
        let (width, copies) = (cover(side), if is_hermitian { 1 } else { 2 });
        let items = if width == TINY { 1 } else { width / 2 };
        self.packed(self.key(MatrixKernel::Jacobi, [copies * width, width], 1, items))
    }

    pub fn tridiagonal(self, side: usize) -> MatrixKey {
        let lanes = if side <= SHORT_ROW { WARP } else { SHORT_ROW };
        let height =
            if self.limits.is_some() { 8.min(SWAPPED_BYTES / self.dtype.size()) } else { HOST_SHARE };
        self.key(MatrixKernel::Tridiagonal, [height, 1], lanes, lanes)
    }

    pub fn secular(self) -> MatrixKey {
        self.key(MatrixKernel::Secular, [1, TINY], WARP, TINY * WARP)
    }
}

impl MatrixKey {
    /// The distance between a tile's columns, which spreads neighbouring work-items over the banks.
    pub fn pitch(self) -> usize {
        let is_column_major = self.kernel == MatrixKernel::Householder && self.lanes > 1;
        self.height + if is_column_major { (WARP / self.width).max(1) } else { 1 }
    }

    /// The distance between the tiles of a group.
    pub fn room(self) -> usize {
        match self.kernel {
            // Its longer rows go straight to the registers.
            MatrixKernel::Lu if !(1..=SHARED_GROUP).contains(&self.height) => 1,
            MatrixKernel::Cholesky | MatrixKernel::Substitute => {
                (self.width * self.pitch() + self.width / 4) | 1
            }
            _ => (self.width * self.pitch()) | 1,
        }
    }

    /// The most local memory that a matrix takes, in the kernels whose tiles vary.
    fn local_bytes(self) -> usize {
        let partials = match self.kernel {
            MatrixKernel::Permutation => return 0,
            MatrixKernel::Householder => self.lanes * self.width,
            MatrixKernel::Lu | MatrixKernel::Symmetry => 3 * self.lanes + self.width + 4,
            _ => 0,
        };
        (self.room() + partials + self.width + 2) * self.dtype.size()
    }

    /// For a panel of so many columns.
    pub fn takes_one_launch(self, columns: usize) -> bool {
        self.waits || self.width >= columns
    }

    /// How many parts of each matrix a launch has.
    pub fn parts(self, Sizes { rows, columns, first, stage, .. }: Sizes) -> usize {
        let Self { height, width, lanes, .. } = self;
        match self.kernel {
            MatrixKernel::Symmetry => blocks_in_a_triangle(rows, width),
            MatrixKernel::Cholesky if height > width => (rows - width).div_ceil(height - width),
            MatrixKernel::Cholesky | MatrixKernel::Secular => rows.div_ceil(width),
            MatrixKernel::Substitute => columns.div_ceil(lanes),
            MatrixKernel::Lu | MatrixKernel::Householder => columns.div_ceil(width) - stage,
            MatrixKernel::Swap => columns.div_ceil(width),
            MatrixKernel::Permutation => rows.div_ceil(height),
            MatrixKernel::Jacobi => 1,
            MatrixKernel::Tridiagonal => (rows - first - 1).div_ceil(height).max(1),
        }
    }

    /// About how many elements of a matrix a launch goes over, and how many operations each takes.
    pub fn work(self, Sizes { rows, columns, first, .. }: Sizes) -> [usize; 2] {
        match self.kernel {
            MatrixKernel::Cholesky => [rows * rows.min(self.width), self.width],
            MatrixKernel::Substitute | MatrixKernel::Lu | MatrixKernel::Householder => {
                [rows * columns, rows.min(columns)]
            }
            MatrixKernel::Symmetry => [rows * rows / 2, 2 * TINY],
            MatrixKernel::Swap => [2 * rows * columns, TINY],
            MatrixKernel::Permutation => [rows, columns],
            MatrixKernel::Jacobi => [rows * rows, 64 * rows],
            MatrixKernel::Tridiagonal => [(rows - first).pow(2), TINY],
            MatrixKernel::Secular => [rows * rows, 256],
        }
    }

    /// That of its kernel.
    pub fn name(self) -> String {
        format!("{:?}", self.kernel).to_lowercase()
    }
}

impl fmt::Display for MatrixKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in tiles of {} x {}: {}", self.name(), self.height, self.width, self.dtype.name())
    }
}

/// One launch of such a kernel, but for its matrices.
#[derive(Clone, Copy)]
pub(crate) struct MatrixLaunch {
    pub key: MatrixKey,
    pub sizes: Sizes,
}

impl MatrixLaunch {
    pub fn groups(self) -> usize {
        self.sizes.batch.div_ceil(self.key.slots) * self.key.parts(self.sizes)
    }

    /// Its memory traffic, with each element read and written once.
    pub fn bytes(self) -> u64 {
        (2 * self.sizes.batch * self.key.work(self.sizes)[0] * self.key.dtype.size()) as u64
    }

    pub fn operations(self) -> usize {
        self.key.work(self.sizes).into_iter().fold(self.sizes.batch, usize::saturating_mul)
    }

    /// How many groups a GPU may take at once.
    pub fn groups_per_piece(self, limits: Limits) -> usize {
        let (speed, most) = (limits.speed, limits.launch_items / self.key.group);
        // Each operation loads from local memory and stores there too.
        let work = self.operations().saturating_mul(8 * speed.cost(self.key.dtype)) as u64;
        let pieces = usize::try_from(work / speed.launch_work).unwrap_or(usize::MAX).saturating_add(1);
        self.groups().div_ceil(pieces).max(speed.resident_items.div_ceil(self.key.group)).min(most)
    }
}
