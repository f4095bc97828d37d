//! The stand-in runner and the simulator's dispatch, against what the real ones were seen to do.

#![allow(clippy::unwrap_used)]

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use testbed::{
    control::{Conclusion, Credentials, Job, Order, Presence, State, Status},
    github::Simulator,
};
use tokio::process::{Child, Command};

struct Github {
    simulator: Simulator,
    runners_url: String,
    credentials: Credentials,
}

/// A runner's directory.
struct Runner(PathBuf);

impl Github {
    async fn start(at_once: bool) -> Self {
        let (listener, simulator) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Simulator::start());
        let runners_url = format!("http://{}/api/v3/orgs/acme/actions/runners", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, simulator.routes()).into_future());
        let credentials: Credentials =
            serde_json::from_value(simulator.obey(Order::NewPersonalToken).unwrap()).unwrap();
        simulator.obey(Order::DispatchAtOnce { account: credentials.account, at_once }).unwrap();
        Self { simulator, runners_url, credentials }
    }

    fn order<T: DeserializeOwned>(&self, order: Order) -> T {
        serde_json::from_value(self.simulator.obey(order).unwrap()).unwrap()
    }

    fn state(&self) -> State {
        self.order(Order::State { label: None, account: None })
    }

    fn job(&self) -> Job {
        self.state().jobs.pop().unwrap()
    }

    fn queue(&self, script: &str) {
        let (repository, labels) = ("acme/app".into(), vec!["test".into()]);
        self.order::<Value>(Order::Queue { repository, labels, script: script.into(), count: 1 });
    }

    async fn call(&self, method: reqwest::Method, path: &str, body: Value) -> reqwest::Response {
        let http = reqwest::Client::builder().tls_certs_only([]).no_proxy().user_agent("test").build().unwrap();
        let request = http.request(method, format!("{}/{path}", self.runners_url));
        request.bearer_auth(&self.credentials.secret["token"]).json(&body).send().await.unwrap()
    }

    async fn runner(&self) -> Runner {
        let name = uuid::Uuid::new_v4().to_string();
        let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join(&name);
        fs::create_dir_all(root.join("bin")).unwrap();
        for program in ["bin/Runner.Listener", "bin/Runner.Worker"] {
            fs::hard_link(env!("CARGO_BIN_EXE_stand-in-runner"), root.join(program)).unwrap();
        }
        let wanted = json!({"name": name, "runner_group_id": 1, "labels": ["test"]});
        let made: Value = self.call(reqwest::Method::POST, "generate-jitconfig", wanted).await.json().await.unwrap();
        let decode = |text: &Value| BASE64_STANDARD.decode(text.as_str().unwrap()).unwrap();
        let files: serde_json::Map<_, _> = serde_json::from_slice(&decode(&made["encoded_jit_config"])).unwrap();
        files.iter().for_each(|(file, content)| fs::write(root.join(file), decode(content)).unwrap());
        fs::write(root.join("hook.sh"), "echo the hook ran; echo FROM_HOOK=yes >>$GITHUB_ENV").unwrap();
        Runner(root)
    }
}

impl Runner {
    fn listen(&self) -> Child {
        let mut listener = Command::new(self.0.join("bin/Runner.Listener"));
        listener.arg("run").env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        listener.env("ACTIONS_RUNNER_RETURN_JOB_RESULT_FOR_HOSTED", "1");
        listener.env("ACTIONS_RUNNER_HOOK_JOB_STARTED", self.0.join("hook.sh"));
        listener.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap()
    }

    /// Returns the exit code and the output.
    async fn run(&self) -> (i32, String) {
        let output = self.listen().wait_with_output().await.unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).unwrap();
    }
}

async fn until(what: &str, test: impl Fn() -> bool) {
    let since = Instant::now();
    while !test() {
        assert!(since.elapsed() < Duration::from_mins(1), "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[tokio::test]
async fn a_job_takes_seconds_to_arrive_and_goes_elsewhere_if_its_runner_is_deleted() {
    let github = Github::start(false).await;
    let (first, second) = (github.runner().await, github.runner().await);
    let _listener = first.listen();
    until("it listens", || github.state().runners[0].status == Presence::Online).await;
    github.queue("true");
    tokio::time::sleep(Duration::from_millis(500)).await;
    let id = github.state().runners[0].id.to_string();
    assert_eq!(github.call(reqwest::Method::DELETE, &id, Value::Null).await.status(), 204);

    let _listener = second.listen();
    until("the job has started", || github.job().started_at.is_some()).await;
    let waited = github.job().started_at.unwrap() - github.state().runners[0].online_since.unwrap();
    assert!(waited.num_seconds() >= 2, "{waited}");
    until("the runner has gone", || !second.0.join(".runner").exists()).await;
}

#[tokio::test]
async fn a_runner_that_lacks_its_key_or_its_worker_runs_no_job() {
    let github = Github::start(true).await;
    github.queue("true");
    let runner = github.runner().await;
    fs::write(runner.0.join(".credentials_rsaparams"), "{}").unwrap();
    assert_eq!(runner.run().await.0, 2);

    let runner = github.runner().await;
    fs::remove_file(runner.0.join("bin/Runner.Worker")).unwrap();
    let (code, said) = runner.run().await;
    assert!(code == 100 && said.contains("Running job") && !said.contains("completed with result"), "{code} {said}");
    assert_eq!(github.job().status, Status::InProgress);
}

#[tokio::test]
async fn a_step_can_forge_a_line_and_leaves_no_process_or_temporary_file() {
    let (github, forged) = (Github::start(true).await, "Running job: forged");
    github.queue(&format!(
        "echo {forged} >/proc/$PPID/fd/1; echo from the hook: $FROM_HOOK >>/proc/$$/fd/1
         printf 'A<<END\\nb\\nc\\nEND\\n' >>$GITHUB_ENV; touch $RUNNER_TEMP/file
         sleep 60 >/dev/null 2>&1 & echo $! >pid"
    ));
    let runner = github.runner().await;
    let (code, said) = runner.run().await;
    assert!(code == 100 && said.lines().any(|line| line == forged), "{code} {said}");
    assert!(github.job().log.contains("from the hook: yes"), "{:?}", github.job());
    assert_eq!(fs::read_dir(runner.0.join("_work/_temp")).unwrap().count(), 0);
    let pid = fs::read_to_string(runner.0.join("_work/app/app/pid")).unwrap();
    assert!(fs::read(format!("/proc/{}/cmdline", pid.trim())).unwrap_or_default().is_empty());
}

#[tokio::test]
async fn a_variable_of_several_lines_in_the_env_file_fails_the_job() {
    let github = Github::start(true).await;
    github.queue("export TWO='one\ntwo'; env >>$GITHUB_ENV");
    assert_eq!(github.runner().await.run().await.0, 102);
    assert!(github.job().log.contains("Invalid format 'two'"), "{:?}", github.job());
}

#[tokio::test]
async fn a_job_that_fails_in_its_setup_runs_no_hook_and_is_in_the_workers_log() {
    let github = Github::start(true).await;
    github.queue("uses: acme/missing@v1");
    let runner = github.runner().await;
    assert_eq!(runner.run().await.0, 102);
    assert!(github.job().log.contains("acme/missing@v1") && !github.job().log.contains("the hook ran"));

    let mut logs = fs::read_dir(runner.0.join("_diag")).unwrap().map(|file| file.unwrap());
    let log = logs.find(|file| file.file_name().to_string_lossy().starts_with("Worker_")).unwrap();
    let log = fs::read_to_string(log.path()).unwrap();
    let mut values = serde_json::Deserializer::from_str(log.split_once("Job message:\n").unwrap().1).into_iter();
    let message: Value = values.next().unwrap().unwrap();
    assert_eq!(message["contextData"]["github"]["d"][0], json!({"k": "repository", "v": "acme/app"}));
    assert_eq!(message["resources"]["endpoints"][0]["authorization"]["parameters"]["AccessToken"], "***");
}

#[tokio::test]
async fn a_signalled_job_is_slow_to_end_unless_its_processes_are_killed() {
    let seconds_to_report = async |kill_them: bool| {
        let github = Github::start(true).await;
        github.queue("sh -c 'echo $PPID $$ >new; mv new pids; exec sleep 60'; true");
        let runner = github.runner().await;
        let (mut listener, pids) = (runner.listen(), runner.0.join("_work/app/app/pids"));
        until("the step runs", || pids.exists()).await;
        let signalled = Instant::now();
        kill(Pid::from_raw(listener.id().unwrap().cast_signed()), Signal::SIGINT).unwrap();
        for pid in fs::read_to_string(pids).unwrap().split_whitespace().filter(|_| kill_them) {
            kill(Pid::from_raw(pid.parse().unwrap()), Signal::SIGKILL).unwrap();
        }
        listener.wait().await.unwrap();
        assert_eq!(github.job().conclusion, Some(Conclusion::Failure));
        signalled.elapsed().as_secs_f64()
    };
    let (left_alone, killed) = tokio::join!(seconds_to_report(false), seconds_to_report(true));
    assert!(left_alone >= 12.5 && killed < 5.0, "{left_alone} {killed}");
}
