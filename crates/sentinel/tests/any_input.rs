//! Fuzzes a session with requests that are whole, damaged or noise. `PROPTEST_CASES` sets how many.
#![cfg(test)]

mod common;

use bytes::BytesMut;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use redis_protocol::resp2::decode::decode as decode_resp2;
use redis_protocol::resp3::decode::complete::decode as decode_resp3;
use valkey_operator_sentinel::{LARGEST_REQUEST, Session};

use self::common::{encode, exchange, group};

const COMMANDS: &str =
    "sentinel hello auth subscribe psubscribe unsubscribe punsubscribe client ping echo info role";
const WORDS: &str =
    "masters master replicas get-master-addr-by-name cache 2 3 auth setname default a * +s*?[\\";
const FRAGMENTS: &str =
    "* $ \r\n \n -1 0 1 65536 9223372036854775807 -9223372036854775808 *1\r\n $4\r\n PING % >";

fn one_of(words: &'static str) -> impl Strategy<Value = Vec<u8>> {
    select(Vec::from_iter(words.split(' ').map(Vec::from)))
}

fn request() -> impl Strategy<Value = Vec<u8>> {
    let noise = || vec(any::<u8>(), 0..80);
    let command = prop_oneof![8 => one_of(COMMANDS), 1 => noise()];
    let arguments = vec(prop_oneof![4 => one_of(WORDS), 1 => noise()], 0..5);
    (command, arguments)
        .prop_map(|(command, arguments)| encode(&[vec![command], arguments].concat()))
}

fn input() -> impl Strategy<Value = Vec<u8>> {
    let damaged =
        (request(), any::<Index>(), one_of(FRAGMENTS)).prop_map(|(mut bytes, at, fragment)| {
            let at = at.index(bytes.len());
            bytes.splice(at..=at, fragment);
            bytes
        });
    let fragments = vec(one_of(FRAGMENTS), 1..12).prop_map(|fragments| fragments.concat());
    let part =
        prop_oneof![12 => request(), 2 => damaged, 1 => fragments, 1 => vec(any::<u8>(), 0..5000)];
    vec(part, 1..12).prop_map(|parts| parts.concat())
}

/// Counts the frames, which must be whole and fill the output.
fn frames(mut output: &[u8]) -> usize {
    let next = || {
        let of_resp2 = decode_resp2(output).ok().flatten().map(|(_, length)| length);
        let of_resp3 = || decode_resp3(output).unwrap().unwrap().1;
        let length = output.first().map(|_| of_resp2.unwrap_or_else(of_resp3))?;
        output = &output[length..];
        Some(())
    };
    std::iter::from_fn(next).count()
}

proptest! {
    #[test]
    fn any_input_gets_the_same_valid_replies_however_it_is_cut(input in input(), size in 1..200usize) {
        let (mut whole, mut cut) = (Session::new(1, false), Session::new(1, false));
        let before = group(Some(1), &[2]);
        let expected = exchange(&mut whole, &before, &mut input[..].into());
        let (mut buffer, mut output) = (BytesMut::new(), Vec::new());
        for piece in input.chunks(size) {
            buffer.extend_from_slice(piece);
            output.extend(exchange(&mut cut, &before, &mut buffer));
            prop_assert!(cut.has_ended() || buffer.len() < LARGEST_REQUEST);
        }
        // The fields of a map come in any order.
        prop_assert_eq!((frames(&output), output.len()), (frames(&expected), expected.len()));
        prop_assert_eq!(cut.has_ended(), whole.has_ended());
        frames(&cut.announce(&group(Some(2), &[3])));
    }

    #[test]
    fn no_word_breaks_out_of_its_one_reply(word in vec(any::<u8>(), 0..200), command in one_of("sentinel client echo x")) {
        for words in [vec![word.clone(), b"x".to_vec()], vec![command, word]] {
            let output = exchange(&mut Session::new(1, false), &group(None, &[]), &mut encode(&words)[..].into());
            prop_assert_eq!(frames(&output), 1);
        }
    }
}
