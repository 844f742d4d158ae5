//! A folder under tests/differential/, and the plays and tasks in its files.

use std::collections::BTreeMap;
use std::path::Path;

use enlist::modules::Module;
use enlist::source::{Source, yaml};
use serde_json::{Map, Value};

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/differential");
/// The keywords that hold further keywords, and no variables or arguments.
const NESTING: &str = "pre_tasks roles tasks post_tasks handlers block rescue always loop_control";

pub struct Case {
    pub files: BTreeMap<String, Vec<u8>>,
}

impl Case {
    pub fn open(name: &str) -> Self {
        let mut case = Self { files: BTreeMap::new() };
        case.read(&Path::new(CASES).join(name), Path::new(""));
        case
    }

    pub fn names() -> Vec<String> {
        let entries = Path::new(CASES).read_dir().unwrap().map(Result::unwrap);
        let folders = entries.filter(|entry| entry.path().is_dir());
        folders.map(|entry| entry.file_name().into_string().unwrap()).collect()
    }

    fn read(&mut self, folder: &Path, below: &Path) {
        for entry in folder.join(below).read_dir().unwrap().map(Result::unwrap) {
            let name = below.join(entry.file_name());
            if entry.path().is_dir() {
                self.read(folder, &name);
            } else {
                self.files.insert(name.display().to_string(), std::fs::read(entry.path()).unwrap());
            }
        }
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.files.get(name).map(|content| String::from_utf8_lossy(content).into_owned())
    }

    /// Every play, role entry, block, task and `loop_control`.
    pub fn entries(&self) -> Vec<Map<String, Value>> {
        let parse = |name: &String| {
            let document = yaml::parse(&Source::new(name, &self.text(name).unwrap()));
            document.unwrap_or_else(|error| panic!("{name}: {error:?}")).to_value()
        };
        let documents = self.files.keys().filter(|name| name.ends_with(".yml")).map(parse);
        let mut left: Vec<Value> = documents.filter(Value::is_array).collect();
        let mut entries = Vec::new();
        while let Some(value) = left.pop() {
            match value {
                Value::Array(items) => left.extend(items),
                Value::Object(entry) => {
                    left.extend(NESTING.split(' ').filter_map(|key| entry.get(key)).cloned());
                    entries.push(entry);
                }
                _ => {}
            }
        }
        entries
    }

    /// Each registered variable, with its module.
    pub fn registered(&self) -> BTreeMap<String, &'static str> {
        let of = |task: Map<String, Value>| {
            let module = task.keys().find_map(|key| Module::find(key))?;
            Some((task.get("register")?.as_str()?.to_owned(), module.name()))
        };
        self.entries().into_iter().filter_map(of).collect()
    }
}
