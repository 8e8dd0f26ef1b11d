// Where the entries of H = I + A' W A and of its factor lie.
//
// Each row of A has `width` entries, in ascending columns. The first `heads` belong to terms that
// nest, finest first. Their columns come before all others and are eliminated sparsely. The rest,
// the tail, is left with a Schur complement S that is dense within each connected component.
//
// A row of A and an eliminated column of the factor both add a multiple of v v' to what remains.
// So both are kept alike, as elements: the rows first, then the sparse columns.
#pragma once

#include <algorithm>
#include <type_traits>

#include "../runtime/threads.h"
#include "buffer.h"

namespace popm::mixed {

using Entry = std::int32_t;

struct Pattern {
    // `columns` is rows x width. Sparse columns must be sorted by the coarsest head. A run can end
    // only where no later row has a head before an earlier row's.
    Pattern(const std::int32_t* columns, Index rows, Index width, Index heads, bool one_run);

    Index rows, width, heads;
    Index sparse, size;  // columns: those eliminated sparsely, and all

    Buffer<Entry> index;  // each entry's column
    Buffer<Entry> up;     // the entry with the same index in the element's first head

    // A sparse column holds its diagonal, then heads, then tail entries.
    struct Column {
        Entry diagonal, tail, end;
    };
    Buffer<Column> columns;

    // Rows and sparse columns that share no head with any other run's. One task takes a run.
    struct Run {
        Index first_row, end_row, first_column, end_column;
    };
    std::vector<Run> runs;

    // The elements with several tail entries, which alone reach off the diagonal of S. `before`
    // counts the tail entries of earlier ones.
    struct Coupling {
        Entry element, tail, end, before;
    };
    Buffer<Coupling> couplings;

    // The couplings that touch tail column `sparse + c` are users[first_user[c]] onwards.
    struct User {
        Entry coupling, entry;
    };
    Buffer<User> users;
    std::vector<Entry> first_user;

    std::vector<Index> components;  // bounds of the diagonal blocks of S

    Index tail_size() const { return size - sparse; }
    // Whether H is made of blocks of one or two effects, each with its rows side by side.
    bool has_small_groups() const;
    // How many tasks may share `entries`, if each has sums of its own for the whole tail.
    Index tasks_for(Index entries) const {
        return std::clamp<Index>(entries / (2 * tail_size() + 1), 4, most_tasks(4 * tail_size()));
    }
    Job job(double nanoseconds_a_row, Index scratch = 0) const {
        return {static_cast<Index>(runs.size()), nanoseconds_a_row * rows, scratch};
    }

    // Calls visit(number, coupling) for one of `tasks` shares of the couplings, equal in entries.
    template <class Visit>
    void each_coupling(Index task, Index tasks, Visit visit) const {
        const auto start = [&](Index share) {
            const Index entries = static_cast<Index>(users.size()) * share / tasks;
            const auto is_before = [=](const Coupling& c) { return c.before < entries; };
            return std::partition_point(couplings.begin(), couplings.end(), is_before) -
                   couplings.begin();
        };
        for (Index k = start(task), end = start(task + 1); k < end; ++k) visit(k, couplings[k]);
    }

    // Calls work(width, heads), with constants for the commonest shapes so that loops unroll.
    template <class Work>
    void with_shape(Work work) const {
        using One = std::integral_constant<Index, 1>;
        if (width == 1) return work(One{}, One{});
        using Two = std::integral_constant<Index, 2>;
        if (width == 2) return heads == 1 ? work(Two{}, One{}) : work(Two{}, Two{});
        work(width, heads);
    }

  private:
    void find_fill();
    void cut_runs(Index length);
    void list_couplings();
};

}  // namespace popm::mixed
