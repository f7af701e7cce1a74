//! Lists, downloads and uploads the files of a store, through a Job that runs for as long as that takes.

mod check;
mod client;
pub mod destination;
pub mod download;
pub mod interrupt;
pub mod list;
mod progress;
mod server;
mod startup;
pub mod upload;
