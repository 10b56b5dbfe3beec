package doctor

import (
	"context"
	"fmt"
	"time"

	"cofferdam/internal/box/gvisor"
)

// checkGVisor offers that driver where the VM is emulated, and says how old it is.
func checkGVisor(ctx context.Context, r *Diagnosis, now time.Time) {
	if r.Isolation != "qemu-emulated" && r.Isolation != "gvisor" {
		return
	}
	path, released := gvisor.Find(ctx)
	months := int(now.Sub(released).Hours() / 24 / 30.44)
	age := fmt.Sprintf("was released on %s, %d months ago", released.Format(time.DateOnly), months)
	build := "Cofferdam's own build of gVisor " + age + "; a newer `runsc` on the PATH is used in its place"
	if path != "" {
		build = path + " " + age + "; it is used if a box of it answers, and the log says so"
	}
	switch {
	case r.Isolation != "gvisor":
		r.add("gvisor", Tip, "with no KVM, `--driver gvisor` runs code at close to native speed.\n"+
			"The trade: the code then meets gVisor, a kernel in user space that is built to confine it, in the same jail but in no VM.\n%s", build)
	case months >= 12:
		r.add("gvisor", Warn, "%s", build)
	default:
		r.add("gvisor", OK, "%s", build)
	}
}
