//! An application that uses fred. It behaves like those in `e2e/clients`.

use std::env::var;
use std::time::Duration;

use anyhow::{Result, ensure};
use fred::clients::SubscriberClient;
use fred::prelude::*;

const NAME: &str = "fred";

async fn connect(mode: &str) -> Result<(Client, SubscriberClient)> {
    // manual: begin
    let (host, port) = (var("HOST")?, var("PORT")?.parse()?);
    let server = match mode {
        "Cluster" => ServerConfig::new_clustered(vec![(&host, port)]),
        "Sentinel" => {
            ServerConfig::new_sentinel(vec![(var("SENTINEL_HOST")?, 26379)], var("SENTINEL_GROUP")?)
        }
        _ => ServerConfig::new_centralized(&host, port),
    };
    let (username, password) = (var("USERNAME").ok(), var("PASSWORD").ok());
    let mut builder =
        Builder::from_config(Config { server, username, password, ..Config::default() });
    // Without a policy, fred never connects again.
    builder.set_policy(ReconnectPolicy::new_constant(0, 500));
    // Nor does it give up on a node that has stopped answering.
    let patience = Duration::from_secs(5);
    builder.with_connection_config(|config| config.unresponsive.max_timeout = Some(patience));
    builder.with_performance_config(|config| config.default_command_timeout = 2 * patience);
    let client = builder.build()?;
    if mode == "Cluster" {
        // A clustered subscriber is lost with a shard that is removed. Every node gets every message.
        builder.with_config(|config| config.server = ServerConfig::new_centralized(&host, port));
    }
    let subscriber = builder.build_subscriber_client()?;
    subscriber.manage_subscriptions();
    tokio::try_join!(client.init(), subscriber.init())?;
    // manual: end
    Ok((client, subscriber))
}

async fn round(client: &Client, number: u64) -> Result<()> {
    for key in (0..8).map(|index| format!("{NAME}:{index}")) {
        let () = client.set(&key, number.to_string(), None, None, false).await?;
        let found: Option<u64> = client.get(&key).await?;
        ensure!(found == Some(number), "{key} is {found:?}, not {number}");
    }
    let _receivers: u64 = client.publish(NAME, number.to_string()).await?;
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (client, subscriber) = connect(&var("MODE")?).await?;
    subscriber.on_message(|_| async {
        println!("message");
        Ok(())
    });
    subscriber.subscribe(NAME).await?;
    for number in 0.. {
        match round(&client, number).await {
            Ok(()) => println!("commands"),
            Err(error) => println!("error {error}"),
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Ok(())
}
