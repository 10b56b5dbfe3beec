package netd

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"sync"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const (
	// maxRefusals is how many destinations one call reports. A port scan has more.
	maxRefusals = 64
	// snapLength covers the longest IPv4 header and the start of TCP's.
	snapLength = 80

	tcpSYN = 0x02
	tcpRST = 0x04
	tcpACK = 0x10
)

// refusals notices traffic that had no taker, so that the result can say what
// would allow it. The kernel has refused it already; this only watches.
type refusals struct {
	fd     int
	report func(protocol string, to netip.AddrPort)

	mu       sync.Mutex
	buffer   [snapLength]byte
	reported map[attempt]bool
	// A refusal on loopback may only be the code waiting for its own server. So it
	// is held until the end, and dropped if the port ever accepted.
	held     map[uint16]netip.Addr
	accepted [1 << 16]bool
}

type attempt struct {
	protocol string
	to       netip.AddrPort
}

// answersAndDatagrams passes TCP's two answers to a connection attempt, and UDP
// that is not for 127.0.0.0/8. Other traffic never wakes the agent.
var answersAndDatagrams = []bpf.Instruction{
	bpf.LoadAbsolute{Off: 0, Size: 1},
	bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: 0x20, SkipTrue: 5}, // IPv6

	bpf.LoadMemShift{Off: 0}, // X is where the IPv4 header ends
	bpf.LoadAbsolute{Off: 9, Size: 1},
	bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.IPPROTO_UDP, SkipFalse: 5},
	bpf.LoadAbsolute{Off: 16, Size: 1},
	bpf.JumpIf{Cond: bpf.JumpEqual, Val: 127, SkipTrue: 8, SkipFalse: 7},

	bpf.LoadConstant{Dst: bpf.RegX, Val: 40}, // X is where the IPv6 header ends
	bpf.LoadAbsolute{Off: 6, Size: 1},
	bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.IPPROTO_UDP, SkipTrue: 4},

	bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.IPPROTO_TCP, SkipFalse: 4},
	bpf.LoadIndirect{Off: 13, Size: 1},
	bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: tcpACK, SkipFalse: 2},
	bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: tcpSYN | tcpRST, SkipFalse: 1},

	bpf.RetConstant{Val: snapLength},
	bpf.RetConstant{Val: 0},
}

func watchRefusals(report func(string, netip.AddrPort), filtered bool) (*refusals, error) {
	program, err := bpf.Assemble(answersAndDatagrams)
	if err != nil {
		return nil, err
	}
	filter := make([]unix.SockFilter, len(program))
	for i, in := range program {
		filter[i] = unix.SockFilter{Code: in.Op, Jt: in.Jt, Jf: in.Jf, K: in.K}
	}
	everyProtocol := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, int(everyProtocol))
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "packets")
	raw, err := file.SyscallConn()
	if filtered {
		err = errors.Join(err,
			unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}),
			// On loopback each packet would be seen leaving and again arriving.
			unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1),
		)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	r := &refusals{fd: fd, report: report, reported: map[attempt]bool{}, held: map[uint16]netip.Addr{}}
	go func() {
		// The function is called each time that packets wait, for as long as the box runs.
		_ = raw.Read(func(uintptr) bool {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.readWaiting()
			return false
		})
	}()
	return r, nil
}

func (r *refusals) flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.readWaiting()
	for port, addr := range r.held {
		r.tell(attempt{"tcp", netip.AddrPortFrom(addr, port)})
	}
	clear(r.held)
	clear(r.reported)
}

func (r *refusals) readWaiting() {
	for {
		n, err := unix.Read(r.fd, r.buffer[:])
		if err != nil {
			return
		}
		r.inspect(r.buffer[:n])
	}
}

func (r *refusals) inspect(packet []byte) {
	var protocol byte
	var from, to netip.Addr
	var body []byte
	switch {
	case len(packet) >= 40 && packet[0]>>4 == 6:
		protocol, body = packet[6], packet[40:]
		from, to = netip.AddrFrom16([16]byte(packet[8:])), netip.AddrFrom16([16]byte(packet[24:]))
	case len(packet) >= 20 && binary.BigEndian.Uint16(packet[6:])&0x1fff == 0: // not a later fragment
		protocol, body = packet[9], packet[min(len(packet), int(packet[0]&15)*4):]
		from, to = netip.AddrFrom4([4]byte(packet[12:])), netip.AddrFrom4([4]byte(packet[16:]))
	}
	switch {
	case protocol == unix.IPPROTO_UDP && len(body) >= 4 && !to.IsLoopback():
		r.tell(attempt{"udp", netip.AddrPortFrom(to, binary.BigEndian.Uint16(body[2:]))})
	case protocol == unix.IPPROTO_TCP && len(body) >= 14:
		r.inspectAnswer(netip.AddrPortFrom(from, binary.BigEndian.Uint16(body)), binary.BigEndian.Uint32(body[4:]), body[13])
	}
}

func (r *refusals) inspectAnswer(server netip.AddrPort, sequence uint32, flags byte) {
	port, local := server.Port(), server.Addr().IsLoopback()
	switch {
	case flags&(tcpSYN|tcpACK) == tcpSYN|tcpACK && local:
		r.accepted[port] = true
		delete(r.held, port)
	case flags&tcpRST == 0 || sequence != 0:
		// Only the reset that answers a connection attempt has no sequence number.
	case !local:
		r.tell(attempt{"tcp", server})
	case !r.accepted[port] && len(r.held) < maxRefusals && !r.held[port].Is4():
		r.held[port] = server.Addr()
	}
}

func (r *refusals) tell(a attempt) {
	if !r.reported[a] && len(r.reported) < maxRefusals {
		r.reported[a] = true
		r.report(a.protocol, a.to)
	}
}
