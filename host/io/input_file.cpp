#include "host/io/input_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "host/io/chunk_size.h"
#include "host/io/unicode.h"
#include "latens/error.h"
#include "latens/escape.h"

namespace latens::io {

InputFile::InputFile(const std::string& path, bool live)
    : name_(path == "-" ? "standard input" : printable(path)),
      size_(size_on_disk(path)),
      live_(live),
      descriptor_(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                              : open(path.c_str(), O_RDONLY | O_CLOEXEC)),
      file_(gzdopen(descriptor_, "rb"), gzclose) {
  if (!file_) throw Error(fmt::format("cannot read {}: {}", name_, std::strerror(errno)));
  gzbuffer(file_.get(), 1 << 15);  // Reads of twice this size and more bypass zlib's own buffer.
}

void InputFile::decode_from(const std::string& encoding) {
  if (encoding.empty()) return;
  transcoder_.emplace(encoding, name_, [this](std::span<char> buffer) { return read_bytes(buffer); });
}

std::size_t InputFile::read(std::span<char> buffer) {
  if (!transcoder_) return read_bytes(buffer);
  std::size_t filled = 0;
  while (filled < buffer.size()) {
    const std::size_t count = transcoder_->read(buffer.subspan(filled));
    filled += count;
    if (count == 0 || live_) break;
  }
  return filled;
}

std::size_t InputFile::read_bytes(std::span<char> buffer) {
  if (live_) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(descriptor_, buffer.data(), buffer.size()));
    if (count < 0) throw Error(fmt::format("cannot read {}: {}", name_, std::strerror(errno)));
    return static_cast<std::size_t>(count);
  }
  const std::size_t count = gzfread(buffer.data(), 1, buffer.size(), file_.get());
  const int cause = errno;
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) throw Error(fmt::format("cannot read {}: {}", name_, std::strerror(cause)));
  if (status != Z_OK) {
    throw Error(fmt::format("{}: the gzip data is {}; copy or download the file again", name_,
                            status == Z_BUF_ERROR ? "cut short" : "damaged"));
  }
  return count;
}

std::string InputFile::read_all() {
  constexpr std::size_t kChunk = chunk_size(1 << 18);
  std::string bytes;
  bytes.reserve(size_ + kChunk);
  for (std::size_t count = kChunk; count == kChunk;) {
    const std::size_t before = bytes.size();
    bytes.resize(before + kChunk);
    count = read(std::span(bytes).subspan(before));
    bytes.resize(before + count);
  }
  return bytes;
}

std::size_t InputFile::offset() const {
  return static_cast<std::size_t>(std::max<z_off_t>(gzoffset(file_.get()), 0));
}

std::size_t size_on_disk(const std::string& path) {
  std::error_code failure;
  const std::uintmax_t size = std::filesystem::file_size(path == "-" ? "/dev/stdin" : path, failure);
  return failure ? 0 : size;
}

std::string extension_of(const std::string& path) {
  std::string name = ascii_lower(path);
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  return std::filesystem::path(name).extension();
}

}  // namespace latens::io
