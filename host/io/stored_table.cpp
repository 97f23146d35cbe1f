// Dense matrices: in memory, in a temporary file, or in the .npy file that they came in.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "host/io/chunk_size.h"
#include "host/io/npy.h"
#include "host/io/scratch_file.h"
#include "host/io/table_parts.h"
#include "kernels/large_array.h"
#include "kernels/parallel.h"
#include "latens/escape.h"
#include "latens/stored_matrix.h"

namespace latens {
namespace {

// `values` begin at that entry of the `table`, whose first row is `first_row` of the file's.
template <class Real>
void refuse_missing(std::span<const Real> values, std::size_t entry, const Table& table,
                    std::size_t first_row) {
  Real zero = 0;
#pragma omp simd reduction(+ : zero)
  for (std::size_t i = 0; i < values.size(); ++i) zero += 0 * values[i];
  if (zero == 0) return;
  const auto bad = std::ranges::find_if(values, [](Real value) { return !std::isfinite(value); });
  entry += static_cast<std::size_t>(bad - values.begin());
  const std::size_t row = entry / table.columns;
  const std::size_t column = entry % table.columns;
  throw Error(fmt::format(
      "{}{}: row {}, column {}{} is {}; PCA needs every value, so fill it in or remove the row", table.file,
      table.shape.empty() ? fmt::format(":{}", table.lines.of(row)) : "", first_row + row + 1, column + 1,
      table.names.empty() ? "" : fmt::format(" ({})", in_quotes(table.names[column])),
      std::isnan(*bad) ? "missing (NaN)" : "infinite"));
}

StoredMatrix described_by(const Table& table) {
  const bool single = std::holds_alternative<std::vector<float>>(table.values);
  return {.file = table.file,
          .rows = table.rows,
          .columns = table.columns,
          .column_names = table.names,
          .shape = table.shape,
          .bytes_each = table.columns * (single ? sizeof(float) : sizeof(double))};
}

StoredMatrix in_memory(Table table) {
  StoredMatrix matrix = described_by(table);
  matrix.read = [held = std::make_shared<const Table>(std::move(table))](std::size_t first, std::size_t end) {
    const auto part = [&](const auto& values) {
      return Reals(std::span(values).subspan(first * held->columns, (end - first) * held->columns));
    };
    return MatrixRows{DenseView{end - first, held->columns, std::visit(part, held->values)}, held};
  };
  return matrix;
}

// `outline` has the type of the values, but none of them. They are in the file from `position` on.
StoredMatrix on_disk(const Table& outline, io::Descriptor descriptor, const std::string& name,
                     std::size_t position, unsigned threads) {
  StoredMatrix matrix = described_by(outline);
  const auto file = std::make_shared<const io::Descriptor>(std::move(descriptor));
  matrix.read = [=](std::size_t first, std::size_t end) {
    const auto typed = [&]<class Real>(const std::vector<Real>&) {
      constexpr std::size_t kValuesInCache = io::chunk_size(1 << 16);
      const std::size_t count = (end - first) * outline.columns;
      const auto values = std::make_shared<LargeArray<Real>>(count);
      parallel_ranges(count, kValuesInCache, threads, [&](std::size_t from, std::size_t to) {
        const std::span<Real> part = values->span().subspan(from, to - from);
        const std::size_t entry = first * outline.columns + from;
        io::ScratchFile::read_at(*file, name, position + entry * sizeof(Real), std::as_writable_bytes(part));
        refuse_missing<Real>(part, entry, outline, 0);
      });
      return MatrixRows{DenseView{end - first, outline.columns, std::span<const Real>(values->span())},
                        values};
    };
    return std::visit(typed, outline.values);
  };
  return matrix;
}

// read(parts) gives the table.
StoredMatrix gather_parts(const MemoryBudget& budget, unsigned threads, const auto& read) {
  Table whole;  // With the values of the first part, until there is a second.
  std::optional<io::ScratchFile> file;
  const auto write = [&](Table& table) {
    const auto empty_out = [&](auto& values) {
      const auto taken = std::exchange(values, {});
      file->append(std::span(taken));
    };
    std::visit(empty_out, table.values);
  };
  bool is_first = true;
  const auto take = [&](Table part) {
    std::visit([&](const auto& values) { refuse_missing(std::span(values), 0, part, whole.rows); },
               part.values);
    if (std::exchange(is_first, false)) {
      whole = std::move(part);
      return;
    }
    if (!file) file.emplace();
    write(whole);
    write(part);
    whole.rows += part.rows;
  };
  read(io::TableParts{take, budget.resident, budget.batch, true});
  if (!file) return in_memory(std::move(whole));
  if (!whole.shape.empty()) whole.shape.front() = whole.rows;
  return on_disk(whole, file->release(), file->name(), 0, threads);
}

}  // namespace

StoredMatrix open_table(const std::string& path, const TableOptions& options, Format format,
                        const MemoryBudget& budget, unsigned threads) {
  threads = resolve_threads(threads);
  if (format_of(path, format) == Format::npy && options.columns.empty() && options.missing.empty()) {
    if (auto plain = io::open_plain_npy(path))
      return on_disk(plain->outline, std::move(plain->file), plain->outline.file, plain->position, threads);
  }
  return gather_parts(budget, threads, [&](const io::TableParts& parts) {
    io::read_table_in_parts(path, options, format, parts);
  });
}

StoredMatrix open_idx(const std::string& path, const MemoryBudget& budget, unsigned threads) {
  return gather_parts(budget, resolve_threads(threads),
                      [&](const io::TableParts& parts) { io::read_idx_in_parts(path, parts); });
}

}  // namespace latens
