"""Each link in mpmath."""

import mpmath as mp

# The lower tail, the upper tail, the density, and the first two derivatives of its logarithm.
EXACT = {
    "logit": lambda z: (
        (low := mp.sigmoid(z)),
        (high := mp.sigmoid(-z)),
        low * high,
        high - low,
        -2 * low * high,
    ),
    "probit": lambda z: (mp.ncdf(z), mp.ncdf(-z), mp.npdf(z), -z, -1),
    "cloglog": lambda z: (-mp.expm1(-(e := mp.exp(z))), mp.exp(-e), mp.exp(z - e), 1 - e, -e),
    "loglog": lambda z: (mp.exp(-(e := mp.exp(-z))), -mp.expm1(-e), mp.exp(-z - e), e - 1, -e),
    "cauchit": lambda z: (
        mp.atan2(1, -z) / mp.pi,
        mp.atan2(1, z) / mp.pi,
        1 / (mp.pi * (1 + z * z)),
        -2 * z / (1 + z * z),
        2 * (z * z - 1) / (1 + z * z) ** 2,
    ),
}
