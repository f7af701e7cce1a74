//! Other operators' manifests.

use anyhow::Result;
use serde_json::{Value, json};

use crate::VALKEY_IMAGES;
use crate::harness::{
    Cluster, Issuer, OPERATOR_NAMESPACE, World, eventually, mentions, refusal, throughout,
};

crate::runner::cases! {
    shared: [their_manifests_apply_unchanged],
    alone: [],
}

const HYPERSPIKE: &str = "valkeys.hyperspike.io";
const VALKEY_IO: &str = "valkeyclusters.valkey.io";
const AMADEUS: &str = "redisclusters.redisoperator.k8s.io";

/// One case, because the controller and the kinds are the whole cluster's.
fn their_manifests_apply_unchanged(world: &World) -> Result<()> {
    world.install_kind("hyperspike.io", "Valkey")?;
    let with_status =
        json!([{"op": "add", "path": "/spec/versions/0/subresources", "value": {"status": {}}}]);
    world.kubectl(&["patch", "crd", HYPERSPIKE, "--type=json", "-p", &with_status.to_string()])?;
    let theirs = world.field(&format!("crd/{HYPERSPIKE}"), ".metadata.generation")?;
    let manifest = world.site.file("deploy/compat.yaml");
    world.site.kubectl("", &["apply", "-f", &manifest], "")?;
    let namespace = world.namespace.clone();
    world.afterwards(move |site| {
        site.kubectl("", &["delete", "-f", &manifest], "")?;
        // Their CRDs cannot be deleted while one of their resources owns a cluster.
        eventually(|| {
            site.kubectl(&namespace, &["delete", "vkc", "--all"], "")?;
            let kinds = ["delete", "crd", "--ignore-not-found", HYPERSPIKE, VALKEY_IO, AMADEUS];
            site.kubectl("", &kinds, "").map(drop)
        })
    });
    world.site.kubectl(
        OPERATOR_NAMESPACE,
        &["rollout", "status", "deployment/valkey-operator-compat", "--timeout=150s"],
        "",
    )?;
    assert_eq!(world.field(&format!("crd/{HYPERSPIKE}"), ".metadata.generation")?, theirs);

    world.allow_privileged_pods()?;
    world.visitor("visitor")?;
    world.kubectl(&["apply", "-f", &world.site.file("deploy/examples/compat")])?;
    hyperspike(world)?;
    let refused = refusal(world.kubectl(&["delete", "crd", VALKEY_IO, "--dry-run=server"]))?;
    mentions(&refused, &["still needs it"])?;
    valkey_io(world)?;
    amadeus(world)?;
    others_objects_are_left_alone(world)
}

fn shows(world: &World, object: &str, path: &str, words: &[&str]) -> Result<()> {
    eventually(|| mentions(&world.field(object, path)?, words))
}

fn visit(world: &World, arguments: &[&str]) -> Result<String> {
    world.kubectl(&[&["exec", "visitor", "--", "valkey-cli", "-e", "-c"], arguments].concat())
}

fn hyperspike(world: &World) -> Result<()> {
    let object = format!("{HYPERSPIKE}/stock");
    shows(world, &object, ".status.ready", &["true"])?;
    let password = world.secret("stock", "password")?;
    eventually(|| visit(world, &["-h", "stock-headless", "-a", &password, "set", "key", "kept"]))?;
    mentions(&refusal(visit(world, &["-h", "stock", "get", "key"]))?, &["NOAUTH"])?;
    world.kubectl(&["patch", &object, "--type=merge", "-p", r#"{"spec": {"nodes": 1}}"#])?;
    shows(world, "vkc/stock", ".status.shardCount", &["1"])?;
    assert_eq!(
        eventually(|| visit(world, &["-h", "stock", "-a", &password, "get", "key"]))?,
        "kept"
    );

    // An edit of what we own is undone, and the native resource goes with the foreign one.
    world.kubectl(&["patch", "vkc/stock", "--type=merge", "-p", r#"{"spec": {"replicas": 3}}"#])?;
    shows(world, "vkc/stock", ".spec.replicas", &["0"])?;
    world.kubectl(&[
        "patch",
        "service/stock-headless",
        "-p",
        r#"{"spec": {"selector": {"valkey-operator.rs/cluster": "other"}}}"#,
    ])?;
    shows(world, "service/stock-headless", ".spec.selector", &["stock"])?;
    world.kubectl(&["delete", &object])?;
    world
        .kubectl(&["wait", "--for=delete", "vkc/stock", "service/stock-headless", "--timeout=120s"])
        .map(drop)
}

fn valkey_io(world: &World) -> Result<()> {
    let object = format!("{VALKEY_IO}/baskets");
    shows(
        world,
        &object,
        ".status",
        &["\"state\":\"Ready\"", "\"readyShards\":1", "TopologyComplete"],
    )?;
    eventually(|| visit(world, &["-h", "valkey-baskets", "set", "key", "kept"]))?;
    let version = world.field(&object, ".metadata.resourceVersion")?;
    throughout(2, || mentions(&world.field(&object, ".metadata.resourceVersion")?, &[&version]))?;

    let patch = |spec: Value| {
        world.kubectl(&["patch", &object, "--type=merge", "-p", &json!({"spec": spec}).to_string()])
    };
    patch(json!({"replicas": 0, "users": [{"name": "app", "nopass": true}]}))?;
    shows(
        world,
        &object,
        ".status",
        &["Degraded", "Untranslatable", "spec.users.0 takes any password"],
    )?;
    assert_eq!(world.field("vkc/baskets", ".spec.replicas")?, "1");

    // The oldest spelling of TLS, with a certificate that has only the name which that operator asks for.
    let (files, _) = Issuer::new("theirs")?
        .issue(&[format!("valkey-baskets.{}.svc.cluster.local", world.namespace)], 80)?;
    world.store("certificate", &files)?;
    world.store("baskets-users", &json!({"app": "secret"}))?;
    let user =
        json!({"name": "app", "commands": {"allow": ["@read"]}, "keys": {"readWrite": ["*"]}});
    patch(
        json!({"replicas": 1, "users": [user], "tls": {"certificate": {"secretName": "certificate"}}}),
    )?;
    shows(world, &object, ".status.message", &["Clients have until"])?;
    Cluster { world, name: "baskets".into() }.end_overlaps()?;
    shows(world, &object, ".status.state", &["Ready"])?;
    for service in ["valkey-baskets", "baskets"] {
        assert_eq!(
            eventually(|| visit(
                world,
                &[
                    "-h",
                    service,
                    "--tls",
                    "--insecure",
                    "--user",
                    "app",
                    "--pass",
                    "secret",
                    "get",
                    "key"
                ]
            ))?,
            "kept"
        );
        refusal(visit(world, &["-h", service, "get", "key"]))?;
    }
    Ok(())
}

fn amadeus(world: &World) -> Result<()> {
    let object = format!("{AMADEUS}/prices");
    shows(
        world,
        &object,
        ".status.Cluster",
        &["\"status\":\"OK\"", "\"numberOfMaster\":2", "\"role\":\"Master\""],
    )?;
    mentions(
        &world.field(&object, ".status.conditions[?(@.type=='ConfigurationWarning')].message")?,
        &["containers.0.image"],
    )?;
    mentions(
        &world.kubectl(&[
            "get",
            "pods",
            "--selector=team=pricing,redis-operator.k8s.io/cluster-name=prices",
        ])?,
        &["prices-1-0"],
    )?;
    eventually(|| visit(world, &["-h", "price-cache", "set", "key", "1"]))?;

    // The manual's way from a translated resource to one of the user's own.
    let prices = Cluster { world, name: "prices".into() };
    let (pods, converted) = (
        prices.pod_uids()?,
        world.plugin(
            &["convert", "-f", &world.site.file("deploy/examples/compat/amadeus.yaml")],
            "",
        )?,
    );
    let converted = converted.split("warning:").next().unwrap_or_default();
    let apply = |manager: &str, text: &str| {
        world.site.kubectl(
            &world.namespace,
            &["apply", "--server-side", "--force-conflicts", "--field-manager", manager, "-f", "-"],
            text,
        )
    };
    world.kubectl(&["delete", &object, "--cascade=orphan"])?;
    apply("kubectl", converted)?;
    apply(
        "valkey-operator-compat",
        "apiVersion: valkey-operator.rs/v1alpha1\nkind: ValkeyCluster\nmetadata: {name: prices}",
    )?;
    apply("kubectl", &converted.replace("  auth:\n    anonymous: true\n", ""))?;
    prices.ready()?;
    assert_eq!((prices.get()?.spec.auth, prices.pod_uids()?), (None, pods));
    Ok(())
}

fn others_objects_are_left_alone(world: &World) -> Result<()> {
    let theirs = |name: &str, annotations: Value| {
        let spec = json!({"nodes": 1, "image": VALKEY_IMAGES[0]});
        world.apply(&json!({"apiVersion": "hyperspike.io/v1", "kind": "Valkey", "metadata": {"name": name, "annotations": annotations}, "spec": spec}))
    };
    world.claim("valkey-data-old-0")?;
    world.expose("old-headless", 6379)?;
    theirs("old", json!({}))?;
    let object = format!("{HYPERSPIKE}/old");
    shows(world, &object, ".status", &["PVC valkey-data-old-0 has the other operator's data"])?;
    theirs("old", json!({"valkey-operator.rs/start-empty": "true"}))?;
    shows(world, &object, ".status", &["Service old-headless exists"])?;

    let owner = json!({"apiVersion": "hyperspike.io/v1", "kind": "Valkey", "name": "old", "uid": world.field(&object, ".metadata.uid")?, "controller": true});
    world.kubectl(&[
        "patch",
        "service/old-headless",
        "-p",
        &json!({"metadata": {"ownerReferences": [owner]}}).to_string(),
    ])?;
    shows(world, "events", ".items[*].message", &["Another operator runs this resource"])?;
    assert_eq!(world.field("service/old-headless", ".spec.selector.app")?, "old-headless");
    mentions(&refusal(world.field("vkc/old", ".spec"))?, &["not found"])
}
