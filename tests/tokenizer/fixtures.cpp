#include "tests/tokenizer/fixtures.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include <sstream>
#include <utility>

#include "engine/base/json.h"
#include "tests/support/temp_folder.h"
#include "tokenizer/folder.h"
#include "tokenizer/gguf.h"

namespace cria::tokenizer {
namespace {

namespace json = boost::json;

std::vector<JsonDocument> read_lines(const std::string& text) {
  std::istringstream lines(text);
  std::vector<JsonDocument> records;
  for (std::string line; std::getline(lines, line);) {
    records.emplace_back(line, ErrorCode::internal);
  }
  return records;
}

const std::vector<JsonDocument>& references() {
  static const std::vector<JsonDocument> all =
      read_lines(read_fixture("references.jsonl") + read_fixture("converted.jsonl") +
                 read_fixture("gguf.jsonl") + read_fixture("families.jsonl"));
  return all;
}

JsonView find_reference(const std::string& name) {
  for (const JsonDocument& reference : references()) {
    if (reference.root().require<std::string>("name") == name) return reference.root();
  }
  throw std::invalid_argument("no reference is named " + name);
}

std::string json_of(JsonView reference) {
  const std::optional<JsonView> patch = reference.find("patch");
  return patched_json(patch ? patch->text() : "{}", reference.require<std::string>("file"));
}

void merge_patch(json::value& target, const json::value& patch) {
  if (!patch.is_object()) {
    target = patch;
    return;
  }
  if (!target.is_object()) target.emplace_object();
  for (const auto& member : patch.get_object()) {
    if (member.value().is_null()) {
      target.get_object().erase(member.key());
    } else {
      merge_patch(target.get_object()[member.key()], member.value());
    }
  }
}

void replace_each(json::value& root, json::value& node, const json::value& value,
                  std::vector<std::string>& files) {
  json::value original = std::exchange(node, value);
  files.push_back(json::serialize(root));
  node = std::move(original);
  std::vector<json::value*> children;
  if (node.is_array()) {
    for (json::value& item : node.get_array()) children.push_back(&item);
  } else if (node.is_object()) {
    for (auto& member : node.get_object()) children.push_back(&member.value());
  }
  if (children.size() > 20) children.resize(2);
  for (json::value* child : children) replace_each(root, *child, value, files);
}

void write_vocab_and_merges(const json::value& model, const testing::TempFolder& folder) {
  folder.write("vocab.json", json::serialize(model.at("vocab")));
  std::ofstream merges(folder.path() / "merges.txt");
  merges << "#version: 0.2\n";
  for (const json::value& pair : model.at("merges").as_array()) {
    merges << pair.at(0).as_string().subview() << ' ' << pair.at(1).as_string().subview() << '\n';
  }
}

}  // namespace

std::string read_fixture(const std::string& name) {
  return testing::read_file(CRIA_TEST_DATA "/tokenizer/" + name);
}

std::string patched_json(const std::string& patch, const std::string& name) {
  json::value file = json::parse(read_fixture(name));
  merge_patch(file, json::parse(patch));
  return json::serialize(file);
}

std::vector<std::string> with_each_value_replaced(const std::string& name,
                                                  const std::string& value) {
  json::value root = json::parse(json_of(find_reference(name)));
  std::vector<std::string> files;
  replace_each(root, root, json::parse(value), files);
  return files;
}

std::shared_ptr<const Tokenizer> load(const std::filesystem::path& folder) {
  return read_text_model(folder).tokenizer;
}

std::shared_ptr<const Tokenizer> load_file(const std::string& name, const std::string& contents) {
  const testing::TempFolder folder;
  folder.write(name, contents);
  return load(folder.path());
}

std::vector<std::string> reference_names() {
  std::vector<std::string> names;
  names.reserve(references().size());
  for (const JsonDocument& reference : references()) {
    names.push_back(reference.root().require<std::string>("name"));
  }
  return names;
}

std::shared_ptr<const Tokenizer> load_reference(const std::string& name) {
  const JsonView reference = find_reference(name);
  const auto file = reference.require<std::string>("file");
  if (file.ends_with(".gguf")) {
    return read_text_model(GgufFile(CRIA_TEST_DATA "/tokenizer/" + file)).tokenizer;
  }
  const testing::TempFolder folder;
  if (file.ends_with(".model")) {
    folder.write("tokenizer.model", read_fixture(file));
  } else if (reference.find("as_vocab_and_merges")) {
    write_vocab_and_merges(json::parse(json_of(reference)).at("model"), folder);
  } else {
    folder.write(file == "tekken.json" ? file : "tokenizer.json", json_of(reference));
  }
  if (const std::optional<JsonView> beside = reference.find("beside")) {
    for (const auto& [other, contents] : beside->members()) {
      folder.write(std::string(other), contents.text());
    }
  }
  return load(folder.path());
}

std::vector<ReferenceCase> reference_cases(const std::string& name) {
  std::vector<ReferenceCase> cases;
  for (const JsonView& record : find_reference(name).at("cases").items()) {
    ReferenceCase& added = cases.emplace_back();
    added.text = record.find<std::string>("text");
    added.ids = record.require<Ids>("ids");
    added.bare_ids = record.find<Ids>("bare_ids").value_or(added.ids);
    added.decoded = record.find<std::string>("decoded").value_or(added.text.value_or(""));
  }
  return cases;
}

std::vector<PatternCase> pattern_cases() {
  std::vector<PatternCase> cases;
  for (const JsonDocument& document : read_lines(read_fixture("patterns.jsonl"))) {
    const JsonView record = document.root();
    cases.push_back({record.require<std::string>("pattern"), record.require<std::string>("text"),
                     record.require<std::vector<std::string>>("matches")});
  }
  return cases;
}

}  // namespace cria::tokenizer
