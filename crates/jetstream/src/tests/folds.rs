//! A follower's fold is the leader's state, whatever the history.

use std::time::Duration;

use serde_json::json;

use super::script::{Group, entry};

const CONSUMERS: [&str; 4] = ["plain", "all", "none", "letters"];

fn config(rng: &mut fastrand::Rng, retention: &str) -> serde_json::Value {
    json!({
        "retention": retention, "allow_msg_ttl": true, "allow_rollup_hdrs": true,
        "max_msgs": rng.u64(10..60), "max_msgs_per_subject": rng.u64(2..20),
        "max_age": rng.u64(5..60) * 1_000_000_000, "duplicate_window": rng.u64(1..5) * 1_000_000_000,
    })
}

fn act(group: &Group, rng: &mut fastrand::Rng, acks: &mut Vec<String>) {
    let (rig, name) = (group.leader(), rng.choice(CONSUMERS).unwrap());
    let api = |subject: &str, body: serde_json::Value| {
        rig.send(&format!("$JS.API.{subject}"), "", body.to_string().as_bytes())
    };
    match rng.u32(..100) {
        0..45 => {
            let id = format!("Nats-Msg-Id: {}", rng.u32(..40));
            let headers =
                rng.choice(["", "", &id, &id, "Nats-TTL: 2", "Nats-Rollup: sub"]).unwrap();
            rig.send(&format!("S.{}", rng.u32(..6)), headers, &[b'x'; 300])
        }
        45..62 => api(&format!("CONSUMER.MSG.NEXT.S.{name}"), json!({"batch": 4, "no_wait": true})),
        62..86 if !acks.is_empty() => {
            let word = rng.choice(["+ACK", "+ACK", "-NAK", "-NAK 1s", "+WPI", "+TERM"]).unwrap();
            rig.send(&acks.swap_remove(rng.usize(..acks.len())), "", word.as_bytes())
        }
        86..88 => api("STREAM.PURGE.S", json!({"filter": format!("S.{}", rng.u32(..6))})),
        88..91 => {
            api("STREAM.MSG.DELETE.S", json!({"seq": rng.u32(1..150), "no_erase": rng.bool()}))
        }
        91..92 => rig.send(&format!("$JS.API.CONSUMER.DELETE.S.{name}"), "", b""),
        _ => {
            let policy = if matches!(name, "all" | "none") { name } else { "explicit" };
            let mut config = json!({"durable_name": name, "ack_policy": policy});
            config["filter_subject"] = rng.choice(["S.>", "S.1"]).into();
            if name != "none" {
                (config["ack_wait"], config["max_deliver"]) = (1_000_000_000.into(), 3.into());
            }
            if name == "letters" {
                config["metadata"] = json!({"gnatwire.dead_letter": "DEAD"});
            }
            api(&format!("CONSUMER.CREATE.S.{name}"), json!({"stream_name": "S", "config": config}))
        }
    };
}

#[test]
fn followers_have_the_leaders_state_after_random_histories() {
    let (mut deliveries, mut checkpoints) = (0, 0);
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let retention = ["limits", "interest"][seed as usize % 2];
        let (group, mut acks) = (Group::new(config(&mut rng, retention)), Vec::new());
        for round in 2..150 {
            (0..rng.u32(1..6)).for_each(|_| act(&group, &mut rng, &mut acks));
            let mut received = group.pass(Duration::from_millis(rng.u64(..400)));
            match rng.u32(..30) {
                0..3 => group.script().holds_commits = true,
                3..6 => received.extend(group.elect(rng.usize(..3), rng.bool())),
                6 => group.machines[rng.usize(..3)].pass(Duration::from_secs(3)),
                7 => group
                    .host(rng.usize(..3))
                    .reconfigure(entry(round, config(&mut rng, retention))),
                _ => {}
            }
            received.extend(group.settle());
            let replies = received.iter().filter_map(|message| message.reply.as_ref());
            acks.extend(replies.map(|reply| reply.to_string()).inspect(|_| deliveries += 1));

            let states = group.rigs.iter().map(|rig| {
                let state = rig.jetstream.inspect("$G", "S", |it| {
                    checkpoints += u64::from(!it.is_leader && it.store.checkpoint_index() > 0);
                    (it.last_batch, it.config, it.consumers, it.store.digest().unwrap())
                });
                state.unwrap()
            });
            let states: Vec<_> = states.collect();
            assert_eq!(states[0], states[1], "seed {seed}, round {round}");
            assert_eq!(states[0], states[2], "seed {seed}, round {round}");
        }
    }
    assert!(deliveries > 500 && checkpoints > 500, "{deliveries} {checkpoints}");
}

#[test]
fn followers_forget_ids_and_deadlines_as_their_leader_does() {
    let config = json!({"duplicate_window": 1_000_000_000, "allow_msg_ttl": true, "max_msgs": 5});
    let group = Group::new(config);
    let ids = |server| group.host(server).with_replica(|it| it.stream.id_bytes()).unwrap();
    for n in 0..600 {
        group.leader().send("S.a", &format!("Nats-Msg-Id: {n:0500}\r\nNats-TTL: 1h"), b"");
        group.pass(Duration::from_millis(100));
        assert!(ids(1) < 140_000, "two runs of ids at most");
    }
    assert!(ids(1) > 0);
    group.pass(Duration::from_secs(2));
    assert_eq!([0, 1, 2].map(ids), [0; 3]);
    group.elect(1, false);
    assert_eq!(group.leader().request("S.a", "Nats-TTL: 1h", "")["seq"], 601);
}
