#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/server/route.h"

/// What Ollama's routes, under /api/, have in common.
namespace cria::server::ollama {

struct ReplyWriter final : Writer {
  ReplyWriter(const Model& its_model, bool is_chat) : model(its_model), chat(is_chat) {}

  Json whole(const Outcome& outcome) override;
  std::vector<Json> part(size_t prompt, const Delta& delta) override;
  std::vector<Json> end(const Outcome& outcome) override { return {finish({}, outcome)}; }
  /// The reply to an empty request, which is how clients ask for the model to be loaded.
  [[nodiscard]] Json loaded() const { return write({}, true).add("done_reason", "load"); }

  const Model& model;
  bool chat;
  std::optional<Json> id;
  std::optional<std::vector<Token>> context;  ///< The prompt, if the reply is to carry it.

 private:
  [[nodiscard]] Json message(const Delta& delta) const;
  [[nodiscard]] Json write(const Delta& delta, bool done) const;
  [[nodiscard]] Json finish(const Delta& delta, const Outcome& outcome) const;

  size_t calls_ = 0;  // those that a stream has sent
};

/// Reads the keys that /api/generate and /api/chat share, and all that the route has left. `id`
/// gets the request's, if it has one.
Task read_shared(Fields& fields, const Model& model, std::optional<Json>& id);

/// In RFC 3339's form, in UTC.
std::string timestamp(std::chrono::system_clock::time_point time);

}  // namespace cria::server::ollama
