#include "kernels/cpu/hmm_tables.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <type_traits>

#include "kernels/guard.h"
#include "kernels/parallel.h"

namespace latens::kernels::cpu {
namespace {

// An arc costs as much as this many entries of a dense product, and turning a state's row into a column as
// much as this many arcs.
constexpr std::size_t kSparseRatio = 4;
// A step then keeps enough of the probability for Guard's margin, so the predictions need no watching.
constexpr double kUsefulLeastTransition = 1e-10;

template <class Semiring>
constexpr bool kIsViterbi = Semiring::kLogarithmic && !std::is_same_v<Semiring, LogSumExp>;

// A model's entry as the kernels hold it. Viterbi in single precision needs it rounded upward.
template <class Semiring>
Semiring::Real narrow(double entry) {
  using Real = Semiring::Real;
  if constexpr (!Semiring::kLogarithmic) {
    return Guard<Real>::narrow(entry);
  } else if constexpr (std::is_same_v<Real, float>) {
    const auto nearest = static_cast<float>(entry);
    const std::int32_t step_up = nearest < 0 ? -1 : 1;
    return std::bit_cast<float>(std::bit_cast<std::int32_t>(nearest) + (nearest < entry ? step_up : 0));
  } else {
    return entry;
  }
}

// Calls visit(row) for each of `rows` rows of `width` entries.
template <class Visit>
void for_each_row(std::size_t rows, std::size_t width, unsigned threads, Visit visit) {
  parallel_ranges(rows, kEntriesPerTask / width, threads, [&](std::size_t begin, std::size_t end) {
    for (std::size_t row = begin; row < end; ++row) visit(row);
  });
}

// weight(input, output) gives the model's entry, here and below.
template <class Semiring, class Weight>
void pack_dense(const Tables<Semiring>& tables, Weight weight, unsigned threads,
                Transitions<typename Semiring::Real>& out) {
  const std::size_t states = tables.states;
  const std::size_t width = tables.width;
  const std::size_t panel = kPanelVectors * std::max<std::size_t>(1, vector_bytes() / sizeof(out.padding));
  out.first_arc.clear();
  out.packed.reserve(width * width);
  for_each_row(ceil_div(width, panel), panel * states, threads, [&](std::size_t index) {
    const std::size_t first = index * panel;
    const std::size_t columns = std::min(panel, width - first);
    for (std::size_t block = 0; block < states; block += kInputBlock) {
      const std::size_t depth = std::min(kInputBlock, states - block);
      auto* packed = out.packed.data() + block * width + first * depth;
      for (std::size_t input = block; input < block + depth; ++input) {
        for (std::size_t output = first; output < first + columns; ++output)
          *packed++ = output < states ? narrow<Semiring>(weight(input, output)) : out.padding;
      }
    }
  });
  // Packed rows take their padding as inputs too.
  std::fill(out.packed.data() + states * width, out.packed.data() + width * width, Semiring::kZero);
}

template <class Semiring, class Weight>
void pack_sparse(std::size_t states, Weight weight, unsigned threads,
                 Transitions<typename Semiring::Real>& out) {
  // Visits the arcs of a few outputs at a time, so that a transposed read uses its whole cache line.
  const auto for_each_arc = [&](auto visit) {
    constexpr std::size_t kOutputsAtOnce = 16;
    for_each_row(ceil_div(states, kOutputsAtOnce), kOutputsAtOnce * states, threads, [&](std::size_t part) {
      const std::size_t end = std::min(states, (part + 1) * kOutputsAtOnce);
      for (std::size_t input = 0; input < states; ++input) {
        for (std::size_t output = part * kOutputsAtOnce; output < end; ++output) {
          if (weight(input, output) != Semiring::kZero) visit(input, output);
        }
      }
    });
  };
  out.first_arc.assign(states + 1, 0);
  for_each_arc([&](std::size_t, std::size_t output) { ++out.first_arc[output + 1]; });
  std::partial_sum(out.first_arc.begin(), out.first_arc.end(), out.first_arc.begin());
  out.inputs.resize(out.first_arc.back());
  out.weights.resize(out.first_arc.back());
  std::vector<std::size_t> next = out.first_arc;
  for_each_arc([&](std::size_t input, std::size_t output) {
    out.inputs[next[output]] = static_cast<std::uint32_t>(input);
    out.weights[next[output]++] = narrow<Semiring>(weight(input, output));
  });
}

struct Survey {
  std::size_t arcs = 0;
  double least = 1;  // Of the positive entries.
};

Survey survey(const Matrix& transitions, double zero, unsigned threads) {
  std::vector<Survey> rows(transitions.rows());
  for_each_row(transitions.rows(), transitions.columns(), threads, [&](std::size_t from) {
    const auto row = transitions.row(from);
    rows[from] = {row.size() - std::ranges::count(row, zero),
                  std::transform_reduce(
                      row.begin(), row.end(), 1.0, [](double a, double b) { return std::min(a, b); },
                      [](double entry) { return entry > 0 ? entry : 1; })};
  });
  return std::reduce(rows.begin(), rows.end(), Survey(),
                     [](Survey a, Survey b) { return Survey{a.arcs + b.arcs, std::min(a.least, b.least)}; });
}

template <class Semiring>
void prepare_transitions(const Matrix& matrix, unsigned threads, Tables<Semiring>& tables) {
  const std::size_t states = tables.states;
  const auto [arcs, least] = survey(matrix, Semiring::kZero, threads);
  tables.least_arc = Guard<typename Semiring::Real>::narrow(least);
  tables.least_prediction = arcs == states * states && least >= kUsefulLeastTransition ? tables.least_arc : 0;
  // An exponential per arc is dear, so the exact form always skips the zeros.
  const bool sparse =
      std::is_same_v<Semiring, LogSumExp> ||
      (states > kMostFixedStates && (arcs + kSparseRatio * states) * kSparseRatio < states * states);
  tables.forward.padding = Semiring::kOne;
  tables.backward.padding = Semiring::kZero;
  const auto pack = [&](auto weight, auto& out) {
    sparse ? pack_sparse<Semiring>(states, weight, threads, out) : pack_dense(tables, weight, threads, out);
  };
  pack([&](std::size_t from, std::size_t to) { return matrix(from, to); }, tables.forward);
  if constexpr (!kIsViterbi<Semiring>) {
    pack([&](std::size_t to, std::size_t from) { return matrix(from, to); }, tables.backward);
  } else if (!sparse) {
    tables.incoming.reserve((states + 1) * tables.width);
    for_each_row(states + 1, states, threads, [&](std::size_t to) {
      auto* row = tables.incoming.data() + to * tables.width;
      std::fill_n(row, tables.width, Semiring::kOne);
      if (to == states) return;
      for (std::size_t from = 0; from < states; ++from) row[from] = narrow<Semiring>(matrix(from, to));
    });
  }
}

// Mildly small rows are left alone: undoing a boost costs a look-up per token.
int boost_for(std::span<const double> row) {
  constexpr double kSmallEnoughToBoost = 0x1p-12;
  constexpr int kLargestBoost = 1000;
  const double largest =
      std::reduce(row.begin(), row.end(), 0.0, [](double a, double b) { return std::max(a, b); });
  return largest == 0 || largest >= kSmallEnoughToBoost ? 0
                                                        : std::min(-1 - std::ilogb(largest), kLargestBoost);
}

template <class Semiring>
void prepare_emissions(const Matrix& emissions, unsigned threads, Tables<Semiring>& tables) {
  tables.emissions.reserve(emissions.rows() * tables.width);
  tables.boosts.resize(Semiring::kLogarithmic ? 0 : emissions.rows());
  for_each_row(emissions.rows(), tables.width, threads, [&](std::size_t symbol) {
    const auto row = emissions.row(symbol);
    double factor = 1;
    if constexpr (!Semiring::kLogarithmic) {
      tables.boosts[symbol] = static_cast<std::int16_t>(boost_for(row));
      factor = std::ldexp(1.0, tables.boosts[symbol]);
    }
    auto* out = tables.emissions.data() + symbol * tables.width;
    std::ranges::transform(row, out, [&](double entry) { return narrow<Semiring>(entry * factor); });
    std::fill(out + tables.states, out + tables.width, Semiring::kZero);
  });
  if (std::ranges::all_of(tables.boosts, [](int boost) { return boost == 0; })) tables.boosts.clear();
}

}  // namespace

template <class Semiring>
void prepare(const HmmTables& model, const DensityTables* density, unsigned threads,
             Tables<Semiring>& tables) {
  tables.density = density;
  tables.model = &model;
  tables.states = model.start.size();
  tables.width = row_width<Semiring>(tables.states);
  tables.start.assign(tables.width, Semiring::kOne);
  std::ranges::transform(model.start, tables.start.begin(), narrow<Semiring>);
  prepare_transitions(model.transitions, threads, tables);
  if (density == nullptr) prepare_emissions(model.emissions, threads, tables);
}

template void prepare(const HmmTables&, const DensityTables*, unsigned, Tables<Scaled<float>>&);
template void prepare(const HmmTables&, const DensityTables*, unsigned, Tables<Scaled<double>>&);
template void prepare(const HmmTables&, const DensityTables*, unsigned, Tables<MaxPlus<float>>&);
template void prepare(const HmmTables&, const DensityTables*, unsigned, Tables<MaxPlus<double>>&);
template void prepare(const HmmTables&, const DensityTables*, unsigned, Tables<LogSumExp>&);

HmmTables logarithms(const HmmTables& model, unsigned threads) {
  const auto like = [](const Matrix& matrix) { return Matrix(matrix.rows(), matrix.columns()); };
  HmmTables logs{model.start, like(model.transitions), like(model.emissions)};
  const auto fill = [&](std::span<const double> from, std::span<double> to) {
    parallel_ranges(from.size(), kEntriesPerTask, threads, [&](std::size_t begin, std::size_t end) {
      take_logarithms(from.subspan(begin, end - begin), &to[begin]);
    });
  };
  fill(model.start, logs.start);
  fill(model.transitions.values(), logs.transitions.values());
  fill(model.emissions.values(), logs.emissions.values());
  return logs;
}

}  // namespace latens::kernels::cpu
