#include "latens/idx_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "host/io/chunk_size.h"
#include "host/io/input_file.h"
#include "host/io/raw_numbers.h"
#include "host/io/table_parts.h"
#include "latens/large_vector.h"

namespace latens {
namespace {

constexpr std::size_t kMagicBytes = 4;
constexpr io::RawType kSizeType{'u', 4, true};

std::optional<io::RawType> type_of(std::string_view bytes) {
  if (bytes.size() >= kMagicBytes && bytes[0] == 0 && bytes[1] == 0 && bytes[3] != 0) {
    constexpr std::pair<char, io::RawType> kTypes[] = {{0x08, {'u', 1, true}}, {0x09, {'i', 1, true}},
                                                       {0x0B, {'i', 2, true}}, {0x0C, {'i', 4, true}},
                                                       {0x0D, {'f', 4, true}}, {0x0E, {'f', 8, true}}};
    for (const auto& [code, type] : kTypes) {
      if (code == bytes[2]) return type;
    }
  }
  return {};
}

class IdxReader {
 public:
  explicit IdxReader(const std::string& path) : file_(path) {
    const std::string magic(take(kMagicBytes));
    const std::optional<io::RawType> type = type_of(magic);
    if (!type) refuse("it does not begin as an IDX file does");
    type_ = *type;
    std::vector<double> sizes(static_cast<unsigned char>(magic[3]));
    if (take(sizes.size() * kSizeType.bytes).size() < sizes.size() * kSizeType.bytes)
      refuse("it ends within its header");
    io::convert(raw_, kSizeType, sizes);
    shape_.assign(sizes.begin(), sizes.end());
    values_read_ = 0;
  }

  void read(const io::TableParts& parts) {
    const std::size_t bytes = io::byte_count(shape_, type_.bytes).value_or(0);
    if (bytes == 0) refuse_size();
    const std::size_t rows = shape_.front();
    const std::size_t columns = bytes / type_.bytes / rows;
    const std::size_t in_part = parts.rows_at_once(rows, columns);
    for (std::size_t first = 0; first < rows; first += in_part) {
      Table table{file_.name(), std::min(in_part, rows - first), columns};
      if (type_.bytes <= 2 || (type_.kind == 'f' && type_.bytes == sizeof(float)))
        table.values = std::vector<float>();
      std::visit([&](auto& values) { read_values(table.rows * columns, values); }, table.values);
      if (first + table.rows == rows && !take(1).empty()) refuse_size();
      table.shape = shape_;
      table.shape.front() = table.rows;
      parts.take(std::move(table));
    }
  }

 private:
  static constexpr std::size_t kAtOnce = io::chunk_size(1 << 13);

  // Fewer at the end of the file.
  std::string_view take(std::size_t bytes) {
    raw_.resize(bytes);
    raw_.resize(file_.read(raw_));
    values_read_ += raw_.size();
    return raw_;
  }

  // Memory grows with what the file really holds.
  void read_values(std::size_t count, auto& values) {
    constexpr std::size_t kUsualCompression = 8;
    reserve_large(values, std::min(count, kUsualCompression * file_.size()));
    std::vector<double> some;
    while (values.size() < count) {
      some.resize(std::min(kAtOnce, count - values.size()));
      if (take(some.size() * type_.bytes).size() < some.size() * type_.bytes) refuse_size();
      io::convert(raw_, type_, some);
      values.insert(values.end(), some.begin(), some.end());
    }
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    throw Error(fmt::format("{}: {}", file_.name(), cause));
  }
  [[noreturn]] void refuse_size() {
    while (!take(kAtOnce).empty()) continue;
    refuse(fmt::format("its header gives {} values of {} bytes, but {} bytes follow",
                       fmt::join(shape_, " x "), type_.bytes, values_read_));
  }

  io::InputFile file_;
  io::RawType type_;
  std::vector<std::size_t> shape_;
  std::string raw_;
  std::size_t values_read_ = 0;  // In bytes.
};

}  // namespace

bool has_idx_name(const std::string& path) {
  std::filesystem::path name = std::filesystem::path(path).filename();
  if (name.extension() == ".gz") name.replace_extension();
  return io::extension_of(path).starts_with(".idx") || name.native().ends_with("-ubyte");
}

void io::read_idx_in_parts(const std::string& path, const TableParts& parts) { IdxReader(path).read(parts); }

Table read_idx(const std::string& path) {
  Table whole;
  io::read_idx_in_parts(path, {[&](Table table) { whole = std::move(table); }});
  return whole;
}

}  // namespace latens
