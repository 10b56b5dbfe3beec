package netd

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// loopbackIndex is the same in every network namespace.
const loopbackIndex = 1

// routeAllToLoopback makes every address local, as `ip route add local default
// dev lo` does. A granted address can then be listened on, and any other refuses
// at once, in a way that can be seen and reported.
func routeAllToLoopback() error {
	_ = addLocalRoute(unix.AF_INET6) // a kernel may lack IPv6
	return addLocalRoute(unix.AF_INET)
}

func addLocalRoute(family uint8) error {
	var request struct {
		Header    unix.NlMsghdr
		Route     unix.RtMsg
		Attribute unix.RtAttr
		Device    uint32
	}
	request.Header = unix.NlMsghdr{
		Len:   uint32(binary.Size(request)),
		Type:  unix.RTM_NEWROUTE,
		Flags: unix.NLM_F_REQUEST | unix.NLM_F_CREATE | unix.NLM_F_ACK,
	}
	request.Route = unix.RtMsg{Family: family, Table: unix.RT_TABLE_LOCAL, Protocol: unix.RTPROT_BOOT, Scope: unix.RT_SCOPE_HOST, Type: unix.RTN_LOCAL}
	request.Attribute = unix.RtAttr{Len: unix.SizeofRtAttr + 4, Type: unix.RTA_OIF}
	request.Device = loopbackIndex
	message, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return err
	}
	return askKernel(message)
}
