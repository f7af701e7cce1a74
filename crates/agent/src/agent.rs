//! What every part of the agent shares.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::{Notify, watch};
use valkey_operator_client::Node;
use valkey_operator_contract::{Settings, file};

use crate::board::Board;
use crate::data_dir::DataDir;
use crate::mounted::{self, Mounted};
use crate::pod::Pod;

pub struct Agent {
    pub pod: Pod,
    pub data: DataDir,
    pub board: Arc<Board>,
    /// The last connection that was made to the server.
    pub server: watch::Sender<Option<Arc<Node>>>,
    /// The server must start again, empty, before a full sync takes it past its memory limit.
    pub lacks_room_to_sync: Notify,
    mounted: watch::Sender<Arc<Mounted>>,
    settings: watch::Sender<Arc<Settings>>,
}

impl Agent {
    pub fn open() -> Result<Arc<Self>> {
        let pod = Pod::from_environment()?;
        let (mounted, data) = (Mounted::read(&pod)?, DataDir::open(&pod.data)?);
        let board = Arc::new(Board::new(pod.identity.uid.clone(), mounted.tls_server.clone()));
        board.lock().status.role_unconfirmed = data.notes().role_unconfirmed;
        board.lock().status.single_pod = mounted.is_single_pod();
        let agent = Self {
            pod,
            data,
            board,
            server: watch::Sender::default(),
            lacks_room_to_sync: Notify::new(),
            mounted: watch::Sender::new(Arc::new(mounted)),
            settings: watch::Sender::default(),
        };
        agent.adopt(Settings(mounted::text(&agent.pod, file::SETTINGS)?));
        Ok(Arc::new(agent))
    }

    pub fn mounted(&self) -> Arc<Mounted> {
        self.mounted.borrow().clone()
    }

    /// Those in force. The mounted ones follow, once the operator has seen that these work.
    pub fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    pub fn adopt(&self, settings: Settings) {
        self.board.lock().status.settings = settings.digest();
        self.settings.send_replace(Arc::new(settings));
    }

    /// Unusable new files leave the old ones in force, and the operator sees the revision lag.
    pub fn refresh_mounted(&self) {
        match self.mounted().newer(&self.pod) {
            Ok(None) => {}
            Ok(Some(newer)) => {
                let mut state = self.board.lock();
                (state.tls, state.status.single_pod) =
                    (newer.tls_server.clone(), newer.is_single_pod());
                self.mounted.send_replace(Arc::new(newer));
            }
            Err(error) => tracing::warn!("keeping the old configuration: {error:#}"),
        }
    }

    /// Saved at once, because the request that raises the doubt may be this process's last act.
    pub fn set_role_unconfirmed(&self, role_unconfirmed: bool) {
        self.board.lock().status.role_unconfirmed = role_unconfirmed;
        if std::mem::replace(&mut self.data.notes().role_unconfirmed, role_unconfirmed)
            != role_unconfirmed
        {
            self.data.save();
        }
    }
}
