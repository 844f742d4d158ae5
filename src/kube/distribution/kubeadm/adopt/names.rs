//! Copies the lines of `/etc/hosts` for names that a node must resolve and that DNS does not know.

use super::{Adoption, Context};
use crate::host::Halt;
use crate::host::files::RemotePath;
use crate::kube::route::resolves;
use crate::modules::files::Writer;

pub(super) const HOSTS: &str = "/etc/hosts";

pub(super) fn adopt(context: &Context<'_>, adoption: &mut Adoption) -> Result<(), Halt> {
    let Some(reference) = &context.reference else { return Ok(()) };
    let host = context.host;
    let known = needed_names(context, adoption).into_iter().filter_map(|name| {
        let line = format!("{} {name}", reference.address_of(&name)?);
        Some(resolves(host, &name).map(|resolves| (!resolves).then_some(line)))
    });
    let lines: Vec<String> = Halt::all(known)?.into_iter().flatten().collect();
    if lines.is_empty() {
        return Ok(());
    }
    if context.is_script {
        adoption.warnings.push(format!(
            "{} has `{}` in {HOSTS}, which a script does not edit; the machine must resolve the same",
            reference.name,
            lines.join("`, `")
        ));
        return Ok(());
    }
    let path = RemotePath::fixed(HOSTS);
    let mut text = host.read_text(&path)?.1.unwrap_or_default();
    if text.contains("manage_etc_hosts") {
        adoption.warnings.push(format!(
            "cloud-init writes {HOSTS} anew at each boot, so also add `{}` to its template in \
             /etc/cloud/templates",
            lines.join("`, `")
        ));
    }
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    for line in lines {
        // In a plan, an earlier task may have written what the host does not resolve yet.
        if !text.lines().any(|present| present == line) {
            text += &format!("{line}\n");
            adoption.lines.push(format!("add `{line}` to {HOSTS}, as on {}", reference.name));
        }
    }
    Writer::default().put_into(&mut adoption.changes, host, &path, text.into()).map(drop)
}

/// Returns the names of the API server, and of the registries that the node's first images come
/// from.
fn needed_names(context: &Context<'_>, adoption: &Adoption) -> Vec<String> {
    let settings = &adoption.settings;
    let mirrors = settings.registries.iter().flat_map(|it| it["mirrors"].as_array()).flatten();
    let servers = mirrors.filter_map(|url| url.as_str()?.split_once("://")).map(|(_, rest)| rest);
    let images =
        context.request.images.iter().chain(&settings.images).chain(&settings.sandbox_image);
    let proxy = context.request.kube_proxy_server.as_ref().and_then(|it| context.endpoint.at(it));
    let hosts = (servers.chain(images.map(String::as_str)))
        .filter_map(|text| text.split(['/', ':']).next())
        .chain(proxy.as_ref().map(|it| it.host.as_str()))
        .chain([context.endpoint.host.as_str()]);
    let mut names: Vec<String> = hosts.map(str::to_lowercase).collect();
    names.sort();
    names.dedup();
    names
}
