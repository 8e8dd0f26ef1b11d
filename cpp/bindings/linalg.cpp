// Products, factors and the preconditioner.
#include "../linalg/gram.h"
#include "../linalg/preconditioner.h"
#include "../runtime/helper.h"
#include "bindings.h"

namespace popm::bindings {
namespace {

// The weighted Gram matrix of X's standardised columns, or `vectors` times it.
Doubles gram_of_rows(const Array& X, const Array& weights, int threads, const Maybe& shift,
                     const Maybe& scale, bool rough, const Maybe& vectors) {
    const Matrix rows = matrix(X, "X");
    const WeightedRows Z{rows, optional(shift, "shift", rows.cols),
                         optional(scale, "scale", rows.cols),
                         dense(weights, "weights", {rows.rows}), rough};
    const double* in = vectors ? dense(*vectors, "vectors", {kAny, rows.cols}) : nullptr;
    const Index lines = vectors ? vectors->shape(0) : rows.cols;
    Doubles out({lines, rows.cols});
    double* data = out.mutable_data();
    const Blas& blas = scipy_blas();
    released(for_blas(threads), [&](const Team& t) {
        vectors ? times_gram(t, blas, Z, lines, in, data) : weighted_gram(t, blas, Z, data);
    });
    return out;
}

void bind_blas(py::module_& m) {
    m.def("matrix_product",
          [](double scale, const Array& A, const Array& B, double keep, Array out, int threads) {
              const Matrix a = matrix(A, "A", false), b = matrix(B, "B", false);
              const Matrix c = matrix(out, "out", false);
              require(a.cols == b.rows && c.rows == a.rows && c.cols == b.cols, "out",
                      "has the wrong shape");
              require(c.col_step == 1, "out", "must have contiguous rows");
              auto* data = static_cast<double*>(out.mutable_data());
              const Blas& blas = scipy_blas();
              released(for_blas(threads), [&](const Team& team) {
                  matrix_product(team, blas, scale, a, b, keep, data, c.row_step);
              });
          });
    m.def("limit_helpers", [](std::uintptr_t setter) {
        Helper::limit_with(reinterpret_cast<Helper::SetThreads>(setter));
    });
    using namespace py::literals;
    m.def("weighted_gram", &gram_of_rows, "X"_a, "weights"_a, "threads"_a, "shift"_a = py::none(),
          "scale"_a = py::none(), "rough"_a = false, "vectors"_a = py::none());
    m.def("solve_lower", [](const Array& L, Array B, int threads) {
        dense(B, "B", {kAny, kAny});
        const Index order = B.shape(0), cols = B.shape(1);
        const double* lower = dense(L, "L", {order, order});
        auto* data = static_cast<double*>(B.mutable_data());
        const Blas& blas = scipy_blas();
        released(for_blas(threads),
                 [&](const Team& t) { solve_lower(t, blas, lower, order, data, cols); });
    });
    m.def("cholesky", [](Array A, int threads) {
        dense(A, "A", {kAny, kAny});
        const Index order = A.shape(0);
        require(A.shape(1) == order, "A", "must be square");
        auto* data = static_cast<double*>(A.mutable_data());
        const Blas& blas = scipy_blas();
        return released(for_blas(threads),
                        [&](const Team& t) { return cholesky(t, blas, data, order); });
    });
}

Preconditioner make_preconditioner(const Array& gram, const Array& cross, const Array& inner,
                                   const Array& own, const Maybe& mixing, const Maybe& rotation,
                                   const Array& strengths, const Array& penalty,
                                   const Array& diagonal, double weight, int threads) {
    HessianBlocks H{};
    H.strengths = dense(strengths, "strengths", {kAny});
    H.penalty = dense(penalty, "penalty", {kAny});
    H.own = dense(own, "own", {kAny, kAny});
    H.functions = strengths.size(), H.coupled = penalty.size(), H.parameters = own.shape(0);
    require(H.parameters >= 1 && own.shape(1) == H.parameters, "own", "must be square");
    require(mixing ? rotation && H.functions >= 1 : H.functions == 1, "mixing", "does not fit");
    H.followers = mixing ? 1 : H.parameters;
    H.gram = dense(gram, "gram", {H.coupled, H.coupled});
    H.cross = dense(cross, "cross", {H.followers, kAny});
    H.inner = dense(inner, "inner", {H.followers, H.followers});
    H.mixing = mixing ? dense(*mixing, "mixing", {H.parameters, H.functions}) : nullptr;
    H.rotation = mixing ? dense(*rotation, "rotation", {H.functions, H.functions}) : nullptr;
    H.diagonal = dense(diagonal, "diagonal", {H.functions, kAny});
    H.size = H.coupled + diagonal.shape(1), H.followed = cross.shape(1), H.weight = weight;
    require(H.coupled <= H.followed && H.followed <= H.size, "cross", "has the wrong shape");
    const Blas& blas = scipy_blas();
    return released(for_blas(threads), [&](const Team& t) { return Preconditioner(t, blas, H); });
}

void bind_preconditioner(py::module_& m) {
    py::class_<Preconditioner>(m, "Preconditioner")
        .def(py::init(&make_preconditioner))
        .def("step",
             [](const Preconditioner& T, const Array& u, double scale, const Array& origin) {
                 Doubles out(T.dimension());
                 T.step(dense(u, "u", {out.size()}), scale, dense(origin, "origin", {out.size()}),
                        out.mutable_data());
                 return out;
             })
        .def("pull_back", [](const Preconditioner& T, const Array& gradient, double scale) {
            Doubles out(T.dimension());
            T.pull_back(dense(gradient, "gradient", {out.size()}), scale, out.mutable_data());
            return out;
        });
}

const Subject kBlas(bind_blas), kPreconditioner(bind_preconditioner);

}  // namespace
}  // namespace popm::bindings
