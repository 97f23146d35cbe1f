// A hidden Markov model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "latens/corpus.h"
#include "latens/matrix.h"

namespace latens::hmm {

inline constexpr std::size_t kMaxStates = 1 << 15;
inline constexpr double kSmallestVariance = 1e-250;

/// What a state emits: a symbol, or else a row of D values. Given the state, the values of a row are
/// independent, except in a multinomial and under a full or tied covariance.
enum class Family {
  categorical,
  gaussian,     ///< Also mixtures of Gaussians.
  poisson,      ///< Counts.
  multinomial,  ///< Counts with any total, which the model takes as given.
  bernoulli,    ///< Zeros and ones.
  supplied,     ///< The corpus holds log-likelihoods, such as a neural network's: a value per state.
};

enum class Covariance { spherical, diagonal, full, tied };

/// K states with plain probabilities. `start` and the rows of `transitions` sum to 1.
struct Model {
  std::vector<double> start;  ///< K
  Matrix transitions;         ///< K x K; a row is the "from" state.
  /// A row per state, or per component of a mixture (state by state), holding what it emits on average:
  ///  - categorical, multinomial: a distribution over the V known symbols, or the D categories
  ///  - gaussian, poisson, bernoulli: D means, rates or probabilities of a 1
  ///  - supplied: nothing
  Matrix emissions;
  /// Empty for a closed alphabet. Otherwise K probabilities: state k emits the extra symbol V, which
  /// stands for any other word, with unknown[k], and a known symbol v with (1 - unknown[k]) emissions(k, v).
  std::vector<double> unknown = {};
  /// Empty if the lengths of sequences are taken as given. Otherwise K probabilities: after state k a
  /// sequence ends with end[k], and goes on to state j with (1 - end[k]) transitions(k, j).
  std::vector<double> end = {};

  Family family = Family::categorical;

  // Gaussians only.
  Covariance covariance = Covariance::diagonal;
  /// A row per component, of 1 (spherical), D (diagonal) or D x D (full) entries. A tied covariance is
  /// D x D too, but has one row for the whole model or, in a mixture, one per state.
  Matrix covariances = {};
  Matrix mixture_weights = {};  ///< K x M distributions, or empty if there is no mixture.

  std::size_t states() const { return start.size(); }
  std::size_t symbols() const { return family == Family::categorical ? emissions.columns() : 0; }
  std::size_t features() const {
    return family == Family::supplied ? states() : emissions.columns() - symbols();
  }
  std::size_t mixtures() const { return mixture_weights.rows() == 0 ? 1 : mixture_weights.columns(); }
  /// The row of `covariances` that a component uses.
  std::size_t covariance_row(std::size_t component) const {
    if (covariance != Covariance::tied) return component;
    return mixture_weights.rows() == 0 ? 0 : component / mixtures();
  }
  bool has_covariance_matrices() const {
    return family == Family::gaussian && (covariance == Covariance::full || covariance == Covariance::tied);
  }
};

/// Throws Error, naming the entry or the two shapes, unless the model is as described above.
void check(const Model& model, unsigned threads = 1);
/// Throws Error unless a model may have this many states.
void check_state_count(std::size_t states);

/// A seeded categorical starting point: random rows, with emissions scattered around the corpus's own
/// frequencies. `symbols` is the alphabet's size, and 0 means one more than the corpus's largest symbol.
/// With `open_alphabet` the model gets `unknown`, and the corpus may hold the extra symbol.
Model random_model(CorpusView corpus, std::size_t states, std::size_t symbols = 0, std::uint64_t seed = 0,
                   bool open_alphabet = false);

}  // namespace latens::hmm
