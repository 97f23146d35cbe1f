// The steps across the cuts in a long sequence, which the host takes. The names follow kernels/guard.h.
#pragma once

#include <span>
#include <vector>

#include "host/hmm/recursion.h"
#include "kernels/hmm_engine.h"

namespace latens::hmm {

// An engine's start and transitions, in the terms of a recursion.
struct Chain {
  Chain(kernels::HmmEngine& engine, Recursion recursion);

  std::size_t states() const { return start.size(); }

  // The prediction that follows `alpha`, given the tokens so far. It sums to less than 1 if sequences can
  // end.
  void predict(std::span<const double> alpha, std::span<double> out) const;
  // The b that precedes `w`, with one as its largest entry.
  void pull_back(std::span<const double> w, std::span<double> out) const;

  // What an engine leaves out under Edges: how the step that has `w` was entered. That is from the start if
  // `alpha` is empty, and else across a cut.
  void count_entry(std::span<const double> alpha, std::span<const double> w,
                   kernels::HmmTables& counts) const;

  Recursion math;
  std::vector<double> start;
  std::vector<double> ones;
  Matrix outgoing;
  Matrix incoming;
};

}  // namespace latens::hmm
