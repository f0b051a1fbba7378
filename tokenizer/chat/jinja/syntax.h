#pragma once

#include <string>
#include <vector>

#include "tokenizer/chat/jinja/value.h"

namespace cria::chat {

struct Expression {
  /// Each comment gives the operands.
  enum class Kind {
    constant,
    variable,
    list,         ///< items...
    tuple,        ///< items...
    dict,         ///< key, value, key, value...
    attribute,    ///< object
    item,         ///< object, key
    slice,        ///< object, start, stop, step
    call,         ///< function, arguments...
    filter,       ///< input, arguments...
    test,         ///< input, arguments...
    keyword,      ///< the value of an argument that is given by name
    unpacked,     ///< a list of arguments after *, or a dict of them after **
    negative,     ///< number
    arithmetic,   ///< left, right
    comparison,   ///< left, then each `relation` of a chain such as a < b < c
    relation,     ///< right
    logical_not,  ///< condition
    logical_and,  ///< left, right
    logical_or,   ///< left, right
    conditional,  ///< if true, condition, if false
  };

  Kind kind = Kind::constant;
  int line = 0;
  int height = 1;
  std::string name;  ///< Of the variable, attribute, filter, test, keyword or operator.
  Value constant;
  std::vector<Expression> operands;
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  /// Each comment gives the expressions, then the blocks.
  enum class Kind {
    print,      ///< value
    branch,     ///< conditions...; a block for each, and perhaps one for else
    loop,       ///< target, items, condition; body, else
    set,        ///< target, value
    set_block,  ///< target, filters; body
    filter,     ///< filters; body
    with,       ///< target, value, target, value...; body
    macro,      ///< a `keyword` for each parameter, whose operand is its default; body
    exit_loop,
    next_item,
  };

  Kind kind = Kind::print;
  int line = 0;
  std::string name;  ///< Of the macro.
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
};

/// The variable by which a block's filters read what it wrote. No template can spell it.
inline constexpr std::string_view kBlockOutput = "the block's output";

}  // namespace cria::chat
