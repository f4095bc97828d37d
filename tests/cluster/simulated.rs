//! The simulated node, which the benchmarks and machines with no root depend on.

use crate::support::*;

#[test]
fn the_demo_runs_with_no_kubelet_and_says_what_it_skips() {
    scenario("simulated", async |s| {
        let make = async |target| {
            program(
                "env",
                &["FOR_SCENARIOS=", "NODE=simulated", &format!("TESTBED={}", s.namespace), "make", target],
                "",
            )
            .await
        };
        let demo = make("demo").await;
        make("down").await.into_result().unwrap();
        std::fs::remove_dir_all(checkout().join(format!(".testbed-{}", s.namespace))).unwrap();

        let said = demo.into_result().unwrap();
        assert_eq!([said.matches("JobSucceeded").count(), said.matches("JobFailed").count()], [3, 1], "{said}");
        assert!(said.contains("Skipped: the kubelet"), "{said}");
        std::fs::remove_dir_all(testbed::cache().join(format!("cluster-{}", s.namespace))).unwrap();
    });
}
