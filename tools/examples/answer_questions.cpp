// Answers questions about text files, and cites the passages that it used:
//
//   answer_questions EMBEDDING_MODEL CHAT_MODEL FILE... < questions

#include <cria/engine.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <numeric>

namespace {

constexpr size_t kPassagesShown = 3;

struct Passage {
  std::string source;  // FILE:LINE
  std::string text;
  std::vector<float> vector{};
};

/// A passage is a paragraph.
void read_passages(const std::string& path, std::vector<Passage>& passages) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path);
  bool in_paragraph = false;
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) {
    if (!line.empty() && in_paragraph) passages.back().text += "\n" + line;
    if (!line.empty() && !in_paragraph)
      passages.push_back({path + ":" + std::to_string(number), line});
    in_paragraph = !line.empty();
  }
}

/// `role` is "query" or "document". A GGUF file has no prompts by those names.
std::vector<std::vector<float>> embed(cria::Engine& embedder, cria::EmbeddingRequest request,
                                      const std::string& role) {
  const std::optional<cria::EmbeddingInfo>& info = embedder.info().embedding;
  if (info && info->prompts.contains(role)) request.prompt_name = role;
  request.normalize = true;  // so that a dot product is a cosine
  request.truncate = true;
  return embedder.embed(request).vectors;
}

/// Moves the passages that are nearest to the question to the front, and returns those.
std::span<const Passage> retrieve(std::vector<Passage>& passages,
                                  const std::vector<float>& question) {
  const auto similarity = [&](const Passage& passage) {
    return std::inner_product(question.begin(), question.end(), passage.vector.begin(), 0.0F);
  };
  const auto count = static_cast<std::ptrdiff_t>(std::min(kPassagesShown, passages.size()));
  std::ranges::partial_sort(passages, passages.begin() + count, std::greater(), similarity);
  return {passages.begin(), passages.begin() + count};
}

void answer(cria::Engine& chat, const std::string& question, std::span<const Passage> found) {
  std::string context;
  std::string sources;
  for (size_t i = 0; i < found.size(); ++i) {
    const std::string label = "[" + std::to_string(i + 1) + "] ";
    context += label + found[i].text + "\n\n";
    sources += label + found[i].source + "\n";
  }
  cria::Request request;
  request.messages.resize(1);
  request.messages[0].role = "user";
  request.messages[0].content =
      context + "Answer from these passages alone, and cite them as [1].\n" + question;
  request.max_tokens = 200;
  request.sampling.temperature = 0;
  for (const cria::Delta& delta : chat.submit(request)) std::cout << delta.text << std::flush;
  std::cout << "\n\n" << sources << std::flush;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) throw std::runtime_error("give an embedding model, a chat model and text files");
  cria::Engine embedder(argv[1]);
  cria::Engine chat(argv[2]);

  std::vector<Passage> passages;
  for (int i = 3; i < argc; ++i) read_passages(argv[i], passages);
  cria::EmbeddingRequest all;
  for (const Passage& passage : passages) all.input.emplace_back(passage.text);
  auto vectors = embed(embedder, all, "document");
  for (size_t i = 0; i < passages.size(); ++i) passages[i].vector = std::move(vectors[i]);

  for (std::string question; std::getline(std::cin, question);) {
    if (question.empty()) continue;
    answer(chat, question, retrieve(passages, embed(embedder, {.input = {question}}, "query")[0]));
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
