//! A `ValkeyBackup` that is created again, by a GitOps tool or with its namespace, stands for the files that it had.

use anyhow::Result;
use valkey_operator_contract::job::{Existing, Report, refuse};

use crate::store::Folder;

/// The newest backup beside `folder` that was taken under the same name.
pub fn find(folder: &Folder, must_exist: bool) -> Result<Option<Report>> {
    // An earlier attempt of this Job has taken it.
    if folder.manifest()?.is_some() {
        return Ok(None);
    }
    // A folder is named `<name>.<the start of the resource's UID>`.
    let name = |folder: &Folder| Some(folder.name().rsplit_once('.')?.0.to_owned());
    let siblings = folder.siblings()?;
    let mut found = Vec::new();
    for other in siblings.iter().filter(|it| it.name() != folder.name() && name(it) == name(folder))
    {
        found.extend(other.manifest()?.map(|manifest| (other, manifest)));
    }
    let Some((other, manifest)) = found.iter().max_by_key(|(_, manifest)| manifest.taken_at())
    else {
        return match must_exist {
            true => {
                refuse("it stands for an earlier backup, and its destination has none of this name")
            }
            false => Ok(None),
        };
    };
    let existing = Existing {
        folder: other.name().to_owned(),
        cluster_uid: manifest.cluster.uid.clone(),
        taken_at: manifest.taken_at(),
    };
    Ok(Some(Report { existing: Some(existing), ..manifest.report() }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::tests::Volume;

    #[test]
    fn only_a_complete_backup_of_the_same_name_is_found() {
        let volume = Volume::new();
        let _entered = volume.runtime.enter();
        let own = volume.folder("weekly.33333333");
        volume.write("weekly.2.00000000", 1, |_| ());
        assert!(find(&own, false).unwrap().is_none());
        assert!(find(&own, true).unwrap_err().is::<crate::Refusal>());

        volume.write("weekly.11111111", 5, |_| ());
        volume.write("weekly.22222222", 3, |_| ());
        let report = find(&own, true).unwrap().unwrap();
        let existing = report.existing.unwrap();
        assert_eq!((&*existing.folder, existing.taken_at, report.keys), ("weekly.11111111", 5, 30));
    }
}
