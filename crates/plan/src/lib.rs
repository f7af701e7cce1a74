//! A pipeline of planning stages that turns a snapshot into a typed list of steps.
//!
//! Planning does no I/O. Each [`Stage`] reads the snapshot and gives its [`Verdict`]s, one [`Gate`]
//! reviews every step, and the resulting [`Plan`] is applied once and thrown away.
//!
//! ```
//! use valkey_operator_plan::{Finding, Pipeline, Stage, Verdict};
//!
//! struct Fill;
//!
//! impl Stage<u32, &'static str> for Fill {
//!     fn name(&self) -> &'static str {
//!         "fill"
//!     }
//!
//!     fn plan(&self, level: &u32) -> Vec<Verdict<&'static str>> {
//!         if *level < 10 { vec![Verdict::act("pour", "the tank is low")] } else { Vec::new() }
//!     }
//! }
//!
//! let admit_all = |_: &u32, _: &[&&str], _: &&str| Ok::<(), Finding>(());
//! let pipeline = Pipeline::new(admit_all).then(Fill);
//! assert_eq!(pipeline.plan(&3).to_string(), "fill: pour (the tank is low)\n");
//! assert!(pipeline.plan(&10).is_settled());
//! ```

mod pipeline;
mod plan;
mod verdict;

pub use pipeline::{Gate, Lane, Pipeline, STAGE_PANICKED, Stage, UnknownStage, panic_message};
pub use plan::{Plan, Planned, Reported};
pub use verdict::{Finding, Severity, Verdict};
