#include "host/io/corpus_builder.h"

#include <algorithm>
#include <utility>

#include "host/io/chunk_size.h"
#include "host/io/table_corpus.h"
#include "latens/batch_source.h"
#include "latens/large_vector.h"

namespace latens::io {

CorpusBuilder::CorpusBuilder(Vocabulary vocabulary, const ReadOptions& options, Overflow overflow,
                             std::size_t bytes_on_disk)
    : symbols(std::move(vocabulary)),
      overflow_(std::move(overflow)),
      has_overflowed_(overflow_.bytes == 0),
      total_bytes_(bytes_on_disk) {
  for (const std::string& state : options.states) states.symbol(state);
}

// Growing a vector needs its old and new storage at once. So grow early, and straight to all that may be held
// or else to the size that the files' sizes predict: pages that stay unused cost nothing.
void CorpusBuilder::make_room(std::size_t tokens, std::size_t file_offset) {
  constexpr std::size_t kSample = chunk_size(1 << 20);  // So many that the chunk read ahead hardly counts.
  std::vector<Symbol>& held = named.corpus.symbols;
  const std::size_t needed = held.size() + tokens;
  if (has_room(tokens)) return;
  std::size_t capacity = 2 * needed;
  const std::size_t may_hold =
      overflow_.take ? (has_overflowed_ ? overflow_.part_bytes : overflow_.bytes) / sizeof(Symbol) : 0;
  if (const std::size_t done = finished_bytes_ + file_offset; needed >= kSample && needed <= may_hold) {
    capacity = std::max(capacity, may_hold);
  } else if (needed >= kSample && done > 0) {
    const double growth = 1.5 * static_cast<double>(total_bytes_) / static_cast<double>(done);
    capacity = std::max(capacity, static_cast<std::size_t>(growth * static_cast<double>(needed)));
  }
  try {
    reserve_large(held, capacity);
  } catch (const std::bad_alloc&) {  // That may be far too much, and the corpus still fit.
    reserve_large(held, needed + needed / 2);
  }
}

bool CorpusBuilder::is_full(std::size_t more_tokens) const {
  constexpr std::size_t kBytesPerName = 96;  // With its line, and room to grow.
  const Corpus& corpus = named.corpus;
  const CorpusSize size = CorpusSize::of(corpus.view());
  if (!overflow_.take || size.sequences == 0) return false;
  const std::size_t bytes =
      size.bytes(size.sequences, std::max(size.tokens, corpus.symbols.size()) + more_tokens) +
      (named.sources.back().format == Format::text ? 0 : size.sequences * kBytesPerName);
  return bytes > (has_overflowed_ ? overflow_.part_bytes : overflow_.bytes);
}

void CorpusBuilder::pass_on_if_full(std::size_t more_tokens) {
  if (is_full(more_tokens)) pass_on();
}

void CorpusBuilder::pass_on() {
  overflow_.take(named, symbols.size());
  Corpus& corpus = named.corpus;
  const Source& last = named.sources.back();
  const std::size_t ended = corpus.view().sequences() - last.first_sequence;
  Source rest{.file = last.file, .format = last.format, .first_line = last.first_line + ended};
  if (last.lines.size() > ended) rest.lines = {last.lines.back()};
  named.sources = {std::move(rest)};
  is_regrouped |= !std::exchange(named.input_order, {}).empty();
  corpus.values = std::vector<double>();
  corpus.labels = std::vector<State>();
  if (corpus.features == 0)
    corpus.symbols.erase(corpus.symbols.begin(), corpus.symbols.begin() + corpus.offsets.back());
  corpus.offsets.resize(1);
  if (std::exchange(has_overflowed_, true)) return;
  corpus.symbols.shrink_to_fit();
  corpus.offsets.shrink_to_fit();
}

NamedCorpus CorpusBuilder::finish() {
  if (has_overflowed_ || (named.corpus.view().sequences() > 1 && is_full(0))) {
    pass_on();
    named.corpus = {};
  }
  named.symbols = symbols.names();
  named.states = states.names();
  const std::size_t tokens = named.corpus.view().tokens();
  if (!named.corpus.labels.empty()) named.corpus.labels.resize(tokens, kNoState);
  is_regrouped |= !named.input_order.empty();
  if (!named.input_order.empty()) extend_order(named.input_order, tokens);
  return std::move(named);
}

}  // namespace latens::io
