//! `site_check` finds errors in the site's settings without connecting to a host.
//!
//! The tasks that use the settings run only on some hosts of some clusters, so `validate` can only
//! warn about those tasks.

use super::{authorities, proxy};
use crate::modules::runtime::{images, registries};
use crate::modules::{Args, Built, Decision, Module, ModuleKind, Param, Shown, Work};

pub const SITE_CHECK: Module = Module {
    names: &["site_check"],
    about: "Check the arguments of proxy, ca_certificates, registries and container_images",
    params: &[
        proxy::HTTP,
        proxy::HTTPS,
        proxy::EXCEPTIONS,
        Param { required: false, ..authorities::CERTIFICATES },
        Param { required: false, ..registries::LIST },
        images::ARCHIVES,
        images::PULL,
    ],
    kind: ModuleKind::Local,
    shown: Shown::NOTHING,
    build,
};

fn build(args: &Args<'_>) -> Built {
    authorities::read(args)?;
    args.value("registries").map(|_| registries::read(args)).transpose()?;
    images::read_archives(args)?;
    Ok(Work::Local(Ok(Box::new(Decision::unchanged("the settings are valid")))))
}
