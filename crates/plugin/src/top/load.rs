//! A server's load, from two readings of `INFO`.

use std::time::Duration;

use anyhow::Result;
use valkey_operator_wire::{Connection, Info};

#[derive(Debug, Default, PartialEq)]
pub struct Load {
    pub is_primary: bool,
    pub commands_per_second: f64,
    pub evictions_per_second: f64,
    /// Of one core, by the thread that runs the commands.
    pub cpu_share: f64,
    pub clients: u64,
    pub memory: u64,
    pub max_memory: Option<u64>,
}

impl Load {
    pub fn measure(connection: &mut Connection, interval: Duration) -> Result<Self> {
        let before = connection.info()?;
        std::thread::sleep(interval);
        Ok(Self::between(&before, &connection.info()?))
    }

    fn between(before: &Info, after: &Info) -> Self {
        let rise = |name| Some((after.field::<f64>(name)? - before.field::<f64>(name)?).max(0.0));
        // By the server's clock, because a forwarded port delays replies unevenly.
        let seconds = rise("server_time_usec").unwrap_or_default() / 1e6;
        let rate = |name| rise(name).filter(|_| seconds > 0.0).map(|rise| rise / seconds);
        let cpu = |system, user| Some(rate(system)? + rate(user)?);
        Self {
            is_primary: after.is_primary(),
            commands_per_second: rate("total_commands_processed").unwrap_or_default(),
            evictions_per_second: rate("evicted_keys").unwrap_or_default(),
            // I/O threads spin while they wait, so the whole process looks busier than it is.
            cpu_share: cpu("used_cpu_sys_main_thread", "used_cpu_user_main_thread")
                .or_else(|| cpu("used_cpu_sys", "used_cpu_user"))
                .unwrap_or_default(),
            clients: after.field("connected_clients").unwrap_or_default(),
            memory: after.field("used_memory").unwrap_or_default(),
            max_memory: after.field("maxmemory").filter(|&limit| limit > 0),
        }
    }
}

#[test]
fn rates_go_by_the_servers_clock_and_survive_a_reset_of_its_counters() {
    let info = |seconds: u64, commands: u64, evicted: u64, cpu: f64| {
        Info(format!(
            "role:master\r\nserver_time_usec:{seconds}000000\r\ntotal_commands_processed:{commands}\r\n\
             evicted_keys:{evicted}\r\nused_cpu_sys:{seconds}\r\nused_cpu_user:{seconds}\r\n\
             used_cpu_sys_main_thread:{cpu}\r\nused_cpu_user_main_thread:{cpu}\r\n\
             connected_clients:7\r\nused_memory:100\r\nmaxmemory:0\r\n"
        ))
    };
    let expected = Load {
        is_primary: true,
        commands_per_second: 250.0,
        evictions_per_second: 0.0,
        cpu_share: 0.5,
        clients: 7,
        memory: 100,
        max_memory: None,
    };
    assert_eq!(Load::between(&info(10, 1000, 50, 1.0), &info(14, 2000, 0, 2.0)), expected);
}
