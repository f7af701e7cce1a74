use super::*;

/// Saved by those servers, with every type, a stream's group, a time to live, two databases and a library.
const FILES: [(&[u8], u16, usize); 2] = [
    (include_bytes!("../fixtures/redis-7.2.rdb"), 11, 14),
    (include_bytes!("../fixtures/valkey-9.1.rdb"), 80, 15),
];

fn read(source: impl Read) -> Result<(u16, Vec<Entry>, Vec<u8>)> {
    let mut copy = Vec::new();
    let mut reader = Reader::open(source, &mut copy, Keep::Everything)?;
    let entries = std::iter::from_fn(|| reader.next_entry().transpose()).collect::<Result<_>>()?;
    Ok((reader.format.0, entries, copy))
}

#[test]
fn real_files_are_read_to_their_last_byte_wherever_a_read_ends() {
    for (file, version, keys) in FILES {
        for cut in 1..file.len() {
            let (found, entries, copy) =
                read(file[..cut].chain(&file[cut..]).chain(&b"the end mark of a transfer"[..]))
                    .unwrap();
            assert_eq!((found, entries.len(), copy.as_slice()), (version, keys + 1, file));
        }
        let entries = read(file).unwrap().1;
        let key = |name: &[u8]| {
            entries
                .iter()
                .find_map(|entry| {
                    if let Entry::Key(key) = entry {
                        (key.name == name).then_some(key)
                    } else {
                        None
                    }
                })
                .unwrap()
        };
        assert_eq!(
            (key(b"-70000").database, key(&[b'a'; 60]).expires_at),
            (3, Some(4_102_444_800_000))
        );
    }
}

#[test]
fn the_hash_is_that_of_sha256sum() {
    let mut reader =
        Reader::open(FILES[0].0, Hashing::new(std::io::sink()), Keep::Nothing).unwrap();
    while reader.next_entry().unwrap().is_some() {}
    assert_eq!(
        reader.content().sha256,
        "be7f8db5a09dfb3dd5dbd6079ae06d732c392dc36aac4802200bb6d604d59077"
    );
}

#[test]
fn every_cut_and_every_flipped_byte_is_refused() {
    for (file, ..) in FILES {
        for place in 0..file.len() {
            assert!(read(&file[..place]).err().unwrap().to_string().contains("truncated"));
            let mut flipped = file.to_vec();
            flipped[place] ^= 0x55;
            assert!(read(flipped.as_slice()).err().unwrap().is::<Refusal>(), "byte {place}");
        }
    }
}

#[test]
fn a_string_that_unpacks_to_another_length_is_refused_without_a_checksum() {
    let file = |length: u8| {
        [&b"REDIS0011\x00\x01c\xc3\x04"[..], &[length], b"\x00z\x40\x00\xff", &[0; 8]].concat()
    };
    assert_eq!(read(file(5).as_slice()).unwrap().1.len(), 1);
    for length in [4, 6] {
        let error = read(file(length).as_slice()).err().unwrap();
        assert!(error.to_string().contains("does not unpack"), "{error}");
    }
}

#[test]
fn only_short_lasting_strings_are_decoded() {
    let long = [&b"\x00\x01d\x50\x01"[..], &[b'x'; 4097]].concat();
    let file = [
        &b"REDIS0011\x00\x01a\x02hi\x00\x01b\xc1\x18\xfc"[..],
        b"\x00\x01c\xc3\x04\x05\x00z\x40\x00",
        &long,
        b"\xfc12345678\x00\x01e\x02hi\xff",
        &[0; 8],
    ];
    let text = |entry| match entry {
        Entry::Key(Key { value: Value::Text(text), .. }) => String::from_utf8(text).unwrap(),
        _ => "a dump".to_owned(),
    };
    let values: Vec<_> = read(file.concat().as_slice()).unwrap().1.into_iter().map(text).collect();
    assert_eq!(values, ["hi", "-1000", "zzzzz", "a dump", "a dump"]);
}

#[test]
fn other_files_are_named() {
    for (header, words) in [(b"\x1f\x8b1234567", "gzip"), (b"<html>abc", "not an RDB")] {
        assert!(Format::of_header(header).err().unwrap().to_string().contains(words));
    }
}

#[test]
fn only_the_end_mark_of_a_transfer_may_follow_a_file() {
    let is_read =
        |tail: &str| copy(FILES[1].0.chain(tail.as_bytes()), std::io::sink(), 0, || ()).is_ok();
    let mark = "0123456789abcdef0123456789abcdef01234567";
    assert!(is_read("") && is_read(mark));
    assert!(!is_read(&mark[1..]) && !is_read(&format!("{mark}0")) && !is_read(&"x".repeat(40)));
}

#[test]
fn the_base_of_an_append_only_file_is_refused() {
    let file = |flag: u8| [&b"REDIS0011\xfa\x08aof-base\xc0"[..], &[flag, 0xff], &[0; 8]].concat();
    assert!(read(file(0).as_slice()).is_ok());
    assert_eq!(read(file(1).as_slice()).err().unwrap().to_string(), PART_OF_AOF);
}

#[test]
fn a_newer_servers_snapshot_is_copied_whole() {
    let copied = |header: &[u8], value: &[u8]| {
        let (file, mut target) = ([header, value, b"\xff", &[0; 8]].concat(), Vec::new());
        let (_, content) = copy(file.as_slice(), &mut target, 7, || ())?;
        assert_eq!((content.bytes, &target), (file.len() as u64, &file));
        anyhow::Ok((content.keys, content.keys_estimated))
    };
    let (path_hash, unknown) = (b"\x17\x01k\x01\x01p\x01\x01f\x01v", b"\x63\x01k\x01v");
    assert_eq!(copied(b"VALKEY081", path_hash).unwrap(), (1, false));
    assert_eq!(copied(b"VALKEY099", path_hash).unwrap(), (1, false));
    assert_eq!(copied(b"VALKEY099", unknown).unwrap(), (7, true));
    assert!(copied(b"VALKEY081", unknown).is_err());
    let refusal = read(b"VALKEY099".chain(&unknown[..])).err().unwrap().to_string();
    assert!(refusal.contains("upgrade it"), "{refusal}");
}

#[test]
fn a_modules_data_is_skipped_and_named() {
    let file = [
        &b"REDIS0011\xf7\x81"[..],
        &0x45e2_5238_df91_2c03_u64.to_be_bytes(),
        b"\x02\x02\x05\x02hi\x0412345678\x00\xff",
        &[0; 8],
    ]
    .concat();
    assert!(
        matches!(&read(file.as_slice()).unwrap().1[..], [Entry::ModuleData(name)] if name == "ReJSON-RL")
    );
}
