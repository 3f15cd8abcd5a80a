//! The files in `docs/topologies.md`, run as they stand but for their ports.

use gnatwire_testkit::certificates::Authority;

use crate::harness::{Client, Folder, Process, eventually};

const PAGE: &str = include_str!("../../../../docs/topologies.md");
const LISTEN: &str = "listen: ";

/// The config files under each heading that has any.
fn sections() -> impl Iterator<Item = (&'static str, Vec<&'static str>)> {
    let read = |section: &'static str| {
        let blocks = section.split("```conf\n").skip(1);
        let files: Vec<_> = blocks.map(|block| block.split_once("```").unwrap().0).collect();
        (section.lines().next().unwrap(), files)
    };
    PAGE.split("\n## ").map(read).filter(|(_, files)| !files.is_empty())
}

/// Starts a section's servers in order. Each listens on free ports, which the later ones then dial.
fn start(folder: &Folder, files: &[&str]) -> Vec<Process> {
    let mut moved: Vec<(&str, String)> = Vec::new();
    let mut servers = Vec::new();
    for file in files {
        let own = file.split(LISTEN).skip(1);
        let own: Vec<_> = own.map(|rest| rest.split([',', ' ', '\n']).next().unwrap()).collect();
        let mut text = (*file).to_owned();
        for address in &own {
            text = text.replace(&format!("{LISTEN}{address}"), "listen: 127.0.0.1:-1");
        }
        for (on_page, actual) in &moved {
            text = text.replace(&format!("{on_page}\""), &format!("{actual}\""));
        }
        for url in text.split('"').filter(|part| part.contains("://")) {
            assert!(moved.iter().any(|(_, actual)| url.ends_with(actual)), "nobody is at {url}");
        }

        folder.configure(&text);
        let mut server = folder.start("-c conf");
        for address in own {
            let line = match &address.strip_prefix("127.0.0.1:").unwrap()[..2] {
                "42" => continue,
                "62" => "Listening for route",
                "72" => "Listening for gateway",
                "74" => "Listening for leafnode",
                _ => panic!("{address} is not a usual port"),
            };
            server.await_logged(line);
            let actual = server.log.iter().find(|logged| logged.contains(line)).unwrap();
            moved.push((address, actual.rsplit(' ').next().unwrap().to_owned()));
        }
        servers.push(server);
    }
    servers
}

/// Whether a message has reached `subscriber` since the last call.
fn has_message(subscriber: &mut Client) -> bool {
    subscriber.send("PING\r\n");
    let lines = std::iter::repeat_with(|| subscriber.await_line(""));
    lines.take_while(|line| line != "PONG").filter(|line| line.starts_with("MSG ")).count() > 0
}

#[test]
fn each_topology_carries_messages_between_all_of_its_servers() {
    let mut headings = Vec::new();
    for (heading, files) in sections() {
        let (folder, authority) = (Folder::with(""), Authority::new());
        authority.write(&folder.path(""));
        authority.issue(&["127.0.0.1"]).write(&folder.path(""), "server");
        let servers = start(&folder, &files);
        for (from, sender) in servers.iter().enumerate() {
            for (to, receiver) in servers.iter().enumerate() {
                println!("{heading}: from server {from} to {to}");
                let (mut publisher, mut subscriber) = (sender.connect(), receiver.connect());
                subscriber.exchange(&format!("SUB hello.{from}.{to} 1\r\n"));
                eventually(|| {
                    publisher.exchange(&format!("PUB hello.{from}.{to} 0\r\n\r\n"));
                    has_message(&mut subscriber).then_some(())
                });
            }
        }
        headings.push(heading);
    }
    assert_eq!(
        headings,
        [
            "One server",
            "Cluster",
            "Super-cluster",
            "Leaf nodes",
            "Replicated JetStream",
            "Security"
        ]
    );
}
