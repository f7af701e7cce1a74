//! Answers `kubectl valkey <TAB>`. kubectl runs a program of this name for it, which can be a link to this one.

use std::path::Path;

use clap::Command;

const PROGRAM: &str = "kubectl_complete-valkey";

/// The candidates for the last word, if this program was called to give them.
pub fn reply(mut root: Command) -> Option<String> {
    let words: Vec<_> =
        std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let (_, typed) =
        words.split_first().filter(|(program, _)| Path::new(program).ends_with(PROGRAM))?;
    let (last, before) =
        typed.split_last().map_or(("", typed), |(last, before)| (last.as_str(), before));
    root.build();
    let command = before.iter().find_map(|word| root.find_subcommand(word)).unwrap_or(&root);
    let flags = command
        .get_arguments()
        .filter_map(|argument| Some(format!("--{}", argument.get_long()?)))
        .filter(|_| last.starts_with('-'));
    let names = command.get_subcommands().map(|command| command.get_name().to_owned()).chain(flags);
    // The last line lets the shell offer file names if there is no other candidate.
    Some(
        names.filter(|name| name.starts_with(last)).map(|name| name + "\n").collect::<String>()
            + ":0",
    )
}
