//! The shape of `src/`: which folder may import which, and which may know of Kubernetes.

mod offline {
    use std::collections::{BTreeMap, BTreeSet};
    use std::sync::LazyLock;

    use fancy_regex::Regex;

    const SRC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/");

    /// A folder imports only from those before it.
    const LAYERS: &str = "source secrets remote host inventory settings render facts modules project \
        playbook graph schema scaffold engine kube review script report cli";

    /// The same for the parts of `engine/`.
    const ENGINE_LAYERS: &str = "outcome approval job session schedule task driver";

    const GENERAL_FOLDERS: [&str; 5] = ["engine", "graph", "playbook", "remote", "render"];

    /// A word is refused if it starts with one of these. `node` alone is missing, since it is also
    /// the word for a value in a parsed file.
    const KUBERNETES_WORDS: &str = "kube,k8s,okd,openshift,helm,etcd,containerd,cluster,\
        control plane,api server,bootstrap,join token,scale up,scaleup,new node,existing node,\
        reference node,worker,node name,\"nodes\",`nodes`,cordon,daemon set,daemonset,pod,taint,drain";

    static PATH_IN_CODE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"use ((?:crate|super|self)::[^;]+);|((?:crate|super)(?:::[A-Za-z0-9_]+)+)";
        Regex::new(pattern).unwrap()
    });

    /// `cluster` is a key of a play's `reach`, and a value in stored reports. Each is spelt in one file.
    const MAY_SAY_CLUSTER: [&str; 2] = ["engine/approval/reach.rs", "engine/outcome/record.rs"];

    /// Returns each file's path below `src/`, and its text.
    fn files(pattern: &str) -> Vec<(String, String)> {
        let paths = glob::glob(&format!("{SRC}{pattern}")).unwrap().map(Result::unwrap);
        let read = |path: std::path::PathBuf| {
            let name = path.strip_prefix(SRC).unwrap().to_str().unwrap().to_owned();
            (name, std::fs::read_to_string(path).unwrap())
        };
        let files: Vec<_> = paths.filter(|path| path.is_file()).map(read).collect();
        assert!(!files.is_empty(), "no file matches {pattern}");
        files
    }

    fn module_of(path: &str) -> String {
        path.trim_end_matches(".rs").trim_end_matches("/mod").replace('/', "::")
    }

    /// Expands `a::{b, c::{d}}` to `a::b` and `a::c::d`.
    fn expand(tree: &str) -> Vec<String> {
        let Some((start, rest)) = tree.split_once('{') else {
            return tree.split_whitespace().next().map(str::to_owned).into_iter().collect();
        };
        let mut depth = 0;
        let parts = rest.trim_end().strip_suffix('}').unwrap().split(|c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            c == ',' && depth == 0
        });
        parts.flat_map(expand).map(|part| format!("{}{part}", start.trim())).collect()
    }

    /// Returns the paths, from the crate's root, that a file names outside its comments and tests.
    fn imports(path: &str, code: &str) -> BTreeSet<String> {
        let product = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let lines = product.lines().filter(|line| !line.trim_start().starts_with("//"));
        let product = lines.collect::<Vec<_>>().join("\n");
        let absolute = |named: String| {
            let module = module_of(path);
            let mut parts: Vec<&str> = module.split("::").collect();
            for part in named.split("::") {
                match part {
                    "crate" => parts.clear(),
                    "super" => drop(parts.pop()),
                    "self" => {}
                    name => parts.push(name),
                }
            }
            parts.join("::")
        };
        let trees = PATH_IN_CODE.captures_iter(&*product).map(Result::unwrap);
        let trees = trees.map(|found| found.get(1).or(found.get(2)).unwrap().as_str().to_owned());
        trees.flat_map(|tree| expand(&tree)).map(absolute).collect()
    }

    /// Returns the imports that lead from one of these layers to a later one.
    fn upward_imports(pattern: &str, prefix: &str, layers: &str) -> Vec<String> {
        let rank = |module: &str| {
            let name = module.strip_prefix(prefix)?.split("::").next()?;
            layers.split_whitespace().position(|layer| layer == name)
        };
        let mut upward = Vec::new();
        for (path, code) in files(pattern) {
            let module = module_of(&path);
            let is_for_tests = |part: &str| ["tests", "testing", "fuzz"].contains(&part);
            if module.split("::").any(is_for_tests) || prefix == format!("{module}::") {
                continue;
            }
            let own = rank(&module).unwrap_or_else(|| panic!("{path} is in no layer"));
            let used = imports(&path, &code).into_iter().filter(|used| rank(used) > Some(own));
            upward.extend(used.map(|used| format!("{path} uses {used}")));
        }
        upward
    }

    #[test]
    fn every_form_of_import_is_found() {
        let code = "use super::{b, c::{self, D as E}};\nuse self::f::G;\n// crate::h\n\
                    fn i() { crate::j::k(super::super::L) }";
        let found = Vec::from_iter(imports("x/y/a.rs", code));
        assert_eq!(found, ["j::k", "x::L", "x::y::a::f::G", "x::y::b", "x::y::c", "x::y::c::D"]);
    }

    #[test]
    fn a_folder_imports_only_from_the_layers_before_it() {
        assert_eq!(upward_imports("*/**/*.rs", "", LAYERS), [""; 0]);
    }

    /// `registry.rs` lists the Kubernetes modules too, so it would be a way around the layers.
    #[test]
    fn only_the_module_lookup_imports_the_registry() {
        let mut users = files("*/**/*.rs");
        users
            .retain(|(path, code)| imports(path, code).iter().any(|it| it.starts_with("registry")));
        assert!(users.iter().all(|(path, _)| path == "modules/mod.rs"));
    }

    #[test]
    fn a_part_of_the_engine_imports_only_from_the_parts_before_it() {
        assert_eq!(upward_imports("engine/**/*.rs", "engine::", ENGINE_LAYERS), [""; 0]);
    }

    #[test]
    fn the_files_of_the_engine_form_no_cycle_of_imports() {
        let files = files("engine/**/*.rs");
        let modules: BTreeSet<String> = files.iter().map(|(path, _)| module_of(path)).collect();
        let file_of = |mut used: String| {
            while !modules.contains(&used) {
                used.truncate(used.rfind("::")?);
            }
            Some(used)
        };
        let used_by = |(path, code): &(String, String)| {
            let own = module_of(path);
            let used = imports(path, code).into_iter().filter_map(file_of).filter(|it| *it != own);
            let used: BTreeSet<String> = used.collect();
            (own, used)
        };
        let mut left: BTreeMap<String, BTreeSet<String>> = files.iter().map(used_by).collect();
        // A file that imports none of the others is in no cycle.
        while let Some((leaf, _)) = left.iter().find(|(_, used)| used.is_empty()) {
            let leaf = leaf.clone();
            left.remove(&leaf);
            left.values_mut().for_each(|used| _ = used.remove(&leaf));
        }
        assert!(left.is_empty(), "these files are in a cycle, or import one: {left:#?}");
    }

    #[test]
    fn a_type_of_the_engine_has_all_its_methods_in_its_own_file() {
        let inherent = Regex::new(r"(?m)^impl(?:<[^>]*>)? ([A-Za-z]+)(?:<[^>]*>)? \{").unwrap();
        let mut strays = Vec::new();
        for (path, code) in files("engine/**/*.rs") {
            let words: Vec<&str> = code.split(|c: char| !c.is_alphanumeric()).collect();
            for found in inherent.captures_iter(&*code).map(Result::unwrap) {
                let name = &found[1];
                if !words.windows(2).any(|pair| pair == ["struct", name] || pair == ["enum", name])
                {
                    strays.push(format!("{path} has methods of {name}"));
                }
            }
        }
        assert_eq!(strays, [""; 0]);
    }

    /// Finds the words in prose, `snake_case`, `kebab-case` and `CamelCase` alike.
    fn kubernetes_words(line: &str) -> Vec<&'static str> {
        let (mut plain, mut last) = (String::new(), ' ');
        // `drain` is also a method of the standard collections.
        for letter in line.replace(".drain(", "").replace(['_', '-'], " ").chars() {
            plain.extend((last.is_lowercase() && letter.is_uppercase()).then_some(' '));
            plain.push(letter.to_ascii_lowercase());
            last = letter;
        }
        let starts_a_word = |(at, _): (usize, &str)| !plain[..at].ends_with(char::is_alphabetic);
        let is_named = |word: &&str| plain.match_indices(*word).any(starts_a_word);
        KUBERNETES_WORDS.split(',').filter(is_named).collect()
    }

    #[test]
    fn a_kubernetes_word_is_found_in_any_spelling() {
        let line = "Site::ControlPlane, new_nodes, a scale-up's PODS";
        assert_eq!(kubernetes_words(line), ["control plane", "scale up", "new node", "pod"]);
        assert_eq!(kubernetes_words("certainty; list.drain(..); node(name)"), [""; 0]);
    }

    #[test]
    fn the_general_folders_name_no_kubernetes_concept() {
        let mut found = Vec::new();
        for (path, text) in GENERAL_FOLDERS.iter().flat_map(|it| files(&format!("{it}/**/*"))) {
            let may_say_cluster = MAY_SAY_CLUSTER.contains(&path.as_str());
            for (number, line) in [path.as_str()].into_iter().chain(text.lines()).enumerate() {
                let mut words = kubernetes_words(line);
                words.retain(|word| !(may_say_cluster && *word == "cluster"));
                found.extend(words.iter().map(|word| format!("{path}:{number}: {word}")));
            }
        }
        assert_eq!(found, [""; 0]);
    }
}
