#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cria::chat {

struct Lexeme {
  enum class Kind {
    text,  ///< Outside any tag, less the white space that the tags remove.
    start_print,
    start_block,
    end_tag,
    word,  ///< A name or a keyword.
    symbol,
    string,  ///< With its escapes replaced.
    integer,
    real,
    end,
  };

  Kind kind;
  std::string spelling;
  int line;
};

/// Splits a template as Jinja does with `trim_blocks` and `lstrip_blocks`. The last is an `end`.
std::vector<Lexeme> lex(std::string_view source);

}  // namespace cria::chat
