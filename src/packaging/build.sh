#!/usr/bin/env bash
# build.sh FOLDER [deb|wheel]...: leaves the packages in FOLDER, by default both, and prints their paths.
# It works on a copy of the source, and fetches nothing.
set -euo pipefail
umask 022

root=$(readlink -f "$(dirname "$0")/../..")
version=$(sed -n "s/^  version: '\(.*\)',\$/\1/p" "$root/meson.build")

# Shows what a command printed only if it fails.
quietly() {
    "$@" >"$place/log" 2>&1 || {
        cat "$place/log" >&2
        return 1
    }
}

build_deb() {
    # Debian requires the field, and the project names no one.
    local maintainer="${DEBFULLNAME:-Unspecified} <${DEBEMAIL:-unspecified@tasktrail.invalid}>" control
    cp -R src/packaging/debian .
    control=$(<debian/control)
    printf '%s\n' "${control/@MAINTAINER@/"$maintainer"}" >debian/control
    printf 'tasktrail (%s) unstable; urgency=medium\n\n  * Built from the source of version %s.\n\n -- %s  %s\n' \
        "$version" "$version" "$maintainer" "$(date -uRd "@$SOURCE_DATE_EPOCH")" >debian/changelog
    DEB_BUILD_OPTIONS="noautodbgsym ${DEB_BUILD_OPTIONS:-}" quietly dpkg-buildpackage --build=binary --no-sign
    deliver ../*.deb
}

build_wheel() {
    # Debian's modules are visible only to Debian's interpreter.
    quietly /usr/bin/python3 -m build --wheel --no-isolation --outdir .. src/python
    deliver ../*.whl
}

deliver() {
    mv "$1" "$out/"
    echo "$out/${1##*/}"
}

kinds=("${@:2}")
((${#kinds[@]} > 0)) || kinds=(wheel deb)
for kind in "${kinds[@]}"; do
    if ! declare -F "build_$kind" >/dev/null; then
        echo "cannot build '$kind'; the kinds of package are deb and wheel" >&2
        exit 2
    fi
done
mkdir -p -- "${1:?name a folder for the packages}"
out=$(readlink -f -- "$1")

# The packages carry the date of the last commit.
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git -C "$root" log -1 --format=%ct 2>/dev/null || date +%s)}
place=$(mktemp -d)
trap 'rm -rf "$place"' EXIT
mkdir "$place/source"
tar -C "$root" --create --mode=u+rwX,go=rX --exclude=__pycache__ --exclude='*.egg-info' --exclude=src/python/build \
    archive audit docs mounts schemas session src meson.build meson_options.txt |
    tar -C "$place/source" --extract --no-same-owner --no-same-permissions
cd "$place/source"
for kind in "${kinds[@]}"; do
    echo "building the $kind" >&2
    "build_$kind"
done
