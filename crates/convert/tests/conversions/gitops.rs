use serde_json::json;
use valkey_operator_convert::Hints;

use crate::{hints, run, service_names, spec};

const FLUX: &str = "
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: cache, namespace: flux-system}
spec:
  targetNamespace: web
  chart: {spec: {chart: redis, version: 18.x, sourceRef: {kind: HelmRepository, name: bitnami}}}
  valuesFrom:
  - {kind: Secret, name: shared}
  - {kind: Secret, name: login, valuesKey: word, targetPath: auth.password}
  values: {replica: {replicaCount: 1}}
";

const ARGO: &str = r"
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: cache, namespace: argocd}
spec:
  destination: {namespace: web}
  sources:
  - {repoURL: 'https://example.com/config.git', ref: config}
  - repoURL: registry-1.docker.io/bitnamicharts
    chart: valkey
    targetRevision: 3.0.1
    helm:
      valueFiles: [$config/cache.yaml]
      values: 'replica: {replicaCount: 2}'
      parameters:
      - {name: auth.enabled, value: 'false'}
      - {name: 'primary.nodeSelector.kubernetes\.io/arch', value: arm64}
      - {name: 'primary.disableCommands[0]', value: KEYS}
";

#[test]
fn a_helm_release_gets_its_values_from_a_secret_or_the_file_behind_it() {
    // The key holds `{replica: {replicaCount: 4}, master: {persistence: {size: 3Gi}}}`.
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: shared}, data: {values.yaml: e3JlcGxpY2E6IHtyZXBsaWNhQ291bnQ6IDR9LCBtYXN0ZXI6IHtwZXJzaXN0ZW5jZToge3NpemU6IDNHaX19fQ==}}";
    for values in [secret, "master: {persistence: {size: 3Gi}}"] {
        let text = format!("{FLUX}---\n{values}\n---\n{{apiVersion: v1, kind: Namespace}}");
        let (migration, others) = run(&text, &hints()).unwrap();
        let ours = spec(&migration);
        assert_eq!(
            json!([ours["replicas"], ours["persistence"]["size"], ours["resources"]]),
            json!([1, "3Gi", null])
        );
        assert_eq!(service_names(&migration)[0], "web-cache-redis-master");
        assert_eq!(migration.cluster["metadata"]["namespace"], "web");
        assert_eq!(others, [json!({"apiVersion": "v1", "kind": "Namespace"})]);
    }
    assert!(run(FLUX, &hints()).unwrap_err().contains("kubectl get secret shared"));
}

#[test]
fn a_chart_of_unknown_origin_must_be_vouched_for() {
    let release = "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: a}, spec: {chartRef: {kind: OCIRepository, name: valkey}}}";
    assert!(run(release, &hints()).unwrap_err().contains("pass --chart valkey"));
    let vouched = run(release, &Hints { chart: Some("valkey".into()), ..hints() }).unwrap().0;
    assert_eq!(service_names(&vouched)[0], "a-valkey-primary");
    let source = "{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: valkey}, spec: {url: 'oci://registry-1.docker.io/bitnamicharts/valkey', ref: {tag: 1.0.1}}}";
    let found = run(&format!("{release}\n---\n{source}"), &hints()).unwrap().0;
    assert_eq!(service_names(&found)[0], "a-valkey-master");
}

#[test]
fn an_application_lays_parameters_over_values_over_files() {
    let file = "{auth: {enabled: true}, replica: {replicaCount: 4}, fullnameOverride: db}";
    let migration = run(&format!("{ARGO}---\n{file}"), &hints()).unwrap().0;
    let ours = spec(&migration);
    assert_eq!(migration.cluster["metadata"], json!({"name": "db-vkc", "namespace": "web"}));
    assert_eq!(json!([ours["replicas"], ours["auth"]["anonymous"]]), json!([2, true]));
    assert_eq!(ours["scheduling"]["nodeSelector"], json!({"kubernetes.io/arch": "arm64"}));
    assert_eq!(ours["auth"]["defaultUser"]["commands"], json!(["+@all", "+config|get", "-keys"]));
    assert!(run(ARGO, &hints()).unwrap_err().contains("$config/cache.yaml"));
}
