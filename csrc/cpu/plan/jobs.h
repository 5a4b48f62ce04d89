// Shares numbered jobs among threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <exception>

#include "cpu/engine.h"

namespace roi_ops::cpu {

// Where part `index` of `parts` even parts of [0, count) begins.
inline int64_t split_point(int64_t count, int64_t index, int64_t parts) {
  return count / parts * index + std::min(index, count % parts);
}

// No more threads than `work`, counted roughly in elements moved, pays for waking.
inline Threads threads_for(Threads threads, double work) {
  constexpr double kWorkPerThread = 16384;
  threads.count = static_cast<int>(std::clamp<double>(work / kWorkPerThread, 1, threads.count));
  return threads;
}

// Each thread makes one worker, which owns its scratch, and calls it with the jobs that it claims.
template <class MakeWorker>
void run_jobs(Threads threads, int64_t job_count, MakeWorker make_worker) {
  std::atomic<int64_t> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
  auto work = [&]() noexcept {
    // Carried out by hand, since no exception may enter torch's thread pool.
    try {
      auto worker = make_worker();
      for (int64_t job; (job = next.fetch_add(1, std::memory_order_relaxed)) < job_count;)
        worker(job);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };
  const int count = static_cast<int>(std::min<int64_t>(threads.count, job_count));
  if (count == 1) work();
  if (count > 1) threads.run(count, [](void* f) { (*static_cast<decltype(work)*>(f))(); }, &work);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace roi_ops::cpu
