#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tokenizer/chat/jinja/template.h"
#include "tokenizer/chat/reply_syntax.h"

namespace cria::chat {

/// OpenAI's clients send arguments as JSON text. What is not JSON stays the text that it is.
Value parsed_arguments(const Value& arguments, Budget& budget);

/// Under any of the names that clients use, or null.
const Value* reasoning_in(const Dict& message);

Dict without(const Dict& members, std::string_view unwanted);

/// A chat's messages as one template is given them. Each part of a message is an `Author` of its
/// own, so a rendering shows whose its bytes are, and which parts it has left out.
class Messages {
 public:
  struct Settings {
    /// For a template that expects a reply's reasoning where the model wrote it.
    const ReasoningSyntax* reasoning_in_content;
    /// The index of each message in the request, for errors, unless that is its own.
    std::span<const size_t> origins;
  };

  /// `messages` are dicts with a role. `chat_template` must outlive this. Throws Error.
  Messages(const Items& messages, const Template& chat_template, Budget& budget,
           Settings settings = {});

  /// Tries each `Form`. Throws Error, naming the message, rather than leave out a message or a call
  /// of a tool.
  [[nodiscard]] Text render_whole(const Dict& variables, Budget& budget) const;
  /// Renders the first form, and checks nothing.
  [[nodiscard]] Text render_as_sent(const Dict& variables, Budget& budget) const;

  /// Whether this is the text of the assistant or the system, and not of a user or a tool.
  [[nodiscard]] bool is_trusted(Author author) const;
  /// Whether it is the content or the reasoning of the last message, and that is trusted.
  [[nodiscard]] bool is_last_reply(Author author) const;
  [[nodiscard]] bool is_call(Author author) const;
  /// Such as "messages[2]".
  [[nodiscard]] std::string name_of(Author author) const;

 private:
  /// One way to give the messages to a template. Templates expect different things for the content
  /// of a turn that has no text, and for the arguments of a tool call.
  struct Form {
    enum class Blank { as_sent, none, absent, empty } blank = Blank::as_sent;
    bool arguments_as_text = false;
  };

  /// Text of a message that is traced apart: its content, its reasoning, one call, and so on.
  struct Part {
    size_t message = 0;
    std::string call;  ///< Its place in the message, if it is a call of a tool.
    bool is_trusted = false;
    bool is_needed = false;  ///< Whether its text, if it has any, has to reach the prompt.
    bool has_text = false;   ///< Other than white space.
  };

  struct Turn {
    Dict members;
    Dict calls_as_text;  ///< What replaces members for a template that wants arguments as text.
    Author content{};
  };

  Turn make_turn(const Dict& message, Budget& budget);
  void add_calls(const Value& key, const Value& calls, Turn& turn, Budget& budget);
  /// The call with its arguments as a value, and with them as JSON text.
  std::pair<Value, Value> make_call(const Value& call, const std::string& place, Budget& budget);
  Author add_part(Part part);
  /// A copy of `value` in which every string has this author, apart from what is `quoted`.
  Value written_by(Author author, const Value& value, Budget& budget);

  /// Those that differ for this chat, in the order in which they are tried.
  [[nodiscard]] std::vector<Form> forms() const;
  /// A message whose content is among the sorted `replaced` gets an ordinary word instead.
  [[nodiscard]] Text render(Form form, const std::vector<Author>& replaced, Dict variables,
                            Budget& budget) const;
  /// The parts that must reach the prompt and are not in `text`, sorted.
  [[nodiscard]] std::vector<Author> missing_from(const Text& text) const;
  /// The first of those that the template has no place for.
  [[nodiscard]] std::optional<Author> first_lost(const Text& text, Form form, const Dict& variables,
                                                 Budget& budget) const;

  [[nodiscard]] std::string place_of(size_t message) const;

  const Template& template_;
  Settings settings_;
  std::vector<Turn> turns_;
  std::vector<Part> parts_;
};

}  // namespace cria::chat
