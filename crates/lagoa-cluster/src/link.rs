//! How the processes of a cluster call each other, and whom they answer.
//!
//! Every request shows its sender's version and key. They travel as its user agent, which is the one header that
//! Ballista's own clients can be made to send.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, BodyDataStream, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::USER_AGENT;
use axum::middleware::{self, Next};
use axum::response::Response;
use ballista_core::config::{self, BallistaConfig};
use ballista_core::extension::{EndpointOverrideFn, SessionConfigExt};
use datafusion::prelude::SessionConfig;
use futures::{StreamExt, TryStreamExt, stream};
use lagoa_table::{Error, ErrorKind, Result, wire};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint, Server};
use tonic::{Code, Status};
use tower::ServiceExt;

/// Protocol Buffers allow no larger message.
pub(crate) const MOST_BYTES: usize = i32::MAX as usize;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A peer that is silent is pinged, and given up when it has not answered for as long again.
const PATIENCE: Duration = Duration::from_secs(15);
/// A client may be suspended for a while.
const PATIENCE_WITH_CALLERS: Duration = Duration::from_secs(600);

fn endpoint_at(address: &str) -> Result<Endpoint> {
    let endpoint = Endpoint::from_shared(format!("http://{address}")).ok();
    let is_plain = |endpoint: &Endpoint| {
        endpoint.uri().port().is_some()
            && !address.starts_with(':')
            && !address.contains(['/', '@', '?', '#'])
    };
    // It is not shown, since a URL may hold a password.
    endpoint.filter(is_plain).ok_or_else(|| {
        Error::invalid("the scheduler's address is not valid")
            .hint("write HOST:PORT, such as localhost:50050")
    })
}

/// Refuses what can be no scheduler's address, without asking for one.
pub fn check_address(address: &str) -> Result<()> {
    endpoint_at(address).map(drop)
}

/// What the members of one cluster have in common. It has no `Debug`, since it holds a secret.
#[derive(Clone)]
pub struct Link {
    version: Arc<str>,
    /// The token's hash, or nothing.
    key: Arc<str>,
}

impl Link {
    /// `version` has no space in it.
    pub fn new(version: &str, token: Option<&str>) -> Self {
        let key = token.map(|token| hex::encode(Sha256::digest(token))).unwrap_or_default();
        Self { version: version.into(), key: key.into() }
    }

    fn dress(&self, endpoint: Endpoint) -> Result<Endpoint, tonic::transport::Error> {
        let endpoint = endpoint.user_agent(format!("lagoa/{} key/{}", self.version, self.key))?;
        Ok(endpoint
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PATIENCE)
            .keep_alive_timeout(PATIENCE))
    }

    /// For the connections that Ballista makes.
    pub(crate) fn dresser(&self) -> EndpointOverrideFn {
        let link = self.clone();
        Arc::new(move |endpoint| Ok(link.dress(endpoint)?))
    }

    /// Ballista's settings, which the scheduler also gives to each task.
    pub(crate) fn config(&self) -> SessionConfig {
        let mut config = SessionConfig::new().with_option_extension(BallistaConfig::default());
        for (key, value) in [
            (config::BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, 1),
            (config::BALLISTA_CLIENT_GRPC_MAX_MESSAGE_SIZE, MOST_BYTES),
            (config::BALLISTA_SHUFFLE_SORT_BASED_MEMORY_LIMIT_PER_TASK_BYTES, 64 << 20),
            (config::BALLISTA_CLIENT_IO_RETRY_WAIT_TIME_MS, 200),
        ] {
            config = config.set_usize(key, value);
        }
        let config = config.with_round_robin_repartition(false).with_repartition_file_scans(false);
        config.with_ballista_override_create_grpc_client_endpoint(self.dresser())
    }

    /// It connects on first use, and again whenever it has to.
    pub(crate) fn channel(&self, address: &str) -> Result<Channel> {
        let endpoint = self.dress(endpoint_at(address)?).map_err(|why| Error::internal(why.to_string()))?;
        // Each answer has a window of its own. Those that are not being read must not fill the connection's.
        Ok(endpoint.initial_connection_window_size(i32::MAX.cast_unsigned()).connect_lazy())
    }

    pub(crate) fn peer(&self, address: &str) -> Result<Peer> {
        Ok(Peer { address: address.into(), channel: self.channel(address)? })
    }

    /// Without a token, only loopback is allowed, unless the network `is_trusted`.
    pub(crate) async fn listen(&self, address: &str, is_trusted: bool) -> Result<(TcpListener, SocketAddr)> {
        let failed = |why: std::io::Error| {
            Error::invalid(format!("cannot listen on {address:?}: {why}"))
                .hint("give --listen a HOST:PORT of this machine that is free")
        };
        let places: Vec<_> = tokio::net::lookup_host(address).await.map_err(failed)?.collect();
        if self.key.is_empty() && !is_trusted && places.iter().any(|place| !place.ip().is_loopback()) {
            let message =
                format!("{address} is not loopback, and whoever reaches it could read and write every table");
            return Err(Error::invalid(message)
                .hint("set LAGOA_CLUSTER_TOKEN to one secret on every machine, or give --trusted-network"));
        }
        let listener = TcpListener::bind(places.as_slice()).await.map_err(failed)?;
        let place = listener.local_addr().map_err(failed)?;
        Ok((listener, place))
    }

    pub(crate) async fn serve(&self, listener: TcpListener, routes: axum::Router) -> Result<()> {
        let routes = Routes::from(routes.layer(middleware::from_fn_with_state(self.clone(), admit)));
        let mut server = Server::builder()
            .http2_keepalive_interval(Some(PATIENCE))
            .http2_keepalive_timeout(Some(PATIENCE_WITH_CALLERS));
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        let served = server.add_routes(routes).serve_with_incoming(incoming).await;
        served.map_err(|why| Error::new(ErrorKind::Storage, format!("the server has stopped: {why}")))
    }

    fn refusal(&self, agent: &str) -> Option<Status> {
        let shown = |name| agent.split(' ').find_map(|part| part.strip_prefix(name)).unwrap_or_default();
        if !bool::from(shown("key/").as_bytes().ct_eq(self.key.as_bytes())) {
            let why =
                if self.key.is_empty() { "has no token, and was shown one" } else { "wants another token" };
            return Some(Status::unauthenticated(why));
        }
        let (ours, theirs) = (&*self.version, shown("lagoa/"));
        (ours != theirs)
            .then(|| Status::failed_precondition(format!("runs Lagoa {ours}, and this is Lagoa {theirs}")))
    }
}

async fn admit(State(link): State<Link>, request: Request, next: Next) -> Response {
    let agent = request.headers().get(USER_AGENT).and_then(|agent| agent.to_str().ok());
    match link.refusal(agent.unwrap_or_default()) {
        Some(refusal) => refusal.into_http(),
        None => next.run(request).await,
    }
}

/// The way to a scheduler.
#[derive(Clone)]
pub(crate) struct Peer {
    pub address: Arc<str>,
    pub channel: Channel,
}

pub(crate) type Line = Mutex<BodyDataStream>;

/// The innermost cause, which is the one that says something.
pub(crate) fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

impl Peer {
    pub async fn call<T: DeserializeOwned>(&self, route: &str, message: &impl Serialize) -> Result<T> {
        self.call_and_hold(route, message).await.map(|(answer, _)| answer)
    }

    /// The line stays open until it is dropped, or this process ends.
    pub async fn call_and_hold<T: DeserializeOwned>(
        &self,
        route: &str,
        message: &impl Serialize,
    ) -> Result<(T, Line)> {
        let message = wire::encode(message)?.into_vec();
        if message.len() > MOST_BYTES / 2 {
            return Err(Error::unsupported(
                "the statement would send more than 1 GiB from the client to the cluster",
            )
            .hint("write the rows to a table or a file that the executors can read"));
        }
        let request = Request::post(route).body(tonic::body::Body::new(Body::from(message)));
        let request = request.map_err(|why| Error::internal(why.to_string()))?;
        let response = self.channel.clone().oneshot(request).await.map_err(|why| self.silent(cause(&why)))?;
        if let Some(status) = Status::from_header_map(response.headers()) {
            return Err(self.refused(&status));
        }
        let (mut line, mut bytes) = (Body::new(response.into_body()).into_data_stream(), Vec::new());
        while let Some(more) = line.try_next().await.map_err(|why| self.silent(cause(&why)))? {
            bytes.extend_from_slice(&more);
            if let Some((length, answer)) = bytes.split_first_chunk()
                && u64::from_le_bytes(*length) == answer.len() as u64
            {
                return Ok((wire::decode::<Result<T>>(answer)??, Mutex::new(line)));
            }
        }
        Err(self.silent("what is there is no scheduler of Lagoa"))
    }

    pub fn silent(&self, why: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Storage, format!("the scheduler at {} does not answer: {why}", self.address))
            .hint("start it with `lagoa cluster scheduler`, or check the address")
    }

    pub fn refused(&self, status: &Status) -> Error {
        let said = format!("the scheduler at {} {}", self.address, status.message().escape_debug());
        match status.code() {
            Code::Unauthenticated => {
                Error::invalid(said).hint("give every process the same LAGOA_CLUSTER_TOKEN")
            }
            Code::FailedPrecondition => Error::unsupported(said).hint("run one version on every machine"),
            Code::Unimplemented => self.silent("what is there is no scheduler of Lagoa"),
            _ => self.silent(cause(status)),
        }
    }
}

pub(crate) async fn message<M: DeserializeOwned>(body: Body) -> Result<M> {
    wire::decode(&to_bytes(body, MOST_BYTES).await.map_err(|why| Error::invalid(why.to_string()))?)
}

/// For [`Peer::call`]. With something `held`, the line stays open, and that is dropped when the caller hangs up.
pub(crate) fn answer(answer: Result<impl Serialize>, held: Option<Box<dyn Send>>) -> Body {
    let bytes = wire::encode(&answer).unwrap_or_default();
    let framed = [&(bytes.len() as u64).to_le_bytes(), bytes.as_slice()].concat();
    let Some(held) = held else { return framed.into() };
    let silence = stream::once(async move {
        let _held = held;
        std::future::pending().await
    });
    Body::from_stream(stream::iter([Ok::<_, Error>(framed)]).chain(silence))
}

/// A route that answers and hangs up.
pub(crate) fn answering<S, M, A, F>(work: fn(S, M) -> F) -> axum::routing::MethodRouter<S>
where
    S: Clone + Send + Sync + 'static,
    M: DeserializeOwned + Send + 'static,
    A: Serialize + 'static,
    F: Future<Output = Result<A>> + Send + 'static,
{
    axum::routing::post(move |State(state): State<S>, body: Body| async move {
        answer(async { work(state, message(body).await?).await }.await, None)
    })
}
