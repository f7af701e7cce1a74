//! How far the copy of `spec.follow` is.

use valkey_operator_api::{FollowState, FollowStatus};
use valkey_operator_contract::job::CopyState;

use crate::facts::Facts;

pub fn describe(facts: &Facts) -> Option<FollowStatus> {
    let mut status = FollowStatus {
        state: FollowState::Connecting,
        percent: None,
        lag_bytes: None,
        lag_seconds: None,
        comparison: facts.comparison(),
    };
    match facts.blueprint.source() {
        Some(_) => describe_replica(facts, &mut status)?,
        None if facts.blueprint.spec.follow.is_some() || facts.is_copier_allowed() => {
            describe_copier(facts, &mut status)
        }
        None => return None,
    }
    Some(status)
}

fn describe_replica(facts: &Facts, status: &mut FollowStatus) -> Option<()> {
    let (shard, source) = (facts.shard(0)?, facts.blueprint.source());
    match shard.recorded_primary().filter(|(_, view)| view.info.source == source) {
        Some((member, view)) if view.info.is_linked_replica() => {
            let lag = member.agent.as_ref().and_then(|agent| agent.source.as_ref()?.lag_bytes);
            (status.state, status.lag_bytes) = (FollowState::Streaming, lag.map(u64::cast_signed));
        }
        Some((member, _)) if member.keeps_copy().is_some() => status.state = FollowState::Held,
        Some((_, view)) if view.is_copying() => status.state = FollowState::Copying,
        None if facts.keys_blocking_follow(shard).is_some() => status.state = FollowState::Held,
        _ => {}
    }
    Some(())
}

fn describe_copier(facts: &Facts, status: &mut FollowStatus) {
    let progress = facts.copy_progress().cloned().unwrap_or_default();
    status.state = match progress.state {
        _ if facts.loss_by_copier().is_some() => FollowState::Held,
        _ if facts.has_copier_stopped() => FollowState::Stopped,
        CopyState::Streaming => FollowState::Streaming,
        CopyState::Copying => FollowState::Copying,
        CopyState::Held(_) => FollowState::Held,
        CopyState::Connecting | CopyState::Waiting(_) | CopyState::Failing(_) => {
            FollowState::Connecting
        }
    };
    (status.percent, status.lag_bytes, status.lag_seconds) = (
        progress.percent,
        progress.lag_bytes.map(u64::cast_signed),
        progress.lag_seconds.map(u64::cast_signed),
    );
}
