//! Each line of the input is a letter and the JSON that takes the place of one in `seeds/claims.txt`.
//! The JWTs are signed with real keys, and the user then logs in.
//!
//! | Letter | Claims of |
//! |---|---|
//! | `O` | The operator |
//! | `A`, `B` | Two accounts; `$K` is a signing key of the first |
//! | `T` | An activation by `A`, whose JWT is `$T` |
//! | `U` | A user of `A` |
//! | `H` | The header of the user's JWT |
//! | `X` | Not JSON: what the user presents in place of its JWT |
//!
//! `$` and a letter is that one's public key.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use gnatwire_auth::{Auth, Creds, Operator, Options, Secret, ServerKey};
use gnatwire_core::Broker;
use gnatwire_core::access::Login;
use nkeys::{KeyPair, KeyPairType};

use crate::{Target, samples};

pub(super) const TARGET: Target = Target { name: "jwt", run, seeds, vocabulary: &["auth"] };

const CLAIMS: &str = include_str!("../../seeds/claims.txt");
const HEADER: &str = r#"{"typ":"JWT","alg":"ed25519-nkey"}"#;
const NONCE: &str = "nonce";

static KEYS: LazyLock<[(char, KeyPair, String); 5]> = LazyLock::new(|| {
    use KeyPairType::{Account, Operator, User};
    let kinds = [('O', Operator), ('A', Account), ('B', Account), ('K', Account), ('U', User)];
    kinds.map(|(letter, kind)| {
        let pair = KeyPair::new_from_raw(kind, [letter as u8; 32]).unwrap();
        let public = pair.public_key();
        (letter, pair, public)
    })
});
static SERVER_KEY: LazyLock<ServerKey> = LazyLock::new(ServerKey::generate);

fn key(letter: char) -> &'static (char, KeyPair, String) {
    KEYS.iter().find(|key| key.0 == letter).unwrap()
}

fn signature(signer: char, text: &str) -> String {
    URL_SAFE_NO_PAD.encode(key(signer).1.sign(text.as_bytes()).unwrap())
}

fn mint(signer: char, header: &str, claims: &str) -> String {
    let fill = |text: String, key: &(char, _, String)| text.replace(&format!("${}", key.0), &key.2);
    let payload = URL_SAFE_NO_PAD.encode(KEYS.iter().fold(claims.to_owned(), fill));
    let both = format!("{}.{payload}", URL_SAFE_NO_PAD.encode(header));
    // The first version left the header unsigned.
    format!("{both}.{}", signature(signer, if header.contains("nkey") { &both } else { &payload }))
}

fn run(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let given = |letter: char| input.lines().find_map(|line| line.strip_prefix(letter));
    let usual = |letter: char| CLAIMS.lines().find_map(|line| line.strip_prefix(letter));
    let claims = |letter| given(letter).or_else(|| usual(letter)).unwrap();

    let token = if claims('B').contains("$T") { mint('A', HEADER, claims('T')) } else { "".into() };
    let operator = Operator::new(mint('O', HEADER, claims('O')))
        .account(&key('A').2, mint('O', HEADER, claims('A')))
        .account(&key('B').2, mint('O', HEADER, &claims('B').replace("$T", &token)));
    let signer = if claims('U').contains("$K") { 'K' } else { 'A' };
    let user = match given('X') {
        Some(text) => text.to_owned(),
        None => mint(signer, given('H').unwrap_or(HEADER), claims('U')),
    };
    let _ = Creds::parse(&input.replace(' ', "\n"));
    super::block_on(log_in(Options::default().operator(operator), user));
}

async fn log_in(options: Options, jwt: String) {
    let mut core = gnatwire_core::Options::default();
    core.system_account = options.system_account().or(core.system_account);
    let Ok(broker) = Broker::with_id(core, SERVER_KEY.id()) else { return };
    if let Ok(auth) = Auth::start(&broker, options, SERVER_KEY.clone()).await {
        let mut login = Login::default();
        (login.nonce, login.address) = (NONCE.to_owned(), "10.1.2.3:4".parse().ok());
        login.credentials.jwt = Secret::new(jwt);
        login.credentials.signature = Secret::new(signature('U', NONCE));
        let authenticator = broker.authenticator().unwrap();
        // It would wait for a callout service, which there never is.
        tokio::select! {
            biased;
            _ = authenticator.authenticate(&login) => {}
            () = tokio::task::yield_now() => {}
        }
        for client in ['A', 'B'].iter().filter_map(|&it| broker.client_in(&key(it).2).ok()) {
            let _subscription = client.subscribe(">").await;
            for subject in ["a.b.c", "s.b"] {
                let _ = client.publish(subject, "").await;
            }
        }
        auth.shutdown().await;
    }
    broker.shutdown().await;
}

fn seeds() -> Vec<Vec<u8>> {
    let jwt = mint('A', HEADER, CLAIMS.lines().find_map(|it| it.strip_prefix('U')).unwrap());
    let creds = format!("X{jwt}\nC {} {jwt}", key('U').1.seed().unwrap());
    samples::seeds(CLAIMS.split("\n\n").chain([&creds[..]]).map(|text| format!("{text}\n")))
}
