#include "tests/tokenizer/fixtures.h"

#include <nlohmann/json.hpp>

#include <sstream>
#include <utility>

#include "tests/support/temp_folder.h"

namespace cria::tokenizer {
namespace {

using nlohmann::json;

std::vector<json> read_lines(const std::string& name) {
  std::istringstream lines(read_fixture(name));
  std::vector<json> records;
  for (std::string line; std::getline(lines, line);) records.push_back(json::parse(line));
  return records;
}

const std::vector<json>& references() {
  static const std::vector<json> all = [] {
    std::vector<json> records = read_lines("references.jsonl");
    for (json& record : read_lines("converted.jsonl")) records.push_back(std::move(record));
    return records;
  }();
  return all;
}

json find_reference(const std::string& name) {
  for (const json& reference : references()) {
    if (reference.at("name") == name) return reference;
  }
  throw std::invalid_argument("no reference is named " + name);
}

std::string json_of(const json& reference) {
  return patched_json(reference.value("patch", json::object()).dump(), reference.at("file"));
}

void replace_each(json& root, json& node, const json& value, std::vector<std::string>& files) {
  json original = std::exchange(node, value);
  files.push_back(root.dump());
  node = std::move(original);
  if (!node.is_structured()) return;
  size_t left = node.size() > 20 ? 2 : node.size();
  for (auto child = node.begin(); left > 0; ++child, --left) {
    replace_each(root, *child, value, files);
  }
}

}  // namespace

std::string read_fixture(const std::string& name) {
  return testing::read_file(CRIA_TEST_DATA "/tokenizer/" + name);
}

std::string patched_json(const std::string& patch, const std::string& name) {
  json file = json::parse(read_fixture(name));
  file.merge_patch(json::parse(patch));
  return file.dump();
}

std::vector<std::string> with_each_value_replaced(const std::string& name,
                                                  const std::string& value) {
  json root = json::parse(json_of(find_reference(name)));
  std::vector<std::string> files;
  replace_each(root, root, json::parse(value), files);
  return files;
}

std::unique_ptr<Tokenizer> load_file(const std::string& name, const std::string& contents) {
  const testing::TempFolder folder;
  folder.write(name, contents);
  return load(folder.path());
}

std::vector<std::string> reference_names() {
  std::vector<std::string> names;
  names.reserve(references().size());
  for (const json& reference : references()) {
    names.push_back(reference.at("name"));
  }
  return names;
}

std::unique_ptr<Tokenizer> load_reference(const std::string& name) {
  const json reference = find_reference(name);
  const std::string file = reference.at("file");
  const testing::TempFolder folder;
  if (file.ends_with(".model")) {
    folder.write("tokenizer.model", read_fixture(file));
  } else {
    folder.write("tokenizer.json", json_of(reference));
  }
  const json beside = reference.value("beside", json::object());
  for (const auto& other : beside.items()) folder.write(other.key(), other.value().dump());
  return load(folder.path());
}

std::vector<ReferenceCase> reference_cases(const std::string& name) {
  const json reference = find_reference(name);
  std::vector<ReferenceCase> cases;
  for (const json& record : reference.at("cases")) {
    ReferenceCase& added = cases.emplace_back();
    if (record.contains("text")) added.text = record.at("text").get<std::string>();
    added.ids = record.at("ids").get<Ids>();
    added.bare_ids = record.value("bare_ids", added.ids);
    added.decoded = record.value("decoded", added.text.value_or(""));
  }
  return cases;
}

std::vector<PatternCase> pattern_cases() {
  std::vector<PatternCase> cases;
  for (const json& record : read_lines("patterns.jsonl")) {
    cases.push_back({record.at("pattern"), record.at("text"), record.at("matches")});
  }
  return cases;
}

}  // namespace cria::tokenizer
