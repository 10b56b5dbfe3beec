package e2e

import (
	"os"
	"testing"

	"cofferdam/internal/box/image"
	"cofferdam/internal/dev/harness"
	"cofferdam/internal/host/config"
	"cofferdam/tools"
)

func TestToolbox(t *testing.T) {
	script, err := os.ReadFile("testdata/toolbox/use.py")
	must(t, err)
	c := harness.Stdio(t, harness.Options{Args: harness.Heavy("--pool", "0")}).Connect(t)
	c.Call(t, "run_code", harness.Args{"code": string(script), "timeout_seconds": 120}).Want(t, tools.OK, "all works")

	places, err := config.Locate("", os.Getenv("COFFERDAM_CACHE"))
	must(t, err)
	built := image.NewStore(places.Cache).Describe(t.Context(), image.Default).Toolbox()
	if promised := image.NewStore(t.TempDir()).Describe(t.Context(), image.Default).Toolbox(); built != promised {
		t.Errorf("the stock image has\n%s\nand before it is built the model is told\n%s", built, promised)
	}
}
