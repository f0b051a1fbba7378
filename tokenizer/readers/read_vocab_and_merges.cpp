#include "tokenizer/readers/read_vocab_and_merges.h"

#include <boost/json/value.hpp>

#include <optional>
#include <sstream>
#include <string>

#include "engine/base/json_writer.h"
#include "tokenizer/errors.h"
#include "tokenizer/readers/files.h"
#include "tokenizer/readers/named_splits.h"
#include "tokenizer/readers/read_pipeline.h"

namespace cria::tokenizer {
namespace {

// Both classes use it for BOS, EOS and the unknown token, unless the config names others.
constexpr const char* kEndOfText = "<|endoftext|>";

template <class T>
std::optional<T> find_setting(const TokenizerConfig& config, std::string_view key) {
  return config.document ? config.document->root().find<T>(key) : std::nullopt;
}

/// The tokenizer's class, or the model's type if no class is stated.
std::string read_class(const std::filesystem::path& folder, const TokenizerConfig& config) {
  if (const auto stated = find_setting<std::string>(config, "tokenizer_class")) return *stated;
  const JsonDocument model = JsonDocument::read(folder / "config.json");
  return model.root().require<std::string>("model_type");
}

const NamedSplit& split_of_class(std::string_view name) {
  if (name.starts_with("GPT2Tokenizer") || name == "gpt2") return *find_named_split("gpt-2");
  if (name.starts_with("Qwen2Tokenizer") || name == "qwen2" || name == "qwen3") {
    return *find_named_split("qwen2");
  }
  throw_unsupported("the tokenizer of " + quote(name) + " without a tokenizer.json");
}

boost::json::array read_merge_lines(const std::string& contents) {
  boost::json::array merges;
  std::istringstream lines(contents);
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (merges.size() == kMaxJsonValues) throw_damaged("the file has too many lines");
    if (!line.empty()) merges.emplace_back(line);
  }
  return merges;
}

/// All of a tokenizer.json but the model.
boost::json::object stages_of(const NamedSplit& split, bool prefix_space) {
  const auto byte_level = [&](bool splits) {
    return boost::json::value{
        {"type", "ByteLevel"}, {"add_prefix_space", prefix_space}, {"use_regex", splits}};
  };
  boost::json::object stages{{"pre_tokenizer", byte_level(true)}, {"decoder", byte_level(true)}};
  if (split.composes) stages["normalizer"] = {{"type", "NFC"}};
  if (split.patterns[0] != kGpt2Pattern) {
    const boost::json::value cut = {
        {"type", "Split"}, {"pattern", {{"Regex", split.patterns[0]}}}, {"behavior", "Isolated"}};
    stages["pre_tokenizer"] = {{"type", "Sequence"},
                               {"pretokenizers", boost::json::array{cut, byte_level(false)}}};
  }
  return stages;
}

}  // namespace

Pipeline read_vocab_and_merges(const std::filesystem::path& folder, const TokenizerConfig& config) {
  const JsonDocument vocabulary = JsonDocument::read(folder / "vocab.json");
  const boost::json::value model = {{"vocab", vocabulary.root().raw()},
                                    {"merges", read_file(folder / "merges.txt", read_merge_lines)}};
  TokenizerConfig completed = config;
  for (const char* role : {"bos_token", "eos_token", "unk_token"}) {
    if (vocabulary.root().find(kEndOfText) &&
        completed.spellings.emplace(role, kEndOfText).second) {
      completed.with_role.push_back({.content = kEndOfText, .special = true});
    }
  }
  try {
    const auto is_on = [&](const char* key) { return find_setting<bool>(config, key) == true; };
    boost::json::object file =
        stages_of(split_of_class(read_class(folder, config)), is_on("add_prefix_space"));
    file["model"] = model;
    const JsonDocument document(write_json(file), ErrorCode::invalid_checkpoint);
    Pipeline pipeline = read_pipeline(document.root(), completed);
    if (is_on("add_bos_token")) {
      pipeline.affixes.before = ids_of(completed.spellings["bos_token"], pipeline.added_tokens);
    }
    if (is_on("add_eos_token")) {
      pipeline.affixes.after = ids_of(completed.spellings["eos_token"], pipeline.added_tokens);
    }
    return pipeline;
  } catch (const Error& error) {
    throw with_place((folder / "vocab.json").string() + " and merges.txt", error);
  }
}

}  // namespace cria::tokenizer
