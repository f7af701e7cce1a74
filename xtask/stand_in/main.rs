//! Stands in for the programs that the xtask runs, since kind and minikube cannot start everywhere.
//!
//! The name that it is called by chooses the program. Each answers and fails as the real one's source
//! says: kind 0.31.0, minikube 1.38.1 and Docker 28. A call that it does not know is a failure.

mod build;
mod engine;
mod images;
mod kind;
mod kubectl;
mod machine;
mod minikube;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, io};

use anyhow::{Context, Result, bail};

use self::machine::{Call, Machine};

fn main() -> ExitCode {
    match run() {
        Ok(answer) => {
            print!("{answer}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<String> {
    let mut arguments: Vec<_> = env::args().collect();
    let called_as = arguments.remove(0);
    let program = called_as.rsplit('/').next().unwrap_or_default().to_owned();
    let reads_input = arguments.iter().any(|it| it == "-" || it.ends_with("=-"));
    let input = if reads_input { io::read_to_string(io::stdin())? } else { String::new() };
    let call = Call { program, arguments, input };
    if call.program == "cargo" && call.has("build") {
        build::wait_if_told_to()?;
    }
    with_machine(|machine| {
        let answer = answer(machine, &call);
        machine.calls.push(call);
        answer
    })
}

fn folder() -> Result<PathBuf> {
    Ok(env::var_os(machine::VARIABLE).context("only the xtask's tests run this")?.into())
}

/// The build and the cluster's start call at the same time, so they take turns.
fn with_machine<T>(change: impl FnOnce(&mut Machine) -> Result<T>) -> Result<T> {
    let (file, lock) = (machine::file(&folder()?), File::open(folder()?)?);
    lock.lock()?;
    let mut machine = serde_json::from_slice(&fs::read(&file)?)?;
    let outcome = change(&mut machine);
    // Whole or not at all, because the xtask kills a build that it no longer needs.
    let written = file.with_extension("new");
    fs::write(&written, serde_json::to_vec(&machine)?)?;
    fs::rename(written, file)?;
    outcome
}

fn answer(machine: &mut Machine, call: &Call) -> Result<String> {
    match (call.program.as_str(), &call.words()[..]) {
        ("cargo", _) => build::cargo(machine, call),
        ("docker" | "podman", _) => engine::answer(machine, call),
        ("kind", _) => kind::answer(machine, call),
        ("minikube", _) => minikube::answer(machine, call),
        ("kubectl", _) => kubectl::answer(machine, call),
        ("crane", ["push", _, name]) => Ok(by_digest(name, "image")),
        ("crane", ["index", "append", .., name]) => Ok(by_digest(name, "index")),
        ("crane", ["tag", ..]) => Ok(String::new()),
        ("uname", ["-s"]) => Ok(machine.system.clone()),
        ("uname", ["-m"]) => Ok(machine.processor.clone()),
        ("id", ["-u"]) => Ok(if machine.is_root { "0" } else { "1000" }.into()),
        ("getconf", ["GNU_LIBC_VERSION"]) => {
            Ok(format!("glibc {}", machine.glibc.as_ref().context("unknown variable")?))
        }
        ("cc", ["-print-file-name=libc.a"]) => {
            Ok(if machine.has_static_libc { "/usr/lib/libc.a" } else { "libc.a" }.into())
        }
        ("sysctl", ["-n", "fs.inotify.max_user_instances"]) => {
            Ok(machine.inotify_instances.to_string())
        }
        ("sysctl", ["-n", "fs.inotify.max_user_watches"]) => {
            Ok(machine.inotify_watches.to_string())
        }
        _ => call.unknown(),
    }
}

fn by_digest(name: &str, digest: &str) -> String {
    format!(
        "{}@sha256:{digest}\n",
        name.rsplit_once(':').map_or(name, |(repository, _)| repository)
    )
}

impl Call {
    fn words(&self) -> Vec<&str> {
        self.arguments.iter().map(String::as_str).collect()
    }

    fn has(&self, word: &str) -> bool {
        self.words().contains(&word)
    }

    /// The values of `--flag value` and `--flag=value`.
    fn values(&self, flag: &str) -> Vec<&str> {
        let words = self.words();
        let value = |(index, word): (usize, &&'_ str)| match word.strip_prefix(flag)? {
            "" => self.arguments.get(index + 1).map(String::as_str),
            _ => self.arguments[index][flag.len()..].strip_prefix('='),
        };
        words.iter().enumerate().filter_map(value).collect()
    }

    fn value(&self, flag: &str) -> Result<&str> {
        self.values(flag).pop().with_context(|| format!("{} needs {flag}", self.program))
    }

    fn last_path(&self) -> &Path {
        Path::new(self.arguments.last().map_or("", String::as_str))
    }

    fn unknown<T>(&self) -> Result<T> {
        bail!("the stand-in does not know `{} {}`", self.program, self.arguments.join(" "))
    }
}
