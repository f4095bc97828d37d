//! On the real node: GitHub's client against the store and against nginx, the store under load, and a million entries.

use serde::{Deserialize, Serialize};
use testbed::control::Job;

use crate::{
    meters::{mib, percentile},
    support::{cache::lines, controllers::HostPod, *},
};

/// The workspace is in memory, so that no disk hides a difference between the servers. Their files are in the kernel's cache.
const POOL: &str = "{cache: {}, workVolume: {emptyDir: {medium: Memory}}}";
const NGINX: &str = r#"daemon off; master_process off; pid /tmp/pid; events {}
    http {
      access_log off; sendfile on; client_max_body_size 0;
      client_body_temp_path /data/body; proxy_temp_path /tmp; fastcgi_temp_path /tmp; uwsgi_temp_path /tmp; scgi_temp_path /tmp;
      server {
        listen 8080; root /data; dav_methods PUT;
        location /twirp/ { return 200 '{"ok": true, "matched_key": "large", "signed_download_url": "http://$http_host/large"}'; }
      }
    }"#;
/// Every entry has the job's repository, ref and version, which is the hardest case. Each thousandth has one prefix.
const A_MILLION_MORE: &str = "PRAGMA busy_timeout = 60000; PRAGMA cache_size = -1000000;
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000000)
    INSERT INTO cache_entries SELECT lower(hex(randomblob(16))), repository_id, git_ref, version,
        printf('npm-%d-%064d', n % 1000, n), 1, namespace, pool, pod, repository, 0, 0, created_at - n, used_at - n, '[]'
    FROM numbers, (SELECT * FROM cache_entries WHERE name = 'large');
    PRAGMA wal_checkpoint(TRUNCATE); SELECT count(*) FROM cache_entries";

#[derive(Serialize, Deserialize)]
pub struct Findings {
    /// These four are medians. A restore also looks the entry up and unpacks it.
    pub restore_s: f64,
    pub nginx_restore_s: f64,
    pub download_s: f64,
    pub nginx_download_s: f64,
    pub peak_rss_mib: f64,
    /// These two are of the slowest kind of lookup.
    pub lookup_median_ms: f64,
    pub lookup_p99_ms: f64,
}

fn figure(job: &Job, word: &str, percent: usize) -> f64 {
    percentile(&Vec::from_iter(lines(job, word).into_iter().map(|text| text.parse().unwrap())), percent)
}

pub async fn measure(s: &Scenario) -> Findings {
    let start = r#"echo "$0" >/tmp/nginx.conf; exec nginx -e stderr -c /tmp/nginx.conf"#;
    let nginx = json!({"name": "a", "image": "testbed.invalid/nginx:1", "command": ["sh", "-c", start, NGINX],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}], "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1}});
    s.run_pod("nginx", json!({"containers": [nginx], "volumes": [{"name": "data", "emptyDir": {"medium": "Memory"}}]}))
        .await;
    let address = s.kubectl("get pod nginx -o jsonpath={.status.podIP}").await;
    let (pool, node) = (s.warm_pool(POOL).await, HostPod::start(s).await);
    let run = async |call: &str| pool.run_javascript(&format!("{}\nawait {call}", include_str!("cache.js"))).await;

    let compared = run(&format!("compare('http://{address}:8080/')")).await;
    run("crowd()").await;
    let of_store = "for pid in $(pidof paddock); do ! grep -q store /proc/$pid/cmdline || cat /proc/$pid/status; done";
    let peak_rss_mib = mib(&node.run(of_store, "").await, "VmHWM");

    let sqlite = testbed::cache().join("tools/bin/sqlite3");
    let counted = node
        .run(&format!(r#"nsenter -t 1 -m -- {} /run/store/paddock.db "$1""#, sqlite.display()), A_MILLION_MORE)
        .await;
    assert_eq!(counted.lines().last(), Some("1000006"));
    let looked_up = run("lookups()").await;
    let slowest = |percent| {
        let each = ["exact", "common", "rare", "absent"].map(|kind| figure(&looked_up, kind, percent));
        report(&format!("lookups at the {percent}th percentile"), &format!("{each:.1?} ms"));
        each.into_iter().fold(0.0, f64::max)
    };
    let seconds = |word| figure(&compared, word, 50) / 1000.0;
    Findings {
        restore_s: seconds("store-restore"),
        nginx_restore_s: seconds("nginx-restore"),
        download_s: seconds("store-download"),
        nginx_download_s: seconds("nginx-download"),
        peak_rss_mib,
        lookup_median_ms: slowest(50),
        lookup_p99_ms: slowest(99),
    }
}
