#include "host/hmm/segments.h"

#include <algorithm>
#include <cmath>

namespace latens::hmm {
namespace {

using kernels::Batch;
using kernels::Pass;
using Scores = std::span<double>;

constexpr Recursion kSums{kernels::Form::exact};
constexpr Recursion kViterbi{kernels::Form::exact, true};

}  // namespace

Segments::Segments(kernels::HmmEngine& engine, CorpusView corpus, std::size_t sequence, std::size_t steps)
    : engine_(&engine),
      corpus_(corpus),
      first_token_(corpus.begin(sequence)),
      length_(corpus.length(sequence)),
      steps_(steps) {}

template <class Entry>
std::span<Entry> Segments::part(std::span<Entry> rows, std::size_t segment) const {
  const std::size_t width = rows.size() / length_;
  const std::size_t first = segment * steps_;
  return rows.subspan(first * width, std::min(steps_, length_ - first) * width);
}

kernels::PosteriorRows Segments::part(kernels::PosteriorRows rows, std::size_t segment) const {
  return std::visit([&](auto typed) -> kernels::PosteriorRows { return this->part(typed, segment); }, rows);
}

template <class Operation>
double Segments::run(std::size_t segment, Operation operation) {
  Corpus tokens;
  tokens.add(corpus_, first_token_ + segment * steps_, std::min(steps_, length_ - segment * steps_));
  const kernels::Edges edges{entries_.row(segment), exits_.row(segment), last_alphas_.row(segment),
                             first_ws_.row(segment)};
  double score = 0;
  operation(*engine_->pack(tokens.view()), Pass{.edges = &edges}, Scores(&score, 1), segment);
  return score;
}

template <class Operation>
double Segments::go_forward(const Chain& chain, Operation operation) {
  entries_ = exits_ = last_alphas_ = first_ws_ = Matrix((length_ - 1) / steps_ + 1, chain.states());
  std::ranges::copy(chain.start, entries_.row(0).begin());
  long double total = 0;
  for (std::size_t segment = 0; segment < entries_.rows() && std::isfinite(total); ++segment) {
    if (segment > 0) chain.predict(last_alphas_.row(segment - 1), entries_.row(segment));
    total += run(segment, operation);
  }
  return static_cast<double>(total);
}

template <class Operation>
void Segments::go_back(const Chain& chain, Operation operation, std::span<const State> path) {
  for (std::size_t segment = entries_.rows() - 1;; --segment) {
    run(segment, operation);
    if (segment == 0) return;
    if (chain.math.viterbi) {
      std::ranges::copy(chain.incoming.row(path[segment * steps_]), exits_.row(segment - 1).begin());
    } else {
      chain.pull_back(first_ws_.row(segment), exits_.row(segment - 1));
    }
  }
}

double Segments::score_with(const Chain& chain) {
  return go_forward(chain, [&](const Batch& batch, const Pass& pass, Scores scores, std::size_t) {
    engine_->score(batch, pass, scores);
  });
}

double Segments::score() { return score_with(Chain(*engine_, kSums)); }

double Segments::decode(std::span<State> path) {
  const Chain chain(*engine_, kViterbi);
  const auto find_path = [&](const Batch& batch, const Pass& pass, Scores scores, std::size_t segment) {
    engine_->decode(batch, pass, scores, part(path, segment));
  };
  const double total = go_forward(chain, find_path);
  if (std::isfinite(total)) go_back(chain, find_path, path);
  return total;
}

double Segments::posteriors(kernels::PosteriorRows rows) {
  const Chain chain(*engine_, kSums);
  const double total = score_with(chain);
  if (!std::isfinite(total)) return total;
  go_back(chain, [&](const Batch& batch, const Pass& pass, Scores scores, std::size_t segment) {
    engine_->posteriors(batch, pass, scores, part(rows, segment));
  });
  return total;
}

double Segments::filter(kernels::PosteriorRows rows) {
  std::visit([](auto typed) { std::ranges::fill(typed, 0); }, rows);  // For the segments never reached.
  return go_forward(Chain(*engine_, kSums),
                    [&](const Batch& batch, const Pass& pass, Scores scores, std::size_t segment) {
                      engine_->filter(batch, pass, scores, part(rows, segment));
                    });
}

double Segments::expect() {
  const Chain chain(*engine_, kSums);
  const double total = score_with(chain);
  if (!std::isfinite(total)) return total;
  kernels::HmmTables counts = kernels::no_counts({.states = chain.states()});
  go_back(chain, [&](const Batch& batch, const Pass& pass, Scores, std::size_t segment) {
    engine_->expect(batch, pass);
    chain.count_entry(segment > 0 ? last_alphas_.row(segment - 1) : Scores(), first_ws_.row(segment), counts);
  });
  engine_->add_chain_counts(counts.start, counts.transitions);
  return total;
}

}  // namespace latens::hmm
