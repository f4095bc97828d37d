# Shared by the testbed's scripts.

scripts=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
checkout=$(readlink -f "$scripts/../../..")
export PADDOCK_CACHE=${PADDOCK_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/paddock}
tools=$PADDOCK_CACHE/tools
export PATH=$checkout/.testbed/bin:$tools/bin:$PATH:/usr/sbin:/sbin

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

# binaries PROFILE: where Cargo puts that profile's programs.
binaries() {
  local target
  target=$(cd "$checkout" && cargo metadata --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
  echo "$target/$(rustc --print host-tuple)/$1"
}
