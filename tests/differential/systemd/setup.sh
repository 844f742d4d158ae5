#!/bin/sh
for unit in fresh stale hidden; do
    printf '%s\n' '[Service]' 'ExecStart=/bin/sleep infinity' "ExecStartPre=/bin/sh -c 'echo start >>/out/$unit'" \
        "ExecReload=/bin/sh -c 'echo reload >>/out/$unit'" '[Install]' 'WantedBy=multi-user.target' >"/lib/systemd/system/$unit.service"
done
systemctl enable --now stale
hostname twin
echo twin >/etc/hostname
printf '%s\n' '[Service]' "ExecStart=/bin/sh -c 'sleep 0.5; exit 1'" >/lib/systemd/system/kubelet.service
