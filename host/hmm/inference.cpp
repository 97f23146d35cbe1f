#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "host/hmm/corpus_tools.h"
#include "host/hmm/device_choice.h"
#include "host/hmm/lowering.h"
#include "host/hmm/runner.h"
#include "host/hmm/tables.h"
#include "host/hmm/validator.h"
#include "kernels/parallel.h"
#include "latens/hmm.h"

namespace latens::hmm {
namespace {

void check_output(const char* operation, std::size_t size, std::size_t needed) {
  if (size != needed)
    throw Error(fmt::format("{} needs room for {} entries, but got {}", operation, needed, size));
}

}  // namespace

class Inference::Impl {
 public:
  Impl(Model model, ComputeOptions options, std::size_t expected_tokens)
      : model_(std::move(model)),
        options_(std::move(options)),
        threads_(resolve_threads(options_.threads)),
        expected_tokens_(expected_tokens) {
    check(model_, threads_);
    if (options_.device.kind != Device::Kind::automatic) open(shape_of(model_, alphabet_size(model_)), {}, 0);
  }

  std::vector<double> score(CorpusView corpus) {
    return run(corpus, {.products_per_token = 1, .goes_back = false},
               [](Runner& runner, const PackedCorpus& packed, Validator* validator) {
                 auto scores = runner.score(packed);
                 if (validator != nullptr) validator->check_scores(packed.corpus, scores);
                 return scores;
               });
  }

  std::vector<double> decode(CorpusView corpus, std::span<State> path) {
    check_output("decode", path.size(), corpus.tokens());
    return run(corpus, {.products_per_token = 2},
               [&](Runner& runner, const PackedCorpus& packed, Validator* validator) {
                 auto scores = runner.decode(packed, path);
                 if (validator != nullptr) validator->check_paths(packed.corpus, scores, path);
                 return scores;
               });
  }

  template <class Real>
  std::vector<double> posteriors(CorpusView corpus, std::span<Real> rows, Given given) {
    check_output("posteriors", rows.size(), corpus.tokens() * model_.states());
    return run(corpus, {.products_per_token = 2, .ends = given == Given::everything},
               [&](Runner& runner, const PackedCorpus& packed, Validator* validator) {
                 auto scores = runner.posteriors(packed, rows, given);
                 if (validator != nullptr) validator->check_posteriors(packed.corpus, scores, rows, given);
                 return scores;
               });
  }

  Paths decode_stepwise(CorpusView corpus) {
    constexpr std::size_t kPosteriorsAtOnce = 1 << 22;
    check_corpus(corpus, rules_of(model_), threads_);  // So that an error counts sequences from the first.
    if (!backend_ && expected_tokens_ == 0) expected_tokens_ = corpus.tokens();
    const std::size_t states = model_.states();
    Paths paths;
    paths.states.reserve(corpus.tokens());
    std::vector<double> rows;
    for (std::size_t next = 0; next < corpus.sequences();) {
      Corpus part;
      for (; next < corpus.sequences() && part.view().tokens() * states < kPosteriorsAtOnce; ++next)
        part.add(corpus, corpus.begin(next), corpus.length(next));
      rows.resize(part.view().tokens() * states);
      std::ranges::copy(posteriors(part.view(), std::span(rows), Given::everything),
                        std::back_inserter(paths.log_probabilities));
      for (const double* row = rows.data(); row != rows.data() + rows.size(); row += states) {
        const double* best = std::max_element(row, row + states);
        paths.states.push_back(*best > 0 ? static_cast<State>(best - row) : kNoState);
      }
    }
    return paths;
  }

  const Model& model() const { return model_; }
  const RunReport& report() const { return report_; }

 private:
  struct Needs {
    double products_per_token = 0;
    bool goes_back = true;
    bool ends = true;
  };

  void open(kernels::HmmShape shape, CorpusView corpus, double products_per_token) {
    const auto tokens = static_cast<double>(expected_tokens_ != 0 ? expected_tokens_ : corpus.tokens());
    auto device = choose_device(options_, shape, corpus, products_per_token * tokens);
    report_ = {device.name, device.backend->description()};
    if (options_.validate) report_.validation.emplace();
    backend_ = std::move(device.backend);
  }

  template <class Operation>
  std::vector<double> run(CorpusView corpus, Needs needs, Operation operation) {
    const bool has_missing = check_corpus(corpus, rules_of(model_), threads_);
    const Lowering lowering(model_, corpus, {alphabet_size(model_), has_missing, needs.ends, threads_});
    if (!backend_) open(lowering.shape(), corpus, needs.products_per_token);
    // Only plain tables serve more than one corpus.
    std::optional<Runner> for_this_corpus;
    std::optional<Runner>& runner = lowering.is_plain() ? plain_runner_ : for_this_corpus;
    if (!runner) runner.emplace(*backend_, lowering.shape(), lowering.tables(model_), first_form(options_));

    std::optional<Validator> validator;
    if (report_.validation) validator.emplace(*runner, *report_.validation);
    const std::size_t redone_before = runner->redone();
    auto scores = operation(*runner, runner->pack(lowering.corpus(), needs.goes_back),
                            validator ? &*validator : nullptr);
    report_.redone += runner->redone() - redone_before;
    return scores;
  }

  Model model_;
  ComputeOptions options_;
  unsigned threads_;
  std::size_t expected_tokens_;
  std::unique_ptr<kernels::Backend> backend_;
  std::optional<Runner> plain_runner_;
  RunReport report_;
};

Inference::Inference(Model model, const ComputeOptions& options, std::size_t expected_tokens)
    : impl_(std::make_unique<Impl>(std::move(model), options, expected_tokens)) {}
Inference::Inference(Inference&&) noexcept = default;
Inference& Inference::operator=(Inference&&) noexcept = default;
Inference::~Inference() = default;

std::vector<double> Inference::score(CorpusView corpus) { return impl_->score(corpus); }

Paths Inference::decode(CorpusView corpus) {
  Paths paths{std::vector<State>(corpus.tokens()), {}};
  paths.log_probabilities = impl_->decode(corpus, paths.states);
  return paths;
}

std::vector<double> Inference::decode(CorpusView corpus, std::span<State> states) {
  return impl_->decode(corpus, states);
}

Paths Inference::decode_stepwise(CorpusView corpus) { return impl_->decode_stepwise(corpus); }

std::vector<double> Inference::posteriors(CorpusView corpus, std::span<float> out, Given given) {
  return impl_->posteriors(corpus, out, given);
}

std::vector<double> Inference::posteriors(CorpusView corpus, std::span<double> out, Given given) {
  return impl_->posteriors(corpus, out, given);
}

const Model& Inference::model() const { return impl_->model(); }

RunReport Inference::report() const { return impl_->report(); }

}  // namespace latens::hmm
