// The forms of the forward pass that have files of their own. forward.cu chooses among them.
#pragma once

#include "cuda/engine.h"

namespace roi_ops::cuda {

void forward_by_lines(const Problem& problem, Queue queue);  // for floating-point maps
void forward_maxima(const Problem& problem, Queue queue);
void forward_photos(const Problem& problem, Queue queue);
void forward_warps(const Problem& problem, Queue queue);

}  // namespace roi_ops::cuda
