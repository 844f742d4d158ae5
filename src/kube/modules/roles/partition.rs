//! `edge_partition`: checks the partitions, and a node's address, with no connection.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Map, Value, json};

use crate::kube::actions::check_label;
use crate::kube::api::node::PARTITION_LABEL;
use crate::modules::{Args, Built, Decision, Module, ModuleKind, Param, Shown, Type, Work};
use crate::render::jinja::to_text;
use crate::source::InputError;

pub const EDGE_PARTITION: Module = Module {
    names: &["edge_partition"],
    about: "Check the edge partitions and this node's address, and register its labels and its taint",
    params: &[
        Param::required(&["partitions"], Type::Map).about(
            "For each partition: `category`, `border_group`, `node_subnets` and `pod_subnets`.",
        ),
        Param::optional(&["name"], Type::Line)
            .about("This node's partition. Without one it is a central node."),
        Param::optional(&["address"], Type::Line)
            .about("This node's address. A name is not checked."),
    ],
    kind: ModuleKind::Local,
    shown: Shown::NOTHING,
    build,
};

const CATEGORIES: [&str; 2] = ["HomeZone", "IES"];
const CATEGORY_LABEL: &str = "distribution.io/category";

struct Partition<'a> {
    name: &'a str,
    category: String,
    border_group: String,
    node_subnets: Vec<IpNet>,
    pod_subnets: Vec<IpNet>,
}

impl<'a> Partition<'a> {
    fn read((name, declared): (&'a String, &Value)) -> Result<Self, String> {
        let what = format!("the partition `{name}`");
        let settings = super::settings(
            &what,
            declared,
            &["category", "border_group", "node_subnets", "pod_subnets"],
        )?;
        let text = |key: &str| {
            Some(settings.get(key).map(to_text).unwrap_or_default())
                .filter(|it| !it.is_empty())
                .ok_or(format!("{what} needs `{key}`"))
        };
        let subnets = |key: &str| -> Result<Vec<IpNet>, String> {
            let parse = |text: &String| match text.trim().parse::<IpNet>() {
                Ok(subnet) if subnet == subnet.trunc() => Ok(subnet),
                Ok(subnet) => Err(format!(
                    "`{text}` in {what} is an address; its subnet is {}",
                    subnet.trunc()
                )),
                Err(_) => {
                    Err(format!("`{text}` in {what} is not a valid subnet, such as 10.20.0.0/24"))
                }
            };
            super::list(&what, settings, key)?.iter().map(parse).collect()
        };
        let (category, border_group, node_subnets) =
            (text("category")?, text("border_group")?, subnets("node_subnets")?);
        if !CATEGORIES.contains(&category.as_str()) {
            return Err(format!("the category of {what} must be {}", CATEGORIES.join(" or ")));
        }
        if node_subnets.is_empty() {
            return Err(format!("{what} needs `node_subnets`"));
        }
        check_label(PARTITION_LABEL, name).and(check_label("border_group", &border_group))?;
        Ok(Self {
            name,
            category,
            border_group,
            node_subnets,
            pod_subnets: subnets("pod_subnets")?,
        })
    }

    fn subnets(&self) -> impl Iterator<Item = &IpNet> {
        self.node_subnets.iter().chain(&self.pod_subnets)
    }
}

fn read_all(declared: &Map<String, Value>) -> Result<Vec<Partition<'_>>, String> {
    let partitions: Vec<_> = declared.iter().map(Partition::read).collect::<Result<_, _>>()?;
    let mut subnets: Vec<_> =
        partitions.iter().flat_map(|it| it.subnets().map(|subnet| (subnet, it.name))).collect();
    // Subnets nest or lie apart, so in this order one that contains any other contains the next.
    subnets.sort_by_key(|(subnet, _)| (subnet.network(), subnet.prefix_len()));
    match subnets
        .iter()
        .zip(subnets.iter().skip(1))
        .find(|((outer, _), (inner, _))| outer.contains(*inner))
    {
        Some(((outer, one), (inner, other))) => {
            Err(format!("{outer} of the partition `{one}` overlaps {inner} of `{other}`"))
        }
        None => Ok(partitions),
    }
}

fn build(args: &Args<'_>) -> Built {
    let partitions = read_all(args.need("partitions", Args::map)?).map_err(|why| {
        super::error_at(args, "edge_partitions", "partitions", why)
            .hint("correct `edge_partitions`, where each subnet belongs to only one partition")
    })?;
    let find = |name: &str| {
        partitions.iter().find(|it| it.name == name).ok_or_else(|| {
            let error = super::error_at(
                args,
                "edge_partition",
                "name",
                format!("there is no partition `{name}`"),
            );
            error
                .hint("declare it in `edge_partitions`")
                .suggest(name, partitions.iter().map(|it| it.name))
        })
    };
    let own = args.text("name").filter(|name| !name.is_empty()).map(find).transpose()?;
    if let Some(address) = args.text("address").and_then(|it| it.trim().parse().ok()) {
        check_address(args, address, own, &partitions)?;
    }
    let decision = match own {
        None => Decision::unchanged("it is a central node")
            .result("labels", json!({}))
            .result("taints", json!([])),
        Some(Partition { name, category, border_group, .. }) => {
            let labels = json!({ CATEGORY_LABEL: category, PARTITION_LABEL: name, "distribution.io/publicbordergroup": border_group });
            Decision::unchanged(format!("it is in the partition {name}"))
                .result("labels", labels)
                .result("taints", json!([format!("{CATEGORY_LABEL}={category}:NoSchedule")]))
        }
    };
    Ok(Work::Local(Ok(Box::new(decision.result("is_edge", own.is_some())))))
}

fn check_address(
    args: &Args<'_>,
    address: IpAddr,
    own: Option<&Partition<'_>>,
    all: &[Partition<'_>],
) -> Result<(), InputError> {
    let host = args.renderer.host_name();
    let contains_it = |subnet: &IpNet| subnet.contains(&address);
    let (message, hint) = match (own, all.iter().find(|it| it.subnets().any(contains_it))) {
        (Some(own), _) if !own.node_subnets.iter().any(contains_it) => {
            let subnets: Vec<_> = own.node_subnets.iter().map(IpNet::to_string).collect();
            let message = format!(
                "the address of {host}, {address}, is outside its partition `{}`: {}",
                own.name,
                subnets.join(", ")
            );
            (
                message,
                "correct its `edge_partition`, or set `node_ip` to its address in that partition",
            )
        }
        (None, Some(other)) => (
            format!(
                "the address of {host}, {address}, is in a subnet of the partition `{}`",
                other.name
            ),
            "set its `edge_partition`, or give it an address outside the edge partitions",
        ),
        _ => return Ok(()),
    };
    let inventory = args.renderer.inventory();
    let error = inventory.find(host).map_or_else(
        || args.error("address", &message),
        |it| inventory.host_span(it).error(&message),
    );
    Err(error.hint(hint))
}
