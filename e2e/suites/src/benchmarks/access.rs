//! From a change to a password's Secret until every node takes the new one.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::{RUNS, floors, show};
use crate::harness::{World, eventually, mentions};

crate::runner::cases! {
    shared: [],
    alone: [password_change],
}

fn password_change(world: &World) -> Result<()> {
    world.store("mine", &json!({"password": "first"}))?;
    let cluster =
        world.create("db", json!({"shards": 3, "auth": {"passwordSecret": {"name": "mine"}}}))?;
    let change = |run| {
        cluster.whole()?;
        let (password, began) = (format!("password-{run}"), Instant::now());
        world.store("mine", &json!({"password": password}))?;
        // It is published only once every node has it.
        eventually(|| mentions(&cluster.password()?, &[&password])).map(|()| began.elapsed())
    };
    show(
        "a new password",
        (0..RUNS).map(change).collect::<Result<_>>()?,
        Some(Duration::from_secs(5)),
    );
    floors::mounted_secret(world)
}
