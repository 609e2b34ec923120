# fish completion for rumor. Commands and flags are read from its help.

for line in (rumor --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\)  */\1 /p')
    set -l entry (string split --max 1 ' ' -- $line)
    complete -c rumor -n __fish_use_subcommand -f -a $entry[1] -d $entry[2]

    for help in (rumor $entry[1] --help)
        set -l flag (string match --regex -- '^  --([a-z-]+) (\S*) +(.*)' $help); or continue
        set -l value
        switch $flag[3]
            case ''
            case DIR
                set value -x -a '(__fish_complete_directories)'
            case HOST:PORT
                set value -x -a '(__fish_print_hostnames)'
            case PATH FILE SPEC
                set value -r -F
            case '*'
                set value -x
        end
        complete -c rumor -n "__fish_seen_subcommand_from $entry[1]" -l $flag[2] -d $flag[4] $value
    end
end
complete -c rumor -l help -d 'describe rumor or a command'
complete -c rumor -n __fish_use_subcommand -l version -d 'print the version'
