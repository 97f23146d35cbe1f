#include "host/hmm/recursion.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <numeric>

namespace latens::hmm {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

}  // namespace

double Recursion::dot(std::span<const double> a, std::span<const double> b) const {
  if (!logarithms()) return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
  const double largest = std::transform_reduce(
      a.begin(), a.end(), b.begin(), -kInfinity, [](double x, double y) { return std::max(x, y); },
      std::plus());
  if (viterbi || largest == -kInfinity) return largest;
  return largest +
         std::log(std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                                        [&](double x, double y) { return std::exp(x + y - largest); }));
}

double Recursion::mismatch(std::span<const double> a, std::span<const double> b) const {
  double least = kInfinity;
  double most = -kInfinity;
  for (std::size_t k = 0; k < a.size(); ++k) {
    if (a[k] == b[k] && a[k] == (logarithms() ? -kInfinity : 0)) continue;
    const double ratio = over(a[k], b[k]);
    if (std::isnan(ratio)) return ratio;
    least = std::min(least, ratio);
    most = std::max(most, ratio);
  }
  return over(most, least) - one();
}

bool Recursion::posteriors_match(std::span<const double> alpha, std::span<const double> b,
                                 std::span<const double> other, double trace) const {
  const double total = dot(alpha, b);
  const double other_total = dot(alpha, other);
  bool match = true;
  for (std::size_t k = 0; k < alpha.size(); ++k) {
    const double posterior = probability(over(times(alpha[k], b[k]), total));
    const double other_posterior = probability(over(times(alpha[k], other[k]), other_total));
    match &= std::abs(posterior - other_posterior) <= tolerance() * posterior + trace;
  }
  return match;
}

void Recursion::scramble(std::size_t seed, std::span<double> vector) const {
  std::uint64_t state = (seed + 1) * 0x9E3779B97F4A7C15;
  for (double& entry : vector) {
    state = (state ^ state >> 29) * 0xBF58476D1CE4E5B9;
    entry = static_cast<double>((state >> 54) + 64) / 1088 - (logarithms() ? 1 : 0);
  }
}

}  // namespace latens::hmm
