package wire

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
)

// BootVariable names the agent's environment variable that holds its Boot. A
// kernel hands init the settings on its command line that it does not know.
const BootVariable = "COFFERDAM_BOOT"

// Boot is what an agent is told before there is a stream.
type Boot struct {
	Stream Stream `json:"stream"`
	// Memory and Disk are what the code may use, in bytes.
	Memory int64 `json:"memory"`
	Disk   int64 `json:"disk"`
	// Template says that a snapshot will be taken, so that slow preparation pays.
	Template bool `json:"template,omitempty"`
	// DiskInMemory is so under a gVisor that is not our own.
	DiskInMemory bool `json:"disk_in_memory,omitempty"`
	// Lean leaves the data stack out of a template.
	Lean bool `json:"lean,omitempty"`
}

// GVisorDisk is where gVisor has mounted the box's disk when the agent starts.
// Every image has that folder, and the agent covers it.
const GVisorDisk = "/var/tmp"

// A Stream is a way for the agent to reach the host.
type Stream string

const (
	// StreamSerial is the VM's one virtio-serial port.
	StreamSerial Stream = "serial"
	// StreamVsock is a connection that the host makes to VsockPort. After one
	// ends, as it does in a snapshot, the agent accepts the next.
	StreamVsock Stream = "vsock"
	// StreamStdin is a socket on standard input. The agent is then in a jail on
	// the host's kernel, not in a VM.
	StreamStdin Stream = "stdin"
	// StreamGVisor is the same, with the agent under gVisor.
	StreamGVisor Stream = "gvisor"
)

// GVisor says whether the agent's kernel is gVisor.
func (b Boot) GVisor() bool { return b.Stream == StreamGVisor }

// VsockPort is where the agent listens for StreamVsock.
const VsockPort = 1024

// Encode returns the value for BootVariable, which has no space or quote in it.
func (b Boot) Encode() string {
	encoded, _ := json.Marshal(b) // plain fields cannot fail
	return base64.RawURLEncoding.EncodeToString(encoded)
}

// DecodeBoot undoes Encode.
func DecodeBoot(value string) (b Boot, err error) {
	decoded, err := base64.RawURLEncoding.DecodeString(value)
	if err == nil {
		err = json.Unmarshal(decoded, &b)
	}
	if err != nil {
		return b, fmt.Errorf("read %s: %w", BootVariable, err)
	}
	return b, nil
}
