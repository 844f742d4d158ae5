//! The tables in `docs/reference/` and the files in `schemas/` are generated from the code.
//! `make reference` writes them, and these tests fail while one is out of date.

mod offline {
    use std::path::{Path, PathBuf};

    use enlist::modules::{Module, Param, Type};
    use enlist::playbook::template::{self, Parameter, Signature};
    use enlist::source::{Source, yaml};

    use crate::support::Project;

    const START: &str = "<!-- generated: ";
    const END: &str = "<!-- end -->";

    fn path(name: &str) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
    }

    fn keep_current(path: &Path, wanted: &str) {
        if std::fs::read_to_string(path).is_ok_and(|found| found == wanted) {
            return;
        }
        let may_write = std::env::var_os("WRITE_REFERENCE").is_some();
        assert!(may_write, "{} is out of date: run `make reference`", path.display());
        std::fs::write(path, wanted).unwrap();
    }

    fn table(heading: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
        let line = |cells: Vec<String>| {
            let cell = |text: &String| {
                text.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|")
            };
            format!("| {} |\n", cells.iter().map(cell).collect::<Vec<_>>().join(" | "))
        };
        let head = format!("| {} |\n|{}\n", heading.join(" | "), "---|".repeat(heading.len()));
        head + &rows.into_iter().map(line).collect::<String>()
    }

    fn code<T: AsRef<str>>(words: impl IntoIterator<Item = T>) -> String {
        let words: Vec<_> = words.into_iter().map(|word| format!("`{}`", word.as_ref())).collect();
        words.join(", ")
    }

    fn module_row(param: &Param) -> Vec<String> {
        let name = match param.names {
            [Param::ANY_NAME] => "any other name".to_owned(),
            [name] => code([name]),
            names => format!("{} ({})", code(&names[..1]), code(&names[1..])),
        };
        let kind = match param.kind {
            Type::Text | Type::Line => "text",
            Type::Path => "path",
            Type::Bool => "bool",
            Type::Int => "int",
            Type::Mode => "mode",
            Type::List | Type::Items => "list",
            Type::Map => "map",
            Type::Any => "any",
            Type::Expressions => "expression",
            Type::Choice(choices) => &code(choices),
        };
        let default = if param.required { "required" } else { param.default };
        vec![name, kind.into(), default.into(), param.about.into()]
    }

    /// Parameters that a module further up the page already describes are only named.
    fn module_table(module: &Module, above: &[&Module]) -> String {
        let mut own: Vec<&Param> = module.params.iter().collect();
        let has = |other: &Module, param: &Param| {
            other.params.iter().any(|it| module_row(it) == module_row(param))
        };
        let shared = |other: &&&Module| own.iter().filter(|param| has(other, param)).count();
        let like = above.iter().rev().max_by_key(shared).filter(|other| shared(other) > 2);
        let also = like.map(|other| {
            let names = code(own.extract_if(.., |param| has(other, param)).map(Param::name));
            format!("\n`{}` also takes {names}, as `{}` does.\n", module.name(), other.name())
        });
        let heading = format!("Parameter of {}", code(module.names));
        let rows = match module.params {
            [] => format!("`{}` takes no parameters.\n", module.name()),
            _ => table(&[&heading, "Type", "Default", "Meaning"], own.into_iter().map(module_row)),
        };
        rows + &also.unwrap_or_default()
    }

    #[test]
    fn each_module_has_its_table_in_the_manual() {
        let pages = path("docs/reference/modules").read_dir().unwrap();
        let mut all = Vec::new();
        for page in pages.map(|entry| entry.unwrap().path()) {
            let text = std::fs::read_to_string(&page).unwrap();
            let mut parts =
                text.split(&format!("\n{START}")).map(str::to_owned).collect::<Vec<_>>();
            let mut above = Vec::new();
            for part in &mut parts[1..] {
                let name = part.split(' ').next().unwrap();
                let module = Module::find(name).unwrap_or_else(|| panic!("no module {name}"));
                let (_, rest) = part.split_once(END).unwrap();
                *part = format!("{name} -->\n{}\n{END}{rest}", module_table(module, &above));
                above.push(module);
            }
            keep_current(&page, &parts.join(&format!("\n{START}")));
            all.extend(above.into_iter().map(Module::name));
        }
        let index = std::fs::read_to_string(path("docs/reference/modules.md")).unwrap();
        for name in Module::all().map(Module::name) {
            assert!(index.contains(&format!("`{name}`")), "modules.md does not list `{name}`");
            let hint = format!(
                "put the lines `{START}{name} -->` and `{END}` in its page, and run `make reference`"
            );
            assert!(all.contains(&name), "the manual has no table for `{name}`: {hint}");
        }
    }

    fn template_row(parameter: &Parameter) -> Vec<String> {
        let default = match &parameter.default {
            None => "required".into(),
            Some(default) if default.is_null() => String::new(),
            Some(default) => {
                let jinja = default.as_text().filter(|text| text.contains("{{"));
                code([jinja.map_or_else(|| default.to_value().to_string(), Into::into)])
            }
        };
        let kind = match &parameter.choices[..] {
            [] => parameter.type_name().into(),
            choices => code(choices.iter().map(ToString::to_string)),
        };
        vec![code([&parameter.name]), kind, default, parameter.description.clone()]
    }

    /// A parameter that is bound to a setting is described on the page of the variables.
    fn template_section((name, signature): &(String, Signature)) -> String {
        let mut section = format!("\n## {name}\n\n{}\n", signature.description);
        let parameters = || signature.parameters.iter();
        let own: Vec<_> =
            parameters().filter(|it| it.setting.is_none()).map(template_row).collect();
        if !own.is_empty() {
            section += &format!("\n{}", table(&["Parameter", "Type", "Default", "Meaning"], own));
        }
        let bound = |it: &Parameter| Some(format!("`{}` (`{}`)", it.name, it.setting?.name));
        let bound: Vec<_> = parameters().filter_map(bound).collect();
        if !bound.is_empty() {
            section += &format!("\nSet by [variables](variables.md): {}.\n", bound.join(", "));
        }
        section
    }

    #[test]
    fn the_page_of_the_variables_is_current() {
        keep_current(&path("docs/reference/variables.md"), &enlist::schema::variables_page());
    }

    #[test]
    fn the_page_of_the_shipped_templates_is_current() {
        let head = "# The shipped task templates\n\n\
            `make reference` writes this page from [templates/](../../templates). A parameter that its caller\n\
            leaves out takes the inventory variable, or else the default. See [Task templates](templates.md).\n";
        let sections: String = template::shipped().unwrap().iter().map(template_section).collect();
        keep_current(&path("docs/reference/shipped-templates.md"), &format!("{head}{sections}"));
    }

    /// Keeps the table that follows `<!-- NAME -->` in `docs/reference/NAME.md` current.
    fn keep_table_current(name: &str, table: &str) {
        let path = path(&format!("docs/reference/{name}.md"));
        let page = std::fs::read_to_string(&path).unwrap();
        let marker = format!("<!-- {name} -->\n");
        let (before, rest) = page.split_once(&marker).unwrap();
        let (_, after) = rest.split_once(END).unwrap();
        keep_current(&path, &format!("{before}{marker}{table}\n{END}{after}"));
    }

    #[test]
    fn the_table_of_limits_is_current() {
        let rows = enlist::limits::table().into_iter().map(Vec::from);
        keep_table_current("limits", &table(&["Area", "What", "At most"], rows));
    }

    #[test]
    fn the_table_of_commands_is_current() {
        let help = Project::new().offline("--help").succeeds().stdout;
        let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let mut rows: Vec<Vec<String>> = Vec::new();
        for line in lines.take_while(|line| !line.is_empty()) {
            match line.strip_prefix("  ").unwrap().split_once(' ').unwrap() {
                // A long description continues on an indented line.
                ("", more) => rows.last_mut().unwrap()[1] += more,
                (name, about) => rows.push(vec![code([name]), about.into()]),
            }
        }
        rows.retain(|row| row[0] != "`help`");
        assert!(rows.iter().any(|row| row[0] == "`scaleup`"), "{help}");
        keep_table_current("commands", &table(&["Command", "What it does"], rows));
    }

    #[test]
    fn the_table_of_doctors_rules_is_current() {
        #[derive(serde::Deserialize)]
        struct Rule {
            id: String,
            cause: String,
        }
        let mut files = glob::glob(path("src/**/doctor/rules.yml").to_str().unwrap()).unwrap();
        let text = std::fs::read_to_string(files.next().unwrap().unwrap()).unwrap();
        let rules = yaml::parse(&Source::new("rules.yml", &text)).unwrap().to_value();
        let rules: Vec<Rule> = serde_json::from_value(rules).unwrap();
        let rows = rules.into_iter().map(|rule| vec![code([rule.id]), rule.cause]);
        keep_table_current("doctor", &table(&["Rule", "Cause"], rows));
    }

    #[test]
    fn the_schemas_are_current() {
        for (name, file) in enlist::schema::files().unwrap().0 {
            keep_current(&path("schemas").join(name), str::from_utf8(&file.bytes).unwrap());
        }
    }

    #[test]
    fn every_parameter_is_described() {
        let mut bare = Vec::new();
        for module in Module::all() {
            let params = module.params.iter().filter(|param| param.about.is_empty());
            bare.extend(params.map(|param| format!("{}.{}", module.name(), param.name())));
        }
        for (name, signature) in template::shipped().unwrap() {
            let params = signature.parameters.iter().filter(|it| it.description.is_empty());
            bare.extend(params.map(|parameter| format!("{name}.{}", parameter.name)));
        }
        assert!(bare.is_empty(), "give these an `about` or a `description`: {bare:?}");
    }
}
