#compdef rumor
# zsh completion for rumor. Commands and flags are read from its help.

local rumor=${~words[1]} line action MATCH MBEGIN MEND
local -a specs match mbegin mend

if (( CURRENT == 2 )); then
    specs=(${(f)"$($rumor --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\)  */\1:/p')"})
    _describe command specs
    return
fi

for line in ${(f)"$($rumor $words[2] --help 2>/dev/null)"}; do
    [[ $line =~ '^  (--[a-z-]+) ([^ ]*) +(.*)' ]] || continue
    case $match[2] in
    DIR) action='_files -/' ;;
    HOST:PORT) action=_hosts ;;
    PATH | FILE | SPEC) action=_files ;;
    *) action=' ' ;;
    esac
    line="[${match[3]//(#m)[\[\]:\\]/\\$MATCH}]"
    if [[ -n $match[2] ]]; then
        specs+=("*$match[1]=$line:${match[2]//:/\\:}:$action")
    else
        specs+=("$match[1]$line")
    fi
done
shift words
(( CURRENT-- ))
_arguments $specs '--help[describe this command]' '*:path:_files'
