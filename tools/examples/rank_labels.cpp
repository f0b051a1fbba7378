// Ranks labels by how likely the model is to answer with each, for the price of one prompt.

#include <cria/engine.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <iostream>

int main(int argc, char** argv) try {
  cria::Engine engine(argc > 1 ? argv[1] : ".");
  cria::Request request;
  request.prompt =
      "Review: We loved it.\nSentiment: positive\n\n"
      "Review: Cold food and rude staff.\nSentiment:";
  request.continuations = {" positive", " negative", " neutral"};
  std::vector<cria::Choice> labels = engine.generate(request).choices;

  // If the labels hold little of the probability, the model would rather have said something else.
  double held = 0;
  for (const cria::Choice& label : labels) held += std::exp(label.score.value_or(-INFINITY));
  std::ranges::sort(labels, std::greater(), &cria::Choice::score);
  for (const cria::Choice& label : labels) {
    std::cout << std::exp(label.score.value_or(-INFINITY)) / held << label.text << '\n';
  }
  std::cout << "Together they hold " << 100 * held << "% of the model's probability.\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
