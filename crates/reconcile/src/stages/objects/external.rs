//! Says what keeps the outside addresses from being as the spec has them.

use std::time::Duration;

use valkey_operator_api::{ServiceKind, reason};
use valkey_operator_plan::Finding;

use crate::facts::Facts;
use crate::snapshot::{ObjectId, ObjectState, Timer};
use crate::step::Verdict;

/// Clouds take minutes over a load balancer.
const ADDRESS_TIMEOUT: Duration = Duration::from_secs(180);

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let blueprint = &facts.blueprint;
    let Some(wanted) = &blueprint.spec.external_access else { return Vec::new() };
    if blueprint.external_access().is_none() {
        let evidence = "spec.externalAccess exposes nothing, because the cluster has no password";
        let fix = "Remove spec.auth.anonymous or, to let anyone in, set spec.externalAccess.allowAnonymous.";
        return vec![Verdict::blocked(
            Finding::new(reason::NO_EXTERNAL_ADDRESS, evidence).fix(fix),
        )];
    }
    let too_old = facts
        .views()
        .map(|view| view.info.version)
        .find(|version| !version.announces_client_ports());
    if let Some(version) =
        too_old.filter(|_| wanted.kind == ServiceKind::NodePort && !facts.is_replication_mode())
    {
        let finding = Finding::new(
            reason::NO_EXTERNAL_ADDRESS,
            format!("Valkey {version} cannot redirect clients to a node port"),
        );
        return vec![Verdict::blocked(finding.fix("Use Valkey 9 or later, or a LoadBalancer."))];
    }
    let each = |&(object, state): &(ObjectId, ObjectState)| {
        let ObjectId::ExternalService(member) = object else { return None };
        if state != ObjectState::Current
            || blueprint.external.contains_key(&blueprint.external_key(member))
        {
            return None;
        }
        let name = object.name(blueprint);
        let evidence = format!("Service {name} has no external address yet");
        let on_ipv6 = match member {
            Some(_) => {
                " Valkey cannot announce an IPv6 address, so on IPv6 set spec.externalAccess.domain."
            }
            None => "",
        };
        let fix = format!(
            "See kubectl describe service {name}. A LoadBalancer needs a cloud or a controller that provides one.{on_ipv6}"
        );
        let finding = Finding::new(reason::NO_EXTERNAL_ADDRESS, evidence).fix(fix);
        Some(if facts.has_lasted(Timer::Unaddressed, ADDRESS_TIMEOUT) {
            Verdict::blocked(finding)
        } else {
            Verdict::wait(finding)
        })
    };
    facts.objects.iter().filter_map(each).collect()
}
