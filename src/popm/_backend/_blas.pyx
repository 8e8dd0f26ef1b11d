# cython: language_level=3
"""Hands scipy's BLAS and LAPACK to the C++ core, so that popm links and bundles neither."""

from cpython.pycapsule cimport PyCapsule_New
from scipy.linalg.cython_blas cimport dgemm, dsymv, dsyrk, dtrsm, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf

# The casts below hide types. This fails to compile against a scipy with 64-bit BLAS sizes.
cdef void (*with_32_bit_sizes)(char*, int*, double*, int*, int*) noexcept nogil
with_32_bit_sizes = dpotrf

# In the order of popm::Blas in cpp/linalg/blas.h.
cdef void* table[6]
table[0] = <void*>dgemm
table[1] = <void*>dsyrk
table[2] = <void*>dtrsm
table[3] = <void*>dpotrf
table[4] = <void*>dtrsv
table[5] = <void*>dsymv

routines = PyCapsule_New(<void*>table, "popm.blas", NULL)
