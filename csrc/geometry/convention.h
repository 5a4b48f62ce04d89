#pragma once

namespace roi_ops {

// Where a box's samples fall. Mirrored by roi_ops._options.Convention; exported programs store
// these numbers, so only append.
enum class Convention {
  Crop,
  CropNearest,
  LegacyCrop,
  LegacyAlignCentres,
  LegacyAlignCorners,
  Aligned,
  Unaligned,
  Pool,
  PositionSensitivePool,
  FasterRcnn,
  Paste,
  Precise,
  Rotated,
  Count
};

}  // namespace roi_ops
