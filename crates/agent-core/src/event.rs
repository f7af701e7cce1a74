//! What happens to an agent.

use std::sync::Arc;

use valkey_operator_contract::DiskUsage;
use valkey_topology::{ClusterNodes, NodeView};

use crate::config::Config;
use crate::data_files::DataFiles;
use crate::peers::{PeerReply, Survey};
use crate::siblings::SiblingSurvey;

pub enum Event {
    /// [`Agent::wake_at`](crate::Agent::wake_at) has come.
    Timer,
    /// The operator has asked for status or sent a command, so the server is to be looked at again.
    OperatorCalled,
    /// Likewise for another agent of the cluster.
    PeerCalled,
    /// About once a second, while any connection is being forwarded.
    ClientsForwarded,
    ConfigChanged(Config),
    /// About once a second, if there is a volume.
    DiskMeasured(DiskUsage),
    /// SIGTERM.
    Terminate,
    /// The outside primary was asked whether a sync would lose no key.
    SourceChecked {
        has_our_writes: bool,
    },
    VolumeInspected(Box<Volume>),
    Surveyed(Survey),
    PeerAnswered(PeerReply),
    SiblingsAnswered(SiblingSurvey),
    PromotionEnded(PromotionOutcome),
    ServerReplied(Reply),
    /// Whatever the driver was still asking of the server or its peers must get no reply after this.
    ServerExited(Exit),
}

/// The data folder, while no server runs.
pub struct Volume {
    pub files: DataFiles,
    /// From `nodes.conf`.
    pub nodes: Option<ClusterNodes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PromotionOutcome {
    Won,
    /// The replica was asked, and has not taken over in time.
    NotWon,
    /// It could not be asked, or is no longer fit.
    NotAsked,
}

pub enum Reply {
    View(Arc<NodeView>),
    Done,
    /// There was an error, so the request may or may not have taken effect.
    Failed,
    /// Likewise, for no answer in time, or the answer that a script is running.
    Stalled {
        is_script: bool,
    },
}

pub struct Exit {
    pub succeeded: bool,
    pub damage: Option<Damage>,
    /// Whether it refused files for using more databases than it has.
    pub lacked_databases: bool,
    /// In words for the user.
    pub cause: String,
    /// What it left.
    pub files: DataFiles,
}

/// Which files a server refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    NodesFile,
    Data,
    /// Sound files from a later version.
    NewerFormat,
}
