//! TLS for clients, under an application that verifies names.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::VALKEY_IMAGES;
use crate::harness::{Application, Cluster, Issuer, World, eventually, mentions, refusal};

crate::runner::cases! {
    shared: [
        it_is_turned_on_and_required_live,
        the_users_certificate_is_renewed_and_its_ca_replaced,
        client_certificates_in_replication_mode,
        cert_manager_is_asked,
        an_issuer_that_gives_no_root_and_no_inside_names,
    ],
    alone: [],
}

fn names(world: &World) -> Vec<String> {
    let domain = format!("{}.svc.{}", world.namespace, world.site.target.domain);
    ["db", "db-read", "*.db-nodes"].map(|name| format!("{name}.{domain}")).into()
}

/// Waits until status says that every node serves this certificate.
fn serves(cluster: &Cluster, fingerprint: &str) -> Result<()> {
    eventually(|| {
        let members = cluster.status()?.shards.into_iter().flat_map(|shard| shard.members);
        let served: Vec<_> =
            members.map(|member| member.certificate.map(|served| served.fingerprint)).collect();
        ensure!(
            served.iter().all(|served| served.as_deref() == Some(fingerprint)),
            "they serve {served:?}"
        );
        Ok(())
    })?;
    cluster.ready()
}

/// Has the application read the new CA while it is given the time to.
fn announced(cluster: &Cluster, application: &Application) -> Result<()> {
    eventually(|| mentions(&cluster.condition("Ready")?.message, &["Clients have until"]))?;
    application.never_failed()?;
    cluster.end_overlaps()
}

/// New links show what old ones hide. They resume, so no write fails.
fn relinks(cluster: &Cluster, cli: &[&str]) -> Result<()> {
    let replica = cluster.replica(0)?;
    cluster.cli(&replica, &[cli, &["client", "kill", "type", "master"]].concat())?;
    eventually(|| {
        mentions(
            &cluster.cli(&replica, &[cli, &["info", "replication"]].concat())?,
            &["master_link_status:up"],
        )
    })
}

const WITH_TLS: &[&str] = &["--tls", "--cacert", "/run/valkey/ca.crt", "-p", "6380"];

fn it_is_turned_on_and_required_live(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 2, "image": VALKEY_IMAGES[0]}))?;
    let pods = cluster.pod_uids()?;
    cluster.patch(json!({"tls": {}}))?;
    cluster.ready()?;
    let (application, key) = (cluster.application("db")?, cluster.key_in(1)?);
    let redirect =
        refusal(cluster.cli(&cluster.primary(0)?, &[WITH_TLS, &["get", &key]].concat()))?;
    mentions(
        &redirect,
        &[&format!("{}.db-nodes.{}", cluster.primary(1)?, world.namespace), ":6380"],
    )?;
    writer.lost_nothing()?;

    cluster.patch(json!({"tls": {"required": true}}))?;
    cluster.ready()?;
    mentions(&refusal(cluster.cli("db-0-0", &["ping"]))?, &["Connection refused"])?;
    assert_eq!(world.field("service/db", ".spec.ports[*].port")?, "6380");
    assert!(world.secret("db", "uri")?.starts_with("rediss://"));
    assert!(
        !cluster
            .cli(&cluster.primary(0)?, &[WITH_TLS, &["client", "list"]].concat())?
            .contains(":6379 ")
    );

    let old = world.secret("db", "ca.crt")?;
    cluster.request("rotate", "_authority")?;
    announced(&cluster, &application)?;
    cluster.ready()?;
    assert!(!world.secret("db", "ca.crt")?.contains(&old));
    relinks(&cluster, WITH_TLS)?;
    cluster.cli("db-0-0", &[WITH_TLS, &["-c", "set", &key, "1"]].concat())?;
    application.never_failed()?;

    cluster.patch(json!({"tls": null}))?;
    cluster.whole()?;
    assert_eq!(cluster.pod_uids()?, pods);
    writer.lost_nothing()
}

fn the_users_certificate_is_renewed_and_its_ca_replaced(world: &World) -> Result<()> {
    let (issuer, names) = (Issuer::new("first")?, names(world));
    let (files, fingerprint) = issuer.issue(&names, 10)?;
    world.store("mine", &files)?;
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 2, "tls": {"secretName": "mine"}}))?;
    serves(&cluster, &fingerprint)?;
    cluster.expect("Warning", "CertificateExpiring", &[])?;
    let (application, pods) = (cluster.application("db")?, cluster.pod_uids()?);

    let (renewed, renewed_fingerprint) = issuer.issue(&names, 80)?;
    let with = |key: &str, value: &Value| {
        let mut files = renewed.clone();
        files[key] = value.clone();
        files
    };
    let flaws = [
        (with("tls.key", &files["tls.key"]), "is not the key"),
        (with("ca.crt", &json!("")), "has no ca.crt"),
        (issuer.issue(&names, -1)?.0, "expired on"),
        (issuer.issue(&names[..1], 80)?.0, "lacks the names db-0-0.db-nodes"),
    ];
    for (flawed, words) in flaws {
        world.store("mine", &flawed)?;
        cluster.expect("Stalled", "CertificateUnusable", &["Secret mine", words])?;
    }
    let untidy = format!(
        "subject=db\n{}\nand its issuer\n{}",
        renewed["tls.crt"].as_str().unwrap_or_default(),
        renewed["ca.crt"].as_str().unwrap_or_default()
    );
    world.store("mine", &with("tls.crt", &json!(untidy.replace('\n', "\r\n"))))?;
    serves(&cluster, &renewed_fingerprint)?;
    cluster.has_no_other_warning()?;
    cluster.patch(json!({"externalAccess": {"type": "NodePort"}}))?;
    cluster.expect("Stalled", "CertificateUnusable", &["no node announces"])?;
    application.never_failed()?;
    cluster.patch(json!({"externalAccess": null}))?;

    let (files, fingerprint) = Issuer::new("second")?.issue(&names, 80)?;
    world.store("mine", &files)?;
    announced(&cluster, &application)?;
    serves(&cluster, &fingerprint)?;
    relinks(&cluster, &[])?;
    application.never_failed()?;
    assert_eq!(cluster.pod_uids()?, pods);

    // The user's CA is trusted for servers alone, so the bus turns its certificates away.
    cluster.cli("db-0-0", &["config", "set", "loglevel", "verbose"])?;
    let as_node = [
        "--cert",
        "/run/valkey/server.crt",
        "--key",
        "/run/valkey/server.key",
        "-p",
        "16379",
        "ping",
    ];
    refusal(cluster.exec(
        "db-0-0",
        &[&["timeout", "5", "valkey-cli", "-e"], &WITH_TLS[..3], &as_node].concat(),
    ))?;
    eventually(|| mentions(&world.kubectl(&["logs", "db-0-0"])?, &["certificate verify failed"]))?;
    cluster.delete_pods(&[&cluster.primary(0)?])?;
    cluster.whole()?;
    writer.lost_nothing()
}

fn client_certificates_in_replication_mode(world: &World) -> Result<()> {
    let issuer = Issuer::new("ours")?;
    world.store("identity", &issuer.issue(&["application".to_owned()], 80)?.0)?;
    let cluster = world.create("db", json!({"mode": "Replication", "tls": {}}))?;
    cluster.ready()?;
    let (application, pods) = (cluster.application("db")?, cluster.pod_uids()?);
    mentions(
        &refusal(cluster.patch(json!({"tls": {"clientCaSecretName": "identity"}})))?,
        &["needs required"],
    )?;
    cluster.patch(json!({"tls": {"required": true, "clientCaSecretName": "misspelt"}}))?;
    cluster.expect("Stalled", "CertificateUnusable", &["Secret misspelt"])?;
    eventually(|| refusal(cluster.cli("db-0-0", &["ping"])))?;
    cluster.cli("db-0-0", &[WITH_TLS, &["ping"]].concat())?;
    cluster.patch(json!({"tls": {"required": true, "clientCaSecretName": "identity"}}))?;
    cluster.ready()?;
    refusal(cluster.cli("db-0-0", &[WITH_TLS, &["ping"]].concat()))?;
    application.never_failed()?;
    assert_eq!(cluster.pod_uids()?, pods);

    cluster.request("restart", "all")?;
    eventually(|| cluster.has_replaced(&pods))?;
    cluster.ready()
}

/// cert-manager itself cannot be pulled on every provider, so the case installs its kind and plays its part.
fn cert_manager_is_asked(world: &World) -> Result<()> {
    let cluster = world.create("db", json!({"mode": "Replication", "replicas": 0, "tls": {"issuerRef": {"name": "corp", "kind": "ClusterIssuer"}}}))?;
    cluster.expect("Stalled", "CertificateUnusable", &["needs cert-manager", "not installed"])?;
    world.install_kind("cert-manager.io", "Certificate")?;
    let asked: Value = serde_json::from_str(&eventually(|| {
        world.field("certificates.cert-manager.io/db", ".spec")
    })?)?;
    assert_eq!(asked["issuerRef"], json!({"name": "corp", "kind": "ClusterIssuer"}));
    let status = json!({"status": {"conditions": [{"type": "Ready", "status": "False", "message": "no such issuer"}]}});
    world.kubectl(&[
        "patch",
        "certificates.cert-manager.io/db",
        "--type=merge",
        "-p",
        &status.to_string(),
    ])?;
    cluster.expect("Stalled", "CertificateUnusable", &["no such issuer"])?;
    let (files, fingerprint) = Issuer::new("corp")?
        .issue(&serde_json::from_value::<Vec<String>>(asked["dnsNames"].clone())?, 80)?;
    world.store(asked["secretName"].as_str().unwrap_or_default(), &files)?;
    world.kubectl(&[
        "patch",
        "certificates.cert-manager.io/db",
        "--type=merge",
        "-p",
        r#"{"status": null}"#,
    ])?;
    serves(&cluster, &fingerprint)?;
    cluster.application("db")?;

    cluster.patch(json!({"tls": null}))?;
    eventually(|| {
        mentions(&refusal(world.field("certificates.cert-manager.io/db", ".spec"))?, &["not found"])
    })
}

/// As ACME does.
fn an_issuer_that_gives_no_root_and_no_inside_names(world: &World) -> Result<()> {
    let (mut files, fingerprint) = Issuer::new("public")?.issue(&["db.example.com".into()], 80)?;
    let root = files.as_object_mut().and_then(|files| files.remove("ca.crt"));
    world.store("issued", &files)?;
    world.store("root", &json!({"ca.crt": root}))?;
    let cluster = world.create("db", json!({"shards": 1, "tls": {"secretName": "issued"}}))?;
    cluster.expect("Stalled", "CertificateUnusable", &["no ca.crt", "spec.tls.caSecretName"])?;
    cluster.patch(json!({"tls": {"caSecretName": "root"}}))?;
    cluster.expect(
        "Stalled",
        "CertificateUnusable",
        &["lacks the names", "spec.tls.serverName"],
    )?;
    cluster.patch(json!({"tls": {"serverName": "db.example.com"}}))?;
    serves(&cluster, &fingerprint)?;
    cluster.whole()
}
