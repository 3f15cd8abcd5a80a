//! Accounts' JetStream as a config file sets it, and as a reload changes it.

use gnatwire::jetstream::{Context, ErrorCode, StreamConfig};
use tempfile::TempDir;

use super::fixture::builder;

#[tokio::test]
async fn a_reload_changes_limits_and_takes_jetstream_away_and_back() {
    let dir = TempDir::new().unwrap();
    let config = |shop: &str| {
        builder(&dir, &format!("accounts {{ shop {{ {shop} }}, lab {{ jetstream: enabled }} }}"))
    };
    let server = config("jetstream { max_streams: 1 }").start().await.unwrap();
    let shop = Context::new(server.client_in("shop").unwrap());
    let create = async |js: &Context, name: &str| {
        js.create_stream(StreamConfig::new(name)).await.err().map(|error| error.code().unwrap())
    };
    assert_eq!(create(&shop, "S").await, None);
    assert_eq!(create(&shop, "T").await, Some(ErrorCode::MaximumStreamsLimit));
    assert_eq!(create(&server.jetstream_in("lab").unwrap(), "S").await, None);
    shop.publish("S", "kept").await.unwrap().await.unwrap();

    server.reload(config("")).await.unwrap();
    assert_eq!(create(&shop, "T").await, Some(ErrorCode::NotEnabledForAccount));
    let moved = builder(&TempDir::new().unwrap(), "accounts { shop { jetstream: enabled } }");
    let error = server.reload(moved).await.unwrap_err();
    assert!(error.to_string().contains("store_dir"), "{error}");
    assert!(server.jetstream_in("shop").is_none());

    server.reload(config("jetstream { max_streams: 2 }")).await.unwrap();
    assert_eq!(create(&shop, "T").await, None);
    assert_eq!(shop.publish("S", "more").await.unwrap().await.unwrap().seq, 2);
    assert_eq!(shop.account_info().await.unwrap().limits.max_streams, Some(2));
    server.shutdown().await;
}
