//! Why a change of the spec must reach no pod for now.

use valkey_operator_api::reason;
use valkey_operator_contract::Outcome;
use valkey_operator_plan::Finding;
use valkey_operator_resources::DesiredRevision;
use valkey_topology::Version;

use crate::facts::Facts;
use crate::snapshot::{Member, PodRevision, Shard};
use crate::step::Verdict;
use crate::text::mebibytes;

impl Facts {
    pub(super) fn blocker(&self, desired: &DesiredRevision) -> Option<Verdict> {
        let hold = self.downgrade().or_else(|| self.memory_cut(desired)).or_else(|| self.old_pvc());
        hold.or_else(|| self.bad_setting())
            .map(Verdict::blocked)
            .or_else(|| self.untried_settings(desired))
    }

    /// Judged by the primaries, so that an upgrade can be taken back until one of them has it.
    pub(crate) fn downgrade(&self) -> Option<Finding> {
        let primaries =
            self.shards_with_data().filter_map(|shard| Some(self.primary(shard)?.1.info.version));
        let recorded =
            || self.previous.version.as_ref()?.split(',').next()?.parse::<Version>().ok();
        let running = primaries.max().or_else(recorded).filter(|_| self.is_formed())?;
        let image = self.blueprint.image();
        // A tag need not tell the version, so the canary is asked too.
        let has_image =
            |member: &&Member| member.pod.as_ref().is_some_and(|pod| pod.revision.image == image);
        let seen = self
            .members()
            .filter(has_image)
            .filter_map(|member| Some(member.view()?.info.version))
            .max();
        let wanted =
            seen.or(self.desired.as_ref().ok()?.version).filter(|wanted| !wanted.reads(running))?;
        let Version(major, minor, _) = running.oldest_reader();
        let wanted = match wanted {
            Version(major, minor, _) if major == running.0 => format!("{major}.{minor}"),
            Version(major, ..) => major.to_string(),
        };
        let evidence = format!(
            "Image {image} is Valkey {wanted}, which cannot read the data of Valkey {running}"
        );
        let fix = format!(
            "Set spec.image to Valkey {major}.{minor} or later. The cluster keeps serving as it is."
        );
        Some(Finding::new(reason::DOWNGRADE_REFUSED, evidence).fix(fix))
    }

    /// A replica holds whatever its primary has, so with less memory it is killed, whatever the policy.
    pub(crate) fn memory_cut(&self, desired: &DesiredRevision) -> Option<Finding> {
        // A new pod's agent sets `maxmemory` by a LimitRange's limit, which the old one may not have.
        let of_new_pods = self.members().filter(|member| self.is_outdated_pod(member));
        let limits = of_new_pods.filter_map(|member| self.blueprint.max_memory.get(&member.name));
        let capacity = desired.capacity.or(limits.copied().min())?;
        let (primary, view) = self
            .shards_with_data()
            .filter_map(|shard| self.primary(shard))
            .find(|(primary, view)| {
                let is_cut = view.info.max_memory == 0 || capacity < view.info.max_memory;
                let is_live = primary
                    .pod
                    .as_ref()
                    .is_some_and(|pod| pod.revision.spec_digest == desired.spec_digest);
                is_cut && view.info.used_memory > capacity && !(is_live && desired.evicts)
            })?;
        let evidence = format!(
            "Pod {} holds {}, and the spec leaves room for {}",
            primary.name,
            mebibytes(view.info.used_memory),
            mebibytes(capacity)
        );
        let fix = "Raise the memory limit or maxmemory again, add shards, or delete keys. The cluster keeps serving as it is.";
        Some(Finding::new(reason::CHANGE_HELD, evidence).fix(fix))
    }

    /// It would bring back an old identity, whose claim to the slots could beat the present one.
    fn old_pvc(&self) -> Option<Finding> {
        let is_gaining = |shard: &&Shard| {
            self.is_formed()
                && self.changes_persistence(shard)
                && self.blueprint.spec.persistence.is_some()
        };
        let is_old = |member: &&Member| {
            member.pvc.as_ref().is_some_and(|pvc| pvc.bound && !pvc.retired)
                && member.pod.as_ref().is_none_or(|pod| !pod.mounts_pvc)
        };
        let member =
            self.shards.iter().filter(is_gaining).flat_map(|shard| &shard.members).find(is_old)?;
        let evidence = format!(
            "PVC {} has data from before this cluster ran without volumes",
            self.blueprint.pvc_name(member.id)
        );
        Some(
            Finding::new(reason::CHANGE_HELD, evidence)
                .fix("Delete the old PVCs, and persistence is added."),
        )
    }

    fn bad_setting(&self) -> Option<Finding> {
        let refusal = |member: &Member| match self.dry_run_outcome(member)? {
            Outcome::Unsupported(_) if self.may_gain_files(&member.pod.as_ref()?.revision) => None,
            Outcome::Refused(why) | Outcome::Unsupported(why) => {
                Some(format!("Valkey does not start with the new settings: {why}"))
            }

            Outcome::Live | Outcome::NeedsRestart(_) => None,
        };
        let fix = "Correct spec.config or spec.modules. The cluster keeps serving as it is.";
        Some(Finding::new(reason::SETTING_REFUSED, self.members().find_map(refusal)?).fix(fix))
    }

    /// Whether a new pod may have a module or a version that this one lacks.
    fn may_gain_files(&self, revision: &PodRevision) -> bool {
        let is_replaced =
            self.desired.as_ref().is_ok_and(|desired| desired.spec_digest != revision.spec_digest);
        revision.image != self.blueprint.image() || (is_replaced && self.blueprint.copies_modules())
    }

    fn untried_settings(&self, desired: &DesiredRevision) -> Option<Verdict> {
        let mut able = self.members().filter(|member| member.can_try_settings()).peekable();
        let has_tried = |member: &Member| {
            self.dry_run_outcome(member).is_some()
                || member
                    .agent
                    .as_ref()
                    .is_some_and(|agent| agent.settings == desired.settings_digest)
        };
        (self.is_formed() && able.peek().is_some() && !able.any(has_tried)).then(|| {
            Verdict::wait(Finding::new(
                reason::APPLYING,
                "The new settings are being tested on a temporary server",
            ))
        })
    }
}
