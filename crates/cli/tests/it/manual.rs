//! Each `conf` block of the manual loads. Those of `topologies.md` are also [run](crate::topologies).

use std::fs;
use std::path::Path;

use gnatwire_testkit::certificates::Authority;

use crate::harness::{Folder, PROGRAM, Process};

const HASH: &str = "'$2a$04$abcdefghijklmnopqrstuuJqN0M0rZ1c1c0eYp4y3wQm0m9Xo1b6e'";

#[test]
fn each_config_of_the_manual_loads() {
    let (folder, authority) = (Folder::with(""), Authority::new());
    authority.write(&folder.path(""));
    authority.issue(&["127.0.0.1"]).write(&folder.path(""), "server");
    fs::write(folder.path("limits.conf"), "").unwrap();
    let hashes = ["ADMIN", "AUTH", "LAB", "SHOP", "WEB", "WORKER"]
        .map(|name| (format!("{name}_HASH"), HASH));
    let keys = [
        ("ROBOT_PUBLIC_KEY", nkeys::KeyPair::new_user().public_key()),
        ("ISSUER_PUBLIC_KEY", nkeys::KeyPair::new_account().public_key()),
        ("SERVICE_XKEY", nkeys::XKey::new().public_key()),
        ("ADMIN_PASSWORD", "secret".to_owned()),
    ];
    let mut count = 0;
    for page in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs")).unwrap() {
        let text = fs::read_to_string(page.unwrap().path()).unwrap_or_default();
        for (block, _) in text.split("```conf\n").skip(1).filter_map(|it| it.split_once("```")) {
            let mut conf = block.to_owned();
            if block.starts_with("permissions") {
                conf = format!("authorization {{ users: [{{ user: u, password: p\n{block} }}] }}");
            } else if block.contains("CN=") {
                conf +=
                    "tls { cert_file: server.pem, key_file: server-key.pem, verify_and_map: true }";
            }
            folder.configure(&conf);
            let mut command = folder.command(PROGRAM, "-t -c conf");
            let mut check = Process::spawn(command.envs(hashes.clone()).envs(keys.clone()));
            assert!(check.await_exit().success(), "{conf}\n{}", check.log.join("\n"));
            count += 1;
        }
    }
    assert!(count > 20, "only {count} blocks");
}
