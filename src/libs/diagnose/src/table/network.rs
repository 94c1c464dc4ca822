//! Services that a job downloads from or logs in to.

use super::family::{Family, HOST, OWN, REMOTE};

macro_rules! unknown_name {
    () => {
        concat!(
            "could not resolve host|couldn't resolve host|unable to resolve host|failed to resolve '|name or service not known|nodename nor servname",
            "|no such host|no address associated with|enotfound|unknownhostexception|unknown host|getaddrinfo|name does not resolve|dns error|dns resolution failed|dns lookup|nxdomain",
        )
    };
}

/// No server is needed to tell that the way out is at fault.
macro_rules! no_way {
    () => {
        concat!(
            "network is unreachable|network unreachable|enetunreach|no route to host|ehostunreach|host is unreachable|network is down",
            "|network aborted|network timeout|network connectivity|trouble with your network|check your internet connection",
            "|timeout was reached|operation too slow|esockettimedout|failure when receiving data|transfer closed with|was not closed cleanly|stream error: stream id",
            "|slowdown)|reduce your request rate|throttlingexception|requestlimitexceeded|secondary rate limit|(reached max retries",
        )
    };
}

macro_rules! refusal {
    () => {
        concat!(
            "connection refused|econnrefused|connection failed|connection attempts failed|connect call failed|connecterror|connectexception|connectionerror|connection error",
            "|failed to connect|couldn't connect|could not connect|unable to connect|cannot connect|can't connect|failed to establish a new connection|error sending request|]fetch failed|: fetch failed",
        )
    };
}

/// The connection stalled, broke or ended early.
macro_rules! broken {
    () => {
        concat!(
            "connection timed out|connect timed out|read timed out|operation timed out|request timed out|handshake timed out|etimedout|i/o timeout|timeout exceeded|deadline exceeded",
            "|readtimeout|connecttimeout|read timeout|connect timeout|connection timeout|request timeout|socket timeout|sockettimeout|opentimeout|while waiting for connection|timeout awaiting|http 408",
            "|connection reset|reset by peer|econnreset|connection aborted|econnaborted|connection broken|connection closed|connection was closed|closed connection|forcibly closed|connection lost",
            "|socket hang up|other side closed|remotedisconnected|server disconnected|empty reply from server|failed to respond|terminated the handshake|goaway|network error|network failure",
            "|incompleteread|unexpected eof|: eof$|premature end of|premature eof|premature close|end of file before message length|payload is not completed|retrieval incomplete|response body error|of a broken pipe|but wanted|reconnect at offset",
        )
    };
}

/// The server answered with a 429 or a 5xx.
macro_rules! overloaded {
    () => {
        concat!(
            "too many requests|toomanyrequests|internal server error|bad gateway|service unavailable|serviceunavailable|service temporarily unavailable|gateway time|server is busy|temporary error|rate limit exceeded",
            "|server error:|server error (5|server error '5|http 5|http 429|http/1.1 5|http/2 5|http error 5|http error 429|returned error: 5|returned error: 429|error 50",
            "|status: 5|status code 5|status code: 5|status 50|status 429|status: 429|code 429|code: 429|response code 5|response code: 5|response: 50|response: 429|responded with 50|code e50|code e429|too many 5|too many 429",
        )
    };
}

pub(crate) use {broken, no_way, overloaded, refusal, unknown_name};

/// Any of these shapes, in a line that names the client or its server.
macro_rules! outage {
    ($client:literal) => {
        concat!(
            $client,
            " & timed out|",
            no_way!(),
            "|",
            refusal!(),
            "|",
            broken!(),
            "|",
            overloaded!()
        )
    };
}

pub(super) const FAMILIES: &[Family] = &[
    Family {
        name: "docker-daemon",
        what: "Docker's daemon does not answer",
        advice: "start Docker on the host, and check that the runner's user may open its socket",
        errors: &[
            "docker daemon at|docker daemon socket|docker api at|is the docker daemon running",
            "error while fetching server api version|cannot connect to podman",
            "error during connect & docker",
            outage!("docker.sock|containerd.sock|unixhttpconnectionpool"),
        ],
        ..HOST
    },
    Family {
        name: "local-server",
        what: "a server on this host did not answer, or its certificate was refused",
        advice: "check that the test starts its server and waits for it, and trusts its certificate",
        ..OWN
    },
    Family {
        name: "tls",
        what: "a TLS connection failed",
        advice: "check the host's clock and CA certificates, and whether a proxy intercepts TLS",
        errors: &[
            "certificate_verify_failed|ssl certificate problem|x509: certificate|server certificate verification failed",
            "ssl connection could not be established|unable to establish ssl connection|tls handshake timeout|ssl_error_syscall",
            "unable to get local issuer certificate|certificate has expired|invalid peer certificate",
            "curl: (35)|curl: (60)|ssleoferror|unexpected_eof_while_reading|decryption_failed_or_bad_record_mac|gnutls_handshake() failed",
            "cannot verify|does not match the & certificate",
        ],
        ..REMOTE
    },
    Family {
        name: "dns",
        what: "a host name could not be resolved",
        advice: "check the host's resolver and proxy settings, and the name's spelling",
        errors: &[
            "temporary failure in name resolution|temporary failure resolving|eai_again|server misbehaving|could not resolve proxy",
            // A stray word on a command line is read as a host, so the name must look like one.
            concat!(
                unknown_name!(),
                " & urlopen|.com|.org|.io|.net|.co$|.co:|.co'|.edu|.gov|.dev|.ai|.ms & !java.net"
            ),
            "dns error & failed to lookup",
        ],
        ..HOST
    },
    Family {
        name: "wrong-name",
        what: "something that the job asked for does not exist, or is private",
        advice: "check the name, tag or version, and the credentials if it is private",
        errors: &[
            "manifest unknown|pull access denied|invalid reference format|no matching manifest|repository not found",
            "manifest for|failed to resolve source metadata|failed to resolve reference & not found",
            "repositorynotfounderror|revisionnotfounderror|gatedrepoerror|is not a valid model identifier|is not a local folder",
            "404 client error|401 client error|403 client error|returned error: 404|returned error: 403|returned error: 401|http error 404|http 404|error 404|404 not found|404  not found|got 404|status code 404|code e404 & !rate limit",
            "unable to locate package|packagesnotfounderror|couldn't find remote ref",
            "could not resolve host|unable to resolve host",
            "permission denied (publickey",
        ],
        // pip says this after an outage too.
        follow_ups: &["no matching distribution found|could not find a version that satisfies"],
        ..OWN
    },
    Family {
        name: "hugging-face",
        what: "the Hugging Face Hub did not answer",
        advice: "keep models in a cache on the runner (HF_HOME), and set HF_TOKEN for a higher rate limit",
        errors: &[
            outage!("huggingface|hf.co|hfhubhttperror"),
            "localentrynotfounderror & !outgoing traffic has been disabled|offline",
            "couldn't reach & on the hub|huggingface",
            "cas service error|consistency check failed: file should be of size",
        ],
        ..REMOTE
    },
    Family {
        name: "registry",
        what: "a container registry did not answer",
        advice: "log in for a higher rate limit, or pull through a mirror",
        errors: &[
            "pull rate limit|toomanyrequests",
            outage!(
                "response from daemon|/v2/|error pulling image|failed to pull|failed to solve|failed to copy|failed to do request|failed to fetch oauth token|failed to fetch anonymous token|docker://"
            ),
            "received unexpected http status: 5",
        ],
        ..REMOTE
    },
    Family {
        name: "apt",
        what: "the system's package manager could not fetch or lock its packages",
        advice: "try again later; `-o Acquire::Retries=3 -o DPkg::Lock::Timeout=120` makes apt-get wait",
        errors: &[
            "e: failed to fetch|e: could not get lock|is another process using it|hash sum mismatch|mirror sync in progress",
            "e: release file for & is not valid yet|is expired",
            "failed to download metadata for repo|cannot find a valid baseurl|no more mirrors to try",
        ],
        ..REMOTE
    },
    Family {
        name: "conda",
        what: "a conda channel did not answer",
        advice: "raise conda's remote_max_retries, or keep the packages in a cache on the runner",
        errors: &[
            "condahttperror: http 000|condasslerror|downloaded bytes did not match|multi-download failed|libmamba could not retrieve|download error (",
            outage!(
                "conda.anaconda.org|repo.anaconda.com|condahttperror|condaerror|mamba|repodata"
            ),
        ],
        ..REMOTE
    },
    Family {
        name: "pypi",
        what: "the Python package index did not answer",
        advice: "raise pip's --timeout and --retries, or keep the packages in a cache on the runner",
        errors: &[
            outage!("pip._vendor|could not install packages|pypi.org|pythonhosted|/simple/|.whl"),
            "retry(total=0 & connection broken",
            "failed to download distribution due to network timeout|incomplete-download",
        ],
        ..REMOTE
    },
    Family {
        name: "git",
        what: "a git server did not answer",
        advice: "try again later; a shallow clone or a mirror on the runner transfers less",
        errors: &[
            outage!("fatal: unable to access|remote: "),
            "rpc failed & !http 40|http 41",
            "fatal: early eof|unexpected disconnect while reading sideband|gnutls recv error",
        ],
        follow_ups: &["the remote end hung up unexpectedly"],
        ..REMOTE
    },
    Family {
        name: "ssh",
        what: "ssh could not connect",
        advice: "check that the host is up; wait-ssh waits for one that is still booting",
        errors: &[
            "ssh: connect to host|kex_exchange_identification|ssh_exchange_identification|during banner exchange",
            "client_loop: send disconnect|packet_write_wait|ssh_dispatch_run_fatal",
            "connection to & closed by remote host",
            "connection closed by|connection reset by & port 22",
            "timeout, server & not responding",
        ],
        ..REMOTE
    },
    Family {
        name: "http-download",
        what: "a download failed",
        advice: "retry the download (`curl --retry 5`), or keep the file in a cache on the runner",
        errors: &[
            outage!("curl: (|wget|https://|httpsconnectionpool"),
            "download & timed out",
            "curl: (18)|curl: (56)|curl: (92)|contenttooshorterror",
            "error 500:|error 502:|error 503:|error 504:|error 429: & ^error",
        ],
        ..REMOTE
    },
    // `crate::outage` gives this to the clients that no row above knows.
    Family {
        name: "network",
        what: "a remote service did not answer",
        advice: "try again later, or let the client retry; check the host's route and proxy if it persists",
        ..REMOTE
    },
];
