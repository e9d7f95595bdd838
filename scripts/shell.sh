# What every script here starts from: strict mode, the project's folders, and how to report.
# shellcheck shell=bash disable=SC2034
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export TOOLBOX_OPERATOR_CACHE=${TOOLBOX_OPERATOR_CACHE:-$HOME/.cache/toolbox-operator}
CACHE=$TOOLBOX_OPERATOR_CACHE
export PATH=$CACHE/kubectl/bin:$CACHE/cluster/bin:$PATH:/usr/sbin:/sbin

say() { echo "==> $*" >&2; }

fail() {
  echo "error: $*" >&2
  exit 1
}

# Prints the comment that opens the running script.
usage() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2
  exit 2
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo --preserve-env env "PATH=$PATH" "$@"; fi
}

docker_runs() { docker info >/dev/null 2>&1; }

# within SECONDS COMMAND...: repeats the command until it succeeds.
within() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    [ $SECONDS -lt $deadline ] || fail "timed out waiting for: $*"
    sleep 0.2
  done
}
