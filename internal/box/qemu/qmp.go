package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"cofferdam/internal/box/logonly"
)

// A monitor speaks QEMU's machine protocol. It is written here because the
// libraries want a socket with a path and one round trip for each command,
// whereas a restore queues all its commands before QEMU has started.
type monitor struct {
	conn     *net.UnixConn
	messages *json.Decoder
}

func newMonitor(conn *net.UnixConn) monitor {
	return monitor{conn, json.NewDecoder(io.LimitReader(conn, maxMonitorBytes))}
}

// maxMonitorBytes is far more than QEMU says in one conversation.
const maxMonitorBytes = 1 << 20

type object = map[string]any

// send queues a command, with a descriptor if file is not nil.
func (m monitor) send(command string, arguments object, file *os.File) error {
	message := object{"execute": command, "id": command}
	if arguments != nil {
		message["arguments"] = arguments
	}
	encoded, err := json.Marshal(message)
	if err != nil {
		return err
	}
	var rights []byte
	if file != nil {
		rights = unix.UnixRights(int(file.Fd()))
	}
	_, _, err = m.conn.WriteMsgUnix(encoded, rights, nil)
	return err
}

// greet leaves guest memory out of migrations, since it is in a file already.
func (m monitor) greet() error {
	on := func(name string) object { return object{"capability": name, "state": true} }
	return errors.Join(
		m.send("qmp_capabilities", nil, nil),
		m.send("migrate-set-capabilities", object{"capabilities": []object{on("x-ignore-shared"), on("events")}}, nil))
}

// await reads until an event comes, a command is done, or a migration reaches that
// status. A refused command is an error.
func (m monitor) await(ctx context.Context, want string) error {
	defer context.AfterFunc(ctx, func() { _ = m.conn.SetReadDeadline(time.Unix(0, 0)) })()
	for {
		var message struct {
			Event, ID string
			Data      struct{ Status string }
			Error     *struct{ Desc string }
		}
		switch err := m.messages.Decode(&message); {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			return errors.New("QEMU stopped")
		case message.Error != nil:
			return logonly.Attach(errors.New("QEMU refused a command"), message.Error.Desc)
		case message.Data.Status == "failed":
			return errors.New("QEMU could not move the VM's state")
		case message.Event == want || message.ID == want || message.Data.Status == want:
			return nil
		}
	}
}
