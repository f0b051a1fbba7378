// What drafts gain and what constraints cost: the same requests with and without, in turn.

#include <fmt/format.h>

#include "cria/stream.h"
#include "tools/bench/engine_load.h"
#include "tools/bench/estimates.h"
#include "tools/bench/report.h"

namespace cria::bench {
namespace {

constexpr std::string_view kPassage =
    "The mill stood where the river left the woods. Its wheel had not turned for forty years, but "
    "the miller's granddaughter still oiled the bearings every spring, and kept a ledger of the "
    "repairs that she meant to make. When the county offered to buy the building for a museum, she "
    "asked for a week to think, walked upstream to look at the weir, and came back with a list of "
    "eleven conditions. The first was that the wheel should turn again, and the last that nobody "
    "should ever be charged to watch it. The county agreed to nine, and she signed on a wet "
    "Tuesday "
    "in March, with a pen that she had borrowed from the clerk and forgot to return.";

// So long that no output ends early.
constexpr std::string_view kSchema =
    R"({"type": "array", "minItems": 100, "items": {"type": "object",
    "properties": {"name": {"type": "string", "maxLength": 30}, "born": {"type": "integer"},
     "field": {"enum": ["physics", "chemistry", "biology"]}, "known_for": {"type": "string"}},
    "required": ["name", "born", "field", "known_for"], "additionalProperties": false}})";

// Room for the longest prompt, even at a token a byte.
constexpr int kPromptRoom = 768;

struct Side {
  Runtime& runtime;
  Request request;
};

/// The whole batch's, from when every request has its first token until the last has ended.
double tokens_per_second(const Side& side, int batch, int repeat) {
  std::vector<Stream> streams;
  streams.reserve(batch);
  Request request = side.request;
  const Statistics at_start = side.runtime.statistics();
  for (int index = 0; index < batch; ++index) {
    request.sampling.seed = repeat * batch + index;
    streams.emplace_back(
        side.runtime.submit(side.runtime.prepare(request), Runtime::WhenFull::wait));
  }
  for (Stream& stream : streams) stream.next();
  Statistics before = side.runtime.statistics();
  for (Stream& stream : streams) stream.result();
  const Statistics after = side.runtime.statistics();
  // A tiny model can be done before this thread wakes.
  if (after.generated_tokens == before.generated_tokens) before = at_start;
  return static_cast<double>(after.generated_tokens - before.generated_tokens) /
         (after.step_seconds - before.step_seconds);
}

Report compare(const Settings& settings, const char* load, int batch, const Side& without,
               const Side& with) {
  std::vector<double> plain;
  std::vector<double> changed;
  std::vector<double> ratios;
  const Statistics before = with.runtime.statistics();
  for (int repeat = 0; repeat < settings.repeats; ++repeat) {
    // Each goes first in turn, so that a drift in the machine's speed favours neither.
    if (repeat % 2 == 0) plain.push_back(tokens_per_second(without, batch, repeat));
    changed.push_back(tokens_per_second(with, batch, repeat));
    if (repeat % 2 == 1) plain.push_back(tokens_per_second(without, batch, repeat));
    ratios.push_back(changed.back() / plain.back());
  }
  const Statistics after = with.runtime.statistics();
  const int64_t generated = (after.generated_tokens - before.generated_tokens) /
                            (&with.runtime == &without.runtime ? 2 : 1);
  const int64_t drafted = after.drafted_tokens - before.drafted_tokens;
  const int64_t accepted = after.accepted_tokens - before.accepted_tokens;
  if (!settings.json) {
    console::print(
        fmt::format("{:<8} {:>5} {:>14.1f} {:>11.1f} {:>6.3f} {:>6.3f}-{:.3f} {:>7} {:>8} {:>9}\n",
                    load, batch, median(plain), median(changed), median(ratios),
                    std::ranges::min(ratios), std::ranges::max(ratios), generated, drafted,
                    drafted > 0 ? fmt::format("{}%", 100 * accepted / drafted) : "-"));
  }
  return {{"load", load},
          {"batch", batch},
          {"tokens_per_second_without", median(plain)},
          {"tokens_per_second_with", median(changed)},
          {"ratio", median(ratios)},
          {"ratio_min", std::ranges::min(ratios)},
          {"ratio_max", std::ranges::max(ratios)},
          {"generated_tokens", generated},
          {"drafted_tokens", drafted},
          {"accepted_tokens", accepted}};
}

struct Load {
  const char* name;
  Side without;
  Side with;
};

void report(const Settings& settings, const std::string& subject, const std::vector<Load>& loads) {
  const ModelInfo& info = loads.front().with.runtime.info();
  Report out = {{"model", model_name(settings)}, {"with", subject},
                {"device", info.device},         {"device_name", info.device_name},
                {"tokens", settings.tokens},     {"repeats", settings.repeats}};
  if (!settings.json) {
    console::print(
        fmt::format("{} with {} on {} ({}): {} tokens, median of {}\n"
                    "load     batch  without tok/s  with tok/s  ratio       spread  tokens  "
                    "drafted  accepted\n",
                    model_name(settings), subject, info.device, info.device_name, settings.tokens,
                    settings.repeats));
  }
  // A warm-up.
  tokens_per_second(loads.front().without, 1, 0);
  tokens_per_second(loads.front().with, 1, 0);
  boost::json::array results;
  for (const Load& load : loads) {
    for (const int batch : settings.batches) {
      results.push_back(compare(settings, load.name, batch, load.without, load.with));
    }
  }
  out["results"] = results;
  if (settings.json) print_json(out);
}

std::unique_ptr<Runtime> open_for_prose(const Settings& settings, const ChosenModel& model) {
  if (!settings.shape.empty())
    throw std::invalid_argument("this needs a trained model, not --shape");
  return open_runtime(settings, model,
                      std::min(kPromptRoom + settings.tokens, model.checkpoint.model.max_context));
}

}  // namespace

void measure_drafts(const Settings& settings) {
  Settings plain_settings = settings;
  plain_settings.engine.draft.clear();
  plain_settings.engine.draft_tokens = 0;
  const ChosenModel model = open_model(settings);
  const std::unique_ptr<Runtime> plain = open_for_prose(plain_settings, model);
  const std::unique_ptr<Runtime> drafting = open_for_prose(settings, model);

  const auto load = [&](const char* name, const TextOrTokens& prompt, double temperature,
                        double top_p) {
    const Request request = request_for(prompt, settings.tokens, temperature, top_p);
    return Load{name, {*plain, request}, {*drafting, request}};
  };
  const std::string opening(kPassage.substr(0, kPassage.find('.') + 1));
  std::vector<Token> copy = plain->tokenizer().tokenize(
      fmt::format("Text:\n{}\n\nThe same text again:\n{}", kPassage, opening));
  // A short context gets the prompt's end.
  const int room = std::max(1, plain->info().max_context - settings.tokens);
  copy.erase(copy.begin(), copy.end() - std::min<ptrdiff_t>(room, std::ssize(copy)));
  report(settings, "drafts from " + settings.engine.draft,
         {load("copy", copy, 0, 1), load("prose", opening, settings.temperature, settings.top_p),
          load("noise", opening, 1.5, 1)});
}

void measure_constraints(const Settings& settings) {
  const ChosenModel model = open_model(settings);
  const std::unique_ptr<Runtime> runtime = open_for_prose(settings, model);
  const Request free = request_for("Famous scientists, with what they are known for:\n",
                                   settings.tokens, settings.temperature, settings.top_p);
  Request schema = free;
  schema.json_schema = kSchema;
  Request regex = free;
  regex.regex = R"(([A-Z][a-z]+ [A-Z][a-z]+ \(\d{4}\): [a-z ]+\n)+)";
  std::vector<Load> loads{{"schema", {*runtime, free}, {*runtime, schema}},
                          {"regex", {*runtime, free}, {*runtime, regex}}};
  if (runtime->tokenizer().has_chat_template()) {
    // Both sides have the same prompt, so that only the masks and the parser differ.
    Request offering = free;
    offering.prompt = "";
    offering.messages = {{"user", "Tell me a long story about a mill."}};
    offering.tools = {{"get_time", "Gives the time of day"}};
    Request plain = free;
    plain.prompt = runtime->tokenizer().render_chat(offering).tokens;
    loads.push_back({"tools", {*runtime, plain}, {*runtime, offering}});
  }
  report(settings, "constraints", loads);
}

}  // namespace cria::bench
