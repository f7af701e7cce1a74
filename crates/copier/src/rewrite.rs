//! Commands that a source sends its replicas in a form that Valkey refuses from a client.

use valkey_operator_wire::Words;
use valkey_topology::Version;

/// The command's name is in capitals.
pub fn for_a_client(command: &mut Words, target: Version) {
    let is = |place: usize, word: &str| {
        command.get(place).is_some_and(|it| it.eq_ignore_ascii_case(word.as_bytes()))
    };
    match &command[0][..] {
        // Redis 8 sends a plain `HINCRBYFLOAT` as `HSETEX key KEEPTTL FIELDS 1 field value`.
        b"HSETEX"
            if target < Version(9, 0, 0)
                && is(2, "KEEPTTL")
                && is(3, "FIELDS")
                && command.len() > 5 =>
        {
            command[0] = b"HSET".into();
            command.drain(2..5);
        }
        // An approximate trim is sent as the exact one that it came to, with a `LIMIT` that only the former may have.
        b"XADD" | b"XTRIM" => {
            let (mut place, mut limit, mut is_exact) = (2, None, true);
            loop {
                place += match () {
                    () if is(place, "NOMKSTREAM") => 1,
                    () if is(place, "MAXLEN") || is(place, "MINID") => {
                        is_exact = !is(place + 1, "~");
                        2 + usize::from(!is_exact || is(place + 1, "="))
                    }
                    () if is(place, "LIMIT") && place + 1 < command.len() => {
                        limit = Some(place);
                        2
                    }
                    () => break,
                };
            }
            if let Some(place) = limit.filter(|_| is_exact) {
                command.drain(place..place + 2);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_client_may_not_send_is_changed() {
        let cases = [
            ("XTRIM s MAXLEN = 5 LIMIT 200", "XTRIM s MAXLEN = 5"),
            (
                "XADD s NOMKSTREAM MINID = 1-0 limit 10 2-0 LIMIT 3",
                "XADD s NOMKSTREAM MINID = 1-0 2-0 LIMIT 3",
            ),
            ("XADD LIMIT 2-0 LIMIT 3", "XADD LIMIT 2-0 LIMIT 3"),
            ("XTRIM s MAXLEN ~ 5 LIMIT 200", "XTRIM s MAXLEN ~ 5 LIMIT 200"),
            ("HSETEX h KEEPTTL FIELDS 1 f 1.5", "HSET h f 1.5"),
            ("HSETEX h PXAT 9 FIELDS 1 f 1.5", "HSETEX h PXAT 9 FIELDS 1 f 1.5"),
        ];
        for (sent, expected) in cases {
            let mut command = sent.split(' ').map(Into::into).collect();
            for_a_client(&mut command, Version(8, 1, 0));
            assert_eq!(command.join(&b' '), expected.as_bytes(), "{sent}");
        }
    }
}
