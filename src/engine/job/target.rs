//! Works out where a task connects and as whom, with Ansible's precedence: a variable wins over a
//! keyword, and a keyword over a flag.

use serde_json::Value;

use crate::engine::{Job, Run};
use crate::inventory::{HostId, connection, trust};
use crate::modules::Type;
use crate::playbook::Inherited;
use crate::remote::{Destination, RunAs};
use crate::render::{RenderError, Renderer};
use crate::source::{InputError, Node, inputs};

#[derive(Debug, Clone)]
pub struct Target {
    pub host: HostId,
    pub destination: Destination,
    pub run_as: RunAs,
}

pub fn keyword(
    kind: Type,
    name: &str,
    node: Option<&Node>,
    renderer: &Renderer,
) -> Result<Option<Value>, RenderError> {
    Ok(node.map(|node| kind.render(name, node, renderer)).transpose()?.flatten())
}

fn text(value: Option<Value>) -> Option<String> {
    value?.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

impl Run<'_> {
    /// The host that a task is delegated to, or else its own.
    pub(crate) fn target(
        &self,
        host: HostId,
        settings: &Inherited,
        renderer: &Renderer,
    ) -> Result<Target, RenderError> {
        let delegate = settings.delegate_to.as_ref();
        let (Some(node), Some(name)) =
            (delegate, text(keyword(Type::Line, "delegate_to", delegate, renderer)?))
        else {
            return self.target_at(host, settings, renderer);
        };
        let inventory = &self.job.inventory;
        let delegate = inventory.find(&name).ok_or_else(|| {
            let error = node
                .span
                .error(format!("cannot delegate to `{name}`, which is not in the inventory"));
            let error = error.hint("tasks run over SSH, on hosts that the inventory lists");
            error.suggest(&name, inventory.hosts().map(|host| inventory.name(host)))
        })?;
        self.target_at(delegate, settings, renderer)
    }

    pub(crate) fn target_at(
        &self,
        host: HostId,
        settings: &Inherited,
        renderer: &Renderer,
    ) -> Result<Target, RenderError> {
        // A reviewed plan compares the address and the user to become that result from all this.
        inputs::unrecorded(|| {
            let elevate = keyword(Type::Bool, "become", settings.elevate.as_ref(), renderer)?;
            let elevate =
                elevate.and_then(|flag| flag.as_bool()).unwrap_or(self.job.settings.elevate);
            let user =
                text(keyword(Type::Line, "become_user", settings.elevate_to.as_ref(), renderer)?);
            let user = user.or_else(|| self.job.settings.elevate_to.clone());
            let own = Renderer::new(&self.variables, host, &settings.scope);
            self.job.resolve(host, &own, elevate, user)
        })
    }
}

impl Target {
    /// What a reviewed plan must find unchanged: the address, and the user to become.
    pub(crate) fn pins(&self) -> [String; 2] {
        let user = match &self.run_as {
            RunAs::Login => String::new(),
            RunAs::User { name, .. } => name.clone(),
        };
        [format!("{} {:?}", self.destination.address, self.destination.port), user]
    }
}

impl Job {
    /// Where each host is reached, going by the inventory and the flags alone.
    pub fn destinations(&self) -> Result<Vec<(HostId, Destination)>, InputError> {
        let variables = self.new_variables();
        let destination = |host| {
            let own = Renderer::new(&variables, host, &Default::default());
            match inputs::unrecorded(|| self.resolve(host, &own, false, None)) {
                Ok(target) => Ok((host, target.destination)),
                Err(RenderError::Invalid(error) | RenderError::Undefined(error)) => Err(error),
                Err(RenderError::Unknown(_)) => {
                    Err(InputError::new("an address depends on a task"))
                }
            }
        };
        let mut all: Vec<_> =
            self.hosts().into_iter().map(destination).collect::<Result<_, _>>()?;
        all.retain(|(_, destination)| !destination.is_local);
        Ok(all)
    }

    /// `own` is a renderer of its own, so that reading a password does not make the task secret.
    pub(crate) fn resolve(
        &self,
        host: HostId,
        own: &Renderer,
        elevate: bool,
        user: Option<String>,
    ) -> Result<Target, RenderError> {
        let (inventory, flags) = (&self.inventory, &self.settings);
        let place = |span: Option<_>| span.unwrap_or_else(|| inventory.host_span(host).clone());
        let variable = |names: &[&str], kind: Type| -> Result<_, RenderError> {
            for name in names {
                match own.variable(name) {
                    Ok(Some((value, span))) if !value.is_null() => {
                        let node = Node::from_text("", place(span));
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

        let kind =
            variable(connection::KIND, Type::Choice(&["ssh", "smart", "paramiko", "local"]))?;
        let is_local = kind.is_some_and(|(kind, _)| kind == "local");
        variable(connection::BECOME_METHOD, Type::Choice(&["sudo"]))?;
        let port = variable(connection::PORT, Type::Int)?.map(|(port, span)| {
            let port =
                port.as_u64().and_then(|port| u16::try_from(port).ok()).filter(|port| *port > 0);
            port.ok_or_else(|| {
                span.error("`ansible_port` is no port").hint("use a number from 1 to 65535")
            })
        });
        let mut arguments = Vec::new();
        for name in connection::SSH_ARGUMENTS {
            if let Some((value, span)) = variable(&[name], Type::Text)? {
                let unclosed =
                    || span.error(format!("a quote in `{name}` is never closed")).hint("close it");
                arguments.extend(value.as_str().and_then(shlex::split).ok_or_else(unclosed)?);
                if let Some(option) = trust::unsafe_ssh_argument(&arguments) {
                    let risk = format!("`{name}` has {option}, with which ssh may run a command");
                    flags.trust.allows(|| span.error(risk))?;
                }
            }
        }
        let destination = Destination {
            is_local,
            arguments,
            address: line(connection::ADDRESS)?.map_or_else(
                || inventory.name(host).to_owned(),
                |address| address.trim().to_owned(),
            ),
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
            flags.trust.allows(|| place(None).error(risk))?;
        }
        let run_as = if variable(connection::BECOME, Type::Bool)?
            .map_or(elevate && !is_local, |(flag, _)| flag == true)
        {
            let password = line(connection::BECOME_PASSWORD)?;
            RunAs::User {
                name: line(connection::BECOME_USER)?.or(user).unwrap_or_else(|| "root".into()),
                password: password.map(Into::into).or_else(|| flags.sudo_password.clone()),
            }
        } else {
            RunAs::Login
        };
        Ok(Target { host, destination, run_as })
    }
}
