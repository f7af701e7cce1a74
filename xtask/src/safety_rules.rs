//! Takes safety rules out of the shipped code, one at a time, to show that a test misses each.
//!
//! A build for each would take hours. So one copy of the workspace is built, in which an environment
//! variable chooses between each rule and its replacement.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::process::Run;
use crate::{cargo, files, paths, progress};

const LIST: &str = "crates/sim/safety-rules.txt";
const VARIABLE: &str = "WITHOUT_RULE";
const TESTS: &str = "test --quiet --profile sweep --package valkey-operator-sim --package valkey-operator-agent-core \
                     --lib --test scenarios --test failover --test decisions --test records --test rotation \
                     --test overload --test state_machine --";

struct Rule {
    /// Also that of the test.
    name: String,
    file: String,
    expression: String,
    replacement: String,
}

/// The copy.
pub struct Switchable {
    folder: PathBuf,
    rules: Vec<Rule>,
}

impl Switchable {
    pub fn write() -> Result<Self> {
        let (rules, folder) = (read_rules()?, paths::output("safety-rules"));
        let mut changed = switch_rules(&rules)?;
        let mut list = Command::new("git");
        list.current_dir(paths::workspace()).args([
            "ls-files",
            "--cached",
            "--others",
            "--exclude-standard",
        ]);
        let (listed, last_list) = (list.read()?, folder.join("copied-files.txt"));
        let exists = |file: &&str| paths::workspace().join(file).is_file();
        for gone in
            files::read_text(&last_list).unwrap_or_default().lines().filter(|file| !exists(file))
        {
            files::remove(&folder.join(gone))?;
        }
        files::write(&last_list, &listed)?;
        for file in listed.lines().filter(exists) {
            let content = match changed.remove(file) {
                Some(text) => text.into_bytes(),
                None => files::read(&paths::workspace().join(file))?,
            };
            // Or cargo would build everything again.
            if files::read(&folder.join(file)).ok().as_ref() != Some(&content) {
                files::write(&folder.join(file), content)?;
            }
        }
        Ok(Self { folder, rules })
    }

    pub fn cargo_without(&self, name: &str) -> Result<Command> {
        ensure!(self.rules.iter().any(|rule| rule.name == name), "{LIST} has no rule {name}");
        let mut cargo = self.cargo()?;
        cargo.env(VARIABLE, name);
        Ok(cargo)
    }

    pub fn check(&self) -> Result<()> {
        progress::report("rules", "Running the tests with every rule in place");
        self.cargo()?.args(TESTS.split_whitespace()).run()?;
        let mut unmissed = Vec::new();
        for Rule { name, .. } in &self.rules {
            if self.cargo_without(name)?.args(TESTS.split_whitespace()).arg(name).succeeds() {
                unmissed.push(name.as_str());
            }
        }
        ensure!(
            unmissed.is_empty(),
            "these tests are missing, or pass without their rule:\n{}",
            unmissed.join("\n")
        );
        progress::report(
            "rules",
            format!("Each of the {} rules fails its test when it is taken out", self.rules.len()),
        );
        Ok(())
    }

    fn cargo(&self) -> Result<Command> {
        let mut cargo = cargo::command();
        cargo.current_dir(&self.folder).envs(cargo::for_a_copy()?);
        Ok(cargo)
    }
}

fn read_rules() -> Result<Vec<Rule>> {
    let (text, mut rules, mut file) =
        (files::read_text(&paths::workspace().join(LIST))?, Vec::new(), "");
    let mut lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    while let Some(line) = lines.next() {
        if let Some(path) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            file = path;
            continue;
        }
        let mut after =
            |mark| lines.next().and_then(|line| line.strip_prefix(mark)).map(str::to_owned);
        let (expression, replacement) = after("  - ")
            .zip(after("  + "))
            .with_context(|| format!("{line} in {LIST} is not followed by - and +"))?;
        rules.push(Rule {
            name: line.to_owned(),
            file: format!("crates/{file}"),
            expression,
            replacement,
        });
    }
    Ok(rules)
}

/// The new text of each file that changes.
fn switch_rules(rules: &[Rule]) -> Result<BTreeMap<String, String>> {
    let read = |file: &str| files::read_text(&paths::workspace().join(file));
    let (mut changed, mut roots) = (BTreeMap::new(), BTreeSet::new());
    for file in rules.iter().map(|rule| &rule.file).collect::<BTreeSet<_>>() {
        let (mut text, mut insertions) = (read(file)?, Vec::new());
        for Rule { name, expression, replacement, .. } in
            rules.iter().filter(|rule| rule.file == *file)
        {
            let place = find_once(&text, expression)
                .with_context(|| format!("{name} in {LIST} does not fit {file}"))?;
            // Of two that begin together, the longer must open first.
            let opening = format!("(if crate::is_taken_out({name:?}) {{ {replacement} }} else {{ ");
            insertions.extend([
                (place.start, usize::MAX - place.end, opening),
                (place.end, 0, " })".to_owned()),
            ]);
        }
        insertions.sort();
        insertions.iter().rev().for_each(|(at, _, inserted)| text.insert_str(*at, inserted));
        changed.insert(file.clone(), text);
        roots.extend(file.split_once("/src/").map(|(folder, _)| format!("{folder}/src/lib.rs")));
    }
    let switch = format!(
        "fn is_taken_out(rule: &str) -> bool {{
            static RULE: std::sync::OnceLock<String> = std::sync::OnceLock::new();
            RULE.get_or_init(|| std::env::var({VARIABLE:?}).unwrap_or_default()) == rule
        }}"
    );
    for root in roots {
        changed.insert(root.clone(), format!("#![allow(warnings)]\n{}{switch}", read(&root)?));
    }
    Ok(changed)
}

/// Outside the file's tests, and however rustfmt has broken the lines.
fn find_once(text: &str, expression: &str) -> Result<Range<usize>> {
    let code = text.split("#[cfg(test)]").next().unwrap_or(text);
    let (places, packed): (Vec<_>, Vec<_>) =
        code.bytes().enumerate().filter(|(_, byte)| !byte.is_ascii_whitespace()).unzip();
    let wanted: Vec<_> = expression.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
    let found: Vec<_> =
        packed.windows(wanted.len()).enumerate().filter(|(_, window)| *window == wanted).collect();
    match found[..] {
        [(first, _)] => Ok(places[first]..places[first + wanted.len() - 1] + 1),
        _ => bail!("`{expression}` occurs {} times", found.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_is_still_in_the_code() {
        let rules = read_rules().unwrap();
        assert!(rules.len() > 100);
        switch_rules(&rules).unwrap();
        for Rule { name, expression, .. } in &rules {
            assert!(!expression.starts_with('|'), "{name} is a closure, which cannot be switched");
        }
    }
}
