//! The size of a cluster or super-cluster, as far as one server's settings show it.

use std::collections::BTreeSet;

use crate::{Options, RouteOptions, gateway, route};

impl Options {
    /// How many servers the settings tell of, this one included.
    #[doc(hidden)]
    pub fn expected_servers(&self) -> usize {
        let mut here = self.cluster.as_ref().map_or(1, routed_servers);
        let mut elsewhere = BTreeSet::new();
        for remote in self.gateway.iter().flat_map(|gateway| &gateway.gateways) {
            let urls = remote.urls.iter().map(|url| url.address(gateway::DEFAULT_PORT).to_string());
            if self.cluster_name() == Some(&remote.name) {
                here = here.max(urls.collect::<BTreeSet<_>>().len());
            } else {
                elsewhere.extend(urls);
            }
        }
        (here + elsewhere.len()).max(2)
    }
}

/// A route to this server's own port is taken to be a route to itself. Counting one too few can do no
/// more than let a smaller majority found the cluster; one too many could keep it from forming.
fn routed_servers(options: &RouteOptions) -> usize {
    let routes = || options.routes.iter().map(|url| url.address(route::DEFAULT_PORT));
    let own = [Some(&options.listen), options.advertise.as_ref()];
    let is_listed = routes().any(|route| own.iter().flatten().any(|own| own.port == route.port));
    let distinct: BTreeSet<_> = routes().map(|route| route.to_string()).collect();
    distinct.len() + usize::from(!is_listed)
}

#[cfg(test)]
mod tests {
    use gnatwire_transport::Url;

    use super::*;
    use crate::{GatewayOptions, RemoteGateway};

    fn urls(list: &str) -> Vec<Url> {
        list.split_whitespace().map(|at| format!("nats://{at}").parse().unwrap()).collect()
    }

    #[test]
    fn the_expected_size_counts_each_listed_server_once() {
        for (routes, here, there, expected) in [
            ("", "", "", 2),
            ("seed:1", "", "", 2),
            ("a:6222 b c", "", "", 3),
            ("a:6222 a b c", "", "", 3),
            ("b:1 c:2", "", "", 3),
            ("a b c", "a b c", "x y z", 6),
            ("b:1", "a b c", "x", 4),
        ] {
            let cluster =
                RouteOptions { routes: urls(routes), ..RouteOptions::default().name("here") };
            let gateway = GatewayOptions::new("here", cluster.listen.clone())
                .gateway(RemoteGateway::new("here", urls(here)))
                .gateway(RemoteGateway::new("there", urls(there)));
            let links =
                Options { cluster: Some(cluster), gateway: Some(gateway), ..Options::default() };
            assert_eq!(links.expected_servers(), expected, "{routes} | {here} | {there}");
        }
    }
}
