#include "host/io/sparse_entries.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "host/io/chunk_size.h"
#include "latens/large_vector.h"

namespace latens::io {
namespace {

// An entry as it is read, in compressed rows, weighted, and transposed.
constexpr std::size_t kWorkingBytes = 40;

// Sorts a row's entries, adds up those of one column, and moves them up to `kept`, which it returns advanced.
std::int64_t settle_row(SparseMatrix& matrix, std::int64_t first, std::int64_t end, std::int64_t kept) {
  std::vector<std::pair<std::int32_t, double>> row;
  row.reserve(end - first);
  for (std::int64_t at = first; at < end; ++at) row.emplace_back(matrix.indices[at], matrix.values[at]);
  std::ranges::sort(row);
  for (std::size_t i = 0; i < row.size(); ++i) {
    if (i > 0 && row[i].first == row[i - 1].first) {
      matrix.values[kept - 1] += row[i].second;
    } else {
      std::tie(matrix.indices[kept], matrix.values[kept]) = row[i];
      ++kept;
    }
  }
  return kept;
}

// A counting sort by row. Most files then have each row in order already.
SparseMatrix compress(std::span<const Entry> entries, std::size_t first_row, std::size_t rows,
                      std::size_t columns) {
  SparseMatrix matrix{columns, std::vector<std::int64_t>(rows + 1)};
  std::vector<std::int64_t> ends(rows);
  for (const Entry& entry : entries) ++ends[entry.row - first_row];
  std::exclusive_scan(ends.begin(), ends.end(), matrix.offsets.begin(), std::int64_t{0});
  std::copy_n(matrix.offsets.begin(), rows, ends.begin());
  reserve_large(matrix.indices, entries.size());
  reserve_large(matrix.values, entries.size());
  matrix.indices.resize(entries.size());
  matrix.values.resize(entries.size());
  for (const Entry& entry : entries) {
    const std::int64_t at = ends[entry.row - first_row]++;
    matrix.indices[at] = entry.column;
    matrix.values[at] = entry.value;
  }
  for (std::size_t row = 0; row < rows; ++row) {
    const std::int64_t first = row > 0 ? ends[row - 1] : 0;
    const auto own = std::span(matrix.indices).subspan(first, ends[row] - first);
    const bool is_settled =
        matrix.offsets[row] == first && std::ranges::adjacent_find(own, std::greater_equal()) == own.end();
    matrix.offsets[row + 1] =
        is_settled ? ends[row] : settle_row(matrix, first, ends[row], matrix.offsets[row]);
  }
  matrix.indices.resize(matrix.offsets.back());
  matrix.values.resize(matrix.offsets.back());
  return matrix;
}

}  // namespace

Entries::Entries(const MemoryBudget& budget)
    : most_held_(budget.resident / kWorkingBytes + 1), later_held_(budget.batch / sizeof(Entry) + 1) {}

StoredMatrix Entries::finish(const std::string& file,
                             const std::function<void(std::string_view)>& on_note) && {
  StoredMatrix matrix{.file = file, .rows = rows, .columns = columns, .bytes_each = kWorkingBytes};
  const auto note_repeats = [=](std::size_t repeats, const char* bound) {
    if (repeats == 0 || !on_note) return;
    on_note(fmt::format("{}: {}{} of its entries repeat a row and column, and are added to the first", file,
                        bound, repeats));
  };
  matrix.whole_numbers = whole_numbers_;
  if (!file_) {
    const auto all = std::make_shared<const SparseMatrix>(compress(held_, 0, rows, columns));
    note_repeats(held_.size() - all->values.size(), "");
    matrix.begin = [all](std::size_t row) { return static_cast<std::size_t>(all->offsets[row]); };
    matrix.read = [all](std::size_t first, std::size_t end) {
      const auto offsets = std::span(all->offsets).subspan(first, end - first + 1);
      return MatrixRows{SparseView{end - first, all->columns, offsets, all->indices, all->values}, all};
    };
    return matrix;
  }

  write_run();
  count_rows();
  const auto stored = std::make_shared<Entries>(std::move(*this));
  matrix.begin = [stored](std::size_t row) { return stored->offsets_[row]; };
  matrix.read = [stored, note_repeats](std::size_t first, std::size_t end) {
    const std::vector<Entry> entries = stored->read(first, end);
    const auto part =
        std::make_shared<const SparseMatrix>(compress(entries, first, end - first, stored->columns));
    if (const std::size_t repeats = entries.size() - part->values.size();
        repeats > 0 && !std::exchange(stored->has_noted_, true))
      note_repeats(repeats, "at least ");
    return MatrixRows{part->view(), part};
  };
  return matrix;
}

void Entries::write_run() {
  if (!file_) file_ = std::make_unique<ScratchFile>();
  if (!std::ranges::is_sorted(held_, {}, &Entry::row))
    std::ranges::sort(held_, {},
                      [](const Entry& entry) { return std::int64_t{entry.row} << 32 | entry.column; });
  file_->append(std::span(held_));
  runs_.push_back(size());
  held_ = std::vector<Entry>();
  most_held_ = later_held_;
}

// Only now is the number of rows known to be in proportion to the file.
void Entries::count_rows() {
  constexpr std::size_t kAtOnce = chunk_size(1 << 14);
  offsets_.assign(rows + 1, 0);
  std::vector<Entry> some;
  for (std::size_t first = 0; first < size(); first += kAtOnce) {
    some.resize(std::min(kAtOnce, size() - first));
    file_->read(first * sizeof(Entry), std::span(some));
    for (const Entry& entry : some) ++offsets_[entry.row + 1];
  }
  std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
}

std::vector<Entry> Entries::read(std::size_t first_row, std::size_t end_row) const {
  const auto is_before = [&](std::size_t index, std::size_t row) {
    Entry entry{};
    file_->read(index * sizeof(Entry), std::span(&entry, 1));
    return std::cmp_less(entry.row, row);
  };
  // The first entry in [from, end) of this row or a later one.
  const auto find = [&](std::size_t row, std::size_t from, std::size_t end) {
    if (from == end || !is_before(from, row)) return from;
    if (is_before(end - 1, row)) return end;
    while (from < end) {
      const std::size_t middle = std::midpoint(from, end);
      is_before(middle, row) ? from = middle + 1 : end = middle;
    }
    return from;
  };
  std::vector<Entry> entries(offsets_[end_row] - offsets_[first_row]);
  std::span<Entry> unfilled(entries);
  for (std::size_t run = 1; run < runs_.size() && !unfilled.empty(); ++run) {
    const std::size_t first = find(first_row, runs_[run - 1], runs_[run]);
    const std::size_t count = find(end_row, first, runs_[run]) - first;
    file_->read(first * sizeof(Entry), unfilled.first(count));
    unfilled = unfilled.subspan(count);
  }
  return entries;
}

}  // namespace latens::io
