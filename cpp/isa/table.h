// Compiles every kernel at POPM_LANES lanes and exports them as one constant table.
#pragma once

#include "../kernels/curves.h"
#include "../kernels/gram.h"
#include "../kernels/latent_noise.h"
#include "../kernels/linear.h"
#include "../kernels/losses.h"
#include "../kernels/products.h"
#include "../kernels/rough.h"
#include "../kernels/symmetric.h"

#define POPM_TABLE(isa)                                                                  \
    namespace popm {                                                                     \
    extern const KernelTable isa##_table;                                                \
    const KernelTable isa##_table = {                                                    \
        #isa,          kPanel,     gram,       product<true>, product<false>, symmetric, \
        rough_product, moments,    link_name,  tails,         log_mass,       any_loss,  \
        linear_rows,   elementary, curve_cuts, curve_loss,    noisy_row};                \
    }
