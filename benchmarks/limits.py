"""How near each kernel is to what this machine can do: `python -m benchmarks.limits`.

A limit is a simpler job that the kernel cannot beat: filling its output, reading its input, or its
multiply-adds at the rate of the fastest large matrix product.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import popm
from popm._backend import native

from . import problems
from .timing import duration, header, race, row

# Multiplies and multiply-adds in the core's exp, and in one threshold of its likelihood.
EXP, THRESHOLD = 13, 27


def fill(shape):
    out = np.empty(shape)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda half: half.fill(1.0), np.array_split(out, 2)))


def main():
    popm.show_config()
    rng = np.random.default_rng(0)
    square, tall = rng.random((2000, 2000)), rng.random((4000, 2000))
    multiply, read, write = race(
        lambda: square @ square, lambda: tall @ tall[0], lambda: fill((4000, 4000)), ours=0
    )
    # BLAS may not use the widest vectors. The core's float32 product does, two values to a double.
    wide, ones = rng.random((20_000, 960), np.float32), np.ones(20_000)
    (single,) = race(lambda: native.core.weighted_gram(wide, ones, 2, rough=True))
    an_operation = min(multiply.seconds / 2000**3, 2 * single.seconds / (wide.size * 960 / 2))
    a_byte = read.seconds / tall.nbytes
    print(f"{2e-9 / an_operation:.0f} GFLOP/s; reading {1e-9 / a_byte:.0f} GB/s; ", end="")
    print(f"filling a new 4,000 x 4,000 matrix {duration(write.seconds)}")
    header("Kernel", "Time", "Limit", "Set by", "Of the limit")

    def against(name, run, limits):
        (timed,), cause = race(run), max(limits, key=limits.get)
        share = f"{limits[cause] / timed.seconds:.0%}"
        row(name, duration(timed.seconds), duration(limits[cause]), cause, share)

    for p in (7, 32, 128):
        X, Z = rng.normal(size=(2, 4000, p))
        limits = {"filling": write.seconds, "arithmetic": 4000**2 * (p + EXP) * an_operation}
        against(f"Gram, {p} features", lambda X=X, Z=Z: popm.kernels.rbf(X, Z), limits)
    problem = problems.latent_shares(10**6, 5)
    limits = {"reading": 56e6 * a_byte, "arithmetic": 1e6 * (4 * THRESHOLD + EXP) * an_operation}
    against("Likelihood", lambda: popm.losses.cumulative_logit(*problem), limits)
    X, Y = popm.datasets.make_paper_problem(104_000, random_state=0)
    model = popm.KernelProportionalOdds().fit(X[:4000], Y[:4000])
    limits = {"arithmetic": 4e8 * (7 + EXP + 1) * an_operation}
    against("Kernel predict", lambda: model.predict_latent(X[4000:]), limits)
    packed, vector = rng.random(4000 * 4001 // 2), rng.random((1, 4000))
    limits = {"reading": packed.nbytes * a_byte}
    against(
        "K times a vector, 4,000 rows",
        lambda: native.core.multiply_packed(packed, vector, 2),
        limits,
    )


if __name__ == "__main__":
    main()
