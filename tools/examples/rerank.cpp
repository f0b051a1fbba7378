// Scores documents by how likely a chat model is to say that each answers a question.

#include <cria/engine.h>

#include <cmath>
#include <iostream>

int main(int argc, char** argv) try {
  cria::Engine engine(argc > 1 ? argv[1] : ".");
  const std::string query = "Where is Paris?";
  const std::vector<std::string> documents = {"Paris is the capital of France.", "Llamas hum."};

  std::vector<cria::Request> requests(documents.size());
  for (size_t i = 0; i < documents.size(); ++i) {
    requests[i].messages = {
        {.role = "system", .content = "Does the document answer the query? Say yes or no."},
        {.role = "user", .content = "<Query>: " + query + "\n<Document>: " + documents[i]}};
    requests[i].chat_template_kwargs = R"({"enable_thinking": false})";
    requests[i].continuations = {"yes", "no"};
  }
  for (const cria::Result& result : engine.generate(requests)) {
    if (result.error) throw cria::Error(*result.error);
    const float margin = result.choices[0].score.value_or(0) - result.choices[1].score.value_or(0);
    std::cout << 1 / (1 + std::exp(-margin)) << '\n';  // the share of yes
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
