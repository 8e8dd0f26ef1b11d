// The rows' part of a LinearPass; likelihood/linear.h states the model.
//
// Work is done on lines: one quantity for a block of rows.
#pragma once

#include "../likelihood/linear.h"
#include "products.h"
#include "structures.h"

namespace popm {
namespace {

class LinearBlock {
  public:
    LinearBlock(const LinearPass& pass, double* scratch)
        : pass_(pass),
          model_(pass.model),
          first_size_(model_.first_size()),
          later_size_(model_.later_size()),
          scales_(model_.spread.cols),
          last_(model_.steps()),
          steps_size_(model_.steps_size()),
          size_(model_.size()),
          first_(scratch),
          later_(first_ + first_size_ * kLine),
          spread_(later_ + later_size_ * kLine),
          steps_(spread_ + scales_ * kLine),
          cuts_(steps_ + last_ * kLine),
          by_step_(cuts_ + last_ * kLine),
          own_(by_step_ + last_ * kLine),
          pair_(own_ + last_ * kLine),
          with_scale_(pair_ + last_ * kLine),
          masses_(with_scale_ + last_ * kLine),
          scores_(masses_ + (last_ + 1) * kLine) {}

    // Adds the rows from `row` up to `end` to the sums' lower triangles.
    void add(Index row, Index end, double* sums) {
        while (choose(row, end)) {
            pack();
            find_cuts();
            sums[0] += model_.structure != Structure::cumulative ? differentiate_other()
                       : pass_.order > 1                         ? differentiate<2>()
                                                                 : differentiate<1>();
            if (scales_) chain_scale();
            add_gradient(sums + 1);
            if (pass_.order > 1) add_information(sums + 1 + size_);
            if (pass_.meat_weights) add_meat(sums + 1 + size_ + size_ * size_);
        }
    }

  private:
    static constexpr Index kRows = LinearPass::kRows, kLine = LinearPass::kLine;
    using Terms = double[kTerms[2]][kRows];

    // Calls work(i) for the first row of each vector.
    template <class Work>
    POPM_INLINE void each(Work work) const {
        for (Index i = 0, count = count_; i < count; i += kLanes) work(i);
    }

    void fill(double* line, double value) const {
        each([=](Index i) { store(line + i, splat(value)); });
    }

    void multiply(const double* from, Index count, const double* factors, double* to) const {
        for (Index at = 0; at < count * kLine; at += kLine) {
            each([=](Index i) { store(to + at + i, load(from + at + i) * load(factors + i)); });
        }
    }

    Matrix lines(const double* data, Index count) const {
        return {data, count_, count, 1, kLine, false};
    }

    // The next rows with weight, filled up to whole vectors with rows of weight 0.
    bool choose(Index& row, Index end) {
        const double* weights = model_.targets.weights;
        Index count = 0, next = row;
        for (; next < end && count < kRows; ++next) {
            const double weight = weights ? weights[next] : 1.0;
            rows_[count] = next;
            weight_[count] = weight;
            count += weight != 0.0;
        }
        row = next;
        for (chosen_ = count_ = count; count_ % kMaxLanes; ++count_) {
            rows_[count_] = rows_[0];
            weight_[count_] = 0.0;
        }
        return count > 0;
    }

    // A line of the chosen rows' `column[row * step]`, times `factor` after `shift`. It asks for as
    // much memory at `ahead` as it reads.
    template <class T>
    void take(const T* column, Index step, double* out, double shift = 0.0, double factor = 1.0,
              const T* ahead = nullptr) const {
        const Index* rows = rows_;
        const bool in_order = chosen_ == count_ && rows[chosen_ - 1] - rows[0] == chosen_ - 1;
        const T* from = column + rows[0] * step;
        const auto put = [=](Index i, Vec value) {
            store(out + i, (value - shift) * factor);
            if (ahead && i % kMaxLanes == 0) prefetch<false>(ahead, i * Index{sizeof(T)});
        };
        if (in_order && step == 1) return each([=](Index i) { put(i, load(from + i)); });
        each([=](Index i) {
            put(i, in_order
                       ? gather([=](Index j) -> double { return from[(i + j) * step]; })
                       : gather([=](Index j) -> double { return column[rows[i + j] * step]; }));
        });
    }

    // (centre - X) * scale, or without those, X.
    template <class T>
    void take_columns(const Matrix& X, const double* centre, const double* scale,
                      double* out) const {
        const Index next = rows_[chosen_ - 1] + 1;
        const T* data = static_cast<const T*>(X.data);
        for (Index j = 0; j < X.cols; ++j) {
            const Index ahead = next * X.row_step + j * (X.row_step == 1 ? X.col_step : kRows);
            take(data + j * X.col_step, X.row_step, out + j * kLine, centre ? centre[j] : 0.0,
                 scale ? -scale[j] : 1.0, next + kRows < X.rows ? data + ahead : nullptr);
        }
    }

    // What each parameter of the first step multiplies, each of a later one, and each of the scale.
    void pack() {
        fill(first_, 1.0);
        fill(later_, 1.0);
        model_.X.single
            ? take_columns<float>(model_.X, model_.centre, model_.scale, first_ + kLine)
            : take_columns<double>(model_.X, model_.centre, model_.scale, first_ + kLine);
        take_columns<double>(model_.nominal, nullptr, nullptr, later_ + kLine);
        take_columns<double>(model_.spread, nullptr, nullptr, spread_);
    }

    void find_cuts() {
        for (Index k = 0; k < last_; ++k) fill(steps_ + k * kLine, 0.0);
        if (model_.offset) take(model_.offset, 1, steps_, 0.0, -1.0);
        product<true>(lines(first_, first_size_), nullptr, 1, pass_.point, 0, steps_, 0);
        product<true>(lines(later_, later_size_), nullptr, last_ - 1, pass_.point + first_size_,
                      later_size_, steps_ + kLine, kLine);
        if (scales_) {
            fill(precision_, 0.0);
            product<true>(lines(spread_, scales_), nullptr, 1, pass_.point + steps_size_, 0,
                          precision_, 0);
            each([&](Index i) { store(precision_ + i, exp_one(-load(precision_ + i))); });
            multiply(steps_, last_, precision_, steps_);
        }
        each([steps = steps_, cuts = cuts_, end = last_ * kLine](Index i) {
            Vec cut = splat(0.0);
            for (Index at = i; at < end; at += kLine) store(cuts + at, cut += load(steps + at));
        });
    }

    // The terms of each row's class in `ranks` or, without them, of class `c`.
    void find_terms(const double* ranks, Index c, Terms& terms) const {
        alignas(64) double lower[kRows], upper[kRows], width[kRows];
        const Index from = ranks ? 0 : c, to = ranks ? last_ : c;
        each([&](Index i) {
            const Vec rank = ranks ? load(ranks + i) : splat(static_cast<double>(c));
            Vec a = splat(-HUGE_VAL), b = splat(HUGE_VAL), between = b;
            for (Index k = from, at = k * kLine + i; k <= to; ++k, at += kLine) {
                const Mask own = rank == static_cast<double>(k);
                if (k > 0) a = own ? load(cuts_ + at - kLine) : a;
                if (k < last_) b = own ? load(cuts_ + at) : b;
                if (k > 0 && k < last_) between = own ? load(steps_ + at) : between;
            }
            store(lower + i, a), store(upper + i, b), store(width + i, between);
        });
        log_mass(model_.link, {lower, upper, width, count_}, pass_.order, terms[0], kRows);
    }

    // A step moves the upper cut of its own class, and both cuts of each class above. So between
    // two steps the information, `pair`, depends only on the later. Returns the value.
    template <int order>
    double differentiate() {
        const Targets targets = model_.targets;
        alignas(64) Terms terms;
        // A row's rank or its share, and its derivatives by a shift of the classes so far.
        alignas(64) double given[kRows], slope[kRows], bend[kRows];
        const Vec zero = splat(0.0);
        Vec value = zero;
        fill(slope, 0.0);
        fill(bend, 0.0);
        if (targets.labels) {
            for (Index i = 0; i < count_; ++i) given[i] = targets.labels[rows_[i]];
            find_terms(given, 0, terms);
        }
        for (Index c = last_; c >= 0; --c) {
            if (targets.shares) {
                take(targets.shares + c * targets.col_step, targets.row_step, given);
                find_terms(nullptr, c, terms);
            }
            double *by_step = by_step_ + c * kLine, *own = own_ + c * kLine;
            double* pair = pair_ + c * kLine;
            const bool has_step = c < last_;
            each([&](Index i) POPM_INLINED {
                const Vec row = load(given + i), weight = load(weight_ + i);
                const Vec mass = targets.shares                  ? row * weight
                                 : row == static_cast<double>(c) ? weight
                                                                 : zero;
                const auto term = [&](Term which) POPM_INLINED {
                    return mass != 0.0 ? mass * load(terms[which] + i) : zero;
                };
                value += term(kLog);
                if (has_step) store(by_step + i, load(slope + i) + term(kU));
                add_to(slope + i, term(kS));
                if (order < 2) return;
                if (has_step) {
                    // For a width below 1e-154, UU = -U^2 overflows before it meets its tiny mass.
                    const Vec curvature = load(bend + i) - term(kUU);
                    store(own + i,
                          curvature == HUGE_VAL ? term(kU) * load(terms[kU] + i) : curvature);
                    store(pair + i, load(bend + i) - term(kSU));
                }
                add_to(bend + i, -term(kSS));
            });
        }
        return total(value);
    }

    // The same for the other structures. With no scale, its lines serve the adjacent one.
    double differentiate_other() {
        const Targets targets = model_.targets;
        for (Index i = 0; targets.labels && i < count_; ++i) masses_[i] = targets.labels[rows_[i]];
        for (Index c = 0; targets.shares && c <= last_; ++c) {
            take(targets.shares + c * targets.col_step, targets.row_step, masses_ + c * kLine);
        }
        const auto mass_at = [&](Index i) POPM_INLINED {
            return [&, i](Index c) POPM_INLINED -> Vec {
                const Vec weight = load(weight_ + i);
                if (targets.shares) return weight * load(masses_ + c * kLine + i);
                return load(masses_ + i) == static_cast<double>(c) ? weight : splat(0.0);
            };
        };
        const StepLines at{last_, cuts_, by_step_, own_, pair_, steps_, with_scale_};
        Vec value = splat(0.0);
        if (model_.structure == Structure::adjacent) {
            each([&](Index i) { value += adjacent_rows(at, i, mass_at(i)); });
            return total(value);
        }
        Links::with(model_.link, [&](auto link) {
            using Own = decltype(link);
            each(
                [&](Index i) { value += sequential_rows<Own>(at, i, targets.labels, mass_at(i)); });
        });
        return total(value);
    }

    // From the derivatives by the scaled steps, those by the steps and by the log of the scale.
    void chain_scale() {
        each([&](Index i) {
            const Vec precision = load(precision_ + i);
            Vec by_scale = splat(0.0), own_scale = by_scale;
            Vec above = by_scale;  // the sum of pair * step over the later steps
            for (Index at = (last_ - 1) * kLine + i; at >= 0; at -= kLine) {
                const Vec step = load(steps_ + at), slope = load(by_step_ + at);
                by_scale -= slope * step;
                store(by_step_ + at, slope * precision);
                if (pass_.order < 2) continue;
                const Vec own = load(own_ + at), pair = load(pair_ + at);
                const Vec bend = pair * (load(cuts_ + at) - step) + own * step + above;
                above += pair * step;
                own_scale += (bend - slope) * step;
                store(with_scale_ + at, (slope - bend) * precision);
                store(own_ + at, own * precision * precision);
                store(pair_ + at, pair * precision * precision);
            }
            store(by_scale_ + i, by_scale);
            store(own_scale_ + i, own_scale);
        });
    }

    void add_gradient(double* out) const {
        product<false>(lines(first_, first_size_), nullptr, 1, by_step_, 0, out, 0);
        product<false>(lines(later_, later_size_), nullptr, last_ - 1, by_step_ + kLine, kLine,
                       out + first_size_, later_size_);
        product<false>(lines(spread_, scales_), nullptr, 1, by_scale_, 0, out + steps_size_, 0);
    }

    // out[j, k] += sum of weights * left[j] * right[k]; without `right`, for left[k] up to k = j.
    void add_products(const double* left, Index left_count, const double* weights, double* out,
                      const double* right = nullptr, Index right_count = 0) const {
        constexpr Index kPair = 2;  // the products' kernel works on two lines at a time
        alignas(64) double weighted[kPair * kLine];
        for (Index j = 0; j < left_count; j += kPair) {
            const Index some = least(kPair, left_count - j);
            multiply(left + j * kLine, some, weights, weighted);
            product<false>(right ? lines(right, right_count) : lines(left, j + some), nullptr, some,
                           weighted, kLine, out + j * size_, size_);
        }
    }

    void add_information(double* out) const {
        const Index first = first_size_, later = later_size_;
        double* scale_rows = out + steps_size_ * size_;
        add_products(first_, first, own_, out);
        add_products(spread_, scales_, with_scale_, scale_rows, first_, first);
        add_products(spread_, scales_, own_scale_, scale_rows + steps_size_);
        for (Index k = 1, at = first; k < last_; ++k, at += later) {
            double* row = out + at * size_;
            // With the first step and the second, whose lines follow on. Unless the structure is
            // adjacent, the driver copies the rest.
            const bool repeats = model_.structure != Structure::adjacent;
            add_products(later_, later, pair_ + k * kLine, row, first_,
                         first + (repeats && k > 1) * later);
            for (Index j = 1; !repeats && j < k; ++j) {
                alignas(64) double between[kRows];
                each([&](Index i) {
                    const Vec less =
                        load(steps_ + j * kLine + i) * load(with_scale_ + k * kLine + i);
                    store(between + i, load(pair_ + k * kLine + i) - less);
                });
                add_products(later_, later, between, row + first + (j - 1) * later, later_, later);
            }
            add_products(later_, later, own_ + k * kLine, row + at);
            add_products(spread_, scales_, with_scale_ + k * kLine, scale_rows + at, later_, later);
        }
    }

    void add_meat(double* out) {
        multiply(first_, first_size_, by_step_, scores_);
        for (Index k = 1, at = first_size_; k < last_; ++k, at += later_size_) {
            multiply(later_, later_size_, by_step_ + k * kLine, scores_ + at * kLine);
        }
        multiply(spread_, scales_, by_scale_, scores_ + steps_size_ * kLine);
        alignas(64) double weights[kRows];
        take(pass_.meat_weights, 1, weights);
        add_products(scores_, size_, weights, out);
    }

    const LinearPass& pass_;
    const LinearModel& model_;
    const Index first_size_, later_size_, scales_, last_, steps_size_, size_;
    double *const first_, *const later_, *const spread_, *const steps_, *const cuts_;
    double *const by_step_, *const own_, *const pair_, *const with_scale_;
    double *const masses_, *const scores_;
    Index rows_[kRows], chosen_ = 0, count_ = 0;
    alignas(64) double weight_[kRows], precision_[kRows], by_scale_[kRows], own_scale_[kRows];
};

void linear_rows(const LinearPass& pass, Index begin, Index end, double* scratch, double* sums) {
    LinearBlock(pass, scratch).add(begin, end, sums);
}

}  // namespace
}  // namespace popm
