package netd

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"

	"golang.org/x/sys/unix"
)

// ClaimIPv4 is routeAllToLoopback for gVisor, which has no local routes but
// gives loopback the whole subnet of each IPv4 address. A checkpoint does not
// keep that, so each clone must do it again.
func ClaimIPv4() error {
	return errors.Join(addAddress(netip.MustParsePrefix("0.0.0.1/1")), addAddress(netip.MustParsePrefix("128.0.0.1/1")))
}

// addAddress is `ip address add PREFIX dev lo`.
func addAddress(prefix netip.Prefix) error {
	address, family := prefix.Addr().AsSlice(), uint8(unix.AF_INET)
	if prefix.Addr().Is6() {
		family = unix.AF_INET6
	}
	var request struct {
		Header    unix.NlMsghdr
		Address   unix.IfAddrmsg
		Attribute unix.RtAttr
	}
	request.Header = unix.NlMsghdr{
		Len:   uint32(binary.Size(request) + len(address)),
		Type:  unix.RTM_NEWADDR,
		Flags: unix.NLM_F_REQUEST | unix.NLM_F_CREATE | unix.NLM_F_ACK,
	}
	request.Address = unix.IfAddrmsg{Family: family, Prefixlen: uint8(prefix.Bits()), Index: loopbackIndex}
	request.Attribute = unix.RtAttr{Len: uint16(unix.SizeofRtAttr + len(address)), Type: unix.IFA_LOCAL}
	message, err := binary.Append(nil, binary.NativeEndian, request)
	if err == nil {
		err = askKernel(append(message, address...))
	}
	if err != nil {
		return fmt.Errorf("giving %s to loopback: %w", prefix, err)
	}
	return nil
}

// askKernel sends one routing request, and returns the kernel's verdict.
func askKernel(message []byte) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if _, err := unix.Write(fd, message); err != nil {
		return err
	}
	// The acknowledgement is a header and then an errno, negated.
	reply := make([]byte, 1024)
	n, err := unix.Read(fd, reply)
	if err != nil || n < unix.SizeofNlMsghdr+4 {
		return errors.Join(err, io.ErrUnexpectedEOF)
	}
	if errno := -int32(binary.NativeEndian.Uint32(reply[unix.SizeofNlMsghdr:])); errno != 0 {
		return unix.Errno(errno)
	}
	return nil
}
