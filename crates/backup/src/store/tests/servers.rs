//! Real object stores on loopback. Every client of theirs has explicit credentials.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use axum::http::{HeaderMap, StatusCode};
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::azure::{AzureAccessKey, AzureAuthorizer, AzureCredential};
use object_store::client::{HttpConnector, HttpRequest, ReqwestConnector};
use object_store::{Certificate, ClientOptions};
use tempfile::TempDir;
use valkey_operator_pki::{Authority, Usage};

use crate::parallel::wait;

pub const USER: &str = "tester";
/// In base64, as Azure needs it. Its 32 bytes serve as the KMS key too.
pub const PASSWORD: &str = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=";
pub const KMS_KEY: &str = "backups-key";

pub struct Server {
    pub url: String,
    /// Its certificate is from this CA, which nothing trusts by default.
    pub ca: String,
    process: Child,
    _files: TempDir,
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub text: String,
}

fn program(variable: &str) -> String {
    std::env::var(variable)
        .unwrap_or_else(|_| panic!("{variable} is not set: run `cargo xtask test`"))
}

impl Server {
    pub fn minio() -> Self {
        Self::start(Command::new(program("MINIO")), |minio, port| {
            minio
                .args([
                    "server",
                    "data",
                    "--quiet",
                    "--certs-dir=.",
                    &format!("--address=127.0.0.1:{port}"),
                ])
                .envs([("MINIO_ROOT_USER", USER), ("MINIO_ROOT_PASSWORD", PASSWORD)])
                .envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")])
                .env("MINIO_KMS_SECRET_KEY", format!("{KMS_KEY}:{PASSWORD}"));
        })
    }

    pub fn azurite() -> Self {
        Self::start(Command::new(program("NODE")), |node, port| {
            node.arg(program("AZURITE"))
                .args(["--blobHost", "127.0.0.1", "--blobPort", &port.to_string()])
                .args(["--cert", "public.crt", "--key", "private.key"])
                .args(["--inMemoryPersistence", "--disableTelemetry", "--silent"])
                .env("AZURITE_ACCOUNTS", format!("{USER}:{PASSWORD}"));
        })
    }

    fn start(mut command: Command, configure: impl FnOnce(&mut Command, u16)) -> Self {
        valkey_operator_pki::install_provider();
        let (files, now) = (tempfile::tempdir().unwrap(), SystemTime::now());
        let authority = Authority::generate("A company", now).unwrap();
        let identity = authority.issue(&["127.0.0.1".into()], Usage::Node, now).unwrap();
        std::fs::write(files.path().join("public.crt"), identity.certificate).unwrap();
        std::fs::write(files.path().join("private.key"), identity.key).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        command.env_clear().env("HOME", files.path()).current_dir(&files).stdout(Stdio::null());
        configure(&mut command, address.port());
        let mut server = Self {
            url: format!("https://{address}"),
            ca: authority.0.certificate,
            process: command.spawn().unwrap(),
            _files: files,
        };
        let began = Instant::now();
        while TcpStream::connect(address).is_err() {
            assert_eq!(server.process.try_wait().unwrap(), None, "it has ended");
            assert!(began.elapsed() < Duration::from_secs(120), "it does not listen");
            std::thread::sleep(Duration::from_millis(50));
        }
        server
    }

    pub fn ask_s3(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let login = AwsCredential { key_id: USER.into(), secret_key: PASSWORD.into(), token: None };
        self.ask(method, path, headers, body, |request| {
            AwsAuthorizer::new(&login, "s3", "us-east-1").try_authorize(request, None).unwrap()
        })
    }

    pub fn ask_azure(&self, method: &str, path: &str, headers: &[(&str, &str)]) -> Reply {
        let login = AzureCredential::AccessKey(AzureAccessKey::try_new(PASSWORD).unwrap());
        self.ask(method, &format!("{USER}/{path}"), headers, "", |request| {
            AzureAuthorizer::new(&login, USER).try_authorize(request).unwrap()
        })
    }

    fn ask(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
        sign: impl Fn(&mut HttpRequest),
    ) -> Reply {
        let options = ClientOptions::new()
            .with_no_system_certificates(true)
            .with_root_certificate(Certificate::from_pem(self.ca.as_bytes()).unwrap());
        let client = ReqwestConnector::default().connect(&options).unwrap();
        // MinIO listens before it is ready.
        for _ in 0..600 {
            let request =
                axum::http::Request::builder().method(method).uri(format!("{}/{path}", self.url));
            let request =
                headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
            let mut request = request.body(body.to_owned().into()).unwrap();
            sign(&mut request);
            let (head, body) = wait(client.execute(request)).unwrap().into_parts();
            let text = String::from_utf8_lossy(&wait(body.bytes()).unwrap()).into_owned();
            if head.status != StatusCode::SERVICE_UNAVAILABLE {
                return Reply { status: head.status, headers: head.headers, text };
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        panic!("it stays unavailable")
    }
}

impl Reply {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(self.status.is_success(), "{}: {}", self.status, self.text);
        self
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _gone_already = self.process.kill().and_then(|()| self.process.wait());
    }
}
