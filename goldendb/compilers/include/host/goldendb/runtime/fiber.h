// Stacks, and switching between them. A suspended fiber is one pointer, and all its state lies above that.
#pragma once

#include <sys/mman.h>

#include <cstddef>

#if defined(__x86_64__) && !defined(GOLDENDB_PORTABLE_FIBERS)

extern "C" __attribute__((visibility("hidden"))) void goldendb_switch(char** from, char* to);

__asm__(R"(
  .pushsection .text.goldendb_switch,"ax",@progbits
  .globl goldendb_switch
  .hidden goldendb_switch
  .type goldendb_switch,@function
goldendb_switch:
  pushq %rbp; pushq %rbx; pushq %r12; pushq %r13; pushq %r14; pushq %r15
  movq %rsp, (%rdi)
  movq %rsi, %rsp
  popq %r15; popq %r14; popq %r13; popq %r12; popq %rbx; popq %rbp
  ret
  .popsection
)");

namespace goldendb {

inline void switch_fiber(char** from, char* to) { goldendb_switch(from, to); }

inline char* new_fiber(char*, char* top, void (*entry)()) {
  void** frame = reinterpret_cast<void**>(top) - 8;  // six registers, the entry, and its return address
  frame[6] = reinterpret_cast<void*>(entry);
  frame[7] = nullptr;
  return reinterpret_cast<char*>(frame);
}

}  // namespace goldendb

#else

#include <ucontext.h>

namespace goldendb {

// The context lies in this function's frame, and the margin below it covers the rest of that frame.
constexpr std::size_t kFrameMargin = 512;

__attribute__((noinline)) inline void switch_fiber(char** from, char* to) {
  ucontext_t context;
  *from = reinterpret_cast<char*>(&context) - kFrameMargin;
  swapcontext(&context, reinterpret_cast<ucontext_t*>(to + kFrameMargin));
}

inline char* new_fiber(char* bottom, char* top, void (*entry)()) {
  ucontext_t* context = reinterpret_cast<ucontext_t*>(top) - 1;
  getcontext(context);
  context->uc_stack.ss_sp = bottom;
  context->uc_stack.ss_size = reinterpret_cast<char*>(context) - bottom;
  context->uc_link = nullptr;
  makecontext(context, entry, 0);
  return reinterpret_cast<char*>(context) - kFrameMargin;
}

}  // namespace goldendb

#endif

namespace goldendb {

// One stack for each thread of a block. Most kernels only ever touch the first.
class Stacks {
 public:
  static constexpr std::size_t kGuard = 64 << 10;
  static constexpr std::size_t kStride = 1 << 20;  // a GPU allows a thread 512 KiB

  bool reserve(unsigned count) {
    void* memory = mmap(nullptr, count * kStride, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return false;
    base_ = static_cast<char*>(memory);
    count_ = count;
    opened_ = 0;
    return true;
  }

  void release() { munmap(base_, count_ * kStride); }

  bool open(unsigned index) {
    for (; opened_ <= index; ++opened_)
      if (mprotect(bottom(opened_), kStride - kGuard, PROT_READ | PROT_WRITE)) return false;
    return true;
  }

  char* bottom(unsigned index) const { return base_ + index * kStride + kGuard; }

  // Staggered, so that the stacks do not all compete for the same cache sets.
  char* top(unsigned index) const { return base_ + (index + 1) * kStride - index * 4416 % 65536; }

  bool holds(const void* address) const { return offset(address) < count_ * kStride; }
  bool guards(const void* address) const { return holds(address) && offset(address) % kStride < kGuard; }

 private:
  std::size_t offset(const void* address) const {
    return reinterpret_cast<std::size_t>(address) - reinterpret_cast<std::size_t>(base_);
  }

  char* base_;
  unsigned count_, opened_;
};

}  // namespace goldendb
