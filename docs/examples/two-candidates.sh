#!/usr/bin/env bash
# Tries two fixes for the failing test in leap/, promotes the one that works, and prints the trail.
# It needs tasktrail on PATH, and works on a temporary copy with a temporary store.
set -euo pipefail

place=$(mktemp -d)
trap 'chmod -R u+rwx "$place"; rm -rf "$place"' EXIT
cp -R "$(dirname "$0")/leap" "$place/leap"
cd "$place/leap"
export TASKTRAIL_STORE=$place/store

explain() {
    printf '\n# %s\n' "$*"
}

# Prints the call as one would type it, then makes it.
tasktrail() {
    local word line='$ tasktrail'
    for word in "$@"; do
        if [[ $word == *[^A-Za-z0-9_./:=-]* ]]; then line+=" \"$word\""; else line+=" $word"; fi
    done
    echo "$line"
    command tasktrail "$@"
}

# fails_with STATUS COMMAND...: any other status, such as tasktrail's own 125, ends the example.
fails_with() {
    local status=0
    "${@:2}" || status=$?
    ((status == $1))
}

explain "Open a session on the project. Its test fails."
tasktrail open fix --deadline 10m --exclude /test_leap
fails_with 2 tasktrail exec fix -- make test

explain "Candidate A works on a copy of its own. It mends 1900, and breaks 2000."
tasktrail branch fix A
tasktrail exec fix -b A -c "sed -i 's/% 4 == 0/& \&\& year % 100 != 0/' leap.c"
fails_with 2 tasktrail exec fix -b A -- make test
tasktrail checkpoint fix A -b A

explain "Candidate B starts afresh, and can read what A tried."
tasktrail branch fix B
tasktrail mount fix checkpoint A -b B
tasktrail exec fix -b B -c "sed 's/year % 100 != 0/(& || year % 400 == 0)/' /tmp/ic-candidate-A/leap.c > leap.c"
tasktrail exec fix -b B -- make test

explain "B passes. Only now does the project itself change."
tasktrail promote fix B
tasktrail diff fix base branch:main
tasktrail close fix

explain "The trail has every step, and can be checked and queried."
tasktrail log fix
tasktrail verify fix
tasktrail sql "SELECT branch, count(*) AS commands, sum(exit_code IS NOT 0) AS failed FROM commands GROUP BY branch"
