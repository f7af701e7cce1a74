//! What clients send, and what they need to hear.
#![cfg(test)]

mod common;

use std::sync::Arc;

use valkey_operator_sentinel::{Group, LARGEST_REQUEST, Session};

use self::common::{encode, exchange, group};

const ASK: &str = "SENTINEL get-master-addr-by-name cache";

/// With spaces for the line ends, and without the lengths of strings.
fn readable(output: &[u8]) -> String {
    let lines = str::from_utf8(output).unwrap().split_terminator("\r\n");
    Vec::from_iter(lines.filter(|line| !line.starts_with('$') || *line == "$-1")).join(" ")
}

fn send(session: &mut Session, group: &Group, command: &str) -> String {
    let request = encode(&Vec::from_iter(command.split(' ')));
    readable(&exchange(session, group, &mut request[..].into()))
}

fn ask(command: &str) -> String {
    send(&mut Session::new(7, false), &group(Some(1), &[2]), command)
}

#[test]
fn the_address_suits_the_connection_and_what_is_known() {
    let address = |is_tls, group: &Group| send(&mut Session::new(1, is_tls), group, ASK);
    let (known, in_doubt) = (group(Some(1), &[2]), group(None, &[]));
    let mut pinned = known.clone();
    Arc::make_mut(&mut pinned.config).has_fixed_server_name = true;
    assert_eq!(address(false, &known), "*2 10.0.0.1 6379");
    assert_eq!(address(false, &in_doubt), "*2 db.svc 6379");
    assert_eq!(address(true, &known), "*2 db.svc 443");
    assert_eq!(address(true, &pinned), "*2 10.0.0.1 6380");
    let replicas = send(&mut Session::new(1, true), &known, "sentinel replicas cache");
    assert!(replicas.contains("ip db-read.svc port 443 flags slave"), "{replicas}");
}

#[test]
fn every_way_to_ask_is_answered() {
    let primary = "name cache ip 10.0.0.1 port 6379 flags master";
    let answers = [
        ("SENTINEL MASTERS", format!("*1 *16 {primary}")),
        ("sentinel primary cache", format!("*16 {primary}")),
        (
            "Sentinel Slaves cache",
            "*1 *16 name 10.0.0.2:6379 ip 10.0.0.2 port 6379 flags slave".into(),
        ),
        ("SENTINEL SENTINELS cache", "*0".into()),
        ("SENTINEL GET-MASTER-ADDR-BY-NAME other", "$-1".into()),
        (
            "SENTINEL MASTER other",
            "-ERR No such master with that name; the one here is cache".into(),
        ),
        (
            "SENTINEL FAILOVER cache",
            "-ERR unknown subcommand 'failover': this endpoint serves discovery only".into(),
        ),
        ("ROLE", "*2 sentinel *1 cache".into()),
        (
            "INFO server",
            "# Server redis_version:7.2.4 redis_mode:sentinel server_mode:sentinel".into(),
        ),
        ("CLIENT SETINFO LIB-NAME x", "+OK".into()),
        ("CLIENT ID", ":7".into()),
        ("HELLO 4", "-NOPROTO".into()),
        ("GET key", "-ERR unknown command 'get'".into()),
    ];
    for (command, start) in answers {
        assert!(ask(command).starts_with(&start), "{command}: {}", ask(command));
    }
}

#[test]
fn an_applications_password_is_taken_and_no_other() {
    for command in ["AUTH a", "AUTH b", "AUTH shop b", "HELLO 2 AUTH default b SETNAME x"] {
        assert!(!ask(command).starts_with('-'), "{command}");
    }
    for command in ["AUTH x", "AUTH c", "AUTH shop a", "AUTH _agent c", "HELLO 3 AUTH gone c"] {
        assert!(ask(command).starts_with("-WRONGPASS"), "{command}");
    }
}

#[test]
fn resp3_has_maps_and_pushes_and_may_ask_while_it_listens() {
    let (mut session, before) = (Session::new(1, false), group(Some(1), &[]));
    let hello = send(&mut session, &before, "HELLO 3");
    assert!(
        hello.starts_with("%6") && hello.contains("mode sentinel") && hello.contains("proto :3")
    );
    assert_eq!(
        send(&mut session, &before, "SUBSCRIBE +switch-master"),
        ">3 subscribe +switch-master :1"
    );
    assert!(send(&mut session, &before, "SENTINEL MASTER cache").starts_with("%8"));
    assert_eq!(
        readable(&session.announce(&group(Some(2), &[]))),
        ">3 message +switch-master cache 10.0.0.1 6379 10.0.0.2 6379"
    );
}

#[test]
fn a_pattern_hears_of_replicas_too() {
    let (mut session, before) = (Session::new(1, false), group(Some(1), &[2]));
    assert_eq!(send(&mut session, &before, "PSUBSCRIBE *"), "*3 psubscribe * :1");
    assert_eq!(send(&mut session, &before, "PING"), "*2 pong ");
    assert!(send(&mut session, &before, ASK).starts_with("-ERR Can't execute"));
    assert_eq!(readable(&session.announce(&before)), "");
    assert_eq!(
        readable(&session.announce(&group(Some(1), &[3]))),
        "*4 pmessage * +slave slave 10.0.0.3:6379 10.0.0.3 6379 @ cache 10.0.0.1 6379 \
         *4 pmessage * +sdown slave 10.0.0.2:6379 10.0.0.2 6379 @ cache 10.0.0.1 6379"
    );
    assert_eq!(send(&mut session, &before, "PUNSUBSCRIBE"), "*3 punsubscribe * :0");
    assert_eq!(readable(&session.announce(&group(Some(3), &[]))), "");
}

#[test]
fn a_switch_between_the_question_and_the_subscription_is_not_missed() {
    let mut session = Session::new(1, false);
    send(&mut session, &group(Some(1), &[]), ASK);
    assert!(session.announce(&group(Some(2), &[])).is_empty());
    let heard = send(&mut session, &group(Some(2), &[]), "SUBSCRIBE +switch-master");
    assert!(heard.ends_with("cache 10.0.0.1 6379 10.0.0.2 6379"), "{heard}");
}

#[test]
fn a_tls_client_hears_of_a_switch_behind_the_same_name() {
    let mut session = Session::new(1, true);
    send(&mut session, &group(Some(1), &[]), "SUBSCRIBE +switch-master");
    assert!(session.announce(&group(None, &[])).is_empty());
    assert!(
        readable(&session.announce(&group(Some(2), &[]))).ends_with("cache db.svc 443 db.svc 443")
    );
}

#[test]
fn what_is_beyond_the_limits_is_refused() {
    let outcome = |input: &[u8]| {
        let mut session = Session::new(1, false);
        (
            readable(&exchange(&mut session, &group(None, &[]), &mut input.into())),
            session.has_ended(),
        )
    };
    let refused = |why| (format!("-ERR Protocol error: {why}"), true);
    let too_long = refused("a request may have at most 4096 bytes");
    assert_eq!(outcome(b"\r\nping\r\n"), ("+PONG".to_owned(), false));
    assert_eq!(outcome(&[b'x'; LARGEST_REQUEST]), too_long);
    assert_eq!(outcome(&encode(&[[b'x'; LARGEST_REQUEST]])), too_long);
    assert_eq!(outcome(&b"*1\r\n".repeat(1000)), refused("expected '$'"));
    assert_eq!(outcome(b"*99999999999\r\n"), refused("invalid multibulk length"));
    assert_eq!(outcome(b"*1\r\n$-5\r\nPING\r\n"), refused("invalid bulk length"));
    let many = Vec::from_iter((0..65).map(|number| number.to_string())).join(" ");
    assert!(ask(&format!("SUBSCRIBE {many}")).starts_with("-ERR a connection may have 64"));
}
