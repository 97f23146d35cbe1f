#include "host/io/npy.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <utility>

#include "host/io/chunk_size.h"
#include "host/io/raw_numbers.h"
#include "host/io/scratch_file.h"
#include "host/io/unicode.h"
#include "latens/escape.h"
#include "latens/large_vector.h"

namespace latens::io {
namespace {

constexpr std::size_t kMostAxes = 32;
constexpr std::size_t kLongestHeader = 1 << 16;

class NpyReader {
 public:
  explicit NpyReader(InputFile& file) : file_(file) {}

  void read(const TableParts& parts) {
    read_header();
    const std::size_t rows = shape_.front();
    const std::size_t columns = count_ / rows;
    const bool may_cut = parts.between_any_rows || (shape_.size() == 3 && !fortran_order_);
    const std::size_t in_part = may_cut ? parts.rows_at_once(rows, columns) : rows;
    const std::optional<ScratchFile> copy = fortran_order_ && in_part < rows ? copy_values() : std::nullopt;
    for (std::size_t first = 0; first < rows; first += in_part) {
      Table table{file_.name(), std::min(in_part, rows - first), columns};
      if (copy) gather_columns(*copy, first, table.rows);
      if (type_.kind == 'f' && type_.bytes == sizeof(float)) {
        table.values = read_values<float>(table.rows * columns);
      } else {
        table.values = read_values<double>(table.rows * columns);
      }
      if (char more = 0; first + table.rows == rows && file_.read({&more, 1}) > 0)
        refuse("more data follows the array; save one array to a file");
      table.shape = shape_;
      table.shape.front() = table.rows;
      if (first > 0 && shape_.size() == 3) table.lines.add(0, first * shape_[1] + 1);
      parts.take(std::move(table));
    }
  }

  std::optional<PlainArray> open_plain(const std::string& path) {
    read_header();
    if (type_.kind != 'f' || type_.bytes < sizeof(float) || type_.big_endian || fortran_order_) return {};
    PlainArray array{{file_.name(), shape_.front(), count_ / shape_.front()},
                     Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC)),
                     position_};
    array.outline.shape = shape_;
    if (type_.bytes == sizeof(float)) array.outline.values = std::vector<float>();
    if (file_.size() < position_ || file_.size() - position_ != count_ * type_.bytes) return {};
    std::byte first{};
    ScratchFile::read_at(array.file, file_.name(), 0, {&first, 1});
    return first == std::byte{0x93} ? std::optional(std::move(array)) : std::nullopt;  // Or it is gzipped.
  }

 private:
  [[noreturn]] void refuse(std::string_view cause) const {
    throw Error(fmt::format("{}: {}", file_.name(), cause));
  }

  // In Fortran's order a row is spread over the whole file, which may be a pipe.
  std::optional<ScratchFile> copy_values() {
    ScratchFile copy;
    for (std::string some; copy.size() < count_ * type_.bytes; copy.append(std::span(some))) {
      some.resize(std::min(chunk_size(1 << 18), count_ * type_.bytes - copy.size()));
      fill(some);
    }
    return copy;
  }

  void gather_columns(const ScratchFile& copy, std::size_t first_row, std::size_t rows) {
    const std::size_t bytes = rows * type_.bytes;
    gathered_.resize(count_ / shape_.front() * bytes);
    for (std::size_t column = 0; column * bytes < gathered_.size(); ++column)
      copy.read((column * shape_.front() + first_row) * type_.bytes,
                std::span(gathered_).subspan(column * bytes, bytes));
    unread_ = gathered_;
  }

  void fill(std::span<char> bytes) {
    position_ += bytes.size();
    if (!unread_.empty()) {
      unread_.remove_prefix(unread_.copy(bytes.data(), bytes.size()));
      return;
    }
    if (file_.read(bytes) < bytes.size()) refuse("the .npy file is cut short; copy or save it again");
  }

  void read_header() {
    std::string start(8, '\0');
    position_ = file_.read(start);
    if (start.starts_with("PK")) refuse("this is an .npz archive; save one array with numpy.save");
    if (!start.starts_with("\x93NUMPY")) refuse("this is not a .npy file");
    std::uint32_t length = 0;
    fill({reinterpret_cast<char*>(&length), start[6] == 1 ? sizeof(std::uint16_t) : sizeof length});
    if (length > kLongestHeader) refuse("the .npy header is damaged");
    header_.resize(length);
    fill(header_);
    parse_type(value_of("descr"));
    fortran_order_ = value_of("fortran_order").starts_with("True");
    parse_shape(value_of("shape"));
  }

  // The header is a Python dictionary. Gives all that follows the key.
  std::string_view value_of(std::string_view key) const {
    const std::size_t colon = header_.find(':', header_.find(key));
    if (colon == std::string::npos) refuse("the .npy header is damaged");
    return trim(std::string_view(header_).substr(colon + 1));
  }

  void parse_type(std::string_view text) {
    if (text.size() > 5 && text[4] == text[0])
      type_ = {text[2], static_cast<std::size_t>(text[3] - '0'), text[1] == '>'};
    if (text.size() > 5 && text[4] == text[0] && type_.is_supported()) return;
    refuse(fmt::format("its dtype, {}, is not one of real numbers; convert the array with astype(float)",
                       printable(text.substr(0, std::min<std::size_t>(text.find(','), 20)))));
  }

  void parse_shape(std::string_view text) {
    if (!text.starts_with('(')) refuse("the .npy header is damaged");
    for (text = trim(text.substr(1)); !text.starts_with(')');) {
      const auto [end, status] =
          std::from_chars(text.data(), text.data() + text.size(), shape_.emplace_back());
      if (status != std::errc() || shape_.size() > kMostAxes) refuse("the .npy header is damaged");
      text.remove_prefix(static_cast<std::size_t>(end - text.data()));
      text.remove_prefix(std::min(text.find_first_not_of("L, "), text.size()));
    }
    if (shape_.empty()) refuse("it holds a single number, not an array");
    const std::optional<std::size_t> bytes = byte_count(shape_, type_.bytes);
    if (!bytes) refuse("the .npy header is damaged");
    if (*bytes == 0) refuse("the array is empty");
    count_ = *bytes / type_.bytes;
  }

  // A chunk at a time, so that memory grows with what the file really holds.
  template <typename Real>
  std::vector<Real> read_values(std::size_t wanted) {
    constexpr std::size_t kChunk = chunk_size(1 << 16);
    std::vector<Real> values;
    reserve_large(values, std::min(wanted, file_.size() / type_.bytes));
    std::string raw;
    while (values.size() < wanted) {
      const std::size_t count = std::min(kChunk, wanted - values.size());
      values.resize(values.size() + count);
      const std::span<Real> chunk = std::span(values).last(count);
      if (type_.kind == 'f' && type_.bytes == sizeof(Real)) {
        const std::span bytes(reinterpret_cast<char*>(chunk.data()), chunk.size_bytes());
        fill(bytes);
        for (std::size_t at = 0; type_.big_endian && at < bytes.size(); at += sizeof(Real))
          std::ranges::reverse(bytes.subspan(at, sizeof(Real)));
      } else if constexpr (std::is_same_v<Real, double>) {
        raw.resize(count * type_.bytes);
        fill(raw);
        convert(raw, type_, chunk);
      }
    }
    return fortran_order_ && shape_.size() > 1 ? in_row_major_order(values) : std::move(values);
  }

  template <typename Real>
  std::vector<Real> in_row_major_order(const std::vector<Real>& values) const {
    constexpr std::size_t kRowsInCache = 64;
    const std::size_t rows = values.size() / (count_ / shape_.front());
    std::vector<std::size_t> starts{0};  // Of each of the result's columns in `values`.
    std::size_t stride = rows;
    for (const std::size_t extent : std::span(shape_).subspan(1)) {
      for (const std::size_t start : std::exchange(starts, {})) {
        for (std::size_t i = 0; i < extent; ++i) starts.push_back(start + i * stride);
      }
      stride *= extent;
    }
    std::vector<Real> result;
    reserve_large(result, values.size());
    result.resize(values.size());
    for (std::size_t first = 0; first < rows; first += kRowsInCache) {
      for (std::size_t column = 0; column < starts.size(); ++column) {
        for (std::size_t row = first; row < std::min(rows, first + kRowsInCache); ++row)
          result[row * starts.size() + column] = values[starts[column] + row];
      }
    }
    return result;
  }

  InputFile& file_;
  std::string header_;
  RawType type_;
  bool fortran_order_ = false;
  std::vector<std::size_t> shape_;
  std::size_t count_ = 0;
  std::size_t position_ = 0;
  std::string
      gathered_;  // Some rows of an array in Fortran's order, which fill() gives before the file's bytes.
  std::string_view unread_;
};

}  // namespace

void read_npy(InputFile& file, const TableParts& parts) { NpyReader(file).read(parts); }

std::optional<PlainArray> open_plain_npy(const std::string& path) {
  if (path == "-" || size_on_disk(path) == 0) return {};  // A pipe can be read only once.
  InputFile file(path);
  return NpyReader(file).open_plain(path);
}

}  // namespace latens::io
