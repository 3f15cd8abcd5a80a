//! Matching and changing an index, small and large: the time should barely follow its size.

use std::hint::black_box;

use anyhow::Result;
use criterion::{BenchmarkId, Criterion};
use gnatwire_subject::{Filter, Index};

pub(crate) fn run(criterion: &mut Criterion) -> Result<()> {
    let mut group = criterion.benchmark_group("matcher");
    for size in [100_u64, 100_000] {
        let mut index = Index::new();
        index.insert(&Filter::new("device.*.alarm")?, 0);
        for n in 0..size {
            let last = if n % 10 == 0 { ">" } else { "state" };
            index.insert(&Filter::new(&format!("device.{n}.{last}"))?, n);
        }
        for (name, last) in [("hit", "state"), ("mostly miss", "other")] {
            let subjects: Vec<_> =
                (0..size).map(|n| format!("device.{}.{last}", n * 7919 % size)).collect();
            let mut subjects = subjects.iter().cycle();
            group.bench_function(BenchmarkId::new(name, size), |bencher| {
                bencher.iter(|| subjects.next().map(|subject| index.matches(subject).count()));
            });
        }
        let filter = Filter::new("device.new.*")?;
        group.bench_function(BenchmarkId::new("insert and remove", size), |bencher| {
            bencher.iter(|| {
                let id = index.insert(black_box(&filter), 0);
                index.remove(id)
            });
        });
    }
    group.finish();
    Ok(())
}
