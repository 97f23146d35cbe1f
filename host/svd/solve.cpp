// Working with A' A halves the memory and most of the work, but rounding then hides small singular values. So
// the solver tries that first, sees from the values whether they were resolved, and otherwise starts again
// more carefully: in double if it was in single, and then with A and A' apart.
#include "host/svd/solve.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "host/svd/device_choice.h"
#include "host/svd/lanczos.h"
#include "host/svd/smaller_batches.h"
#include "host/svd/validate.h"
#include "kernels/parallel.h"
#include "kernels/small_matrix.h"

namespace latens::svd {
namespace {

using kernels::first_columns;
using kernels::kPanel;

double sum_of_squares(std::span<const double> values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

// Of A. Either set of vectors may be empty, if nobody wants it.
struct Triplets {
  std::vector<double> values;
  Matrix left;
  Matrix right;
  double squared_residual = 0;
};

class Solver {
 public:
  Solver(const Problem& problem, std::size_t k, const Options& options)
      : problem_(&problem),
        k_(k),
        promise_{problem.precision()},
        wants_left_(options.left_vectors || problem.transposed()),
        seed_(options.seed),
        monitor_(options, k) {}

  std::size_t steps() const { return monitor_.steps(); }

  Triplets run(const kernels::Backend& backend, Method method) {
    bool squared = method == Method::fastest;
    std::unique_ptr<Operator> a;
    const auto start = [&](Precision precision) {
      constexpr std::size_t kAboutABasis = 320;
      a.reset();  // Makes room first.
      a = std::make_unique<Operator>(*problem_, backend, precision,
                                     squared ? k_ : std::min(problem_->columns(), 4 * k_ + kAboutABasis));
    };
    start(squared ? first_precision() : Precision::float64);
    constexpr std::size_t kMostPlainEntries = 1 << 24;
    if (method == Method::plain && a->rows() * a->columns() <= kMostPlainEntries) return factor_whole(*a);
    while (true) {
      if (auto triplets = attempt(*a, {a->engine().precision(), squared})) return std::move(*triplets);
      squared = squared && a->engine().precision() == Precision::float32;
      start(Precision::float64);
    }
  }

 private:
  // Few columns cost little either way, and much of a spectrum seldom lies within the reach of float32.
  Precision first_precision() const {
    const bool single =
        promise_.single() && problem_->fits_single() && suits_lanczos(problem_->columns(), k_, kPanel);
    return single ? Precision::float32 : Precision::float64;
  }

  std::optional<Triplets> attempt(Operator& a, const Noise& noise) {
    Subspace subspace;
    for (; suits_lanczos(a.columns(), k_, block_); block_ *= 2) {
      subspace = lanczos(a, {k_, block_, promise_, noise, seed_}, monitor_);
      if (subspace.vectors) break;
      if (resolution(subspace.values, k_, promise_, noise) == Resolution::none) return std::nullopt;
    }
    if (!subspace.vectors) {
      if (!noise.squared) return factor_whole(a);
      subspace = factor_gram(a);
    }

    const Resolution resolved = resolution(subspace.values, k_, promise_, noise);
    // What the triplets leave is a difference of squares, of which float32 would keep too few digits.
    const bool cancels = noise.arithmetic == Precision::float32 &&
                         remainder(std::span(subspace.values).first(k_)) < 1e-3 * problem_->squared_norm();
    if (resolved == Resolution::none || cancels) return std::nullopt;
    if (wants_left_ || !noise.squared ||
        (resolved == Resolution::subspace && !values_hold(a, subspace, noise))) {
      return refine(a, *subspace.vectors);
    }
    subspace.values.resize(k_);
    return Triplets{subspace.values, {}, a.engine().download(*subspace.vectors), remainder(subspace.values)};
  }

  // Rounding is mostly far below its bound, and one panel of products can measure it, where refine() takes k.
  // With V the vectors and E = (A V)'(A V) - S^2, it estimates the norm of D E D from random combinations,
  // where D scales each value's allowance to 1.
  bool values_hold(Operator& a, const Subspace& subspace, const Noise& noise) const {
    const std::vector<double>& s = subspace.values;
    if (k_ <= 2 * kPanel || s[k_ - 1] <= 2 * noise.in_residual(s[k_ - 1], s[0])) return false;
    std::mt19937_64 random(seed_);
    Matrix weights(k_, kPanel);
    Matrix times_values(k_, kPanel);
    for (std::size_t i = 0; i < k_; ++i) {
      const double size = 1 / std::sqrt(2 * s[i] * promise_.in_value(s[i], s[0]) * kPanel);
      for (std::size_t j = 0; j < kPanel; ++j) {
        weights(i, j) = random() % 2 == 0 ? size : -size;
        times_values(i, j) = s[i] * weights(i, j);
      }
    }
    const auto mixed = a.engine().allocate(a.columns(), kPanel);
    const auto product = a.engine().allocate(a.rows(), kPanel);
    a.engine().combine(*subspace.vectors, weights, *mixed);
    a.multiply(*mixed, *product);
    Matrix error = a.engine().inner(*product, *product);
    const Matrix expected = kernels::product(kernels::transposed(times_values), times_values);
    std::ranges::transform(error.values(), expected.values(), error.values().begin(), std::minus());
    constexpr double kShareOfValue = 0.3;
    return std::sqrt(sum_of_squares(error.values())) <= kShareOfValue;
  }

  Subspace factor_gram(Operator& a) {
    monitor_.begin_step();
    kernels::Factors factors = a.engine().eigen(a.gram());
    for (double& value : factors.values) value = std::sqrt(std::max(value, 0.0));
    Subspace subspace{std::move(factors.values), a.engine().allocate(a.columns(), k_)};
    a.engine().upload(kernels::transposed(first_columns(factors.left, k_)), *subspace.vectors);
    return subspace;
  }

  // The SVD of `product`, which it spoils.
  kernels::Factors factor_tall(kernels::SvdEngine& engine, Block& product, Triplets& out) const {
    kernels::Factors factors = engine.svd(engine.qr(product, wants_left_));
    out.values.assign(factors.values.begin(), factors.values.begin() + static_cast<std::ptrdiff_t>(k_));
    if (wants_left_) {
      engine.combine(product, first_columns(factors.left, k_), {product, 0, k_});
      out.left = engine.download({product, 0, k_});
    }
    return factors;
  }

  // The SVD of A restricted to `vectors`: its values err only by the square of their error.
  Triplets refine(Operator& a, Block& vectors) const {
    const auto product = a.engine().allocate(a.rows(), k_);
    a.multiply(vectors, *product);
    Triplets triplets;
    a.engine().combine(vectors, factor_tall(a.engine(), *product, triplets).right, vectors);
    triplets.right = a.engine().download(vectors);
    triplets.squared_residual = remainder(triplets.values);
    return triplets;
  }

  Triplets factor_whole(Operator& a) {
    monitor_.begin_step();
    const auto copy = a.engine().allocate(a.rows(), a.columns());
    a.copy_to(*copy);
    Triplets triplets;
    const kernels::Factors factors = factor_tall(a.engine(), *copy, triplets);
    triplets.right = kernels::transposed(first_columns(factors.right, k_));
    triplets.squared_residual = sum_of_squares(std::span(factors.values).subspan(k_));
    return triplets;
  }

  // The sum of squares of the values after these, none of which exceeds the last of these.
  double remainder(std::span<const double> values) const {
    const double most = static_cast<double>(problem_->columns() - k_) * values.back() * values.back();
    return std::clamp(problem_->squared_norm() - sum_of_squares(values), 0.0, most);
  }

  const Problem* problem_;
  std::size_t k_;
  Promise promise_;
  bool wants_left_;
  std::uint64_t seed_;
  Monitor monitor_;
  std::size_t block_ = kPanel;
};

// Makes each right vector's largest entry positive. Of entries that only rounding tells apart, as in
// (1, -1) / sqrt 2, the first counts, and is made the largest.
void fix_signs(Result& result, const Promise& promise, unsigned threads) {
  parallel_for(result.values.size(), threads, [&](std::size_t i) {
    const std::span<double> vector = result.right.row(i);
    double largest = 0;
    for (const double x : vector) largest = std::max(largest, std::abs(x));
    const double least = largest - promise.in_orthonormality() / 5 * largest;
    double& leader = *std::ranges::find_if(vector, [&](double x) { return std::abs(x) >= least; });
    if (leader < 0) {
      for (double& x : vector) x = -x;
      for (double& x : result.left.row(i)) x = -x;
    }
    leader = largest;
  });
}

}  // namespace

std::optional<Precision> promised_precision(const Options& options, const ComputeOptions& compute) {
  return compute.exact || compute.device.kind == Device::Kind::reference ? Precision::float64
                                                                         : options.precision;
}

Problem prepare(MatrixSource source, Preparation preparation, const Options& options,
                const ComputeOptions& compute) {
  return {std::move(source), preparation, promised_precision(options, compute),
          resolve_threads(compute.threads)};
}

void check_rank(std::size_t k, std::size_t rows, std::size_t columns, const char* noun) {
  if (k == 0) throw Error(fmt::format("the number of {} must be at least 1", noun));
  if (k > std::min(rows, columns)) {
    throw Error(fmt::format("a matrix of {} rows and {} columns has at most {} {}, not {}", rows, columns,
                            std::min(rows, columns), noun, k));
  }
}

Result solve_on(const kernels::Backend& backend, const Problem& problem, std::size_t k, Method method,
                const Options& options) {
  Solver solver(problem, k, options);
  Triplets triplets = solver.run(backend, method);
  if (problem.transposed()) std::swap(triplets.left, triplets.right);
  Result result{.values = std::move(triplets.values),
                .right = std::move(triplets.right),
                .left = options.left_vectors ? std::move(triplets.left) : Matrix(),
                .norm = std::sqrt(problem.squared_norm()) * problem.unit(),
                .residual_norm = std::sqrt(triplets.squared_residual) * problem.unit(),
                .steps = solver.steps()};
  const double negligible = Promise{problem.precision()}.in_value(0, result.values[0]) / 2;
  for (double& value : result.values) value = value <= negligible ? 0 : value * problem.unit();
  if (result.values.back() == 0 && problem.precision() == Precision::float64) result.residual_norm = 0;
  const auto is_finite = [](double x) { return std::isfinite(x); };
  if (!std::ranges::all_of(result.values, is_finite)) throw Error("the SVD gave values that are not finite");
  return result;
}

Result solve(const Problem& problem, std::size_t k, const Options& options, const ComputeOptions& compute) {
  const auto vectors = static_cast<double>(std::min(problem.columns(), 4 * k + 64));
  const double orthogonalising = 2 * vectors * static_cast<double>(problem.columns());
  // A sparse matrix has indices, and is held a second time, transposed.
  const double in_vectors = vectors * static_cast<double>(problem.rows() + problem.columns());
  const double numbers = problem.entries() * (problem.dense() ? 1 : 3) /
                             static_cast<double>(std::max<std::size_t>(problem.source().batches(), 1)) +
                         in_vectors;
  const double flops = vectors * (cost_per_vector(problem.entries(), problem.dense()) + orthogonalising);
  const auto ranks = static_cast<double>(problem.source().ranks().place().ranks);
  const runtime::OpenDevice device = choose_device(compute, flops / ranks, numbers / ranks);
  Method method = compute.exact ? Method::two_sided : Method::fastest;
  if (compute.device.kind == Device::Kind::reference) method = Method::plain;

  Options with_left = options;
  with_left.left_vectors = options.left_vectors || compute.validate;
  const unsigned threads = resolve_threads(compute.threads);
  const auto attempt = [&](std::size_t parts) {
    if (parts == 1) return solve_on(*device.backend, problem, k, method, with_left);
    const std::size_t memory = static_cast<std::size_t>(in_vectors) * sizeof(double) / parts + 1;
    return solve_on(*device.backend, problem.in_smaller_batches(parts, memory, threads), k, method,
                    with_left);
  };
  // One rank cannot start again by itself.
  Result result = ranks > 1 ? attempt(1) : in_parts_that_fit(attempt);
  fix_signs(result, {problem.precision()}, threads);
  result.report = {device.name, device.backend->description()};
  if (compute.validate) result.report.validation = validate(problem, result);
  if (!options.left_vectors) result.left = {};
  return result;
}

Result truncated(const MatrixView& matrix, std::size_t k, const Options& options,
                 const ComputeOptions& compute) {
  return truncated(MatrixSource::of(matrix), k, options, compute);
}

Result truncated(const MatrixSource& matrix, std::size_t k, const Options& options,
                 const ComputeOptions& compute) {
  check_rank(k, matrix.rows, matrix.columns, "singular values");
  return solve(prepare(matrix, Preparation::none, options, compute), k, options, compute);
}

}  // namespace latens::svd
