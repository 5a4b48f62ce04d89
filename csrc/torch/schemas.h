// The native ops: one for each pass, each filling tensors that Python made. On the CPU they return
// the number of the first box with a bad index or level, or -1. On CUDA such a box is an assertion.
#pragma once

#include <torch/csrc/stable/library.h>

#include "torch/read_problem.h"

namespace roi_ops {

constexpr int64_t kNoFaultyBox = -1;

// Python pays for each argument that it passes, so the rare ones come last and have defaults.
template <class Library>
void define_passes(Library& library) {
  const auto define = [&](std::string head, const char* tail = "") {
    head +=
        ", Tensor boxes, int convention, float[] scales, int sampling_ratio, int mode=0, "
        "Tensor? indices=None, Tensor? levels=None, float canonical_scale=0.0, "
        "float canonical_octave=0.0, int interpolation=0, bool antialias=False, bool border=False";
    library.def((head + tail + ") -> int").c_str());
  };
  define("forward(Tensor[] maps, Tensor(a!) crops",
         ", float fill=0.0, bool linear=False, float? threshold=None, Tensor(b!)? winners=None");
  define("box_gradient(Tensor[] maps, Tensor crops", ", *, Tensor(a!) result");
  // The CPU's backward pass, then CUDA's two.
  define("spread(Tensor(a!)[] gradients, Tensor crops", ", Tensor? winners=None");
  define("spread_atomically(Tensor(a!)[] sums, Tensor crops", ", Tensor? winners=None");
  define("spread_in_order(Tensor(a!)[] gradients, Tensor crops",
         ", Tensor? winners=None, *, Tensor(b!) footprints");
}

// Gives `pass`, which takes the common Arguments first, the flat signature of its schema.
template <auto pass>
struct Flat;

template <class... Own, int64_t (*pass)(const Arguments&, Own...)>
struct Flat<pass> {
  static int64_t call(std::vector<Tensor> maps, Tensor crops, Tensor boxes, int64_t convention,
                      std::vector<double> scales, int64_t ratio, int64_t mode,
                      std::optional<Tensor> indices, std::optional<Tensor> levels, double scale,
                      double octave, int64_t interpolation, bool antialias, bool border,
                      Own... own) {
    return pass({maps, crops, boxes, convention, scales, ratio, mode, indices, levels, scale,
                 octave, interpolation, antialias, border},
                std::move(own)...);
  }
};

template <auto pass, class Library>
void implement(Library& library, const char* name) {
  constexpr auto flat = &Flat<pass>::call;
  library.impl(name, TORCH_BOX(flat));
}

// The passes that every device has. An Engine, made from the crops, runs a Problem on theirs.
template <class Engine>
struct CommonPasses {
  static int64_t forward(const Arguments& given, double fill, bool linear,
                         std::optional<double> threshold, std::optional<Tensor> winners) {
    ProblemReader call(given, ProblemReader::kCrops, threshold);
    call.read_winners(winners, true);
    call.problem.fill = has(call.problem, kFills) && !linear ? fill : 0;
    call.problem.invalid = has(call.problem, kNanBoxes) && !linear ? NAN : 0;
    return Engine(given.crops).forward(call.problem);
  }

  static int64_t box_gradient(const Arguments& given, Tensor result) {
    const ProblemReader call(given, ProblemReader::kNeither);
    return Engine(given.crops).box_gradient(call.problem, call.box_gradient_rows(result));
  }

  template <class Library>
  static void register_in(Library& library) {
    implement<&forward>(library, "forward");
    implement<&box_gradient>(library, "box_gradient");
  }
};

}  // namespace roi_ops
