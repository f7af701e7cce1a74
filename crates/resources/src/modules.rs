//! Where the server finds each module. One from another image or a volume is copied in by an init container.

use k8s_openapi::api::core::v1::{Container, VolumeMount};
use valkey_operator_api::Module;
use valkey_operator_contract::{digest, path};

use crate::parts::{mount, restricted_init};
use crate::pod::AGENT_VOLUME;
use crate::{Blueprint, InvalidSpec};

const SOURCE_VOLUME_PATH: &str = "/source";

/// The modules that only a new pod can get, each with its place in the spec.
pub fn copied(blueprint: &Blueprint) -> impl Iterator<Item = (usize, &Module)> {
    blueprint.spec.modules.iter().enumerate().filter(|(_, module)| is_copied(module))
}

impl Blueprint {
    #[doc(hidden)]
    pub fn copies_modules(&self) -> bool {
        copied(self).next().is_some()
    }
}

fn is_copied(module: &Module) -> bool {
    module.image.is_some() || module.volume.is_some()
}

/// A copy's folder is named after its source, so that no pod tries the settings of one version on another.
pub fn file(module: &Module) -> String {
    if !is_copied(module) {
        return module.path.clone();
    }
    let source = serde_json::json!([module.image, module.volume, module.path]).to_string();
    let name = module.path.rsplit('/').next().unwrap_or_default();
    format!("{}/modules/{}/{name}", path::AGENT, digest([source]))
}

pub fn check(blueprint: &Blueprint) -> Result<(), InvalidSpec> {
    let volumes = || blueprint.spec.pod.iter().flat_map(|pod| &pod.volumes);
    for (index, module) in copied(blueprint) {
        if let Some(name) = &module.volume
            && volumes().all(|volume| volume.name != *name)
        {
            return Err(InvalidSpec {
                field: format!("spec.modules[{index}].volume"),
                problem: format!("is {name:?}, which is not in spec.pod.volumes"),
            });
        }
    }
    Ok(())
}

/// They follow the one that installs the agent, which is static and so runs in any image.
pub fn init_containers(blueprint: &Blueprint) -> impl Iterator<Item = Container> {
    copied(blueprint).map(|(index, module)| {
        let volume = module
            .volume
            .as_ref()
            .map(|name| VolumeMount { read_only: Some(true), ..mount(name, SOURCE_VOLUME_PATH) });
        let root = if volume.is_some() { SOURCE_VOLUME_PATH } else { "" };
        // Kubernetes would read `$(NAME)` in an argument as a variable.
        let paths =
            [format!("{root}{}", module.path), file(module)].map(|it| it.replace('$', "$$"));
        let program = [format!("{}/{}", path::AGENT, path::AGENT_PROGRAM), "copy".to_owned()];
        Container {
            name: format!("install-module-{index}"),
            image: Some(module.image.as_deref().unwrap_or(blueprint.agent_image()).to_owned()),
            command: Some([program, paths].concat()),
            volume_mounts: Some(
                [mount(AGENT_VOLUME, path::AGENT)].into_iter().chain(volume).collect(),
            ),
            ..restricted_init(blueprint)
        }
    })
}
