//! The calls to Azure Resource Manager.

mod locks;
mod model;
mod reply;
mod sign_in;

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use ci_guards_core::{Answer, Fault, Halt, QueryError};
use ci_guards_http::{Client, Request, Response, Url};
use ci_guards_step::Wait;
pub(crate) use locks::Locks;
pub(crate) use model::{Catalogue, Group, Instance, Resource, Size, Tags, Usage};
pub(crate) use reply::{error_in, parsed, refusal};
use serde::Deserialize;
use serde::de::DeserializeOwned;
pub(crate) use sign_in::CONNECTION;

use self::sign_in::{Session, SignIn};
use crate::args::Scope;

const PUBLIC_CLOUD: &str = "https://management.azure.com";
const COMPUTE: &str = "2025-04-01";
const GROUPS: &str = "2021-04-01";
const MOST_PAGES: usize = 10_000;
/// The codes of a 404 that mean "gone". Compute sends the last while Resource Manager still routes
/// to it: <https://github.com/Azure/karpenter-provider-azure/issues/633>.
const GONE: [&str; 3] = ["ResourceNotFound", "ResourceGroupNotFound", "NotFound"];

pub(crate) struct Arm<'a> {
    pub(crate) scope: &'a Scope,
    endpoint: Url,
    client: Client,
    sign_in: SignIn,
    /// Made at the first call: a create that succeeds needs none.
    session: Mutex<Option<Session>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    value: Vec<T>,
    next_link: Option<String>,
}

impl<'a> Arm<'a> {
    pub(crate) fn new(scope: &'a Scope) -> Result<Self, String> {
        let sign_in = SignIn::choose(scope)?;
        let endpoint = match &scope.endpoint {
            Some(endpoint) => endpoint.clone(),
            None => sign_in.endpoint().unwrap_or(PUBLIC_CLOUD).parse()?,
        };
        endpoint.check_private()?;
        Ok(Self {
            scope,
            endpoint,
            client: Client::new(scope.ca_file.as_deref())?,
            sign_in,
            session: Mutex::default(),
        })
    }

    /// Signs in again if the token would not last for `needed`, and fails if it still would not.
    pub(crate) fn session(&self, needed: Duration, wait: &Wait) -> Result<Session, Halt> {
        let mut cached = self.session.lock().unwrap_or_else(PoisonError::into_inner);
        let lasts =
            |session: &Session| session.expires.is_none_or(|at| at > SystemTime::now() + needed);
        let session = match cached.take().filter(lasts) {
            Some(session) => session,
            None => self.sign_in.session(
                &self.client,
                &self.endpoint,
                self.scope,
                &mut wait.clone().tries(3),
            )?,
        };
        if !lasts(cached.insert(session.clone())) {
            let fault = Fault::Refused(
                "it expires too soon. Sign in just before this step, or lower --timeout".to_owned(),
            );
            return Err(QueryError::new("the token", fault, "").into());
        }
        Ok(session)
    }

    fn signed(&self, request: Request, wait: &Wait) -> Result<Request, Halt> {
        Ok(request
            .header("Accept", "application/json")
            .token(Some(&self.session(Duration::ZERO, wait)?.token)))
    }

    /// The query of a link can hold a signature, so errors leave it out.
    pub(crate) fn get<T>(
        &self,
        url: Url,
        wait: &Wait,
        read: impl Fn(Response) -> Result<T, QueryError>,
    ) -> Result<T, Halt> {
        self.client.ask(
            &self.signed(Request::get(url).with_secret_query(), wait)?,
            &mut wait.clone().tries(10),
            read,
        )
    }

    /// A link from a reply. The token goes to no other host.
    pub(crate) fn link(&self, link: &str) -> Result<Url, QueryError> {
        match self.endpoint.resolve(link) {
            Ok(url) if url.has_origin_of(&self.endpoint) => Ok(url),
            _ => {
                let fault = Fault::Withheld("it links to another host".to_owned());
                Err(QueryError::new(
                    self.endpoint.host(),
                    fault,
                    link.split('?').next().unwrap_or(""),
                ))
            }
        }
    }

    fn in_subscription(&self, path: &str, version: &str) -> Url {
        self.endpoint
            .clone()
            .segment("subscriptions")
            .segment(&self.scope.subscription)
            .join(path)
            .query("api-version", version)
    }

    fn in_region(&self, kind: &str) -> Url {
        self.in_subscription("providers/Microsoft.Compute/locations", COMPUTE)
            .segment(&self.scope.location)
            .segment(kind)
    }

    fn of(&self, id: &str) -> Url {
        self.endpoint.clone().join(id).query("api-version", COMPUTE)
    }

    /// Every page. One can be empty and still link to another.
    fn list<T: DeserializeOwned>(&self, mut url: Url, wait: &Wait) -> Result<Vec<T>, Halt> {
        let mut all = Vec::new();
        for _ in 0..MOST_PAGES {
            let page: Page<T> = self.get(url.clone(), wait, |response| parsed(&response))?;
            all.extend(page.value);
            match page
                .next_link
                .filter(|link| !link.is_empty())
                .map(|link| self.link(&link))
                .transpose()?
            {
                None => return Ok(all),
                Some(next) if next == url || wait.is_spent() => break,
                Some(next) => url = next,
            }
        }
        Err(QueryError::new(
            url.segments().join("/"),
            Fault::Withheld("its last page did not arrive in time".to_owned()),
            "",
        )
        .into())
    }

    pub(crate) fn machines(&self, wait: &Wait) -> Result<Vec<Resource>, Halt> {
        self.list(self.in_region("virtualMachines"), wait)
    }

    pub(crate) fn scale_sets(&self, wait: &Wait) -> Result<Vec<Resource>, Halt> {
        self.list(self.in_region("virtualMachineScaleSets"), wait)
    }

    pub(crate) fn instances(
        &self,
        set: &Resource,
        with_power_state: bool,
        wait: &Wait,
    ) -> Result<Vec<Instance>, Halt> {
        let url = self.of(&set.id).segment("virtualMachines");
        self.list(if with_power_state { url.query("$expand", "instanceView") } else { url }, wait)
    }

    pub(crate) fn groups(&self, wait: &Wait) -> Result<Vec<Group>, Halt> {
        self.list(self.in_subscription("resourcegroups", GROUPS), wait)
    }

    pub(crate) fn group(&self, name: &str, wait: &Wait) -> Result<Answer<Group>, Halt> {
        self.find(self.in_subscription("resourcegroups", GROUPS).segment(name), wait)
    }

    pub(crate) fn locks(&self, wait: &Wait) -> Result<Locks, Halt> {
        let url = self.in_subscription("providers/Microsoft.Authorization/locks", "2016-09-01");
        Ok(Locks::of(&self.list(url, wait)?))
    }

    pub(crate) fn usages(&self, wait: &Wait) -> Result<Vec<Usage>, Halt> {
        self.list(self.in_region("usages"), wait)
    }

    pub(crate) fn catalogue(&self, wait: &Wait) -> Result<Catalogue, Halt> {
        let url = self.in_subscription("providers/Microsoft.Compute/skus", "2021-07-01");
        Ok(Catalogue::of(
            self.list(
                url.query("$filter", format!("location eq '{}'", self.scope.location)),
                wait,
            )?,
        ))
    }

    /// Empty only if Azure says that this very resource, or its group, does not exist.
    pub(crate) fn resource(&self, id: &str, wait: &Wait) -> Result<Answer<Resource>, Halt> {
        let url = if model::is_set(id) {
            self.of(id)
        } else {
            self.of(id).query("$expand", "instanceView")
        };
        self.find(url, wait)
    }

    /// Whether the machine of this `identity` is gone. A new one may have taken its name.
    pub(crate) fn is_gone(
        &self,
        id: &str,
        identity: Option<&str>,
        wait: &Wait,
    ) -> Result<bool, Halt> {
        Ok(match self.resource(id, wait)? {
            Answer::Found(now) => {
                now.identity().zip(identity).is_some_and(|(now, then)| now != then)
            }
            Answer::Empty => true,
        })
    }

    fn find<T: DeserializeOwned>(&self, url: Url, wait: &Wait) -> Result<Answer<T>, Halt> {
        self.get(url, wait, |response| match response.status() {
            404 if GONE.contains(&&*error_in(&response)[0]) => Ok(Answer::Empty),
            _ => parsed(&response).map(Answer::Found),
        })
    }

    /// Sent once. After an error that is not permanent, it may or may not be under way.
    pub(crate) fn delete(&self, resource: &Resource, wait: &Wait) -> Result<Response, Halt> {
        self.client
            .change(&self.signed(Request::delete(self.of(&resource.id)), wait)?, &mut wait.clone())
    }
}
