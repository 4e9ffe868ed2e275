//! The cost model, and the first rule for stores: rent or buy, as in the ski rental problem.
//!
//! Computing a node again is rent, and storing it has a price. Buying once the rent passes the price costs at
//! most twice the best choice, whatever follows. The unit is one instruction on one element.

use super::values::Value;
use crate::ir::schedule::Limits;

/// A broadcast or a generator up to this size is stored as readily as any other value.
pub(super) const UNGUARDED_BYTES: usize = 1 << 20;

/// A launch takes as long as so many instructions of one work-item.
const SERIAL_LAUNCH: f32 = 1024.0;

/// About the size of a GPU's L2 cache. Columns overflow it while they are reduced, from this length and this many side
/// by side.
const CACHE_BYTES: usize = 32 << 20;
const UNCACHED_LANE: usize = 128;
const ADJACENT_LANES: usize = 32;

/// What the planner knows of a device.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub argument_bytes: usize,
    /// The free memory for stores that only save time. It is 0 after a plan has run out of memory.
    pub room: usize,
    /// Whether an allocation is about to fail.
    pub is_short: bool,
    /// Whether the plan is a function's, whose buffers are all it has: nothing is evicted or patched there.
    pub(super) is_replayed: bool,
    /// Reading or writing an element.
    pub(super) moved: f32,
    pub(super) launch: f32,
    /// The work-items of a GPU's group, or else 0.
    pub(super) group: usize,
}

/// Where a node would be stored.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purchase {
    /// In a kernel that computes it anyway.
    InPassing,
    OwnLaunch,
}

impl Budget {
    /// A GPU has many instructions to spare for each element that it moves, and is idle during a launch.
    pub fn new(limits: Limits, is_host: bool, room: usize) -> Self {
        let (moved, launch) = match limits.group {
            _ if is_host => (4, 1 << 12),
            1 => (4, 1 << 18),
            _ => (32, 16 * limits.busy_items),
        };
        // Small changes in much free memory must not change a plan, which could then not be remembered.
        let grain = if room >> 28 == 0 { 1 } else { 1 << (room.ilog2() - 4) };
        let (argument_bytes, room) = (limits.argument_bytes, room / grain * grain);
        Self {
            argument_bytes,
            room,
            is_short: false,
            is_replayed: false,
            moved: moved as f32,
            launch: launch as f32,
            group: if is_host || limits.is_cpu() { 0 } else { limits.group },
        }
    }

    /// Whether a store that only saves time may take so much memory.
    pub(super) fn affords(self, bytes: usize) -> bool {
        bytes <= self.room / 8
    }

    /// An element that costs this much, as a product's or a long reduction's does, adds little by being stored.
    pub(super) fn costly(self) -> f32 {
        32.0 * self.moved
    }

    /// Whether to store a value, if otherwise so many of its elements are computed in all.
    pub(super) fn should_buy(
        self,
        value: &Value<'_>,
        elements: u64,
        is_generated: bool,
        how: Purchase,
    ) -> bool {
        let repeats = elements.saturating_sub(value.node.len() as u64);
        // Users count on generators and broadcasts taking no memory, so those must save much more.
        let reluctance = if is_generated {
            16.0
        } else if value.is_broadcast() {
            4.0
        } else {
            1.0
        };
        // A reduction that is computed again has too few work-items, which is worse than any launch.
        let is_launch = how == Purchase::OwnLaunch && value.summary.reductions == 0;
        self.rent(repeats, value.summary.cost) > self.price(value, reluctance, is_launch)
    }

    /// Whether to store a reshape, if otherwise so many of its elements each cost so much to find. A kernel of its
    /// own goes through its input's axes, and divides nothing. The terms of an all-pairs sum must stay unstored.
    pub(super) fn should_buy_reshape(self, value: &Value<'_>, elements: u64, index_cost: usize) -> bool {
        let takes_no_memory = value.is_broadcast() || value.summary.largest_read == 0;
        let reluctance = if takes_no_memory && value.node.bytes() > UNGUARDED_BYTES { 32.0 } else { 1.0 };
        // To find each element once may cost as much as a launch that copies it, and a load.
        let is_dear = elements > value.node.len() as u64 || index_cost as f32 > 4.0 * self.moved;
        is_dear && self.rent(elements, index_cost as f32) > self.price(value, reluctance, true)
    }

    /// Whether to store a value, if otherwise so few work-items compute all of it, one element after another.
    pub(super) fn should_spread(self, value: &Value<'_>, items: usize) -> bool {
        let each = value.node.len() / items.max(1);
        self.group > 0
            && items <= 16 * self.group
            && value.node.bytes() <= UNGUARDED_BYTES.max(8 * value.summary.largest_read)
            && self.affords(value.node.bytes())
            && each >= 8
            && each as f32 * value.summary.arithmetic > SERIAL_LAUNCH
    }

    /// Whether a GPU that has reduced these lanes no longer has them in its cache, because its work-items take very many
    /// side by side. Another pass over them is then faster as a kernel of its own, with its own schedule.
    pub(super) fn misses_cache(self, lanes: &Value<'_>, axis: usize) -> bool {
        self.group > 0
            && !lanes.is_broadcast()
            && lanes.node.bytes() >= CACHE_BYTES
            && lanes.node.shape[axis] >= UNCACHED_LANE
            && lanes.node.shape[axis + 1..].iter().product::<usize>() >= ADJACENT_LANES
    }

    /// A stored element must be read too, and a few instructions hide behind that.
    fn rent(self, elements: u64, cost: f32) -> f32 {
        elements as f32 * (cost - 1.5 * self.moved)
    }

    /// Writing the elements and holding the memory, which is dearer as it gets scarce.
    fn price(self, value: &Value<'_>, reluctance: f32, is_launch: bool) -> f32 {
        let scarcity = match value.node.bytes() {
            bytes if self.affords(bytes) => 1.0,
            bytes if bytes <= self.room / 2 => 16.0,
            _ => 1024.0,
        };
        2.0 * self.moved * value.node.len() as f32 * reluctance.max(scarcity)
            + if is_launch { self.launch } else { 0.0 }
    }
}
