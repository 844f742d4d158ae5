//! Flags and drop-ins that the kubelet would refuse, or that override what the join gives it.

use super::kubelet_flags::{Verdict, judge};
use super::{Fault, Handling, Kind, Stage, Wanted, runtime};
use crate::host::config_files::ConfigFile;
use crate::host::files::{Follow, RemotePath};
use crate::host::units::{Flag, ServiceFiles, UnitName, Word};
use crate::host::{Halt, View};
use crate::kube::distribution::{Distribution, Layout};
use crate::kube::version::Version;
use crate::remote::Script;
use crate::sh;
use crate::source::{Source, yaml};

const REFUSED: Kind =
    Kind { id: "kubelet-flag", cause: "The kubelet is given a flag with which it does not start." };
const OVERRIDDEN: Kind = Kind {
    id: "kubelet-override",
    cause: "A file left on the host overrides how the kubelet is started.",
};
const SHADOWED: Kind = Kind {
    id: "stray-kubeadm",
    cause: "A kubeadm of another version comes before the package's on the PATH.",
};

const PROGRAM: &str = "/usr/bin/kubelet";
/// Stands for the flags that the join will write.
const JOIN_MARKER: &str = "flags-of-the-join";
const DEBIAN_MARKER: &str = "/etc/debian_version";
const SITE_FILES: [&str; 2] = ["/etc/default/kubelet", "/etc/sysconfig/kubelet"];
const PACKAGED_DROP_IN: &str = "10-kubeadm.conf";

/// How the unit of Kubernetes's own packages starts the kubelet.
struct Packaged {
    unit: UnitName,
    flags: [(&'static str, &'static str); 3],
    /// The join writes this file, whatever it had before.
    join_flags: &'static str,
}

impl Packaged {
    fn of(layout: &Layout) -> Option<Self> {
        Some(Self {
            unit: UnitName::parse(layout.kubelet_unit).ok()?,
            flags: [
                ("bootstrap-kubeconfig", layout.bootstrap_kubeconfig),
                ("kubeconfig", layout.kubelet_kubeconfig),
                ("config", layout.kubelet_config),
            ],
            join_flags: layout.kubelet_flags_file?,
        })
    }

    /// Debian's path is this one without `/usr`.
    fn drop_in(&self) -> String {
        format!("/usr/lib/systemd/system/{}.d/{PACKAGED_DROP_IN}", self.unit.as_str())
    }
}

/// These replace what the cluster sets for all its kubelets, which a site may well intend.
const CLUSTER_WIDE: [&str; 8] = [
    "cluster-dns",
    "cluster-domain",
    "client-ca-file",
    "pod-manifest-path",
    "resolv-conf",
    "config-dir",
    "root-dir",
    "cert-dir",
];

const INVENTORY: &str = "kubelet_extra_args";
const CORRECT: &str = "Correct or remove the flag.";
const REMOVE: &str =
    "Remove the flag from that file. A flag that you need belongs in `kubelet_extra_args`.";

pub(super) fn find(host: &View<'_>, wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    let packaged = match wanted.layout() {
        Some(layout) => Packaged::of(layout),
        None => Distribution::layouts().find_map(Packaged::of),
    };
    let Some(packaged @ Packaged { unit, join_flags, .. }) = &packaged else {
        return Ok(Vec::new());
    };
    let known = [SITE_FILES[0], SITE_FILES[1], *join_flags, DEBIAN_MARKER];
    let files = host.config_files(sh!(ServiceFiles::patterns(unit), Script::words(known)));
    let (socket, stray) = (runtime::socket(host, wanted), stray_kubeadm(host, wanted));
    let mut files = files?;
    if !wanted.is_working_node() {
        add_what_the_join_brings(&mut files, packaged);
    }
    let service = ServiceFiles::parse(unit, &files);
    files.extend(service.read_environment(host, &known)?);
    let command = service.command(&files);
    let mut faults = match wanted.is_working_node() {
        true => Vec::new(),
        false => before_the_join(packaged, &service, &files, wanted, &socket?),
    };
    if wanted.is_set_up() && faults.iter().all(|fault| fault.handling != Handling::Refusal) {
        faults.extend(ask_the_kubelet(host, packaged, &command, wanted)?);
    }
    let flags = Flag::all(&command);
    faults.extend(
        Halt::all([invalid_drop_ins(host, &flags), missing_paths(host, &flags, wanted)])?.concat(),
    );
    faults.extend(stray?);
    Ok(faults)
}

/// The kubelet exits if one of these is missing. A hook may still bring what the inventory names.
fn missing_paths(host: &View<'_>, flags: &[Flag], wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    const READ_AT_START: [&str; 5] = [
        "config-dir",
        "image-credential-provider-bin-dir",
        "image-credential-provider-config",
        "tls-cert-file",
        "tls-private-key-file",
    ];
    let missing = |name: &str| {
        let given = wanted.kubelet_arguments.get(name).filter(|_| wanted.stage == Stage::Prepared);
        let own = flags
            .iter()
            .rfind(|flag| flag.name == name)
            .and_then(|it| Some((it.value.as_ref()?, it.file.as_str())));
        let Some((path, file)) = own.or(given.map(|path| (path, INVENTORY))) else {
            return Ok(None);
        };
        let Ok(remote) = RemotePath::parse(path) else { return Ok(None) };
        Ok(host.find(&remote, Follow::Yes)?.entry.is_none().then(|| {
            let evidence = format!("the flag `{name}` names {path}, which does not exist");
            REFUSED.refusal(file, evidence, "Remove the flag, or put that in place.")
        }))
    };
    Ok(Halt::all(READ_AT_START.map(missing))?.into_iter().flatten().collect())
}

/// The kubelet reads every `.conf` file in its `--config-dir`, and exits if one is not valid.
fn invalid_drop_ins(host: &View<'_>, flags: &[Flag]) -> Result<Vec<Fault>, Halt> {
    let folder =
        flags.iter().rfind(|flag| flag.name == "config-dir").and_then(|it| it.value.as_ref());
    let Some(folder) = folder.filter(|it| !it.is_empty()) else { return Ok(Vec::new()) };
    let is_invalid = |file: &&ConfigFile| {
        let config = yaml::parse(&Source::new(&file.path, &file.text));
        !config.is_ok_and(|config| config.to_value()["kind"] == "KubeletConfiguration")
    };
    let fault = |file: &ConfigFile| {
        REFUSED.refusal(
            &file.path,
            "it is in the kubelet's --config-dir, and is not a valid KubeletConfiguration",
            "Correct the file, or move it away.",
        )
    };
    Ok(host.config_files(sh!(folder, "/*.conf"))?.iter().filter(is_invalid).map(fault).collect())
}

/// Adds the drop-in of kubeadm's package, which a file of the same name on the host hides.
fn add_what_the_join_brings(files: &mut Vec<ConfigFile>, packaged: &Packaged) {
    let join_flags = packaged.join_flags;
    let is_debian = files.iter().any(|file| file.path == DEBIAN_MARKER);
    let site_file = SITE_FILES[usize::from(!is_debian)];
    let [bootstrap, own, config] = packaged.flags.map(|(name, path)| format!("--{name}={path}"));
    let drop_in = format!(
        "[Service]\nEnvironment=\"KUBELET_KUBECONFIG_ARGS={bootstrap} {own}\" KUBELET_CONFIG_ARGS={config}\n\
         EnvironmentFile=-{join_flags}\nEnvironmentFile=-{site_file}\n\
         ExecStart={PROGRAM} $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS\n"
    );
    files.retain(|file| file.path != join_flags);
    files.push(ConfigFile::new(join_flags, format!("KUBELET_KUBEADM_ARGS=--{JOIN_MARKER}=")));
    files.push(ConfigFile::new(packaged.drop_in(), drop_in));
}

fn before_the_join(
    packaged: &Packaged,
    service: &ServiceFiles,
    files: &[ConfigFile],
    wanted: &Wanted,
    socket: &str,
) -> Vec<Fault> {
    let command = service.command(files);
    let flags = Flag::all(&command);
    let mut faults = Vec::from_iter(broken_command(packaged, service, files, &command, &flags));
    for Word { text: path, file } in &service.environment_files {
        if !path.starts_with('-') && files.iter().all(|it| it.path != *path) {
            let evidence = format!("it needs the environment file {path}, which does not exist");
            faults.push(OVERRIDDEN.refusal(
                file,
                evidence,
                "Remove that line, or move the file away.",
            ));
        }
    }
    let joins_place = flags.iter().position(|flag| flag.name == JOIN_MARKER).unwrap_or_default();
    for (place, flag) in flags.iter().enumerate().filter(|(_, flag)| flag.name != JOIN_MARKER) {
        let Flag { name, file, .. } = flag;
        match wanted.version().map(|Version(_, minor, _)| (minor, judge(flag, minor))) {
            Some((minor, Verdict::Refused(why))) => {
                faults.push(REFUSED.refusal(
                    file,
                    format!("the kubelet of Kubernetes 1.{minor} {why}"),
                    REMOVE,
                ));
            }
            Some((_, Verdict::Unknown)) if wanted.stage == Stage::Preflight => {
                let evidence =
                    format!("--{name} can be checked only once the kubelet is installed");
                faults.push(REFUSED.warning(
                    file,
                    evidence,
                    "Remove the flag if it is left from another cluster.",
                ));
            }
            _ => faults.extend(overriding(flag, place > joins_place, wanted, socket)),
        }
    }
    for (name, value) in &wanted.kubelet_arguments {
        let flag = Flag {
            name: name.replace('_', "-"),
            value: Some(value.clone()),
            file: INVENTORY.into(),
        };
        if let Some(Version(_, minor, _)) = wanted.version()
            && let Verdict::Refused(why) = judge(&flag, minor)
        {
            faults.push(REFUSED.refusal(
                INVENTORY,
                format!("the kubelet of Kubernetes 1.{minor} {why}"),
                CORRECT,
            ));
        }
    }
    faults
}

/// Finds a unit that does not start the package's kubelet with the join's files.
fn broken_command(
    packaged: &Packaged,
    service: &ServiceFiles,
    files: &[ConfigFile],
    command: &[Word],
    flags: &[Flag],
) -> Option<Fault> {
    let join_flags = packaged.join_flags;
    let last = |name: &str| flags.iter().rfind(|flag| flag.name == name);
    let is_drop_in =
        |file: &&ConfigFile| file.path.contains(".service.d/") && file.name() == PACKAGED_DROP_IN;
    let shadow = files.iter().find(is_drop_in).map(|file| file.path.as_str());
    // A drop-in can also empty a variable that the package's command relies on.
    let has_emptied = |file: &&ConfigFile| {
        !is_drop_in(file)
            && file.path != join_flags
            && ["KUBELET_KUBE", "KUBELET_CONFIG", "Environment=\n", "EnvironmentFile=\n"]
                .iter()
                .any(|it| file.text.contains(it))
    };
    let custom = service.start_file().filter(|file| !packaged.drop_in().ends_with(file));
    let emptier = files.iter().find(has_emptied).map(|file| file.path.as_str());
    let file = custom.filter(|it| it.contains(".service.d/")).or(emptier).or(shadow)?;
    let refusal = |file: &str, evidence: String| {
        let fix = "Undo that, or move the file away, and run `systemctl daemon-reload`.";
        Some(OVERRIDDEN.refusal(file, evidence, fix))
    };
    if !command.iter().any(|word| [PROGRAM, "/bin/kubelet"].contains(&word.text.as_str())) {
        let program = command.first().map_or("nothing", |word| &word.text);
        return refusal(file, format!("it has the service run {program} in place of {PROGRAM}"));
    }
    for (name, path) in packaged.flags {
        match last(name) {
            Some(flag) if flag.value.as_deref() == Some(path) => {}
            Some(flag) => {
                return refusal(
                    &flag.file,
                    format!("it replaces --{name}={path}, which the join needs"),
                );
            }
            None => {
                return refusal(
                    file,
                    format!("it leaves out --{name}={path}, which the join needs"),
                );
            }
        }
    }
    last(JOIN_MARKER)
        .map_or_else(|| refusal(file, format!("it leaves out the flags in {join_flags}")), |_| None)
}

/// Of two flags with one name, the later wins. Any flag wins over the cluster's configuration.
fn overriding(flag: &Flag, follows_the_join: bool, wanted: &Wanted, socket: &str) -> Option<Fault> {
    let (name, value) = (flag.name.as_str(), flag.value.as_deref().unwrap_or("true"));
    let refusal = |what: String| {
        Some(OVERRIDDEN.refusal(&flag.file, format!("--{name}={value} {what}"), REMOVE))
    };
    let warning = |what: &str| {
        let evidence = format!("--{name}={value} {what}");
        Some(OVERRIDDEN.warning(
            &flag.file,
            evidence,
            "Remove the flag if it is left from another cluster.",
        ))
    };
    match (name, wanted.kubelet_arguments.get(name)) {
        // The kubelet adds up the values of these.
        ("node-labels" | "feature-gates", _) => None,
        (_, Some(given)) if follows_the_join && given != value => {
            refusal(format!("overrides the inventory's {given}"))
        }
        (_, Some(_)) => None,
        ("hostname-override", _) if !value.eq_ignore_ascii_case(&wanted.name) => {
            refusal(format!("gives the node another name than {}", wanted.name))
        }
        ("container-runtime-endpoint" | "image-service-endpoint", _)
            if !runtime::is_same_socket(value, socket) =>
        {
            refusal(format!("names another runtime than {socket}"))
        }
        ("cgroup-driver", _) => {
            let driver = wanted.cgroup_driver().filter(|driver| *driver != value)?;
            refusal(format!("overrides the cluster's {driver}"))
        }
        ("register-with-taints", _) => {
            refusal("replaces the taints that keep pods off an unproven node".into())
        }
        ("register-node", _) if value == "false" => {
            refusal("keeps the node from registering".into())
        }
        ("node-ip", _) if value.split(',').any(|it| is_foreign_address(it, wanted)) => {
            refusal("is not an address of this host".into())
        }
        ("address", _)
            if !value.parse().is_ok_and(|it: std::net::IpAddr| !it.is_loopback())
                || is_foreign_address(value, wanted) =>
        {
            refusal("keeps the API server from reaching the kubelet".into())
        }
        ("enable-server" | "enable-debugging-handlers", _) if value == "false" => {
            refusal("keeps the API server from reading the pods' logs".into())
        }
        ("anonymous-auth", _) if value == "true" => warning("opens the kubelet to anyone"),
        ("authorization-mode", _) if value == "AlwaysAllow" => {
            warning("opens the kubelet to anyone")
        }
        ("provider-id", _) => warning("may name another machine"),
        _ if CLUSTER_WIDE.contains(&name) => warning("overrides the cluster's setting"),
        _ => None,
    }
}

fn is_foreign_address(text: &str, wanted: &Wanted) -> bool {
    let Ok(address) = text.parse::<std::net::IpAddr>() else { return true };
    !address.is_unspecified() && !wanted.addresses.iter().any(|own| own.parse() == Ok(address))
}

/// The kubelet checks its flags before it reads its configuration, so with one that cannot exist it
/// judges them and exits. It is asked about each file's flags apart, to name the file.
fn ask_the_kubelet(
    host: &View<'_>,
    packaged: &Packaged,
    command: &[Word],
    wanted: &Wanted,
) -> Result<Vec<Fault>, Halt> {
    let Some((program, words)) =
        command.split_first().filter(|(it, _)| it.text.ends_with("/kubelet"))
    else {
        return Ok(Vec::new());
    };
    let is_usual = |word: &&Word| {
        let is_packaged = |(name, path): &(&str, &str)| word.text == format!("--{name}={path}");
        word.text.contains(JOIN_MARKER) || packaged.flags.iter().any(is_packaged)
    };
    let mut by_file = indexmap::IndexMap::<&str, Vec<String>>::new();
    for word in words.iter().filter(|word| !is_usual(word)) {
        by_file.entry(&word.file).or_default().push(word.text.clone());
    }
    if !wanted.is_node {
        let given = wanted.kubelet_arguments.iter().filter(|(name, _)| *name != "node-ip");
        by_file.insert(INVENTORY, given.map(|(name, value)| format!("--{name}={value}")).collect());
    }
    by_file.retain(|_, words| !words.is_empty());
    let ask = |(file, words): (&&str, &Vec<String>)| {
        // A last flag that lacks its value would swallow one of the two, and a kubelet would start.
        let script = sh!(
            "exec timeout 30 ",
            program.text,
            " ",
            Script::words(words),
            " --config=/dev/null/none --config=/dev/null/none"
        );
        let complaint = complaint(&host.query(script)?.error_text());
        Ok(complaint.map(|why| REFUSED.refusal(*file, format!("the kubelet says: {why}"), CORRECT)))
    };
    Ok(Halt::all(by_file.iter().map(ask))?.into_iter().flatten().collect())
}

/// Returns what a kubelet has said against its flags.
pub fn complaint(stderr: &str) -> Option<String> {
    let signs = [
        "failed to parse kubelet flag",
        "failed to set feature gates",
        "failed to validate kubelet flags",
        "unknown command",
    ];
    let start = signs.iter().find_map(|sign| stderr.find(sign))?;
    Some(stderr[start..].lines().next()?.trim_end_matches('"').replace("\\\"", "\""))
}

/// kubespray leaves its programs in /usr/local/bin.
fn stray_kubeadm(host: &View<'_>, wanted: &Wanted) -> Result<Option<Fault>, Halt> {
    let Some(Version(_, minor, _)) = wanted.version().filter(|_| !wanted.is_set_up()) else {
        return Ok(None);
    };
    let output = host.query(sh! {
        "file=$(command -v kubeadm) && [ ! \"$file\" -ef /usr/bin/kubeadm ] && ",
        "echo \"$file\" && exec timeout 30 \"$file\" version -o short",
    })?;
    let output = output.text();
    let found =
        output.split_once('\n').and_then(|(file, rest)| Some((file, Version::parse(rest.trim())?)));
    Ok(found.filter(|(_, own)| own.1 != minor).map(|(file, own)| {
        let evidence =
            format!("it is version {own}, and the join would run it for a cluster of 1.{minor}");
        SHADOWED.refusal(file, evidence, "Move it away, with any kubelet beside it.")
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFAULTS: &str = "/etc/default/kubelet";
    const DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/20-old.conf";

    fn found(version: &str, file: &str, text: &str) -> Vec<Fault> {
        let mut files = vec![ConfigFile::new(file, text), ConfigFile::new(DEBIAN_MARKER, "")];
        let packaged = Distribution::layouts().find_map(Packaged::of).unwrap();
        add_what_the_join_brings(&mut files, &packaged);
        let wanted = Wanted {
            kubelet_arguments: [("max-pods".into(), "50".into())].into(),
            addresses: vec!["10.0.0.1".into()],
            ..Wanted::example(version)
        };
        let service = ServiceFiles::parse(&packaged.unit, &files);
        before_the_join(&packaged, &service, &files, &wanted, "/run/containerd/containerd.sock")
    }

    #[track_caller]
    fn assert_refused(file: &str, text: &str, evidence: &str) {
        let found = found("1.34.3", file, text);
        let is_it = |it: &Fault| {
            it.handling == Handling::Refusal && it.file == file && it.evidence.contains(evidence)
        };
        assert!(matches!(&found[..], [it] if is_it(it)), "{text}: {found:?}");
    }

    #[test]
    fn a_flag_that_is_gone_or_overrides_ours_is_refused_with_its_file() {
        for (flag, evidence) in [
            ("--container-runtime=docker", "1.34 no longer has --container-runtime"),
            ("--network_plugin cni", "no longer has --network-plugin"),
            ("--max-pod=3", "has no flag --max-pod"),
            ("--feature-gates=A=true,IPv6DualStack=true", "IPv6DualStack"),
            ("--node-labels=a=b,node-role.kubernetes.io/worker=", "may not set the label"),
            ("--cloud-provider=aws", "knows only `external`"),
            ("--cgroup-driver=cgroupfs", "overrides the cluster's systemd"),
            ("--hostname-override=old", "another name than n1"),
            ("--container-runtime-endpoint=unix:///run/cri-dockerd.sock", "another runtime"),
            ("--register-with-taints=a=b:NoSchedule", "replaces the taints"),
            ("--node-ip=10.0.0.9", "not an address of this host"),
            ("--address=127.0.0.1", "from reaching the kubelet"),
            ("--max-pods=9", "overrides the inventory's 50"),
            ("--config=/etc/old.yaml", "replaces --config="),
        ] {
            assert_refused(DEFAULTS, &format!("KUBELET_EXTRA_ARGS=-v 2 {flag}"), evidence);
            assert_refused(
                DROP_IN,
                &format!("[Service]\nEnvironment=\"KUBELET_EXTRA_ARGS={flag}\""),
                evidence,
            );
        }
    }

    #[test]
    fn a_drop_in_that_changes_the_command_is_refused() {
        let shadow = "/etc/systemd/system/kubelet.service.d/10-kubeadm.conf";
        for (file, text, evidence) in [
            (
                DROP_IN,
                "ExecStart=\nExecStart=/opt/bin/kubelet $KUBELET_CONFIG_ARGS",
                "run /opt/bin/kubelet",
            ),
            (
                DROP_IN,
                "ExecStart=\nExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS",
                "flags in",
            ),
            (DROP_IN, "Environment=KUBELET_CONFIG_ARGS=", "leaves out --config="),
            (DROP_IN, "EnvironmentFile=/etc/gone", "/etc/gone, which does not exist"),
            (shadow, "ExecStart=\nExecStart=/usr/bin/kubelet", "leaves out --bootstrap-kubeconfig"),
        ] {
            assert_refused(file, &format!("[Service]\n{text}\n"), evidence);
        }
    }

    #[test]
    fn what_is_harmless_or_not_in_force_is_no_fault() {
        let harmless = "KUBELET_EXTRA_ARGS='--max-pods=50 --node-ip 10.0.0.1 --hostname-override=N1 -v2 \
            --container-runtime-endpoint=unix:///var/run/containerd/containerd.sock --cgroup-driver=systemd'";
        for (version, file, text) in [
            ("1.34.3", DEFAULTS, harmless),
            ("1.26.0", DEFAULTS, "KUBELET_EXTRA_ARGS=--container-runtime=remote"),
            (
                "1.34.3",
                DEFAULTS,
                "#KUBELET_EXTRA_ARGS=--network-plugin=cni\nOTHER=--network-plugin=cni",
            ),
            ("1.34.3", "/etc/sysconfig/kubelet", "KUBELET_EXTRA_ARGS=--network-plugin=cni"),
            (
                "1.34.3",
                "/var/lib/kubelet/kubeadm-flags.env",
                "KUBELET_KUBEADM_ARGS=--network-plugin=cni",
            ),
            (
                "1.34.3",
                "/etc/systemd/system/kubelet.service",
                "[Service]\nExecStart=/usr/local/bin/kubelet",
            ),
        ] {
            let found = found(version, file, text);
            assert!(found.is_empty(), "{text}: {found:?}");
        }
        let newer = found("1.40.0", DEFAULTS, "KUBELET_EXTRA_ARGS=--new-flag");
        assert!(matches!(&newer[..], [it] if it.handling == Handling::Warning), "{newer:?}");
    }
}
