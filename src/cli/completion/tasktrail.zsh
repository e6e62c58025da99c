#compdef tasktrail
# The program works out the answer: see src/cli/complete.h.

local program=${${(Q)words[1]}/#\~\//$HOME/} line
local -a answer offers
answer=("${(@f)$("$program" --complete-line "${words[1,CURRENT-1]} $PREFIX" 2>/dev/null)}")

case $answer[1] in
files | folders)
    compset -P 1 '--[^=]##=' || compset -P '-[[:alpha:]]'
    if [[ $answer[1] == files ]]; then _files; else _files -/; fi
    ;;
programs) _command_names -e ;;
words)
    for line in "${(@)answer[3,-1]}"; do
        offers+=("${${${line//:/\\:}/$'\t'/:}%:}")
    done
    _describe tasktrail offers
    ;;
*) return 1 ;;
esac
