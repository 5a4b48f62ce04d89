// Chooses among the builds of the vector kernels at run time.
#pragma once

#include "cpu/kernels.h"

namespace roi_ops::cpu {

// Mirrored by INSTRUCTION_SETS in roi_ops/_backends/native/library.py.
enum : int { kGeneric, kAvx2, kNeon };

// Null if that set was not built or this processor lacks it.
const InstructionSet* find_instruction_set(int which);

int best_instruction_set();

}  // namespace roi_ops::cpu
