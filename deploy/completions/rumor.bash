# shellcheck shell=bash
# bash completion for rumor. Commands and flags are read from its help.

_rumor() {
    local rumor=${1/#\~/$HOME} current=$2 previous=$3 command=${COMP_WORDS[1]} help words
    if [ "$COMP_CWORD" = 1 ]; then
        words="--help --version $("$rumor" --help |
            sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')"
    else
        help=$("$rumor" "$command" --help 2>/dev/null)
        [ "$previous" = = ] && previous=${COMP_WORDS[COMP_CWORD - 2]}
        case $help in
        *$'\n'"  $previous DIR "*) compopt -o dirnames 2>/dev/null ;;
        *$'\n'"  $previous HOST:PORT "*) words=$(compgen -A hostname) ;;
        *$'\n'"  $previous "[![:space:]]*) compopt -o default 2>/dev/null ;;
        *) words="--help $(sed -n 's/^  \(--[a-z-]*\) .*/\1/p' <<<"$help")"
            # Some commands take a path without a flag.
            [ -n "$current" ] && compopt -o default 2>/dev/null
            ;;
        esac
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}
complete -F _rumor rumor
