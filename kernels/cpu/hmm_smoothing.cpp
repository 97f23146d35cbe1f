// Scores, posteriors, filtering and the E-step, compiled once per SIMD target.
#include <hwy/cache_control.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/cpu/hmm_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/hmm_smoothing.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/backward-inl.h"
#include "kernels/cpu/sinks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace latens::kernels::cpu::HWY_NAMESPACE {
namespace {

// The operations on one thread's tiles, with the guard applied.
template <class Semiring, class L>
class Smoother {
 public:
  using Real = Semiring::Real;
  static constexpr bool kGuarded = !Semiring::kLogarithmic;

  Smoother(const Tables<Semiring>& tables, L layout, const Work& work)
      : tile_(work, tables.states, L::kRows),
        forward_(tables, layout, tile_, work),
        backward_(tables, layout, tile_, forward_),
        tables_(&tables),
        layout_(layout),
        out_(work.scores) {}

  void score() {
    while (tile_.refill()) {
      forward_.run();
      take_scores();
      if constexpr (kGuarded) {
        if (tile_.edges() == nullptr && !margins_suffice()) {
          const PerRow<double> lower = forward_.shifted();
          forward_.run_with_floor();
          refuse_unless([&](std::size_t row) {
            return Guard<Real>::accepts_bounds(lower[row], forward_.shifted()[row], tile_.length(row));
          });
        }
      }
      write_scores();
    }
  }

  void smooth(PosteriorRows out, bool looks_ahead) {
    // Long runs of output, from a buffer that stays in the cache.
    constexpr std::size_t kBytesPerRun = 2048;
    const std::size_t states = tables_->states;
    const std::size_t width = tables_->width;
    const std::size_t steps = std::bit_floor(kBytesPerRun / (width * sizeof(Real)) | 1);
    const LargeArray<double> packed(steps * states + kLanes<float>);
    const auto writer_for = [&]<class Out>(std::span<Out> typed) -> Collector<Semiring, L>::Receiver {
      return RowWriter<Real, Out>(width, states, typed.data(), packed.data());
    };
    Collector<Semiring, L> writer(*tables_, tile_, steps, std::visit(writer_for, out));
    while (tile_.refill()) {
      forward_.run_and_keep();
      take_scores();
      if (NoSink nothing; std::visit([](auto typed) { return typed.empty(); }, out)) {
        run_backward_and_judge(nothing);
      } else if (looks_ahead) {
        run_backward_and_judge(writer);
      } else {
        backward_.run_without_future(writer);
        if constexpr (kGuarded) refuse_unless([&](std::size_t row) { return forward_is_accurate(row); });
      }
      write_scores();
    }
    hwy::FlushStream();
  }

  void count(const CountRows& counts) {
    if constexpr (L::kFixed) {
      if (tables_->density == nullptr && FewSymbolsCounter<Semiring, L>::suits(*tables_)) {
        FewSymbolsCounter<Semiring, L> symbols(*tables_, tile_, forward_.emissions(), counts);
        count_with(symbols, counts);
        symbols.empty_sums();
        return;
      }
    }
    if (tables_->density == nullptr) {
      SymbolCounter<Semiring, L> symbols(*tables_, tile_, forward_.emissions(), counts);
      count_with(symbols, counts);
      return;
    }
    Densities densities(*tables_->density, tile_.corpus());
    Collector<Semiring, L> moments(*tables_, tile_, kDensityChunk,
                                   [&](std::size_t first_token, std::size_t count, const Real* rows) {
                                     densities.count(first_token, count, {rows, tables_->width}, counts);
                                   });
    count_with(moments, counts);
  }

 private:
  template <class Sink>
  void count_with(Sink& sink, const CountRows& counts) {
    TransitionCounter<Semiring, L> transitions(*tables_, layout_, counts);
    while (tile_.refill()) {
      forward_.run_and_keep();
      take_scores();
      // Counts cannot be taken back, so doubtful sequences are judged by a backward pass of their own.
      if constexpr (kGuarded) {
        if (NoSink nothing; !margins_suffice()) run_backward_and_judge(nothing);
      }
      backward_.run(scores_, sink, &transitions);
      write_scores();
    }
    transitions.finish();
  }

  // Zero in a fast form may be underflow.
  void take_scores() {
    scores_ = forward_.log_likelihoods();
    if constexpr (kGuarded) {
      refuse_unless([&](std::size_t row) {
        return std::isfinite(scores_[row]) && (tile_.edges() == nullptr || forward_is_accurate(row)) &&
               Guard<Real>::accepts_shift(forward_.shifted()[row], scores_[row], tile_.length(row),
                                          tables_->states);
      });
    }
  }

  void write_scores() {
    for (std::size_t row = 0; row < tile_.size(); ++row) out_[tile_.sequence(row)] = scores_[row];
  }

  template <class Accepts>
  void refuse_unless(const Accepts& accepts) {
    for (std::size_t row = 0; row < tile_.size(); ++row) {
      if (!accepts(row)) scores_[row] = kRefused;
    }
  }

  bool has_margin(std::size_t row) const {
    return Guard<Real>::accepts_margin(forward_.margin(row).plain, tile_.length(row), tables_->states);
  }
  bool forward_is_accurate(std::size_t row) const {
    return Guard<Real>::accepts_margin(forward_.margin(row).without_zeros, tile_.length(row),
                                       tables_->states);
  }

  bool margins_suffice() const {
    bool all = true;
    for (std::size_t row = 0; row < tile_.size(); ++row) all &= std::isnan(scores_[row]) || has_margin(row);
    return all;
  }

  template <class Sink>
  void run_backward_and_judge(Sink& sink) {
    backward_.run(scores_, sink);
    if constexpr (kGuarded) refuse_unless([&](std::size_t row) { return backward_.accepts(row); });
  }

  Tile tile_;
  Forward<Semiring, L> forward_;
  Backward<Semiring, L> backward_;
  PerRow<double> scores_{};
  const Tables<Semiring>* tables_;
  L layout_;
  std::span<double> out_;
};

template <class Operation>
void with_smoother(SumTables tables, const Work& work, const Operation& operation) {
  const auto run = [&]<class Semiring>(const Tables<Semiring>* typed) {
    if constexpr (Semiring::kLogarithmic) {
      operation(Smoother(*typed, WideLayout<double>(typed->width), work));
    } else {
      with_layout<typename Semiring::Real>(typed->width,
                                           [&](auto layout) { operation(Smoother(*typed, layout, work)); });
    }
  };
  std::visit(run, tables);
}

void score_for_target(SumTables tables, const Work& work) {
  with_smoother(tables, work, [](auto&& smoother) { smoother.score(); });
}

void smooth_for_target(SumTables tables, const Work& work, PosteriorRows rows, bool looks_ahead) {
  with_smoother(tables, work, [&](auto&& smoother) { smoother.smooth(rows, looks_ahead); });
}

void count_for_target(SumTables tables, const Work& work, const CountRows& counts) {
  with_smoother(tables, work, [&](auto&& smoother) { smoother.count(counts); });
}

}  // namespace
}  // namespace latens::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace latens::kernels::cpu {

HWY_EXPORT(score_for_target);
HWY_EXPORT(smooth_for_target);
HWY_EXPORT(count_for_target);

void score_sequences(SumTables tables, const Work& work) {
  HWY_DYNAMIC_DISPATCH(score_for_target)(tables, work);
}

void smooth_sequences(SumTables tables, const Work& work, PosteriorRows rows, bool looks_ahead) {
  HWY_DYNAMIC_DISPATCH(smooth_for_target)(tables, work, rows, looks_ahead);
}

void count_sequences(SumTables tables, const Work& work, const CountRows& counts) {
  HWY_DYNAMIC_DISPATCH(count_for_target)(tables, work, counts);
}

}  // namespace latens::kernels::cpu
#endif
