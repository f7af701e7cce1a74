//! The pod template.

use std::path::Path;

use k8s_openapi::api::core::v1::{
    Container, DownwardAPIProjection, DownwardAPIVolumeFile, EnvVar, EnvVarSource, HTTPGetAction,
    ObjectFieldSelector, PodSecurityContext, PodSpec, PodTemplateSpec, Probe,
    ProjectedVolumeSource, ResourceFieldSelector, SecretProjection, Volume, VolumeMount,
    VolumeProjection,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use valkey_operator_api::Metadata;
use valkey_operator_contract::{env, file, path, port, route};

use crate::parts::{
    VALKEY_USER, mount, named_port, restricted, restricted_init, scratch, secret_file, security,
    variable,
};
use crate::{
    Blueprint, InvalidSpec, annotation, exporter, modules, network, placement, secrets,
    user_metadata,
};

pub const SERVER_CONTAINER: &str = "valkey";
pub const AGENT_CONTAINER: &str = "install-agent";
pub const PERMISSIONS_CONTAINER: &str = "fix-permissions";
pub const DATA_VOLUME: &str = "data";
pub const AGENT_VOLUME: &str = "valkey-agent";
const CONFIG_VOLUME: &str = "valkey-config";
pub const RUN_VOLUME: &str = "valkey-run";

pub const DEFAULT_GRACE_SECONDS: u16 = 60;

pub fn template(blueprint: &Blueprint, shard: u16) -> Result<PodTemplateSpec, InvalidSpec> {
    let options = blueprint.spec.pod.clone().unwrap_or_default();
    let scheduling = blueprint.spec.scheduling.clone().unwrap_or_default();
    let grace = options.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS);
    let security = security(blueprint, &options.settings);

    let added = user_metadata::of_pods(blueprint);
    let Metadata { mut labels, mut annotations } = added.at_creation;
    labels.extend(blueprint.labels(Some(shard)));
    let desired = blueprint.desired_revision()?;
    annotations.insert(annotation::REVISION.into(), desired.spec_digest);
    annotations.insert(annotation::SETTINGS.into(), desired.settings.0);
    annotations.insert(annotation::IMAGE.into(), blueprint.image().into());
    annotations.insert(annotation::AGENT_IMAGE.into(), blueprint.agent_image().into());
    annotations.insert(annotation::DEFAULT_IMAGE.into(), blueprint.operator.default_image.clone());
    annotations
        .entry("kubectl.kubernetes.io/default-container".into())
        .or_insert(SERVER_CONTAINER.into());

    let mut spec = PodSpec {
        init_containers: Some(
            fix_permissions(blueprint, &security)
                .into_iter()
                .chain([install_agent(blueprint)])
                .chain(modules::init_containers(blueprint))
                .chain(options.init_containers)
                .collect(),
        ),
        containers: [server(blueprint, grace)].into_iter().chain(options.containers).collect(),
        volumes: Some(volumes(blueprint).into_iter().chain(options.volumes).collect()),
        security_context: Some(security),
        automount_service_account_token: options.service_account_name.is_none().then_some(false),
        service_account_name: options.service_account_name,
        image_pull_secrets: options.image_pull_secrets,
        runtime_class_name: options.settings.runtime_class_name,
        enable_service_links: Some(false),
        termination_grace_period_seconds: Some(grace.into()),
        affinity: placement::affinity(blueprint, &scheduling, shard),
        topology_spread_constraints: placement::spread_constraints(blueprint, &scheduling),
        node_selector: scheduling.node_selector,
        tolerations: scheduling.tolerations,
        priority_class_name: scheduling.priority_class_name,
        ..PodSpec::default()
    };
    spec.containers[0].volume_mounts.get_or_insert_default().extend(options.volume_mounts);
    exporter::attach(blueprint, &mut spec);
    let metadata = ObjectMeta {
        labels: Some(labels),
        annotations: Some(annotations),
        ..ObjectMeta::default()
    };
    let metadata = user_metadata::add(metadata, &added.in_place);
    Ok(PodTemplateSpec { metadata: Some(metadata), spec: Some(spec) })
}

/// Kubernetes would refuse these only once a pod is to be created, and the old one has gone by then.
pub(crate) fn check_volume_mounts(blueprint: &Blueprint) -> Result<(), InvalidSpec> {
    let Some(options) = &blueprint.spec.pod else { return Ok(()) };
    options.volume_mounts.iter().enumerate().try_for_each(|(index, wanted)| {
        let is_at = |own: &&str| Path::new(&wanted.mount_path).starts_with(own);
        let own = [path::DATA, path::RUN, path::AGENT, path::CONFIG].into_iter().find(is_at);
        let problem = match own {
            Some(own) => format!("is in {own}, which the server needs for itself"),
            None if options.volumes.iter().any(|volume| volume.name == wanted.name) => {
                return Ok(());
            }
            None => format!("is of {:?}, which is not in spec.pod.volumes", wanted.name),
        };
        Err(InvalidSpec { field: format!("spec.pod.volumeMounts[{index}]"), problem })
    })
}

fn server(blueprint: &Blueprint, grace: u16) -> Container {
    let ports = [
        named_port(network::PLAINTEXT_PORT, port::CLIENT),
        named_port(network::TLS_PORT, port::TLS),
        named_port("probes", port::PROBES),
        named_port("agent", port::AGENT),
        named_port("bus", port::BUS),
    ];
    let sentinel = blueprint
        .spec
        .sentinel
        .as_ref()
        .map(|_| named_port(network::SENTINEL_PORT, port::SENTINEL));
    Container {
        name: SERVER_CONTAINER.into(),
        image: Some(blueprint.container_image()),
        // Stock images begin in the data folder, where a file from `valkey-cli --rdb` would pass for the server's.
        working_dir: Some("/".into()),
        command: Some(vec![format!("{}/{}", path::AGENT, path::AGENT_PROGRAM), "run".into()]),
        env: Some(environment(blueprint, grace)),
        ports: Some(ports.into_iter().chain(sentinel).collect()),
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
    let sourced =
        |name: &str, source| EnvVar { name: name.into(), value: None, value_from: Some(source) };
    let from_pod = |name, path: &str| {
        sourced(name, EnvVarSource { field_ref: Some(pod_field(path)), ..Default::default() })
    };
    let limit = ResourceFieldSelector { resource: "limits.memory".into(), ..Default::default() };
    let mut variables = vec![
        from_pod(env::POD_NAME, "metadata.name"),
        from_pod(env::POD_NAMESPACE, "metadata.namespace"),
        from_pod(env::POD_UID, "metadata.uid"),
        from_pod(env::POD_IP, "status.podIP"),
        variable(env::GRACE_SECONDS, grace.to_string()),
        sourced(
            env::MEMORY_BYTES,
            EnvVarSource { resource_field_ref: Some(limit), ..Default::default() },
        ),
    ];
    if blueprint.spec.persistence.is_some() {
        variables.push(variable(env::PERSISTENT, "true".into()));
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
    let own = restricted(blueprint).security_context.unwrap_or_default();
    let user = own.run_as_user.or(security.run_as_user).unwrap_or(VALKEY_USER).to_string();
    let group = own.run_as_group.or(security.run_as_group).unwrap_or(VALKEY_USER).to_string();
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
        ..restricted_init(blueprint)
    }
}

fn volumes(blueprint: &Blueprint) -> Vec<Volume> {
    let secret = SecretProjection {
        name: blueprint.node_secret_name(),
        items: Some(secrets::MOUNTED.map(secret_file).into()),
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

fn pod_field(path: &str) -> ObjectFieldSelector {
    ObjectFieldSelector { api_version: None, field_path: path.into() }
}
