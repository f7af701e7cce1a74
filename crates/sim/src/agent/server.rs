//! An agent's own server: its process, and its replies.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use valkey_operator_agent_core::{
    Damage, Event, Exit, FENCE_CLOSED, FENCE_OPEN, Reply, Request, ServerStart,
};
use valkey_operator_contract::port;
use valkey_topology::{Operation, RoleChange};

use super::Agent;
use crate::world::World;
use crate::{Keys, Millis};

const REQUEST_TIMEOUT: Millis = 10_000;

impl World {
    pub(super) fn start_server(&mut self, uid: u64, agent: &mut Agent, start: &ServerStart) {
        let (mut disk, sandbox) = (self.disk_of(uid).clone(), &self.sandboxes[&uid]);
        if start.settings.get("appendonly").is_some_and(|value| value == "no") {
            (disk.keys, disk.damaged) = (Keys::default(), false);
        }
        let (ip, member, recipe) = (self.address(uid), sandbox.member, sandbox.recipe);
        let load_time = self.machines[sandbox.machine].load_time;
        agent.has_server = true;
        agent.revision.clone_from(&agent.config.node.revision);
        if disk.damaged {
            return agent.inbox.push_back(self.exit(uid, false, Some(Damage::Data)));
        }
        match agent.config.node.replication_mode {
            true => self.network.start_standalone(ip, disk.keys, !start.is_detached_replica),
            false => self.network.start(ip, member.shard, disk.nodes_file, disk.keys),
        }
        let now = self.now();
        let loaded_at = now + if disk.keys.is_empty() { 0 } else { load_time };
        let server = self.network.server(ip);
        (server.version, server.user_on) = (recipe.version(), start.serves_replicas);
        (server.has_aof, server.load_time, server.loading_until) =
            (recipe.persistent, load_time, loaded_at);
        server.configure(&start.settings, now);
        let (id, keys) = (server.file.id, disk.keys.count());
        self.tell(format_args!(
            "{member} starts as {id:?} at {ip} with {keys} keys: {:?}",
            start.rule
        ));
    }

    /// A server that is stalled gets the signal later, and one that writes its first append-only file turns it down.
    pub(super) fn terminate_server(&mut self, uid: u64, agent: &mut Agent) {
        let now = self.now();
        let Some(server) = self.network.servers.get(&self.address(uid)) else { return };
        if server.is_stalled() || (server.is_rewriting(now) && !server.is_loading(now)) {
            return;
        }
        self.network.flush_replicas();
        self.kill_server(uid);
        let disk = self.disk_of(uid);
        disk.synced_keys = disk.keys;
        agent.inbox.push_front(self.exit(uid, true, None));
    }

    /// Of a server that a fault has killed.
    pub(super) fn server_exit(&mut self, uid: u64, agent: &mut Agent) -> Option<Event> {
        let has_ended = agent.has_server && !self.network.servers.contains_key(&self.address(uid));
        has_ended.then(|| self.exit(uid, false, None))
    }

    pub(super) fn server_reply(&mut self, uid: u64, agent: &mut Agent) -> Option<Event> {
        let (now, ip) = (self.now(), self.address(uid));
        if self.network.servers.get(&ip)?.is_stalled() {
            agent.server_request.take_if(|(sent, _)| now >= *sent + REQUEST_TIMEOUT)?;
            return Some(Event::ServerReplied(Reply::Stalled { is_script: false }));
        }
        let (_, request) = agent.server_request.take_if(|(due, _)| *due <= now)?;
        let server = self.network.server(ip);
        let mut outcome = Ok(());
        match request {
            Request::Observe => {
                return Some(Event::ServerReplied(Reply::View(Arc::new(self.network.view(ip)?))));
            }
            Request::Configure(values) => server.configure(&values, now),
            Request::LoadAccess { serves_replicas, .. } => {
                server.user_on = serves_replicas;
                agent.revision.clone_from(&agent.config.node.revision);
            }
            Request::Meet(other) => {
                outcome = self.network.run(ip, &Operation::Meet { ip: other, port: 0, bus_port: 0 })
            }
            Request::OpenFence { until } => {
                let until = agent.started + until.as_millis() as Millis;
                server.fence_timer = Some(until);
                server.set_max_lag(if until > now { FENCE_OPEN } else { FENCE_CLOSED });
            }
            Request::PauseWrites(time) => server.paused_until = now + time.as_millis() as Millis,
            Request::ResumeWrites => server.paused_until = 0,
            // The model's clients do not pipeline.
            Request::DisconnectStuckClients => {}
            Request::DisconnectClients => server.has_clients = false,
            Request::Follow(primary) => {
                outcome = self.network.change_role(
                    ip,
                    &RoleChange::Follow(SocketAddr::new(primary, port::TLS).into()),
                );
                let member = self.sandboxes[&uid].member;
                self.tell(format_args!("the agent of {member} has its server follow {primary}"));
            }
            Request::SwapRoles(replica) => outcome = self.network.swap_roles(ip, replica),
            Request::CloseImports(slots) => {
                outcome = slots
                    .into_iter()
                    .try_for_each(|slot| self.network.run(ip, &Operation::Stabilize(slot)))
            }
            Request::SaveSnapshot | Request::DisconnectNewcomers(_) => {
                panic!("the model has append-only files, and no limit on clients")
            }
        }
        Some(Event::ServerReplied(outcome.map_or(Reply::Failed, |()| Reply::Done)))
    }

    fn exit(&mut self, uid: u64, succeeded: bool, damage: Option<Damage>) -> Event {
        let cause =
            if damage.is_some() { "its files are damaged" } else { "it has ended" }.to_owned();
        Event::ServerExited(Exit {
            succeeded,
            damage,
            lacked_databases: false,
            cause,
            files: self.files(uid),
        })
    }

    pub(super) fn address(&self, uid: u64) -> IpAddr {
        self.sandboxes[&uid].ip.expect("a pod with an agent has an address")
    }
}
