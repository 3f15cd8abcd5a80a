use std::time::Duration;

use gnatwire_jetstream::{AccountLimits, Durability, Options, Storage};

use crate::{assert_one_error, assert_one_warning, loader, read, refuse};

#[test]
fn the_block_sets_each_option() {
    let config = read(
        "JetStream {
            store_dir: /data, max_mem: 0, max_file: 10GB, sync_interval: 2m, strict: false
            max_duplicate_bytes: 1MB
            limits { max_ack_pending: 50, max_request_batch: -1, duplicate_window: 30s }
        }",
    );
    let mut wanted = Options::directory("/data");
    (wanted.max_memory, wanted.max_file, wanted.strict) = (Some(0), Some(10 << 30), false);
    wanted.max_duplicate_bytes = 1 << 20;
    wanted.durability = Durability::Interval(Duration::from_secs(120));
    wanted.limits.max_ack_pending = Some(50);
    wanted.limits.duplicate_window = Some(Duration::from_secs(30));
    assert_eq!((config.jetstream, config.warnings), (Some(wanted), Vec::new()));
}

#[test]
fn it_syncs_always_and_sizes_itself_unless_told_otherwise() {
    for text in [
        "store_dir: /data, jetstream: enabled",
        "jetstream { store_dir: /data, sync_interval: always, max_mem: -1, max_file: -1 }",
    ] {
        assert_eq!(read(text).jetstream, Some(Options::directory("/data")), "{text}");
    }
}

#[test]
fn flags_join_the_block_and_override_it() {
    let file = "jetstream { enabled: false, store_dir: /file, max_mem: 1K }";
    let flags = loader(&[]).flag("-js", "jetstream", "true").flag("-sd", "store_dir", "/flag");
    let options = flags.parse(file).unwrap().jetstream.unwrap();
    assert_eq!(
        (options.storage, options.max_memory),
        (Storage::Directory("/flag".into()), Some(1000))
    );
    let off = loader(&[]).flag("-js", "jetstream", "false").parse("jetstream {}");
    assert_eq!(off.unwrap().jetstream, None);
}

#[test]
fn keeping_streams_in_the_temporary_directory_gets_a_warning() {
    let config = read("jetstream {}");
    assert!(config.jetstream.is_some());
    assert!(config.warnings[0].to_string().contains("no store_dir is set"));
}

#[test]
fn mistakes_in_the_block_are_named_and_its_secrets_are_not_shown() {
    assert_one_error(&refuse("jetstream { domain: a.b }"), "one token of a subject");
    assert_one_error(&refuse("jetstream { tpm { pin: a } }"), "\"tpm\" is not supported");
    assert_one_error(&refuse("jetstream { sync_interval: often }"), "\"always\", or a duration");
    assert_one_error(&refuse("jetstream { limits: 5 }"), "limits must be a block");
    assert!(refuse("jetstream { max_fle: 1G }").to_string().contains("did you mean \"max_file\""));
    assert!(!refuse("jetstream { key: hunter2 }").to_string().contains("hunter2"));
}

#[test]
fn a_domain_batch_limits_and_the_form_of_acks_are_read() {
    let config = read(
        "feature_flags { js_ack_fc_v2: true }
         jetstream { store_dir: /data, domain: hub, limits { batch { max_msgs: 7 } } }",
    );
    let mut wanted = Options::directory("/data").domain("hub");
    (wanted.long_ack_subjects, wanted.limits.batch.max_msgs) = (true, 7);
    assert_eq!(config.jetstream, Some(wanted));
}

#[test]
fn an_account_has_jetstream_only_if_it_says_so() {
    let config = read(
        "jetstream { store_dir: /data }
         accounts {
            ALL { jetstream: enabled }, NONE { jetstream: disabled }, SILENT {}
            SOME { jetstream {
                max_mem: 0, max_file: 1K, max_streams: 2, max_consumers: -1, max_ack_pending: 3
                max_bytes_required: true, mem_max_stream_bytes: 4, disk_max_stream_bytes: 5
            } }
         }",
    );
    let mut some = AccountLimits::default();
    [some.max_memory, some.max_storage, some.max_streams] = [0, 1000, 2].map(Some);
    [some.max_ack_pending, some.memory_max_stream_bytes, some.storage_max_stream_bytes] =
        [3, 4, 5].map(Some);
    some.max_bytes_required = true;
    let wanted = Options::directory("/data").account("ALL", AccountLimits::default());
    assert_eq!(config.jetstream, Some(wanted.account("SOME", some)));

    let account = "accounts { A { jetstream: on } }";
    assert_one_warning(account, "JetStream is off");
    let system = refuse(&format!("{account}, jetstream {{}}, system_account: A"));
    assert_one_error(&system, "1:27: the system account cannot have JetStream");
}
