// Log-densities and moments for a chunk of tokens in float32, as rough_gaussians.h describes.
#if defined(LATENS_CPU_ROUGH_CHUNK_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LATENS_CPU_ROUGH_CHUNK_INL_H_
#undef LATENS_CPU_ROUGH_CHUNK_INL_H_
#else
#define LATENS_CPU_ROUGH_CHUNK_INL_H_
#endif

#include <algorithm>
#include <cmath>

#include "kernels/cpu/hmm_densities.h"
#include "kernels/cpu/layout-inl.h"

HWY_BEFORE_NAMESPACE();
namespace latens::kernels::cpu::HWY_NAMESPACE {

// An operation that returns false has changed nothing, and the chunk must be taken in double.
template <class L>
class RoughChunk {
 public:
  RoughChunk(L layout, Densities& scratch, std::size_t first_token, std::size_t count)
      : layout_(layout),
        model_(
            &*scratch.tables->rough),  // NOLINT(bugprone-unchecked-optional-access): the caller has checked.
        shape_(scratch.tables->shape),
        values_(scratch.rough_values.data()),
        logs_(scratch.rough_logs.data()),
        count_(count) {
    const auto& values = scratch.corpus.values;
    const std::size_t first = first_token * shape_.features;
    values.index() == 0 ? stage(&std::get<0>(values)[first]) : stage(&std::get<1>(values)[first]);
  }

  // Leaves each token's log-densities, less their largest, in Densities::rough_logs.
  HWY_NOINLINE HWY_FLATTEN bool score(Filled& sums) {
    if (!usable_) return false;
    const std::size_t width = layout_.width();
    for_each_run<2>(width / L::kN, [&](std::size_t first, auto vectors)
                                       HWY_ATTR { add_up_squares<decltype(vectors)::value>(first * L::kN); });
    HWY_ALIGN float leasts[kDensityChunk + L::kN];
    const L layout = layout_;
    for (std::size_t first = 0; first < count_; first += L::kRows) {
      const float* q = logs_ + first * width;
      const auto term = [&](std::size_t column, auto j, auto)
                            HWY_ATTR { return L::load(q + j * width + column); };
      const V least = layout.reduce(Least(), term);
      layout.for_each_vector([&](std::size_t column, auto j, auto at) HWY_ATTR {
        store(hn::Sub(L::spread(least, j), term(column, j, at)), logs_ + (first + j) * width + column);
      });
      hn::StoreU(least, typename L::D(), leasts + first);
    }
    std::fill_n(leasts + count_, L::kN, 0.0F);
    HWY_ALIGN double totals[L::kN] = {};
    V worst = L::splat(0);
    for (std::size_t first = 0; first < count_; first += L::kN) {
      add_to_doubles(L::load(leasts + first), totals);
      worst = hn::Max(worst, L::load(leasts + first));
    }
    if (model_->error(1, hn::GetLane(hn::MaxOfLanes(typename L::D(), worst))) > kLargestTokenError)
      return false;
    const double total = std::reduce(totals, totals + L::kN);
    const auto tokens = static_cast<double>(count_);
    sums.log_factor += model_->peak * tokens - total;
    sums.error += model_->error(tokens, total);
    return true;
  }

  // `posteriors` has rows of the model's width.
  HWY_NOINLINE HWY_FLATTEN bool add_moments(const float* posteriors, double* moments) const {
    if (!usable_) return false;
    const MomentRows rows(shape_);
    const std::size_t width = layout_.width();
    const std::size_t features = shape_.features;
    const std::size_t stride = density_stride(shape_.states);
    for (std::size_t k = 0; k < width; k += L::kN) {
      // A vector of floats may reach past the padding of the moments.
      const auto add = [&](V sum, std::size_t row) HWY_ATTR {
        as_doubles(sum, [&](std::size_t lane, auto wide) HWY_ATTR {
          if (k + lane < stride) add_to_doubles(wide, moments + row * stride + k + lane);
        });
      };
      const float* weights = posteriors + k;
      V total = L::splat(0);
      for (std::size_t token = 0; token < count_; ++token)
        total = hn::Add(total, L::load(weights + token * width));
      add(total, MomentRows::weight);
      for_each_run<kSums / 2>(features, [&](std::size_t first, auto size) HWY_ATTR {
        V centres[size];
        V firsts[size];
        V seconds[size];
        for (std::size_t d = 0; d < size; ++d) {
          firsts[d] = seconds[d] = L::splat(0);
          centres[d] = load_any(model_->centres, (first + d) * width + k);
        }
        const float* x = values_ + first;
        for (const float *weight = weights, *end = weights + count_ * width; weight != end;
             weight += width, x += features) {
          for (std::size_t d = 0; d < size; ++d) {
            const V deviation = hn::Sub(L::splat(x[d]), centres[d]);
            const V weighted = hn::Mul(L::load(weight), deviation);
            firsts[d] = hn::Add(firsts[d], weighted);
            seconds[d] = hn::MulAdd(weighted, deviation, seconds[d]);
          }
        }
        unroll<size>([&](auto d) HWY_ATTR {
          add(total, MomentRows::observed + first + d);
          add(firsts[d], rows.first + first + d);
          add(seconds[d], rows.second + first + d);
        });
      });
    }
    return true;
  }

 private:
  using V = L::V;
  static constexpr std::size_t kSums = HWY_TARGET == HWY_AVX3 ? 16 : 8;  // Enough to hide the latency.

  static HWY_INLINE V load_any(const std::vector<float>& table, std::size_t at) {
    return hn::LoadU(typename L::D(), table.data() + at);
  }

  // Missing and huge values are left to the code in double.
  template <class Value>
  HWY_INLINE void stage(const Value* __restrict from) {
    const float* __restrict origins = model_->origins.data();
    float* __restrict to = values_;
    const std::size_t end = count_ * shape_.features;
    unsigned any_odd = 0;
    for (std::size_t i = 0; i < end; ++i) {
      to[i] = static_cast<float>(from[i] - origins[i]);
      any_odd |= std::abs(to[i]) < 1e12F ? 0 : 1;
    }
    std::fill(to + end, to + round_up(count_, 8) * shape_.features, 0.0F);
    usable_ = any_odd == 0;
    next_chunk_ = reinterpret_cast<const char*>(from + end);
    token_bytes_ = shape_.features * sizeof(Value);
  }

  // Fills in q for the states from k on.
  template <std::size_t kVectors>
  HWY_INLINE void add_up_squares(std::size_t k) const {
    constexpr std::size_t kTokens = HWY_MIN(8, kSums / kVectors);
    const std::size_t width = layout_.width();
    const std::size_t features = shape_.features;
    for (std::size_t first = 0; first < count_; first += kTokens) {
      const float* x = values_ + first * features;
      if (k == 0) prefetch(next_chunk_ + first * token_bytes_, kTokens * token_bytes_);
      V sums[kTokens][kVectors];
      for (auto& of_token : sums) std::fill_n(of_token, kVectors, L::splat(0));
      for (std::size_t d = 0; d < features; ++d) {
        V slopes[kVectors];
        V shifts[kVectors];
        for (std::size_t v = 0; v < kVectors; ++v) {
          slopes[v] = load_any(model_->slopes, d * width + k + v * L::kN);
          shifts[v] = load_any(model_->shifts, d * width + k + v * L::kN);
        }
        unroll<kTokens>([&](auto i) HWY_ATTR {
          const V value = L::splat(x[i * features + d]);
          for (std::size_t v = 0; v < kVectors; ++v) {
            const V t = hn::MulSub(value, slopes[v], shifts[v]);
            sums[i][v] = hn::MulAdd(t, t, sums[i][v]);
          }
        });
      }
      unroll<kTokens>([&](auto i) HWY_ATTR {
        for (std::size_t v = 0; v < kVectors; ++v)
          store(hn::Add(sums[i][v], load_any(model_->gaps, k + v * L::kN)),
                logs_ + (first + i) * width + k + v * L::kN);
      });
    }
  }

  L layout_;
  const RoughGaussians* model_;
  HmmShape shape_;
  float* values_;
  float* logs_;
  std::size_t count_;
  const char* next_chunk_ = nullptr;  // Its values are fetched during the arithmetic.
  std::size_t token_bytes_ = 0;
  bool usable_ = false;
};

}  // namespace latens::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
