# The cluster as processes on this machine, for where there is no Docker engine. Sourced by scripts/cluster.
# scripts/node/init is the node; this file starts, stops and feeds it from outside.
# shellcheck shell=bash disable=SC2034

export NODE_ADDRESS=10.213.0.1
DNS_ADDRESS=$NODE_ADDRESS
NODE_INIT=toolbox-operator-node

# The first process inside the node's namespaces. The name guards against an id that has been reused.
node_pid() { pgrep --parent "$(cat "$STATE/launcher.pid")" --full "^$NODE_INIT"; }
node_runs() { node_pid >/dev/null 2>&1; }
node_address() { echo "$NODE_ADDRESS"; }

start_node() {
  local api_port
  api_port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
  write_credentials "$api_port"
  as_root env STATE="$STATE" API_PORT="$api_port" NODE_INIT=$NODE_INIT \
    setsid --fork "$ROOT/scripts/node/launch" </dev/null >"$STATE/node.log" 2>&1
  within 60 node_ctr version
  build_pause_image
  load_image localhost/toolbox-operator-pause:1
}

stop_node() {
  local pid
  if pid=$(node_pid 2>/dev/null); then
    # The kernel ends every process in a PID namespace with its first, and their mounts and network go too.
    as_root kill -KILL "$pid"
    within 60 test ! -e "/proc/$pid"
  fi
  as_root rm -rf "$STATE"
}

write_credentials() (
  cd "$STATE" || exit
  umask 077
  local token
  token=$(openssl rand -hex 24)
  echo "$token,developer,developer,system:masters" >tokens.csv
  openssl genpkey -algorithm RSA -out service-accounts.key 2>/dev/null
  openssl req -x509 -newkey rsa:2048 -noenc -days 365 -subj /CN=toolbox-operator -keyout api.key -out api.crt \
    -addext "subjectAltName=DNS:kubernetes.default.svc,IP:10.96.0.1,IP:$NODE_ADDRESS,IP:127.0.0.1" 2>/dev/null
  export TOKEN=$token CA
  CA=$(base64 --wrap=0 api.crt)
  PORT=$1 envsubst <"$ROOT/scripts/node/kubeconfig.yaml" >kubeconfig
  PORT=6443 envsubst <"$ROOT/scripts/node/kubeconfig.yaml" >kubeconfig-node
)

build_pause_image() {
  local container
  container=$(as_root buildah from scratch)
  as_root buildah copy --quiet "$container" "$(command -v busybox)" /sleep >/dev/null
  as_root buildah config --user 65535 --cmd '' --entrypoint '["/sleep", "inf"]' "$container"
  as_root buildah commit --quiet --rm --timestamp 0 "$container" localhost/toolbox-operator-pause:1 >/dev/null
}

node_ctr() { as_root ctr --address "$STATE/containerd.sock" --namespace k8s.io "$@"; }

image_id() { as_root buildah inspect --type image --format '{{.FromImageID}}' "$1"; }

load_image() {
  as_root buildah push --quiet "$1" "docker-archive:/dev/stdout:$1" | node_ctr images import - >/dev/null
}

stop_api() {
  touch "$STATE/kube-apiserver.held"
  as_root kill -KILL "$(pgrep --ns "$(node_pid)" --nslist pid --exact kube-apiserver)"
}

start_api() { rm -f "$STATE/kube-apiserver.held"; }
