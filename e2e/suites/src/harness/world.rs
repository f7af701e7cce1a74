use std::cell::RefCell;
use std::fs;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::{OPERATOR_NAMESPACE, Site, eventually};

type Undo = Box<dyn FnOnce(&Site) -> Result<()>>;

const LABEL: &str = "e2e.valkey-operator.rs/case";

/// One case's namespace, which enforces the `restricted` Pod Security level.
pub struct World<'a> {
    pub site: &'a Site,
    pub namespace: String,
    undo: RefCell<Vec<Undo>>,
}

impl<'a> World<'a> {
    /// A case that runs `alone` first waits for the pods of earlier ones to go.
    pub fn enter(site: &'a Site, alone: bool) -> Result<Self> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        if alone {
            let servers = kube::api::ListParams::default().labels("app.kubernetes.io/name=valkey");
            eventually(|| {
                let left = site
                    .call(Api::<Pod>::all(site.client.clone()).list_metadata(&servers))?
                    .items
                    .len();
                ensure!(left == 0, "{left} pods of other cases remain");
                Ok(())
            })?;
        }
        let namespace =
            format!("e2e-{}-{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
        let world = Self { site, namespace, undo: RefCell::default() };
        let labels = json!({LABEL: "true", "pod-security.kubernetes.io/enforce": "restricted"});
        world.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": world.namespace, "labels": labels}}))?;
        Ok(world)
    }

    /// Runs when the case ends, however it does.
    pub fn afterwards(&self, undo: impl FnOnce(&Site) -> Result<()> + 'static) {
        self.undo.borrow_mut().push(Box::new(undo));
    }

    pub fn leave(self) -> Result<()> {
        // The namespace controller would take five seconds to begin.
        let _there_may_be_no_crd = self.kubectl(&["delete", "vkc,pods", "--all", "--wait=false"]);
        let undone: Vec<_> =
            self.undo.take().into_iter().rev().map(|undo| undo(self.site)).collect();
        self.kubectl(&["delete", "namespace", &self.namespace, "--wait=false"])?;
        undone.into_iter().collect()
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        self.site.kubectl(&self.namespace, arguments, "")
    }

    /// Deletes objects that come back under their names, and waits until the old ones have gone.
    /// kubectl's own wait can mistake a successor for the old object, and then never ends.
    pub fn recreate(&self, objects: &[&str]) -> Result<()> {
        let get =
            ["get", "--ignore-not-found", "--no-headers", "-o", "custom-columns=:.metadata.uid"];
        let uids = || self.kubectl(&[&get, objects].concat());
        let old = uids()?;
        self.kubectl(&[&["delete", "--wait=false"], objects].concat())?;
        eventually(|| {
            let left = uids()?.lines().filter(|uid| old.contains(uid)).count();
            ensure!(left == 0, "{left} of {objects:?} are still there");
            Ok(())
        })
    }

    pub fn apply(&self, object: &Value) -> Result<()> {
        self.site
            .kubectl(
                &self.namespace,
                &["apply", "--server-side", "--force-conflicts", "-f", "-"],
                &object.to_string(),
            )
            .map(drop)
    }

    /// Replaces all that a Secret holds.
    pub fn store(&self, name: &str, files: &Value) -> Result<()> {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": files}).to_string();
        let run = |verb| self.site.kubectl(&self.namespace, &[verb, "-f", "-"], &secret);
        run("replace").or_else(|_| run("create")).map(drop)
    }

    /// One value of one object, by JSONPath.
    pub fn field(&self, object: &str, path: &str) -> Result<String> {
        self.kubectl(&["get", object, "-o", &format!("jsonpath={{{path}}}")])
    }

    pub fn secret(&self, name: &str, key: &str) -> Result<String> {
        self.kubectl(&[
            "get",
            "secret",
            name,
            "-o",
            &format!("go-template={{{{index .data {key:?} | base64decode}}}}"),
        ])
    }

    /// Waits until these, with spaces between them, are the claims.
    pub fn expect_claims(&self, names: &str) -> Result<()> {
        eventually(|| {
            let claims = self.field("pvc", ".items[*].metadata.name")?;
            ensure!(claims == names, "the claims are {claims:?}");
            Ok(())
        })
    }

    pub fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.site.client.clone(), &self.namespace)
    }

    pub fn pod(&self, name: &str) -> Result<Pod> {
        self.site.call(self.pods().get(name))
    }

    pub fn allow_privileged_pods(&self) -> Result<()> {
        self.kubectl(&[
            "label",
            "namespace",
            &self.namespace,
            "pod-security.kubernetes.io/enforce-",
        ])
        .map(drop)
    }

    /// Best effort: a broken cluster is exactly when some of it cannot be had.
    pub fn keep_evidence(&self, case: &str) {
        let folder = self.site.target.artifacts.join(case.replace("::", "."));
        let keep = |name: &str, text: Result<String>| {
            let text = text.unwrap_or_else(|error| format!("{error:#}"));
            if let Err(error) =
                fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(name), text))
            {
                println!("cannot keep {name}: {error}");
            }
        };
        keep("describe.txt", self.kubectl(&["describe", "vkc"]));
        keep(
            "objects.yaml",
            self.kubectl(&[
                "get",
                "vkc,statefulsets,pods,pvc,services,pdb,networkpolicies",
                "-o",
                "yaml",
            ]),
        );
        keep("pods.txt", self.kubectl(&["get", "pods", "-o", "wide"]));
        keep("events.txt", self.kubectl(&["get", "events", "--sort-by=.metadata.resourceVersion"]));
        keep("operator.log", self.operator_log_within(Duration::from_secs(3)));
        keep("operator-pods.txt", self.site.kubectl(OPERATOR_NAMESPACE, &["describe", "pods"], ""));
        for pod in
            self.site.call(self.pods().list_metadata(&Default::default())).into_iter().flatten()
        {
            let name = pod.name_any();
            keep(
                &format!("{name}.log"),
                self.kubectl(&["logs", &name, "--timestamps", "--request-timeout=3s"]),
            );
        }
    }
}
