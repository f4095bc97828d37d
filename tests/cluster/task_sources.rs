//! A task's source, from real git servers that demand credentials.

use crate::support::*;

/// Runs `script` in a new repository of `acme`, commits what it leaves, and returns the address and the commit.
pub async fn repository(name: &str, script: &str) -> (String, String) {
    let directory = testbed::cluster_directory().join("git").join(name);
    std::fs::create_dir_all(&directory).unwrap();
    let commit = "git add -A; git -c user.name=CI -c user.email=ci@example.com commit -qm work";
    let all = format!(
        "cd \"$0\"; export GIT_CONFIG_GLOBAL=/dev/null; commit() {{ {commit}; }}; git init -qb main\n{script}\ncommit; git rev-parse HEAD"
    );
    let ran = program("sh", &["-ec", &all, directory.to_str().unwrap()], "").await;
    assert_eq!(ran.code, 0, "{ran:?}");
    (format!("http://10.77.0.1/acme/{name}"), ran.out.trim().into())
}

#[test]
fn a_scheduled_task_fills_a_volume_from_a_private_repository_for_the_next_job() {
    scenario("warm", async |s| {
        let name = &s.namespace;
        // Saved on Windows, and not executable.
        let script = r"mkdir ci; printf '\357\273\277#!/bin/sh\r\necho $PADDOCK_REF $PADDOCK_COMMIT >/cache/next; mv /cache/next /cache/warmed\r\nenv; cat .git/config; grep -rs ghs_ /paddock* .git/[A-Z]*\r\nexit 0\r\n' >ci/warm.sh";
        let (url, commit) = repository(name, script).await;
        let volume = format!("volumes: [{{name: cache, hostPath: {{path: /run/{name}, type: DirectoryOrCreate}}}}]");
        let runner =
            "{name: runner, securityContext: {runAsUser: 0}, volumeMounts: [{name: cache, mountPath: /cache}]}";
        let pool = s.warm_pool(&format!("template: {{spec: {{{volume}, containers: [{runner}]}}}}")).await;
        let spec =
            format!("pool: build, source: {{url: '{url}', ref: main}}, script: ci/warm.sh, schedule: '@every 5s'");
        let task = s.task("warm", &spec).await;
        task.reaches("Succeeded", "Completed").await;
        s.task("warm", &format!("{spec}, suspend: true")).await;
        assert_eq!(pool.run("cat /cache/warmed").await.output(), format!("main {commit}\n"));

        let seen = task.log().await
            + &s.kubectl("get runnertasks,cronjobs,jobs,pods,events -o yaml").await
            + &controllers::log().await.unwrap();
        assert!(seen.contains(&format!("url = {url}")) && !seen.contains("ghs_"), "{seen}");
        eventually("the token has gone with the run", async || {
            s.get::<Value>("secret paddock-run-warm").await.map_or(Ok(()), |_| Err(String::new()))
        })
        .await;
    });
}

#[test]
fn any_ref_is_cloned_with_any_kind_of_credential_and_no_field_runs_anything() {
    scenario("clone", async |s| {
        let name = &s.namespace;
        let (library, _) = repository(&format!("{name}-lib"), "echo shared >file").await;
        let submodule = format!(
            "git -c protocol.file.allow=always submodule -q add ../{name}-lib lib; git config -f .gitmodules submodule.lib.url {library}"
        );
        let (url, _) = repository(
            name,
            &format!("echo one >file; commit; git tag v1; echo two >file; ln -s /bin/sh outside; {submodule}"),
        )
        .await;
        let first = program(
            "git",
            &[
                "-C",
                testbed::cluster_directory().join("git").join(name).to_str().unwrap(),
                "rev-parse",
                "--short",
                "v1",
            ],
            "",
        )
        .await
        .out;
        let token = s.order::<Credentials>(Order::NewPersonalToken).await.secret["token"].clone();
        s.store("token", &json!({"token": format!("{token}\r\n")})).await;
        s.store("password", &json!({"username": "me", "password": token})).await;
        s.store("wrong", &json!({"token": "glpat-wrong"})).await;
        s.pool("build", "suspend: true").await;

        let source = |more: &str| format!("pool: build, source: {{url: '{url}', {more}}}");
        let read = "command: [sh, -c, 'cat file lib/file 2>/dev/null; cat .git/shallow 2>/dev/null | wc -l']";
        for (task, more, expected) in [
            ("tag", "credentialSecretName: token, ref: v1".to_owned(), "one\n1\n"),
            ("commit", format!("credentialSecretName: password, ref: '{}'", first.trim()), "one\n0\n"),
            ("all", "credentialSecretName: token, depth: 0, submodules: true".into(), "two\nshared\n0\n"),
        ] {
            let task = s.task(task, &format!("{}, {read}", source(&more))).await;
            task.reaches("Succeeded", "Completed").await;
            assert!(task.log().await.contains(expected), "{}", task.log().await);
        }

        let mut failures = Vec::new();
        for (task, more, work, words) in [
            ("wrong", "credentialSecretName: wrong", read, "Authentication failed"),
            ("missing", "credentialSecretName: missing", read, "SecretNotFound"),
            // The minted token is for the one repository.
            ("narrow", "submodules: true", read, "-lib/' not found"),
            ("odd-ref", "ref: 'x;touch${IFS}owned'", read, "couldn't find remote ref x;touch${IFS}owned"),
            ("odd-script", "", "script: 'x; touch owned'", "has no file"),
            ("link", "", "script: outside", "has no file"),
        ] {
            failures.push((s.task(task, &format!("{}, {work}", source(more))).await, words));
        }
        for (task, words) in failures {
            assert!(!task.reaches("Error", words).await.to_string().contains("exitCode"));
        }
        for text in ["x; touch owned", "--upload-pack=touch owned", "../.."] {
            let refusal =
                s.try_task("a", &format!("{}, {read}", source(&format!("ref: '{text}'")))).await.err().unwrap();
            assert!(refusal.contains("RunnerTask") && refusal.contains("spec.source.ref"), "{refusal}");
        }
        for text in ["--upload-pack=touch owned", "../.."] {
            assert!(
                s.try_task("a", &format!("{}, script: '{text}'", source("")))
                    .await
                    .err()
                    .unwrap()
                    .contains("spec.script")
            );
        }
    });
}

#[test]
fn a_source_is_cloned_over_ssh_from_a_known_host_only() {
    scenario("ssh", async |s| {
        let script = "trap exit TERM; cd /tmp; for key in host user; do ssh-keygen -qt ed25519 -N '' -f $key; done
            git init -qb main app; echo by ssh >app/file; git -C app add file; git -C app -c user.name=CI -c user.email=ci@example.com commit -qm work
            /usr/sbin/sshd -De -f /dev/null -h /tmp/host -o AuthorizedKeysFile=/tmp/user.pub -o StrictModes=no & wait";
        let server = json!({"name": "sshd", "image": "testbed.invalid/git:1", "command": ["sh", "-ec", script], "readinessProbe": {"tcpSocket": {"port": 22}, "periodSeconds": 1}});
        s.run_pod("server", json!({"containers": [server]})).await;
        let address = s.kubectl("get pod server -o jsonpath={.status.podIP}").await;
        let key = s.kubectl("exec server -- cat /tmp/user").await.replace('\n', "\r\n");
        for (name, host_key, phase, words) in
            [("known", "host", "Succeeded", "Completed"), ("impostor", "user", "Error", "CloneFailed")]
        {
            let known_hosts =
                format!("{address} {}", s.kubectl(&format!("exec server -- cat /tmp/{host_key}.pub")).await);
            s.store(name, &json!({"ssh-privatekey": key.trim_end(), "known_hosts": known_hosts})).await;
            let spec = format!(
                "source: {{url: 'root@{address}:/tmp/app', credentialSecretName: {name}}}, command: [grep, by ssh, file]"
            );
            s.task(name, &spec).await.reaches(phase, words).await;
        }
    });
}
