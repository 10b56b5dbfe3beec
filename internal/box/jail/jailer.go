package jail

// jailerCapabilities let Firecracker's jailer change its root, make device
// nodes, hand files over, set rlimits and become another user.
func jailerCapabilities() []string {
	options := []string{"--cap-drop", "ALL"}
	for _, name := range []string{"SYS_ADMIN", "SYS_CHROOT", "MKNOD", "CHOWN", "FOWNER", "DAC_OVERRIDE", "SYS_RESOURCE", "SETUID", "SETGID"} {
		options = append(options, "--cap-add", "CAP_"+name)
	}
	return options
}
