# dockerd as an ordinary user, written by hand. Its container must still be privileged to make a user
# namespace, but a job's containers get that user's rights and not root's.
apiVersion: paddock.dev/v1alpha1
kind: RunnerPool
metadata: {name: rootless}
spec:
  organization: acme
  template:
    spec:
      # The user of dockerd's image, for the runner too, so that both own the socket and the workspace.
      securityContext: {runAsUser: 1000, runAsGroup: 1000}
      initContainers:
      # `container:` jobs mount the runner's Node from here.
      - name: externals
        image: ghcr.io/actions/actions-runner:latest
        command: [cp, -r, /home/runner/externals/., /externals]
        volumeMounts: [{name: externals, mountPath: /externals}]
      containers:
      - name: runner
        env:
        - {name: DOCKER_HOST, value: "unix:///docker/docker.sock"}
        - {name: RUNNER_WAIT_FOR_DOCKER_IN_SECONDS, value: "120"}
        volumeMounts: [{name: socket, mountPath: /docker}]
      - name: dind
        image: docker:dind-rootless
        args: [dockerd, "--host=unix:///docker/docker.sock"]
        securityContext: {privileged: true}
        volumeMounts:
        - {name: socket, mountPath: /docker}
        - {name: work, mountPath: /home/runner/_work}
        - {name: externals, mountPath: /home/runner/externals}
      volumes:
      - {name: socket, emptyDir: {}}
      - {name: externals, emptyDir: {}}
