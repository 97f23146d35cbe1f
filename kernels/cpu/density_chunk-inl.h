// Log-densities and moments for a chunk of tokens, in double, with a vector of states at a time.
#if defined(LATENS_CPU_DENSITY_CHUNK_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LATENS_CPU_DENSITY_CHUNK_INL_H_
#undef LATENS_CPU_DENSITY_CHUNK_INL_H_
#else
#define LATENS_CPU_DENSITY_CHUNK_INL_H_
#endif

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "kernels/cpu/algebra-inl.h"
#include "kernels/cpu/hmm_densities.h"

HWY_BEFORE_NAMESPACE();
namespace latens::kernels::cpu::HWY_NAMESPACE {

// The vector loops take a plain row: one with no NaN and no large count. They see the other rows as zeros,
// and scalar code deals with those afterwards.
class DensityChunk {
 public:
  using V = Vec<double>;
  static constexpr std::size_t kN = kLanes<double>;

  DensityChunk(Densities& scratch, std::size_t first_token, std::size_t count)
      : scratch_(&scratch),
        shape_(scratch.tables->shape),
        model_(&scratch.tables->coefficients),
        first_token_(first_token),
        count_(count) {
    stage_values();
  }

  // A row per token: the log-density of each state's mixture component `m`, less a term that all states
  // share.
  double* logs(std::size_t m, std::size_t token) const {
    return scratch_->logs.data() + (m * kDensityChunk + token) * model_->stride;
  }
  double common() const { return common_; }  // The sum of those terms.

  void score() {
    for (std::size_t m = 0; m < shape_.mixtures; ++m) {
      for (std::size_t k = 0; k < shape_.states && shape_.has_components(); k += kN) score_plain_rows(m, k);
    }
    for (std::size_t token = 0; token < count_; ++token) {
      if (odd_[token]) {
        score_odd_row(token);
      } else if (shape_.density == Density::supplied) {
        std::copy_n(row(token), shape_.states, logs(0, token));
      }
    }
  }

  // ln of the sum over a state's components, for the states from k on.
  HWY_INLINE V mixture_log(std::size_t token, std::size_t k) const {
    if (shape_.mixtures == 1) return load(logs(0, token) + k);
    return Algebra<LogSumExp>::log_sum_exp(0, shape_.mixtures,
                                           [&](std::size_t m) HWY_ATTR { return load(logs(m, token) + k); });
  }

  // `posteriors` has a row of `stride` entries per token.
  template <class Real>
  void add_moments(const Real* posteriors, std::size_t stride, double* moments) {
    share_among_components(posteriors, stride);
    const std::size_t per_component = MomentRows(shape_).count * model_->stride;
    for (std::size_t m = 0; m < shape_.mixtures; ++m) {
      for (std::size_t token = 0; token < count_; ++token) {
        if (odd_[token]) add_odd_row(m, token, moments + m * per_component);
      }
      for (std::size_t k = 0; k < shape_.states; k += kN)
        add_plain_rows(m, k, moments + m * per_component + k);
    }
  }

 private:
  // Enough independent sums to hide the latency of a multiply-add.
  static constexpr std::size_t kTokensAtOnce = 8;
  static constexpr std::size_t kFeaturesAtOnce =
      HWY_TARGET == HWY_AVX3 ? 8 : 4;  // Each takes three registers.

  double* row(std::size_t token) const { return scratch_->values.data() + token * shape_.features; }
  double original(std::size_t token, std::size_t d) const {
    return scratch_->corpus.value(first_token_ + token, d);
  }
  bool counts_events() const {
    return shape_.density == Density::poisson || shape_.density == Density::multinomial;
  }

  // Row `index` of component m's part of a table that has `rows` per component.
  const double* entry(const std::vector<double>& table, std::size_t m, std::size_t rows,
                      std::size_t index) const {
    return table.data() + (m * rows + index) * model_->stride;
  }
  const double* of_feature(const std::vector<double>& table, std::size_t m, std::size_t d) const {
    return entry(table, m, shape_.features, d);
  }
  static HWY_INLINE V load_any(const double* from) { return hn::LoadU(Tag<double>(), from); }
  static HWY_INLINE void add_to(V value, double* total) { store(hn::Add(load(total), value), total); }

  template <class Value>
  HWY_INLINE bool copy_values(std::span<const Value> values) {
    const Value* from = values.data() + first_token_ * shape_.features;
    double* to = row(0);
    hwy::MakeUnsigned<Value> any_missing = 0;
    for (std::size_t i = 0, end = count_ * shape_.features; i < end; ++i) {
      to[i] = from[i];
      any_missing |=
          from[i] != from[i] ? 1 : 0;  // NOLINT(misc-redundant-expression): std::isnan does not vectorise.
    }
    return any_missing != 0;
  }

  void stage_values() {
    const auto& values = scratch_->corpus.values;
    const bool any_missing =
        values.index() == 0 ? copy_values(std::get<0>(values)) : copy_values(std::get<1>(values));
    std::fill(row(count_), row(round_up(count_, kTokensAtOnce)), 0.0);
    if (!any_missing && !counts_events()) return;
    for (std::size_t token = 0; token < count_; ++token) {
      const std::span<double> x(row(token), shape_.features);
      const double total = std::accumulate(x.begin(), x.end(), 0.0);
      const double largest = shape_.density == Density::poisson ? std::ranges::max(x) : total;
      odd_[token] = std::isnan(total) || (counts_events() && largest > kLargestPlainCount);
      if (odd_[token]) std::ranges::fill(x, 0.0);
      if (odd_[token] || !counts_events()) continue;
      double shared = shape_.density == Density::multinomial ? log_factorial(total) : 0;
      for (const double count : x) shared -= log_factorial(count);
      common_ += shared;
    }
  }

  // add(sum, x, mean, slope, offset) gives the sum with one more feature.
  template <class Add>
  HWY_INLINE void score_features(std::size_t m, std::size_t k, const Add& add) {
    const std::size_t features = shape_.features;
    const std::size_t stride = model_->stride;
    const double* means = of_feature(model_->means, m, 0) + k;
    const double* slopes = of_feature(model_->slopes, m, 0) + k;
    const double* offsets = of_feature(model_->offsets, m, 0) + k;
    for (std::size_t first = 0; first < count_; first += kTokensAtOnce) {
      const double* x = row(first);
      V sums[kTokensAtOnce];
      for (V& sum : sums) sum = load_any(entry(model_->constants, m, 1, 0) + k);
      for (std::size_t d = 0; d < features; ++d) {
        const V mean = load_any(means + d * stride);
        const V slope = load_any(slopes + d * stride);
        const V offset = load_any(offsets + d * stride);
        for (std::size_t i = 0; i < kTokensAtOnce; ++i)
          sums[i] = add(sums[i], splat(x[i * features + d]), mean, slope, offset);
      }
      double* out = logs(m, first) + k;
      for (std::size_t i = 0; i < kTokensAtOnce; ++i) store(sums[i], out + i * stride);
    }
  }

  HWY_NOINLINE HWY_FLATTEN void score_plain_rows(std::size_t m, std::size_t k) {
    if (shape_.density == Density::full_gaussian) {
      score_full_gaussian(m, k);
    } else if (shape_.density == Density::diagonal_gaussian) {
      score_features(m, k, [](V sum, V x, V mean, V slope, V) HWY_ATTR {
        const V deviation = hn::Sub(x, mean);
        return hn::MulAdd(hn::Mul(deviation, slope), deviation, sum);
      });
    } else if (shape_.density == Density::bernoulli) {
      score_features(m, k, [](V sum, V x, V, V slope, V offset) HWY_ATTR {
        return hn::Add(sum, hn::MulAdd(x, slope, hn::NegMulAdd(x, offset, offset)));
      });
    } else {
      score_features(m, k, [](V sum, V x, V, V slope, V) HWY_ATTR { return hn::MulAdd(x, slope, sum); });
    }
  }

  // Fills `deviations` as [feature][token of `count`][vector], and returns it.
  HWY_INLINE const double* stage_deviations(const std::vector<double>& from, std::size_t m, std::size_t k,
                                            std::size_t first, std::size_t count) {
    double* out = scratch_->deviations.data();
    for (std::size_t d = 0; d < shape_.features; ++d) {
      const V mean = load_any(of_feature(from, m, d) + k);
      for (std::size_t i = 0; i < count; ++i)
        store(hn::Sub(splat(row(first + i)[d]), mean), out + (d * count + i) * kN);
    }
    return out;
  }

  HWY_INLINE void score_full_gaussian(std::size_t m, std::size_t k) {
    for (std::size_t first = 0; first < count_; first += kTokensAtOnce) {
      const double* deviations = stage_deviations(model_->means, m, k, first, kTokensAtOnce);
      const double* whitening = entry(model_->slopes, m, triangle(shape_.features), 0) + k;
      double* out = logs(m, first) + k;
      const std::size_t stride = model_->stride;
      for (std::size_t i = 0; i < kTokensAtOnce; ++i)
        store(load_any(entry(model_->constants, m, 1, 0) + k), out + i * stride);
      for (std::size_t d = 0; d < shape_.features; ++d) {
        V white[kTokensAtOnce];
        for (V& value : white) value = splat(0.0);
        for (std::size_t j = 0; j <= d; ++j, whitening += stride) {
          const V weight = load_any(whitening);
          for (std::size_t i = 0; i < kTokensAtOnce; ++i) {
            white[i] = hn::MulAdd(weight, load(deviations + (j * kTokensAtOnce + i) * kN), white[i]);
          }
        }
        for (std::size_t i = 0; i < kTokensAtOnce; ++i)
          add_to(hn::Mul(hn::Mul(white[i], white[i]), splat(-0.5)), out + i * stride);
      }
    }
  }

  // Whether the density leaves the whole of an odd row out.
  bool is_unscored(std::size_t token) const {
    bool all_missing = true;
    for (std::size_t d = 0; d < shape_.features; ++d) all_missing &= std::isnan(original(token, d));
    return all_missing || shape_.density == Density::full_gaussian;
  }

  HWY_NOINLINE void score_odd_row(std::size_t token) {
    const bool unscored = is_unscored(token);
    for (std::size_t m = 0; m < shape_.mixtures; ++m) {
      if (unscored) {
        std::fill_n(logs(m, token), shape_.states, m == 0 ? 0 : LogSumExp::kZero);
      } else {
        std::copy_n(entry(model_->log_weights, m, 1, 0), shape_.states, logs(m, token));
      }
    }
    if (unscored) return;
    double total = 1;
    if (shape_.density == Density::multinomial) {
      total = 0;
      for (std::size_t d = 0; d < shape_.features; ++d) total += original(token, d);
      common_ -= log_poisson_peak(total);
    }
    for (std::size_t d = 0; d < shape_.features; ++d) {
      const double x = original(token, d);
      if (std::isnan(x)) continue;
      if (counts_events()) common_ += log_poisson_peak(x);
      for (std::size_t m = 0; m < shape_.mixtures; ++m) add_odd_value(m, d, x, total, logs(m, token));
    }
  }

  void add_odd_value(std::size_t m, std::size_t d, double x, double total, double* out) const {
    const double* means = of_feature(model_->means, m, d);
    const double* slopes = of_feature(model_->slopes, m, d);
    const double* offsets = of_feature(model_->offsets, m, d);
    for (std::size_t k = 0; k < shape_.states; ++k) {
      if (counts_events()) {
        out[k] -= poisson_deviance(x, total * means[k]);
      } else if (shape_.density == Density::bernoulli) {
        out[k] += x == 1 ? slopes[k] : offsets[k];
      } else {
        out[k] += offsets[k] + slopes[k] * (x - means[k]) * (x - means[k]);
      }
    }
  }

  // Replaces logs() by each component's posterior.
  template <class Real>
  HWY_NOINLINE HWY_FLATTEN void share_among_components(const Real* posteriors, std::size_t stride) {
    const auto posterior_at = [=](std::size_t token, std::size_t k) HWY_ATTR {
      V wide;
      as_doubles(hn::LoadU(hn::Rebind<Real, Tag<double>>(), posteriors + token * stride + k),
                 [&](std::size_t, V value) HWY_ATTR { wide = value; });
      return wide;
    };
    if (shape_.mixtures == 1) {
      double* out = logs(0, 0);
      for (std::size_t token = 0, count = count_, states = shape_.states; token < count; ++token) {
        for (std::size_t k = 0; k < states; k += kN)
          store(posterior_at(token, k), out + token * density_stride(states) + k);
      }
      return;
    }
    score();
    for (std::size_t token = 0; token < count_; ++token) {
      for (std::size_t k = 0; k < shape_.states; k += kN) {
        const V posterior = posterior_at(token, k);
        const V shift = Algebra<LogSumExp>::scale_for(mixture_log(token, k));
        for (std::size_t m = 0; m < shape_.mixtures; ++m) {
          const V share = Algebra<LogSumExp>::to_probability(hn::Add(load(logs(m, token) + k), shift));
          store(hn::Mul(posterior, share), logs(m, token) + k);
        }
      }
    }
  }

  // Uses up the row's posteriors, so that the vector loops add nothing for it.
  HWY_NOINLINE void add_odd_row(std::size_t m, std::size_t token, double* moments) {
    const MomentRows rows(shape_);
    double* weights = logs(m, token);
    const auto add = [&](std::size_t moment, const auto& factor) {
      for (std::size_t k = 0; k < shape_.states; ++k)
        moments[moment * model_->stride + k] += weights[k] * factor(k);
    };
    const auto one = [](std::size_t) { return 1.0; };
    const bool scored = !is_unscored(token);
    if (scored) add(MomentRows::weight, one);
    for (std::size_t d = 0; d < shape_.features && scored; ++d) {
      const double x = original(token, d);
      if (std::isnan(x)) continue;
      const auto deviation = [x, centres = of_feature(model_->centres, m, d)](std::size_t k) {
        return x - centres[k];
      };
      add(MomentRows::observed + d, one);
      add(rows.first + d, deviation);
      if (rows.count > rows.second)
        add(rows.second + d, [&](std::size_t k) { return deviation(k) * deviation(k); });
    }
    std::fill_n(weights, model_->stride, 0.0);
  }

  // `moments` points at state k in component m's first row.
  HWY_NOINLINE HWY_FLATTEN void add_plain_rows(std::size_t m, std::size_t k, double* moments) {
    const MomentRows rows(shape_);
    const std::size_t stride = model_->stride;
    const double* weights = logs(m, 0) + k;
    V total = splat(0.0);
    for (std::size_t token = 0; token < count_; ++token)
      total = hn::Add(total, load(weights + token * stride));
    add_to(total, moments + MomentRows::weight * stride);

    for_each_run<kFeaturesAtOnce>(shape_.features, [&](std::size_t first, auto size) HWY_ATTR {
      V centres[size];
      V firsts[size];
      V seconds[size];
      for (std::size_t j = 0; j < size; ++j) {
        firsts[j] = seconds[j] = splat(0.0);
        centres[j] = load_any(of_feature(model_->centres, m, first + j) + k);
      }
      for (std::size_t token = 0; token < count_; ++token) {
        const V weight = load(weights + token * stride);
        for (std::size_t j = 0; j < size; ++j) {
          const V deviation = hn::Sub(splat(row(token)[first + j]), centres[j]);
          const V weighted = hn::Mul(weight, deviation);
          firsts[j] = hn::Add(firsts[j], weighted);
          seconds[j] = hn::MulAdd(weighted, deviation, seconds[j]);
        }
      }
      for (std::size_t j = 0; j < size; ++j) {
        add_to(total, moments + (MomentRows::observed + first + j) * stride);
        add_to(firsts[j], moments + (rows.first + first + j) * stride);
        if (shape_.density == Density::diagonal_gaussian)
          add_to(seconds[j], moments + (rows.second + first + j) * stride);
      }
    });
    if (shape_.density == Density::full_gaussian) add_outer_products(m, k, moments + rows.second * stride);
  }

  HWY_INLINE void add_outer_products(std::size_t m, std::size_t k, double* moments) {
    const std::size_t stride = model_->stride;
    const double* weights = logs(m, 0) + k;
    // An odd number of vectors per feature keeps their rows in different sets of the cache.
    const std::size_t spacing = count_ | 1;
    const double* deviations = stage_deviations(model_->centres, m, k, 0, spacing);
    for (std::size_t i = 0; i < shape_.features; ++i) {
      for_each_run<8>(i + 1, [&](std::size_t first, auto size) HWY_ATTR {
        V sums[size];
        for (V& sum : sums) sum = splat(0.0);
        for (std::size_t token = 0; token < count_; ++token) {
          const V weighted =
              hn::Mul(load(weights + token * stride), load(deviations + (i * spacing + token) * kN));
          for (std::size_t j = 0; j < size; ++j) {
            sums[j] = hn::MulAdd(weighted, load(deviations + ((first + j) * spacing + token) * kN), sums[j]);
          }
        }
        for (std::size_t j = 0; j < size; ++j) add_to(sums[j], moments + (triangle(i) + first + j) * stride);
      });
    }
  }

  Densities* scratch_;
  HmmShape shape_;
  const DensityCoefficients* model_;
  std::size_t first_token_;
  std::size_t count_;
  std::array<bool, kDensityChunk> odd_{};
  double common_ = 0;
};

}  // namespace latens::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
