// Viterbi, compiled once per SIMD target. The forward pass keeps only scores; the arg max is taken on the
// way back, along the best path alone.
#include <array>
#include <cmath>

#include "kernels/cpu/hmm_kernels.h"
#include "kernels/guard.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/hmm_viterbi.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/forward-inl.h"

HWY_BEFORE_NAMESPACE();
namespace latens::kernels::cpu::HWY_NAMESPACE {
namespace {

template <class L>
class Decoder {
 public:
  using Real = L::Real;

  Decoder(const Tables<MaxPlus<Real>>& tables, L layout, const Work& work, std::span<std::int32_t> path)
      : tile_(work, tables.states, L::kRows),
        forward_(tables, layout, tile_, work),
        tables_(&tables),
        layout_(layout),
        scores_(work.scores),
        path_(path) {}

  void run() {
    while (tile_.refill()) {
      forward_.run_and_keep();
      if (checks_densities()) filled_ = forward_.emissions().filled();
      trace_back();
      for (std::size_t row = 0; row < tile_.size(); ++row) scores_[tile_.sequence(row)] = settle(row);
    }
  }

 private:
  using V = L::V;

  static constexpr Real kZero = MaxPlus<Real>::kZero;

  HWY_NOINLINE HWY_FLATTEN void trace_back() {
    for (std::size_t row = 0; row < tile_.size(); ++row) paths_[row] = path_.data() + tile_.begin(row);
    next_.fill(0);
    // A density's rows last only as long as their steps' scores do.
    const bool adds_up_emissions = checks_densities();
    if (adds_up_emissions) emitted_.fill(0);
    forward_.go_back([&](Real* scores, const Real*) HWY_ATTR {
      tile_.for_each_ending([&](std::size_t row) { begin_row(row, scores + layout_.offset(row)); });
      L::kFixed || tables_->forward.dense() ? step_back_dense(scores) : step_back_sparse(scores);
      for (std::size_t row = 0, live = tile_.live(), t = tile_.step(); row < live; ++row)
        paths_[row][t] = next_[row];
      if (!adds_up_emissions) return;
      const auto emissions = forward_.emissions().rows(tile_.step(), layout_.width());
      for (std::size_t row = 0, live = tile_.live(); row < live; ++row)
        emitted_[row] += emissions[row][next_[row]];
    });
  }

  bool checks_densities() const { return std::is_same_v<Real, float> && tables_->density != nullptr; }
  bool has_exits() const { return tile_.edges() != nullptr && !tile_.edges()->exits.empty(); }

  // The largest of the row's last scores is 0, until an exit is added to them.
  HWY_NOINLINE void begin_row(std::size_t row, Real* scores) {
    next_[row] = static_cast<std::int32_t>(tables_->states);
    best_[row] = forward_.log_likelihoods()[row];
    if (!has_exits()) return;
    const auto exits = tile_.edge(tile_.edges()->exits, row);
    for (std::size_t k = 0; k < exits.size(); ++k) scores[k] += static_cast<Real>(exits[k]);
    best_[row] += *std::max_element(scores, scores + exits.size());
  }

  // Replaces next_ by the best predecessors. States are numbered in Real here, which is exact.
  HWY_INLINE void step_back_dense(const Real* scores) {
    const L layout = layout_;
    const Real* incoming = tables_->incoming.data();
    HWY_ALIGN Real lanes[L::kN];
    for (std::size_t i = 0; i < L::kN; ++i) lanes[i] = static_cast<Real>(L::kPacked ? i % L::kSide : i);
    for (std::size_t first = 0, live = tile_.live(); first < live;
         first += L::kRows, scores += layout.group_size()) {
      const Real* rows[L::kRows];
      unroll<L::kRows>([&](auto row) {
        rows[row] = incoming + static_cast<std::uint32_t>(next_[first + row]) * layout.width();
      });
      V bests[L::kSide];
      V states[L::kSide];
      V state = L::load(lanes);
      layout.for_each_vector([&](auto column, auto j, std::size_t at) HWY_ATTR {
        const V candidate = hn::Add(L::load(scores + at), L::gather(rows, j, column));
        if (!L::is_first(column) && j == 0) state = hn::Add(state, L::splat(L::kN));
        states[j] =
            L::is_first(column) ? state : hn::IfThenElse(hn::Gt(candidate, bests[j]), state, states[j]);
        bests[j] = L::is_first(column) ? candidate : hn::Max(bests[j], candidate);
      });
      const V best = L::fold(Largest(), [&](auto j) HWY_ATTR { return bests[j]; });
      HWY_ALIGN Real found[L::kN];
      store(L::fold(Least(),
                    [&](auto j) HWY_ATTR {
                      return hn::IfThenElse(hn::Lt(bests[j], L::spread(best, j)), L::splat(-kZero),
                                            states[j]);
                    }),
            found);
      for (std::size_t row = 0; row < L::kRows; ++row)
        next_[first + row] = static_cast<std::int32_t>(found[row]);
    }
  }

  HWY_NOINLINE void step_back_sparse(const Real* all_scores) {
    const Transitions<Real>& arcs = tables_->forward;
    for (std::size_t row = 0; row < tile_.live(); ++row) {
      const Real* scores = all_scores + layout_.offset(row);
      const auto to = static_cast<std::size_t>(next_[row]);
      Real best = kZero;
      std::size_t best_state = 0;
      const auto consider = [&](std::size_t from, Real weight) {
        const Real candidate = scores[from] + weight;
        best_state = candidate > best ? from : best_state;
        best = std::max(best, candidate);
      };
      if (to == tables_->states) {
        for (std::size_t from = 0; from < tables_->states; ++from) consider(from, 0);
      } else {
        for (std::size_t arc = arcs.first_arc[to]; arc < arcs.first_arc[to + 1]; ++arc) {
          consider(arcs.inputs[arc], arcs.weights[arc]);
        }
      }
      next_[row] = static_cast<std::int32_t>(best_state);
    }
  }

  double settle(std::size_t row) const {
    const double best = best_[row];
    if constexpr (std::is_same_v<Real, double>) return best;
    const Matrix& emissions = tables_->model->emissions;
    if (tables_->density == nullptr) {
      const auto symbols = tile_.tokens(row);
      const double rescored = rescore(row, [&](std::size_t t, State k) { return emissions(symbols[t], k); });
      return accepts_path(best, rescored, tile_.length(row)) ? rescored : kRefused;
    }
    // No entry of the rows is positive, so the path's total bounds their rounding along any better one.
    const double shifted = rescore(row, [](std::size_t, State) { return 0.0; }) + emitted_[row];
    const double error = filled_[row].error + 0x1p-24 * std::abs(shifted);
    const double rescored = shifted + static_cast<double>(filled_[row].log_factor);
    const bool accepted =
        emitted_[row] > kLeastFloatLog / 2 && accepts_path(best, rescored, tile_.length(row), error);
    return accepted ? rescored : kRefused;
  }

  // The path's score in double, given emission(step, state).
  template <class Emission>
  double rescore(std::size_t row, const Emission& emission) const {
    const HmmTables& logs = *tables_->model;
    const std::size_t length = tile_.length(row);
    const std::int32_t* path = paths_[row];
    const auto term = [&](std::size_t t) {
      return logs.transitions(path[t - 1], path[t]) + emission(t, path[t]);
    };
    const std::size_t edge_row = tile_.sequence(row) * tables_->states;
    double total =
        tile_.edges() != nullptr ? tile_.edges()->entries[edge_row + path[0]] : logs.start[path[0]];
    if (has_exits()) total += tile_.edges()->exits[edge_row + path[length - 1]];
    total += emission(0, path[0]);
    std::size_t t = 1;
    for (; t + 1 < length; t += 2) total += term(t) + term(t + 1);
    return t < length ? total + term(t) : total;
  }

  // Each row's state one step later; `states` stands for the end of the sequence.
  PerRow<std::int32_t> next_{};
  PerRow<std::int32_t*> paths_{};
  PerRow<double> best_{};
  PerRow<double> emitted_{};  // The sum of a density's rows along the path.
  PerRow<Filled> filled_{};   // As the forward pass left them: going back may load steps again.
  Tile tile_;
  Forward<MaxPlus<Real>, L> forward_;
  const Tables<MaxPlus<Real>>* tables_;
  L layout_;
  std::span<double> scores_;
  std::span<std::int32_t> path_;
};

void decode_for_target(MaxTables tables, const Work& work, std::span<std::int32_t> path) {
  const auto run = [&]<class Real>(const Tables<MaxPlus<Real>>* typed) {
    with_layout<Real>(typed->width,
                      [&](auto layout) { Decoder<decltype(layout)>(*typed, layout, work, path).run(); });
  };
  std::visit(run, tables);
}

}  // namespace
}  // namespace latens::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace latens::kernels::cpu {

HWY_EXPORT(decode_for_target);

void decode_sequences(MaxTables tables, const Work& work, std::span<std::int32_t> path) {
  HWY_DYNAMIC_DISPATCH(decode_for_target)(tables, work, path);
}

}  // namespace latens::kernels::cpu
#endif
