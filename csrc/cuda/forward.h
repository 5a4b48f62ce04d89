// The forms of the forward pass that have files of their own. forward.cu chooses among them.
#pragma once

#include "cuda/engine.h"

namespace roi_ops::cuda {

void forward_by_lines(const Problem& problem, Stream stream);
void forward_maxima(const Problem& problem, Stream stream);

}  // namespace roi_ops::cuda
