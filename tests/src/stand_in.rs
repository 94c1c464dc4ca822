//! A service on loopback that answers from a world, which a test can read and change.

use std::sync::{Arc, Mutex, MutexGuard};

use crate::http::{Reply, Request, Server};
use crate::tls::Authority;

type Hook<World> = Box<dyn FnMut(&Request, &mut World) -> Option<Reply> + Send>;

pub struct StandIn<World> {
    pub server: Server,
    pub(crate) world: Arc<Mutex<World>>,
    hook: Arc<Mutex<Option<Hook<World>>>>,
}

impl<World: Send + 'static> StandIn<World> {
    pub(crate) fn serve(
        world: World,
        answer: fn(&mut World, &Request) -> Reply,
        tls: Option<&Authority>,
    ) -> Self {
        let (world, hook) =
            (Arc::new(Mutex::new(world)), Arc::<Mutex<Option<Hook<World>>>>::default());
        let (shared, shared_hook) = (world.clone(), hook.clone());
        let server = Server::start_with(tls, move |request| {
            let mut world = shared.lock().unwrap();
            let hooked =
                shared_hook.lock().unwrap().as_mut().and_then(|hook| hook(request, &mut world));
            hooked.unwrap_or_else(|| answer(&mut world, request))
        });
        Self { server, world, hook }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    /// `hook` sees each request first, and may change the world or answer in its place.
    pub fn intercept(
        &self,
        hook: impl FnMut(&Request, &mut World) -> Option<Reply> + Send + 'static,
    ) {
        *self.hook.lock().unwrap() = Some(Box::new(hook));
    }
}
