#include "latens/table_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <iterator>
#include <numeric>
#include <utility>

#include "host/io/chunk_size.h"
#include "host/io/delimited.h"
#include "host/io/npy.h"
#include "host/io/string_table.h"
#include "host/io/table_parts.h"
#include "latens/escape.h"
#include "latens/large_vector.h"

namespace latens {
namespace {

class TextColumnBuilder {
 public:
  explicit TextColumnBuilder(std::string name) : column_{std::move(name)} {}

  // Empty for a missing one.
  void add(std::string_view value) {
    const Symbol* known = value.empty() ? &kNone : indices_.find(value);
    column_.rows.push_back(known != nullptr ? *known : static_cast<Symbol>(indices_.size()));
    if (known != nullptr) return;
    indices_.insert(value, column_.rows.back());
    column_.values.emplace_back(value);
  }
  const TextColumn& column() const { return column_; }
  bool is_new(std::string_view value) const { return !value.empty() && indices_.find(value) == nullptr; }
  // It then starts afresh.
  TextColumn finish() {
    indices_ = {};
    return std::exchange(column_, {column_.name});
  }

 private:
  static constexpr Symbol kNone = -1;

  TextColumn column_;
  io::StringTable indices_;
};

void keep_columns(Table& table, std::span<const std::size_t> columns) {
  if (columns.size() == table.columns && std::ranges::is_sorted(columns)) return;
  std::visit(
      [&](auto& values) {
        std::remove_reference_t<decltype(values)> kept;
        reserve_large(kept, table.rows * columns.size());
        for (std::size_t row = 0; row < table.rows; ++row) {
          for (const std::size_t column : columns) kept.push_back(values[row * table.columns + column]);
        }
        values = std::move(kept);
      },
      table.values);
  table.columns = columns.size();
  if (!table.shape.empty()) table.shape = {table.rows, table.columns};
  if (table.names.empty()) return;
  const std::vector<std::string> names = std::exchange(table.names, {});
  for (const std::size_t column : columns) table.names.push_back(names[column]);
}

std::vector<std::size_t> columns_with_values(const Table& table) {
  const auto& values = std::get<std::vector<double>>(table.values);
  std::vector<std::size_t> used;
  for (std::size_t column = 0; column < table.columns; ++column) {
    std::size_t row = 0;
    while (row < table.rows && std::isnan(values[row * table.columns + column])) ++row;
    if (row < table.rows) used.push_back(column);
  }
  return used;
}

// Spreadsheets save columns that were once used. A table's first part decides which are `kept`.
void drop_empty_columns(Table& table, const TableOptions& options, std::vector<std::size_t>& kept) {
  const std::vector<std::size_t> used = columns_with_values(table);
  if (kept.empty()) {
    kept = used;
    for (std::size_t column = 0; column < table.names.size() && table.rows > 0 && options.on_note; ++column) {
      if (std::ranges::binary_search(used, column) || table.names[column].empty()) continue;
      options.on_note(
          fmt::format("{}: column {} is empty, and left out", table.file, in_quotes(table.names[column])));
    }
    if (used.empty()) {
      kept.resize(table.columns);
      std::iota(kept.begin(), kept.end(), 0);
    }
  } else if (!std::ranges::includes(kept, used)) {
    throw Error(
        fmt::format("{}: a column is empty in all the rows that fit in memory, but has values after line {}; "
                    "choose the columns with --columns",
                    table.file, table.lines.of(0) - 1));
  }
  keep_columns(table, kept);
}

// Grows straight to the size that the file's predicts, since growing copies and unused pages cost nothing.
void make_room(std::vector<double>& values, std::size_t more, const io::InputFile& file,
               std::size_t most_bytes) {
  constexpr std::size_t kSample = io::chunk_size(1 << 19);
  if (values.size() + more <= values.capacity()) return;
  std::size_t capacity = 2 * (values.size() + more);
  if (values.size() >= kSample && file.offset() > 0) {
    const double growth = 1.25 * static_cast<double>(file.size()) / static_cast<double>(file.offset());
    const auto predicted = static_cast<std::size_t>(growth * static_cast<double>(values.size()));
    capacity = std::max(capacity, std::min(predicted, most_bytes / (sizeof(double) - 1)));
  }
  reserve_large(values, capacity);
}

// With decimal points, whatever the file has.
void copy_row(const io::DelimitedReader& reader, std::string& copy) {
  const io::CellParser commas(true, "");
  for (const std::string_view cell : reader.cells()) {
    const std::size_t begin = copy.size();
    if (reader.has_decimal_commas() && commas.number(cell)) {
      copy += cell;
      std::ranges::replace(std::span(copy).subspan(begin), ',', '.');
    } else {
      copy += csv_cell(cell);
    }
    copy += ',';
  }
  copy.append("\0\n", 2);
}

std::string copy_header(std::span<const std::string> names) {
  std::string header;
  for (const std::string& name : names) header += csv_cell(name) + ',';
  std::string added = "state";
  while (std::ranges::count(names, added) > 0) added.insert(0, "decoded_");
  return names.empty() ? "" : header + added + '\n';
}

class DelimitedTable {
 public:
  DelimitedTable(io::InputFile& file, const TableOptions& options, const io::TableParts& parts)
      : file_(file), options_(options), parts_(parts), reader_(file, options) {
    for (const std::size_t column : chosen_.text) text_.emplace_back(name_of(column));
    start_part();
  }

  void read() {
    if (options_.keep_copy) table_.copy = copy_header(reader_.names());
    for (std::vector<double> row(table_.columns); reader_.next(row); ++table_.rows) {
      if (bytes_held() > limit_ && starts_part()) {
        finish_part();
        start_part();
        limit_ = parts_.later_bytes;
      }
      auto& values = std::get<std::vector<double>>(table_.values);
      make_room(values, row.size(), file_, limit_);
      values.insert(values.end(), row.begin(), row.end());
      for (std::size_t i = 0; i < text_.size(); ++i) {
        if (chosen_.text[i] != io::kAbsentColumn) text_[i].add(reader_.text(i));
      }
      if (options_.keep_copy) copy_row(reader_, table_.copy);
      table_.lines.add(table_.rows, reader_.line());
    }
    finish_part();
  }

 private:
  std::string name_of(std::size_t column) const {
    return column < reader_.names().size() ? reader_.names()[column] : "";
  }

  std::size_t bytes_held() const {
    constexpr std::size_t kBytesPerName = 128;
    if (parts_.between_any_rows) return table_.rows * table_.columns * sizeof(double);
    if (text_.empty() || chosen_.text.front() == io::kAbsentColumn) return 0;  // It cannot be cut anyway.
    return table_.rows * (table_.columns * sizeof(double) + text_.size() * sizeof(Symbol)) +
           text_.front().column().values.size() * kBytesPerName;
  }

  // Whether the row at hand does.
  bool starts_part() {
    if (parts_.between_any_rows) return true;
    if (!text_.front().is_new(reader_.text(0))) return false;
    const TextColumn& column = text_.front().column();
    const bool may_count_rows =
        !options_.text_columns.front().required && !is_cut_ && column.values.size() == table_.rows;
    if (may_count_rows) return false;
    if (std::ranges::is_sorted(column.rows)) return is_cut_ = true;
    limit_ = std::numeric_limits<std::size_t>::max();
    if (options_.on_note)
      options_.on_note(
          fmt::format("{} is held whole, since its sequences' rows are mixed; sort it by sequence to keep "
                      "within --memory",
                      table_.file));
    return false;
  }

  void start_part() {
    table_ = {file_.name(), 0, chosen_.numbers.size()};
    if (reader_.names().empty()) return;
    for (const std::size_t column : chosen_.numbers) table_.names.push_back(name_of(column));
  }

  void finish_part() {
    for (TextColumnBuilder& column : text_) table_.text.push_back(column.finish());
    if (chosen_.automatic && table_.columns > options_.features.size())
      drop_empty_columns(table_, options_, kept_);
    parts_.take(std::move(table_));
  }

  io::InputFile& file_;
  const TableOptions& options_;
  const io::TableParts& parts_;
  io::DelimitedReader reader_;
  const io::ChosenColumns& chosen_ = reader_.chosen();
  std::vector<TextColumnBuilder> text_;
  Table table_;  // The part at hand.
  std::size_t limit_ = parts_.first_bytes;
  bool is_cut_ = false;
  std::vector<std::size_t> kept_;
};

Table with_chosen_columns(Table table, const io::InputFile& file, const TableOptions& options) {
  const io::CellParser parser(false, "");
  const io::ChosenColumns chosen = io::choose_columns({.width = table.columns}, {}, options, file.name());
  if (table.shape.size() > 2 && (chosen.numbers.size() != table.columns || !chosen.automatic))
    throw Error(
        fmt::format("{}: an array of {} axes has no columns to choose", file.name(), table.shape.size()));
  std::visit(
      [&](auto& values) {
        using Real = std::remove_reference_t<decltype(values)>::value_type;
        if (const auto missing = parser.number(options.missing); missing && !std::isnan(*missing))
          std::ranges::replace(values, static_cast<Real>(*missing), std::numeric_limits<Real>::quiet_NaN());
        for (const std::size_t column : chosen.text) {
          TextColumnBuilder text("");
          for (std::size_t row = 0; row < table.rows && column != io::kAbsentColumn; ++row) {
            const Real value = values[row * table.columns + column];
            text.add(std::isnan(value) ? "" : fmt::format("{}", value));
          }
          table.text.push_back(text.finish());
        }
      },
      table.values);
  keep_columns(table, chosen.numbers);
  return table;
}

}  // namespace

Format format_of(const std::string& path, Format format) {
  if (format != Format::automatic) return format;
  const std::string extension = io::extension_of(path);
  const auto is_one_of = [&](std::initializer_list<std::string_view> extensions) {
    return std::ranges::find(extensions, extension) != extensions.end();
  };
  if (is_one_of({".fa", ".fasta", ".fas", ".fna", ".ffn", ".faa", ".frn", ".fsa"})) return Format::fasta;
  if (extension == ".conllu") return Format::conllu;
  if (extension == ".csv") return Format::csv;
  if (extension == ".tsv") return Format::tsv;
  if (extension == ".npy") return Format::npy;
  if (is_one_of({".json", ".jsonl", ".fq", ".fastq", ".npz", ".xlsx", ".xls", ".ods", ".parquet"})) {
    throw Error(
        fmt::format("{}: data is text, FASTA, CoNLL-U, CSV, TSV or .npy, not {}; save it as one of those, "
                    "or read it as plain text with --format text",
                    printable(path), extension));
  }
  return Format::text;
}

std::size_t RowLines::of(std::size_t row) const {
  const Jump& jump = row >= jumps_.back().row
                         ? jumps_.back()
                         : *std::prev(std::ranges::upper_bound(jumps_, row, {}, &Jump::row));
  return jump.line + row - jump.row;
}

void io::read_table_in_parts(const std::string& path, const TableOptions& options, Format format,
                             const TableParts& parts) {
  InputFile file(path);
  if (format_of(path, format) != Format::npy) {
    file.decode_from(options.encoding);
    DelimitedTable(file, options, parts).read();
    return;
  }
  read_npy(file, {[&](Table table) { parts.take(with_chosen_columns(std::move(table), file, options)); },
                  parts.first_bytes, parts.later_bytes, parts.between_any_rows});
}

Table read_table(const std::string& path, const TableOptions& options, Format format) {
  Table whole;
  io::read_table_in_parts(path, options, format, {[&](Table table) { whole = std::move(table); }});
  return whole;
}

}  // namespace latens
