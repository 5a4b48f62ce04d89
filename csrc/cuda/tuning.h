// Every number that trades one of a card's resources for another. Results depend on none of them,
// beyond the order of sums. `python -m scripts.gpu_check replays` times a change, and
// `python -m scripts.inspect_cuda` tells whether a kernel still fits its registers.
#pragma once

#include <cstdint>

namespace roi_ops::cuda {

constexpr int kWarp = 32;

// Tiles: the cells of one box that a block takes.
constexpr int kTileThreads = 128;
constexpr int kTileSide = kWarp;  // at most that, since a photo's warp takes a row of the tile
constexpr int kKeptTaps = 448;    // in shared memory; the others are read from the table
constexpr int kMaxGroups = 64;    // of channels in a job
constexpr int kWantedJobs = 24;   // for each multiprocessor

constexpr int kLineSlots = 512;        // columns of four channels that a block blends at once
constexpr int kPhotoLinePixels = 256;  // that a warp blends at once: a multiple of 4

// The atomic backward pass by pixels: a tile's side, its footprint's, and its cells times groups.
constexpr int kSpreadSide = 16, kSpreadSpan = 48, kSpreadItems = 400;

// The deterministic backward pass: the side of a window, for upright boxes and for those on points.
constexpr int kWindowSide = 16, kPointWindowSide = 8;

constexpr int kPasteColumns = kWarp;  // of a paste's window, which has a pixel for each thread

// A call whose table of taps could take more is cut into batches of boxes.
constexpr int64_t kTableBytes = 16 << 20;

// A kernel's threads, and the registers that each may take with float32 sums. Fewer registers let
// more blocks run at once.
struct Block {
  int threads, registers;
};

// clang-format off
constexpr Block kTableBlock        {256,          128};  // at most; small crops take fewer threads
constexpr Block kCellBlock         {kTileThreads,  96};
constexpr Block kSingleCellBlock   {kTileThreads,  64};  // with one channel for each thread
constexpr Block kLineBlock         {kTileThreads,  80};
constexpr Block kPhotoBlock        {kTileThreads,  96};
constexpr Block kGrayPhotoBlock    {kTileThreads,  80};
constexpr Block kCornerBlock       {kTileThreads,  64};
constexpr Block kGrayCornerBlock   {kTileThreads,  56};
constexpr Block kWarpBlock         {kTileThreads,  96};
constexpr Block kAnyWarpBlock      {kTileThreads, 128};  // with four channels of any type
constexpr Block kRotatedBlock      {kTileThreads,  96};
constexpr Block kPoolBlock         {kTileThreads,  80};
constexpr Block kMaximumBlock      {kTileThreads, 128};
constexpr Block kCellSpreadBlock   {kTileThreads,  64};
constexpr Block kPointSpreadBlock  {kTileThreads,  96};
constexpr Block kPixelSpreadBlock  {kTileThreads,  80};
constexpr Block kPixelOwnerBlock   {kWindowSide * kWindowSide, 80};
constexpr Block kChannelOwnerBlock {kWarp,        255};
constexpr Block kBoxGradientBlock  {256,          128};
constexpr Block kPasteBlock        {kTileThreads, 168};
// clang-format on

// The blocks that should fit a multiprocessor. Float64 takes two registers for each number.
template <class P>
constexpr int resident_blocks(Block block) {
  const int blocks = 65536 / (block.threads * block.registers * static_cast<int>(sizeof(P) / 4));
  return blocks > 1 ? blocks : 1;
}

}  // namespace roi_ops::cuda
