#include "tokenizer/readers/named_splits.h"

#include <string>

namespace cria::tokenizer {
namespace {

constexpr std::string_view kLlama3Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view kQwen2Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view kTekkenPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view kGpt4oPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view kSeedCoderPattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}\r\n]+|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view kBloomPattern =
    R"( ?[^(\s|.,!?\u2026\u3002\uFF0C\u3001\u0964\u06D4\u060C)]+)";

// The letters that have case, less those that DeepSeek's list leaves out.
constexpr std::string_view kDeepSeekLetters =
    R"(\s?[\p{Lu}\p{Ll}\p{Lt}&&[^\u0560-\u0588\u10C7-\u10FF\u1C80-\u1C8A\u2D00-\u2D2D)"
    R"(\uA790-\uA7FA\uAB30-\uAB68\x{10570}-\x{105BC}\x{16E40}-\x{1DFFF}]]+)";
constexpr std::string_view kDeepSeekPunctuation =
    R"(\s?[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+)";
constexpr std::string_view kDeepSeekScripts = R"([\u0800-\u9FA5\uAC00-\uD7FF]+)";

constexpr std::string_view kDigit = R"(\p{N})";
constexpr std::string_view kDigits = R"(\p{N}+)";
constexpr std::string_view kLineBreak = R"([\r\n])";

// The names are those of llama.cpp's converter.
constexpr NamedSplit kNamedSplits[] = {
    {.names = " llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 lfm2 ",
     .patterns = {kLlama3Pattern},
     .ignores_merges = true,
     .adds_bos = true},
    {.names = " smaug-bpe dbrx ", .patterns = {kLlama3Pattern}},
    {.names = " qwen2 deepseek-r1-qwen ", .patterns = {kQwen2Pattern}, .composes = true},
    {.names = " megrez kormo stablelm2 hunyuan ", .patterns = {kQwen2Pattern}},
    {.names = " tekken pixtral ",
     .patterns = {kTekkenPattern},
     .ignores_merges = true,
     .adds_bos = true},
    {.names = " gpt-2 phi-2 mellum a.x-4.0 gigachat trillion granite-docling exaone4 olmo mpt ",
     .patterns = {kGpt2Pattern}},
    {.names = " smollm refact starcoder command-r codeshell exaone minerva-7b ",
     .patterns = {kDigit, kGpt2Pattern}},
    {.names = " gpt-4o llama4 kanana2 ", .patterns = {kGpt4oPattern}},
    {.names = " seed-coder ", .patterns = {kSeedCoderPattern}},
    {.names = " bloom poro-chat gpt3-finnish ", .patterns = {kBloomPattern}},
    {.names = " viking ", .patterns = {kBloomPattern, kDigit}},
    {.names = " deepseek-coder ",
     .patterns = {kLineBreak, R"(\s?\p{L}+)", R"(\s?\p{P}+)", kDeepSeekScripts, kDigit}},
    {.names = " deepseek-llm ",
     .patterns = {kLineBreak, kDeepSeekLetters, kDeepSeekPunctuation, R"(\s+$)", kDeepSeekScripts,
                  kDigits}},
    // llama.cpp's guess for a file that names none.
    {.names = " default ", .patterns = {R"([\p{P}$+<=>^~|]+)", kGpt2Pattern, kDigits, "[0-9]{3}"}}};

}  // namespace

const NamedSplit* find_named_split(std::string_view name) {
  if (name.find(' ') != std::string_view::npos) return nullptr;
  const std::string word = " " + std::string(name) + " ";
  for (const NamedSplit& split : kNamedSplits) {
    if (split.names.find(word) != std::string_view::npos) return &split;
  }
  return nullptr;
}

}  // namespace cria::tokenizer
