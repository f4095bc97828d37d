//! What idle pods fetch ahead of jobs, and the sample's registries.

use testbed::control::State;

use crate::{docker::WITH_CLIENT, support::*};

#[test]
fn an_actions_archive_is_downloaded_once_for_all_pods_and_no_job_can_change_it() {
    scenario("archives", async |s| {
        let (name, action) = (format!("actions/{}", s.namespace), format!("actions/{}@v1", s.namespace));
        let pool = s.warm_pool(&format!("{{replicas: 3, cache: {{actions: ['{action}', acme/private@v1]}}}}")).await;
        pool.event("CacheUnavailable", "acme/private@v1").await;
        let spoil = "for file in $ACTIONS_RUNNER_ACTION_ARCHIVE_CACHE/*/*.tar.gz; do echo spoilt >$file; done";
        let job = format!("steps: [{{uses: '{action}'}}, {{run: '{spoil}'}}]");
        for id in futures::future::join_all([&job; 4].map(|job| pool.queue_workflow(job))).await {
            let log = pool.passed(id).await.log;
            assert!(log.contains("from the archive cache") && log.contains(&format!("this is {name}")), "{log}");
        }
        let state: State = s.order(Order::State { label: Some(String::new()), account: Some(s.account()) }).await;
        assert_eq!(state.archive_downloads[&name], 1);
    });
}

#[test]
fn the_samples_registries_keep_images_and_layers_for_later_pods() {
    scenario("registries", async |s| {
        let serve = json!({"name": "a", "image": "testbed.invalid/services:1", "command": ["crane", "registry", "serve", "--address=:5000"],
            "readinessProbe": {"tcpSocket": {"port": 5000}, "periodSeconds": 1}});
        s.run_pod("hub", json!({"terminationGracePeriodSeconds": 0, "containers": [serve]})).await;
        let push = "tar -C / -cf /tmp/layer.tar bin/busybox && crane append -f /tmp/layer.tar -t localhost:5000/library/base:1 \
            && crane mutate --set-platform linux/$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/') localhost:5000/library/base:1";
        s.try_kubectl(&["exec", "hub", "--", "sh", "-c", push], "").await.unwrap();
        let hub = format!("http://{}:5000", s.kubectl("get pod hub -o jsonpath={.status.podIP}").await);

        // Debian's build of the same program has another name, and no file of settings. The testbed has no StorageClass.
        let debian = "image: testbed.invalid/services:1\n        command: [sh, -c, \"echo '{version: 0.1, http: {addr: \\\":5000\\\"}, \
            storage: {filesystem: {rootdirectory: /var/lib/registry}}}' >/tmp/config.yml; exec docker-registry serve /tmp/config.yml\"]";
        let sample = std::fs::read_to_string(checkout().join("config/samples/registries.yaml")).unwrap();
        let sample = sample
            .replace("image: registry:3", debian)
            .replace("https://registry-1.docker.io", &hub)
            .replace("persistentVolumeClaim: {claimName: mirror}", "emptyDir: {}")
            .replace("persistentVolumeClaim: {claimName: layers}", "emptyDir: {}")
            .replace("cpu: 100m", "cpu: 1")
            .replace("  docker:\n", "  suspend: true\n  cache: {images: ['base:1', 'missing:1']}\n  docker:\n");
        s.apply(&format!("{sample}      - {{{WITH_CLIENT}}}\n")).await;
        for name in ["mirror", "layers"] {
            let ask = format!("exec hub -- crane catalog --insecure {name}:5000");
            eventually("the registry answers", async || s.try_kubectl(&words(&ask), "").await).await;
        }
        let pool = Pool::new(s, "builds");
        pool.edit("{suspend: false, scaleDownDelay: 0s}").await;

        let build = r#"docker images --format 'has {{.Repository}}'
            printf 'FROM base:1\nRUN ["/bin/busybox", "dd", "if=/dev/urandom", "of=/built", "count=1"]\n' >Dockerfile
            docker pull --quiet layers:5000/app || true
            docker build --cache-from layers:5000/app --tag layers:5000/app .
            docker push --quiet layers:5000/app
            echo built $(docker run --rm layers:5000/app /bin/busybox md5sum /built)"#;
        let first = pool.passed(pool.queue(build, 1).await[0]).await;
        let waiting = pool.settled().await.one("idle");
        s.kubectl("delete pod hub").await;
        s.kubectl(&format!("delete pod {waiting}")).await;
        let second = pool.passed(pool.queue(build, 1).await[0]).await;
        assert_eq!([cache::lines(&first, "has"), cache::lines(&second, "has")], [["base"]; 2], "{}", second.log);
        assert_eq!(cache::lines(&first, "built"), cache::lines(&second, "built"), "{}", second.log);
    });
}
