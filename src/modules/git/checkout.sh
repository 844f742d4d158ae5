# shellcheck shell=sh disable=SC2154
# Describes the checkout in the current folder, for `version` and `remote`. It prints the commit, the
# branch and the URL, and then a word for each thing that an update would change or lose.

export GIT_OPTIONAL_LOCKS=0
git rev-parse HEAD || exit
branch=$(git symbolic-ref -q HEAD)
printf '%s\n' "$branch" "$(git config "remote.$remote.url")"
[ -e .git ] || exit 0

# A plan runs nothing that the checkout's settings name, and `git status` would run each filter.
list="git config -z --get-regexp '^filter\.' || :"
filters=$({
    eval "$list"
    [ ! -e .gitmodules ] || git -c core.fsmonitor= submodule -q foreach --recursive "$list"
} | tr '\n\0' '\t\n' | cut -f 1 | sed 's/\.[^.]*$//' | sort -u)
set -- -c core.fsmonitor=
while IFS= read -r filter; do
    case $filter in
        '') ;;
        *=*) echo unsure && exit ;;
        *) set -- "$@" -c "$filter.clean=" -c "$filter.process=" -c "$filter.required=false" ;;
    esac
done <<END
$filters
END

# Without its filter, a file looks edited once it has been touched.
git "$@" status --porcelain --untracked-files=no | cut -c 4- | while IFS= read -r name; do
    attribute=$(printf '%s\n' "$name" | git "$@" check-attr --stdin filter)
    if [ "$filters" ] && { [ -d "$name" ] || [ "${attribute##*: }" != unspecified ]; }; then
        echo unsure
    else
        echo changes && break
    fi
done
[ "$version" = HEAD ] || branch=refs/heads/$version
[ -z "$(git rev-list -1 "$branch" --not --remotes --tags -- 2>/dev/null)" ] || echo changes
[ ! -e .gitmodules ] || ! git "$@" submodule status --recursive | grep -q '^[^ ]' || echo submodules
