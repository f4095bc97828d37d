# The images of the real node. `up` sets $bin and $scratch.

with_busybox() {
  install -D "$(command -v busybox)" "$1/bin/busybox"
  for applet in $(busybox --list | grep -vx busybox); do ln -s busybox "$1/bin/$applet"; done
  install -d --mode 1777 "$1/tmp"
}

# load ROOT NAME [flags of `crane mutate`...]
load() {
  scripts/pack-image "$1" "$2" "$scratch/image.tar" --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin "${@:3}"
  testbed load "$scratch/image.tar"
  keep "$2"
}

# For a second cluster, which needs these to run a task.
keep() {
  case $1 in */pause:1 | */runner:1 | */paddock:*) install -D "$scratch/image.tar" "$cluster/images/$(basename "${1%:*}").tar" ;; esac
}

load_base_images() {
  with_busybox "$scratch/busybox"
  load "$scratch/busybox" testbed.invalid/pause:1 --cmd sleep,2147483647
  load "$scratch/busybox" testbed.invalid/busybox:1 --cmd sh
  cp -a "$scratch/busybox" "$scratch/git"
  mkdir -p "$scratch"/git/{etc,run/sshd}
  printf '%s:*:%s:%s::/tmp:/bin/sh\n' root 0 0 sshd 74 74 runner 1001 1001 >"$scratch/git/etc/passwd"
  load "$scratch/git" testbed.invalid/git:1 --append "$tools/git.tar.gz"
  install "$tools/bin/crane" "$scratch/busybox/bin"
  load "$scratch/busybox" testbed.invalid/services:1 --append "$tools/services.tar.gz"
}

# Laid out like ghcr.io/actions/actions-runner, with the same user and variables, and no command.
load_runner_image() {
  local root=$scratch/runner runner=$scratch/runner/home/runner tag
  with_busybox "$root"
  install -d --mode 777 "$runner"
  install -D --strip "$bin/stand-in-runner" "$runner/bin/Runner.Listener"
  ln "$runner/bin/Runner.Listener" "$runner/bin/Runner.Worker"
  ln "$runner/bin/Runner.Listener" "$root/bin/flood"
  mkdir -p "$runner/externals/node20/bin" "$root/etc"
  printf '#!/bin/sh\necho "node from externals"\n' | install /dev/stdin "$runner/externals/node20/bin/node"
  printf '#!/bin/sh\nexec "$(dirname "$0")/bin/Runner.Listener" configure "$@"\n' >"$runner/config.sh"
  printf '#!/bin/sh\n"$(dirname "$0")/bin/Runner.Listener" run "$@"\nexit 0\n' >"$runner/run.sh"
  chmod +x "$runner"/*.sh
  printf 'root:x:0:0::/root:/bin/sh\nrunner:x:1001:1001::/home/runner:/bin/sh\n' >"$root/etc/passwd"
  # The second tag is for trying an image change.
  for tag in 1 2; do
    load "$root" testbed.invalid/runner:$tag --user runner --workdir /home/runner --env RUNNER_IMAGE_TAG=$tag \
      --env RUNNER_MANUALLY_TRAP_SIG=1 --env ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT=1
  done
  # Laid out like meows' image, whose commands for workflows leave files in /var/meows.
  cp -a "$root" "$scratch/meows"
  mv "$scratch/meows/home/runner" "$scratch/meows/runner"
  for step in started success failure cancelled; do
    printf '#!/bin/sh\ntouch /var/meows/%s\n' $step | install -D /dev/stdin "$scratch/meows/usr/local/bin/job-$step"
  done
  load "$scratch/meows" testbed.invalid/runner:meows --user 10000 --workdir /runner
  # The last has the agent in it, and the Docker client that GitHub's image has.
  install --strip "$bin/paddock-agent" "$root/bin"
  tar --extract --file "$tools/services.tar.gz" --directory "$root" --wildcards \
    ./usr/bin/docker ./lib ./lib64 './usr/lib*/ld-*' './usr/lib/*/libc.so*'
  load "$root" testbed.invalid/runner:full --user runner --workdir /home/runner
}

# load_paddock_image TAG
load_paddock_image() {
  local tag
  # The first tag is for trying an upgrade.
  for tag in next "$1"; do
    scripts/image "$bin" "testbed.invalid/paddock:$tag" "$scratch/image.tar"
    testbed load "$scratch/image.tar"
  done
  keep "testbed.invalid/paddock:$1"
}

load_release_image() {
  scripts/image "$PADDOCK_CACHE/release/bin" testbed.invalid/paddock:release "$scratch/image.tar"
  testbed load "$scratch/image.tar"
}
