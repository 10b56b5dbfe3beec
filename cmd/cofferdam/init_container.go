//go:build linux && (amd64 || arm64)

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"time"

	"cofferdam/internal/assemble/clients"
	"cofferdam/internal/assemble/doctor"
	"cofferdam/internal/host/config"
)

const (
	defaultVolume = "cofferdam"
	volumeFlag    = "-v " + defaultVolume + ":" + clients.ContainerHome
)

func exists(host fs.FS, name string) bool {
	_, err := fs.Stat(host, name)
	return err == nil
}

// runInContainer makes no box, since this container need not have the privileges,
// and no config file, which a person could not reach in a volume to edit.
func (c *initCommand) runInContainer(ctx context.Context, places config.Places, engine, image string) error {
	container, err := c.container(os.DirFS("/"), engine, image)
	if err != nil {
		return err
	}
	if places.State != clients.ContainerHome {
		return fmt.Errorf("the printed config keeps the home in %s; leave out --home and COFFERDAM_HOME", clients.ContainerHome)
	}
	if _, err := os.Stat(places.File()); err == nil {
		return fmt.Errorf("the printed config would not mount %s, and its rules would be lost; run init without it, then add the mount to the config's args", places.File())
	}
	if c.Preset != nil {
		return errors.New("a preset is a config file, which a container does not have; leave out --preset, and add flags such as --sessions=2 --max-job=1h to the printed args")
	}
	settings, err := config.Load(places, config.Flags{})
	if err != nil {
		return err
	}
	client := *cmp.Or(c.Client, new(""))
	server := clients.Launch{Args: append([]string{"serve", "--client-roots=ignore"}, shortenRuns(client, settings)...), Env: map[string]string{tokenFileVariable: clientTokenFile(places)}}
	if container.Driver != "" {
		server.Args = append(server.Args, "--driver="+container.Driver)
	}
	launch, err := container.Start(server)
	if err != nil {
		return err
	}
	setup, err := clients.Config(client, launch, time.Duration(settings.MaxTimeout))
	if err != nil {
		return err
	}
	expires, err := renewClientToken(ctx, &config.Config{Places: places, Flags: config.Flags{Write: c.Write}})
	if err != nil {
		return err
	}

	fmt.Fprintf(os.Stderr, "Token:  in the volume %s, good until %s\nGrants: add flags of serve, such as --sessions=2 or --allow-host=pypi.org, at the end of args\n\n",
		container.Volume, expires.Format(time.DateOnly))
	if container.AppArmor != "" {
		fmt.Fprintf(os.Stderr, "The container needs the AppArmor profile %s on its host. deploy/apparmor has one, and says how to load it.\n\n", container.AppArmor)
	}
	if c.Driver == nil {
		fmt.Fprintf(os.Stderr, "%s\n\n", gvisorOffer)
	}
	return printConfig(setup)
}

// container learns from the container that init runs in how the server's must be run.
func (c *initCommand) container(host fs.FS, engine, image string) (clients.Container, error) {
	container := clients.Container{
		Engine: engine, Image: cmp.Or(image, "localhost/cofferdam:"+strings.NewReplacer("+", "_", "~", "_").Replace(version)),
		Seccomp: c.Seccomp, AppArmor: c.AppArmor, Driver: *cmp.Or(c.Driver, new("")), Roots: c.Dirs, Write: c.Write,
	}
	switch {
	case !doctor.InOwnImage(host):
		return container, fmt.Errorf("for a container, init must run in Cofferdam's image, where the keys are to be: %s run --rm %s IMAGE init …", engine, volumeFlag)
	case c.Seccomp != "" && !regexp.MustCompile(`^([/\\]|[A-Za-z]:[/\\])`).MatchString(c.Seccomp):
		return container, errors.New("--seccomp needs an absolute path, since a client may start the container from any folder")
	}
	// Such a host lets no box be made in a container that has no profile.
	if restricted, _ := fs.ReadFile(host, "proc/sys/kernel/apparmor_restrict_unprivileged_userns"); strings.TrimSpace(string(restricted)) == "1" && engine == "docker" {
		container.AppArmor = cmp.Or(c.AppArmor, "cofferdam-container")
	}
	var err error
	if container.Volume, err = homeVolume(host); err != nil {
		return container, err
	}
	if engine != "podman" {
		return container, nil
	}
	// Each line is the first ID inside, the first outside, and how many. Outside, the
	// user of a rootless Podman is 0 under keep-id, and has a single ID otherwise.
	ids, _ := fs.ReadFile(host, "proc/self/uid_map") // without it there are no user namespaces
	container.KeepID = regexp.MustCompile(`(?m)^ *10001 +0 +1$`).Match(ids)
	if !container.KeepID && len(c.Write) > 0 && regexp.MustCompile(`(?m)^ *0 +\d+ +1$`).Match(ids) {
		return container, fmt.Errorf("under rootless Podman the container's user could not change your files; run this again with `podman run --userns %s -v %s:%s:U`",
			clients.KeepID, container.Volume, clients.ContainerHome)
	}
	return container, nil
}

// homeVolume names the volume that the home is in. Both engines keep one at
// volumes/NAME/_data, and give one that has no name 64 hex digits.
func homeVolume(host fs.FS) (string, error) {
	mounts, _ := fs.ReadFile(host, "proc/self/mountinfo") // without it no volume is found
	found := regexp.MustCompile(`(?m)^\S+ \S+ \S+ \S*/([\w.-]+)/_data ` + clients.ContainerHome + ` `).FindSubmatch(mounts)
	if found == nil || regexp.MustCompile(`^[0-9a-f]{64}$`).Match(found[1]) {
		return "", fmt.Errorf("%s is not a named volume, so the server would not find its keys; run this again with %s before the image's name", clients.ContainerHome, volumeFlag)
	}
	return string(found[1]), nil
}
