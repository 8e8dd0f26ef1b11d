// Goldfarb and Idnani's dual method: from Newton's step, take in the most violated constraint, and
// drop any other whose multiplier falls to 0 on the way.
#include "ordered_step.h"

#include "../linalg/small_factor.h"
#include "../runtime/dispatch.h"

namespace popm {
namespace {

// A step leaves at least this share of each width. A class that has votes is so never squeezed to
// where Newton's steps only double its width, and one that has none closes within a few steps.
constexpr double kKept = 0.02;
constexpr double kSlack = 1e-11;  // in a width
// A constraint with less than this share of its square outside the others depends on them.
constexpr double kDependent = 1e-9;
constexpr Index kWidths = 256;

// The width of one inner class on one row, as a linear function of a point.
struct Width {
    Index row, first;  // `first` is the place of the class's own parameters

    double entry(const Widths& model, Index j) const {
        const Matrix& z = model.nominal;
        return j ? static_cast<const double*>(z.data)[row * z.row_step + (j - 1) * z.col_step] : 1;
    }
    double at(const Widths& model, const double* point) const {
        double sum = 0.0;
        for (Index j = 0; j < 1 + model.nominal.cols; ++j)
            sum += entry(model, j) * point[first + j];
        return sum;
    }
};

// The least of all widths at `point`, or 0 if none is negative.
double narrowest(const Widths& model, const double* point, Width& found) {
    const Index rows = model.nominal.cols ? model.nominal.rows : 1;
    double least = 0.0, widths[kWidths];
    for (Index begin = 0; begin < rows; begin += kWidths) {
        Matrix block = model.nominal;
        block.data = static_cast<const double*>(block.data) + begin * block.row_step;
        block.rows = std::min(kWidths, rows - begin);
        for (Index at = model.first; at < model.end; at += 1 + model.nominal.cols) {
            std::fill_n(widths, block.rows, point[at]);
            if (block.cols) active_table().forward(block, nullptr, 1, point + at + 1, 0, widths, 0);
            for (Index i = 0; i < block.rows; ++i) {
                if (widths[i] < least) least = widths[i], found = {begin + i, at};
            }
        }
    }
    return least;
}

}  // namespace

Index ordered_step_scratch(Index size) {
    return 7 * (size + 1) + 2 * (size + 1) * size + SmallFactor::scratch(size);
}

bool order_step(const Widths& model, const Solve& solve, const double* point, double* step,
                double* scratch) {
    const Index size = model.size, room = size + 1;
    double *ahead = scratch, *multipliers = ahead + room, *cross = multipliers + room;
    double *fall = cross + room, *move = fall + room, *rows = move + room, *firsts = rows + room;
    double *solved = firsts + room, *gram = solved + room * size, *rest = gram + room * size;
    const auto held = [&](Index a) { return Width{Index(rows[a]), Index(firsts[a])}; };
    Index count = 0;  // `solved` has inverse(information) times each of these, and the next
    for (Index round = 0; round < 20 * size; ++round) {
        for (Index j = 0; j < size; ++j) ahead[j] = (1 - kKept) * point[j] + step[j];
        Width next{0, 0};
        double lack = -narrowest(model, ahead, next);
        if (lack <= kSlack) return true;
        for (Index a = 0; a < count; ++a) {  // what a held constraint lacks is rounding too
            if (held(a).row == next.row && held(a).first == next.first) return true;
        }
        std::fill_n(move, size, 0.0);
        for (Index j = 0; j < 1 + model.nominal.cols; ++j)
            move[next.first + j] = next.entry(model, j);
        solve(move, solved + count * size);
        rows[count] = double(next.row), firsts[count] = double(next.first), multipliers[count] = 0;
        for (;;) {
            const double* own = solved + count * size;
            for (Index a = 0; a < count; ++a) {
                cross[a] = held(a).at(model, own);
                for (Index b = 0; b < count; ++b) {
                    gram[a * count + b] = held(a).at(model, solved + b * size);
                }
            }
            SmallFactor among(count, rest);
            if (!std::isfinite(among.take(gram))) return false;
            among.solve(cross, fall);
            std::copy_n(own, size, move);
            for (Index a = 0; a < count; ++a) {
                for (Index j = 0; j < size; ++j) move[j] -= fall[a] * solved[a * size + j];
            }
            const double rise = next.at(model, move);
            const bool is_free = count < size && rise > kDependent * next.at(model, own);
            double length = is_free ? lack / rise : HUGE_VAL;
            Index dropped = count;
            for (Index a = 0; a < count; ++a) {
                if (fall[a] > 0 && multipliers[a] < length * fall[a]) {
                    length = multipliers[a] / fall[a], dropped = a;
                }
            }
            if (!std::isfinite(length)) return false;
            for (Index j = 0; j < size; ++j) step[j] += length * move[j];
            for (Index a = 0; a < count; ++a) multipliers[a] -= length * fall[a];
            multipliers[count] += length, lack -= length * rise;
            if (dropped == count) break;
            for (double* list : {rows, firsts, multipliers}) {
                std::copy(list + dropped + 1, list + count + 1, list + dropped);
            }
            std::copy(solved + (dropped + 1) * size, solved + (count + 1) * size,
                      solved + dropped * size);
            --count;
        }
        ++count;
    }
    return false;
}

}  // namespace popm
