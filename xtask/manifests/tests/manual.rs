//! What the link checker cannot see: links into the manual from outside it, and pages that nothing lists.
#![cfg(test)]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// Tests run in their package's folder.
const WORKSPACE: &str = "../..";

fn path(file: &str) -> PathBuf {
    Path::new(WORKSPACE).join(file)
}

fn read(file: &str) -> String {
    fs::read_to_string(path(file)).unwrap()
}

#[test]
fn each_alert_links_to_a_runbook_with_steps() {
    const PAGE: &str = "docs/how-to/runbooks.md";
    let page = read(PAGE);
    let alerts: Value = serde_yaml::from_str(&read("deploy/monitoring/alerts.yaml")).unwrap();
    for rule in alerts["groups"][0]["rules"].as_array().unwrap() {
        let alert = rule["alert"].as_str().unwrap();
        assert_eq!(rule["annotations"]["runbook_url"], format!("{PAGE}#{}", alert.to_lowercase()));
        let runbook = page.split("\n## ").find(|it| it.lines().next() == Some(alert));
        assert!(runbook.is_some_and(|it| it.contains("\n1. ")), "{PAGE} has no steps for {alert}");
    }
}

#[test]
fn the_index_lists_every_page() {
    let index = read("docs/README.md");
    for group in ["start", "how-to", "reference", "internals"] {
        for page in fs::read_dir(path("docs").join(group)).unwrap() {
            let page = format!("{group}/{}", page.unwrap().file_name().display());
            assert!(index.contains(&format!("]({page})")), "docs/README.md does not list {page}");
        }
    }
}

#[test]
fn every_page_that_the_code_names_exists() {
    let found = Command::new("grep")
        .current_dir(WORKSPACE)
        .args(["-rIoE", r"docs/[A-Za-z/-]+\.md", "crates", "deploy", "e2e", "xtask", ".github"])
        .output()
        .unwrap();
    assert!(found.status.success());
    for line in String::from_utf8(found.stdout).unwrap().lines() {
        let (file, page) = line.rsplit_once(':').unwrap();
        assert!(path(page).exists(), "{file} names {page}");
    }
}
