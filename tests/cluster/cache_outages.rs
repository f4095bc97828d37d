//! Jobs that use the cache while the store dies, hangs or is full.

use crate::support::{cache::lines, controllers::HostPod, *};

/// Each script waits on the node for a moment in a transfer, and then acts on the store.
const IN_A_SAVE: &str =
    r#"until [ -n "$(find /proc/1/root/run/store/paddock-cache -name '*-2')" ]; do usleep 5000; done"#;
const IN_A_RESTORE: &str = "until ls -l /proc/$(store)/fd | grep -q paddock-cache/; do usleep 2000; done";

async fn signal_store(node: &HostPod<'_>, when: &str, signal: &str) {
    let store = "store() { for pid in $(pidof paddock); do ! grep -q store /proc/$pid/cmdline || echo $pid; done; }";
    node.run(&format!("{store}; {when}; kill -$1 $(store)"), signal).await;
}

async fn restart_store(s: &Scenario, node: &HostPod<'_>) {
    node.kill_store().await;
    s.says("cache stats", 0, "The whole cache").await;
}

#[test]
fn a_store_that_is_killed_hangs_or_is_full_fails_no_job_and_keeps_no_damaged_entry() {
    scenario_alone("cache-outages", async |s| {
        let (pool, node) = (s.warm_pool("cache: {}").await, HostPod::start(s).await);
        s.paddock("cache rm --all -A").await.into_result().unwrap();
        let (cut_short, ()) =
            tokio::join!(pool.run_javascript("await save('key', 200)"), signal_store(&node, IN_A_SAVE, "KILL"));
        assert!(
            lines(&cut_short, "refused") == ["key"] && cut_short.log.contains("has not saved"),
            "{}",
            cut_short.log
        );
        restart_store(s, &node).await;
        assert_eq!(node.run("ls /proc/1/root/run/store/paddock-cache", "").await, "");

        let saving = pool.run_javascript("await restore('key'); await save('key', 200)").await;
        assert_eq!((lines(&saving, "missed"), lines(&saving, "saved").len()), (vec!["key"], 1), "{}", saving.log);
        let (cut_short, ()) =
            tokio::join!(pool.run_javascript("await restore('key')"), signal_store(&node, IN_A_RESTORE, "KILL"));
        // The restore goes on if the store is back within the client's five seconds.
        let is_whole = lines(&cut_short, "restored") == lines(&saving, "saved");
        assert!(
            cut_short.log.contains("has failed") && (is_whole || lines(&cut_short, "missed") == ["key"]),
            "{}",
            cut_short.log
        );
        restart_store(s, &node).await;
        let interrupt = async {
            signal_store(&node, IN_A_RESTORE, "KILL").await;
            restart_store(s, &node).await;
        };
        let (resumed, ()) =
            tokio::join!(pool.run_javascript("await download('key'); await download('key')"), interrupt);
        let digests = lines(&resumed, "downloaded");
        assert!(resumed.log.contains("has failed") && digests[0] == digests[1], "{}", resumed.log);

        signal_store(&node, "true", "STOP").await;
        let began = std::time::Instant::now();
        let at_github = pool.run_javascript("await restore('key'); await save('key-2')").await;
        measured("a job with two calls to a store that hangs", began);
        assert!(at_github.results_calls.len() == 3 && at_github.log.contains("does not answer"), "{at_github:?}");
        restart_store(s, &node).await;
        let restoring = pool.run_javascript("await restore('key'); await restore('key-2', ['key'])").await;
        assert_eq!(lines(&restoring, "restored"), [lines(&saving, "saved"), lines(&at_github, "saved")].concat());

        s.says("cache rm key", 0, "Deleted").await;
        node.fill_store_volume().await;
        let full = pool.run_javascript("await save('third'); await restore('third')").await;
        node.free_store_volume().await;
        assert!(full.log.contains("is full") && lines(&full, "restored") == lines(&full, "saved"), "{}", full.log);
    });
}
