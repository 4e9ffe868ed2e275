// What a persistent kernel builds on. With RESIDENT it has several groups, which wait for each other.
//
// Another queue may hold a part of the device, so the groups cannot count on all running at once. Those that start
// in time register, and share the work; later ones leave (occupancy discovery: Sorensen and others, 2016).

#if IS_CPU
#define SYNC()
#else
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#endif

#if RESIDENT
// The words of `control`, all 0 between launches. The barrier's has a cache line to itself.
#define TICKETS 0
#define MEMBERS 1
#define DEPARTURES 2
#define ARRIVALS 32
// In the tickets, once no more groups may register.
#define CLOSED 0x80000000u
// How often the first group looks for the others.
#define PATIENCE 256

// Leaves in `seat` this group's rank, and how many have registered. A late group gets -1.
FUNCTION void register_group(volatile global uint *control, local int *seat) {
    if (ITEM == 0) {
        const uint ticket = atomic_inc(control + TICKETS);
        if (ticket == 0) {
            for (int look = 0; look < PATIENCE && control[TICKETS] < get_num_groups(0); look++) {}
            atomic_xchg(control + MEMBERS, atomic_or(control + TICKETS, CLOSED));
        }
        uint members = 0;
        while (ticket < CLOSED && (members = control[MEMBERS]) == 0) {}
        seat[0] = ticket < CLOSED ? ticket : -1;
        seat[1] = members;
    }
    SYNC();
}

// Waits until the members have arrived `arrivals` times in all.
FUNCTION void meet(volatile global uint *control, uint arrivals) {
    if (ITEM == 0) {
#if RECENT_PTX
        asm volatile("red.release.gpu.global.add.u32 [%0], 1;" :: "l"(control + ARRIVALS) : "memory");
        uint seen;
        do {
            asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(control + ARRIVALS) : "memory");
        } while ((int)(seen - arrivals) < 0);
#else
#if PTX
#define FENCE() asm volatile("membar.gl;" ::: "memory")
#else
#define FENCE() mem_fence(CLK_GLOBAL_MEM_FENCE)
#endif
        FENCE();
        atomic_inc(control + ARRIVALS);
        while ((int)(control[ARRIVALS] - arrivals) < 0) {}
        FENCE();
#endif
    }
    SYNC();
}

FUNCTION void depart(volatile global uint *control) {
    if (ITEM == 0 && draw_ticket(control + DEPARTURES, get_num_groups(0)) == get_num_groups(0) - 1) {
        control[TICKETS] = control[MEMBERS] = control[ARRIVALS] = 0;
    }
}

#define REGISTER()                             \
    local int seat[2];                         \
    register_group(control, seat);             \
    const int rank = seat[0], ranks = seat[1]; \
    uint arrivals = 0
// It follows a SYNC.
#define MEET() meet(control, arrivals += ranks)
#define DEPART() depart(control)
#else
#define REGISTER() const int rank = 0, ranks = 1
#define MEET()
#define DEPART()
#endif

// A phase's first word has its groups, and above them the rank that takes the first, if that has registered.
#define EACH_GROUP(word)                                                                \
    ROLLED for (int first = word >> 32 < ranks ? word >> 32 : 0,                        \
                    group = rank - first + (rank < first ? ranks : 0);                  \
                group < (int)word; group += ranks)

// A phase is given its group.
#undef GROUP_ID
#define GROUP_ID ((long)group)
