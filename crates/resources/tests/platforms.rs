//! What objects and pods get, so that they fit a namespace's policies, autoscalers and meshes.

#![cfg(test)]

#[expect(dead_code, reason = "it is shared with other test programs")]
mod common;

use serde_json::{Value, from_value, json};
use valkey_operator_contract::MemberId;
use valkey_operator_resources::foreign::Certificate;
use valkey_operator_resources::job::ClusterJob;
use valkey_operator_resources::user_metadata::{self, InPlace};
use valkey_operator_resources::{
    Blueprint, Sizing, certificate, exporter, extra_services, job, network, policy, replicas,
    workload,
};

use self::common::{blueprint, template};

fn drill(blueprint: &Blueprint, location: Value) -> Value {
    let job = ClusterJob::Drill { backup: "b".into(), location: from_value(location).unwrap() };
    json!(job.build(blueprint).unwrap())
}

fn job_pod(spec: Value) -> Value {
    drill(&blueprint(spec), json!({"claim": {"name": "backups"}}))["spec"]["template"].take()
}

#[test]
fn every_object_has_the_common_metadata() {
    let it = blueprint(json!({
        "commonMetadata": {"labels": {"team": "shop"}, "annotations": {"owner": "shop"}},
        "persistence": {"size": "1Gi"},
        "tls": {"issuerRef": {"name": "ca"}},
        "externalAccess": {"type": "NodePort"},
        "extraServices": [{"name": "redis"}],
        "backup": {"destination": {"claim": {"name": "backups"}}},
        "autoscaling": {"replicas": {"max": 2}},
        "sentinel": {}, "networkPolicy": {}, "metrics": {},
    }));
    let member = MemberId { shard: 0, ordinal: 0 };
    let (set, job) = (json!(workload::stateful_set(&it, 0, 2).unwrap()), drill(&it, json!({})));
    let certificate = json!(certificate::certificate(&it));
    let objects = json!([
        network::client_service(&it),
        network::read_service(&it),
        network::headless_service(&it),
        network::sentinel_service(&it),
        network::pod_service(&it, member),
        network::external_service(&it, Some(member)),
        extra_services::service(&it, 0),
        policy::network_policy(&it),
        policy::job_policy(&it),
        workload::disruption_budget(&it, 0),
        exporter::monitor(&it),
        replicas::valkey_replicas(&it, None),
        job::own_backup(&it, "nightly", true),
        {"metadata": certificate["spec"]["secretTemplate"]},
        {"metadata": user_metadata::of_secret(&it, &it.node_secret_name())},
        certificate,
        set["spec"]["template"],
        set["spec"]["volumeClaimTemplates"][0],
        set,
        job["spec"]["template"],
        job,
    ]);
    for object in objects.as_array().unwrap() {
        let metadata = &object["metadata"];
        assert!(
            metadata["labels"]["team"] == "shop" && metadata["annotations"]["owner"] == "shop",
            "{object}"
        );
    }
}

#[test]
fn common_metadata_restarts_no_pod_and_pod_settings_do() {
    let digest = |spec| blueprint(spec).desired_revision().unwrap().spec_digest;
    let labels = json!({"labels": {"a": "b"}});
    for field in ["commonMetadata", "statefulSets", "service", "jobs", "connectionSecrets"] {
        assert_eq!(digest(json!({field: labels})), digest(json!({})), "{field}");
    }
    for pod in [labels, json!({"runtimeClassName": "gvisor"}), json!({"initResources": {}})] {
        assert_ne!(digest(json!({"pod": pod})), digest(json!({})), "{pod}");
    }
}

#[test]
fn only_what_the_spec_once_added_is_removed() {
    let before =
        from_value(json!({"labels": {"gone": "1", "moved": "1", "changed": "1"}})).unwrap();
    let live = user_metadata::add(from_value(json!({"labels": {"theirs": "1"}})).unwrap(), &before);
    assert_eq!(InPlace::from(before).patch(&live), None);
    let it = blueprint(
        json!({"commonMetadata": {"labels": {"changed": "2"}}, "pod": {"labels": {"moved": "2"}}}),
    );
    let patch = InPlace::from(user_metadata::of_pods(&it)).patch(&live).unwrap();
    assert_eq!(patch["labels"], json!({"gone": null, "changed": "2"}));
}

#[test]
fn metadata_cannot_expose_the_keys_or_the_data() {
    let prune = "argocd.argoproj.io/sync-options";
    let it = blueprint(json!({
        "connectionSecrets": {"annotations": {"copy": "everywhere"}},
        "persistence": {"size": "1Gi", "annotations": {prune: "Prune=true"}},
    }));
    let secrets =
        [it.connection_secret_name("app"), it.node_secret_name(), it.authority_secret_name()];
    assert_eq!(
        secrets.map(|name| user_metadata::of_secret(&it, &name).is_empty()),
        [false, true, true]
    );
    assert!(user_metadata::of_pvcs(&it).is_empty());
}

#[test]
fn services_take_their_options() {
    let it = blueprint(json!({
        "service": {"ipFamilyPolicy": "PreferDualStack", "ipFamilies": ["IPv6"], "internalTrafficPolicy": "Local"},
        "externalAccess": {
            "type": "LoadBalancer", "externalTrafficPolicy": "Local", "loadBalancerClass": "example.com/lb",
            "loadBalancerSourceRanges": ["203.0.113.0/24"], "annotations": {"scheme": "internal"},
        },
    }));
    for (service, given) in [
        (json!(network::client_service(&it)), json!(it.spec.service)),
        (json!(network::external_service(&it, None)), json!(it.spec.external_access)),
    ] {
        for (field, value) in given.as_object().unwrap() {
            match field.as_str() {
                "annotations" => assert_eq!(service["metadata"][field]["scheme"], "internal"),
                _ => assert_eq!(service["spec"][field], *value, "{field}"),
            }
        }
    }
}

#[test]
fn pods_take_init_containers_mounts_and_a_container_security_context() {
    let pod = template(json!({"metrics": {}, "pod": {
        "initContainers": [{"name": "own", "image": "own"}],
        "initResources": {"limits": {"cpu": "1"}},
        "volumes": [{"name": "extra", "emptyDir": {}}],
        "volumeMounts": [{"name": "extra", "mountPath": "/extra"}],
        "containerSecurityContext": {"runAsNonRoot": true},
    }}))["spec"]
        .take();
    let (init, containers) = (&pod["initContainers"], &pod["containers"]);
    assert_eq!(init[1], json!({"name": "own", "image": "own"}));
    assert_eq!(init[0]["resources"], json!({"limits": {"cpu": "1"}}));
    assert!(containers[0]["volumeMounts"].to_string().contains("/extra"));
    for security in [&init[0], &containers[0], &containers[1]].map(|it| &it["securityContext"]) {
        assert!(security["runAsNonRoot"] == true && security["readOnlyRootFilesystem"] == true);
    }
}

#[test]
fn a_mount_that_could_never_work_is_refused() {
    for (name, path, cause) in
        [("extra", "/data/x", "is in /data"), ("other", "/database", "not in spec.pod.volumes")]
    {
        let pod = json!({"volumes": [{"name": "extra"}], "volumeMounts": [{"name": name, "mountPath": path}]});
        let error = blueprint(json!({"pod": pod})).desired_revision().unwrap_err().to_string();
        assert!(error.starts_with("spec.pod.volumeMounts[0]") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_job_follows_the_servers_and_then_its_own_settings() {
    let apparmor = "container.apparmor.security.beta.kubernetes.io/valkey";
    let nodes = json!({"preferredDuringSchedulingIgnoredDuringExecution": []});
    let pod = job_pod(json!({
        "pod": {
            "labels": {"team": "shop", "tier": "data"}, "annotations": {apparmor: "runtime/default"},
            "runtimeClassName": "gvisor", "serviceAccountName": "servers",
            "securityContext": {"runAsUser": 1001, "runAsGroup": 1001},
        },
        "scheduling": {"priorityClassName": "high", "affinity": {"nodeAffinity": nodes, "podAntiAffinity": {}}},
        "jobs": {"labels": {"tier": "batch"}, "securityContext": {"runAsGroup": 7}, "resources": {"limits": {"cpu": "1"}}},
    }));
    let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
    assert!(metadata["labels"]["team"] == "shop" && metadata["labels"]["tier"] == "batch");
    assert_eq!(metadata["annotations"][apparmor], Value::Null);
    let named = ["runtimeClassName", "serviceAccountName", "priorityClassName"].map(|it| &spec[it]);
    assert_eq!(named, ["gvisor", "servers", "high"]);
    assert_eq!(spec["affinity"], json!({"nodeAffinity": nodes}));
    assert!(
        spec["securityContext"]["runAsUser"] == 1001 && spec["securityContext"]["runAsGroup"] == 7
    );
    for container in [&spec["containers"][0], &spec["initContainers"][0]] {
        assert_eq!(container["resources"], json!({"limits": {"cpu": "1"}}));
    }
}

#[test]
fn a_job_may_share_a_node_with_a_server() {
    let apart = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "cache"}}});
    let affinity =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}});
    let app = |jobs| {
        let spec = json!({"pod": {"labels": {"app": "cache"}}, "scheduling": {"affinity": affinity}, "jobs": jobs});
        job_pod(spec)["metadata"]["labels"]["app"].take()
    };
    assert_eq!(
        [app(json!({})), app(json!({"labels": {"app": "job"}}))],
        [Value::Null, json!("job")]
    );
}

#[test]
fn a_job_never_signs_in_to_a_cloud_as_the_servers() {
    let it = blueprint(json!({"pod": {"serviceAccountName": "servers"}}));
    let job = drill(&it, json!({"s3": {"bucket": "vault"}}));
    assert_eq!(job["spec"]["template"]["spec"]["serviceAccountName"], Value::Null);
}

#[test]
fn each_sizing_is_closer_to_the_servers() {
    let servers = json!({"limits": {"cpu": "500m", "memory": "1Gi"}, "requests": {"cpu": "400m"}});
    let resources = |sizing| {
        let it = Blueprint { sizing, ..blueprint(json!({"resources": servers})) };
        drill(&it, json!({}))["spec"]["template"]["spec"]["containers"][0]["resources"].take()
    };
    let amounts = |cpu, memory| json!({"cpu": cpu, "memory": memory});
    let (modest, within) = (amounts("100m", "64Mi"), amounts("500m", "1073741824"));
    let expected = [
        json!({"requests": modest, "limits": amounts("2", "1073741824")}),
        json!({"requests": modest, "limits": within}),
        json!({"requests": within, "limits": within}),
        servers.clone(),
    ];
    assert_eq!(Sizing::ALL.map(resources), expected);
}

#[test]
fn the_exporter_keeps_a_pod_guaranteed() {
    let exporter = |resources| {
        template(json!({"metrics": {}, "resources": resources}))["spec"]["containers"][1]["resources"].take()
    };
    let fixed =
        exporter(json!({"limits": {"cpu": "1", "memory": "1Gi"}, "requests": {"cpu": "1000m"}}));
    assert!(fixed["limits"]["cpu"] == "100m" && fixed["limits"] == fixed["requests"], "{fixed}");
    let modest = json!({"requests": {"cpu": "10m", "memory": "32Mi"}});
    assert_eq!(exporter(json!({"limits": {"memory": "1Gi"}})), modest);
}

#[test]
fn autoscalers_may_move_a_pod_only_where_another_copy_stays() {
    const VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
    const KARPENTER: &str = "karpenter.sh/do-not-disrupt";
    let annotations = |mut pod: Value| pod["metadata"]["annotations"].take();
    let pod = template(json!({"metrics": {}}));
    let local =
        pod["spec"]["volumes"].as_array().unwrap().iter().filter(|it| it["emptyDir"].is_object());
    let listed = annotations(pod.clone())[VOLUMES].as_str().unwrap().to_owned();
    assert!(
        local.into_iter().all(|it| listed.split(',').any(|name| it["name"] == name)),
        "{listed}"
    );
    let unbudgeted = annotations(template(json!({"scheduling": {"disruptionBudget": false}})));
    assert!(!unbudgeted[VOLUMES].as_str().unwrap().contains("data"));

    for protected in [template(json!({"replicas": 0})), job_pod(json!({}))].map(annotations) {
        assert_eq!(protected["cluster-autoscaler.kubernetes.io/safe-to-evict"], "false");
        assert_eq!(protected[KARPENTER], "true");
    }
    let overruled = json!({"replicas": 0, "commonMetadata": {"annotations": {KARPENTER: "false"}}});
    assert_eq!(annotations(template(overruled))[KARPENTER], "false");
}

#[test]
fn internal_ports_bypass_a_mesh_beside_the_users_own() {
    const OUTBOUND: &str = "traffic.sidecar.istio.io/excludeOutboundPorts";
    let spec =
        json!({"pod": {"annotations": {OUTBOUND: "443, 6380"}}, "tls": {"servicePort": 6390}});
    assert_eq!(template(spec.clone())["metadata"]["annotations"][OUTBOUND], "443,6380,6382,16379");
    assert_eq!(job_pod(spec)["metadata"]["annotations"][OUTBOUND], "443,6380,6390");
    let mode = |spec| template(spec)["metadata"]["labels"]["security.istio.io/tlsMode"].take();
    assert_eq!(
        [mode(json!({})), mode(json!({"tls": {"required": true}}))],
        [Value::Null, json!("disabled")]
    );
}

#[test]
fn the_network_policy_lets_pods_reach_the_dns_of_openshift() {
    let policy = json!(policy::network_policy(&blueprint(json!({"networkPolicy": {}}))));
    let ports = policy["spec"]["egress"][1]["ports"].as_array().unwrap();
    assert!(ports.contains(&json!({"port": 5353, "protocol": "UDP"})), "{policy}");
}

#[test]
fn a_certificate_asks_for_what_its_issuer_allows() {
    let tls = json!({"issuerRef": {"name": "acme"}, "commonName": "db.example.com", "dnsNames": ["cache.example.com"]});
    let spec = json!(certificate::certificate(&blueprint(json!({"tls": tls}))))["spec"].take();
    assert_eq!(spec["commonName"], "db.example.com");
    assert_eq!(spec["dnsNames"], json!(["cache.example.com", "db.example.com"]));
}

#[test]
fn an_issuers_refusal_comes_with_its_remedy() {
    for (said, remedy) in [
        (
            "* the common_name field is required, or must be provided in a CSR",
            "spec.tls.commonName",
        ),
        ("* subject alternate name orders not allowed by this role", "spec.tls.dnsNames"),
        (
            "400 urn:ietf:params:acme:error:rejectedIdentifier: Cannot issue for \"orders\"",
            "spec.tls.dnsNames",
        ),
    ] {
        let conditions = json!([
            {"type": "Ready", "status": "False", "message": "Issuing certificate as Secret does not exist"},
            {"type": "Issuing", "status": "False", "message": said},
        ]);
        let live: Certificate = from_value(json!({"status": {"conditions": conditions}})).unwrap();
        let complaint = live.complaint().unwrap();
        assert!(complaint.starts_with(said) && complaint.contains(remedy), "{complaint}");
    }
}
