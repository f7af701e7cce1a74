//! Taking backups, a real S3 server to take them to, and comparing what two clusters hold.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use kube::Api;
use serde_json::{Value, json};
use valkey_operator_api::{ValkeyBackup, ValkeyBackupStatus};

use super::{Cluster, World, eventually};

const S3_PORT: u16 = 8333;
/// One line for each key but the writer's, which does not depend on how its value is encoded.
const DESCRIBE: &str = r#"#!lua flags=no-writes,allow-cross-slot-keys
local lines = {}
local function sorted(list) table.sort(list); return list end
local read = {
  string = function(key) return redis.call('get', key) end,
  list = function(key) return redis.call('lrange', key, 0, -1) end,
  set = function(key) return sorted(redis.call('smembers', key)) end,
  zset = function(key) return redis.call('zrange', key, 0, -1, 'withscores') end,
  stream = function(key) return {redis.call('xrange', key, '-', '+'), redis.call('xinfo', 'groups', key), redis.call('xpending', key, 'group')} end,
  hash = function(key)
    local fields = {}
    for _, field in ipairs(sorted(redis.call('hkeys', key))) do
      local expiry = key == 'expiring' and string.format('%d', redis.call('hpexpiretime', key, 'fields', 1, field)[1])
      table.insert(fields, {field, redis.call('hget', key, field), expiry})
    end
    return fields
  end,
}
for _, key in ipairs(redis.call('keys', '[^w]*')) do
  local kind = redis.call('type', key).ok
  table.insert(lines, string.format('%q %s %d %s', key, kind, redis.call('pexpiretime', key), redis.sha1hex(cjson.encode(read[kind](key)))))
end
return lines"#;

impl World<'_> {
    pub fn s3_credentials(&self, secret_key: &str) -> Result<()> {
        self.store(
            "s3",
            &json!({"AWS_ACCESS_KEY_ID": "MARKER-id", "AWS_SECRET_ACCESS_KEY": secret_key}),
        )
    }

    /// Where [`start_s3`](Self::start_s3) puts its bucket.
    pub fn s3(&self) -> Result<Value> {
        self.expose("s3", S3_PORT)?;
        self.s3_credentials("MARKER-key\n")?;
        Ok(
            json!({"s3": {"bucket": "backups", "endpoint": format!("http://s3.{}:{S3_PORT}", self.namespace)}, "path": "/nightly/", "credentialsSecret": "s3"}),
        )
    }

    pub fn start_s3(&self) -> Result<()> {
        let command = [
            "/weed",
            "server",
            "-dir=/tmp",
            "-ip=127.0.0.1",
            "-ip.bind=0.0.0.0",
            "-s3",
            "-master.volumeSizeLimitMB=256",
            "-volume.max=32",
            "-master.telemetry=false",
        ];
        let environment = json!([{"name": "AWS_ACCESS_KEY_ID", "value": "MARKER-id"}, {"name": "AWS_SECRET_ACCESS_KEY", "value": "MARKER-key"}]);
        self.start_server(
            "s3",
            S3_PORT,
            json!({"image": self.site.target.images.services, "command": command, "env": environment}),
            Value::Null,
        )?;
        let create = [
            "exec",
            "-i",
            "s3",
            "--",
            "/weed",
            "shell",
            "-master=127.0.0.1:9333",
            "-filer=127.0.0.1:8888",
        ];
        eventually(|| {
            super::mentions(
                &self.site.kubectl(
                    &self.namespace,
                    &create,
                    "s3.bucket.create -name backups\ns3.bucket.list\n",
                )?,
                &["backups\tsize"],
            )
        })
    }

    pub fn back_up(&self, name: &str, spec: Value) -> Result<()> {
        self.apply(&json!({"apiVersion": "valkey-operator.rs/v1alpha1", "kind": "ValkeyBackup", "metadata": {"name": name}, "spec": spec}))
    }

    pub fn backup(&self, name: &str) -> Result<ValkeyBackup> {
        self.site.call(Api::namespaced(self.site.client.clone(), &self.namespace).get(name))
    }

    /// The error has the message of one that fails.
    pub fn finished(&self, name: &str) -> Result<ValkeyBackupStatus> {
        let backup = eventually(|| {
            let backup = self.backup(name)?;
            ensure!(backup.is_finished(), "{:?}", backup.condition("Ready"));
            Ok(backup)
        })?;
        ensure!(
            backup.condition("Complete").is_some(),
            "{:?}",
            backup.condition("Failed").map(|failed| &failed.message)
        );
        backup.status.context("no status")
    }
}

impl Cluster<'_> {
    /// Every type in its small and its large encoding, times to live, a library, and a key in database 3.
    pub fn fill(&self, pod: &str, has_field_ttls: bool) -> Result<()> {
        let many = |each: fn(usize) -> String| (0..600).map(each).collect::<Vec<_>>().join(" ");
        let mut commands = vec![
            r#"set "binary \x00\xff\r" "\x00\x01""#.to_owned(),
            "set 12345 -1 pxat 4102444800000".into(),
            format!("set {} {}", "k".repeat(300), "v".repeat(70_000)),
            format!("rpush list {}", many(|n| format!("{n:040}"))),
            "sadd integers 1 2 3\nsadd small-set a b\nhset small-hash a 1\nzadd small-zset 1.5 a".into(),
            format!("sadd set {}", many(|n| format!("m{n}"))),
            format!("hset hash {}", many(|n| format!("f{n} {n}"))),
            format!("zadd zset -inf low {}", many(|n| format!("{n}.25 m{n}"))),
            "xadd stream 1-1 a 1\nxadd stream 2-1 b 2\nxgroup create stream group 0\nxreadgroup group group reader count 1 streams stream >".into(),
            "pfadd visitors a b c\nsetbit bits 100 1\ngeoadd places 13.36 38.11 palermo".into(),
            r##"function load "#!lua name=greetings\nredis.register_function{function_name='greet', callback=function() return 'hello' end, flags={'no-writes'}}""##.into(),
        ];
        commands.extend(has_field_ttls.then(|| {
            "hset expiring a 1 b 2\nhpexpireat expiring 4102444800000 fields 1 a".to_owned()
        }));
        commands.push("select 3\nset elsewhere 3\n".into());
        let password = self.password().unwrap_or_default();
        let login =
            if password.is_empty() { vec![] } else { vec!["--no-auth-warning", "-a", &password] };
        let cli = [
            &["exec", "-i", pod, "-c", "valkey", "--", "valkey-cli", "-c", "-h", &self.name],
            &login[..],
        ]
        .concat();
        let replies = self.world.site.kubectl(&self.world.namespace, &cli, &commands.join("\n"))?;
        ensure!(!replies.contains("ERR") && replies.contains("greetings"), "{replies}");
        Ok(())
    }

    /// What the primaries hold in databases 0 and 3.
    pub fn contents(&self) -> Result<BTreeSet<String>> {
        let mut lines = BTreeSet::new();
        for shard in 0..self.status()?.shards.len() {
            for database in ["0", "3"] {
                // The operator may be spreading the primaries, and a former one refuses the script.
                let listing = eventually(|| {
                    self.cli(&self.primary(shard)?, &["-n", database, "eval", DESCRIBE, "0"])
                })?;
                lines.extend(listing.lines().map(|line| format!("{database} {line}")));
            }
        }
        Ok(lines)
    }

    pub fn holds(&self, contents: &BTreeSet<String>) -> Result<()> {
        let found = self.contents()?;
        ensure!(
            found == *contents,
            "these differ: {:?}",
            found.symmetric_difference(contents).take(6).collect::<Vec<_>>()
        );
        // A pod that stood in during a rolling update may be on its way out.
        let members = self.status()?.shards.into_iter().flat_map(|shard| shard.members);
        let wanted = usize::from(self.get()?.spec.replicas);
        let is_lasting =
            |pod: &String| pod.rsplit('-').next().and_then(|it| it.parse().ok()) <= Some(wanted);
        members.map(|member| member.name).filter(is_lasting).try_for_each(|pod| {
            super::mentions(&self.cli(&pod, &["fcall_ro", "greet", "0"])?, &["hello"])
        })
    }

    /// How many keys match, on all primaries.
    pub fn count(&self, pattern: &str) -> Result<u64> {
        let on = |shard| {
            anyhow::Ok(
                self.cli(
                    &self.primary(shard)?,
                    &["eval", "return #redis.call('keys', ARGV[1])", "0", pattern],
                )?
                .parse::<u64>()?,
            )
        };
        (0..self.status()?.shards.len()).map(on).sum()
    }
}
