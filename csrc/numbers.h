// The maths that csrc uses, with an overload for each precision.
//
// C's global functions take only double on some compilers, where they would silently widen a float
// position. So every one that we call is named here, and a test holds the list complete.
#pragma once

#include <cmath>
#include <limits>

namespace roi_ops {

using std::ceil;
using std::cos;
using std::fabs;
using std::floor;
using std::fma;
using std::fmax;
using std::fmin;
using std::fmod;
using std::log2;
using std::nearbyint;
using std::rint;
using std::round;
using std::sin;
using std::sqrt;

// Not C's macros, one of which torch's headers remove on Windows.
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
template <class P>
constexpr P kEpsilon = std::numeric_limits<P>::epsilon();
template <class P>
constexpr P kLargest = std::numeric_limits<P>::max();

}  // namespace roi_ops
