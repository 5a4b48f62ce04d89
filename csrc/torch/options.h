// The options that every pass takes. The struct, the schemas and the kernels' parameters all come
// from this one list, and Python reads its own Options by these names.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

// Each is OPTION(type in C++, type in a schema, name). read_problem.h gives them their meaning.
#define ROI_FOR_EACH_OPTION(OPTION)                  \
  OPTION(int64_t, "int", convention)                 \
  OPTION(std::vector<double>, "float[]", scales)     \
  OPTION(int64_t, "int", sampling_ratio)             \
  OPTION(int64_t, "int", mode)                       \
  OPTION(double, "float", fill)                      \
  OPTION(std::optional<double>, "float?", threshold) \
  OPTION(double, "float", canonical_scale)           \
  OPTION(double, "float", canonical_octave)          \
  OPTION(int64_t, "int", interpolation)              \
  OPTION(bool, "bool", antialias)                    \
  OPTION(bool, "bool", border)                       \
  OPTION(int64_t, "int", fit)

#define ROI_OPTION_AS_FIELD(Type, schema_type, name) Type name;
#define ROI_OPTION_AS_PARAMETER(Type, schema_type, name) Type name,
#define ROI_OPTION_AS_ARGUMENT(Type, schema_type, name) std::move(name),
#define ROI_OPTION_IN_SCHEMA(Type, schema_type, name) schema_type " " #name ", "
#define ROI_OPTION_AS_WORD(Type, schema_type, name) #name " "

namespace roi_ops {

struct Options {
  ROI_FOR_EACH_OPTION(ROI_OPTION_AS_FIELD)
};

constexpr const char* kOptionNames = ROI_FOR_EACH_OPTION(ROI_OPTION_AS_WORD);

}  // namespace roi_ops
