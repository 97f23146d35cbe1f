#include "host/io/transcoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <utility>

#include "host/io/chunk_size.h"
#include "latens/error.h"
#include "latens/escape.h"

namespace latens::io {

Transcoder::Transcoder(std::string encoding, std::string file, Source source)
    : encoding_(std::move(encoding)), file_(std::move(file)), source_(std::move(source)) {
  iconv_t converter = iconv_open("UTF-8", encoding_.c_str());
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    throw Error(
        fmt::format("the encoding {} is not known; `iconv -l` lists the names, such as latin1, "
                    "windows-1252 and utf-16",
                    in_quotes(encoding_)));
  }
  converter_.reset(converter);
}

std::size_t Transcoder::read(std::span<char> buffer) {
  while (delivered_ == output_.size()) {
    if (!convert_more()) return 0;
  }
  const std::size_t count = output_.copy(buffer.data(), buffer.size(), delivered_);
  delivered_ += count;
  return count;
}

bool Transcoder::convert_more() {
  constexpr std::size_t kChunk = chunk_size(1 << 15);
  constexpr std::size_t kMostGrowth = 12;  // A byte of TSCII can be four characters of three bytes.
  if (at_end_) return false;
  const std::size_t kept = input_.size();
  input_.resize(kept + kChunk);
  input_.resize(kept + source_(std::span(input_).subspan(kept)));
  at_end_ = input_.size() == kept;

  output_.resize((input_.size() + 1) * kMostGrowth);
  char* in = input_.data();
  char* out = output_.data();
  std::size_t unread = input_.size();
  std::size_t room = output_.size();
  // A null input flushes a letter that was held back in case an accent followed.
  const bool failed = iconv(converter_.get(), unread > 0 ? &in : nullptr, &unread, &out, &room) == SIZE_MAX;
  const bool is_invalid = failed && (errno != EINVAL || at_end_);
  input_.erase(0, input_.size() - unread);
  output_.resize(output_.size() - room);
  delivered_ = 0;
  line_ += static_cast<std::size_t>(std::ranges::count(output_, '\n'));
  if (is_invalid) {
    throw Error(
        fmt::format("{}:{}: the byte 0x{:02X} does not start a character of {}; the file is cut short, or "
                    "has another --encoding",
                    file_, line_, static_cast<unsigned char>(input_[0]), printable(encoding_)));
  }
  return true;
}

}  // namespace latens::io
