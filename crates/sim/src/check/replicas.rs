//! Whether a stream's replicas are as many as were asked for, and all hold the same.

use crate::script::Verdict;
use crate::world::{Replica, name};

/// `replicas` has what each server holds of the stream, if anything.
pub(crate) fn compare(replicas: &[(usize, Replica)], wanted: usize) -> Verdict {
    let Some((first, model)) = replicas.first().filter(|_| replicas.len() == wanted) else {
        let holders: Vec<_> = replicas.iter().map(|(server, _)| name(*server)).collect();
        return Err(format!("{wanted} replicas are wanted, and {holders:?} have one"));
    };
    for (other, replica) in replicas {
        let length = model.len().max(replica.len());
        if let Some(at) = (0..length).find(|&at| model.get(at) != replica.get(at)) {
            let (a, b) = (model.get(at), replica.get(at));
            return Err(format!("{} has {a:?}, and {} has {b:?}", name(*first), name(*other)));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_that_differs_or_is_missing_is_found() {
        let of = |server, facts: &[&str]| (server, facts.iter().map(|&it| it.into()).collect());
        assert!(compare(&[of(0, &["a", "b"]), of(2, &["a", "b"])], 2).is_ok());
        assert!(compare(&[of(0, &["a", "b"]), of(2, &["a", "b"])], 3).is_err());
        assert!(compare(&[of(0, &["a", "b"]), of(2, &["a", "c"])], 2).is_err());
        assert!(compare(&[of(0, &["a"]), of(2, &["a", "b"])], 2).is_err());
    }
}
