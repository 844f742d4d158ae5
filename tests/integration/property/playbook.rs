//! Random plays. A step that a plan cannot see through casts doubt on all after it, in later plays
//! too. So the first play of a playbook has none, the second may have hard links, and only the last
//! has commands, accounts and failures that stop the host.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::PLAYS;
use super::paths::{ALL, Dice, FILES, FOLDERS, Rng, root};
use super::state::DESCRIBE;

/// What the controller has for `copy` and `template`.
pub const LOCAL_FILES: &[(&str, &str)] = &[
    ("files/a", "k=1\nfrom a file\n"),
    ("files/tree/a", "k=2"),
    ("files/tree/f/a", ""),
    ("templates/b", "# {{ ansible_managed }}\n[s]\nk={{ inventory_hostname }}\n"),
];

pub const END_STATE: &str = "end state";

pub struct Play {
    pub yaml: String,
    /// By the task's name.
    pub traits: HashMap<String, Traits>,
}

#[derive(Default)]
pub struct Traits {
    /// Those that it names, but for the items of its loop.
    pub paths: Vec<String>,
    /// It is not meant to come to rest, as with a command that has no guard.
    pub repeats: bool,
}

struct Maker<'a> {
    dice: &'a mut Rng,
    play: usize,
    root: String,
    /// Conditions on what earlier tasks have registered or set.
    conditions: Vec<String>,
    /// Templates of text that read the same.
    texts: Vec<String>,
    /// Those of the task at hand.
    current: Traits,
    traits: HashMap<String, Traits>,
}

impl Play {
    /// The tasks in `more` go in at random places.
    pub fn random(dice: &mut Rng, play: usize, more: Vec<Value>) -> Self {
        let mut maker = Maker {
            dice,
            play,
            root: root(play),
            conditions: Vec::new(),
            texts: Vec::new(),
            current: Traits::default(),
            traits: HashMap::new(),
        };
        let mut tasks: Vec<Value> = (0..maker.dice.usize(2..9)).map(|_| maker.step()).collect();
        if play == 0 && maker.dice.percent(30) {
            tasks.insert(maker.dice.usize(..tasks.len()), json!({ "meta": "flush_handlers" }));
        }
        for mut task in more {
            task["ignore_errors"] = json!(true);
            tasks.insert(maker.dice.usize(..tasks.len()), task);
        }
        let handlers = ["one", "two"].map(|name| maker.handler(name));
        let paths: Vec<_> = ALL.iter().map(|path| format!("{}/{path}", maker.root)).collect();
        let survey = [
            json!({ "stat": { "path": "{{ item }}" }, "loop": paths, "register": "seen", "ignore_errors": true }),
            json!({ "name": END_STATE, "debug": { "msg": DESCRIBE } }),
        ];
        let list =
            |tasks: &[Value]| tasks.iter().map(|it| format!("    - {it}\n")).collect::<String>();
        let head = |name: String| {
            format!("- name: {name}\n  hosts: all\n  gather_facts: false\n  tasks:\n")
        };
        let yaml = [
            head(format!("play {play}")),
            list(&tasks),
            "  handlers:\n".into(),
            list(&handlers),
            head(format!("survey {play}")),
            list(&survey),
        ];
        Self { yaml: yaml.concat(), traits: maker.traits }
    }
}

impl Maker<'_> {
    fn is_last(&self) -> bool {
        self.play == PLAYS - 1
    }

    fn step(&mut self) -> Value {
        if !self.dice.percent(12) {
            return self.task();
        }
        let mut block = json!({});
        self.maybe_condition(&mut block);
        block["block"] = json!([self.task(), self.task()]);
        if self.dice.bool() {
            block["block"][0]["ignore_errors"] = json!(false);
            block["rescue"] = json!([self.task()]);
            block["always"] = json!([self.task()]);
        }
        block
    }

    fn task(&mut self) -> Value {
        let name = format!("t{}_{}", self.play, self.traits.len());
        let mut task = json!({ "name": name });
        self.maybe_condition(&mut task);
        match self.dice.u32(..100) {
            0..15 => self.read(&mut task, &name),
            15..19 => self.set_fact(&mut task, &name),
            19..34 if self.is_last() => self.command(&mut task, &name),
            34..38 if self.is_last() => self.account(&mut task),
            _ => {
                self.change(&mut task);
                if self.dice.percent(20) {
                    task["register"] = json!(name);
                    // In a block, the task may never run.
                    let test = self.dice.pick(&["changed", "failed"]);
                    self.conditions.push(format!("({name} | default({{}})) is {test}"));
                }
            }
        }
        if self.dice.percent(15) {
            task["notify"] = json!(format!("{} {}", self.dice.pick(&["one", "two"]), self.play));
        }
        task["ignore_errors"] = json!(!self.is_last() || self.dice.percent(85));
        self.traits.insert(name, std::mem::take(&mut self.current));
        task
    }

    fn handler(&mut self, name: &str) -> Value {
        let name = format!("{name} {}", self.play);
        let mut task = json!({ "name": name, "ignore_errors": true });
        self.change(&mut task);
        self.traits.insert(name, std::mem::take(&mut self.current));
        task
    }

    fn maybe_condition(&mut self, task: &mut Value) {
        if !self.conditions.is_empty() && self.dice.percent(40) {
            let condition = &self.conditions[self.dice.usize(..self.conditions.len())];
            task["when"] = json!(format!("{}({condition})", self.dice.pick(&["", "not "])));
        }
    }

    fn path(&mut self, usual: &[&'static str]) -> String {
        let path = self.dice.path(&self.root, usual);
        self.current.paths.push(path.clone());
        path
    }

    /// Sets an argument to one of `values`, this often.
    fn maybe<T: Copy + Into<Value>>(
        &mut self,
        chance: u32,
        args: &mut Value,
        name: &str,
        values: &[T],
    ) {
        if self.dice.percent(chance) {
            args[name] = self.dice.pick(values).into();
        }
    }

    fn read(&mut self, task: &mut Value, name: &str) {
        let path = self.path(FILES);
        task["register"] = json!(name);
        if self.dice.percent(35) {
            task["slurp"] = json!({ "src": path });
            let content = format!("{name}.content | default('') | b64decode");
            self.conditions.push(format!("'k=1' in ({content})"));
            self.texts.push(format!("read: {{{{ {content} }}}}"));
        } else {
            task["stat"] = json!({ "path": path, "follow": self.dice.bool() });
            let flag = self.dice.pick(&["exists", "isreg", "isdir", "islnk", "xusr", "isgid"]);
            self.conditions.push(format!("{name}.stat.{flag} | default(false)"));
            let field = self.dice.pick(&["mode", "checksum", "pw_name", "gid", "lnk_source"]);
            self.conditions
                .push(format!("{name}.stat.isreg | default(false) and {name}.stat.nlink > 1"));
            self.texts.push(format!("{field}: {{{{ {name}.stat.{field} | default('none') }}}}"));
        }
    }

    fn set_fact(&mut self, task: &mut Value, name: &str) {
        let value = self.texts.last().cloned().unwrap_or_else(|| "a fact".into());
        task["set_fact"] = json!({ name: value });
        self.conditions.push(format!("'1' in {name} | default('')"));
        self.texts.push(format!("fact: {{{{ {name} | default('none') }}}}"));
    }

    /// A plan cannot know that a command will fail, so none does.
    fn command(&mut self, task: &mut Value, name: &str) {
        let (path, done) = (self.path(FILES), format!("{}/../{name}", self.root));
        let append = format!("echo k=9 | tee -a {path}");
        let kind = self.dice.u32(..5);
        self.current.repeats = kind >= 2;
        task["shell"] = match kind {
            0 => json!({ "cmd": format!("{append}; touch {done}"), "creates": done }),
            1 => json!({ "cmd": format!("rm -rf {path}"), "removes": path }),
            2 => json!({ "cmd": format!("{append}; true"), "creates": path }),
            3 => json!({ "cmd": format!("{append}; true") }),
            _ => json!({ "cmd": format!("cat {path}; true") }),
        };
        task["register"] = json!(name);
        self.conditions.push(format!("'k=' in {name}.stdout | default('')"));
    }

    fn account(&mut self, task: &mut Value) {
        let (module, name) = self.dice.pick(&[("user", "tester"), ("group", "testers")]);
        let mut args = json!({ "name": name });
        if self.dice.percent(15) {
            args["state"] = json!("absent");
        } else if module == "user" {
            self.maybe(40, &mut args, "groups", &["ops", "guest,ops", "testers"]);
            self.maybe(40, &mut args, "shell", &["/bin/sh", "/bin/bash"]);
            self.maybe(30, &mut args, "uid", &[4242, 4300]);
        } else {
            self.maybe(40, &mut args, "gid", &[4242, 4300]);
        }
        task[module] = args;
    }

    fn change(&mut self, task: &mut Value) {
        let (module, usual, mut args) = match self.dice.u32(..100) {
            0..36 => self.file(),
            36..56 => self.copy(),
            56..62 => ("template", FILES, json!({ "src": "b", "follow": self.dice.bool() })),
            62..76 => ("lineinfile", FILES, self.lineinfile()),
            76..85 => ("blockinfile", FILES, self.blockinfile()),
            85..91 => {
                let (regexp, replace) =
                    self.dice.pick(&[(r"^k=[12]", "k=3"), (r"^(j) = ", r"\1="), ("plain\n", "")]);
                ("replace", FILES, json!({ "regexp": regexp, "replace": replace }))
            }
            _ => ("ini_file", FILES, self.ini_file()),
        };
        args["dest"] = if self.dice.percent(15) {
            task["loop"] =
                (0..self.dice.usize(..4)).map(|_| self.dice.path(&self.root, usual)).collect();
            json!("{{ item }}")
        } else {
            json!(self.path(usual))
        };
        let octal = self.dice.octal_mode();
        self.maybe(
            30,
            &mut args,
            "mode",
            &[octal, octal, octal, "u=rw,go=r", "g+w", "a+X", "o-r", "g+s"],
        );
        let known = if self.is_last() { 4 } else { 3 };
        self.maybe(20, &mut args, "owner", &["root", "ops", "4242", "tester"][..known]);
        self.maybe(20, &mut args, "group", &["root", "guest", "4242", "testers"][..known]);
        if module != "file" {
            self.maybe(8, &mut args, "backup", &[true]);
        }
        task[module] = args;
    }

    fn file(&mut self) -> (&'static str, &'static [&'static str], Value) {
        let (usual, mut args) = match self.dice.u32(..if self.play > 0 { 8 } else { 7 }) {
            0 => (ALL, json!({ "state": "absent" })),
            1 => (FOLDERS, json!({ "state": "directory", "recurse": self.dice.bool() })),
            2 => (FILES, json!({ "state": "file" })),
            3 => (ALL, json!({})),
            4 => {
                let time = self.dice.pick(&["now", "preserve"]);
                self.current.repeats = time == "now";
                (FILES, json!({ "state": "touch", "access_time": time, "modification_time": time }))
            }
            5 | 6 => (ALL, json!({ "state": "link", "src": self.dice.link_target(&self.root) })),
            _ => (FILES, json!({ "state": "hard", "src": self.path(FILES) })),
        };
        self.maybe(70, &mut args, "force", &[true]);
        self.maybe(25, &mut args, "follow", &[false]);
        ("file", usual, args)
    }

    fn copy(&mut self) -> (&'static str, &'static [&'static str], Value) {
        let slash = self.dice.pick(&["", "/"]);
        let (usual, mut args) = match self.dice.u32(..9) {
            0 | 1 if !self.texts.is_empty() => {
                self.current.repeats = true;
                (FILES, json!({ "content": self.texts[self.dice.usize(..self.texts.len())] }))
            }
            0..4 => (FILES, json!({ "content": self.dice.text() })),
            4 => (ALL, json!({ "src": "a" })),
            5 => (FOLDERS, json!({ "src": format!("tree{slash}") })),
            6 => (FOLDERS, json!({ "src": self.path(FOLDERS) + slash, "remote_src": true })),
            _ => (FILES, json!({ "src": self.path(FILES), "remote_src": true })),
        };
        self.maybe(40, &mut args, "follow", &[true]);
        self.maybe(10, &mut args, "force", &[false]);
        self.maybe(10, &mut args, "directory_mode", &["0750", "2775"]);
        ("copy", usual, args)
    }

    fn lineinfile(&mut self) -> Value {
        let line = self.dice.pick(&["k=1", "k=2", "k=é"]);
        let mut args = match self.dice.u32(..6) {
            0 => return json!({ "regexp": "^k=", "state": "absent" }),
            1 => return json!({ "line": line, "state": "absent" }),
            2 => return json!({ "regexp": r"^(k)=\d", "line": r"\1=7", "backrefs": true }),
            3 => json!({ "line": line, "regexp": "^(# )?k=" }),
            4 => json!({ "line": line, "search_string": "k=" }),
            _ => json!({ "line": line }),
        };
        self.maybe(20, &mut args, "firstmatch", &[true]);
        self.insertion(args)
    }

    fn blockinfile(&mut self) -> Value {
        let mut args = json!({ "block": self.dice.pick(&["one", "k=1\ntwo\n", "old", ""]) });
        self.maybe(20, &mut args, "prepend_newline", &[true]);
        self.maybe(20, &mut args, "append_newline", &[true]);
        self.maybe(15, &mut args, "state", &["absent"]);
        self.insertion(args)
    }

    fn insertion(&mut self, mut args: Value) -> Value {
        let (side, edge) = self.dice.pick(&[("insertafter", "EOF"), ("insertbefore", "BOF")]);
        self.maybe(40, &mut args, side, &[edge, r"^\[s\]", "plain"]);
        self.maybe(60, &mut args, "create", &[true]);
        args
    }

    fn ini_file(&mut self) -> Value {
        let mut args =
            json!({ "option": self.dice.pick(&["k", "j"]), "value": self.dice.pick(&["1", "5"]) });
        self.maybe(75, &mut args, "section", &["s", "t"]);
        self.maybe(20, &mut args, "state", &["absent"]);
        self.maybe(20, &mut args, "exclusive", &[false]);
        self.maybe(30, &mut args, "no_extra_spaces", &[true]);
        args
    }
}
