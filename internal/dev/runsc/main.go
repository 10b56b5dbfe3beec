// Command runsc builds cofferdam-runsc as a server would that lacks it. The
// arguments are the file to write and the architecture.
package main

import (
	"context"
	"log"
	"os"

	"cofferdam/internal/box/gvisor"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: runsc FILE ARCHITECTURE")
	}
	if err := gvisor.Build(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}
