/// A safety rule that a run can leave out, to show that the simulator notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Without it, a restarted primary just starts.
    StartTable,
    /// Without it, a restarted primary with cluster mode off starts as primary.
    StartAsReplica,
    /// Without it, any server feeds replicas from its first moment.
    Admission,
    /// Without it, one replication user serves every shard.
    ShardUser,
    /// Without it, a lone shard's primary writes whether or not it has a replica.
    Fence,
    /// Without it, a restarted primary writes before it has heard from the others.
    Probation,
    /// Without it, a replica with a new copy votes out a primary that is back.
    Candidacy,
    /// Without it, the operator takes a pod that does not answer for dead.
    ProofOfDeath,
    /// Without it, the operator does not wait for a volume that may hold the best copy.
    VolumeEvidence,
    /// Without it, an agent does not say how its server became primary.
    Testimony,
    /// Without it, every step is admitted.
    Gate,
}
