#include "tokenizer/readers/json_tree.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "tokenizer/readers/loading.h"

namespace cria::tokenizer {
namespace {

using nlohmann::json;
using Kind = JsonTree::Kind;

constexpr size_t kMaxDepth = 64;

class TreeBuilder final : public nlohmann::json_sax<json> {
 public:
  TreeBuilder(JsonTree& tree, size_t file_size) : tree_(tree), file_size_(file_size) {}

  bool null() override { return add(Kind::null); }
  bool boolean(bool value) override { return add(Kind::boolean, value ? 1 : 0); }
  bool number_integer(int64_t value) override {
    return add(Kind::real, static_cast<double>(value));
  }
  bool number_unsigned(uint64_t value) override {
    return add(Kind::whole, static_cast<double>(value));
  }
  bool number_float(double value, const std::string&) override { return add(Kind::real, value); }
  bool string(std::string& value) override { return add(Kind::string, 0, keep(value)); }
  bool binary(json::binary_t&) override { return false; }
  bool key(std::string& value) override {
    key_ = keep(value);
    return true;
  }
  bool start_object(size_t) override { return open(Kind::object); }
  bool end_object() override { return close(); }
  bool start_array(size_t) override { return open(Kind::array); }
  bool end_array() override { return close(); }

  // The parser's own message quotes the input, at any length.
  bool parse_error(size_t byte, const std::string&, const json::exception& error) override {
    if (dynamic_cast<const json::out_of_range*>(&error) != nullptr) {
      throw_damaged("a number is out of range");
    }
    if (byte > file_size_) throw_damaged("the JSON ends early; the file is truncated");
    throw_damaged(fmt::format("not valid JSON at byte {}", byte - 1));
  }

 private:
  JsonTree::Text keep(const std::string& text) {
    tree_.texts += text;
    return {static_cast<uint32_t>(tree_.texts.size() - text.size()),
            static_cast<uint32_t>(text.size())};
  }

  bool add(Kind kind, double number = 0, JsonTree::Text string = {}) {
    tree_.nodes.push_back({kind, 1, key_, string, number});
    return true;
  }

  bool open(Kind kind) {
    if (open_.size() == kMaxDepth)
      throw_damaged(fmt::format("nested over {} levels deep", kMaxDepth));
    open_.push_back(tree_.nodes.size());
    return add(kind);
  }

  bool close() {
    tree_.nodes[open_.back()].span = static_cast<uint32_t>(tree_.nodes.size() - open_.back());
    open_.pop_back();
    return true;
  }

  JsonTree& tree_;
  size_t file_size_;
  JsonTree::Text key_;
  std::vector<size_t> open_;
};

}  // namespace

JsonTree::JsonTree(std::string_view json) {
  // About what a vocabulary takes. Room that is not used costs no memory.
  nodes.reserve(json.size() / 12);
  texts.reserve(json.size());
  TreeBuilder builder(*this, json.size());
  nlohmann::json::sax_parse(json, &builder);
}

}  // namespace cria::tokenizer
