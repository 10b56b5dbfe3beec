package wire

// An Environment is the part of a Run that concerns a packed folder of installed
// packages, which the box's driver has attached. It stays for the life of the box.
type Environment struct {
	// Mounts that an earlier job of the session has made are left as they are.
	Mounts []Mount `json:"mounts,omitempty"`
	// Tree is where a jail finds the files, unpacked. The pool sets it.
	Tree string `json:"tree,omitempty"`
}

// A Mount shows one folder of an environment at another place, over whatever is there.
// If the environment has no such folder, it does nothing.
type Mount struct {
	// From is relative to the environment's top. To is relative to the working
	// directory, or absolute and in a folder that the code can write.
	From string `json:"from"`
	To   string `json:"to"`
}

const (
	// EnvironmentDir is where the code finds the whole environment. What it
	// changes there goes to the box's own disk.
	EnvironmentDir = "/run/environment"
	// PackedDir is where the file itself is mounted, out of the code's reach.
	PackedDir = "/run/attached/packed"
	// TreesDir is where a jail starts with the unpacked environments.
	TreesDir = "/tmp/environments"
)
