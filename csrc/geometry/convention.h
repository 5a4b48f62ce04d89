// The table of conventions. Its twin is roi_ops/_core/conventions.py, and a test holds them equal.
#pragma once

namespace roi_ops {

// Where a box's samples fall. Exported programs store these numbers, so only append.
enum class Convention {
  Crop,
  CropNearest,
  LegacyAlignCentres = 3,
  LegacyAlignCorners,
  Aligned,
  Unaligned,
  Pool,
  PositionSensitivePool,
  FasterRcnn,
  MaskInBox,
  Precise,
  Rotated,
  SizedBin,
  UnroundedPool,
  Resized,
  Quad,
  Affine,
  Uncropped,
};

// How a cell's samples become its value.
enum class Mode { Sum, Max, PositionSensitive };

// A box's coordinates: (z1) y1 x1 (z2) y2 x2; or x1 y1 (z1) x2 y2 (z2); or x y width height
// degrees; or x y of four corners; or the two rows of an affine matrix.
enum class BoxForm { OutermostFirst, InnermostFirst, CentreSizeAngle, Corners, Matrix };

// Quads have only the first three.
enum class Interpolation : unsigned char { Linear, Cubic, Nearest, Lanczos, Area };

// How a box fills its crop: all of it, or with its own aspect in the middle or at the top left.
enum class Fit { Stretch, Centre, Corner };

// For the conventions that leave these to the caller.
struct Filter {
  Interpolation interpolation;
  bool antialias;
  bool border;           // beyond the map lie copies of its edge, not zeros
  bool ends_at_the_box;  // a pasted mask does not fade beyond its box
};

enum Trait : unsigned {
  kSum = 1,  // 1 << Mode, for each mode that it has
  kMax = 2,
  kPositionSensitive = 4,
  kSeparable = 8,  // its taps are products of taps along each axis; if not, it is on points
  kVolumes = 16,
  kBoxGradient = 32,
  kWholePixels = 64,  // no sample blends pixels
  kFills = 128,       // a cell that weighs no pixel holds the caller's value, not 0
  kNanBoxes = 256,    // a box with a non-finite coordinate holds NaN, not 0
  kOnePixel = 512,    // a cell is a copy of one pixel
  kPhotos = 1024,     // it has a Filter, a Fit and a Finish
};

struct Traits {
  BoxForm form;
  unsigned flags;  // none for a number that is no convention
};

constexpr Traits traits_of(Convention convention) {
  using C = Convention;
  constexpr BoxForm kYx = BoxForm::OutermostFirst, kXy = BoxForm::InnermostFirst;
  constexpr unsigned kUsual = kSum | kSeparable | kNanBoxes,
                     kPools = kSeparable | kNanBoxes | kWholePixels;
  constexpr unsigned kAligns = kUsual | kMax | kVolumes | kBoxGradient;
  switch (convention) {
    case C::Crop: return {kYx, kUsual | kFills | kVolumes | kBoxGradient};
    case C::CropNearest: return {kYx, kUsual | kFills | kVolumes | kWholePixels | kOnePixel};
    case C::LegacyAlignCentres: return {kXy, kUsual | kFills};
    case C::LegacyAlignCorners: return {kXy, kUsual | kFills};
    case C::Aligned: return {kXy, kAligns | kPositionSensitive};
    case C::Unaligned: return {kXy, kAligns};
    case C::Pool: return {kXy, kPools | kMax};
    case C::PositionSensitivePool: return {kXy, kPools | kPositionSensitive};
    case C::FasterRcnn: return {kXy, kUsual};
    case C::MaskInBox: return {kXy, kSum | kSeparable};
    case C::Precise: return {kXy, kUsual | kBoxGradient};
    case C::Rotated: return {BoxForm::CentreSizeAngle, kSum | kNanBoxes};
    case C::SizedBin: return {kXy, kUsual | kBoxGradient};
    case C::UnroundedPool: return {kXy, kPools | kMax};
    case C::Uncropped:
    case C::Resized: return {kXy, kUsual | kWholePixels | kVolumes | kPhotos};
    case C::Quad: return {BoxForm::Corners, kSum | kNanBoxes | kPhotos};
    case C::Affine: return {BoxForm::Matrix, kSum | kNanBoxes | kPhotos};
  }
  return {};
}

}  // namespace roi_ops
