//! The server image's own `valkey-cli`. The password goes through its standard input, and so is on no command line.

use std::future::pending;
use std::io::IsTerminal;

use anyhow::{Context, Result, ensure};
use futures::SinkExt;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{AttachParams, AttachedProcess, TerminalSize};
use rustix::termios::{self, OptionalActions, Termios};
use tokio::io::{
    AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, copy, stdin,
};
use valkey_operator_contract::{file, path, port};
use valkey_operator_resources::SERVER_CONTAINER;

use crate::login;
use crate::session::Session;

/// One command line, which can be started in any of a cluster's pods.
pub struct Remote {
    pods: Api<Pod>,
    user: String,
    password: Vec<u8>,
    words: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Redirects {
    Follow,
    Fail,
}

pub struct Process {
    attached: AttachedProcess,
    output: BufReader<Box<dyn AsyncRead + Unpin>>,
    _terminal: Option<RawTerminal>,
}

/// Whether the words begin with flags for `valkey-cli` itself.
pub fn has_flags(words: &[String]) -> bool {
    words.first().is_some_and(|word| word.starts_with('-'))
}

impl Remote {
    pub async fn new(
        session: &Session,
        cluster: &str,
        user: &str,
        words: Vec<String>,
    ) -> Result<Self> {
        let password = login::password(session, cluster, user).await?;
        ensure!(
            !password.iter().any(u8::is_ascii_control),
            "the password has a line end or another control character, which valkey-cli cannot be given safely"
        );
        Ok(Self { pods: session.api(), user: user.to_owned(), password, words })
    }

    pub async fn start(&self, pod: &str, redirects: Redirects) -> Result<Process> {
        let (reads_input, has_flags) = (self.words.is_empty(), has_flags(&self.words));
        let is_interactive = reads_input && std::io::stdin().is_terminal();
        let params = AttachParams::default()
            .container(SERVER_CONTAINER)
            .stdin(true)
            .tty(is_interactive)
            .stderr(!is_interactive);
        let mut attached = self.pods.exec(pod, self.command(redirects), &params).await?;
        let mut input = attached.stdin().context("no input")?;
        let mut output = attached.stdout().context("no output")?;

        let terminal = is_interactive.then(RawTerminal::enter).transpose()?;
        if let (Some(mut sizes), Ok(size)) =
            (attached.terminal_size(), termios::tcgetwinsize(std::io::stdin()))
        {
            sizes.send(TerminalSize { width: size.ws_col, height: size.ws_row }).await?;
        }
        if !self.password.is_empty() {
            // Until it has prompted, the remote terminal would echo.
            let mut seen = Vec::new();
            while is_interactive && !seen.ends_with(b"password: ") {
                let byte = output.read_u8().await;
                seen.push(byte.context("valkey-cli did not ask for the password")?);
            }
            let line_end = if is_interactive { b"\r" } else { b"\n" };
            input.write_all(&[&self.password[..], line_end].concat()).await?;
        }
        tokio::spawn(async move {
            if reads_input {
                copy(&mut stdin(), &mut input).await?;
            } else if !has_flags {
                // Closing it as the program ends can make Kubernetes drop the reply and report success.
                // With flags, valkey-cli may ask a question, and so must find its input closed.
                pending::<()>().await;
            }
            input.shutdown().await
        });
        Ok(Process { attached, output: BufReader::new(Box::new(output)), _terminal: terminal })
    }

    /// Always with TLS and the node's certificate, which works whatever `spec.tls` says.
    fn command(&self, redirects: Redirects) -> Vec<String> {
        let (run, config) = (path::RUN, path::CONFIG);
        let line = format!(
            "valkey-cli -e --tls -p {} --cacert {run}/{} --cert {config}/{} --key {config}/{}",
            port::TLS,
            file::CA,
            file::CERTIFICATE,
            file::KEY
        );
        let follow = (redirects == Redirects::Follow).then_some("-c");
        let login = (!self.password.is_empty()).then_some(["--askpass", "--user", &self.user]);
        let ours = line.split(' ').chain(follow).chain(login.into_iter().flatten());
        ours.map(str::to_owned).chain(self.words.clone()).collect()
    }
}

impl Process {
    /// Copies both streams to their end, and says whether `valkey-cli` succeeded.
    /// `on_output` is called before the first byte of the standard output, if there is one.
    pub async fn relay(
        mut self,
        output: &mut (impl AsyncWrite + Unpin),
        errors: &mut (impl AsyncWrite + Unpin),
        on_output: impl FnOnce(),
    ) -> Result<bool> {
        let (remote_errors, status) = (self.attached.stderr(), self.attached.take_status());
        let relay_output = async {
            if !self.output.fill_buf().await?.is_empty() {
                on_output();
            }
            copy(&mut self.output, output).await
        };
        let relay_errors = async {
            if let Some(mut from) = remote_errors { copy(&mut from, errors).await } else { Ok(0) }
        };
        tokio::try_join!(relay_output, relay_errors)?;
        let status = status.context("no status")?.await.context("the connection was lost")?;
        let has_succeeded = status.status.as_deref() == Some("Success");
        ensure!(
            has_succeeded || status.reason.as_deref() == Some("NonZeroExitCode"),
            "{}",
            status.message.unwrap_or_default()
        );
        Ok(has_succeeded)
    }
}

/// Passes every key on to the remote terminal, until it is dropped.
struct RawTerminal(Termios);

impl RawTerminal {
    fn enter() -> Result<Self> {
        let before = termios::tcgetattr(std::io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(std::io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        let _the_terminal_is_gone =
            termios::tcsetattr(std::io::stdin(), OptionalActions::Now, &self.0);
    }
}
