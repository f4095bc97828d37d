//! The simulator against a client that we did not write: GitHub's own.

#![allow(clippy::unwrap_used)]

use testbed::{control::Fault, github::Simulator, scaleset_client};

#[tokio::test]
async fn githubs_client_takes_a_job_as_from_github_com_and_as_from_an_old_enterprise_server() {
    let (listener, simulator) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Simulator::start());
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, simulator.routes()).into_future());
    let order = async |order| simulator.obey(order);
    let (dotcom, old) = tokio::join!(
        scaleset_client::run(order, &url, "dotcom", &[]),
        scaleset_client::run(order, &url, "old", &[Fault::OldEnterpriseServer]),
    );
    let (dotcom, old) = (dotcom.unwrap(), old.unwrap());
    assert_eq!(dotcom.output, "assigned request 0\n");
    assert!(old.output.starts_with("acquired\nassigned request 1"), "{}", old.output);

    assert_eq!(scaleset_client::differences(&old.shapes, &old.shapes), [""; 0], "it uses every route");
    let unused = scaleset_client::differences(&dotcom.shapes, &dotcom.shapes);
    assert!(matches!(&unused[..], [route] if route.contains("acquirejobs")), "{unused:?}");
}
