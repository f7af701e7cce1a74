//! Lettuce and Jedis.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::{install_listed, source};
use crate::image::Layer;
use crate::process::Run;
use crate::tools::{self, conda};
use crate::{files, paths};

const JDK: &str = "openjdk=21";
const MODULES: &str = "java.logging,java.management,java.naming,java.sql,jdk.net,jdk.unsupported";
const COPY_LIBRARIES: &str =
    "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";
/// conda-forge's JDK does not know the authorities that have been added to the host.
const HOST_TRUST_STORES: [&str; 2] = ["/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"];
/// Many applications share few cores.
const JAVA: &str = "/opt/java/bin/java -Xmx64m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 \
                    -XX:-UsePerfData -cp '/app/java:/app/java/libraries/*'";
const APPLICATIONS: [(&str, &str); 2] =
    [("jedis", "JedisApplication"), ("lettuce", "LettuceApplication")];

pub fn add(layer: &mut Layer) -> Result<()> {
    let prefix = conda::environment("java", &[JDK, "maven=3.9"])?;
    let jdk = prefix.join("lib/jvm");
    let libraries = install_libraries(&prefix.join("bin/mvn"), &jdk)?;
    let classes = paths::output("clients/java");
    files::remove(&classes)?;
    Command::new(jdk.join("bin/javac"))
        .current_dir(source("java"))
        .args(["-Werror", "-sourcepath", ".", "-cp"])
        .arg(libraries.join("*"))
        .arg("-d")
        .arg(&classes)
        .args(APPLICATIONS.map(|(_, class)| format!("{class}.java")))
        .run_quietly()?;

    let runtime = install_runtime(&jdk)?;
    layer.add_tree("/opt/java", &runtime, &|name| name != "legal")?;
    layer.add_with_libraries("/opt/java/bin/java", &runtime.join("bin/java"))?;
    layer.add_tree("/app/java", &classes, &|_| true)?;
    layer.add_tree("/app/java/libraries", &libraries, &|name| name.ends_with(".jar"))?;
    for (name, class) in APPLICATIONS {
        layer.add_script(&format!("/clients/{name}"), &format!("exec {JAVA} {class}"));
    }
    Ok(())
}

fn install_libraries(maven: &Path, jdk: &Path) -> Result<PathBuf> {
    install_listed("clients-java", "java/pom.xml", |folder| {
        let trust_store = HOST_TRUST_STORES.iter().find(|store| Path::new(store).exists());
        Command::new(maven)
            .env("JAVA_HOME", jdk)
            .current_dir(source("java"))
            .args(["--batch-mode", "--quiet", COPY_LIBRARIES])
            .args(trust_store.map(|store| format!("-Djavax.net.ssl.trustStore={store}")))
            .arg(format!("-DoutputDirectory={}", folder.display()))
            .run_quietly()
    })
}

fn install_runtime(jdk: &Path) -> Result<PathBuf> {
    tools::install_once("java-runtime", &format!("{MODULES} of {JDK}"), |folder| {
        Command::new(jdk.join("bin/jlink"))
            .args(["--no-header-files", "--no-man-pages", "--add-modules", MODULES, "--output"])
            .arg(folder)
            .run_quietly()
    })
}
