// Gram matrices, products and moments.
#include <algorithm>

#include "check.h"

namespace check {
namespace {

using Make = std::function<Features()>;

constexpr Profile kProfiles[] = {Profile::rbf, Profile::laplacian, Profile::matern32,
                                 Profile::matern52, Profile::polynomial};

std::string sized(const std::string& name, Index rows, Index cols) {
    return name + " " + std::to_string(rows) + " x " + std::to_string(cols);
}

Truth gram(const Kernel& kernel, const Table& X, const Values& shift, const Values& scale,
           const Table& Z) {
    Truth out;
    for (Index i = 0; i < X.rows; ++i) {
        for (Index j = 0; j < Z.rows; ++j) {
            Real sum = 0;
            for (Index f = 0; f < X.cols; ++f) {
                const Real x = (X(i, f) - shift[f]) * scale[f], z = Z(j, f);
                sum += kernel.profile == Profile::polynomial  ? x * z
                       : kernel.profile == Profile::laplacian ? std::abs(x - z)
                                                              : (x - z) * (x - z);
            }
            sum *= kernel.gamma;
            if (kernel.profile == Profile::polynomial) {
                out.push_back(std::pow(sum + kernel.coef0, kernel.degree));
            } else if (kernel.profile == Profile::matern32) {
                const Real r = std::sqrt(6 * sum);
                out.push_back((1 + r) * std::exp(-r));
            } else if (kernel.profile == Profile::matern52) {
                const Real r = std::sqrt(10 * sum);
                out.push_back((1 + r + r * r / 3) * std::exp(-r));
            } else {
                out.push_back(std::exp(-sum));
            }
        }
    }
    return out;
}

template <class T>
Values tabulated(const Team& team, const Features& features, Layout layout, Index size) {
    std::vector<T> out(size, NAN);
    tabulate(team, features, layout, out.data());
    return {out.begin(), out.end()};
}

// Both products with the matrix M, which `make` stands for.
void products(const std::string& what, const Truth& M, Index rows, Index cols, const Make& make) {
    const Index scores = 3;  // a pair and a single
    const Values coef = uniform(scores * cols, -1, 1), values = uniform(scores * rows, -1, 1);
    Truth forward(scores * rows), backward(scores * cols);
    for (Index j = 0; j < scores; ++j) {
        for (Index i = 0; i < rows; ++i) {
            for (Index c = 0; c < cols; ++c) {
                forward[j * rows + i] += M[i * cols + c] * coef[j * cols + c];
                backward[j * cols + c] += M[i * cols + c] * values[j * rows + i];
            }
        }
    }
    expect(what + " times", forward, 1e-12, [&](const Team& team) {
        Values out = unwritten(scores * rows);
        multiply(team, make(), scores, coef.data(), out.data());
        return out;
    });
    expect(what + " transposed times", backward, 1e-12, [&](const Team& team) {
        Values out = unwritten(scores * cols);
        multiply_transposed(team, make(), scores, values.data(), out.data());
        return out;
    });
}

void kernel_features(Profile profile, Index rows, Index centres, Index width, Storage storage) {
    const Table X(rows, width, storage), Z(centres, width, storage);
    const Values shift = uniform(width, -0.2, 0.2), scale = uniform(width, 0.5, 1.5);
    const Kernel kernel{profile, 1.0 / width, 0.5, 3};
    const Make make = [&] {
        return Features(X.view(), shift.data(), scale.data(), kernel, Z.view());
    };
    const Truth K = gram(kernel, X, shift, scale, Z);
    const auto what = sized("kernel " + std::to_string(int(profile)), rows, centres);
    expect(what, K, 1e-14, [&](const Team& team) {
        return tabulated<double>(team, make(), Layout::full, rows * centres);
    });
    products(what, K, rows, centres, make);
}

void square_gram(Index n, Index width) {
    const Table X(n, width);
    const Kernel kernel{Profile::rbf, 1.0 / width, 0.0, 1};
    const Make make = [&] { return Features(X.view(), nullptr, nullptr, kernel, X.view()); };
    const Truth K = gram(kernel, X, Values(width, 0.0), Values(width, 1.0), X);
    Truth lower;
    for (Index i = 0; i < n; ++i) lower.insert(lower.end(), &K[i * n], &K[i * n + i] + 1);
    expect(sized("mirrored float32 Gram", n, n), K, 1e-7, [&](const Team& team) {
        return tabulated<float>(team, make(), Layout::symmetric, n * n);
    });
    expect(sized("packed Gram", n, n), lower, 1e-14, [&](const Team& team) {
        return tabulated<double>(team, make(), Layout::packed, n * (n + 1) / 2);
    });
}

void packed_product(Index n) {
    const Index scores = 2;
    const Values K = uniform(n * (n + 1) / 2, -1, 1), vectors = uniform(scores * n, -1, 1);
    Truth truth(scores * n);
    for (Index at = 0; at < scores * n; ++at) {
        for (Index i = at % n, j = 0; j < n; ++j) {
            const Index row = std::max(i, j);
            truth[at] += Real(K[row * (row + 1) / 2 + std::min(i, j)]) * vectors[at - i + j];
        }
    }
    expect(sized("packed product", n, n), truth, 1e-12, [&](const Team& team) {
        Values out = unwritten(scores * n);
        multiply_packed(team, K.data(), n, scores, vectors.data(), out.data());
        return out;
    });
}

void plain_features(Index rows, Index cols, Storage storage, bool shifted) {
    const Table X(rows, cols, storage);
    const Values centre = uniform(cols, -1, 1), by_row = uniform(rows, 0, 2);
    const double* shift = shifted ? centre.data() : nullptr;
    const double* weights = shifted ? by_row.data() : nullptr;
    Truth M, moments(2 * cols);
    for (Index i = 0; i < rows; ++i) {
        for (Index c = 0; c < cols; ++c) {
            const Real x = X(i, c) - (shifted ? centre[c] : 0), w = shifted ? by_row[i] : 1;
            M.push_back(x);
            moments[c] += w * x;
            moments[cols + c] += w * x * x;
        }
    }
    products(sized("matrix", rows, cols), M, rows, cols, [&] { return Features(X.view(), shift); });
    expect(sized("moments", rows, cols), moments, 1e-12, [&](const Team& team) {
        Values out = unwritten(2 * cols);
        column_moments(team, X.view(), shift, weights, out.data());
        return out;
    });
}

}  // namespace

void features() {
    int turn = 0;
    for (const Index n : kRagged) {
        for (const Profile profile : kProfiles) {
            for (const Index width : {1, 7, 17, 65}) {
                kernel_features(profile, n, 5, width, kStorages[++turn % 4]);
                kernel_features(profile, 6, n, width, kStorages[++turn / 2 % 4]);
            }
        }
        for (const Storage storage : kStorages) {
            for (const bool shifted : {false, true}) {
                for (const Index other : {1, 6, 17}) {
                    plain_features(n, other, storage, shifted);
                    plain_features(other, n, storage, shifted);
                }
            }
        }
        square_gram(n, n < 100 ? 17 : 2);
        packed_product(n);
    }
    // Large enough for each pass to start threads.
    kernel_features(Profile::matern32, 500, 490, 2, Storage::rows);
    square_gram(700, 1);
    packed_product(1200);
    plain_features(16001, 37, Storage::rows, true);
}

}  // namespace check
