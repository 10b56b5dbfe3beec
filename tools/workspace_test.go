package tools

import (
	"fmt"
	"os"
	"testing"

	"cofferdam/internal/host/policy"
)

func TestTheRecordOfALargeFolderIsBounded(t *testing.T) {
	const maxRecorded = 10_000
	r := newRig(t, policy.Profile{})
	last := r.write("z", "")
	for i := range maxRecorded {
		if err := os.Link(last, fmt.Sprint(r.root, "/", i)); err != nil {
			t.Fatal(err)
		}
	}
	read := r.record(r.want(request("run_code", with{"code": "", "files": []string{".", "z"}}), OK)).FilesRead
	if len(read) != maxRecorded+1 || read[0] != r.root || read[1] != last || read[maxRecorded] != "and 2 more in the folders above" {
		t.Errorf("%d are on record, from %q to %q", len(read), read[:2], read[len(read)-1])
	}
}

func TestListingTheFilesObeysTheTimeout(t *testing.T) {
	r := newRig(t, policy.Profile{Timeout: 1})
	r.write("a", "")
	r.want(request("run_code", with{"code": "", "files": []string{"."}}), Limit, "while the files were being listed")
	r.want(request("run_code", with{"code": "", "files": []string{"."}, "timeout_seconds": 30}), OK)
}
