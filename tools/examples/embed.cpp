// Prints how near each of a few documents is to a question.

#include <cria/engine.h>

#include <iostream>
#include <numeric>

int main(int argc, char** argv) try {
  cria::Engine engine(argc > 1 ? argv[1] : ".");
  const cria::Embeddings documents = engine.embed(
      {.input = {"Paris is the capital of France.", "Llamas hum."}, .prompt_name = "document"});
  const std::vector<float> query =
      engine.embed({.input = {"Where is Paris?"}, .prompt_name = "query"}).vectors[0];
  for (const std::vector<float>& document : documents.vectors) {
    std::cout << std::inner_product(query.begin(), query.end(), document.begin(), 0.0) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
