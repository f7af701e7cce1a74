//! How a Job is told of a location's store.

use valkey_operator_api::Location;
use valkey_operator_contract::job::{self, Store};

pub fn store(location: &Location) -> Store {
    match location.clone() {
        Location { s3: Some(s3), .. } => Store::S3 {
            bucket: s3.bucket,
            region: s3.region,
            endpoint: s3.endpoint,
            kms_key_id: s3.kms_key_id,
        },
        Location { gcs: Some(gcs), .. } => {
            Store::Gcs { bucket: gcs.bucket, endpoint: gcs.endpoint }
        }
        Location { azure: Some(azure), .. } => Store::Azure {
            account: azure.account,
            container: azure.container,
            endpoint: azure.endpoint,
        },
        _ => Store::Folder { path: job::CLAIM.into() },
    }
}
