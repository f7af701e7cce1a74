//! Puts the pods' samples together, and says what is missing from them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::Pod;
use super::keys::{Key, Keys};
use super::load::Load;
use super::sample::{Bounds, Sample};
use super::slots::Slots;
use super::slow_log::SlowCommand;
use crate::style::{BAD, count, paint, printable, size, span, table};

pub fn render(pods: &[Pod], bounds: Bounds) -> Result<String> {
    let (keys, slots) =
        (Part::of(pods, |it| it.keys.as_ref()), Part::of(pods, |it| it.slots.as_ref()));
    let sections = [
        Some(load(pods, bounds)),
        Part::of(pods, |it| Some(&it.slow_commands)).map(|it| slow_commands(&it, bounds.rows)),
        keys.as_ref().map(|keys| largest_keys(keys, bounds)),
        keys.as_ref().and_then(|keys| hottest_keys(keys, bounds.rows)),
        slots.as_ref().map(|slots| fullest_slots(slots, bounds.rows)),
        slots.as_ref().and_then(|slots| busiest_slots(slots, bounds.rows)),
    ];
    let texts = sections.into_iter().flatten().map(Section::render);
    Ok(texts.collect::<Result<Vec<_>>>()?.join("\n\n"))
}

struct Section {
    title: String,
    columns: &'static str,
    rows: Vec<String>,
    notes: Vec<String>,
}

impl Section {
    fn render(self) -> Result<String> {
        let body = match self.rows.is_empty() {
            true => self.notes.is_empty().then(|| "There are none.".to_owned()),
            false => Some(table([self.columns.to_owned()].into_iter().chain(self.rows))?),
        };
        let lines = [self.title].into_iter().chain(body).chain(self.notes);
        Ok(Vec::from_iter(lines.map(|text| text.trim_end().to_owned())).join("\n"))
    }
}

/// One part of the samples, across the pods that were asked for it.
struct Part<'a, T> {
    answers: Vec<(&'a Pod, &'a T)>,
    failures: Vec<String>,
}

impl<'a, T> Part<'a, T> {
    /// Absent if no pod was asked.
    fn of(pods: &'a [Pod], part: fn(&Sample) -> Option<&Result<T>>) -> Option<Self> {
        let asked: Vec<_> =
            pods.iter().filter_map(|pod| Some((pod, part(pod.sample.as_ref().ok()?)?))).collect();
        let failed = asked.iter().filter_map(|&(pod, it)| Some((pod, it.as_ref().err()?)));
        (!asked.is_empty()).then(|| Self {
            answers: asked.iter().filter_map(|&(pod, it)| Some((pod, it.as_ref().ok()?))).collect(),
            failures: failures(failed),
        })
    }

    /// The first `rows` by `rank` of the items of all pods, as rows.
    fn first<Item: 'a, Rank: Ord>(
        &self,
        rows: usize,
        items: impl Fn(&'a T) -> &'a [Item],
        rank: impl Fn(&Item) -> Rank,
        row: impl Fn(&Pod, &Item) -> String,
    ) -> Vec<String> {
        let of_pod = |&(pod, part)| items(part).iter().map(move |item| (pod, item));
        let mut all: Vec<_> = self.answers.iter().flat_map(of_pod).collect();
        all.sort_by_key(|(_, item)| rank(item));
        all.into_iter().take(rows).map(|(pod, item)| row(pod, item)).collect()
    }

    /// Says which pods cannot tell, unless all can.
    fn unable(&self, is_unable: impl Fn(&T) -> bool, why: &str) -> Vec<String> {
        let unable = self.answers.iter().filter(|(_, part)| is_unable(part));
        match Vec::from_iter(unable.map(|(pod, _)| pod.name.as_str())) {
            names if names.is_empty() => Vec::new(),
            names if names.len() == self.answers.len() => {
                vec![format!("The servers cannot tell: {why}.")]
            }
            names => vec![format!("{} cannot tell: {why}.", names.join(", "))],
        }
    }
}

/// One line for each reason.
fn failures<'a>(failed: impl Iterator<Item = (&'a Pod, &'a anyhow::Error)>) -> Vec<String> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for (pod, error) in failed {
        // A server's error can quote a key.
        let reason =
            format!("{error:#}").replace(|it: char| it != ' ' && !it.is_ascii_graphic(), "?");
        by_reason.entry(reason).or_default().push(pod.name.as_str());
    }
    let line =
        |(why, pods): (String, Vec<_>)| format!("Nothing from {}: {why:.200}", pods.join(", "));
    by_reason.into_iter().map(line).collect()
}

fn load(pods: &[Pod], bounds: Bounds) -> Section {
    let row = |Pod { shard, name, sample }: &Pod| match sample {
        Ok(sample) => format!("{shard}\t{name}\t{}", load_cells(&sample.load)),
        Err(_) => format!("{shard}\t{name}\t{}\t-\t-\t-\t-\t-", paint(BAD, "No answer")),
    };
    let mut notes = failures(pods.iter().filter_map(|pod| Some((pod, pod.sample.as_ref().err()?))));
    let has_primary = |&shard: &u16| {
        let is_primary = |pod: &Pod| pod.sample.as_ref().is_ok_and(|it| it.load.is_primary);
        pods.iter().any(|pod| pod.shard == shard && is_primary(pod))
    };
    let shards = BTreeSet::from_iter(pods.iter().map(|pod| pod.shard));
    notes.extend(shards.into_iter().filter(|shard| !has_primary(shard)).map(|shard| {
        format!("No primary of shard {shard} answers, so its keys are in none of the lists.")
    }));
    Section {
        title: format!("Load over {}", span(bounds.interval.as_secs())),
        columns: "SHARD\tPOD\tROLE\tCOMMANDS/S\tCLIENTS\tCPU\tMEMORY\tEVICTIONS/S",
        rows: pods.iter().map(row).collect(),
        notes,
    }
}

fn load_cells(load: &Load) -> String {
    let limit = match load.max_memory {
        Some(limit) => format!("of {} ({}%)", size(limit), load.memory * 100 / limit),
        None => "with no maxmemory".to_owned(),
    };
    format!(
        "{}\t{:.0}\t{}\t{:.0}%\t{} {limit}\t{:.0}",
        if load.is_primary { "Primary" } else { "Replica" },
        load.commands_per_second,
        load.clients,
        load.cpu_share * 100.0,
        size(load.memory),
        load.evictions_per_second
    )
}

fn slow_commands(logs: &Part<Vec<SlowCommand>>, rows: usize) -> Section {
    let row = |pod: &Pod, SlowCommand { seconds_ago, took, summary, client }: &SlowCommand| {
        let milliseconds = took.as_secs_f64() * 1000.0;
        format!("{}\t{}\t{milliseconds:.1} ms\t{client}\t{summary}", pod.name, span(*seconds_ago))
    };
    Section {
        title: "Newest slow commands, without their values".to_owned(),
        columns: "POD\tAGE\tTOOK\tCLIENT\tCOMMAND",
        rows: logs.first(rows, Vec::as_slice, |it| (it.seconds_ago, Reverse(it.took)), row),
        notes: logs.failures.clone(),
    }
}

fn largest_keys(keys: &Part<Keys>, bounds: Bounds) -> Section {
    let seen: u64 = keys.answers.iter().map(|(_, keys)| keys.seen).sum();
    let unseen =
        keys.answers.iter().filter_map(|(_, keys)| keys.unseen).reduce(u64::saturating_add);
    let mut notes = keys.failures.clone();
    notes.extend(unseen.filter(|&unseen| unseen > 0).map(|unseen| {
        format!("About {unseen} more were not looked at, and may be larger or hotter.")
    }));
    let row =
        |pod: &Pod, key: &Key| format!("{}\t{}\t{}", pod.shard, size(key.bytes), key_cells(key));
    Section {
        title: format!(
            "Largest of {} (a scan stops after {} or {} on each shard)",
            count(seen, "key"),
            count(bounds.keys, "key"),
            span(bounds.scan_time.as_secs())
        ),
        columns: "SHARD\tSIZE\tDB\tKEY",
        rows: keys.first(bounds.rows, |it| &it.largest, |key| Reverse(key.bytes), row),
        notes,
    }
}

fn hottest_keys(keys: &Part<Keys>, rows: usize) -> Option<Section> {
    let row =
        |pod: &Pod, key: &Key| format!("{}\t{}\t{}", pod.shard, key.frequency, key_cells(key));
    let rank = |key: &Key| Reverse(key.frequency);
    (!keys.answers.is_empty()).then(|| Section {
        title: "Hottest of those keys".to_owned(),
        columns: "SHARD\tLFU COUNTER\tDB\tKEY",
        rows: keys.first(rows, |it| it.hottest.as_deref().unwrap_or_default(), rank, row),
        notes: keys.unable(
            |keys| keys.hottest.is_none(),
            "the uses of a key are counted only with maxmemory-policy allkeys-lfu or volatile-lfu",
        ),
    })
}

fn key_cells(key: &Key) -> String {
    format!("{}\t{}", key.database, printable(&key.name))
}

fn fullest_slots(slots: &Part<Slots>, rows: usize) -> Section {
    Section {
        title: "Fullest slots".to_owned(),
        columns: "SHARD\tSLOT\tKEYS",
        rows: slots.first(
            rows,
            |it| &it.fullest,
            |it| Reverse(it.keys),
            |pod, it| format!("{}\t{}\t{}", pod.shard, it.slot, it.keys),
        ),
        notes: slots.failures.clone(),
    }
}

fn busiest_slots(slots: &Part<Slots>, rows: usize) -> Option<Section> {
    (!slots.answers.is_empty()).then(|| Section {
        title: "Busiest slots".to_owned(),
        columns: "SHARD\tSLOT\tKEYS\tCPU\tIN/S\tOUT/S",
        rows: slots.first(
            rows,
            |it| it.busiest.as_deref().unwrap_or_default(),
            |it| Reverse(it.cpu_microseconds),
            |pod, it| {
                let percent = it.cpu_microseconds as f64 / 1e4;
                let traffic = [it.bytes_in, it.bytes_out].map(size).join("\t");
                format!("{}\t{}\t{}\t{percent:.2}%\t{traffic}", pod.shard, it.slot, it.keys)
            },
        ),
        notes: slots.unable(
            |slots| slots.busiest.is_none(),
            "the load of a slot is counted only with cluster-slot-stats-enabled in spec.config, which needs no restart",
        ),
    })
}
