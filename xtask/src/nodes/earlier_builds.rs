//! Removes the images of earlier builds from the test cluster, where each would take a gigabyte or more.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Node;
use crate::operator;
use crate::provider::Cluster;

pub fn remove(cluster: &dyn Cluster, nodes: &[Node], current: &[&str]) -> Result<()> {
    for node in nodes {
        let ctr = |arguments: &[&str]| {
            let words = [&["ctr", "--namespace=k8s.io", "images"], arguments].concat();
            cluster.node_exec(&node.name, &Vec::from_iter(words.into_iter().map(str::to_owned)))
        };
        let listed = ctr(&["list"])?;
        let earlier = names_of_earlier_builds(&listed, current);
        if !earlier.is_empty() {
            ctr(&[&["remove"], &earlier[..]].concat())?;
        }
    }
    Ok(())
}

/// An image has several names, one of them its ID, and stays as long as any of them does.
fn names_of_earlier_builds<'a>(listed: &'a str, current: &[&str]) -> Vec<&'a str> {
    let name_and_digest = |line: &'a str| {
        let mut columns = line.split_whitespace();
        Some((columns.next()?, columns.nth(1)?))
    };
    let images = Vec::from_iter(listed.lines().filter_map(name_and_digest));
    let digests = |is_chosen: &dyn Fn(&str) -> bool| {
        let chosen =
            images.iter().filter(|(name, _)| name.rsplit('/').next().is_some_and(is_chosen));
        BTreeSet::from_iter(chosen.map(|(_, digest)| *digest))
    };
    let earlier = &digests(&|name| name.starts_with(operator::NAME))
        - &digests(&|name| current.contains(&name));
    images.iter().filter(|(_, digest)| earlier.contains(digest)).map(|(name, _)| *name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_of_an_earlier_build_goes_and_no_other() {
        let listed = "\
            REF                                         TYPE     DIGEST     SIZE\n\
            docker.io/library/valkey-operator:0.1.0     manifest sha256:new 1 MiB\n\
            docker.io/library/valkey-operator:0.1.0-aa  manifest sha256:old 1 MiB\n\
            docker.io/library/valkey-operator:0.1.0-bb  manifest sha256:new 1 MiB\n\
            docker.io/valkey/valkey:9.1.0               manifest sha256:any 1 MiB\n\
            sha256:aa                                   manifest sha256:old 1 MiB\n\
            sha256:bb                                   manifest sha256:new 1 MiB\n";
        assert_eq!(
            names_of_earlier_builds(listed, &["valkey-operator:0.1.0-bb"]),
            ["docker.io/library/valkey-operator:0.1.0-aa", "sha256:aa"]
        );
    }
}
