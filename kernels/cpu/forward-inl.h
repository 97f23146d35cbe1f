// The forward recursion, in any semiring. The names follow kernels/guard.h.
#if defined(LATENS_CPU_FORWARD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LATENS_CPU_FORWARD_INL_H_
#undef LATENS_CPU_FORWARD_INL_H_
#else
#define LATENS_CPU_FORWARD_INL_H_
#endif

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/cpu/chain-inl.h"
#include "kernels/cpu/emissions-inl.h"
#include "kernels/cpu/margins-inl.h"
#include "kernels/guard.h"

HWY_BEFORE_NAMESPACE();
namespace latens::kernels::cpu::HWY_NAMESPACE {

template <class Semiring>
Semiring::Real from_edge(double entry) {
  using Real = Semiring::Real;
  return Semiring::kLogarithmic ? static_cast<Real>(entry) : Guard<Real>::narrow(entry);
}

// A long tile is cut into segments whose vectors fit the stack. The first pass keeps the last segment and the
// prediction at the start of each; going back, the earlier ones are computed again.
template <class Semiring, class L>
class Forward {
 public:
  using Real = Semiring::Real;

  Forward(const Tables<Semiring>& tables, L layout, Tile& tile, const Work& work)
      : margins_(layout, tile, tables.least_prediction, tables.least_arc),
        tables_(&tables),
        layout_(layout),
        tile_(&tile),
        scratch_(work.scratch),
        chain_(layout, tables.forward, tables.states),
        emissions_(tables, tile, *work.scratch),
        predicted_(tile.capacity() * layout.pitch()) {}

  // Runs the tile and keeps only the results.
  void run() {
    floor_ = 0;
    keeps_ = false;
    sweep_accurately(kStepsNotKept);
  }

  // Scaled only: runs it once more, for upper bounds.
  void run_with_floor() {
    floor_ = Guard<Real>::kFloor;
    sweep(kStepsNotKept);
  }

  // Like run(), and ready for go_back().
  void run_and_keep() {
    floor_ = 0;
    keeps_ = true;
    const std::size_t fitting = scratch_->most_bytes / ((step_size() + scales_per_step()) * sizeof(Real) +
                                                        emissions_.bytes_per_step());
    // Below the square root, the checkpoints would take more than the stack saves.
    const auto fewest = static_cast<std::size_t>(std::sqrt(static_cast<double>(tile_->length(0))));
    sweep_accurately(std::max(fitting, fewest));
  }

  // Calls visit(a, r) with the tile at each step from the last to the first: that step's rows and scales.
  template <class Visit>
  HWY_INLINE void go_back(const Visit& visit) {
    const bool is_far = segment_steps_ * step_size_ * sizeof(Real) > kBytesInCache;
    for (std::size_t end = tile_->length(0); end > 0;) {
      const std::size_t begin = (end - 1) / segment_steps_ * segment_steps_;
      if (begin != kept_from_) recompute(begin, end);
      for (; end > begin; --end) {
        tile_->seek(end - 1);
        if (is_far && end - begin > 2) prefetch(vectors(end - 3 - begin), step_size_ * sizeof(Real));
        visit(vectors(end - 1 - begin), scales(end - 1 - begin));
      }
    }
  }

  const PerRow<double>& log_likelihoods() const { return log_likelihoods_; }
  // The same without Emissions::log_factor(), which may be so large as to hide any difference.
  const PerRow<double>& shifted() const { return shifted_; }
  Margin<Real> margin(std::size_t row) const { return final_margins_[row]; }  // Scaled only.
  const Emissions<Semiring>& emissions() const { return emissions_; }

  // The entries in the rows of one step.
  std::size_t step_size() const {
    return round_up(tile_->size(), tables_->forward.dense() ? L::kRows : L::kN) * layout_.pitch();
  }

 private:
  using Math = Algebra<Semiring>;
  using V = L::V;
  static constexpr bool kGuarded = !Semiring::kLogarithmic;
  // Tallies are emptied this often, into totals of higher precision.
  static constexpr std::size_t kStepsPerTally = 256;
  static constexpr std::size_t kStepsNotKept = kDensityChunk;
  // A larger stack is fetched ahead, since processors foresee a walk backwards poorly.
  static constexpr std::size_t kBytesInCache = 3 << 20;

  std::size_t scales_per_step() const { return ceil_div(tile_->size(), L::kRows) * L::kN; }
  Real* vectors(std::size_t slot) const { return stack_ + slot * step_size_; }
  Real* scales(std::size_t slot) const { return scales_.data() + slot * scales_per_step(); }
  Real* checkpoint(std::size_t t) const { return checkpoints_.data() + t / segment_steps_ * step_size_; }

  void begin_tile(std::size_t segment_steps) {
    segment_steps_ = std::min(segment_steps, tile_->length(0));
    step_size_ = step_size();
    const std::size_t slots = keeps_ ? segment_steps_ : 1;
    stack_ = Scratch::room<Real>(scratch_->stack, slots * step_size_);
    scales_.reserve(slots * scales_per_step());
    if (keeps_) checkpoints_.reserve(ceil_div(tile_->length(0), segment_steps_) * step_size_);
    for (std::size_t row = 0; row < step_size_ / layout_.pitch(); ++row) {
      Real* predicted = predicted_.data() + layout_.offset(row);
      std::copy_n(tables_->start.data(), layout_.width(), predicted);
      if (tile_->edges() == nullptr || row >= tile_->size()) continue;
      std::ranges::transform(tile_->edge(tile_->edges()->entries, row), predicted, from_edge<Semiring>);
    }
    tallies_.fill(0);
    totals_.fill(0);
    margins_.reset();
  }

  // Densities in float32 serve unless a score turns out too near zero to bear their error.
  void sweep_accurately(std::size_t segment_steps) {
    emissions_.allow_rough(true);
    sweep(segment_steps);
    bool accurate = true;
    for (std::size_t row = 0; row < tile_->size(); ++row)
      accurate &=
          emissions_.filled()[row].error <= allowed_density_error(log_likelihoods_[row], tile_->length(row));
    if (accurate) return;
    emissions_.allow_rough(false);
    sweep(segment_steps);
  }

  HWY_NOINLINE void sweep(std::size_t segment_steps) {
    begin_tile(segment_steps);
    const std::size_t length = tile_->length(0);
    for (std::size_t begin = 0; begin < length; begin += segment_steps_) {
      if (keeps_ && segment_steps_ < length) std::copy_n(predicted_.data(), step_size_, checkpoint(begin));
      advance(begin, std::min(length, begin + segment_steps_), true);
    }
  }

  HWY_NOINLINE void recompute(std::size_t begin, std::size_t end) {
    std::copy_n(checkpoint(begin), step_size_, predicted_.data());
    advance(begin, end, false);
  }

  // At each step: from p[t] to a[t] and r[t], and on to p[t+1].
  HWY_NOINLINE HWY_FLATTEN void advance(std::size_t begin, std::size_t end, bool first_time) {
    kept_from_ = begin;
    emissions_.load(begin, end);
    for (std::size_t t = begin; t < end; ++t) {
      tile_->seek(t);
      Real* a = vectors(keeps_ ? t - begin : 0);
      Real* r = scales(keeps_ ? t - begin : 0);
      observe(a, r);
      if constexpr (kGuarded)
        margins_.take_step(predicted_.data(), emissions_.rows(t, layout_.width()), a, r);
      const auto finish_rows = [&]() HWY_ATTR {
        if (first_time) tile_->for_each_ending([&](std::size_t row) HWY_ATTR { finish(row, a, r); });
      };
      if (tile_->edges() == nullptr) finish_rows();
      if (t + 1 < tile_->length(0) || tile_->edges() != nullptr) {
        emissions_.prefetch(t + 1);
        chain_.multiply(a, predicted_.data(), tile_->live());
        if constexpr (kGuarded) margins_.take_predictions(predicted_.data(), r);
      }
      if (tile_->edges() != nullptr) finish_rows();
      if (t % kStepsPerTally == kStepsPerTally - 1) empty_tallies();
    }
  }

  // Two passes, because a processor overlaps many short chains of dependent instructions but few long ones.
  HWY_INLINE void observe(Real* a, Real* r) {
    const L layout = layout_;  // Vector stores could alias the member.
    const auto picked = emissions_.rows(tile_->step(), layout.width());
    const std::size_t groups = ceil_div(tile_->live(), L::kRows);
    const V floor = L::splat(floor_);
    const Real* p = predicted_.data();
    Real* y = a;
    for (std::size_t group = 0; group < groups; ++group, p += layout.group_size(), y += layout.group_size()) {
      const auto rows = L::locate(picked.from(group * L::kRows));
      const V size = layout.reduce(typename Math::Grow(), [&](auto column, auto j, std::size_t at) HWY_ATTR {
        const V e = L::gather(rows, j, column);
        const V value =
            Semiring::kLogarithmic ? hn::Add(L::load(p + at), e) : hn::MulAdd(L::load(p + at), e, floor);
        store(value, y + at);
        return value;
      });
      store(Math::scale_for(size), r + group * L::kN);
    }
    for (std::size_t slot = 0; slot < groups * L::kN; slot += L::kN, a += layout.group_size()) {
      const V scale = L::load(r + slot);
      layout.for_each_vector([&](auto, auto j, std::size_t at) HWY_ATTR {
        store(Math::times(L::load(a + at), L::spread(scale, j)), a + at);
      });
      Math::tally(scale, tallies_.data() + slot);
    }
  }

  HWY_NOINLINE void empty_tallies() {
    for (std::size_t row = 0; row < tile_->live(); ++row) totals_[row] += tallies_[L::slot(row)];
    tallies_.fill(0);
  }

  HWY_NOINLINE void finish(std::size_t row, const Real* a, const Real* r) {
    const std::size_t slot = L::slot(row);
    const std::span<const Real> alphas(a + layout_.offset(row), tables_->states);
    const auto scaled_by = static_cast<double>(totals_[row] + tallies_[slot]) * Math::kNatsPerTally;
    shifted_[row] = Math::log_total(alphas) - scaled_by;
    log_likelihoods_[row] = shifted_[row] + emissions_.log_factor(row);
    if (tile_->edges() != nullptr)
      std::ranges::copy(alphas, tile_->edge(tile_->edges()->last_alphas, row).begin());
    if constexpr (kGuarded) final_margins_[row] = margins_.at_end(row, r);
  }

  PerSlot<typename Math::Tally> tallies_{};
  Margins<L> margins_;
  PerRow<std::conditional_t<Semiring::kLogarithmic, long double, std::int64_t>> totals_{};
  PerRow<double> shifted_{};
  PerRow<double> log_likelihoods_{};
  PerRow<Margin<Real>> final_margins_{};

  const Tables<Semiring>* tables_;
  L layout_;
  Tile* tile_;
  Scratch* scratch_;
  std::size_t step_size_ = 0;
  std::size_t segment_steps_ = 0;
  std::size_t kept_from_ = 0;  // The first step of the segment that is on the stack.
  Real floor_ = 0;
  bool keeps_ = false;
  Chain<Semiring, L> chain_;
  Emissions<Semiring> emissions_;
  LargeArray<Real> predicted_;
  Real* stack_ = nullptr;
  LargeArray<Real> scales_;
  LargeArray<Real> checkpoints_;
};

}  // namespace latens::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
