// Turns the arguments of the photo op into Photos, with the checks that keep it inside its tensors.
#pragma once

#include "cpu/photos.h"
#include "torch/read_problem.h"

namespace roi_ops {

// The first image stands for the maps in the Problem, which has the boxes and the options.
inline Problem problem_of_photos(const Arguments& given) {
  require(!given.maps.empty(), "at least one image");
  const std::vector<Tensor> first{given.maps[0]};
  const Arguments with_first{first,         given.crops,  given.boxes,
                             given.indices, given.levels, given.options};
  const Problem problem = ProblemReader(with_first, Written::Crops).problem;
  require(problem.dims == 2 && has(problem, kPhotos), "a convention for photos");
  require(problem.crops.channels >= 1 && problem.crops.channels <= cpu::kMostPhotoChannels,
          "1 to 4 channels");
  require(problem.crops.dtype == Dtype::UInt8 || is_floating(problem.crops.dtype),
          "crops of bytes or floats");
  return problem;
}

// Each tensor is a batch, and the batches follow each other.
inline std::vector<cpu::Photo> read_images(const Arguments& given,
                                           const std::vector<int64_t>& reversed) {
  require(reversed.size() == given.maps.size(), "one order of channels for each image");
  const TensorReader reader(given.crops);
  std::vector<cpu::Photo> images;
  for (size_t i = 0; i < given.maps.size(); ++i) {
    const Array batch = reader.array(given.maps[i], /*rank=*/4, /*dims=*/2, kMaxMapSide,
                                     /*written=*/false);
    require(batch.dtype == Dtype::UInt8 && batch.channels == given.crops.size(1),
            "images of bytes, with the crops' channels");
    for (int64_t entry = 0; entry < batch.count; ++entry) {
      Array one = batch;
      one.data = static_cast<uint8_t*>(batch.data) + entry * batch.count_stride;
      one.count = 1;
      images.push_back({one, reversed[i] != 0});
    }
  }
  return images;
}

template <class T, class From>
void read_per_channel(const std::vector<From>& values, const Problem& problem, T* to) {
  require(static_cast<int64_t>(values.size()) == problem.crops.channels, "one for each channel");
  for (size_t i = 0; i < values.size(); ++i) to[i] = static_cast<T>(values[i]);
}

}  // namespace roi_ops
