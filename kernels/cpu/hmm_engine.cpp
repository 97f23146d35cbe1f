// The CPU behind the seam: shares the sequences among threads, and keeps the tables that they read.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>
#include <utility>

#include "kernels/backend.h"
#include "kernels/cpu/float_mode.h"
#include "kernels/cpu/hmm_batch.h"
#include "kernels/cpu/hmm_counts.h"
#include "kernels/cpu/hmm_densities.h"
#include "kernels/cpu/hmm_kernels.h"
#include "kernels/cpu/svd_engine.h"
#include "kernels/parallel.h"

namespace latens::kernels {
namespace cpu {
namespace {

// Per thread. What does not fit is computed twice, which is dear for many states.
std::size_t default_stack_bytes(std::size_t states) {
  return std::clamp<std::size_t>(states * (384 << 10), 32 << 20, 128 << 20);
}

const SortedBatch& sorted(const Batch& batch) { return static_cast<const SortedBatch&>(batch); }

class Engine final : public HmmEngine {
 public:
  Engine(HmmShape shape, const Resources& resources)
      : shape_(shape), threads_(resources.threads), scratch_(threads_), counts_(shape, threads_) {
    for (Scratch& scratch : scratch_)
      scratch.most_bytes =
          resources.workspace != 0 ? resources.workspace / threads_ : default_stack_bytes(shape.states);
  }

  void set_model(HmmTables model) override {
    model_ = std::move(model);
    if (shape_.density != Density::none) {
      density_.emplace(shape_, model_.components, &model_.emissions);
    }
    counts_.clear();
    forget_tables();
  }
  HmmTables model() override { return model_; }
  void lend_model(const std::function<void(const HmmTables&)>& read) override { read(model_); }

  std::size_t width() const override { return std::size_t{48} * threads_; }  // The largest tile's.
  unsigned host_threads() const override { return threads_; }

  std::unique_ptr<Batch> pack(CorpusView corpus) override {
    return std::make_unique<SortedBatch>(corpus, threads_);
  }

  void score(const Batch& batch, const Pass& pass, std::span<double> log_likelihoods) override {
    if (sorted(batch).covered_by(pass).empty()) return;
    share(sorted(batch), pass, log_likelihoods, FE_TONEAREST,
          [tables = sum_tables(pass.form)](const Work& work) { score_sequences(tables, work); });
  }

  void decode(const Batch& batch, const Pass& pass, std::span<double> log_probabilities,
              std::span<std::int32_t> path) override {
    if (sorted(batch).covered_by(pass).empty()) return;
    const bool single = pass.form == Form::fast_single;
    const MaxTables chosen = single ? MaxTables(tables<MaxPlus<float>>()) : tables<MaxPlus<double>>();
    share(sorted(batch), pass, log_probabilities, single ? FE_UPWARD : FE_TONEAREST,
          [&](const Work& work) { decode_sequences(chosen, work, path); });
  }

  void posteriors(const Batch& batch, const Pass& pass, std::span<double> log_likelihoods,
                  PosteriorRows rows) override {
    smooth(sorted(batch), pass, log_likelihoods, rows, true);
  }

  void filter(const Batch& batch, const Pass& pass, std::span<double> log_likelihoods,
              PosteriorRows rows) override {
    smooth(sorted(batch), pass, log_likelihoods, rows, false);
  }

  // Each worker has a fixed part of the sequences and counts of its own, so the sums are repeatable.
  Expectation expect(const Batch& batch, const Pass& pass) override {
    const auto sequences = sorted(batch).covered_by(pass);
    if (sequences.empty()) return {};
    const CorpusView corpus = sorted(batch).corpus();
    const SumTables chosen = sum_tables(pass.form);
    // A worker's counts have to be merged, which must not take longer than filling them.
    const std::size_t worth_merging =
        corpus.tokens() * (shape_.states + 8) / (8 * (shape_.symbols + shape_.states));
    const auto parts = sorted(batch).split(sequences, std::min(workers_for(corpus), worth_merging + 1));
    scores_.reserve(corpus.sequences());
    std::vector<Expectation> results(parts.size());
    parallel_for(parts.size(), threads_, [&](std::size_t worker) {
      if (parts[worker].empty()) return;
      const FloatMode mode(FE_TONEAREST);
      SequenceQueue queue(parts[worker], 1);
      count_sequences(chosen,
                      {corpus, &queue, &scratch_[worker], {scores_.data(), corpus.sequences()}, pass.edges},
                      counts_.rows_for(worker));
      results[worker] = summarise(parts[worker]);
    });

    Expectation total;
    for (const Expectation& result : results) {
      total.log_likelihood += result.log_likelihood;
      total.magnitude += result.magnitude;
      total.left_out.insert(total.left_out.end(), result.left_out.begin(), result.left_out.end());
    }
    std::ranges::sort(total.left_out);
    return total;
  }
  void add_chain_counts(std::span<const double> start, const Matrix& transitions) override {
    const CountRows rows = counts_.rows_for(0);
    for (std::size_t k = 0; k < start.size(); ++k) rows.start[k] += start[k];
    for (std::size_t arc = 0; arc < transitions.values().size(); ++arc)
      rows.transitions[arc] += transitions.values()[arc];
  }
  HmmTables counts() override { return counts_.totals(shape_); }
  HmmTables chain_counts() override { return counts_.totals({.states = shape_.states}); }

  void maximize(const Update& update) override {
    counts_.maximize(update, model_);
    forget_tables();
  }

 private:
  void smooth(const SortedBatch& batch, const Pass& pass, std::span<double> log_likelihoods,
              PosteriorRows rows, bool looks_ahead) {
    if (batch.covered_by(pass).empty()) return;
    share(batch, pass, log_likelihoods, FE_TONEAREST, [&, tables = sum_tables(pass.form)](const Work& work) {
      smooth_sequences(tables, work, rows, looks_ahead);
    });
  }

  template <class Semiring>
  const Tables<Semiring>* tables() {
    auto& tables = std::get<Tables<Semiring>>(tables_);
    if (tables.model == nullptr) {
      prepare(Semiring::kLogarithmic ? log_model() : model_, density_ ? &*density_ : nullptr, threads_,
              tables);
    }
    return &tables;
  }

  SumTables sum_tables(Form form) {
    if (form == Form::fast_single) return tables<Scaled<float>>();
    if (form == Form::fast_double) return tables<Scaled<double>>();
    return tables<LogSumExp>();
  }

  const HmmTables& log_model() {
    if (!log_model_) log_model_ = logarithms(model_, threads_);
    return *log_model_;
  }

  void forget_tables() {
    std::apply([](auto&... tables) { ((tables.model = nullptr), ...); }, tables_);
    log_model_.reset();
  }

  // Waking a thread must not take longer than its share of the work.
  std::size_t workers_for(CorpusView corpus) const {
    constexpr std::size_t kArcsPerWorker = 1 << 18;
    const std::size_t tokens_per_worker =
        ceil_div(kArcsPerWorker, shape_.states * (shape_.states + 8 + 4 * shape_.mixtures * shape_.features));
    return std::min<std::size_t>({threads_, corpus.tokens() / tokens_per_worker + 1, corpus.sequences()});
  }

  // Runs `kernel` on several threads that take from one queue.
  template <class Kernel>
  void share(const SortedBatch& batch, const Pass& pass, std::span<double> scores, int rounding,
             const Kernel& kernel) {
    const std::size_t workers = workers_for(batch.corpus());
    SequenceQueue queue(batch.covered_by(pass), workers);
    parallel_for(workers, threads_, [&](std::size_t worker) {
      const FloatMode mode(rounding);
      kernel(Work{batch.corpus(), &queue, &scratch_[worker], scores, pass.edges});
    });
  }

  Expectation summarise(std::span<const std::size_t> sequences) const {
    Expectation result;
    long double total = 0;
    for (const std::size_t index : sequences) {
      if (const double score = scores_.data()[index]; std::isfinite(score)) {
        total += score;
        result.magnitude += std::abs(score);
      } else {
        result.left_out.push_back(index);
      }
    }
    result.log_likelihood = static_cast<double>(total);
    return result;
  }

  HmmShape shape_;
  unsigned threads_;
  std::vector<Scratch> scratch_;  // Per worker.
  HmmTables model_;
  std::optional<DensityTables> density_;
  // Made from model_ when first needed.
  std::optional<HmmTables> log_model_;
  std::tuple<Tables<Scaled<float>>, Tables<Scaled<double>>, Tables<LogSumExp>, Tables<MaxPlus<float>>,
             Tables<MaxPlus<double>>>
      tables_;
  Counts counts_;
  LargeArray<double> scores_;  // Of the last E-step.
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const Resources& resources) : resources_(resources) {}

  std::string description() const override {
    return fmt::format("{}, {} thread{}", simd_target_name(), resources_.threads,
                       resources_.threads == 1 ? "" : "s");
  }
  std::unique_ptr<HmmEngine> hmm_engine(HmmShape shape) const override {
    return std::make_unique<Engine>(shape, resources_);
  }
  std::unique_ptr<SvdEngine> svd_engine(const SvdOperand& operand, Precision least) const override {
    return make_svd_engine(operand, least, resources_.threads);
  }

 private:
  Resources resources_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Backend> cpu_backend(const Resources& resources) {
  return std::make_unique<cpu::CpuBackend>(resources);
}

}  // namespace latens::kernels
