//! One libFuzzer binary for all targets, which `cargo xtask fuzz` builds and runs.
//!
//! `FUZZ_TARGET` names the target; without it, the names are printed. If `FUZZ_DIR` is set, the target's
//! `seeds` and `dictionary` are first written there.
#![cfg_attr(fuzzing, no_main)]

#[cfg(not(fuzzing))]
fn main() -> Result<(), &'static str> {
    Err("this build has no fuzzer: use cargo xtask fuzz")
}

#[cfg(fuzzing)]
mod fuzzer {
    use std::path::Path;
    use std::sync::LazyLock;
    use std::{env, fs, io, process};

    use gnatwire_fuzz::{Mutator, TARGETS, Target};
    use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
    use rustix::process::{Resource, Rlimit, setrlimit};

    /// Without a sanitizer libFuzzer sees only the memory that is touched. This fails the rest too.
    const ADDRESS_SPACE: Option<u64> = Some(1 << 30);

    static TARGET: LazyLock<&Target> = LazyLock::new(|| {
        let name = env::var("FUZZ_TARGET").unwrap_or_default();
        TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
            TARGETS.iter().for_each(|target| println!("{}", target.name));
            process::exit(i32::from(!name.is_empty()))
        })
    });
    static MUTATOR: LazyLock<Mutator> = LazyLock::new(|| Mutator::new(*TARGET));

    fn write_seeds(target: &Target, dir: &Path) -> io::Result<()> {
        fs::create_dir_all(dir.join("seeds"))?;
        for (number, seed) in (target.seeds)().iter().enumerate() {
            fs::write(dir.join(format!("seeds/{number}")), seed)?;
        }
        fs::write(dir.join("dictionary"), target.dictionary())
    }

    fn prepare() {
        let target = *TARGET;
        if let Some(Err(error)) = env::var_os("FUZZ_DIR").map(|it| write_seeds(target, it.as_ref()))
        {
            eprintln!("cannot write the seeds: {error}");
            process::exit(1);
        }
        let limit = Rlimit { current: ADDRESS_SPACE, maximum: ADDRESS_SPACE };
        if let Err(error) = setrlimit(Resource::As, limit) {
            eprintln!("a huge allocation may go unnoticed: {error}");
        }
    }

    fuzz_target!(init: prepare(), |input: &[u8]| (TARGET.run)(input));

    fuzz_mutator!(|buffer: &mut [u8], len: usize, max_len: usize, seed: u32| {
        match MUTATOR.mutate(&buffer[..len], seed).filter(|changed| changed.len() <= max_len) {
            Some(changed) => {
                buffer[..changed.len()].copy_from_slice(&changed);
                changed.len()
            }
            None => fuzzer_mutate(buffer, len, max_len),
        }
    });
}
