#include "host/svd/project.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "host/svd/device_choice.h"
#include "host/svd/operator.h"
#include "host/svd/smaller_batches.h"
#include "kernels/parallel.h"
#include "kernels/small_matrix.h"

namespace latens::svd {
namespace {

// operand * transpose(directions)
Matrix multiply(const kernels::SvdOperand& operand, std::size_t rows, std::size_t entries,
                const Matrix& directions, bool single, const ComputeOptions& compute) {
  const bool dense = std::holds_alternative<kernels::DenseOperand>(operand);
  const double cost = cost_per_vector(static_cast<double>(entries), dense);
  const std::size_t numbers = entries * (dense ? 1 : 2) + directions.rows() * (rows + directions.columns());
  const runtime::OpenDevice device =
      choose_device(compute, cost / 2 * static_cast<double>(directions.rows()), static_cast<double>(numbers));
  const auto engine = device.backend->svd_engine(operand, single ? Precision::float32 : Precision::float64);
  const auto in = engine->allocate(directions.columns(), directions.rows());
  const auto out = engine->allocate(rows, directions.rows());
  engine->upload(directions, *in);
  engine->multiply(*in, *out);
  return kernels::transposed(engine->download(*out));
}

// Whether float32 holds the entries and their products with unit vectors.
bool suits_single(double largest) { return largest > 1e-25 && largest < 1e25; }

Matrix project_dense(const DenseView& matrix, std::span<const double> mean, std::span<const double> scale,
                     const Matrix& directions, bool single, const ComputeOptions& compute) {
  const ColumnStatistics statistics =
      column_statistics(matrix, Preparation::none, resolve_threads(compute.threads));
  const std::vector<double> zeros(matrix.columns);
  std::vector<double> factors(matrix.columns, 1);
  std::ranges::transform(scale, factors.begin(), [](double deviation) { return 1 / deviation; });
  single = single && fits_single(statistics, factors) &&
           suits_single(std::sqrt(std::ranges::max(statistics.squares))) &&
           std::ranges::all_of(mean, [](double x) { return x == 0 || suits_single(std::abs(x)); });
  return multiply(kernels::DenseOperand{matrix, mean.empty() ? zeros : mean, zeros, factors}, matrix.rows,
                  matrix.rows * matrix.columns, directions, single, compute);
}

// Always in double, which costs little here and has the digits to subtract the mean's share afterwards.
Matrix project_sparse(const SparseView& matrix, std::span<const double> mean, std::span<const double> scale,
                      const Matrix& directions, const ComputeOptions& compute) {
  const SparseStore store = checked(matrix, resolve_threads(compute.threads));
  Matrix scaled = scale.empty() ? Matrix() : directions;
  for (std::size_t i = 0; i < scaled.rows(); ++i) {
    std::ranges::transform(scaled.row(i), scale, scaled.row(i).begin(), std::divides());
  }
  const Matrix& weights = scale.empty() ? directions : scaled;
  Matrix result = multiply(kernels::SparseOperand{store.csr}, matrix.rows, store.csr.indices.size(), weights,
                           false, compute);
  if (mean.empty()) return result;
  std::vector<double> shares(weights.rows());
  for (std::size_t j = 0; j < shares.size(); ++j) {
    shares[j] = std::inner_product(mean.begin(), mean.end(), weights.row(j).begin(), 0.0);
  }
  for (std::size_t i = 0; i < result.rows(); ++i) {
    std::ranges::transform(result.row(i), shares, result.row(i).begin(), std::minus());
  }
  return result;
}

}  // namespace

Matrix project(const MatrixView& matrix, std::span<const double> mean, std::span<const double> scale,
               const Matrix& directions, const ComputeOptions& compute) {
  if (columns_of(matrix) != directions.columns()) {
    throw Error(fmt::format("the data has {} columns, but the model expects {}", columns_of(matrix),
                            directions.columns()));
  }
  if (rows_of(matrix) == 0 || directions.values().empty()) return {rows_of(matrix), directions.rows()};
  const auto on_rows = [&](const MatrixView& part) {
    if (const auto* sparse = std::get_if<SparseView>(&part))
      return project_sparse(*sparse, mean, scale, directions, compute);
    const bool single = precision_of(part) == Precision::float32 && !compute.exact;
    return project_dense(std::get<DenseView>(part), mean, scale, directions, single, compute);
  };
  return in_parts_that_fit([&](std::size_t parts) {
    if (parts == 1) return on_rows(matrix);
    const MatrixSource source = in_smaller_batches(MatrixSource::of(matrix), parts);
    Matrix result(source.rows, directions.rows());
    for (std::size_t i = 0; i < source.batches(); ++i)
      kernels::add_at(result, source.cuts[i], 0, on_rows(source.batch(i).view));
    return result;
  });
}

Matrix project(const MatrixView& matrix, const Matrix& directions, const ComputeOptions& compute) {
  return project(matrix, {}, {}, directions, compute);
}

Matrix combine(const DenseView& coordinates, const Matrix& directions, const ComputeOptions& compute) {
  return project(coordinates, kernels::transposed(directions), compute);
}

}  // namespace latens::svd
