//! A JetStream server on the real disk, with a delay added to each sync.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use gnatwire_core::{Arrival, Broker};
use gnatwire_jetstream::JetStream;
use gnatwire_store::{Disk, DiskFile, RealDisk};
use tokio::net::TcpListener;

#[derive(Debug)]
struct SlowDisk(Duration);

#[derive(Debug)]
struct SlowFile(Arc<dyn DiskFile>, Duration);

pub(crate) async fn serve(config: &str, delay: Duration) -> Result<()> {
    let (config, listener) =
        (gnatwire::Config::load(config)?, TcpListener::bind("127.0.0.1:0").await?);
    let (broker, options) =
        (Broker::new(config.broker)?, config.jetstream.context("JetStream is off")?);
    let _jetstream = JetStream::start_on(Arc::new(SlowDisk(delay)), &broker, options).await?;
    eprintln!("Listening for client connections on {}\nServer is ready", listener.local_addr()?);
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let (reader, writer) = socket.into_split();
        broker.serve(reader, writer, Arrival::default());
    }
}

impl Disk for SlowDisk {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(SlowFile(RealDisk.open(path)?, self.0)))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(SlowFile(RealDisk.create(path)?, self.0)))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        RealDisk.create_dir(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        RealDisk.list(dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        RealDisk.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        RealDisk.remove(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        std::thread::sleep(self.0);
        RealDisk.sync_dir(dir)
    }

    fn available_space(&self, dir: &Path) -> Option<u64> {
        RealDisk.available_space(dir)
    }
}

impl DiskFile for SlowFile {
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(offset, buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_at(offset, bytes)
    }

    fn allocate(&self, start: u64, end: u64) -> io::Result<()> {
        self.0.allocate(start, end)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.0.truncate(size)
    }

    fn sync(&self) -> io::Result<()> {
        std::thread::sleep(self.1);
        self.0.sync()
    }

    fn try_read_at(&self, offset: u64, buffer: &mut [u8]) -> bool {
        self.0.try_read_at(offset, buffer)
    }

    fn try_lock(&self) -> io::Result<bool> {
        self.0.try_lock()
    }
}
