//! `group_by` adds a host to a group for the rest of the run.

use super::{Args, Built, Decision, Module, ModuleKind, Param, Shown, Type, Work};

pub const GROUP_BY: Module = Module {
    names: &["group_by"],
    about: "Add the host to a group",
    params: &[
        Param::required(&["key"], Type::Line).about("The group's name. Each space becomes `-`."),
        Param::optional(&["parents"], Type::List)
            .by_default("`all`")
            .about("The groups that contain it."),
    ],
    kind: ModuleKind::GroupBy,
    shown: Shown::NOTHING,
    build,
};

#[derive(Debug, Clone)]
pub struct Grouping {
    pub name: String,
    pub parents: Vec<String>,
}

fn build(args: &Args<'_>) -> Built {
    let name = args.need("key", Args::text)?.replace(' ', "-");
    let parents = args.list("parents").unwrap_or(vec!["all".into()]);
    let parents: Vec<String> = parents.iter().map(|it| it.replace(' ', "-")).collect();
    if name.is_empty() {
        return Err(args.error("key", "a group's name cannot be empty").into());
    }
    let decision = Decision::unchanged(format!("add the host to the group {name}"))
        .result("add_group", name.clone())
        .result("parent_groups", parents.clone());
    Ok(Work::Local(Ok(Decision { grouping: Some(Grouping { name, parents }), ..decision }.into())))
}
