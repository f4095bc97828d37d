# The images of the real node. `up` provides $bin, $scratch, `digest` and `paddock_tag`.

with_busybox() {
  install -D "$(command -v busybox)" "$1/bin/busybox"
  for applet in $(busybox --list | grep -vx busybox); do ln -s busybox "$1/bin/$applet"; done
  install -d --mode 1777 "$1/tmp"
}

# load_images GROUP INPUT...: loads the images that `pack_GROUP_images` makes from these files. Packing is
# slow, so all testbeds share the archives, and a cluster that has them already is left alone.
load_images() {
  local shared=$PADDOCK_CACHE/images/${PROFILE:-dev}-$1 archives archive
  archives=$shared/$(digest "$scripts/images.sh" scripts/{image,pack-image} "${@:2}")
  [ "$(readlink "$cluster/images/$1")" != "$archives" ] || return 0
  mkdir -p "${shared%/*}" "$cluster/images"
  (
    flock 9
    [ ! -d "$archives" ] || exit 0
    rm -rf "$shared"
    packed=$shared/unfinished
    mkdir -p "$packed"
    "pack_$1_images"
    mv "$packed" "$archives"
  ) 9>"$shared.lock"
  for archive in "$archives"/*.tar; do testbed load "$archive"; done
  ln -sfn "$archives" "$cluster/images/$1"
}

# pack ROOT NAME:TAG [flags of `crane mutate`...]
pack() {
  scripts/pack-image "$1" "testbed.invalid/$2" "$packed/${2/:/-}.tar" --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin "${@:3}"
}

pack_base_images() {
  with_busybox "$scratch/busybox"
  pack "$scratch/busybox" pause:1 --cmd sleep,2147483647
  pack "$scratch/busybox" busybox:1 --cmd sh
  cp -a "$scratch/busybox" "$scratch/git"
  mkdir -p "$scratch"/git/{etc,run/sshd}
  printf '%s:*:%s:%s::/tmp:/bin/sh\n' root 0 0 sshd 74 74 runner 1001 1001 >"$scratch/git/etc/passwd"
  pack "$scratch/git" git:1 --append "$tools/git.tar.gz"
  pack_job_images
  cp -a "$scratch/git" "$scratch/buildkite"
  install -D "$tools/bin/buildkite-agent" "$scratch/buildkite/usr/local/bin/buildkite-agent"
  tar --extract --file "$tools/services.tar.gz" --directory "$scratch/buildkite" ./usr/bin/docker
  pack "$scratch/buildkite" buildkite:1 --append "$tools/git.tar.gz" --entrypoint buildkite-agent --cmd start
  install "$tools/bin/crane" "$scratch/busybox/bin"
  # The user for a rootless dockerd is that of docker:dind-rootless.
  mkdir -p "$scratch"/busybox/{etc,run,var}
  ln -s ../run "$scratch/busybox/var/run"
  printf '%s:*:%s:%s::/tmp:/bin/sh\n' root 0 0 rootless 1000 1000 >"$scratch/busybox/etc/passwd"
  echo rootless:100000:65536 | tee "$scratch/busybox/etc/subuid" >"$scratch/busybox/etc/subgid"
  pack "$scratch/busybox" services:1 --append "$tools/services.tar.gz"
}

# Images for `container:` and `services:`.
pack_job_images() {
  # One has no shell, and no file but its program.
  install -D "$(command -v busybox)" "$scratch/bare/bin/cat"
  pack "$scratch/bare" bare:1 --user 65532
  cp -a "$scratch/busybox" "$scratch/alpine"
  echo ID=alpine | install -D --mode 644 /dev/stdin "$scratch/alpine/etc/os-release"
  pack "$scratch/alpine" alpine:1 --user 4242:4242 --cmd 'sh,-c,trap exit TERM; httpd -f -h /etc & wait'
  # Like the official image, it sets up a database with POSTGRES_PASSWORD, and then serves it.
  cp -a "$scratch/git" "$scratch/postgres"
  install -d --mode 1777 "$scratch/postgres/var/run/postgresql"
  install -D /dev/stdin "$scratch/postgres/entrypoint" <<'END'
#!/bin/sh -e
echo "${POSTGRES_PASSWORD:-postgres}" >/tmp/password
initdb --no-sync --username=postgres --pwfile=/tmp/password --auth-local=trust --auth-host=password /tmp/data
echo 'host all all all password' >>/tmp/data/pg_hba.conf
exec "$@" -D /tmp/data
END
  local programs
  programs=$(tar --list --file "$tools/postgres.tar.gz" | sed -n 's|^\.\(.*\)/initdb$|\1|p')
  pack "$scratch/postgres" postgres:1 --append "$tools/postgres.tar.gz" --user 1001 --env "PATH=$programs:/bin" \
    --entrypoint /entrypoint --cmd postgres
}

# Laid out like ghcr.io/actions/actions-runner, with the same user and variables, and no command.
runner_settings=(--user runner --workdir /home/runner --env RUNNER_MANUALLY_TRAP_SIG=1 --env ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT=1)
with_runner() {
  local root=$1 runner=$1/home/runner
  with_busybox "$root"
  install -d --mode 777 "$runner"
  install -D --strip "$bin/stand-in-runner" "$runner/bin/Runner.Listener"
  ln "$runner/bin/Runner.Listener" "$runner/bin/Runner.Worker"
  ln "$runner/bin/Runner.Listener" "$root/bin/flood"
  mkdir -p "$runner/externals/node20/bin" "$root/etc"
  # The real program is elsewhere, so that pods which copy this directory stay quick.
  printf '#!/bin/sh\n[ $# = 0 ] || exec /usr/bin/node "$@"\necho "node from externals"\n' | install /dev/stdin "$runner/externals/node20/bin/node"
  printf '#!/bin/sh\necho "node for Alpine"\n' | install -D /dev/stdin "$runner/externals/node20_alpine/bin/node"
  printf '#!/bin/sh\nexec "$(dirname "$0")/bin/Runner.Listener" configure "$@"\n' >"$runner/config.sh"
  printf '#!/bin/sh\n"$(dirname "$0")/bin/Runner.Listener" run "$@"\nexit 0\n' >"$runner/run.sh"
  chmod +x "$runner"/*.sh
  # In GitHub's image the runner owns these.
  chmod 777 "$runner"/externals/*/bin
  printf 'root:x:0:0::/root:/bin/sh\nrunner:x:1001:1001::/home/runner:/bin/sh\n' >"$root/etc/passwd"
}

# The demo needs no image that is made from Debian's packages.
pack_demo_images() {
  with_busybox "$scratch/pause"
  pack "$scratch/pause" pause:1 --cmd sleep,2147483647
  with_runner "$scratch/demo"
  pack "$scratch/demo" runner:1 "${runner_settings[@]}"
}

pack_runner_images() {
  local root=$scratch/runner tag
  with_runner "$root"
  install -D --mode 644 "$tools/actions-cache.js" "$root/opt/actions-cache.js"
  # The second tag is for trying an image change. Those with no Node.js are small enough to push through a port-forward.
  for tag in 1 2; do
    local settings=("${runner_settings[@]}" --env RUNNER_IMAGE_TAG=$tag)
    pack "$root" runner:$tag "${settings[@]}" --append "$tools/node.tar.gz"
    pack "$root" runner:small-$tag "${settings[@]}"
  done
  # Laid out like meows' image, whose commands for workflows leave files in /var/meows.
  cp -a "$root" "$scratch/meows"
  mv "$scratch/meows/home/runner" "$scratch/meows/runner"
  for step in started success failure cancelled; do
    printf '#!/bin/sh\ntouch /var/meows/%s\n' $step | install -D /dev/stdin "$scratch/meows/usr/local/bin/job-$step"
  done
  pack "$scratch/meows" runner:meows --user 10000 --workdir /runner
  # Laid out like the default image of ARC's RunnerDeployments, and named like it.
  local old=$scratch/summerwind
  cp -a "$root" "$old"
  mv "$old/home/runner" "$old/runnertmp"
  mv "$old"/runnertmp/externals{,tmp}
  echo ImageOS=stand-in >"$old/etc/environment"
  for step in started completed; do
    printf 'for hook in /etc/arc/hooks/job-%s.d/*; do [ ! -x "$hook" ] || "$hook"; done\n' $step |
      install -D /dev/stdin "$old/etc/arc/hooks/job-$step.sh"
  done
  scripts/pack-image "$old" docker.io/summerwind/actions-runner:latest "$packed/summerwind.tar" --user runner --env PATH=/bin
  # The last has the agent in it, and the Docker client that GitHub's image has.
  install --strip "$bin/paddock-agent" "$root/bin"
  tar --extract --file "$tools/services.tar.gz" --directory "$root" --wildcards \
    ./usr/bin/docker ./lib ./lib64 './usr/lib*/ld-*' './usr/lib/*/libc.so*'
  pack "$root" runner:full --user runner --workdir /home/runner --append "$tools/node.tar.gz"
}

pack_paddock_images() {
  scripts/image "$bin" "testbed.invalid/paddock:$(paddock_tag)" "$packed/current.tar"
}

# The tag `next` is for trying an upgrade.
pack_next_images() {
  scripts/image "$bin" testbed.invalid/paddock:next "$packed/next.tar"
}

pack_nginx_images() {
  with_busybox "$scratch/nginx"
  pack "$scratch/nginx" nginx:1 --append "$tools/nginx.tar.gz" --user 1001
}

pack_release_images() {
  scripts/image "$PADDOCK_CACHE/release/bin" testbed.invalid/paddock:release "$packed/release.tar"
}
