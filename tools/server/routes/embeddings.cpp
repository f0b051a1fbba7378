// OpenAI's route for embeddings, and Ollama's two.

#include <openssl/evp.h>

#include <bit>
#include <utility>

#include "cria/json.h"
#include "tools/server/route.h"

namespace cria::server {
namespace {

Json floats_json(const std::vector<float>& vector) {
  Json values = Json::array();
  for (const float value : vector) values.push(value);
  return values;
}

/// Of the values as little-endian float32.
Json base64_json(const std::vector<float>& vector) {
  static_assert(std::endian::native == std::endian::little);
  const size_t bytes = vector.size() * sizeof(float);
  std::string text((bytes + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(vector.data()), static_cast<int>(bytes));
  return text;
}

/// No API has a key of its own for the inputs that were cut.
Json with_truncated(Json reply, const Embeddings& embeddings) {
  if (embeddings.truncated.empty()) return reply;
  Json indices = Json::array();
  for (const int index : embeddings.truncated) indices.push(index);
  reply.add("truncated", indices);
  return reply;
}

/// No API streams embeddings.
class EmbeddingWriter final : public Writer {
 public:
  explicit EmbeddingWriter(std::function<Json(const Outcome&)> write) : write_(std::move(write)) {}

  Json whole(const Outcome& outcome) override {
    return with_truncated(write_(outcome), outcome.embeddings);
  }
  std::vector<Json> part(size_t, const Delta&) override { return {}; }
  std::vector<Json> end(const Outcome&) override { return {}; }

 private:
  std::function<Json(const Outcome&)> write_;
};

const Model& embedder_of(const Model& model) {
  if (model.embedder != nullptr) return *model.embedder;
  throw HttpError(404, "model_not_found",
                  "this server has no embedding model; start it with --embedding-model");
}

/// Reads the fields that are left as cria's own keys. Both APIs promise vectors of length 1.
Task embedding_task(Fields& fields, std::function<Json(const Outcome&)> write) {
  fields.drop_nulls();
  if (!fields.has("normalize")) fields.set("normalize", true);
  Task task;
  task.embedding = json::parse_embedding_request(fields.json().text());
  task.writer = std::make_unique<EmbeddingWriter>(std::move(write));
  return task;
}

TaskOrReply read_openai_embeddings(Fields fields, const Model& model) {
  const Model& embedder = embedder_of(model);
  const auto format = fields.take<std::string_view>("encoding_format").value_or("float");
  if (format != "float" && format != "base64") {
    fields.fail("encoding_format", R"(must be "float" or "base64")");
  }
  fields.ignore({"model"});
  // vLLM's.
  if (fields.holds("truncate_prompt_tokens", -1)) {
    fields.translate("truncate_prompt_tokens", "truncate", true);
  }
  fields.refuse("truncate_prompt_tokens", {-1});
  fields.refuse("add_special_tokens", {true});

  const auto spell = format == "float" ? floats_json : base64_json;
  return embedding_task(fields, [&embedder, spell](const Outcome& outcome) {
    Json data = Json::array();
    for (size_t index = 0; const std::vector<float>& vector : outcome.embeddings.vectors) {
      data.push(Json::object(
          {{"object", "embedding"}, {"index", index++}, {"embedding", spell(vector)}}));
    }
    const int64_t tokens = outcome.embeddings.prompt_tokens;
    return Json::object({{"object", "list"}, {"model", embedder.name}})
        .add("data", data)
        .add("usage", Json::object({{"prompt_tokens", tokens}, {"total_tokens", tokens}}));
  });
}

/// Ollama passes over the keys that it does not know, and cuts a long text unless told not to.
void follow_ollama(Fields& fields) {
  static const std::vector<std::string> known_keys = {"cache_salt",  "dimensions", "input",
                                                      "normalize",   "priority",   "prompt",
                                                      "prompt_name", "truncate"};
  fields.ignore_all_but(known_keys);
  if (fields.holds("dimensions", 0)) fields.take("dimensions");
  if (!fields.has("truncate")) fields.set("truncate", true);
}

TaskOrReply read_ollama_embed(Fields fields, const Model& model) {
  const auto write = [&embedder = embedder_of(model)](const Outcome& outcome) {
    Json vectors = Json::array();
    for (const auto& vector : outcome.embeddings.vectors) vectors.push(floats_json(vector));
    return Json::object({{"model", embedder.name}})
        .add("embeddings", vectors)
        .add("total_duration", outcome.to_end.count())
        .add("load_duration", 0)
        .add("prompt_eval_count", outcome.embeddings.prompt_tokens);
  };
  // An empty request is how clients ask for the model to be loaded.
  if (!fields.has("input") || fields.holds("input", "") ||
      fields.holds("input", boost::json::array())) {
    return write({});
  }
  follow_ollama(fields);
  return embedding_task(fields, write);
}

/// The older route, which takes one text as `prompt` and does not normalise.
TaskOrReply read_ollama_embeddings(Fields fields, const Model& model) {
  embedder_of(model);
  const std::string text = fields.take<std::string>("prompt").value_or("");
  if (text.empty()) return Json::object({{"embedding", Json::array()}});
  follow_ollama(fields);
  fields.set("input", text);
  if (!fields.has("normalize")) fields.set("normalize", false);
  return embedding_task(fields, [](const Outcome& outcome) {
    return Json::object({{"embedding", floats_json(outcome.embeddings.vectors.front())}});
  });
}

const AddRoute kEmbeddings({.method = "POST",
                            .path = "/v1/embeddings",
                            .read = read_openai_embeddings});
const AddRoute kEmbed({.method = "POST", .path = "/api/embed", .read = read_ollama_embed});
const AddRoute kEmbedOne({.method = "POST",
                          .path = "/api/embeddings",
                          .read = read_ollama_embeddings});

}  // namespace
}  // namespace cria::server
