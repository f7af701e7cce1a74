//! Which nodes a cluster has, and which slots are whose.

pub mod nodes;
pub mod rebuild;
pub mod reshard;
pub mod resize;
pub mod slots;
