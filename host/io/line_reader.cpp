#include "host/io/line_reader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "host/io/chunk_size.h"

namespace latens::io {
namespace {

constexpr std::size_t kChunk = chunk_size(1 << 18);  // Stays in the cache between reading and tokenising.
constexpr std::size_t kNowhere = std::string_view::npos;

// 0 if there is none.
std::size_t last_cut_in_word(std::string_view text) {
  const auto is_letter_byte = [](char byte) { return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z'; };
  std::size_t cut = text.size() - 1;
  while (cut > 0 && (!is_letter_byte(text[cut - 1]) || !is_letter_byte(text[cut]))) --cut;
  return cut;
}

}  // namespace

LineReader::LineReader(const RawLines& raw)
    : held_(raw.bytes),
      unread_(held_),
      at_end_(true),
      last_is_part_(!raw.ends_line),
      line_ending_(raw.line_ending),
      ends_line_(raw.starts_line) {}

std::optional<std::string_view> LineReader::next() {
  for (;; refill()) {
    if (const std::size_t end = unread_.find(line_ending_); end != kNowhere) return take(end, true);
    if (at_end_) {
      if (unread_.empty() && (ends_line_ || last_is_part_)) return std::nullopt;
      return take(unread_.size(), !last_is_part_);
    }
  }
}

bool LineReader::next_raw(RawLines& raw, bool cuts_words) {
  for (; !is_done(); refill()) {
    std::size_t length = at_end_ ? unread_.size() : unread_.rfind(line_ending_) + 1;
    const bool ends_line = at_end_ || length > 0;
    if (!ends_line && unread_.size() >= kChunk) length = unread_.rfind(' ') + 1;
    if (length == 0 && cuts_words && unread_.size() >= kChunk) length = last_cut_in_word(unread_);
    if (length == 0 && !at_end_) continue;
    raw.bytes = unread_.substr(0, length);
    raw.line_ending = line_ending_;
    raw.starts_line = std::exchange(ends_line_, ends_line);
    raw.ends_line = ends_line;
    unread_.remove_prefix(length);
    return true;
  }
  return false;
}

void LineReader::refill() {
  const bool first = buffer_.empty();
  const std::size_t kept = unread_.size();
  if (kept > 0) std::memmove(buffer_.data(), unread_.data(), kept);
  buffer_.resize(std::max({buffer_.size(), kChunk, 2 * kept}));
  const std::size_t count = file_->read(std::span(buffer_).subspan(kept));
  at_end_ = file_->is_live() ? count == 0 : kept + count < buffer_.size();
  unread_ = held_ = std::string_view(buffer_).substr(0, kept + count);
  plain_end_ = 0;
  if (!first) return;
  if (unread_.starts_with(kByteOrderMark)) unread_.remove_prefix(kByteOrderMark.size());
  // A carriage return ends a line only in a file without line feeds, so that rows keep in step with `paste`.
  const std::size_t carriage_return = unread_.find('\r');
  if (unread_.find('\n') == kNowhere && carriage_return != kNowhere && carriage_return + 1 < unread_.size()) {
    line_ending_ = '\r';
  }
}

std::string_view LineReader::take(std::size_t length, bool ends_line) {
  std::string_view text = unread_.substr(0, length);
  unread_.remove_prefix(std::min(unread_.size(), ends_line ? length + 1 : length));
  starts_line_ = ends_line_;
  ends_line_ = ends_line;
  if (starts_line_) ++line_number_;
  while (text.ends_with('\r')) text.remove_suffix(1);
  if (is_plain(text)) return text;

  if (line_number_ == 1) refuse_wide_text(text);
  // Joining files with `cat` leaves byte-order marks at the start of later lines.
  while (starts_line_ && text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  try {
    return normalize_(text);
  } catch (const Error& error) {
    throw LineError(error.what());
  }
}

// Checks whole blocks ahead, since a short line alone is too little for vector instructions.
bool LineReader::is_plain(std::string_view text) {
  constexpr std::size_t kBlock = 256;
  const auto begin = static_cast<std::size_t>(text.data() - held_.data());
  const std::size_t end = begin + text.size();
  plain_end_ = std::max(plain_end_, begin);
  while (plain_end_ < end && plain_end_ + kBlock <= held_.size() &&
         is_plain_ascii(held_.substr(plain_end_, kBlock))) {
    plain_end_ += kBlock;
  }
  return plain_end_ >= end || is_plain_ascii(text);
}

void refuse_wide_text(std::string_view beginning) {
  if (beginning.starts_with("\xFF\xFE") || beginning.starts_with("\xFE\xFF")) {
    throw LineError("the file is UTF-16; save it as UTF-8 or, unless it is a model, give --encoding utf-16");
  }
}

}  // namespace latens::io
