#include "linear.h"

#include <algorithm>
#include <cmath>

#include "../runtime/dispatch.h"

namespace popm {
namespace {

// Work is done on lines: one quantity for a block of rows. Some thirty lines fit the nearest cache,
// and the padding keeps them from sharing its sets.
constexpr Index kRows = 128, kLine = kRows + kMaxLanes;
// The products' kernel works on two lines at a time.
constexpr Index kPair = 2;

class Block {
  public:
    Block(const LinearPass& pass, double* scratch)
        : pass_(pass),
          model_(pass.model),
          first_(scratch),
          later_(first_ + model_.first_size() * kLine),
          steps_(later_ + model_.later_size() * kLine),
          cuts_(steps_ + model_.steps() * kLine),
          by_step_(cuts_ + model_.steps() * kLine),
          own_(by_step_ + model_.steps() * kLine),
          pair_(own_ + model_.steps() * kLine),
          spread_(pair_ + model_.steps() * kLine),
          with_scale_(spread_ + model_.spread.cols * kLine),
          scores_(with_scale_ + model_.steps() * kLine) {}
    static Index scratch(const LinearPass& pass) {
        const LinearModel& m = pass.model;
        const Index scores = pass.meat_weights ? m.size() : 0;
        return (m.first_size() + m.later_size() + m.spread.cols + 6 * m.steps() + scores) * kLine;
    }

    // Adds the rows from `row` up to `end` to the sums' lower triangles.
    void add(Index row, Index end, double* sums) {
        const Index size = model_.size();
        while (choose(row, end)) {
            pack();
            find_cuts();
            sums[0] += differentiate();
            if (model_.spread.cols) chain_scale();
            add_gradient(sums + 1);
            if (pass_.order > 1) add_information(sums + 1 + size);
            if (pass_.meat_weights) add_meat(sums + 1 + size + size * size);
            for (Index k = 0; pass_.by_step && k < model_.steps(); ++k) {
                double* out = pass_.by_step + k * model_.X.rows;
                for (Index i = 0; i < chosen_; ++i) out[rows_[i]] = by_step_[k * kLine + i];
            }
        }
    }

  private:
    // The next rows with weight, filled up to whole vectors with rows of weight 0.
    bool choose(Index& row, Index end) {
        const double* weights = model_.targets.weights;
        Index count = 0;
        for (; row < end && count < kRows; ++row) {
            rows_[count] = row;
            weight_[count] = weights ? weights[row] : 1.0;
            count += weight_[count] != 0.0;
        }
        for (chosen_ = count_ = count; count_ % kMaxLanes; ++count_) {
            rows_[count_] = rows_[0];
            weight_[count_] = 0.0;
        }
        return count > 0;
    }

    // (centre - X) * scale, or without those, X.
    template <class T>
    void copy_columns(const Matrix& X, const double* centre, const double* scale,
                      double* out) const {
        Index starts[kRows];
        for (Index i = 0; i < count_; ++i) starts[i] = rows_[i] * X.row_step;
        for (Index j = 0; j < X.cols; ++j, out += kLine) {
            const T* column = static_cast<const T*>(X.data) + j * X.col_step;
            const double shift = centre ? centre[j] : 0.0, factor = scale ? -scale[j] : 1.0;
            // Rows that follow on in memory are copied a vector at a time.
            const Index run = starts[chosen_ - 1] - starts[0] == chosen_ - 1 ? chosen_ : 0;
            const T* from = column + starts[0];
            for (Index i = 0; i < run; ++i) out[i] = factor * (from[i] - shift);
            for (Index i = run; i < count_; ++i) out[i] = factor * (column[starts[i]] - shift);
        }
    }

    // What each parameter of the first step multiplies, and each of a later one.
    void pack() {
        std::fill_n(first_, count_, 1.0);
        std::fill_n(later_, count_, 1.0);
        model_.X.single
            ? copy_columns<float>(model_.X, model_.centre, model_.scale, first_ + kLine)
            : copy_columns<double>(model_.X, model_.centre, model_.scale, first_ + kLine);
        copy_columns<double>(model_.nominal, nullptr, nullptr, later_ + kLine);
        copy_columns<double>(model_.spread, nullptr, nullptr, spread_);
    }

    Matrix lines(const double* data, Index count) const {
        return {data, count_, count, 1, kLine, false};
    }

    void find_cuts() {
        const Index first = model_.first_size(), later = model_.later_size(), count = count_;
        std::fill_n(steps_, model_.steps() * kLine, 0.0);
        for (Index i = 0; model_.offset && i < count; ++i) steps_[i] = -model_.offset[rows_[i]];
        table_.forward(lines(first_, first), nullptr, 1, pass_.point, 0, steps_, 0);
        table_.forward(lines(later_, later), nullptr, model_.steps() - 1, pass_.point + first,
                       later, steps_ + kLine, kLine);
        if (model_.spread.cols) scale_steps();
        std::copy_n(steps_, count, cuts_);
        for (Index at = kLine; at < model_.steps() * kLine; at += kLine) {
            for (Index i = 0; i < count; ++i)
                cuts_[at + i] = cuts_[at - kLine + i] + steps_[at + i];
        }
    }

    void scale_steps() {
        double exponent[kRows] = {};
        table_.forward(lines(spread_, model_.spread.cols), nullptr, 1,
                       pass_.point + model_.steps_size(), 0, exponent, 0);
        for (Index i = 0; i < count_; ++i) exponent[i] = -exponent[i];
        table_.elementary(Elementary::exp, exponent, precision_, count_);
        multiply(steps_, model_.steps(), precision_, steps_);
    }

    // From the derivatives by the scaled steps, those by the steps and by the log of the scale.
    void chain_scale() {
        const Index count = count_;
        double above[kRows] = {};  // the sum of pair * step over the later steps
        std::fill_n(by_scale_, count, 0.0);
        std::fill_n(own_scale_, count, 0.0);
        for (Index at = (model_.steps() - 1) * kLine; at >= 0; at -= kLine) {
            const double *step = steps_ + at, *cut = cuts_ + at;
            double *slope = by_step_ + at, *own = own_ + at, *pair = pair_ + at;
            for (Index i = 0; pass_.order > 1 && i < count; ++i) {
                const double bend = pair[i] * (cut[i] - step[i]) + own[i] * step[i] + above[i];
                above[i] += pair[i] * step[i];
                own_scale_[i] += (bend - slope[i]) * step[i];
                with_scale_[at + i] = (slope[i] - bend) * precision_[i];
                own[i] *= precision_[i] * precision_[i];
                pair[i] *= precision_[i] * precision_[i];
            }
            for (Index i = 0; i < count; ++i) by_scale_[i] -= slope[i] * step[i];
            multiply(slope, 1, precision_, slope);
        }
    }

    // The terms of the class that `class_of` gives each row.
    template <class ClassOf>
    void find_terms(ClassOf class_of, double (&terms)[kTerms[2]][kRows]) const {
        double lower[kRows], upper[kRows], width[kRows];
        const Index last = model_.steps();
        for (Index i = 0; i < count_; ++i) {
            // Chosen by index, since a branch on the class would be mispredicted.
            const Index c = class_of(i), at = std::min(c, last - 1) * kLine + i;
            constexpr double kEnd[] = {0.0, HUGE_VAL};
            lower[i] = cuts_[std::max<Index>(c - 1, 0) * kLine + i] - kEnd[c == 0];
            upper[i] = cuts_[at] + kEnd[c == last];
            width[i] = steps_[at] + kEnd[(c == 0) | (c == last)];
        }
        table_.log_mass(model_.link, {lower, upper, width, count_}, pass_.order, terms[0], kRows);
    }

    // A step moves the upper cut of its own class, and both cuts of each class above. So between
    // two steps the information, `pair`, depends only on the later. Returns the value.
    double differentiate() {
        const Targets& targets = model_.targets;
        const Index count = count_, last = model_.steps();
        double terms[kTerms[2]][kRows], mass[kRows], label[kRows];
        double value[kRows] = {}, slope[kRows] = {}, bend[kRows] = {};
        if (targets.labels) {
            for (Index i = 0; i < count; ++i) label[i] = targets.labels[rows_[i]];
            find_terms([&](Index i) { return Index{targets.labels[rows_[i]]}; }, terms);
        }
        for (Index c = last; c >= 0; --c) {
            if (targets.labels) {
                const auto own = static_cast<double>(c);
                for (Index i = 0; i < count; ++i)
                    mass[i] = unless_zero(label[i] == own, weight_[i]);
            } else {
                const double* shares = targets.shares + c * targets.col_step;
                for (Index i = 0; i < count; ++i)
                    mass[i] = weight_[i] * shares[rows_[i] * targets.row_step];
                find_terms([c](Index) { return c; }, terms);
            }
            const auto term = [&](Term which, Index i) {
                return mass[i] * unless_zero(mass[i] != 0.0, terms[which][i]);
            };
            double *by_step = by_step_ + c * kLine, *own = own_ + c * kLine,
                   *pair = pair_ + c * kLine;
            for (Index i = 0; c < last && i < count; ++i) by_step[i] = slope[i] + term(kU, i);
            for (Index i = 0; i < count; ++i) value[i] += term(kLog, i), slope[i] += term(kS, i);
            if (pass_.order < 2) continue;
            for (Index i = 0; c < last && i < count; ++i) {
                own[i] = bend[i] - term(kUU, i);
                pair[i] = bend[i] - term(kSU, i);
            }
            // For a width below 1e-154, UU = -U^2 overflows before it meets its tiny mass.
            for (Index i = 0; targets.shares && c < last && i < count; ++i) {
                if (own[i] == HUGE_VAL) own[i] = term(kU, i) * terms[kU][i];
            }
            for (Index i = 0; i < count; ++i) bend[i] -= term(kSS, i);
        }
        double sum = 0.0;
        table_.backward(lines(first_, 1), nullptr, 1, value, 0, &sum, 0);
        return sum;
    }

    static double unless_zero(bool keep, double value) { return keep ? value : 0.0; }

    void add_gradient(double* out) const {
        const Index first = model_.first_size(), later = model_.later_size();
        table_.backward(lines(first_, first), nullptr, 1, by_step_, 0, out, 0);
        table_.backward(lines(later_, later), nullptr, model_.steps() - 1, by_step_ + kLine, kLine,
                        out + first, later);
        table_.backward(lines(spread_, model_.spread.cols), nullptr, 1, by_scale_, 0,
                        out + model_.steps_size(), 0);
    }

    void multiply(const double* from, Index count, const double* factors, double* to) const {
        for (Index at = 0; at < count * kLine; at += kLine) {
            for (Index i = 0; i < count_; ++i) to[at + i] = from[at + i] * factors[i];
        }
    }

    // out[j, k] += sum of weights * left[j] * right[k]; without `right`, for left[k] up to k = j.
    void add_products(const double* left, Index left_count, const double* weights, double* out,
                      const double* right = nullptr, Index right_count = 0) const {
        const Index size = model_.size();
        double weighted[kPair * kLine];
        for (Index j = 0; j < left_count; j += kPair) {
            const Index some = std::min(kPair, left_count - j);
            multiply(left + j * kLine, some, weights, weighted);
            table_.backward(right ? lines(right, right_count) : lines(left, j + some), nullptr,
                            some, weighted, kLine, out + j * size, size);
        }
    }

    void add_information(double* out) const {
        const Index first = model_.first_size(), later = model_.later_size();
        const Index scales = model_.spread.cols;
        double* scale_rows = out + model_.steps_size() * model_.size();
        add_products(first_, first, own_, out);
        add_products(spread_, scales, with_scale_, scale_rows, first_, first);
        add_products(spread_, scales, own_scale_, scale_rows + model_.steps_size());
        for (Index k = 1, at = first; k < model_.steps(); ++k, at += later) {
            double* row = out + at * model_.size();
            // With the first step and the second, whose lines follow on; finish copies the others.
            add_products(later_, later, pair_ + k * kLine, row, first_, first + (k > 1) * later);
            add_products(later_, later, own_ + k * kLine, row + at);
            add_products(spread_, scales, with_scale_ + k * kLine, scale_rows + at, later_, later);
        }
    }

    void add_meat(double* out) {
        const Index first = model_.first_size(), later = model_.later_size();
        multiply(first_, first, by_step_, scores_);
        for (Index k = 1, at = first; k < model_.steps(); ++k, at += later) {
            multiply(later_, later, by_step_ + k * kLine, scores_ + at * kLine);
        }
        multiply(spread_, model_.spread.cols, by_scale_, scores_ + model_.steps_size() * kLine);
        double weights[kRows];
        for (Index i = 0; i < count_; ++i) weights[i] = pass_.meat_weights[rows_[i]];
        add_products(scores_, model_.size(), weights, out);
    }

    const KernelTable& table_ = active_table();
    const LinearPass& pass_;
    const LinearModel& model_;
    double *first_, *later_, *steps_, *cuts_, *by_step_, *own_, *pair_;
    double *spread_, *with_scale_, *scores_;
    Index rows_[kRows], chosen_ = 0, count_ = 0;
    double weight_[kRows], precision_[kRows], by_scale_[kRows], own_scale_[kRows];
};

// Completes the matrices among the sums.
void finish(const LinearPass& pass, double* sums) {
    const Index size = pass.model.size(), first = pass.model.first_size();
    const Index later = pass.model.later_size();
    double* information = sums + 1 + size;
    for (Index j = first; pass.order > 1 && j < pass.model.steps_size(); ++j) {
        double* row = information + j * size;
        for (Index k = first + later; k < j - (j - first) % later; ++k) row[k] = row[k - later];
    }
    for (double* matrix = information; matrix < sums + pass.sums(); matrix += size * size) {
        for (Index j = 0; j < size; ++j) {
            for (Index k = 0; k < j; ++k) matrix[k * size + j] = matrix[j * size + k];
        }
    }
}

}  // namespace

Index LinearPass::sums() const {
    const Index size = model.size();
    return 1 + size + ((order > 1) + (meat_weights != nullptr)) * size * size;
}

Index LinearPass::scratch() const { return Block::scratch(*this); }

double LinearPass::nanoseconds() const {
    const Index classes = model.targets.labels ? 1 : model.targets.classes;
    return model.X.rows * (15.0 * classes + model.size() + 0.04 * sums());
}

void LinearPass::on_team(const Team& team, double* out) const {
    // Each task holds all the sums, so wide models get few tasks: 32 MiB of sums, or two tasks.
    const Runs runs(model.X.rows, 4 * kRows, std::clamp<Index>((Index{1} << 22) / sums(), 2, 64));
    sum_tasks(team, {runs.count, nanoseconds(), scratch()}, sums(), out,
              [&](Index run, double* own, double* part) {
                  Block(*this, own).add(runs.begin(run), runs.end(run), part);
              });
    finish(*this, out);
}

void LinearPass::alone(double* own, double* out) const {
    std::fill_n(out, sums(), 0.0);
    Block(*this, own).add(0, model.X.rows, out);
    finish(*this, out);
}

}  // namespace popm
