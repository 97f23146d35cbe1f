#include "host/hmm/runner.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "host/hmm/corpus_tools.h"
#include "host/hmm/segments.h"
#include "kernels/large_array.h"
#include "kernels/parallel.h"

namespace latens::hmm {
namespace {

using kernels::Batch;
using kernels::Form;
using kernels::Pass;

// An operation's outputs: a score per sequence, and `width` entries per token.
template <class Entry>
struct Outputs {
  std::span<double> scores;
  std::span<Entry> rows;
  std::size_t width = 0;
};

// Calls operation(scores, rows) for `part`, a copy of some sequences of `corpus`, and moves its outputs to
// their places.
template <class Entry, class Operation>
void run_on_part(CorpusView corpus, std::span<const std::size_t> sequences, CorpusView part,
                 const Outputs<Entry>& out, unsigned threads, Operation operation) {
  std::vector<double> scores(part.sequences());
  const LargeArray<Entry> rows(part.tokens() * out.width);
  operation(std::span(scores), rows.span());
  parallel_for(sequences.size(), threads, [&](std::size_t i) {
    out.scores[sequences[i]] = scores[i];
    std::copy_n(rows.data() + part.begin(i) * out.width, part.length(i) * out.width,
                out.rows.data() + corpus.begin(sequences[i]) * out.width);
  });
}

template <class Entry>
void blank_impossible(CorpusView corpus, const Outputs<Entry>& out, Entry blank) {
  for (std::size_t i = 0; i < out.scores.size(); ++i) {
    if (std::isinf(out.scores[i]))
      std::fill_n(out.rows.data() + corpus.begin(i) * out.width, corpus.length(i) * out.width, blank);
  }
}

}  // namespace

Form first_form(const ComputeOptions& options) {
  if (options.exact) return Form::exact;
  return options.precision == Precision::float32 ? Form::fast_single : Form::fast_double;
}

Runner::Runner(const kernels::Backend& backend, kernels::HmmShape shape, kernels::HmmTables model, Form form)
    : shape_(shape), form_(form), engine_(backend.hmm_engine(shape_)) {
  engine_->set_model(std::move(model));
}

PackedCorpus Runner::pack(CorpusView corpus, bool goes_back) {
  PackedCorpus packed{corpus, engine_->pack(corpus), nullptr};
  if (engine_->width() == 1) return packed;
  // The forward vectors of whole sequences would leave the cache, or have to be computed twice.
  const std::size_t share = goes_back && form_ != Form::exact ? 0 : 2 * corpus.tokens() / engine_->width();
  const std::size_t shortest = std::clamp(share, kLongestSmoothedInSingle, longest_whole(*engine_)) + 1;
  std::vector<std::size_t> sequences;
  for (std::size_t i = 0; i < corpus.sequences(); ++i) {
    if (corpus.length(i) >= shortest) sequences.push_back(i);
  }
  if (sequences.empty()) return packed;

  packed.long_ones = std::make_unique<PackedCorpus::LongOnes>();
  auto& long_ones = *packed.long_ones;
  long_ones.shortest = shortest;
  if (sequences.size() < corpus.sequences()) long_ones.copy = select(corpus, sequences);
  long_ones.sequences = std::move(sequences);
  long_ones.pieces = std::make_unique<Pieces>(*engine_, long_ones.copy ? long_ones.copy->view() : corpus);
  return packed;
}

std::vector<Pass> Runner::passes(const PackedCorpus& packed, bool pieces_done, bool smooths) const {
  Pass all{.form = form_, .longest = longest_whole(*engine_)};
  if (pieces_done) all.longest = packed.long_ones->shortest - 1;
  if (!smooths || form_ != Form::fast_single) return {all};
  return {{Form::fast_single, 1, kLongestSmoothedInSingle},
          {Form::fast_double, kLongestSmoothedInSingle + 1, all.longest}};
}

template <class Visit>
void Runner::for_each_oversized(const PackedCorpus& packed, Visit visit) {
  if (!packed.long_ones) return;
  const std::size_t longest = longest_whole(*engine_);
  for (const std::size_t sequence : packed.long_ones->sequences) {
    if (packed.corpus.length(sequence) <= longest) continue;
    if (form_ != Form::exact) ++redone_;
    visit(sequence, Segments(*engine_, packed.corpus, sequence, longest / 2));
  }
}

template <class Entry, class InPieces, class InSegments, class Whole>
std::vector<double> Runner::settle(const PackedCorpus& packed, bool smooths, std::span<Entry> rows,
                                   std::size_t width, InPieces in_pieces, InSegments in_segments,
                                   Whole whole) {
  std::vector<double> scores(packed.corpus.sequences());
  const Outputs<Entry> out{scores, rows, width};
  bool pieces_done = false;
  if (const auto* long_ones = packed.long_ones.get()) {
    const auto attempt = [&](auto... outputs) { pieces_done = in_pieces(*long_ones->pieces, outputs...); };
    long_ones->copy ? run_on_part(packed.corpus, long_ones->sequences, long_ones->copy->view(), out,
                                  engine_->host_threads(), attempt)
                    : attempt(out.scores, rows);
  }
  if (!pieces_done) {
    for_each_oversized(packed, [&](std::size_t i, Segments segments) {
      scores[i] = in_segments(segments,
                              rows.subspan(packed.corpus.begin(i) * width, packed.corpus.length(i) * width));
    });
  }
  for (const Pass& pass : passes(packed, pieces_done, smooths)) whole(*packed.batch, pass, out.scores, rows);

  std::vector<std::size_t> refused;
  for (std::size_t i = 0; i < scores.size(); ++i) {
    if (std::isnan(scores[i])) refused.push_back(i);
  }
  if (refused.empty()) return scores;
  redone_ += refused.size();
  const Corpus hard = select(packed.corpus, refused);
  run_on_part(packed.corpus, refused, hard.view(), out, engine_->host_threads(),
              [&](auto... outputs) { whole(*engine_->pack(hard.view()), Pass{Form::exact}, outputs...); });
  return scores;
}

std::vector<double> Runner::score(const PackedCorpus& packed) {
  return settle(
      packed, false, std::span<State>(), 0,
      [&](Pieces& pieces, std::span<double> scores, auto) { return pieces.score(form_, scores); },
      [](Segments& segments, auto) { return segments.score(); },
      [&](const Batch& batch, const Pass& pass, std::span<double> scores, auto) {
        engine_->score(batch, pass, scores);
      });
}

std::vector<double> Runner::decode(const PackedCorpus& packed, std::span<State> path) {
  auto scores = settle(
      packed, false, path, 1,
      [&](Pieces& pieces, auto... outputs) { return pieces.decode(form_, outputs...); },
      [](Segments& segments, auto part) { return segments.decode(part); },
      [&](const auto&... arguments) { engine_->decode(arguments...); });
  blank_impossible(packed.corpus, {scores, path, 1}, kNoState);
  return scores;
}

std::vector<double> Runner::posteriors(const PackedCorpus& packed, kernels::PosteriorRows rows, Given given) {
  const bool past = given == Given::past;
  const auto run = [&]<class Real>(std::span<Real> typed_rows) {
    auto scores = settle(
        packed, true, typed_rows, shape_.states,
        [&](Pieces& pieces, auto... outputs) {
          return past ? pieces.filter(form_, outputs...) : pieces.posteriors(form_, outputs...);
        },
        [&](Segments& segments, auto part) {
          return past ? segments.filter(part) : segments.posteriors(part);
        },
        [&](const auto&... arguments) {
          past ? engine_->filter(arguments...) : engine_->posteriors(arguments...);
        });
    if (!past) blank_impossible(packed.corpus, {scores, typed_rows, shape_.states}, Real{0});
    return scores;
  };
  return std::visit(run, rows);
}

kernels::Expectation Runner::expect(const PackedCorpus& packed) {
  kernels::Expectation total;
  const bool pieces_done = packed.long_ones && packed.long_ones->pieces->expect(form_, total.log_likelihood);
  for (const Pass& pass : passes(packed, pieces_done, true)) {
    const auto part = engine_->expect(*packed.batch, pass);
    total.log_likelihood += part.log_likelihood;
    total.left_out.insert(total.left_out.end(), part.left_out.begin(), part.left_out.end());
  }
  if (form_ != Form::exact && !total.left_out.empty()) redo_counts(packed.corpus, total);
  if (!pieces_done) {
    for_each_oversized(packed, [&](std::size_t sequence, Segments segments) {
      const double score = segments.expect();
      std::isfinite(score) ? void(total.log_likelihood += score) : total.left_out.push_back(sequence);
    });
  }
  std::ranges::sort(total.left_out);
  return total;
}

void Runner::redo_counts(CorpusView corpus, kernels::Expectation& total) {
  std::ranges::sort(total.left_out);
  redone_ += total.left_out.size();
  const Corpus hard = select(corpus, total.left_out);
  auto rest = engine_->expect(*engine_->pack(hard.view()), {Form::exact});
  for (std::size_t& index : rest.left_out) index = total.left_out[index];
  total = {total.log_likelihood + rest.log_likelihood, std::move(rest.left_out)};
}

}  // namespace latens::hmm
