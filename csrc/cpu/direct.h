// The paths for photos that need no plan.
#pragma once

#include "cpu/plan/boxes.h"

namespace roi_ops::cpu {

// Writes the boxes that suit one of them, marks those as Elsewhere, and returns how many they are.
int64_t write_directly(Boxes& boxes, const InstructionSet& kernels, Threads threads);

}  // namespace roi_ops::cpu
