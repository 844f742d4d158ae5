//! Declared settings, as playbooks and templates read them.

mod offline {
    use crate::support::{Project, Ran};

    const CLUSTER: &str = "[control_plane]\ncp1\n[new_nodes]\nn1\n[new_nodes:vars]\n";

    /// Validates the shipped scale-up. The variables start on line 6.
    fn validate(project: &Project, variables: &str) -> Ran {
        project.write("hosts", format!("{CLUSTER}{variables}\n"));
        project.offline("validate -i hosts")
    }

    /// Requires each condition to hold on a host with these variables, given in YAML.
    fn holds(variables: &str, flags: &str, conditions: &[&str]) -> Ran {
        let project = Project::new();
        project.write("hosts.yml", format!("all: {{ hosts: {{ n1: {{ {variables} }} }} }}"));
        let task = serde_json::json!({ "assert": { "that": conditions } });
        project
            .write("site.yml", format!("- {{ hosts: all, gather_facts: false, tasks: [{task}] }}"));
        project.offline(&format!("plan site.yml -i hosts.yml --offline {flags}"))
    }

    #[test]
    fn a_setting_has_its_type_however_it_is_written() {
        let variables = "time_sync: 'no', base_packages: 'tree, jq', min_free_mib: '{{ half * 2 }}', \
                         half: 50, okd_repo_url: ['http://a.test/', 'http://b.test/']";
        let conditions = [
            "enlist_settings.time_sync is false",
            "enlist_settings.base_packages == ['tree', 'jq']",
            "enlist_settings.min_free_mib == 100",
            "enlist_settings.okd_repo_url | length == 2",
            "enlist_settings.probe_patience == 5",
            "enlist_settings.gpu_node is true",
            "hostvars.n1.enlist_settings.min_free_mib == 100",
        ];
        holds(variables, "-e probe_patience=5 -e gpu_node=yes", &conditions).succeeds();
    }

    #[test]
    fn a_default_stands_in_for_a_missing_value_and_is_no_variable_of_the_users() {
        let conditions = [
            "enlist_settings.min_free_mib == 2048 and min_free_mib is undefined",
            "enlist_settings.node_taints == [] and enlist_settings.disable_swap",
            "enlist_settings.node_tcp_ports is undefined",
            "enlist_settings.repo_files_from == ''",
            "enlist_settings.okd_repo_url == ''",
        ];
        let variables = "node_taints: null, disable_swap: '{{ omit }}', okd_repo_url: null";
        holds(variables, "", &conditions).succeeds();
    }

    #[test]
    fn a_misspelt_setting_is_an_error_even_behind_a_default() {
        let ran = holds("", "", &["enlist_settings.node_lables | default({}) == {}"]);
        ran.exits(2).says("site.yml:1").says("did you mean `node_labels`?");
    }

    #[test]
    fn a_wrong_value_is_reported_once_at_its_line() {
        let project = Project::new();
        for (line, message) in [
            ("time_sync=maybe", "`time_sync` must be true or false"),
            ("container_runtime=containrd", "did you mean `containerd`?"),
            ("selinux_state=off", "must be one of enforcing, permissive, disabled"),
            ("docker_settings=debug", "`docker_settings` must be a map"),
            ("cni_bin_dir=bin", "`cni_bin_dir` must be a path"),
            ("dns_servers=tower", "`tower` is not the IP address"),
        ] {
            let ran = validate(&project, line).exits(2).says(message).never_says("(shipped)");
            assert_eq!(ran.stderr.matches("hosts:6").count(), 1, "{ran}");
        }
    }

    #[test]
    fn a_value_may_read_what_the_scale_up_registers_later() {
        let images = "pull_images=\"['r.test/kube-proxy:{{ cluster_info.version }}']\"";
        validate(&Project::new(), images).succeeds();
    }

    #[test]
    fn a_replacement_of_a_shipped_template_may_give_its_variables_another_form() {
        let project = Project::new();
        validate(&project, "time_sync=ntpd").exits(2);
        let task = "debug: { msg: \"{{ time_sync | default('chrony') }}\" }";
        project.write("templates/host-settings/template.yml", format!("tasks: [{{ {task} }}]"));
        validate(&project, "time_sync=ntpd").succeeds();
    }

    #[test]
    fn a_parameter_takes_its_setting_unless_the_caller_gives_it() {
        let project = Project::new();
        project.write("hosts", "n1 probe_patience=7\n");
        project.write(
            "templates/wait/template.yml",
            "params: { patience: { setting: probe_patience }, ports: { setting: node_tcp_ports } }\n\
             tasks: [{ debug: { msg: 'waits {{ patience + 1 }} with {{ ports is none }}' } }]",
        );
        let calls = "[{ use: wait }, { use: wait, with: { patience: '20', ports: 80 } }]";
        project
            .write("site.yml", format!("- {{ hosts: all, gather_facts: false, tasks: {calls} }}"));
        let plan = project.offline("plan site.yml -i hosts --offline --format json").succeeds();
        plan.says("waits 8 with True").says("waits 21 with False");
        let shown = project.offline("templates show wait").succeeds();
        shown.says("patience: int").says("the variable `probe_patience`, or else `30`");
    }
}
