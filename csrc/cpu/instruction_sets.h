// Chooses among the builds of the vector kernels at run time.
#pragma once

#include "cpu/kernels.h"

namespace roi_ops::cpu {

// Mirrored by roi_ops._native.INSTRUCTION_SETS.
enum : int { kGeneric, kAvx2, kNeon, kInstructionSetCount };

// Null if that set was not built or this processor lacks it.
const InstructionSet* find_instruction_set(int which);

}  // namespace roi_ops::cpu
