//! Starts the servers of a plan, and waits for their links.

use anyhow::{Context, Result, ensure};
use gnatwire_testkit::Stop;
use gnatwire_testkit::certificates::Authority;
use tempfile::TempDir;

use super::Programs;
use super::node::{Node, Port};
use super::plans::{Member, Transport};
use super::relay::Relay;

/// nats-server's default: a pool of three, and one for the system account.
const ROUTES_PER_PEER: usize = 4;
pub(super) const ACCOUNTS: [&str; 2] = ["A", "B"];

/// For a leaf. Were it to import as well, a message would arrive once for each importer.
const PLAIN_ACCOUNTS: &str = "accounts {
  A { users: [{user: A, password: secret}] }
  B { users: [{user: B, password: secret}] }
}\n";
const SHARING_ACCOUNTS: &str = "accounts {
  A { users: [{user: A, password: secret}], exports: [{stream: news.>}, {service: quote.>}] }
  B { users: [{user: B, password: secret}], imports: [
    {stream: {account: A, subject: news.>}, prefix: from}
    {service: {account: A, subject: quote.>}, to: ask.>}
  ] }
}\n";

#[derive(Debug)]
pub(super) struct Deployment {
    pub(super) plan: &'static [Member],
    /// In the plan's order.
    pub(super) nodes: Vec<Node>,
    /// What compressed links pass through.
    pub(super) relays: Vec<Relay>,
    certificates: TempDir,
}

impl Deployment {
    pub(super) fn new(plan: &'static [Member]) -> Result<Self> {
        let (certificates, authority) = (tempfile::tempdir()?, Authority::new());
        authority.write(certificates.path());
        authority.issue(&["127.0.0.1"]).write(certificates.path(), "server");
        Ok(Self { plan, nodes: Vec::new(), relays: Vec::new(), certificates })
    }

    pub(super) fn start(&mut self, programs: &Programs) -> Result<()> {
        for (at, member) in self.plan.iter().enumerate() {
            let name = format!("{}-{at}-{}", member.site, member.make.name());
            let config = self.config(at, member)?;
            self.nodes.push(Node::start(programs.of(member.make), &name, &config)?);
        }
        (0..self.plan.len()).try_for_each(|at| self.await_links(at))
    }

    /// Kills the last server, which no other is told of, and starts it again on other ports.
    pub(super) fn crash_last(&mut self) -> Result<()> {
        self.nodes.last_mut().context("the plan is empty")?.process.restart(Stop::Kill)?;
        (0..self.plan.len()).rev().try_for_each(|at| self.await_links(at))
    }

    /// The servers of the same cluster as `at`, that one included.
    pub(super) fn site(&self, at: usize) -> Vec<usize> {
        (0..self.plan.len()).filter(|&other| self.plan[other].site == self.plan[at].site).collect()
    }

    /// The first server of each cluster, if there are several to join with gateways.
    fn gateways(&self) -> Vec<usize> {
        let is_first = |&at: &usize| self.plan[at].hub.is_none() && self.site(at)[0] == at;
        let firsts: Vec<_> = (0..self.plan.len()).filter(is_first).collect();
        if firsts.len() > 1 { firsts } else { Vec::new() }
    }

    /// How the leaves of `at` connect.
    fn leaves(&self, at: usize) -> Vec<Transport> {
        let links = self.plan.iter().filter_map(|member| member.hub);
        links.filter(|(hub, _)| *hub == at).map(|(_, transport)| transport).collect()
    }

    /// A server is told of one other for each kind of link. It must learn of the rest.
    fn config(&mut self, at: usize, member: &Member) -> Result<String> {
        let (site, listen) = (member.site, "listen: 127.0.0.1:-1");
        let mut config =
            if member.hub.is_some() { PLAIN_ACCOUNTS } else { SHARING_ACCOUNTS }.to_owned();

        if let [seed, _, ..] = self.site(at)[..] {
            let mut routes = String::new();
            if seed != at {
                routes = format!("\"nats://{}\"", self.nodes[seed].address(Port::Route)?);
            }
            let extra = if member.compresses_routes { ", compression: s2_better" } else { "" };
            config += &format!("cluster {{ name: {site}, {listen}, routes: [{routes}]{extra} }}\n");
        }

        if let (None, Some(&first)) = (member.hub, self.gateways().first()) {
            let (name, mut known) = (self.plan[first].site, String::new());
            if name != site {
                let address = self.nodes[first].address(Port::Gateway)?;
                known = format!("{{name: {name}, url: \"nats://{address}\"}}");
            }
            config += &format!("gateway {{ name: {site}, {listen}, gateways: [{known}] }}\n");
        }

        let mut leafnodes = Vec::new();
        if let Some(&transport) = self.leaves(at).first() {
            leafnodes.extend([listen.into(), self.settings(transport, true)]);
            if transport == Transport::WebSocket {
                config += &format!("websocket {{ {listen}, no_tls: true }}\n");
            }
        }
        if let Some((hub, transport)) = member.hub {
            leafnodes.push(self.remotes(hub, transport)?);
        }
        if !leafnodes.is_empty() {
            config += &format!("leafnodes {{\n  {}\n}}\n", leafnodes.join("\n  "));
        }
        // nats-server wants a system account of a hub that has gateways.
        Ok(config.replacen("accounts {", "system_account: SYS\naccounts {\n  SYS {}", 1))
    }

    fn remotes(&mut self, hub: usize, transport: Transport) -> Result<String> {
        let (scheme, port) = match transport {
            Transport::Tcp | Transport::S2 => ("nats", Port::Leaf),
            Transport::Tls => ("tls", Port::Leaf),
            Transport::WebSocket => ("ws", Port::WebSocket),
        };
        let mut address = self.nodes.get(hub).context("a hub must come first")?.address(port)?;
        if transport == Transport::S2 {
            let relay = Relay::to(address)?;
            address = relay.address;
            self.relays.push(relay);
        }
        let settings = self.settings(transport, false);
        let remotes = ACCOUNTS.map(|account| {
            let url = format!("{scheme}://{account}:secret@{address}");
            format!("{{url: \"{url}\", account: {account}, {settings}}}")
        });
        Ok(format!("remotes: [{}]", remotes.join(", ")))
    }

    /// What one end of a leaf link needs beyond the defaults.
    fn settings(&self, transport: Transport, is_hub: bool) -> String {
        let file = |name| format!("{:?}", self.certificates.path().join(name));
        let (certificate, key) = (file("server.pem"), file("server-key.pem"));
        match transport {
            Transport::Tcp | Transport::WebSocket => String::new(),
            Transport::Tls if is_hub => {
                format!("tls {{cert_file: {certificate}, key_file: {key}}}")
            }
            Transport::Tls => format!("tls {{ca_file: {}}}", file("ca.pem")),
            Transport::S2 => "compression: s2_fast".into(),
        }
    }

    /// Waits until the monitoring pages of `at` show every link that it should have.
    fn await_links(&self, at: usize) -> Result<()> {
        let (member, node) = (&self.plan[at], &self.nodes[at]);
        node.await_count("/routez", "/routes", (self.site(at).len() - 1) * ROUTES_PER_PEER)?;
        let leaf_links = self.leaves(at).len() + usize::from(member.hub.is_some());
        node.await_count("/leafz", "/leafs", leaf_links * ACCOUNTS.len())?;
        if member.hub.is_none() {
            let others = self.gateways().len().saturating_sub(1);
            node.await_count("/gatewayz", "/outbound_gateways", others)?;
        }
        if member.compresses_routes {
            let page = node.page("/routez")?;
            let mut routes = page["routes"].as_array().into_iter().flatten();
            ensure!(routes.all(|route| route["compression"] == "s2_better"), "/routez is {page}");
        }
        Ok(())
    }
}
