// The native ops: one for each pass, each filling tensors that Python made. On the CPU they return
// the number of the first box with a bad index or level, or -1. On CUDA such a box is an assertion.
#pragma once

#include <torch/csrc/stable/library.h>

#include "torch/read_problem.h"

namespace roi_ops {

constexpr int64_t kNoFaultyBox = -1;
constexpr const char* kBoxArguments =
    "Tensor boxes, Tensor? indices, Tensor? levels, int convention, int mode, float[] scales, "
    "int sampling_ratio, float canonical_scale, float canonical_octave";

template <class Library>
void define_passes(Library& library) {
  for (const char* head : {
           "forward(Tensor[] maps, Tensor(a!) crops, float fill, float invalid, float? threshold",
           "locate(Tensor[] maps, Tensor(a!) crops, Tensor(b!) winners",
           "box_gradient(Tensor[] maps, Tensor crops, Tensor(a!) result",
           // The CPU's backward pass, then CUDA's two.
           "spread(Tensor(a!)[] gradients, Tensor crops, Tensor? forward_map",
           "spread_atomically(Tensor(a!)[] sums, Tensor crops, Tensor? winners",
           "spread_in_order(Tensor(a!)[] gradients, Tensor crops, Tensor? winners, Tensor(b!) "
           "footprints",
       }) {
    library.def((std::string(head) + ", " + kBoxArguments + ") -> int").c_str());
  }
}

// Gives `pass`, which takes its BoxArguments first, the flat signature of its schema.
template <auto pass>
struct Flat;

template <class... Own, int64_t (*pass)(const BoxArguments&, Own...)>
struct Flat<pass> {
  static int64_t call(Own... own, Tensor boxes, std::optional<Tensor> indices,
                      std::optional<Tensor> levels, int64_t convention, int64_t mode,
                      std::vector<double> scales, int64_t ratio, double scale, double octave) {
    return pass({boxes, indices, levels, convention, mode, std::move(scales), ratio, scale, octave},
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
  static int64_t forward(const BoxArguments& boxes, std::vector<Tensor> maps, Tensor crops,
                         double fill, double invalid, std::optional<double> threshold) {
    ProblemReader call(maps, crops, ProblemReader::kCrops, boxes, threshold);
    call.problem.fill = fill;
    call.problem.invalid = invalid;
    return Engine(crops).forward(call.problem);
  }

  static int64_t locate(const BoxArguments& boxes, std::vector<Tensor> maps, Tensor crops,
                        Tensor winners) {
    ProblemReader call(maps, crops, ProblemReader::kCrops, boxes);
    call.read_winners(winners, true);
    return Engine(crops).forward(call.problem);
  }

  static int64_t box_gradient(const BoxArguments& boxes, std::vector<Tensor> maps, Tensor crops,
                              Tensor result) {
    const ProblemReader call(maps, crops, ProblemReader::kNeither, boxes);
    return Engine(crops).box_gradient(call.problem, call.box_gradient_rows(result));
  }

  template <class Library>
  static void register_in(Library& library) {
    implement<&forward>(library, "forward");
    implement<&locate>(library, "locate");
    implement<&box_gradient>(library, "box_gradient");
  }
};

}  // namespace roi_ops
