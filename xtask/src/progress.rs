//! Shows work that goes on side by side: each line says when it happened, and to what.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::process::{cannot_start, command_line};

static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn start_clock() {
    LazyLock::force(&STARTED);
}

/// On the standard error, like cargo's own progress, so that the standard output holds only results.
pub fn report(topic: &str, text: impl Display) {
    eprintln!("{:5} s  {topic:8} {text}", STARTED.elapsed().as_secs());
}

/// A program that runs beside the caller. Dropping the job ends it.
pub struct Job {
    child: Child,
    reader: Option<JoinHandle<()>>,
    command_line: String,
}

impl Job {
    /// Reports each line that the program prints under `topic`.
    pub fn start(topic: &'static str, command: Command) -> Result<Self> {
        Self::start_with(command, move |line| {
            if !line.trim().is_empty() {
                report(topic, line.trim());
            }
        })
    }

    /// Hands each line to `show`. A progress bar's every state counts as a line.
    pub fn start_with(
        mut command: Command,
        mut show: impl FnMut(&str) + Send + 'static,
    ) -> Result<Self> {
        let (output, writer) = io::pipe()?;
        command.stdout(writer.try_clone()?).stderr(writer);
        let child = command.spawn().with_context(|| cannot_start(&command))?;
        let reader = thread::spawn(move || {
            let (mut output, mut line) = (BufReader::new(output), Vec::new());
            while let Ok(bytes @ [_, ..]) = output.fill_buf() {
                for &byte in bytes {
                    if let b'\n' | b'\r' = byte {
                        show(&String::from_utf8_lossy(&line));
                        line.clear();
                    } else {
                        line.push(byte);
                    }
                }
                let count = bytes.len();
                output.consume(count);
            }
            if !line.is_empty() {
                show(&String::from_utf8_lossy(&line));
            }
        });
        Ok(Self { child, reader: Some(reader), command_line: command_line(&command) })
    }

    pub fn wait(mut self) -> Result<()> {
        let status = self.child.wait()?;
        let _all_is_shown = self.reader.take().map(JoinHandle::join);
        ensure!(status.success(), "`{}` failed ({status})", self.command_line);
        Ok(())
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _it_may_have_ended = self.child.kill().and_then(|()| self.child.wait());
    }
}
