//! Jinja, variables and lookups.

use crate::support::Project;

fn showing(project: &Project, template: &str) -> &'static str {
    project.task(&format!("debug: {{msg: {}}}", serde_json::Value::from(template)))
}

/// `v0`, and then each of `count` more in terms of the one before, which `definition` calls `PREV`.
fn chain(project: &Project, first: &str, count: usize, definition: &str) {
    let line =
        |at: usize| format!("v{at}: {}\n", definition.replace("PREV", &format!("v{}", at - 1)));
    let rest: String = (1..=count).map(line).collect();
    project.write("group_vars/all.yml", format!("v0: {first}\n{rest}"));
}

mod offline {
    use enlist::limits::VARIABLE_NESTING;

    use super::super::nested;
    use super::*;

    const STEPS: &str = "5,000,000 steps";

    #[test]
    fn a_template_that_grows_without_end_is_refused() {
        let doubled = |wrap: &str| {
            format!(
                "{{% set a = [1] %}}{}{{{{ a == a }}}}",
                format!("{{% set a = {wrap} %}}").repeat(99)
            )
        };
        let each_turn = |step: &str| {
            format!(
                "{{% set ns = namespace(x='ab') %}}{{% for i in range(99999) %}}\
                 {{% set ns.x = {step} %}}{{% endfor %}}"
            )
        };
        let project = Project::with_a_host();
        for (template, limit) in [
            ("{{ range(100001) | length }}", "100,000"),
            ("{{ 'x' * 10**12 }}", STEPS),
            ("{{ [1] * 10**12 }}", "64 MiB"),
            ("{{ 'x' * 2**25 }}", "16 MiB"),
            ("{{ '%999999999999d' % 1 }}", STEPS),
            ("{{ '{:999999999999}'.format(1) }}", "64 MiB"),
            ("{{ ('{0}' * 10**5).format('x' * 10**6) }}", "64 MiB"),
            ("{{ ('x' * 10**5) | replace('x', 'y' * 10**5) }}", STEPS),
            ("{{ ('x' * 10**7).split('x') }}", "1,000,000 items"),
            ("{{ ''.join(['x' * 10**6] * 10**5) }}", "64 MiB"),
            ("{{ (['x' * 10**6] * 10**5) | upper }}", "limit"),
            ("{{ range(9999) | product(range(9999)) }}", "1,000,000 items"),
            ("{{ range(999) | zip(*([range(999)] * 9999)) }}", "limit"),
            ("{{ [1] | batch(10**12, 0) }}", "limit"),
            ("{{ [1] | slice(10**12) }}", "limit"),
            (r"{{ ('x' * 10**5) | regex_replace('.+', '\g<0>' * 10**5) }}", "64 MiB"),
            (r"{{ ('a' * 50) is match('(a*)*\1b') }}", "1,000,000 backtracking steps"),
            ("{{ 'a' is match('a' * 2**21) }}", "1 MiB"),
            ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "150"),
            (&format!("{{{{ {} }}}}", nested(9999, "")), "limit of 200"),
            (&doubled("[a, a, 'x' * 9999]"), "64 MiB"),
            (&doubled("dict(a=a, b=a, c='x' * 9999)"), "64 MiB"),
            (&each_turn("ns.x ~ ns.x"), "limit"),
            (&each_turn("[ns.x]"), "128"),
            (&each_turn("namespace(a=ns.x)"), "cannot contain a namespace"),
            (&each_turn("loop"), "cannot contain a namespace"),
            ("{{ query('nested', range(999), range(999)) }}", "100000 items"),
            ("{{ query('nested', ['x' * 10**6], range(99999)) }}", "64 MiB"),
            ("{{ query('subelements', [{'a': 'x' * 10**6, 'b': range(9999)}], 'b') }}", "64 MiB"),
            ("{{ query('sequence', 'count=99999 format=%999999d') }}", "64 MiB"),
        ] {
            project.refuses(showing(&project, template), ["play.yml", limit]);
        }
        for (repeat, limit) in [
            ("with_sequence: count=100001", "100000 items"),
            ("with_nested: ['{{ range(999) }}', '{{ range(999) }}']", "100000 items"),
            ("loop: \"{{ ['x' * 9999] * 999 }}\", loop_control: {extended: true}", "64 MiB"),
        ] {
            project
                .refuses(project.task(&format!("{{debug: {{}}, {repeat}}}")), ["play.yml", limit]);
        }
    }

    #[test]
    fn what_is_just_inside_a_limit_renders() {
        let project = Project::with_a_host();
        for that in [
            "range(100000) | length == 100000",
            "('x' * 2**26) | length == 2**26",
            "('x,' * 999999).split(',') | length == 1000000",
            "query('nested', range(100), range(100)) | last == [99, 99]",
        ] {
            project.capped(project.task(&format!("assert: {{that: \"{that}\"}}"))).succeeds();
        }
    }

    #[test]
    fn variables_cannot_multiply_a_template_s_memory() {
        let project = Project::with_a_host();
        chain(&project, "\"{{ 'x' * 99999 }}\"", 30, &format!("[{}]", "'{{ PREV }}',".repeat(9)));
        project.refuses(showing(&project, "{{ v30 }}"), ["all.yml", "64 MiB"]);
        chain(&project, "1", 30, "\"{% set a = 'x' * 90000000 %}{{ PREV }}\"");
        project.refuses(showing(&project, "{{ v30 }}"), ["all.yml", STEPS]);
        project.write("hosts", "n[1:999]");
        chain(&project, "[\"{{ 'x' * 9000000 }}\"]", 0, "");
        let all = showing(&project, "{{ groups.all | map('extract', hostvars, 'v0') | length }}");
        project.refuses(&format!("{all} --limit n1"), ["all.yml", "512 MiB"]);
    }

    #[test]
    fn every_kind_of_nesting_at_once_fits_the_stack() {
        let project = Project::with_a_host();
        let deep =
            "\"{% macro f(n) %}{{ f(n - 1) if n else PREV | length }}{% endmacro %}{{ f(20) }}\"";
        let definition = nested(98, deep);
        chain(&project, "[1]", VARIABLE_NESTING, &definition);
        let last = |at: usize| showing(&project, &format!("{{{{ v{at} | length }}}}"));
        project.capped(last(VARIABLE_NESTING - 1)).succeeds();
        project.refuses(last(VARIABLE_NESTING), ["all.yml", "40 nested variables"]);
    }
}

mod slow {
    use super::*;

    #[test]
    fn work_is_limited_in_a_template_and_across_its_variables() {
        let project = Project::with_a_host();
        let loops =
            "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
        project.refuses(showing(&project, loops), ["play.yml", "5,000,000 steps"]);
        let costly = "\"{{ ('x' * 60000000) is string }}\"";
        chain(&project, costly, 9, &format!("[{}]", "'{{ PREV | string | length }}',".repeat(9)));
        project.refuses(showing(&project, "{{ v9 }}"), ["all.yml", "200,000,000 steps"]);
    }
}
