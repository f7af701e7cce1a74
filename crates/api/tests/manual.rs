#![cfg(test)]

use valkey_operator_api::reason;

#[test]
fn the_troubleshooting_page_explains_every_reason() {
    let page = include_str!("../../../docs/reference/troubleshooting.md");
    let missing: Vec<_> =
        reason::ALL.iter().filter(|reason| !page.contains(&format!("| `{reason}` |"))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
