// One pass of a Fourier transform over a group's LANES lanes of POINTS each. The generator repeats this
// block in the kernel, with the RADIX, with DONE, the product of the radices before it, and with the
// previous pass's as DONE_BEFORE.
//
// The first pass reads memory and the last writes it. Between them the points lie in `cached`, which is
// overwritten in place while the work-items hold them all. A pass of radix 1 only moves points, so
// that neighbouring work-items touch neighbouring addresses, or it untangles the spectrum of reals.
{
#define BUTTERFLIES (POINTS / RADIX + UNTANGLES)
#define OWN ((LANES * BUTTERFLIES + GROUP - 1) / GROUP)
// An early pass writes far apart, so a gap after every 16 points spreads them over the banks. The offset is a constant.
#define GAPS(point, offset) ((offset) % 16 == 0 ? (point) / 16 + (offset) / 16 : ((point) + (offset)) / 16)
#define CACHED(done, point, offset) cached[lane * PITCH + (point) + (offset) + (done < 16 ? GAPS(point, offset) : 0)]
// Butterfly j of a lane is the kth of those that make one transform of DONE * RADIX points. Past the
// last lane it reads that again, and nothing uses it.
#define EACH_BUTTERFLY(statement)                                            \
    UNROLL for (int n = 0; n < OWN; n++) {                                   \
        const uint at = n * GROUP + ITEM;                                    \
        const uint lane = ACROSS ? at % LANES : at / BUTTERFLIES;            \
        const uint j = ACROSS ? at / LANES : at % BUTTERFLIES, k = j % DONE; \
        const Index outer = min(first_lane + (Index)lane, last_lane);        \
        if (at < LANES * BUTTERFLIES) { statement; }                         \
    }
#define EACH_POINT(first) UNROLL_FEW for (uint t = first; t < RADIX; t++)

    Value own[OWN][RADIX], twiddles[RADIX];
#if IS_FIRST
    EACH_BUTTERFLY(EACH_POINT(0) compute_point(ARGUMENTS, outer, j + t * BUTTERFLIES, &own[n][t]))
#elif UNTANGLES
    EACH_BUTTERFLY(
        compute_factor(ARGUMENTS, outer, j, twiddles);
        own[n][0] = UNTANGLE(CACHED(DONE_BEFORE, j == POINTS ? 0 : j, 0), CACHED(DONE_BEFORE, j == 0 ? 0 : POINTS - j, 0), twiddles[0]))
#else
    EACH_BUTTERFLY(EACH_POINT(0) own[n][t] = CACHED(DONE_BEFORE, j, t * BUTTERFLIES))
#endif
#if !IS_FIRST && !IS_LAST
    BARRIER();
#endif
#if RADIX > 1
    EACH_BUTTERFLY(
        if (HAS_TWIDDLES) EACH_POINT(1) {
            compute_twiddle(ARGUMENTS, outer, t * DONE - 1 + k, &twiddles[t]);
            twiddle(&own[n][t], &twiddles[t]);
        }
        JOIN(butterfly, RADIX)(own[n]))
#endif
#if IS_LAST
    EACH_BUTTERFLY(if (outer == first_lane + (Index)lane) EACH_POINT(0) finish(ARGUMENTS, outer, j + t * DONE, &own[n][t]))
#else
    EACH_BUTTERFLY(EACH_POINT(0) CACHED(DONE, (j - k) * RADIX + k, t * DONE) = own[n][t])
    BARRIER();
#endif
}
