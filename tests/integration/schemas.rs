//! `enlist init`, and the schemas that it writes, under a real validator.

mod offline {
    use std::path::{Path, PathBuf};

    use enlist::source::{Source, toml, yaml};

    use crate::support::Project;

    struct Validator {
        project: Project,
        schemas: boon::Schemas,
        compiler: boon::Compiler,
    }

    impl Validator {
        fn new() -> Self {
            let project = Project::new();
            project.offline("init .").succeeds();
            Self { project, schemas: boon::Schemas::new(), compiler: boon::Compiler::new() }
        }

        fn check(&mut self, schema: &str, name: &str, text: &str) -> Result<(), String> {
            let path = self.project.path(&format!("schemas/{schema}.schema.json"));
            let index = self.compiler.compile(path.to_str().unwrap(), &mut self.schemas).unwrap();
            let parse = if name.ends_with("toml") { toml::parse } else { yaml::parse };
            let document = parse(&Source::new(name, text)).unwrap().to_value();
            self.schemas.validate(&document, index).map_err(|error| format!("{name}: {error:#}"))
        }
    }

    fn files_below(folder: &Path) -> Vec<PathBuf> {
        let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
        paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
    }

    #[test]
    fn a_new_project_works_as_it_is_and_nothing_is_overwritten() {
        let project = Project::new();
        project.write("new/.vscode/settings.json", "mine");
        let written = project.offline("init new --format json").succeeds().json();
        assert!(written["written"].as_array().unwrap().contains(&"new/inventory.toml".into()));
        project.offline("plan --offline -i new/inventory.toml").succeeds().never_says("warning");
        let own = "plan new/playbooks/site.yml --offline -i new/inventory.toml";
        project.offline(own).succeeds().says("Welcome to node6.example.test");
        for file in
            ["inventory.toml", "enlist.toml", "playbooks/site.yml", "templates/motd/template.yml"]
        {
            let path = project.path("new").join(file);
            let text = std::fs::read_to_string(&path).unwrap();
            let schema = text.lines().next().unwrap().rsplit([' ', '=']).next().unwrap();
            assert!(path.with_file_name(schema).is_file(), "{file} names {schema}");
        }

        project.write("old/inventory.toml", "mine");
        project.offline("init old").exits(2).says("old/inventory.toml already exists");
        assert_eq!(files_below(&project.path("old")).len(), 1);
        project.offline("init old --schemas").succeeds().says("old/schemas/playbook.schema.json");
        for mine in ["old/inventory.toml", "new/.vscode/settings.json"] {
            assert_eq!(std::fs::read(project.path(mine)).unwrap(), b"mine");
        }
    }

    #[test]
    fn the_schemas_take_every_shipped_file() {
        let mut validator = Validator::new();
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let folders = ["inventories", "playbooks", "templates", "examples"].map(|it| root.join(it));
        let all = folders.into_iter().chain([validator.project.path("")]);
        let mut checked = 0;
        for path in all.flat_map(|folder| files_below(&folder)) {
            let schema = match path.file_name().unwrap().to_str().unwrap() {
                "enlist.toml" => "enlist",
                "template.yml" => "template",
                name if name.ends_with(".toml") => "inventory",
                _ if path.parent().unwrap().ends_with("playbooks") => "playbook",
                _ => continue,
            };
            // The schema is for a site's files, which cannot use this action.
            let text =
                std::fs::read_to_string(&path).unwrap().replace("import_plays", "import_tasks");
            validator
                .check(schema, path.to_str().unwrap(), &text)
                .unwrap_or_else(|why| panic!("{why}"));
            checked += 1;
        }
        assert!(checked > 35, "{checked}");
    }

    #[test]
    fn the_schemas_tell_a_mistake_from_its_correction() {
        let mut validator = Validator::new();
        let mut tell = |schema, format, frame: &str, cases: &[(&str, &str)]| {
            for (wrong, right) in cases {
                let mut check = |part| validator.check(schema, format, &frame.replace('@', part));
                assert!(check(wrong).is_err(), "{wrong}");
                assert_eq!(check(right), Ok(()), "{right}");
            }
        };
        let tasks = [
            ("comand: id", "command: id"),
            ("command: id, wen: x", "command: id, when: x"),
            ("file: {path: /a, stat: touch}", "file: {path: /a, state: touch}"),
            ("file: {path: /a, state: dir}", "file: {path: /a, state: '{{ dir }}'}"),
            ("file: {state: touch}", "file: {dest: /a, state: touch}"),
            (
                "ansible.builtin.file: {name: /a, force: maybe}",
                "ansible.builtin.file: {name: /a, force: 'yes'}",
            ),
            ("wait_for: {port: ssh}", "wait_for: {port: '22'}"),
            ("block: [{fail: {a: 1}}]", "block: [{set_fact: {a: 1}}]"),
            ("use: a, with: [b]", "use: a, with: {b: 1}"),
            ("use: a, register: b", "use: a, needs: b"),
        ];
        tell("playbook", "yml", "[{hosts: all, tasks: [{@}]}]", &tasks);
        tell(
            "playbook",
            "yml",
            "[{@}]",
            &[("name: a", "hosts: a"), ("hosts: a, task: []", "hosts: a, tasks: []")],
        );
        tell("template", "yml", "tasks: [{@}]", &tasks);
        tell(
            "template",
            "yml",
            "params: {a: {@}}",
            &[("type: str", "type: string"), ("choices: a", "choices: [a]")],
        );
        let variables = [
            ("ansible_port = 'ssh'", "ansible_port = 22"),
            ("container_runtime = 'rkt'", "container_runtime = 'docker'"),
            ("node_labels = ['a']", "my_own = ['a']"),
        ];
        tell("inventory", "toml", "[new_nodes.hosts.a]\n@", &variables);
        tell("inventory", "toml", "[web]\n@", &[("host = ['a']", "hosts = ['a']")]);
        tell("inventory", "yml", "all: {children: {web: {@}}}", &[("var: {}", "hosts: {a: }")]);
        let sources = [
            ("git = 'a:b'", "git = 'a:b'\nrev = 'v1'"),
            ("path = 'a'", "folder = 'a'"),
            ("", "folder = 'a'"),
        ];
        tell("enlist", "toml", "[templates.site]\n@", &sources);
    }
}
