// The extension module, and its instruction sets.
#include "../runtime/dispatch.h"
#include "bindings.h"

namespace popm::bindings {

std::vector<Subject::Bind>& Subject::all() {
    static std::vector<Bind> subjects;
    return subjects;
}

const std::map<std::string, Elementary> kElementary = {{"exp", Elementary::exp},
                                                       {"exp2", Elementary::exp2},
                                                       {"expm1", Elementary::expm1},
                                                       {"log1p", Elementary::log1p},
                                                       {"log", Elementary::log}};

PYBIND11_MODULE(_core, m) {
    m.attr("compiler") =
#if defined(__clang__)
        "Clang " __clang_version__;
#elif defined(__GNUC__)
        "GCC " __VERSION__;
#else
        "other";
#endif
    m.def("runnable_isas", [] {
        std::vector<std::string> names;
        for (const KernelTable* table : runnable_tables()) names.push_back(table->name);
        return names;
    });
    m.def("active_isa", [] { return active_table().name; });
    m.def("select_isa", &select_table);
    m.def("elementary", [](const std::string& name, const Array& x) {
        const double* in = dense(x, "x", {kAny});
        Doubles out(x.size());
        active_table().elementary(named(kElementary, name), in, out.mutable_data(), x.size());
        return out;
    });
    for (const auto bind : Subject::all()) bind(m);
}

}  // namespace popm::bindings
