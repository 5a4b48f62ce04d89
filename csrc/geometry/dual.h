// Numbers that carry their slopes. The geometry is written once, for a number type N: a plain float
// gives the taps, and a Dual gives their derivatives to the box as well.
#pragma once

#include "portability.h"

namespace roi_ops {

template <class P>
struct Dual {
  P value;
  P low;   // slope to the box's first end on this axis
  P high;  // slope to its second end

  Dual() = default;
  ROI_SHARED Dual(P constant) : value(constant), low(0), high(0) {}
  ROI_SHARED Dual(P value_, P low_, P high_) : value(value_), low(low_), high(high_) {}

  friend ROI_SHARED Dual operator+(Dual a, Dual b) {
    return {a.value + b.value, a.low + b.low, a.high + b.high};
  }
  friend ROI_SHARED Dual operator-(Dual a, Dual b) {
    return {a.value - b.value, a.low - b.low, a.high - b.high};
  }
  friend ROI_SHARED Dual operator*(Dual a, Dual b) {
    return {a.value * b.value, a.low * b.value + a.value * b.low,
            a.high * b.value + a.value * b.high};
  }
  friend ROI_SHARED Dual operator*(Dual a, P b) { return {a.value * b, a.low * b, a.high * b}; }
  friend ROI_SHARED Dual operator/(Dual a, P b) { return {a.value / b, a.low / b, a.high / b}; }
  friend ROI_SHARED Dual operator/(Dual a, Dual b) {
    const P quotient = a.value / b.value;
    return {quotient, (a.low - quotient * b.low) / b.value, (a.high - quotient * b.high) / b.value};
  }
};

template <class N>
struct Number {
  using Real = N;
  static ROI_SHARED N& value(N& x) { return x; }
  static ROI_SHARED N low_end(N x) { return x; }
  static ROI_SHARED N high_end(N x) { return x; }
  static ROI_SHARED bool is_zero(N x) { return x == 0; }
};

template <class P>
struct Number<Dual<P>> {
  using Real = P;
  static ROI_SHARED P& value(Dual<P>& x) { return x.value; }
  static ROI_SHARED Dual<P> low_end(P x) { return {x, 1, 0}; }
  static ROI_SHARED Dual<P> high_end(P x) { return {x, 0, 1}; }
  static ROI_SHARED bool is_zero(Dual<P> x) { return x.value == 0 && x.low == 0 && x.high == 0; }
};

template <class N>
using Real = typename Number<N>::Real;

template <class N>
ROI_SHARED Real<N> value_of(N x) {
  return Number<N>::value(x);
}

}  // namespace roi_ops
