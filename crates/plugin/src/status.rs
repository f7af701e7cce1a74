mod overview;
mod summary;

use std::collections::HashMap;
use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use valkey_operator::inspect::Inspector;

use self::overview::Overview;
use crate::session::{Session, explain};
use crate::style::say;
use crate::{Exit, operator};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Args)]
pub struct Options {
    /// The ValkeyCluster's name [default: every cluster in the namespace]
    cluster: Option<String>,
    /// Keep the page up to date, and show the progress of any change
    #[arg(short, long)]
    watch: bool,
    /// With json: one line for each cluster
    #[arg(short, long, default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub async fn run(session: &Session, options: &Options) -> Result<Exit> {
    // With each cluster's inspector: the most slots that were seen waiting to move.
    let mut inspectors = HashMap::<_, (Inspector, u16)>::new();
    let mut shown = None;
    loop {
        let (mut pages, mut all_ready) = (Vec::new(), true);
        let operator = operator::presence(session).await;
        let clusters = match session.clusters(options.cluster.as_deref()).await {
            // Once it has worked, a watch outlasts an API server that restarts.
            Err(error) if shown.is_some() => {
                pages.push(if options.output == Format::Json {
                    serde_json::json!({"error": explain(&error)}).to_string()
                } else {
                    explain(&error)
                });
                Vec::new()
            }
            clusters => clusters?,
        };
        for cluster in clusters {
            let (inspector, most_slots) =
                inspectors.entry(cluster.name_any()).or_insert_with(|| (session.inspector(), 0));
            let overview = Overview::of(
                &cluster,
                inspector.facts(&cluster).await.map_err(|error| explain(&error)),
                operator.clone(),
            );
            *most_slots = overview.slots_to_move.map_or(0, |left| left.max(*most_slots));
            all_ready &= overview.ready;
            pages.push(if options.output == Format::Json {
                serde_json::to_string(&overview)?
            } else {
                overview.render(*most_slots, Timestamp::now())?
            });
        }
        if shown.as_ref() != Some(&pages) {
            if options.watch && options.output == Format::Text && std::io::stdout().is_terminal() {
                write!(std::io::stdout(), "{CLEAR_SCREEN}")?;
            }
            if pages.is_empty() {
                eprintln!("Namespace {} has no ValkeyCluster.", session.namespace);
            }
            shown.insert(pages).iter().try_for_each(say)?;
        }
        if !options.watch {
            return Ok(all_ready.into());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
