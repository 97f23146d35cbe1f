// A model laid out for the SIMD kernels, in one semiring.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "kernels/cpu/semirings.h"
#include "kernels/cpu/simd_target.h"
#include "kernels/cpu/strides.h"

#include "kernels/hmm_engine.h"
#include "kernels/large_array.h"

namespace latens::kernels::cpu {

// A dense product takes its outputs in panels of this many vectors.
inline constexpr std::size_t kPanelVectors = 2;
// It takes this many inputs at a time, so that they stay in the L1 cache.
inline constexpr std::size_t kInputBlock = 128;
// Up to this many states may have a layout of fixed width, whose products are always dense.
inline constexpr std::size_t kMostFixedStates = 32;
// Work on tables is shared among threads in parts of about this many entries.
inline constexpr std::size_t kEntriesPerTask = 1 << 15;

// The entries in a row of states, with its padding: whole vectors or, where that is enough, a block of 128
// bits or half a vector. The exact form has whole vectors only.
template <class Semiring>
std::size_t row_width(std::size_t states) {
  const std::size_t lanes = std::max<std::size_t>(1, vector_bytes() / sizeof(typename Semiring::Real));
  std::size_t unit = std::min(lanes, 16 / sizeof(typename Semiring::Real));
  while (unit < lanes && (unit < states || std::is_same_v<Semiring, LogSumExp>)) unit *= 2;
  return round_up(states, unit);
}

// The map output(j) = sum over i of input(i) weight(i, j), in one of two layouts.
template <class Real>
struct Transitions {
  Real padding{};  // The weight into the outputs past the last state.

  // Dense: [block of inputs][panel of outputs][input in the block][output in the panel].
  LargeArray<Real> packed;

  // Sparse: output j has the arcs [first_arc[j], first_arc[j + 1]), by ascending input.
  std::vector<std::size_t> first_arc;
  std::vector<std::uint32_t> inputs;
  std::vector<Real> weights;

  bool dense() const { return first_arc.empty(); }
};

struct DensityTables;

template <class Semiring>
struct Tables {
  using Real = Semiring::Real;

  // Probabilities for Scaled, otherwise their logarithms. It outlives the tables.
  const HmmTables* model = nullptr;
  std::size_t states = 0;
  std::size_t width = 0;  // From row_width().

  std::vector<Real> start;  // Padded with ones, like every prediction, so that no padding is the smallest.
  // Scaled only: the smallest transition, which no prediction is below; 0 if that is too small to be of use.
  Real least_prediction = 0;
  Real least_arc = 1;  // Scaled only: the smallest transition that is not zero.
  const DensityTables* density = nullptr;
  LargeArray<Real> emissions;  // symbols x width, if there is no density.
  // Scaled only: a rare symbol's row has been multiplied by 2^boost, to keep it from underflowing.
  // Empty if no symbol needs that.
  std::vector<std::int16_t> boosts;

  Transitions<Real> forward;
  Transitions<Real> backward;  // The transpose; not for MaxPlus.
  // Dense MaxPlus only, (states + 1) x width: row j has the weights into j, and the last row is all 0.
  LargeArray<Real> incoming;
};

// Fills `tables` from `model`, reusing their memory. `density` may be null.
template <class Semiring>
void prepare(const HmmTables& model, const DensityTables* density, unsigned threads,
             Tables<Semiring>& tables);

// The logarithm of every entry of start, transitions and emissions.
HmmTables logarithms(const HmmTables& model, unsigned threads);

}  // namespace latens::kernels::cpu
