// The simplest loops that do arithmetic and that read, for limits.py. BLAS reaches neither's rate.

typedef double Vec __attribute__((vector_size(__BIGGEST_ALIGNMENT__), aligned(8)));
constexpr long kLanes = sizeof(Vec) / sizeof(double);
constexpr long kChains = 12;  // enough to hide a multiply-add's latency, and to stay in registers

template <class Step>
static double run(long count, Step step) {
    Vec chains[kChains], sum = {};
    for (long c = 0; c < kChains; ++c) chains[c] = sum + static_cast<double>(c);
    const long stretch = count / kChains;  // one for each chain: several streams are read faster
    for (long at = 0; at + kLanes <= stretch; at += kLanes) {
#pragma GCC unroll 12
        for (long c = 0; c < kChains; ++c) chains[c] = step(chains[c], c * stretch + at);
    }
    for (const Vec& chain : chains) sum += chain;
    return sum[0];
}

extern "C" double multiply_add(long count, double factor) {
    return run(count, [=](Vec chain, long) { return chain * factor + factor; });
}

extern "C" double add_up(long count, const double* values) {
    return run(count, [=](Vec chain, long at) {
        return chain + *reinterpret_cast<const Vec*>(values + at);
    });
}
