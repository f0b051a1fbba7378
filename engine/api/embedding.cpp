#include "cria/embedding.h"

#include <algorithm>
#include <utility>

#include "cria/engine.h"
#include "engine/base/errors.h"
#include "engine/runtime/runtime.h"

namespace cria {

Embeddings EmbeddingStream::result() {
  return throwing_only_errors([&] {
    const Result& whole = Stream::result();
    if (std::ranges::count(whole.choices, FinishReason::cancelled, &Choice::finish_reason) > 0) {
      throw Error(ErrorCode::cancelled, "the request was cancelled");
    }
    // Every choice has ended, so the engine's thread is done with them.
    Embeddings embeddings = std::exchange(channel_->embeddings, {});
    if (!embeddings.vectors.empty()) embeddings.truncated = channel_->job().pooling->truncated;
    return embeddings;
  });
}

Embeddings Engine::embed(const EmbeddingRequest& request) {
  if (request.input.empty() && info().embedding) return {};
  return throwing_only_errors([&] {
    Job job = runtime_->prepare_embedding(request);
    return EmbeddingStream(runtime_->submit(std::move(job), Runtime::WhenFull::wait)).result();
  });
}

EmbeddingStream Engine::submit_embedding(const EmbeddingRequest& request) {
  return throwing_only_errors([&] {
    Job job = runtime_->prepare_embedding(request);
    return EmbeddingStream(runtime_->submit(std::move(job), Runtime::WhenFull::refuse));
  });
}

}  // namespace cria
