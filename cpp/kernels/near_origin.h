#pragma once

namespace popm {

// While gamma |x|^2 is at most this for both points, an RBF value from x.z keeps 13 digits.
constexpr double kNearOrigin = 11.0;

}  // namespace popm
