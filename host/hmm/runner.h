// The operations with the promise kept: long sequences in verified pieces, the others in the fast form, and
// whatever that refuses in the exact one.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "host/hmm/pieces.h"
#include "kernels/backend.h"
#include "latens/hmm.h"

namespace latens::hmm {

kernels::Form first_form(const ComputeOptions& options);

// A checked corpus, and the same as one Runner's engine holds it.
struct PackedCorpus {
  // The sequences that are too long for their share of the machine, for the cache or for single precision.
  struct LongOnes {
    std::size_t shortest = 0;
    std::vector<std::size_t> sequences;
    std::optional<Corpus> copy;  // Unless they are the whole corpus.
    std::unique_ptr<Pieces> pieces;
  };

  CorpusView corpus;
  std::unique_ptr<kernels::Batch> batch;
  std::unique_ptr<LongOnes> long_ones;
};

// Results are as the public API describes them, for empty and impossible sequences too.
class Runner {
 public:
  Runner(const kernels::Backend& backend, kernels::HmmShape shape, kernels::HmmTables model,
         kernels::Form form);

  // It serves any operation, but is quickest for those that go back over the steps or, if not `goes_back`,
  // for scores.
  PackedCorpus pack(CorpusView corpus, bool goes_back = true);

  std::vector<double> score(const PackedCorpus& packed);
  std::vector<double> decode(const PackedCorpus& packed, std::span<State> path);
  std::vector<double> posteriors(const PackedCorpus& packed, kernels::PosteriorRows rows,
                                 Given given = Given::everything);
  // Fills the engine's counts, which must be zero. Only impossible sequences are left out.
  kernels::Expectation expect(const PackedCorpus& packed);

  kernels::HmmEngine& engine() { return *engine_; }
  kernels::HmmShape shape() const { return shape_; }
  kernels::Form form() const { return form_; }
  std::size_t redone() const { return redone_; }

 private:
  // The passes that between them cover every sequence that is not done in pieces or segments.
  std::vector<kernels::Pass> passes(const PackedCorpus& packed, bool pieces_done, bool smooths) const;

  // Calls visit(sequence, its Segments) for each that is too long to run whole.
  template <class Visit>
  void for_each_oversized(const PackedCorpus& packed, Visit visit);

  // Runs in_pieces(pieces, scores, rows), in_segments(segments, rows) and whole(batch, pass, scores, rows) as
  // needed, and returns the scores.
  template <class Entry, class InPieces, class InSegments, class Whole>
  std::vector<double> settle(const PackedCorpus& packed, bool smooths, std::span<Entry> rows,
                             std::size_t width, InPieces in_pieces, InSegments in_segments, Whole whole);

  // Counts, in the exact form, the sequences that a fast one has left out.
  void redo_counts(CorpusView corpus, kernels::Expectation& total);

  kernels::HmmShape shape_;
  kernels::Form form_;
  std::unique_ptr<kernels::HmmEngine> engine_;
  std::size_t redone_ = 0;
};

}  // namespace latens::hmm
