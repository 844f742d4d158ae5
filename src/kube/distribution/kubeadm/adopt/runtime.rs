//! Compares the reference node's containerd with the one that a new node gets.

use serde_json::Value;

use super::super::reference::runtime::{RuntimeConfig, cri_setting};
use super::{Adoption, Context, Part, listed};
use crate::host::Halt;
use crate::host::images::ImageName;

/// The settings of the CRI plugin that change what pods can do, each with containerd's default.
const COMPARED: [(&str, &str); 5] = [
    ("/snapshotter", "overlayfs"),
    ("/containerd/snapshotter", "overlayfs"),
    ("/containerd/default_runtime_name", "runc"),
    ("/containerd/runtimes/runc/base_runtime_spec", ""),
    ("/cni/conf_dir", "/etc/cni/net.d"),
];

/// A sandbox image from one of these is containerd's default or kubeadm's, and not a site's choice.
const PUBLIC_REGISTRIES: [&str; 2] = ["registry.k8s.io/", "k8s.gcr.io/"];

pub(super) fn adopt(context: &Context<'_>, adoption: &mut Adoption) -> Result<(), Halt> {
    let Some(reference) = &context.reference else { return Ok(()) };
    adoption.differences.extend((reference.uses_proxy && !context.request.has_proxy).then(|| {
        format!(
            "the runtime of {} pulls through a proxy; if the new node needs it, set `https_proxy`",
            reference.name
        )
    }));
    let RuntimeConfig::Containerd { config, .. } = &reference.runtime else { return Ok(()) };
    let text = |path| cri_setting(config, path).and_then(Value::as_str).filter(|it| !it.is_empty());

    let sandbox = text("/pinned_images/sandbox").or(text("/sandbox_image")).filter(|image| {
        ImageName::parse(image).is_ok()
            && !PUBLIC_REGISTRIES.iter().any(|registry| image.starts_with(registry))
            && !context.request.images.iter().any(|own| own == image)
    });
    if let Some(image) = sandbox.filter(|_| context.adopts(Part::SandboxImage)) {
        adoption.lines.push(format!("use the sandbox image {image}, as on {}", reference.name));
        adoption.settings.sandbox_image = Some(image.into());
    }

    let name = |path: &'static str| path.rsplit('/').next().unwrap_or(path);
    let mut differences: Vec<(&str, String)> = (COMPARED.into_iter())
        .filter_map(|(path, default)| {
            Some((name(path), text(path).filter(|it| *it != default)?.into()))
        })
        .collect();
    let root = config["root"].as_str().filter(|root| *root != "/var/lib/containerd");
    differences.extend(root.map(|root| ("root", root.into())));
    let listed_folders = cri_setting(config, "/cni/bin_dirs").and_then(Value::as_array);
    let listed_folders = listed_folders.into_iter().flatten().filter_map(Value::as_str);
    let folders: Vec<&str> = text("/cni/bin_dir").into_iter().chain(listed_folders).collect();
    if !folders.is_empty() && !folders.contains(&context.request.cni_bin_dir.as_str()) {
        differences.push(("bin_dir", folders.join(":")));
    }
    let handlers = cri_setting(config, "/containerd/runtimes").and_then(Value::as_object);
    let handlers = handlers.into_iter().flat_map(|all| all.keys()).filter(|name| *name != "runc");
    differences.extend(handlers.map(|handler| ("runtimes", handler.clone())));

    let own = &context.request.containerd_settings;
    let differences = differences.into_iter().filter(|(key, _)| !has_key(own, key));
    let differences: Vec<String> =
        differences.map(|(key, value)| format!("{key}={value}")).collect();
    if !differences.is_empty() {
        adoption.differences.push(format!(
            "the containerd of {} also has {}; put what the new node needs in `containerd_settings`",
            reference.name,
            listed(&differences)
        ));
    }
    Ok(())
}

fn has_key(settings: &Value, name: &str) -> bool {
    let mut entries = settings.as_object().into_iter().flatten();
    entries.any(|(key, value)| key == name || has_key(value, name))
}
