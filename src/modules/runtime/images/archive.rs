//! Reads on the controller which images an archive holds, so that a host that has them is not sent it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::sync::{Mutex, PoisonError};

use serde_json::Value;

use crate::host::files::tar::each_member;
use crate::host::files::{Compression, Content, sha256};
use crate::host::images::{ImageName, ImageOp};
use crate::limits::{self, IMAGE_MANIFEST_BYTES, IMAGE_MEMBERS};

/// Each name, with every digest that a runtime may use as its image's id.
type Index = BTreeMap<ImageName, BTreeSet<String>>;

pub struct Archive {
    pub name: String,
    content: Content,
    is_gzip: bool,
    images: Index,
}

impl Archive {
    /// An archive is read once, whatever the number of hosts.
    pub fn read(name: &str, content: Content) -> io::Result<Self> {
        static KNOWN: Mutex<BTreeMap<String, Index>> = Mutex::new(BTreeMap::new());
        let is_gzip = match Compression::of(&content)? {
            Compression::None => false,
            Compression::Gzip => true,
            _ => return Err(io::Error::other("it is neither a plain nor a gzipped tar file")),
        };
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let images = match known.get(&content.digest()) {
            Some(images) => images.clone(),
            None if is_gzip => index(flate2::read::MultiGzDecoder::new(content.open()?))?,
            None => index(content.open()?)?,
        };
        known.insert(content.digest(), images.clone());
        Ok(Self { name: name.to_owned(), content, is_gzip, images })
    }

    pub fn names(&self) -> impl Iterator<Item = &ImageName> {
        self.images.keys()
    }

    pub fn is_among(&self, present: &BTreeMap<ImageName, String>) -> bool {
        self.images.iter().all(|(name, ids)| present.get(name).is_some_and(|id| ids.contains(id)))
    }

    pub fn import(&self) -> ImageOp {
        let (name, archive) = (self.name.clone(), self.content.clone());
        ImageOp::Import { name, archive, is_gzip: self.is_gzip }
    }
}

/// Two archives that give one name to different images would replace each other on every run.
pub fn clash(archives: &[Archive]) -> Option<String> {
    let mut seen = BTreeMap::new();
    for archive in archives {
        for (image, ids) in &archive.images {
            match seen.insert(image, (&archive.name, ids)) {
                Some((other, theirs)) if ids.is_disjoint(theirs) => {
                    let name = &archive.name;
                    return Some(format!(
                        "{other} and {name} hold different images called {image}"
                    ));
                }
                _ => {}
            }
        }
    }
    None
}

/// A JSON file in the archive, with its SHA-256.
type Documents = BTreeMap<String, (String, Value)>;

fn documents(stream: impl Read) -> io::Result<Documents> {
    const MAX_EACH: u64 = 4 << 20;
    let (mut documents, mut held) = (Documents::new(), 0);
    each_member(stream, IMAGE_MEMBERS, |member| {
        if member.size > MAX_EACH {
            return Ok(());
        }
        let mut bytes = Vec::new();
        let read = member.content.read_to_end(&mut bytes);
        read.map_err(|_| io::Error::other("it is not a tar file, or is truncated"))?;
        let Ok(document) = serde_json::from_slice(&bytes) else { return Ok(()) };
        held += member.path.len() + bytes.len();
        if held > IMAGE_MANIFEST_BYTES {
            let limit = limits::size(IMAGE_MANIFEST_BYTES);
            return Err(io::Error::other(format!("its manifests exceed the limit of {limit}")));
        }
        let path = String::from_utf8_lossy(&member.path);
        documents.insert(path.trim_start_matches("./").to_owned(), (sha256(&bytes), document));
        Ok(())
    })?;
    Ok(documents)
}

/// docker lists its images in `manifest.json`, and OCI in `index.json`. Many archives have both.
fn index(stream: impl Read) -> io::Result<Index> {
    let documents = documents(stream)?;
    let document = |path: &str| documents.get(path).map_or(&Value::Null, |(_, value)| value);
    let mut images = Index::new();
    let mut add = |name: &Value, ids: BTreeSet<String>| {
        if let Some(name) = name.as_str().and_then(|name| ImageName::parse(name).ok()) {
            images.entry(name).or_default().extend(ids);
        }
    };
    for image in items(document("manifest.json")) {
        let id = image["Config"].as_str().and_then(|path| documents.get(path)).map(|(id, _)| id);
        items(&image["RepoTags"]).for_each(|name| add(name, id.into_iter().cloned().collect()));
    }
    for image in items(&document("index.json")["manifests"]) {
        let (mut ids, mut pending) = (BTreeSet::new(), vec![image]);
        while let Some(descriptor) = pending.pop() {
            let id = descriptor["digest"].as_str().and_then(|it| it.strip_prefix("sha256:"));
            if let Some(id) = id.filter(|id| ids.insert((*id).to_owned())) {
                let blob = document(&format!("blobs/sha256/{id}"));
                pending.extend(items(&blob["manifests"]).chain([&blob["config"]]));
            }
        }
        // OCI's own annotation often holds only a tag.
        let (notes, is_whole) = (&image["annotations"], |name: &&Value| {
            name.as_str().is_some_and(|name| name.contains('/'))
        });
        let names = ["io.containerd.image.name", "org.opencontainers.image.ref.name"];
        if let Some(name) = names.iter().map(|key| &notes[key]).find(is_whole) {
            add(name, ids);
        }
    }
    if images.is_empty() {
        return Err(io::Error::other("it names no image"));
    }
    Ok(images)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive(members: &[(&str, &str)]) -> io::Result<Archive> {
        let mut tar = tar::Builder::new(Vec::new());
        for (path, text) in members {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            tar.append_data(&mut header, path, text.as_bytes())?;
        }
        Archive::read("a.tar", Content::Bytes(tar.into_inner()?.into()))
    }

    fn docker(config: &str) -> Archive {
        let manifest = r#"[{"Config": "c.json", "RepoTags": ["a:1"]}]"#;
        archive(&[("c.json", config), ("manifest.json", manifest)]).unwrap()
    }

    fn present(id: &str) -> BTreeMap<ImageName, String> {
        [(ImageName::parse("a:1").unwrap(), id.to_owned())].into()
    }

    #[test]
    fn a_tag_that_has_moved_to_another_image_is_not_there() {
        assert!(docker("{}").is_among(&present(&sha256(b"{}"))));
        assert!(!docker("{ }").is_among(&present(&sha256(b"{}"))));
        assert_eq!(clash(&[docker("{}"), docker("{}")]), None);
        assert!(clash(&[docker("{}"), docker("{ }")]).unwrap().ends_with("library/a:1"));
    }

    #[test]
    fn an_oci_index_is_followed_to_each_platform_even_in_a_circle() {
        let index = r#"{"manifests": [{"digest": "sha256:11",
            "annotations": {"io.containerd.image.name": "docker.io/library/a:1"}}]}"#;
        let oci = archive(&[
            ("index.json", index),
            (
                "blobs/sha256/11",
                r#"{"manifests": [{"digest": "sha256:11"}, {"digest": "sha256:22"}]}"#,
            ),
            ("blobs/sha256/22", r#"{"config": {"digest": "sha256:33"}}"#),
        ]);
        assert!(oci.unwrap().is_among(&present("33")));
        assert!(archive(&[("manifest.json", r#"[{"RepoTags": null}]"#)]).is_err());
    }
}
