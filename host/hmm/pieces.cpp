#include "host/hmm/pieces.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <utility>

#include "host/hmm/forgetting.h"
#include "kernels/guard.h"
#include "kernels/parallel.h"

namespace latens::hmm {
namespace {

using kernels::Edges;
using kernels::Form;
using kernels::Guard;
using kernels::Pass;

constexpr std::size_t kProbeGrowth = 4;

bool all_finite(std::span<const double> values) {
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

}  // namespace

// One try at one operation.
class Pieces::Attempt {
 public:
  Attempt(kernels::HmmEngine& engine, const PieceLayout& layout, const Chain& chain)
      : engine_(&engine),
        layout_(&layout),
        chain_(&chain),
        states_(chain.states()),
        math_(chain.math),
        pass_{.form = math_.form_for(layout.longest_piece), .edges = &edges_},
        entries_(layout.pieces(), states_),
        exits_(layout.pieces(), states_, math_.one()),
        last_alphas_(layout.pieces(), states_),
        first_ws_(layout.pieces(), states_),
        scores_(layout.pieces()) {}

  bool guess_entries() {
    const Matrix starts = scrambled();
    edges_ = {.entries = starts.values(), .last_alphas = last_alphas_.values()};
    std::vector<State> path(math_.viterbi ? layout_->before.view().tokens() : 0);
    math_.viterbi ? engine_->decode(*layout_->before_batch, pass_, scores_, path)
                  : engine_->score(*layout_->before_batch, pass_, scores_);
    for (std::size_t piece = 0; piece < layout_->pieces(); ++piece) {
      if (is_first(piece)) std::ranges::copy(chain_->start, entries_.row(piece).begin());
    }
    for_each_cut(
        [&](std::size_t cut, auto) { chain_->predict(last_alphas_.row(cut), entries_.row(cuts()[cut])); });
    return all_finite(std::span(scores_).first(cuts().size()));
  }

  // For Viterbi, an exit holds the arcs into the state in which the next piece is expected to start.
  bool guess_exits() {
    Matrix starts(cuts().size(), states_);
    for_each_cut([&](std::size_t cut, auto) {
      std::ranges::copy(entries_.row(cuts()[cut]), starts.row(cut).begin());
    });
    const Matrix ends = scrambled();
    edges_ = {starts.values(), ends.values(), last_alphas_.values(), first_ws_.values()};
    std::vector<State> path(math_.viterbi ? layout_->after.view().tokens() : 0);
    math_.viterbi ? engine_->decode(*layout_->after_batch, pass_, scores_, path)
                  : engine_->posteriors(*layout_->after_batch, pass_, scores_, std::span<float>());
    if (!all_finite(std::span(scores_).first(cuts().size()))) return false;
    for_each_cut([&](std::size_t cut, auto) {
      const auto exit = exits_.row(cuts()[cut] - 1);
      if (math_.viterbi) {
        std::ranges::copy(chain_->incoming.row(path[cut * layout_->probe_length]), exit.begin());
      } else {
        chain_->pull_back(first_ws_.row(cut), exit);
      }
    });
    return true;
  }

  // Calls operation(batch, pass, scores) on the pieces; false if it refused any.
  template <class Operation>
  bool run(Operation operation) {
    edges_ = {entries_.values(), exits_.values(), last_alphas_.values(), first_ws_.values()};
    operation(*layout_->batch, pass_, std::span(scores_));
    return all_finite(scores_);
  }

  bool entries_match() const {
    return at_every_cut(
        [&](std::size_t piece, auto scratch) { return entry_mismatch(piece, scratch) <= math_.tolerance(); });
  }

  // Posteriors are linear in the exit. So where the entries match, an exit's error weighs no more anywhere in
  // its piece than it does at the last step. Small posteriors must match too, or an impossible state would
  // not get 0.
  bool exits_match() const {
    const double written_as_zero =
        pass_.form == Form::fast_single ? Guard<float>::kTrace : Guard<double>::kTrace;
    const double trace = pass_.form == Form::exact ? 0 : written_as_zero / 100;
    return at_every_cut([&](std::size_t piece, std::span<double> found) {
      chain_->pull_back(first_ws_.row(piece), found);
      return math_.posteriors_match(last_alphas_.row(piece - 1), found, exits_.row(piece - 1), trace);
    });
  }

  // Puts the true arc across each cut in place of the guesses in the scores. False if the path may then fall
  // short of the best by more than the part of the promise that the kernels leave over.
  bool join_paths(std::span<const State> path) {
    const double allowed_per_token = pass_.form == Form::fast_single ? 1e-7 : 1e-12;
    return at_every_cut([&](std::size_t piece, std::span<double> scratch) {
      const auto cut = static_cast<std::size_t>(layout_->offsets[piece]);
      const State from = path[cut - 1];
      const State to = path[cut];
      const double best = math_.dot(last_alphas_.row(piece - 1), chain_->incoming.row(to));
      const double taken = last_alphas_(piece - 1, from) + chain_->outgoing(from, to);
      scores_[piece] += chain_->outgoing(from, to) - entries_(piece, to) - exits_(piece - 1, from);
      const auto length = static_cast<double>(layout_->offsets[piece + 1] - layout_->offsets[piece]);
      return std::isfinite(scores_[piece]) && entry_mismatch(piece, scratch) + (best - taken) <=
                                                  allowed_per_token * (length + std::abs(scores_[piece]));
    });
  }

  // False if they cancel too much.
  bool add_up_scores(std::span<double> scores) const {
    bool accurate = true;
    for (std::size_t first = 0, end = 0; first < layout_->pieces(); first = end) {
      long double total = 0;
      double magnitude = 0;
      for (; end < layout_->pieces() && layout_->owners[end] == layout_->owners[first]; ++end) {
        total += scores_[end];
        magnitude += std::abs(scores_[end]);
      }
      scores[layout_->owners[first]] = static_cast<double>(total);
      accurate &=
          adds_up(static_cast<double>(total), magnitude, layout_->offsets[end] - layout_->offsets[first]);
    }
    return accurate;
  }

  // A piece's score may be off by a share of its own size, and under a density the scores can differ in sign.
  bool adds_up(double total, double magnitude, std::int64_t tokens) const {
    return pass_.form != Form::fast_single ||
           magnitude <= 1.1 * std::abs(total) + 0.1 * static_cast<double>(tokens);
  }

  void add_edge_counts() const {
    const unsigned threads = engine_->host_threads();
    const std::size_t grain = std::max(cuts_per_task(), layout_->pieces() / threads + 1);
    std::vector<kernels::HmmTables> parts((layout_->pieces() - 1) / grain + 1);
    parallel_ranges(layout_->pieces(), grain, threads, [&](std::size_t begin, std::size_t end) {
      auto& counts = parts[begin / grain] = kernels::no_counts({.states = states_});
      for (std::size_t piece = begin; piece < end; ++piece) {
        const auto alpha = is_first(piece) ? std::span<const double>() : last_alphas_.row(piece - 1);
        chain_->count_entry(alpha, first_ws_.row(piece), counts);
      }
    });
    for (const auto& counts : parts) engine_->add_chain_counts(counts.start, counts.transitions);
  }

 private:
  const std::vector<std::size_t>& cuts() const { return layout_->cuts; }
  bool is_first(std::size_t piece) const {
    return piece == 0 || layout_->owners[piece] != layout_->owners[piece - 1];
  }
  std::size_t cuts_per_task() const { return 8192 / (states_ * states_ + 48) + 1; }

  // Calls visit(cut, a vector of scratch) on several threads.
  template <class Visit>
  void for_each_cut(Visit visit) const {
    parallel_ranges(cuts().size(), cuts_per_task(), engine_->host_threads(),
                    [&](std::size_t begin, std::size_t end) {
                      std::vector<double> scratch(states_);
                      for (std::size_t cut = begin; cut < end; ++cut) visit(cut, std::span(scratch));
                    });
  }

  // Whether holds(the piece after the cut, scratch).
  template <class Holds>
  bool at_every_cut(Holds holds) const {
    std::atomic<bool> all = true;
    for_each_cut([&](std::size_t cut, std::span<double> scratch) {
      if (!holds(cuts()[cut], scratch)) all = false;
    });
    return all;
  }

  Matrix scrambled() const {
    Matrix vectors(cuts().size(), states_);
    for_each_cut([&](std::size_t cut, auto) { math_.scramble(cut, vectors.row(cut)); });
    return vectors;
  }

  double entry_mismatch(std::size_t piece, std::span<double> found) const {
    chain_->predict(last_alphas_.row(piece - 1), found);
    return math_.mismatch(found, entries_.row(piece));
  }

  kernels::HmmEngine* engine_;
  const PieceLayout* layout_;
  const Chain* chain_;
  std::size_t states_;
  Recursion math_;
  Edges edges_;
  Pass pass_;
  // A row per piece. The probes borrow the last three.
  Matrix entries_;
  Matrix exits_;
  Matrix last_alphas_;
  Matrix first_ws_;
  std::vector<double> scores_;
};

Pieces::Pieces(kernels::HmmEngine& engine, CorpusView corpus) : engine_(&engine), corpus_(corpus) {}

template <class Operation>
Pieces::Outcome Pieces::try_probes(const Chain& chain, std::size_t longest, Operation operation) {
  const Recursion recursion = chain.math;
  const std::size_t sampled = steps_to_forget(*engine_, corpus_, chain.states(), recursion, longest);
  if (sampled == 0) return Outcome::refused;
  if (sampled > longest) return Outcome::remembers;
  // Some of the many cuts will remember longer than any of the few places that were tried. The steps until
  // best paths merge have a geometric tail, so there the longest grows with the logarithm of the number of
  // cuts.
  const std::size_t cuts = recursion.viterbi ? corpus_.tokens() / kLongestSmoothedInSingle : 0;
  constexpr std::size_t kCheapProbe = kLongestSmoothedInSingle / 5;
  const std::size_t first = std::max(2 * sampled, std::min(std::bit_width(cuts) / 2 * sampled, kCheapProbe));
  for (std::size_t length = std::min(longest, first); length <= longest; length *= kProbeGrowth) {
    if (!layout_ || layout_->probe_length != length)
      layout_ = std::make_unique<PieceLayout>(*engine_, corpus_, length);
    Attempt attempt(*engine_, *layout_, chain);
    if (const Outcome outcome = operation(attempt); outcome != Outcome::remembers) return outcome;
  }
  return Outcome::remembers;
}

template <class Operation>
bool Pieces::try_forms(Recursion recursion, Operation operation) {
  // With fewer pieces than this, a try costs about as much as running the sequences whole.
  constexpr std::size_t kFewestPiecesPerSequence = 4;
  // The exact form is up to about ten times slower than a whole sequence on a thread, by the number of
  // states.
  constexpr std::size_t kExactCost = 10;
  constexpr std::size_t kWidthOfAThread = 48;
  // A piece is under eight times as long as its probes, unless it is short.
  const std::size_t longest = std::min(
      corpus_.tokens() / (4 * kFewestPiecesPerSequence * corpus_.sequences()), longest_whole(*engine_) / 8);
  const Chain chain(*engine_, recursion);
  Outcome outcome = try_probes(chain, longest, operation);
  if (outcome == Outcome::refused && recursion.form == Form::fast_single)
    outcome = try_probes(Chain(*engine_, {Form::fast_double, recursion.viterbi}), longest, operation);
  const std::size_t threads_to_win =
      std::clamp<std::size_t>(chain.states() / 12, 1, kExactCost) * corpus_.sequences();
  if (outcome == Outcome::refused && !recursion.logarithms() &&
      engine_->width() >= threads_to_win * kWidthOfAThread)
    outcome = try_probes(Chain(*engine_, {Form::exact}), longest / kExactCost, operation);
  return outcome == Outcome::verified;
}

bool Pieces::score(Form form, std::span<double> scores) {
  return try_forms({form}, [&](Attempt& attempt) {
    if (!attempt.guess_entries() || !attempt.run([&](const auto&... pass) { engine_->score(pass...); }))
      return Outcome::refused;
    if (!attempt.add_up_scores(scores)) return Outcome::refused;
    return attempt.entries_match() ? Outcome::verified : Outcome::remembers;
  });
}

bool Pieces::decode(Form form, std::span<double> scores, std::span<State> path) {
  return try_forms({form, true}, [&](Attempt& attempt) {
    if (!attempt.guess_entries() || !attempt.guess_exits()) return Outcome::refused;
    // A wrong guess can make a piece impossible.
    if (!attempt.run([&](const auto&... pass) { engine_->decode(pass..., path); }) ||
        !attempt.join_paths(path))
      return Outcome::remembers;
    return attempt.add_up_scores(scores) ? Outcome::verified : Outcome::refused;
  });
}

bool Pieces::posteriors(Form form, std::span<double> scores, kernels::PosteriorRows rows) {
  return try_forms({form}, [&](Attempt& attempt) {
    if (!attempt.guess_entries() || !attempt.guess_exits() ||
        !attempt.run([&](const auto&... pass) { engine_->posteriors(pass..., rows); })) {
      return Outcome::refused;
    }
    if (!attempt.add_up_scores(scores)) return Outcome::refused;
    return attempt.entries_match() && attempt.exits_match() ? Outcome::verified : Outcome::remembers;
  });
}

bool Pieces::filter(Form form, std::span<double> scores, kernels::PosteriorRows rows) {
  return try_forms({form}, [&](Attempt& attempt) {
    if (!attempt.guess_entries() ||
        !attempt.run([&](const auto&... pass) { engine_->filter(pass..., rows); }))
      return Outcome::refused;
    if (!attempt.add_up_scores(scores)) return Outcome::refused;
    return attempt.entries_match() ? Outcome::verified : Outcome::remembers;
  });
}

bool Pieces::expect(Form form, double& log_likelihood) {
  return try_forms({form}, [&](Attempt& attempt) {
    if (!attempt.guess_entries() || !attempt.guess_exits()) return Outcome::refused;
    kernels::Expectation expectation;
    attempt.run([&](const kernels::Batch& batch, const Pass& pass, auto) {
      expectation = engine_->expect(batch, pass);
    });
    const bool accurate =
        expectation.left_out.empty() &&
        attempt.adds_up(expectation.log_likelihood, expectation.magnitude, corpus_.offsets.back());
    if (!accurate || !attempt.entries_match() || !attempt.exits_match()) {
      engine_->set_model(engine_->model());
      return accurate ? Outcome::remembers : Outcome::refused;
    }
    attempt.add_edge_counts();
    log_likelihood = expectation.log_likelihood;
    return Outcome::verified;
  });
}

}  // namespace latens::hmm
