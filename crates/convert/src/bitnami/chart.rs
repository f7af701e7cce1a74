//! The four charts, and the words in which they and their versions differ.

#[derive(Clone, Copy)]
pub struct Chart {
    name: &'static str,
    pub major: Option<u32>,
}

const NAMES: [&str; 4] = ["redis", "valkey", "redis-cluster", "valkey-cluster"];

impl Chart {
    /// A range of versions with no upper bound says nothing of the one that runs.
    pub fn named(name: &str, version: &str) -> Option<Self> {
        let major = version.trim_start_matches(['v', '^', '~', '=', ' ']).split('.').next();
        let major = major.and_then(|major| major.parse().ok());
        NAMES.into_iter().find(|known| *known == name).map(|name| Self { name, major })
    }

    /// As `helm install` takes it, or as `helm list` shows it.
    pub fn parse(typed: &str) -> Result<Self, String> {
        let last = typed.rsplit('/').next().unwrap_or_default();
        let (name, version) =
            last.split_at(last.find(|c: char| c.is_ascii_digit()).unwrap_or(last.len()));
        Self::named(name.trim_end_matches(['-', ':', '@']), version).ok_or_else(|| {
            format!(
                "--chart must be one of {}, with or without a version, as in redis-20.1.0",
                NAMES.join(", ")
            )
        })
    }

    pub fn with(self, hint: Self) -> Self {
        Self { major: hint.major.filter(|_| hint.name == self.name).or(self.major), ..self }
    }

    pub fn name(self) -> &'static str {
        self.name
    }

    pub fn is_cluster(self) -> bool {
        self.name.ends_with("-cluster")
    }

    /// `redis` or `valkey`.
    pub fn server(self) -> &'static str {
        self.name.trim_end_matches("-cluster")
    }

    /// `master` or `primary`.
    pub fn primary(self) -> &'static str {
        let is_renamed = self.name == "valkey" && self.major.is_none_or(|major| major >= 2);
        if is_renamed { "primary" } else { "master" }
    }

    /// Whether it has `port` and `containerPort`, which later versions ignore.
    pub fn has_former_ports(self) -> bool {
        matches!((self.name, self.major), ("redis", Some(..=15)) | ("redis-cluster", Some(..=6)))
    }

    /// Whether `resourcesPreset` is `nano` by default, if that is known.
    pub fn has_default_limits(self) -> Option<bool> {
        match self.name {
            "redis" => self.major.map(|major| major >= 19),
            "redis-cluster" => self.major.map(|major| major >= 10),
            _ => Some(true),
        }
    }
}
