//! A program outside the workspace can depend on this crate, by git URL and as a package.
#![cfg(test)]

use std::fs;
use std::path::Path;
use std::process::Command;

const PROGRAM: &str = r#"
use valkey_topology::{Cluster, NodeView, Slot};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let info = "valkey_version:9.1.0\nrun_id:r\nmaster_replid:h".parse()?;
    let nodes = format!("{} :6379@16379 myself,master - 0 0 1 connected", "a".repeat(40)).parse()?;
    let view = NodeView::new([127, 0, 0, 1].into(), info, nodes);
    println!("{} {}", Slot::of_key(b"foo"), Cluster::new([&view]).create(1)?);
    Ok(())
}
"#;
const OUTPUT: &str = "12182 aaaaaaaa: CLUSTER ADDSLOTSRANGE 0 16383\n";

#[test]
fn a_program_builds_against_the_package_and_against_a_git_url() {
    let folder = tempfile::tempdir().unwrap();
    let [repository, program, target, vendor, home] =
        ["repository", "program", "target", "vendor", "home"].map(|name| folder.path().join(name));
    // Tests run in their package's folder.
    copy(Path::new("../.."), &repository);
    let cargo = |folder: &Path, arguments: &str| {
        let mut command = command(env!("CARGO"), folder, arguments);
        command.env("CARGO_TARGET_DIR", &target);
        command
    };
    let depend_on = |source: String| {
        let head = "[workspace]\n[package]\nname = 'outsider'\nedition = '2024'\n[dependencies]";
        fs::create_dir_all(program.join("src")).unwrap();
        fs::write(program.join("src/main.rs"), PROGRAM).unwrap();
        let manifest = format!("{head}\nvalkey-topology = {{ {source} }}\n");
        fs::write(program.join("Cargo.toml"), manifest).unwrap();
        // It picks the versions that are already downloaded.
        fs::copy(repository.join("Cargo.lock"), program.join("Cargo.lock")).unwrap();
    };

    run(&mut cargo(&repository, "package --offline --no-verify --allow-dirty -p valkey-topology"));
    let name = concat!("valkey-topology-", env!("CARGO_PKG_VERSION"));
    run(command("tar", folder.path(), "-xzf").arg(target.join(format!("package/{name}.crate"))));
    let package = folder.path().join(name);
    for (file, original) in [("README.md", "README.md"), ("LICENSE", "../../LICENSE")] {
        assert_eq!(fs::read(package.join(file)).unwrap(), fs::read(original).unwrap(), "{file}");
    }
    depend_on(format!("path = '{}'", package.display()));

    // Offline, cargo will not clone even a local URL. So the builds get a home in which the registry
    // is a folder, and need no flag to stay off the network.
    run(cargo(&program, "vendor --offline --respect-source-config").arg(&vendor));
    let sources = "[source.crates-io]\nreplace-with = 'vendor'\n[source.vendor]";
    fs::create_dir(&home).unwrap();
    fs::write(home.join("config.toml"), format!("{sources}\ndirectory = '{}'", vendor.display()))
        .unwrap();
    let build_and_run =
        || run(cargo(&program, "run").env("CARGO_HOME", &home).env("CARGO_NET_OFFLINE", "false"));
    assert_eq!(build_and_run(), OUTPUT);

    let commit = "-c user.name=test -c user.email=test@example.invalid commit --message=copy";
    for arguments in ["init", "add --all", commit] {
        run(command("git", &repository, arguments).env("GIT_CONFIG_GLOBAL", "/dev/null"));
    }
    depend_on(format!("git = 'file://{}'", repository.display()));
    assert_eq!(build_and_run(), OUTPUT);
    assert!(fs::read_to_string(program.join("Cargo.lock")).unwrap().contains("git+file://"));
}

fn command(program: &str, folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).args(arguments.split(' '));
    // A git hook sets these, and they would point git at the real repository.
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        command.env_remove(name);
    }
    command
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Leaves out build output and hidden files, and keeps links as links.
fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (name, path, kind) = (entry.file_name(), entry.path(), entry.file_type().unwrap());
        let is_output = name == "target" || path.join("CACHEDIR.TAG").exists();
        if is_output || name.to_string_lossy().starts_with('.') {
            continue;
        }
        if kind.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(path).unwrap(), to.join(name)).unwrap();
        } else if kind.is_dir() {
            copy(&path, &to.join(name));
        } else {
            fs::copy(path, to.join(name)).unwrap();
        }
    }
}
