#include "engine/backend/cuda/blas.h"

namespace cria::cuda {
namespace {

void check_blas(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw failure(action, cublasGetStatusString(status), status == CUBLAS_STATUS_ALLOC_FAILED);
}

}  // namespace

Blas::Blas(cudaStream_t stream, std::byte* workspace) {
  cublasHandle_t handle = nullptr;
  check_blas(cublasCreate(&handle), "start cuBLAS");
  handle_.reset(handle);
  // In this order: setting the stream resets the workspace.
  check_blas(cublasSetStream(handle, stream), "give cuBLAS its stream");
  check_blas(cublasSetWorkspace(handle, workspace, kWorkspaceBytes), "give cuBLAS its workspace");
}

std::string Blas::version() const {
  int number = 0;
  check_blas(cublasGetVersion(handle_.get(), &number), "ask cuBLAS's version");
  return std::to_string(number / 10000) + "." + std::to_string(number / 100 % 100) + "." +
         std::to_string(number % 100);
}

void Blas::multiply(const Matrix& weights, const Bits16* x, int tokens, const Output& out) const {
  const cudaDataType type = weights.dtype == Dtype::f16 ? CUDA_R_16F : CUDA_R_16BF;
  const float old_share = out.accumulate ? 1 : 0;
  // cuBLAS is column-major, so it sees each of our matrices transposed.
  check_blas(cublasGemmEx(handle_.get(), CUBLAS_OP_T, CUBLAS_OP_N, weights.rows, tokens,
                          weights.columns, &out.multiplier, weights.data, type, weights.columns, x,
                          type, weights.columns, &old_share, out.data, CUDA_R_32F,
                          static_cast<int>(out.stride), CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
             "run a cuBLAS matmul");
}

}  // namespace cria::cuda
