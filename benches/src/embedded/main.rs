//! `gnatwire-embedded` holds what `gnatwire-bench` measures with gnatwire as a library.
//!
//! `NAME THREADS` runs one of the [`in_process`] workloads and prints its nanoseconds.
//! `-c FILE serve MILLISECONDS` is a JetStream server whose every sync takes that much longer.

mod in_process;
mod slow_disk;

use std::time::Duration;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["-v"] => println!("gnatwire: v{}", gnatwire::VERSION),
        ["-c", config, "serve", delay, ..] => {
            let delay = Duration::from_millis(delay.parse()?);
            runtime.enable_all().build()?.block_on(slow_disk::serve(config, delay))?;
        }
        [name, threads] => {
            let (runtime, name) =
                (runtime.worker_threads(threads.parse()?).enable_all().build()?, name.to_string());
            // Spawned, so that it runs on the workers and not beside them.
            println!(
                "{}",
                runtime.block_on(runtime.spawn(async move { in_process::run(&name).await }))??
            );
        }
        _ => bail!("this program is run by gnatwire-bench"),
    }
    Ok(())
}
