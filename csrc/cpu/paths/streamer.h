// Stores tiles of the forward pass without going through the caches.
//
// It is chosen for planar crops of 32 MB or more, which no cache would keep anyway. An ordinary
// store first fetches the line that it overwrites, so this moves half as much memory.
#pragma once

#include "cpu/plan/views.h"

namespace roi_ops::cpu {

template <class P>
class Streamer {
 public:
  Streamer(const Problem& problem, const Toolkit<P>& toolkit) : toolkit_(toolkit) {
    const Array& crops = problem.crops;
    const double size = static_cast<double>(element_size(crops.dtype));
    // Short pieces lose more at their unaligned ends than they gain.
    pays_ = toolkit.set.stream && element_count(crops) * size >= 32 << 20 &&
            static_cast<double>(kLanes * area_of(whole(crops))) * size >= 4096;
  }

  // Whether the tile is whole planes, one after the other.
  bool suits(const View& out, const Rect& cells) const {
    return pays_ && area_of(cells) == out.channel_stride && out.column_stride == 1 &&
           out.row_stride == width_of(cells) && out.slice_gap == 0;
  }

  // A vector of channels at a time, so that the tile stays in the first-level cache.
  void store(const P* tile, const View& out) {
    const int64_t cells = out.channel_stride, plane = cells * out.element_size;
    char* const staged = staged_.get(kLanes * plane);
    for (int64_t first = 0; first < out.channels; first += kLanes) {
      const int64_t count = std::min<int64_t>(kLanes, out.channels - first);
      toolkit_.crops.store_tile(tile + first, pitch_for(out.channels),
                                strip_of_lines(staged, count, cells, cells));
      toolkit_.set.stream(staged, out.data + first * plane, count * plane);
    }
  }

  // Streamed stores are not ordered with others, so another thread sees them only after this.
  void finish() const {
    if (pays_) toolkit_.set.end_streams();
  }

 private:
  const Toolkit<P>& toolkit_;
  bool pays_;
  Scratch<char> staged_;
};

}  // namespace roi_ops::cpu
