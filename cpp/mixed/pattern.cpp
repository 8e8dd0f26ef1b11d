#include "pattern.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <stdexcept>

namespace popm::mixed {
namespace {

// A run this long repays the start of a task, and its rows stay in the level 2 cache.
constexpr Index kRowsInRun = 1024;

void expect(bool holds) {
    if (!holds) throw std::invalid_argument("columns are not in the order of nested terms");
}

Entry as_entry(std::size_t count) {
    if (count >= static_cast<std::size_t>(std::numeric_limits<Entry>::max())) {
        throw std::length_error("the random terms have more than 2**31 entries");
    }
    return static_cast<Entry>(count);
}

}  // namespace

Pattern::Pattern(const std::int32_t* given, Index all_rows, Index row_width, Index row_heads,
                 bool one_run)
    : rows(all_rows), width(row_width), heads(row_heads), index(given, given + rows * width) {
    expect(rows >= 1 && heads >= 1 && heads <= width);
    as_entry(index.size());
    sparse = 0;
    for (Index i = 0; i < rows; ++i)
        sparse = std::max(sparse, Index{given[i * width + heads - 1]} + 1);
    size = Index{*std::max_element(index.begin(), index.end())} + 1;
    expect(size <= rows * width);
    for (const std::int32_t* row = given; row < given + rows * width; row += width) {
        for (Index k = 0; k < width; ++k) {
            expect(row[k] > (k ? row[k - 1] : -1) && (row[k] < sparse) == (k < heads));
        }
    }
    find_fill();
    cut_runs(one_run ? rows : std::max(kRowsInRun, rows / tasks_for(rows)));
    list_couplings();
}

bool Pattern::has_small_groups() const {
    if (width > 2 || heads < width || size % width) return false;
    for (Index i = 0; i < rows; ++i) {
        if (index[i * width] % width || index[(i + 1) * width - 1] - index[i * width] >= width)
            return false;
        if (i && index[i * width] < index[(i - 1) * width]) return false;
    }
    return true;
}

// A column's entries are the union of those of its children: the elements whose first head it is.
void Pattern::find_fill() {
    Buffer<Entry> youngest(sparse, -1), elder(rows + sparse), place(size, -1);
    const auto adopt = [&](Index element, Entry parent) {
        elder[element] = youngest[parent];
        youngest[parent] = static_cast<Entry>(element);
    };
    const auto entries = [&](Index element) -> std::pair<Index, Index> {
        if (element < rows) return {element * width, (element + 1) * width};
        return {columns[element - rows].diagonal + 1, columns[element - rows].end};
    };
    for (Index i = rows - 1; i >= 0; --i) adopt(i, index[i * width]);
    columns.resize(sparse);
    up.resize(index.size());
    for (Index j = 0; j < sparse; ++j) {
        expect(youngest[j] >= 0);
        const Entry first = as_entry(index.size());
        for (Entry child = youngest[j]; child >= 0; child = elder[child]) {
            for (auto [e, end] = entries(child); e < end; ++e) {
                const Entry column = index[e];
                if (place[column] >= first) continue;
                place[column] = first;
                index.push_back(column);
            }
        }
        std::sort(index.begin() + first, index.end());
        Column& column = columns[j] = {first, first, as_entry(index.size())};
        for (Entry e = first; e < column.end; ++e) {
            place[index[e]] = e;
            column.tail += index[e] < sparse;
        }
        for (Entry child = youngest[j]; child >= 0; child = elder[child]) {
            const auto [begin, end] = entries(child);
            for (Index e = begin; e < end; ++e) up[e] = place[index[e]];
            // Terms nest if each child has all of its parent's heads.
            const Index tail = child < rows ? begin + heads : columns[child - rows].tail;
            expect(tail - begin == column.tail - first);
        }
        up.resize(index.size());
        if (column.tail > first + 1) adopt(rows + j, index[first + 1]);
    }
}

void Pattern::cut_runs(Index length) {
    Buffer<Entry> least(rows + 1, Entry(sparse));  // the first column of this and all later rows
    for (Index i = rows - 1; i >= 0; --i) least[i] = std::min(least[i + 1], index[i * width]);
    Run run{0, 0, 0, 0};
    for (Index i = 0; i < rows; ++i) {
        if (least[i] >= run.end_column && i - run.first_row >= length) {
            runs.push_back(run);
            run = {i, i, run.end_column, run.end_column};
        }
        run.end_row = i + 1;
        run.end_column = std::max(run.end_column, Index{index[i * width + heads - 1]} + 1);
    }
    runs.push_back(run);
}

void Pattern::list_couplings() {
    first_user.assign(tail_size() + 1, 0);
    std::vector<Index> reach(tail_size(), 0);
    Entry entries = 0;
    const auto list = [&](Index element, Index tail, Index end) {
        if (end - tail < 2) return;
        couplings.push_back({Entry(element), Entry(tail), Entry(end), entries});
        entries += Entry(end - tail);
        for (Index e = tail; e < end; ++e) ++first_user[index[e] - sparse + 1];
        Index& last = reach[index[tail] - sparse];
        last = std::max(last, index[end - 1] - sparse);
    };
    for (Index i = 0; i < rows; ++i) list(i, i * width + heads, (i + 1) * width);
    for (Index j = 0; j < sparse; ++j) list(rows + j, columns[j].tail, columns[j].end);
    std::partial_sum(first_user.begin(), first_user.end(), first_user.begin());
    users.resize(entries);
    std::vector<Entry> next = first_user;
    each_coupling(0, 1, [&](Index k, const Coupling& c) {
        for (Entry e = c.tail; e < c.end; ++e) users[next[index[e] - sparse]++] = {Entry(k), e};
    });
    components = {0};
    for (Index c = 0, last = 0; c < tail_size(); ++c) {
        last = std::max(last, reach[c]);
        if (last <= c) components.push_back(c + 1);
    }
}

}  // namespace popm::mixed
