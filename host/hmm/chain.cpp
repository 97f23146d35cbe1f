#include "host/hmm/chain.h"

#include <algorithm>
#include <cmath>

#include "kernels/small_matrix.h"

namespace latens::hmm {

Chain::Chain(kernels::HmmEngine& engine, Recursion recursion) : math(recursion) {
  engine.lend_model([&](const kernels::HmmTables& model) {
    start = model.start;
    outgoing = model.transitions;
  });
  for (const auto table : {std::span(start), outgoing.values()}) {
    if (math.logarithms())
      std::ranges::transform(table, table.begin(), [](double entry) { return std::log(entry); });
  }
  ones.assign(states(), math.one());
  incoming = kernels::transposed(outgoing);
}

void Chain::predict(std::span<const double> alpha, std::span<double> out) const {
  const double total = math.viterbi ? 0 : math.dot(alpha, ones);
  for (std::size_t j = 0; j < states(); ++j) out[j] = math.over(math.dot(alpha, incoming.row(j)), total);
}

void Chain::pull_back(std::span<const double> w, std::span<double> out) const {
  for (std::size_t i = 0; i < states(); ++i) out[i] = math.dot(outgoing.row(i), w);
  const double largest = std::ranges::max(out);
  for (double& entry : out) entry = math.over(entry, largest);
}

void Chain::count_entry(std::span<const double> alpha, std::span<const double> w,
                        kernels::HmmTables& counts) const {
  const auto count_row = [&](double share, std::span<const double> arcs, std::span<double> sums) {
    for (std::size_t j = 0; j < states(); ++j)
      sums[j] += math.probability(math.times(math.times(share, arcs[j]), w[j]));
  };
  if (alpha.empty()) {
    count_row(math.over(math.one(), math.dot(start, w)), start, counts.start);
    return;
  }
  std::vector<double> b(states());
  for (std::size_t i = 0; i < states(); ++i) b[i] = math.dot(outgoing.row(i), w);
  const double total = math.dot(alpha, b);
  for (std::size_t i = 0; i < states(); ++i)
    count_row(math.over(alpha[i], total), outgoing.row(i), counts.transitions.row(i));
}

}  // namespace latens::hmm
