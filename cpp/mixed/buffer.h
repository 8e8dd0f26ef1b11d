// Vectors with an entry for each row or effect, which large fits read in no order.
#pragma once

#include <cstdint>
#include <vector>

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace popm::mixed {

// As numpy does. With small pages, most reads of a long vector would miss the processor's table of
// addresses, and its first use would take a fault every few hundred entries.
inline void ask_for_huge_pages([[maybe_unused]] void* first, [[maybe_unused]] void* last) {
#if defined(MADV_HUGEPAGE)
    constexpr std::uintptr_t kPage = 1 << 21;
    const auto begin = (reinterpret_cast<std::uintptr_t>(first) + kPage - 1) / kPage * kPage;
    const auto end = reinterpret_cast<std::uintptr_t>(last) / kPage * kPage;
    if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

template <class T>
struct HugePages {
    using value_type = T;
    HugePages() = default;
    template <class Other>
    HugePages(const HugePages<Other>&) {}

    T* allocate(std::size_t count) {
        T* memory = std::allocator<T>().allocate(count);
        ask_for_huge_pages(memory, memory + count);
        return memory;
    }
    void deallocate(T* memory, std::size_t count) { std::allocator<T>().deallocate(memory, count); }
    bool operator==(const HugePages&) const { return true; }
    bool operator!=(const HugePages&) const { return false; }
};

template <class T>
using Buffer = std::vector<T, HugePages<T>>;
using Vector = Buffer<double>;

}  // namespace popm::mixed
