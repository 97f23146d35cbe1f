// Restates a model and a corpus in the terms of the seam, whose kernels know nothing of labels, ends or
// missing symbols. A token that is special in any such way gets a symbol of its own, and so a row of its own
// in the emission table; the counts of those rows are folded back afterwards.
#pragma once

#include <vector>

#include "host/hmm/gaussian.h"
#include "kernels/hmm_engine.h"
#include "kernels/large_array.h"
#include "latens/hmm_model.h"

namespace latens::hmm {

// Expected counts in the model's own terms.
struct Counts {
  kernels::HmmTables tables;  // The emissions have a row per symbol of the alphabet.
  std::vector<double> ends;
  Matrix centres = {};  // What a Gaussian's moments are about, if not its means.
};

class Lowering {
 public:
  struct Options {
    std::size_t alphabet = 0;  // As in to_tables(), for a categorical model.
    bool has_missing = false;  // What check_corpus() returned.
    bool ends = true;          // False if the sequences may go on, as in filtering.
    unsigned threads = 1;
  };

  // Later models must have the same shapes as this one. The corpus must outlive the lowering.
  Lowering(const Model& model, CorpusView corpus, const Options& options);

  // Then the corpus is as it was, and neither shape nor tables depend on it.
  bool is_plain() const { return specials_.empty(); }

  CorpusView corpus() const;
  kernels::HmmShape shape() const { return shape_; }
  kernels::HmmTables tables(const Model& model) const;
  // `model` is the one under which the counts were expected.
  Counts fold(kernels::HmmTables counts, const Model& model, const Matrix& centres = {}) const;

 private:
  struct Special {
    // A categorical's symbol or kMissing; with a density, an index into partial_ or kMissing.
    Symbol symbol = kMissing;
    State label = kNoState;
    bool ends = false;
  };

  struct Specials;

  void find_specials(const Model& model);
  // Fills in symbols_ for these tokens, with numbers for the specials that hold among them alone.
  Specials mark_specials(bool categorical, std::size_t begin, std::size_t end) const;
  Matrix emission_rows(const Model& model, Matrix ordinary) const;

  CorpusView original_;
  Options options_;
  kernels::HmmShape shape_;
  std::size_t ordinary_rows_;  // They come first: the alphabet, or for a density one row that adds nothing.
  std::vector<Special> specials_;
  LargeArray<Symbol> symbols_;
  PartialRows partial_;
};

}  // namespace latens::hmm
