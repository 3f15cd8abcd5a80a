//! The parts of the hot path, each alone: `cargo bench -p gnatwire-benches --bench micro`.

mod codec;
mod in_process;
mod matcher;

fn main() -> anyhow::Result<()> {
    let mut criterion = criterion::Criterion::default().configure_from_args();
    codec::run(&mut criterion)?;
    matcher::run(&mut criterion)?;
    in_process::run(&mut criterion)?;
    criterion.final_summary();
    Ok(())
}
