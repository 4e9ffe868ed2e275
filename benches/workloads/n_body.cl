// The forces of all pairs, by hand, with exact division and roots. Four work-items share a body, which
// fills a large GPU, and bodies pass through local memory. The sums are in no fixed order.
#pragma OPENCL FP_CONTRACT OFF
#define GROUP 256
#define SHARES 4

kernel void forces(global float *out, global const float *places, global const float *masses, int n, float softening) {
    local float4 bodies[GROUP];
    const int item = get_local_id(0), share = item / (GROUP / SHARES);
    const int i = get_group_id(0) * (GROUP / SHARES) + item % (GROUP / SHARES);
    const float3 own = vload3(i, places);
    float3 force = 0;
    for (int first = 0; first < n; first += GROUP) {
        bodies[item] = (float4)(vload3(first + item, places), masses[first + item]);
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 8
        for (int j = 0; j < GROUP / SHARES; j++) {
            const float4 other = bodies[share * (GROUP / SHARES) + j];
            const float3 gap = other.xyz - own;
            const float squares = gap.x * gap.x + gap.z * gap.z + gap.y * gap.y + softening;
            force += gap * (other.w / (squares * sqrt(squares)));
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    bodies[item].xyz = force;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (share == 0) {
        for (int other = 1; other < SHARES; other++) force += bodies[item + other * (GROUP / SHARES)].xyz;
        vstore3(force, i, out);
    }
}
