//! Creates a set of files, either all of them or none, and never overwrites an existing one.

use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::{Tree, cannot, shown};
use crate::source::InputError;

pub fn create_all(folder: &Path, tree: &Tree) -> Result<(), InputError> {
    let is_taken = |path: &PathBuf| path.symlink_metadata().is_ok();
    if let Some(taken) = tree.0.keys().map(|name| folder.join(name)).find(is_taken) {
        let error =
            InputError::new(format!("{} already exists, so nothing was written", shown(&taken)));
        return Err(error.hint("move it away, or choose another folder"));
    }
    let mut made = Vec::new();
    let written = tree.0.iter().try_for_each(|(name, file)| {
        let path = folder.join(name);
        let mut create = || -> io::Result<()> {
            let missing =
                path.ancestors().skip(1).take_while(|it| it.parent().is_some() && !it.exists());
            for parent in missing.collect::<Vec<_>>().into_iter().rev() {
                std::fs::create_dir(parent)?;
                made.push(parent.to_owned());
            }
            let mode = if file.is_executable { 0o777 } else { 0o666 };
            let mut new =
                std::fs::File::options().write(true).create_new(true).mode(mode).open(&path)?;
            made.push(path.clone());
            new.write_all(&file.bytes)
        };
        create().map_err(|error| cannot("write", &path, error))
    });
    if written.is_err() {
        for path in made.iter().rev() {
            let _ = std::fs::remove_file(path).or_else(|_| std::fs::remove_dir(path));
        }
    }
    written
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::project::File;

    #[test]
    fn a_failure_halfway_leaves_the_folder_as_it_was() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("b"), "mine").unwrap();
        let tree = Tree(["a/1", "b/2"].map(|name| (name.to_owned(), File::plain("new"))).into());
        assert!(create_all(folder.path(), &tree).unwrap_err().message.contains("b/2"));
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
        assert_eq!(std::fs::read_to_string(folder.path().join("b")).unwrap(), "mine");
    }
}
