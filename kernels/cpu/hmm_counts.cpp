#include "kernels/cpu/hmm_counts.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/cpu/hmm_densities.h"
#include "kernels/parallel.h"

namespace latens::kernels::cpu {
namespace {

LargeArray<double> zeros(std::size_t count) {
  LargeArray<double> buffer(count);
  std::fill_n(buffer.data(), count, 0.0);
  return buffer;
}

// Turns counts into the weights of the new model: with the pseudocount, but zero where the model is.
void smooth(std::span<const double> probabilities, double pseudocount, double* counts) {
  for (std::size_t i = 0; i < probabilities.size(); ++i) {
    const double weight = counts[i] + pseudocount;
    counts[i] = probabilities[i] > 0 ? weight : 0;
  }
}

void maximize_row(const Update& update, bool wanted, std::span<double> probabilities, double* counts) {
  smooth(probabilities, update.pseudocount, counts);
  const double total = std::reduce(counts, counts + probabilities.size());
  if (wanted && total > update.unvisited) {
    for (std::size_t i = 0; i < probabilities.size(); ++i) probabilities[i] = counts[i] / total;
  }
  std::fill_n(counts, probabilities.size(), 0.0);
}

}  // namespace

Counts::Counts(HmmShape shape, unsigned threads)
    : shape_(shape),
      stride_(std::max(row_width<Scaled<float>>(shape.states), row_width<LogSumExp>(shape.states))),
      threads_(threads),
      shares_(threads) {}

CountRows Counts::rows_for(std::size_t worker) {
  Share& share = shares_[worker];
  if (share.start.empty()) {
    share = {zeros(shape_.states), zeros(shape_.states * shape_.states), zeros(shape_.symbols * stride_),
             zeros(moment_entries())};
  }
  return {share.start.data(), share.transitions.data(), share.emissions.data(), share.moments.data(),
          stride_};
}

std::size_t Counts::moment_entries() const {
  return shape_.has_components() ? shape_.mixtures * MomentRows(shape_).count * density_stride(shape_.states)
                                 : 0;
}

void Counts::clear() { shares_ = std::vector<Share>(threads_); }

double* Counts::merge(LargeArray<double> Share::* table, std::size_t begin, std::size_t end) {
  double* totals = (shares_[0].*table).data();
  for (const Share& share : std::span(shares_).subspan(1)) {
    if (share.start.empty()) continue;
    double* part = (share.*table).data();
    for (std::size_t i = begin; i < end; ++i) totals[i] += std::exchange(part[i], 0.0);
  }
  return totals + begin;
}

HmmTables Counts::totals(HmmShape wanted) {
  rows_for(0);
  const std::size_t states = shape_.states;
  HmmTables totals = no_counts(wanted);
  const auto gather = [&](LargeArray<double> Share::* table, std::size_t stride, std::span<double> out) {
    parallel_ranges(
        out.size() / states, kEntriesPerTask / stride, threads_, [&](std::size_t begin, std::size_t end) {
          for (std::size_t row = begin; row < end; ++row) {
            std::copy_n(merge(table, row * stride, (row + 1) * stride), states, out.data() + row * states);
          }
        });
  };
  gather(&Share::start, states, totals.start);
  gather(&Share::transitions, states, totals.transitions.values());
  gather(&Share::emissions, stride_, totals.emissions.values());
  totals.components =
      unpack_moments(wanted, merge(&Share::moments, 0, moment_entries()), density_stride(states));
  return totals;
}

void Counts::maximize(const Update& update, HmmTables& model) {
  rows_for(0);
  const std::size_t states = shape_.states;
  maximize_row(update, update.start, model.start, merge(&Share::start, 0, states));
  parallel_ranges(states, kEntriesPerTask / states, threads_, [&](std::size_t begin, std::size_t end) {
    for (std::size_t from = begin; from < end; ++from) {
      double* counts = merge(&Share::transitions, from * states, (from + 1) * states);
      maximize_row(update, update.transitions, model.transitions.row(from), counts);
    }
  });
  maximize_emissions(update, model.emissions);
}

// A state's distribution is a column here, so one pass finds the totals and a second one divides.
void Counts::maximize_emissions(const Update& update, Matrix& emissions) {
  const std::size_t states = shape_.states;
  const std::size_t grain = std::max<std::size_t>(32, kEntriesPerTask / stride_);
  Matrix partial_totals(ceil_div(shape_.symbols, grain), states);
  parallel_ranges(shape_.symbols, grain, threads_, [&](std::size_t begin, std::size_t end) {
    std::vector<double> totals(states);
    for (std::size_t symbol = begin; symbol < end; ++symbol) {
      double* weights = merge(&Share::emissions, symbol * stride_, (symbol + 1) * stride_);
      smooth(emissions.row(symbol), update.pseudocount, weights);
      for (std::size_t k = 0; k < states; ++k) totals[k] += weights[k];
    }
    std::ranges::copy(totals, partial_totals.row(begin / grain).begin());
  });

  std::vector<double> factors(states);
  for (std::size_t part = 0; part < partial_totals.rows(); ++part) {
    for (std::size_t k = 0; k < states; ++k) factors[k] += partial_totals(part, k);
  }
  for (double& factor : factors) factor = update.emissions && factor > update.unvisited ? 1 / factor : 0;
  std::vector<double> kept(states);  // Of the old distribution: all or nothing.
  std::ranges::transform(factors, kept.begin(), [](double factor) { return factor > 0 ? 0 : 1; });

  parallel_ranges(shape_.symbols, grain, threads_, [&](std::size_t begin, std::size_t end) {
    for (std::size_t symbol = begin; symbol < end; ++symbol) {
      double* weights = shares_[0].emissions.data() + symbol * stride_;
      double* row = emissions.row(symbol).data();
      for (std::size_t k = 0; k < states; ++k) {
        row[k] = weights[k] * factors[k] + row[k] * kept[k];
      }
      std::fill_n(weights, states, 0.0);
    }
  });
}

}  // namespace latens::kernels::cpu
