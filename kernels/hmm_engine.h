// The HMM side of the seam: batch-sized operations on a model that lives on the device.
// The drivers have checked every argument, so an engine checks none.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "latens/corpus.h"
#include "latens/matrix.h"

namespace latens::kernels {

// How likely a row of values is in a state. A value that is NaN is left out. Under full_gaussian so is the
// whole of its row; under multinomial and supplied, a row is NaN throughout or not at all.
enum class Density { none, diagonal_gaussian, full_gaussian, poisson, multinomial, bernoulli, supplied };

// Without a density, a token is a symbol. With one, it is a row of values and, if `symbols` is not 0, also a
// symbol that picks log-weights to add to the row's log-density: that is how the drivers express labels and
// ends. An engine never reads a corpus's labels or meets kMissing.
struct HmmShape {
  std::size_t states = 0;   // K
  std::size_t symbols = 0;  // V
  Density density = Density::none;
  std::size_t features = 0;  // D
  std::size_t mixtures = 1;  // M

  bool has_components() const { return density != Density::none && density != Density::supplied; }
  auto operator<=>(const HmmShape&) const = default;
};

// A row for each of the K M components, state by state. As counts, these are sums over the values that the
// density did not leave out, weighted by the component's posterior; d is x - centre.
struct Components {
  std::vector<double> weights;  // Within the state's mixture. Counts: of rows with any such value.
  Matrix means;                 // D. Counts: of d.
  // D variances, or the D x D lower Cholesky factor, or nothing. Counts: of d d, or of its outer product.
  Matrix spreads;
  Matrix observed;  // Counts only, D: of 1.
  // Models only: D, or empty for a Gaussian's means and else zeros, which keep a count of zero exact.
  Matrix centres = {};

  double centre(std::size_t component, std::size_t feature) const {
    if (centres.rows() > 0) return centres(component, feature);
    return spreads.columns() > 0 ? means(component, feature) : 0;
  }
};

// Probabilities, or the expected counts of the same events.
struct HmmTables {
  std::vector<double> start;  // K
  Matrix transitions;         // from x to. A row may sum to less than 1.
  // V x K: a symbol's row is contiguous, unlike in the public model. Logarithms in a model with a density.
  Matrix emissions;
  Components components = {};
};

inline Components no_moments(HmmShape shape) {
  if (!shape.has_components()) return {};
  const std::size_t rows = shape.states * shape.mixtures;
  std::size_t spreads = 0;
  if (shape.density == Density::diagonal_gaussian) spreads = shape.features;
  if (shape.density == Density::full_gaussian) spreads = shape.features * shape.features;
  return {std::vector<double>(rows), Matrix(rows, shape.features), Matrix(rows, spreads),
          Matrix(rows, shape.features)};
}

inline HmmTables no_counts(HmmShape shape) {
  return {std::vector<double>(shape.states), Matrix(shape.states, shape.states),
          Matrix(shape.symbols, shape.states), no_moments(shape)};
}

// The arithmetic of a pass. The two fast forms are the scaled recursion, and may refuse a sequence whose
// result they cannot vouch for (guard.h); they refuse every impossible one. `exact` is log-sum-exp in double
// and refuses nothing. Viterbi in double needs no check, so there `fast_double` means `exact`.
enum class Form { fast_single, fast_double, exact };

// Stands in place of a refused sequence's log-likelihood. Its other outputs are then unspecified.
inline constexpr double kRefused = std::numeric_limits<double>::quiet_NaN();

// The vectors at the two ends of sequences that are pieces of longer ones, in the terms of guard.h. Each span
// has a row of K per sequence; for Viterbi and the exact form they hold logarithms. Only where width() > 1.
//
// The fast sums then refuse a sequence that has no margin, so that every prediction from a[last] is accurate.
// Their scores leave out the exit, and their E-step leaves out the start counts. A path's score has both
// vectors.
struct Edges {
  std::span<const double> entries;     // p[0], in place of the start.
  std::span<const double> exits = {};  // b[last], in place of ones; for Viterbi, empty means zeros.
  std::span<double> last_alphas = {};  // Gets a[last].
  std::span<double> first_ws = {};     // Gets w[0] from a backward pass.
};

// A pass covers the sequences whose length is in [shortest, longest], and leaves the outputs of all others
// as they are. It never covers an empty one.
struct Pass {
  Form form = Form::exact;
  std::size_t shortest = 1;
  std::size_t longest = std::numeric_limits<std::size_t>::max();
  const Edges* edges = nullptr;
};

// Sequences as one engine has sorted, packed and uploaded them. The corpus must outlive its batch.
// Everything that an engine returns is in the corpus's order.
class Batch {
 public:
  virtual ~Batch() = default;
};

// tokens x K, in either type whatever the form.
using PosteriorRows = std::variant<std::span<float>, std::span<double>>;

struct Expectation {
  double log_likelihood = 0;  // Of the sequences that were counted.
  // Ascending: the sequences that added nothing to the counts, being refused or, under `exact`, impossible.
  std::vector<std::size_t> left_out;
  double magnitude = 0;  // Under Edges: the sum of the absolute values of those log-likelihoods.
};

// A distribution is re-estimated as (count + pseudocount) / total over its entries that are not zero at
// present; the others stay zero. One whose total is at most `unvisited` stays as it is.
struct Update {
  double pseudocount = 0;
  double unvisited = 0;
  bool start = true;
  bool transitions = true;
  bool emissions = true;
};

// The same calls with the same Resources give the same bits.
class HmmEngine {
 public:
  virtual ~HmmEngine() = default;

  // Also sets the counts to zero.
  virtual void set_model(HmmTables model) = 0;
  virtual HmmTables model() = 0;
  // Calls read(model()), without the copy if the model is on the host.
  virtual void lend_model(const std::function<void(const HmmTables&)>& read) { read(model()); }

  // About how many sequences it takes to keep the device busy.
  virtual std::size_t width() const = 0;
  // The longest sequence that the workspace has room for, unless the engine itself recomputes what does not
  // fit.
  virtual std::size_t steps_in_workspace() const { return std::numeric_limits<std::size_t>::max(); }
  // How many threads the drivers may use for their own part of an operation.
  virtual unsigned host_threads() const { return 1; }

  virtual std::unique_ptr<Batch> pack(CorpusView corpus) = 0;

  // `log_likelihoods` has an entry per sequence; an impossible one gets -inf.
  virtual void score(const Batch& batch, const Pass& pass, std::span<double> log_likelihoods) = 0;

  // `path` has an entry per token, unspecified where the log-probability is -inf. Exact ties go to the
  // lowest state, at the last step first and then at each step back.
  virtual void decode(const Batch& batch, const Pass& pass, std::span<double> log_probabilities,
                      std::span<std::int32_t> path) = 0;

  // An impossible state gets exactly 0. The rows of an impossible sequence are unspecified.
  // Under Edges `rows` may be empty.
  virtual void posteriors(const Batch& batch, const Pass& pass, std::span<double> log_likelihoods,
                          PosteriorRows rows) = 0;

  // The same from the past alone: the forward vectors, normalised. The fast forms refuse a sequence without a
  // margin (guard.h). Under `exact` the rows are right up to the first impossible step, and zero from there.
  virtual void filter(const Batch& batch, const Pass& pass, std::span<double> log_likelihoods,
                      PosteriorRows rows) = 0;

  // The E-step adds to the engine's counts, in double, so passes and batches can follow one another.
  virtual Expectation expect(const Batch& batch, const Pass& pass) = 0;
  virtual void add_chain_counts(std::span<const double> start, const Matrix& transitions) = 0;
  virtual HmmTables counts() = 0;
  // Of these only start and transitions are certain to be there.
  virtual HmmTables chain_counts() { return counts(); }

  // The M-step replaces the model, on the device, and sets the counts back to zero.
  // Not with a density: there the drivers re-estimate from counts().
  virtual void maximize(const Update& update) = 0;
};

}  // namespace latens::kernels
