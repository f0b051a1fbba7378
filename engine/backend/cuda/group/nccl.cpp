#include "engine/backend/cuda/group/nccl.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <tuple>

#include "cria/error.h"

namespace cria::cuda {
namespace {

// What cria needs of nccl.h. These values and signatures are the same in every release of NCCL 2.
constexpr const char* kLibrary = "libnccl.so.2";
constexpr int kSuccess = 0;
constexpr int kFloat32 = 7;
constexpr int kSum = 0;
constexpr int kLeastVersion = 21600;  // which came with CUDA 12.0

}  // namespace

class Nccl {
 public:
  /// It is never unloaded, since its threads may outlive the last communicator.
  static const Nccl& get() {
    static const Nccl nccl;
    return nccl;
  }

  void check(int status, const char* action, void* communicator = nullptr) const {
    if (status == kSuccess) return;
    const std::string_view detail = last_error(communicator);
    throw Error(ErrorCode::device,
                fmt::format("NCCL failed to {}: {}{}{}", action, error_string(status),
                            detail.empty() ? "" : "; ", detail));
  }

  [[nodiscard]] std::string release() const {
    return fmt::format("{}.{}.{}", version_ / 10000, version_ / 100 % 100, version_ % 100);
  }

  int (*init_all)(void** communicators, int count, const int* ordinals) = nullptr;
  int (*all_reduce)(const void* from, void* to, size_t count, int type, int operation,
                    void* communicator, cudaStream_t) = nullptr;
  int (*all_gather)(const void* from, void* to, size_t count, int type, void* communicator,
                    cudaStream_t) = nullptr;
  int (*async_error)(void* communicator, int* status) = nullptr;
  int (*abort)(void* communicator) = nullptr;
  const char* (*error_string)(int status) = nullptr;
  const char* (*last_error)(void* communicator) = nullptr;

 private:
  Nccl() : library_(dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL)) {
    if (library_ == nullptr) refuse(dlerror());  // NOLINT(concurrency-mt-unsafe): glibc's is safe
    int (*get_version)(int*) = nullptr;
    find("ncclGetVersion", get_version);
    if (get_version(&version_) != kSuccess || version_ < kLeastVersion) {
      refuse(fmt::format("{} is older", kLibrary));
    }
    find("ncclCommInitAll", init_all);
    find("ncclAllReduce", all_reduce);
    find("ncclAllGather", all_gather);
    find("ncclCommGetAsyncError", async_error);
    find("ncclCommAbort", abort);
    find("ncclGetErrorString", error_string);
    find("ncclGetLastError", last_error);
  }

  [[noreturn]] static void refuse(const std::string& cause) {
    throw Error(ErrorCode::device,
                fmt::format("several GPUs need NCCL 2.16 or newer, from NVIDIA's package libnccl2 "
                            "or on LD_LIBRARY_PATH: {}",
                            cause));
  }

  template <class Function>
  void find(const char* name, Function*& function) {
    function = reinterpret_cast<Function*>(dlsym(library_, name));
    if (function == nullptr) refuse(fmt::format("{} has no {}", kLibrary, name));
  }

  void* library_;
  int version_ = 0;
};

std::string nccl_version() { return Nccl::get().release(); }

std::vector<std::unique_ptr<Communicator>> Communicator::connect(std::span<const int> ordinals) {
  std::vector<std::unique_ptr<Communicator>> all(ordinals.size());
  const Nccl& nccl = Nccl::get();
  for (auto& communicator : all) communicator = std::make_unique<Communicator>(nccl);
  std::vector<void*> handles(all.size());
  nccl.check(nccl.init_all(handles.data(), static_cast<int>(all.size()), ordinals.data()),
             "connect the GPUs");
  for (size_t rank = 0; rank < all.size(); ++rank) all[rank]->handle_ = handles[rank];
  return all;
}

template <class Call>
void Communicator::start(const Call& collective) {
  const std::scoped_lock lock(in_call_);
  if (is_aborted_) throw Error(ErrorCode::device, "the GPUs have been disconnected");
  nccl_.check(collective(), "start a sum over the GPUs");
}

void Communicator::all_reduce(float* values, size_t count, cudaStream_t stream) {
  start([&] { return nccl_.all_reduce(values, values, count, kFloat32, kSum, handle_, stream); });
}

void Communicator::all_gather(const float* own, float* all, size_t count, cudaStream_t stream) {
  start([&] { return nccl_.all_gather(own, all, count, kFloat32, handle_, stream); });
}

void Communicator::check_progress() const {
  int status = kSuccess;
  nccl_.check(nccl_.async_error(handle_, &status), "report its state", handle_);
  nccl_.check(status, "sum over the GPUs", handle_);
}

void Communicator::abort() {
  if (handle_ == nullptr || is_aborted_.exchange(true)) return;
  // Not held any longer: the calling thread must get its error, and go on to destroy its graphs.
  std::ignore = std::unique_lock(in_call_);
  nccl_.abort(handle_);
}

}  // namespace cria::cuda
