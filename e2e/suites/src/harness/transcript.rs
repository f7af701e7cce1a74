//! Runs the commands that a page of the manual shows, and compares what they print with the page.

use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::{World, run};

/// What differs between two correct runs.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"\d{4}-?\d\d-?\d\d[\dT:Z-]*",
        r"\(.* ago\)",
        r"\b(\d+m)?\d+s\b",
        r"\b[\d.]+ (B|KiB|MiB|bytes)\b",
        r"\b(node|zone-|visit )\d+\b",
        // Which pod is primary follows from where the pods run, and so does what the cluster survives.
        r"\b[a-z]+-\d-\d\b",
        r"\b(Pod|Node|Zone)\b",
        r"\((Takeover|Election)\)",
        // The scheduler's words depend on its version.
        r"0/\d+ nodes are available: [^.]*",
    ];
    Regex::new(&patterns.join("|")).expect("the patterns are valid")
});

/// A `sh` block, and the `text` block after it.
#[derive(Debug, PartialEq)]
struct Exchange<'a> {
    commands: &'a str,
    output: Option<&'a str>,
}

impl World<'_> {
    /// From that heading to the end of the page, as a user whose context has this namespace.
    pub fn follow_page(&self, page: &str, heading: &str) -> Result<()> {
        let text = fs::read_to_string(self.site.file(page))?;
        let (_, text) =
            text.split_once(heading).with_context(|| format!("{page} has no {heading}"))?;
        let exchanges = exchanges(text);
        ensure!(exchanges.iter().any(|it| it.output.is_some()), "{page} shows no output");

        let (target, folder) = (&self.site.target, tempfile::tempdir()?);
        let kubeconfig = folder.path().join("kubeconfig");
        fs::copy(&target.kubeconfig, &kubeconfig)?;
        std::os::unix::fs::symlink(&target.kubectl, folder.path().join("kubectl"))?;
        let programs = [folder.path().to_owned(), target.plugin.with_file_name("")];
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(programs.into_iter().chain(env::split_paths(&inherited)))?;
        let shell = |commands: &str| {
            // As on a terminal, errors appear between the other lines.
            let script = format!("exec 2>&1\n{commands}");
            let mut bash = Command::new("timeout");
            bash.args([&super::TIMEOUT.as_secs().to_string(), "bash", "-ec", &script]);
            run(bash.env("PATH", &path).env("KUBECONFIG", &kubeconfig), "")
                .with_context(|| format!("{page}: {commands}"))
        };
        shell(&format!(
            "kubectl config use-context {}; kubectl config set-context --current --namespace={}",
            target.context, self.namespace
        ))?;

        for Exchange { commands, output } in exchanges {
            let printed = shell(commands)?
                .replace(&self.namespace, "default")
                .replace(&target.domain, "cluster.local");
            ensure!(
                output.is_none_or(|shown| agrees(shown, &printed)),
                "{page} shows other output for:\n{commands}\nIt printed:\n{printed}"
            );
        }
        Ok(())
    }
}

fn exchanges(markdown: &str) -> Vec<Exchange<'_>> {
    let mut exchanges: Vec<Exchange> = Vec::new();
    let blocks = markdown.split("```").skip(1).step_by(2);
    for block in blocks.filter_map(|block| block.split_once('\n')) {
        match (block, exchanges.last_mut()) {
            (("sh", commands), _) => exchanges.push(Exchange { commands, output: None }),
            (("text", output), Some(last)) => last.output = Some(output),
            _ => {}
        }
    }
    exchanges
}

/// A line that is only `…` stands for any number of lines.
fn agrees(shown: &str, printed: &str) -> bool {
    let lines = |text: &str| {
        let text = VARIABLE.replace_all(text.trim(), "*");
        let mut lines = Vec::from_iter(
            text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")),
        );
        // For the same reason, the rows of a table of pods come in any order.
        let is_row = |line: &String| line.starts_with(|first: char| first.is_ascii_digit());
        lines.chunk_by_mut(|one, next| is_row(one) && is_row(next)).for_each(<[_]>::sort);
        lines
    };
    let pattern = lines(shown).into_iter().map(|line| match line.as_str() {
        "…" => "(.*\n)*".to_owned(),
        line => regex::escape(line) + "\n",
    });
    Regex::new(&format!("^{}$", String::from_iter(pattern)))
        .is_ok_and(|pattern| pattern.is_match(&(lines(printed).join("\n") + "\n")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_belongs_to_the_commands_before_it() {
        let page = "```sh\na\n```\nAnd:\n```yaml\nb\n```\n```sh\nc\n```\n```text\nd\n```\n";
        assert_eq!(
            exchanges(page),
            [
                Exchange { commands: "a\n", output: None },
                Exchange { commands: "c\n", output: Some("d\n") }
            ]
        );
    }

    #[test]
    fn either_pod_of_a_shard_may_be_its_primary() {
        let shown = "0 db-0-0 Primary\n0 db-0-1 Replica";
        assert!(agrees(shown, "0 db-0-0 Replica\n0 db-0-1 Primary"));
        assert!(!agrees(shown, "0 db-0-0 Primary\n0 db-0-1 Primary"));
    }

    #[test]
    fn only_times_sizes_and_placements_may_differ() {
        let shown = "db  6/6  5s  3.0 MiB  node1\n…\n1001 keys\n";
        assert!(agrees(shown, "db 6/6 1m2s 900 KiB node3\n1001 keys"));
        assert!(agrees(shown, "db 6/6 5s 3.0 MiB node1\none\ntwo\n1001 keys"));
        for wrong in [
            "db 5/6 5s 3.0 MiB node1\n1001 keys",
            "db 6/6 5s 3.0 MiB node1\n1000 keys",
            "db 6/6 5s 3.0 MiB node1\n1001 keys\nerror",
            "",
        ] {
            assert!(!agrees(shown, wrong), "{wrong}");
        }
    }
}
