#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/server/task.h"

namespace cria::server {

/// A run of reasoning or of text, or one call.
struct Block {
  enum class Kind { reasoning, text, call };

  Kind kind = Kind::text;
  std::string text;  ///< So far. Of a call, its arguments.
  std::string call_id;
  std::string name;
};

/// For an API whose reply is a list of blocks, and whose stream opens, extends and closes each.
class BlockWriter : public Writer {
 public:
  Json whole(const Outcome& outcome) final;
  std::vector<Json> part(size_t prompt, const Delta& delta) final;
  std::vector<Json> end(const Outcome& outcome) final;

 protected:
  /// A finished block, as the reply lists it. `is_cut` if the reply's length ended it.
  [[nodiscard]] virtual Json describe(const Block& block, bool is_cut) const = 0;
  [[nodiscard]] virtual Json reply(const Result& result) const = 0;

  // Each of these adds to `events`.
  virtual void open(const Block& block, std::vector<Json>& events) = 0;
  virtual void extend(const Block& block, const std::string& text, std::vector<Json>& events) = 0;
  virtual void close(const Block& block, const Json& described, std::vector<Json>& events) = 0;
  virtual void finish(const Result& result, std::vector<Json>& events) = 0;

  /// The place in the reply of the block that is being written.
  [[nodiscard]] int index() const { return index_; }
  [[nodiscard]] const Json& finished_blocks() const { return finished_; }

 private:
  void list(const Json& described);
  void close_current(bool is_cut, std::vector<Json>& events);

  std::optional<Block> current_;
  Json finished_ = Json::array();
  int index_ = 0;
};

}  // namespace cria::server
