#include "engine/hub/gguf_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "engine/base/parsing.h"

namespace cria::hub {
namespace {

constexpr std::string_view kGgufExtension = ".gguf";

std::string_view last_component(std::string_view path) { return path.substr(path.rfind('/') + 1); }

/// STEM.gguf, or STEM-00002-of-00003.gguf.
struct GgufName {
  std::string_view stem;
  int part = 1;
  int parts = 0;  // if it is split
};

GgufName parse_gguf_name(std::string_view name) {
  constexpr std::string_view kShape = "-00000-of-00000";
  name.remove_suffix(kGgufExtension.size());
  if (name.size() <= kShape.size()) return {name};
  const std::string end(name.substr(name.size() - kShape.size()));
  const auto fits = [](char c, char shape) {
    return shape == '0' ? c >= '0' && c <= '9' : c == shape;
  };
  if (!std::ranges::equal(end, kShape, fits)) return {name};
  name.remove_suffix(kShape.size());
  return {name, std::stoi(end.substr(1)), std::stoi(end.substr(end.rfind('-') + 1))};
}

/// What repositories keep beside a model: projectors, importance matrices and drafting heads.
bool is_side_file(std::string_view file) {
  constexpr std::string_view kStarts[] = {"imatrix", "mtp-", "eagle3-", "dflash-", "dspark-"};
  const std::string name = lower_case(last_component(file));
  return name.find("mmproj") != name.npos ||
         std::ranges::any_of(kStarts, [&](auto start) { return name.starts_with(start); });
}

/// The same for a whole file, its split copy, and Unsloth's variant with UD- before the type.
std::string model_of(std::string_view file) {
  std::string stem(parse_gguf_name(file).stem);
  if (const size_t at = stem.rfind("-UD-"); at != stem.npos) stem.erase(at, 3);
  return stem;
}

enum class TagMatch { none, inside, ending, whole };

/// Both are in lower case. Q4_K is no match for Q4_K_M, nor F16 for BF16.
TagMatch match_tag(std::string_view name, std::string_view tag) {
  if (name == tag || last_component(name) == tag) return TagMatch::whole;
  const std::string_view stem = parse_gguf_name(name).stem;
  if (stem == tag) return TagMatch::whole;
  const auto is_one_of = [](char c, std::string_view set) { return set.find(c) != set.npos; };
  for (size_t at = stem.rfind(tag); at != stem.npos; at = stem.rfind(tag, at - 1)) {
    const size_t end = at + tag.size();
    if (at == 0 || is_one_of(stem[at - 1], "-./_")) {
      if (end == stem.size()) return TagMatch::ending;
      if (is_one_of(stem[end], "-./")) return TagMatch::inside;
    }
    if (at == 0) break;
  }
  return TagMatch::none;
}

}  // namespace

bool has_gguf_extension(std::string_view name) {
  return lower_case(name).ends_with(kGgufExtension);
}

std::vector<std::string> gguf_models(const std::vector<std::string>& files) {
  std::vector<std::string> models;
  for (const std::string& file : files) {
    if (!has_gguf_extension(file) || parse_gguf_name(file).part != 1) continue;
    if (!is_side_file(file)) models.push_back(file);
  }
  std::ranges::sort(models);
  return models;
}

std::vector<std::string> find_tagged(const std::vector<std::string>& models, std::string_view tag) {
  if (tag.empty()) {
    std::vector<std::string> found = find_tagged(models, "Q4_K_M");
    return found.empty() ? find_tagged(models, "Q8_0") : found;
  }
  TagMatch best = TagMatch::inside;
  // Of one model's files, the whole and plain one has the shortest name.
  std::map<std::string, std::string> by_stem;
  for (const std::string& model : models) {
    const TagMatch match = match_tag(lower_case(model), lower_case(tag));
    if (match < best) continue;
    if (match > best) by_stem.clear();
    best = match;
    std::string& kept = by_stem[model_of(model)];
    if (kept.empty() || model.size() < kept.size()) kept = model;
  }
  std::vector<std::string> found;
  found.reserve(by_stem.size());
  for (const auto& entry : by_stem) found.push_back(entry.second);
  return found;
}

std::string tag_of(const std::string& model, const std::vector<std::string>& models) {
  const std::string_view stem = parse_gguf_name(model).stem;
  std::string type(stem.substr(stem.find_last_of("-./") + 1));
  // Without this, the Hub's plain file of that type would be chosen.
  if (stem.ends_with("-UD-" + type)) type.insert(0, "UD-");
  return !type.empty() && find_tagged(models, type) == std::vector{model} ? type : model;
}

std::vector<std::string> gguf_parts(const std::string& model) {
  const GgufName name = parse_gguf_name(model);
  std::vector<std::string> parts = {model};
  for (int part = 2; part <= name.parts; ++part) {
    parts.push_back(
        fmt::format("{}-{:05}-of-{:05}{}", name.stem, part, name.parts, kGgufExtension));
  }
  return parts;
}

}  // namespace cria::hub
