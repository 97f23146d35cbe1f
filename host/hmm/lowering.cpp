#include "host/hmm/lowering.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <unordered_map>
#include <utility>

#include "host/hmm/corpus_tools.h"
#include "host/hmm/tables.h"
#include "host/hmm/tasks.h"

namespace latens::hmm {
namespace {

void add(std::span<const double> terms, std::span<double> totals) {
  std::ranges::transform(totals, terms, totals.begin(), std::plus());
}

}  // namespace

// Different specials, in the order of their first tokens.
struct Lowering::Specials {
  Symbol number_of(Special special) {
    const std::uint64_t key = std::uint64_t{static_cast<std::uint32_t>(special.symbol)} << 32 |
                              static_cast<std::uint64_t>(special.label + 1) << 1 | (special.ends ? 1 : 0);
    const auto [entry, is_new] = numbers.try_emplace(key, static_cast<Symbol>(list.size()));
    if (is_new) list.push_back(special);
    return entry->second;
  }

  std::vector<Special> list;
  std::unordered_map<std::uint64_t, Symbol> numbers;
  std::vector<std::size_t> partial_tokens;
};

Lowering::Lowering(const Model& model, CorpusView corpus, const Options& options)
    : original_(corpus),
      options_(options),
      shape_(shape_of(model, options.alphabet)),
      ordinary_rows_(model.family == Family::categorical ? options.alphabet : 1) {
  options_.ends &= !model.end.empty();
  options_.has_missing &= model.family == Family::categorical || model.has_covariance_matrices();
  if (options_.ends || options_.has_missing || !corpus.labels.empty()) find_specials(model);
  if (!is_plain()) shape_.symbols = ordinary_rows_ + specials_.size();
}

// Each part of the tokens numbers its own specials, and they are then renumbered in the order of the parts.
void Lowering::find_specials(const Model& model) {
  const bool categorical = model.family == Family::categorical;
  const std::size_t tokens = original_.tokens();
  const std::size_t grain = std::max(kEntriesPerTask, tokens / options_.threads + 1);
  symbols_.reserve(tokens);
  std::vector<Specials> parts(tokens / grain + 1);
  parallel_ranges(tokens, grain, options_.threads, [&](std::size_t begin, std::size_t end) {
    parts[begin / grain] = mark_specials(categorical, begin, end);
  });

  Specials all;
  std::vector<std::vector<Symbol>> numbers(parts.size());
  for (std::size_t part = 0; part < parts.size(); ++part) {
    for (Special special : parts[part].list) {
      if (!categorical && special.symbol != kMissing)
        special.symbol += static_cast<Symbol>(all.partial_tokens.size());
      numbers[part].push_back(all.number_of(special));
    }
    std::ranges::copy(parts[part].partial_tokens, std::back_inserter(all.partial_tokens));
  }
  const auto first_special = static_cast<Symbol>(ordinary_rows_);
  parallel_ranges(tokens, grain, options_.threads, [&](std::size_t begin, std::size_t end) {
    for (Symbol& symbol : symbols_.span().subspan(begin, end - begin)) {
      if (symbol >= first_special) symbol = first_special + numbers[begin / grain][symbol - first_special];
    }
  });
  specials_ = std::move(all.list);
  partial_ = PartialRows(original_, std::move(all.partial_tokens));
}

Lowering::Specials Lowering::mark_specials(bool categorical, std::size_t begin, std::size_t end) const {
  Specials found;
  for (std::size_t token = begin, i = sequence_of(original_, begin); token < end; ++i) {
    const std::size_t sequence_end = original_.begin(i + 1);
    for (const std::size_t stop = std::min(end, sequence_end); token < stop; ++token) {
      Special special{.label = original_.labels.empty() ? kNoState : original_.labels[token],
                      .ends = options_.ends && token + 1 == sequence_end};
      if (categorical) {
        special.symbol = original_.symbols[token];
      } else if (options_.has_missing && is_partly_missing(original_, token)) {
        special.symbol = static_cast<Symbol>(found.partial_tokens.size());
        found.partial_tokens.push_back(token);
      }
      const bool ordinary =
          special.label == kNoState && !special.ends && categorical == (special.symbol != kMissing);
      symbols_.data()[token] = ordinary ? std::max(special.symbol, 0)
                                        : static_cast<Symbol>(ordinary_rows_) + found.number_of(special);
    }
  }
  return found;
}

CorpusView Lowering::corpus() const {
  CorpusView lowered = original_;
  lowered.labels = {};
  if (!is_plain()) lowered.symbols = symbols_.span();
  return lowered;
}

kernels::HmmTables Lowering::tables(const Model& model) const {
  kernels::HmmTables tables = to_tables(model, options_.alphabet, options_.threads);
  for (std::size_t from = 0; from < model.end.size(); ++from) {
    for (double& probability : tables.transitions.row(from)) probability *= 1 - model.end[from];
  }
  if (!is_plain()) tables.emissions = emission_rows(model, std::move(tables.emissions));
  return tables;
}

Matrix Lowering::emission_rows(const Model& model, Matrix ordinary) const {
  const bool logs = model.family != Family::categorical;
  const Matrix observed = logs ? partial_.log_densities(model, options_.threads) : std::move(ordinary);
  Matrix rows(shape_.symbols, shape_.states, logs ? 0 : 1);
  if (!logs) std::ranges::copy(observed.values(), rows.values().begin());
  for (std::size_t i = 0; i < specials_.size(); ++i) {
    const Special& special = specials_[i];
    const auto row = rows.row(ordinary_rows_ + i);
    if (special.symbol != kMissing) std::ranges::copy(observed.row(special.symbol), row.begin());
    for (std::size_t k = 0; k < row.size(); ++k) {
      if (special.label != kNoState && std::cmp_not_equal(k, special.label)) {
        row[k] = logs ? -std::numeric_limits<double>::infinity() : 0;
      } else if (special.ends) {
        row[k] = logs ? row[k] + std::log(model.end[k]) : row[k] * model.end[k];
      }
    }
  }
  return rows;
}

Counts Lowering::fold(kernels::HmmTables counts, const Model& model, const Matrix& centres) const {
  std::vector<double> ends(shape_.states);
  if (is_plain()) return {std::move(counts), ends, centres};

  const bool categorical = model.family == Family::categorical;
  Matrix by_symbol(categorical ? ordinary_rows_ : partial_.size(), shape_.states);
  if (categorical)
    std::copy_n(counts.emissions.values().begin(), by_symbol.values().size(), by_symbol.values().begin());
  for (std::size_t i = 0; i < specials_.size(); ++i) {
    const auto row = counts.emissions.row(ordinary_rows_ + i);
    if (specials_[i].ends) add(row, ends);
    if (specials_[i].symbol != kMissing) add(row, by_symbol.row(specials_[i].symbol));
  }
  partial_.add_moments(model, centres.rows() > 0 ? centres : model.emissions, by_symbol.values(),
                       options_.threads, counts.components);
  counts.emissions = categorical ? std::move(by_symbol) : Matrix();
  return {std::move(counts), ends, centres};
}

}  // namespace latens::hmm
