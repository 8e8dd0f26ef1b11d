#include "dispatch.h"

#include <atomic>
#include <stdexcept>

namespace popm {

extern const KernelTable scalar_table, baseline_table, avx2_table, avx512_table, generic8_table;

std::vector<const KernelTable*> runnable_tables() {
    std::vector<const KernelTable*> tables;
#if defined(__GNUC__) && defined(__x86_64__)
    __builtin_cpu_init();
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) {
        tables.push_back(&avx512_table);
    }
    if (avx2) tables.push_back(&avx2_table);
#endif
#if defined(__GNUC__)
    tables.push_back(&baseline_table);
#endif
#if defined(POPM_GENERIC8)
    tables.push_back(&generic8_table);
#endif
    tables.push_back(&scalar_table);
    return tables;
}

namespace {

std::atomic<const KernelTable*>& active() {
    static std::atomic<const KernelTable*> table{runnable_tables().front()};
    return table;
}

}  // namespace

const KernelTable& active_table() { return *active().load(); }

void select_table(const std::string& name) {
    std::string names;
    for (const KernelTable* table : runnable_tables()) {
        if (name == table->name) return active().store(table);
        names += (names.empty() ? "" : ", ") + std::string(table->name);
    }
    throw std::invalid_argument("POPM_ISA='" + name + "' cannot run here; choose from " + names);
}

}  // namespace popm
