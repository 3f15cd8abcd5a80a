//! Making, finding and removing buckets.

use gnatwire_jetstream_api::ErrorCode;
use gnatwire_jetstream_api::client::{self, Context};

use crate::config::{STREAM_PREFIX, stream_name};
use crate::{Bucket, Config, Error};

/// Creates a bucket. If it is there already with the same settings, opens it.
pub async fn create_bucket(context: &Context, config: Config) -> Result<Bucket, Error> {
    let name = config.name.clone();
    let stream = context.create_stream(config.new_stream()?).await.map_err(about(&name))?;
    Ok(Bucket::new(&name, stream))
}

/// Opens a bucket that exists.
pub async fn open_bucket(context: &Context, name: &str) -> Result<Bucket, Error> {
    let stream = context.get_stream(&stream_name(name)?).await.map_err(about(name))?;
    Ok(Bucket::new(name, stream))
}

/// Opens a bucket whatever its settings are, or creates it with these.
pub async fn open_or_create_bucket(context: &Context, config: Config) -> Result<Bucket, Error> {
    let name = config.name.clone();
    let stream = context.get_or_create_stream(config.new_stream()?).await.map_err(about(&name))?;
    Ok(Bucket::new(&name, stream))
}

/// Changes the settings of a bucket that exists. Lower limits remove the oldest chunks at once.
pub async fn update_bucket(context: &Context, config: Config) -> Result<Bucket, Error> {
    let name = config.name.clone();
    let present = open_bucket(context, &name).await?.stream().cached_info().config.clone();
    let stream = context.update_stream(config.apply_to(present)?).await.map_err(about(&name))?;
    Ok(Bucket::new(&name, stream))
}

/// Removes a bucket and all that it holds.
pub async fn delete_bucket(context: &Context, name: &str) -> Result<(), Error> {
    context.delete_stream(&stream_name(name)?).await.map_err(about(name))
}

/// The names of the account's buckets, sorted.
pub async fn bucket_names(context: &Context) -> Result<Vec<String>, Error> {
    let streams = context.stream_names().await?;
    let names = streams.iter().filter_map(|stream| stream.strip_prefix(STREAM_PREFIX));
    Ok(names.filter(|name| stream_name(name).is_ok()).map(str::to_owned).collect())
}

/// Words an error about a stream as one about its bucket.
pub(crate) fn about(bucket: &str) -> impl Fn(client::Error) -> Error {
    move |error| match error.code() {
        Some(ErrorCode::StreamNotFound) => Error::BucketNotFound(bucket.to_owned()),
        Some(ErrorCode::StreamNameExist) => Error::BucketExists(bucket.to_owned()),
        Some(ErrorCode::StreamSealed) => Error::Sealed(bucket.to_owned()),
        _ if error == client::Error::NoStream => Error::BucketNotFound(bucket.to_owned()),
        _ => error.into(),
    }
}
