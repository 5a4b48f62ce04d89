// The native ops: one for each pass, each filling tensors that Python made. They return a Status,
// or on the CPU the number of the first box with a bad index or level. On CUDA such a box is an
// assertion. There, a pass whose workspace is too small does nothing, and returns the bytes it
// needs.
#pragma once

#include "torch/read_problem.h"
#include "torch/status.h"

namespace roi_ops {

// Every pass takes the maps and the crops, then these, then its own.
#define ROI_BOXES_AND_OPTIONS "Tensor boxes, Tensor? indices, Tensor? levels, Tensor options, "
#define ROI_WORKSPACE "Tensor(w!)? workspace=None"

template <class Library>
void define_passes(Library& library) {
  define(library, "forward(Tensor[] maps, Tensor(a!) crops, " ROI_BOXES_AND_OPTIONS
                  "Tensor(b!)? winners, " ROI_WORKSPACE ") -> int");
  define(library, "box_gradient(Tensor[] maps, Tensor crops, " ROI_BOXES_AND_OPTIONS
                  "Tensor(a!) result, " ROI_WORKSPACE ") -> int");
  define(library,
         "paste(Tensor(a!)[] images, Tensor crops, " ROI_BOXES_AND_OPTIONS "Tensor? alpha) -> int");
  // The CPU's backward pass, then CUDA's two.
  define(library, "spread(Tensor(a!)[] gradients, Tensor crops, " ROI_BOXES_AND_OPTIONS
                  "Tensor? winners) -> int");
  define(library, "spread_atomically(Tensor(a!)[] sums, Tensor crops, " ROI_BOXES_AND_OPTIONS
                  "Tensor? winners, " ROI_WORKSPACE ") -> int");
  define(library, "spread_in_order(Tensor(a!)[] gradients, Tensor crops, " ROI_BOXES_AND_OPTIONS
                  "Tensor? winners, " ROI_WORKSPACE ") -> int");
}

// Gives `pass`, which takes the common Arguments first, the flat signature of its schema.
template <auto pass>
struct Flat;

template <class... Own, int64_t (*pass)(const Arguments&, Own...)>
struct Flat<pass> {
  static int64_t call(std::vector<Tensor> maps, Tensor crops, Tensor boxes,
                      std::optional<Tensor> indices, std::optional<Tensor> levels, Tensor options,
                      Own... own) {
    return pass({maps, crops, boxes, indices, levels, Options(options)}, std::move(own)...);
  }
};

template <auto pass, class Library>
void implement_pass(Library& library, const char* name) {
  implement<&Flat<pass>::call>(library, name);
}

// The passes that every device has. An Engine, made from the crops and the workspace, runs a
// Problem on their device.
template <class Engine>
struct CommonPasses {
  static int64_t forward(const Arguments& given, std::optional<Tensor> winners,
                         std::optional<Tensor> workspace) {
    ProblemReader call(given, Written::Crops);
    call.read_winners(winners);
    const Engine engine(given.crops, workspace);
    int64_t status = kDone;  // it is the same for every part
    call.for_each_finished_part(given.options,
                                [&](const Problem& part) { status = engine.forward(part); });
    return status;
  }

  static int64_t box_gradient(const Arguments& given, Tensor result,
                              std::optional<Tensor> workspace) {
    const ProblemReader call(given, Written::Neither);
    return Engine(given.crops, workspace)
        .box_gradient(call.problem, call.box_gradient_rows(result));
  }

  static int64_t paste(const Arguments& given, std::optional<Tensor> alpha) {
    const ProblemReader call(given, Written::Images);
    return Engine(given.crops, /*workspace=*/std::nullopt)
        .paste(call.problem, call.read_alpha(alpha));
  }

  template <class Library>
  static void register_in(Library& library) {
    implement_pass<&forward>(library, "forward");
    implement_pass<&box_gradient>(library, "box_gradient");
    implement_pass<&paste>(library, "paste");
  }
};

}  // namespace roi_ops
