#include "rows.h"

#include <algorithm>

namespace popm::trees {
namespace {

struct Derivatives {
    Quad gradient, hessian;
};

// Of the cross-entropy, by the logits.
inline Derivatives derivatives(const BlockRows& rows, Index at) {
    const Quad below = four(1) / (four(1) + rows.odds[at]), share = rows.odds[at] * below;
    return {share - rows.above[at], share * below};
}

// Calls `loop` with the number of quads a row: as a constant, for up to nine classes.
template <class Loop>
void by_width(Index quads, const Loop& loop) {
    if (quads == 1) return loop(std::integral_constant<Index, 1>{});
    if (quads == 2) return loop(std::integral_constant<Index, 2>{});
    loop(quads);
}

}  // namespace

void project(const BlockRows& block, const Quad* directions, Quad* out, double* sums) {
    by_width(block.quads, [=](auto quads) {
        const BlockRows rows = block;
        float squares = 0, hessians = 0;
        for (Index i = 0; i < rows.count; ++i) {
            const Index row = rows.chosen[i];
            Quad level{}, one{}, other{}, hessian{};
            for (Index q = 0; q < quads; ++q) {
                const Derivatives d = derivatives(rows, row * quads + q);
                level += d.gradient;
                one += d.gradient * directions[3 * q + 1];
                other += d.gradient * directions[3 * q + 2];
                hessian += d.hessian * directions[3 * q];
            }
            const Quad all = pair_sums(pair_sums(level, one), pair_sums(other, hessian));
            const Quad weighted = all * four(rows.weights[row]);
            out[i] = weighted;
            squares += weighted[0] * weighted[0];
            hessians += weighted[kHessian];
        }
        sums[0] += squares;
        sums[1] += hessians;
    });
}

void copy_ranges(const BlockRows& rows, const Byte* bins, const Sample& sample, Byte* out) {
    const Index last = static_cast<Index>(sample.offers.size()) - 1;
    const Index width = sample.width, count = rows.count;
    const Byte* chosen = rows.chosen;
    for (Index at = 0; at < width; at += 4, out += 4) {
        const Byte *column[4], *range_of[4];
        for (Index j = 0; j < 4; ++j) {
            const Offer& offer = sample.offers[std::min(at + j, last)];
            column[j] = bins + offer.feature * kBlock;
            range_of[j] = offer.range_of;
        }
        for (Index i = 0; i < count; ++i) {
            const Index row = chosen[i];
            for (Index j = 0; j < 4; ++j) out[i * width + j] = range_of[j][column[j][row]];
        }
    }
}

void add_to_leaves(const BlockRows& block, const Byte* leaves, Quad* sums) {
    by_width(block.quads, [=](auto quads) {
        const BlockRows rows = block;
        for (Index i = 0; i < rows.count; ++i) {
            const Index row = rows.chosen[i];
            const Quad weight = four(rows.weights[row]);
            Quad* own = sums + 2 * quads * leaves[row];
            for (Index q = 0; q < quads; ++q) {
                const Derivatives d = derivatives(rows, row * quads + q);
                own[q] += d.gradient * weight;
                own[quads + q] += d.hessian * weight;
            }
        }
    });
}

double squared_error(const BlockRows& rows) {
    Quad sum{};
    for (Index i = 0; i < rows.count; ++i) {
        const Index row = rows.chosen[i];
        for (Index q = 0; q < rows.quads; ++q) {
            const Quad error = derivatives(rows, row * rows.quads + q).gradient;
            sum += error * error * four(rows.weights[row]);
        }
    }
    return double(sum[0]) + sum[1] + sum[2] + sum[3];
}

void multiply_odds(const Quad* factors, Index width, const Byte* leaves, Index count, Quad* odds) {
    by_width(width, [=](auto quads) {
        for (Index row = 0; row < count; ++row) {
            const Quad* factor = factors + leaves[row] * quads;
            for (Index q = 0; q < quads; ++q) {
                Quad& own = odds[row * quads + q];
                own = lesser(greater(own * factor[q], four(kLeastOdds)), four(1 / kLeastOdds));
            }
        }
    });
}

}  // namespace popm::trees
