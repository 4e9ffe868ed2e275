// One pass of the radix sort: moves elements into the order of their buckets, stably. Each group
// takes one partition, a batch at a time. It sorts the batch in local memory, so that what it then
// writes to each bucket is contiguous.
//
// With PAIRS, a second element moves with each, and the first stays behind if its output is empty.
// With POSTED, the groups also count the partitions, and post the counts in the tally.
//
// A sub-group of up to 32 work-items ranks a stretch of the batch, one element each at a time.

#define SUBGROUP (GROUP < 32 ? GROUP : 32)
#define SUBGROUPS (GROUP / SUBGROUP)
#define BATCH (GROUP * ITEMS)
#define OWN_BUCKETS ((BUCKETS + GROUP - 1) / GROUP)
#define EACH_OWN_BUCKET(k, bucket) \
    UNROLL for (int k = 0, bucket = ITEM; k < OWN_BUCKETS; k++, bucket += GROUP) if (bucket < BUCKETS)

#if OWN_BUCKETS == 1
#define UNROLL_COUNTING UNROLL_BY
#else
// In a group of one, PoCL 7.1 runs a partly unrolled loop twice, which doubles its counts.
#define UNROLL_COUNTING(count) ROLLED
#endif

#if VOTES
// A sub-group is a warp, which can wait for itself alone and vote.
#define SUBGROUP_BARRIER() asm volatile("bar.warp.sync 0xffffffff;" ::: "memory")

// One statement for all the votes compiles faster than one for each.
#define VOTE(bit)                                                              \
    "and.b32 votes, %1, " #bit "; setp.ne.u32 set, votes, 0;"                  \
    "vote.sync.ballot.b32 votes, set, 0xffffffff; @!set not.b32 votes, votes;" \
    "and.b32 %0, %0, votes;"

FUNCTION uint peers_with(uint bucket) {
    uint same;
    asm volatile("{ .reg .pred set; .reg .b32 votes; mov.b32 %0, 0xffffffff;"
                 VOTE(1) VOTE(2) VOTE(4) VOTE(8) VOTE(16) VOTE(32) VOTE(64) VOTE(128) "}"
                 : "=r"(same) : "r"(bucket));
    return same;
}
#else
#define SUBGROUP_BARRIER() BARRIER()
#endif

#define LOAD(i, sorted_as)                                          \
    UNROLL for (int k = 0; k < ITEMS; k++) {                        \
        uchar bucket;                                               \
        compute_one(ARGUMENTS, 0, start + (i), &bucket, PLACES(k)); \
        places[k] = sorted_as;                                      \
    }

// Replaces the buckets' `sums` with their running sum, four at a time.
#define SCAN_BUCKETS()                                                             \
    UNROLL for (int reach = 1, side = 0; reach < BUCKETS; reach *= 4, side ^= 1) { \
        EACH_OWN_BUCKET(k, bucket) ranks->sums[side][bucket] = sums[k];            \
        BARRIER();                                                                 \
        EACH_OWN_BUCKET(k, bucket) {                                               \
            UNROLL for (int back = reach; back < 4 * reach; back += reach) {       \
                if (back <= bucket) sums[k] += ranks->sums[side][bucket - back];   \
            }                                                                      \
        }                                                                          \
    }

// Keys that ascend in even steps give buckets of one size. Without a gap, all would start in one bank.
#define SLOT(place) ((place) + (GROUP < 32 ? 0 : (uint)(place) / 32))

// Sorts one kind of element of the batch through local memory, and writes it out.
#define MOVE(own, staged, out)                                                   \
    UNROLL for (int k = 0; k < ITEMS; k++) staged[places[k]] = own[k];           \
    BARRIER();                                                                   \
    UNROLL for (int k = 0; k < ITEMS; k++) {                                     \
        const int place = k * GROUP + ITEM, slot = SLOT(k * GROUP) + SLOT(ITEM); \
        if (place < count) out[bases[buckets[slot]] + place] = staged[slot];     \
    }                                                                            \
    BARRIER();

#if PAIRS
#define IF_PAIRS(code) code
#define PLACES(k) own1 + k, own2 + k
#define OUTPUTS VIEW(Value1, sorted1), VIEW(Value2, sorted2)
#else
#define IF_PAIRS(code)
#define PLACES(k) own1 + k
#define OUTPUTS VIEW(Value1, sorted1)
#endif

typedef struct {
    ushort counts[SUBGROUPS][BUCKETS];
    uint peers[VOTES ? 1 : SUBGROUPS][BUCKETS], sums[2][BUCKETS];
} Ranks;

// Work-items that add up the tally, four buckets each. A wide group has several sets of them.
#define ADDERS (BUCKETS / 4)
// Above these bits, a posted count has the epoch of its launch.
#define COUNT_BITS 17

// Leaves in the two `sums` how many of each bucket lie before the partition `own`, and how many from there
// on.
FUNCTION void count_partitions(PARAMETERS, volatile global uint *tally, uint epoch, int partition, int own, local Ranks *ranks) {
    const int partitions = ((int)LEN + partition - 1) / partition;
    const bool is_tallied = partitions > UNTALLIED_PARTITIONS, draws = POSTED && is_tallied;
    local uint *ticket = ranks->peers[0];
    volatile global uint *counter = tally + (draws ? FEW_PARTITIONS * BUCKETS : 0);
    EACH_OWN_BUCKET(k, bucket) ranks->sums[0][bucket] = ranks->sums[1][bucket] = 0;
    // Groups that have started draw the partitions to count, so none waits for one that has yet to. Each
    // ends on a blank.
    if (ITEM == 0) *ticket = draws ? draw_ticket(counter, 2 * partitions) : is_tallied ? partitions : 0;
    BARRIER();
    ROLLED for (int drawn = *ticket; drawn < partitions; drawn = *ticket) {
        const int end = is_tallied ? min((int)LEN, (drawn + 1) * partition) : LEN;
        UNROLL_COUNTING(8) for (int i = drawn * partition + ITEM; i < end; i += GROUP) {
            uchar bucket;
            Value1 own1[1];
            IF_PAIRS(Value2 own2[1];)
            compute_one(ARGUMENTS, 0, i, &bucket, PLACES(0));
            INCREMENT(ranks->sums[is_tallied || i >= own * partition][bucket]);
        }
        BARRIER();
        if (draws) EACH_OWN_BUCKET(k, bucket) {
            tally[drawn * BUCKETS + bucket] = ranks->sums[1][bucket] + epoch;
            ranks->sums[1][bucket] = 0;
        }
        if (ITEM == 0) *ticket = draws ? draw_ticket(counter, 2 * partitions) : partitions;
        BARRIER();
    }

    ROLLED for (int adder = ITEM; is_tallied && adder < max(GROUP, ADDERS); adder += GROUP) {
        const int first = adder % ADDERS * 4;
        uint4 earlier, rest;
        for (bool is_missing = true; is_missing;) {
            earlier = rest = 0, is_missing = false;
            UNROLL_COUNTING(4) for (int other = adder / ADDERS; other < partitions; other += max(GROUP / ADDERS, 1)) {
                const uint4 sizes = *(volatile global uint4 *)(tally + other * BUCKETS + first) - epoch;
                is_missing |= POSTED && (sizes.x | sizes.y | sizes.z | sizes.w) >> COUNT_BITS != 0;
                earlier += other < own ? sizes : 0;
                rest += other < own ? 0 : sizes;
            }
        }
        const uint both[8] = {earlier.x, earlier.y, earlier.z, earlier.w, rest.x, rest.y, rest.z, rest.w};
        UNROLL_FEW for (int k = 0; k < 8; k++) atomic_add(&ranks->sums[k / 4][first + k % 4], both[k]);
    }
    BARRIER();
}

KERNEL distribute(PARAMETERS, VIEW(const ulong, ends), OUTPUTS, long epoch, long first_group) {
    local long bases[BUCKETS];
    local uchar buckets[SLOT(BATCH)];
    // One use at a time, with a barrier between them.
    local union {
        Ranks ranks;
        Value1 first[SLOT(BATCH)];
        IF_PAIRS(Value2 second[SLOT(BATCH)];)
    } scratch;
    local Ranks *ranks = &scratch.ranks;
    const int subgroup = ITEM / SUBGROUP, sub_item = ITEM % SUBGROUP;

    // Where this partition's elements of each bucket go.
    long cursors[OWN_BUCKETS];
#if SCANNED
    const long partition = PARTITION, partitions = (LEN + PARTITION - 1) / PARTITION;
    EACH_OWN_BUCKET(k, bucket) {
        const long slot = bucket * partitions + GROUP_ID;
        cursors[k] = slot > 0 ? AT(ends, slot - 1) : 0;
    }
#else
    const int partition = ((int)LEN + FEW_PARTITIONS * PARTITION - 1) / (FEW_PARTITIONS * PARTITION) * PARTITION;
    count_partitions(ARGUMENTS, (global uint *)ends, epoch << COUNT_BITS, partition, GROUP_ID, ranks);
    uint sums[OWN_BUCKETS], rest[OWN_BUCKETS];
    EACH_OWN_BUCKET(k, bucket) rest[k] = ranks->sums[1][bucket], sums[k] = ranks->sums[0][bucket] + rest[k];
    BARRIER();
    SCAN_BUCKETS()
    BARRIER();
    EACH_OWN_BUCKET(k, bucket) cursors[k] = sums[k] - rest[k];
#endif

    const long end = min(LEN, (GROUP_ID + 1) * partition);
    ROLLED for (long start = GROUP_ID * partition; start < end; start += BATCH) {
        const int count = min(end - start, (long)BATCH);
        // First the bucket, then also the rank within it, and at last the place in the batch.
        uint places[ITEMS];
        Value1 own1[ITEMS];
        IF_PAIRS(Value2 own2[ITEMS];)
        const int first = subgroup * ITEMS * SUBGROUP + sub_item;
        if (count == BATCH) {
            LOAD(first + k * SUBGROUP, bucket)
        } else {
            // What lies past the end sorts last, and is not written.
            LOAD(min(first + k * SUBGROUP, count - 1), first + k * SUBGROUP < count ? bucket : BUCKETS - 1)
        }
        UNROLL for (int k = 0, bucket = sub_item; k < BUCKETS / SUBGROUP; k++, bucket += SUBGROUP) {
            ranks->counts[subgroup][bucket] = 0;
#if !VOTES
            ranks->peers[subgroup][bucket] = 0;
#endif
        }
        SUBGROUP_BARRIER();

        UNROLL for (int k = 0; k < ITEMS; k++) {
            const uint bucket = places[k];
#if SUBGROUP == 1
            const uint same = 1;
#elif VOTES
            const uint same = peers_with(bucket);
#else
            atomic_or(&ranks->peers[subgroup][bucket], 1u << sub_item);
            SUBGROUP_BARRIER();
            const uint same = ranks->peers[subgroup][bucket];
#endif
            const uint ahead = popcount(same & ((1u << sub_item) - 1));
            const uint earlier = ranks->counts[subgroup][bucket];
            SUBGROUP_BARRIER();
            if (ahead == 0) {
                ranks->counts[subgroup][bucket] = earlier + popcount(same);
#if !VOTES
                ranks->peers[subgroup][bucket] = 0;
#endif
            }
            SUBGROUP_BARRIER();
            places[k] += (earlier + ahead) * BUCKETS;
        }
        BARRIER();

        // Where each bucket starts in the batch.
        uint sizes[OWN_BUCKETS], sums[OWN_BUCKETS];
        EACH_OWN_BUCKET(k, bucket) {
            sizes[k] = 0;
            UNROLL for (int t = 0; t < SUBGROUPS; t++) sizes[k] += ranks->counts[t][bucket];
            sums[k] = sizes[k];
        }
        SCAN_BUCKETS()
        EACH_OWN_BUCKET(k, bucket) {
            uint place = sums[k] - sizes[k];
            // Whatever the tally says, a bucket's elements stay inside the output.
            const long room = LEN - (sizes[k] - (bucket == BUCKETS - 1 ? BATCH - count : 0));
            bases[bucket] = min(cursors[k], room) - place;
            cursors[k] += sizes[k];
            UNROLL for (int t = 0; t < SUBGROUPS; t++) {
                const uint size = ranks->counts[t][bucket];
                ranks->counts[t][bucket] = place;
                place += size;
            }
        }
        BARRIER();

        UNROLL for (int k = 0; k < ITEMS; k++) {
            const uint bucket = places[k] % BUCKETS;
            const uint place = places[k] / BUCKETS + ranks->counts[subgroup][bucket];
            places[k] = SLOT(place);
            buckets[places[k]] = bucket;
        }
        BARRIER();
        if (!PAIRS || sorted1_len > 0) {
            MOVE(own1, scratch.first, sorted1)
        }
        IF_PAIRS(MOVE(own2, scratch.second, sorted2))
    }
}
