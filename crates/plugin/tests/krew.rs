//! Runs the release workflow's own steps, and holds the krew manifest against the archives that they make.
#![cfg(test)]
#![cfg(target_os = "linux")]

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use sha2::{Digest, Sha256};

const DOWNLOADS: &str = "https://example.com/team/operator/releases/download/v1.2.3/";

fn read_yaml(path: impl AsRef<Path>) -> Value {
    serde_yaml::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn script<'a>(job: &'a Value, name: &str) -> &'a str {
    let step = job["steps"].as_array().unwrap().iter().find(|step| step["name"] == name);
    step.unwrap()["run"].as_str().unwrap()
}

fn run(script: &str, folder: &Path) -> String {
    let output = Command::new("bash")
        .args(["-ec", script])
        .current_dir(folder)
        .env("GITHUB_SERVER_URL", "https://example.com")
        .env("GITHUB_REPOSITORY", "team/operator")
        .env("GITHUB_REF_NAME", "v1.2.3")
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_manifest_names_every_archive_of_a_release_with_its_checksum() {
    // Tests run in their package's folder.
    let jobs = &read_yaml("../../.github/workflows/release.yaml")["jobs"];
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    run("mkdir -p assets crates/plugin target/release; touch LICENSE", root);
    fs::copy("krew.yaml", root.join("crates/plugin/krew.yaml")).unwrap();

    let builds = jobs["plugin"]["strategy"]["matrix"]["include"].as_array().unwrap();
    let built = BTreeSet::from_iter(builds.iter().map(|it| it["platform"].as_str().unwrap()));
    for platform in &built {
        fs::write(root.join("target/release").join(env!("CARGO_PKG_NAME")), platform).unwrap();
        let pack = script(&jobs["plugin"], "Pack the plugin");
        run(&pack.replace("${{ matrix.platform }}", platform), root);
    }
    run("mv *.tar.gz assets", root);
    run(script(&jobs["publish"], "Write the krew manifest"), root);

    // krew wants the file to have the plugin's name.
    let manifest = read_yaml(root.join("assets/valkey.yaml"));
    assert_eq!([&manifest["metadata"]["name"], &manifest["spec"]["version"]], ["valkey", "v1.2.3"]);
    assert!(!manifest.to_string().contains('@'), "{manifest}");
    let mut listed = Vec::new();
    for entry in manifest["spec"]["platforms"].as_array().unwrap() {
        let text = |pointer| entry.pointer(pointer).unwrap().as_str().unwrap();
        let archive = format!("assets/{}", text("/uri").strip_prefix(DOWNLOADS).unwrap());
        let checksum = hex::encode(Sha256::digest(fs::read(root.join(&archive)).unwrap()));
        assert_eq!(text("/sha256"), checksum);
        let platform =
            ["/selector/matchLabels/os", "/selector/matchLabels/arch"].map(text).join("-");
        assert_eq!(run(&format!("tar -xzOf {archive} {}", text("/bin")), root), platform);
        listed.push(platform);
    }
    listed.sort();
    assert_eq!(listed, Vec::from_iter(built));
    assert!(jobs["publish"].to_string().contains("--generate-notes assets/*"));
}
