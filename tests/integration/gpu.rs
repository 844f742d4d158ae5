//! GPU nodes, with stand-ins for NVIDIA's programs. No real GPU is used.

mod slow {
    use serde_json::json;

    use crate::support::Lab;

    /// A package whose runtime notes its use and hands over to runc.
    const TOOLKIT: &str = r#"cd /srv; mkdir -p toolkit/DEBIAN toolkit/usr/bin repo
printf '#!/bin/sh\n: >/run/nvidia-runtime-used\nexec runc "$@"\n' >toolkit/usr/bin/nvidia-container-runtime
chmod +x toolkit/usr/bin/*
printf 'Package: nvidia-container-toolkit\nVersion: 1\nArchitecture: all\nMaintainer: Lab <lab@example.test>\nDescription: a stand-in\n' >toolkit/DEBIAN/control
dpkg-deb --build toolkit repo/toolkit.deb
{ cat toolkit/DEBIAN/control; echo "Filename: ./toolkit.deb"; echo "Size: $(wc -c <repo/toolkit.deb)"; echo "SHA256: $(sha256sum repo/toolkit.deb | cut -c-64)"; } >repo/Packages"#;

    #[test]
    fn each_of_the_three_failures_has_its_fix_and_then_the_node_offers_its_gpu() {
        let lab = Lab::cluster(&["gpu1"]);
        lab.cluster_inventory(
            "[new_nodes.hosts.gpu1]\ngpu_node = true\ngpu_toolkit_repo_url = 'file:/srv/repo'\ngpu_toolkit_repo_key_url = ''",
        );
        let scale_up = |seconds: u32| {
            lab.enlist(&format!("scaleup --yes --format json -e gpu_capacity_timeout={seconds}"))
        };
        let driver = |script: &str| {
            lab.put("gpu1", "/usr/bin/nvidia-smi", format!("#!/bin/sh\n{script}\n"));
            lab.on("gpu1", "chmod +x /usr/bin/nvidia-smi");
        };
        let before = lab.changes("gpu1");
        scale_up(1)
            .exits(1)
            .says("no working NVIDIA driver: it has no nvidia-smi")
            .says("Install NVIDIA's driver");
        assert_eq!(lab.changes("gpu1"), before);
        driver("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18");
        scale_up(1).exits(1).says("version mismatch").counts("gpu1", "changed=0");

        driver("echo 'GPU 0: Stand-in (UUID: GPU-0)'");
        lab.enlist("plan")
            .succeeds()
            .says("install nvidia-container-toolkit")
            .says("default_runtime_name");
        scale_up(1)
            .exits(1)
            .says("container toolkit could not be installed")
            .says("gpu_toolkit_repo_url");
        assert_eq!(lab.ready_nodes(), "cp1");

        lab.on("gpu1", TOOLKIT);
        scale_up(1)
            .exits(1)
            .says("reports no GPU capacity after 1 s")
            .says("No device plugin runs on it");
        lab.workload("DaemonSet", "nvidia-device-plugin", "sleep 3600", json!({}));
        lab.wait_for("cp1", "kubectl wait pod -l app=nvidia-device-plugin --for condition=Ready");
        scale_up(1).exits(1).says("runs and offers none");

        // What a device plugin brings about.
        lab.kubectl(r#"patch node gpu1 --subresource status --type merge -p '{"status": {"capacity": {"nvidia.com/gpu": "1"}}}'"#);
        scale_up(60).succeeds().says("the node reports 1 GPU").counts("gpu1", "changed=0");
        lab.on("gpu1", "test -e /run/nvidia-runtime-used");
    }
}
