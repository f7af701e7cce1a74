//! Hands what the xtask said to the stand-ins to the real kind and minikube, short of starting a cluster.

use std::collections::BTreeSet;
use std::process::Command;
use std::{env, fs};

use crate::computer::{Computer, mentions, printed};
use crate::test_cluster::fail_a_run_and_cut_the_power;

/// With no `PATH`, it finds no container engine.
fn real(program: &str, computer: &Computer) -> Command {
    let path = env::var_os(program.to_uppercase()).expect("run `cargo xtask test`");
    let mut command = Command::new(path);
    command.env_clear().env("PATH", "").env("HOME", computer.path("home"));
    command.env("MINIKUBE_WANTUPDATENOTIFICATION", "false");
    command
}

fn after_every_task(provider: &str) -> Computer {
    let computer = Computer::ubuntu(&["docker", provider, "kubectl"]).with_raised_inotify_limits();
    computer.change(|machine| machine.is_root = true);
    for task in ["deploy --nodes 3", "deploy", "undeploy"] {
        computer.succeeds(&format!("{task} --provider {provider}"));
    }
    fail_a_run_and_cut_the_power(&computer, provider);
    computer
}

#[test]
#[ignore = "needs kind and minikube: run `cargo xtask test`"]
fn every_subcommand_and_flag_is_known() {
    for program in ["kind", "minikube"] {
        let computer = after_every_task(program);
        let calls = computer.machine().calls.into_iter().filter(|call| call.program == program);
        let calls = BTreeSet::from_iter(calls.map(|call| call.arguments));
        assert!(calls.len() > 5, "{calls:?}");
        for arguments in calls {
            // Flags are parsed before help is printed, and the help is that of the subcommand found.
            let help = printed(real(program, &computer).args(&arguments).arg("--help"), true);
            let subcommand = arguments.iter().take(2).take_while(|word| !word.starts_with('-'));
            let usage =
                subcommand.fold(program.to_owned(), |usage, word| format!("{usage} {word}"));
            mentions(&help, &[&format!("Usage:\n  {usage}")]);
        }
        printed(real(program, &computer).args(["version", "--unknown", "--help"]), false);
    }
}

#[test]
#[ignore = "needs kind: run `cargo xtask test`"]
fn kind_reads_the_configuration() {
    let computer = after_every_task("kind");
    let mut calls = computer.machine().calls.into_iter();
    let config = calls.find(|call| call.arguments[0] == "create").unwrap().input;
    let create = |config: &str| {
        let file = computer.path("config.json");
        fs::write(&file, config).unwrap();
        printed(real("kind", &computer).args(["create", "cluster", "--config"]).arg(file), false)
    };
    mentions(&create(&config), &["failed to get docker info"]);
    mentions(&create(&config.replace("labels", "label")), &["unable to decode config"]);
}

#[test]
#[ignore = "needs minikube: run `cargo xtask test`"]
fn minikube_has_the_addons_and_the_version() {
    let computer = after_every_task("minikube");
    let ask = |line: &str| printed(real("minikube", &computer).args(line.split(' ')), true);
    let (addons, calls) = (ask("addons list --output=json"), computer.calls("minikube addons"));
    assert!(!calls.is_empty());
    for call in calls {
        mentions(&addons, &[&format!("{:?}", call.split(' ').nth(3).unwrap())]);
    }
    let start = computer.calls("minikube start").remove(0);
    let version = start.split(' ').find_map(|word| word.strip_prefix("--kubernetes-version="));
    mentions(&ask("config defaults kubernetes-version"), &[&format!("* {}\n", version.unwrap())]);
}
