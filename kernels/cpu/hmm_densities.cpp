// Compiled once per SIMD target.
#include "kernels/cpu/hmm_densities.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/hmm_densities.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/density_chunk-inl.h"
#include "kernels/cpu/rough_chunk-inl.h"

HWY_BEFORE_NAMESPACE();
namespace latens::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr std::size_t kN = kLanes<double>;
constexpr double kLogZero = LogSumExp::kZero;

// Writes each row of `logs` less its largest entry, and returns the sum of those (an impossible row adds 0).
template <class Real>
HWY_INLINE double write_shifted(const double* logs, std::size_t count, std::size_t states, Real* out,
                                std::size_t stride) {
  const Tag<double> d;
  const std::size_t last = (states - 1) / kN * kN;
  const auto in_last = hn::FirstN(d, states - last);
  auto total = splat(0.0);
  for (std::size_t token = 0; token < count; ++token, logs += density_stride(states), out += stride) {
    const auto tail = hn::IfThenElse(in_last, load(logs + last), splat(kLogZero));
    auto largest = tail;
    for (std::size_t k = 0; k < last; k += kN) largest = hn::Max(largest, load(logs + k));
    largest = hn::MaxOfLanes(d, largest);
    largest = hn::IfThenElseZero(hn::Gt(largest, splat(kLogImpossible)), largest);
    total = hn::Add(total, largest);
    const auto write = [&](Vec<double> log, std::size_t k) HWY_ATTR {
      auto shifted = hn::Sub(log, largest);
      if constexpr (std::is_same_v<Real, float>) shifted = hn::Max(shifted, splat(kLeastFloatLog));
      shifted = hn::IfThenElse(hn::Gt(log, splat(kLogImpossible)), shifted, splat(kLogZero));
      const hn::Rebind<Real, Tag<double>> narrow;
      if constexpr (std::is_same_v<Real, float>) {
        hn::StoreU(hn::DemoteTo(narrow, shifted), narrow, out + k);
      } else {
        hn::StoreU(shifted, narrow, out + k);
      }
    };
    for (std::size_t k = 0; k < last; k += kN) write(load(logs + k), k);
    write(tail, last);
    for (std::size_t k = last + kN; k < stride; ++k) out[k] = MaxPlus<Real>::kZero;
  }
  return hn::GetLane(total);
}

// Leaves each state's whole log-likelihood in the first mixture component's rows.
HWY_INLINE void combine(const DensityChunk& chunk, const Densities& scratch, std::size_t first_token,
                        std::size_t count) {
  const HmmShape shape = scratch.tables->shape;
  for (std::size_t token = 0; token < count && (shape.mixtures > 1 || shape.symbols > 0); ++token) {
    double* logs = chunk.logs(0, token);
    for (std::size_t k = 0; k < shape.states; k += kN) store(chunk.mixture_log(token, k), logs + k);
    if (shape.symbols == 0) continue;
    const auto log_weights = scratch.tables->log_weights->row(scratch.corpus.symbols[first_token + token]);
    for (std::size_t k = 0; k < shape.states; ++k) logs[k] += log_weights[k];
  }
}

// exp(x) for x of at most 0. In float32 it takes half the instructions of Highway's, is as accurate where
// multiply-adds are fused, and gives less than the smallest normal number for what underflows.
HWY_INLINE Vec<float> exp_of_negative(Vec<float> x) {
  constexpr float kRounder = 0x1.8p23F + 127;  // Leaves the biased exponent in the last bits of a sum.
  constexpr float kLog2E = std::numbers::log2e_v<float>;
  constexpr auto kRestOfLog2E = static_cast<float>(std::numbers::log2e - kLog2E);
  // The polynomial of least relative error for 2^f, where f is within a half of 0.
  constexpr std::array kPolynomial{0.00015353362F,
                                   0.0013398875F,
                                   0.00961843692F,
                                   0.0555033237F,
                                   0.240226477F,
                                   std::numbers::ln2_v<float>,
                                   1.0F};
  x = hn::Max(x, splat(-88.0F));
  const auto rounded = hn::MulAdd(x, splat(kLog2E), splat(kRounder));
  const auto f =
      hn::MulAdd(x, splat(kRestOfLog2E), hn::MulSub(x, splat(kLog2E), hn::Sub(rounded, splat(kRounder))));
  auto power = splat(kPolynomial[0]);
  unroll<kPolynomial.size() - 1>([&](auto i)
                                     HWY_ATTR { power = hn::MulAdd(power, f, splat(kPolynomial[i + 1])); });
  return hn::Mul(power,
                 hn::BitCast(Tag<float>(), hn::ShiftLeft<23>(hn::BitCast(Tag<std::uint32_t>(), rounded))));
}
HWY_INLINE Vec<double> exp_of_negative(Vec<double> x) { return hn::Exp(Tag<double>(), x); }

// As in Guard::narrow, nothing but -inf becomes zero.
template <class Real>
HWY_INLINE void exponentiate(const Real* from, std::size_t count, Real* to) {
  const Tag<Real> d;
  for (std::size_t i = 0; i < count; i += kLanes<Real>) {
    const auto logs = hn::LoadU(d, from + i);
    const auto probabilities = hn::Max(exp_of_negative(logs), splat(Guard<Real>::kSmallestNormal));
    hn::StoreU(hn::IfThenZeroElse(hn::Eq(logs, splat(MaxPlus<Real>::kZero)), probabilities), d, to + i);
  }
}

// Returns operation(chunk), or false if the model has no rough form.
template <class Operation>
HWY_INLINE bool try_roughly(Densities& scratch, std::size_t first_token, std::size_t count,
                            const Operation& operation) {
  bool done = false;
  if (const auto& rough = scratch.tables->rough) {
    with_layout<float, false>(rough->width, [&](auto layout) HWY_ATTR {
      done = operation(RoughChunk(layout, scratch, first_token, count));
    });
  }
  return done;
}

template <class Real>
HWY_NOINLINE HWY_FLATTEN void fill_chunk(Densities& scratch, std::size_t first_token, std::size_t count,
                                         Real* out, const EmissionRows& form, bool rough, Filled& sums) {
  const std::size_t states = scratch.tables->shape.states;
  if constexpr (std::is_same_v<Real, float>) {
    if (rough &&
        try_roughly(scratch, first_token, count, [&](auto&& chunk) HWY_ATTR { return chunk.score(sums); })) {
      const float* logs = scratch.rough_logs.data();
      form.logarithms ? void(std::copy_n(logs, count * form.width, out))
                      : exponentiate(logs, count * form.width, out);
      return;
    }
  }
  DensityChunk chunk(scratch, first_token, count);
  chunk.score();
  combine(chunk, scratch, first_token, count);
  sums.log_factor += chunk.common() + write_shifted(chunk.logs(0, 0), count, states, out, form.width);
  if (!form.logarithms) exponentiate(out, count * form.width, out);
}

void fill_for_target(Densities& scratch, std::size_t first_token, std::size_t count, const EmissionRows& out,
                     bool rough, Filled& sums) {
  for (std::size_t first = 0; first < count; first += kDensityChunk) {
    const std::size_t size = std::min(kDensityChunk, count - first);
    std::visit(
        [&](auto* rows) {
          fill_chunk(scratch, first_token + first, size, rows + first * out.width, out, rough, sums);
        },
        out.first);
  }
}

HWY_FLATTEN void add_moments_for_target(Densities& scratch, std::size_t first_token, std::size_t count,
                                        PosteriorChunk posteriors, double* moments) {
  const auto* const* floats = std::get_if<const float*>(&posteriors.first);
  if (floats != nullptr && try_roughly(scratch, first_token, count, [&](auto&& chunk) HWY_ATTR {
        return chunk.add_moments(*floats, moments);
      }))
    return;
  DensityChunk chunk(scratch, first_token, count);
  floats != nullptr ? chunk.add_moments(*floats, posteriors.width, moments)
                    : chunk.add_moments(std::get<const double*>(posteriors.first), posteriors.width, moments);
}

}  // namespace
}  // namespace latens::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace latens::kernels::cpu {

HWY_EXPORT(fill_for_target);
HWY_EXPORT(add_moments_for_target);

double log_factorial(double count) {
  static const auto table = [] {
    std::array<double, static_cast<std::size_t>(kLargestPlainCount) + 1> logs{};
    long double total = 0;
    for (std::size_t n = 2; n < logs.size(); ++n)
      logs[n] = static_cast<double>(total += std::log(static_cast<long double>(n)));
    return logs;
  }();
  return table[static_cast<std::size_t>(count)];
}

DensityTables::DensityTables(HmmShape of_shape, const Components& components,
                             const Matrix* picked_log_weights)
    : shape(of_shape),
      coefficients(density_coefficients(shape, components, density_stride(shape.states))),
      // Centres are given when the moments need more accuracy.
      rough(components.centres.rows() == 0 ? RoughGaussians::from(shape, coefficients) : std::nullopt),
      log_weights(picked_log_weights) {}

Densities::Densities(const DensityTables& density, CorpusView whole) : tables(&density), corpus(whole) {
  const HmmShape shape = density.shape;
  const auto zeroed = [](auto& buffer, std::size_t count) {
    buffer.reserve(count);
    std::ranges::fill(buffer.span(), 0);
  };
  if (density.rough) {
    zeroed(rough_values, kDensityChunk * shape.features);
    zeroed(rough_logs, kDensityChunk * density.rough->width + kDensitySlack);
  }
  zeroed(values, (kDensityChunk + 1) * shape.features);
  zeroed(logs, shape.mixtures * kDensityChunk * density_stride(shape.states));
  if (shape.density == Density::full_gaussian)
    deviations.reserve((kDensityChunk + 1) * shape.features * density_stride(1));
}

void Densities::fill(std::size_t first_token, std::size_t count, const EmissionRows& out, bool rough,
                     Filled& sums) {
  HWY_DYNAMIC_DISPATCH(fill_for_target)(*this, first_token, count, out, rough, sums);
}

void Densities::count(std::size_t first_token, std::size_t count, PosteriorChunk posteriors,
                      const CountRows& counts) {
  const HmmShape shape = tables->shape;
  const auto add_by_symbol = [&](const auto* row) {
    for (const Symbol symbol : corpus.symbols.subspan(first_token, count)) {
      double* totals = counts.emissions + static_cast<std::size_t>(symbol) * counts.emission_stride;
      for (std::size_t k = 0; k < shape.states; ++k) totals[k] += row[k];
      row += posteriors.width;
    }
  };
  if (shape.symbols > 0) std::visit(add_by_symbol, posteriors.first);
  if (shape.has_components()) {
    HWY_DYNAMIC_DISPATCH(add_moments_for_target)(*this, first_token, count, posteriors, counts.moments);
  }
}

}  // namespace latens::kernels::cpu
#endif
