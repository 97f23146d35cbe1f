// The margins of kernels/guard.h, as a scaled forward pass finds them.
#if defined(LATENS_CPU_MARGINS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LATENS_CPU_MARGINS_INL_H_
#undef LATENS_CPU_MARGINS_INL_H_
#else
#define LATENS_CPU_MARGINS_INL_H_
#endif

#include <algorithm>

#include "kernels/cpu/emissions-inl.h"
#include "kernels/guard.h"

HWY_BEFORE_NAMESPACE();
namespace latens::kernels::cpu::HWY_NAMESPACE {

template <class Real>
struct Margin {
  Real plain = 0;
  Real without_zeros = 0;  // It leaves out the predictions that are known to be truly zero.
};

// Only pieces have their zeros told apart: a whole sequence has other ways to be accepted.
template <class L>
class Margins {
 public:
  using Real = L::Real;

  Margins(L layout, const Tile& tile, Real least_prediction, Real least_arc)
      : layout_(layout),
        tile_(&tile),
        least_prediction_(least_prediction),
        least_sure_alpha_(Guard<Real>::least_sure_alpha(least_arc)),
        proves_zeros_(least_prediction == 0 && tile.edges() != nullptr) {}

  void reset() {
    largest_scales_.fill(0);
    plain_.fill(1);
    without_zeros_.fill(1);
  }

  // Between a[t] and its product. Where the model bounds p from below, the largest r is enough.
  template <class Rows>
  HWY_INLINE void take_step(const Real* p, const Rows& emissions, const Real* a, const Real* r) {
    if (proves_zeros_) find_least_alphas(p, emissions, a);
    for (std::size_t slot = 0, end = slots(); slot < end && least_prediction_ > 0; slot += L::kN)
      store(hn::Max(L::load(&largest_scales_[slot]), L::load(r + slot)), &largest_scales_[slot]);
  }

  // Folds in p[t+1] / r[t].
  HWY_INLINE void take_predictions(const Real* p, const Real* r) {
    if (least_prediction_ == 0) fold_in(p, r);
  }

  // After take_step() at the row's last step and, for a piece, take_predictions(). For a whole sequence, b =
  // 1 stands in for those.
  Margin<Real> at_end(std::size_t row, const Real* r) const {
    const std::size_t slot = L::slot(row);
    const Real plain = least_prediction_ > 0 ? least_prediction_ / largest_scales_[slot]
                                             : std::min(plain_[slot], 1 / r[slot]);
    return {plain, proves_zeros_ ? without_zeros_[slot] : plain};
  }

 private:
  using V = L::V;

  std::size_t slots() const { return ceil_div(tile_->live(), L::kRows) * L::kN; }

  // Among the states that are truly possible.
  template <class Rows>
  HWY_NOINLINE HWY_FLATTEN void find_least_alphas(const Real* p, const Rows& emissions, const Real* a) {
    const L layout = layout_;
    for (std::size_t group = 0; group * L::kRows < tile_->live(); ++group) {
      const auto rows = L::locate(emissions.from(group * L::kRows));
      const V least = layout.reduce(Least(), [&](auto column, auto j, std::size_t at) HWY_ATTR {
        const V factor = hn::Min(L::load(p + at), L::gather(rows, j, column));
        return hn::IfThenElse(hn::Gt(factor, L::splat(0)), L::load(a + at), L::splat(1));
      });
      store(least, &least_alphas_[group * L::kN]);
      p += layout.group_size();
      a += layout.group_size();
    }
  }

  HWY_NOINLINE HWY_FLATTEN void fold_in(const Real* p, const Real* r) {
    const L layout = layout_;
    for (std::size_t slot = 0, end = slots(); slot < end; slot += L::kN, p += layout.group_size()) {
      const auto lower = [&](PerSlot<Real>& margins, V least) HWY_ATTR {
        store(hn::Min(L::load(&margins[slot]), hn::Div(least, L::load(r + slot))), &margins[slot]);
      };
      const V least =
          layout.reduce(Least(), [&](auto, auto, std::size_t at) HWY_ATTR { return L::load(p + at); });
      lower(plain_, least);
      if (!proves_zeros_) continue;
      const V least_positive = layout.reduce(Least(), [&](auto, auto, std::size_t at) HWY_ATTR {
        return hn::IfThenElse(hn::Gt(L::load(p + at), L::splat(0)), L::load(p + at), L::splat(1));
      });
      const auto is_sure = hn::Ge(L::load(&least_alphas_[slot]), L::splat(least_sure_alpha_));
      lower(without_zeros_, hn::IfThenElse(is_sure, least_positive, least));
    }
  }

  PerSlot<Real> largest_scales_{};
  PerSlot<Real> least_alphas_{};
  PerSlot<Real> plain_{};
  PerSlot<Real> without_zeros_{};
  L layout_;
  const Tile* tile_;
  Real least_prediction_;
  Real least_sure_alpha_;
  bool proves_zeros_;
};

}  // namespace latens::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
