#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <new>

namespace cria::cpu {

/// Zeroed, page-aligned memory that takes no RAM until it is written, so that a buffer sized for
/// the largest step or the whole cache costs only what is used.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size)
      : data_(size > 0 ? allocate(size * sizeof(T)) : nullptr, Unmap{size * sizeof(T)}) {}

  [[nodiscard]] T* data() const { return data_.get(); }
  [[nodiscard]] size_t size() const { return data_.get_deleter().bytes / sizeof(T); }
  /// For memory that is filled from its start. A system with no huge pages gives small ones.
  void prefer_huge_pages() const { madvise(data(), size() * sizeof(T), MADV_HUGEPAGE); }
  T& operator[](size_t index) const { return data_.get()[index]; }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(T* data) const { munmap(data, bytes); }
  };

  static T* allocate(size_t bytes) {
    void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data == MAP_FAILED) throw std::bad_alloc();
    return static_cast<T*>(data);
  }

  std::unique_ptr<T, Unmap> data_{nullptr, Unmap{0}};
};

}  // namespace cria::cpu
