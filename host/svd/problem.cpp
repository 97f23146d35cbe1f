#include "host/svd/problem.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "host/svd/smaller_batches.h"
#include "kernels/parallel.h"

namespace latens::svd {

Precision precision_of(const MatrixView& matrix) {
  const Reals values = std::visit([](const auto& view) { return view.values; }, matrix);
  return std::holds_alternative<std::span<const float>>(values) ? Precision::float32 : Precision::float64;
}

bool fits_single(const ColumnStatistics& statistics, std::span<const double> scales) {
  constexpr double kLimit = 1e25;
  for (std::size_t j = 0; j < scales.size(); ++j) {
    const double size = std::abs(statistics.mean[j]) + std::sqrt(statistics.squares[j]);
    if (size > kLimit || scales[j] > kLimit || scales[j] < 1 / kLimit) return false;
  }
  return true;
}

Problem::Problem(MatrixSource source, Preparation preparation, std::optional<Precision> precision,
                 unsigned threads)
    : source_(std::move(source)),
      preparation_(preparation),
      rows_(std::max(source_.rows, source_.columns)),
      columns_(std::min(source_.rows, source_.columns)),
      transposed_(source_.rows < source_.columns) {
  if (columns_ == 0)
    throw Error(fmt::format("the matrix is empty: {} rows and {} columns", source_.rows, source_.columns));
  Cluster& cluster = source_.ranks();
  for (const double bytes : cluster.gather(std::vector{static_cast<double>(source_.memory)})) {
    if (bytes > 0) memory_ = std::min(memory_, static_cast<std::size_t>(std::min(bytes, 0x1p62)));
  }
  std::vector<double> column_entries = read_batches(preparation, threads);
  dense_ = !cluster.any(!dense_);
  const bool has_doubles = cluster.any(precision_ == Precision::float64);
  precision_ = precision.value_or(has_doubles ? Precision::float64 : Precision::float32);
  choose_scales(preparation, source_.rows);
  entries_ = static_cast<double>(rows_) * static_cast<double>(columns_);
  if (dense_) return;
  cluster.sum(column_entries);
  prepare_sparse(column_entries, threads);
}

Problem Problem::in_smaller_batches(std::size_t parts, std::size_t memory, unsigned threads) const {
  MatrixSource smaller = svd::in_smaller_batches(source_, parts);
  smaller.memory = std::min(memory, memory_);
  return {std::move(smaller), preparation_, precision_, threads};
}

// Finds the statistics and this rank's kind of values, and returns how many entries it has in each sparse
// column.
std::vector<double> Problem::read_batches(Preparation preparation, unsigned threads) {
  StatisticsSum statistics(source_.columns, preparation, threads);
  std::vector<double> column_entries(source_.columns);
  const auto add = [&](const MatrixView& batch) {
    if (const auto* view = std::get_if<DenseView>(&batch)) {
      statistics.add(*view);
      return;
    }
    if (std::exchange(dense_, false)) sparse_ = SparseBatches(source_.batches());
    SparseStore by_row = checked(std::get<SparseView>(batch), threads);
    SparseStore by_column = transpose(by_row.csr, threads);
    statistics.add(by_column.csr);
    for (std::size_t j = 0; j < column_entries.size(); ++j)
      column_entries[j] += static_cast<double>(by_column.offsets[j + 1] - by_column.offsets[j]);
    sparse_.add(std::move(by_row), std::move(by_column));
  };
  for (std::size_t index = 0; index < source_.batches(); ++index) {
    const MatrixRows batch = source_.batch(index);
    const std::size_t rows = source_.cuts[index + 1] - source_.cuts[index];
    if (rows == 0 || rows_of(batch.view) != rows || columns_of(batch.view) != source_.columns)
      throw Error(
          fmt::format("batch {} is empty, or does not have {} x {} values", index, rows, source_.columns));
    precision_ = precision_of(batch.view);
    try {
      add(batch.view);
    } catch (const Error& error) {
      if (source_.is_whole()) throw;
      throw Error(fmt::format("in the batch from row {} on: {}", source_.cuts[index], error.what()));
    }
    if (source_.batches() == 1) held_ = batch;
  }
  statistics_ = statistics.finish(source_.ranks());
  return column_entries;
}

bool Problem::fits_single() const { return svd::fits_single(statistics_, scales_); }

kernels::SvdOperand Problem::operand() const {
  kernels::SvdOperand whole = batch(0);
  if (auto* dense = std::get_if<kernels::DenseOperand>(&whole)) dense->transposed = transposed_;
  if (auto* sparse = std::get_if<kernels::SparseOperand>(&whole); sparse != nullptr && transposed_)
    std::swap(sparse->matrix, sparse->transpose);
  return whole;
}

kernels::SvdOperand Problem::batch(std::size_t index) const {
  if (!dense_) return sparse_[index];
  if (source_.batches() > 1) {
    held_ = {};  // Makes room first.
    held_ = source_.batch(index);
  }
  return kernels::DenseOperand{std::get<DenseView>(held_.view), statistics_.mean, statistics_.mean_low,
                               scales_};
}

void Problem::choose_scales(Preparation preparation, std::size_t samples) {
  const std::vector<double>& squares = statistics_.squares;
  scales_.assign(squares.size(), 1);
  if (preparation == Preparation::standardize) {
    for (std::size_t j = 0; j < squares.size(); ++j) {
      deviations_.push_back(squares[j] > 0 ? std::sqrt(squares[j] / static_cast<double>(samples - 1)) : 1);
      scales_[j] = 1 / deviations_[j];
    }
  }
  for (std::size_t j = 0; j < squares.size(); ++j) squared_norm_ += squares[j] * scales_[j] * scales_[j];

  // Fourth powers of the norm occur. A matrix of ordinary size is left as it is, which spares a sparse copy.
  const double norm = std::sqrt(squared_norm_);
  if (norm == 0 || (norm > 1 && norm < 1e6)) return;
  unit_ = std::ldexp(1.0, std::ilogb(norm) - 8);
  squared_norm_ = squared_norm_ / unit_ / unit_;
  for (double& scale : scales_) scale /= unit_;
}

// Subtracting a mean implicitly cancels digits if it dwarfs the column's spread. That takes a column more
// than half full, so such columns are filled and centred here, which at most doubles them.
void Problem::prepare_sparse(std::span<const double> column_entries, unsigned threads) {
  entries_ = std::reduce(column_entries.begin(), column_entries.end());
  std::vector<bool> filled(source_.columns);
  implicit_means_.resize(source_.columns);
  bool changes = false;
  for (std::size_t j = 0; j < source_.columns; ++j) {
    filled[j] = statistics_.mean[j] != 0 && 2 * column_entries[j] > static_cast<double>(source_.rows);
    if (!filled[j]) implicit_means_[j] = statistics_.mean[j] * scales_[j];
    changes = changes || filled[j] || scales_[j] != 1;
  }
  if (std::ranges::all_of(implicit_means_, [](double mean) { return mean == 0; })) implicit_means_.clear();
  if (!changes) return;
  SparseBatches prepared(source_.batches());
  for (std::size_t index = 0; index < source_.batches(); ++index) {
    const kernels::Csr old = sparse_[index].transpose;
    SparseStore by_column = precision_ == Precision::float32 ? prepared_columns<float>(old, filled, threads)
                                                             : prepared_columns<double>(old, filled, threads);
    if (index + 1 == source_.batches()) sparse_ = SparseBatches();
    SparseStore by_row = transpose(by_column.csr, threads);
    prepared.add(std::move(by_row), std::move(by_column));
  }
  sparse_ = std::move(prepared);
  held_ = {};
}

template <class Value>
SparseStore Problem::prepared_columns(const kernels::Csr& old, const std::vector<bool>& filled,
                                      unsigned threads) const {
  const auto length = static_cast<std::int64_t>(old.columns);
  std::vector<std::int64_t> offsets{0};
  for (std::size_t j = 0; j < old.rows; ++j) {
    offsets.push_back(offsets.back() + (filled[j] ? length : old.offsets[j + 1] - old.offsets[j]));
  }
  SparseStore result = SparseStore::with_offsets<Value>(std::move(offsets), old.columns);

  const auto write_column = [&](auto old_values, std::size_t j) {
    std::int32_t* indices = result.indices.data() + result.offsets[j];
    Value* values = result.writable<Value>() + result.offsets[j];
    const auto prepared = [&](double value) {
      if (filled[j]) value = value - statistics_.mean[j] - statistics_.mean_low[j];
      return static_cast<Value>(value * scales_[j]);
    };
    if (filled[j]) {
      std::iota(indices, indices + length, 0);
      std::fill_n(values, length, prepared(0));
    }
    for (auto entry = old.offsets[j]; entry < old.offsets[j + 1]; ++entry) {
      const std::int64_t at = filled[j] ? old.indices[entry] : entry - old.offsets[j];
      indices[at] = old.indices[entry];
      values[at] = prepared(old_values[entry]);
    }
  };
  constexpr std::size_t kColumnsPerTask = 256;
  parallel_ranges(old.rows, kColumnsPerTask, threads, [&](std::size_t begin, std::size_t end) {
    for (std::size_t j = begin; j < end; ++j)
      std::visit([&](auto values) { write_column(values, j); }, old.values);
  });
  return result;
}

}  // namespace latens::svd
