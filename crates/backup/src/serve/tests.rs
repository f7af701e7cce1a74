use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};

use sha2::{Digest, Sha256};
use tokio::task::JoinHandle;

use super::*;
use crate::store::tests::Volume;

fn start(volume: &Volume, name: &str, patience: Duration) -> (SocketAddr, JoinHandle<Result<()>>) {
    let credentials = Credentials::read(volume.root.path());
    let server = Server::new(volume.folder(name), credentials, digest(["token"]));
    let listener = wait(TcpListener::bind("127.0.0.1:0")).unwrap();
    (listener.local_addr().unwrap(), tokio::spawn(server.serve(listener, patience)))
}

fn send(address: SocketAddr, request: &str, headers: &str, body: &str) -> TcpStream {
    let mut connection = TcpStream::connect(address).unwrap();
    let text = format!("{request} HTTP/1.1\r\nconnection: close\r\n{headers}\r\n\r\n{body}");
    connection.write_all(text.as_bytes()).unwrap();
    connection
}

/// The status and the body.
fn answer(mut connection: TcpStream) -> String {
    let mut text = String::new();
    connection.read_to_string(&mut text).unwrap();
    format!("{} {}", &text[9..12], text.split_once("\r\n\r\n").unwrap().1)
}

fn ask(address: SocketAddr, request: &str) -> String {
    answer(send(address, request, "authorization: token", ""))
}

#[test]
fn a_file_is_stored_only_whole_and_unchanged() {
    let volume = Volume::new();
    let _entered = volume.runtime.enter();
    let (address, _) = start(&volume, "upload", files::PATIENCE);
    let sha256 = hex::encode(Sha256::digest("whole"));
    let headers = format!("authorization: token\r\ncontent-length: 5\r\nx-sha256: {sha256}");
    let put = |body| send(address, "PUT /v1/files/a.rdb", &headers, body);

    assert_eq!(answer(put("other")), "502 a.rdb has changed since it was checked");
    assert_eq!(ask(address, "GET /v1/alive"), "200 a.rdb has changed since it was checked");
    let mut broken = put("who");
    broken.shutdown(Shutdown::Write).unwrap();
    broken.read_to_end(&mut Vec::new()).unwrap();
    let stored =
        || std::fs::read_dir(volume.root.path().join("ns/db/upload")).into_iter().flatten().count();
    assert_eq!((ask(address, "DELETE /v1/files"), stored()), ("200 0".into(), 0));

    let _stalled = put("who");
    while stored() == 0 {
        std::thread::sleep(Duration::from_millis(1));
    }
    assert_eq!((ask(address, "DELETE /v1/files"), stored()), ("200 0".into(), 0));

    assert_eq!(answer(put("whole")), "200 ");
    assert!(answer(put("whole")).ends_with("already has a.rdb"));
    assert_eq!(ask(address, "GET /v1/files/a.rdb"), "200 whole");
    assert!(ask(address, "GET /v1/files/..%2Fupload%2Fa.rdb").starts_with("502"));
    assert_eq!(ask(address, "DELETE /v1/files"), "200 1");
    assert!(ask(address, "GET /v1/files/a.rdb").contains("a.rdb is missing"));
}

#[test]
fn complete_and_damaged_backups_are_listed_and_unfinished_ones_are_not() {
    let volume = Volume::new();
    let _entered = volume.runtime.enter();
    volume.write("good.1", 7, |_| ());
    volume.write("later.2", 8, |manifest| manifest.format = 2);
    std::fs::create_dir(volume.root.path().join("ns/db/unfinished.3")).unwrap();
    let (address, _) = start(&volume, "", files::PATIENCE);
    let found: Vec<Backup> = serde_json::from_str(&ask(address, "GET /v1/backups/1")[4..]).unwrap();
    let [good, later] = &found[..] else { panic!("{found:?}") };
    assert_eq!((&*good.path, good.taken_at, good.files.len()), ("good.1", 7, 2));
    assert!(later.flaw.as_ref().is_some_and(|flaw| flaw.contains("format 2")), "{later:?}");

    let (address, _) = start(&volume, "good.1", files::PATIENCE);
    assert_eq!(ask(address, "DELETE /v1/files"), "502 folder /ns/db/good.1 is a backup");
}

#[test]
fn it_answers_only_the_plugin_and_ends_without_it() {
    let volume = Volume::new();
    let _entered = volume.runtime.enter();
    let (address, _) = start(&volume, "upload", files::PATIENCE);
    for header in ["authorization: other", "accept: */*"] {
        assert_eq!(answer(send(address, "DELETE /v1/files", header, "")), "401 the token is wrong");
    }
    let (_, serving) = start(&volume, "upload", Duration::from_millis(10));
    wait(timeout(files::PATIENCE, serving)).unwrap().unwrap().unwrap();
}
