// What the bindings of losses share.
#pragma once

#include "../likelihood/likelihood.h"
#include "../likelihood/links.h"
#include "bindings.h"

namespace popm::bindings {

// From int32 labels, or from a row of shares or counts each.
inline Targets targets_of(const Array& values, const Maybe& weights, Index classes) {
    require(classes >= 2, "classes", "must be at least 2");
    if (values.ndim() == 1) {
        const auto* labels = dense<std::int32_t>(values, "labels", {kAny});
        const Index rows = values.size();
        std::int32_t outside = 0;
        const auto last = static_cast<std::int32_t>(std::min<Index>(classes - 1, INT32_MAX));
        for (Index i = 0; i < rows; ++i) outside |= (labels[i] < 0) | (labels[i] > last);
        require(!outside, "labels", "must lie below the number of classes");
        return {labels, nullptr, optional(weights, "weights", rows), rows, classes, 0, 0};
    }
    const Matrix shares = matrix(values, "shares", false);
    require(shares.cols == classes, "shares", "must have one column a class");
    return {nullptr,
            static_cast<const double*>(shares.data),
            optional(weights, "weights", shares.rows),
            shares.rows,
            classes,
            shares.row_step,
            shares.col_step};
}

}  // namespace popm::bindings
