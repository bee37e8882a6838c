# shellcheck shell=bash
# Bash completion for larderd, larder-cli and larder-advise. The words come from their --help.

# Each of these three takes a command that prints help.
_larder_flags() { "$@" 2>/dev/null | grep -oE '^ +(-\w, ?)?--[a-z-]+' | grep -oE -- '--.*'; }
_larder_commands() { "$@" 2>/dev/null | sed -nE 's/^  ([a-z]+).*/\1/p'; }
_larder_usage_flags() { "$@" 2>/dev/null | head -n 1 | grep -oE -- '--[a-z-]+'; }

_larder_offer() { mapfile -t COMPREPLY < <(compgen -W "$1" -- "${COMP_WORDS[COMP_CWORD]}"); }

_larder_program() {
  if [[ $2 == -* ]]; then _larder_offer "$(_larder_flags "${1/#\~/$HOME}" --help)"; fi
}

_larder_cli() {
  local program=${1/#\~/$HOME} commands word command=
  commands="help $(_larder_commands "$program" --help | tr '\n' ' ')"
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if [[ " $commands" == *" ${word,,} "* ]]; then
      command=${word,,}
      break
    fi
  done

  case $command/${3,,}/$2 in
    /-s/* | /--socket/* | /-n/* | /--database/* | /--timeout/*) ;;
    /*/-*) _larder_offer "$(_larder_flags "$program" --help)" ;;
    /* | help/*) _larder_offer "$commands" ;;
    advise/*/-*) _larder_offer "$(_larder_flags "$program" advise --help)" ;;
    config/config/*) _larder_offer "get set resetstat" ;;
    config/[gs]et/*)
      _larder_offer "$("${program%larder-cli}larderd" --help 2>/dev/null |
        sed -nE '/^Settings/,$ s/^  --([a-z-]+).*/\1/p')"
      ;;
    */--from/* | */--match/*) ;;
    */*/-*) _larder_offer "$(_larder_usage_flags "$program" help "$command")" ;;
  esac
}

complete -o default -F _larder_program larderd larder-advise
complete -o default -F _larder_cli larder-cli
