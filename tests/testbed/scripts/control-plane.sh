# What both nodes start: the control plane of Kubernetes.

: "${ADMIN_TOKEN:?}" "${NODE_IP:?}" "${TOOLS:?}"
state=$PWD log=$PWD/../log NODES=${NODES:-1}
export KUBECONFIG=$state/kubeconfig
# Trades memory for much of the control plane's CPU time, which is what limits a small machine.
# The bounds keep 10,000 pods within 12 GiB.
export GOGC=400 GOMEMLIMIT=1536MiB
manager_flags=()

write_credentials() (
  umask 077
  local key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes)
  openssl req -x509 "${key[@]}" -keyout ca.key -out ca.crt -subj /CN=ca -days 365
  openssl req "${key[@]}" -keyout api.key -out api.csr -subj /CN=api
  echo "subjectAltName=IP:$NODE_IP,IP:127.0.0.1,IP:10.96.0.1" >api.ext
  openssl x509 -req -in api.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out api.crt -days 365 -extfile api.ext
  openssl req -x509 "${key[@]}" -keyout proxy-ca.key -out proxy-ca.crt -subj /CN=front-proxy-ca -days 365
  openssl req "${key[@]}" -keyout proxy.key -out proxy.csr -subj /CN=front-proxy-client
  echo extendedKeyUsage=clientAuth >proxy.ext
  openssl x509 -req -in proxy.csr -CA proxy-ca.crt -CAkey proxy-ca.key -CAcreateserial -out proxy.crt -days 365 -extfile proxy.ext
  openssl ecparam -name prime256v1 -genkey -noout -out sa.key
  echo "$ADMIN_TOKEN,admin,admin,system:masters" >tokens.csv
  cat >kubeconfig <<END
apiVersion: v1
kind: Config
clusters: [{name: local, cluster: {server: "https://$NODE_IP:6443", certificate-authority: $state/ca.crt}}]
users: [{name: admin, user: {token: "$ADMIN_TOKEN"}}]
contexts: [{name: local, context: {cluster: local, user: admin}}]
current-context: local
END
)

start() { "$@" >"$log/${1##*/}" 2>&1 </dev/null & }

# wait_for COMMAND...: gives up when standard input closes, which is how a start is called off.
wait_for() {
  until "$@" >/dev/null 2>&1; do
    read -r -t 0.2 || [ $? -gt 128 ] || exit 1
  done
}

# start_control_plane DATA-DIRECTORY [flags of the API server...]
start_control_plane() {
  write_credentials
  # The scenarios count the controller's requests here, and `testbed replay` counts any operator's.
  cat >audit.yaml <<END
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: Metadata, users: ["system:serviceaccount:paddock-system:paddock"], verbs: [create, update, patch, delete]}
- {level: None, resources: [{group: coordination.k8s.io}]}
- {level: Metadata, userGroups: ["system:serviceaccounts"], verbs: [create, update, patch, delete, deletecollection]}
END
  install --mode 644 /dev/null ../log/audit
  # etcd asks for no credentials, so it listens on files in this directory.
  start etcd --data-dir "$1" --listen-client-urls unix://etcd:0 --advertise-client-urls unix://etcd:0 \
    --listen-peer-urls unix://peers:0 --initial-advertise-peer-urls unix://peers:0 --initial-cluster default=unix://peers:0
  GOMEMLIMIT=5GiB start kube-apiserver --etcd-servers=unix://etcd:0 --advertise-address="$NODE_IP" "${@:2}" \
    --tls-cert-file=api.crt --tls-private-key-file=api.key --token-auth-file=tokens.csv \
    --authorization-mode=RBAC --service-account-key-file=sa.key --service-account-signing-key-file=sa.key \
    --service-account-issuer=https://kubernetes.default.svc --service-cluster-ip-range=10.96.0.0/16 \
    --proxy-client-cert-file=proxy.crt --proxy-client-key-file=proxy.key --requestheader-client-ca-file=proxy-ca.crt \
    --requestheader-allowed-names=front-proxy-client --requestheader-username-headers=X-Remote-User \
    --requestheader-group-headers=X-Remote-Group --requestheader-extra-headers-prefix=X-Remote-Extra- \
    --allow-privileged --kubelet-preferred-address-types=InternalIP \
    --enable-admission-plugins=OwnerReferencesPermissionEnforcement \
    --audit-policy-file=audit.yaml --audit-log-path=../log/audit --audit-log-maxsize=1000
  wait_for kubectl get --raw /readyz
  start kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port=0 \
    --service-account-private-key-file=sa.key --root-ca-file=ca.crt --pvclaimbinder-sync-period=2s "${manager_flags[@]}"
  start kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port=0
}

announce_ready() {
  for number in $(seq "$NODES"); do wait_for kubectl wait --for=condition=Ready "node/node$number" --timeout=1s; done
  wait_for kubectl get serviceaccount default
  touch ready
}
