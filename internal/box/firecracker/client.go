// Package firecracker is the driver that runs each box in Firecracker, which it
// speaks to through two sockets: the API and the vsock device. It does not trust
// that process, which a guest may have taken over.
//
// Of firecracker-go-sdk it uses the API client and not Machine, which would
// turn seccomp off, give the VMM the server's standard streams and signals, tie
// its life to a context, shuffle kernel arguments, time requests out at half a
// second and restore snapshots in a way that Firecracker now refuses.
package firecracker

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path"

	"github.com/firecracker-microvm/firecracker-go-sdk/client"
	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"
	"github.com/firecracker-microvm/firecracker-go-sdk/client/operations"
	"github.com/go-openapi/runtime"
	openapi "github.com/go-openapi/runtime/client"
	"github.com/go-openapi/strfmt"
)

// Paths in the VMM's jail. They are relative, and the same for every VM, since
// a snapshot holds on to them.
const (
	// Folder is the only one that the VMM can write.
	Folder      = "vm"
	APISocket   = Folder + "/api.sock"
	vsockSocket = Folder + "/vsock.sock"
)

// guestCID is the lowest that a guest may have. No other VM ever sees it.
const guestCID = 3

// A Client is bounded in time only by the contexts that it is given.
type Client struct {
	folder    *os.File
	exited    <-chan struct{}
	http      *http.Transport
	transport *openapi.Runtime
	api       *operations.Client
}

// NewClient takes the VMM's Folder, which stays the caller's to close, and a
// channel that is closed when the VMM has ended.
func NewClient(folder *os.File, exited <-chan struct{}) *Client {
	c := &Client{folder: folder, exited: exited}
	c.http = &http.Transport{DialContext: func(ctx context.Context, _, _ string) (conn net.Conn, err error) {
		err = c.retry(ctx, func() error {
			conn, err = c.dial(ctx, path.Base(APISocket))
			return err
		})
		return conn, err
	}}
	c.transport = openapi.New(client.DefaultHost, client.DefaultBasePath, client.DefaultSchemes)
	c.transport.Transport = c.http
	c.transport.Debug = false // or any DEBUG variable would turn it on
	c.api = operations.New(c.transport, strfmt.Default)
	return c
}

// Close lets go of the API socket. Connections from Connect stay open.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Version is like "1.16.1".
func (c *Client) Version(ctx context.Context) (string, error) {
	answer, err := c.api.GetFirecrackerVersion(operations.NewGetFirecrackerVersionParamsWithContext(ctx))
	if err != nil || answer.Payload.FirecrackerVersion == nil {
		return "", fmt.Errorf("ask Firecracker for its version: %w", err)
	}
	return *answer.Payload.FirecrackerVersion, nil
}

// A Machine has one CPU, a vsock device and no network device.
type Machine struct {
	MemoryMiB         int64
	Kernel, Initramfs string
	// Arguments is the whole kernel command line. Firecracker's default would
	// forbid modules.
	Arguments string
	// Root is read-only and comes first.
	Root, Scratch string
	// Blank is the third disk, until Attach puts another file in its place.
	Blank string
}

// Boot configures a fresh VMM and starts the guest.
func (c *Client) Boot(ctx context.Context, m Machine) error {
	_, err := c.api.PutMachineConfiguration(operations.NewPutMachineConfigurationParamsWithContext(ctx).
		WithBody(&models.MachineConfiguration{VcpuCount: new(int64(1)), MemSizeMib: &m.MemoryMiB}))
	if err == nil {
		_, err = c.api.PutGuestBootSource(operations.NewPutGuestBootSourceParamsWithContext(ctx).
			WithBody(&models.BootSource{KernelImagePath: &m.Kernel, InitrdPath: m.Initramfs, BootArgs: m.Arguments}))
	}
	if err == nil {
		err = c.addDrive(ctx, "root", m.Root, true)
	}
	if err == nil {
		err = c.addDrive(ctx, "scratch", m.Scratch, false)
	}
	if err == nil {
		err = c.addDrive(ctx, environmentDrive, m.Blank, true)
	}
	if err == nil {
		_, err = c.api.PutGuestVsock(operations.NewPutGuestVsockParamsWithContext(ctx).
			WithBody(&models.Vsock{GuestCid: new(int64(guestCID)), UdsPath: new(vsockSocket)}))
	}
	if err == nil {
		_, err = c.api.CreateSyncAction(operations.NewCreateSyncActionParamsWithContext(ctx).
			WithInfo(&models.InstanceActionInfo{ActionType: new(models.InstanceActionInfoActionTypeInstanceStart)}))
	}
	return err
}

// addDrive marks no drive as the root device: the initramfs mounts the root.
func (c *Client) addDrive(ctx context.Context, id, file string, readOnly bool) error {
	_, err := c.api.PutGuestDriveByID(operations.NewPutGuestDriveByIDParamsWithContext(ctx).WithDriveID(id).
		WithBody(&models.Drive{DriveID: &id, PathOnHost: &file, IsReadOnly: &readOnly, IsRootDevice: new(false)}))
	return err
}

const environmentDrive = "environment"

// Attach has the third disk, which the guest has not mounted, read from a file in the jail.
func (c *Client) Attach(ctx context.Context, file string) error {
	_, err := c.api.PatchGuestDriveByID(operations.NewPatchGuestDriveByIDParamsWithContext(ctx).WithDriveID(environmentDrive).
		WithBody(&models.PartialDrive{DriveID: new(environmentDrive), PathOnHost: file}))
	return err
}

// Save pauses the guest for good and writes its snapshot.
func (c *Client) Save(ctx context.Context, state, memory string) error {
	_, err := c.api.PatchVM(operations.NewPatchVMParamsWithContext(ctx).WithBody(&models.VM{State: new(models.VMStatePaused)}))
	if err == nil {
		_, err = c.api.CreateSnapshot(operations.NewCreateSnapshotParamsWithContext(ctx).
			WithBody(&models.SnapshotCreateParams{SnapshotPath: &state, MemFilePath: &memory, SnapshotType: models.SnapshotCreateParamsSnapshotTypeFull}))
	}
	return err
}

// Restore runs a snapshot in a fresh VMM. The devices come with the snapshot.
func (c *Client) Restore(ctx context.Context, state, memory string) error {
	// The SDK's model of this body has only the deprecated mem_file_path.
	body := map[string]any{
		"snapshot_path": state,
		"mem_backend":   map[string]string{"backend_type": "File", "backend_path": memory},
		"resume_vm":     true,
	}
	_, err := c.transport.Submit(&runtime.ClientOperation{
		ID: "loadSnapshot", Method: http.MethodPut, PathPattern: "/snapshot/load", Context: ctx,
		ProducesMediaTypes: []string{runtime.JSONMime}, ConsumesMediaTypes: []string{runtime.JSONMime},
		Params: runtime.ClientRequestWriterFunc(func(r runtime.ClientRequest, _ strfmt.Registry) error {
			return r.SetBodyParam(body)
		}),
		Reader: &operations.LoadSnapshotReader{},
	})
	return err
}
