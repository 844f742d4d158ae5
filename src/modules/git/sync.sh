# shellcheck shell=sh disable=SC2154
# Brings a checkout to a version. The caller sets the variables, which are empty for "no".
# It prints the commit before and after, and then a word for each other thing that it changed.

set -e
fail() {
    printf '%s\n' "$1" >&2
    exit 1
}
before='' changed=''

refs=$(git ls-remote -- "$repo" HEAD "refs/heads/$version" "refs/tags/$version" "refs/tags/$version^{}")
commit_of() { printf '%s\n' "$refs" | while read -r commit ref; do [ "$ref" != "$1" ] || echo "$commit"; done; }
if [ "$version" = HEAD ]; then
    kind='head' target=$(commit_of HEAD)
elif target=$(commit_of "refs/heads/$version") && [ "$target" ]; then
    kind=branch
elif target=$(commit_of "refs/tags/$version") && [ "$target" ]; then
    kind=tag peeled=$(commit_of "refs/tags/$version^{}")
    target=${peeled:-$target}
else
    kind=commit target=$version
fi
moved() { fail "$version is no longer at $pinned, which this task was to check out; run it again"; }
# A bare repository has only its refs, and a fetch would move them.
if [ "$bare" ] && [ "$pinned" ] && [ $kind != head ] && [ "$target" != "$pinned" ]; then moved; fi

clone() {
    if [ "$bare" ]; then set -- --bare; else set -- --origin "$remote"; fi
    # A shallow clone may lack a commit that no ref names.
    if [ "$depth" ] && { [ $kind != commit ] || [ "$refspec" ]; }; then set -- "$@" --depth "$depth"; fi
    case $kind in branch | tag) [ -z "$depth$single_branch" ] || set -- "$@" --branch "$version" ;; esac
    mkdir -p "${dest%/*}/"
    git clone -q "$@" ${single_branch:+--single-branch} ${reference:+--reference "$reference"} \
        ${git_dir:+--separate-git-dir "$git_dir"} -- "$repo" "$dest"
    cd "$dest"
    if [ "$bare" ] && [ "$remote" != origin ]; then git remote add "$remote" "$repo"; fi
    [ -z "$refspec" ] || git fetch -q ${depth:+--depth "$depth"} "$remote" "$refspec"
}

# HEAD means the branch that is checked out, or else the remote's own.
choose_branch() {
    branch=''
    case $kind in
        branch) branch=$version ;;
        head)
            branch=$(git symbolic-ref -q HEAD || git symbolic-ref "refs/remotes/$remote/HEAD")
            branch=${branch#refs/heads/}
            branch=${branch#"refs/remotes/$remote/"}
            ;;
    esac
}

fetch() {
    if [ "$bare" ]; then
        set -- '+refs/heads/*:refs/heads/*' '+refs/tags/*:refs/tags/*'
    elif [ "$depth" ] && [ "$branch" ]; then
        set -- --depth "$depth" "+refs/heads/$branch:refs/remotes/$remote/$branch"
    elif [ "$depth" ] && [ $kind = tag ]; then
        set -- --depth "$depth" "+refs/tags/$version:refs/tags/$version"
    elif [ "$depth" ] && [ "$refspec" ]; then
        set -- --depth "$depth"
    else
        git fetch -q ${force:+--force} "$remote"
        set -- 'refs/tags/*:refs/tags/*' ${branch:+"+refs/heads/$branch:refs/remotes/$remote/$branch"}
    fi
    git fetch -q ${force:+--force} "$remote" "$@" ${refspec:+"$refspec"}
}

verify() {
    verb=verify-commit
    [ "$(git cat-file -t "$1")" != tag ] || verb=verify-tag
    said=$(git "$verb" --raw "$1" 2>&1) || fail "$version has no valid signature: $said"
    [ "$signers" ] || return 0
    signer=$(printf '%s\n' "$said" | sed -n 's/^\[GNUPG:\] VALIDSIG .* //p')
    case " $signers " in *" $signer "*) ;; *) fail "$version is signed by $signer, which is not in gpg_allowlist" ;; esac
}

if [ -e "$dest/${bare:+HEAD}" ] && { [ "$bare" ] || [ -e "$dest/.git" ]; }; then
    cd "$dest"
    before=$(git rev-parse HEAD)
    if [ "$update" ]; then
        if [ -z "$bare" ] && [ "$(git status --porcelain --untracked-files=no)" ]; then
            [ "$force" ] || fail "$dest has local changes; set force: true to discard them"
            git reset -q --hard HEAD
            changed="$changed files"
        fi
        if [ "$(git config "remote.$remote.url")" != "$repo" ]; then
            git remote set-url "$remote" "$repo"
            changed="$changed url"
        fi
        choose_branch
        if [ -z "$force$bare" ] && [ "$branch" ] &&
            [ "$(git rev-list -1 "refs/heads/$branch" --not --remotes --tags -- 2>/dev/null)" ]; then
            fail "$dest has unpushed commits; set force: true to discard them"
        fi
        fetch
    fi
elif [ "$may_clone" ]; then
    clone
    choose_branch
    update=1
else
    printf '\n%s\n' "$target"
    exit
fi

if [ "$update" ]; then
    revision=$version
    if [ "$branch" ] && [ -z "$bare" ]; then revision=refs/remotes/$remote/$branch; fi
    newest=$revision
    if [ "$pinned" ] && [ -z "$bare" ] && [ "$(git rev-parse "$revision^{commit}")" != "$pinned" ]; then
        git cat-file -e "$pinned" 2>/dev/null || git fetch -q ${depth:+--depth "$depth"} "$remote" "$pinned" || moved
        revision=$pinned
    fi
    [ -z "$verifies" ] || verify "$revision"
    if [ -z "$bare" ]; then
        git checkout -q ${force:+--force} ${branch:+-B "$branch"} "$revision" --
        if [ "$branch" ] && [ "$revision" != "$newest" ]; then git branch -q -u "$newest"; fi
        if [ "$recursive" ] && [ -e .gitmodules ]; then
            had=$(git submodule status --recursive)
            git submodule -q sync
            git submodule -q update --init --recursive ${tracks:+--remote} ${force:+--force}
            [ "$had" = "$(git submodule status --recursive)" ] || changed="$changed submodules"
        fi
    fi
fi

if [ "$archive" ]; then
    new=$(mktemp "$archive.XXXXXX")
    trap 'rm -f "$new"' EXIT
    revision=HEAD
    [ -z "$bare" ] || revision=$version
    git archive --format "$archive_format" ${archive_prefix:+--prefix "$archive_prefix"} "$revision" >"$new"
    if [ ! -e "$archive" ] || [ "$(sha256sum <"$new")" != "$(sha256sum <"$archive")" ]; then
        chmod '=rw' "$new"
        mv -f "$new" "$archive"
        changed="$changed archive"
    fi
fi
printf '%s\n%s\n%s\n' "$before" "$(git rev-parse HEAD)" "$changed"
