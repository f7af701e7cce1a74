//! Gives the state machine its events, and carries out its effects. It decides nothing.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::pending;
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::{Fuse, FutureExt, LocalBoxFuture};
use rustix::fs::Mode;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;
use valkey_operator_agent_core::{Effect, Event, Volume};
use valkey_operator_contract::UMASK;

use crate::agent::Agent;
use crate::server::Server;
use crate::{data_dir, endpoints, nodes_file, peers, source, tune};

/// It never ends while there is no work.
type Work<'a, T> = Fuse<LocalBoxFuture<'a, T>>;

struct Driver<'a> {
    agent: &'a Agent,
    server: Option<Server>,
    /// Events that are known at once.
    ready: VecDeque<Event>,
    server_request: Work<'a, Event>,
    peer_request: Work<'a, Event>,
    /// Dry runs, and questions to an outside primary.
    beside_server: Work<'a, Infallible>,
}

pub async fn run() -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    rustix::process::umask(Mode::from_raw_mode(UMASK as _));
    let (agent, mut sent) = Agent::open()?;
    let mut files = agent.watch_files();
    endpoints::serve(&agent).await?;
    std::thread::spawn({
        let agent = agent.clone();
        move || watch_disk(&agent)
    });

    let mut driver = Driver {
        agent: &agent,
        server: None,
        ready: VecDeque::new(),
        server_request: Fuse::terminated(),
        peer_request: Fuse::terminated(),
        beside_server: Fuse::terminated(),
    };
    loop {
        let event = tokio::select! {
            event = driver.next_event() => event,
            Some(event) = sent.recv() => Some(event),
            _ = terminate.recv() => {
                driver.beside_server = Fuse::terminated();
                Some(Event::Terminate)
            }
            Ok(()) = files.changed() => {
                files.mark_changed();
                Some(Event::Timer)
            }
        };
        let event = match event {
            Some(event) => event,
            None => driver.collect_exit().await?,
        };
        // The operator counts on a server starting with the newest files.
        if driver.server.is_none() {
            agent.refresh_mounted();
        }
        let changed = files.has_changed()?.then(|| files.borrow_and_update().config(&agent.pod));
        for event in changed.map(Event::ConfigChanged).into_iter().chain([event]) {
            if driver.handle(event)?.is_break() {
                return Ok(());
            }
        }
    }
}

impl<'a> Driver<'a> {
    /// `None` when the server has ended. It is safe to cancel.
    async fn next_event(&mut self) -> Option<Event> {
        if let Some(event) = self.ready.pop_front() {
            return Some(event);
        }
        let wake_at = self.agent.core().wake_at();
        let timer =
            wake_at.map_or(Duration::MAX, |due| due.saturating_sub(self.agent.now().elapsed));
        let ended = async {
            match &mut self.server {
                Some(server) => server.process.ended().await,
                None => pending().await,
            }
        };
        tokio::select! {
            () = ended => None,
            () = sleep(timer) => Some(Event::Timer),
            event = &mut self.server_request => Some(event),
            event = &mut self.peer_request => Some(event),
            never = &mut self.beside_server => match never {},
        }
    }

    async fn collect_exit(&mut self) -> Result<Event> {
        (self.server_request, self.peer_request) = (Fuse::terminated(), Fuse::terminated());
        self.beside_server = Fuse::terminated();
        match self.server.take() {
            Some(server) => Ok(Event::ServerExited(server.finish(self.agent).await?)),
            None => bail!("no server was running"),
        }
    }

    fn handle(&mut self, event: Event) -> Result<ControlFlow<()>> {
        let agent = self.agent;
        let effects = agent.core().handle(agent.now(), event);
        let is_ready = agent.core().is_ready();
        agent.is_ready.send_if_modified(|known| {
            let new = (is_ready || known.is_some()).then_some(is_ready);
            std::mem::replace(known, new) != new
        });
        for effect in effects {
            if self.carry_out(effect)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn carry_out(&mut self, effect: Effect) -> Result<ControlFlow<()>> {
        let (agent, data) = (self.agent, &self.agent.data);
        match effect {
            Effect::SaveState => agent.save_state(),
            Effect::MarkWasPrimary => {
                let _else_the_operator_promotes_it =
                    std::fs::write(agent.pod.was_primary_marker(), "");
            }
            Effect::SetAside(kinds) => data.set_data_aside(kinds)?,
            Effect::DiscardUnfinishedSyncs => data.discard_unfinished_syncs(),
            Effect::DiscardSnapshot => data.discard_snapshot(),
            Effect::MendNodesFile { refused } => nodes_file::mend(data, refused)?,
            Effect::ForgetAddresses => nodes_file::forget_addresses(data)?,
            Effect::CloseOpenSlots => nodes_file::close_open_slots(data)?,
            Effect::DiscardNodesFile => nodes_file::discard(data)?,
            Effect::InspectVolume => {
                let volume = Volume { files: data.files(), nodes: nodes_file::read(data) };
                self.ready.push_back(Event::VolumeInspected(volume.into()));
            }
            Effect::Survey(survey) => {
                self.peer_request =
                    work(peers::survey(agent.mounted(), survey).map(Event::Surveyed))
            }
            Effect::AskPeer(ip) => {
                self.peer_request =
                    work(
                        async move { Event::PeerAnswered(peers::ask(&agent.mounted(), ip).await) },
                    );
            }
            Effect::Promote(promotion) => {
                self.peer_request =
                    work(peers::promote(agent.mounted(), promotion).map(Event::PromotionEnded));
            }
            Effect::StartServer(start) => {
                let server = self.server.insert(Server::start(agent, start)?);
                let source = source::watch(agent, server.process.log.clone());
                self.beside_server = work(async { tokio::join!(tune::run(agent), source).0 });
            }
            Effect::AskServer(request) => {
                if let Some(server) = &self.server {
                    self.server_request =
                        work(server.ask(agent, request).map(Event::ServerReplied));
                }
            }
            Effect::TerminateServer => {
                self.server.iter().for_each(|server| server.process.terminate())
            }
            Effect::KillServer => self.server.iter().for_each(|server| server.process.kill()),
            Effect::Exit(Some(cause)) => bail!(cause),
            Effect::Exit(None) => {
                nodes_file::keep_copy(data);
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

fn work<'a, T>(future: impl Future<Output = T> + 'a) -> Work<'a, T> {
    future.boxed_local().fuse()
}

/// On a thread of its own, so that a hung disk stalls neither the probes nor the fence.
fn watch_disk(agent: &Agent) {
    data_dir::close_to_others(&agent.data.path);
    loop {
        let disk = agent.data.usage().filter(|_| agent.pod.persistent);
        let set_aside = agent.data.set_aside_folder();
        {
            let mut report = agent.report();
            (report.disk, report.set_aside) = (disk, set_aside);
        }
        std::thread::sleep(Duration::from_secs(1));
        agent.refresh_mounted();
        agent.save_state();
        nodes_file::keep_copy(&agent.data);
    }
}
