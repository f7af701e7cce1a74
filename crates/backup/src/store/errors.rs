//! Says what a store's error means, and whether another attempt can help.

use std::error::Error as _;
use std::iter::successors;

use anyhow::{Result, anyhow};
use object_store::Error;
use valkey_operator_contract::job::Refusal;

/// How Azure, GCS and S3 servers say, in lower case, that a file is kept by a rule.
const LOCKED: [&str; 6] = [
    "immutable",
    "retentionpolicynotmet",
    "retention policy",
    "objectunderactivehold",
    "worm protected",
    "object lock",
];
/// How S3 servers say that they cannot use a key of their key management service.
const KMS: [&str; 3] = ["<code>kms", "kms:", "kms is not configured"];
const DENIED: &str = "the store refuses the credentials";

pub fn found<T>(outcome: object_store::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::NotFound { .. }) => Ok(None),
        outcome => outcome.map(Some).map_err(explain),
    }
}

/// The library's errors repeat their causes, so only the text is kept.
pub fn explain(error: Error) -> anyhow::Error {
    let text = error.to_string();
    // What comes before the status has the file's name, which may be any word.
    let answer = text.split_once("status code: ").unwrap_or_default().1.to_lowercase();
    let answer = answer.split("<key>").next().unwrap_or_default();
    let is_final = answer.starts_with('4') || answer.starts_with("501");
    let says = |words: &[&str]| is_final && words.iter().any(|word| answer.contains(word));
    let why = match error {
        _ if let Some(flaw) = certificate_flaw(&error) => {
            let why = format!(
                "the store's certificate is not trusted ({flaw}). A private CA belongs in the key ca.crt of the credentialsSecret"
            );
            return Refusal(why).into();
        }
        _ if says(&KMS) && !says(&["throttl"]) => "the store cannot use the KMS key",
        _ if says(&LOCKED) => "the store has locked the file",
        Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => DENIED,
        // The library gives the errors of a listing no kind.
        _ if answer.starts_with("401") || answer.starts_with("403") => DENIED,
        _ if text.contains("Permission denied") => "the volume is closed to the pod's user",
        _ => return anyhow!("the store fails: {text}"),
    };
    Refusal(format!("{why}: {text}")).into()
}

/// The library's own text says only that it could not send the request.
fn certificate_flaw(error: &Error) -> Option<String> {
    let mut causes = successors(error.source(), |&cause| cause.source());
    causes
        .find_map(|it| Some(it.to_string().split_once("invalid peer certificate: ")?.1.to_owned()))
}

/// Whether an S3 server has refused a request for its checksum headers, which not all of them know.
pub fn is_about_checksums(error: &Error) -> bool {
    let text = error.to_string().to_lowercase();
    text.split_once("status code: ").is_some_and(|(_, answer)| {
        answer.starts_with("501") || answer.starts_with("400") && answer.contains("checksum")
    })
}
