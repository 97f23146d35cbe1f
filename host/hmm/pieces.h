// A few long sequences as a batch of many pieces, so that they fill the machine.
//
// A chain forgets its start. Short probes, which begin from scrambled vectors, guess the forward and backward
// vectors at each cut; the pieces then run side by side from those guesses; and afterwards each guess must
// match what the neighbouring piece found. The first piece starts from the truth and the last one ends in it,
// so if all match, all are right. Otherwise the probes are made longer.
#pragma once

#include <memory>
#include <span>

#include "host/hmm/chain.h"
#include "host/hmm/piece_layout.h"
#include "host/hmm/recursion.h"
#include "kernels/hmm_engine.h"

namespace latens::hmm {

// An operation returns false if the chain remembers too long or a piece was refused:
// its outputs are then unspecified, and the caller must run the sequences whole. No result depends on
// earlier operations, so that training resumes to the same bits.
class Pieces {
 public:
  // No sequence is empty. The engine and the corpus must outlive this.
  Pieces(kernels::HmmEngine& engine, CorpusView corpus);

  bool score(kernels::Form form, std::span<double> scores);
  bool decode(kernels::Form form, std::span<double> scores, std::span<State> path);
  bool posteriors(kernels::Form form, std::span<double> scores, kernels::PosteriorRows rows);
  bool filter(kernels::Form form, std::span<double> scores, kernels::PosteriorRows rows);
  // The engine's counts must be zero, and are so again after a failure.
  bool expect(kernels::Form form, double& log_likelihood);

 private:
  class Attempt;
  enum class Outcome { verified, remembers, refused };

  // Calls operation(attempt) with ever longer probes, of at most `longest` steps.
  template <class Operation>
  Outcome try_probes(const Chain& chain, std::size_t longest, Operation operation);
  // The same, and after a refusal in double, and then in the exact form if the device is wide enough for that
  // to pay.
  template <class Operation>
  bool try_forms(Recursion recursion, Operation operation);

  kernels::HmmEngine* engine_;
  CorpusView corpus_;
  std::unique_ptr<PieceLayout> layout_;  // The last one used.
};

}  // namespace latens::hmm
