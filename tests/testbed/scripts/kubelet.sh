# What makes a real node: containerd, a kubelet and kube-proxy.

pod_subnet() { echo "10.244.$((16 * ($1 - 1))).0/20"; }

start_proxy() {
  start kube-proxy --kubeconfig "$KUBECONFIG" --hostname-override "$1" --cluster-cidr 10.244.0.0/16 \
    --oom-score-adj=0 --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0
}

# Gives the node its own copies of the paths that a kubelet writes to.
isolate_files() {
  mount --make-rshared /
  mount -t tmpfs tmpfs /run
  # Every node has the store's volume, as if it were attached over a network.
  mkdir /run/store && mount --bind "$state/volume" /run/store
  # The kubelet reports the size of this file system as the node's disk. The pods' files stay on the real disk.
  mkdir -p /var/lib/kubelet
  mount -t tmpfs -o size=10T tmpfs /var/lib/kubelet
  for directory in /var/log /var/lib/cni /var/lib/kubelet/pods; do
    mkdir -p $directory "fs$directory"
    mount --bind "fs$directory" $directory
  done
  # A rootless dockerd needs this device, which udev opens to all users on an ordinary node.
  if [ -d /dev/net ]; then mount -t tmpfs tmpfs /dev/net && mknod --mode 666 /dev/net/tun c 10 200; fi
  # The kubelet insists on these machine-wide values, so it gets private copies.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    local copy
    copy=$(mktemp -p /run)
    echo "${setting#*=}" >"$copy"
    [ ! -e "/proc/sys/${setting%=*}" ] || mount --bind "$copy" "/proc/sys/${setting%=*}"
  done
}

# A stand-in's job uses little of what its pod requests. So the kubelet is shown a machine with 500 CPUs
# and 1 TiB of memory, and the pods can keep the requests that users get.
overcommit() {
  mount -t tmpfs tmpfs /sys/devices/system
  mkdir -p /sys/devices/system/cpu/cpu{0..499}
  echo 0-499 >/sys/devices/system/cpu/online
  sed 's/^MemTotal:.*/MemTotal: 1073741824 kB/' /proc/meminfo >/run/meminfo
  mount --bind /run/meminfo /proc/meminfo
}

# start_kubelet NUMBER ADDRESS: runs in a directory of the node's own.
start_kubelet() {
  local number=$1
  export CONTAINERD_ADDRESS=$PWD/containerd.sock
  hostname "node$number"
  mkdir -p cni
  # The MTU is that of an overlay network, which Docker's default does not fit.
  cat >cni/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true,
  "hairpinMode": true, "mtu": 1450, "ipam": {"type": "host-local", "subnet": "$(pod_subnet "$number")", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
  # The oom-score settings let it run without CAP_SYS_RESOURCE.
  cat >containerd.toml <<END
version = 2
root = "$PWD/containerd"
grpc = { address = "$CONTAINERD_ADDRESS" }
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "testbed.invalid/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = { bin_dir = "$TOOLS/cni", conf_dir = "$PWD/cni" }
# A scenario serves a registry here, with a certificate of its own.
registry.configs."$NODE_IP:5443".tls.insecure_skip_verify = true
END
  # The kubelet asks for no credentials, which is tolerable only on this closed network.
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$CONTAINERD_ADDRESS
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
clusterDNS: [$NODE_IP]
clusterDomain: cluster.local
maxPods: 500
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
# Without cgroupsPerQOS, in-place resizing crashes the kubelet when a pod with limits is force-deleted.
featureGates: {KubeletInUserNamespace: true, InPlacePodVerticalScaling: false}
END
  start containerd --config containerd.toml
  until ctr version >/dev/null 2>&1; do sleep 0.2; done
  start kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --node-ip "$2" --hostname-override "node$number"
  start_proxy "node$number"
}
