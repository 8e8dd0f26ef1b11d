// Products of a block of features with a few vectors, centred on the fly.
//
// A block is a set of contiguous lines: its rows in C order, its columns in Fortran order.
// Two loops serve both layouts: `dots` along the lines, and `combine` across them.
#pragma once

#include "../simd/vector.h"

namespace popm {
namespace {

// Lines up to this long have loops of their own, in blocks of elements that the nearest cache
// holds.
constexpr Index kShortLine = 64, kNearby = 6144;

enum class Shift { none, by_position, by_line };

template <class T, Shift shift>
struct Lines {
    const T* data;
    const double* shifts;
    Index count, length, step;

    static constexpr bool kMasked = kHasMasks && sizeof(T) == sizeof(double);

    POPM_INLINE Vec vector(Index line, Index at) const {
        const Vec x = load(data + line * step + at);
        if constexpr (shift == Shift::by_position) return x - load(shifts + at);
        if constexpr (shift == Shift::by_line) return x - shifts[line];
        return x;
    }
    // The end of a line, if kMasked.
    POPM_INLINE Vec rest(Index line, Index at) const {
        const Vec x = load_some(data + line * step + at, length - at);
        if constexpr (shift == Shift::by_position) return x - load_some(shifts + at, length - at);
        if constexpr (shift == Shift::by_line) return x - shifts[line];
        return x;
    }
    template <bool near_by>
    POPM_INLINE void ask_ahead(Index line, Index at, Index elements) const {
        prefetch<near_by>(data + line * step + at, elements * Index{sizeof(T)});
    }
    POPM_INLINE double scalar(Index line, Index at) const {
        const double x = data[line * step + at];
        if constexpr (shift == Shift::by_position) return x - shifts[at];
        if constexpr (shift == Shift::by_line) return x - shifts[line];
        return x;
    }
};

// Calls visit(lines, lines_are_rows) with the block's own element type and layout.
template <class T, class Visit>
POPM_INLINE void with_typed_lines(const Matrix& X, const double* shift, Visit visit) {
    const T* data = static_cast<const T*>(X.data);
    const bool rows = X.col_step == 1 && !(X.cols == 1 && X.row_step == 1);
    const Index count = rows ? X.rows : X.cols, length = rows ? X.cols : X.rows;
    const Index step = rows ? X.row_step : X.col_step;
    if (!shift) return visit(Lines<T, Shift::none>{data, shift, count, length, step}, rows);
    if (rows) return visit(Lines<T, Shift::by_position>{data, shift, count, length, step}, true);
    visit(Lines<T, Shift::by_line>{data, shift, count, length, step}, false);
}

template <class Visit>
POPM_INLINE void with_lines(const Matrix& X, const double* shift, Visit visit) {
    if (X.single) return with_typed_lines<float>(X, shift, visit);
    with_typed_lines<double>(X, shift, visit);
}

struct Operands {
    Index scores;
    const double* in;
    Index in_step;
    double* out;
    Index out_step;
};

// out[line] += line . in, for L lines and J scores.
template <bool streams, int L, int J, class Block>
POPM_INLINE void dots(const Block& block, Index line, const Operands& with, Index score) {
    const double* in = with.in + score * with.in_step;
    const Index ahead = L * block.step > 512 ? L * block.step : 512;
    Vec sums[J][L] = {};
    Index at = 0;
    for (; at + kLanes <= block.length; at += kLanes) {
        POPM_UNROLL
        for (int l = 0; l < L; ++l) {
            const Vec x = block.vector(line + l, at);
            POPM_UNROLL
            for (int j = 0; j < J; ++j) sums[j][l] += x * load(in + j * with.in_step + at);
            if (streams) block.template ask_ahead<true>(line + l, at, ahead);
        }
    }
    if constexpr (Block::kMasked) {
        if (at < block.length) {
            POPM_UNROLL
            for (int j = 0; j < J; ++j) {
                const Vec factor = load_some(in + j * with.in_step + at, block.length - at);
                POPM_UNROLL
                for (int l = 0; l < L; ++l) sums[j][l] += block.rest(line + l, at) * factor;
            }
        }
        at = block.length;
    }
    POPM_UNROLL
    for (int j = 0; j < J; ++j) {
        double* out = with.out + (score + j) * with.out_step + line;
        add_totals(sums[j], out);
        for (Index a = at; a < block.length; ++a) {
            POPM_UNROLL
            for (int l = 0; l < L; ++l) {
                out[l] += block.scalar(line + l, a) * in[j * with.in_step + a];
            }
        }
    }
}

// out += in[line] * line, for L lines and J scores.
template <bool streams, int L, int J, class Block>
POPM_INLINE void combine(const Block& block, Index line, const Operands& with, Index score) {
    double* out = with.out + score * with.out_step;
    double factors[J][L];
    POPM_UNROLL
    for (int j = 0; j < J; ++j) {
        POPM_UNROLL
        for (int l = 0; l < L; ++l) factors[j][l] = with.in[(score + j) * with.in_step + line + l];
    }
    Index at = 0;
    for (; at + kLanes <= block.length; at += kLanes) {
        Vec x[L];
        POPM_UNROLL
        for (int l = 0; l < L; ++l) {
            x[l] = block.vector(line + l, at);
            if (streams) block.template ask_ahead<false>(line + l, at, block.count * block.step);
        }
        POPM_UNROLL
        for (int j = 0; j < J; ++j) {
            Vec sum = x[0] * factors[j][0];
            POPM_UNROLL
            for (int l = 1; l < L; ++l) sum += x[l] * factors[j][l];
            add_to(out + j * with.out_step + at, sum);
        }
    }
    if constexpr (Block::kMasked) {
        for (int j = 0; at < block.length && j < J; ++j) {
            double* end = out + j * with.out_step + at;
            Vec sum = block.rest(line, at) * factors[j][0];
            POPM_UNROLL
            for (int l = 1; l < L; ++l) sum += block.rest(line + l, at) * factors[j][l];
            store_some(end, load_some(end, block.length - at) + sum, block.length - at);
        }
        return;
    }
    for (; at < block.length; ++at) {
        POPM_UNROLL
        for (int j = 0; j < J; ++j) {
            double sum = 0.0;
            POPM_UNROLL
            for (int l = 0; l < L; ++l) sum += block.scalar(line + l, at) * factors[j][l];
            out[j * with.out_step + at] += sum;
        }
    }
}

// The sum over all lines of in[line] * at(line), in registers.
template <class At>
POPM_INLINE auto over_lines(Index count, const double* in, At at) {
    decltype(at(0)) sums[8] = {};
    Index line = 0;
    for (; line + 8 <= count; line += 8) {
        POPM_UNROLL
        for (int l = 0; l < 8; ++l) sums[l] += at(line + l) * in[line + l];
    }
    for (; line < count; ++line) sums[0] += at(line) * in[line];
    return ((sums[0] + sums[1]) + (sums[2] + sums[3])) +
           ((sums[4] + sums[5]) + (sums[6] + sums[7]));
}

// `combine` for short lines, where each few would wait for the store of those before.
template <bool streams, class Block>
void combine_short(const Block block, const double* in, double* out) {
    // The next block is asked for in order, an equal piece with each vector of this one.
    const Index vectors = (block.length + kLanes - 1) / kLanes, size = block.count * block.step;
    const Index piece = block.step <= vectors * kLanes ? (block.step + vectors - 1) / vectors : 0;
    const auto ask = [&](Index line, Index at) POPM_INLINED {
        if (streams)
            block.template ask_ahead<false>(0, (at / kLanes * block.count + line) * piece, size);
    };
    Index at = 0;
    for (; at + kLanes <= block.length; at += kLanes) {
        add_to(out + at, over_lines(block.count, in, [&](Index line) POPM_INLINED {
                   return ask(line, at), block.vector(line, at);
               }));
    }
    if constexpr (Block::kMasked) {
        if (at == block.length) return;
        const Vec sum = over_lines(block.count, in, [&](Index line) POPM_INLINED {
            return ask(line, at), block.rest(line, at);
        });
        return store_some(out + at, load_some(out + at, block.length - at) + sum,
                          block.length - at);
    }
    for (; at < block.length; ++at) {
        out[at] += over_lines(block.count, in, [&](Index line) POPM_INLINED {
            return ask(line, at), block.scalar(line, at);
        });
    }
}

template <bool along, bool streams, int L, class Block>
POPM_INLINE void some_lines(const Block& block, Index line, const Operands& with) {
    Index j = 0;
    for (; j + 2 <= with.scores; j += 2) {
        along ? dots<streams, L, 2>(block, line, with, j)
              : combine<streams, L, 2>(block, line, with, j);
    }
    if (j < with.scores) {
        along ? dots<streams, L, 1>(block, line, with, j)
              : combine<streams, L, 1>(block, line, with, j);
    }
}

template <bool along, bool streams, class Block>
void all_lines(const Block block, const Operands with) {
    if (!along && block.length <= kShortLine && block.count * block.length <= kNearby) {
        for (Index j = 0; j < with.scores; ++j) {
            (streams && j == 0 ? combine_short<streams, Block>
                               : combine_short<false, Block>)(block, with.in + j * with.in_step,
                                                              with.out + j * with.out_step);
        }
        return;
    }
    Index line = 0;
    if (along && kLanes == 8 && with.scores == 1 && block.length <= kShortLine) {
        // Adding up lanes is most of the work here, and costs least for a whole vector of lines.
        for (; line + 8 <= block.count; line += 8) dots<streams, 8, 1>(block, line, with, 0);
    }
    for (; line + 4 <= block.count; line += 4) some_lines<along, streams, 4>(block, line, with);
    for (; line < block.count; ++line) some_lines<along, streams, 1>(block, line, with);
}

template <bool forward>
void product(const Matrix& X, const double* shift, Index scores, const double* in, Index in_step,
             double* out, Index out_step) {
    const Operands with{scores, in, in_step, out, out_step};
    with_lines(X, shift, [&](auto block, bool rows) {
        // Rows that are read side by side hide their direction from the hardware's prefetcher.
        if (rows && X.continues) return all_lines<forward, true>(block, with);
        rows == forward ? all_lines<true, false>(block, with)
                        : all_lines<false, false>(block, with);
    });
}

// The weight goes in before the square, so that a row of weight 0 cannot overflow.
template <int L, class Block>
POPM_INLINE void add_moments(const Block& block, Index row, const double* weights, double* first,
                             double* second) {
    double w[L];
    POPM_UNROLL
    for (int l = 0; l < L; ++l) w[l] = weights ? weights[row + l] : 1.0;
    const auto add = [&](auto sum, auto squares, auto at, auto finish) {
        POPM_UNROLL
        for (int l = 0; l < L; ++l) {
            const auto x = at(row + l), weighted = x * w[l];
            sum += weighted;
            squares += weighted * x;
        }
        finish(sum, squares);
    };
    Index c = 0;
    for (; c + kLanes <= block.length; c += kLanes) {
        add(
            load(first + c), load(second + c), [&](Index i) { return block.vector(i, c); },
            [&](Vec sum, Vec squares) { store(first + c, sum), store(second + c, squares); });
    }
    for (; c < block.length; ++c) {
        add(
            first[c], second[c], [&](Index i) { return block.scalar(i, c); },
            [&](double sum, double squares) { first[c] = sum, second[c] = squares; });
    }
}

template <class Block>
void moments_of_rows(const Block block, const double* weights, double* first, double* second) {
    Index i = 0;
    for (; i + 4 <= block.count; i += 4) add_moments<4>(block, i, weights, first, second);
    for (; i < block.count; ++i) add_moments<1>(block, i, weights, first, second);
}

template <class Block>
void moments_of_columns(const Block block, const double* weights, double* first, double* second) {
    for (Index c = 0; c < block.count; ++c) {
        Vec sum = splat(0.0), squares = splat(0.0);
        Index i = 0;
        for (; i + kLanes <= block.length; i += kLanes) {
            const Vec x = block.vector(c, i), weighted = weights ? x * load(weights + i) : x;
            sum += weighted;
            squares += weighted * x;
        }
        first[c] += total(sum);
        second[c] += total(squares);
        for (; i < block.length; ++i) {
            const double x = block.scalar(c, i), weighted = weights ? x * weights[i] : x;
            first[c] += weighted;
            second[c] += weighted * x;
        }
    }
}

void moments(const Matrix& X, const double* shift, const double* weights, double* first,
             double* second) {
    with_lines(X, shift, [&](auto block, bool rows) {
        rows ? moments_of_rows(block, weights, first, second)
             : moments_of_columns(block, weights, first, second);
    });
}

}  // namespace
}  // namespace popm
