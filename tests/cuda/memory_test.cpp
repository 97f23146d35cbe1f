// What only the executor can show: how the engine copes with a shortage of memory and with faults, and how
// many bytes its kernels move.
#include <dlfcn.h>

#include <array>
#include <cstdio>
#include <functional>

#include "latens/cluster.h"
#include "latens/svd.h"
#include "tests/cuda/engine_fixture.h"

namespace latens::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class OnTheExecutor : public CudaEngine {
 protected:
  void SetUp() override {
    CudaEngine::SetUp();
    if (!IsSkipped() && !is_executor()) GTEST_SKIP() << "a GPU cannot be watched or made to fail";
  }

  static std::string plugin() {
    const char* path = std::getenv("LATENS_CUDA_PLUGIN");
    return path != nullptr ? path : "";
  }

  static std::size_t ask_executor(const char* counter) {
    return reinterpret_cast<std::size_t (*)()>(dlsym(dlopen(plugin().c_str(), RTLD_NOW), counter))();
  }

  // Makes one call after another fail, in a fresh attempt each, until the attempt has no more of them.
  static void fail_each(const char* countdown, int step, const std::function<void()>& attempt) {
    for (int call = 1;; call += step) {
      SCOPED_TRACE(call);
      const ExecutorSetting fault(countdown, std::to_string(call));
      attempt();
      ASSERT_EQ(ask_executor("latens_simt_allocated"), 0);
      if (has_struck(countdown)) continue;
      EXPECT_GT(call, 10);
      return;
    }
  }

  static bool has_struck(const char* countdown) {
    const char* left = std::getenv(countdown);
    return left != nullptr && *left == '0';
  }

  // Two E-steps, so that the second starts from counts, and an M-step.
  static std::vector<double> train(const hmm::Model& model, const Corpus& corpus, std::size_t workspace) {
    const auto engine = open(workspace)->hmm_engine({model.states(), model.symbols()});
    engine->set_model(hmm::to_tables(model, model.symbols(), 1));
    const auto batch = engine->pack(corpus.view());
    const double total = engine->expect(*batch, {form(), 1, 2}).log_likelihood +
                         engine->expect(*batch, {form(), 3}).log_likelihood;
    engine->maximize({.pseudocount = 1});
    std::vector<double> results = flatten(engine->model());
    results.push_back(total);
    return results;
  }
};

INSTANTIATE_TEST_SUITE_P(All, OnTheExecutor, ::testing::Values(cuda_settings().front()),
                         ::testing::PrintToStringParamName());

TEST_P(OnTheExecutor, FreeMemoryChangesNoBit) {
  constexpr std::size_t kCard = 1'000'000;
  const hmm::Model model = dense(8, 60);
  const Corpus corpus = random.corpus(random.lengths(400, 10, 20), 60);
  const ExecutorSetting card("LATENS_SIMT_MEMORY_BYTES", std::to_string(kCard));
  const Outputs alone(*open(), model, corpus.view(), {form()});
  // With a sixteenth of the card, there is room for neither several waves nor the corpus.
  for (const std::size_t free : {kCard / 6, kCard / 16}) {
    const ExecutorSetting others("LATENS_SIMT_TAKEN_BYTES", std::to_string(kCard - free));
    EXPECT_TRUE(alone == Outputs(*open(), model, corpus.view(), {form()})) << free;
  }
}

TEST_P(OnTheExecutor, WavesShrinkUntilOneSequenceIsTooMuch) {
  std::vector<std::size_t> lengths(300, 5);
  const hmm::Model model = dense(8, 40);
  const ExecutorSetting small("LATENS_SIMT_MEMORY_BYTES", "40000");
  expect_agreement(model, random.corpus(lengths, 40), 1 << 24);
  lengths[100] = 2000;
  const Corpus corpus = random.corpus(lengths, 40);
  EXPECT_THAT([&] { train(model, corpus, 0); },
              ThrowsMessage<Error>(HasSubstr("out of memory; free some of the GPU's memory")));
}

TEST_P(OnTheExecutor, ASequenceThatNeverForgetsMayOutgrowTheCard) {
  const hmm::Model model{{0.4, 0.6}, {{1, 0}, {0, 1}}, {{0.51, 0.49}, {0.49, 0.51}}};
  const Corpus corpus = random.corpus({9000}, 2);
  const auto smooth = [&](const ComputeOptions& compute) {
    std::vector<double> rows(2 * corpus.symbols.size());
    hmm::Inference(model, compute).posteriors(corpus.view(), rows);
    return rows;
  };
  const ExecutorSetting small("LATENS_SIMT_MEMORY_BYTES", "150000");
  EXPECT_THROW(train(model, corpus, 0), Error);
  EXPECT_TRUE(all_near(smooth(options()), smooth({.device = {Device::Kind::reference}}), 1e-9));
}

TEST_P(OnTheExecutor, MemoryStaysWithinTheWorkspace) {
  constexpr std::size_t kWorkspace = 120'000;
  constexpr std::size_t kCorpusAndModel = 60'000;
  const hmm::Model model = dense(8, 40);
  const Corpus corpus = random.corpus(std::vector<std::size_t>(150, 30), 40);
  train(model, corpus, 0);
  EXPECT_GT(ask_executor("latens_simt_peak"), kWorkspace + kCorpusAndModel);
  train(model, corpus, kWorkspace);
  EXPECT_LE(ask_executor("latens_simt_peak"), kWorkspace + kCorpusAndModel);
}

TEST_P(OnTheExecutor, AFailedAllocationChangesNoBit) {
  const hmm::Model model = dense(2, 50);
  const Corpus corpus = random.corpus({3, 1, 4, 2}, 50);
  const auto wanted = train(model, corpus, 8);
  fail_each("LATENS_SIMT_FAIL_ALLOCATION", 3, [&] { EXPECT_EQ(train(model, corpus, 8), wanted); });
}

TEST_P(OnTheExecutor, AnyOtherFaultIsAnError) {
  const hmm::Model model = dense(2, 50);
  const Corpus corpus = random.corpus({3, 1, 4}, 50);
  const auto wanted = train(model, corpus, 2000);
  for (const char* countdown : {"LATENS_SIMT_FAIL_LAUNCH", "LATENS_SIMT_FAIL_WAIT"}) {
    fail_each(countdown, 3, [&] {
      try {
        EXPECT_EQ(train(model, corpus, 2000), wanted);
      } catch (const Error& error) {
        EXPECT_TRUE(has_struck(countdown));
        EXPECT_THAT(error.what(), HasSubstr("CUDA could not "));
      }
    });
  }
}

// Some of these strike while a graph is being recorded.
TEST_P(OnTheExecutor, AFaultAmongRepeatedStepsIsAnError) {
  const hmm::Model model = random.model(Topology::left_to_right, 129, 3);
  const Corpus corpus = random.corpus({65}, 3);
  int errors = 0;
  fail_each("LATENS_SIMT_FAIL_LAUNCH", 13, [&] {
    try {
      train(model, corpus, 0);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("CUDA could not launch a "));
      ++errors;
    }
  });
  // Without graphs, the two passes would launch four kernels a step.
  EXPECT_THAT(errors, ::testing::AllOf(::testing::Gt(4), ::testing::Lt(4 * 65 / 13)));
}

TEST_P(OnTheExecutor, AnSvdSurvivesAFailedAllocationButNoOtherFault) {
  const std::vector<double> values{3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8};
  const auto solve = [&] {
    return svd::truncated(DenseView{4, 3, std::span(values)}, 2, {}, options()).values;
  };
  const std::vector<double> wanted = solve();
  fail_each("LATENS_SIMT_FAIL_ALLOCATION", 1, [&] { EXPECT_TRUE(all_near(solve(), wanted, 1e-12)); });
  fail_each("LATENS_SIMT_FAIL_WAIT", 1, [&] {
    try {
      EXPECT_EQ(solve(), wanted);
      EXPECT_FALSE(has_struck("LATENS_SIMT_FAIL_WAIT"));
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("CUDA could not "));
    }
  });
}

TEST_P(OnTheExecutor, AnSvdShrinksItsBatchesUntilTheVectorsAreTooMuch) {
  constexpr std::size_t kCard = 10'000'000;
  const ExecutorSetting card("LATENS_SIMT_MEMORY_BYTES", std::to_string(kCard));
  constexpr std::size_t kRows = 1500;
  constexpr std::size_t kColumns = 40;
  std::vector<double> values;
  SparseMatrix sparse{kColumns};
  for (std::size_t i = 0; i < kRows * kColumns; ++i) {
    values.push_back(static_cast<double>(random.between(0, 3)));
    if (values.back() != 0) sparse.add(i % kColumns, values.back());
    if (i % kColumns == kColumns - 1) sparse.end_row();
  }
  for (const MatrixView& matrix : {MatrixView(DenseView{kRows, kColumns, values}), {sparse.view()}}) {
    const auto solve = [&] { return svd::truncated(matrix, 3, {.left_vectors = true}, options()); };
    const svd::Result wanted = solve();
    const Matrix coordinates = svd::project(matrix, wanted.right, options());
    const ExecutorSetting small("LATENS_SIMT_TAKEN_BYTES", std::to_string(kCard - 200'000));
    const svd::Result got = solve();
    EXPECT_TRUE(all_near(got.values, wanted.values, 1e-9));
    EXPECT_TRUE(all_near(got.left.values(), wanted.left.values(), 1e-9));
    EXPECT_TRUE(all_near(svd::project(matrix, wanted.right, options()).values(), coordinates.values(), 1e-9));
    const ExecutorSetting tiny("LATENS_SIMT_TAKEN_BYTES", std::to_string(kCard - 1000));
    EXPECT_THAT(solve, ThrowsMessage<Error>(HasSubstr("out of memory; free some of the GPU's memory")));
  }
}

struct PlacedRank final : Transport {
  explicit PlacedRank(Place given) : where(given) {}
  Place place() const override { return where; }
  void sum(std::span<double> /*values*/) override {}
  void broadcast(std::span<char> /*bytes*/, std::size_t /*from*/) override {}

  Place where;
};

// All the engines are made before any is used, so each has to select its own card.
TEST_P(OnTheExecutor, EachRankOfANodeGetsAGpuOfItsOwn) {
  const ExecutorSetting gpus("LATENS_SIMT_GPUS", "3");
  const hmm::Model model = dense(3, 5);
  const Corpus corpus = random.corpus({4, 2}, 5);
  std::vector<hmm::Inference> ranks;
  for (std::size_t rank = 0; rank < 4; ++rank) {
    ComputeOptions compute = options();
    Cluster(std::make_unique<PlacedRank>(Place{4 + rank, 8, rank, 4})).share_node(compute);
    ranks.emplace_back(model, compute).score(corpus.view());
  }
  for (std::size_t rank = 0; rank < 4; ++rank) {
    EXPECT_EQ(ranks[rank].score(corpus.view()), ranks[3].score(corpus.view()));
    EXPECT_EQ(ranks[rank].report().device, "cuda:" + std::to_string(rank % 3));
  }
}

class Traffic : public OnTheExecutor {
 protected:
  // Multiples of the minimum.
  struct Shares {
    double score;
    double decode;
    double posteriors;
    double expect;
  };

  void SetUp() override {
    OnTheExecutor::SetUp();
    if (!IsSkipped() && plugin().find("checked") == std::string::npos)
      GTEST_SKIP() << "only the access checker counts";
  }

  Shares measure(std::size_t states, std::size_t symbols, std::size_t sequences, std::size_t length) {
    return measure(dense(states, symbols), random.corpus(std::vector(sequences, length), symbols));
  }

  // The minimum reads the model once and each token once a pass. Where there are two passes, it writes and
  // reads one vector per token. It writes the results, and adds to each count once.
  static Shares measure(const hmm::Model& model, const Corpus& corpus) {
    const kernels::HmmShape shape = hmm::shape_of(model, model.symbols());
    const std::size_t states = shape.states;
    const std::size_t sequences = corpus.view().sequences();
    const std::size_t token = shape.features > 0 ? 8 * shape.features : 4;
    const auto engine = open()->hmm_engine(shape);
    engine->set_model(hmm::to_tables(model, model.symbols(), 1));
    const auto batch = engine->pack(corpus.view());
    // What is derived from the model and the corpus is not counted, since it serves many calls.
    std::vector<double> scores(sequences);
    std::vector<State> path(corpus.view().tokens());
    std::vector<float> rows(path.size() * states);
    const auto share = [&](std::size_t per_token, std::size_t per_parameter,
                           const std::function<void()>& operation) {
      operation();
      const std::size_t before = ask_executor("latens_simt_traffic");
      operation();
      const std::size_t least = per_token * path.size() + 8 * sequences +
                                per_parameter * states * (states + shape.symbols + 2 * shape.features);
      return static_cast<double>(ask_executor("latens_simt_traffic") - before) / static_cast<double>(least);
    };
    const Shares shares{
        share(token, 4, [&] { engine->score(*batch, {form()}, scores); }),
        share(8 * states + 2 * token + 4, 4, [&] { engine->decode(*batch, {form()}, scores, path); }),
        share(12 * states + 2 * token, 4,
              [&] { engine->posteriors(*batch, {form()}, scores, std::span(rows)); }),
        share(8 * states + 2 * token, 20, [&] { engine->expect(*batch, {form()}); })};
    std::printf(
        "K=%zu, V=%zu, D=%zu: score %.2f, decode %.2f, posteriors %.2f, E-step %.2f times the minimum\n",
        states, shape.symbols, shape.features, shares.score, shares.decode, shares.posteriors, shares.expect);
    return shares;
  }
};

INSTANTIATE_TEST_SUITE_P(All, Traffic, ::testing::Values(cuda_settings().front()),
                         ::testing::PrintToStringParamName());

TEST_P(Traffic, IsWithinHalfAgainOfTheMinimum) {
  const auto is_near_minimum = ::testing::AllOf(::testing::Ge(0.9), ::testing::Le(1.5));
  for (const auto& [states, sequences] : {std::pair(2, 128), {8, 128}, {16, 64}, {64, 32}}) {
    const Shares shares = measure(states, 27, sequences, 64);
    EXPECT_THAT((std::array{shares.score, shares.decode, shares.posteriors, shares.expect}),
                ::testing::Each(is_near_minimum))
        << states;
  }
}

// Each step's product is a launch of its own, so its inputs and outputs count, though a card keeps them in
// its cache.
TEST_P(Traffic, IsSeveralTimesTheMinimumWithAProductPerStep) {
  EXPECT_LE(measure(132, 27, 132, 6).expect, 7);
}

// Its posteriors are written, and read again in the order of their symbols.
TEST_P(Traffic, IsTwiceTheMinimumInTrainingOverManySymbols) {
  EXPECT_LE(measure(16, 100, 64, 64).expect, 2.25);
}

// Their log-densities, emission rows and posteriors each go through memory.
TEST_P(Traffic, IsSeveralTimesTheMinimumForRowsOfValues) {
  const hmm::Model model = random.model(Topology::dense, 8, kRowFamilies[1], 13);
  EXPECT_LE(measure(model, random.rows(std::vector<std::size_t>(64, 64), model, 0)).expect, 3.75);
}

}  // namespace
}  // namespace latens::testing
