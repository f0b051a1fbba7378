#include <boost/json/value.hpp>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <vector>

#include "cria/engine.h"
#include "cria/estimate.h"
#include "engine/base/json_writer.h"
#include "engine/base/readable.h"
#include "tools/cli/commands.h"
#include "tools/cli/prompt_file.h"
#include "tools/console/console.h"
#include "tools/console/fetch.h"

namespace cria::cli {
namespace {

// Not all that fits, since a figure that depended on free memory could not be compared.
constexpr int kDefaultWindow = 2048;

/// A text's ids, as a prompt would have them.
struct ScoredText {
  std::vector<Token> ids;
  size_t opening = 0;  ///< How many of the first, such as BOS, come before every prompt.
};

/// What a model made of each id but the first.
struct Predictions {
  double log_likelihood = 0;
  std::vector<Token> likeliest;

  [[nodiscard]] double perplexity() const {
    return std::exp(-log_likelihood / static_cast<double>(likeliest.size()));
  }
};

ScoredText encode_text(const Tokenizer& tokenizer, const std::string& text) {
  std::vector<Token> ids = tokenizer.tokenize(text);
  if (text.empty() || ids.size() < 2) {
    throw Error(ErrorCode::invalid_request, "the text is too short: it has no token to predict");
  }
  const size_t opening = std::ranges::mismatch(ids, tokenizer.tokenize("")).in1 - ids.begin();
  return {std::move(ids), opening};
}

void require_same_tokens(const ScoredText& text, const Tokenizer& model, const Tokenizer& other) {
  for (const Token id : std::set(text.ids.begin(), text.ids.end())) {
    const auto ours = model.token_bytes(id);
    const auto theirs = other.token_bytes(id);
    // A special token has no bytes, and a GGUF has more of them than its checkpoint.
    if (ours == theirs || ours.empty() || theirs.empty()) continue;
    throw Error(ErrorCode::invalid_option,
                fmt::format("--against needs a model with the same vocabulary, but the token {} "
                            "differs",
                            id));
  }
}

/// How the model of --against will run.
struct Yardstick {
  std::filesystem::path path;
  EngineOptions options;
  int max_context;
};

/// Before either model is loaded, so that no time goes into a comparison that cannot end. The
/// unquantised model may well be too large for the card.
Yardstick plan_yardstick(const std::filesystem::path& path, EngineOptions options) {
  options.quantize.clear();
  options.kv_dtype = "auto";
  Estimate found = estimate(path, options);
  if (!found.fits && options.device == "auto") {
    options.device = "cpu";
    found = estimate(path, options);
  }
  if (!found.fits && options.max_context > 0) {
    options.max_context = 0;  // the window shrinks instead
    found = estimate(path, options);
  }
  if (!found.fits) {
    throw Error(ErrorCode::out_of_memory,
                fmt::format("the model of --against does not fit, with {} of weights; name a "
                            "smaller one, such as a Q8_0 file",
                            readable_bytes(found.info.weight_bytes)));
  }
  return {path, options, found.info.max_context};
}

/// The model, then that of --against. Neither is downloaded if the measurement would be refused.
console::ModelPaths fetch_compared_models(const Arguments& arguments, const EngineOptions& options,
                                          const std::string& contents) {
  std::vector<console::NamedModel> models = {arguments.model};
  if (arguments.against) models.push_back({*arguments.against});
  return console::fetch_models(models, [&](const console::ModelPaths& previews) {
    console::require_loadable(previews[0], options);
    const Tokenizer tokenizer(previews[0]);
    const ScoredText text = encode_text(tokenizer, contents);
    if (!arguments.against) return;
    plan_yardstick(previews[1], options);
    require_same_tokens(text, tokenizer, Tokenizer(previews[1]));
  });
}

/// Cuts the text into windows. A later one starts with the opening and the last id of the one
/// before, so that every id but the very first is predicted once.
Predictions predict(Engine& engine, const ScoredText& text, size_t window) {
  if (window < text.opening + 2) {
    throw Error(ErrorCode::invalid_option,
                fmt::format("a context of {} tokens is too short to predict any", window));
  }
  const std::span<const Token> ids = text.ids;
  const bool shows_progress = isatty(STDERR_FILENO) != 0;
  Request request;
  request.max_tokens = 0;
  request.echo = true;
  request.logprobs = 1;
  Predictions predictions;
  for (size_t next = 1; next < ids.size();) {
    if (shows_progress) console::show(fmt::format("\r{} of {} tokens", next, ids.size()));
    std::vector<Token> prompt(ids.begin(), ids.begin() + std::min(text.opening, next - 1));
    const size_t first = prompt.size() + 1;
    const size_t count = std::min(window - first, ids.size() - next);
    std::ranges::copy(ids.subspan(next - 1, count + 1), std::back_inserter(prompt));
    request.prompt = std::move(prompt);
    const Result result = engine.generate(request);
    for (size_t at = first; at < first + count; ++at) {
      predictions.log_likelihood += result.prompt_logprobs.at(at).value();
      predictions.likeliest.push_back(result.prompt_top_logprobs.at(at).at(0).token);
    }
    next += count;
  }
  if (shows_progress) console::show("\r\x1B[K");
  return predictions;
}

double agreement(const Predictions& a, const Predictions& b) {
  const double same = std::inner_product(a.likeliest.begin(), a.likeliest.end(),
                                         b.likeliest.begin(), 0.0, std::plus(), std::equal_to());
  return same / static_cast<double>(a.likeliest.size());
}

}  // namespace

int run_perplexity(const Arguments& arguments) {
  const std::string contents = read_prompt_file(arguments.operand);
  EngineOptions options = arguments.engine;
  options.prefix_cache = false;
  // Nothing is generated, so there is nothing to draft.
  options.draft.clear();
  options.draft_tokens = 0;
  const console::ModelPaths paths = fetch_compared_models(arguments, options, contents);
  std::optional<Yardstick> yardstick;
  if (arguments.against) yardstick = plan_yardstick(paths[1], options);

  // One model at a time, since the two together may not fit.
  console::Notices notices;
  std::optional<Engine> engine(std::in_place, paths[0], notices.attach(options));
  const ScoredText text = encode_text(engine->tokenizer(), contents);
  int window = std::min(engine->info().max_context,
                        options.max_context > 0 ? options.max_context : kDefaultWindow);
  if (yardstick) {
    require_same_tokens(text, engine->tokenizer(), Tokenizer(yardstick->path));
    window = std::min(window, yardstick->max_context);
  }
  notices.show();
  const Predictions predictions = predict(*engine, text, window);
  const size_t tokens = predictions.likeliest.size();
  boost::json::object summary{
      {"perplexity", predictions.perplexity()}, {"tokens", tokens}, {"window", window}};
  if (!arguments.json) {
    console::print(fmt::format("perplexity  {:.4f} over {} tokens, in windows of {}\n",
                               predictions.perplexity(), tokens, window));
  }

  if (yardstick) {
    engine.emplace(yardstick->path, notices.attach(yardstick->options));
    notices.show();
    const Predictions other = predict(*engine, text, window);
    summary["against_perplexity"] = other.perplexity();
    summary["agreement"] = agreement(predictions, other);
    if (!arguments.json) {
      console::print(
          fmt::format("against     {:.4f}, so the first is {:+.2f}%\n"
                      "agreement   {:.2f}% of the likeliest tokens\n",
                      other.perplexity(), 100 * (predictions.perplexity() / other.perplexity() - 1),
                      100 * agreement(predictions, other)));
    }
  }
  if (arguments.json) console::print(write_json(summary) + "\n");
  return 0;
}

}  // namespace cria::cli
