#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <string>

#include "host/hmm/all_hold.h"
#include "host/hmm/gaussian.h"
#include "host/hmm/tasks.h"
#include "latens/error.h"
#include "latens/hmm_model.h"

namespace latens::hmm {
namespace {

// Rows of float32 values that were widened miss 1 by up to about this.
constexpr double kRoundingSlack = 1e-6;
constexpr double kLargestMean = 1e100;

// `because` names what sets the expected shape.
void check_shape(const char* name, const Matrix& matrix, std::size_t rows, std::size_t columns,
                 const std::string& because) {
  if (matrix.rows() == rows && (matrix.columns() == columns || rows == 0)) return;
  throw Error(fmt::format("{}, but {} is {} x {} instead of {} x {}", because, name, matrix.rows(),
                          matrix.columns(), rows, columns));
}

void check_gaussian_shapes(const Model& model) {
  const std::size_t features = model.features();
  const std::size_t diagonal = model.covariance == Covariance::spherical ? 1 : features;
  check_shape("covariances", model.covariances, model.covariance_row(model.emissions.rows() - 1) + 1,
              model.has_covariance_matrices() ? features * features : diagonal,
              fmt::format("the means are {} x {}", model.emissions.rows(), features));
}

void check_shapes(const Model& model) {
  const std::size_t states = model.states();
  check_state_count(states);
  const std::string because = fmt::format("start has {} states", states);
  check_shape("transitions", model.transitions, states, states, because);
  for (const auto& [name, list] : {std::pair("unknown", &model.unknown), {"end", &model.end}}) {
    if (!list->empty() && list->size() != states)
      throw Error(fmt::format("{}, but {} has {}", because, name, list->size()));
  }
  if (model.family != Family::categorical && !model.unknown.empty())
    throw Error("only a categorical model can have unknown");
  if (model.family != Family::gaussian && model.covariances.rows() + model.mixture_weights.rows() > 0) {
    throw Error("only a Gaussian model can have covariances or mixture weights");
  }
  if (model.family == Family::supplied) {
    check_shape("emissions", model.emissions, 0, 0, "the log-likelihoods are supplied");
    return;
  }
  if (model.mixture_weights.rows() > 0) {
    check_shape("mixture_weights", model.mixture_weights, states, std::max<std::size_t>(model.mixtures(), 1),
                because);
  }
  const std::size_t columns =
      std::clamp<std::size_t>(model.emissions.columns(), 1, std::numeric_limits<Symbol>::max() - 1);
  check_shape(model.family == Family::gaussian ? "means" : "emissions", model.emissions,
              states * model.mixtures(), columns, because);
  if (model.family == Family::gaussian) check_gaussian_shapes(model);
}

// A list of values, and what messages call it.
struct Named {
  std::span<const double> values;
  const char* table;
  std::ptrdiff_t row = -1;

  std::string name() const { return row < 0 ? table : fmt::format("{}[{}]", table, row); }
};

void check_range(const Named& list, double least, double most, const char* kind) {
  const auto in_range = [&](double value) { return value >= least && value <= most; };
  if (all_hold(list.values, in_range)) return;
  const auto bad = std::ranges::find_if_not(list.values, in_range);
  throw Error(
      fmt::format("{}[{}] is {}, which is no {}", list.name(), bad - list.values.begin(), *bad, kind));
}

void check_probabilities(const Named& list) { check_range(list, 0, 1, "probability"); }

void check_distribution(const Named& list) {
  check_range(list, 0, 1 + kRoundingSlack, "probability");
  const double sum = std::reduce(list.values.begin(), list.values.end());
  if (std::abs(sum - 1) > kRoundingSlack) throw Error(fmt::format("{} sums to {}, not 1", list.name(), sum));
}

void check_covariance_matrix(const Named& list, std::size_t size) {
  const auto at = [&](std::size_t i, std::size_t j) { return list.values[i * size + j]; };
  std::vector<double> factor(list.values.begin(), list.values.end());
  bool valid = cholesky(factor, size);
  for (std::size_t i = 0; i < size; ++i) {
    valid &= at(i, i) >= kSmallestVariance;
    for (std::size_t j = 0; j < i; ++j) {
      valid &= std::abs(at(i, j) - at(j, i)) <= kRoundingSlack * std::sqrt(at(i, i)) * std::sqrt(at(j, j));
    }
  }
  if (!valid) throw Error(fmt::format("{} is not a symmetric positive definite matrix", list.name()));
}

template <class Check>
void check_rows(const char* table, const Matrix& matrix, unsigned threads, Check check_row) {
  for_each_row(matrix.rows(), matrix.columns(), threads, [&](std::size_t row) {
    check_row(Named{matrix.row(row), table, static_cast<std::ptrdiff_t>(row)});
  });
}

void check_gaussians(const Model& model, unsigned threads) {
  check_rows("means", model.emissions, threads,
             [](const Named& row) { check_range(row, -kLargestMean, kLargestMean, "usable mean"); });
  check_rows("mixture_weights", model.mixture_weights, threads, check_distribution);
  check_rows("covariances", model.covariances, threads, [&](const Named& row) {
    if (model.has_covariance_matrices()) {
      check_covariance_matrix(row, model.features());
    } else {
      check_range(row, kSmallestVariance, std::numeric_limits<double>::max(), "positive variance");
    }
  });
}

}  // namespace

void check_state_count(std::size_t states) {
  if (states == 0 || states > kMaxStates)
    throw Error(fmt::format("a model needs 1 to {} states, not {}", kMaxStates, states));
}

void check(const Model& model, unsigned threads) {
  check_shapes(model);
  check_distribution({model.start, "start"});
  check_probabilities({model.unknown, "unknown"});
  check_probabilities({model.end, "end"});
  check_rows("transitions", model.transitions, threads, check_distribution);
  if (model.family == Family::gaussian) {
    check_gaussians(model, threads);
  } else if (model.family == Family::poisson) {
    check_rows("emissions", model.emissions, threads,
               [](const Named& row) { check_range(row, 0, kLargestMean, "rate"); });
  } else {
    check_rows("emissions", model.emissions, threads,
               model.family == Family::bernoulli ? check_probabilities : check_distribution);
  }
}

}  // namespace latens::hmm
