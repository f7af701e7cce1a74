//! What a Job does with a store, against real servers and against ones that answer as others are documented to.

use std::collections::BTreeSet;
use std::sync::Mutex;

use anyhow::bail;
use axum::Router;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use tokio::runtime::Runtime;
use valkey_operator_contract::job::Spared;

use super::servers::{KMS_KEY, PASSWORD, Server, USER};
use super::*;
use crate::store::connect::tests::mounted;
use crate::{Refusal, retention};

const S3_LOGIN: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", USER), ("AWS_SECRET_ACCESS_KEY", PASSWORD)];
/// The library then signs nothing, and asks no one for a token.
const GCS_LOGIN: [(&str, &str); 1] = [(
    "GOOGLE_SERVICE_ACCOUNT_KEY",
    r#"{"private_key": "", "private_key_id": "", "client_email": "", "disable_oauth": true}"#,
)];

fn s3(url: &str, kms_key: Option<&str>) -> Store {
    Store::S3 {
        bucket: "backups".into(),
        region: None,
        endpoint: Some(url.into()),
        kms_key_id: kms_key.map(Into::into),
    }
}

fn open(store: &Store, name: &str, login: &[(&str, &str)], ca: &str) -> Folder {
    let secret = mounted(&[login, &[("ca.crt", ca)]].concat());
    Folder::open(store, &format!("ns/db/{name}"), Some(&secret)).unwrap()
}

fn manifest_at(time: u64) -> Manifest {
    let mut manifest = Manifest::parse(FIRST_FORMAT.as_bytes()).unwrap();
    manifest.shards.iter_mut().for_each(|shard| shard.taken_at = time);
    manifest
}

fn put(folder: &Folder, name: &str, bytes: &[u8]) -> Result<()> {
    folder.upload(name, SMALLEST_PART as usize, |upload| Ok(upload.write_all(bytes)?))
}

fn prune(newest: &Folder) -> (Vec<String>, Result<()>) {
    let (mut removed, manifest) = (Vec::new(), manifest_at(9));
    let outcome =
        retention::prune(newest, &manifest, 1, &Spared::default(), &BTreeSet::new(), &mut removed);
    (removed, outcome)
}

/// Leaves the backup `new`, and has removed `old`.
fn back_up_read_and_prune(open: impl Fn(&str) -> Folder) {
    let (old, new) = (open("old"), open("new"));
    assert_eq!(old.manifest().unwrap(), None);
    put(&old, "shard-0.rdb", b"small").unwrap();
    put(&old, "shard-1.rdb", b"small").unwrap();
    old.write_manifest(&manifest_at(1)).unwrap();

    let two_parts: Vec<_> = (0..=250).cycle().take(SMALLEST_PART as usize + 1000).collect();
    let broken = new.upload("shard-0.rdb", SMALLEST_PART as usize, |upload| -> Result<()> {
        upload.write_all(&two_parts)?;
        bail!("the server has gone")
    });
    assert!(broken.is_err() && new.size("shard-0.rdb").unwrap().is_none());
    put(&new, "shard-7.rdb", b"of a killed attempt").unwrap();
    new.remove_snapshots().unwrap();
    assert_eq!(new.size("shard-7.rdb").unwrap(), None);

    put(&new, "shard-0.rdb", &two_parts).unwrap();
    new.write_manifest(&manifest_at(9)).unwrap();
    assert_eq!(new.size("shard-0.rdb").unwrap(), Some(two_parts.len() as u64));
    let mut read = Vec::new();
    new.download("shard-0.rdb").unwrap().unwrap().read_to_end(&mut read).unwrap();
    assert!(read == two_parts && new.manifest().unwrap() == Some(manifest_at(9)));

    let (removed, outcome) = prune(&new);
    outcome.unwrap();
    assert_eq!(removed, ["old"]);
    assert!(old.manifest().unwrap().is_none() && old.size("shard-0.rdb").unwrap().is_none());
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, words: &str) {
    let error = outcome.map(drop).unwrap_err();
    assert!(error.is::<Refusal>() && error.to_string().starts_with(words), "{error}");
}

#[test]
#[ignore = "needs MinIO"]
fn s3_with_a_private_ca_object_lock_and_kms() {
    let runtime = Runtime::new().unwrap();
    let (_entered, minio) = (runtime.enter(), Server::minio());
    let ask = |method, path: &str| minio.ask_s3(method, path, &[], "");
    minio.ask_s3("PUT", "backups", &[("x-amz-bucket-object-lock-enabled", "true")], "").succeeded();
    let rule = "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule><DefaultRetention>\
        <Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention></Rule></ObjectLockConfiguration>";
    minio.ask_s3("PUT", "backups?object-lock", &[], rule).succeeded();

    let folder = |key, name: &str| open(&s3(&minio.url, key), name, &S3_LOGIN, &minio.ca);
    back_up_read_and_prune(|name| folder(Some(KMS_KEY), name));
    for file in ["shard-0.rdb", "manifest.json"] {
        let path = format!("backups/ns/db/new/{file}");
        let reply = minio.ask_s3("HEAD", &path, &[("x-amz-checksum-mode", "ENABLED")], "");
        let header = |name| reply.headers.get(name).map_or("", |it| it.to_str().unwrap());
        assert_eq!(header("x-amz-object-lock-mode"), "COMPLIANCE");
        assert!(header("x-amz-server-side-encryption-aws-kms-key-id").ends_with(KMS_KEY));
        assert_ne!(header("x-amz-checksum-sha256"), "");
    }
    // What retention has removed is hidden, and still locked.
    let versions = ask("GET", "backups?versions&prefix=ns/db/old/").succeeded().text;
    let count = |tag| versions.matches(tag).count();
    assert_eq!((count("<Version>"), count("<DeleteMarker>")), (3, 3), "{versions}");
    assert!(!ask("GET", "backups?uploads").succeeded().text.contains("<Upload>"));

    assert!(folder(None, "new").manifest().unwrap().is_some());
    assert_refused(
        put(&folder(Some("other"), "next"), "shard-0.rdb", b"x"),
        "the store cannot use the KMS key",
    );
    let wrong = [S3_LOGIN[0], ("AWS_SECRET_ACCESS_KEY", "wrong")];
    let store = s3(&minio.url, None);
    assert_refused(
        open(&store, "new", &wrong, &minio.ca).manifest(),
        "the store refuses the credentials",
    );
    assert_refused(
        open(&store, "new", &S3_LOGIN, "").manifest(),
        "the store's certificate is not trusted",
    );
}

#[test]
#[ignore = "needs Azurite"]
fn azure_with_a_private_ca() {
    let runtime = Runtime::new().unwrap();
    let (_entered, azurite) = (runtime.enter(), Server::azurite());
    azurite.ask_azure("PUT", "backups?restype=container", &[]).succeeded();
    let endpoint = Some(format!("{}/{USER}", azurite.url));
    let store = Store::Azure { account: USER.into(), container: "backups".into(), endpoint };
    let folder =
        |key, name: &str| open(&store, name, &[("AZURE_STORAGE_ACCOUNT_KEY", key)], &azurite.ca);
    back_up_read_and_prune(|name| folder(PASSWORD, name));
    assert_refused(folder("d3Jvbmc=", "new").manifest(), "the store refuses the credentials");
}

/// fake-gcs-server lacks the uploads of the XML API, which are those of S3.
#[test]
#[ignore = "needs MinIO"]
fn the_xml_api_of_gcs_at_an_endpoint() {
    let runtime = Runtime::new().unwrap();
    let (_entered, minio) = (runtime.enter(), Server::minio());
    minio.ask_s3("PUT", "backups", &[], "").succeeded();
    let public = r#"{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": "*", "Action": "s3:*",
        "Resource": ["arn:aws:s3:::backups", "arn:aws:s3:::backups/*"]}]}"#;
    minio.ask_s3("PUT", "backups?policy", &[], public).succeeded();
    let store = Store::Gcs { bucket: "backups".into(), endpoint: Some(format!("{}/", minio.url)) };
    back_up_read_and_prune(|name| open(&store, name, &GCS_LOGIN, &minio.ca));
}

/// Returns the URL of a server that gives these answers.
fn imitate(
    answer: impl Fn(Method, Uri, HeaderMap) -> (StatusCode, String) + Clone + Send + Sync + 'static,
) -> String {
    valkey_operator_pki::install_provider();
    let listener = wait(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let routes = Router::new().fallback(async move |method, uri, headers, _: bytes::Bytes| {
        let (status, text) = answer(method, uri, headers);
        (status, [("etag", "1"), ("last-modified", "Fri, 25 Dec 2026 03:00:00 GMT")], text)
    });
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

#[test]
fn s3_gets_checksums_unless_it_refuses_them() {
    let runtime = Runtime::new().unwrap();
    let _entered = runtime.enter();
    for is_demanded in [true, false] {
        let url = imitate(move |method, uri, headers| {
            let has_one = headers.keys().any(|name| name.as_str().starts_with("x-amz-checksum-"));
            let refuse = |why: &str| (StatusCode::BAD_REQUEST, why.to_owned());
            let result = match uri.query() {
                _ if has_one && !is_demanded => return refuse("Unsupported header x-amz-checksum"),
                _ if !has_one && is_demanded && method == Method::PUT => {
                    return refuse("Content-MD5 OR x-amz-checksum- HTTP header is required");
                }
                Some(query) if query.starts_with("uploads") => "<UploadId>1</UploadId>",
                _ => "<ETag>1</ETag>",
            };
            (StatusCode::OK, format!("<Result>{result}</Result>"))
        });
        let folder = open(&s3(&url, None), "new", &S3_LOGIN, "");
        put(&folder, "shard-0.rdb", b"keys").unwrap();
        folder.write_manifest(&manifest_at(1)).unwrap();
    }
}

#[test]
fn a_locked_backup_stays_whole_is_reported_and_holds_up_no_other() {
    static DELETED: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let runtime = Runtime::new().unwrap();
    let _entered = runtime.enter();
    let url = imitate(|method, uri, _| match (method, uri.path().contains("held")) {
        (Method::DELETE, true) => {
            (StatusCode::FORBIDDEN, "<Error><Code>RetentionPolicyNotMet</Code></Error>".into())
        }
        (Method::DELETE, false) => {
            DELETED.lock().unwrap().push(uri.path().into());
            (StatusCode::OK, String::new())
        }
        _ if uri.query().is_some_and(|query| query.contains("list-type")) => {
            let folders = ["held", "old"]
                .map(|it| format!("<CommonPrefixes><Prefix>ns/db/{it}/</Prefix></CommonPrefixes>"));
            (StatusCode::OK, format!("<ListBucketResult>{}</ListBucketResult>", folders.concat()))
        }
        (_, is_held) => {
            let manifest = manifest_at(if is_held { 1 } else { 2 });
            (StatusCode::OK, serde_json::to_string(&manifest).unwrap())
        }
    });
    let store = Store::Gcs { bucket: "backups".into(), endpoint: Some(url) };
    let (removed, outcome) = prune(&open(&store, "new", &GCS_LOGIN, ""));
    assert_refused(outcome, "the store has locked the file");
    assert_eq!((removed, DELETED.lock().unwrap().len()), (vec!["old".to_owned()], 3));
}
