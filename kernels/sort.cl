// Sorts whole lanes of unsigned keys in local memory, by a bitonic network. A group has room for 2^LEVELS keys,
// and pads each lane to a power of two. One kernel serves every length.
//
// A work-item holds the 16 keys whose places differ in four neighbouring bits, and so takes four steps of the
// network between two barriers.

#define KEYS (1 << LEVELS)
// A work-item's keys then start in different banks.
#define SLOT(place) ((place) + ((place) >> 4))
#define EACH_ITEM ROLLED for (uint item = ITEM; item < KEYS / 16; item += GROUP)
#define EACH_HELD UNROLL_FEW for (uint k = 0; k < 16; k++)

// Orders each pair of held keys whose numbers differ in these bits.
FUNCTION void order_pairs(Key *held, const uint bits) {
    EACH_HELD if (k < (k ^ bits)) {
        const Key a = held[k], b = held[k ^ bits];
#if IS_PAIR
        const bool is_ordered = (a.x < b.x) | (a.x == b.x) & (a.y < b.y);
#else
        const bool is_ordered = a < b;
#endif
        held[k] = is_ordered ? a : b;
        held[k ^ bits] = is_ordered ? b : a;
    }
}

KERNEL sort(PARAMETERS, long first_group) {
    local Key keys[SLOT(KEYS)];
    if (IS_CPU && get_local_id(0) != 0) return;
    const int levels = 32 - clz((uint)LEN - 1), lane_levels = LEVELS - levels;
    const Index first_lane = GROUP_ID << lane_levels, last_lane = LANES - 1;
// Neighbouring work-items take keys that are neighbours in memory.
#define LANE(n, across) (across ? n & ((1 << lane_levels) - 1) : n >> levels)
#define POSITION(n, across) (across ? n >> lane_levels : n & ((1 << levels) - 1))

    UNROLL_BY(LOADS) for (int n = ITEM; n < KEYS; n += GROUP) {
        const int lane = LANE(n, READS_ACROSS), i = POSITION(n, READS_ACROSS);
        Key key;
        compute_key(ARGUMENTS, min(first_lane + lane, last_lane), min(i, (int)LEN - 1), &key);
        keys[SLOT(lane << levels | i)] = i < (int)LEN ? key : ~(Key)0;
    }
    BARRIER();

    // Runs of 2^level keys ascend and descend in turn, until a run is a whole lane.
    EACH_ITEM {
        Key held[16];
        EACH_HELD held[k] = keys[SLOT(item << 4 | k)];
        UNROLL_FEW for (int level = 1; level <= 4; level++) if (level <= levels) {
            order_pairs(held, (1 << level) - 1);
            UNROLL_FEW for (int bit = 2; bit >= 0; bit--) if (bit < level - 1) order_pairs(held, 1 << bit);
        }
        const uint mirror = levels > 4 && item & 1 ? 15 : 0;
        EACH_HELD keys[SLOT(item << 4 | (k ^ mirror))] = held[k];
    }
    BARRIER();
    ROLLED for (int level = 5, top = 5; level <= levels; top = top > 4 ? top - 4 : ++level) {
        const int low = max(top - 4, 0);
        EACH_ITEM {
            const uint first = item >> low << (low + 4) | item & ((1 << low) - 1);
            const uint mirror = level < levels && first >> level & 1 ? 15 : 0;
            Key held[16];
            EACH_HELD held[k] = keys[SLOT(first | (k ^ mirror) << low)];
            UNROLL_FEW for (int bit = 3; bit >= 0; bit--) if (low + bit < top) order_pairs(held, 1 << bit);
            EACH_HELD keys[SLOT(first | (k ^ mirror) << low)] = held[k];
        }
        BARRIER();
    }

    ROLLED for (int n = ITEM; n < KEYS; n += GROUP) {
        const int lane = LANE(n, WRITES_ACROSS), i = POSITION(n, WRITES_ACROSS);
        const Key key = keys[SLOT(lane << levels | i)];
        if (first_lane + lane <= last_lane && i < (int)KEPT) finish(ARGUMENTS, first_lane + lane, i, &key);
    }
}
