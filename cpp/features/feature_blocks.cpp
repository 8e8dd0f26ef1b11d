#include "feature_blocks.h"

#include <algorithm>
#include <cmath>

#include "../runtime/dispatch.h"

namespace popm {
namespace {

constexpr Index kKernelRows = 24;  // a multiple of each register block and vector width
constexpr Index kTileWidth = 240;  // a multiple of each panel

// A point to measure distances from, such that moving there rounds nothing away: by Sterbenz's
// lemma x - c is exact within a factor of two of c.
std::vector<double> exact_origin(const Matrix& centres) {
    std::vector<double> low(centres.cols, INFINITY), high(centres.cols, -INFINITY);
    for (Index i = 0; i < centres.rows; ++i) {
        for (Index f = 0; f < centres.cols; ++f) {
            low[f] = std::min(low[f], element(centres, i, f));
            high[f] = std::max(high[f], element(centres, i, f));
        }
    }
    for (Index f = 0; f < centres.cols; ++f) {
        const double middle = low[f] / 2 + high[f] / 2;
        low[f] = high[f] - low[f] < 0.9 * std::abs(middle) ? middle : 0.0;
    }
    return low;
}

}  // namespace

Matrix row_range(const Matrix& X, Index first, Index count) {
    const Index bytes = first * X.row_step * (X.single ? 4 : 8);
    const void* data = static_cast<const char*>(X.data) + bytes;
    const bool continues = X.col_step == 1 && first + count < X.rows;
    return {data, count, X.cols, X.row_step, X.col_step, X.single, continues};
}

Features::Features(const Matrix& X, const double* shift)
    : table_(active_table()), X_(X), shift_(shift), width_(X.cols) {}

Features::Features(const Matrix& X, const double* shift, const double* scale, const Kernel& kernel,
                   const Matrix& centres)
    : table_(active_table()),
      X_(X),
      shift_(shift),
      scale_(scale),
      width_(centres.rows),
      has_kernel_(true),
      kernel_(kernel) {
    const bool expands = kernel.profile != Profile::polynomial && X.cols >= kExpandFrom;
    origin_ = expands ? exact_origin(centres) : std::vector<double>(X.cols, 0.0);
    pack(centres);
}

Features Features::with_rows(const Matrix& X) const {
    Features other = *this;
    other.X_ = X;
    return other;
}

void Features::pack(const Matrix& centres) {
    const Index panel = table_.panel, padded = round_up(width_, panel), p = X_.cols;
    packed_[0] = std::make_shared<AlignedRows>(1, padded * p), panels_ = (*packed_[0])[0];
    packed_[1] = std::make_shared<AlignedRows>(1, padded), norms_ = (*packed_[1])[0];
    for (Index first = 0; first < padded; first += panel) {
        for (Index j = first; j < first + panel; ++j) {
            const Index centre = std::min(j, width_ - 1);  // spare lanes repeat the last
            double* out = panels_ + first * p + (j - first);
            double norm = 0.0;
            for (Index f = 0; f < p; ++f) {
                const double value = element(centres, centre, f) - origin_[f];
                out[f * panel] = value;
                norm += value * value;
            }
            norms_[j] = norm;
        }
    }
}

Index Features::block_rows() const {
    if (has_kernel_) return X_.cols >= 64 ? kMostKernelRows : kKernelRows;
    if (X_.col_step != 1) return 1024;  // columns are contiguous: long runs prefetch best
    return std::clamp<Index>(round_up(4096 / (width_ + 1), kMaxLanes), 16, 256);
}

Index Features::tile_width() const { return has_kernel_ ? kTileWidth : std::max<Index>(width_, 1); }

Index Features::loaded_size() const { return block_rows() * (X_.cols + 1); }

Index Features::scratch(Index columns) const {
    return has_kernel_ ? loaded_size() + block_rows() * round_up(columns, table_.panel) : 0;
}

double Features::nanoseconds_each() const { return has_kernel_ ? 1.0 + 0.05 * X_.cols : 0.25; }

bool Features::is_cheaply_symmetric() const {
    const auto is_near = [&](double norm) { return kernel_.gamma * norm <= kNearOrigin; };
    return X_.cols < kExpandFrom &&
           (kernel_.profile != Profile::rbf || std::all_of(norms_, norms_ + width_, is_near));
}

void Features::load(Index first, Index count, double* scratch) const {
    if (!has_kernel_) return;
    double* values = scratch + block_rows();
    for (Index i = 0; i < count; ++i) {
        double norm = 0.0;
        for (Index f = 0; f < X_.cols; ++f) {
            double value = element(X_, first + i, f);
            if (shift_) value -= shift_[f];
            if (scale_) value *= scale_[f];
            value -= origin_[f];
            *values++ = value;
            norm += value * value;
        }
        scratch[i] = norm;
    }
}

Points Features::loaded(Index count, const double* scratch) const {
    return {scratch + block_rows(), scratch, count, X_.cols};
}

Points Features::centres(Index begin, Index count) const {
    return {panels_ + begin * X_.cols, norms_ + begin, count, X_.cols};
}

void Features::write_tile(Index count, Index begin, Index columns, double* scratch,
                          double* const* lines) const {
    table_.gram(kernel_, loaded(count, scratch), centres(begin, columns), scratch + loaded_size(),
                columns, lines);
}

Matrix Features::tile(Index first, Index count, Index begin, Index columns, double* scratch) const {
    if (!has_kernel_) return row_range(X_, first, count);
    const Index step = round_up(columns, table_.panel);
    double* out = scratch + loaded_size();
    for (Index done = 0; done < columns; done += kTileWidth) {
        const Points some = centres(begin + done, std::min(kTileWidth, columns - done));
        table_.gram(kernel_, loaded(count, scratch), some, out + done, step, nullptr);
    }
    return {out, count, columns, step, 1, false};
}

}  // namespace popm
