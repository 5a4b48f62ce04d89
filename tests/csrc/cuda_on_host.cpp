#include <sys/mman.h>
#include <ucontext.h>

#include <cstdlib>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>

#include "cuda/launch.h"

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

Dimension threadIdx, blockIdx, gridDim;

namespace cuda_on_host {
namespace {

using roi_ops::cuda::kWarp;

constexpr size_t kStackBytes = 64 << 10;
constexpr int kMaxThreads = 1024, kFinished = 0;

// The context calls make system calls, so they only start a fiber; later switches are plain jumps.
struct Fiber {
  void* registers[5];
  const void* stack;
  size_t stack_bytes;
  bool started;
  int waiting_at;
};

Fiber scheduler, fibers[kMaxThreads];
const std::function<void()>* current_kernel;
std::unique_ptr<void, void (*)(void*)> shared(nullptr, std::free);
std::string failure;
bool reversed;

void before_switch([[maybe_unused]] const Fiber& to) {
#if defined(__SANITIZE_ADDRESS__)
  __sanitizer_start_switch_fiber(nullptr, to.stack, to.stack_bytes);
#endif
}

void after_switch([[maybe_unused]] bool from_scheduler) {
#if defined(__SANITIZE_ADDRESS__)
  __sanitizer_finish_switch_fiber(nullptr, from_scheduler ? &scheduler.stack : nullptr,
                                  from_scheduler ? &scheduler.stack_bytes : nullptr);
#endif
}

void fiber_main();

// Not instrumented: the sanitizer would forget the stack's red zones before a jump.
__attribute__((noinline, no_sanitize_address)) void jump_to(Fiber& to) {
  if (to.started) __builtin_longjmp(to.registers, 1);
  to.started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = const_cast<void*>(to.stack);
  context.uc_stack.ss_size = to.stack_bytes;
  makecontext(&context, fiber_main, 0);
  setcontext(&context);
}

__attribute__((noinline)) void switch_fiber(Fiber& from, Fiber& to) {
  before_switch(to);
  if (__builtin_setjmp(from.registers) == 0) jump_to(to);
  after_switch(&from != &scheduler);
}

void fiber_main() {
  after_switch(true);
  for (;;) {
    (*current_kernel)();
    barrier(kFinished);
  }
}

void give_stack(Fiber& fiber) {
  if (fiber.stack) return;
  fiber.stack =
      mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  fiber.stack_bytes = kStackBytes;
}

// Until its threads finish, or reach a barrier of the block.
void run_warp(int first) {
  for (bool running = true; running;) {
    for (int i = 0; i < kWarp; ++i) {
      threadIdx.x = first + (reversed ? kWarp - 1 - i : i);
      if (fibers[threadIdx.x].waiting_at != kFinished) switch_fiber(scheduler, fibers[threadIdx.x]);
    }
    running = false;
    for (int i = first; i < first + kWarp; ++i) {
      running |= fibers[i].waiting_at < 0;
      if (fibers[i].waiting_at != fibers[first].waiting_at)
        fail("a warp waits at different barriers");
    }
  }
}

void run_block(int threads) {
  shared.reset();
  for (int i = 0; i < threads; ++i) fibers[i].waiting_at = 1;  // anything but kFinished
  for (bool running = true; running;) {
    for (int i = 0; i < threads; i += kWarp) run_warp(reversed ? threads - kWarp - i : i);
    running = false;
    for (int i = 0; i < threads; ++i) {
      running |= fibers[i].waiting_at != kFinished;
      if (fibers[i].waiting_at != fibers[0].waiting_at) fail("threads wait at different barriers");
    }
  }
}

}  // namespace

void run_grid(int64_t blocks, int threads, const std::function<void()>& kernel) {
  static std::mutex one_at_a_time;
  const std::lock_guard<std::mutex> lock(one_at_a_time);
  if (blocks < 1 || threads < 1 || threads % kWarp != 0 || threads > kMaxThreads)
    throw std::runtime_error("invalid launch");
  scheduler.started = true;
  for (int i = 0; i < threads; ++i) give_stack(fibers[i]);
  current_kernel = &kernel;
  failure.clear();
  gridDim.x = static_cast<unsigned>(blocks);
  for (unsigned i = 0; i < gridDim.x; ++i) {
    blockIdx.x = reversed ? gridDim.x - 1 - i : i;
    run_block(threads);
  }
  if (!failure.empty()) throw std::runtime_error("device-side assert: " + failure);
}

void run_threads_in_reverse(bool reverse) { reversed = reverse; }
bool runs_in_reverse() { return reversed; }

void* shared_memory(size_t bytes) {
  void* fresh = nullptr;
  if (!shared && posix_memalign(&fresh, 32, bytes) == 0) shared.reset(memset(fresh, 0xff, bytes));
  return shared.get();
}

void barrier(int line) {
  Fiber& self = fibers[threadIdx.x];
  self.waiting_at = line;
  switch_fiber(self, scheduler);
}

void fail(const char* what) {
  if (failure.empty()) failure = what;
}

}  // namespace cuda_on_host
