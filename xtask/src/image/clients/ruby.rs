//! Sidekiq.

use std::env::consts::ARCH;

use anyhow::Result;

use super::source;
use crate::image::Layer;
use crate::tools::{conda, debian};

const GEMS: &[&str] = &[
    "ruby-sidekiq/trixie",
    "ruby-concurrent/trixie",
    "ruby-connection-pool/trixie",
    "ruby-rack/trixie",
    "ruby-redis-client/trixie",
];
/// Large parts of the standard library, and of Sidekiq, that are not used.
const LEFT_OUT: &[&str] = &["bundler", "irb", "prism", "rdoc", "readline.so", "reline", "web"];

pub fn add(layer: &mut Layer) -> Result<()> {
    let prefix = conda::environment("ruby", &["ruby=3.3"])?;
    let gems = debian::unpack("sidekiq", GEMS)?.join("usr");
    let is_needed = |name: &str| !LEFT_OUT.contains(&name);
    layer.add_with_libraries("/usr/bin/ruby", &prefix.join("bin/ruby"))?;
    layer.add_tree("/usr/lib/ruby/3.3.0", &prefix.join("lib/ruby/3.3.0"), &is_needed)?;
    layer.add_tree("/app/gems", &gems.join("share/rubygems-integration/all"), &is_needed)?;
    // RubyGems must know that the standard library has some of the gems that Sidekiq needs.
    let standard = prefix.join("lib/ruby/gems/3.3.0/specifications/default");
    layer.add_tree("/app/gems/specifications", &standard, &|name| name.starts_with("logger-"))?;
    layer.add_program("/usr/bin/sidekiq", &gems.join("bin/sidekiq"))?;
    layer.add_tree("/app/ruby", &source("ruby"), &|_| true)?;
    let script = format!(
        "export GEM_PATH=/app/gems RUBYLIB=/usr/lib/ruby/3.3.0:/usr/lib/ruby/3.3.0/{ARCH}-linux\n\
         exec ruby /app/ruby/application.rb"
    );
    layer.add_script("/clients/sidekiq", &script);
    Ok(())
}
