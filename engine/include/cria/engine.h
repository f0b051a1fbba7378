#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cria/embedding.h"
#include "cria/error.h"
#include "cria/explanation.h"
#include "cria/export.h"
#include "cria/info.h"
#include "cria/options.h"
#include "cria/request.h"
#include "cria/result.h"
#include "cria/stream.h"
#include "cria/tokenizer.h"
#include "cria/wakeup.h"

namespace cria {

class Runtime;

/// Returns whether to go on.
using DeltaCallback = std::function<bool(const Delta&)>;

/// Told how many of the requests have ended. Returns whether to go on.
using BatchCallback = std::function<bool(std::size_t done)>;

/// One loaded model. Any thread may call any method; concurrent requests are batched.
/// Every failure is an `Error`. Requests are copied, so none has to outlive the call that takes it.
/// An engine that has been moved from may only be assigned to or destroyed.
class CRIA_API Engine {
 public:
  /// `model` is a Hugging Face checkpoint's folder, or a GGUF file (its first part, if it is
  /// split).
  explicit Engine(const std::filesystem::path& model, const EngineOptions& options = {});
  Engine(Engine&& other) noexcept;
  Engine& operator=(Engine&& other) noexcept;
  /// Cancels the requests that are still running. Their streams stay valid, but no thread may still
  /// be inside a method of the engine.
  ~Engine();

  /// Runs a request to its end, first waiting for room if the queue is full. `on_delta` gets each
  /// part on the calling thread. If it returns false or throws, this request alone is cancelled;
  /// what it throws comes out of this call.
  Result generate(const Request& request, const DeltaCallback& on_delta = {});

  /// Runs requests together. If one is invalid, throws before any has started. One that fails
  /// while running has its `Result::error` set, and the others finish. `on_progress` is called on
  /// the calling thread, about 20 times a second and at the end. If it returns false or throws, the
  /// requests that have not ended are cancelled.
  std::vector<Result> generate(std::span<const Request> requests,
                               const BatchCallback& on_progress = {});

  /// Starts a request and returns at once. Throws if it is invalid or the queue is full.
  [[nodiscard]] Stream submit(const Request& request);

  /// A vector for each text, from an embedding model. The texts run together and count as one
  /// request, which first waits for room if the queue is full.
  Embeddings embed(const EmbeddingRequest& request);

  /// Starts that and returns at once. Throws if the request is invalid or the queue is full.
  [[nodiscard]] EmbeddingStream submit_embedding(const EmbeddingRequest& request);

  /// Shows what the request's options do to its first token, listing the `count` likeliest.
  /// A diagnostic: it is the one call that copies logits to the host.
  Explanation explain(const Request& request, int count = 20);

  /// Lasts as long as the engine, as `info()` does; a copy may outlive it.
  [[nodiscard]] const Tokenizer& tokenizer() const;
  [[nodiscard]] std::vector<Token> tokenize(std::string_view text) const;
  [[nodiscard]] std::vector<Token> tokenize_plain(std::string_view text) const;
  [[nodiscard]] std::string detokenize(std::span<const Token> tokens) const;
  [[nodiscard]] RenderedChat render_chat(std::span<const Message> messages,
                                         std::string_view chat_template_kwargs = {}) const;
  /// The same for a whole request, with its tools and less what `truncate_messages` drops.
  [[nodiscard]] RenderedChat render_chat(const Request& request) const;

  [[nodiscard]] const ModelInfo& info() const;
  [[nodiscard]] Statistics statistics() const;
  /// Returns at once, and gives the device no work.
  [[nodiscard]] Status status() const;

 private:
  std::unique_ptr<Runtime> runtime_;
};

}  // namespace cria
