//! Runs the real xtask on imagined machines, whose programs are those of `stand_in`.
#![cfg(test)]

mod builds;
mod computer;
mod existing;
mod kind;
#[path = "../../stand_in/machine.rs"]
mod machine;
mod minikube;
mod preflight;
mod real_programs;
mod test_cluster;
