//! Chooses the probe pod's images.

use crate::host::{Halt, View};
use crate::kube::api::node::Node;

#[derive(Debug)]
pub struct Images {
    /// The operator has named this one.
    pub given: Option<String>,
    /// This image runs with its own entrypoint.
    pub sandbox: Option<String>,
}

impl Images {
    /// The node's own sandbox image comes first, since it needs no registry.
    pub fn choose(
        host: &View<'_>,
        node: &Node,
        given: Option<&str>,
        sandbox: Option<&str>,
    ) -> Result<Self, Halt> {
        let sandbox = match sandbox_image(node).or(sandbox) {
            Some(image) => Some(image.to_owned()),
            None => {
                let others = Node::sample(host)?.readable();
                let alike =
                    others.iter().filter(|it| it.machine.architecture == node.machine.architecture);
                alike.filter_map(sandbox_image).map(str::to_owned).next()
            }
        };
        Ok(Self { given: given.map(str::to_owned), sandbox })
    }
}

fn sandbox_image(node: &Node) -> Option<&str> {
    let mut tags = node.images.iter().map(String::as_str).filter(|name| !name.contains('@'));
    tags.find(|image| {
        let last = image.rsplit('/').next().unwrap_or(image);
        matches!(last.split(':').next(), Some("pause" | "origin-pod"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sandbox_image_is_found_by_its_tag_in_any_registry() {
        let images = ["r.test/pause@sha256:1", "pause/app:1", "r.test:5000/k/pause:3"];
        let node = Node { images: images.map(str::to_owned).into(), ..Node::default() };
        assert_eq!(sandbox_image(&node), Some("r.test:5000/k/pause:3"));
    }
}
