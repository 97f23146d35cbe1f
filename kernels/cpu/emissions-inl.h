// Where the recursions find each sequence's emission row: in the model's table, or among those that a density
// has filled for the steps at hand.
#if defined(LATENS_CPU_EMISSIONS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LATENS_CPU_EMISSIONS_INL_H_
#undef LATENS_CPU_EMISSIONS_INL_H_
#else
#define LATENS_CPU_EMISSIONS_INL_H_
#endif

#include <algorithm>
#include <numbers>
#include <optional>

#include "kernels/cpu/float_mode.h"
#include "kernels/cpu/hmm_densities.h"
#include "kernels/cpu/tile-inl.h"
#include "kernels/cpu/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace latens::kernels::cpu::HWY_NAMESPACE {

// A table of more bytes than this is unlikely to stay in the L2 cache.
inline constexpr std::size_t kWorthPrefetching = 256 << 10;

// The rows of a table that the tokens of one step pick.
template <class T>
struct PickedRows {
  T* table;
  std::size_t stride;
  const Symbol* picks;  // Per row of the tile.

  HWY_INLINE T* operator[](std::size_t row) const {
    return table + static_cast<std::uint32_t>(picks[row]) * stride;
  }
  PickedRows from(std::size_t row) const { return {table, stride, picks + row}; }

  HWY_INLINE void prefetch_first(std::size_t rows) const {
    for (std::size_t row = 0; row < rows; ++row) prefetch((*this)[row], stride * sizeof(T));
  }
};

template <class Semiring>
class Emissions {
 public:
  using Real = Semiring::Real;

  Emissions(const Tables<Semiring>& tables, const Tile& tile, Scratch& scratch)
      : tables_(&tables),
        tile_(&tile),
        scratch_(&scratch),
        prefetches_(tables.density == nullptr &&
                    tables.model->emissions.rows() * tables.width * sizeof(Real) > kWorthPrefetching) {
    if (tables.density != nullptr) densities_.emplace(*tables.density, tile.corpus());
  }

  std::size_t bytes_per_step() const {
    return tile_->size() * (sizeof(Symbol) + (densities_ ? tables_->width * sizeof(Real) : 0));
  }

  // Whether later loads may take densities in float32.
  void allow_rough(bool rough) { rough_ = rough; }

  // Makes the steps [begin, end) available.
  HWY_NOINLINE void load(std::size_t begin, std::size_t end) {
    loaded_from_ = begin;
    loaded_steps_ = end - begin;
    pitch_ = round_up(tile_->size(), kN);
    picks_.reserve(loaded_steps_ * pitch_);
    densities_ ? fill_densities(*densities_, begin, end) : transpose_symbols(begin, end);
  }

  // Per row of the tile, which row of a table step t takes. For a sequence that has ended, it is row 0.
  const Symbol* picks(std::size_t t) const { return picks_.data() + (t - loaded_from_) * pitch_; }

  PickedRows<const Real> rows(std::size_t t, std::size_t width) const {
    return {densities_ ? loaded_ : tables_->emissions.data(), width, picks(t)};
  }

  // So that the rows of step t arrive during the product.
  HWY_INLINE void prefetch(std::size_t t) const {
    if (prefetches_ && t - loaded_from_ < loaded_steps_)
      rows(t, tables_->width).prefetch_first(tile_->live());
  }

  // These two hold once each of a sequence's steps has been loaded once.
  // ln of what its rows have been divided by in all.
  double log_factor(std::size_t row) const {
    if (densities_) return static_cast<double>(filled_[row].log_factor);
    if (tables_->boosts.empty()) return 0;
    std::int64_t boost = 0;
    for (const Symbol symbol : tile_->tokens(row)) boost += tables_->boosts[symbol];
    return -static_cast<double>(boost) * std::numbers::ln2;
  }
  // Zeros without a density.
  const PerRow<Filled>& filled() const { return filled_; }

 private:
  static constexpr std::size_t kN = kLanes<Symbol>;

  std::size_t steps_in(std::size_t row, std::size_t begin, std::size_t end) const {
    return std::clamp(tile_->length(row), begin, end) - begin;
  }

  HWY_FLATTEN void transpose_symbols(std::size_t begin, std::size_t end) {
    const std::size_t pitch = pitch_;
    for (std::size_t first = 0; first < pitch; first += kN) {
      // The rows past the tile's last repeat it.
      const auto source = [&](std::size_t row) { return std::min(first + row, tile_->size() - 1); };
      const Symbol* symbols[kN];
      for (std::size_t row = 0; row < kN; ++row)
        symbols[row] = tile_->tokens(source(row)).data() + std::min(begin, tile_->length(source(row)));
      const std::size_t common = steps_in(source(kN - 1), begin, end) / kBlock<Symbol> * kBlock<Symbol>;
      Symbol* out = picks_.data() + first;
      rows_to_columns([&](std::size_t row) { return symbols[row]; }, common, out, pitch);
      for (std::size_t t = common; t < end - begin; ++t) store(splat<Symbol>(0), out + t * pitch);
      for (std::size_t row = 0; row < kN; ++row) {
        for (std::size_t t = common, steps = steps_in(source(row), begin, end); t < steps; ++t)
          out[t * pitch + row] = symbols[row][t];
      }
    }
  }

  void fill_densities(Densities& densities, std::size_t begin, std::size_t end) {
    const FloatMode mode(FE_TONEAREST);  // Not Viterbi's, which would bias the errors.
    if (begin == 0) filled_.fill({});
    // In rows: an odd number, to spread over the cache, and with room for the slack.
    const std::size_t spacing = (end - begin + ceil_div(kDensitySlack, tables_->width)) | 1;
    loaded_ = Scratch::room<Real>(scratch_->densities, tile_->size() * spacing * tables_->width);
    PerRow<Symbol> steps{};
    for (std::size_t row = 0; row < tile_->size() && tile_->length(row) > begin; ++row) {
      steps[row] = static_cast<Symbol>(steps_in(row, begin, end));
      const EmissionRows out{loaded_ + row * spacing * tables_->width, tables_->width,
                             Semiring::kLogarithmic};
      densities.fill(tile_->begin(row) + begin, steps[row], out, rough_, filled_[row]);
    }
    const Tag<Symbol> d;
    for (std::size_t first = 0; first < pitch_; first += kN) {
      const auto starts =
          hn::Mul(hn::Iota(d, static_cast<Symbol>(first)), splat(static_cast<Symbol>(spacing)));
      for (Symbol t = 0; t < steps[0]; ++t) {
        const auto is_live = hn::Lt(splat(t), hn::LoadU(d, &steps[first]));
        store(hn::IfThenElseZero(is_live, hn::Add(starts, splat(t))), picks_.data() + t * pitch_ + first);
      }
    }
  }

  const Tables<Semiring>* tables_;
  const Tile* tile_;
  Scratch* scratch_;
  bool prefetches_;

  std::size_t loaded_from_ = 0;
  std::size_t loaded_steps_ = 0;
  std::size_t pitch_ = 0;
  LargeArray<Symbol> picks_;  // loaded_steps_ x pitch_

  std::optional<Densities> densities_;
  bool rough_ = false;
  Real* loaded_ = nullptr;
  PerRow<Filled> filled_{};
};

}  // namespace latens::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
