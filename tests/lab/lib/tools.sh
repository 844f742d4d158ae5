# shellcheck shell=bash disable=SC2034
# Clients that only some tests need, from conda-forge. Each is fetched on first use.

# tool DIR HOST helm3|helm4|oc: puts that program into the host's /usr/local/bin.
cmd_tool() {
    (($# == 3)) || bad_usage
    local package program=${3%[0-9]}
    case $3 in
        helm[34]) package=kubernetes-helm=${3#helm} ;;
        oc) package=openshift-cli=4 ;;
        *) bad_usage ;;
    esac
    open_lab_host "$1" "$2"
    PARTS=$(readlink "$DIR/parts")
    (
        flock 9
        find_conda
        TOOL_PACKAGE=$package TOOL_PROGRAM=$program part tool "$package"
        on_host install /dev/stdin "/usr/local/bin/$program" <"$PARTS/tool/$program" 9>&-
    ) 9>"$CACHE/tool.lock"
}

build_tool() {
    "$CONDA" create --yes --prefix "$PWD/conda" --no-deps --override-channels --channel conda-forge "$TOOL_PACKAGE"
    install -m 755 "conda/bin/$TOOL_PROGRAM" .
    rm -rf conda
}
