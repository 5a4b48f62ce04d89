// Runs the CPU engine with the vector kernels and with the generic ones, and compares the results.
// It needs no torch, so it can be cross-compiled and run under an emulator.
//
// Usage: compare_instruction_sets avx2|neon|generic, the best set that the processor should offer.
#include <cmath>
#include <cstdio>
#include <random>
#include <string>
#include <vector>

#include "cpu/engine.h"
#include "cpu/instruction_sets.h"

using namespace roi_ops;

namespace {

std::mt19937 generator(0);

int pick(int low, int high) { return std::uniform_int_distribution<int>(low, high)(generator); }
double uniform(double low, double high) {
  return std::uniform_real_distribution<>(low, high)(generator);
}

template <class T>
struct Buffer {
  std::vector<T> values;
  Array array;

  Buffer(Dtype dtype, int count, int channels, int height, int width)
      : values(count * channels * height * width) {
    array = {values.data(),
             dtype,
             count,
             channels,
             channels * height * width,
             height * width,
             {1, height, width},
             {0, width, 1}};
    if (pick(0, 1)) {
      array.channel_stride = 1;
      array.stride[kHeight] = width * channels;
      array.stride[kWidth] = channels;
    }
    const double unit = is_floating(dtype) ? 1 / 32.0 : sizeof(T) == 1 ? 4 : 1024;
    for (T& value : values) narrow(static_cast<decltype(widen(T{}))>(pick(-64, 64) * unit), value);
  }

  void append_to(std::vector<double>& results) const {
    for (T value : values) results.push_back(widen(value));
  }
};

// Everything that one random problem computes.
template <class Map, class Crop>
std::vector<double> solve(unsigned seed, Dtype map_dtype, Dtype crop_dtype,
                          const cpu::InstructionSet& kernels) {
  using P = decltype(widen(Map{}));
  const cpu::Threads one{1, nullptr};
  const Convention conventions[] = {Convention::Aligned, Convention::Precise,   Convention::Pool,
                                    Convention::Rotated, Convention::MaskInBox, Convention::Resized,
                                    Convention::Quad};
  generator.seed(seed);
  Problem problem{};
  const bool thresholds = map_dtype == Dtype::Float32 && crop_dtype == Dtype::UInt8;
  problem.convention = thresholds ? Convention::MaskInBox : conventions[seed % 7];
  problem.mode = problem.convention == Convention::Pool ? Mode::Max : Mode::Sum;
  problem.traits = traits_of(problem.convention);
  problem.conversion = thresholds ? Conversion::Threshold : Conversion::None;
  problem.dims = 2;
  problem.filter = {static_cast<Interpolation>(pick(0, 2)), true, pick(0, 1) == 1, false};
  problem.sampling_ratio = problem.convention == Convention::Quad ? pick(1, 2) : 0;
  problem.threshold = 0.123;
  const int channels = pick(0, 1) ? pick(1, 4) : pick(5, 50), count = pick(1, 6);
  const int height = pick(1, 40), width = pick(1, 50), rows = pick(1, 20), columns = pick(1, 20);
  Buffer<Map> map(map_dtype, 1, channels, height, width),
      gradient(map_dtype, 1, channels, height, width);
  Buffer<Crop> crops(crop_dtype, count, channels, rows, columns),
      cotangent(crop_dtype, count, channels, rows, columns);
  if (problem.mode == Mode::Max) narrow(P(NAN), map.values[0]);
  const unsigned low_ends = problem.convention == Convention::Quad ? 0b01001011 : 0b11;
  std::vector<P> boxes(8 * count), slopes(4 * count);
  for (size_t i = 0; i < boxes.size(); ++i)
    boxes[i] = static_cast<P>(low_ends >> i % 8 & 1 ? uniform(-3, 15) : uniform(10, 45));
  problem.boxes = boxes.data();
  problem.box_stride = 8;
  problem.coordinate_stride = problem.batch_size = problem.level_count = 1;
  problem.levels.first[0] = {map.array, {1, 1, 1}, 0};

  std::vector<double> results;
  problem.crops = crops.array;
  Buffer<P> winners(sizeof(P) == 8 ? Dtype::Float64 : Dtype::Float32, count, channels, rows,
                    columns);
  if (problem.mode == Mode::Max) problem.winners[kWidth] = winners.array;
  cpu::forward(problem, kernels, one);
  crops.append_to(results);
  if (map_dtype != crop_dtype || !is_floating(crop_dtype)) return results;
  problem.crops = cotangent.array;
  if (seed % 7 < 2) cpu::box_gradient(problem, kernels, one, slopes.data());
  results.insert(results.end(), slopes.begin(), slopes.end());
  problem.levels.first[0].map = gradient.array;
  cpu::spread(problem, kernels, one);
  gradient.append_to(results);
  return results;
}

// Tolerances are those of tests/helpers.py, relative to the largest value; for integers, in steps.
template <class Map, class Crop = Map>
int count_failures(const cpu::InstructionSet& kernels, Dtype map, Dtype crop, double tolerance,
                   int& cases) {
  int failures = 0;
  for (unsigned seed = 0; seed < 140; ++seed, ++cases) {
    const auto got = solve<Map, Crop>(seed, map, crop, kernels);
    const auto expected = solve<Map, Crop>(seed, map, crop, cpu::generic::kKernels);
    double largest = 1;
    for (double value : expected) largest = std::fmax(largest, std::fabs(value));
    const double allowed = is_floating(crop) ? tolerance * largest : tolerance;
    size_t i = 0;
    while (i < got.size() && (std::isnan(expected[i]) ? std::isnan(got[i])
                                                      : std::fabs(got[i] - expected[i]) <= allowed))
      ++i;
    if (i == got.size()) continue;
    std::printf("dtype %d, seed %u, element %zu: %g, expected %g\n", static_cast<int>(map), seed, i,
                got[i], expected[i]);
    ++failures;
  }
  return failures;
}

}  // namespace

int main(int argc, char** argv) {
  const char* names[] = {"generic", "avx2", "neon"};
  const int best = cpu::best_instruction_set();
  if (argc != 2 || std::string(argv[1]) != names[best]) {
    std::printf("the best instruction set here is %s\n", names[best]);
    return 1;
  }
  const cpu::InstructionSet& kernels = *cpu::find_instruction_set(best);
  int cases = 0,
      failures = count_failures<float>(kernels, Dtype::Float32, Dtype::Float32, 1e-5, cases);
  failures += count_failures<double>(kernels, Dtype::Float64, Dtype::Float64, 1e-12, cases);
  failures += count_failures<Half>(kernels, Dtype::Float16, Dtype::Float16, 0x1p-10, cases);
  failures += count_failures<BFloat16>(kernels, Dtype::BFloat16, Dtype::BFloat16, 0x1p-7, cases);
  failures += count_failures<uint8_t, float>(kernels, Dtype::UInt8, Dtype::Float32, 1e-5, cases);
  failures += count_failures<float, uint8_t>(kernels, Dtype::Float32, Dtype::UInt8, 0, cases);
  // One step of an integer, where the order of sums decides a tie. Each pair saturates.
  failures += count_failures<int16_t, uint8_t>(kernels, Dtype::Int16, Dtype::UInt8, 1, cases);
  failures += count_failures<uint16_t, int16_t>(kernels, Dtype::UInt16, Dtype::Int16, 1, cases);
  failures += count_failures<int16_t, uint16_t>(kernels, Dtype::Int16, Dtype::UInt16, 1, cases);
  std::printf("%s: %d of %d problems differ from the generic kernels\n", names[best], failures,
              cases);
  return failures != 0;
}
