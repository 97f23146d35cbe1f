target_sources(latens PRIVATE
  channels.cpp column_statistics.cpp convergence.cpp device_choice.cpp lanczos.cpp lsa.cpp operator.cpp pca.cpp
  problem.cpp project.cpp smaller_batches.cpp solve.cpp sparse.cpp sparse_batches.cpp split_engine.cpp
  split_vectors.cpp stop_words.cpp validate.cpp variances.cpp)
