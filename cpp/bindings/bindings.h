// What the bindings share. This folder alone knows pybind11.
// Arrays are never converted here: a wrong type, shape or layout is an error.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <thread>

#include "../linalg/blas.h"

namespace popm::bindings {

namespace py = pybind11;

// Each file of this folder defines one, whose function adds that file's names to the module.
struct Subject {
    using Bind = void (*)(py::module_&);
    explicit Subject(Bind bind) { all().push_back(bind); }
    static std::vector<Bind>& all();
};

using Array = py::array;
using Doubles = py::array_t<double>;
using Maybe = std::optional<py::array>;
using Shape = std::initializer_list<Index>;

constexpr Index kAny = -1;

inline void require(bool holds, const char* name, const char* problem) {
    if (!holds) throw py::value_error(std::string(name) + " " + problem);
}

template <class T>
bool holds(const Array& array) {
    return py::isinstance<py::array_t<T>>(array);
}

// The data of a C-contiguous array of the given type and shape.
template <class T = double>
const T* dense(const Array& array, const char* name, Shape shape) {
    if (!holds<T>(array)) throw py::type_error(std::string(name) + " has the wrong dtype");
    bool fits = array.ndim() == static_cast<Index>(shape.size());
    for (Index axis = 0; fits && axis < array.ndim(); ++axis) {
        fits = shape.begin()[axis] == kAny || shape.begin()[axis] == array.shape(axis);
    }
    require(fits, name, "has the wrong shape");
    const bool aligned = reinterpret_cast<std::uintptr_t>(array.data()) % sizeof(T) == 0;
    require(aligned && (array.flags() & py::array::c_style), name, "must be contiguous");
    return static_cast<const T*>(array.data());
}

inline const double* optional(const Maybe& array, const char* name, Index size) {
    return array ? dense(*array, name, {size}) : nullptr;
}

// A matrix whose rows or columns are contiguous.
inline Matrix matrix(const Array& array, const char* name, bool allow_single = true) {
    const bool single = allow_single && holds<float>(array);
    if (!single && !holds<double>(array)) {
        throw py::type_error(std::string(name) + " has the wrong dtype");
    }
    require(array.ndim() == 2, name, "must have two dimensions");
    const Index size = array.itemsize(), rows = array.shape(0), cols = array.shape(1);
    if (array.size() == 0) return {array.data(), rows, cols, cols, 1, single};
    const Index row_bytes = rows > 1 ? array.strides(0) : size * cols;
    const Index col_bytes = cols > 1 ? array.strides(1) : size;
    const auto address = static_cast<Index>(reinterpret_cast<std::uintptr_t>(array.data()) % 8);
    const bool aligned = address % size == 0 && row_bytes % size == 0 && col_bytes % size == 0;
    const Index row_step = row_bytes / size, col_step = col_bytes / size;
    const bool by_rows = col_step == 1 && row_step >= cols;
    const bool by_columns = (row_step == 1 || rows == 1) && col_step >= rows;
    require(aligned && (by_rows || by_columns), name, "must have contiguous rows or columns");
    return {array.data(), rows, cols, by_rows ? row_step : 1, col_step, single};
}

template <class T>
T named(const std::map<std::string, T>& choices, const std::string& name) {
    const auto found = choices.find(name);
    if (found == choices.end()) throw py::value_error("unknown name '" + name + "'");
    return found->second;
}

// Like py::gil_scoped_release, but safe while Python exits. Python then ends a daemon thread that
// asks for the GIL by unwinding its stack, which aborts in a destructor. So the thread stays here.
struct NoGil {
    PyThreadState* const state = PyEval_SaveThread();
    ~NoGil() { take(); }
    void take() const {
        try {
            PyEval_RestoreThread(state);
        } catch (...) {
            for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
        }
    }
};

// Runs work(team) without the GIL. Ctrl-C reaches it through the team's poll.
template <class Work>
auto released(int threads, Work work) {
    require(threads >= 1, "threads", "must be at least 1");
    struct Signalled {};
    try {
        const NoGil no_gil;
        return work(Team{threads, [&] {
                             no_gil.take();
                             const bool raised = PyErr_CheckSignals() != 0;
                             PyEval_SaveThread();
                             if (raised) throw Signalled{};
                         }});
    } catch (const Signalled&) {
        throw py::error_already_set();
    }
}

inline const Blas& scipy_blas() {
    static const Blas* routines = nullptr;  // guarded by the GIL
    if (!routines) {
        const py::object capsule = py::module_::import("popm._backend._blas").attr("routines");
        routines = static_cast<const Blas*>(PyCapsule_GetPointer(capsule.ptr(), "popm.blas"));
        if (!routines) throw py::error_already_set();
    }
    return *routines;
}

// OpenBLAS has a fixed table of buffers for its callers, and ends the process when that is full.
inline int for_blas(int threads) { return std::min(threads, 32); }

}  // namespace popm::bindings
