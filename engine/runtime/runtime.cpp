#include "engine/runtime/runtime.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <utility>

#include "engine/request/embedding_job.h"
#include "engine/request/long_chat.h"
#include "engine/runtime/device_setup.h"
#include "tokenizer/chat/chat_template.h"

namespace cria {
namespace {

std::string_view overflow_advice(const ModelInfo& info, const Model& model) {
  if (info.dtype != "f16") return "";
  return model.quantised()
             ? ". An f16 activation or key may have overflowed: run it unquantised, with --dtype "
               "bf16"
             : ". An f16 activation or key may have overflowed: run it with --dtype bf16";
}

}  // namespace

Runtime::Runtime(const Checkpoint& checkpoint,
                 std::shared_ptr<const tokenizer::Tokenizer> tokenizer,
                 const EngineOptions& options,
                 std::shared_ptr<const chat::ChatTemplate> chat_template)
    : tokenizer_(std::move(tokenizer), std::move(chat_template)),
      generation_(checkpoint.generation),
      embedding_(checkpoint.embedding),
      has_prefix_cache_(options.prefix_cache),
      queue_(std::make_shared<RequestQueue>(options.max_queue)) {
  std::vector<std::string> notices;
  std::packaged_task set_up([&](std::optional<StepLoop>& loop) {
    DeviceSetup setup = set_up_device(checkpoint, *tokenizer_.implementation_, options);
    info_ = std::move(setup.plan.info);
    capacity_ = setup.backend->info().capacity;
    notices = std::move(setup.plan.notices);
    overflow_advice_ = overflow_advice(info_, checkpoint.model);
    infill_ = find_infill_markers(*tokenizer_.implementation_, info_.vocab_size);
    info_.has_suffix = infill_.has_value();
    info_.has_reasoning =
        tokenizer_.chat_template_ && tokenizer_.chat_template_->reasoning().is_expected;
    grammars_ =
        std::make_unique<grammar::Store>(*tokenizer_.implementation_, info_.vocab_size,
                                         grammar::Store::Limits{}, [this] { queue_->wake(); });
    loop.emplace(std::move(setup.backend), std::move(setup.speculation), context(), *queue_,
                 statistics_);
  });
  std::future<void> is_set_up = set_up.get_future();
  thread_.emplace([set_up = std::move(set_up)]() mutable {
    std::optional<StepLoop> loop;
    set_up(loop);
    if (loop) loop->run();
  });

  try {
    is_set_up.get();
    if (options.on_log) std::ranges::for_each(notices, options.on_log);
    // CUDA tears itself down at exit, whereas the CPU can serve until the process is gone.
    if (info_.device != "cpu") exit_hook_.emplace([this] { stop(); });
  } catch (...) {
    stop();
    throw;
  }
}

Runtime::~Runtime() {
  exit_hook_.reset();
  stop();
}

void Runtime::stop() {
  // `exit` may be called from a callback on that very thread.
  if (!thread_ || thread_->is_current()) return;
  queue_->stop();
  thread_.reset();
  queue_->fail({ErrorCode::device, "the process is exiting, and the GPU has been given up"});
}

Job Runtime::prepare(const Request& request) const {
  home_.require_current();
  if (embedding_) {
    throw Error(ErrorCode::invalid_request, "this is an embedding model, which does not generate");
  }
  return make_job(request, context());
}

Job Runtime::prepare_embedding(const EmbeddingRequest& request) const {
  home_.require_current();
  if (!embedding_) {
    throw Error(
        ErrorCode::invalid_request,
        fmt::format("this is not an embedding model: it has no {}",
                    info_.file_format == "gguf" ? "pooling_type" : "modules.json with a Pooling"));
  }
  return make_embedding_job(request, *embedding_, context());
}

RenderedChat Runtime::render_chat(const Request& request) const {
  if (!request.truncate_messages || request.messages.empty())
    return tokenizer_.render_chat(request);
  Prompt prompt = fit_chat(request, context());
  return {std::move(prompt.text), std::move(prompt.tokens)};
}

Statistics Runtime::statistics() const {
  home_.require_current();
  const std::scoped_lock lock(statistics_.mutex);
  return statistics_.value;
}

Status Runtime::status() const {
  return home_.is_current() ? queue_->status() : Status{.error = HomeProcess::left_behind()};
}

JobContext Runtime::context() const {
  return {*tokenizer_.implementation_,
          generation_,
          info_.vocab_size,
          info_.max_context,
          tokenizer_.chat_template_.get(),
          capacity_,
          grammars_.get(),
          overflow_advice_,
          has_prefix_cache_,
          infill_ ? &*infill_ : nullptr};
}

}  // namespace cria
