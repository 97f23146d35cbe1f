// A sequence that neither fits its device's workspace nor can be cut into pieces, a segment after another.
//
// The forward pass keeps the vector at each cut as a checkpoint, and going back each segment is computed
// again from its own. Nothing is guessed, and all is in the exact form, which needs no margin.
#pragma once

#include <span>

#include "host/hmm/chain.h"

namespace latens::hmm {

// Each operation returns the sequence's score, and takes outputs for its own tokens alone. They are as
// kernels::HmmEngine describes them.
class Segments {
 public:
  // The engine and the corpus must outlive this. No segment is longer than `steps`.
  Segments(kernels::HmmEngine& engine, CorpusView corpus, std::size_t sequence, std::size_t steps);

  double score();
  double decode(std::span<State> path);
  double posteriors(kernels::PosteriorRows rows);
  double filter(kernels::PosteriorRows rows);
  double expect();

 private:
  // Returns the score from operation(batch, pass, scores, segment), with the edges that have been found.
  template <class Operation>
  double run(std::size_t segment, Operation operation);
  // Runs the segments in order, as far as they are possible, and adds up their scores.
  template <class Operation>
  double go_forward(const Chain& chain, Operation operation);
  double score_with(const Chain& chain);
  // For a possible sequence, after going forward. The operation has a backward pass, or else finds a path.
  template <class Operation>
  void go_back(const Chain& chain, Operation operation, std::span<const State> path = {});

  template <class Entry>
  std::span<Entry> part(std::span<Entry> rows, std::size_t segment) const;
  kernels::PosteriorRows part(kernels::PosteriorRows rows, std::size_t segment) const;

  kernels::HmmEngine* engine_;
  CorpusView corpus_;
  std::size_t first_token_;
  std::size_t length_;
  std::size_t steps_;
  // A row per segment: see kernels::Edges.
  Matrix entries_;
  Matrix exits_;
  Matrix last_alphas_;
  Matrix first_ws_;
};

}  // namespace latens::hmm
