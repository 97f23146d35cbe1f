// The CUDA runtime behind two owners: a stream of work, and an array on the device.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/out_of_memory.h"

namespace latens::kernels::gpu {

// Throws OutOfMemory or Error. `action` completes "could not ...".
[[noreturn]] void fail(const char* library, const char* action, const std::string& cause, bool out_of_memory);

// Fails unless `status` is success.
void check(cudaError_t status, const char* action);

struct Card {
  int ordinal = 0;
  std::string description;
  std::size_t memory = 0;
  std::size_t shared_memory = 0;  // The most that one block can ask for.

  bool has_fast_tf32 = false;  // Many times as fast as single precision, as in data centres since Ampere.

  static Card query(int ordinal);
  // Selects the card.
  std::size_t free_bytes() const;
};

// Work in order. Its memory pool keeps what is released, so a scratch array can live for just the scope that
// needs it and still cost no trip to the driver.
class Stream {
 public:
  // Handles `count` items at `staged`, from the one numbered `first` on. Threads call it side by side.
  using Copier = std::function<void(std::size_t first, std::size_t count, void* staged)>;

  // The host uses `threads` for its side of large transfers.
  explicit Stream(const Card& card, unsigned threads = 1);
  // Another stream, which shares the pool.
  Stream sibling() const { return {card_, threads_, pool_}; }

  const Card& card() const { return card_; }
  cudaStream_t handle() const { return stream_.get(); }

  // The bound on any one temporary array: partial sums, or the part of a transfer that is under way.
  std::size_t scratch_bytes() const { return scratch_bytes_; }
  void limit_scratch(std::size_t bytes) { scratch_bytes_ = bytes; }

  // Makes the card current for the calling thread.
  void select() const;
  // Returns when all earlier work is done, and reports its failure.
  void wait() const;

  // Records what `queue` launches as a graph, and runs that `times` times, for the host's cost of one launch
  // each. `queue` must not allocate, copy or wait, nor be a library's first use.
  void repeat(int times, const std::function<void()>& queue) const;

  void* allocate(std::size_t bytes) const;
  void clear(void* device, std::size_t bytes) const;

  // All transfers wait, so that the host's memory may be reused. Other streams' work goes on meanwhile.
  void upload(void* device, const void* host, std::size_t bytes) const;
  void download(void* host, const void* device, std::size_t bytes) const;
  // These go through pinned memory in parts, so that the host copies one while the next is on the bus.
  void upload(void* device, std::size_t items, std::size_t item_bytes, const Copier& fill) const;
  void download(const void* device, std::size_t items, std::size_t item_bytes, const Copier& take) const;

 private:
  struct Destroy {
    void operator()(cudaStream_t stream) const { cudaStreamDestroy(stream); }
  };

  Stream(Card card, unsigned threads, std::shared_ptr<CUmemPoolHandle_st> pool);

  std::size_t items_per_part(std::size_t item_bytes) const;
  void copy_on_host(const Copier& copier, std::size_t first, std::size_t count, std::size_t item_bytes,
                    std::byte* staged) const;

  Card card_;
  unsigned threads_;
  std::size_t scratch_bytes_ = SIZE_MAX;
  std::shared_ptr<CUmemPoolHandle_st> pool_;
  std::unique_ptr<CUstream_st, Destroy> stream_;
};

// An array on the device, not initialised. It may go out of scope while queued work still uses it, but must
// not outlive its stream. An empty one has a null pointer.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Stream& stream, std::size_t size)
      : data_(static_cast<T*>(stream.allocate(size * sizeof(T))), Release{&stream}), size_(size) {}
  Buffer(const Stream& stream, std::span<const T> values) : Buffer(stream, values.size()) {
    stream.upload(data(), values.data(), values.size_bytes());
  }

  static Buffer zeros(const Stream& stream, std::size_t size) {
    Buffer buffer(stream, size);
    buffer.clear();
    return buffer;
  }

  T* data() const { return data_.get(); }
  std::size_t size() const { return size_; }

  void clear() const { stream().clear(data(), size_ * sizeof(T)); }
  void download(T* host) const { stream().download(host, data(), size_ * sizeof(T)); }
  std::vector<T> download() const {
    std::vector<T> values(size_);
    download(values.data());
    return values;
  }

 private:
  struct Release {
    const Stream* stream;
    void operator()(T* data) const { cudaFreeAsync(data, stream->handle()); }
  };

  const Stream& stream() const { return *data_.get_deleter().stream; }

  std::unique_ptr<T, Release> data_;
  std::size_t size_ = 0;
};

}  // namespace latens::kernels::gpu
