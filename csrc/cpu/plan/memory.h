// Memory that is not initialised, since it is all written before it is read.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>

namespace roi_ops::cpu {

// Cache-aligned. It grows on demand, and then forgets its contents.
template <class P>
class Scratch {
 public:
  P* get(int64_t count) {
    if (count > capacity_) {
      storage_.reset();
      capacity_ = 0;
      storage_.reset(new P[static_cast<size_t>(count) + kAlignment / sizeof(P)]);
      capacity_ = count;
    }
    const uintptr_t address = reinterpret_cast<uintptr_t>(storage_.get());
    return storage_.get() + (0 - address) % kAlignment / sizeof(P);
  }

 private:
  static constexpr size_t kAlignment = 64;
  std::unique_ptr<P[]> storage_;
  int64_t capacity_ = 0;
};

template <class T>
class Growing {
 public:
  T* data() const { return storage_.get(); }
  size_t bytes() const { return static_cast<size_t>(capacity_) * sizeof(T); }

  // Makes room for `more` elements after the first `kept`.
  void keep_and_grow(int64_t kept, int64_t more) {
    if (kept + more > capacity_) move_to(std::max(kept + more, capacity_ + capacity_ / 2), kept);
  }

 private:
  void move_to(int64_t capacity, int64_t kept) {
    std::unique_ptr<T[]> larger(new T[static_cast<size_t>(capacity)]);
    if (kept) memcpy(larger.get(), data(), static_cast<size_t>(kept) * sizeof(T));
    storage_ = std::move(larger);
    capacity_ = capacity;
  }

  std::unique_ptr<T[]> storage_;
  int64_t capacity_ = 0;
};

}  // namespace roi_ops::cpu
