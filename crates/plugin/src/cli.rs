//! Runs the server image's own `valkey-cli`. The password goes through its standard input, and so is on no command line.

mod dump;

use std::future::pending;
use std::io::IsTerminal;

use anyhow::{Context, Result, ensure};
use clap::Args;
use futures::SinkExt;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::{AttachParams, TerminalSize};
use rustix::termios::{self, OptionalActions, Termios};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, stderr, stdin, stdout};
use valkey_operator_api::{MemberRole, MemberState, Mode, ValkeyCluster};
use valkey_operator_contract::{file, path, port, user};
use valkey_operator_resources::secrets::key;
use valkey_operator_resources::{SERVER_CONTAINER, connection_secret_name};

use self::dump::Dump;
use crate::Exit;
use crate::session::Session;

#[derive(Args)]
pub struct Options {
    cluster: String,
    /// [default: a primary]
    #[arg(long)]
    pod: Option<String>,
    /// One of spec.users
    #[arg(long, default_value = user::DEFAULT)]
    user: String,
    /// A command and its arguments, after -- if any starts with a dash. With none, commands are read from the standard input
    #[arg(allow_negative_numbers = true)]
    command: Vec<String>,
}

pub async fn run(session: &Session, options: &Options) -> Result<Exit> {
    // They would find the input taken by the password, and write an empty value.
    let has_flags = options.command.first().is_some_and(|word| word.starts_with('-'));
    ensure!(
        !(has_flags
            && options.command.iter().any(|word| ["-x", "-X", "--pipe"].contains(&word.as_str()))),
        "valkey-cli's -x, -X and --pipe are not offered: pipe whole commands in, one a line"
    );
    let mut words = options.command.clone();
    let dump = if has_flags { Dump::take_from(&mut words)? } else { None };
    let cluster = session.cluster(&options.cluster).await?;
    let (pod, password) = (pod(&cluster, options)?, password(session, options).await?);
    let is_interactive = options.command.is_empty() && std::io::stdin().is_terminal();
    let params = AttachParams::default()
        .container(SERVER_CONTAINER)
        .stdin(true)
        .tty(is_interactive)
        .stderr(!is_interactive);
    let mut process = session
        .api::<Pod>()
        .exec(&pod, [command(&cluster, options, !password.is_empty()), words].concat(), &params)
        .await?;
    let mut input = process.stdin().context("no input")?;
    let mut output = process.stdout().context("no output")?;
    let errors = process.stderr();
    let status = process.take_status();

    let _raw = is_interactive.then(RawTerminal::enter).transpose()?;
    if let (Some(mut sizes), Ok(size)) =
        (process.terminal_size(), termios::tcgetwinsize(std::io::stdin()))
    {
        sizes.send(TerminalSize { width: size.ws_col, height: size.ws_row }).await?;
    }
    if !password.is_empty() {
        // Until it has prompted, the remote terminal would echo.
        let mut seen = Vec::new();
        while is_interactive && !seen.ends_with(b"password: ") {
            seen.push(output.read_u8().await.context("valkey-cli did not ask for the password")?);
        }
        input
            .write_all(&[&password[..], if is_interactive { b"\r" } else { b"\n" }].concat())
            .await?;
    }
    let reads_input = options.command.is_empty();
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
    let relay_errors = async {
        if let Some(mut errors) = errors { copy(&mut errors, &mut stderr()).await } else { Ok(0) }
    };
    let relay_output = async {
        match &dump {
            Some(dump) => copy(&mut output, &mut dump.writer()?).await,
            None => copy(&mut output, &mut stdout()).await,
        }
    };
    tokio::try_join!(relay_output, relay_errors)?;
    let status = status.context("no status")?.await.context("the connection was lost")?;
    ensure!(
        status.status.as_deref() == Some("Success")
            || status.reason.as_deref() == Some("NonZeroExitCode"),
        "{}",
        status.message.unwrap_or_default()
    );
    let has_succeeded = status.status.as_deref() == Some("Success");
    dump.filter(|_| has_succeeded).map(Dump::finish).transpose()?;
    Ok(has_succeeded.into())
}

fn pod(cluster: &ValkeyCluster, options: &Options) -> Result<String> {
    let mut members =
        cluster.status.iter().flat_map(|status| &status.shards).flat_map(|shard| &shard.members);
    let found = match &options.pod {
        Some(pod) => members
            .find(|member| member.name == *pod)
            .with_context(|| format!("{pod} is not a pod of {}", options.cluster)),
        None => members
            .find(|member| {
                member.role == Some(MemberRole::Primary) && member.state == MemberState::Ready
            })
            .context("no primary is ready: name a pod with --pod"),
    };
    Ok(found?.name.clone())
}

async fn password(session: &Session, options: &Options) -> Result<Vec<u8>> {
    let name = connection_secret_name(&options.cluster, &options.user);
    let secret = session
        .api::<Secret>()
        .get_opt(&name)
        .await?
        .with_context(|| format!("user {} has no Secret {name}", options.user))?;
    let password = secret.data.unwrap_or_default().remove(key::PASSWORD).unwrap_or_default().0;
    ensure!(
        !password.iter().any(u8::is_ascii_control),
        "the password has a line end or another control character, which valkey-cli cannot be given safely"
    );
    Ok(password)
}

/// Always with TLS and the node's certificate, which works whatever `spec.tls` says.
fn command(cluster: &ValkeyCluster, options: &Options, has_password: bool) -> Vec<String> {
    let (run, config) = (path::RUN, path::CONFIG);
    let line = format!(
        "valkey-cli -e --tls -p {} --cacert {run}/{} --cert {config}/{} --key {config}/{}",
        port::TLS,
        file::CA,
        file::CERTIFICATE,
        file::KEY
    );
    let login =
        has_password.then_some(["--askpass", "--user", &options.user]).into_iter().flatten();
    let words =
        line.split(' ').chain((cluster.spec.mode == Mode::Cluster).then_some("-c")).chain(login);
    words.map(str::to_owned).collect()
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
