//! Progress bars, which go to the standard error and only to a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const BAR: &str = "{msg} [{bar:30}] {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left";

pub fn bar(activity: String, bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template(BAR).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(bytes)
        .with_style(style.progress_chars("# "))
        .with_message(activity)
        .with_finish(ProgressFinish::AndClear)
}

pub fn spinner(activity: String) -> ProgressBar {
    let spinner =
        ProgressBar::new_spinner().with_message(activity).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}
