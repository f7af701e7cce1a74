//! Signs in to a store. With a Secret, nothing else is tried: not the environment, and no metadata service.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use object_store::aws::{AmazonS3Builder, Checksum};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::{Certificate, ClientOptions, ObjectStore, RetryConfig};
use valkey_operator_contract::job::{Refusal, Store, refuse};
use valkey_operator_pki::pem;

/// Each store's ways to sign in, as the keys that a Secret needs.
type Ways = &'static [&'static [&'static str]];
const S3: Ways = &[
    &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"],
    &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
];
const GCS: Ways = &[&["GOOGLE_SERVICE_ACCOUNT_KEY"]];
const AZURE: Ways = &[
    &["AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET", "AZURE_TENANT_ID"],
    &["AZURE_STORAGE_SAS_KEY"],
    &["AZURE_STORAGE_ACCOUNT_KEY"],
];
const CA: &str = "ca.crt";

/// What the mounted Secret holds. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct Credentials(BTreeMap<&'static str, String>);

impl Credentials {
    pub fn read(folder: &Path) -> Self {
        let keys =
            [S3, GCS, AZURE].into_iter().flatten().flat_map(|way| way.iter().copied()).chain([CA]);
        // `echo` and editors leave line ends and marks, and no credential has any.
        let value = |key: &str| {
            Some(
                String::from_utf8_lossy(&std::fs::read(folder.join(key)).ok()?)
                    .trim_start_matches('\u{feff}')
                    .trim()
                    .to_owned(),
            )
        };
        Self(
            keys.filter_map(|key| Some((key, value(key).filter(|value| !value.is_empty())?)))
                .collect(),
        )
    }

    /// Stores quote access keys in their errors, and a shared access signature is part of the URL.
    pub fn hide(&self, text: &str) -> String {
        let text =
            self.0.values().fold(text.to_owned(), |text, secret| text.replace(secret, "(hidden)"));
        let mut parts = text.split("sig=");
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |text, part| {
            text + "sig=(hidden)"
                + part.trim_start_matches(|c: char| c != '&' && !c.is_whitespace())
        })
    }

    fn settings(&self, ways: Ways) -> Result<Vec<(String, &str)>> {
        let complete = |way: &&[&str]| {
            way.iter()
                .map(|key| Some((key.to_lowercase(), self.0.get(*key)?.as_str())))
                .collect::<Option<_>>()
        };
        let simplest = ways.last().copied().unwrap_or_default().join(" and ");
        ways.iter()
            .find_map(complete)
            .map_or_else(|| refuse(format!("the credentialsSecret needs {simplest}")), Ok)
    }
}

#[derive(Debug)]
pub struct Clients {
    pub store: Arc<dyn ObjectStore>,
    /// For an S3 server that turns out not to know checksums.
    pub without_checksums: Option<Arc<dyn ObjectStore>>,
}

pub fn connect(store: &Store, credentials: Option<&Credentials>) -> Result<Clients> {
    // A longer outage is left to the Job's next attempt, because the server gives up on a snapshot that stalls.
    let retry = RetryConfig { retry_timeout: Duration::from_secs(20), ..RetryConfig::default() };
    macro_rules! builder {
        ($builder:ident, $ways:expr, $endpoint:expr) => {{
            let mut builder =
                if credentials.is_some() { $builder::new() } else { $builder::from_env() };
            for (key, value) in
                credentials.map(|given| given.settings($ways)).transpose()?.into_iter().flatten()
            {
                builder = builder.with_config(key.parse()?, value);
            }
            builder.with_client_options(client_options($endpoint, credentials)?).with_retry(retry)
        }};
    }
    let unusable =
        |error: object_store::Error| Refusal(format!("the store cannot be used: {error}"));
    let mut without_checksums = None;
    let store: Arc<dyn ObjectStore> = match store {
        Store::S3 { bucket, region, endpoint, kms_key_id } => {
            let builder =
                builder!(AmazonS3Builder, S3, endpoint.as_deref()).with_bucket_name(bucket);
            let builder = region.iter().fold(builder, AmazonS3Builder::with_region);
            let builder = endpoint.iter().fold(builder, AmazonS3Builder::with_endpoint);
            let builder = kms_key_id.iter().fold(builder, AmazonS3Builder::with_sse_kms_encryption);
            if endpoint.is_some() {
                without_checksums = Some(Arc::new(builder.clone().build().map_err(unusable)?) as _);
            }
            // A bucket with Object Lock takes no upload without one.
            Arc::new(builder.with_checksum_algorithm(Checksum::SHA256).build().map_err(unusable)?)
        }
        Store::Gcs { bucket, endpoint } => {
            let builder = builder!(GoogleCloudStorageBuilder, GCS, endpoint.as_deref())
                .with_bucket_name(bucket);
            let url = endpoint.iter().map(|url| url.trim_end_matches('/'));
            let builder = url.fold(builder, GoogleCloudStorageBuilder::with_base_url);
            Arc::new(builder.build().map_err(unusable)?)
        }
        Store::Azure { account, container, endpoint } => {
            let builder = builder!(MicrosoftAzureBuilder, AZURE, endpoint.as_deref())
                .with_account(account)
                .with_container_name(container);
            Arc::new(
                endpoint
                    .iter()
                    .cloned()
                    .fold(builder, MicrosoftAzureBuilder::with_endpoint)
                    .build()
                    .map_err(unusable)?,
            )
        }
        Store::Folder { path } => Arc::new(
            LocalFileSystem::new_with_prefix(path)
                .map_err(unusable)?
                .with_fsync(true)
                .with_automatic_cleanup(true),
        ),
    };
    Ok(Clients { store, without_checksums })
}

/// The image has no CA bundle of its own.
fn client_options(
    endpoint: Option<&str>,
    credentials: Option<&Credentials>,
) -> Result<ClientOptions> {
    let own = credentials
        .and_then(|given| given.0.get(CA))
        .map(|text| pem::certificates(text))
        .transpose();
    let own = own.map_err(|error| {
        Refusal(format!("the {CA} of the credentialsSecret is unusable: {error}"))
    })?;
    let mut options = ClientOptions::new()
        .with_no_system_certificates(true)
        .with_allow_http(endpoint.is_some_and(|url| url.starts_with("http://")))
        .with_timeout_disabled()
        .with_read_timeout(Duration::from_secs(60));
    for root in webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().chain(own.iter().flatten()) {
        options = options.with_root_certificate(Certificate::from_der(root)?);
    }
    Ok(options)
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn mounted(files: &[(&str, &str)]) -> Credentials {
        let folder = tempfile::tempdir().unwrap();
        files
            .iter()
            .for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        Credentials::read(folder.path())
    }

    #[test]
    fn a_secret_that_lacks_a_key_is_refused_and_never_made_up_for() {
        let store = Store::S3 {
            bucket: "b".into(),
            region: None,
            endpoint: Some("http://127.0.0.1:1".into()),
            kms_key_id: None,
        };
        let error = connect(
            &store,
            Some(&mounted(&[("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "\n")])),
        )
        .unwrap_err();
        assert_eq!(
            error.to_string(),
            "the credentialsSecret needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        );
    }

    #[test]
    fn every_key_is_one_that_the_library_knows() {
        let keys = |ways: Ways| ways.concat().into_iter().map(str::to_lowercase);
        assert!(keys(S3).all(|key| key.parse::<object_store::aws::AmazonS3ConfigKey>().is_ok()));
        assert!(keys(GCS).all(|key| key.parse::<object_store::gcp::GoogleConfigKey>().is_ok()));
        assert!(keys(AZURE).all(|key| key.parse::<object_store::azure::AzureConfigKey>().is_ok()));
    }

    #[test]
    fn errors_show_no_credential() {
        let credentials = mounted(&[("AWS_ACCESS_KEY_ID", "\u{feff}MARKER\r\n")]);
        assert_eq!(
            credentials.hide("<Id>MARKER</Id> ?a=1&sig=MA%2FRK&b=2 sig=X y"),
            "<Id>(hidden)</Id> ?a=1&sig=(hidden)&b=2 sig=(hidden) y"
        );
    }
}
