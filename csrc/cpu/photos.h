// The CPU's one call from bytes of photos to a model's input. Like engine.h, it uses no torch
// types.
#pragma once

#include "cpu/engine.h"
#include "cpu/plan/photo_batch.h"

namespace roi_ops::cpu {

// Writes problem.crops from `photos`, which stand in for problem's map. Returns false, having
// written nothing, if fixed point does not suit some image or box.
bool crop_photos(const Problem& problem, const Photos& photos, const InstructionSet& kernels,
                 Threads threads);

}  // namespace roi_ops::cpu
