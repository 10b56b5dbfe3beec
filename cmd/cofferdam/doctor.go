//go:build linux && (amd64 || arm64)

package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"cofferdam/internal/assemble/doctor"
	"cofferdam/internal/host/config"
)

type doctorCommand struct {
	Flags config.Flags `embed:""`
}

func (doctorCommand) Help() string {
	return `Takes the flags of serve. The exit status is 1 if a server could not answer calls.

Examples:

  cofferdam doctor
  cofferdam doctor --driver qemu`
}

func (c *doctorCommand) Run(ctx context.Context, places config.Places) error {
	exam := doctor.Exam{Places: places, Flags: c.Flags, GuestDigest: guestDigest, TokenFile: clientTokenFile(places), Host: os.DirFS("/")}
	var report doctor.Diagnosis
	err := withProgress(func(progress func(string)) error {
		exam.Progress = progress
		report = exam.Run(ctx)
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	for _, f := range report.Findings {
		lead := fmt.Sprintf("%-5s %-14s ", f.Level, f.Check)
		fmt.Println(lead + strings.ReplaceAll(f.Text, "\n", "\n"+strings.Repeat(" ", len(lead))))
	}
	if !report.CanServe() {
		fmt.Printf("\nCofferdam cannot serve until each line marked %s is mended.\n", doctor.Fail)
		return exitStatus(1)
	}
	fmt.Printf("\nCofferdam can serve. Isolation: %s, %s.\n", report.Isolation, describeIsolation(report.Isolation))
	return nil
}

func describeIsolation(driver string) string {
	switch driver {
	case "process":
		return "a jailed process for each call, on this host's own kernel"
	case "gvisor":
		return "a gVisor sandbox for each call, in a jail, with no VM"
	case "qemu-emulated":
		return "an emulated VM for each call, in a jail; CPU-bound code runs many times slower than with KVM"
	}
	return "a hardware-virtualized VM for each call, in a jail"
}
