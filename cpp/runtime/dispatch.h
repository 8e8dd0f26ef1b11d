// Chooses the kernels for this processor.
#pragma once

#include <string>
#include <vector>

#include "../types.h"

namespace popm {

// The instruction sets that this build has and this processor runs, best first.
std::vector<const KernelTable*> runnable_tables();

const KernelTable& active_table();

// Throws std::invalid_argument if `name` is not runnable.
void select_table(const std::string& name);

}  // namespace popm
