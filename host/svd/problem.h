// A caller's matrix, checked and described as the operator A that the solver factors.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "host/svd/column_statistics.h"
#include "host/svd/sparse_batches.h"
#include "kernels/svd_engine.h"
#include "latens/matrix_source.h"

namespace latens::svd {

// A is the prepared matrix, divided by unit(), and transposed if it is wide: so rows() >= columns(). The
// caller's arrays must outlive it. All ranks make it together, and it describes the whole matrix.
class Problem {
 public:
  // Without a precision, it is that of the values.
  Problem(MatrixSource source, Preparation preparation, std::optional<Precision> precision, unsigned threads);

  // The same problem in `parts` times as many batches, and with a limit on the solver's vectors.
  Problem in_smaller_batches(std::size_t parts, std::size_t memory, unsigned threads) const;

  std::size_t rows() const { return rows_; }
  std::size_t columns() const { return columns_; }
  bool transposed() const { return transposed_; }
  bool dense() const { return dense_; }
  double entries() const { return entries_; }
  const MatrixSource& source() const { return source_; }
  // The least that any rank allows for the solver's vectors.
  std::size_t memory() const { return memory_; }
  Precision precision() const { return precision_; }

  // A power of two, which keeps products within the range of float32.
  double unit() const { return unit_; }
  double squared_norm() const { return squared_norm_; }  // Of A.
  // False if even so, preparing the entries needs the range of double.
  bool fits_single() const;

  // Of the caller's columns.
  const std::vector<double>& means() const { return statistics_.mean; }
  const std::vector<double>& deviations() const { return deviations_; }  // Empty unless standardising.

  // A is the operand less ones * implicit_means', or the transpose of that; they are empty if all zero.
  // Only for a whole source.
  kernels::SvdOperand operand() const;
  // Some of the caller's rows, prepared in the same way but not transposed. Valid until the next call.
  kernels::SvdOperand batch(std::size_t index) const;
  const std::vector<double>& implicit_means() const { return implicit_means_; }

 private:
  std::vector<double> read_batches(Preparation preparation, unsigned threads);
  void choose_scales(Preparation preparation, std::size_t samples);
  void prepare_sparse(std::span<const double> column_entries, unsigned threads);
  template <class Value>
  SparseStore prepared_columns(const kernels::Csr& old, const std::vector<bool>& filled,
                               unsigned threads) const;

  MatrixSource source_;
  Preparation preparation_;
  std::size_t rows_;
  std::size_t columns_;
  bool transposed_;
  bool dense_ = true;
  Precision precision_ = Precision::float32;
  double entries_ = 0;
  std::size_t memory_ = SIZE_MAX;
  double unit_ = 1;
  double squared_norm_ = 0;
  ColumnStatistics statistics_;
  std::vector<double> deviations_;
  std::vector<double> scales_;
  std::vector<double> implicit_means_;
  mutable MatrixRows held_;  // The batch that is in use.
  SparseBatches sparse_;
};

Precision precision_of(const MatrixView& matrix);

// Whether float32 can centre and scale such columns without overflow or underflow.
bool fits_single(const ColumnStatistics& statistics, std::span<const double> scales);

}  // namespace latens::svd
