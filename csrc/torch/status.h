// Keeps exceptions inside the library. It may have another C++ runtime than torch, as a build by
// Zig does, and an exception that crossed between the two would end the process.
//
// So every op returns an int. An exception becomes one of the codes below, and leaves its message
// for the library's `last_error` op.
#pragma once

#include <torch/csrc/stable/library.h>

#include <cstdio>
#include <new>

#include "torch/tensors.h"

namespace roi_ops {

// Mirrored in roi_ops/_backends/native/status.py. schemas.h says what a number from 0 up means.
enum Status : int64_t {
  kDone = -1,
  kBadArgument = -2,
  kOutOfMemory = -3,
  kFailed = -4,
};

// Of a fixed size, since there may be no memory left to grow it.
inline thread_local char last_message[1024];

inline Status fail(Status status, const char* message) noexcept {
  std::snprintf(last_message, sizeof last_message, "%s", message);
  return status;
}

template <class Work>
Status status_of(Work work) noexcept {
  try {
    work();
    return kDone;
  } catch (const std::bad_alloc&) {
    return fail(kOutOfMemory, "std::bad_alloc");
  } catch (const std::logic_error& error) {
    return fail(kBadArgument, error.what());
  } catch (const std::exception& error) {
    return fail(kFailed, error.what());
  } catch (...) {
    return fail(kFailed, "roi_ops: an unknown C++ exception");
  }
}

// What torch calls. Unpacking the arguments may throw too, so it happens inside.
template <auto function>
void entry_of(StableIValue* stack, uint64_t argument_count, uint64_t result_count) noexcept {
  const Status status =
      status_of([&] { TORCH_BOX(function)(stack, argument_count, result_count); });
  if (status != kDone) std::memcpy(stack, &status, sizeof status);
}

// These two run while the library loads. If one fails, Python finds the op missing.

template <class Library>
void define(Library& library, const char* schema) noexcept {
  status_of([&] { library.def(schema); });
}

template <auto function, class Library>
void implement(Library& library, const char* name) noexcept {
  status_of([&] { library.impl(name, entry_of<function>); });
}

// Copies text into a row of bytes. Returning a string would need memory, and so could fail.
inline int64_t write_text(const char* text, const Tensor& row) {
  require(row.is_cpu() && row.dim() == 2, "a row of bytes on the CPU");
  void* const bytes = TensorReader(row).rows(row, 1, row.size(1), Dtype::UInt8);
  std::snprintf(static_cast<char*>(bytes), static_cast<size_t>(row.size(1)), "%s", text);
  return kDone;
}

inline int64_t last_error(Tensor row) { return write_text(last_message, row); }

}  // namespace roi_ops
