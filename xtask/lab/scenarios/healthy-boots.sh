# Four healthy boots of each version under the boot recorder, which must raise no warning.
# kubernetes: 1.34.3 1.31.4 1.24.3
if has_rebooted; then
  keep_boot "boot-$(reboots)-$(kubelet_version)"
  expect warnings
  expect verdict 1 static pod started
  expect path kernel pod+web
else
  setup_node
  setup_kubelet
  move_in_manifests web
  enable_node --linger 2s
fi
[ "$(reboots)" = 4 ] || reboot_guest
