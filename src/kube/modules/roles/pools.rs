//! `kube_pools`: checks a declaration of pools against the inventory, with no connection.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::kube::actions::check_label;
use crate::kube::node_name;
use crate::modules::{Args, Built, Decision, Module, ModuleKind, Param, Shown, Type, Work};
use crate::render::RenderError;
use crate::render::jinja::to_text;

pub const KUBE_POOLS: Module = Module {
    names: &["kube_pools"],
    about: "Check a declaration of node pools, and list their nodes",
    params: &[
        Param::required(&["pools"], Type::Map)
            .about("For each group: what the pool `runs`, and whether it is `tainted` and `drops_worker_label`."),
        Param::required(&["components"], Type::List).about("The components that a pool may run."),
    ],
    kind: ModuleKind::Local,
    shown: Shown::NOTHING,
    build,
};

fn build(args: &Args<'_>) -> Built {
    let mistake =
        |message: String| RenderError::from(super::error_at(args, "infra_pools", "pools", message));
    let (pools, components) =
        (args.need("pools", Args::map)?, args.need("components", Args::list)?);
    if pools.is_empty() {
        let error = super::error_at(args, "infra_pools", "pools", "no pool is declared".into());
        return Err(error.hint("set `infra_pools`, such as `{ infra = { runs = [\"router\"] } }` for the group `infra`").into());
    }
    let inventory = args.renderer.inventory();
    let (mut nodes, mut places, mut pool_of) = (Vec::new(), Map::new(), HashMap::new());
    for (pool, declared) in pools {
        let what = format!("the pool `{pool}`");
        check_label("infra-role", pool).map_err(mistake)?;
        let settings = super::settings(&what, declared, &["runs", "tainted", "drops_worker_label"])
            .map_err(mistake)?;
        let flag = |key: &str| {
            let flag = Type::Bool.coerce(settings.get(key).cloned().unwrap_or(false.into()), None);
            flag.map_err(|_| mistake(format!("`{key}` of {what} must be true or false")))
        };
        let (tainted, drops_worker_label) = (flag("tainted")?, flag("drops_worker_label")?);
        let members =
            inventory.members(pool).filter(|hosts| !hosts.is_empty()).ok_or_else(|| {
                let error = super::error_at(
                    args,
                    "infra_pools",
                    "pools",
                    format!("{what} needs a group of that name, with its nodes"),
                );
                error.hint(format!("list them under `[{pool}]`")).suggest(pool, inventory.groups())
            })?;
        for host in members {
            let refuse = |why: String| {
                inventory.host_span(*host).error(format!("{} {why}", inventory.name(*host)))
            };
            if inventory.members("control_plane").is_some_and(|it| it.contains(host)) {
                return Err(refuse("is a control-plane host".into())
                    .hint(format!("take it out of `{pool}`"))
                    .into());
            }
            if let Some(other) = pool_of.insert(*host, pool) {
                return Err(refuse(format!("is in two pools, `{other}` and `{pool}`"))
                    .hint("keep it in one")
                    .into());
            }
            let given = args
                .renderer
                .for_host(*host)
                .variable("node_name")?
                .map(|(name, _)| to_text(&name));
            let name = node_name::normalise(given.as_deref().unwrap_or(inventory.name(*host)));
            let name = name.map_err(|why| {
                refuse(format!("has no node name: {why}")).hint("set its `node_name`")
            })?;
            nodes.push(json!({ "name": name, "pool": pool, "tainted": tainted, "drops_worker_label": drops_worker_label }));
        }
        for component in super::list(&what, settings, "runs").map_err(mistake)? {
            if !components.contains(&component) {
                return Err(mistake(format!(
                    "{what} cannot run `{component}`. The components are {}",
                    components.join(", ")
                )));
            }
            let place = json!({ "pool": pool, "size": members.len(), "tainted": tainted });
            if let Some(Value::Object(other)) = places.insert(component.clone(), place) {
                return Err(mistake(format!(
                    "`{component}` is assigned to two pools, {} and \"{pool}\"",
                    other["pool"]
                )));
            }
        }
    }
    let decision =
        Decision::unchanged("the pools are valid").result("nodes", nodes).result("places", places);
    Ok(Work::Local(Ok(Box::new(decision))))
}
