// The options that every pass takes. Python packs them once into a tensor of float64 on the CPU,
// since a dozen arguments would cost more to pass than a small crop takes to compute.
//
// Each option is its count of numbers, and then those. Python asks for their names and order.
#pragma once

#include <algorithm>

#include "torch/tensors.h"

// read_problem.h gives them their meaning.
#define ROI_FOR_EACH_OPTION(OPTION) \
  OPTION(convention)                \
  OPTION(scales)                    \
  OPTION(sampling_ratio)            \
  OPTION(mode)                      \
  OPTION(empty_cell)                \
  OPTION(non_finite_box)            \
  OPTION(threshold)                 \
  OPTION(canonical_scale)           \
  OPTION(canonical_octave)          \
  OPTION(interpolation)             \
  OPTION(antialias)                 \
  OPTION(border)                    \
  OPTION(fit)                       \
  OPTION(clip)                      \
  OPTION(is_image_list)             \
  OPTION(reversed_images)           \
  OPTION(fills)                     \
  OPTION(factors)                   \
  OPTION(offsets)

#define ROI_OPTION_AS_FIELD(name) const Option name = next();
#define ROI_OPTION_AS_WORD(name) #name " "

namespace roi_ops {

constexpr const char* kOptionNames = ROI_FOR_EACH_OPTION(ROI_OPTION_AS_WORD);

inline int whole_within(double value, int64_t least, int64_t most, const char* what) {
  require(value >= least && value <= most && value == floor(value), what);
  return static_cast<int>(value);
}

struct Option {
  const double* values;
  int count;

  double one() const {
    require(count == 1, "one number for an option");
    return *values;
  }
  bool flag() const { return one() != 0; }
  int up_to(int most, const char* what) const { return whole_within(one(), 0, most, what); }
};

class Options {
  const double* unread_;
  int64_t left_;

  static const double* checked(const Tensor& packed) {
    require(packed.is_cpu() && packed.dim() == 1 && packed.is_contiguous() &&
                packed.scalar_type() == ScalarType::Double && packed.const_data_ptr(),
            "options in a row of float64 on the CPU");
    return static_cast<const double*>(packed.const_data_ptr());
  }

  Option next() {
    require(left_ > 0, "every option");
    const int count =
        whole_within(*unread_, 0, std::min<int64_t>(left_ - 1, INT32_MAX - 1), "every option");
    unread_ += count + 1;
    left_ -= count + 1;
    return {unread_ - count, count};
  }

 public:
  explicit Options(const Tensor& packed) : unread_(checked(packed)), left_(packed.numel()) {}

  ROI_FOR_EACH_OPTION(ROI_OPTION_AS_FIELD)
};

}  // namespace roi_ops
