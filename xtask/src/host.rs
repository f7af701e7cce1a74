//! What this machine is, and what it allows.

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::architecture::Architecture;
use crate::preflight::problem;
use crate::process::{self, Run};

/// From this version on, glibc resolves host names without loading a library.
const OLDEST_GLIBC: (u32, u32) = (2, 34);

/// By the package manager that the machine has.
const STATIC_LIBC_PACKAGES: [(&str, &str); 4] = [
    ("apt-get", "sudo apt-get install libc6-dev"),
    ("dnf", "sudo dnf install glibc-static"),
    ("zypper", "sudo zypper install glibc-devel-static"),
    ("nix-shell", "nix-shell --packages glibc.static"),
];

/// Each setting with Linux's default, which does for one node, and what kind advises for several.
const INOTIFY_LIMITS: [(&str, u64, u64); 2] =
    [("fs.inotify.max_user_instances", 128, 512), ("fs.inotify.max_user_watches", 8192, 524_288)];

fn ask(program: &str, argument: &str) -> Result<String> {
    Ok(Command::new(program).arg(argument).read()?.trim().to_owned())
}

pub fn is_linux() -> bool {
    ask("uname", "-s").is_ok_and(|system| system == "Linux")
}

pub fn architecture() -> Result<Architecture> {
    Architecture::parse(&ask("uname", "-m")?)
}

pub fn is_root() -> bool {
    ask("id", "-u").is_ok_and(|user| user == "0")
}

/// Says why this machine cannot link static Linux programs, if it cannot.
pub fn check_static_linking() -> Result<()> {
    ensure!(is_linux(), "This machine does not run Linux.");
    let (major, minor) = OLDEST_GLIBC;
    ensure!(
        glibc_version().is_some_and(|version| version >= OLDEST_GLIBC),
        "This machine does not have glibc {major}.{minor} or later."
    );
    // The compiler echoes the bare name of a library that it cannot find.
    if Path::new(&ask("cc", "-print-file-name=libc.a")?).is_absolute() {
        return Ok(());
    }
    let missing = "The static C library, libc.a, is not installed.";
    let (_, install) = STATIC_LIBC_PACKAGES
        .into_iter()
        .find(|(manager, _)| process::find(manager).is_some())
        .context(missing)?;
    Err(problem(missing, install))
}

fn glibc_version() -> Option<(u32, u32)> {
    let answer = ask("getconf", "GNU_LIBC_VERSION").ok()?;
    let mut numbers = answer.strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

/// For nodes that share this machine's kernel. Without enough, they fail with "too many open files".
pub fn check_inotify_limits(node_count: usize) -> Result<()> {
    let too_low = |(setting, for_one, for_several)| {
        let needed = if node_count > 1 { for_several } else { for_one };
        (kernel_setting(setting)? < needed).then(|| format!("{setting}={for_several}"))
    };
    let raised: Vec<_> = INOTIFY_LIMITS.into_iter().filter_map(too_low).collect();
    if raised.is_empty() {
        return Ok(());
    }
    Err(problem(
        "The kernel's inotify limits are too low for the nodes. This raises them until the next reboot:",
        format!("sudo sysctl {}", raised.join(" ")),
    ))
}

fn kernel_setting(name: &str) -> Option<u64> {
    // Debian leaves its folder out of an ordinary user's PATH.
    let path = format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_default());
    Command::new("sysctl").env("PATH", path).args(["-n", name]).read().ok()?.trim().parse().ok()
}
