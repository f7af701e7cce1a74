//! The project's container images.

mod archive;
pub mod clients;
pub mod last_release;
mod layer;
pub mod module;
pub mod programs;
pub mod python;
pub mod services;
pub mod stand_in;

use anyhow::Result;

pub use self::archive::{Archive, Image, Tag};
pub use self::layer::Layer;
use self::programs::Built;
use crate::cargo::Program;
use crate::{operator, paths};

const UNPRIVILEGED_USER: &str = "65532:65532";

pub const OPERATOR_PROGRAMS: &[Program] = &[
    Program { package: "valkey-operator", name: "valkey-operator" },
    Program { package: "valkey-operator-agent", name: "valkey-agent" },
    Program { package: "valkey-operator-backup", name: "valkey-backup" },
];

/// What the end-to-end suites run as pods.
pub const TEST_PROGRAMS: &[Program] = &[
    Program { package: "valkey-operator-e2e-tools", name: "writer" },
    Program { package: "valkey-operator-e2e-tools", name: "faulty-operator" },
    Program { package: "valkey-operator-e2e-tools", name: "trace-receiver" },
    Program { package: "valkey-operator-e2e-tools", name: "user-assigner" },
    Program { package: "valkey-operator-e2e-tools", name: "fred-application" },
];

/// Packs the operator's image as `file`, in the folder target.
pub fn operator(built: &Built, file: &str) -> Result<Archive> {
    let image = Image {
        name: operator::NAME,
        // The other manifests in deploy/, such as compat.yaml, name the image by its version.
        tag: Tag::ContentAnd(operator::VERSION),
        entrypoint: &["/valkey-operator"],
        check: &["/valkey-operator", "--version"],
        ..of_programs(built, OPERATOR_PROGRAMS)?
    };
    image.save(built.architecture, paths::output(file))
}

pub fn test_tools(built: &Built) -> Result<Archive> {
    let image = Image {
        name: "valkey-operator-e2e",
        check: &["/faulty-operator", "--version"],
        ..of_programs(built, TEST_PROGRAMS)?
    };
    image.save(built.architecture, paths::output("image/e2e-tools.tar"))
}

fn of_programs(built: &Built, programs: &[Program]) -> Result<Image> {
    let mut layer = Layer::default();
    for program in programs {
        layer.add_program(program.name, &built.folder.join(program.name))?;
    }
    Ok(Image { layer, user: UNPRIVILEGED_USER, ..Image::default() })
}
