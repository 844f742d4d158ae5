//! Whether a host can get an image, asked without pulling it.

use crate::host::images::{ImageName, Listing, Runtime};
use crate::host::{Halt, View, proxy};
use crate::remote::Script;
use crate::sh;

/// `ctr` reads the mirrors in containerd's `config_path` only when it is told where they are.
const CONTAINERD: &str = r#"ctr -n k8s.io images ls -q | grep -qxF -e "$image" && exit
hosts=$(containerd config dump 2>/dev/null | sed -n 's/^ *config_path *= *.\(\/[^:]*\).*.$/\1/p' | grep -v /nri | head -n 1)
timeout 30 ctr content fetch-object ${hosts:+--hosts-dir "$hosts"} "$image" >/dev/null"#;

pub enum Availability {
    Found,
    /// Its registry has answered that there is no such image.
    Missing,
    /// The registry could not be asked in this way, for this reason. A pull may still work.
    Unknown(String),
}

pub fn availability(host: &View<'_>, runtime: Runtime, image: &str) -> Result<Availability, Halt> {
    let name = ImageName::parse(image).map_err(Halt::Refuse)?;
    let ask = Script::from_code(match runtime {
        Runtime::Containerd => CONTAINERD,
        Runtime::Docker => r#"timeout 30 docker manifest inspect "$image" >/dev/null"#,
        Runtime::Crio => r#"timeout 30 skopeo inspect --raw "docker://$image" >/dev/null"#,
    });
    if runtime != Runtime::Containerd
        && matches!(host.images(runtime)?, Listing::Images(all) if all.contains_key(&name))
    {
        return Ok(Availability::Found);
    }
    let reply = host.query(sh!(proxy::exports(), "image=", name.as_str(), "\n", ask))?;
    let said = reply.error_text();
    let said = said.trim().lines().last().unwrap_or("it did not answer in time");
    let is_missing = said.ends_with(&format!("{name}: not found"))
        || ["manifest unknown", "no such manifest"].iter().any(|it| said.contains(it));
    Ok(match (reply.succeeded(), is_missing) {
        (true, _) => Availability::Found,
        (false, true) => Availability::Missing,
        (false, false) => Availability::Unknown(said.chars().take(200).collect()),
    })
}
