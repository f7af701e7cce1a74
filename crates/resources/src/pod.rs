//! The pod template.

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::{
    Capabilities, Container, ContainerPort, DownwardAPIProjection, DownwardAPIVolumeFile,
    EmptyDirVolumeSource, EnvVar, EnvVarSource, HTTPGetAction, KeyToPath, ObjectFieldSelector,
    PodSecurityContext, PodSpec, PodTemplateSpec, Probe, ProjectedVolumeSource,
    ResourceFieldSelector, SeccompProfile, SecretProjection, SecurityContext, Volume, VolumeMount,
    VolumeProjection,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use valkey_operator_api::PodOptions;
use valkey_operator_contract::{env, file, path, port, route};

use crate::{Blueprint, InvalidSpec, annotation, exporter, placement, secrets};

pub const SERVER_CONTAINER: &str = "valkey";
pub const AGENT_CONTAINER: &str = "install-agent";
pub const PERMISSIONS_CONTAINER: &str = "fix-permissions";
pub const DATA_VOLUME: &str = "data";
const AGENT_VOLUME: &str = "valkey-agent";
const CONFIG_VOLUME: &str = "valkey-config";
const RUN_VOLUME: &str = "valkey-run";

/// The `valkey` user of the stock images.
const VALKEY_USER: i64 = 999;
const DEFAULT_GRACE_SECONDS: u16 = 60;

pub fn template(blueprint: &Blueprint, shard: u16) -> Result<PodTemplateSpec, InvalidSpec> {
    let options = blueprint.spec.pod.clone().unwrap_or_default();
    let scheduling = blueprint.spec.scheduling.clone().unwrap_or_default();
    let grace = options.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS);
    let security = security(&options);

    let (mut labels, mut annotations) = (options.labels, options.annotations);
    labels.extend(blueprint.labels(Some(shard)));
    let edition = blueprint.edition()?;
    annotations.insert(annotation::REVISION.into(), edition.revision);
    annotations.insert(annotation::SETTINGS.into(), edition.settings.0);
    annotations.insert(annotation::IMAGE.into(), blueprint.image().into());
    annotations.insert(annotation::AGENT_IMAGE.into(), blueprint.agent_image().into());
    annotations.insert(annotation::DEFAULT_IMAGE.into(), blueprint.site.default_image.clone());
    annotations
        .entry("kubectl.kubernetes.io/default-container".into())
        .or_insert(SERVER_CONTAINER.into());

    let mut spec = PodSpec {
        init_containers: Some(
            fix_permissions(blueprint, &security)
                .into_iter()
                .chain([install_agent(blueprint)])
                .collect(),
        ),
        containers: [server(blueprint, grace)].into_iter().chain(options.containers).collect(),
        volumes: Some(volumes(blueprint).into_iter().chain(options.volumes).collect()),
        security_context: Some(security),
        automount_service_account_token: options.service_account_name.is_none().then_some(false),
        service_account_name: options.service_account_name,
        image_pull_secrets: options.image_pull_secrets,
        enable_service_links: Some(false),
        termination_grace_period_seconds: Some(grace.into()),
        affinity: placement::affinity(blueprint, &scheduling, shard),
        topology_spread_constraints: placement::spread_constraints(blueprint, &scheduling),
        node_selector: scheduling.node_selector,
        tolerations: scheduling.tolerations,
        priority_class_name: scheduling.priority_class_name,
        ..PodSpec::default()
    };
    exporter::attach(blueprint, &mut spec);
    let metadata = ObjectMeta {
        labels: Some(labels),
        annotations: Some(annotations),
        ..ObjectMeta::default()
    };
    Ok(PodTemplateSpec { metadata: Some(metadata), spec: Some(spec) })
}

fn server(blueprint: &Blueprint, grace: u16) -> Container {
    let port = |name: &str, port: u16| ContainerPort {
        name: Some(name.into()),
        container_port: port.into(),
        ..Default::default()
    };
    Container {
        name: SERVER_CONTAINER.into(),
        image: Some(blueprint.image().into()),
        command: Some(vec![format!("{}/{}", path::AGENT, path::AGENT_PROGRAM), "run".into()]),
        env: Some(environment(blueprint, grace)),
        ports: Some(vec![
            port("valkey", port::CLIENT),
            port("valkey-tls", port::TLS),
            port("probes", port::PROBES),
            port("agent", port::AGENT),
            port("bus", port::BUS),
        ]),
        readiness_probe: Some(probe(route::READY, 1, 2)),
        liveness_probe: Some(probe(route::LIVE, 10, 6)),
        volume_mounts: Some(vec![
            mount(DATA_VOLUME, path::DATA),
            mount(RUN_VOLUME, path::RUN),
            VolumeMount { read_only: Some(true), ..mount(AGENT_VOLUME, path::AGENT) },
            VolumeMount { read_only: Some(true), ..mount(CONFIG_VOLUME, path::CONFIG) },
        ]),
        ..restricted(blueprint)
    }
}

fn environment(blueprint: &Blueprint, grace: u16) -> Vec<EnvVar> {
    let literal = |name: &str, value: String| EnvVar {
        name: name.into(),
        value: Some(value),
        value_from: None,
    };
    let sourced =
        |name: &str, source| EnvVar { name: name.into(), value: None, value_from: Some(source) };
    let from_pod = |name, path: &str| {
        sourced(name, EnvVarSource { field_ref: Some(pod_field(path)), ..Default::default() })
    };
    let limit = ResourceFieldSelector { resource: "limits.memory".into(), ..Default::default() };
    let mut variables = vec![
        from_pod(env::POD_NAME, "metadata.name"),
        from_pod(env::POD_UID, "metadata.uid"),
        from_pod(env::POD_IP, "status.podIP"),
        literal(env::GRACE_SECONDS, grace.to_string()),
        sourced(
            env::MEMORY_BYTES,
            EnvVarSource { resource_field_ref: Some(limit), ..Default::default() },
        ),
    ];
    if blueprint.spec.persistence.is_some() {
        variables.push(literal(env::PERSISTENT, "true".into()));
    }
    variables
}

fn install_agent(blueprint: &Blueprint) -> Container {
    agent_task(
        blueprint,
        AGENT_CONTAINER,
        &["install", path::AGENT],
        mount(AGENT_VOLUME, path::AGENT),
    )
}

fn fix_permissions(blueprint: &Blueprint, security: &PodSecurityContext) -> Option<Container> {
    blueprint.spec.persistence.as_ref().filter(|persistence| persistence.fix_permissions)?;
    let user = security.run_as_user.unwrap_or(VALKEY_USER).to_string();
    let group = security.run_as_group.unwrap_or(VALKEY_USER).to_string();
    let mut task = agent_task(
        blueprint,
        PERMISSIONS_CONTAINER,
        &["chown", path::DATA, &user, &group],
        mount(DATA_VOLUME, path::DATA),
    );
    let root = task.security_context.get_or_insert_default();
    (root.run_as_user, root.run_as_non_root) = (Some(0), Some(false));
    root.capabilities.get_or_insert_default().add =
        Some(vec!["CHOWN".into(), "DAC_OVERRIDE".into()]);
    Some(task)
}

fn agent_task(
    blueprint: &Blueprint,
    name: &str,
    arguments: &[&str],
    mount: VolumeMount,
) -> Container {
    let program = format!("/{}", path::AGENT_PROGRAM);
    Container {
        name: name.into(),
        image: Some(blueprint.agent_image().into()),
        command: Some(
            [program].into_iter().chain(arguments.iter().map(ToString::to_string)).collect(),
        ),
        volume_mounts: Some(vec![mount]),
        ..restricted(blueprint)
    }
}

/// Init containers get the server's resources too: that costs nothing, keeps the pod's QoS class,
/// and satisfies quotas that demand them of every container.
pub(crate) fn restricted(blueprint: &Blueprint) -> Container {
    Container {
        resources: blueprint.spec.resources.clone(),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        security_context: Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            read_only_root_filesystem: Some(true),
            capabilities: Some(Capabilities { add: None, drop: Some(vec!["ALL".into()]) }),
            ..SecurityContext::default()
        }),
        ..Container::default()
    }
}

pub(crate) fn security(options: &PodOptions) -> PodSecurityContext {
    let user = (!options.platform_assigns_user).then_some(VALKEY_USER);
    let mut security = PodSecurityContext {
        run_as_non_root: Some(true),
        run_as_user: user,
        run_as_group: user,
        fs_group: user,
        fs_group_change_policy: Some("OnRootMismatch".into()),
        seccomp_profile: Some(SeccompProfile {
            type_: "RuntimeDefault".into(),
            localhost_profile: None,
        }),
        ..PodSecurityContext::default()
    };
    security.merge_from(options.security_context.clone().unwrap_or_default());
    security
}

fn volumes(blueprint: &Blueprint) -> Vec<Volume> {
    let secret = SecretProjection {
        name: blueprint.node_secret_name(),
        items: Some(
            secrets::MOUNTED
                .map(|key| KeyToPath { key: key.into(), path: key.into(), mode: None })
                .into(),
        ),
        optional: None,
    };
    let settings = DownwardAPIVolumeFile {
        path: file::SETTINGS.into(),
        field_ref: Some(pod_field(&format!("metadata.annotations['{}']", annotation::SETTINGS))),
        ..DownwardAPIVolumeFile::default()
    };
    let sources = vec![
        VolumeProjection { secret: Some(secret), ..Default::default() },
        VolumeProjection {
            downward_api: Some(DownwardAPIProjection { items: Some(vec![settings]) }),
            ..Default::default()
        },
    ];
    let config = Volume {
        name: CONFIG_VOLUME.into(),
        projected: Some(ProjectedVolumeSource { sources: Some(sources), ..Default::default() }),
        ..Volume::default()
    };
    let data = blueprint.spec.persistence.is_none().then(|| scratch(DATA_VOLUME, None));
    [scratch(AGENT_VOLUME, None), scratch(RUN_VOLUME, Some("Memory")), config]
        .into_iter()
        .chain(data)
        .collect()
}

pub(crate) fn scratch(name: &str, medium: Option<&str>) -> Volume {
    Volume {
        name: name.into(),
        empty_dir: Some(EmptyDirVolumeSource { medium: medium.map(Into::into), size_limit: None }),
        ..Volume::default()
    }
}

fn probe(route: &str, period: i32, failures: i32) -> Probe {
    Probe {
        http_get: Some(HTTPGetAction {
            path: Some(route.into()),
            port: IntOrString::Int(port::PROBES.into()),
            ..HTTPGetAction::default()
        }),
        period_seconds: Some(period),
        timeout_seconds: Some(5),
        failure_threshold: Some(failures),
        ..Probe::default()
    }
}

pub(crate) fn mount(name: &str, path: &str) -> VolumeMount {
    VolumeMount { name: name.into(), mount_path: path.into(), ..VolumeMount::default() }
}

fn pod_field(path: &str) -> ObjectFieldSelector {
    ObjectFieldSelector { api_version: None, field_path: path.into() }
}
