//! Where a Job's files are.

use serde::{Deserialize, Serialize};

/// A Job's digest covers this, so a field that is added must not be written while it is absent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Store {
    S3 {
        bucket: String,
        region: Option<String>,
        endpoint: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        kms_key_id: Option<String>,
    },
    Gcs {
        bucket: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        endpoint: Option<String>,
    },
    Azure {
        account: String,
        container: String,
        endpoint: Option<String>,
    },
    Folder {
        path: String,
    },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stores_of_the_first_release_are_written_as_they_were() {
        let released = [
            r#"{"S3":{"bucket":"b","region":null,"endpoint":null}}"#,
            r#"{"Gcs":{"bucket":"b"}}"#,
            r#"{"Azure":{"account":"a","container":"c","endpoint":null}}"#,
        ];
        for text in released {
            let store: Store = serde_json::from_str(text).unwrap();
            assert_eq!(serde_json::to_string(&store).unwrap(), text);
        }
    }
}
