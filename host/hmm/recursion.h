// How an operation on long sequences runs, and the host's arithmetic on the vectors at their cuts.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "kernels/hmm_engine.h"

namespace latens::hmm {

// Rounding piles up in posteriors for as long as the chain remembers, so longer stretches run in double.
inline constexpr std::size_t kLongestSmoothedInSingle = 2000;

// The longest sequence or piece that is run in one go. So few steps as the above always are.
inline std::size_t longest_whole(const kernels::HmmEngine& engine) {
  return std::max(engine.steps_in_workspace(), kLongestSmoothedInSingle);
}

struct Recursion {
  kernels::Form form;
  bool viterbi = false;  // The maximum stands for the sum.

  kernels::Form form_for(std::size_t steps) const {
    const bool drifts = form == kernels::Form::fast_single && !viterbi && steps > kLongestSmoothedInSingle;
    return drifts ? kernels::Form::fast_double : form;
  }
  // How closely two vectors must match.
  double tolerance() const { return form == kernels::Form::fast_single ? 1e-5 : 1e-9; }

  // Vectors hold probabilities or their logarithms, and the operations below suit either.
  bool logarithms() const { return viterbi || form == kernels::Form::exact; }
  double one() const { return logarithms() ? 0 : 1; }
  double times(double a, double b) const { return logarithms() ? a + b : a * b; }
  double over(double a, double b) const { return logarithms() ? a - b : a / b; }
  double probability(double entry) const { return logarithms() ? std::exp(entry) : entry; }
  double dot(std::span<const double> a, std::span<const double> b) const;

  // How far two vectors are from being proportional, in nats. States that are impossible in both do not
  // count.
  double mismatch(std::span<const double> a, std::span<const double> b) const;

  // Whether `alpha` gives the same posteriors with `b` and with `other`, each within the tolerance or a
  // `trace`.
  bool posteriors_match(std::span<const double> alpha, std::span<const double> b,
                        std::span<const double> other, double trace) const;

  // Fills `vector` with entries that depend on `seed` alone. A uniform one could match by accident where the
  // chain forgets nothing.
  void scramble(std::size_t seed, std::span<double> vector) const;
};

}  // namespace latens::hmm
