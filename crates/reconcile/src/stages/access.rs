//! Says what keeps users, certificates and outside addresses from being as the spec has them.

use std::time::Duration;

use valkey_operator_api::{Request, ServiceKind, reason};
use valkey_operator_plan::Finding;

use super::requests::close;
use crate::memory::Sign;
use crate::snapshot::{ObjectId, ObjectState, Rotation};
use crate::status::time;
use crate::{Snapshot, Verdict};

/// Clouds take minutes over a load balancer.
const ADDRESS_PATIENCE: Duration = Duration::from_secs(180);

pub fn credentials(snapshot: &Snapshot) -> Vec<Verdict> {
    let secrets = &snapshot.secrets;
    let blocked = |reason, evidence: &String, fix: &str| {
        Verdict::blocked(Finding::new(reason, evidence).fix(fix))
    };
    let fix =
        "Create or correct that Secret, or change the spec. Any earlier password stays in force.";
    let passwords = secrets
        .password_problems
        .iter()
        .map(|problem| blocked(reason::PASSWORD_UNUSABLE, problem, fix));
    let certificates = secrets.certificate_problems.iter().map(|problem| {
        blocked(
            reason::CERTIFICATE_UNUSABLE,
            problem,
            "Correct that, or change spec.tls. Any earlier certificate stays in force.",
        )
    });
    let refusals = snapshot
        .members()
        .filter_map(|member| member.agent.as_ref())
        .filter(|agent| secrets.are_loaded_by(agent))
        .flat_map(|agent| &agent.refused_users);
    let refusals = refusals.map(|(name, why)| {
        blocked(
            reason::RULE_REFUSED,
            &format!("Valkey refuses the rules of user {name}: {why}"),
            "Correct them in spec.users. Any earlier rules stay in force.",
        )
    });
    let request = secrets.request.map(|outcome| close(snapshot, Request::Rotate, outcome.err()));
    passwords
        .chain(certificates)
        .chain(refusals)
        .chain(secrets.rotating.iter().map(rotation))
        .chain(warnings(snapshot))
        .chain(request)
        .collect()
}

fn rotation(Rotation { of, switches_at }: &Rotation) -> Verdict {
    let evidence = match switches_at {
        Some(due) => format!(
            "Clients have until {} to read the new ca.crt in their Secret, and {of} is then replaced",
            time(*due).0
        ),
        None => format!("Replacing {of} goes on once every running pod has loaded its files"),
    };
    Verdict::wait(Finding::new(reason::ROTATING, evidence))
}

fn warnings(snapshot: &Snapshot) -> impl Iterator<Item = Verdict> {
    let (secrets, blueprint) = (&snapshot.secrets, &snapshot.blueprint);
    let lost = secrets.authority_lost.then(|| {
        let evidence = format!(
            "Secret {} is gone, so the nodes' certificates cannot be renewed",
            blueprint.authority_secret_name()
        );
        Finding::new(reason::AUTHORITY_LOST, evidence).fix(format!(
            "Restore it from a backup, or request {}=_authority.",
            Request::Rotate.annotation()
        ))
    });
    let expiring = secrets.expiring.map(|expiry| {
        let evidence = format!("The certificate that is served ends at {}, and nodes cannot connect to each other after that", time(expiry).0);
Finding::new(reason::CERTIFICATE_EXPIRING, evidence).fix("Renew it in its Secret.")
    });
    lost.into_iter().chain(expiring).map(Verdict::warn)
}

pub fn external(snapshot: &Snapshot) -> Vec<Verdict> {
    let blueprint = &snapshot.blueprint;
    let Some(wanted) = &blueprint.spec.external_access else { return Vec::new() };
    if blueprint.external_access().is_none() {
        let evidence = "spec.externalAccess publishes nothing, because the cluster has no password";
        let fix = "Remove spec.auth.anonymous or, to let anyone in, set spec.externalAccess.allowAnonymous.";
        return vec![Verdict::blocked(
            Finding::new(reason::NO_EXTERNAL_ADDRESS, evidence).fix(fix),
        )];
    }
    let too_old = snapshot
        .views()
        .map(|view| view.info.version)
        .find(|version| !version.announces_client_ports());
    if let Some(version) =
        too_old.filter(|_| wanted.kind == ServiceKind::NodePort && !snapshot.is_standalone())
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
        let evidence = format!("Service {name} has no outside address yet");
        let fix = format!(
            "See kubectl describe service {name}. A LoadBalancer needs a cloud or a controller that provides one."
        );
        let finding = Finding::new(reason::NO_EXTERNAL_ADDRESS, evidence).fix(fix);
        Some(if snapshot.has_lasted(Sign::Unaddressed, ADDRESS_PATIENCE) {
            Verdict::blocked(finding)
        } else {
            Verdict::wait(finding)
        })
    };
    snapshot.objects.iter().filter_map(each).collect()
}
