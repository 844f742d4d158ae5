//! The files of a new project.

use std::path::Path;

use crate::project::{File, Manifest, Tree};
use crate::source::InputError;

const FILES: [(&str, &str); 4] = [
    ("inventory.toml", include_str!("inventory.toml")),
    (Manifest::FILE, include_str!("enlist.toml")),
    ("playbooks/site.yml", include_str!("site.yml")),
    ("templates/motd/template.yml", include_str!("motd.yml")),
];
const EDITOR_SETTINGS: &str = ".vscode/settings.json";

pub fn schemas() -> Result<Tree, InputError> {
    let files = crate::schema::files()?.0.into_iter();
    Ok(Tree(files.map(|(name, file)| (format!("schemas/{name}"), file)).collect()))
}

/// `inventory` replaces the example.
pub fn project(folder: &Path, inventory: Option<&str>) -> Result<Tree, InputError> {
    let mut tree = schemas()?;
    tree.0.extend(FILES.map(|(name, text)| (name.to_owned(), File::plain(text))));
    let with_schema =
        |text| File::plain(format!("#:schema ./schemas/inventory.schema.json\n\n{text}"));
    tree.0.extend(inventory.map(|text| ("inventory.toml".to_owned(), with_schema(text))));
    // Many a folder has one, which is no reason to refuse: each file also names its own schema.
    if folder.join(EDITOR_SETTINGS).symlink_metadata().is_err() {
        tree.0.insert(EDITOR_SETTINGS.into(), File::plain(include_str!("settings.json")));
    }
    Ok(tree)
}
