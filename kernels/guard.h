// When the result of a fast form can be trusted: the rules that the CPU and CUDA kernels share.
// docs/numerics.md gives the argument. Every test is written so that NaN fails it.
//
// The scaled recursion, with e the emissions scaled so that each symbol's largest is in [1/2, 1]:
//
//   forward    p[0] = start     y = p[t] * e[t]     r[t] ~ 1 / sum(y)     a[t] = y r[t]     p[t+1] = a[t] A
//   backward   b[last] = 1      v[t] = b[t] r[t]    w[t] = v[t] * e[t]    b[t-1] = A w[t] + kFloor
//
// b is rescaled now and then so that sum(a[t] * b[t]) = 1; then a[t] * b[t] is the posterior, and
// a[t-1](i) A(i, j) w[t](j) that of a transition. Underflow makes the forward pass a lower bound, and the
// floor makes the backward pass an upper bound. What y loses at step t weighs v[t] in the likelihood.
#pragma once

#include <cmath>
#include <cstddef>
#include <limits>
#include <type_traits>

#ifdef __CUDACC__
#define LATENS_HOST_DEVICE __host__ __device__
#else
#define LATENS_HOST_DEVICE
#endif

namespace latens::kernels {

template <class Real>
struct Guard {
  static constexpr bool kSingle = std::is_same_v<Real, float>;

  static constexpr Real kSmallestNormal = std::numeric_limits<Real>::min();
  // More than underflow can take from one state in one step, for any permitted number of states.
  static constexpr Real kFloor = static_cast<Real>(kSingle ? 1e-32 : 1e-300);
  // The floor adds less than this to a posterior, so smaller ones are written as 0.
  static constexpr Real kTrace = static_cast<Real>(kSingle ? 1e-24 : 1e-280);
  // The share of a sequence's likelihood that underflow may have taken: a tenth of the promise.
  static constexpr double kAllowedLoss = kSingle ? 1e-7 : 1e-12;

  // A probability for the fast tables. Rounding tiny ones up keeps the backward pass an upper bound.
  LATENS_HOST_DEVICE static constexpr Real narrow(double probability) {
    return probability > 0 && probability < kSmallestNormal ? kSmallestNormal
                                                            : static_cast<Real>(probability);
  }

  // What narrow() or the floor leaves in a posterior is harmless in a count, but not in a moment, where it
  // may weigh the square of an outlier's deviation.
  LATENS_HOST_DEVICE static constexpr bool weighs_in_moments(Real emission, Real posterior) {
    return emission > kSmallestNormal && posterior > kTrace;
  }

  // The most that underflow and narrow() can change one entry of y.
  LATENS_HOST_DEVICE static constexpr double loss_per_state(std::size_t states) {
    return static_cast<double>(states + 8) * kSmallestNormal;
  }

  // After the backward pass; `weight` is the sum of v over all steps and states.
  LATENS_HOST_DEVICE static constexpr bool accepts_weight(double weight, std::size_t states) {
    return weight * loss_per_state(states) <= kAllowedLoss;
  }

  // The forward pass alone can settle it, since sum(v[t]) <= K / margin. `margin` is the least of
  // p[t+1](j) / r[t] over all states j and all steps t, the last one too.
  LATENS_HOST_DEVICE static constexpr bool accepts_margin(double margin, std::size_t length,
                                                          std::size_t states) {
    return static_cast<double>(length * states) * loss_per_state(states) <= kAllowedLoss * margin;
  }

  // If no state that is truly possible has a smaller a[t] than this, then no product with an arc vanishes.
  // The zeros in p[t+1] are then true ones, which nothing lost at step t could reach, and may stay out of the
  // margin. Such a margin vouches for the forward pass alone: b has no bound in a state that cannot be
  // reached.
  static constexpr Real least_sure_alpha(Real least_arc) { return 2 * kSmallestNormal / least_arc; }

  // A density's logarithms are rounded to Real after each row's largest is taken off. That costs a share of
  // what the recursion adds up, `shifted`, which may be far larger than the score if the two parts cancel.
  LATENS_HOST_DEVICE static bool accepts_shift(double shifted, double score, std::size_t length,
                                               std::size_t states) {
    const double steps = static_cast<double>(length) * (states > 32 ? static_cast<double>(states) / 32 : 1);
    return !kSingle || 0x1p-24 * std::abs(shifted) <= 0.5e-6 * (std::abs(score) + steps);
  }

  // For a score that has no margin: a second forward pass, with kFloor added to y, is an upper bound.
  LATENS_HOST_DEVICE static constexpr bool accepts_bounds(double lower, double upper, std::size_t length) {
    return upper - lower <= kAllowedLoss * static_cast<double>(length);
  }
};

// Viterbi in single precision rounds every parameter and sum upward, so its total `bound` is at least the
// best path's score. `rescored` is the returned path's own score in double. Either may be off by `error`,
// where densities were rounded. Of the promise, this leaves a tenth for joining pieces.
LATENS_HOST_DEVICE inline bool accepts_path(double bound, double rescored, std::size_t length,
                                            double error = 0) {
  const double shortfall = bound - rescored + 2 * error;
  return shortfall <= 0.89e-6 * (static_cast<double>(length) + std::abs(bound)) && shortfall < 1e300;
}

}  // namespace latens::kernels
