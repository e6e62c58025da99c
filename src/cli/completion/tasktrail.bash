# shellcheck shell=bash
# Completion for tasktrail. The program works out the answer: see src/cli/complete.h.

_tasktrail() {
    local program=${1/#\~\//$HOME/} answer line kept
    COMPREPLY=()
    if [[ $3 == *[\<\>] ]]; then
        answer=(files)
    else
        mapfile -t answer < <("$program" --complete-line "${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
    fi
    case ${answer[0]-} in
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
    programs)
        compopt -o filenames
        mapfile -t COMPREPLY < <(compgen -c -- "$2")
        ;;
    words)
        # Bash replaces only $2, which is what follows the word's last = or :.
        kept=${answer[1]%"$2"}
        for line in "${answer[@]:2}"; do
            line=${line%%$'\t'*}
            COMPREPLY+=("${line#"$kept"}")
        done
        ;;
    esac
}

complete -F _tasktrail tasktrail
