# Shared by the testbed's scripts.

scripts=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
checkout=$(readlink -f "$scripts/../../..")
export PADDOCK_CACHE=${PADDOCK_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/paddock}
tools=$PADDOCK_CACHE/tools
newest_kubernetes=1.34.3
# TESTBED names another testbed, beside the usual one.
cluster=$PADDOCK_CACHE/cluster${TESTBED:+-$TESTBED} home=$checkout/.testbed${TESTBED:+-$TESTBED}
export PATH=$home/bin:$tools/bin:$PATH:/usr/sbin:/sbin

# Never that of another testbed, which may be further along PATH.
testbed() { "$home/bin/testbed" "$@"; }

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2 && exit 1; }

# as_root REASON COMMAND...
as_root() {
  local reason=$1
  shift
  if [ "$(id -u)" = 0 ]; then
    "$@"
  else
    say "sudo is needed $reason"
    sudo -- "$@"
  fi
}

can_run_a_kubelet() {
  local probe='unshare --net --mount --pid --fork --mount-proc true && grep -q " cgroup2\? rw" /proc/mounts && [ -e /dev/loop-control ]'
  if [ "$(id -u)" != 0 ]; then
    command -v sudo >/dev/null || return 1
    sudo -n true 2>/dev/null || [ -t 0 ] || return 1
  fi
  as_root "for a real node; without it a simulated one is used" sh -c "{ $probe; } 2>/dev/null"
}

# Sets NODE, NODES and KUBERNETES, unless the user has. A testbed that is running keeps its own.
choose_node() {
  if testbed status >/dev/null 2>&1 && [ -f "$cluster/settings" ]; then . "$cluster/settings"; fi
  [ -n "${NODE:-}" ] || NODE=$(testbed status 2>/dev/null | grep -vx github) || true
  if [ -z "$NODE" ] && can_run_a_kubelet; then
    NODE=real
  elif [ -z "$NODE" ]; then
    say "this machine cannot run a kubelet, which needs root, namespaces, cgroups and loop devices; using the simulated node"
    NODE=simulated
  fi
  [[ $NODE =~ ^(real|simulated)$ ]] || die "NODE is $NODE; make it real or simulated"
  export NODE NODES=${NODES:-1} KUBERNETES=${KUBERNETES:-$newest_kubernetes}
  [[ $NODES =~ ^[1-9]$ ]] || die "NODES is $NODES; make it a number from 1 to 9"
  [ "$NODES" = 1 ] || [ "$NODE" = real ] || die "NODES=$NODES needs real kubelets, and so root, namespaces and cgroups"
}

# The release of Kubernetes that KUBERNETES names, with or without its last number.
kubernetes_release() {
  case ${KUBERNETES:=$newest_kubernetes} in
  1.30) echo 1.30.3 ;;
  "${newest_kubernetes%.*}") echo $newest_kubernetes ;;
  *) [[ $KUBERNETES =~ ^1\.[0-9]+\.[0-9]+$ ]] && echo "$KUBERNETES" || die "KUBERNETES is $KUBERNETES; make it 1.30, ${newest_kubernetes%.*} or a release such as 1.32.1" ;;
  esac
}

# The programs that a cluster is started with.
cluster_path() { echo "$tools/kubernetes-$(kubernetes_release):$tools/bin:$PATH"; }

# binaries PROFILE: where Cargo puts that profile's programs.
binaries() {
  local target
  target=$(cd "$checkout" && cargo metadata --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
  echo "$target/$(rustc --print host-tuple)/$1"
}
