pub enum Purpose {}
pub fn switchover_candidate() {}
