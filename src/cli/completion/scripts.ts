// Each script passes the words up to the cursor to `tender __complete`, and knows no command itself. The answer's first
// line says whether files fit too, and each other is a word, a tab and what it means. No script evaluates any of it.
// A word that ends in ":" is unfinished, and gets no space after it.

const bash = String.raw`# Completion of tender for bash. Load it with: eval "$(tender completion bash)"
_tender() {
  # Bash splits words at ":" and "=" too, so those that no space parts are joined again.
  local rest=@{COMP_LINE:0:COMP_POINT} words=() part
  for part in "@{COMP_WORDS[@]:0:COMP_CWORD+1}"; do
    if [[ $rest == [[:space:]]* || @{#words[@]} == 0 ]]; then
      words+=('')
      rest=@{rest#"@{rest%%[![:space:]]*}"}
    fi
    words[@{#words[@]}-1]+=@{rest:0:@{#part}}
    rest=@{rest:@{#part}}
  done
  words=("@{words[@]//[\"\'\\]/}")

  # Only the end of the last word, $2, is replaced.
  local kept=@{words[@{#words[@]}-1]%"$2"} files word about
  COMPREPLY=()
  {
    read -r files
    while read -r word about; do COMPREPLY+=("@{word#"$kept"}"); done
  } < <(tender __complete -- "@{words[@]:1}" 2>/dev/null)

  if [[ $files == files && @{#COMPREPLY[@]} == 0 ]]; then
    compopt -o default 2>/dev/null
  elif [[ $files == files ]]; then
    while IFS= read -r word; do
      COMPREPLY+=("$word")
      compopt -o filenames 2>/dev/null
    done < <(compgen -f -- "$2")
  fi
  if [[ @{#COMPREPLY[@]} == 1 && $kept@{COMPREPLY[0]} == *: ]]; then compopt -o nospace 2>/dev/null; fi
}
complete -F _tender tender
`;

const zsh = String.raw`#compdef tender
# Completion of tender for zsh. After compinit, load it with: eval "$(tender completion zsh)"
_tender() {
  local -a lines finished unfinished
  local line word about result=1
  lines=("@{(@f)$(tender __complete -- "@{(@Q)words[2,CURRENT-1]}" "@{(Q)PREFIX}" 2>/dev/null)}")
  for line in "@{(@)lines[2,-1]}"; do
    word=@{line%%$'\t'*} about=@{line#*$'\t'}
    line=@{word//:/\\:}@{about:+:$about}
    if [[ $word == *: ]]; then unfinished+=("$line"); else finished+=("$line"); fi
  done
  _describe tender finished -- unfinished -S '' && result=0
  if [[ $lines[1] == files ]]; then
    compset -P 1 '--*='
    _files && result=0
  fi
  return result
}
if [[ $funcstack[1] == _tender ]]; then _tender "$@"; else compdef _tender tender; fi
`;

const fish = String.raw`# Completion of tender for fish. Load it with: tender completion fish | source
function __tender_complete
    set -l before (commandline -opc)
    set -l word (commandline -ct)
    set -l plain (string unescape -- "$word")
    set -e before[1]
    set -l lines (tender __complete -- $before "$plain" 2>/dev/null)
    if test "$lines[1]" = files
        set -l flag (string match -r -- '^--[^=]+=' "$word")
        printf '%s\n' "$flag"(__fish_complete_path (string replace -r -- '^--[^=]+=' '' "$word"))
    end
    set -e lines[1]
    string join \n -- $lines
end
complete -c tender -e
complete -c tender -f -a '(__tender_complete)'
`;

/** A template cannot hold the shell's own "$" before a brace, which is therefore written "@" above. */
const restored = (script: string) => script.replaceAll('@{', () => '${');

export const SCRIPTS = { bash: restored(bash), zsh: restored(zsh), fish };
