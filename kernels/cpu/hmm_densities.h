// Between rows of values and the recursions: emission rows going in, posteriors coming out.
#pragma once

#include <cstddef>
#include <optional>
#include <variant>

#include "kernels/cpu/hmm_kernels.h"
#include "kernels/cpu/rough_gaussians.h"
#include "kernels/density.h"

namespace latens::kernels::cpu {

// Tokens are taken this many at a time.
inline constexpr std::size_t kDensityChunk = 64;
// Vectors are wider than a row's padding, so this many entries past the last row are touched.
inline constexpr std::size_t kDensitySlack = 16;

// What is possible must stay so in float32, so logarithms there are raised to this.
inline constexpr double kLeastFloatLog = -1e30;

// The states of DensityCoefficients, padded to whole vectors of doubles on any target.
constexpr std::size_t density_stride(std::size_t states) { return round_up(states, 8); }

// ln count!, for a count of at most kLargestPlainCount.
double log_factorial(double count);

// A model's density, whatever the semiring.
struct DensityTables {
  DensityTables(HmmShape of_shape, const Components& components, const Matrix* picked_log_weights = nullptr);

  HmmShape shape;
  DensityCoefficients coefficients;
  std::optional<RoughGaussians> rough;
  const Matrix* log_weights;  // What the symbols pick.
};

// A row per token.
struct EmissionRows {
  std::variant<float*, double*> first;
  std::size_t width = 0;
  bool logarithms = false;
};
struct PosteriorChunk {
  std::variant<const float*, const double*> first;
  std::size_t width = 0;
};

// Sums over the tokens of a sequence.
struct Filled {
  long double log_factor = 0;  // ln of what the rows were divided by.
  double error = 0;            // What float32 may have cost the score.
};

// One thread's view of a density, and its scratch.
struct Densities {
  Densities(const DensityTables& density, CorpusView whole);

  // Writes the emission rows of `count` tokens, each divided by its largest entry. Under `rough`, rows of
  // floats are computed in float32 where the model and the tokens allow it.
  void fill(std::size_t first_token, std::size_t count, const EmissionRows& out, bool rough, Filled& sums);

  // Adds the posteriors of at most a chunk of tokens to the emission counts and the moments.
  void count(std::size_t first_token, std::size_t count, PosteriorChunk posteriors, const CountRows& counts);

  const DensityTables* tables;
  CorpusView corpus;
  LargeArray<double> values;       // chunk x features
  LargeArray<double> logs;         // mixtures x chunk x density_stride
  LargeArray<double> deviations;   // chunk x features x a vector; for full Gaussians
  LargeArray<float> rough_values;  // chunk x features
  LargeArray<float> rough_logs;    // chunk x RoughGaussians::width
};

}  // namespace latens::kernels::cpu
