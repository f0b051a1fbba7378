// Each script asks the program at every Tab, as flags/completion.h describes. So a saved copy
// never goes stale, and no model's name is ever read as code.

#include "tools/cli/completion_scripts.h"

namespace cria::cli {
namespace {

constexpr std::string_view kBashScript = R"script(_cria() {
  local words lines line word
  # COMP_WORDS is also split at : and =. The x keeps a last word that is still empty.
  IFS=$' \t' read -a words <<<"${COMP_LINE:0:COMP_POINT}x"
  words[-1]=${words[-1]%x}
  mapfile -t lines < <("${words[0]/#\~/$HOME}" __complete "${words[@]:1}" 2>/dev/null)
  COMPREPLY=()
  if [[ ${lines[0]-} == files ]]; then
    compopt -o default
    return
  fi
  # Bash replaces only $2, the part after any : or =.
  local kept=${words[-1]%"${2//\\/}"}
  for line in "${lines[@]:1}"; do
    word=${line%%$'\t'*}
    printf -v word %q "${word#"$kept"}"
    COMPREPLY+=("$word")
  done
}
complete -F _cria cria
)script";

constexpr std::string_view kZshScript = R"script(#compdef cria
_cria() {
  local -a lines described
  local line program=${(Q)words[1]}
  lines=("${(@f)$("${program/#\~/$HOME}" __complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
  if [[ $lines[1] == files ]]; then
    compset -P '--[^=]#='
    _files
    return
  fi
  for line in "${(@)lines[2,-1]}"; do
    line=${${line//\\/\\\\}//:/\\:}
    described+=("${${line%$'\t'}/$'\t'/:}")
  done
  _describe cria described
}
if [[ $funcstack[1] == _cria ]]; then _cria "$@"; else compdef _cria cria; fi
)script";

constexpr std::string_view kFishScript = R"script(function __cria_complete
    set -l words (commandline --tokenize --current-process --cut-at-cursor)
    set -l typed (commandline --current-token --cut-at-cursor)
    set -l program (string replace --regex '^~' -- $HOME $words[1])
    set -l plain (string unescape -- "$typed")
    set -l lines ($program __complete $words[2..-1] "$plain" 2>/dev/null)
    if test "$lines[1]" = files
        __fish_complete_path "$typed"
    else
        string join \n -- $lines[2..-1]
    end
end
complete --command cria --no-files --arguments '(__cria_complete)'
)script";

}  // namespace

std::string_view completion_script(std::string_view shell) {
  return shell == "bash" ? kBashScript : shell == "zsh" ? kZshScript : kFishScript;
}

}  // namespace cria::cli
