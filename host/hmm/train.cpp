// Baum-Welch.
#include "host/hmm/train.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "host/hmm/random.h"
#include "host/hmm/tables.h"
#include "host/hmm/updates.h"
#include "kernels/parallel.h"

namespace latens::hmm {
namespace {

// EM often starts on a plateau, so one small gain proves nothing.
constexpr std::size_t kSmallGainsToConverge = 5;

bool has_converged(const TrainResult& result, double tolerance) {
  const auto& history = result.history;
  if (tolerance == 0 || history.size() <= kSmallGainsToConverge) return false;
  constexpr double kLargestFallByRounding = 1e-4;  // Nats per token.
  const auto tokens = static_cast<double>(result.tokens);
  const double small = tolerance * tokens;
  const auto recent = std::span(history).last(kSmallGainsToConverge + 1);
  return std::ranges::adjacent_find(recent, [&](double before, double after) {
           return after - before >= small ||
                  before - after > std::max(small, kLargestFallByRounding * tokens);
         }) == recent.end();
}

// A model being trained. Plain categorical tables are re-estimated on their device if all the counts are
// there; anything else on the host.
class Training {
 public:
  Training(TrainingData& data, const Model& initial, const TrainOptions& options,
           const ComputeOptions& compute, const RunControl& control)
      : data_(&data),
        initial_(&initial),
        options_(&options),
        control_(&control),
        occurrences_(initial.unknown.empty() ? std::span<const std::int64_t>()
                                             : data.occurrences(alphabet_size(initial))),
        alphabet_(trained_alphabet(initial, occurrences_)),
        updater_(initial, data.feature_scales(initial.family), options, compute),
        passes_(data, initial,
                {alphabet_, 3 * (static_cast<double>(options.iterations) + 1), options.skip_impossible},
                compute),
        all_batches_(data.batches()) {
    std::iota(all_batches_.begin(), all_batches_.end(), 0);
    if (control.resume != nullptr) resume(*control.resume);
  }

  // `state_tokens` may be those under the model before the last, which saves an E-step.
  TrainResult run() {
    while (options_->score_last || result_.state_tokens.empty()) {
      counted_ = control_->online == nullptr && result_.state_tokens.empty();
      record(counted_ ? passes_.expect(all_batches_) : passes_.score());
      if (options_->on_model) options_->on_model(model());
      if (const auto stop = reason_to_stop()) {
        TrainResult result = finish(*stop);
        if (stop == Stop::interrupted && wants_snapshot(true)) {  // So that the pass is not lost.
          update();
          control_->take_snapshot(snapshot());
        }
        return result;
      }
      update();
      if (wants_snapshot(false)) control_->take_snapshot(snapshot());
    }
    return finish(Stop::iteration_limit);
  }

 private:
  void record(Totals totals) {
    result_.history.push_back(result_.log_likelihood = totals.log_likelihood);
    if (result_.iterations > 0) return;
    if (totals.tokens == 0) throw Error("every sequence is impossible under the starting model");
    result_.tokens = totals.tokens;
    result_.sequences = totals.sequences;
    result_.skipped = std::move(totals.impossible);
  }

  std::optional<Stop> reason_to_stop() const {
    const bool wanted =
        !options_->on_progress || options_->on_progress(result_.iterations, result_.history.back());
    if (has_converged(result_, options_->tolerance)) return Stop::converged;
    if (result_.iterations == options_->iterations) return Stop::iteration_limit;
    return wanted ? std::nullopt : std::optional(Stop::interrupted);
  }

  void update() {
    if (control_->online != nullptr) {
      update_after_each_batch();
    } else {
      engine_ = options_->priors ? nullptr : passes_.engine_with_all_counts();
      if (initial_->unknown.empty() && result_.iterations + 1 == options_->iterations) {
        result_.state_tokens =
            engine_ != nullptr ? state_tokens({engine_->chain_counts()}) : state_tokens(counts());
      }
      if (engine_ != nullptr) {
        engine_->maximize(updater_.rule());
        passes_.counts_used();
      } else {
        updater_.update(passes_, all_batches_, own_model());
      }
    }
    ++result_.iterations;
  }

  // At each step every rank counts its next batch, if it has one left.
  void update_after_each_batch() {
    std::vector<std::size_t> order = all_batches_;
    Random random(control_->seed, result_.iterations);
    for (std::size_t left = order.size(); left > 1; --left)
      std::swap(order[left - 1], order[random.below(left)]);
    const std::size_t steps = std::ranges::max(gather_numbers(data_->cluster(), std::array{order.size()}));
    passes_.set_model(own_model());
    for (std::size_t step = 0; step < steps; ++step) {
      const auto batches = step < order.size() ? std::span(order).subspan(step, 1) : std::span<std::size_t>();
      const std::size_t tokens = passes_.expect(batches).tokens;
      updater_.update(passes_, {batches, tokens, result_.tokens, control_->online->decay}, running_, model_);
    }
  }

  const Counts& counts() {
    if (!std::exchange(counted_, true)) passes_.expect(all_batches_);
    return passes_.counts();
  }

  // The initial model is copied only when the host has to change it.
  Model& own_model() {
    if (model_.states() == 0) model_ = *initial_;
    return model_;
  }

  // The model as it is returned. One with `unknown` needs the counts of an E-step under it.
  Model model() {
    if (result_.iterations == 0) return *initial_;
    Model model = model_;
    if (engine_ != nullptr)
      engine_->lend_model(
          [&](const auto& tables) { model = from_tables(tables, *initial_, data_->threads()); });
    if (options_->freeze_emissions) {
      model.unknown = initial_->unknown;
      model.emissions = initial_->emissions;  // To the bit, which a share for `unknown` would not give.
    } else if (!model.unknown.empty()) {
      estimate_unknown(counts().tables.emissions, occurrences_, options_->pseudocount, model);
    }
    return model;
  }

  TrainResult so_far() const {
    TrainResult result = result_;
    result.report = passes_.report();
    result.report.redone += result_.report.redone;
    return result;
  }

  TrainResult finish(Stop stop) {
    TrainResult result = so_far();
    result.stop = stop;
    result.model = model();
    if (result.state_tokens.empty()) result.state_tokens = state_tokens(counts());
    result.unused_states = unused_states(result.state_tokens);
    return result;
  }

  bool wants_snapshot(bool interrupted) const {
    return control_->wants_snapshot && control_->wants_snapshot(interrupted);
  }

  Snapshot snapshot() const {
    Snapshot snapshot{so_far(), {}, running_};
    snapshot.result.model = model_;
    if (engine_ == nullptr) return snapshot;
    engine_->lend_model([&](const kernels::HmmTables& tables) {
      if (alphabet_ > initial_->symbols()) snapshot.table = tables.emissions;
      snapshot.result.model = from_tables(tables, *initial_, data_->threads());
    });
    return snapshot;
  }

  void resume(const Snapshot& snapshot) {
    result_ = snapshot.result;
    model_ = std::exchange(result_.model, {});
    running_ = snapshot.running;
    if (running_.steps > 0 && running_.average.tables.emissions.rows() != alphabet_)
      throw Error("the checkpoint does not fit the corpus; delete it to start over");
    passes_.set_model(model_);
    passes_.start_from_table(snapshot.table);
  }

  TrainingData* data_;
  const Model* initial_;
  const TrainOptions* options_;
  const RunControl* control_;
  std::span<const std::int64_t> occurrences_;
  std::size_t alphabet_;
  Updater updater_;
  Passes passes_;
  std::vector<std::size_t> all_batches_;

  TrainResult result_;
  Model model_;                           // After an update, unless...
  kernels::HmmEngine* engine_ = nullptr;  // ...this has it.
  bool counted_ = false;                  // There has been an E-step under it.
  RunningCounts running_;
};

// Scores the model as it will be saved, and validates it if asked.
void assess(const TrainingData& data, ComputeOptions compute, TrainResult& result) {
  const Model& model = result.model;
  compute.device = Device::parse(result.report.device);
  Passes passes(data, model, {.alphabet = alphabet_size(model)}, compute);
  long double own_total = 0;
  if (!model.unknown.empty()) {
    passes.for_each_score([&](const Batch& batch, std::span<const double> scores) {
      for (std::size_t i = 0; i < scores.size(); ++i) {
        if (!std::ranges::binary_search(result.skipped, batch.first.sequence + i)) own_total += scores[i];
      }
    });
  }
  if (compute.validate) passes.validate(result.report.validation.emplace());
  auto total = static_cast<double>(own_total);
  data.cluster().sum({&total, 1});  // Here the other ranks also hear of a failed validation.
  if (!model.unknown.empty()) result.log_likelihood = total;
}

}  // namespace

ImpossibleSequence::ImpossibleSequence(std::size_t sequence)
    : Error(fmt::format(
          "sequence {} (from 0) is impossible under the model; remove it, or skip such sequences", sequence)),
      sequence_(sequence) {}

TrainResult train_on(TrainingData& data, const Model& initial, const TrainOptions& options,
                     const ComputeOptions& compute, const RunControl& control) {
  check(initial, data.threads());
  check_options(options);
  if (control.online != nullptr) check_options(*control.online);
  data.check(rules_of(initial));
  if (data.size().tokens == 0) throw Error("the corpus has no tokens to train on");
  TrainResult result = Training(data, initial, options, compute, control).run();
  if (!initial.unknown.empty() || compute.validate) assess(data, compute, result);
  return result;
}

TrainResult train(const Model& initial, CorpusView corpus, const TrainOptions& options,
                  const ComputeOptions& compute) {
  const BatchSource source(corpus);
  TrainingData data(source, resolve_threads(compute.threads));
  return train_on(data, initial, options, compute);
}

}  // namespace latens::hmm
