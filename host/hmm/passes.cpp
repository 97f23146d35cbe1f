#include "host/hmm/passes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "host/hmm/count_sums.h"
#include "host/hmm/device_choice.h"
#include "host/hmm/validator.h"

namespace latens::hmm {

// This rank's part of Totals.
class Passes::Tally {
 public:
  Tally(bool skip_impossible, bool takes_stock)
      : skip_impossible_(skip_impossible), takes_stock_(takes_stock) {}

  void add(const Batch& batch, long double batch_log_likelihood, std::span<const std::size_t> left_out) {
    if (!left_out.empty() && !skip_impossible_)
      throw ImpossibleSequence(batch.first.sequence + left_out.front());
    log_likelihood += batch_log_likelihood;
    tokens += batch.corpus.tokens();
    for (const std::size_t index : left_out) tokens -= batch.corpus.length(index);
    if (!takes_stock_) return;
    for (const std::size_t index : left_out) impossible.push_back(batch.first.sequence + index);
    for (std::size_t i = 0; i < batch.corpus.sequences(); ++i)
      sequences += batch.corpus.length(i) > 0 ? 1 : 0;
    sequences -= left_out.size();
  }

  long double log_likelihood = 0;
  std::size_t tokens = 0;
  std::size_t sequences = 0;
  std::vector<std::size_t> impossible;

 private:
  bool skip_impossible_;
  bool takes_stock_;
};

Passes::Passes(const TrainingData& data, const Model& model, const Options& options,
               const ComputeOptions& compute)
    : data_(&data),
      model_(&model),
      options_(options),
      compute_(&compute),
      plain_(model, {}, {.alphabet = options.alphabet, .threads = data.threads()}),
      kept_(data.source().is_resident() ? data.batches() : 0) {}

void Passes::set_model(const Model& model, Matrix centres) {
  model_ = &model;
  centres_ = std::move(centres);
  first_table_ = {};
  shared_is_current_ = false;
  counts_used();
}

void Passes::counts_used() {
  shared_has_counts_ = false;
  on_host_.reset();
}

Totals Passes::expect(std::span<const std::size_t> batches) {
  Tally tally(options_.skip_impossible, is_first_pass_);
  for (const std::size_t index : batches) {
    run_on(index,
           [&](const Batch& batch, const Lowering& lowering, Runner& runner, const PackedCorpus& packed) {
             const bool is_shared = shared_ && &runner == &*shared_;
             if (is_shared && shared_has_counts_ && packed.long_ones) {  // Pieces start from no counts.
               add_to_host(lowering, runner);
               runner.engine().set_model(tables(lowering));
             }
             const kernels::Expectation found = runner.expect(packed);
             tally.add(batch, found.log_likelihood, found.left_out);
             is_shared ? void(shared_has_counts_ = true) : add_to_host(lowering, runner);
           });
  }
  needs_host_ = on_host_.has_value();
  return finish(tally, true);
}

Totals Passes::score() {
  Tally tally(options_.skip_impossible, is_first_pass_);
  for_each_score([&](const Batch& batch, std::span<const double> scores) {
    long double total = 0;
    std::vector<std::size_t> left_out;
    for (std::size_t i = 0; i < scores.size(); ++i) {
      if (std::isinf(scores[i])) {
        left_out.push_back(i);
      } else {
        total += scores[i];
      }
    }
    tally.add(batch, total, left_out);
  });
  return finish(tally, false);
}

void Passes::for_each_score(const std::function<void(const Batch&, std::span<const double>)>& visit) {
  for (std::size_t index = 0; index < data_->batches(); ++index) {
    run_on(index, [&](const Batch& batch, const Lowering&, Runner& runner, const PackedCorpus& packed) {
      visit(batch, runner.score(packed));
    });
  }
}

void Passes::validate(Validation& findings) {
  if (data_->batches() == 0) return;
  run_on(0, [&](const Batch&, const Lowering&, Runner& runner, const PackedCorpus& packed) {
    Validator validator(runner, findings);
    validator.check_scores(packed.corpus, runner.score(packed));
    validator.check_update(packed.corpus);
  });
}

Counts& Passes::counts() {
  if (std::exchange(shared_has_counts_, false)) add_to_host(shared_lowering(), shared_runner());
  if (!on_host_) {
    on_host_ = zero_counts(*model_, options_.alphabet);
    on_host_->centres = centres_;
  }
  return *on_host_;
}

kernels::HmmEngine* Passes::engine_with_all_counts() {
  const bool can = !needs_host_ && data_->cluster().is_alone() && model_->family == Family::categorical &&
                   shared_lowering().is_plain();
  return can ? &shared_runner().engine() : nullptr;
}

RunReport Passes::report() const {
  if (!device_.backend) return {.device = "cpu", .redone = redone_};
  return {device_.name, device_.backend->description(), redone_};
}

void Passes::run_on(std::size_t index, const Operation& operation) {
  const Batch batch = data_->batch(index);
  Prepared passing;
  Prepared& prepared = kept_.empty() ? passing : kept_[index];
  if (!prepared.lowering) {
    prepared.lowering.emplace(*model_, batch.corpus,
                              Lowering::Options{.alphabet = options_.alphabet,
                                                .has_missing = data_->has_missing(index),
                                                .threads = data_->threads()});
  }
  const Lowering& lowering = *prepared.lowering;
  if (!device_.backend) open_device(lowering, batch.corpus);
  const auto run = [&](Runner& runner, const PackedCorpus& packed) {
    const std::size_t before = runner.redone();
    operation(batch, lowering, runner, packed);
    own_redone_ += runner.redone() - before;
  };
  if (!lowering.is_plain() && data_->batches() > 1) {
    Runner own(*device_.backend, lowering.shape(), tables(lowering), first_form(*compute_));
    run(own, own.pack(lowering.corpus()));
    return;
  }
  Runner& runner = shared_runner();
  if (!prepared.packed) prepared.packed = runner.pack(lowering.corpus());
  run(runner, *prepared.packed);

  // A GPU has less memory than its host. It keeps the first batches, and is sent the others at each pass.
  constexpr std::size_t kKeptOnGpu = std::size_t{2} << 30;
  const Boundary first = data_->source().cut(0);
  const std::size_t before =
      data_->size().bytes(batch.first.sequence - first.sequence, batch.first.token - first.token);
  if (device_.name.starts_with("cuda") && before > (compute_->memory != 0 ? compute_->memory : kKeptOnGpu))
    prepared.packed.reset();
}

void Passes::open_device(const Lowering& lowering, CorpusView batch) {
  const std::size_t tokens = data_->source().cut(data_->batches()).token - data_->source().cut(0).token;
  device_ =
      choose_device(*compute_, lowering.shape(), batch, options_.products * static_cast<double>(tokens));
}

Runner& Passes::shared_runner() {
  if (shared_ && shared_is_current_) return *shared_;
  kernels::HmmTables current = tables(shared_lowering());
  if (first_table_.rows() == current.emissions.rows() && first_table_.rows() > 0)
    current.emissions = std::exchange(first_table_, {});
  if (shared_) {
    shared_->engine().set_model(std::move(current));
  } else {
    shared_.emplace(*device_.backend, shared_lowering().shape(), std::move(current), first_form(*compute_));
  }
  shared_is_current_ = true;
  return *shared_;
}

const Lowering& Passes::shared_lowering() const {
  if (kept_.size() != 1) return plain_;
  const std::optional<Lowering>& only = kept_.front().lowering;
  return only ? *only : plain_;
}

kernels::HmmTables Passes::tables(const Lowering& lowering) const {
  kernels::HmmTables tables = lowering.tables(*model_);
  tables.components.centres = centres_;
  return tables;
}

void Passes::add_to_host(const Lowering& lowering, Runner& runner) {
  Counts counts = lowering.fold(runner.engine().counts(), *model_, centres_);
  if (on_host_) {
    add_counts(counts, *on_host_, data_->threads());
  } else {
    on_host_ = std::move(counts);
  }
}

Totals Passes::finish(Tally& tally, bool with_counts) {
  Cluster& cluster = data_->cluster();
  std::array sums{static_cast<double>(tally.log_likelihood), static_cast<double>(tally.tokens),
                  static_cast<double>(tally.sequences), static_cast<double>(std::exchange(own_redone_, 0)),
                  static_cast<double>(tally.impossible.size())};
  if (with_counts && !cluster.is_alone()) {
    sum_over_ranks(cluster, counts(), sums);
  } else {
    cluster.sum(sums);
  }
  const auto [log_likelihood, tokens, sequences, redone, impossible] = sums;
  is_first_pass_ = false;
  redone_ += static_cast<std::size_t>(redone);
  return {log_likelihood, static_cast<std::size_t>(tokens), static_cast<std::size_t>(sequences),
          impossible > 0 ? gather_numbers(cluster, tally.impossible) : std::vector<std::size_t>()};
}

}  // namespace latens::hmm
