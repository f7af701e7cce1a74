//! Runs a second server for a moment, apart from the real one, to try settings on.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::net::TcpSocket;
use tokio::process::{Child, Command};
use tokio::time::sleep;
use valkey_operator_agent_core::ServerStart;
use valkey_operator_client::{Error, Node};
use valkey_operator_contract::{Outcome, Settings, file};

use crate::mounted::Mounted;
use crate::pod::Pod;
use crate::users::Users;
use crate::{access, crash, nodes_folder, render};

pub const TIMEOUT: Duration = Duration::from_secs(20);
/// How long a server that is failing to start gets to say why.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// Starts a server with `settings`, and has `judge` work on it unless it refuses them.
///
/// Its certificates and users, and our way in, all come from `mounted`. Were they of two revisions,
/// the settings would be blamed for a sign-in that fails.
pub async fn rehearse(
    pod: &Pod,
    mounted: &Mounted,
    settings: &Settings,
    judge: impl AsyncFnOnce(&Node) -> Result<Outcome>,
) -> Result<Outcome> {
    let (client, bus) = (reserve_port()?, reserve_port()?);
    let address = client.local_addr()?;
    let server = start(pod, mounted, settings, address, bus.local_addr()?.port())?;
    let has_started = AtomicBool::new(false);
    let judgement = async {
        let scratch = loop {
            match Node::connect(address, &mounted.access, TIMEOUT).await {
                Err(Error::Refused) => sleep(Duration::from_millis(10)).await,
                Err(Error::Denied(why) | Error::Transport(why)) => {
                    // If it is failing to start, it says more in a moment.
                    sleep(LAST_WORDS).await;
                    return Ok(Outcome::Refused(format!(
                        "the operator could not connect to it ({why})"
                    )));
                }
                outcome => break outcome?,
            }
        };
        // Also waits for the modules to load.
        scratch.call("PING", [""; 0]).await?;
        has_started.store(true, Ordering::Relaxed);
        judge(&scratch).await
    };
    // A server that fails while it loads a module has been listening, so its own words come first.
    let judgement = async {
        let outcome = judgement.await;
        if outcome.is_err() {
            sleep(LAST_WORDS).await;
        }
        outcome
    };
    tokio::select! {
        output = server.wait_with_output() => if has_started.load(Ordering::Relaxed) { Ok(not_live()) } else { refusal(&output?) },
        outcome = judgement => outcome,
    }
}

pub fn not_live() -> Outcome {
    Outcome::NeedsRestart("these settings".to_owned())
}

/// Keeps a free port for the server, which may bind it too because this socket never listens.
///
/// One that listened could live on in a child that another thread is starting, and take our connection.
fn reserve_port() -> Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    Ok(socket)
}

/// It is killed when dropped.
fn start(
    pod: &Pod,
    mounted: &Mounted,
    settings: &Settings,
    address: SocketAddr,
    bus_port: u16,
) -> Result<Child> {
    let folder = pod.scratch_folder();
    let _none_at_first = fs::remove_dir_all(&folder);
    fs::create_dir(&folder)?;
    // The real server's file lags behind `mounted`, and may be half written.
    let acl_file = folder.join(file::USERS);
    Users::write(&acl_file, mounted, true, false)?;
    let mut apart = vec![
        ("bind", address.ip().to_string()),
        ("port", "0".to_owned()),
        ("tls-port", address.port().to_string()),
        ("cluster-port", bus_port.to_string()),
        ("cluster-config-file", nodes_folder::FILE.to_owned()),
        ("dir", folder.display().to_string()),
        ("aclfile", acl_file.display().to_string()),
    ];
    apart.extend(
        settings
            .get(&["unixsocket"])
            .map(|_| ("unixsocket", folder.join("socket").display().to_string())),
    );
    let credentials = access::credentials(&folder, mounted, None)?;
    let config = render::server_config(pod, mounted, settings, credentials, ServerStart::default())
        + &render::lines(apart);
    fs::write(folder.join("valkey.conf"), config)?;

    let mut command = Command::new(&pod.server);
    command
        .arg(folder.join("valkey.conf"))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    Ok(command.kill_on_drop(true).spawn()?)
}

fn refusal(output: &Output) -> Result<Outcome> {
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    let why =
        format!("{:.600}", crash::summary(&text.lines().map(str::to_owned).collect::<Vec<_>>()));
    let lower = why.to_lowercase();
    ensure!(
        output.status.code().is_some() && !lower.contains("address already in use"),
        "the scratch server ended ({}) {why}",
        output.status
    );
    let is_unknown = lower.contains("bad directive") || lower.contains("module");
    Ok(if is_unknown { Outcome::Unsupported(why) } else { Outcome::Refused(why) })
}

#[cfg(test)]
mod tests {
    use valkey_operator_test_servers::with_each_version;

    use super::*;
    use crate::fixture::Sandbox;

    #[test]
    fn a_reserved_port_refuses_connections_until_a_server_listens() -> Result<()> {
        let reserved = reserve_port()?;
        let address = reserved.local_addr()?;
        let refusal = std::net::TcpStream::connect(address).unwrap_err();
        assert_eq!(refusal.kind(), std::io::ErrorKind::ConnectionRefused);
        let _server = std::net::TcpListener::bind(address)?;
        std::net::TcpStream::connect(address)?;
        Ok(())
    }

    #[test]
    #[ignore = "needs valkey-server: run `cargo xtask test`"]
    fn new_credentials_are_not_blamed_on_the_settings() -> Result<()> {
        with_each_version(|program| {
            let mut sandbox = Sandbox::new()?;
            sandbox.pod.server = program.to_owned();
            let pod = &sandbox.pod;
            let mount = |revision| sandbox.mount(revision).and_then(|()| Mounted::read(pod));
            // The real server is a revision behind, and the kubelet is one ahead.
            Users::write(&pod.acl_file(), &mount(1)?, true, false)?;
            let mounted = mount(2)?;
            mount(3)?;

            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let outcome = |lines: &str| {
                let settings = Settings(lines.to_owned());
                runtime.block_on(rehearse(pod, &mounted, &settings, async |scratch| {
                    assert_eq!(scratch.setting("hz").await?.as_deref(), Some("20"));
                    Ok(Outcome::Live)
                }))
            };
            assert_eq!(outcome("hz 20")?, Outcome::Live);
            let bad = outcome("hz often")?;
            assert!(matches!(&bad, Outcome::Refused(why) if why.contains("hz often")), "{bad:?}");
            Ok(())
        })
    }
}
