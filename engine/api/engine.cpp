#include "cria/engine.h"

#include <fmt/format.h>

#include <utility>

#include "engine/api/pending_results.h"
#include "engine/base/errors.h"
#include "engine/base/preview_mark.h"
#include "engine/base/thread.h"
#include "engine/checkpoint/source.h"
#include "engine/output/explain.h"
#include "engine/runtime/memory_advice.h"
#include "engine/runtime/opened_model.h"
#include "engine/runtime/runtime.h"

namespace cria {
namespace {

/// A preview's weights would load, and read as zeros.
void refuse_preview(const std::filesystem::path& model, std::string_view parameter = {}) {
  std::error_code ignored;
  const bool is_file = std::filesystem::is_regular_file(model, ignored);
  if (!std::filesystem::exists((is_file ? model.parent_path() : model) / kPreviewMark, ignored))
    return;
  throw Error(
      ErrorCode::not_found,
      fmt::format("{} is a preview, which lacks its weights; get the model with hub::resolve",
                  model.string()),
      parameter);
}

std::unique_ptr<Runtime> load(const std::filesystem::path& model, const EngineOptions& options) {
  refuse_preview(model);
  if (!options.draft.empty() && options.draft != "lookup") refuse_preview(options.draft, "draft");
  const std::unique_ptr<Source> source = open_source(model);
  const auto [checkpoint, text] = open_model(*source, options);
  try {
    return std::make_unique<Runtime>(checkpoint, text.tokenizer, options, text.chat_template);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) throw;
    throw with_advice(error, *source, *text.tokenizer, options);
  }
}

}  // namespace

Engine::Engine(const std::filesystem::path& model, const EngineOptions& options)
    : runtime_(throwing_only_errors(
          [&] { return on_own_thread([&] { return load(model, options); }); })) {}

Engine::Engine(Engine&& other) noexcept = default;

Engine& Engine::operator=(Engine&& other) noexcept {
  Engine taken(std::move(other));
  std::swap(runtime_, taken.runtime_);  // the old one is destroyed with `taken`
  return *this;
}

Engine::~Engine() {
  // A child of `fork` can neither join the threads nor take the locks, so it frees nothing.
  if (runtime_ && !runtime_->is_at_home()) std::ignore = runtime_.release();
}

Result Engine::generate(const Request& request, const DeltaCallback& on_delta) {
  Stream stream = throwing_only_errors([&] {
    return Stream(runtime_->submit(runtime_->prepare(request), Runtime::WhenFull::wait));
  });
  if (on_delta) {
    for (const Delta& delta : stream) {
      if (!on_delta(delta)) break;
    }
    stream.cancel();
  }
  return stream.result();
}

std::vector<Result> Engine::generate(std::span<const Request> requests,
                                     const BatchCallback& on_progress) {
  PendingResults batch(on_progress);
  std::vector<Job> jobs;
  for (const Request& request : requests) {
    try {
      throwing_only_errors([&] { jobs.push_back(runtime_->prepare(request)); });
    } catch (const Error& error) {
      throw with_place(fmt::format("request {}", jobs.size()), error);
    }
    if (!batch.goes_on()) return batch.results(requests.size());
  }
  // A wait for room is in short spells, between which the caller may cancel.
  for (size_t next = 0; next < jobs.size() && batch.goes_on();) {
    throwing_only_errors([&] {
      if (const auto channel =
              runtime_->submit_within(jobs[next], PendingResults::kReportInterval)) {
        batch.add(channel);
        ++next;
      }
    });
  }
  return batch.results(requests.size());
}

Stream Engine::submit(const Request& request) {
  return throwing_only_errors([&] {
    return Stream(runtime_->submit(runtime_->prepare(request), Runtime::WhenFull::refuse));
  });
}

Explanation Engine::explain(const Request& request, int count) {
  return throwing_only_errors([&] {
    if (count < 1) {
      throw Error(ErrorCode::invalid_request, fmt::format("count must be 1 or more, got {}", count),
                  "count");
    }
    if (request.num_beams > 1) {
      throw Error(ErrorCode::invalid_request,
                  "explain shows how one token is chosen, and beam search chooses sequences",
                  "num_beams");
    }
    if (!request.continuations.empty()) {
      throw Error(ErrorCode::invalid_request,
                  "explain shows how one token is chosen, and continuations choose none",
                  "continuations");
    }
    Job job = runtime_->prepare(request);
    if (job.max_tokens == 0) {
      throw Error(ErrorCode::invalid_request,
                  "there is no next token to explain: max_tokens is 0 or the context is full",
                  request.max_tokens == 0    ? "max_tokens"
                  : request.messages.empty() ? "prompt"
                                             : "messages");
    }
    job.max_tokens = job.choices = 1;
    job.inspect = true;
    const std::shared_ptr<Channel> channel =
        runtime_->submit(std::move(job), Runtime::WhenFull::wait);
    const Token chosen = Stream(channel).result().choices.front().tokens.at(0);
    return explain_row(channel->job(), channel->inspection, chosen, count);
  });
}

const Tokenizer& Engine::tokenizer() const { return runtime_->tokenizer(); }

std::vector<Token> Engine::tokenize(std::string_view text) const {
  return tokenizer().tokenize(text);
}

std::vector<Token> Engine::tokenize_plain(std::string_view text) const {
  return tokenizer().tokenize_plain(text);
}

std::string Engine::detokenize(std::span<const Token> tokens) const {
  return tokenizer().detokenize(tokens);
}

RenderedChat Engine::render_chat(std::span<const Message> messages,
                                 std::string_view chat_template_kwargs) const {
  return tokenizer().render_chat(messages, chat_template_kwargs);
}

RenderedChat Engine::render_chat(const Request& request) const {
  return throwing_only_errors([&] { return runtime_->render_chat(request); });
}

const ModelInfo& Engine::info() const { return runtime_->info(); }
Statistics Engine::statistics() const { return runtime_->statistics(); }
Status Engine::status() const { return runtime_->status(); }

}  // namespace cria
