//! Declared users, and passwords that change under a running application.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::VALKEY_IMAGES;
use crate::harness::{World, eventually, mentions, refusal};

crate::runner::cases! {
    shared: [
        rules_hold_and_a_bad_one_changes_nothing,
        a_category_reaches_neither_other_keys_nor_passwords,
        presets_allow_an_application_and_no_administration,
        a_limited_default_user_loses_nothing_in_a_restart,
        changes_by_hand_are_followed_or_refused,
        passwords_rotate_in_cluster_mode,
        passwords_rotate_in_replication_mode,
    ],
    alone: [],
}

fn presets_allow_an_application_and_no_administration(world: &World) -> Result<()> {
    let users = json!([{"name": "app", "preset": "ReadWrite"}, {"name": "report", "preset": "ReadOnly"}, {"name": "news", "channels": ["news"]}]);
    let cluster = world.create(
        "db",
        json!({"mode": "Replication", "replicas": 0, "image": VALKEY_IMAGES[0], "users": users}),
    )?;
    cluster.ready()?;
    // Who may run each: the users in order.
    let commands = [
        ("info server", [true, true, true]),
        ("role", [true, true, true]),
        ("select 1", [true, true, true]),
        ("publish news 1", [true, false, true]),
        ("publish other 1", [true, false, false]),
        ("pubsub numpat", [true, true, true]),
        ("set key 1", [true, false, false]),
        ("get key", [true, true, false]),
        ("keys *", [true, true, false]),
        ("multi", [true, true, false]),
        ("eval return(server.call('get','key')) 1 key", [true, true, false]),
        ("eval return(server.call('del','key')) 1 key", [true, false, false]),
        ("sort list store other", [true, false, false]),
        ("flushall", [false; 3]),
        ("config get maxmemory", [false; 3]),
        ("client pause 1", [false; 3]),
        ("shutdown abort", [false; 3]),
    ];
    for (command, allowed) in commands {
        for (user, is_allowed) in ["app", "report", "news"].into_iter().zip(allowed) {
            match cluster.cli_as(user, "db-0-0", &Vec::from_iter(command.split(' '))) {
                outcome if is_allowed => drop(outcome?),
                outcome => mentions(&refusal(outcome)?, &["permissions"])?,
            }
        }
    }
    Ok(())
}

fn a_limited_default_user_loses_nothing_in_a_restart(world: &World) -> Result<()> {
    let cluster = world.create(
        "db",
        json!({"mode": "Replication", "replicas": 0, "persistence": {"size": "1Gi"}}),
    )?;
    cluster.ready()?;
    cluster
        .cli("db-0-0", &["eval", "server.call('set', 'key', 1) server.call('incr', 'key')", "0"])?;
    let only_reads = || {
        eventually(|| mentions(&cluster.cli("db-0-0", &["get", "key"])?, &["2"]))?;
        mentions(&refusal(cluster.cli("db-0-0", &["del", "key"]))?, &["NOPERM"])
    };
    let pods = cluster.pod_uids()?;
    cluster.patch(json!({"auth": {"defaultUser": {"preset": "ReadOnly"}}}))?;
    cluster.ready()?;
    only_reads()?;
    assert_eq!(cluster.pod_uids()?, pods);

    cluster.patch(json!({"auth": {"defaultUser": {"commands": ["del", "no-such-command"]}}}))?;
    cluster.expect("Stalled", "RuleRefused", &["user default"])?;
    world.recreate(&["pod", "db-0-0"])?;
    only_reads()?;
    cluster.patch(json!({"auth": null}))?;
    cluster.ready()?;
    cluster.cli("db-0-0", &["del", "key"]).map(drop)
}

fn rules_hold_and_a_bad_one_changes_nothing(world: &World) -> Result<()> {
    let faults = [
        (json!({"name": "_operator"}), "spec.users[0].name"),
        (json!({"name": "default"}), "spec.auth"),
        (json!({"name": "a", "keys": ["a +@all"]}), "spec.users[0].keys[0]"),
        (json!({"name": "a", "commands": [">password"]}), "spec.users[0].commands[0]"),
    ];
    for (user, words) in faults {
        mentions(
            &refusal(world.create("db", json!({"shards": 1, "users": [user]})).map(drop))?,
            &[words],
        )?;
    }
    let users = |commands: Value| json!([{"name": "shop_app", "commands": commands, "keys": ["shop:*", "%R~é\u{a0}+@all"], "channels": ["news"]}, {"name": "admin", "commands": ["@all"], "keys": ["*"]}]);
    let spec = json!({"shards": 1, "image": VALKEY_IMAGES[0], "persistence": {"size": "1Gi"}, "auth": {"disableDefaultUser": true}, "users": users(json!(["-@all", "get", "set", "publish"]))});
    let cluster = world.create("db", spec)?;
    cluster.ready()?;
    let (app, admin) =
        (world.secret("db.user.shop.app", "password")?, world.secret("db.user.admin", "password")?);
    let as_app = |command: &[&str]| {
        cluster.cli_with_password(&cluster.primary(0)?, "shop_app", &app, command)
    };
    let has_first_rules = || {
        as_app(&["set", "shop:1", "kept"])?;
        as_app(&["publish", "news", "1"])?;
        as_app(&["cluster", "slots"])?;
        let denied: [&[&str]; 3] =
            [&["set", "other", "1"], &["del", "shop:1"], &["publish", "other", "1"]];
        denied.iter().try_for_each(|command| mentions(&refusal(as_app(command))?, &["NOPERM"]))
    };
    has_first_rules()?;
    mentions(&refusal(cluster.cli("db-0-0", &["dbsize"]))?, &["NOAUTH"])?;
    mentions(
        &refusal(cluster.cli_with_password(
            "db-0-0",
            "admin",
            &admin,
            &["acl", "deluser", "_operator"],
        ))?,
        &["NOPERM"],
    )?;

    mentions(
        &refusal(cluster.cli_with_password(
            "db-0-0",
            "admin",
            &admin,
            &["config", "set", "requirepass", "mine"],
        ))?,
        &["NOPERM"],
    )?;

    cluster.patch(json!({"users": users(json!(["@write", "no-such-command"]))}))?;
    cluster.expect("Stalled", "RuleRefused", &["user shop_app", "+no-such-command"])?;
    has_first_rules()?;
    world.recreate(&["pods", &cluster.selector()])?;
    eventually(has_first_rules)?;

    cluster.patch(json!({"users": users(json!(["@read", "@write"]))}))?;
    cluster.ready()?;
    assert_eq!(as_app(&["del", "shop:1"])?, "1");
    cluster.patch(json!({"users": null, "auth": null}))?;
    cluster.whole()?;
    mentions(&refusal(as_app(&["ping"]))?, &["WRONGPASS"])?;
    assert_eq!(world.field("secrets", ".items[*].metadata.name")?, "db db.authority db.nodes");
    Ok(())
}

fn passwords_rotate_in_cluster_mode(world: &World) -> Result<()> {
    passwords_rotate(world, json!({"shards": 2}))
}

fn passwords_rotate_in_replication_mode(world: &World) -> Result<()> {
    passwords_rotate(world, json!({"mode": "Replication", "image": VALKEY_IMAGES[0]}))
}

fn passwords_rotate(world: &World, mut spec: Value) -> Result<()> {
    let user = |secret: Value| json!([{"name": "app", "commands": ["set"], "keys": ["app:*"], "passwordSecret": secret}]);
    (spec["tls"], spec["auth"], spec["users"]) =
        (json!({}), json!({"overlapSeconds": 3600}), user(Value::Null));
    let (cluster, writer) = world.busy_cluster(spec)?;
    let (application, pods) = (cluster.application("db.user.app")?, cluster.pod_uids()?);
    let password = || world.secret("db.user.app", "password");
    let works = |password: &str| {
        cluster.pod_names()?.iter().try_for_each(|pod| {
            cluster.cli_with_password(pod, "app", password, &["ping"]).map(drop)
        })
    };
    let changes_from = |old: &str| {
        eventually(|| {
            ensure!(password()? != old, "it is the same");
            Ok(())
        })?;
        // No waiting here: a password is published only once it works.
        works(&password()?)?;
        application.never_failed()
    };

    let first = password()?;
    cluster.request("rotate", "app")?;
    changes_from(&first)?;
    let second = password()?;
    world.store("mine", &json!({"password": "MARKER-1"}))?;
    cluster.patch(json!({"users": user(json!({"name": "mine"}))}))?;
    changes_from(&second)?;
    world.store("mine", &json!({"password": "MARKER \"2\" $x"}))?;
    changes_from("MARKER-1")?;
    cluster.request("rotate", "app")?;
    cluster.expect_event("RequestRefused", &["from your own Secret"])?;

    let internal = || cluster.setting("db-0-0", "primaryauth");
    let before = internal()?;
    cluster.request("rotate", "_internal")?;
    cluster.whole()?;
    mentions(
        &refusal(cluster.cli_with_password(&cluster.primary(0)?, "_repl-0", &before, &["ping"]))?,
        &["WRONGPASS"],
    )?;
    works("MARKER-1")?;
    cluster.end_overlaps()?;
    eventually(|| mentions(&refusal(works("MARKER-1"))?, &["WRONGPASS"]))?;
    application.never_failed()?;
    cluster.switch_to(&cluster.replica(0)?)?;
    assert_eq!(cluster.pod_uids()?, pods);
    writer.lost_nothing()
}

fn changes_by_hand_are_followed_or_refused(world: &World) -> Result<()> {
    let cluster = world
        .create("db", json!({"mode": "Replication", "replicas": 0, "auth": {"anonymous": true}}))?;
    cluster.ready()?;
    cluster.exec("db-0-0", &["sh", "-c", "valkey-cli subscribe news >/dev/null 2>&1 &"])?;
    let listeners = |count| {
        eventually(|| mentions(&cluster.cli("db-0-0", &["pubsub", "numsub", "news"])?, &[count]))
    };
    listeners("1")?;
    cluster.patch(json!({"auth": null}))?;
    cluster.ready()?;
    listeners("0")?;

    let first = cluster.password()?;
    for password in ["edited", &first] {
        world.kubectl(&[
            "patch",
            "secret/db",
            "-p",
            &json!({"stringData": {"password": password}}).to_string(),
        ])?;
        eventually(|| mentions(&world.secret("db", "uri")?, &[password]))?;
        assert_eq!(cluster.password()?, password);
    }

    for change in [["acl", "deluser", "_operator"], ["acl", "setuser", "mine"]] {
        mentions(&refusal(cluster.cli("db-0-0", &change))?, &["NOPERM"])?;
    }
    cluster.whole()
}

fn a_category_reaches_neither_other_keys_nor_passwords(world: &World) -> Result<()> {
    let users = json!([
        {"name": "tenant", "commands": ["@all"], "keys": ["a:*"]},
        {"name": "cleaner", "commands": ["flushall", "@write"], "keys": ["a:*"]},
        {"name": "admin", "commands": ["@admin"], "keys": ["*"]},
    ]);
    for (name, image) in [("old", VALKEY_IMAGES[0]), ("new", VALKEY_IMAGES[2])] {
        let spec = json!({"shards": 1, "replicas": 0, "image": image, "users": users});
        let (cluster, pod) = (world.create(name, spec)?, format!("{name}-0-0"));
        cluster.ready()?;
        cluster.cli(&pod, &["set", "theirs", "1"])?;
        cluster.cli_as("tenant", &pod, &["set", "a:1", "1"])?;
        let denied: [(&str, &[&str]); 6] = [
            ("tenant", &["flushall"]),
            ("tenant", &["eval", "return redis.call('flushdb')", "0"]),
            ("tenant", &["cluster", "reset"]),
            (
                "tenant",
                if name == "old" {
                    &["slowlog", "get"]
                } else {
                    &["commandlog", "get", "1", "slow"]
                },
            ),
            ("tenant", &["function", "flush"]),
            ("admin", &["config", "get", "primaryauth"]),
        ];
        for (user, command) in denied {
            mentions(&refusal(cluster.cli_as(user, &pod, command))?, &["no permissions"])?;
        }
        assert_eq!(cluster.cli(&pod, &["dbsize"])?, "2");
        cluster.cli_as("cleaner", &pod, &["flushall"])?;
    }
    Ok(())
}
