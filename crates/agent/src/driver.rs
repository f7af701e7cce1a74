//! Gives the state machine its events, and carries out its effects. It decides nothing.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::pending;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures::future::{Fuse, FutureExt, LocalBoxFuture, select_all};
use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;
use valkey_operator_agent_core::{Effect, Event, Route, Volume};
use valkey_operator_contract::{Kill, KillCause, UMASK, port, user};
use valkey_topology::Failover;

use crate::agent::Agent;
use crate::cgroup::Cgroup;
use crate::forwarder::{Forwarder, Port};
use crate::server::Server;
use crate::{data_dir, endpoints, memory, nodes_file, peers, sentinel, siblings, source, tune};

/// It never ends while there is no work.
type Work<'a, T> = Fuse<LocalBoxFuture<'a, T>>;

struct Driver<'a> {
    agent: &'a Agent,
    server: Option<Server>,
    /// Events that are known at once.
    ready: VecDeque<Event>,
    server_request: Work<'a, Event>,
    peer_request: Work<'a, Event>,
    sibling_survey: Work<'a, Event>,
    memory_guard: Work<'a, Infallible>,
    forwarder: Forwarder,
    /// The forwarder's, while it has the client ports.
    listeners: Work<'a, Infallible>,
    /// Dry runs, and questions to an outside primary.
    beside_server: Work<'a, Infallible>,
}

pub async fn run() -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    rustix::process::umask(Mode::from_raw_mode(UMASK as _));
    let (agent, mut sent) = Agent::open()?;
    let mut files = agent.watch_files();
    endpoints::serve(&agent).await?;
    tokio::spawn(sentinel::serve(agent.clone()));
    std::thread::spawn({
        let agent = agent.clone();
        move || watch_disk(&agent)
    });

    // Each forwarded connection takes two.
    let open_files = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: open_files, maximum: open_files })?;
    let forwarder = Forwarder::new(agent.pod.memory_bytes);
    tokio::spawn(forwarder.clone().watch_traffic({
        let agent = agent.clone();
        move || agent.send(Event::ClientsForwarded)
    }));

    let mut driver = Driver {
        agent: &agent,
        server: None,
        ready: VecDeque::new(),
        server_request: Fuse::terminated(),
        peer_request: Fuse::terminated(),
        sibling_survey: Fuse::terminated(),
        memory_guard: Fuse::terminated(),
        forwarder,
        listeners: Fuse::terminated(),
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
            event = &mut self.sibling_survey => Some(event),
            never = &mut self.memory_guard => match never {},
            never = &mut self.listeners => match never {},
            never = &mut self.beside_server => match never {},
        }
    }

    async fn collect_exit(&mut self) -> Result<Event> {
        (self.server_request, self.peer_request) = (Fuse::terminated(), Fuse::terminated());
        (self.beside_server, self.memory_guard) = (Fuse::terminated(), Fuse::terminated());
        self.sibling_survey = Fuse::terminated();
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
        let roles = agent.core().roles(agent.now());
        agent.roles.send_if_modified(|known| std::mem::replace(known, roles.clone()) != roles);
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
                data.follow_usage();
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
                self.peer_request = work(async move {
                    if promotion.how == Failover::Coordinated {
                        disconnect_blocked_clients(agent).await;
                    }
                    Event::PromotionEnded(peers::promote(agent.mounted(), promotion).await)
                });
            }
            Effect::HandOver(hand_over) => {
                self.peer_request =
                    work(siblings::hand_over(agent.mounted(), hand_over).map(Event::PromotionEnded))
            }
            Effect::AskSiblings(survey) => {
                self.sibling_survey =
                    work(siblings::survey(agent.mounted(), survey).map(Event::SiblingsAnswered))
            }
            Effect::Tell(ip, notice) => {
                drop(tokio::spawn(siblings::tell(agent.mounted(), ip, notice)))
            }
            Effect::RouteClients(route) => self.route_clients(route),
            Effect::StartServer(start) => {
                let server = self.server.insert(Server::start(agent, start)?);
                self.memory_guard = work(memory::guard(agent, server.process.pid));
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

    fn route_clients(&mut self, route: Route) {
        let was_direct = self.forwarder.route.send_replace(route) == Route::Direct;
        if route == Route::Direct {
            self.listeners = Fuse::terminated();
        } else if was_direct {
            let plaintext = (!self.agent.mounted().config.tls.closes_plaintext)
                .then_some(Port { number: port::CLIENT, is_tls: false });
            let ports = plaintext.into_iter().chain([Port { number: port::TLS, is_tls: true }]);
            let listeners = ports
                .map(|port| self.forwarder.clone().listen(self.agent.pod.ip, port).boxed_local());
            self.listeners = work(select_all(listeners).map(|(never, ..)| never));
        }
    }
}

async fn disconnect_blocked_clients(agent: &Agent) {
    let is_needed =
        agent.core().view().is_some_and(|view| !view.info.version.redirects_blocked_clients());
    let server = agent.server.borrow().clone().filter(|_| is_needed);
    if let Some(server) = server
        && let Err(error) = server.disconnect_blocked(user::is_internal).await
    {
        tracing::warn!("cannot disconnect blocked clients: {error}");
    }
}

fn work<'a, T>(future: impl Future<Output = T> + 'a) -> Work<'a, T> {
    future.boxed_local().fuse()
}

/// On a thread of its own, so that a hung disk stalls neither the probes nor the fence.
fn watch_disk(agent: &Agent) {
    data_dir::close_to_others(&agent.data.path);
    let mut cgroup = Cgroup::new(agent.pod.cgroup.clone());
    loop {
        let now = agent.now();
        let (has_killed, is_throttled) = (cgroup.has_killed(), cgroup.is_throttled(now.elapsed));
        let disk = agent.data.follow_usage().filter(|_| agent.pod.persistent);
        disk.into_iter().for_each(|usage| agent.send(Event::DiskMeasured(usage)));
        let set_aside = agent.data.set_aside_folder();
        {
            let mut report = agent.report();
            report.set_aside = set_aside;
            if has_killed {
                report.oom_kill =
                    Some(Kill { cause: KillCause::OutOfMemory, unix_seconds: now.unix_seconds() });
            }
            report.throttled_at = is_throttled.then(Instant::now).or(report.throttled_at);
        }
        std::thread::sleep(Duration::from_secs(1));
        agent.refresh_mounted();
        agent.save_state();
        nodes_file::keep_copy(&agent.data);
    }
}
