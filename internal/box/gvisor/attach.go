package gvisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/logonly"
	"cofferdam/internal/wire"
)

// Attach implements driver.Attacher. It asks gVisor's kernel what `runsc debug
// --mount` would, which saves starting a program in the jail.
func (b *box) Attach(ctx context.Context, file string) (string, error) {
	if err := b.hatch.Put(file); err != nil {
		return "", err
	}
	// The jail's root is read-only, so only a path's last part could be made a link.
	jail := fmt.Sprintf("/proc/%d/root", b.trace.peer())
	// Opened through the jail's mount, the file cannot be changed by way of its descriptor.
	packed, err := os.OpenFile(jail+driver.HatchFile, os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return "", err
	}
	defer packed.Close()
	socket, err := os.OpenFile(jail+"/run/runsc-"+boxName+".sock", unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return "", err
	}
	defer socket.Close()
	if info, err := socket.Stat(); err != nil || info.Mode().Type() != os.ModeSocket {
		return "", errors.Join(errors.New("gVisor has no control socket"), err)
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: fmt.Sprint("/proc/self/fd/", socket.Fd())})
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	b.wake()
	request, _ := json.Marshal(object{"method": "containerManager.Mount", "arg": object{ // plain values cannot fail
		"ContainerID": boxName, "Source": "environment", "Destination": wire.PackedDir, "FsType": "erofs",
	}})
	if _, _, err := conn.WriteMsgUnix(request, unix.UnixRights(int(packed.Fd())), nil); err != nil {
		return "", err
	}
	var answer struct {
		Success bool
		Err     string
	}
	const maxAnswer = 4 << 10
	if err := json.NewDecoder(io.LimitReader(conn, maxAnswer)).Decode(&answer); err != nil {
		return "", logonly.Attach(errors.New("gVisor did not answer"), err.Error())
	} else if !answer.Success {
		return "", logonly.Attach(errors.New("gVisor could not mount it"), answer.Err)
	}
	return "", nil
}
