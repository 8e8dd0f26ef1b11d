#include <cstdio>
#include <cstring>
#include <random>

#include "check.h"
#include "runtime/dispatch.h"

namespace check {
namespace {

int passed = 0, failed = 0;

// As Ctrl-C does: the poll throws while other threads are at work.
void interruption() {
    struct Stop {};
    const Team team{3, [] { throw Stop{}; }};
    const Index rows = 200000;
    const Table X(rows, 2), centres(20000, 2);
    const Features kernel(X.view(), nullptr, nullptr, {Profile::rbf, 1.0, 0.0, 1}, centres.view());
    const Values coef = uniform(centres.rows, -1, 1);
    Values out = unwritten(rows);
    bool stopped = false;
    try {
        multiply(team, kernel, 1, coef.data(), out.data());
    } catch (const Stop&) {
        stopped = true;
    }
    expect_true("a poll that throws abandons the work", stopped && std::isnan(out.back()));
}

}  // namespace

Values uniform(Index count, double low, double high) {
    static std::mt19937_64 bits(0);
    Values values(count);
    for (double& value : values) value = low + (high - low) * 0x1p-53 * double(bits() >> 11);
    return values;
}

void expect_true(const std::string& what, bool holds) {
    ++(holds ? passed : failed);
    if (!holds && failed <= 20) std::printf("FAILED %s\n", what.c_str());
}

void expect(const std::string& what, const Truth& truth, double tolerance,
            const std::function<Values(const Team&)>& compute) {
    for (const KernelTable* table : runnable_tables()) {
        select_table(table->name);
        const Values alone = compute({1, nullptr}), together = compute({3, nullptr});
        std::string problem = alone.size() == truth.size() ? "" : "wrong size";
        for (std::size_t i = 0; problem.empty() && i < truth.size(); ++i) {
            if (!(std::abs(alone[i] - truth[i]) <= tolerance * (1 + std::abs(truth[i])))) {
                problem = "element " + std::to_string(i) + " is wrong";
            } else if (std::memcmp(&alone[i], &together[i], sizeof(double)) != 0) {
                problem = "element " + std::to_string(i) + " depends on the threads";
            }
        }
        expect_true(what + " on " + table->name + ": " + problem, problem.empty());
    }
}

Table::Table(Index row_count, Index col_count, Storage storage)
    : rows(row_count),
      cols(col_count),
      single_(storage == Storage::single_rows || storage == Storage::single_columns),
      doubles_(uniform(rows * cols, -1, 1)) {
    const bool by_rows = storage == Storage::rows || storage == Storage::single_rows || rows < 2;
    row_step_ = by_rows ? cols : 1;
    col_step_ = by_rows ? 1 : rows;
    if (!single_) return;
    floats_.assign(doubles_.begin(), doubles_.end());
    doubles_.assign(floats_.begin(), floats_.end());
}

Matrix Table::view() const {
    const void* data = single_ ? static_cast<const void*>(floats_.data()) : doubles_.data();
    return {data, rows, cols, row_step_, col_step_, single_};
}

}  // namespace check

// With an argument, only says which instruction sets would be used.
int main(int count, char**) {
    std::printf("instruction sets:");
    for (const auto* table : popm::runnable_tables()) std::printf(" %s", table->name);
    std::printf("\n");
    if (count > 1) return 0;
    check::interruption();
    check::features();
    check::losses();
    check::cuts();
    check::linear();
    std::printf("%d passed, %d failed\n", check::passed, check::failed);
    return check::failed != 0;
}
