//! Works out where a task connects and as whom, with Ansible's precedence: a variable wins over a
//! keyword, and a keyword over a flag.

use std::sync::Arc;

use serde_json::Value;

use super::keywords;
use super::settings::Settings;
use crate::inventory::{HostId, Inventory, connection, trust};
use crate::modules::Type;
use crate::playbook::Inherited;
use crate::remote::{Destination, RunAs};
use crate::render::{RenderError, Renderer, Variables};
use crate::source::{Node, inputs};

#[derive(Debug, Clone)]
pub struct Target {
    pub host: HostId,
    /// The host's name in the inventory.
    pub name: String,
    pub destination: Destination,
    pub run_as: RunAs,
}

impl Target {
    /// Returns the user to become, or `None` for the login user.
    pub fn become_user(&self) -> Option<&str> {
        match &self.run_as {
            RunAs::Login => None,
            RunAs::User { name, .. } => Some(name),
        }
    }

    pub fn is_same_login(&self, other: &Self) -> bool {
        self.destination == other.destination && self.become_user() == other.become_user()
    }

    /// Returns what a reviewed plan must find unchanged: the address, and the user to become.
    pub fn pins(&self) -> [String; 2] {
        let address = format!("{} {:?}", self.destination.address, self.destination.port);
        [address, self.become_user().unwrap_or_default().to_owned()]
    }
}

pub struct Targets<'a> {
    pub inventory: &'a Inventory,
    pub flags: &'a Settings,
    pub variables: &'a Arc<Variables>,
    /// Whether the keyword and the flag `become` also apply on the controller.
    pub elevates_locally: bool,
}

impl Targets<'_> {
    /// Returns the target on the host that a task is delegated to, or else on its own host.
    pub fn of_task(
        &self,
        host: HostId,
        settings: &Inherited,
        renderer: &Renderer,
    ) -> Result<Target, RenderError> {
        let delegate = settings.delegate_to.as_ref();
        let (Some(node), Some(name)) =
            (delegate, text(keywords::value(Type::Line, "delegate_to", delegate, renderer)?))
        else {
            return self.on_host(host, settings, renderer);
        };
        let inventory = self.inventory;
        let delegate = inventory
            .find_or_controller(&name)
            .or_else(|| self.with_address(&name))
            .ok_or_else(|| {
                let error = node
                    .span
                    .error(format!("cannot delegate to `{name}`, which is not in the inventory"));
                let error = error.hint("name a host of the inventory, or `localhost`");
                error.suggest(&name, inventory.hosts().map(|host| inventory.name(host)))
            })?;
        self.on_host(delegate, settings, renderer)
    }

    fn with_address(&self, address: &str) -> Option<HostId> {
        let has_it = |host: &HostId| {
            connection::ADDRESS.iter().any(|name| {
                self.inventory.variable(*host, name).and_then(Node::as_text) == Some(address)
            })
        };
        self.inventory.hosts().find(has_it)
    }

    /// Returns the target on this very host, whatever `delegate_to` says.
    pub fn on_host(
        &self,
        host: HostId,
        settings: &Inherited,
        renderer: &Renderer,
    ) -> Result<Target, RenderError> {
        // A reviewed plan compares the resulting address and user, so it need not record the inputs.
        inputs::unrecorded(|| {
            let keyword = |kind, name, node| keywords::value(kind, name, node, renderer);
            let elevate = keyword(Type::Bool, "become", settings.elevate.as_ref())?;
            let elevate = elevate.and_then(|flag| flag.as_bool()).unwrap_or(self.flags.elevate);
            let user = text(keyword(Type::Line, "become_user", settings.elevate_to.as_ref())?);
            let user = user.or_else(|| self.flags.elevate_to.clone());
            let own = Renderer::new(self.variables, host, &settings.scope);
            self.variables.without_counting(host, || self.resolve(host, &own, elevate, user))
        })
    }

    /// Returns the target that the inventory and the flags give, with no task's keywords.
    pub fn outside_a_task(&self, host: HostId, elevate: bool) -> Result<Target, RenderError> {
        let own = Renderer::new(self.variables, host, &Default::default());
        inputs::unrecorded(|| self.resolve(host, &own, elevate, None))
    }

    /// `own` must not be the task's renderer, or reading a password would make the task secret.
    fn resolve(
        &self,
        host: HostId,
        own: &Renderer,
        elevate: bool,
        user: Option<String>,
    ) -> Result<Target, RenderError> {
        let Self { inventory, flags, .. } = self;
        let span_or_host =
            |span: Option<_>| span.unwrap_or_else(|| inventory.host_span(host).clone());
        let variable = |names: &[&str], kind: Type| -> Result<_, RenderError> {
            for name in names {
                match own.variable(name) {
                    Ok(Some((value, span))) if !value.is_null() => {
                        let node = Node::from_text("", span_or_host(span));
                        return Ok(Some((
                            kind.check(name, value, &node, Some(&node.span))?,
                            node.span,
                        )));
                    }
                    Ok(_) | Err(RenderError::Unknown(_)) => {}
                    Err(error) => return Err(error),
                }
            }
            Ok(None)
        };
        let line = |names| {
            Ok::<_, RenderError>(text(variable(names, Type::Line)?.map(|(value, _)| value)))
        };

        let kind = variable(connection::KIND, Type::Choice(connection::KINDS))?;
        let is_local = kind.is_some_and(|(kind, _)| kind == "local");
        variable(connection::BECOME_METHOD, Type::Choice(connection::BECOME_METHODS))?;
        let port = variable(connection::PORT, Type::Int)?.map(|(port, span)| {
            let port =
                port.as_u64().and_then(|port| u16::try_from(port).ok()).filter(|port| *port > 0);
            port.ok_or_else(|| {
                span.error("`ansible_port` is not a valid port")
                    .hint("use a number from 1 to 65535")
            })
        });
        let mut arguments = Vec::new();
        for name in connection::SSH_ARGUMENTS {
            if let Some((value, span)) = variable(&[name], Type::Text)? {
                let unclosed = || {
                    span.error(format!("a quote in `{name}` is never closed"))
                        .hint("add the closing quote")
                };
                arguments.extend(value.as_str().and_then(shlex::split).ok_or_else(unclosed)?);
                if let Some(option) = trust::unsafe_ssh_argument(&arguments) {
                    let risk = format!("`{name}` has {option}, with which ssh may run a command");
                    flags.trust.allows(|| span.error(risk))?;
                }
            }
        }
        let name = inventory.name(host).to_owned();
        let destination = Destination {
            is_local,
            arguments,
            address: line(connection::ADDRESS)?
                .map_or_else(|| name.clone(), |address| address.trim().to_owned()),
            port: port.transpose()?,
            user: line(connection::USER)?.or_else(|| flags.user.clone()),
            key_file: line(connection::KEY_FILE)?.or_else(|| flags.key_file.clone()),
        };
        // ssh puts both into the shell command of a ProxyJump or a ProxyCommand.
        let is_plain = destination
            .user
            .iter()
            .chain([&destination.address])
            .all(|it| trust::is_plain_name(it));
        if !is_plain {
            let risk = "this host's address or user has a character that a shell would act on";
            flags.trust.allows(|| span_or_host(None).error(risk))?;
        }
        let run_as = if variable(connection::BECOME, Type::Bool)?
            .map_or(elevate && (self.elevates_locally || !is_local), |(flag, _)| flag == true)
        {
            let password = line(connection::BECOME_PASSWORD)?;
            RunAs::User {
                name: line(connection::BECOME_USER)?.or(user).unwrap_or_else(|| "root".into()),
                password: password.map(Into::into).or_else(|| flags.sudo_password.clone()),
            }
        } else {
            RunAs::Login
        };
        Ok(Target { host, name, destination, run_as })
    }
}

fn text(value: Option<Value>) -> Option<String> {
    value?.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}
