//! `include_vars`, and the code for reading files of variables, which roles and `vars_files` share.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::{Args, Built, Decision, FileParam, Module, ModuleKind, Param, Shown, Type, Work};
use crate::render::jinja::python_regex;
use crate::source::inputs::{self, PathKind, Walk};
use crate::source::{Entry, InputError, Node, NodeKind, Source, yaml};

pub const INCLUDE_VARS: Module = Module {
    names: &["include_vars"],
    about: "Set variables for the host from files on the controller",
    params: &[
        Param { free_form: true, ..Param::optional(&["file"], Type::Line) }
            .naming(FileParam::Variables)
            .about("A file, looked for in `vars/` first."),
        Param::optional(&["dir"], Type::Line)
            .naming(FileParam::Variables)
            .about("A folder: its `.yml`, `.yaml` and `.json` files by name, then its subfolders."),
        Param::optional(&["files_matching"], Type::Line)
            .about("A regular expression to find in each file's name."),
        Param::optional(&["depth"], Type::Int)
            .by_default("0, for all")
            .about("How many levels of `dir` to read."),
        Param::optional(&["extensions"], Type::List)
            .by_default("`yml`, `yaml`, `json`")
            .about("The endings of the files in `dir`."),
        Param::optional(&["ignore_files"], Type::List)
            .about("Regular expressions for the ends of names to leave out."),
        Param::optional(&["ignore_unknown_extensions"], Type::Bool)
            .about("It has no effect, since other files are always left out."),
        Param::optional(&["hash_behaviour"], Type::Choice(&["replace"]))
            .about("A map always replaces an earlier one."),
        Param::optional(&["name"], Type::Line)
            .about("Put all the variables into a map with this name."),
    ],
    kind: ModuleKind::IncludeVars,
    shown: Shown::NOTHING,
    build: include_vars,
};

fn include_vars(args: &Args<'_>) -> Built {
    args.at_most_one(&["file", "dir"])?;
    let key = if args.text("dir").is_some() { "dir" } else { "file" };
    let given = args.need(key, Args::text)?.trim();
    // This is a task failure and not an input error, so that `ignore_errors` can make a file
    // optional.
    let Some(path) = args.files.find("vars", given) else {
        return Ok(Work::Local(Err(format!("cannot find the {key} `{given}`"))));
    };
    let mut paths = match args.list("extensions") {
        Some(endings) => {
            files_ending_in(&path, &Vec::from_iter(endings.iter().map(String::as_str)))?
        }
        None => files_of_variables(&path)?,
    };
    if let Some(depth) = args.number::<usize>("depth")?.filter(|depth| *depth > 0) {
        paths.retain(|file| file.components().count() <= path.components().count() + depth);
    }
    let wanted = args.string("files_matching").map(|it| ("files_matching", it, true));
    let unwanted = args.list("ignore_files").unwrap_or_default();
    let unwanted = unwanted
        .iter()
        .flat_map(|it| it.split_whitespace())
        .map(|it| ("ignore_files", format!("{it}$"), false));
    for (key, pattern, is_wanted) in wanted.into_iter().chain(unwanted) {
        let regex = python_regex(&pattern).map_err(|why| args.error(key, why))?;
        let name = |path: &PathBuf| path.file_name().unwrap_or_default().display().to_string();
        paths.retain(|path| regex.is_match(&name(path)).unwrap_or(false) == is_wanted);
    }
    let mut entries = read_variables(&paths)?;
    args.renderer.reads().secret |= entries.iter().any(|entry| entry.key_span.source().is_secret());
    if let (Some(name), Some(node)) = (args.string("name"), args.node("name")) {
        let value = Node { span: node.span.clone(), kind: NodeKind::Map(entries.into()) };
        entries = vec![Entry { key: name, key_span: node.span.clone(), value }];
    }
    let written: Map<String, Value> =
        entries.iter().map(|entry| (entry.key.clone(), entry.value.to_value())).collect();
    let names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
    let decision =
        Decision { definitions: entries, ..Decision::unchanged(format!("read {given}")) };
    let decision = decision.result("ansible_facts", written);
    Ok(Work::Local(Ok(decision.result("ansible_included_var_files", names).into())))
}

/// Lists a file, or the YAML and JSON files in a folder and then in its subfolders.
pub fn files_of_variables(path: &Path) -> Result<Vec<PathBuf>, InputError> {
    files_ending_in(path, &["yml", "yaml", "json"])
}

fn files_ending_in(path: &Path, endings: &[&str]) -> Result<Vec<PathBuf>, InputError> {
    let mut walk = Walk::default();
    let is_folder = |path: &PathBuf| inputs::kind(path) == Some(PathKind::Folder);
    let (mut files, mut left) = (Vec::new(), vec![(path.to_owned(), 0)]);
    while let Some((path, depth)) = left.pop() {
        let is_data = |ending: &std::ffi::OsStr| endings.iter().any(|known| ending == *known);
        if !is_folder(&path) {
            files.extend(
                Some(path).filter(|path| depth == 0 || path.extension().is_some_and(is_data)),
            );
        } else {
            Walk::check_depth(&path, depth)?;
            let mut inside = inputs::list(&path).unwrap_or_default();
            walk.count(&path, inside.len())?;
            inside.sort_by_cached_key(is_folder);
            left.extend(inside.into_iter().rev().map(|path| (path, depth + 1)));
        }
    }
    Ok(files)
}

pub fn read_variables(paths: &[PathBuf]) -> Result<Vec<Entry>, InputError> {
    let mut entries = Vec::new();
    for path in paths {
        let document = yaml::parse(&Source::read_found(path)?)?;
        let map = document.map("a file of variables");
        entries.extend_from_slice(map.map_err(|error| error.hint("write `name: value` lines"))?);
    }
    Ok(entries)
}
